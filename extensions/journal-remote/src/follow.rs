//! Pushing again and again as a session grows.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::thread::sleep;
use std::time::{Duration, Instant};

use journal_core::SessionId;
use journal_fs::{Depth, Store};

use crate::error::Result;
use crate::other_side::{OtherSide, Push};
use crate::outcome::Pushed;
use crate::sink::Warning;
use crate::subagents::is_gone;

/// How often the journal is looked at. With the 200 ms by which `HEAD` may lag, this leaves a push
/// 300 ms to have a record in the remote within a second.
const INTERVAL: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(4);
/// How long the last push waits for a live writer to mark its records durable.
const WRITER_WAIT: Duration = Duration::from_secs(1);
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
    on_push: &mut dyn FnMut(Pushed),
    is_done: &dyn Fn() -> bool,
) -> Result<()> {
    let mut followed = Followed::new(remote, store, session)?;
    let (mut pause, mut is_failing) = (INTERVAL, false);
    while !is_done() {
        let started = Instant::now();
        match followed.push_news(on_push) {
            Ok(()) => (pause, is_failing) = (INTERVAL, false),
            Err(error) if error.is_retryable() => {
                if !is_failing {
                    remote.sink().warning(Warning::Retrying(error));
                }
                (pause, is_failing) = (LONGEST_BACKOFF.min(pause * 2), true);
            }
            Err(error) => return Err(error),
        }
        while started.elapsed() < pause && !is_done() {
            remote.check_stop()?;
            sleep(STEP);
        }
    }
    followed.find_subagents()?;
    let started = Instant::now();
    followed.for_each(|pusher| {
        let last = pusher.last_offset()?;
        while pusher.durable_offset()? < last {
            if started.elapsed() > WRITER_WAIT {
                remote.sink().warning(Warning::NotYetDurable);
                break;
            }
            remote.check_stop()?;
            sleep(STEP);
        }
        Ok(())
    })?;
    followed.push_news(on_push)
}

/// The session that is followed, and its subagents.
struct Followed<'a> {
    remote: &'a dyn OtherSide,
    store: &'a Store,
    id: &'a SessionId,
    session: Box<dyn Push + 'a>,
    subagents: BTreeMap<SessionId, Box<dyn Push + 'a>>,
    next_search: Instant,
}

impl<'a> Followed<'a> {
    fn new(remote: &'a dyn OtherSide, store: &'a Store, id: &'a SessionId) -> Result<Self> {
        let session = remote.pusher(store, id, DEPTH)?;
        Ok(Self {
            remote,
            store,
            id,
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
            if let Entry::Vacant(entry) = self.subagents.entry(id.clone()) {
                match self.remote.pusher(self.store, &id, DEPTH) {
                    Err(error) if is_gone(&error) => {}
                    pusher => _ = entry.insert(pusher?),
                }
            }
        }
        Ok(())
    }

    /// Calls `act` for the session, and then for each subagent that still exists.
    fn for_each(&mut self, mut act: impl FnMut(&mut dyn Push) -> Result<()>) -> Result<()> {
        act(&mut *self.session)?;
        let mut result = Ok(());
        self.subagents.retain(|_, pusher| {
            if result.is_ok() {
                result = act(&mut **pusher);
            }
            let is_gone = result.as_ref().is_err_and(is_gone);
            if is_gone {
                result = Ok(());
            }
            !is_gone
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
