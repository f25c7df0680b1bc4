//! pi's session files: one line for each whole message. From version 2 the lines form a tree.

use journal_core::Json;
use serde::{Deserialize, Serialize};

use super::content::{blocks, call, content_text, is_true, non_blank, text};
use super::parser::Parser;
use crate::heading::{Heading, TitleSource};
use crate::recent::RecentMap;
use crate::step::{Ending, ParsedLine, Step, Usage};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Pi {
    /// The ids of the entries seen.
    entries: RecentMap<()>,
    /// The newest entry. The next is its child, unless the user has moved in the tree.
    leaf: Option<String>,
}

impl Parser for Pi {
    fn recognises(&self, line: Json<'_>) -> bool {
        let [kind, id, cwd, time, message] =
            line.pick(["type", "id", "cwd", "timestamp", "message"]);
        match &*text(kind) {
            "session" => id.and(cwd).is_some(),
            "message" => time.and(message).is_some_and(|message| message.get("role").is_some()),
            _ => false,
        }
    }

    fn describe(&self, line: Json<'_>, heading: &mut Heading) {
        match &*text(line.get("type")) {
            "session" => heading.place(non_blank(line.get("cwd")), None),
            "session_info" => heading.title(TitleSource::Chosen, non_blank(line.get("name"))),
            _ => {}
        }
    }

    fn parse(&mut self, line: Json<'_>) -> ParsedLine {
        let [kind, id, parent, message] = line.pick(["type", "id", "parentId", "message"]);
        let (kind, id, parent) = (text(kind), non_blank(id), non_blank(parent));
        if kind == "session" {
            return ParsedLine { session: id, ..ParsedLine::default() };
        }
        let mut steps = Vec::new();
        if let Some(id) = id {
            if self.entries.repeats(&id) {
                return ParsedLine::default();
            }
            // A parent that was never seen was on a bad line, so the user has not moved in the tree.
            let is_known = match &parent {
                Some(parent) => self.entries.get(parent).is_some(),
                None => line.members().any(|(key, _)| key == "parentId"),
            };
            if self.leaf.replace(id) != parent && is_known {
                steps.push(Step::Rewind("to", parent.into()));
            }
        }
        match (&*kind, message) {
            ("message", Some(message)) => steps.extend(read_message(message)),
            ("compaction" | "branch_summary", _) => steps.extend(line.get("usage").map(usage)),
            _ => {}
        }
        ParsedLine { steps, ..ParsedLine::default() }
    }
}

fn read_message(message: Json<'_>) -> Vec<Step> {
    let [role, content, used] = message.pick(["role", "content", "usage"]);
    match &*text(role) {
        "user" => vec![prompt(content_text(content))],
        "assistant" => {
            let mut steps: Vec<_> = blocks(content).filter_map(item).collect();
            let has_calls = steps.iter().any(|step| matches!(step, Step::Call { .. }));
            steps.extend(used.map(usage).into_iter().chain(ending(message, has_calls)));
            steps
        }
        "toolResult" => {
            let [id, name, is_error] = message.pick(["toolCallId", "toolName", "isError"]);
            let (id, name, is_error) = (non_blank(id), non_blank(name), is_true(is_error));
            let result = Step::Result { id, name, text: content_text(content), is_error };
            [result].into_iter().chain(used.map(usage)).collect()
        }
        _ => Vec::new(),
    }
}

/// pi sends a mistyped slash command to the model, and the user then aborts it. Any turn that
/// ends is logged as ended, so a prompt that finds one open is steering it.
fn prompt(words: String) -> Step {
    let name = words.split_whitespace().next().and_then(|word| word.strip_prefix('/'));
    let is_name = |name: &str| name.chars().all(|it| it.is_alphanumeric() || "-_:".contains(it));
    if name.is_some_and(is_name) {
        Step::PossiblePrompt(Some(words))
    } else {
        Step::Steering(words)
    }
}

fn item(block: Json<'_>) -> Option<Step> {
    match &*text(block.get("type")) {
        "text" => non_blank(block.get("text")).map(Step::Message),
        "thinking" => non_blank(block.get("thinking")).map(Step::Reasoning),
        "toolCall" => {
            let [id, name, arguments] = block.pick(["id", "name", "arguments"]);
            Some(call(id, &text(name), arguments))
        }
        _ => None,
    }
}

fn ending(message: Json<'_>, has_calls: bool) -> Option<Step> {
    let stop = text(message.get("stopReason"));
    let reason = || non_blank(message.get("errorMessage")).unwrap_or_else(|| stop.to_string());
    match &*stop {
        "aborted" => Some(Ending::Canceled(reason())),
        "error" => Some(Ending::Failed(reason())),
        // Some providers say `stop` of a message with calls, and pi runs those.
        "stop" | "length" if !has_calls => Some(Ending::Completed),
        _ => None,
    }
    .map(Step::End)
}

fn usage(usage: Json<'_>) -> Step {
    Step::Usage(Usage::read(usage, ["input", "output", "cacheRead", "cacheWrite"]))
}
