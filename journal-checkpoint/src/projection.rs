//! A live state that follows its journal.

use journal_core::{Checkpoint, Fold, Offset, Reason};
use journal_fs::Journal;

use crate::due::outweighs;
use crate::open_work::OpenWork;
use crate::restore::Progress;
use crate::write::Boundary;
use crate::{Due, Error, Interrupted, Result, Skipped, Start, snapshot};

/// A fold's state, kept together with the offset that it has reached, so that a stale state can't
/// be checkpointed under a newer tip. It holds a handle on the journal, which keeps that open.
#[derive(Debug)]
pub struct Projection<F: Fold> {
    journal: Journal,
    fold: F,
    progress: Progress<F::State>,
    started_from: Option<Checkpoint>,
    skipped: Vec<Skipped>,
    /// After a state that no snapshot could hold, the unsaved bytes at which to try again.
    retry_at: u64,
}

impl<F: Fold> Projection<F> {
    /// Loads the newest good snapshot and folds the tail, as [`resume`](crate::resume) does.
    pub fn resume(journal: &Journal, fold: F) -> Result<Self> {
        let (progress, started_from, skipped) =
            Progress::replay(journal, &journal.view()?, &fold, Start::NewestGood, None)?;
        Ok(Self { journal: journal.clone(), fold, progress, started_from, skipped, retry_at: 0 })
    }

    /// The state as of [`offset`](Self::offset).
    pub fn state(&self) -> &F::State {
        &self.progress.state
    }

    /// Gives up the state.
    pub fn into_state(self) -> F::State {
        self.progress.state
    }

    /// The last record that the projection has seen.
    pub fn offset(&self) -> Offset {
        self.progress.reached
    }

    /// The last conversational record that the state has taken in.
    pub fn tip(&self) -> Option<Offset> {
        self.progress.tip
    }

    /// The checkpoint that it resumed from.
    pub fn started_from(&self) -> Option<&Checkpoint> {
        self.started_from.as_ref()
    }

    /// The checkpoints that resuming had to pass over, newest first.
    pub fn skipped(&self) -> &[Skipped] {
        &self.skipped
    }

    /// What is open as of [`offset`](Self::offset). Right after resuming, that is what a crash
    /// left, for [`close_interrupted`](crate::close_interrupted) to end.
    pub fn interrupted(&self) -> Interrupted {
        self.progress.open.as_ref().map(OpenWork::interrupted).unwrap_or_default()
    }

    /// Folds the records that have been appended since, and returns the state.
    pub fn catch_up(&mut self) -> Result<&F::State> {
        let view = self.journal.latest()?;
        self.progress.catch_up(&self.fold, &view, view.last_offset())?;
        Ok(self.state())
    }

    /// Catches up, and writes a checkpoint.
    pub fn checkpoint(&mut self, reason: Reason) -> Result<Checkpoint> {
        self.catch_up()?;
        let Progress { state, reached, tip, open, .. } = &self.progress;
        let tip = tip.ok_or(Error::NoTip)?;
        open.iter().try_for_each(OpenWork::at_boundary)?;
        // No checkpoint goes on top of a tail that was damaged while the journal was open.
        self.journal.view()?;
        let boundary = Boundary { branch: self.fold.branch(), tip, clear_at: *reached };
        let staged = snapshot::encode(&self.fold, state)?;
        let (checkpoint, bytes) =
            (boundary.save(&self.journal, &staged, reason)?, staged.text.len() as u64);
        (self.progress.saved, self.progress.unsaved_bytes) = (Some((checkpoint.clone(), bytes)), 0);
        self.retry_at = 0;
        Ok(checkpoint)
    }

    /// Catches up, and writes a checkpoint with the reason `auto` if one is [due](Due). Call it
    /// after every turn.
    pub fn checkpoint_if_due(&mut self) -> Result<Due> {
        self.checkpoint_if_due_for(Reason::Auto)
    }

    /// Like [`checkpoint_if_due`](Self::checkpoint_if_due), with another reason.
    pub fn checkpoint_if_due_for(&mut self, reason: Reason) -> Result<Due> {
        self.catch_up()?;
        let Progress { tip, saved, unsaved_bytes, .. } = &self.progress;
        let (saved_tip, saved_bytes) =
            saved.as_ref().map_or((None, 0), |(it, bytes)| (Some(it.tip), *bytes));
        let unsaved_bytes = *unsaved_bytes;
        if *tip == saved_tip || !outweighs(unsaved_bytes, saved_bytes.max(self.retry_at)) {
            return Ok(Due::NotYet);
        }
        let due = Due::of(self.checkpoint(reason))?;
        if let Due::Skipped(Error::UnrestorableSnapshot(_)) = due {
            self.retry_at = unsaved_bytes.saturating_mul(2);
        }
        Ok(due)
    }
}
