//! From a journal to a state: a snapshot, then the tail.

use journal_core::{Checkpoint, Fold, Offset, Record};
use journal_fs::{Reader, View};

use crate::folds::warn_if_stand_in;
use crate::open_work::OpenWork;
use crate::search::{Search, require_history};
use crate::{Interrupted, Result, Skipped, snapshot};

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

/// A state, and how it was reached.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Restored<S> {
    /// The state.
    pub state: S,
    /// The checkpoint that was used, if any.
    pub checkpoint: Option<Checkpoint>,
    /// The offset that the state is as of.
    pub last_offset: Offset,
    /// The newest conversational record that the state has taken in.
    pub tip: Option<Offset>,
    /// The checkpoints that were passed over, newest first. Only [`Start::NewestGood`] does that.
    pub skipped: Vec<Skipped>,
    /// What is open at `last_offset`. Only [`Start::NewestGood`] looks.
    pub interrupted: Interrupted,
}

/// Restores from the fold's newest checkpoint, or fails. It changes no file.
pub fn restore<F: Fold>(reader: &Reader, fold: &F) -> Result<Restored<F::State>> {
    replay(reader, fold, Start::Newest, None)
}

/// Restores from the checkpoint at `offset`, on to the end of the journal, or fails.
pub fn restore_checkpoint<F: Fold>(
    reader: &Reader,
    fold: &F,
    offset: Offset,
) -> Result<Restored<F::State>> {
    replay(reader, fold, Start::At(offset), None)
}

/// Gets back to work: starts from the newest checkpoint that is good, or from the beginning, and
/// reports which ones it skipped and what a crash left open.
pub fn resume<F: Fold>(reader: &Reader, fold: &F) -> Result<Restored<F::State>> {
    replay(reader, fold, Start::NewestGood, None)
}

/// Folds every record, using no checkpoint.
pub fn fold_all<F: Fold>(reader: &Reader, fold: &F) -> Result<Restored<F::State>> {
    replay(reader, fold, Start::Beginning, None)
}

/// The state as of `offset`, from the newest checkpoint that reaches no further, if there is one.
pub fn fold_to<F: Fold>(reader: &Reader, fold: &F, offset: Offset) -> Result<Restored<F::State>> {
    replay(reader, fold, Start::NewestIfAny, Some(offset))
}

/// The general form of [`restore`], [`resume`] and the others: from `start` up to `to` or the end.
pub fn replay<F: Fold>(
    reader: &Reader,
    fold: &F,
    start: Start,
    to: Option<Offset>,
) -> Result<Restored<F::State>> {
    let (progress, checkpoint, skipped) =
        Progress::replay(reader, &reader.view()?, fold, start, to)?;
    let interrupted = progress.open.as_ref().map(OpenWork::interrupted).unwrap_or_default();
    let Progress { state, reached, tip, .. } = progress;
    Ok(Restored { state, checkpoint, last_offset: reached, tip, skipped, interrupted })
}

/// A state together with how far it has got.
#[derive(Debug)]
pub(crate) struct Progress<S> {
    pub state: S,
    pub reached: Offset,
    pub tip: Option<Offset>,
    pub open: Option<OpenWork>,
    /// The fold's last snapshot, and its size.
    pub saved: Option<(Checkpoint, u64)>,
    /// The bytes of the records since that checkpoint.
    pub unsaved_bytes: u64,
}

impl<S> Progress<S> {
    pub fn replay<F: Fold<State = S>>(
        reader: &Reader,
        view: &View,
        fold: &F,
        start: Start,
        to: Option<Offset>,
    ) -> Result<(Self, Option<Checkpoint>, Vec<Skipped>)> {
        let to = to.unwrap_or(Offset::MAX).min(view.last_offset());
        let (name, version, branch) = (fold.name(), Some(fold.version()), fold.branch());
        let search = Search { reader, view, name, version, branch, tip_only: true, to };
        let found = search.run(start, |json| snapshot::load(fold, json))?;
        let (state, saved) = match found.seed {
            Some(seed) => (seed.state, Some((seed.checkpoint, seed.bytes))),
            None => (fold.init(), None),
        };
        let tip = saved.as_ref().map(|(checkpoint, _)| checkpoint.tip);
        let reached = tip.unwrap_or_default();
        require_history(view, reached.next())?;
        // The tail passes the checkpoint record, at which nothing was open.
        let open = (start == Start::NewestGood).then(OpenWork::default);
        let mut progress = Self { state, reached, tip, open, saved, unsaved_bytes: 0 };
        progress.catch_up(fold, view, to)?;
        warn_if_stand_in(name, "restore", reader.id(), progress.tip);
        Ok((progress, found.checkpoint, found.skipped))
    }

    pub fn catch_up<F: Fold<State = S>>(
        &mut self,
        fold: &F,
        view: &View,
        to: Offset,
    ) -> Result<()> {
        for record in view.records(self.reached.next()..=to) {
            self.take_in(fold, &record?);
        }
        Ok(())
    }

    fn take_in<F: Fold<State = S>>(&mut self, fold: &F, record: &Record) {
        if record.is_conversational(fold.branch()) {
            fold.apply(&mut self.state, record);
            self.tip = Some(record.offset());
        }
        if let Some(open) = &mut self.open {
            open.observe(record, &record.body());
        }
        if self.saved.as_ref().is_none_or(|(checkpoint, _)| record.offset() > checkpoint.offset) {
            self.unsaved_bytes += record.line().len() as u64 + 1;
        }
        self.reached = record.offset();
    }
}
