//! The turns and items that a transcript is made of.

use std::collections::BTreeMap;

use journal_core::turns::NoResult;
use journal_core::{Json, JsonBuf, Offset, Record};
use serde::{Deserialize, Serialize};

/// One prompt, and all that came of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Turn {
    /// Its first record.
    pub offset: Offset,
    /// Its `turn_id`.
    pub turn_id: Option<JsonBuf>,
    /// When it began, in microseconds since the Unix epoch.
    pub ts: Option<i64>,
    /// What the user asked.
    pub prompt: Option<JsonBuf>,
    /// The other fields of its start's payload.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra: Option<JsonBuf>,
    /// How it stands.
    pub status: TurnStatus,
    /// What happened in it, in order.
    pub items: Vec<Item>,
    /// What it cost, summed over its rounds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<JsonBuf>,
    /// Why it was canceled, or failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<JsonBuf>,
    /// The other fields of its end's payload, such as the model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end_extra: Option<JsonBuf>,
}

/// How a [`Turn`] stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TurnStatus {
    /// It has not ended.
    Open,
    /// It ran to its end.
    Completed,
    /// It was stopped.
    Canceled,
    /// It failed.
    Error,
    /// It never started: these are items that came outside any turn.
    Implicit,
}

/// One thing that happened in a turn. Which fields it has depends on its type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Item {
    /// Its record.
    pub offset: Offset,
    /// What it is.
    #[serde(rename = "type")]
    pub item_type: ItemType,
    /// The text of a message, reasoning, prompt or injected text; the payload of the other types that have one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<JsonBuf>,
    /// The tool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<JsonBuf>,
    /// The call's id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_id: Option<JsonBuf>,
    /// What the tool was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<JsonBuf>,
    /// What became of a call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// What the tool returned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<JsonBuf>,
    /// The record that holds the result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result_offset: Option<Offset>,
    /// Whether the result's payload says `"is_error": true`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    /// The other fields of its payload, such as a reasoning signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra: Option<JsonBuf>,
    /// The other fields of its result's payload.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result_extra: Option<JsonBuf>,
}

/// What an [`Item`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ItemType {
    /// Something that the assistant said.
    Message,
    /// Something that the assistant thought.
    Reasoning,
    /// A tool call, with its result once there is one.
    ToolCall,
    /// A result for which no call was waiting.
    ToolResult,
    /// A request for approval.
    ApprovalRequested,
    /// The decision on a request.
    ApprovalDecided,
    /// A summary that stands in for what came before, in the model's context.
    Compaction,
    /// A failure that was tried again.
    Retry,
    /// A further prompt, from a second start of the open turn.
    Prompt,
    /// A message that the user sent in the middle of the turn, or a reminder: an `injected` event.
    Injected,
    /// An item of some other type.
    Other,
}

/// What became of a tool call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// Its turn is open, and the result may still come.
    Pending,
    /// It has its result.
    Answered,
    /// Its turn ended without a result. The tool may have run.
    Unknown,
    /// It is known not to have run: it was never started, or its approval was not given.
    NotRun,
}

impl Outcome {
    /// The outcome of a call that got no result.
    pub(super) fn of_abandoned(why: NoResult) -> Self {
        if why == NoResult::Unknown { Self::Unknown } else { Self::NotRun }
    }

    /// The outcome that a result gives its call.
    pub(super) fn of_result(result: &Record) -> Self {
        match result.payload().and_then(|payload| payload.get("outcome")?.as_str()).as_deref() {
            Some("unknown") => Self::Unknown,
            Some("not_run") => Self::NotRun,
            _ => Self::Answered,
        }
    }
}

pub(super) fn own(json: Option<Json<'_>>) -> Option<JsonBuf> {
    json.map(JsonBuf::from)
}

/// The fields of a record's payload that are not among `known`, if it has any. The names by which an
/// item is stored are always known.
pub(super) fn extra(record: &Record, known: &[&str]) -> Option<JsonBuf> {
    let is_known = |key: &str| known.contains(&key) || ["item_type", "item_id"].contains(&key);
    let mut others = record.payload()?.members().filter(|(key, _)| !is_known(key)).peekable();
    others.peek().is_some().then(|| JsonBuf::object(others))
}

impl Turn {
    /// The turn that `record` is the first of.
    pub(super) fn new(record: &Record, status: TurnStatus) -> Self {
        Self {
            offset: record.offset(),
            turn_id: own(record.turn_id()),
            ts: record.ts(),
            prompt: None,
            extra: None,
            status,
            items: Vec::new(),
            usage: None,
            reason: None,
            end_extra: None,
        }
    }

    /// Takes in the end of one round, or of the whole turn.
    pub(super) fn end_round(&mut self, record: &Record) {
        if let Some(usage) = record.payload().and_then(|payload| payload.get("usage")) {
            self.usage =
                Some(self.usage.take().map_or(usage.into(), |it| sum(it.as_json(), usage)));
        }
        self.end_extra = extra(record, &["usage", "reason", "final"]).or(self.end_extra.take());
    }
}

/// Adds the numbers of two values, key by key. Of anything else, the later one counts.
fn sum(earlier: Json<'_>, later: Json<'_>) -> JsonBuf {
    if earlier.is_object() && later.is_object() {
        let mut members: BTreeMap<_, _> =
            earlier.members().map(|(key, it)| (key, it.into())).collect();
        for (key, value) in later.members() {
            let total =
                members.get(&key).map_or(value.into(), |it: &JsonBuf| sum(it.as_json(), value));
            members.insert(key, total);
        }
        return JsonBuf::object(members);
    }
    let whole = || earlier.as_i64()?.checked_add(later.as_i64()?).map(JsonBuf::from);
    let float = || Some(earlier.as_f64()? + later.as_f64()?).filter(|it| it.is_finite());
    whole()
        .or_else(|| float().map(|it| serde_json::json!(it).into()))
        .unwrap_or_else(|| later.into())
}

impl Item {
    pub(super) fn new(record: &Record, item_type: ItemType, content: Option<Json<'_>>) -> Self {
        Self {
            offset: record.offset(),
            item_type,
            content: own(content),
            name: None,
            call_id: None,
            arguments: None,
            outcome: None,
            result: None,
            result_offset: None,
            is_error: false,
            extra: None,
            result_extra: None,
        }
    }

    /// A message, a reasoning or a prompt.
    pub(super) fn text(record: &Record, item_type: ItemType, content: Option<Json<'_>>) -> Self {
        let extra = extra(record, &["content", "message", "prompt"]);
        Self { extra, ..Self::new(record, item_type, content) }
    }

    pub(super) fn tool(
        record: &Record,
        item_type: ItemType,
        name: Option<Json<'_>>,
        call_id: Option<Json<'_>>,
    ) -> Self {
        Self { name: own(name), call_id: own(call_id), ..Self::new(record, item_type, None) }
    }

    pub(super) fn answer(&mut self, record: &Record, result: Option<Json<'_>>) {
        self.outcome = Some(Outcome::of_result(record));
        (self.result, self.result_offset) = (own(result), Some(record.offset()));
        self.is_error = record.payload().and_then(|it| it.get("is_error")?.as_bool()) == Some(true);
        self.result_extra =
            extra(record, &["name", "call_id", "call_ref", "result", "outcome", "is_error"]);
    }
}
