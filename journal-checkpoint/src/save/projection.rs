//! A live state that follows its journal.

use std::borrow::Cow;

use journal_core::{Checkpoint, Fold, Interrupted, Keep, Offset, Reason};
use journal_fs::Journal;

use super::commit::{Commit, Kind, recheck, restorable_snapshot, stop_writer_on_damage};
use super::due::{Due, outweighs};
use crate::history::Tail;
use crate::restore::{Replay, Skipped, Start, Typed, Unsaved, replay_fold};
use crate::turns::{self, Back, Rewound, Tracker};
use crate::{Error, Result};

/// How much the unsaved records may grow while one turn or reserve holds up a checkpoint that is
/// due, before that is logged. A long turn gets there too, but one that was never ended always does.
const HELD_UP_GROWTH: u64 = 4;

/// A fold's state, kept together with the offset that it has reached, so that a stale state can't
/// be checkpointed under a newer tip. It keeps the journal open until that is
/// [closed](Journal::close).
///
/// After [`resume`](Self::resume), each call reads only what was appended since the last. When that
/// includes a rewind, it resumes afresh from a snapshot that has not been undone.
#[derive(Debug)]
pub struct Projection<F: Fold> {
    journal: Journal,
    fold: F,
    state: F::State,
    replay: Replay,
    /// Whether the state was thrown away after a failure, and must be resumed afresh.
    is_lost: bool,
    /// Why the checkpoint that is due has not been written.
    obstacle: Option<Obstacle>,
}

#[derive(Debug)]
struct Obstacle {
    error: Error,
    /// How far the projection had got.
    met_at: Offset,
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
        Ok(Self {
            journal: journal.dependent(),
            fold,
            state,
            replay,
            is_lost: false,
            obstacle: None,
        })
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

    /// The newest live conversational record of the branch, up to [`offset`](Self::offset).
    pub fn tip(&self) -> Option<Offset> {
        self.replay.tip
    }

    /// The checkpoint or savepoint that it last resumed from.
    pub fn started_from(&self) -> Option<&Checkpoint> {
        self.replay.started_from.as_ref()
    }

    /// The checkpoints that resuming had to pass over, newest first.
    pub fn skipped(&self) -> &[Skipped] {
        &self.replay.skipped
    }

    /// What is open as of [`offset`](Self::offset). Right after resuming, that is what a crash
    /// left, for [`close_interrupted`](Self::close_interrupted) to end.
    pub fn interrupted(&self) -> Interrupted {
        self.replay.interrupted()
    }

    /// Folds the records that have been appended since, and returns the state.
    ///
    /// # Errors
    ///
    /// If those records can't be read, or the writer has stopped. Damage in them stops it. After
    /// `fold_failed` the state is the initial one, as of offset zero, and the next call starts over.
    pub fn catch_up(&mut self) -> Result<&F::State> {
        let folded = self.fold_new_records();
        stop_writer_on_damage(&self.journal, folded)?;
        Ok(&self.state)
    }

    fn fold_new_records(&mut self) -> Result<()> {
        let Self { journal, fold, state, replay, .. } = self;
        let view = journal.latest()?;
        if !self.is_lost {
            let mut tail = Tail::new(view.clone());
            tail.read_back_to(replay.reached.next())?;
            let advanced = match tail.has_rewinds() {
                true => Ok(false),
                false => replay.advance(&Typed(fold), state, &tail, |_| false),
            };
            match advanced {
                Ok(true) => return Ok(()),
                Ok(false) => self.lose_state(),
                Err(error @ Error::FoldFailed { .. }) => {
                    self.lose_state();
                    return Err(error);
                }
                Err(error) => return Err(error),
            }
        }
        (self.replay, self.state) =
            replay_fold(&self.journal, view, &self.fold, Start::NewestGood, Offset::MAX)?;
        (self.is_lost, self.obstacle) = (false, None);
        Ok(())
    }

    /// Throws the state away, so that nothing undone or half applied can pass for it.
    fn lose_state(&mut self) {
        (self.state, self.is_lost) = (self.fold.init(), true);
        (self.replay.reached, self.replay.tip, self.replay.tracker) = (Offset::ZERO, None, None);
    }

    /// Catches up, has `append` write what depends on the open work, and catches up again.
    fn append<T>(&mut self, append: impl FnOnce(&Self, Tracker) -> Result<T>) -> Result<T> {
        // A rewind is the way past a record that can't be folded, so that is no reason to refuse one.
        let tracker = match self.catch_up() {
            Err(Error::FoldFailed { .. } | Error::InvalidRewind(_)) => {
                Tracker::at_end_of(&self.journal.latest()?)?
            }
            caught_up => caught_up.map(drop).map(|()| self.tracker().into_owned())?,
        };
        let appended = append(self, tracker)?;
        let caught_up = self.catch_up().map(drop);
        self.log_failure_after_append(caught_up);
        Ok(appended)
    }

    /// Once an append is stored, its call has succeeded. A caller who got an error would try again, and
    /// undo a second turn. A failure that lasts is reported by the next call.
    fn log_failure_after_append(&self, result: Result<()>) {
        if let Err(error) = result {
            let (session, fold) = (self.journal.id().as_str(), self.fold.name());
            tracing::warn!(session, fold, "the append is stored, but then: {error}");
        }
    }

