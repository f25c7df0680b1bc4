//! Each branch's tip and newest pointers, so that asking for them again reads nothing.

use std::collections::HashMap;

use journal_core::{Checkpoint, FoldId, Offset, Record};
use journal_fs::{Backward, View};

use crate::Result;
use crate::history::Tail;

/// What is known of an unbroken run of records up to the end of a journal.
///
/// The run starts empty. The caller adds each record that is appended, and older ones are read only
/// as far back as a question needs. So no record is read twice, whichever branches are asked about.
#[derive(Debug)]
pub(super) struct Index {
    older: Backward,
    /// The first and the last record of the run.
    first: Offset,
    last: Offset,
    /// Where the run starts and ends, in bytes from where the journal ended when the index was made.
    start_byte: i64,
    end_byte: i64,
    newest_pointer: Option<Record>,
    newest_rewind: Option<Offset>,
    branches: HashMap<String, Branch>,
}

/// What the run holds of one branch.
#[derive(Debug, Default)]
pub(super) struct Branch {
    /// The oldest and the newest record that is not a pointer.
    pub events: Option<(Offset, Offset)>,
    /// The newest conversational record, live or not.
    pub tip: Option<Offset>,
    pub newest_rewind: Option<Offset>,
    /// The newest pointer of any kind.
    newest: Option<Mark>,
    /// Each fold's newest pointer that names a snapshot.
    by_fold: HashMap<FoldId, Mark>,
}

/// A pointer, and the byte at which it ends.
#[derive(Clone, Debug)]
pub(super) struct Mark {
    pub record: Record,
    end_byte: i64,
}

impl Index {
    pub fn at_end_of(view: &View) -> Self {
        Self {
            older: view.backward(),
            first: view.last_offset().next(),
            last: view.last_offset(),
            start_byte: 0,
            end_byte: 0,
            newest_pointer: None,
            newest_rewind: None,
            branches: HashMap::new(),
        }
    }

    /// The last record that was added.
    pub fn last(&self) -> Offset {
        self.last
    }

    /// Adds the record after [`last`](Self::last).
    pub fn add(&mut self, record: &Record) {
        self.last = record.offset();
        self.end_byte += stored_len(record);
        self.note(record, self.end_byte);
    }

    /// Notes a record from either end of the run.
    fn note(&mut self, record: &Record, end_byte: i64) {
        let (offset, name) = (record.offset(), record.branch());
        let is_conversational = record.is_conversational(&name);
        let branch = self.branches.entry(name.into_owned()).or_default();
        if !record.is_pointer() {
            let (oldest, newest) = branch.events.unwrap_or((offset, offset));
            branch.events = Some((oldest.min(offset), newest.max(offset)));
            branch.tip = branch.tip.max(is_conversational.then_some(offset));
            branch.newest_rewind = branch.newest_rewind.max(record.rewind().map(|_| offset));
            self.newest_rewind = self.newest_rewind.max(branch.newest_rewind);
        } else {
            if self.newest_pointer.as_ref().is_none_or(|newest| newest.offset() < offset) {
                self.newest_pointer = Some(record.clone());
            }
            let is_newer_than = |mark: Option<&Mark>| mark.is_none_or(|it| it.end_byte < end_byte);
            let mark = || Mark { record: record.clone(), end_byte };
            if is_newer_than(branch.newest.as_ref()) {
                branch.newest = Some(mark());
            }
            if let (Some(fold), Some(_)) = (FoldId::of(record), Checkpoint::file_of(record))
                && is_newer_than(branch.by_fold.get(&fold))
            {
                branch.by_fold.insert(fold, mark());
            }
        }
    }

    /// Reads older records until `look` has an answer, or the journal's start is reached.
    fn find<T>(&mut self, look: impl Fn(&Self) -> Option<T>) -> Result<Option<T>> {
        loop {
            if let Some(answer) = look(self) {
                return Ok(Some(answer));
            }
            let Some(record) = self.older.next().transpose()? else { return Ok(None) };
            self.note(&record, self.start_byte);
            self.first = record.offset();
            self.start_byte -= stored_len(&record);
        }
    }

    /// Makes sure that every record from `offset` on has been read, and so checked.
    pub fn read_back_to(&mut self, offset: Offset) -> Result<()> {
        self.find(|index| (index.first <= offset).then_some(())).map(drop)
    }

    /// The newest conversational record of `branch`, live or not.
    pub fn tip(&mut self, branch: &str) -> Result<Option<Offset>> {
        self.find(|index| index.branches.get(branch)?.tip)
    }

    /// Tells `tail` what it would find on its way back to the newest pointer, and on to that of `fold`
    /// on `branch` if a fold is given. If a rewind lies on that way, the tail must go it itself.
    pub fn inform(&mut self, tail: &mut Tail, branch: &str, fold: Option<&FoldId>) -> Result<()> {
        let mut wanted = vec![self.find(|index| index.newest_pointer.clone())?];
        if fold.is_some() {
            wanted.push(self.pointer(branch, fold)?.map(|mark| mark.record));
        }
        wanted.dedup();
        let oldest = wanted.last().and_then(Option::as_ref).map_or(self.first, Record::offset);
        if self.newest_rewind < Some(oldest) {
            tail.skip_back_to(oldest, wanted.into_iter().flatten().collect());
        }
        Ok(())
    }

    /// What has been read of `branch` so far.
    pub fn branch(&mut self, branch: &str) -> &Branch {
        self.branches.entry(branch.to_owned()).or_default()
    }

    /// The newest pointer on `branch` that names a snapshot of `fold` or, without one, of any kind.
    pub fn pointer(&mut self, branch: &str, fold: Option<&FoldId>) -> Result<Option<Mark>> {
        self.find(|index| {
            let branch = index.branches.get(branch)?;
            match fold {
                Some(fold) => branch.by_fold.get(fold).cloned(),
                None => branch.newest.clone(),
            }
        })
    }

    /// The bytes of the records after `mark` or, without one, of all that have been read.
    pub fn bytes_after(&self, mark: Option<&Mark>) -> u64 {
        self.end_byte.abs_diff(mark.map_or(self.start_byte, |mark| mark.end_byte))
    }
}

fn stored_len(record: &Record) -> i64 {
    record.line().len() as i64 + 1
}
