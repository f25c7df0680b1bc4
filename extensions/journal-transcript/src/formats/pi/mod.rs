//! pi's session files: one line for each whole message. From version 2 the lines form a tree.

pub(super) mod words;

use std::collections::BTreeMap;

use journal_core::Json;
use serde::{Deserialize, Serialize};

use super::content::{
    Element, blocks, call, content_hash, content_text, has_key, is_true, non_blank, text, time,
};
use super::layout::Layout;
use super::parser::{Parser, Sign};
use crate::fingerprint::Fingerprint;
use crate::heading::{Heading, Origin, TitleSource};
use crate::recent_map::RecentMap;
use crate::step::{
    Ending, Keep, ParsedLine, ResponseId, Step, Text, ToolResult, Usage, is_command, whole_number,
};

/// A session file is `sessions/PROJECT/TIME_ID.jsonl`.
pub(super) const LAYOUT: Layout = Layout {
    home: ".pi/agent",
    home_variable: "PI_CODING_AGENT_DIR",
    folders: &["sessions"],
    project_folder: Some(|cwd| {
        format!("--{}--", cwd.strip_prefix('/').unwrap_or(cwd).replace(['/', '\\', ':'], "-"))
    }),
    has_shape: |parts| parts.len() == 3,
    file_name: |id, start| format!("{}_{id}.jsonl", start.strftime("%Y-%m-%dT%H-%M-%S-%3fZ")),
};

/// An entry's line, and how many items it gave if it is a response or a result.
type LineAndItems = (u64, Option<u64>);

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Pi {
    entries: RecentMap<LineAndItems>,
    /// The newest entry. The next is its child, unless the user has moved in the tree.
    leaf: Option<String>,
    header_line: u64,
    /// When a fork was made. The entries that it copied are older.
    forked_at: Option<i64>,
    /// The model that answered last. A compaction doesn't name its own.
    model: Option<String>,
    has_system_prompt: bool,
    /// The time of the last entry that used tokens, and how many before it had that time too.
    last_use: (Option<i64>, u64),
}

impl Parser for Pi {
    fn sign(&self, line: Json<'_>) -> Sign {
        let [kind, id, cwd, message] = line.pick(["type", "id", "cwd", "message"]);
        match (&*text(kind), message) {
            ("session", _) if id.and(cwd).is_some() => Sign::Bookkeeping,
            ("session_start", _) => Sign::Foreign,
            ("message", Some(message)) => {
                let [content, stop, call] = message.pick(["content", "stopReason", "toolCallId"]);
                let is_foreign = |block: Json<'_>| {
                    matches!(&*text(block.get("type")), "tool_use" | "tool_result" | "tool-call")
                };
                if blocks(content).any(is_foreign) {
                    Sign::Foreign
                } else if stop.or(call).is_some() {
                    Sign::Message
                } else {
                    Sign::None
                }
            }
            _ => Sign::None,
        }
    }

    fn parse(&mut self, line: Json<'_>, number: u64, heading: &mut Heading) -> ParsedLine {
        let [kind, id, parent, timestamp, message] =
            line.pick(["type", "id", "parentId", "timestamp", "message"]);
        let (kind, id, ts) = (text(kind), non_blank(id), time(timestamp));
        let mut parsed = ParsedLine { ts, ..ParsedLine::default() };
        if kind == "session" {
            (self.header_line, parsed.session) = (number, id);
            self.header(line, heading, &mut parsed);
            return parsed;
        }
        if let Some(id) = &id {
            if self.entries.get(id).is_some() {
                return parsed;
            }
            parsed.steps.extend(self.follow(line, id, non_blank(parent)));
        }
        parsed.inherited = ts.zip(self.forked_at).is_some_and(|(ts, forked_at)| ts < forked_at);
        let items = match (&*kind, message) {
            ("message", Some(message)) => self.message(message, number, &mut parsed),
            _ => {
                self.other(&kind, line, heading, &mut parsed);
                None
            }
        };
        if let Some(id) = id {
            self.entries.add(&id, (number, items));
        }
        parsed
    }
}

impl Pi {
    fn header(&mut self, line: Json<'_>, heading: &mut Heading, parsed: &mut ParsedLine) {
        let [cwd, parent, old_parent, model] =
            line.pick(["cwd", "parentSession", "branchedFrom", "modelId"]);
        heading.directory(cwd, None);
        if let Some(path) = non_blank(parent.or(old_parent)) {
            self.forked_at = parsed.ts;
            heading.parent = Some(Origin::Fork(session_id(&path).to_owned()));
        }
        parsed.steps.extend(non_blank(model).map(Step::Model));
    }

