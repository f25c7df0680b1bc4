//! Finding the session that holds the start of a Codex conversation.

use journal_core::SessionId;
use journal_fs::{Reader, Store};

use crate::error::Result;
use crate::export::lines::Export;
use crate::input::opening::Opening;
use crate::session::compare::{Prefix, base_lines};
use crate::session::notes::Notes;

/// The session, other than `own`, that has the lines from which a rollout with this `opening` goes
/// on, and those lines. It looks under the names that an archive gives, and then among all sessions
/// for the tool's id.
pub(crate) fn find(
    store: &Store,
    opening: &Opening,
    own: &SessionId,
) -> Result<Option<(Export, Prefix)>> {
    let (Some(base), ids) = (&opening.heading.base, opening.base_holders()) else {
        return Ok(None);
    };
    let look_in = |reader: Reader| {
        let holder = (reader.id() != own).then(|| Export::new(&reader))?.ok()?;
        let kept = base_lines(&holder.sources, &holder.view, base).ok()??;
        Some((holder, kept))
    };
    if let Some(found) = ids.iter().find_map(|id| look_in(store.reader(id).ok()?)) {
        return Ok(Some(found));
    }
    Ok(store.sessions()?.into_iter().find_map(|session| {
        let reader = store.reader(session).ok()?;
        let id = Notes::of(&reader).id?;
        ids.iter().any(|it| it.as_str() == id).then(|| look_in(reader))?
    }))
}
