//! Codex's rollouts. They log a conversation twice: `response_item` lines are what the model was
//! sent and gave, and `event_msg` lines are what the user saw.
//!
//! The events say which messages are prompts. All else comes from the items, which every version
//! stores.

mod calls;
mod messages;
mod thread;
mod tokens;
pub(super) mod words;

use std::collections::VecDeque;

use journal_core::Json;
use serde::{Deserialize, Serialize};

use self::calls::Calls;
use self::thread::{Thread, header, is_made_up_turn};
use self::tokens::Tokens;
use super::content::{blocks, content_text, non_blank, text, time};
use super::layout::Layout;
use super::parser::{Parser, Sign};
use crate::heading::{Heading, TitleSource};
use crate::recent_map::CAPACITY;
use crate::step::{Ending, ParsedLine, Step, Text, whole_number};

/// A rollout lies in `sessions/YEAR/MONTH/DAY`, or in `archived_sessions` once the user has put it away.
pub(super) const LAYOUT: Layout = Layout {
    home: ".codex",
    home_variable: "CODEX_HOME",
    folders: &["sessions", "archived_sessions"],
    project_folder: None,
    has_shape: |parts| matches!(parts.len(), 2 | 5),
    file_name: |id, start| format!("rollout-{}-{id}.jsonl", start.strftime("%Y-%m-%dT%H-%M-%S")),
};

/// The work between a `task_started` and its end.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Task {
    /// Its first line, unless the rollout doesn't mark that.
    start: Option<u64>,
    /// Whether it has had a prompt or a response.
    is_under_way: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Codex {
    thread: Thread,
    task: Task,
    calls: Calls,
    tokens: Tokens,
    /// Whether this rollout has prompts among its events, as all but the oldest do.
    has_prompt_events: bool,
    /// Whether an `error` has ended the task, whose `task_complete` may give it again.
    failed: bool,
    /// Where each live turn of the user's starts. A rollback counts back through these.
    user_turns: VecDeque<u64>,
    /// The line of a user's message that no event has shown to be a prompt yet, and whether an
    /// answer would.
    unconfirmed: Option<(u64, bool)>,
    /// Whether a prompt's event has come ahead of its item.
    awaits_item: bool,
}

impl Parser for Codex {
    fn sign(&self, line: Json<'_>) -> Sign {
        let [kind, payload] = line.pick(["type", "payload"]);
        match (&*text(kind), payload) {
            ("response_item" | "event_msg" | "turn_context", Some(_)) => Sign::Message,
            (kind, _) if header(line, kind, payload).is_some() => Sign::Bookkeeping,
            _ => Sign::None,
        }
    }

    fn parse(&mut self, line: Json<'_>, number: u64, heading: &mut Heading) -> ParsedLine {
        let [kind, payload, timestamp, ordinal] =
            line.pick(["type", "payload", "timestamp", "ordinal"]);
        let (kind, mut steps, mut session) = (text(kind), Vec::new(), None);
        self.thread.at_ordinal(ordinal.and_then(whole_number));
        if let Some(header) = header(line, &kind, payload) {
            session = self.thread.header(header, heading, &mut steps);
            self.tokens.after_header();
        }
        match (&*kind, payload) {
            ("event_msg", Some(event)) => self.event(event, number, heading, &mut steps),
            ("response_item", Some(item)) => self.item(item, number, &mut steps),
            ("inter_agent_communication", Some(message)) => {
                steps.push(self.other_prompt(messages::from_agent(message), number));
            }
            ("turn_context", Some(context)) => {
                let [cwd, model, turn] = context.pick(["cwd", "model", "turn_id"]);
                if !self.thread.is_inherited() {
                    heading.directory(cwd, None);
                }
                self.tokens.in_turn(non_blank(turn));
                steps.extend(self.tokens.model(model));
            }
            ("token_usage_record", Some(record)) => {
                steps.extend(self.tokens.record(record, &self.thread));
            }
            ("compacted", Some(compacted)) => messages::compaction(compacted, &mut steps),
            // The oldest rollouts have their items with no wrapper.
            (_, None) => self.item(line, number, &mut steps),
            _ => {}
        }
        let is_prompt = |step: &Step| {
            matches!(step, Step::Prompt(_) | Step::Steering(_) | Step::PossiblePrompt(_))
        };
        if steps.iter().any(is_prompt) && self.thread.at_prompt() {
            heading.undo_from(0);
        }
        let inherited = self.thread.is_inherited();
        ParsedLine { ts: time(timestamp), session, branch: None, inherited, steps }
    }
}