    /// Makes `id` the leaf. Returns the rewind if the user moved in the tree to get to its parent.
    fn follow(&mut self, line: Json<'_>, id: &str, parent: Option<String>) -> Option<Step> {
        if self.leaf.replace(id.to_owned()) == parent {
            return None;
        }
        // A parent that was never seen was on a bad line, so the user has not moved.
        let after = match parent {
            Some(parent) => self.entries.get(&parent)?.0,
            None => has_key(line, "parentId").then_some(self.header_line)?,
        };
        Some(Step::Rewind(after + 1))
    }

    /// Reads a message. For a response or a result, it returns how many items that has.
    fn message(&mut self, message: Json<'_>, number: u64, parsed: &mut ParsedLine) -> Option<u64> {
        let [role, content, usage, model, answered_by, stop, call, tool, is_error] =
            message.pick([
                "role",
                "content",
                "usage",
                "model",
                "responseModel",
                "stopReason",
                "toolCallId",
                "toolName",
                "isError",
            ]);
        let steps = &mut parsed.steps;
        match &*text(role) {
            "user" => prompt(content_text(content), steps),
            "assistant" => {
                let items: Vec<_> = blocks(content).filter_map(item).collect();
                let count = items.len() as u64;
                let has_calls = items.iter().any(|step| matches!(step, Step::Call { .. }));
                let ending = ending(message, &text(stop), has_calls);
                let is_broken = matches!(ending, Some(Ending::Canceled(_) | Ending::Failed(_)));
                if count > 0 || !matches!(ending, Some(Ending::Canceled(_))) {
                    steps.push(Step::Responding);
                }
                // Behind a router, the model that answers is not the one that pi is set to.
                self.model = non_blank(answered_by).or(non_blank(model)).or(self.model.take());
                steps.extend(non_blank(model).map(Step::Model));
                steps.extend(items);
                steps.extend(self.usage(usage, None, content, parsed.ts));
                steps.extend(ending.map(Step::End));
                // pi shows a response that was aborted or failed, but never sends it again.
                if is_broken && count > 0 {
                    steps.push(Step::Edit { line: number, items: Some(count), replacement: None });
                }
                return Some(count);
            }
            "toolResult" => {
                let (id, name, is_error) = (non_blank(call), non_blank(tool), is_true(is_error));
                steps.push(Step::Result(ToolResult {
                    id,
                    name,
                    text: content_text(content),
                    is_error,
                }));
                steps.extend(self.usage(usage, None, call, parsed.ts));
                return Some(1);
            }
            "system" => self.system(message, content_text(content), steps),
            "bashExecution" => steps.extend(shell(message).map(Step::Injected)),
            "custom" | "hookMessage" => steps.push(from_extension(message)),
            _ => {}
        }
        None
    }

    /// The first system message has the prompt. Later ones add to it, or replace its sections.
    fn system(&mut self, message: Json<'_>, content: Text, steps: &mut Vec<Step>) {
        if !content.is_blank() {
            steps.push(if std::mem::replace(&mut self.has_system_prompt, true) {
                Step::Injected(Text {
                    role: Some("system".to_owned()),
                    ..content.with_origin("tool")
                })
            } else {
                Step::Setting("system_prompt".to_owned(), Some(content.words))
            });
        }
        let sections = message.get("sections").into_iter().flat_map(Json::members);
        for (name, section) in BTreeMap::from_iter(sections) {
            steps.push(Step::Setting(format!("system_prompt.{name}"), non_blank(Some(section))));
        }
    }

    /// Reads an entry that is not a message.
    fn other(&mut self, kind: &str, line: Json<'_>, heading: &mut Heading, out: &mut ParsedLine) {
        let [summary, usage, model] = line.pick(["summary", "usage", "model"]);
        out.steps.extend(self.usage(usage, non_blank(model), summary, out.ts));
        let step = match kind {
            "compaction" => {
                Some(Step::Compaction { summary: text(summary).into(), keep: self.kept(line) })
            }
            "branch_summary" => non_blank(summary)
                .map(|summary| Step::Injected(Text::new(summary).with_origin(kind))),
            "custom_message" => Some(from_extension(line)),
            "context_edit" => self.edit(line),
            "model_change" => non_blank(line.get("modelId")).map(Step::Model),
            "thinking_level_change" => {
                Some(Step::Setting("thinking_level".into(), non_blank(line.get("thinkingLevel"))))
            }
            "session_info" => {
                heading.title(TitleSource::Chosen, non_blank(line.get("name")));
                None
            }
            _ => None,
        };
        out.steps.extend(step);
    }

