//! Claude Code's transcripts: one line for each block of a message, linked by `parentUuid`. What it
//! prints with `--output-format stream-json` has the same messages, with no links.

mod line;
mod project;
mod queue;
mod responses;
mod tree;
mod user;
pub(super) mod words;

use std::sync::Arc;

use journal_core::Json;
use serde::{Deserialize, Serialize};

use self::line::Line;
use self::queue::Queue;
use self::responses::Responses;
use self::tree::{Role, Tree};
use super::content::{blocks, call, content_text, is_true, non_blank, text, time};
use super::layout::Layout;
use super::parser::{Parser, Sign};
use crate::heading::{Heading, Origin, TitleSource};
use crate::recent_map::RecentMap;
use crate::step::{Ending, ParsedLine, Step};

/// A transcript is `projects/PROJECT/ID.jsonl`, and a subagent's lies below `projects/PROJECT/ID/subagents`.
pub(super) const LAYOUT: Layout = Layout {
    home: ".claude",
    home_variable: "CLAUDE_CONFIG_DIR",
    folders: &["projects"],
    project_folder: Some(project::folder),
    has_shape: |parts| matches!(parts, [_, _, _] | [_, _, _, "subagents", _, ..]),
    file_name: |id, _| format!("{id}.jsonl"),
};

/// A subagent's conversation by its name, or `None` for the user's.
type Chain = Option<Arc<str>>;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Claude {
    /// The chain of the file's first message. In a subagent's own file, that is the conversation.
    first_chain: Option<Chain>,
    /// The chain of each subagent's line that has no `agentId`, by `uuid`.
    unnamed_chains: RecentMap<Arc<str>>,
    tree: Tree,
    queue: Queue,
    responses: Responses,
    /// The same for each of the other chains.
    side_responses: RecentMap<Responses>,
    /// Whether a caveat has said that the next command is not for the model.
    has_caveat: bool,
}

impl Parser for Claude {
    fn sign(&self, json: Json<'_>) -> Sign {
        let line = Line::read(json);
        let has_content = line.message.is_some_and(|message| message.get("content").is_some());
        let is_own = match &*line.kind {
            "user" | "assistant" if !has_content => return Sign::Foreign,
            "user" | "assistant" if line.uuid.is_some() || json.get("sessionId").is_some() => {
                return Sign::Message;
            }
            "message" | "function_call" => return Sign::Foreign,
            "summary" => json.get("leafUuid").is_some(),
            "file-history-snapshot" => json.get("snapshot").is_some(),
            "system" | "attachment" | "progress" => line.uuid.is_some() && line.session.is_some(),
            "queue-operation" | "permission-mode" | "custom-title" | "ai-title" | "last-prompt"
            | "agent-name" | "agent-setting" | "mode" => line.session.is_some(),
            _ => false,
        };
        if is_own { Sign::Bookkeeping } else { Sign::None }
    }

    fn parse(&mut self, json: Json<'_>, number: u64, heading: &mut Heading) -> ParsedLine {
        let line = Line::read(json);
        let mut parsed = ParsedLine {
            ts: time(line.timestamp),
            session: non_blank(line.session),
            inherited: line.forked_from.is_some(),
            ..ParsedLine::default()
        };
        // Resuming and compacting can write a line again.
        if line.uuid.as_ref().is_some_and(|uuid| !self.tree.add(uuid, number)) {
            return parsed;
        }
        let chain = self.chain(&line);
        if self.first_chain.is_none() && line.message.is_some() {
            // A stream never has a subagent by itself.
            self.first_chain = Some(chain.clone().filter(|_| line.parent_call.is_none()));
            if is_true(line.is_sidechain) {
                heading.agent = non_blank(line.agent);
                heading.parent = parsed.session.clone().map(Origin::Spawn);
            }
        }
        match chain
            .filter(|name| self.first_chain.as_ref().is_none_or(|it| it.as_ref() != Some(name)))
        {
            Some(name) => {
                let mut responses = self.side_responses.remove(&name).unwrap_or_default();
                read(&line, &mut responses, &mut parsed.steps);
                self.side_responses.add(&name, responses);
                parsed.branch = Some(name);
            }
            None => {
                describe(&line, heading);
                parsed.steps = self.on_main(&line, number);
                // The file of a side question repeats its parent's conversation, and then has the question.
                if heading.agent.as_ref().is_some_and(|id| id.starts_with("aside_question"))
                    && parsed.steps.iter().any(|step| matches!(step, Step::Prompt(_)))
                {
                    heading.undo_from(0);
                }
            }
        }
        parsed
    }
}

impl Claude {
    /// Subagents that run side by side are told apart by `agentId`, in a stream by the call that
    /// started them, and in old transcripts by the line that each chain starts from.
    fn chain(&mut self, line: &Line<'_>) -> Chain {
        let named = |id: &str| Arc::from(format!("agent-{id}"));
        if !is_true(line.is_sidechain) {
            return non_blank(line.parent_call).map(|call| named(&call));
        }
        if let Some(id) = non_blank(line.agent) {
            return Some(named(&id));
        }
        let uuid = line.uuid.as_deref().unwrap_or("unnamed");
        let of_parent = line.parent.as_ref().and_then(|parent| self.unnamed_chains.get(parent));
        let name = of_parent.cloned().unwrap_or_else(|| named(uuid));
        self.unnamed_chains.add(uuid, name.clone());
        Some(name)
    }

