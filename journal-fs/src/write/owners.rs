//! Which of a writer's live handles appended which records, so that recovery can tell the work that is
//! under way from the work that was interrupted.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Weak};

use journal_core::Offset;

use super::appended::Appended;

/// How many runs of offsets are kept for one owner. Threads that take turns would add one for each append.
const MAX_RUNS: usize = 4096;

/// One call of [`Store::open`](crate::Store::open). A writer never gives the same one out twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct OpenId(u64);

/// The handle through which an append came.
#[derive(Clone, Debug)]
pub(crate) struct Owner {
    pub open: OpenId,
    /// Which clone of that open's `Journal` it is. It dangles once that clone has been dropped.
    pub clone: Weak<()>,
}

impl Owner {
    /// No other clone can get this address while a `Weak` to it is left.
    fn key(&self) -> (OpenId, usize) {
        (self.open, self.clone.as_ptr().addr())
    }
}

/// Gives a clone of a `Journal` its identity, for as long as it lives.
pub(crate) type CloneToken = Arc<()>;

/// Runs of offsets, in order.
#[derive(Debug, Default)]
struct Runs(Vec<RangeInclusive<Offset>>);

impl Runs {
    fn add(&mut self, new: RangeInclusive<Offset>) {
        let from = self.0.partition_point(|run| run.end().next() < *new.start());
        let to = self.0.partition_point(|run| *run.start() <= new.end().next());
        self.join(from..to, new);
        if self.0.len() > MAX_RUNS {
            // The owner now seems to have the old records in between too, which only spares more work.
            self.join(0..MAX_RUNS / 2, self.0[0].clone());
        }
    }

    /// Replaces some runs with one that covers them and `new`.
    fn join(&mut self, runs: std::ops::Range<usize>, new: RangeInclusive<Offset>) {
        let joined = self.0[runs.clone()]
            .iter()
            .fold(new, |all, run| *all.start().min(run.start())..=*all.end().max(run.end()));
        self.0.splice(runs, [joined]);
    }

    fn contains(&self, offset: Offset) -> bool {
        let index = self.0.partition_point(|run| *run.end() < offset);
        self.0.get(index).is_some_and(|run| run.contains(&offset))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Owners {
    opened: u64,
    /// What each live open appended, through all of its clones. To another open, the records of a clone
    /// that is gone still count as this one's, since its task may have handed the work back.
    by_open: BTreeMap<OpenId, Runs>,
    by_clone: BTreeMap<(OpenId, usize), (Weak<()>, Runs)>,
}

impl Owners {
    pub fn begin_open(&mut self) -> OpenId {
        self.opened += 1;
        let open = OpenId(self.opened);
        self.by_open.insert(open, Runs::default());
        open
    }

    pub fn end_open(&mut self, open: OpenId) {
        self.by_open.remove(&open);
        self.by_clone.retain(|(of_clone, _), _| *of_clone != open);
    }

    /// Notes an append. A retry takes over the records of a handle that has ended, since its caller goes
    /// on with that work.
    pub fn add_append(&mut self, owner: &Owner, appended: Appended) {
        let is_taken = appended.is_repeated() && self.is_of_other(owner, appended.first());
        if !appended.is_empty() && !is_taken {
            self.add(owner, appended.first()..=appended.last());
        }
    }

    /// Notes records as those of `owner`, unless its open has ended while they were queued.
    pub fn add(&mut self, owner: &Owner, records: RangeInclusive<Offset>) {
        let Some(runs) = self.by_open.get_mut(&owner.open) else { return };
        runs.add(records.clone());
        if !self.by_clone.contains_key(&owner.key()) {
            self.by_clone.retain(|_, (clone, _)| clone.strong_count() > 0);
        }
        let new = || (owner.clone.clone(), Runs::default());
        self.by_clone.entry(owner.key()).or_insert_with(new).1.add(records);
    }

    fn others(&self, owner: &Owner) -> impl Iterator<Item = &Runs> {
        let opens = self.by_open.iter().filter(|(open, _)| **open != owner.open);
        let clones = self.by_clone.iter().filter(|(key, (clone, _))| {
            key.0 == owner.open && **key != owner.key() && clone.strong_count() > 0
        });
        opens.map(|(_, runs)| runs).chain(clones.map(|(_, (_, runs))| runs))
    }

    /// Whether a live handle other than `owner` has the record at `offset`.
    pub fn is_of_other(&self, owner: &Owner, offset: Offset) -> bool {
        self.others(owner).any(|runs| runs.contains(offset))
    }

    /// All the records that live handles other than `owner` have.
    pub fn records_of_others(&self, owner: &Owner) -> Vec<RangeInclusive<Offset>> {
        self.others(owner).flat_map(|runs| runs.0.iter().cloned()).collect()
    }
}