    fn tracker(&self) -> Cow<'_, Tracker> {
        self.replay.tracker.as_ref().map_or_else(Cow::default, Cow::Borrowed)
    }

    /// Does what [`close_interrupted_keeping`](crate::close_interrupted_keeping) does, without reading
    /// the tail again, and catches up.
    pub fn close_interrupted(&mut self, keep: &Keep) -> Result<Interrupted> {
        self.append(|this, tracker| turns::close(&this.journal, tracker, keep))
    }

    /// Does what [`decide`](crate::decide) does, without reading the tail again, and catches up.
    pub fn decide(&mut self, request: Offset, decision: &str) -> Result<Offset> {
        self.append(|this, open| turns::append_decision(&this.journal, open, request, decision))
    }

    /// [Rewinds](crate::rewind) the fold's branch, catches up, and [saves](Self::save_if_due) if the
    /// next resume would otherwise have much to read.
    ///
    /// It fails only if the rewind was not stored. A failure to catch up or to save afterwards is logged,
    /// and the next [`catch_up`](Self::catch_up) or save tries again.
    pub fn rewind(&mut self, to: Offset) -> Result<Rewound> {
        self.go_back(Back::To(to))
    }

    /// Like [`rewind`](Self::rewind), to just before the newest live turn. It fails as
    /// [`undo_turn`](crate::undo_turn) does.
    pub fn undo_turn(&mut self) -> Result<Rewound> {
        self.go_back(Back::OneTurn)
    }

    fn go_back(&mut self, back: Back) -> Result<Rewound> {
        let rewound = self.append(|this, tracker| {
            turns::append_rewind(&this.journal, tracker, this.fold.branch(), back)
        })?;
        let saved = self.save_if_due().map(drop);
        self.log_failure_after_append(saved);
        Ok(rewound)
    }

    /// Catches up, stores a snapshot and appends a checkpoint. Both are durable on return.
    ///
    /// # Errors
    ///
    /// `no_tip` if the branch has no conversation, `mid_turn` or `mid_reserve` if something is open,
    /// and `unrestorable_snapshot` if the state would not come back. Nothing is appended then. If
    /// the records since the last checkpoint are found damaged, the writer stops.
    pub fn checkpoint(&mut self, reason: Reason) -> Result<Checkpoint> {
        self.write(Kind::Checkpoint, reason)
    }

    /// Like [`checkpoint`](Self::checkpoint), but it may be written anywhere: in the middle of a turn,
    /// or in a log that has no turns.
    pub fn savepoint(&mut self, reason: Reason) -> Result<Checkpoint> {
        self.write(Kind::Savepoint, reason)
    }

    fn write(&mut self, kind: Kind, reason: Reason) -> Result<Checkpoint> {
        self.catch_up()?;
        let Self { journal, fold, state, replay, .. } = &*self;
        let (tip, tracker) = (replay.tip, &*self.tracker());
        kind.is_savepoint(tip, tracker)?;
        let snapshot = restorable_snapshot(fold, state)?;
        let (branch, through) = (fold.branch(), replay.reached);
        let commit = Commit { journal, kind, branch, tip, through, tracker, reason };
        let written = recheck(&journal.latest()?)
            .and_then(|()| commit.with_snapshot(fold.id(), snapshot.text().as_bytes()));
        let pointer = stop_writer_on_damage(journal, written)?;
        let snapshot_bytes = snapshot.text().len() as u64;
        self.replay.unsaved =
            Unsaved { since: pointer.offset, snapshot_bytes, ..Unsaved::default() };
        self.obstacle = None;
        Ok(pointer)
    }

    /// Catches up, and saves the state if that is [due](Due): in a checkpoint between turns, and in a
    /// savepoint anywhere else. Call it after every step, and a resume stays short however long a
    /// turn gets.
    ///
    /// # Errors
    ///
    /// As for [`catch_up`](Self::catch_up), and if the journal can't be written.
    pub fn save_if_due(&mut self) -> Result<Due> {
        self.write_if_due(Kind::Either)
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
    /// As for [`save_if_due`](Self::save_if_due).
    pub fn checkpoint_if_due(&mut self) -> Result<Due> {
        self.write_if_due(Kind::Checkpoint)
    }

    fn write_if_due(&mut self, kind: Kind) -> Result<Due> {
        self.catch_up()?;
        let Unsaved { bytes, snapshot_bytes, has_news, compacted_at, .. } = self.replay.unsaved;
        if !has_news || !outweighs(bytes, snapshot_bytes) {
            return Ok(Due::NotYet);
        }
        if let Some(Obstacle { error, met_at, until }) = &self.obstacle
            && !error.is_retryable()
            && bytes <= *until
            && compacted_at <= *met_at
        {
            return Ok(Due::Skipped(error.clone()));
        }
        let due = Due::of(self.write(kind, Reason::Auto))?;
        if let Due::Skipped(error) = &due {
            self.note_obstacle(error.clone());
        }
        Ok(due)
    }

    /// Remembers why a checkpoint that was due was skipped, and logs it if it is there to stay.
    fn note_obstacle(&mut self, error: Error) {
        let unsaved_bytes = self.replay.unsaved.bytes;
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
        let (met_at, until) = (self.offset(), unsaved_bytes.saturating_mul(growth));
        self.obstacle = Some(Obstacle { error, met_at, until });
    }
}