impl Codex {
    fn event(&mut self, event: Json<'_>, line: u64, heading: &mut Heading, steps: &mut Vec<Step>) {
        let [kind, turn, item] = event.pick(["type", "turn_id", "item"]);
        let (kind, turn) = (text(kind), text(turn));
        if let Some(item) = item.filter(|_| kind == "item_completed") {
            self.thread.at_completed_item(item, &turn);
        }
        match &*kind {
            // A migration puts these between a prompt's item and its event, where they mark nothing.
            "task_started" if is_made_up_turn(&turn) => self.tokens.in_turn(Some(turn.into())),
            "task_complete" if is_made_up_turn(&turn) && self.unconfirmed.is_some() => {}
            "token_count" => steps.extend(self.tokens.count(event, &self.thread)),
            "thread_settings_applied" => {
                let model = event.get("thread_settings").and_then(|settings| settings.get("model"));
                steps.extend(self.tokens.model(model));
            }
            "task_started" | "turn_started" => {
                let id = non_blank(event.get("turn_id"));
                self.thread.at_turn(id.as_deref());
                self.tokens.in_turn(id);
                self.end_task();
                if !self.thread.is_parents() {
                    (self.task.start, self.failed) = (Some(line), false);
                    steps.push(Step::UnmarkedEnd);
                }
            }
            _ if self.thread.is_parents() => {}
            "thread_name_updated" if self.thread.is_named_by(non_blank(event.get("thread_id"))) => {
                heading.title(TitleSource::Chosen, non_blank(event.get("thread_name")));
            }
            "user_message" => self.prompt(messages::of_event(event), line, steps),
            "item_completed" => {
                let Some(item) = item else { return };
                match &*text(item.get("type")) {
                    "UserMessage" => self.prompt(messages::of_completed(item), line, steps),
                    "CommandExecution" | "FileChange" | "McpToolCall" => self.calls.finished(item),
                    _ => {}
                }
            }
            "exec_command_end" | "patch_apply_end" | "mcp_tool_call_end" => {
                self.calls.finished(event);
            }
            "thread_rolled_back" => {
                let count = event.get("num_turns").and_then(whole_number).unwrap_or(0);
                let kept = (self.user_turns.len() as u64).saturating_sub(count) as usize;
                steps.extend(self.user_turns.get(kept).copied().map(Step::Rewind));
                self.user_turns.truncate(kept);
            }
            _ => steps.extend(self.ending(&kind, event).map(Step::End)),
        }
    }

    fn ending(&mut self, kind: &str, event: Json<'_>) -> Option<Ending> {
        let reason = |error: Json<'_>| error.get("message").unwrap_or(error).to_text().into_owned();
        let ending = match kind {
            "task_complete" | "turn_complete" => match event.get("error") {
                Some(error) if !self.failed => Ending::Failed(reason(error)),
                _ => Ending::Completed,
            },
            "turn_aborted" => {
                Ending::Canceled(non_blank(event.get("reason")).unwrap_or_else(|| "aborted".into()))
            }
            "error" => Ending::Failed(reason(event)),
            _ => return None,
        };
        self.end_task();
        self.failed = matches!(ending, Ending::Failed(_));
        Some(ending)
    }

    fn end_task(&mut self) {
        (self.task, self.calls) = (Task::default(), Calls::default());
        (self.unconfirmed, self.awaits_item) = (None, false);
    }

