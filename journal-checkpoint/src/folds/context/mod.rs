//! What the model must be sent next.

mod item;
mod order;

use std::collections::BTreeMap;
use std::io::Write;

use journal_core::turns::{NoResult, OpenWork};
use journal_core::{Body, Fold, Json, JsonBuf, LoadError, MAX_RECORD_DEPTH, Offset, Record};
use serde::{Deserialize, Serialize};

pub use self::item::{ContextItem, ContextItemType};
use self::order::{
    ResultPlace, after_response, before_next_text, keep_whole_responses, place_of_reply,
};
use super::conversation::{Outcome, own};
use super::rules::Rules;

/// How many canceled or undone turns are remembered, to recognise their late replies.
const MAX_STOPPED_TURNS: usize = 64;

pub(super) const NAME: &str = "context";

/// A payload is level 2 of its record, and level 4 of a snapshot: inside it, `items` and an item.
pub(super) const RULES: Rules =
    Rules { max_depth: MAX_RECORD_DEPTH + 2, takes_older_versions: true, ..Rules::DEFAULT };

/// Folds a branch into its [`ContextState`]: the last summary, the settings, and the items since.
/// Its size follows the context window, not the history.
#[derive(Clone, Copy, Debug, Default)]
pub struct Context;

/// The state of [`Context`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ContextState {
    /// The summary of the last compaction.
    pub summary: Option<JsonBuf>,
    /// The latest value of each `state` key.
    pub state: BTreeMap<String, JsonBuf>,
    /// The items that the summary doesn't stand in for. Each call has exactly one result after it,
    /// unless it is still pending, and each result has its call.
    pub items: Vec<ContextItem>,
    /// What a later record can still close or answer.
    #[serde(default, skip_serializing_if = "OpenWork::is_empty")]
    pairing: OpenWork,
    /// The ids of the newest turns that were canceled, or undone before they had completed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    stopped_turns: Vec<String>,
}

/// An undo gives back the state as it was, though it adds to the stopped turns. So those don't count.
impl PartialEq for ContextState {
    fn eq(&self, other: &Self) -> bool {
        (&self.summary, &self.state, &self.items, &self.pairing)
            == (&other.summary, &other.state, &other.items, &other.pairing)
    }
}

impl Eq for ContextState {}

/// The state as JSON, without the stopped turns.
pub(super) fn show(state: &mut ContextState) -> serde_json::Result<Vec<u8>> {
    let stopped_turns = std::mem::take(&mut state.stopped_turns);
    let json = serde_json::to_vec(state);
    state.stopped_turns = stopped_turns;
    json
}

impl ContextState {
    /// The calls that have no result yet, oldest first.
    pub fn pending_calls(&self) -> impl Iterator<Item = &ContextItem> {
        self.items.iter().filter(|item| item.outcome == Some(Outcome::Pending))
    }

    /// Where a call is. It is looked for from the end, since it is seldom far from there.
    fn find_call(&self, call: Offset) -> Option<usize> {
        self.items.iter().rposition(|item| item.offset == call && item.outcome.is_some())
    }

    /// Makes a call pending again, and takes out the result that stood in for its own.
    fn reopen(&mut self, call: Offset) -> Option<usize> {
        let index = self.find_call(call)?;
        if self.items[index].outcome.replace(Outcome::Pending) != Some(Outcome::Pending)
            && let Some(result) = self.items.iter().rposition(|item| item.call == Some(call))
        {
            self.items.remove(result);
        }
        Some(index)
    }

    /// Gives a call the result that `make` makes from it. `place` is given the items from the
    /// call on, and says where among them the result goes.
    fn answer(
        &mut self,
        call: Offset,
        outcome: Outcome,
        place: ResultPlace,
        make: impl FnOnce(&ContextItem) -> ContextItem,
    ) {
        let Some(index) = self.reopen(call) else { return };
        self.items[index].outcome = Some(outcome);
        let result = ContextItem { call: Some(call), ..make(&self.items[index]) };
        self.items.insert(index + place(&self.items[index..]), result);
    }

