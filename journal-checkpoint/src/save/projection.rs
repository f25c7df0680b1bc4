//! A live state that follows its journal.

use journal_core::{Checkpoint, Fold, Interrupted, Offset, Reason};
use journal_fs::Journal;

use super::commit::{Commit, recheck, restorable_snapshot, stop_writer_on_damage};
use super::due::{Due, outweighs};
use crate::restore::{Replay, Skipped, Start, replay_fold};
use crate::tail::Tail;
use crate::turns::require_between_turns;
use crate::{Error, Result};

/// How much the unsaved records may grow while one turn or reserve holds up a checkpoint that is
/// due, before that is logged. A long turn gets there too, but one that was never ended always does.
const HELD_UP_GROWTH: u64 = 4;

/// A fold's state, kept together with the offset that it has reached, so that a stale state can't
/// be checkpointed under a newer tip. It holds a handle on the journal, which keeps that open.
///
/// After [`resume`](Self::resume), each call reads only what was appended since the last.
#[derive(Debug)]
pub struct Projection<F: Fold> {
    journal: Journal,
    fold: F,
    state: F::State,
    replay: Replay,
    /// Why the checkpoint that is due has not been written.
    obstacle: Option<Obstacle>,
}

#[derive(Debug)]
struct Obstacle {
    error: Error,
    /// The unsaved bytes at which to log it next. A state that no snapshot could hold is not tried
    /// again before then.
    until: u64,
}

impl<F: Fold> Projection<F> {
    /// Loads the newest good snapshot and folds the tail. It works and fails as
    /// [`resume`](crate::resume) does.
    pub fn resume(journal: &Journal, fold: F) -> Result<Self> {
        let resumed =
            replay_fold(journal, journal.latest()?, &fold, Start::NewestGood, Offset::MAX);
        let (replay, state) = stop_writer_on_damage(journal, resumed)?;
        Ok(Self { journal: journal.clone(), fold, state, replay, obstacle: None })
    }

    /// The state as of [`offset`](Self::offset).
    pub fn state(&self) -> &F::State {
        &self.state
    }

    /// Gives up the state.
    pub fn into_state(self) -> F::State {
        self.state
    }

    /// The last record that the projection has seen.
    pub fn offset(&self) -> Offset {
        self.replay.reached
    }

    /// The last conversational record that the state has taken in.
    pub fn tip(&self) -> Option<Offset> {
        self.replay.tip
    }

    /// The checkpoint that it resumed from.
    pub fn started_from(&self) -> Option<&Checkpoint> {
        self.replay.started_from.as_ref()
    }

    /// The checkpoints that resuming had to pass over, newest first.
    pub fn skipped(&self) -> &[Skipped] {
        &self.replay.skipped
    }

    /// What is open as of [`offset`](Self::offset). Right after resuming, that is what a crash
    /// left, for [`close_interrupted`](crate::close_interrupted) to end.
    pub fn interrupted(&self) -> Interrupted {
        self.replay.interrupted()
    }

    /// Folds the records that have been appended since, and returns the state.
    ///
    /// # Errors
    ///
    /// If those records can't be read, or the writer has stopped. Damage in them stops it.
    pub fn catch_up(&mut self) -> Result<&F::State> {
        let folded = self.fold_new_records();
        stop_writer_on_damage(&self.journal, folded)?;
        Ok(&self.state)
    }

    fn fold_new_records(&mut self) -> Result<()> {
        let mut tail = Tail::new(self.journal.latest()?);
        tail.read_back_to(self.replay.reached.next())?;
        self.replay.advance(&tail, Offset::MAX, |record| {
            self.fold.apply(&mut self.state, record);
            Ok(())
        })
    }

    /// Catches up, stores a snapshot and appends a checkpoint. Both are durable on return.
    ///
    /// # Errors
    ///
    /// `no_tip` if the branch has no conversation, `mid_turn` or `mid_reserve` if something is open,
    /// and `unrestorable_snapshot` if the state would not come back. Nothing is appended then. If
    /// the records since the last checkpoint are found damaged, the writer stops.
    pub fn checkpoint(&mut self, reason: Reason) -> Result<Checkpoint> {
        let written = self.fold_new_records().and_then(|()| self.write(reason));
        stop_writer_on_damage(&self.journal, written)
    }

    fn write(&mut self, reason: Reason) -> Result<Checkpoint> {
        let Self { journal, fold, state, replay, .. } = self;
        let tip = replay.tip.ok_or(Error::NoTip)?;
        if let Some(open) = &replay.open {
            require_between_turns(open)?;
        }
        let snapshot = restorable_snapshot(fold, state)?;
        recheck(&journal.latest()?)?;
        let commit =
            Commit { journal, branch: fold.branch(), tip, clear_at: replay.reached, reason };
        let checkpoint = commit.with_snapshot(fold.id(), snapshot.text().as_bytes())?;
        replay.saved = Some((checkpoint.clone(), snapshot.text().len() as u64));
        replay.unsaved_bytes = 0;
        self.obstacle = None;
        Ok(checkpoint)
    }

    /// Catches up, and writes a checkpoint with the reason `auto` if one is [due](Due). Call it
    /// after every turn.
    ///
    /// For as long as one is due and can't be written, every call returns [`Due::Skipped`]. A
    /// warning is logged through `tracing` too: at once for a state that no snapshot can hold, and
    /// for a turn or a reserve once it has stayed open for long.
    ///
    /// # Errors
    ///
    /// Only if the journal can't be read or written.
    pub fn checkpoint_if_due(&mut self) -> Result<Due> {
        self.catch_up()?;
        let Replay { tip, saved, unsaved_bytes, .. } = &self.replay;
        let (saved_tip, snapshot_bytes) = match saved {
            Some((checkpoint, bytes)) => (Some(checkpoint.tip), *bytes),
            None => (None, 0),
        };
        if *tip == saved_tip || !outweighs(*unsaved_bytes, snapshot_bytes) {
            return Ok(Due::NotYet);
        }
        if let Some(Obstacle { error, until }) = &self.obstacle
            && !error.is_retryable()
            && unsaved_bytes <= until
        {
            return Ok(Due::Skipped(error.clone()));
        }
        let due = Due::of(self.checkpoint(Reason::Auto))?;
        if let Due::Skipped(error) = &due {
            self.note_obstacle(error.clone());
        }
        Ok(due)
    }

    /// Remembers why a checkpoint that was due was skipped, and logs it if it is there to stay.
    fn note_obstacle(&mut self, error: Error) {
        let unsaved_bytes = self.replay.unsaved_bytes;
        let earlier = self.obstacle.as_ref().filter(|it| it.error.offset() == error.offset());
        let (is_lasting, growth) = match earlier {
            _ if !error.is_retryable() => (true, 2),
            Some(earlier) if unsaved_bytes <= earlier.until => return,
            Some(_) => (true, HELD_UP_GROWTH),
            None => (false, HELD_UP_GROWTH),
        };
        if is_lasting {
            let (session, fold) = (self.journal.id().as_str(), self.fold.name());
            tracing::warn!(session, fold, unsaved_bytes, "a checkpoint is due, but {error}");
        }
        self.obstacle = Some(Obstacle { error, until: unsaved_bytes.saturating_mul(growth) });
    }
}
