//! Writing a checkpoint, in four steps:
//!
//! 1. Resolve the tip.
//! 2. Refuse while a turn or a reserve is open, before anything is staged.
//! 3. Stage the snapshot durably, so that no crash leaves a pointer to nothing.
//! 4. Append the pointer, repeating step 2 in the same exclusive step.

use journal_core::{Checkpoint, Fold, Offset, Reason, Snapshot};
use journal_fs::{Journal, View};

use crate::folds::warn_if_stand_in;
use crate::open_work::OpenWork;
use crate::snapshot::{self, Staged};
use crate::{Error, Result};

/// Checkpoints a state that the caller folded. `tip` is the last conversational record that the
/// state has taken in; naming it keeps a stale state from passing for a newer one. A
/// [`Projection`](crate::Projection) keeps track of that for you.
pub fn checkpoint<F: Fold>(
    journal: &Journal,
    fold: &F,
    state: &F::State,
    tip: Offset,
    reason: Reason,
) -> Result<Checkpoint> {
    let boundary = Boundary::find(journal, fold.branch(), Some(tip))?;
    boundary.save(journal, &snapshot::encode(fold, state)?, reason)
}

/// Marks a place between turns without storing any state. `tip` defaults to the branch's own.
pub fn checkpoint_tip_only(
    journal: &Journal,
    branch: &str,
    tip: Option<Offset>,
    reason: Reason,
) -> Result<Checkpoint> {
    Boundary::find(journal, branch, tip)?.commit(journal, None, reason)
}

/// `invalid_tip` unless the record at `tip` is conversational on `branch`, as a checkpoint's must be.
pub fn check_tip(view: &View, branch: &str, tip: Offset) -> Result<()> {
    let is_valid = view.get(tip)?.is_some_and(|record| record.is_conversational(branch));
    if is_valid { Ok(()) } else { Err(Error::InvalidTip { checkpoint: None, tip: Some(tip) }) }
}

/// The outcome of steps 1 and 2: a valid tip, and an offset at which nothing was open.
pub(crate) struct Boundary<'a> {
    pub branch: &'a str,
    pub tip: Offset,
    pub clear_at: Offset,
}

impl<'a> Boundary<'a> {
    pub fn find(journal: &Journal, branch: &'a str, tip: Option<Offset>) -> Result<Self> {
        let view = journal.view()?;
        let tip = match tip {
            None => view.tip(branch)?.ok_or(Error::NoTip)?,
            Some(tip) => check_tip(&view, branch, tip).map(|()| tip)?,
        };
        OpenWork::read(&view)?.at_boundary()?;
        Ok(Self { branch, tip, clear_at: view.last_offset() })
    }

    /// Steps 3 and 4.
    pub fn save(&self, journal: &Journal, staged: &Staged, reason: Reason) -> Result<Checkpoint> {
        let Staged { fold, text, file } = staged;
        warn_if_stand_in(&fold.name, "checkpoint", journal.id(), Some(self.tip));
        let snapshot = Snapshot { fold: fold.clone(), file: Some(*file), hash: Some(file.hash()) };
        journal
            .with_snapshot(file, text.as_bytes(), || self.commit(journal, Some(snapshot), reason))
    }

    fn commit(
        &self,
        journal: &Journal,
        snapshot: Option<Snapshot>,
        reason: Reason,
    ) -> Result<Checkpoint> {
        let (branch, tip) = (self.branch.to_owned(), self.tip);
        let checkpoint =
            Checkpoint { offset: Offset::ZERO, branch, tip, snapshot, reason: Some(reason) };
        let pointer = checkpoint.to_event(journal.id()).map_err(journal_fs::Error::from)?;
        let appended = journal.append_checked(|now: &View| {
            let mut open = OpenWork::default();
            open.catch_up(now, self.clear_at)?;
            open.at_boundary().map(|()| [pointer])
        })?;
        // A checkpoint is durable on return even in a batched journal.
        journal.sync()?;
        Ok(Checkpoint { offset: appended.last(), ..checkpoint })
    }
}
