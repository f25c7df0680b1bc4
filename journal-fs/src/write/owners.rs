//! Which of a writer's live opens appended which records.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use journal_core::Offset;

use super::appended::Appended;

/// One call of [`Store::open`](crate::Store::open). A writer never gives the same one out twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct OpenId(u64);

#[derive(Debug, Default)]
pub(crate) struct Owners {
    opened: u64,
    /// For each live open, the runs of offsets that it appended, in order.
    runs: BTreeMap<OpenId, Vec<RangeInclusive<Offset>>>,
}

impl Owners {
    pub fn begin_open(&mut self) -> OpenId {
        self.opened += 1;
        let open = OpenId(self.opened);
        self.runs.insert(open, Vec::new());
        open
    }

    pub fn end_open(&mut self, open: OpenId) {
        self.runs.remove(&open);
    }

    /// Notes records as those of `open`, unless it has ended while they were queued. A retry takes
    /// over the records of an open that has ended, since its caller goes on with that work.
    pub fn add(&mut self, open: OpenId, appended: Appended) {
        if appended.is_empty() || (appended.is_repeated() && self.owner(appended.first()).is_some())
        {
            return;
        }
        let Some(runs) = self.runs.get_mut(&open) else { return };
        let index = runs.partition_point(|run| *run.end() < appended.first());
        match runs[..index].last_mut() {
            Some(run) if run.end().next() == appended.first() => {
                *run = *run.start()..=appended.last();
            }
            _ => runs.insert(index, appended.first()..=appended.last()),
        }
    }

    /// The live open that appended the record at `offset`.
    pub fn owner(&self, offset: Offset) -> Option<OpenId> {
        let has_it = |runs: &[RangeInclusive<Offset>]| {
            let index = runs.partition_point(|run| *run.end() < offset);
            runs.get(index).is_some_and(|run| run.contains(&offset))
        };
        self.runs.iter().find(|(_, runs)| has_it(runs)).map(|(&open, _)| open)
    }
}
