//! The last steps of writing a checkpoint, once its tip is known and nothing is open.
//!
//! The snapshot is stored durably first, so that no crash leaves a pointer to nothing. Then the
//! pointer is appended, in one exclusive step with a last check that nothing has been opened.

use journal_core::internal::{OpenWork, unchecked_checkpoint_event};
use journal_core::{Checkpoint, Fold, FoldId, JsonBuf, Offset, Reason, Snapshot, SnapshotRef};
use journal_fs::{Journal, View};

use crate::tail::Tail;
use crate::turns::{observe_after, require_between_turns};
use crate::{Error, Result, folds, snapshot};

/// The most that [`recheck`] reads. It is as much as opening a journal checks.
const RECHECK_BYTES: usize = 8 << 20;

/// A checkpoint that may be written.
pub(super) struct Commit<'a> {
    pub journal: &'a Journal,
    pub branch: &'a str,
    /// A conversational record of the branch.
    pub tip: Offset,
    /// An offset at which no turn or reserve was open.
    pub clear_at: Offset,
    pub reason: Reason,
}

impl Commit<'_> {
    /// Stores a snapshot that has passed its checks, and appends the pointer to it.
    pub fn with_snapshot(&self, fold: FoldId, bytes: &[u8]) -> Result<Checkpoint> {
        folds::rules(&fold.name).warn("checkpoint", self.journal.id(), Some(self.tip));
        let file = SnapshotRef::new(snapshot::hash(bytes));
        let snapshot = Snapshot { fold, file: Some(file), hash: Some(file.hash()) };
        self.journal.with_snapshot(&file, bytes, || self.append_pointer(Some(snapshot)))
    }

    pub fn tip_only(&self) -> Result<Checkpoint> {
        self.append_pointer(None)
    }

    fn append_pointer(&self, snapshot: Option<Snapshot>) -> Result<Checkpoint> {
        let Self { journal, tip, .. } = *self;
        let (branch, reason) = (self.branch.to_owned(), Some(self.reason));
        let checkpoint = Checkpoint { offset: Offset::ZERO, branch, tip, snapshot, reason };
        let pointer = unchecked_checkpoint_event(&checkpoint, journal.id())
            .map_err(journal_fs::Error::from)?;
        let appended = journal.append_checked(|now: &View| {
            let mut open = OpenWork::default();
            observe_after(&mut open, &mut Tail::new(now.clone()), self.clear_at)?;
            require_between_turns(&open).map(|()| [pointer])
        })?;
        // A checkpoint is durable on return even in a batched journal.
        journal.sync()?;
        Ok(Checkpoint { offset: appended.last(), ..checkpoint })
    }
}

/// The snapshot of a fold's state, once it has been shown to load again.
pub(super) fn restorable_snapshot<F: Fold>(fold: &F, state: &F::State) -> Result<JsonBuf> {
    let json = snapshot::encode(fold, state).map_err(Error::UnrestorableSnapshot)?;
    folds::load(fold, json.as_json()).map_err(Error::UnrestorableSnapshot)?;
    Ok(json)
}

/// Reads the records since the newest checkpoint again, in case they were damaged on the disk after
/// they were folded. Each checkpoint ends the next one's reading, so no record is read here twice.
pub(super) fn recheck(view: &View) -> Result<()> {
    let mut bytes = 0;
    for record in view.backward() {
        let record = record?;
        bytes += record.line().len() + 1;
        if record.is_checkpoint() || bytes >= RECHECK_BYTES {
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
