//! One branch's conversation: where its turns start and end.

use journal_core::AgentEvent;
use serde::{Deserialize, Serialize};

use super::early::EarlyResults;
use super::events::{LineEvents, with, with_details};
use super::marks::{Marks, Unended};
use crate::recent_map::RecentMap;
use crate::step::{Ending, Keep, Step, Text, ToolResult, Usage, is_command};

/// How many injected texts wait behind a possible prompt. Any more go ahead of it.
const MAX_HELD: usize = 8;

/// A turn that is open.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Turn {
    id: String,
    /// How many calls wait for their results.
    calls: u64,
    /// Whether the last item is a message.
    ends_in_message: bool,
    last_ts: Option<i64>,
    tokens: Usage,
    /// The ids of the calls that have had a result.
    answered: RecentMap<()>,
}

impl Turn {
    fn is_answered(&self) -> bool {
        self.calls == 0 && self.ends_in_message
    }

    fn item(&mut self, item_type: &str, out: &mut LineEvents<'_>) -> AgentEvent {
        (self.ends_in_message, self.last_ts) = (item_type == "message", out.ts);
        out.item(&self.id, item_type)
    }
}

/// Text that later lines will show to be a prompt or not.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Waiting {
    text: Text,
    ts: Option<i64>,
    is_prompt_if_answered: bool,
    /// What was injected after it, such as the text that a slash command stands for.
    held: Vec<Text>,
    /// Whether it is a command that has printed its output.
    has_run: bool,
    /// Whether an earlier version has stored it as injected.
    is_stored: bool,
}

impl Waiting {
    /// A request from someone else has no event that restates it.
    fn may_be_restated(&self) -> bool {
        self.text.origin.is_none() || !self.is_prompt_if_answered
    }

    /// Whether earlier versions didn't let such text wait: a command that has run, or a message that
    /// seems to be a subagent's parent's.
    fn is_held_only_today(&self) -> bool {
        self.has_run || (self.text.origin.is_some() && !self.is_prompt_if_answered)
    }
}

/// The conversation of the user, or of one subagent.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Branch {
    open: Option<Turn>,
    waiting: Option<Waiting>,
    /// The origin of a notice that came while the model was idle, and has no answer yet.
    notice: Option<String>,
    /// The model that the live records name, if that is known.
    pub model: Option<String>,
    /// The tool of each call that has no result yet.
    tools: RecentMap<String>,
    early: EarlyResults,
    /// How many usage events there have been.
    usage_events: u64,
}

impl Branch {
    pub fn unended(&self) -> Option<Unended> {
        let turn = self.open.as_ref()?;
        Some(Unended { id: turn.id.clone(), is_answered: turn.is_answered() })
    }

    /// Takes the turn with this `id` for the open one.
    pub fn adopt(&mut self, id: Option<String>) {
        let mut turn =
            self.open.take().unwrap_or(Turn { ends_in_message: true, ..Turn::default() });
        // The session has started a turn that we have not, so what comes next belongs to that one.
        if id.as_ref().is_some_and(|id| *id != turn.id) {
            (self.notice, turn.tokens) = (None, Usage::default());
        }
        self.open = id.map(|id| Turn { id, ..turn });
    }

    /// See [`Turns::after_earlier_reading`](super::Turns::after_earlier_reading).
    pub fn mark_held_as_stored(&mut self) {
        self.early.mark_stored();
        if let Some(waiting) = self.waiting.as_mut().filter(|it| it.is_held_only_today()) {
            (waiting.is_stored, waiting.held) = (true, Vec::new());
        }
    }

    fn is_idle(&self) -> bool {
        self.open.as_ref().is_none_or(Turn::is_answered)
    }