    /// Version 1 has no ids, and names the first entry to keep by its index. The header's is 0.
    fn kept(&self, compaction: Json<'_>) -> Keep {
        let [id, index] = compaction.pick(["firstKeptEntryId", "firstKeptEntryIndex"]);
        let by_id = self.entries.get(&text(id)).map(|(line, _)| *line);
        let by_index = index.and_then(whole_number).map(|it| it.saturating_add(self.header_line));
        by_id.or(by_index).map_or(Keep::Nothing, Keep::FromLine)
    }

    fn edit(&self, edit: Json<'_>) -> Option<Step> {
        let [target, replacement] = edit.pick(["targetId", "replacement"]);
        let &(line, items) = self.entries.get(&text(target))?;
        let replacement = replacement.map(|replacement| {
            let parts = blocks(replacement.get("content"))
                .filter(|block| !block.is_object() || block.get("text").is_some());
            parts.map(|block| content_text(Some(block)).words).collect::<Vec<_>>().join("\n")
        });
        (items != Some(0)).then_some(Step::Edit { line, items, replacement })
    }

    /// A fork copies an entry with its time, while an upgrade of the file gives it a new id. So a
    /// response is known by its time, its counts and what it `gave`.
    fn usage(
        &mut self,
        usage: Option<Json<'_>>,
        model: Option<String>,
        gave: Option<Json<'_>>,
        ts: Option<i64>,
    ) -> Option<Step> {
        let tokens = Usage::read(usage?, ["input", "output", "cacheRead", "cacheWrite"]);
        let (last_ts, repeats) = self.last_use;
        self.last_use = (ts, if last_ts == ts { repeats + 1 } else { 0 });
        let id = Fingerprint::default()
            .numbers(&[ts.unwrap_or(0) as u64, self.last_use.1])
            .numbers(&tokens.0)
            .numbers(&[content_hash(gave)]);
        let id = ResponseId { hash: id.finish(), depends_on_text: true };
        Some(Step::Usage { model: model.or_else(|| self.model.clone()), id, tokens })
    }
}

/// The id in the path of a session file, which ends in `<time>_<id>.jsonl`.
fn session_id(path: &str) -> &str {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path).trim_end_matches(".jsonl");
    name.split_once('_').map_or(name, |(_, id)| id)
}

fn prompt(mut text: Text, steps: &mut Vec<Step>) {
    // pi replaces `/skill:name` at the start of a prompt by the skill's text.
    if let Some(skill) = Element::leading(&text.words, &["skill"])
        && let Some(name) = skill.attribute("name")
    {
        let rest = skill.rest.trim();
        let own = if rest.is_empty() { format!("/skill:{name}") } else { rest.to_owned() };
        let injected = Text { sender: Some(name.to_owned()), ..Text::new(skill.whole) };
        text.words = own;
        return steps.extend([Step::Injected(injected.with_origin("skill")), Step::Steering(text)]);
    }
    // pi sends a mistyped slash command to the model, and the user then aborts it. Any turn that
    // ends is logged as ended, so a prompt that finds one open is steering it.
    steps.push(if is_command(&text.words) {
        Step::PossiblePrompt(text)
    } else {
        Step::Steering(text)
    });
}

/// A command that the user ran, unless it was run with `!!` to keep it from the model.
fn shell(message: Json<'_>) -> Option<Text> {
    let [command, output, code, excluded] =
        message.pick(["command", "output", "exitCode", "excludeFromContext"]);
    let mut words = format!("$ {}\n{}", text(command), text(output));
    if let Some(code) = code.filter(|code| code.text() != "0") {
        words.extend(["\nExit code: ", code.text()]);
    }
    (!is_true(excluded)).then(|| Text::new(words).with_origin("shell"))
}

fn from_extension(message: Json<'_>) -> Step {
    let [name, content] = message.pick(["customType", "content"]);
    Step::Notice(Text { sender: non_blank(name), ..content_text(content) }.with_origin("extension"))
}

fn item(block: Json<'_>) -> Option<Step> {
    let [kind, words, thinking, id, name, arguments] =
        block.pick(["type", "text", "thinking", "id", "name", "arguments"]);
    match &*text(kind) {
        "text" => non_blank(words).map(Step::Message),
        "thinking" => non_blank(thinking).map(Step::Reasoning),
        "toolCall" => Some(call(id, &text(name), arguments)),
        _ => None,
    }
}

fn ending(message: Json<'_>, stop: &str, has_calls: bool) -> Option<Ending> {
    let reason = || non_blank(message.get("errorMessage")).unwrap_or_else(|| stop.to_owned());
    match stop {
        "aborted" => Some(Ending::Canceled(reason())),
        "error" => Some(Ending::Failed(reason())),
        // Some providers say `stop` of a message with calls, and pi runs those.
        "stop" | "length" if !has_calls => Some(Ending::Completed),
        _ => None,
    }
}
