//! Packing the archived sessions that have been idle for a day.

use std::collections::HashMap;

use journal_core::{SessionId, now_micros};
use journal_fs::{Depth, Draft, Error, Reader, Store};

const IDLE_MICROS: i64 = 24 * 60 * 60 * 1_000_000;

/// The sessions that are not packed yet, and the times of their last events.
pub(super) type Unpacked = HashMap<SessionId, i64>;

/// The time of a session's last event, if it has records that could be packed.
pub(super) fn last_unpacked_event(session: &Reader) -> Option<i64> {
    let can_pack = session.has_plain_records().ok()? && session.meta().ok()?.chained();
    can_pack.then(|| session.last_activity())?
}

pub(super) fn is_idle(last_event: i64) -> bool {
    now_micros().saturating_sub(last_event) >= IDLE_MICROS
}

/// Packs the sessions that are idle.
#[derive(Clone, Copy, Debug)]
pub(super) struct Packer {
    /// It is called with each of them first.
    pub prepare: fn(&Reader),
}

impl Packer {
    /// Checks the session to `depth` first. Returns the time of its last event if it is still to be packed.
    pub fn pack_if_idle(
        self,
        store: &Store,
        session: &SessionId,
        depth: Depth,
    ) -> Result<Option<i64>, Error> {
        let reader = store.reader(session)?;
        let Some(last_event) = last_unpacked_event(&reader) else { return Ok(None) };
        if !is_idle(last_event) {
            return Ok(Some(last_event));
        }
        (self.prepare)(&reader);
        match store.pack_checked_to(session, depth) {
            Err(Error::Locked { .. }) => Ok(Some(last_event)),
            packed => packed.map(|_| None),
        }
    }

    /// After a failure the draft is as good as it was, and is not packed.
    pub fn pack_draft_if_idle(self, draft: &Draft) {
        if last_unpacked_event(draft).is_some_and(is_idle) {
            let _ = draft.pack(self.prepare);
        }
    }
}