    pub fn step(&mut self, step: Step, marks: &Marks, out: &mut LineEvents<'_>) {
        // A result that has not met its call by the end of the model's work is stored without one.
        let orphans = match step {
            Step::Prompt(_) | Step::End(_) | Step::UnmarkedEnd | Step::Rewind(_) => {
                self.early.take_all()
            }
            _ => self.early.take_overdue(out.line),
        };
        orphans.into_iter().for_each(|result| self.result(result, out));
        match step {
            Step::Prompt(text) => self.prompt(text, false, out),
            Step::Steering(text) => self.prompt(text, true, out),
            Step::PossiblePrompt(text) => self.wait(text, true, out),
            Step::Unconfirmed(text) => self.wait(text, false, out),
            Step::Withdrawn => self.withdraw(out),
            Step::CommandRan => {
                let is_idle = self.is_idle();
                let has_arguments = |waiting: &Waiting| waiting.text.words.contains(' ');
                match &mut self.waiting {
                    Some(it) if is_idle && !it.has_run && has_arguments(it) => it.has_run = true,
                    _ => self.withdraw(out),
                }
            }
            Step::Restated => {
                if let Some(waiting) = self.waiting.as_mut().filter(|it| it.may_be_restated()) {
                    waiting.text.words.clear();
                }
            }
            Step::Injected(text) => self.inject(text, out),
            Step::Notice(text) => {
                if self.waiting.as_ref().is_some_and(|waiting| waiting.has_run) {
                    self.withdraw(out);
                }
                if self.is_idle() {
                    self.notice.clone_from(&text.origin);
                }
                self.inject(text, out);
            }
            Step::Responding => _ = self.answering(out),
            Step::Message(text) => {
                let item = self.answering(out).item("message", out);
                out.push(item.with("content", text));
            }
            Step::Reasoning(text) => {
                let item = self.answering(out).item("reasoning", out);
                out.push(item.with("content", text));
            }
            Step::Call { id, name, arguments } => {
                if let Some(id) = &id {
                    self.tools.remove(id);
                    self.tools.add(id, name.clone());
                }
                let early_result = id.as_ref().and_then(|id| self.early.claim(id));
                let turn = self.answering(out);
                turn.calls += u64::from(id.is_some());
                let item = with(turn.item("tool_use", out), "call_id", id);
                out.push(item.with("name", name).with("arguments", arguments));
                if let Some(result) = early_result {
                    self.result(result, out);
                }
            }
            Step::Result(result) if self.is_early(&result) => self.early.hold(result, out.line),
            Step::Result(result) => self.result(result, out),
            Step::Usage { tokens, .. } if tokens.is_zero() => {}
            Step::Usage { model, id, tokens } => {
                if let Some(turn) = &mut self.open {
                    turn.tokens = turn.tokens.plus(tokens);
                }
                self.usage_events += 1;
                let turn = self.open.as_ref().map(|turn| &*turn.id);
                out.usage(turn, model, (id, self.usage_events), tokens);
            }
            Step::Model(model) if self.model.as_ref() == Some(&model) => {}
            Step::Model(model) => out.push(AgentEvent::state("model", &**self.model.insert(model))),
            Step::Setting(key, value) => out.push(AgentEvent::state(&key, value)),
            Step::End(ending) => {
                // An error needs a turn to be in.
                if matches!(ending, Ending::Failed(_)) {
                    self.answering(out);
                }
                self.close(ending, out.ts, out);
            }
            Step::UnmarkedEnd => self.end_unmarked(false, out),
            Step::Rewind(line) => self.rewind(line, marks, out),
            Step::Compaction { summary, keep } => {
                self.withdraw(out);
                let keep_from = match keep {
                    Keep::FromLine(line) => marks.before(line).map(|mark| mark.at),
                    Keep::Nothing | Keep::Prompts => None,
                };
                let keep_prompts = matches!(keep, Keep::Prompts).then_some(true);
                let compaction = AgentEvent::compaction(summary, keep_from);
                out.push(with(compaction, "keep_prompts", keep_prompts));
            }
            Step::Edit { line, items, replacement } => out.edit(line, items, replacement),
        }
    }

    /// Whether `result` names a call that has not come. A second result of one call is not early.
    fn is_early(&self, result: &ToolResult) -> bool {
        result.id.as_ref().is_some_and(|id| {
            let answered = self.open.as_ref().and_then(|turn| turn.answered.get(id));
            self.tools.get(id).is_none() && answered.is_none()
        })
    }

    fn result(&mut self, result: ToolResult, out: &mut LineEvents<'_>) {
        let ToolResult { id, name, text, is_error } = result;
        let called = id.as_ref().and_then(|id| self.tools.remove(id));
        let turn = self.current(out);
        if let Some(id) = id.as_ref().filter(|_| called.is_some()) {
            turn.calls = turn.calls.saturating_sub(1);
            turn.answered.add(id, ());
        }
        let item =
            with(with(turn.item("tool_result", out), "call_id", id), "name", called.or(name));
        let item = with(item, "is_error", is_error.then_some(true));
        out.push(with_details(item.with("result", &*text.words), text));
    }