    fn on_main(&mut self, line: &Line<'_>, number: u64) -> Vec<Step> {
        let mut steps = Vec::new();
        if line.kind == "queue-operation" {
            self.queue.operate(line.json);
        } else if line.kind == "last-prompt" {
            steps = self.tree.choose_leaf(line.json, number);
        } else if line.kind == "system" && text(line.subtype) == "compact_boundary" {
            steps.extend(self.tree.boundary(line, number));
        } else if let Some(summary) = line.summary(self.tree.awaits_summary()) {
            self.responses.after_user(line, true);
            steps.push(self.tree.compact(summary, number));
        } else {
            let role = read(line, &mut self.responses, &mut steps);
            let rewinds = self.tree.follow(line, role, number);
            self.queue.follow(line, role, &mut steps);
            self.apply_caveat(&mut steps);
            steps.splice(..0, rewinds);
        }
        steps
    }

    /// A command that follows a caveat is known to be no prompt as soon as it has run.
    fn apply_caveat(&mut self, steps: &mut [Step]) {
        for step in steps {
            match step {
                Step::CommandRan if std::mem::take(&mut self.has_caveat) => *step = Step::Withdrawn,
                Step::Responding => self.has_caveat = false,
                _ => self.has_caveat |= user::is_caveat(step),
            }
        }
    }
}

/// Notes what a line of the main chain says of the whole transcript.
fn describe(line: &Line<'_>, heading: &mut Heading) {
    heading.directory(line.cwd, line.git_branch);
    if let Some(parent) = non_blank(line.forked_from.and_then(|it| it.get("sessionId"))) {
        heading.parent.get_or_insert(Origin::Fork(parent));
    }
    let (source, key) = match &*line.kind {
        "custom-title" => (TitleSource::Chosen, "customTitle"),
        "agent-name" => (TitleSource::AgentName, "agentName"),
        "ai-title" => (TitleSource::Generated, "aiTitle"),
        "summary" => (TitleSource::Summary, "summary"),
        _ => return,
    };
    heading.title(source, non_blank(line.json.get(key)));
}

/// Adds the steps that a line has on any chain, and says what part it plays there.
fn read(line: &Line<'_>, responses: &mut Responses, steps: &mut Vec<Step>) -> Role {
    match (&*line.kind, line.message) {
        ("user", Some(message)) => {
            let role = user::message(line, message, steps);
            responses.after_user(line, role == Role::Prompt);
            return role;
        }
        ("assistant", Some(message)) => return assistant(line, message, responses, steps),
        ("attachment", _) => {
            if let Some(queued) = line.queued_command() {
                user::queued(queued, steps);
            }
        }
        ("system", _) if text(line.subtype) == "turn_duration" => {
            steps.push(Step::End(Ending::Completed));
        }
        ("system", _) if text(line.subtype) == "local_command" => {
            user::local_output(content_text(line.json.get("content")), steps);
        }
        ("result", _) => {
            steps.extend(responses.rest_of_turn(line));
            steps.push(Step::End(stream_ending(line)));
        }
        _ => {}
    }
    Role::Other
}

fn assistant(
    line: &Line<'_>,
    message: Json<'_>,
    responses: &mut Responses,
    steps: &mut Vec<Step>,
) -> Role {
    let [id, model, content, usage, stop] =
        message.pick(["id", "model", "content", "usage", "stop_reason"]);
    if is_true(line.is_api_error) {
        steps.push(Step::End(Ending::Failed(content_text(content).words)));
        return Role::Other;
    }
    // Filler that Claude Code writes in the model's name, to keep the roles alternating.
    let model = non_blank(model);
    if model.as_deref() == Some("<synthetic>") {
        return Role::Other;
    }
    let counts = responses::counts(usage, &model);
    let is_new = responses.starts_one(line, &text(id), &counts);
    if is_new {
        steps.push(Step::Responding);
        steps.extend(model.map(Step::Model));
    }
    // Every line of a message may carry its stop reason, even the thinking before the answer.
    // So only a text block ends the turn.
    let mut may_end = true;
    for block in blocks(content) {
        let [kind, id, name, input, words, thinking] =
            block.pick(["type", "id", "name", "input", "text", "thinking"]);
        let kind = text(kind);
        may_end = matches!(&*kind, "text" | "");
        if responses.repeats(id.or(thinking).unwrap_or(block)) {
            continue;
        }
        steps.extend(match &*kind {
            "text" | "" => non_blank(words.or(Some(block))).map(Step::Message),
            "thinking" => non_blank(thinking).map(Step::Reasoning),
            // The tools that the API runs itself have types such as `web_search_tool_result`.
            kind if kind.ends_with("tool_use") => Some(call(id, &text(name), input)),
            kind if kind.ends_with("tool_result") => user::result(block),
            _ => None,
        });
    }
    responses.count(counts, steps);
    if may_end && matches!(&*text(stop), "end_turn" | "stop_sequence" | "refusal") {
        steps.push(Step::End(Ending::Completed));
    }
    if is_new { Role::Response } else { Role::RestOfResponse }
}

/// How the `result` line of a stream says that its turn ended.
fn stream_ending(line: &Line<'_>) -> Ending {
    let [is_error, result] = line.json.pick(["is_error", "result"]);
    let subtype = text(line.subtype);
    if is_true(is_error) || subtype.starts_with("error") {
        Ending::Failed(non_blank(result).unwrap_or_else(|| subtype.into_owned()))
    } else {
        Ending::Completed
    }
}
