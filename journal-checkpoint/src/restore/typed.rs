//! Restoring the state of a [`Fold`].

use journal_core::{Fold, Offset};
use journal_fs::Reader;

use super::replay::{Replay, Restored};
use super::select::{Selector, Start};
use crate::folds::{DynFold, WithState};
use crate::history::Tail;
use crate::{Result, folds};

/// Gets a fold's state back, whatever has happened to its snapshots. It starts from the newest
/// checkpoint or savepoint that is good, or from the beginning, and reports which ones it skipped and
/// what a crash left open. It changes no file.
///
/// To go on working with the state, use [`Projection::resume`](crate::Projection::resume).
///
/// # Errors
///
/// If the session is absent, or the records that the fold needs are damaged, pruned or unreadable.
/// `fold_failed` if the fold refuses one, and `invalid_rewind` if a rewind has no valid target.
pub fn resume<F: Fold>(reader: &Reader, fold: &F) -> Result<Restored<F::State>> {
    run(reader, fold, Start::NewestGood, Offset::MAX)
}

/// The strict form of [`resume`]: it starts from the fold's newest checkpoint and no other.
///
/// # Errors
///
/// As for `resume`, and also if there is no checkpoint, or the newest one fails a check.
pub fn restore<F: Fold>(reader: &Reader, fold: &F) -> Result<Restored<F::State>> {
    run(reader, fold, Start::Newest, Offset::MAX)
}

/// Like [`restore`], from the checkpoint or savepoint at `offset`, on to the end of the journal.
pub fn restore_checkpoint<F: Fold>(
    reader: &Reader,
    fold: &F,
    offset: Offset,
) -> Result<Restored<F::State>> {
    run(reader, fold, Start::At(offset), Offset::MAX)
}

/// Folds every record, using no checkpoint. It fails as [`resume`] does.
pub fn fold_all<F: Fold>(reader: &Reader, fold: &F) -> Result<Restored<F::State>> {
    run(reader, fold, Start::Beginning, Offset::MAX)
}

/// The state as of `offset`. It starts from the newest checkpoint that reaches no further and still
/// has its snapshot, or else from the beginning.
///
/// # Errors
///
/// As for [`resume`], and also if that checkpoint fails a check.
pub fn fold_to<F: Fold>(reader: &Reader, fold: &F, offset: Offset) -> Result<Restored<F::State>> {
    run(reader, fold, Start::NewestIfAny, offset)
}

/// Like [`resume`], for a fold that is chosen at run time. The state is left in `fold`.
pub fn resume_dyn(reader: &Reader, fold: &mut dyn DynFold) -> Result<Restored<()>> {
    Ok(replay(reader, fold, Start::NewestGood, Offset::MAX)?.finish(()))
}

fn run<F: Fold>(reader: &Reader, fold: &F, start: Start, to: Offset) -> Result<Restored<F::State>> {
    let mut fold = WithState::<F, &F>::new(fold);
    Ok(replay(reader, &mut fold, start, to)?.finish(fold.state))
}

/// Folds the journal from `start` up to `to` or the end.
fn replay(reader: &Reader, fold: &mut dyn DynFold, start: Start, to: Offset) -> Result<Replay> {
    let (selector, mut tail) =
        (Selector::for_fold(reader, fold), Tail::as_of(reader.current()?, to));
    let replay = Replay::run(fold, &selector, &mut tail, start, start == Start::NewestGood)?;
    folds::rules(&selector.name).warn("restore", reader.id(), replay.tip);
    Ok(replay)
}
