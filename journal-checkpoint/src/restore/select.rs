//! Choosing the checkpoint to start from, and putting it through the checks in their order.

use journal_core::{Checkpoint, CheckpointFault, FoldId, JsonBuf, Offset, Record};
use journal_fs::{Reader, View};

use crate::tail::Tail;
use crate::{Error, Result, SnapshotFault, snapshot};

/// Where a fold starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At the fold's newest checkpoint. It is an error if there is none, or if that one is bad.
    Newest,
    /// Like `Newest`, but it passes over those whose snapshot is gone, and starts at the beginning
    /// if none is left.
    NewestIfAny,
    /// At the newest checkpoint that passes every check, else at the beginning.
    NewestGood,
    /// At the checkpoint with this offset. It is an error if that one is bad.
    At(Offset),
    /// At the beginning, whatever checkpoints there are.
    Beginning,
}

/// A checkpoint that `resume` could not use.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Skipped {
    /// The checkpoint.
    pub offset: Offset,
    /// Why.
    pub error: Error,
}

/// Which checkpoints count.
pub(crate) struct Selector<'a> {
    pub reader: &'a Reader,
    /// The fold's name.
    pub name: &'a str,
    /// The fold's version. `None` takes any.
    pub version: Option<u32>,
    pub branch: &'a str,
    /// Whether tip-only checkpoints count. They do for a caller that can fold the history itself.
    pub takes_tip_only: bool,
    /// Checkpoints whose tip is past this don't count.
    pub to: Offset,
}

/// The state in a snapshot that passed every check.
pub(crate) struct Seed<T> {
    pub checkpoint: Checkpoint,
    pub state: T,
    pub snapshot_bytes: u64,
}

pub(crate) struct Selection<T> {
    /// The newest checkpoint that passed. If it is tip-only, `seed` is from an older one or absent.
    pub checkpoint: Option<Checkpoint>,
    pub seed: Option<Seed<T>>,
    pub skipped: Vec<Skipped>,
}

impl<'a> Selector<'a> {
    /// Selects among the checkpoints of a fold that this program has.
    pub fn for_fold(reader: &'a Reader, fold: &'a FoldId, branch: &'a str, to: Offset) -> Self {
        Self {
            reader,
            name: &fold.name,
            version: Some(fold.version),
            branch,
            takes_tip_only: true,
            to,
        }
    }

    /// Finds the checkpoint that `start` asks for, and has `load` make a state of its snapshot.
    pub fn select<T>(
        &self,
        tail: &mut Tail,
        start: Start,
        load: impl Fn(JsonBuf) -> Result<T, SnapshotFault>,
    ) -> Result<Selection<T>> {
        let mut selection = Selection { checkpoint: None, seed: None, skipped: Vec::new() };
        let no_checkpoint = |at| Error::NoCheckpoint { fold: self.name.to_owned(), at };
        if start == Start::Beginning {
            return Ok(selection);
        }
        if let Start::At(offset) = start {
            let record = tail.get(offset)?.filter(|record| self.is_on_branch(record));
            let record = record.filter(|record| self.takes_tip_only || has_snapshot(record));
            let record = record.ok_or_else(|| no_checkpoint(Some(offset)))?;
            let (checkpoint, seed) = self.open(tail, &record, &load)?;
            return Ok(Selection { checkpoint: Some(checkpoint), seed, ..selection });
        }
        while let Some(record) = tail.next_checkpoint()? {
            // Once a tip-only checkpoint has passed, only a snapshot can improve on it.
            let is_of_use = selection.checkpoint.is_none() || has_snapshot(&record);
            if !is_of_use || !self.is_candidate(&record) {
                continue;
            }
            match self.open(tail, &record, &load) {
                Ok((checkpoint, seed)) => {
                    selection.checkpoint.get_or_insert(checkpoint);
                    selection.seed = seed;
                    // A tip-only checkpoint has no state. `resume` goes on to an older snapshot,
                    // which spares it the fold of everything before that.
                    if selection.seed.is_some() || start != Start::NewestGood {
                        break;
                    }
                }
                Err(error @ Error::Journal(_)) => return Err(error),
                Err(error) if start == Start::NewestGood => {
                    selection.skipped.push(Skipped { offset: record.offset(), error });
                }
                // A fold to an earlier offset often meets snapshots that `gc` has removed.
                Err(Error::SnapshotMissing { .. }) if start == Start::NewestIfAny => {}
                Err(error) => return Err(error),
            }
        }
        if start == Start::Newest && selection.checkpoint.is_none() {
            return Err(no_checkpoint(None));
        }
        Ok(selection)
    }

