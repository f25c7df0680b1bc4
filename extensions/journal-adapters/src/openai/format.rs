//! An item as an event, and back.
//!
//! What an item says goes into the payload's usual field, where `journal show` looks for it. The rest of the
//! item is kept under [`KEY`], with `null` in the place of what it says.

use std::hash::{BuildHasher, RandomState};

use journal_core::{AgentEvent, Json, JsonBuf, Record, now_micros};
use journal_fs::{Journal, Reader};

use super::values::{pack, unpack};
use crate::error::{Error, Result};
use crate::exact;
use crate::framework::Framework;

/// The payload's field for all of an item that no other field has.
pub const KEY: &str = Framework::OpenAi.name();

const MAX_LABEL_CHARS: usize = 256;

/// The type of a user's message, which starts a turn. Every other type is an event's `item_type`.
const PROMPT: &str = "prompt";

fn type_of(item: Json<'_>) -> &'static str {
    let [role, name, call_id] = item.pick(["role", "type", "call_id"]).map(|it| it?.as_str());
    match (role.as_deref(), name.as_deref(), call_id) {
        (Some("user"), ..) => PROMPT,
        (Some(_), ..) => "message",
        (_, Some("reasoning"), _) => "reasoning",
        (_, Some(name), Some(_)) if name.ends_with("_call") => "tool_use",
        (_, Some(name), Some(_)) if name.ends_with("_call_output") => "tool_result",
        _ => "other",
    }
}

/// For a type of item: the payload's field for what the item says, and the item's own key for that.
fn field_and_key(item_type: &str) -> Option<(&'static str, &'static str)> {
    Some(match item_type {
        PROMPT => ("prompt", "content"),
        "message" => ("content", "content"),
        "reasoning" => ("content", "summary"),
        "tool_use" => ("arguments", "arguments"),
        "tool_result" => ("result", "output"),
        _ => return None,
    })
}

/// Checks that each item is JSON.
pub fn parse_items(items: &[impl AsRef<str>]) -> Result<Vec<JsonBuf>> {
    let items = items.iter().map(|item| exact::parse(item.as_ref()));
    items.collect::<Option<_>>().ok_or(Error::InvalidValue("an item must be JSON"))
}

/// The batch that stores `items` while `turn` is open. It puts the blobs of the large ones.
pub fn events_of(
    journal: &Journal,
    items: &[JsonBuf],
    mut turn: Option<String>,
) -> Result<Vec<AgentEvent>> {
    let completed = |turn: String| AgentEvent::turn_completed(&turn, None::<bool>);
    let (mut events, mut item_type) = (Vec::new(), "");
    for item in items.iter().map(JsonBuf::as_json) {
        item_type = type_of(item);
        let mut event = if item_type == PROMPT {
            events.extend(turn.replace(new_turn_id()).map(completed));
            AgentEvent::new("loop", "turn_started")
        } else {
            AgentEvent::new("loop", "item_completed").with("item_type", item_type)
        };
        if let Some(turn) = &turn {
            event = event.key("turn_id", turn.as_str());
        }
        events.push(with_item(event, journal, item_type, item)?);
    }
    // The SDK stores a model's response whole, so one that ends in a message asks for no tool.
    events.extend(turn.filter(|_| item_type == "message").map(completed));
    Ok(events)
}

fn with_item(
    mut event: AgentEvent,
    journal: &Journal,
    item_type: &str,
    item: Json<'_>,
) -> Result<AgentEvent> {
    let label = |value: Option<Json<'_>>| {
        value.map(|it| exact::lossy_text(it, "?").chars().take(MAX_LABEL_CHARS).collect::<String>())
    };
    if matches!(item_type, "tool_use" | "tool_result") {
        event = event.with("call_id", label(item.get("call_id")));
    }
    if item_type == "tool_use" {
        event = event.with("name", label(item.get("name").or(item.get("type"))));
    }
    if let Some((field, key)) = field_and_key(item_type)
        && let Some(said) = exact::member(item, key)
        && let Some(rest) = exact::with_member(item, key, "null").as_deref().and_then(exact::parse)
    {
        return Ok(event
            .with(field, pack(journal, said)?)
            .with(KEY, pack(journal, rest.as_json())?));
    }
    Ok(event.with(KEY, pack(journal, item)?))
}

/// The payload of a record that stores an item.
pub fn item_payload(record: &Record) -> Option<Json<'_>> {
    let is_conversational = record.family().is_some_and(|family| family == "loop");
    record.payload().filter(|payload| is_conversational && payload.get(KEY).is_some())
}

/// The item that an event's payload stores, as exact JSON.
pub fn item_of(reader: &Reader, payload: Json<'_>) -> Result<String> {
    let foreign = || Error::damaged(reader.id(), "has an item that no adapter stored");
    let [rest, item_type] = payload.pick([KEY, "item_type"]);
    let rest = unpack(reader, rest.ok_or_else(foreign)?)?;
    let names = field_and_key(item_type.and_then(Json::as_str).as_deref().unwrap_or(PROMPT));
    let Some((said, key)) = names.and_then(|(field, key)| Some((payload.get(field)?, key))) else {
        return Ok(rest.into_owned());
    };
    let rest = exact::parse(&rest).ok_or_else(foreign)?;
    exact::with_member(rest.as_json(), key, &unpack(reader, said)?).ok_or_else(foreign)
}

/// Twelve random digits. A forked child has its parent's random state, so the process and the time count too.
fn new_turn_id() -> String {
    format!("{:012x}", RandomState::new().hash_one((std::process::id(), now_micros())) >> 16)
}
