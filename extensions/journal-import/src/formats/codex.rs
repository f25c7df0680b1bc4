//! Codex's rollouts. They log a conversation twice: `response_item` lines are what the model was
//! sent and gave, and `event_msg` lines are what the user saw.
//!
//! Prompts come from the events, which have none of the injected context. All else comes from the
//! items, which every version stores.

use journal_core::{Json, JsonBuf};
use serde::{Deserialize, Serialize};

use super::content::{blocks, call, content_text, non_blank, text, users_words};
use super::parser::Parser;
use crate::heading::{Heading, TitleSource};
use crate::source_line::storable_arguments;
use crate::step::{Ending, ParsedLine, Step, Usage};

/// The elements that Codex writes in the user's name.
const INJECTED: &[&str] = &[
    "environment_context",
    "hook_prompt",
    "skill",
    "subagent_notification",
    "turn_aborted",
    "user_action",
    "user_instructions",
    "user_shell_command",
];

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Codex {
    /// Whether this rollout has prompts among its events, as all but the oldest do.
    has_prompt_events: bool,
    /// Between a `task_started` and its end.
    in_task: bool,
    /// Whether an `error` has ended the task, whose `task_complete` may give it again.
    failed: bool,
    /// The running total of the last `token_count`.
    total: Usage,
}