    fn abandon(&mut self, call: Offset, why: NoResult, place: ResultPlace, record: &Record) {
        self.answer(call, Outcome::of_abandoned(why), place, |item| ContextItem {
            turn_id: item.turn_id.clone(),
            payload: why.payload(call, own(item.get("call_id")), own(item.get("name"))),
            ..ContextItem::new(record, ContextItemType::ToolResult)
        });
    }

    /// Drops the items before `keep_from`. A response stays whole if any of it is later, or if one of its
    /// calls has a later result or may yet get one.
    fn compact(&mut self, keep_from: Offset, keep_prompts: bool) {
        let Self { items, pairing, .. } = self;
        // The first records may end an earlier turn. What stands in for its results goes with it.
        let is_first = |item: &&ContextItem| {
            let stands_in = item.call.is_some() && item.get("outcome").is_some();
            item.offset == keep_from || (item.offset > keep_from && !stands_in)
        };
        let first = items.iter().filter(is_first).map(|item| item.offset).min();
        let keep_from = first.unwrap_or(Offset::MAX);
        let mut is_after_kept_reply = false;
        let mut is_kept = |item: &ContextItem| {
            is_after_kept_reply |= item.is_from_model() && item.offset >= keep_from;
            item.offset >= keep_from
                // The user sent this while that reply was under way.
                || (is_after_kept_reply && item.is_from_outside())
                || (keep_prompts && item.item_type == ContextItemType::Prompt)
                || (item.outcome.is_some() && pairing.holds(item.offset))
        };
        let mut kept: Vec<bool> = items.iter().map(&mut is_kept).collect();
        keep_whole_responses(items, &mut kept);
        let mut kept = kept.into_iter();
        items.retain(|_| kept.next() == Some(true));
    }

    /// Whether `record` is for a turn that was stopped. It also notes the turns that `record` stops or starts.
    fn is_late(&mut self, record: &Record, body: &Body<'_>) -> bool {
        let (branch, turn_id) = (record.branch(), record.turn_id().map(Json::to_text));
        let is_stopped =
            turn_id.as_ref().is_some_and(|id| self.stopped_turns.iter().any(|it| it == id));
        match (body, turn_id) {
            (Body::Rewind { .. }, _) => {
                // After a redo, such a turn is open again.
                let ids = record.stopped_turns().map(|id| id.to_text().into_owned());
                self.stopped_turns.extend(ids.filter(|id| !self.pairing.holds_turn(&branch, id)));
            }
            (Body::TurnStarted { .. }, Some(id)) => self.stopped_turns.retain(|it| *it != id),
            // An import says what its tool sent, even after an interruption.
            (Body::TurnCanceled { .. }, Some(id)) if !is_stopped && !record.is_imported() => {
                self.stopped_turns.push(id.into_owned());
            }
            (Body::State { .. } | Body::Compaction { .. } | Body::ContextEdit { .. }, _) => {}
            _ => return is_stopped,
        }
        self.stopped_turns.drain(..self.stopped_turns.len().saturating_sub(MAX_STOPPED_TURNS));
        false
    }

    /// Takes out the items with these `ids`. If there is `content`, the last of them that has text
    /// stays with that in its place, and so do calls.
    fn edit(&mut self, ids: Json<'_>, mut content: Option<Json<'_>>, record: &Record) {
        let (ids, keeps_calls): (Vec<_>, _) = (ids.elements().collect(), content.is_some());
        let (mut dropped_calls, mut unanswered) = (Vec::new(), Vec::new());
        for index in (0..self.items.len()).rev() {
            let item = &mut self.items[index];
            let is_call = item.outcome.is_some();
            if !item.id().is_some_and(|id| ids.contains(&id)) || (is_call && keeps_calls) {
                continue;
            }
            if let Some(content) = content.take() {
                item.replace_text(content);
            } else if let Some(call) = item.call {
                unanswered.push(call);
            } else {
                dropped_calls.extend(is_call.then_some(item.offset));
                self.items.remove(index);
            }
        }
        self.items.retain(|item| item.call.is_none_or(|call| !dropped_calls.contains(&call)));
        for call in unanswered {
            self.abandon(call, NoResult::Unknown, after_response, record);
        }
    }

