//! The items of a context.

use std::collections::BTreeMap;

use journal_core::{Json, JsonBuf, Offset, Record};
use serde::{Deserialize, Serialize};

use crate::folds::conversation::{Outcome, own};

/// One prompt, message, reasoning, call, result or injected text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ContextItem {
    /// Its record. For a result that a call never got, the record that ended the call's turn.
    pub offset: Offset,
    /// What it is.
    #[serde(rename = "type")]
    pub item_type: ContextItemType,
    /// Its `turn_id`.
    pub turn_id: Option<JsonBuf>,
    /// Its whole payload.
    pub payload: JsonBuf,
    /// For a call: what became of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// For a result: the offset of its call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<Offset>,
}

/// What a [`ContextItem`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ContextItemType {
    /// The start of a turn.
    Prompt,
    /// Something that the assistant said.
    Message,
    /// Something that the assistant thought.
    Reasoning,
    /// A tool call.
    ToolUse,
    /// The result of a call.
    ToolResult,
    /// Text that the model is sent in the middle of a turn, from the user or as a reminder: an `injected` event.
    Injected,
    /// An item of some other type.
    Other,
}

impl ContextItem {
    pub(super) fn new(record: &Record, item_type: ContextItemType) -> Self {
        Self {
            offset: record.offset(),
            item_type,
            turn_id: own(record.turn_id()),
            payload: own(record.payload()).unwrap_or_else(|| JsonBuf::object::<&str, JsonBuf>([])),
            outcome: (item_type == ContextItemType::ToolUse).then_some(Outcome::Pending),
            call: None,
        }
    }

    /// One field of the payload.
    pub fn get(&self, field: &str) -> Option<Json<'_>> {
        self.payload.as_json().get(field)
    }

    pub(super) fn is_from_outside(&self) -> bool {
        matches!(self.item_type, ContextItemType::Prompt | ContextItemType::Injected)
    }

    pub(super) fn is_from_model(&self) -> bool {
        !self.is_from_outside() && self.item_type != ContextItemType::ToolResult
    }

    pub(super) fn is_text_of_model(&self) -> bool {
        matches!(self.item_type, ContextItemType::Message | ContextItemType::Reasoning)
    }

    /// The name by which a `context_edit` knows it.
    pub(super) fn id(&self) -> Option<Json<'_>> {
        match self.item_type {
            ContextItemType::Prompt => self.turn_id.as_ref().map(JsonBuf::as_json),
            _ => self.get("item_id"),
        }
    }

    /// Puts `content` in place of its text and pictures.
    pub(super) fn replace_text(&mut self, content: Json<'_>) {
        let field = match self.item_type {
            ContextItemType::Prompt => "prompt",
            ContextItemType::ToolResult => "result",
            _ => "content",
        };
        let mut fields: BTreeMap<_, _> = self.payload.as_json().members().collect();
        fields.remove("attachments");
        fields.insert(field.into(), content);
        self.payload = JsonBuf::object(fields);
    }
}
