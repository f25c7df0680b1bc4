//! Reading a record as a typed agent event.

use crate::rewind::Target;
use crate::tag::Tag;
use crate::{Json, Offset};

/// What an agent event says. Any payload field may be missing, and a caller may have put any JSON
/// in it, so the fields are optional [`Json`]; [`Json::as_str`] gives the usual case.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Body<'a> {
    /// `turn_started`.
    TurnStarted {
        /// The `prompt`, which schema 1.0.0 calls `message`.
        prompt: Option<Json<'a>>,
    },
    /// `item_started`.
    ItemStarted {
        /// The item's name, unique only within its turn.
        item_id: Option<Json<'a>>,
        /// What the item will be.
        item_type: Option<Json<'a>>,
    },
    /// A completed `message` item.
    Message {
        /// What the assistant said.
        content: Option<Json<'a>>,
    },
    /// A completed `reasoning` item.
    Reasoning {
        /// What the assistant thought.
        content: Option<Json<'a>>,
    },
    /// A completed `tool_use` item: a call has been made.
    ToolUse {
        /// The tool.
        name: Option<Json<'a>>,
        /// What its result will name it by.
        call_id: Option<Json<'a>>,
        /// What the tool was given.
        arguments: Option<Json<'a>>,
    },
    /// A completed `tool_result` item.
    ToolResult {
        /// The tool.
        name: Option<Json<'a>>,
        /// The call that it answers. Without one, results pair with calls by name, in order.
        call_id: Option<Json<'a>>,
        /// The offset of the call that it answers, which goes before `call_id`.
        call_ref: Option<Offset>,
        /// What the tool returned.
        result: Option<Json<'a>>,
        /// The result stands in for one that was never recorded. The tool may have run.
        outcome_unknown: bool,
    },
    /// A completed item of any other type.
    OtherItem {
        /// Its `item_type`.
        item_type: Option<Json<'a>>,
    },
    /// `turn_completed`. It may end only a round: see [`ends_turn`](crate::Line::ends_turn).
    TurnCompleted {
        /// What the turn cost, such as `{"input_tokens":3,"output_tokens":5}`.
        usage: Option<Json<'a>>,
    },
    /// `turn_canceled`.
    TurnCanceled {
        /// Why.
        reason: Option<Json<'a>>,
    },
    /// `error`, which ends its turn unless a later item of that turn shows that it went on.
    Error {
        /// Why.
        reason: Option<Json<'a>>,
    },
    /// `approval_requested`.
    ApprovalRequested {
        /// The call that waits for the decision.
        call_id: Option<Json<'a>>,
    },
    /// `approval_decided` or `approval`.
    ApprovalDecided {
        /// What was decided.
        decision: Option<Json<'a>>,
        /// The offset of the request.
        request_ref: Option<Offset>,
        /// The `call_id` of the request.
        call_id: Option<Json<'a>>,
    },
    /// `reserve`: budget is held.
    Reserve {
        /// What its closer will name it by.
        cost_ref: Option<Json<'a>>,
    },
    /// `settle`: held budget was spent.
    Settle {
        /// The reserve that it closes; without one, the oldest.
        cost_ref: Option<Json<'a>>,
    },
    /// `release`: held budget was given back.
    Release {
        /// The reserve that it closes; without one, the oldest.
        cost_ref: Option<Json<'a>>,
    },
    /// `rewind`: the branch is put back as it was. A fold is given one only if it
    /// [sees undone records](crate::Fold::sees_undone) or [stopped turns](crate::Fold::sees_stopped_turns).
    Rewind {
        /// Where to.
        target: Target<'a>,
    },
    /// `compaction`: a summary stands in for the items so far.
    Compaction {
        /// The summary.
        summary: Json<'a>,
        /// The first item that stays beside the summary, if any does.
        keep_from: Option<Offset>,
    },
    /// `state`: a setting such as the system prompt, the model or a to-do list has a new value.
    State {
        /// Which setting.
        key: Json<'a>,
        /// Its value. With none, the setting is unset.
        value: Option<Json<'a>>,
    },
    /// `injected`: the model is sent text that is no prompt, such as a reminder, or a message that the
    /// user sent in the middle of a turn.
    Injected {
        /// The text.
        content: Json<'a>,
    },
    /// `context_edit`: the model is no longer sent some items, or is sent other text for them.
    ContextEdit {
        /// An array with the `item_id` of each item, and the `turn_id` of each prompt.
        item_ids: Json<'a>,
        /// What stands in for them, if anything does.
        content: Option<Json<'a>>,
    },
    /// `retry`: something failed and will be tried again. It ends nothing.
    Retry {
        /// What failed.
        reason: Option<Json<'a>>,
    },
    /// `usage`: what one response of a model used. A rewind undoes it like any other event, so a fold
    /// that totals a cost must [see undone records](crate::Fold::sees_undone).
    Usage {
        /// The model.
        model: Option<Json<'a>>,
        /// The counts, which [`Tokens::read`](crate::Tokens::read) understands in each provider's spelling.
        usage: Json<'a>,
    },
    /// `tool_started`: the tool of a call may run from now on.
    ToolStarted {
        /// The offset of the call.
        call_ref: Option<Offset>,
        /// Its `call_id`.
        call_id: Option<Json<'a>>,
        /// Its tool.
        name: Option<Json<'a>>,
    },
    /// `tool_interrupted`: a call that may have run is handed back, and can be started again.
    ToolInterrupted {
        /// The offset of the call.
        call_ref: Option<Offset>,
        /// Its `call_id`.
        call_id: Option<Json<'a>>,
        /// Its tool.
        name: Option<Json<'a>>,
    },
    /// Any other record.
    Other,
}

