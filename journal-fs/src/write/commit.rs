//! What is queued, what is written, what is durable, and who waits for which.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Duration;

use journal_core::{Event, EventError, Offset};

use super::journal::{Appended, Partial};
use crate::disk::DiskFile;
use crate::error::io_error;
use crate::position::Position;
use crate::sync::{Condvar, Mutex, MutexGuard, lock, mpsc, thread};
use crate::{Error, Result};

pub(crate) type Outcome = Result<Appended, Partial>;

/// A caller's claim on one append.
#[derive(Debug)]
pub(crate) struct Ticket {
    /// Whether the caller waits for a sync.
    pub synced: bool,
    /// Set once the events have been written, or have failed to be.
    pub written: OnceLock<Outcome>,
}

impl Ticket {
    pub fn new(synced: bool) -> Arc<Self> {
        Arc::new(Self { synced, written: OnceLock::new() })
    }
}

#[derive(Debug)]
pub(crate) struct Request {
    pub events: Events,
    pub ticket: Arc<Ticket>,
}

#[derive(Debug)]
pub(crate) enum Events {
    /// As many as will go.
    Each(Vec<Event>),
    /// All or nothing.
    Batch(Vec<Event>),
    /// A batch of this many, which its appender is still checking and sends in parts.
    Arriving(usize, mpsc::Receiver<Vec<Result<Event, EventError>>>),
}

impl Events {
    pub fn len(&self) -> usize {
        match self {
            Self::Each(events) | Self::Batch(events) => events.len(),
            Self::Arriving(len, _) => *len,
        }
    }

    /// Those that are here already.
    pub fn ready(&self) -> &[Event] {
        match self {
            Self::Each(events) | Self::Batch(events) => events,
            Self::Arriving(..) => &[],
        }
    }
}

/// The segment that is being written.
#[derive(Debug)]
pub(crate) struct OpenSegment {
    pub file: Box<dyn DiskFile>,
    pub path: PathBuf,
    pub identity: (u64, u64),
}

/// What the last group says about the next.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Crowd {
    /// How many threads were appending.
    pub size: usize,
    /// How long it is worth waiting for them: a part of what their sync took.
    pub patience: Duration,
}

#[derive(Debug)]
pub(crate) struct State {
    pub queue: Vec<Request>,
    /// `None` once the writer has let go of the session.
    pub segment: Option<Arc<OpenSegment>>,
    pub written: Position,
    pub durable: Position,
    /// The first offset of a journal that was empty and then took copied lines.
    pub first_written: Option<Offset>,
    /// Where the copy that is under way began. If it ends inside a batch, readers stay behind
    /// `written` until `HEAD` has been advanced.
    pub copying_from: Option<Position>,
    /// The highest offset whose appender waits for a sync.
    pub wanted: Offset,
    /// Whether some thread is writing and syncing for the others.
    pub leading: bool,
    /// How many threads wait on the condition variable.
    pub waiting: usize,
    pub crowd: Crowd,
    /// The thread that runs a caller's code while it holds the log.
    pub checker: Option<thread::ThreadId>,
    /// Why nothing more can be written.
    pub poison: Option<Error>,
    /// Whether the session's lock has been let go.
    pub released: bool,
    pub wakers: BTreeMap<usize, Waker>,
    pub flush_scheduled: bool,
    /// Whether the pool found a leader at work and left the submitted events for later.
    pub flush_deferred: bool,
    pub tick_scheduled: bool,
}

impl State {
    /// How the append ended, once its caller may know.
    pub fn outcome(&self, ticket: &Ticket) -> Option<Outcome> {
        let Some(written) = ticket.written.get() else {
            let appended = Appended::after(self.durable.offset, 0);
            return self.poison.clone().map(|error| Err(Partial { appended, error }));
        };
        let (Ok(appended) | Err(Partial { appended, .. })) = written;
        if !ticket.synced || appended.is_empty() || appended.last() <= self.durable.offset {
            return Some(written.clone());
        }
        let appended = appended.up_to(self.durable.offset);
        self.poison.clone().map(|error| Err(Partial { appended, error }))
    }