    fn prompt(&mut self, mut text: Text, steering: bool, out: &mut LineEvents<'_>) {
        let mut held = Vec::new();
        if let Some(restated) = self.waiting.take_if(|waiting| waiting.text.words.is_empty()) {
            held = restated.held;
            if !restated.text.attachments.is_empty() {
                text.attachments = restated.text.attachments;
            }
        }
        self.end_unmarked(steering, out);
        self.start(text, out.ts, out);
        held.into_iter().for_each(|text| out.injected(text));
    }

    fn start(&mut self, prompt: Text, ts: Option<i64>, out: &mut LineEvents<'_>) {
        self.open = Some(Turn { id: out.start(prompt, ts), last_ts: ts, ..Turn::default() });
    }

    fn wait(&mut self, text: Text, is_prompt_if_answered: bool, out: &mut LineEvents<'_>) {
        self.withdraw(out);
        self.waiting =
            Some(Waiting { text, ts: out.ts, is_prompt_if_answered, ..Waiting::default() });
    }

    /// Logs the text that waits as injected. It started no turn, but the model is still sent it.
    fn withdraw(&mut self, out: &mut LineEvents<'_>) {
        let Some(Waiting { mut text, held, is_stored, .. }) = self.waiting.take() else { return };
        let origin = if is_command(&text.words) { "command" } else { "tool" };
        text.origin.get_or_insert_with(|| origin.to_owned());
        (!is_stored).then_some(text).into_iter().chain(held).for_each(|text| out.injected(text));
    }

    fn inject(&mut self, text: Text, out: &mut LineEvents<'_>) {
        match &mut self.waiting {
            Some(waiting) if waiting.held.len() < MAX_HELD => waiting.held.push(text),
            _ => out.injected(text),
        }
    }

    /// The turn for something that the model does. A possible prompt or a notice that has had no
    /// answer yet starts its turn here.
    fn answering(&mut self, out: &mut LineEvents<'_>) -> &mut Turn {
        if let Some(waiting) = self.waiting.take_if(|waiting| waiting.is_prompt_if_answered) {
            self.end_unmarked(false, out);
            self.start(waiting.text, waiting.ts, out);
            waiting.held.into_iter().for_each(|text| out.injected(text));
        } else if let Some(origin) = self.notice.take() {
            self.end_unmarked(false, out);
            self.start(Text::default().with_origin(&origin), out.ts, out);
        }
        self.withdraw(out);
        self.current(out)
    }

    /// The open turn, or a new one with no prompt.
    fn current(&mut self, out: &mut LineEvents<'_>) -> &mut Turn {
        self.open.get_or_insert_with(|| Turn {
            id: out.start(Text::default(), out.ts),
            ..Turn::default()
        })
    }

    /// Ends an open turn whose end the transcript doesn't mark: as its items suggest, and at the
    /// time of the last of them.
    fn end_unmarked(&mut self, steering: bool, out: &mut LineEvents<'_>) {
        let ending = match &self.open {
            Some(turn) if steering && turn.calls == 0 && !turn.ends_in_message => Ending::Continued,
            open => unmarked_ending(open.as_ref().is_some_and(Turn::is_answered)),
        };
        self.close(ending, self.open.as_ref().and_then(|turn| turn.last_ts), out);
    }

    fn close(&mut self, ending: Ending, ts: Option<i64>, out: &mut LineEvents<'_>) {
        if let Some(turn) = self.open.take() {
            out.end(&turn.id, ending, turn.tokens, ts);
        }
        self.notice = None;
        self.withdraw(out);
    }

    /// Goes back to just before `line`. The marks are records of `main`, so only that can.
    fn rewind(&mut self, line: u64, marks: &Marks, out: &mut LineEvents<'_>) {
        self.waiting = None;
        let Some(mark) = marks.before(line).filter(|_| out.branch.is_none()) else { return };
        self.end_unmarked(false, out);
        out.heading.undo_from(line);
        self.model = None;
        // An end that only the undone line showed belongs to the turn before, and stays.
        if mark.starts_with_end {
            return out.push(AgentEvent::rewind(mark.at.next()));
        }
        out.push(AgentEvent::rewind(mark.at));
        // The rewind undoes this turn's end too. Its tokens were reported there.
        if let Some(turn) = &mark.open {
            out.end(&turn.id, unmarked_ending(turn.is_answered), Usage::default(), out.ts);
        }
    }
}

fn unmarked_ending(is_answered: bool) -> Ending {
    if is_answered { Ending::Completed } else { Ending::Canceled("unfinished".to_owned()) }
}
