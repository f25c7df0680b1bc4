//! The messages that the model is sent: prompts, injected context, and what a compaction leaves.

use journal_core::Json;

use crate::formats::content::{
    Element, UserMessage, Wrappers, attachment, blocks, content_text, element, non_blank, text,
};
use crate::step::{Keep, Step, Text};

/// The elements that Codex writes in the user's name.
const INJECTED: &[&str] = &[
    "codex_internal_context",
    "environment_context",
    "goal_context",
    "hook_prompt",
    "recommended_plugins",
    "skill",
    "subagent_notification",
    "turn_aborted",
    "user_action",
    "user_instructions",
    "user_shell_command",
];

/// The headings under which an editor or the app puts the user's words, after what it adds.
const REQUEST_HEADINGS: [&str; 2] = ["\n## My request for Codex:", "\n## My request:"];

/// How the message with a compaction's summary begins.
const SUMMARY_START: &str = "Another language model started to solve this problem";

/// Takes apart the blocks of a message in the user's role.
pub(super) fn of_item<'a>(blocks: impl Iterator<Item = Json<'a>>) -> UserMessage {
    let mut message = UserMessage::default();
    for block in blocks {
        let words = text(block.get("text"));
        if words.starts_with("# AGENTS.md instructions") {
            message.inject(Text::new(words).with_origin("user_instructions"));
        } else {
            message.add(block, Wrappers { names: INJECTED, with_tail: None });
        }
    }
    if let Some(own) = &mut message.own
        && own.words.trim_start().starts_with("# ")
        && let Some(heading) = REQUEST_HEADINGS.into_iter().find(|it| own.words.contains(it))
        && let Some((added, request)) = own.words.rsplit_once(heading)
        && !request.trim().is_empty()
    {
        message.before.push(Text::new(format!("{added}{heading}")).with_origin("ide"));
        own.words = request.trim().to_owned();
    }
    message
}

/// The prompt in a `user_message` event. Some versions have one for injected context too.
pub(super) fn of_event(event: Json<'_>) -> Option<Text> {
    let [message, images, files] = event.pick(["message", "images", "local_images"]);
    let mut prompt = of_item(blocks(message)).own.unwrap_or_default();
    for image in blocks(images).chain(blocks(files)) {
        prompt.words += if prompt.words.is_empty() { "[image]" } else { "\n[image]" };
        prompt.attachments.extend(attachment(Some(image), None));
    }
    (!prompt.is_blank()).then_some(prompt)
}

/// The prompt in a completed `UserMessage` item.
pub(super) fn of_completed(item: Json<'_>) -> Option<Text> {
    of_item(blocks(item.get("content"))).own
}

/// Takes out the goal that Codex sets the model to work on again. If the user's objective stands among
/// Codex's instructions, the objective is the goal, and the whole text is injected after it.
pub(super) fn take_goal(message: &mut UserMessage) -> Option<Text> {
    let last = &message.before.last()?.words;
    let wrapper = Element::leading(last, &["codex_internal_context", "goal_context"])?;
    if wrapper.name != "goal_context" && wrapper.attribute("source") != Some("goal") {
        return None;
    }
    let objectives = ["objective", "untrusted_objective"].map(|tag| element(wrapper.inside, tag));
    let objective = objectives.into_iter().flatten().find(|it| !it.trim().is_empty());
    let goal = Text::new(objective.unwrap_or(wrapper.inside).trim()).with_origin("goal");
    let has_instructions = objective.is_some();
    let whole = message.before.pop();
    message.after.extend(whole.filter(|_| has_instructions));
    Some(goal)
}

/// A message from another of the session's agents.
pub(super) fn from_agent(message: Json<'_>) -> Text {
    let [author, content] = message.pick(["author", "content"]);
    let mut text = content_text(content);
    // Its envelope stays if the payload is encrypted, since it names the task.
    let mut words = text.words.trim_end();
    if words.starts_with("Message Type: ")
        && let Some((_, rest)) = words.split_once("\nPayload:\n").or(words.split_once('\n'))
    {
        words = rest;
    }
    text.words = words.to_owned();
    Text { sender: non_blank(author), ..text }.with_origin("agent")
}

/// An item as text that belongs to no turn here. Only messages have any.
pub(super) fn carried_over(item: Json<'_>, origin: &str) -> Option<Text> {
    let [kind, role, content] = item.pick(["type", "role", "content"]);
    let text = match &*text(kind) {
        "message" => {
            Text { role: non_blank(role).filter(|it| it != "user"), ..content_text(content) }
        }
        "agent_message" => from_agent(item),
        _ => return None,
    };
    (!text.is_blank()).then(|| text.with_origin(origin))
}

/// Adds the steps of a `compacted` line. Its `replacement_history` is the whole of the new context.
/// Before there was one, Codex kept the user's messages.
pub(super) fn compaction(compacted: Json<'_>, steps: &mut Vec<Step>) {
    let [message, history] = compacted.pick(["message", "replacement_history"]);
    let mut summary = text(message).into_owned();
    let mut retained = Vec::new();
    for item in blocks(history).filter_map(|item| carried_over(item, "retained")) {
        if item.words == summary || item.words.starts_with(SUMMARY_START) {
            summary = item.words;
        } else {
            retained.push(Step::Injected(item));
        }
    }
    let keep = if history.is_some() { Keep::Nothing } else { Keep::Prompts };
    steps.push(Step::Compaction { summary, keep });
    steps.append(&mut retained);
}
