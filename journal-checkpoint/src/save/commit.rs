//! The last steps of writing a checkpoint or a savepoint.
//!
//! The snapshot is stored durably first, so that no crash leaves a pointer to nothing. Then the
//! pointer is appended, in one exclusive step with a last look at what is open.

use journal_core::{Checkpoint, FoldId, Offset, Reason, Snapshot, SnapshotRef};
use journal_fs::{Journal, View};

use crate::turns::Tracker;
use crate::{Error, Result, folds, snapshot};

/// The most that [`recheck`] reads. It is as much as opening a journal checks.
const RECHECK_BYTES: usize = 8 << 20;

/// Which pointer to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Checkpoint,
    Savepoint,
    /// A checkpoint where one may be written, and else a savepoint.
    Either,
}

impl Kind {
    /// Whether the pointer is to be a savepoint. It fails if it can be neither.
    pub fn is_savepoint(self, tip: Option<Offset>, tracker: &Tracker) -> Result<bool> {
        let checkpoint = || tip.ok_or(Error::NoTip).and_then(|_| tracker.require_between_turns());
        match self {
            Self::Checkpoint => checkpoint().map(|()| false),
            Self::Savepoint => Ok(true),
            Self::Either => Ok(checkpoint().is_err()),
        }
    }
}

/// A pointer that is about to be written.
pub(super) struct Commit<'a> {
    pub journal: &'a Journal,
    pub kind: Kind,
    pub branch: &'a str,
    /// The last conversational record that counts for the state.
    pub tip: Option<Offset>,
    /// The offset that the state is as of.
    pub through: Offset,
    /// What was open a moment ago.
    pub tracker: Tracker,
    pub reason: Reason,
}

impl Commit<'_> {
    /// Stores a snapshot that has passed its checks, and appends the pointer to it.
    pub fn with_snapshot(self, fold: FoldId, bytes: &[u8]) -> Result<Checkpoint> {
        folds::rules(&fold.name).warn("checkpoint", self.journal.id(), self.tip);
        let file = SnapshotRef::new(snapshot::hash(bytes));
        let snapshot = Snapshot { fold, file: Some(file), hash: Some(file.hash()) };
        self.journal.with_snapshot(&file, bytes, || self.append_pointer(Some(snapshot)))
    }

    pub fn tip_only(self) -> Result<Checkpoint> {
        self.append_pointer(None)
    }

    fn append_pointer(mut self, snapshot: Option<Snapshot>) -> Result<Checkpoint> {
        let mut pointer = Checkpoint {
            offset: Offset::ZERO,
            is_savepoint: false,
            branch: self.branch.to_owned(),
            tip: self.tip.unwrap_or_default(),
            through: Some(self.through),
            snapshot,
            reason: Some(self.reason),
        };
        let appended = self.journal.append_checked(|now: &View| {
            let tracker = &mut self.tracker;
            tracker.catch_up(now)?;
            pointer.is_savepoint = self.kind.is_savepoint(self.tip, tracker)?;
            let run_from = tracker.run_from(self.branch);
            let event = pointer.to_event(self.journal.id(), &tracker.open, run_from);
            Ok::<_, Error>([event.map_err(journal_fs::Error::from)?])
        })?;
        // A pointer is durable on return even in a batched journal.
        self.journal.sync()?;
        Ok(Checkpoint { offset: appended.last(), ..pointer })
    }
}

/// Reads the records since the newest pointer again, in case they were damaged on the disk after
/// they were folded. Each pointer ends the next one's reading, so no record is read here twice.
pub(super) fn recheck(view: &View) -> Result<()> {
    let mut bytes = 0;
    for record in view.as_stored().backward() {
        let record = record?;
        bytes += record.line().len() + 1;
        if record.is_pointer() || bytes >= RECHECK_BYTES {
            break;
        }
    }
    Ok(())
}

/// Stops the journal's writer if `result` reports damage in the tail. Records that were appended on
/// top of it would be acknowledged, in a session that can no longer be opened.
pub(super) fn stop_writer_on_damage<T>(journal: &Journal, result: Result<T>) -> Result<T> {
    if let Err(Error::Journal(journal_fs::Error::Damaged(_))) = &result {
        // This check stops the writer if it finds the damage too. The writer then gives the error
        // that tells the caller to open the session again.
        if journal.view().is_err() {
            journal.latest()?;
        }
    }
    result
}
