//! Choosing the checkpoint or savepoint to start from, and putting it through the checks in their order.

use journal_core::{Checkpoint, CheckpointFault, FoldId, JsonBuf, Offset, Record};
use journal_fs::{Reader, View};

use crate::folds::DynFold;
use crate::history::Tail;
use crate::{Error, Result, SnapshotFault, folds, snapshot};

/// Where a fold starts. A pointer whose state a rewind has undone is passed over for an older one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At the fold's newest checkpoint. It is an error if there is none, or if that one is bad.
    Newest,
    /// Like `Newest`, but it passes over those whose snapshot is gone, and starts at the beginning
    /// if none is left.
    NewestIfAny,
    /// At the newest checkpoint or savepoint that passes every check, else at the beginning.
    NewestGood,
    /// At the checkpoint or savepoint with this offset. It is an error if that one is bad.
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
#[derive(Clone)]
pub(crate) struct Selector<'a> {
    pub reader: &'a Reader,
    /// The fold's name.
    pub name: String,
    /// The fold's version. `None` takes any.
    pub version: Option<u32>,
    pub branch: String,
    /// Whether tip-only checkpoints count. They do for a caller that can fold the history itself.
    pub takes_tip_only: bool,
    /// Whether the fold takes undone records too, so that no rewind spoils its snapshots.
    pub sees_undone: bool,
    /// An offset before which the branch is known to have no record.
    pub not_before: Offset,
}

/// A snapshot that passed every check.
#[derive(Debug)]
pub(crate) struct Seed {
    pub checkpoint: Checkpoint,
    pub snapshot_bytes: u64,
}

pub(crate) struct Selection {
    /// The newest checkpoint that passed. If it is tip-only, `seed` is from an older one or absent.
    pub checkpoint: Option<Checkpoint>,
    pub seed: Option<Seed>,
    pub skipped: Vec<Skipped>,
}

/// Takes a snapshot, or says why it can't be used.
type Load<'a> = &'a mut dyn FnMut(JsonBuf) -> Result<(), SnapshotFault>;

/// What a pointer that passed its checks is good for.
enum Opened {
    Seed(Seed),
    /// It marks a place, but has no state that can be used: it is tip-only, or an older version wrote it.
    Place(Checkpoint),
    Undone,
}

impl<'a> Selector<'a> {
    /// Selects among the pointers of a fold that this program has.
    pub fn for_fold(reader: &'a Reader, fold: &dyn DynFold) -> Self {
        let FoldId { name, version, .. } = fold.id();
        Self {
            reader,
            name,
            version: Some(version),
            branch: fold.branch().to_owned(),
            takes_tip_only: true,
            sees_undone: fold.sees_undone(),
            not_before: Offset::FIRST,
        }
    }

    pub fn not_before(self, not_before: Offset) -> Self {
        Self { not_before, ..self }
    }

    /// Finds the pointer that `start` asks for, and has `load` make a state of its snapshot.
    pub fn select(&self, tail: &mut Tail, start: Start, load: Load<'_>) -> Result<Selection> {
        let mut selection = Selection { checkpoint: None, seed: None, skipped: Vec::new() };
        let no_checkpoint = |at| Error::NoCheckpoint { fold: self.name.clone(), at };
        if !self.sees_undone {
            tail.skip_undone();
        }
        if start == Start::Beginning {
            return Ok(selection);
        }
        if let Start::At(offset) = start {
            let record = tail.get(offset)?.filter(|record| self.is_on_branch(record));
            let record = record.filter(|record| self.takes_tip_only || has_snapshot(record));
            let record = record.ok_or_else(|| no_checkpoint(Some(offset)))?;
            selection.take(self.open(tail, &record, load)?);
            return Ok(selection);
        }
        let (mut newer, mut has_met_undone) = (0, false);
        while let Some(record) = tail.pointer(newer, self.not_before)? {
            newer += 1;
            // Once a tip-only checkpoint has passed, only a snapshot can improve on it.
            let is_of_use = selection.checkpoint.is_none() || has_snapshot(&record);
            let is_right_kind = start == Start::NewestGood || record.is_checkpoint();
            if !is_of_use || !is_right_kind || !self.is_candidate(&record, tail.end()) {
                continue;
            }
            match self.open(tail, &record, load) {
                Ok(Opened::Undone) => has_met_undone = true,
                Ok(opened) => {
                    selection.take(opened);
                    // `resume` goes on from a mere place to an older snapshot, which spares it the
                    // fold of everything before that.
                    if selection.seed.is_some() || start != Start::NewestGood {
                        break;
                    }
                }
                Err(error @ Error::Journal(_)) => return Err(error),
                Err(error) if start == Start::NewestGood => {
                    selection.skipped.push(Skipped { offset: record.offset(), error });
                }
                // Going back past the newest pointer often meets snapshots that `gc` has removed.
                Err(Error::SnapshotMissing { .. })
                    if start == Start::NewestIfAny || has_met_undone => {}
                Err(error) => return Err(error),
            }
        }
        if start == Start::Newest && selection.checkpoint.is_none() && !has_met_undone {
            return Err(no_checkpoint(None));
        }
        Ok(selection)
    }

