//! Building typed agent events.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::{Event, EventError, IntoEvent, JsonBuf, Offset};

/// The time now, as a record's `ts` has it: microseconds since the Unix epoch.
pub fn now_micros() -> i64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    i64::try_from(elapsed.as_micros()).unwrap_or(i64::MAX)
}

/// An event of the agent loop, stamped with the time at which it was built.
///
/// ```
/// use journal_core::{AgentEvent, IntoEvent, serde_json::json};
///
/// let call = AgentEvent::tool_use("t1", "c1", "read_file", json!({"path": "a.rs"}))
///     .item_id("i1")
///     .session("run-42");
/// let event = call.into_event()?;
/// assert_eq!(event.json().get("type").map(|it| it.text()), Some("\"item_completed\""));
/// # Ok::<(), journal_core::EventError>(())
/// ```
///
/// # Strings and JSON text
///
/// A `&str` or a `String` given for a field is stored as **a JSON string**, even if it looks like
/// JSON. A model API often gives a call's arguments as JSON text: to store the object that the text
/// spells, pass it through [`JsonBuf::parse`].
///
/// ```
/// use journal_core::{AgentEvent, IntoEvent, JsonBuf};
///
/// let text = r#"{"path":"a.rs"}"#;
/// let as_string = AgentEvent::tool_use("t1", "c1", "read_file", text).into_event()?;
/// let as_object = AgentEvent::tool_use("t1", "c1", "read_file", JsonBuf::parse(text)?).into_event()?;
/// assert!(as_string.json().text().contains(r#""arguments":"{\"path\":\"a.rs\"}""#));
/// assert!(as_object.json().text().contains(r#""arguments":{"path":"a.rs"}"#));
/// # Ok::<(), journal_core::EventError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct AgentEvent {
    envelope: BTreeMap<String, JsonBuf>,
    payload: BTreeMap<String, JsonBuf>,
}

impl AgentEvent {
    /// An event of any family and type, with an empty payload and no turn.
    pub fn new(family: &str, event_type: &str) -> Self {
        Self { envelope: BTreeMap::new(), payload: BTreeMap::new() }
            .key("v", 0)
            .key("family", family)
            .key("type", event_type)
            .at(now_micros())
    }

    /// A bookkeeping event. A fold sees it only if it [asks to](crate::Fold::accepts).
    pub fn meta(event_type: &str) -> Self {
        Self::new("meta", event_type)
    }

    fn in_turn(event_type: &str, turn_id: &str) -> Self {
        Self::new("loop", event_type).key("turn_id", turn_id)
    }

    /// Opens a turn.
    pub fn turn_started(turn_id: &str, prompt: impl Into<JsonBuf>) -> Self {
        Self::in_turn("turn_started", turn_id).with("prompt", prompt)
    }

    /// Announces an item that is still being produced.
    pub fn item_started(turn_id: &str, item_id: &str, item_type: &str) -> Self {
        Self::in_turn("item_started", turn_id).item_id(item_id).with("item_type", item_type)
    }

    /// A finished item of any type.
    pub fn item_completed(turn_id: &str, item_type: &str) -> Self {
        Self::in_turn("item_completed", turn_id).with("item_type", item_type)
    }

    /// Something that the assistant said.
    pub fn message(turn_id: &str, content: impl Into<JsonBuf>) -> Self {
        Self::item_completed(turn_id, "message").with("content", content)
    }

    /// Something that the assistant thought.
    pub fn reasoning(turn_id: &str, content: impl Into<JsonBuf>) -> Self {
        Self::item_completed(turn_id, "reasoning").with("content", content)
    }

    /// A tool call. Append it before the tool runs, so that a crash can't hide the call.
    ///
    /// A `&str` for `arguments` is stored as [a string](Self#strings-and-json-text). For JSON text,
    /// use [`JsonBuf::parse`].
    pub fn tool_use(
        turn_id: &str,
        call_id: &str,
        name: &str,
        arguments: impl Into<JsonBuf>,
    ) -> Self {
        Self::item_completed(turn_id, "tool_use").call(call_id, name).with("arguments", arguments)
    }

    /// For a [`tool_use`](Self::tool_use): promises that its tool runs only after the call has been
    /// started through the journal. Until then, recovery knows that it has not run.
    pub fn deferred(self) -> Self {
        self.with("deferred", true)
    }

    /// For each item of a model's reply: notes the offset that the context had reached when the request
    /// was built. The `context` fold then puts the reply before any message that came after that.
    pub fn seen_through(self, offset: Offset) -> Self {
        self.with("seen_through", offset)
    }

    /// Text for the model that starts no turn: a message that the user sends in the middle of one, or a
    /// reminder. It is undone with its turn.
    pub fn injected(turn_id: &str, content: impl Into<JsonBuf>) -> Self {
        Self::meta("injected").key("turn_id", turn_id).with("content", content)
    }

    /// The result of a tool call. A `&str` is stored as [a string](Self#strings-and-json-text).
    pub fn tool_result(
        turn_id: &str,
        call_id: &str,
        name: &str,
        result: impl Into<JsonBuf>,
    ) -> Self {
        Self::item_completed(turn_id, "tool_result").call(call_id, name).with("result", result)
    }

