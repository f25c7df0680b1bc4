//! Finding the sessions that have been idle for long, and removing them unless they have been written since.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use journal_core::SessionId;

use super::listed_session::{ListedSession, Stamp};
use super::subagents::Subagents;
use crate::backend::{Removing, Verdict};
use crate::read::is_event;
use crate::threads::{SESSIONS_PER_THREAD, map_on_all_cores};
use crate::{Depth, Error, Meta, Reader, Removal, Result, Store, write};

/// An earlier `ts` than this one, in 2001, comes from a clock that tells no date, such as a test's.
const FIRST_DATE: i64 = 1_000_000_000_000_000;

/// What tells when a session was last active.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dating {
    /// The newest `ts` of its events. If its last event has no date, or the session is damaged, its
    /// [last write](Reader::last_write) counts too.
    Events,
    /// Both the newest `ts` of its events and its last write.
    EventsAndWrites,
    /// Nothing: the session is never idle.
    Exempt,
}

/// A session and its subagents, which were all idle when [`Store::idle_families`] looked at them.
#[derive(Debug)]
pub struct IdleFamily {
    store: Store,
    members: Vec<(Reader, Stamp)>,
}

/// The times that divide idle from active, in microseconds since the Unix epoch.
#[derive(Clone, Copy)]
struct Clock {
    now: i64,
    idle_before: i64,
}

impl Clock {
    fn new(idle: Duration) -> Self {
        let micros = |time: Duration| i64::try_from(time.as_micros()).unwrap_or(i64::MAX);
        let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, micros);
        Self { now, idle_before: now.saturating_sub(micros(idle)) }
    }

    /// An event's time, if the event can have happened then.
    fn date(self, ts: Option<i64>) -> Option<i64> {
        ts.filter(|ts| (FIRST_DATE..=self.now).contains(ts))
    }

    fn is_idle(self, time: Option<i64>) -> bool {
        time.is_some_and(|time| time <= self.idle_before)
    }

    /// Rules out most active sessions, by their last lines alone.
    fn may_be_idle(self, session: &ListedSession) -> bool {
        let time = self.date(session.last_event_at()).or_else(|| session.last_write());
        time.is_none() || self.is_idle(time)
    }

    /// The session as it is now, if it is idle.
    fn stamp_if_idle(self, session: &ListedSession, dating: Dating) -> Result<Option<Stamp>> {
        // The stamp comes first, so that it fits no write that the dates below have missed.
        let stamp = session.stamp()?;
        let is_unwritten = || self.is_idle(session.last_write());
        let is_idle = dating != Dating::Exempt
            && !session.is_locked()?
            && (dating == Dating::Events || is_unwritten())
            && self.events_are_idle(&session.reader, is_unwritten)?;
        Ok(is_idle.then_some(stamp))
    }

    /// Looks at every event, since an import or a copy may have appended old events after recent ones.
    fn events_are_idle(self, reader: &Reader, is_unwritten: impl Fn() -> bool) -> Result<bool> {
        let scan = || {
            let mut ends_with_date = None;
            for record in reader.survey(Depth::Glance)?.intact()?.backward() {
                let record = record?;
                if is_event(&record) {
                    let date = self.date(record.ts());
                    if date.is_some() && !self.is_idle(date) {
                        return Ok(false);
                    }
                    ends_with_date.get_or_insert(date.is_some());
                }
            }
            Ok(ends_with_date == Some(true) || is_unwritten())
        };
        match scan() {
            Err(Error::Damaged(_)) => Ok(is_unwritten()),
            verdict => verdict,
        }
    }
}

