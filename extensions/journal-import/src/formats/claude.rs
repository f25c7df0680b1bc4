//! Claude Code's transcripts: one line for each block of a message, linked by `parentUuid`.

use std::sync::Arc;

use journal_core::Json;
use serde::{Deserialize, Serialize};

use super::content::{blocks, call, content_text, element, is_true, non_blank, text, users_words};
use super::parser::Parser;
use crate::heading::{Heading, TitleSource};
use crate::recent::RecentMap;
use crate::step::{Ending, ParsedLine, Step, Usage};

/// The elements that Claude Code writes in the user's name.
const INJECTED: &[&str] = &[
    "bash-input",
    "bash-stderr",
    "bash-stdout",
    "ide_diagnostics",
    "ide_opened_file",
    "ide_selection",
    "local-command-caveat",
    "session-start-hook",
    "system-reminder",
    "task-notification",
    "user-memory-input",
    "user-prompt-submit-hook",
];

const USAGE: [&str; 4] =
    ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];

/// A subagent's conversation by its name, or `None` for the user's.
type Chain = Option<Arc<str>>;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Claude {
    /// The chain of the file's first line. In a subagent's own file, that is the conversation.
    first_chain: Option<Chain>,
    /// The chain of each line seen, by `uuid`. Resuming and compacting can write a line again.
    lines: RecentMap<Chain>,
    /// The blocks seen, by message id and content.
    blocks: RecentMap<()>,
    /// By message id: the usage that is counted already. Each line repeats it, as it stood then.
    counted: RecentMap<Usage>,
    /// The lines that a prompt has followed. A second prompt after one is a rewind.
    prompted: RecentMap<()>,
}

impl Parser for Claude {
    fn recognises(&self, line: Json<'_>) -> bool {
        let [kind, message, uuid, session, leaf, snapshot] =
            line.pick(["type", "message", "uuid", "sessionId", "leafUuid", "snapshot"]);
        match &*text(kind) {
            "user" | "assistant" => {
                uuid.or(session).and(message).is_some_and(|it| it.get("content").is_some())
            }
            "summary" => leaf.is_some(),
            "file-history-snapshot" => snapshot.is_some(),
            "system" | "attachment" | "progress" => uuid.and(session).is_some(),
            "queue-operation" | "permission-mode" | "custom-title" | "ai-title" | "last-prompt"
            | "agent-name" | "agent-setting" | "mode" => session.is_some(),
            _ => false,
        }
    }

    fn describe(&self, line: Json<'_>, heading: &mut Heading) {
        let [kind, cwd, branch] = line.pick(["type", "cwd", "gitBranch"]);
        heading.place(non_blank(cwd), non_blank(branch));
        match &*text(kind) {
            "custom-title" => {
                heading.title(TitleSource::Chosen, non_blank(line.get("customTitle")))
            }
            "ai-title" => heading.title(TitleSource::Generated, non_blank(line.get("aiTitle"))),
            "summary" => heading.title(TitleSource::Summary, non_blank(line.get("summary"))),
            _ => {}
        }
    }

    fn parse(&mut self, line: Json<'_>) -> ParsedLine {
        let [kind, message, session, uuid, parent, sidechain, agent] = line.pick([
            "type",
            "message",
            "sessionId",
            "uuid",
            "parentUuid",
            "isSidechain",
            "agentId",
        ]);
        let (uuid, parent) = (non_blank(uuid), non_blank(parent));
        let mut parsed = ParsedLine { session: non_blank(session), ..ParsedLine::default() };
        let chain = is_true(sidechain).then(|| self.sidechain(agent, &uuid, &parent));
        if uuid.is_some_and(|uuid| self.lines.insert(uuid, chain.clone()).is_some()) {
            return parsed;
        }
        parsed.steps = match (&*text(kind), message) {
            ("user", Some(message)) => self.user(line, message, parent),
            ("assistant", Some(message)) => self.assistant(line, message),
            ("system", _) => Vec::from_iter(system(line)),
            ("attachment", _) => Vec::from_iter(line.get("attachment").and_then(queued_prompt)),
            _ => Vec::new(),
        };
        if !parsed.steps.is_empty() && *self.first_chain.get_or_insert(chain.clone()) != chain {
            parsed.branch = chain;
        }
        parsed
    }
}

impl Claude {
    /// Subagents that run side by side are told apart by `agentId` or, before there was one, by
    /// the line that each chain starts from.
    fn sidechain(
        &self,
        agent: Option<Json<'_>>,
        uuid: &Option<String>,
        parent: &Option<String>,
    ) -> Arc<str> {
        let named = |id: &str| Arc::from(format!("agent-{id}"));
        let inherited = || self.lines.get(parent.as_ref()?)?.clone();
        let known = non_blank(agent).map(|id| named(&id)).or_else(inherited);
        known.unwrap_or_else(|| named(uuid.as_deref().unwrap_or("unnamed")))
    }

