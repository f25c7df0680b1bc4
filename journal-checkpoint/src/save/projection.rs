//! A live state that follows its journal.

use std::fmt;

use journal_core::{Checkpoint, Fold, Interrupted, Keep, Offset, Reason, Record};
use journal_fs::Journal;

use super::commit::Kind;
use super::due::Due;
use super::engine::{Engine, Followers, Request};
use super::progress::Progress;
use crate::folds::{self, DynFold, WithState};
use crate::restore::Skipped;
use crate::turns::{self, Rewound, Tracker, Undo};
use crate::{Error, Result};

/// A fold's state, kept together with the offset that it has reached, so that a stale state can't
/// be checkpointed under a newer tip. It keeps the journal open until that is
/// [closed](Journal::close).
///
/// After [`resume`](Projection::resume), each call reads only what was appended since the last. When
/// that includes a rewind, it resumes afresh from a snapshot that has not been undone.
pub type Projection<F> = DynProjection<WithState<F>>;

/// A [`Projection`] of any [`DynFold`], such as one that is chosen at run time.
pub struct DynProjection<D> {
    engine: Engine,
    folding: Folding<D>,
}

struct Folding<D> {
    progress: Progress,
    fold: D,
}

impl<D: DynFold> Followers for Folding<D> {
    fn take(&mut self, record: &Record, is_live: bool) {
        self.progress.take(&mut self.fold, record, is_live);
    }
}

impl<F: Fold> Projection<F> {
    /// Loads the newest good snapshot and folds the tail. It works and fails as
    /// [`resume`](crate::resume) does.
    pub fn resume(journal: &Journal, fold: F) -> Result<Self> {
        Self::resume_dyn(journal, WithState::new(fold))
    }

    /// The state as of [`offset`](Self::offset).
    pub fn state(&self) -> &F::State {
        &self.folding.fold.state
    }

    /// Gives up the state.
    pub fn into_state(self) -> F::State {
        self.folding.fold.state
    }

    /// Folds the records that have been appended since, and returns the state.
    ///
    /// # Errors
    ///
    /// If those records can't be read, or the writer has stopped. Damage in them stops it. After
    /// `fold_failed` the state is the initial one, as of offset zero, and the next call starts over.
    pub fn catch_up(&mut self) -> Result<&F::State> {
        self.catch_up_dyn()?;
        Ok(self.state())
    }
}

impl<D: DynFold> DynProjection<D> {
    /// Does what [`Projection::resume`] does.
    pub fn resume_dyn(journal: &Journal, fold: D) -> Result<Self> {
        let folding = Folding { progress: Progress::default(), fold };
        let mut projection = Self { engine: Engine::new(journal), folding };
        projection.catch_up_dyn()?;
        let tip = projection.tip();
        folds::rules(&projection.folding.fold.id().name).warn("restore", journal.id(), tip);
        Ok(projection)
    }

    /// Does what [`Projection::catch_up`] does.
    pub fn catch_up_dyn(&mut self) -> Result<()> {
        self.request(|_, _, _| Ok(()))
    }

    /// The fold, with its state as of [`offset`](Self::offset). Taking its snapshot needs `&mut`; any
    /// other change to it would be saved as if the records had made it.
    pub fn fold(&mut self) -> &mut D {
        &mut self.folding.fold
    }

