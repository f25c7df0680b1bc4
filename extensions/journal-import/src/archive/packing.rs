//! Packing the archived sessions that have been idle for a day.

use journal_core::{SessionId, now_micros};
use journal_fs::{Depth, Draft, Error, Reader, View};

use super::settings::Settings;

const IDLE_MICROS: i64 = 24 * 60 * 60 * 1_000_000;

/// The time of a session's last event, if it has records that could be packed.
pub(super) fn last_unpacked_event(session: &Reader) -> Option<i64> {
    let can_pack = session.has_plain_records().ok()? && session.meta().ok()?.chained();
    can_pack.then(|| session.last_activity())?
}

pub(super) fn is_idle(last_event: i64) -> bool {
    now_micros().saturating_sub(last_event) >= IDLE_MICROS
}

/// Checks a session to `depth` and packs it, if it is idle. If the session is still to be packed, because
/// it is in use, this returns the time of its last event.
pub(super) fn pack_if_idle(
    settings: &Settings,
    session: &SessionId,
    depth: Depth,
) -> Result<Option<i64>, Error> {
    let store = &settings.store;
    let reader = store.reader(session)?;
    let last_event = last_unpacked_event(&reader);
    if !last_event.is_some_and(is_idle) {
        return Ok(last_event);
    }
    (settings.before_packing)(&reader, &reader.survey(Depth::Glance)?);
    match store.pack_checked_to(session, depth) {
        Err(Error::Locked { .. }) => Ok(last_event),
        packed => packed.map(|_| None),
    }
}

/// Packs a closed draft that has the records of `view`, if it is idle. After a failure the draft can still
/// be published, unpacked.
pub(super) fn pack_draft_if_idle(settings: &Settings, draft: &Draft, view: &View) {
    if last_unpacked_event(draft).is_some_and(is_idle) {
        (settings.before_packing)(draft, view);
        let _ = draft.pack();
    }
}
