//! Reading the end of a journal once, for callers who need it both backward and forward.

use std::borrow::Cow;
use std::collections::VecDeque;

use journal_core::{Offset, Record};
use journal_fs::{Backward, View};

use crate::Result;

/// How much memory the records that are kept may take, give or take one record.
const KEPT_BYTES: usize = 4 << 20;

/// A record that is further back than this is found by searching the segments.
const NEARBY_RECORDS: u64 = 16;

/// The end of a journal. It reads backward on demand and keeps the newest records, so that going
/// forward over them afterwards reads nothing. Older records are streamed from the disk again.
#[derive(Debug)]
pub(crate) struct Tail {
    view: View,
    backward: Backward,
    /// The newest records, newest first and with none missing.
    kept: Vec<Record>,
    kept_bytes: usize,
    /// The checkpoint records that were passed and not yet taken, newest first.
    checkpoints: VecDeque<Record>,
}

impl Tail {
    pub fn new(view: View) -> Self {
        let backward = view.backward();
        Self { view, backward, kept: Vec::new(), kept_bytes: 0, checkpoints: VecDeque::new() }
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    /// Moves the end on to that of a later view of the same journal, and keeps the new records too.
    pub fn extend_to(&mut self, later: View) -> Result<()> {
        let new = later.len().saturating_sub(self.view.len()) as usize;
        let mut kept = later.backward().take(new).collect::<Result<Vec<_>, _>>()?;
        kept.append(&mut self.kept);
        (self.view, self.kept) = (later, kept);
        Ok(())
    }

    /// Reads one record further back. Returns `false` at the start of the journal.
    fn step_back(&mut self) -> Result<bool> {
        let Some(record) = self.backward.next().transpose()? else { return Ok(false) };
        if record.is_checkpoint() {
            self.checkpoints.push_back(record.clone());
        }
        if self.kept_bytes < KEPT_BYTES {
            self.kept_bytes += record.line().len() + size_of::<Record>();
            self.kept.push(record);
        }
        Ok(true)
    }

    /// Takes the newest checkpoint record that has not been taken yet.
    pub fn next_checkpoint(&mut self) -> Result<Option<Record>> {
        while self.checkpoints.is_empty() && self.step_back()? {}
        Ok(self.checkpoints.pop_front())
    }

    /// The first answer that `look` gives for a checkpoint record, newest first. None is taken.
    pub fn find_checkpoint<T>(&mut self, look: impl Fn(&Record) -> Option<T>) -> Result<Option<T>> {
        let mut looked_at = 0;
        loop {
            if let Some(record) = self.checkpoints.get(looked_at) {
                if let Some(answer) = look(record) {
                    return Ok(Some(answer));
                }
                looked_at += 1;
            } else if !self.step_back()? {
                return Ok(None);
            }
        }
    }

    /// The offset from which on all records are kept.
    fn kept_from(&self) -> Offset {
        self.kept.last().map_or(self.view.last_offset().next(), Record::offset)
    }

    /// Reads back to the record at `offset`, or as far as records can be kept. For a few new
    /// records, that costs much less than searching the segments for the first of them.
    pub fn read_back_to(&mut self, offset: Offset) -> Result<()> {
        while offset < self.kept_from() && self.kept_bytes < KEPT_BYTES && self.step_back()? {}
        Ok(())
    }

    /// The record at `offset`, if there is one.
    pub fn get(&mut self, offset: Offset) -> Result<Option<Record>> {
        if self.kept_from() <= offset.plus(NEARBY_RECORDS) {
            self.read_back_to(offset)?;
        }
        Ok(self.records(offset, offset).next().transpose()?.map(Cow::into_owned))
    }

    /// Streams the records from `first` to `last`, reading only those that are not kept.
    pub fn records(
        &self,
        first: Offset,
        last: Offset,
    ) -> impl Iterator<Item = Result<Cow<'_, Record>>> {
        let older = self.view.records(first..=last.min(self.kept_from().previous()));
        let in_range = self.kept.partition_point(|record| record.offset() > last)
            ..self.kept.partition_point(|record| record.offset() >= first);
        let kept = self.kept.get(in_range).unwrap_or_default().iter().rev();
        let older = older.map(|record| Ok(Cow::Owned(record?)));
        older.chain(kept.map(|record| Ok(Cow::Borrowed(record))))
    }

    /// Shows `visit` each record after `offset`, oldest first.
    pub fn visit_after(
        &mut self,
        offset: Offset,
        mut visit: impl FnMut(&Record) -> Result<()>,
    ) -> Result<()> {
        self.read_back_to(offset.next())?;
        self.records(offset.next(), Offset::MAX).try_for_each(|record| visit(&*record?))
    }
}
