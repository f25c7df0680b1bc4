//! Removing archived sessions so that they stay removed.

use journal_core::SessionId;
use journal_fs::{Reader, Removal, Result, Store, quarantined_from};

use super::cache::ArchiveCache;
use crate::session::Notes;

/// Removes a session as [`Store::remove`] does. If an archive would bring it back, its name is first
/// [noted as removed](Store::set_removed). The second value says whether it was.
///
/// # Errors
///
/// As `Store::remove`. A session that stays is not noted.
pub fn remove(store: &Store, id: impl AsRef<str>) -> Result<(Removal, bool)> {
    let id = store.reader(id)?.id().clone();
    let (removal, noted) = remove_with(store, std::slice::from_ref(&id), || store.remove(&id))?;
    Ok((removal, !noted.is_empty()))
}

/// Like [`remove`], for a caller whose own `remove` deletes some or all of `sessions`. Returns its result, and
/// the sessions that are gone and noted as removed.
///
/// # Errors
///
/// The error of `remove`, or a failure to keep the notes.
pub fn remove_with<T>(
    store: &Store,
    sessions: &[SessionId],
    remove: impl FnOnce() -> Result<T>,
) -> Result<(T, Vec<SessionId>)> {
    // Each session, and whether its name had the note before.
    let mut archived = Vec::new();
    let note_and_remove = || {
        for id in sessions {
            let session = store.reader(id)?;
            if is_archived(&session) {
                archived.push((session, store.is_removed(id)?));
                store.set_removed(id, true)?;
            }
        }
        remove()
    };
    let (result, mut noted) = (note_and_remove(), Vec::new());
    for (session, was_noted) in archived {
        if !session.exists()? {
            noted.push(session.id().clone());
        } else if !was_noted {
            store.set_removed(session.id(), false)?;
        }
    }
    Ok((result?, noted))
}

/// Whether a session has a name under which an archive keeps its transcript, here or on the machine that it
/// was pulled from. A fork doesn't.
fn is_archived(session: &Reader) -> bool {
    let has_tools_name = |tool_id: String| {
        let rest = session.id().as_str().strip_prefix(&tool_id);
        let is_numbered =
            |rest: &str| rest.strip_prefix('.').is_some_and(|it| it.parse::<u64>().is_ok());
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(".agent-") || is_numbered(rest))
    };
    quarantined_from(session.id()).is_none()
        && (!ArchiveCache::of(session).files.is_empty()
            || Notes::of(session).id.is_some_and(has_tools_name))
}