    /// The state in the snapshot of one checkpoint record, or `None` if a restore could not use it.
    pub fn load_if_good<T>(
        &self,
        tail: &mut Tail,
        record: &Record,
        load: impl Fn(JsonBuf) -> Result<T, SnapshotFault>,
    ) -> Result<Option<Seed<T>>> {
        match self.open(tail, record, &load) {
            Ok((_, seed)) => Ok(seed),
            Err(error @ Error::Journal(_)) => Err(error),
            Err(_) => Ok(None),
        }
    }

    fn is_on_branch(&self, record: &Record) -> bool {
        record.is_checkpoint() && record.branch() == self.branch
    }

    fn is_candidate(&self, record: &Record) -> bool {
        // A label that can't be read might be this fold's, so its record is checked and reported.
        let may_be_ours = || FoldId::of(record).is_none_or(|fold| fold.name == self.name);
        self.is_on_branch(record)
            && (if has_snapshot(record) { may_be_ours() } else { self.takes_tip_only })
            && !Checkpoint::parse(record).is_ok_and(|checkpoint| checkpoint.tip > self.to)
    }

    /// Makes every check on one checkpoint record, and loads its snapshot if it has one.
    fn open<T>(
        &self,
        tail: &mut Tail,
        record: &Record,
        load: &impl Fn(JsonBuf) -> Result<T, SnapshotFault>,
    ) -> Result<(Checkpoint, Option<Seed<T>>)> {
        let offset = record.offset();
        if let Some(fold) = snapshot_fold(record)
            && (fold.name != self.name || self.version.is_some_and(|ours| ours != fold.version))
        {
            let wanted = match self.version {
                Some(version) => FoldId::new(self.name, version).to_string(),
                None => self.name.to_owned(),
            };
            return Err(Error::FoldMismatch { checkpoint: offset, found: fold, wanted });
        }
        let invalid_tip = |tip| Error::InvalidTip { checkpoint: Some(offset), tip };
        let checkpoint = Checkpoint::parse(record).map_err(|fault| match fault {
            CheckpointFault::Malformed(why) => {
                Error::MalformedCheckpoint { checkpoint: offset, why }
            }
            CheckpointFault::TipOutOfRange => invalid_tip(None),
        })?;
        let tip = checkpoint.tip;
        // In a pruned journal the tip itself may be gone. The fold needs only what comes after it.
        require_history(tail.view(), tip.next())?;
        if tip > self.to || tail.get(tip)?.is_some_and(|tip| !tip.is_conversational(self.branch)) {
            return Err(invalid_tip(Some(tip)));
        }
        let seed = snapshot::read(self.reader, &checkpoint, |json| {
            let snapshot_bytes = json.text().len() as u64;
            Ok(Seed { checkpoint: checkpoint.clone(), state: load(json)?, snapshot_bytes })
        })?;
        Ok((checkpoint, seed))
    }
}

fn has_snapshot(record: &Record) -> bool {
    record.json().pick(["snapshot_ref", "snapshot_hash"]) != [None, None]
}

/// The fold that made a checkpoint's snapshot, unless it is tip-only or its label is malformed.
pub(super) fn snapshot_fold(record: &Record) -> Option<FoldId> {
    if has_snapshot(record) { FoldId::of(record) } else { None }
}

/// Fails if the journal was pruned, and no longer has the record at `needed`.
pub(crate) fn require_history(view: &View, needed: Offset) -> Result<()> {
    let first = view.first_offset();
    if needed < first { Err(Error::HistoryMissing { needed, first }) } else { Ok(()) }
}
