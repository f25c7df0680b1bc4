//! Checkpoints for a caller who has no [`Projection`](crate::Projection).

use journal_core::{Checkpoint, Fold, Offset, Reason};
use journal_fs::Journal;

use super::commit::{Kind, restorable_snapshot, stop_writer_on_damage};
use super::due::Due;
use super::request::{Content, Known, Request, Wanted};
use crate::{Error, Result};

/// Checkpoints a state that the caller folded. `tip` is the last record that the state has taken
/// in; naming it keeps a stale state from passing for a newer one. A
/// [`Projection`](crate::Projection) keeps track of that for you.
///
/// It reads back to the newest checkpoint, or to `tip` if that is further.
///
/// # Errors
///
/// As for [`Checkpointer::checkpoint`].
pub fn checkpoint<F: Fold>(
    journal: &Journal,
    fold: &F,
    state: &F::State,
    tip: Offset,
    reason: Reason,
) -> Result<Checkpoint> {
    let wanted = Wanted { kind: Kind::Checkpoint, branch: fold.branch(), reason };
    Checkpointer::new(journal).request(wanted, |request| {
        request.check_tip(tip, |record| fold.accepts(record))?;
        if !fold.sees_undone() {
            request.check_live(tip)?;
        }
        request.write_given(tip, || Ok((fold.id(), restorable_snapshot(fold, state)?)))
    })
}

/// Marks a place between turns without storing any state. `tip` defaults to the branch's own.
///
/// # Errors
///
/// As for [`Checkpointer::checkpoint`].
pub fn checkpoint_tip_only(
    journal: &Journal,
    branch: &str,
    tip: Option<Offset>,
    reason: Reason,
) -> Result<Checkpoint> {
    Checkpointer::new(journal).checkpoint(branch, Content::TipOnly { tip }, reason)
}

/// Writes checkpoints and savepoints on request: of the built-in folds, of other programs' states,
/// and tip-only. It keeps the journal open until that is [closed](Journal::close).
///
/// Keep one for as long as the journal is open. It remembers what it has read, so that a request
/// costs what was appended since the last, whatever the branch and whether or not one is due. It
/// holds a few records for each branch, and at most 64 MiB of states between requests.
#[derive(Debug)]
pub struct Checkpointer {
    journal: Journal,
    /// `None` before the first request, and after the journal has failed.
    known: Option<Known>,
}

impl Checkpointer {
    /// Makes one for `journal`. It reads nothing yet.
    pub fn new(journal: &Journal) -> Self {
        Self { journal: journal.dependent(), known: None }
    }

    /// Stores the snapshot, if there is one, and appends a checkpoint. Both are durable on return.
    ///
    /// # Errors
    ///
    /// `unknown_fold`; `no_tip` or `invalid_tip`; `mid_turn` or `mid_reserve` if something is open;
    /// and `unrestorable_snapshot` if the state would not come back. Nothing is appended then. If
    /// the records since the last checkpoint are found damaged, the writer stops.
    pub fn checkpoint(
        &mut self,
        branch: &str,
        content: Content<'_>,
        reason: Reason,
    ) -> Result<Checkpoint> {
        self.write(Wanted { kind: Kind::Checkpoint, branch, reason }, content)
    }

    /// Like [`checkpoint`](Self::checkpoint), but it may be written anywhere: in the middle of a turn,
    /// or in a log that has no turns.
    pub fn savepoint(
        &mut self,
        branch: &str,
        content: Content<'_>,
        reason: Reason,
    ) -> Result<Checkpoint> {
        self.write(Wanted { kind: Kind::Savepoint, branch, reason }, content)
    }

    /// Like [`checkpoint`](Self::checkpoint), if one is [due](Due). A tip-only checkpoint is put
    /// off by any checkpoint on its branch.
    ///
    /// # Errors
    ///
    /// `unknown_fold` or `invalid_tip`, whether or not one is due, and the journal's own errors.
    pub fn checkpoint_if_due(
        &mut self,
        branch: &str,
        content: Content<'_>,
        reason: Reason,
    ) -> Result<Due> {
        self.write_if_due(Wanted { kind: Kind::Checkpoint, branch, reason }, content)
    }

    /// Like [`savepoint`](Self::savepoint), if one is [due](Due). It fails as
    /// [`checkpoint_if_due`](Self::checkpoint_if_due) does.
    pub fn savepoint_if_due(
        &mut self,
        branch: &str,
        content: Content<'_>,
        reason: Reason,
    ) -> Result<Due> {
        self.write_if_due(Wanted { kind: Kind::Savepoint, branch, reason }, content)
    }

    fn write(&mut self, wanted: Wanted<'_>, content: Content<'_>) -> Result<Checkpoint> {
        self.request(wanted, |request| {
            let fold = request.check(content)?;
            request.write(content, fold)
        })
    }

    fn write_if_due(&mut self, wanted: Wanted<'_>, content: Content<'_>) -> Result<Due> {
        self.request(wanted, |request| {
            let fold = request.check(content)?;
            if !request.is_due(fold.as_ref())? {
                return Ok(Due::NotYet);
            }
            Due::of(request.write(content, fold))
        })
    }

    /// Takes in the records that were appended since the last request, and then does `work`.
    fn request<T>(
        &mut self,
        wanted: Wanted<'_>,
        work: impl FnOnce(&mut Request<'_>) -> Result<T>,
    ) -> Result<T> {
        let view = self.journal.latest()?;
        let known = self.known.get_or_insert_with(|| Known::at_end_of(&view));
        let request = Request::begin(&self.journal, view, wanted, known);
        let result = request.and_then(|mut request| work(&mut request));
        if let Err(Error::Journal(_)) = result {
            // A read that failed may have left the index short of records.
            self.known = None;
        }
        stop_writer_on_damage(&self.journal, result)
    }
}