    /// Takes in the event for a prompt.
    fn prompt(&mut self, prompt: Option<Text>, line: u64, steps: &mut Vec<Step>) {
        let Some(prompt) = prompt else { return };
        let item = self.unconfirmed.take();
        (self.has_prompt_events, self.awaits_item) = (true, item.is_none());
        self.start_user_turn(item.map_or(line, |(line, _)| line));
        let step = if self.task.start.is_some() { Step::Steering } else { Step::Prompt };
        steps.extend([Step::Restated, step(prompt)]);
    }

    /// Takes in an item from the lines that seem to be a subagent's parent's.
    fn parents_item(&mut self, item: Json<'_>, line: u64, steps: &mut Vec<Step>) {
        let [role, content] = item.pick(["role", "content"]);
        // The next event may show it to be the first prompt of a subagent that was migrated.
        let may_be_own = self.thread.may_be_migrated()
            && text(role) == "user"
            && messages::of_item(blocks(content)).own.is_some();
        self.unconfirmed = may_be_own.then_some((line, false));
        let step = if may_be_own { Step::Unconfirmed } else { Step::Injected };
        steps.push(Step::Withdrawn);
        steps.extend(messages::carried_over(item, "parent").map(step));
    }

    /// The step for text that has no event, and is a prompt if nothing else starts its task.
    fn other_prompt(&mut self, text: Text, line: u64) -> Step {
        if self.thread.is_parents() || self.task.is_under_way {
            return Step::Injected(text);
        }
        self.unconfirmed = Some((line, true));
        Step::PossiblePrompt(text)
    }

    /// Notes a turn that a rollback counts. The first in a task starts where the task does.
    fn start_user_turn(&mut self, line: u64) {
        if self.user_turns.len() == CAPACITY {
            self.user_turns.pop_front();
        }
        let task_start = self.task.start.filter(|_| !self.task.is_under_way);
        self.user_turns.push_back(task_start.unwrap_or(line));
        self.task.is_under_way = true;
    }

    fn item(&mut self, item: Json<'_>, line: u64, steps: &mut Vec<Step>) {
        let [kind, role, content] = item.pick(["type", "role", "content"]);
        let (kind, role) = (text(kind), text(role));
        if kind == "message" {
            self.tokens.after_message(&role, content);
        }
        if self.thread.is_parents() {
            return self.parents_item(item, line, steps);
        }
        let said = |text: Text| (!text.is_blank()).then_some(text.words);
        match (&*kind, &*role) {
            ("message", "user") => return self.user_item(content, line, steps),
            ("message", "assistant") => {
                steps.extend(said(content_text(content)).map(Step::Message))
            }
            ("message", _) => {
                return steps.extend(messages::carried_over(item, "tool").map(Step::Injected));
            }
            ("agent_message", _) => {
                return steps.push(self.other_prompt(messages::from_agent(item), line));
            }
            ("reasoning", _) => {
                let summary = || said(content_text(item.get("summary")));
                let thought = said(content_text(content)).or_else(summary);
                steps.push(thought.map_or(Step::Responding, Step::Reasoning));
            }
            (kind, _) if kind.ends_with("_call") => self.calls.call(kind, item, steps),
            (kind, _) if kind.ends_with("_output") => return steps.push(self.calls.output(item)),
            _ => return,
        }
        // The model has answered.
        if let Some((line, true)) = self.unconfirmed.take() {
            self.start_user_turn(line);
        }
        (self.task.is_under_way, self.awaits_item) = (true, false);
        self.tokens.after_output();
    }

    fn user_item(&mut self, content: Option<Json<'_>>, line: u64, steps: &mut Vec<Step>) {
        let mut message = messages::of_item(blocks(content));
        if message.own.is_none()
            && !self.task.is_under_way
            && let Some(goal) = messages::take_goal(&mut message)
        {
            // Codex goes on by itself, so a rollback doesn't count the turn.
            message.own = Some(goal);
            return message.into_steps(Step::PossiblePrompt, steps);
        }
        if message.own.is_some() && std::mem::take(&mut self.awaits_item) {
            message.own = None;
        }
        if message.own.is_some() {
            self.unconfirmed = Some((line, !self.has_prompt_events));
        }
        let step = if self.has_prompt_events { Step::Unconfirmed } else { Step::PossiblePrompt };
        message.into_steps(step, steps);
    }
}
