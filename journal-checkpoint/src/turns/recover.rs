//! Finding and ending what an interruption left open.

use journal_core::{Body, Interrupted, Keep, Offset};
use journal_fs::{Journal, Reader};

use super::Tracker;
use crate::{Error, Result};

/// What is open in a journal, on any branch. It reads back to the newest checkpoint or savepoint.
///
/// # Errors
///
/// If the session is absent, or that part of it is damaged or can't be read.
pub fn interrupted(reader: &Reader) -> Result<Interrupted> {
    Ok(Tracker::at_end_of(&reader.current()?)?.open.interrupted())
}

/// Ends all that is open by appending one batch of events, and returns what that was. Afterwards
/// the transcript is valid for a model API, and a checkpoint can be written. It leaves alone the
/// work of any other open of the session in this process.
///
/// A call gets a result that says "outcome unknown", never a failure: the tool may have run. If its
/// approval was never given, the outcome is `not_run`. An approval is decided as `canceled`, a
/// reserve is released, and a turn is canceled.
///
/// # Errors
///
/// If the records since the newest checkpoint are damaged or can't be read, or the append fails.
pub fn close_interrupted(journal: &Journal) -> Result<Interrupted> {
    close_interrupted_keeping(journal, &Keep::Nothing)
}

/// Like [`close_interrupted`], but leaves open what `keep` names, such as the turns that wait for an
/// approval. It returns only what it ended.
pub fn close_interrupted_keeping(journal: &Journal, keep: &Keep) -> Result<Interrupted> {
    close(journal, Tracker::at_end_of(&journal.latest()?)?, keep)
}

/// Like [`close_interrupted_keeping`], for a caller who has kept track of what is open.
pub(crate) fn close(journal: &Journal, mut tracker: Tracker, keep: &Keep) -> Result<Interrupted> {
    let mut closed = Interrupted::default();
    journal.append_checked(|now| {
        tracker.catch_up(now)?;
        closed = tracker.open.to_close(keep, |offset| journal.appended_by_other_handle(offset));
        let events = closed.closing_events("interrupted").into_iter();
        Ok::<_, Error>(events.map(|event| event.session(journal.id())))
    })?;
    Ok(closed)
}

/// Appends the decision on the request for approval at `request`, and returns its offset. Of two
/// callers who decide at once, one is refused.
///
/// # Errors
///
/// `already_decided` if the request no longer waits: it was decided or undone, or its turn ended.
/// `no_such_request` if that record is no request.
pub fn decide(journal: &Journal, request: Offset, decision: &str) -> Result<Offset> {
    append_decision(journal, Tracker::at_end_of(&journal.latest()?)?, request, decision)
}

/// Like [`decide`], for a caller who has kept track of what is open.
pub(crate) fn append_decision(
    journal: &Journal,
    mut tracker: Tracker,
    request: Offset,
    decision: &str,
) -> Result<Offset> {
    let appended = journal.append_checked(|now| {
        tracker.catch_up(now)?;
        if let Some(open) =
            tracker.open.interrupted().approvals.iter().find(|it| it.offset == request)
        {
            return Ok([open.decided(decision).session(journal.id())]);
        }
        let record = now.get(request)?;
        Err(match record.as_ref().map(|record| record.body()) {
            Some(Body::ApprovalRequested { .. }) => Error::AlreadyDecided(request),
            _ => Error::NoSuchRequest(request),
        })
    })?;
    Ok(appended.last())
}
