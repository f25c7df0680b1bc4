//! Lines in the user's role: what a person sent, what a tool returned, and what Claude Code wrote.

use journal_core::Json;

use super::line::Line;
use super::tree::Role;
use crate::formats::content::{
    Element, UserMessage, Wrappers, blocks, content_text, element, is_true, non_blank, text,
};
use crate::step::{Ending, Step, Text, ToolResult};

/// The elements that Claude Code writes in the user's name.
const INJECTED: &[&str] = &[
    "bash-input",
    "bash-stderr",
    "bash-stdout",
    "goal",
    "ide_diagnostics",
    "ide_opened_file",
    "ide_selection",
    "local-command-caveat",
    "session-start-hook",
    "system-reminder",
    "task-notification",
    "tick",
    "user-memory-input",
    "user-prompt-submit-hook",
];

/// Those of them that the model answers when they come alone.
const NOTICES: [&str; 3] = ["goal", "task-notification", "tick"];

/// The elements that wrap a message from someone else, each with its origin and the attribute that
/// names its sender.
const ENVELOPES: [(&str, &str, &str); 3] = [
    ("channel", "channel", "source"),
    ("cross-session-message", "peer", "from"),
    ("teammate-message", "teammate", "teammate_id"),
];

/// How other text that Claude Code writes in the user's name begins, and its origin.
const OPENINGS: [(&str, &str); 3] = [
    ("Another Claude session sent a message", "peer"),
    ("Stop hook feedback:", "hook"),
    ("[SYSTEM NOTIFICATION - NOT USER INPUT]", "task-notification"),
];

/// The origins with nobody's request behind them. Text from any other is a prompt.
const AUTOMATIC: [&str; 4] =
    ["auto-continuation", "hook", "observer-activity", "task-notification"];

/// What a line says of who wrote its text.
#[derive(Clone, Copy, Default)]
pub(super) struct Author<'a> {
    origin: Option<Json<'a>>,
    is_meta: bool,
}

impl Author<'_> {
    /// Claude Code follows a task's notice with a sentence on where its output is. In a text that is
    /// known to be typed, the words after a pasted notice are the user's.
    fn wrappers(self) -> Wrappers<'static> {
        let is_typed = self.origin.is_some_and(|origin| text(origin.get("kind")) == "human");
        Wrappers { names: INJECTED, with_tail: (!is_typed).then_some("task-notification") }
    }
}

/// Adds the steps of a `user` line.
pub(super) fn message(line: &Line<'_>, message: Json<'_>, steps: &mut Vec<Step>) -> Role {
    let author = Author { origin: line.origin, is_meta: line.is_meta };
    let mut words = UserMessage::default();
    for block in blocks(message.get("content")) {
        match result(block) {
            Some(result) => steps.push(result),
            None => words.add(block, author.wrappers()),
        }
    }
    let has_results = !steps.is_empty();
    let role = sent(words, author, has_results, steps);
    if has_results { Role::Other } else { role }
}

/// The step for a block that is the result of a call.
pub(super) fn result(block: Json<'_>) -> Option<Step> {
    let [kind, id, content, is_error] = block.pick(["type", "tool_use_id", "content", "is_error"]);
    text(kind).ends_with("tool_result").then(|| {
        Step::Result(ToolResult {
            id: non_blank(id),
            name: None,
            text: content_text(content),
            is_error: is_true(is_error),
        })
    })
}

/// Adds the steps of a `queued_command` attachment.
pub(super) fn queued(attachment: Json<'_>, steps: &mut Vec<Step>) {
    let [mode, prompt, origin, is_meta] =
        attachment.pick(["commandMode", "prompt", "origin", "isMeta"]);
    match non_blank(mode).filter(|mode| mode != "prompt") {
        Some(mode) => steps.push(Step::Injected(content_text(prompt).with_origin(&mode))),
        None => steering(prompt, Author { origin, is_meta: is_true(is_meta) }, steps),
    }
}

/// Adds the steps for `content` that reached the model while it was at work.
pub(super) fn steering(content: Option<Json<'_>>, author: Author<'_>, steps: &mut Vec<Step>) {
    sent(UserMessage::read(blocks(content), author.wrappers()), author, true, steps);
}