/// The first line's content. The oldest rollouts have it, like their items, with no wrapper.
fn header(line: Json<'_>) -> Option<Json<'_>> {
    match line.pick(["type", "payload", "id", "timestamp"]) {
        [Some(kind), payload, ..] => payload.filter(|_| kind.to_text() == "session_meta"),
        [None, _, Some(_), Some(_)] => {
            line.members().any(|(key, _)| key == "instructions").then_some(line)
        }
        _ => None,
    }
}

impl Parser for Codex {
    fn recognises(&self, line: Json<'_>) -> bool {
        let [kind, payload] = line.pick(["type", "payload"]);
        let is_entry = matches!(&*text(kind), "response_item" | "event_msg" | "turn_context");
        (is_entry && payload.is_some()) || header(line).is_some()
    }

    fn describe(&self, line: Json<'_>, heading: &mut Heading) {
        if let Some(header) = header(line) {
            let branch = header.get("git").and_then(|git| git.get("branch"));
            heading.place(non_blank(header.get("cwd")), non_blank(branch));
        } else if let [kind, Some(payload)] = line.pick(["type", "payload"]) {
            match &*text(kind) {
                "turn_context" => heading.place(non_blank(payload.get("cwd")), None),
                "event_msg" if text(payload.get("type")) == "thread_name_updated" => {
                    heading.title(TitleSource::Chosen, non_blank(payload.get("thread_name")));
                }
                _ => {}
            }
        }
    }

    fn parse(&mut self, line: Json<'_>) -> ParsedLine {
        let [kind, payload] = line.pick(["type", "payload"]);
        let step = match (&*text(kind), payload) {
            ("event_msg", Some(event)) => self.event(event),
            ("response_item", Some(item)) => self.item(item),
            (_, None) => self.item(line),
            _ => None,
        };
        let session = header(line).and_then(|header| non_blank(header.get("id")));
        ParsedLine { session, branch: None, steps: Vec::from_iter(step) }
    }
}

impl Codex {
    fn event(&mut self, event: Json<'_>) -> Option<Step> {
        let reason = |error: Json<'_>| error.get("message").unwrap_or(error).to_text().into_owned();
        let ending = match &*text(event.get("type")) {
            "user_message" => return self.user_message(event),
            "item_completed" => {
                let item = event.get("item").filter(|it| text(it.get("type")) == "UserMessage")?;
                return Some(self.prompt(content_text(item.get("content"))));
            }
            "token_count" => return self.usage(event.get("info")?).map(Step::Usage),
            "thread_rolled_back" => {
                let turns = event.get("num_turns").and_then(Json::as_u64);
                return Some(Step::Rewind("turns", turns.into()));
            }
            "task_started" | "turn_started" => {
                (self.in_task, self.failed) = (true, false);
                return Some(Step::UnmarkedEnd);
            }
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
        (self.in_task, self.failed) = (false, matches!(ending, Ending::Failed(_)));
        Some(Step::End(ending))
    }

    fn user_message(&mut self, event: Json<'_>) -> Option<Step> {
        let [message, images, files] = event.pick(["message", "images", "local_images"]);
        // Some versions have an event for the injected context too.
        let words = users_words(blocks(message), INJECTED);
        let images = blocks(images).chain(blocks(files)).map(|_| "[image]".to_owned());
        let parts: Vec<_> = words.into_iter().chain(images).collect();
        (!parts.is_empty()).then(|| self.prompt(parts.join("\n")))
    }

    fn prompt(&mut self, words: String) -> Step {
        self.has_prompt_events = true;
        if self.in_task { Step::Steering(words) } else { Step::Prompt(words) }
    }

    /// A count is sent again whenever the rate limits change, so only one with a new total counts.
    /// The total itself can't be summed: it starts anew on resuming, and a fork inherits it.
    fn usage(&mut self, info: Json<'_>) -> Option<Usage> {
        let [total, last] =
            info.pick(["total_token_usage", "last_token_usage"]).map(|it| it.map(tokens));
        let Some(total) = total else { return last };
        let before = std::mem::replace(&mut self.total, total);
        (total != before).then(|| last.unwrap_or_else(|| total.beyond(before)))
    }

    fn item(&self, item: Json<'_>) -> Option<Step> {
        let [kind, role, content, id, name] =
            item.pick(["type", "role", "content", "call_id", "name"]);
        let words = |text: String| Some(text).filter(|text| !text.trim().is_empty());
        match (&*text(kind), &*text(role)) {
            ("message", "assistant") => words(content_text(content)).map(Step::Message),
            ("message", "user") if !self.has_prompt_events => {
                let is_own = |block: &Json<'_>| {
                    !text(block.get("text")).starts_with("# AGENTS.md instructions")
                };
                users_words(blocks(content).filter(is_own), INJECTED)
                    .map(|it| Step::PossiblePrompt(Some(it)))
            }
            ("reasoning", _) => words(content_text(content))
                .or(words(content_text(item.get("summary"))))
                .map(Step::Reasoning),
            ("function_call", _) => {
                // The arguments are JSON inside a string.
                let arguments =
                    storable_arguments(&item.get("arguments").map_or("null".into(), Json::to_text));
                Some(Step::Call { id: non_blank(id), name: text(name).into_owned(), arguments })
            }
            ("custom_tool_call", _) => Some(call(id, &text(name), item.get("input"))),
            ("local_shell_call", _) => Some(call(id, "local_shell", item.get("action"))),
            ("tool_search_call", _) => Some(call(id, "tool_search", item.get("arguments"))),
            ("web_search_call", _) => Some(call(None, "web_search", item.get("action"))),
            ("image_generation_call", _) => {
                Some(call(None, "image_generation", item.get("revised_prompt")))
            }
            ("function_call_output" | "custom_tool_call_output" | "tool_search_output", _) => {
                let (text, is_error) = output(item.get("output").or_else(|| item.get("tools")));
                Some(Step::Result { id: non_blank(id), name: non_blank(name), text, is_error })
            }
            _ => None,
        }
    }
}

/// Codex counts cached tokens as input too, and the other formats don't.
fn tokens(usage: Json<'_>) -> Usage {
    let keys = ["input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens"];
    let Usage([input, output, read, written]) = Usage::read(usage, keys);
    Usage([input.saturating_sub(read).saturating_sub(written), output, read, written])
}

/// A result's text, and whether it reports a failure. Codex has no one flag for that.
fn output(output: Option<Json<'_>>) -> (String, bool) {
    if let Some([Some(content), success]) = output.map(|it| it.pick(["content", "success"])) {
        return (content_text(Some(content)), success.and_then(Json::as_bool) == Some(false));
    }
    let whole = content_text(output);
    if whole.starts_with('{')
        && let Ok(wrapped) = JsonBuf::parse(&whole)
        && let [Some(inner), Some(metadata)] = wrapped.as_json().pick(["output", "metadata"])
        && let Some(code) = metadata.get("exit_code")
    {
        return (inner.to_text().into_owned(), code.text() != "0");
    }
    // Only the header counts: what follows it is the command's own.
    let header = whole.split_once("\nOutput:").map_or("", |(header, _)| header);
    let code = header.lines().take(4).find_map(|line| {
        line.strip_prefix("Exit code: ").or_else(|| line.strip_prefix("Process exited with code "))
    });
    let failed = code.is_some_and(|code| code != "0");
    (whole, failed)
}
