//! Finding the session that holds the start of a Codex conversation.

use journal_core::SessionId;
use journal_fs::{Reader, Store};
use journal_transcript::Heading;

use super::compare::{Prefix, base_lines};
use super::notes::Notes;
use super::stored::StoredSession;
use crate::error::Result;
use crate::tools::session_names;

/// Finds the lines from which a rollout with this `heading` goes on, in any session but `own`. It looks
/// first under the names that an archive gives, and then for the tool's id among all sessions.
pub(crate) fn find(
    store: &Store,
    heading: &Heading,
    own: &SessionId,
) -> Result<Option<(StoredSession, Prefix)>> {
    let Some(base) = &heading.base else { return Ok(None) };
    let look_in = |reader: Reader| {
        let holder = (reader.id() != own).then(|| StoredSession::read(&reader))?.ok()?;
        let kept = base_lines(&holder.sources, &holder.view, base).ok()??;
        Some((holder, kept))
    };
    let ids = session_names::base_holders(heading);
    if let Some(found) = ids.iter().find_map(|id| look_in(store.reader(id).ok()?)) {
        return Ok(Some(found));
    }
    Ok(store.sessions()?.into_iter().find_map(|session| {
        let reader = store.reader(session).ok()?;
        let id = Notes::of(&reader).id?;
        ids.iter().any(|it| it.as_str() == id).then(|| look_in(reader))?
    }))
}
