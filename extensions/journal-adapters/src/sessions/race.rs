//! Writing to a session in a database, where the first to commit wins and the loser builds its write again.

use journal_core::{ErrorKind, Offset};
use journal_fs::{Journal, Options, Store, View};

use super::session::{Session, State};
use crate::error::{Error, Result};

/// Runs `write` in one transaction. It goes on from the cached state without asking whether that is the
/// newest, so a warm write takes one round trip. If the session has moved on, `write` runs once more.
/// After that, every way of losing a race is `journal_locked`.
pub fn write<S: State, T>(
    store: &Store,
    session: &mut Session<S>,
    options: impl Fn() -> Options,
    host: &S::Host,
    mut write: impl FnMut(&mut Session<S>, &Journal) -> Result<T>,
) -> Result<T> {
    let mut attempt = |session: &mut Session<S>, known: Option<&View>| {
        let transaction = store.begin(session.reader().id(), known, options())?;
        let start = transaction.latest()?;
        let result = session.write(host, &transaction, &mut write, |summary| {
            summary.map(|summary| transaction.set_summary(summary)).transpose()?;
            transaction.commit()
        });
        result.map_err(|error| match is_due_to_rival(&error, &start) {
            true => journal_fs::Error::Overtaken(transaction.id().clone()).into(),
            false => error,
        })
    };
    // Without a chain, only the records themselves show that a cached state is of this copy.
    if session.cursor.view().is_some_and(|view| view.head().is_none()) {
        session.catch_up(host, None)?;
    }
    let Some(known) = session.cursor.view().cloned() else { return attempt(session, None) };
    let result: Result<T> = attempt(session, Some(&known));
    match &result {
        // A failure of the system may have come after the commit, so that write is never built anew.
        Err(error) if error.kind() != ErrorKind::System => {
            session.catch_up(host, None)?;
            let end_of = |view: &View| (view.last_offset(), view.head());
            match session.cursor.view().cloned() {
                Some(now) if end_of(&now) == end_of(&known) && error.code() != "journal_locked" => {
                    result
                }
                now => attempt(session, now.as_ref()),
            }
        }
        _ => result,
    }
}

/// Whether a write failed because someone has replaced or removed the session that it started from.
///
/// A write can notice that before its commit, since the old version takes its records and blobs along, and
/// also the draft of any other replacement.
fn is_due_to_rival(error: &Error, start: &View) -> bool {
    if matches!(error.kind(), ErrorKind::System | ErrorKind::Locked) {
        return false;
    }
    // An empty session may be one that the commit was to create, so its absence shows nothing.
    let is_gone = || {
        start.last_offset() > Offset::ZERO
            && start.refresh().is_err_and(|it| it.kind() == ErrorKind::NotFound)
    };
    matches!(error.code(), "session_replaced" | "session_not_found") || is_gone()
}