impl Store {
    /// The families in which no session has been active for `idle`, and none is locked. A family is a session
    /// with its subagents at any depth, and with any other parents that those have. `prefix` is what the ids of
    /// the sessions at its top must start with.
    ///
    /// Each family is examined when the iterator reaches it. Of an active session, only `meta.json` and the last
    /// lines are read, and a backend gives those of all sessions in one call. `dating` is asked about the other
    /// sessions, with their `meta.json` if that can be read.
    ///
    /// # Errors
    ///
    /// If the store can't be listed. An item is an error if one of a family's sessions can't be read.
    pub fn idle_families(
        &self,
        idle: Duration,
        prefix: &str,
        dating: impl Fn(&Reader, Option<&Meta>) -> Result<Dating>,
    ) -> Result<impl Iterator<Item = Result<IdleFamily>>> {
        let (clock, store, sessions) = (Clock::new(idle), self.clone(), self.all_sessions()?);
        let subagents = Subagents::among(&sessions);
        let find = |id: &SessionId| sessions.binary_search_by(|it| it.reader.id().cmp(id)).ok();
        let is_named = |id: &SessionId| id.as_str().starts_with(prefix);
        let mut families = subagents.families(sessions.iter().map(|session| session.reader.id()));
        families.retain(|family| {
            family.iter().any(is_named)
                && family.iter().all(|id| is_named(id) || subagents.has_parent(id))
        });
        let candidates = map_on_all_cores(&families, SESSIONS_PER_THREAD, |family| {
            let may_be_idle = |id| find(id).filter(|&index| clock.may_be_idle(&sessions[index]));
            family.iter().map(may_be_idle).collect::<Option<Vec<_>>>()
        });

        let examine = move |family: Vec<usize>| {
            let mut members = Vec::new();
            for session in family.into_iter().map(|index| &sessions[index]) {
                let dating = dating(&session.reader, session.meta().as_ref())?;
                let Some(stamp) = clock.stamp_if_idle(session, dating)? else { return Ok(None) };
                members.push((session.reader.clone(), stamp));
            }
            Ok(Some(IdleFamily { store: store.clone(), members }))
        };
        let examined = candidates.into_iter().flatten().map(examine);
        Ok(examined.filter_map(|family| unless_overtaken(family).transpose()))
    }
}

impl IdleFamily {
    /// The ids of its sessions. A parent comes before its subagents.
    pub fn sessions(&self) -> impl Iterator<Item = &SessionId> {
        self.members.iter().map(|(reader, _)| reader.id())
    }

    /// Deletes the sessions, and tells `removed` of each. It deletes none if one of them is locked, or has been
    /// written since it was found idle. It never waits for a lock.
    ///
    /// On a backend they go in one step. In a directory the subagents go first, so a crash leaves none without
    /// its parent.
    ///
    /// # Errors
    ///
    /// If the disk or the backend fails.
    pub fn remove(self, mut removed: impl FnMut(&SessionId, Removal)) -> Result<()> {
        let Some(backend) = self.store.backend() else {
            let dirs = Vec::from_iter(self.members.iter().map(|(reader, _)| &reader.session));
            let is_unchanged = |index: usize| {
                let (reader, stamp) = &self.members[index];
                Ok(Stamp::of_files(reader)? == *stamp)
            };
            let removal = write::remove_together(self.store.root(), &dirs, is_unchanged, removed);
            return unless_overtaken(removal.map(Some)).map(drop);
        };
        let fences = self.members.iter().filter_map(|(reader, stamp)| match stamp {
            Stamp::Head(fence) => Some((reader.id(), *fence)),
            Stamp::Files { .. } => None,
        });
        if backend.remove(Removing::Unchanged(&Vec::from_iter(fences)))? == Verdict::Done {
            self.sessions().for_each(|id| removed(id, Removal::Deleted));
        }
        Ok(())
    }
}

/// It is no failure that someone else is writing a session, or has replaced or removed it.
fn unless_overtaken<T>(result: Result<Option<T>>) -> Result<Option<T>> {
    match result {
        Err(Error::Locked { .. } | Error::Replaced { .. } | Error::SessionNotFound { .. }) => {
            Ok(None)
        }
        result => result,
    }
}
