//! What the model must be sent next.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;

use journal_core::turns::{OpenWork, missing_result};
use journal_core::{Body, Fold, Json, JsonBuf, LoadError, MAX_RECORD_DEPTH, Offset, Record};
use serde::{Deserialize, Serialize};

use super::conversation::{Outcome, own};
use super::rules::Rules;

pub(super) const NAME: &str = "context";

/// A payload is level 2 of its record, and level 4 of a snapshot: inside it, `items` and an item.
pub(super) const RULES: Rules =
    Rules { max_depth: MAX_RECORD_DEPTH + 2, takes_older_versions: true, ..Rules::DEFAULT };

/// Folds a branch into its [`ContextState`]: the last summary, the settings, and the items since.
/// Its size follows the context window, not the history.
#[derive(Clone, Copy, Debug, Default)]
pub struct Context;

/// The state of [`Context`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
}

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
    /// Text that the model is sent and nobody typed, such as a reminder: an `injected` event.
    Injected,
    /// An item of some other type.
    Other,
}

impl ContextItem {
    fn new(record: &Record, item_type: ContextItemType) -> Self {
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

    fn is_from_outside(&self) -> bool {
        matches!(self.item_type, ContextItemType::Prompt | ContextItemType::Injected)
    }

    fn is_text_of_model(&self) -> bool {
        matches!(self.item_type, ContextItemType::Message | ContextItemType::Reasoning)
    }

    /// The name by which a `context_edit` knows it.
    fn id(&self) -> Option<Json<'_>> {
        match self.item_type {
            ContextItemType::Prompt => self.turn_id.as_ref().map(JsonBuf::as_json),
            _ => self.get("item_id"),
        }
    }

    /// Puts `content` in place of its text and pictures.
    fn replace_text(&mut self, content: Json<'_>) {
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

/// Chooses a result's place among the items that start with its call.
type Place = fn(&[ContextItem]) -> usize;

/// The end of the results of the call's response. A model API takes no prompt, injected text or
/// further response between a call and its result.
fn after_response(items: &[ContextItem]) -> usize {
    let response = items.iter().take_while(|it| it.call.is_none() && !it.is_from_outside()).count();
    response + items[response..].iter().take_while(|it| it.call.is_some()).count()
}

/// The place for a result that never came, and so did not end its call's response. Text after the call
/// is taken for the next response, unless an earlier call has its result only after that text.
fn before_next_text(items: &[ContextItem]) -> usize {
    let end = after_response(items);
    let text = items[..end].iter().position(ContextItem::is_text_of_model);
    let parts_no_pair = |text: &usize| {
        items[*text..end].iter().filter_map(|it| it.call).all(|call| call > items[*text].offset)
    };
    text.filter(parts_no_pair).unwrap_or(end)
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
        place: Place,
        make: impl FnOnce(&ContextItem) -> ContextItem,
    ) {
        let Some(index) = self.reopen(call) else { return };
        self.items[index].outcome = Some(outcome);
        let result = ContextItem { call: Some(call), ..make(&self.items[index]) };
        self.items.insert(index + place(&self.items[index..]), result);
    }

    fn abandon(&mut self, call: Offset, not_run: bool, place: Place, record: &Record) {
        self.answer(call, Outcome::of_abandoned(not_run), place, |item| {
            let fields =
                missing_result(call, &own(item.get("call_id")), &own(item.get("name")), not_run);
            ContextItem {
                turn_id: item.turn_id.clone(),
                payload: JsonBuf::object(fields),
                ..ContextItem::new(record, ContextItemType::ToolResult)
            }
        });
    }

    /// Drops the items before `keep_from`, but for the calls that have a later result or may yet get one.
    fn compact(&mut self, keep_from: Offset, keep_prompts: bool) {
        let Self { items, pairing, .. } = self;
        // The first records may end an earlier turn. What stands in for its results goes with it.
        let is_first = |item: &&ContextItem| {
            let stands_in = item.call.is_some() && item.get("outcome").is_some();
            item.offset == keep_from || (item.offset > keep_from && !stands_in)
        };
        let first = items.iter().filter(is_first).map(|item| item.offset).min();
        let keep_from = first.unwrap_or(Offset::MAX);
        let new_items = items.iter().filter(|item| item.offset >= keep_from);
        let answered: HashSet<_> = new_items.filter_map(|item| item.call).collect();
        items.retain(|item| {
            let call = item.call.or(item.outcome.map(|_| item.offset));
            item.offset >= keep_from
                || (keep_prompts && item.item_type == ContextItemType::Prompt)
                || call.is_some_and(|call| answered.contains(&call) || pairing.holds(call))
        });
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
            self.abandon(call, false, after_response, record);
        }
    }

    fn take_in(&mut self, record: &Record) {
        let body = record.body();
        let relation = self.pairing.observe(record, &body);
        for &call in relation.wakes.iter().flatten() {
            self.reopen(call);
        }
        for &(call, not_run) in &relation.abandons {
            self.abandon(call, not_run, before_next_text, record);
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
        self.items.push(ContextItem::new(record, item_type));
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
            )
    }

    fn apply(&self, state: &mut ContextState, record: &Record) {
        state.take_in(record);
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
