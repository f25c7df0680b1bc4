//! Finding where a journal on a backend ends, and what state it is in.
//!
//! A backend stores whole commits only, so nothing there is ever torn. The session's row takes the place of
//! `HEAD`: a line that is missing up to its offset, or a last line with another hash, is damage.

use std::sync::Arc;

use journal_core::Offset;

use super::forward::Records;
use super::rows::{MAX_PAGE_BYTES, RecentLines, Source};
use super::scan::{Notes, Verdict};
use super::survey::Depth;
use super::view::View;
use crate::backend::{Backend, Span, Stored};
use crate::error::{Error, Result};
use crate::position::Position;
use crate::seal::ChainMode;
use crate::session_dir::{META, SessionDir};
use crate::{Flaw, Meta};

const GLANCE_BYTES: u64 = 16 << 10;
const TAIL_BYTES: u64 = 256 << 10;

/// The view that the session's row gives, before any line has been checked.
pub(crate) fn unchecked_view(
    session: &Arc<SessionDir>,
    backend: &Arc<dyn Backend>,
    stored: &Stored,
) -> Result<View> {
    let damage = |flaw| Error::from(session.damage(Offset::FIRST, session.join(META), flaw));
    let meta = Meta::parse(&stored.meta).ok_or_else(|| damage(Flaw::MetaUnreadable))?;
    let mode = match (meta.chained(), &session.seal) {
        (false, _) if stored.hash.is_some() => return Err(damage(Flaw::FlagRemoved)),
        (false, _) => ChainMode::Plain,
        (true, Some(seal)) => ChainMode::Chained(seal.clone()),
        (true, None) => return Err(Error::ChainRequired(session.id.clone())),
    };
    let (backend, incarnation, created) = (backend.clone(), stored.incarnation, meta.created_at());
    Ok(View {
        session: session.clone(),
        created,
        first_segment: 1,
        first_offset: if mode.is_chained() { Offset::FIRST } else { stored.first },
        mode,
        end: Position { offset: stored.last, hash: stored.hash, ..Position::jump(1, 0) },
        verdict: Verdict::Ok,
        source: Some(Source { backend, incarnation, meta, recent: Arc::default() }),
    })
}

/// Surveys the session or, if that is replaced meanwhile, its replacement.
pub(crate) fn survey_rows(
    session: &Arc<SessionDir>,
    backend: &Arc<dyn Backend>,
    depth: Depth,
) -> Result<(View, Notes)> {
    let max_bytes = if depth == Depth::Glance { GLANCE_BYTES } else { TAIL_BYTES };
    loop {
        let span = Span { offsets: Offset::FIRST..=Offset::MAX, from_end: true, max_bytes };
        let page = backend.read(session.which(), Some(span))?.ok_or_else(|| session.not_found())?;
        let view = unchecked_view(session, backend, &page.session)?;
        let start = if depth == Depth::Whole { Offset::FIRST } else { *page.offsets.start() };
        let from_tail = check(with_recent(&view, RecentLines::of(&page)), view.before(start));
        let checked = match from_tail {
            // Only a scan from the beginning can name the first bad offset.
            Ok((found, _)) if found.damage().is_some() => {
                check(view.clone(), view.before(Offset::FIRST))
            }
            // The view keeps no lines, so that reading it shows what has become of them since.
            sound => sound.map(|(_, notes)| (view, notes)),
        };
        if !matches!(checked, Err(Error::Replaced { .. })) {
            return checked;
        }
    }
}

/// The session of `known` as it stands now. It takes one call of the backend, and has the new lines with it.
pub(crate) fn refresh_rows(known: &View, source: &Source) -> Result<View> {
    let (session, after) = (&known.session, known.end.offset);
    let span =
        Span { offsets: after.next()..=Offset::MAX, from_end: false, max_bytes: MAX_PAGE_BYTES };
    let page = source.backend.read(session.which(), Some(span))?;
    let page = page.filter(|page| page.session.incarnation == source.incarnation);
    let page = page.ok_or_else(|| session.why_gone(known.created))?;
    let view = unchecked_view(session, &source.backend, &page.session)?;
    if view.end.offset <= after {
        return Ok(view);
    }
    let start = if after == Offset::ZERO { view.before(Offset::FIRST) } else { known.end };
    match check(with_recent(&view, RecentLines::of(&page)), start)? {
        (found, _) if found.damage().is_some() => Ok(check(view, start)?.0),
        (sound, _) => Ok(sound),
    }
}

fn with_recent(view: &View, recent: Arc<RecentLines>) -> View {
    View { source: view.source.clone().map(|source| Source { recent, ..source }), ..view.clone() }
}

/// Checks the records after `start`. If one is bad, the view ends before it.
fn check(view: View, start: Position) -> Result<(View, Notes)> {
    let (mut notes, mut end) = (Notes::default(), start);
    let checked = Records::after(view.clone(), start).visit::<Error>(|line| {
        if !view.mode.is_chained() && line.offset() == view.first_offset && line.has_chain_keys() {
            return Err(view
                .session
                .damage(Offset::FIRST, view.session.join(META), Flaw::FlagRemoved)
                .into());
        }
        notes.note(line);
        notes.note_blobs(line, &view.mode);
        (end.offset, end.hash) = (line.offset(), line.hash().filter(|_| view.mode.is_chained()));
        Ok(())
    });
    match checked {
        Err(Error::Damaged(damage)) => {
            Ok((View { end, verdict: Verdict::Damaged(damage), ..view }, notes))
        }
        checked => checked.map(|()| (view, notes)),
    }
}