    pub fn healthy(&self) -> Result<()> {
        self.poison.clone().map_or(Ok(()), Err)
    }

    /// Refuses a thread that would wait for the log while it holds it.
    pub fn not_in_check(&self) -> Result<()> {
        let inside = self.checker.is_some_and(|checker| checker == thread::current().id());
        if inside { Err(Error::Reentrant) } else { Ok(()) }
    }
}

#[derive(Debug)]
pub(crate) struct Commit {
    state: Mutex<State>,
    pub changed: Condvar,
    /// The kernel reports a failed write-back to one sync only. Of two at once, the other would
    /// seem to succeed.
    syncing: Mutex<()>,
}

impl Commit {
    /// For a journal that is durable up to `end`.
    pub fn new(end: Position, segment: Arc<OpenSegment>) -> Self {
        let state = State {
            queue: Vec::new(),
            segment: Some(segment),
            written: end,
            durable: end,
            first_written: None,
            copying_from: None,
            wanted: Offset::ZERO,
            leading: false,
            waiting: 0,
            crowd: Crowd::default(),
            checker: None,
            poison: None,
            released: false,
            wakers: BTreeMap::new(),
            flush_scheduled: false,
            flush_deferred: false,
            tick_scheduled: false,
        };
        Self { state: Mutex::new(state), changed: Condvar::new(), syncing: Mutex::new(()) }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Has every waiter look at its ticket again. A waker may drop its task and so close the
    /// journal, so the caller holds none of the writer's other locks.
    pub fn wake(&self, mut state: MutexGuard<'_, State>) {
        let (wakers, waiting) = (std::mem::take(&mut state.wakers), state.waiting);
        drop(state);
        if waiting > 0 {
            self.changed.notify_all();
        }
        wakers.into_values().for_each(Waker::wake);
    }

    /// Stops all writing for good, and returns the error that appends get from now on. It is called
    /// with locks held, so it wakes nobody: the waiters are woken when the writer lets go.
    pub fn poison(&self, cause: Error) -> Error {
        let mut state = self.state();
        let error = state.poison.get_or_insert_with(|| Error::Poisoned(Box::new(cause))).clone();
        state.queue.clear();
        error
    }

    /// Makes all that is written durable, unless it is already. The caller wakes the waiters.
    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.sync_if(|state| state.written != state.durable)
    }

    /// Syncs the segment if `needed` says so. A failure poisons: the kernel may have dropped the
    /// pages, so a second try would prove nothing.
    #[track_caller]
    pub fn sync_if(&self, needed: impl FnOnce(&State) -> bool) -> Result<()> {
        let _alone = lock(&self.syncing);
        let state = self.state();
        state.healthy()?;
        let Some(segment) = state.segment.clone().filter(|_| needed(&state)) else { return Ok(()) };
        let reached = state.written;
        drop(state);
        if let Err(error) = segment.file.sync() {
            return Err(self.poison(io_error("sync", &segment.path, error)));
        }
        let mut state = self.state();
        // Whoever was told of the poison must not see their records acknowledged after all.
        state.healthy()?;
        state.durable = reached;
        Ok(())
    }

    /// Closes the segment, once no sync is under way. One that failed after the next writer had
    /// rewritten the tail could hide the failure from that writer.
    pub fn retire(&self) {
        let _alone = lock(&self.syncing);
        self.state().segment = None;
    }

    /// Moves on to a new, empty segment. All before it is durable.
    pub fn enter(&self, at: Position, segment: Arc<OpenSegment>) {
        let _alone = lock(&self.syncing);
        let mut state = self.state();
        (state.written, state.durable, state.segment) = (at, at, Some(segment));
    }
}
