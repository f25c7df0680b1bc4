//! Pushing again and again as a session grows.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use journal_core::SessionId;
use journal_fs::{Depth, Store};

use crate::error::{Error, Result};
use crate::one_session::{PushOptions, SessionPusher};
use crate::other_side::OtherSide;
use crate::outcome::Pushed;
use crate::sink::{Sink, Warning};

/// How often the journal is looked at. With the 200 ms by which `HEAD` may lag, this leaves a push
/// 300 ms to have a record in the remote within a second.
const INTERVAL: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(4);
/// How long the last push waits for a live writer to mark its records durable.
pub const WRITER_WAIT: Duration = Duration::from_secs(1);
/// How often a pause looks whether it should end.
const STEP: Duration = Duration::from_millis(25);
/// Finding new subagents reads every session's `meta.json`. It gets one part in this many of the time.
const SEARCH_SPACING: u32 = 50;
/// Checking 8 MiB twice a second would keep a core busy. Each record is checked as it is sent.
const DEPTH: Depth = Depth::Glance;

pub fn follow(
    remote: &dyn OtherSide,
    store: &Store,
    session: &SessionId,
    options: PushOptions,
    on_push: &mut dyn FnMut(Pushed),
    is_done: &dyn Fn() -> bool,
) -> Result<()> {
    let mut followed = Followed::new(remote, store, session, options)?;
    repeat(remote.sink(), is_done, || followed.push_news(on_push))?;
    followed.find_subagents()?;
    let started = Instant::now();
    followed.for_each(|SessionPusher { pusher, .. }| {
        let last = pusher.last_offset()?;
        while pusher.durable_offset()? < last {
            if started.elapsed() > WRITER_WAIT {
                remote.sink().warning(Warning::NotYetDurable);
                break;
            }
            pause(remote.sink())?;
        }
        Ok(())
    })?;
    followed.push_news(on_push)
}

/// Runs `round` twice a second until `is_done`. It waits out retryable errors, and warns once for each outage.
pub fn repeat(
    sink: &dyn Sink,
    is_done: &dyn Fn() -> bool,
    mut round: impl FnMut() -> Result<()>,
) -> Result<()> {
    let (mut interval, mut is_failing) = (INTERVAL, false);
    while !is_done() {
        let started = Instant::now();
        match round() {
            Ok(()) => (interval, is_failing) = (INTERVAL, false),
            Err(error) if error.is_retryable() => {
                if !is_failing {
                    sink.warning(Warning::Retrying(error));
                }
                (interval, is_failing) = (LONGEST_BACKOFF.min(interval * 2), true);
            }
            Err(error) => return Err(error),
        }
        while started.elapsed() < interval && !is_done() {
            pause(sink)?;
        }
    }
    Ok(())
}

/// Waits for a moment, unless the sink asks to stop.
pub fn pause(sink: &dyn Sink) -> Result<()> {
    if sink.should_stop() {
        return Err(Error::Stopped);
    }
    sleep(STEP);
    Ok(())
}

/// The session that is followed, and its subagents.
struct Followed<'a> {
    remote: &'a dyn OtherSide,
    store: &'a Store,
    id: &'a SessionId,
    options: PushOptions,
    session: SessionPusher<'a>,
    /// It is `None` for a subagent that was removed from the remote.
    subagents: BTreeMap<SessionId, Option<SessionPusher<'a>>>,
    next_search: Instant,
}

impl<'a> Followed<'a> {
    fn new(
        remote: &'a dyn OtherSide,
        store: &'a Store,
        id: &'a SessionId,
        options: PushOptions,
    ) -> Result<Self> {
        let session = SessionPusher::new(remote, store.reader(id)?, DEPTH, options, true);
        Ok(Self {
            remote,
            store,
            id,
            options,
            session,
            subagents: BTreeMap::new(),
            next_search: Instant::now(),
        })
    }

    fn find_subagents(&mut self) -> Result<()> {
        let started = Instant::now();
        let ids = self.store.subagents()?.of(self.id);
        self.next_search = started + started.elapsed() * SEARCH_SPACING;
        for id in ids {
            let reader = self.store.reader(&id)?;
            let pusher =
                || Some(SessionPusher::new(self.remote, reader, DEPTH, self.options, false));
            self.subagents.entry(id).or_insert_with(pusher);
        }
        Ok(())
    }

    /// Calls `act` for the session, and then for each subagent that still exists.
    fn for_each(
        &mut self,
        mut act: impl FnMut(&mut SessionPusher<'a>) -> Result<()>,
    ) -> Result<()> {
        act(&mut self.session)?;
        let mut result = Ok(());
        self.subagents.retain(|_, pusher| {
            match pusher.as_mut().filter(|_| result.is_ok()).map(&mut act) {
                Some(Err(error)) if error.is_gone() => return false,
                Some(Err(Error::Removed { session, .. })) => {
                    self.remote.sink().warning(Warning::SubagentRemoved(session));
                    *pusher = None;
                }
                Some(acted) => result = acted,
                None => {}
            }
            true
        });
        result
    }

    fn push_news(&mut self, on_push: &mut dyn FnMut(Pushed)) -> Result<()> {
        if Instant::now() >= self.next_search {
            self.find_subagents()?;
        }
        let remote = self.remote;
        self.for_each(|pusher| {
            if pusher.has_news()? {
                remote.restart_progress();
                on_push(pusher.push()?);
            }
            Ok(())
        })
    }
}
