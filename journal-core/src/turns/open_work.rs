//! The set of things that are open, found by age or by any of their keys in logarithmic time.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::entry::{Entry, Key, Kind, Mark, name_of};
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

    /// Notes that the record at `offset` is the newest of `turn`.
    pub(super) fn touch(&mut self, turn: Offset, offset: Offset) {
        if let Some(entry) = self.entries.get_mut(&turn) {
            entry.mark.latest = Some(offset);
        }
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

    /// Whether a call is known not to have run: its approval was refused, or is still to be given.
    pub(super) fn is_unapproved(&self, call: &Entry) -> bool {
        let is_for_it = |approval| {
            self.get(approval)
                .is_some_and(|it| it.branch == call.branch && it.mark.turn == call.mark.turn)
        };
        call.mark.denied
            || name_of(&call.id).is_some_and(|id| self.with(Key::ApprovalFor(id)).any(is_for_it))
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