    fn user(&mut self, line: Json<'_>, message: Json<'_>, parent: Option<String>) -> Vec<Step> {
        let (results, words): (Vec<_>, Vec<_>) = blocks(message.get("content"))
            .partition(|block| text(block.get("type")) == "tool_result");
        let mut steps: Vec<_> = results.into_iter().map(result).collect();
        let Some(words) = users_words(words.into_iter(), INJECTED) else { return steps };
        if words.starts_with("[Request interrupted by user") {
            steps.push(Step::End(Ending::Canceled("interrupted by the user".to_owned())));
        } else if let Some(command) = slash_command(&words) {
            steps.push(command);
        } else if is_from_user(line) {
            if let Some(parent) = parent.filter(|parent| self.prompted.repeats(parent)) {
                steps.push(Step::Rewind("to", parent.into()));
            }
            steps.push(if steps.iter().any(|step| matches!(step, Step::Result { .. })) {
                Step::Steering(words)
            } else {
                Step::Prompt(words)
            });
        }
        steps
    }

    fn assistant(&mut self, line: Json<'_>, message: Json<'_>) -> Vec<Step> {
        let [id, model, content, usage, stop] =
            message.pick(["id", "model", "content", "usage", "stop_reason"]);
        if is_true(line.get("isApiErrorMessage")) {
            return vec![Step::End(Ending::Failed(content_text(content)))];
        }
        // Filler that Claude Code writes in the model's name, to keep the roles alternating.
        if text(model) == "<synthetic>" {
            return Vec::new();
        }
        let id = non_blank(id);
        let is_new = |block: &Json<'_>| {
            id.as_ref().is_none_or(|id| !self.blocks.repeats((id, block.text())))
        };
        let mut steps: Vec<_> = blocks(content).filter(is_new).filter_map(item).collect();
        if let Some(usage) = usage {
            let counted = id.as_ref().and_then(|id| self.counted.get(id)).copied();
            let more = Usage::read(usage, USAGE).beyond(counted.unwrap_or_default());
            if let Some(id) = id {
                self.counted.insert(id, counted.unwrap_or_default().plus(more));
            }
            steps.push(Step::Usage(more));
        }
        // Every line of a message may carry its stop reason, even the thinking before the answer.
        // So only a text block ends the turn.
        let is_last = blocks(content)
            .last()
            .is_none_or(|block| matches!(&*text(block.get("type")), "text" | ""));
        if is_last && matches!(&*text(stop), "end_turn" | "stop_sequence" | "refusal") {
            steps.push(Step::End(Ending::Completed));
        }
        steps
    }
}

fn item(block: Json<'_>) -> Option<Step> {
    let [kind, id, name, input, thinking] = block.pick(["type", "id", "name", "input", "thinking"]);
    match &*text(kind) {
        "text" | "" => non_blank(block.get("text").or(Some(block))).map(Step::Message),
        "thinking" => non_blank(thinking).map(Step::Reasoning),
        // The tools that the API runs itself have types such as `web_search_tool_result`.
        kind if kind.ends_with("tool_use") => Some(call(id, &text(name), input)),
        kind if kind.ends_with("tool_result") => Some(result(block)),
        _ => None,
    }
}

fn result(block: Json<'_>) -> Step {
    let [id, content, is_error] = block.pick(["tool_use_id", "content", "is_error"]);
    Step::Result {
        id: non_blank(id),
        name: None,
        text: content_text(content),
        is_error: is_true(is_error),
    }
}

fn is_from_user(entry: Json<'_>) -> bool {
    let [meta, summary, origin] = entry.pick(["isMeta", "isCompactSummary", "origin"]);
    let origin = origin.and_then(|origin| origin.get("kind"));
    !is_true(meta) && !is_true(summary) && origin.is_none_or(|kind| kind.to_text() == "human")
}

/// A command that Claude Code runs itself prints its output next. One that expands to a prompt
/// gets an answer from the model instead.
fn slash_command(words: &str) -> Option<Step> {
    if words.starts_with("<local-command-std") {
        return Some(Step::PossiblePrompt(None));
    }
    let name = element(words, "command-name").filter(|_| words.starts_with("<command-"))?;
    let arguments = element(words, "command-args").unwrap_or_default();
    Some(Step::PossiblePrompt(Some(format!("{name} {arguments}").trim().to_owned())))
}

fn system(line: Json<'_>) -> Option<Step> {
    match &*text(line.get("subtype")) {
        "turn_duration" => Some(Step::End(Ending::Completed)),
        "local_command" => Some(Step::PossiblePrompt(None)),
        _ => None,
    }
}

/// What the user typed while the model was at work.
fn queued_prompt(attachment: Json<'_>) -> Option<Step> {
    let [kind, mode, prompt] = attachment.pick(["type", "commandMode", "prompt"]);
    let is_prompt = text(kind) == "queued_command"
        && mode.is_none_or(|mode| mode.to_text() == "prompt")
        && is_from_user(attachment);
    users_words(blocks(prompt.filter(|_| is_prompt)), INJECTED).map(Step::Steering)
}
