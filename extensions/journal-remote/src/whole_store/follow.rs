//! Keeping a whole store pushed.
//!
//! A round looks at the dates of the sessions' files, and pushes those that have changed. Now and then it lists the
//! remote and takes a closer look at every session, as a single push of the store does.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use journal_core::{Offset, SessionId};
use journal_fs::Store;
use journal_fs::threads::{SESSIONS_PER_THREAD, map_on_all_cores};

use super::outcome::{OnSession, Outcome};
use super::push::{PushOutcome, Pushes};
use crate::error::{Error, Result};
use crate::follow::{WRITER_WAIT, pause, repeat};
use crate::one_session::PushOptions;
use crate::outcome::{Pushed, Tally, Traffic};
use crate::sink::{Sink, Warning};
use crate::storage::Shared;

/// How often the remote is listed. That notices an emptied bucket, and tries the sessions again that have failed.
const LISTING_INTERVAL: Duration = Duration::from_secs(10 * 60);
/// Looking for changes gets one part in this many of the time.
const LOOK_SPACING: u32 = 20;

/// What changes when a session is appended to or replaced, and is quick to read.
type Stamp = (Option<SystemTime>, Option<Offset>, Option<i64>);

/// How a session's last push went.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// It has been up to date since the call began.
    Unchanged,
    Changed,
    LeftOut,
    /// It failed with the error of this name.
    Failed(&'static str),
}

struct Follower<'a, 'o> {
    remote: Shared<'a>,
    store: &'a Store,
    options: PushOptions,
    on_session: OnSession<'o, Pushed>,
    sink: &'a dyn Sink,
    /// The sessions that need no push while they have these stamps.
    stamps: HashMap<SessionId, Stamp>,
    standings: HashMap<SessionId, Standing>,
    traffic: Traffic,
    next_look: Instant,
    next_listing: Instant,
}

pub fn follow<'a>(
    remote: Shared<'a>,
    store: &'a Store,
    options: PushOptions,
    on_session: OnSession<'_, Pushed>,
    is_done: &dyn Fn() -> bool,
    sink: &'a dyn Sink,
) -> Result<Tally> {
    let (stamps, standings, traffic) = Default::default();
    let (next_look, next_listing) = (Instant::now(), Instant::now());
    let mut follower = Follower {
        remote,
        store,
        options,
        on_session,
        sink,
        stamps,
        standings,
        traffic,
        next_look,
        next_listing,
    };
    repeat(sink, is_done, || {
        if Instant::now() >= follower.next_look {
            follower.round(false)?;
        }
        Ok(())
    })?;
    let mut give_up_at = None;
    while follower.round(true)? {
        if Instant::now() > *give_up_at.get_or_insert_with(|| Instant::now() + WRITER_WAIT) {
            sink.warning(Warning::NotYetDurable);
            break;
        }
        pause(sink)?;
    }
    let mut tally = Tally { traffic: follower.traffic, ..Tally::default() };
    for standing in follower.standings.values() {
        *match standing {
            Standing::Unchanged => &mut tally.unchanged,
            Standing::Changed => &mut tally.changed,
            Standing::LeftOut => &mut tally.left_out,
            Standing::Failed(_) => &mut tally.failed,
        } += 1;
    }
    Ok(tally)
}

impl Follower<'_, '_> {
    /// Pushes what has changed, and returns whether records stayed behind that are not yet durable. Unless the round
    /// `is_last`, an error that may pass is the round's, and not the session's.
    fn round(&mut self, is_last: bool) -> Result<bool> {
        let started = Instant::now();
        let mut sessions = self.store.sessions()?;
        let stamps = map_on_all_cores(&sessions, SESSIONS_PER_THREAD, |id| stamp(self.store, id));
        let mut stamps: HashMap<_, _> = sessions.iter().cloned().zip(stamps).collect();
        self.next_look = started + started.elapsed() * LOOK_SPACING;
        self.stamps.retain(|id, _| stamps.contains_key(id));
        self.standings.retain(|id, _| stamps.contains_key(id));

        self.remote.inventory = None;
        if started >= self.next_listing {
            self.traffic = self.traffic.plus(self.remote.list(self.sink)?.1);
            self.next_listing = started + LISTING_INTERVAL;
            self.stamps.clear();
        }
        sessions.retain(|id| self.stamps.get(id) != stamps.get(id));

        let (mut has_pending, mut passing) = (false, None::<Error>);
        let done = &mut |id: SessionId, result: Result<PushOutcome>| {
            let is_pending = matches!(result, Ok((_, true)));
            let before = self.standings.get(&id).copied();
            let standing = match result.map(|(outcome, _)| outcome) {
                Err(error) if error.is_retryable() && !is_last => return passing = Some(error),
                Err(error) => {
                    let standing = Standing::Failed(error.code());
                    if before != Some(standing) {
                        (self.on_session)(&id, Err(error));
                    }
                    standing
                }
                Ok(Outcome::Changed(pushed)) => {
                    (self.on_session)(&id, Ok(pushed));
                    Standing::Changed
                }
                Ok(Outcome::Unchanged) if before == Some(Standing::Changed) => Standing::Changed,
                Ok(Outcome::Unchanged) => Standing::Unchanged,
                Ok(Outcome::LeftOut) => Standing::LeftOut,
                Ok(Outcome::Gone) => return,
            };
            has_pending |= is_pending;
            self.stamps.extend(stamps.remove_entry(&id).filter(|_| !is_pending));
            self.standings.insert(id, standing);
        };
        let traffic =
            Pushes::new(&self.remote, self.store, self.options).run(&sessions, done, self.sink)?;
        self.traffic = self.traffic.plus(traffic);
        passing.map_or(Ok(has_pending), Err)
    }
}

fn stamp(store: &Store, id: &SessionId) -> Stamp {
    let Ok(reader) = store.reader(id) else { return Stamp::default() };
    let created_at = reader.meta().ok().and_then(|meta| meta.created_at());
    (created_at, reader.durable_offset().ok(), reader.last_write().ok().flatten())
}
