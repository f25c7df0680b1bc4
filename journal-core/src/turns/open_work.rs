//! The set of things that are open, found by age or by any of their keys in logarithmic time.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::entry::{Entry, Key, Kind, Mark, name_of};
use super::interrupted::NoResult;
use crate::{Offset, Record};

/// The turns, calls, approvals and reserves that are open after some records. It serializes whole,
/// for a fold that keeps one in its snapshot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OpenWork {
    /// By the offset that opened each.
    entries: BTreeMap<Offset, Entry>,
    index: BTreeSet<(Key, Offset)>,
}

impl OpenWork {
    /// Whether nothing is open or dormant.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether a later record can still do something to what was opened at `offset`.
    pub fn holds(&self, offset: Offset) -> bool {
        self.entries.contains_key(&offset)
    }

    /// Whether the turn with this id on `branch` is open, or looks ended but may still go on.
    pub fn holds_turn(&self, branch: &str, turn_id: &str) -> bool {
        self.with(Key::Turn(branch.to_owned(), turn_id.to_owned())).next().is_some()
    }

    /// The oldest turn that keeps a checkpoint from being written.
    pub fn oldest_running_turn(&self) -> Option<Offset> {
        self.with(Key::Running).next()
    }

    /// The oldest reserve.
    pub fn oldest_reserve(&self) -> Option<Offset> {
        self.with(Key::Reserves).next()
    }

    /// All that a pointer has to hold for [`reopen`](Self::reopen) to build this again.
    pub fn marks(&self) -> Vec<Mark> {
        self.entries.values().map(|entry| entry.mark).collect()
    }

    /// Takes in one mark of a pointer, and the record at its offset. Returns false if that record
    /// opens nothing.
    #[must_use]
    pub fn reopen(&mut self, mark: Mark, record: &Record) -> bool {
        Entry::opened_by(record, &record.body(), mark).map(|entry| self.insert(entry)).is_some()
    }

    pub(super) fn insert(&mut self, entry: Entry) {
        let offset = entry.mark.offset;
        self.remove(offset);
        self.index.extend(entry.keys().into_iter().map(|key| (key, offset)));
        self.entries.insert(offset, entry);
    }

    pub(super) fn remove(&mut self, offset: Offset) -> Option<Entry> {
        let entry = self.entries.remove(&offset)?;
        for key in entry.keys() {
            self.index.remove(&(key, offset));
        }
        Some(entry)
    }

    /// Changes a mark in a way that may change its keys.
    pub(super) fn update(&mut self, offset: Offset, change: impl FnOnce(&mut Mark)) {
        if let Some(mut entry) = self.remove(offset) {
            change(&mut entry.mark);
            self.insert(entry);
        }
    }

    /// A mark, for a change that leaves its keys as they are.
    pub(super) fn mark_mut(&mut self, offset: Offset) -> Option<&mut Mark> {
        self.entries.get_mut(&offset).map(|entry| &mut entry.mark)
    }

    pub(super) fn oldest(&self) -> Option<&Entry> {
        self.entries.values().next()
    }

    pub(super) fn get(&self, offset: Offset) -> Option<&Entry> {
        self.entries.get(&offset)
    }

    /// The entries that have `key`, oldest first.
    pub(super) fn with(&self, key: Key) -> impl DoubleEndedIterator<Item = Offset> {
        let all = (key.clone(), Offset::ZERO)..=(key, Offset::new(u64::MAX));
        self.index.range(all).map(|(_, offset)| *offset)
    }

    pub(super) fn is_dormant(&self, turn: Offset) -> bool {
        self.get(turn).is_some_and(|turn| turn.mark.dormant)
    }

    /// What is open, oldest first. That leaves out dormant turns, with their calls and approvals.
    pub(super) fn open_entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values().filter(|entry| {
            let turn = entry.mark.turn.filter(|_| entry.kind != Kind::Reserve);
            !entry.mark.dormant && !turn.is_some_and(|turn| self.is_dormant(turn))
        })
    }

    /// Whether the approval that names a call was refused, or is still to be given.
    pub(super) fn is_unapproved(&self, call: &Entry) -> bool {
        let is_for_it = |approval| self.get(approval).is_some_and(|it| it.owner() == call.owner());
        call.mark.denied
            || name_of(&call.id).is_some_and(|id| self.with(Key::ApprovalFor(id)).any(is_for_it))
    }

    /// Whether an approval keeps a call from starting. In doubt it does: a decision in unknown words
    /// counts, and so does a request in the call's turn that names no call.
    pub(super) fn is_blocked(&self, call: &Entry) -> bool {
        let names_no_call = |approval| self.get(approval).is_some_and(|it| it.id.is_none());
        call.mark.denial.is_some()
            || self.is_unapproved(call)
            || self.with(Key::Of(Kind::Approval, call.owner())).any(names_no_call)
    }

    /// What is known of a call that has no result. A call that is not deferred may have run at any time,
    /// unless it certainly lacked its approval.
    pub(super) fn why_no_result(&self, call: &Entry) -> NoResult {
        match (call.mark.started, call.mark.deferred) {
            (Some(_), _) => NoResult::Unknown,
            (None, true) if !self.is_blocked(call) => NoResult::NotStarted,
            (None, deferred) if deferred || self.is_unapproved(call) => NoResult::NotApproved,
            (None, _) => NoResult::Unknown,
        }
    }
}

impl Serialize for OpenWork {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.entries.values())
    }
}

impl<'de> Deserialize<'de> for OpenWork {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut open = Self::default();
        Vec::deserialize(deserializer)?.into_iter().for_each(|entry| open.insert(entry));
        Ok(open)
    }
}