    fn call(self, call_id: &str, name: &str) -> Self {
        self.with("call_id", call_id).with("name", name)
    }

    /// Closes a turn that ran to its end.
    pub fn turn_completed(turn_id: &str, usage: impl Into<JsonBuf>) -> Self {
        Self::in_turn("turn_completed", turn_id).with("usage", usage).with("final", true)
    }

    /// Closes a turn that was stopped.
    pub fn turn_canceled(turn_id: &str, reason: impl Into<JsonBuf>) -> Self {
        Self::in_turn("turn_canceled", turn_id).with("reason", reason)
    }

    /// Closes a turn that failed.
    pub fn error(turn_id: &str, reason: impl Into<JsonBuf>) -> Self {
        Self::in_turn("error", turn_id).with("reason", reason)
    }

    /// Notes what one response of a model used: [`Tokens`](crate::Tokens), or the `usage` object that
    /// the API gave. It counts at once, though its turn may never end, and the turn's end counts only
    /// [beyond](crate::UsageLedger) it.
    ///
    /// To have copies of the response in other sessions count once, add the API's id for it, as
    /// `.with("id", …)`.
    pub fn usage(turn_id: &str, model: &str, usage: impl Into<JsonBuf>) -> Self {
        Self::meta("usage").key("turn_id", turn_id).with("model", model).with("usage", usage)
    }

    /// Notes a failure that the turn will go on from, such as a rate limit. It ends nothing.
    pub fn retry(turn_id: &str, reason: impl Into<JsonBuf>) -> Self {
        Self::meta("retry").key("turn_id", turn_id).with("reason", reason)
    }

    /// Replaces the items so far with a summary. Those from the offset `keep_from` on stay, and so
    /// does a call that still waits for its result. A response stays or goes as a whole, with its results.
    pub fn compaction(summary: impl Into<JsonBuf>, keep_from: Option<Offset>) -> Self {
        let compaction = Self::meta("compaction").with("summary", summary);
        match keep_from {
            Some(offset) => compaction.with("keep_from", offset),
            None => compaction,
        }
    }

    /// Gives a setting a new value: the system prompt, the model, a to-do list.
    pub fn state(key: &str, value: impl Into<JsonBuf>) -> Self {
        Self::meta("state").with("key", key).with("value", value)
    }

    /// Puts the branch back as it was just after the record at `to`, or at the start for zero.
    /// `journal_checkpoint::rewind` appends one, having first ended the open turns that it undoes.
    pub fn rewind(to: Offset) -> Self {
        Self::meta("rewind").with("to", to)
    }

    /// Asks for permission to make a call.
    pub fn approval_requested(turn_id: &str, call_id: &str, name: &str) -> Self {
        Self::in_turn("approval_requested", turn_id).call(call_id, name)
    }

    /// Answers the request that is stored at `request`.
    pub fn approval_decided(request: Offset, decision: &str) -> Self {
        Self::meta("approval_decided").with("request_ref", request).with("decision", decision)
    }

    /// Holds budget until it is settled or released.
    pub fn reserve(cost_ref: &str) -> Self {
        Self::meta("reserve").with("cost_ref", cost_ref)
    }

    /// Spends held budget.
    pub fn settle(cost_ref: &str) -> Self {
        Self::meta("settle").with("cost_ref", cost_ref)
    }

    /// Gives held budget back.
    pub fn release(cost_ref: &str) -> Self {
        Self::meta("release").with("cost_ref", cost_ref)
    }

    /// Sets a payload field.
    pub fn with(mut self, field: &str, value: impl Into<JsonBuf>) -> Self {
        self.payload.insert(field.to_owned(), value.into());
        self
    }

    /// Sets a key beside the payload, such as `turn_id`, `tier` or `actor`.
    pub fn key(mut self, key: &str, value: impl Into<JsonBuf>) -> Self {
        self.envelope.insert(key.to_owned(), value.into());
        self
    }

    /// Sets the payload's `item_id`.
    pub fn item_id(self, item_id: &str) -> Self {
        self.with("item_id", item_id)
    }

    /// Sets `session_id`.
    pub fn session(self, session_id: impl AsRef<str>) -> Self {
        self.key("session_id", session_id.as_ref())
    }

    /// Puts the event on a branch other than `main`.
    pub fn branch(self, branch_id: &str) -> Self {
        self.key("branch_id", branch_id)
    }

    /// Sets `ts`, in microseconds since the Unix epoch.
    pub fn at(self, micros: i64) -> Self {
        self.key("ts", micros)
    }
}

impl IntoEvent for AgentEvent {
    fn into_event(self) -> Result<Event, EventError> {
        // In its sorted place, the payload is not moved again when the event is checked.
        let (before, after): (Vec<_>, Vec<_>) =
            self.envelope.into_iter().partition(|(key, _)| key.as_str() < "payload");
        let payload = ("payload".to_owned(), JsonBuf::object(self.payload));
        JsonBuf::object(before.into_iter().chain([payload]).chain(after)).into_event()
    }
}
