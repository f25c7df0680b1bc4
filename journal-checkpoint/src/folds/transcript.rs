//! The conversation, turn by turn, with calls paired to their results.

use std::collections::HashMap;
use std::io::Write;

use journal_core::internal::OpenWork;
use journal_core::{Body, Fold, Json, JsonBuf, LoadError, MAX_RECORD_DEPTH, Offset, Record};
use serde::{Deserialize, Serialize};

use super::rules::Rules;

pub(super) const NAME: &str = "transcript";

/// A transcript must hold whatever a record can. A payload is level 2 of its record, and becomes
/// level 6 of a snapshot: inside the snapshot, `turns`, a turn, `items` and an item.
pub(super) const RULES: Rules = Rules { max_depth: MAX_RECORD_DEPTH + 4, ..Rules::DEFAULT };

/// Folds a branch into its [`Conversation`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Transcript;

/// The state of [`Transcript`]. Values that came from a record are kept as their JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Conversation {
    pub(super) turns: Vec<Turn>,
    /// Whether `open` and `pending` have been worked out from `turns`.
    #[serde(skip)]
    indexed: bool,
    #[serde(skip)]
    open: OpenWork,
    /// For each call that waits for a result, the offset of the turn that it is in.
    #[serde(skip)]
    pending: HashMap<Offset, Offset>,
}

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
    /// How it stands.
    pub status: TurnStatus,
    /// What happened in it, in order.
    pub items: Vec<Item>,
    /// What it cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<JsonBuf>,
    /// Why it was canceled, or failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<JsonBuf>,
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
    /// The text of a message, reasoning or prompt; the payload of the other types that have one.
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
    /// A further prompt, from a second start of the open turn.
    Prompt,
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
}

fn own(json: Option<Json<'_>>) -> Option<JsonBuf> {
    json.map(JsonBuf::from)
}

impl Item {
    fn new(offset: Offset, item_type: ItemType, content: Option<Json<'_>>) -> Self {
        Self {
            offset,
            item_type,
            content: own(content),
            name: None,
            call_id: None,
            arguments: None,
            outcome: None,
            result: None,
            result_offset: None,
            is_error: false,
        }
    }

    fn tool(
        offset: Offset,
        item_type: ItemType,
        name: Option<Json<'_>>,
        call_id: Option<Json<'_>>,
    ) -> Self {
        Self { name: own(name), call_id: own(call_id), ..Self::new(offset, item_type, None) }
    }

    fn answer(&mut self, record: &Record, result: Option<Json<'_>>, unknown: bool) {
        self.outcome = Some(if unknown { Outcome::Unknown } else { Outcome::Answered });
        (self.result, self.result_offset) = (own(result), Some(record.offset()));
        self.is_error = record.payload().and_then(|it| it.get("is_error")?.as_bool()) == Some(true);
    }
}

impl Conversation {
    /// The turns, in the order in which they began.
    pub fn turns(&self) -> &[Turn] {
        &self.turns
    }

    /// Takes out the oldest turns that no later record can change, so that a caller who shows a
    /// long conversation need not hold all of it.
    pub fn take_settled(&mut self) -> Vec<Turn> {
        let last = self.turns.len().saturating_sub(1);
        let is_settled = |(index, turn): &(usize, &Turn)| match turn.status {
            TurnStatus::Open => false,
            TurnStatus::Implicit if *index == last => false,
            _ => turn.items.iter().all(|item| item.outcome != Some(Outcome::Pending)),
        };
        let settled = self.turns.iter().enumerate().take_while(is_settled).count();
        self.turns.drain(..settled).collect()
    }

    /// The index of the turn that `record` goes in, which is made if there is none.
    fn place(&mut self, record: &Record, open: Option<Offset>) -> usize {
        let existing = match open {
            Some(open) => self.turns.binary_search_by_key(&open, |turn| turn.offset).ok(),
            None => self
                .turns
                .len()
                .checked_sub(1)
                .filter(|&last| self.turns[last].status == TurnStatus::Implicit),
        };
        existing.unwrap_or_else(|| {
            self.turns.push(Turn {
                offset: record.offset(),
                turn_id: own(record.turn_id()),
                ts: record.ts(),
                prompt: None,
                status: if open.is_some() { TurnStatus::Open } else { TurnStatus::Implicit },
                items: Vec::new(),
                usage: None,
                reason: None,
            });
            self.turns.len() - 1
        })
    }

