//! The conversation, turn by turn, with calls paired to their results.

use std::collections::HashMap;
use std::io::Write;

use journal_core::turns::{OpenWork, Relation};
use journal_core::{Body, Fold, LoadError, MAX_RECORD_DEPTH, Offset, Record};
use serde::{Deserialize, Serialize};

use super::conversation::{Item, ItemType, Outcome, Turn, TurnStatus, extra, own};
use super::rules::Rules;

pub(super) const NAME: &str = "transcript";

/// A transcript must hold whatever a record can. A payload is level 2 of its record, and becomes
/// level 6 of a snapshot: inside the snapshot, `turns`, a turn, `items` and an item.
pub(super) const RULES: Rules =
    Rules { max_depth: MAX_RECORD_DEPTH + 4, takes_older_versions: true, ..Rules::DEFAULT };

/// Folds a branch into its [`Conversation`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Transcript;

/// The state of [`Transcript`]. Values that came from a record are kept as their JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Conversation {
    pub(super) turns: Vec<Turn>,
    /// What a later record can still close or answer.
    #[serde(default, skip_serializing_if = "OpenWork::is_empty")]
    pub(super) pairing: OpenWork,
    /// For each call in `pairing`, the offset of the turn that it is in.
    #[serde(skip)]
    turn_of_call: HashMap<Offset, Offset>,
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
        let is_settled = |(index, turn): &(usize, &Turn)| {
            let takes_loose_items = turn.status == TurnStatus::Implicit && *index == last;
            !takes_loose_items && !self.is_unfinished(turn)
        };
        let settled = self.turns.iter().enumerate().take_while(is_settled).count();
        self.turns.drain(..settled).collect()
    }

    /// Whether a later record can go on with `turn`, or answer one of its calls.
    pub(super) fn is_unfinished(&self, turn: &Turn) -> bool {
        (turn.status != TurnStatus::Implicit && self.pairing.holds(turn.offset))
            || turn.items.iter().any(|item| self.awaits_result(item))
    }

    pub(super) fn awaits_result(&self, item: &Item) -> bool {
        item.item_type == ItemType::ToolCall && self.pairing.holds(item.offset)
    }

    /// Works out again what a snapshot leaves out.
    pub(super) fn indexed(mut self) -> Self {
        for turn in &self.turns {
            for call in turn.items.iter().filter(|item| self.pairing.holds(item.offset)) {
                self.turn_of_call.insert(call.offset, turn.offset);
            }
        }
        self
    }

    fn index_of(&self, turn: Offset) -> Option<usize> {
        self.turns.binary_search_by_key(&turn, |turn| turn.offset).ok()
    }

    /// The turn that `record` goes in, which is made if there is none.
    fn place(&mut self, record: &Record, open: Option<Offset>) -> &mut Turn {
        let last = self.turns.len().checked_sub(1);
        let existing = match open {
            Some(open) => self.index_of(open),
            None => last.filter(|&last| self.turns[last].status == TurnStatus::Implicit),
        };
        let index = existing.unwrap_or_else(|| {
            let status = if open.is_some() { TurnStatus::Open } else { TurnStatus::Implicit };
            self.turns.push(Turn::new(record, status));
            self.turns.len() - 1
        });
        &mut self.turns[index]
    }

    /// The item of a call that was waiting for its result before the present record.
    fn call(&mut self, call: Offset) -> Option<&mut Item> {
        let turn = match self.pairing.holds(call) {
            true => self.turn_of_call.get(&call).copied(),
            false => self.turn_of_call.remove(&call),
        };
        let turn = self.index_of(turn?)?;
        let items = &mut self.turns[turn].items;
        let index = items.binary_search_by_key(&call, |item| item.offset).ok()?;
        items.get_mut(index)
    }

    /// Makes the changes that a record brings to earlier turns and calls.
    fn revise(&mut self, relation: &Relation) {
        for &turn in &relation.supersedes {
            if let Some(turn) = self.index_of(turn) {
                self.turns[turn].status = TurnStatus::Completed;
            }
        }
        if let (Some(_), Some(turn)) =
            (&relation.wakes, relation.turn.and_then(|it| self.index_of(it)))
        {
            (self.turns[turn].status, self.turns[turn].reason) = (TurnStatus::Open, None);
        }
        let woken = relation.wakes.iter().flatten().map(|&call| (call, Outcome::Pending));
        let abandoned = relation.abandons.iter();
        let abandoned = abandoned.map(|&(call, why)| (call, Outcome::of_abandoned(why)));
        // A record that wakes a turn may end it too, and then the call is in both lists.
        for (call, outcome) in woken.chain(abandoned).collect::<HashMap<_, _>>() {
            if let Some(call) = self.call(call) {
                call.outcome = Some(outcome);
            }
        }
    }

    fn add(&mut self, record: &Record) {
        let body = record.body();
        let relation = self.pairing.observe(record, &body);
        self.revise(&relation);
        if let Body::ToolResult { result, .. } = body
            && let Some(call) = relation.answers.and_then(|call| self.call(call))
        {
            return call.answer(record, result);
        }
        if let Body::ItemStarted { .. } | Body::ToolStarted { .. } | Body::ToolInterrupted { .. } =
            body
        {
            return;
        }
        let turn = self.place(record, relation.turn);
        let whole = |item_type| Item::new(record, item_type, record.payload());
        let mut end = |status, reason| {
            turn.end_round(record);
            if record.ends_turn() {
                (turn.status, turn.reason) = (status, own(reason));
            }
        };
        let item = match body {
            Body::TurnCompleted { .. } => return end(TurnStatus::Completed, None),
            Body::TurnCanceled { reason } => return end(TurnStatus::Canceled, reason),
            Body::Error { reason } => return end(TurnStatus::Error, reason),
            Body::TurnStarted { prompt } if turn.offset == record.offset() => {
                turn.extra = extra(record, &["prompt", "message"]);
                return turn.prompt = own(prompt);
            }
            Body::TurnStarted { prompt } => Item::text(record, ItemType::Prompt, prompt),
            Body::Message { content } => Item::text(record, ItemType::Message, content),
            Body::Reasoning { content } => Item::text(record, ItemType::Reasoning, content),
            Body::Injected { content } => Item::text(record, ItemType::Injected, Some(content)),
            Body::ApprovalRequested { .. } => whole(ItemType::ApprovalRequested),
            Body::ApprovalDecided { .. } => whole(ItemType::ApprovalDecided),
            Body::Compaction { .. } => whole(ItemType::Compaction),
            Body::Retry { .. } => whole(ItemType::Retry),
            Body::ToolUse { name, call_id, arguments } => Item {
                arguments: own(arguments),
                outcome: Some(Outcome::Pending),
                extra: extra(record, &["name", "call_id", "arguments"]),
                ..Item::tool(record, ItemType::ToolCall, name, call_id)
            },
            Body::ToolResult { name, call_id, result, .. } => {
                let mut item = Item::tool(record, ItemType::ToolResult, name, call_id);
                item.answer(record, result);
                item
            }
            _ => whole(ItemType::Other),
        };
        turn.items.push(item);
        if let (Body::ToolUse { .. }, turn) = (body, turn.offset) {
            self.turn_of_call.insert(record.offset(), turn);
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
        3
    }

    fn init(&self) -> Conversation {
        Conversation::default()
    }

    fn accepts(&self, record: &Record) -> bool {
        record.is_conversational(&record.branch())
            || match record.body() {
                Body::ApprovalDecided { .. }
                | Body::Compaction { .. }
                | Body::Retry { .. }
                | Body::ToolStarted { .. }
                | Body::ToolInterrupted { .. } => true,
                // In an import, that is the text with which a coding tool frames the conversation.
                Body::Injected { .. } => !record.is_imported(),
                _ => false,
            }
    }

    fn apply(&self, state: &mut Conversation, record: &Record) {
        state.add(record);
    }

    fn save(&self, state: &Conversation) -> Conversation {
        state.clone()
    }

    fn write_snapshot(&self, state: &Conversation, out: &mut dyn Write) -> serde_json::Result<()> {
        serde_json::to_writer(out, state)
    }

    fn load(&self, snapshot: Conversation) -> Result<Conversation, LoadError> {
        Ok(snapshot.indexed())
    }
}