    /// Catches up, and then does `work`.
    fn request<T>(
        &mut self,
        work: impl FnOnce(&mut Request<'_>, &mut dyn DynFold, &mut Progress) -> Result<T>,
    ) -> Result<T> {
        self.engine.request(&mut self.folding, |request, Folding { fold, progress }| {
            request.load(fold, progress)?;
            request.tracker()?;
            work(request, fold, progress)
        })
    }

    /// The last record that the projection has seen.
    pub fn offset(&self) -> Offset {
        self.folding.progress.replay.as_ref().and(self.engine.reached).unwrap_or_default()
    }

    /// The newest live conversational record of the branch, up to [`offset`](Self::offset).
    pub fn tip(&self) -> Option<Offset> {
        self.folding.progress.replay.as_ref()?.tip
    }

    /// The checkpoint or savepoint that it last resumed from.
    pub fn started_from(&self) -> Option<&Checkpoint> {
        self.folding.progress.replay.as_ref()?.started_from.as_ref()
    }

    /// The checkpoints that resuming had to pass over, newest first.
    pub fn skipped(&self) -> &[Skipped] {
        self.folding.progress.replay.as_ref().map_or(&[], |replay| &replay.skipped)
    }

    /// What is open as of [`offset`](Self::offset). Right after resuming, that is what a crash
    /// left, for [`close_interrupted`](Self::close_interrupted) to end.
    pub fn interrupted(&self) -> Interrupted {
        let tracker = self.folding.progress.replay.as_ref().and(self.engine.tracker.as_ref());
        tracker.map(|tracker| tracker.open.interrupted()).unwrap_or_default()
    }

    /// Catches up, has `append` write what depends on the open work, and catches up again.
    fn append<T>(&mut self, append: impl FnOnce(&Journal, &mut Tracker) -> Result<T>) -> Result<T> {
        // A rewind is the way past a record that can't be folded, so that is no reason to refuse one.
        let mut tracker = match self.request(|request, _, _| request.tracker().cloned()) {
            Err(Error::FoldFailed { .. } | Error::InvalidRewind(_)) => {
                Tracker::at_end_of(&self.engine.journal.latest()?)?
            }
            tracker => tracker?,
        };
        let appended = append(&self.engine.journal, &mut tracker)?;
        let caught_up = self.catch_up_dyn();
        self.log_failure_after_append(caught_up);
        Ok(appended)
    }

    /// Once an append is stored, its call has succeeded. A caller who got an error would try again, and
    /// undo a second turn. A failure that lasts is reported by the next call.
    fn log_failure_after_append(&self, result: Result<()>) {
        if let Err(error) = result {
            let (session, fold) = (self.engine.journal.id().as_str(), self.folding.fold.id().name);
            tracing::warn!(session, fold, "the append is stored, but then: {error}");
        }
    }

    /// Does what [`Turns::close_interrupted`](crate::Turns::close_interrupted) does, without reading
    /// the tail again, and catches up.
    pub fn close_interrupted(&mut self, keep: &Keep) -> Result<Interrupted> {
        self.append(|journal, tracker| turns::close(journal, tracker, keep))
    }

    /// Does what [`Turns::decide`](crate::Turns::decide) does with no reason, and catches up.
    pub fn decide(&mut self, request: Offset, decision: impl AsRef<str>) -> Result<Offset> {
        self.append(|journal, open| {
            turns::decide(journal, open, request, (decision.as_ref(), None))
        })
    }

    /// [Undoes](Self::undo) all that came after the record at `to`.
    pub fn rewind(&mut self, to: Offset) -> Result<Rewound> {
        self.undo(Undo::to(to))
    }

    /// [Undoes](Self::undo) the newest live turn.
    pub fn undo_turn(&mut self) -> Result<Rewound> {
        self.undo(Undo::last_turn())
    }

    /// Does what [`Turns::undo`](crate::Turns::undo) does, on the fold's own branch. Then it catches up,
    /// and saves if the next resume would otherwise have much to read.
    ///
    /// It fails only if the rewind was not stored. A failure to catch up or to save afterwards is logged,
    /// and the next [`catch_up`](Projection::catch_up) or save tries again.
    pub fn undo(&mut self, undo: Undo) -> Result<Rewound> {
        let undo = undo.branch(self.folding.fold.branch());
        let rewound = self.append(|journal, open| turns::append_rewind(journal, open, undo))?;
        // Without a state, the failure to catch up has just been logged.
        let saved = match self.folding.progress.replay {
            Some(_) => self
                .write_if(|it, fold, progress| it.is_due_after_undo(fold, progress), Kind::Either)
                .map(drop),
            None => Ok(()),
        };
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
        self.request(|request, fold, progress| request.save(fold, progress, kind, reason))
    }

    /// Catches up, and saves the state if that is [due](Due): in a checkpoint between turns, and in a
    /// savepoint anywhere else. Call it after every step, and a resume stays short however long a
    /// turn gets.
    ///
    /// # Errors
    ///
    /// As for [`catch_up`](Projection::catch_up), and if the journal can't be written.
    pub fn save_if_due(&mut self) -> Result<Due> {
        self.write_if(|it, fold, progress| it.is_due(fold, progress), Kind::Either)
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
        self.write_if(|it, fold, progress| it.is_due(fold, progress), Kind::Checkpoint)
    }

    fn write_if(&mut self, is_due: IsDue, kind: Kind) -> Result<Due> {
        let session = self.engine.journal.id().clone();
        self.request(|request, fold, progress| {
            if !is_due(request, fold, progress)? {
                return Ok(Due::NotYet);
            }
            let name = fold.id().name;
            request.save_or_skip(fold, progress, (kind, Reason::Auto), |error, unsaved_bytes| {
                let (session, fold) = (session.as_str(), name);
                tracing::warn!(session, fold, unsaved_bytes, "a checkpoint is due, but {error}");
            })
        })
    }
}

type IsDue = fn(&mut Request<'_>, &dyn DynFold, &mut Progress) -> Result<bool>;

impl<D: DynFold> fmt::Debug for DynProjection<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (fold, offset) = (self.folding.fold.id(), self.offset());
        f.debug_struct("Projection").field("fold", &fold).field("offset", &offset).finish()
    }
}