    /// Whether a resume could start from the snapshot of this pointer.
    pub fn is_good(&self, tail: &mut Tail, record: &Record) -> Result<bool> {
        if !self.sees_undone {
            tail.skip_undone();
        }
        match self.open(tail, record, &mut |_| Ok(())) {
            Ok(opened) => Ok(matches!(opened, Opened::Seed(_))),
            Err(error @ Error::Journal(_)) => Err(error),
            Err(_) => Ok(false),
        }
    }

    fn is_on_branch(&self, record: &Record) -> bool {
        record.is_pointer() && record.branch() == self.branch
    }

    fn is_candidate(&self, record: &Record, end: Offset) -> bool {
        // A label that can't be read might be this fold's, so its record is checked and reported.
        let may_be_ours = || FoldId::of(record).is_none_or(|fold| fold.name == self.name);
        self.is_on_branch(record)
            && (if has_snapshot(record) { may_be_ours() } else { self.takes_tip_only })
            && !Checkpoint::parse(record).is_ok_and(|checkpoint| checkpoint.reaches() > end)
    }

    /// Refuses another fold's snapshot. Returns whether it is of an older version of a built-in fold.
    fn check_fold(&self, record: &Record) -> Result<bool> {
        let Some(found) = snapshot_fold(record) else { return Ok(false) };
        let version = self.version.unwrap_or(found.version);
        let is_older = found.version < version && folds::rules(&self.name).takes_older_versions;
        if found.name == self.name && (found.version == version || is_older) {
            return Ok(is_older);
        }
        let wanted = match self.version {
            Some(version) => FoldId::new(&self.name, version).to_string(),
            None => self.name.clone(),
        };
        Err(Error::FoldMismatch { checkpoint: record.offset(), found, wanted })
    }

    /// Makes every check on one pointer, and loads its snapshot if that can be used.
    fn open(&self, tail: &mut Tail, record: &Record, load: Load<'_>) -> Result<Opened> {
        let offset = record.offset();
        let is_older_version = self.check_fold(record)?;
        let invalid_tip = |tip| Error::InvalidTip { checkpoint: Some(offset), tip };
        let checkpoint = Checkpoint::parse(record).map_err(|fault| match fault {
            CheckpointFault::Malformed(why) => {
                Error::MalformedCheckpoint { checkpoint: offset, why }
            }
            CheckpointFault::TipOutOfRange => invalid_tip(None),
        })?;
        let (tip, reaches) = (checkpoint.tip, checkpoint.reaches());
        // In a pruned journal the tip itself may be gone. The fold needs only what comes after it.
        require_history(tail.view(), reaches.next())?;
        // This comes first because a rewind may have undone many, and finding a tip takes a search.
        let can_be_undone = checkpoint.snapshot.is_some() && !self.sees_undone;
        if can_be_undone && reaches <= tail.end() && !tail.state_is_live(&self.branch, reaches)? {
            return Ok(Opened::Undone);
        }
        if reaches > tail.end()
            || tail.get(tip)?.is_some_and(|tip| !tip.is_conversational(&self.branch))
        {
            return Err(invalid_tip(Some(tip)));
        }
        // An older version's snapshot lacks what the fold keeps today, so it is the last resort.
        if checkpoint.snapshot.is_none()
            || (is_older_version && tail.view().first_offset() == Offset::FIRST)
        {
            return Ok(Opened::Place(checkpoint));
        }
        // A pointer without `through` was written by a program that knew nothing of rewinds.
        if can_be_undone
            && checkpoint.through.is_none()
            && tail.is_rewound_by(&self.branch, reaches)?
        {
            return Ok(if self.takes_tip_only {
                Opened::Place(checkpoint)
            } else {
                Opened::Undone
            });
        }
        let seed = snapshot::read(self.reader, &checkpoint, |json| {
            let snapshot_bytes = json.text().len() as u64;
            load(json).map(|()| Seed { checkpoint: checkpoint.clone(), snapshot_bytes })
        })?;
        Ok(seed.map_or(Opened::Place(checkpoint), Opened::Seed))
    }
}

impl Selection {
    fn take(&mut self, opened: Opened) {
        match opened {
            Opened::Seed(seed) => {
                self.checkpoint.get_or_insert_with(|| seed.checkpoint.clone());
                self.seed = Some(seed);
            }
            Opened::Place(checkpoint) => drop(self.checkpoint.get_or_insert(checkpoint)),
            Opened::Undone => {}
        }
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
pub(super) fn require_history(view: &View, needed: Offset) -> Result<()> {
    let first = view.first_offset();
    if needed < first { Err(Error::HistoryMissing { needed, first }) } else { Ok(()) }
}