    fn add(&mut self, record: &Record) {
        let body = record.body();
        if self.is_late(record, &body) {
            return;
        }
        let relation = self.pairing.observe(record, &body);
        for &call in relation.wakes.iter().flatten() {
            self.reopen(call);
        }
        for &(call, why) in &relation.abandons {
            self.abandon(call, why, before_next_text, record);
        }
        let item_type = match body {
            // An import starts such a turn for work that nobody asked for, such as a retry.
            Body::TurnStarted { prompt: None } if record.is_imported() => return,
            Body::TurnStarted { .. } => ContextItemType::Prompt,
            Body::Message { .. } => ContextItemType::Message,
            Body::Reasoning { .. } => ContextItemType::Reasoning,
            Body::ToolUse { .. } => ContextItemType::ToolUse,
            Body::OtherItem { .. } => ContextItemType::Other,
            Body::ToolResult { .. } => {
                // One that answers no call is left out: a model API would refuse it.
                if let Some(call) = relation.answers {
                    let result = |_: &_| ContextItem::new(record, ContextItemType::ToolResult);
                    self.answer(call, Outcome::of_result(record), after_response, result);
                }
                return;
            }
            Body::Compaction { summary, keep_from } => {
                self.summary = Some(summary.into());
                let keep_prompts =
                    record.payload().and_then(|it| it.get("keep_prompts")?.as_bool());
                let keep_from = keep_from.unwrap_or(record.offset());
                return self.compact(keep_from, keep_prompts == Some(true));
            }
            Body::Injected { .. } => ContextItemType::Injected,
            Body::ContextEdit { item_ids, content } => return self.edit(item_ids, content, record),
            Body::State { key, value: Some(value) } => {
                self.state.insert(key.to_text().into_owned(), value.into());
                return;
            }
            Body::State { key, value: None } => {
                self.state.remove(&*key.to_text());
                return;
            }
            _ => return,
        };
        let item = ContextItem::new(record, item_type);
        let place = if item.is_from_model() {
            place_of_reply(&self.items, &item)
        } else {
            self.items.len()
        };
        self.items.insert(place, item);
    }
}

impl Fold for Context {
    type State = ContextState;
    type Snapshot = ContextState;

    fn name(&self) -> &str {
        NAME
    }

    fn version(&self) -> u32 {
        2
    }

    fn init(&self) -> ContextState {
        ContextState::default()
    }

    fn accepts(&self, record: &Record) -> bool {
        record.is_conversational(&record.branch())
            || matches!(
                record.body(),
                Body::ApprovalDecided { .. }
                    | Body::Compaction { .. }
                    | Body::State { .. }
                    | Body::Injected { .. }
                    | Body::ContextEdit { .. }
                    | Body::ToolStarted { .. }
                    | Body::ToolInterrupted { .. }
                    | Body::Rewind { .. }
            )
    }

    fn sees_stopped_turns(&self) -> bool {
        true
    }

    fn apply(&self, state: &mut ContextState, record: &Record) {
        state.add(record);
    }

    fn save(&self, state: &ContextState) -> ContextState {
        state.clone()
    }

    fn write_snapshot(&self, state: &ContextState, out: &mut dyn Write) -> serde_json::Result<()> {
        serde_json::to_writer(out, state)
    }

    fn load(&self, snapshot: ContextState) -> Result<ContextState, LoadError> {
        Ok(snapshot)
    }
}