    /// The item of a call that was waiting for its result, and no longer is.
    fn take_pending(&mut self, call: Offset) -> Option<&mut Item> {
        let turn = self.pending.remove(&call)?;
        let turn = self.turns.binary_search_by_key(&turn, |turn| turn.offset).ok()?;
        let items = &mut self.turns[turn].items;
        let index = items.binary_search_by_key(&call, |item| item.offset).ok()?;
        items.get_mut(index)
    }

    fn take_in(&mut self, record: &Record) {
        let (offset, body) = (record.offset(), record.body());
        let relation = self.open.observe(record, &body);
        for call in relation.abandons {
            if let Some(call) = self.take_pending(call) {
                call.outcome = Some(Outcome::Unknown);
            }
        }
        if let Body::ToolResult { result, outcome_unknown, .. } = body
            && let Some(call) = relation.answers.and_then(|call| self.take_pending(call))
        {
            return call.answer(record, result, outcome_unknown);
        }
        if let Body::ItemStarted { .. } = body {
            return;
        }
        let index = self.place(record, relation.turn);
        let turn = &mut self.turns[index];
        let mut end = |status, reason| {
            let usage = record.payload().and_then(|payload| payload.get("usage"));
            (turn.status, turn.usage, turn.reason) = (status, own(usage), own(reason));
        };
        let item = match body {
            Body::TurnCompleted { .. } => return end(TurnStatus::Completed, None),
            Body::TurnCanceled { reason } => return end(TurnStatus::Canceled, reason),
            Body::Error { reason } => return end(TurnStatus::Error, reason),
            Body::TurnStarted { prompt } if turn.offset == offset => {
                return turn.prompt = own(prompt);
            }
            Body::TurnStarted { prompt } => Item::new(offset, ItemType::Prompt, prompt),
            Body::Message { content } => Item::new(offset, ItemType::Message, content),
            Body::Reasoning { content } => Item::new(offset, ItemType::Reasoning, content),
            Body::ApprovalRequested { .. } => {
                Item::new(offset, ItemType::ApprovalRequested, record.payload())
            }
            Body::ToolUse { name, call_id, arguments } => {
                self.pending.insert(offset, turn.offset);
                let call = Item::tool(offset, ItemType::ToolCall, name, call_id);
                Item { arguments: own(arguments), outcome: Some(Outcome::Pending), ..call }
            }
            Body::ToolResult { name, call_id, result, outcome_unknown, .. } => {
                let mut item = Item::tool(offset, ItemType::ToolResult, name, call_id);
                item.answer(record, result, outcome_unknown);
                item
            }
            _ => Item::new(offset, ItemType::Other, record.payload()),
        };
        turn.items.push(item);
    }

    /// Works out again, from a snapshot's turns, what is open.
    fn reopen(&mut self, branch: &str) {
        for turn in &self.turns {
            let open = (turn.status == TurnStatus::Open).then_some(turn.offset);
            if let Some(offset) = open {
                self.open.open_turn(offset, branch, turn.turn_id.clone());
            }
            for item in turn.items.iter().filter(|item| item.outcome == Some(Outcome::Pending)) {
                let (call_id, name) = (item.call_id.clone(), item.name.clone());
                self.open.reopen_call(item.offset, branch, open, call_id, name);
                self.pending.insert(item.offset, turn.offset);
            }
        }
    }
}

impl PartialEq for Conversation {
    fn eq(&self, other: &Self) -> bool {
        self.turns == other.turns
    }
}

impl Eq for Conversation {}

impl Fold for Transcript {
    type State = Conversation;
    type Snapshot = Conversation;

    fn name(&self) -> &str {
        NAME
    }

    fn version(&self) -> u32 {
        1
    }

    fn init(&self) -> Conversation {
        Conversation::default()
    }

    fn apply(&self, state: &mut Conversation, record: &Record) {
        // A snapshot doesn't say which branch it is of, but the next record does.
        if !std::mem::replace(&mut state.indexed, true) {
            state.reopen(&record.branch());
        }
        state.take_in(record);
    }

    fn save(&self, state: &Conversation) -> Conversation {
        Conversation { turns: state.turns.clone(), ..Conversation::default() }
    }

    fn write_snapshot(&self, state: &Conversation, out: &mut dyn Write) -> serde_json::Result<()> {
        serde_json::to_writer(out, state)
    }

    fn load(&self, snapshot: Conversation) -> Result<Conversation, LoadError> {
        Ok(snapshot)
    }
}