impl<'a> Body<'a> {
    pub(crate) fn read(tag: Tag, payload: Option<Json<'a>>) -> Self {
        Self::try_read(tag, payload.unwrap_or(Json::new("{}"))).unwrap_or(Self::Other)
    }

    /// Any JSON can be appended, so a meta event counts only if it has the fields that make it one.
    fn try_read(tag: Tag, payload: Json<'a>) -> Option<Self> {
        Some(match tag {
            Tag::TurnStarted => Self::TurnStarted {
                prompt: payload.get("prompt").or_else(|| payload.get("message")),
            },
            Tag::ItemStarted => {
                let [item_id, item_type] = payload.pick(["item_id", "item_type"]);
                Self::ItemStarted { item_id, item_type }
            }
            Tag::ItemCompleted => Self::item(payload),
            Tag::TurnCompleted => Self::TurnCompleted { usage: payload.get("usage") },
            Tag::TurnCanceled => Self::TurnCanceled { reason: payload.get("reason") },
            Tag::Error => Self::Error { reason: payload.get("reason") },
            Tag::ApprovalRequested => Self::ApprovalRequested { call_id: payload.get("call_id") },
            Tag::ApprovalDecided => {
                let [decision, request, call_id] =
                    payload.pick(["decision", "request_ref", "call_id"]);
                Self::ApprovalDecided { decision, request_ref: offset(request), call_id }
            }
            Tag::Reserve => Self::Reserve { cost_ref: payload.get("cost_ref") },
            Tag::Settle => Self::Settle { cost_ref: payload.get("cost_ref") },
            Tag::Release => Self::Release { cost_ref: payload.get("cost_ref") },
            Tag::Rewind => Self::Rewind { target: Target::read(payload)? },
            Tag::Compaction => {
                let [summary, keep_from] = payload.pick(["summary", "keep_from"]);
                // One that can't be read must not lose the items that it meant to keep.
                let keep_from = keep_from.map(|it| offset(Some(it)).unwrap_or(Offset::FIRST));
                Self::Compaction { summary: summary?, keep_from }
            }
            Tag::Injected => Self::Injected { content: payload.get("content")? },
            Tag::ContextEdit => {
                let [item_ids, content] = payload.pick(["item_ids", "content"]);
                Self::ContextEdit { item_ids: item_ids.filter(|ids| ids.is_array())?, content }
            }
            Tag::State => {
                let [key, value] = payload.pick(["key", "value"]);
                Self::State { key: key?, value }
            }
            Tag::Retry => Self::Retry { reason: payload.get("reason") },
            Tag::Usage => {
                let [model, usage] = payload.pick(["model", "usage"]);
                Self::Usage { model, usage: usage.filter(|usage| usage.is_object())? }
            }
            Tag::ToolStarted | Tag::ToolInterrupted => {
                let [call_ref, call_id, name] = payload.pick(["call_ref", "call_id", "name"]);
                let call_ref = offset(call_ref);
                match tag {
                    // A harness's own event of either name must not pass for the start of some call.
                    _ if payload.members().all(|(key, _)| key != "call_ref") => return None,
                    Tag::ToolStarted => Self::ToolStarted { call_ref, call_id, name },
                    _ => Self::ToolInterrupted { call_ref, call_id, name },
                }
            }
            Tag::Checkpoint | Tag::Savepoint | Tag::PermanentNote | Tag::Other => return None,
        })
    }

    fn item(payload: Json<'a>) -> Self {
        #[rustfmt::skip]
        let [item_type, content, message, name, call_id, call_ref, arguments, result, outcome] = payload.pick([
            "item_type", "content", "message", "name", "call_id", "call_ref", "arguments", "result", "outcome",
        ]);
        match item_type.and_then(Json::as_str).as_deref() {
            Some("message") => Self::Message { content: content.or(message) },
            None if item_type.is_none() && message.is_some() => Self::Message { content: message },
            Some("reasoning") => Self::Reasoning { content },
            Some("tool_use") => Self::ToolUse { name, call_id, arguments },
            Some("tool_result") => Self::ToolResult {
                name,
                call_id,
                call_ref: offset(call_ref),
                result,
                outcome_unknown: outcome.and_then(Json::as_str).is_some_and(|is| is == "unknown"),
            },
            _ => Self::OtherItem { item_type },
        }
    }
}

fn offset(value: Option<Json<'_>>) -> Option<Offset> {
    value?.as_u64().map(Offset::new)
}