/// A command that Claude Code runs itself prints its output next. One that expands to a prompt
/// gets an answer from the model instead, and a few, such as `/goal`, do both.
pub(super) fn local_output(output: Text, steps: &mut Vec<Step>) {
    steps.push(Step::CommandRan);
    if !output.is_blank() {
        steps.push(Step::Injected(output.with_origin("command")));
    }
}

/// Whether `step` is the note that tells the model not to answer the command after it.
pub(super) fn is_caveat(step: &Step) -> bool {
    matches!(step, Step::Injected(text) if text.words.starts_with("Caveat:")
        || text.origin.as_deref() == Some("local-command-caveat"))
}

fn sent(mut message: UserMessage, by: Author<'_>, steering: bool, steps: &mut Vec<Step>) -> Role {
    let Some(mut own) = message.own.take() else {
        let is_notice =
            |text: &Text| text.origin.as_deref().is_some_and(|it| NOTICES.contains(&it));
        let role = if message.before.iter().any(is_notice) { Role::Prompt } else { Role::Injected };
        let step = if role == Role::Prompt { Step::Notice } else { Step::Injected };
        steps.extend(message.before.into_iter().map(step));
        return role;
    };
    if own.words.starts_with("[Request interrupted by user") {
        steps.push(Step::End(Ending::Canceled("interrupted by the user".to_owned())));
        steps.push(Step::Injected(own.with_origin("interruption")));
        return Role::Injected;
    }
    if own.words.starts_with("<local-command-std") {
        local_output(own, steps);
        return Role::Injected;
    }
    attribute(&mut own, by.origin);
    let (step, role): (fn(Text) -> Step, _) = if let Some(command) = slash_command(&own.words) {
        own.words = command;
        (Step::PossiblePrompt, Role::Prompt)
    } else {
        match own.origin.as_deref() {
            Some(origin) if AUTOMATIC.contains(&origin) => (Step::Notice, Role::Prompt),
            None if by.is_meta => (|text| Step::Injected(text.with_origin("tool")), Role::Injected),
            _ if steering => (Step::Steering, Role::Prompt),
            _ => (Step::Prompt, Role::Prompt),
        }
    };
    UserMessage { own: Some(own), ..message }.into_steps(step, steps);
    role
}

/// Notes who sent a text if it was not the user, and takes it out of its envelope.
fn attribute(sent: &mut Text, origin: Option<Json<'_>>) {
    let opening = OPENINGS.into_iter().find(|(opening, _)| sent.words.starts_with(opening));
    sent.origin = opening.map(|(_, origin)| origin.to_owned());
    let start = if opening.is_some() { sent.words.find('<').unwrap_or(0) } else { 0 };
    for (name, origin, key) in ENVELOPES {
        let Some(envelope) = Element::leading(sent.words[start..].trim(), &[name]) else {
            continue;
        };
        let Some(sender) = envelope.attribute(key) else { continue };
        (sent.origin, sent.sender) = (Some(origin.to_owned()), Some(sender.to_owned()));
        // Several messages at once keep their envelopes, which say who sent each.
        let is_alone =
            envelope.rest.is_empty() || (opening.is_some() && !envelope.rest.contains('<'));
        if is_alone && !envelope.inside.trim().is_empty() {
            sent.words = envelope.inside.trim().to_owned();
        }
        break;
    }
    let Some(origin) = origin else { return };
    let [kind, subkind, server, name, from, body] =
        origin.pick(["kind", "subkind", "server", "name", "from", "body"]);
    if let Some(kind) = non_blank(subkind.or(kind)).filter(|kind| kind != "human") {
        sent.origin = Some(kind);
        sent.sender = non_blank(server.or(name).or(from)).or(sent.sender.take());
        if let Some(body) = non_blank(body) {
            sent.words = body;
        }
    }
}

fn slash_command(words: &str) -> Option<String> {
    let name = words.starts_with("<command-").then(|| element(words, "command-name"))??;
    let arguments = element(words, "command-args").unwrap_or_default();
    Some(format!("{name} {arguments}").trim().to_owned())
}
