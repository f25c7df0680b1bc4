//! Learning from a session that secrets were taken out of it.

use journal_fs::{Reader, Store};
use journal_transcript::{Protection, Sources};

use super::remains::Remains;

/// Sessions may name each other as parents, so a walk up through them needs an end.
const MAX_ANCESTORS: usize = 64;

/// What a session's `meta.json` says. If that is damaged, it is what its remaining records say.
pub(crate) fn of(session: &Reader) -> Protection {
    if let Ok(meta) = session.meta() {
        return Protection::of(meta.json());
    }
    let mut sources = Sources::default();
    for record in Remains::of(session).intact().into_iter().flatten().map_while(Result::ok) {
        sources.observe(&record);
    }
    sources.protection
}

/// `session`, its parent, that one's parent, and so on.
pub(crate) fn lineage(store: &Store, session: Reader) -> impl Iterator<Item = Reader> {
    let parent = |child: &Reader| store.reader(child.meta().ok()?.parents().pop()?.session_id).ok();
    std::iter::successors(Some(session), parent).take(1 + MAX_ANCESTORS)
}

/// Whether secrets are masked in `session` or in a session that it comes from. A subagent is told what its parent
/// knows, and a fork starts with its parent's lines.
pub(crate) fn is_masked(store: &Store, session: Reader) -> bool {
    lineage(store, session).any(|it| it.meta().is_ok_and(|it| Protection::of(it.json()).is_masked))
}
