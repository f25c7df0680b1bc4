//! What a writer's threads share: what is queued, written and durable, and who is doing what.
//!
//! Nothing here waits or touches the disk. The methods keep these invariants:
//!
//! - `durable` is never past `written`, and neither moves back.
//! - Once poisoned, the queue stays empty and `durable` stays where it is.
//! - At most one thread leads, and at most one flush and one tick wait in the pool.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use journal_core::Offset;

use super::appended::{Appended, Partial};
use super::outbox::Outbox;
use super::owners::{Owner, Owners};
use super::request::{Outcome, Request, Ticket};
use crate::disk::DiskFile;
use crate::error::{Error, Result};
use crate::position::Position;
use crate::sync::thread;

/// With this much queued, whoever submits more has to write it first.
const MAX_QUEUED_BYTES: usize = 32 << 20;

/// The longest that a leader waits for its group to fill, however slow the disk.
const MAX_GROUP_WAIT: Duration = Duration::from_micros(200);

/// The segment that is being written.
#[derive(Debug)]
pub(crate) struct OpenSegment {
    pub file: Box<dyn DiskFile>,
    pub path: PathBuf,
    pub identity: (u64, u64),
}

/// Where a writer's lines go.
#[derive(Clone, Debug)]
pub(crate) enum Output {
    Segment(Arc<OpenSegment>),
    Backend(Arc<Outbox>),
}

/// How many appends the next sync is likely to serve, judging by the last.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ExpectedGroup {
    pub size: usize,
    /// How long it is worth waiting for them.
    pub max_wait: Duration,
}

#[derive(Debug)]
pub(crate) struct State {
    queue: Vec<Request>,
    queued_bytes: usize,

    /// `None` once the writer has begun to let go of the session.
    output: Option<Output>,
    written: Position,
    durable: Position,
    /// The first offset of a journal that was empty and then took copied lines.
    first_written: Option<Offset>,
    /// The highest offset whose caller waits for a sync.
    wanted: Offset,
    pub owners: Owners,

    /// Whether some thread is writing and syncing for the others.
    leading: bool,
    expected_group: ExpectedGroup,
    /// The thread that runs a caller's code while nothing else can be written.
    exclusive: Option<thread::ThreadId>,
    /// Where that thread's copy began. If a copy ends inside a batch, readers stay behind `written`
    /// until `HEAD` has been advanced.
    copying_from: Option<Position>,

    flush_scheduled: bool,
    /// Whether the pool found a leader at work and left the submitted events for later.
    flush_deferred: bool,
    tick_scheduled: bool,

    /// How many threads wait on the condition variable.
    sleepers: usize,
    /// The futures that wait, by the address of their ticket.
    wakers: BTreeMap<usize, Waker>,

    /// Why nothing more can be written.
    poison: Option<Error>,
    /// Whether the session's lock has been let go.
    released: bool,
}

/// The queue, and how far the journal has got.
impl State {
    /// For a journal that is durable up to `end`.
    pub fn new(end: Position, output: Output) -> Self {
        Self {
            queue: Vec::new(),
            queued_bytes: 0,
            output: Some(output),
            written: end,
            durable: end,
            first_written: None,
            wanted: Offset::ZERO,
            owners: Owners::default(),
            leading: false,
            expected_group: ExpectedGroup::default(),
            exclusive: None,
            copying_from: None,
            flush_scheduled: false,
            flush_deferred: false,
            tick_scheduled: false,
            sleepers: 0,
            wakers: BTreeMap::new(),
            poison: None,
            released: false,
        }
    }

    /// A poisoned writer drops the request. Its ticket's outcome is then the poison.
    pub fn enqueue(&mut self, request: Request) {
        if self.poison.is_none() {
            self.queued_bytes += request.size();
            self.queue.push(request);
        }
    }

    pub fn take_queue(&mut self) -> Vec<Request> {
        self.queued_bytes = 0;
        std::mem::take(&mut self.queue)
    }

    pub fn queue_len(&self) -> usize {
        self.queue.len()
    }

    pub fn is_queue_full(&self) -> bool {
        self.queued_bytes >= MAX_QUEUED_BYTES
    }

    /// The output and the end of its last whole record or batch, unless the writer has stopped.
    pub fn open_end(&self) -> Result<(Output, Position)> {
        self.healthy()?;
        Ok((self.output.clone().ok_or(Error::Closed)?, self.written))
    }

    pub fn written(&self) -> Position {
        self.written
    }

    pub fn durable(&self) -> Position {
        self.durable
    }

    pub fn first_written(&self) -> Option<Offset> {
        self.first_written
    }

    /// A place that every reader must reach, unless the writer has stopped.
    pub fn readable(&self) -> Option<Position> {
        self.poison.is_none().then_some(self.copying_from.unwrap_or(self.written))
    }

    pub fn has_unsynced(&self) -> bool {
        self.written != self.durable
            || matches!(&self.output, Some(Output::Backend(outbox)) if outbox.has_changes())
    }

    pub fn is_sync_wanted(&self) -> bool {
        self.wanted > self.durable.offset
    }

    /// `first` is given if the journal's first record was copied, and so may have any offset.
    pub fn mark_written(&mut self, end: Position, first: Option<Offset>) {
        (self.written, self.first_written) = (end, self.first_written.or(first));
    }

    /// Fails once poisoned: whoever was told of that must not see their records acknowledged.
    pub fn mark_durable(&mut self, end: Position) -> Result<()> {
        self.healthy()?;
        self.durable = end;
        Ok(())
    }

    /// Moves on to a new, empty segment. All before it is durable.
    pub fn enter_segment(&mut self, start: Position, segment: Arc<OpenSegment>) {
        (self.written, self.durable, self.output) = (start, start, Some(Output::Segment(segment)));
    }

    /// Records what became of a ticket's events when they were to be written.
    pub fn settle(&mut self, ticket: &Ticket, appended: Appended, error: Option<Error>) {
        if ticket.waits_for_sync(&appended) {
            self.wanted = self.wanted.max(appended.last());
        }
        self.owners.add_append(&ticket.owner, appended);
        let outcome = error.map_or(Ok(appended), |error| Err(Partial { appended, error }));
        let _ = ticket.written.set(outcome);
    }

    /// How the append ended, or `None` while its caller has to wait.
    pub fn outcome(&self, ticket: &Ticket) -> Option<Outcome> {
        let Some(written) = ticket.written.get() else {
            let appended = Appended::after(self.durable.offset, 0);
            return self.poison.clone().map(|error| Err(Partial { appended, error }));
        };
        let (Ok(appended) | Err(Partial { appended, .. })) = written;
        if !ticket.waits_for_sync(appended) || appended.last() <= self.durable.offset {
            return Some(written.clone());
        }
        let appended = appended.up_to(self.durable.offset);
        self.poison.clone().map(|error| Err(Partial { appended, error }))
    }
}

/// Who is doing the work, and who waits.
impl State {
    /// Makes this thread the leader, unless there is one.
    pub fn try_lead(&mut self) -> Option<ExpectedGroup> {
        (!std::mem::replace(&mut self.leading, true)).then_some(self.expected_group)
    }

    /// Ends a turn that wrote `requests` and took `elapsed`. Returns whether a flush gave way to it,
    /// and has to be scheduled again.
    #[must_use]
    pub fn stop_leading(&mut self, requests: usize, elapsed: Duration) -> bool {
        self.leading = false;
        // Submitters are not counted: they don't wait for one append to make the next.
        let size = (requests + self.queue.len()).min(self.sleepers + 1);
        self.expected_group = ExpectedGroup { size, max_wait: MAX_GROUP_WAIT.min(elapsed / 2) };
        std::mem::take(&mut self.flush_deferred)
    }

    /// Returns whether the caller has to hand a flush to the pool: there is none there yet.
    #[must_use]
    pub fn request_flush(&mut self) -> bool {
        !std::mem::replace(&mut self.flush_scheduled, true)
    }

    /// Like [`try_lead`](Self::try_lead), for the flush that the pool has come to.
    pub fn start_flush(&mut self) -> Option<ExpectedGroup> {
        (self.flush_scheduled, self.flush_deferred) = (false, self.leading);
        self.try_lead()
    }

    /// Returns whether the caller has to hand a tick to the pool: there is none there yet.
    #[must_use]
    pub fn request_tick(&mut self) -> bool {
        !std::mem::replace(&mut self.tick_scheduled, true)
    }

    pub fn start_tick(&mut self) {
        self.tick_scheduled = false;
    }

    /// Notes that this thread is about to run a caller's code while it holds the log.
    pub fn begin_exclusive(&mut self) {
        (self.exclusive, self.copying_from) = (Some(thread::current().id()), None);
    }

    /// Notes that the exclusive thread starts to copy lines, and returns where.
    pub fn begin_copy(&mut self) -> Position {
        *self.copying_from.insert(self.written)
    }

    /// Returns the records that were copied since `start`, and notes them as those of `owner`.
    pub fn end_copy(&mut self, owner: &Owner, start: Position) -> Appended {
        let before = start.offset.max(self.first_written.unwrap_or(Offset::FIRST).previous());
        let copied = Appended::after(before, self.written.offset.get() - before.get());
        self.owners.add_append(owner, copied);
        copied
    }

    /// Does nothing if another thread has taken the log since this one let go of it.
    pub fn end_exclusive(&mut self) {
        if self.is_exclusive_thread() {
            (self.exclusive, self.copying_from) = (None, None);
        }
    }

    /// Whether this thread holds the log, and is running a caller's code.
    pub fn is_exclusive_thread(&self) -> bool {
        self.exclusive.is_some_and(|holder| holder == thread::current().id())
    }

    /// Refuses a thread that would wait for the log while it holds it.
    pub fn refuse_reentry(&self) -> Result<()> {
        if self.is_exclusive_thread() { Err(Error::Reentrant) } else { Ok(()) }
    }

    pub fn add_sleeper(&mut self) {
        self.sleepers += 1;
    }

    pub fn remove_sleeper(&mut self) {
        self.sleepers -= 1;
    }

    /// Returns the waker that it replaces, for the caller to drop once the state is unlocked.
    #[must_use]
    pub fn set_waker(&mut self, ticket: &Ticket, waker: Waker) -> Option<Waker> {
        self.wakers.insert(std::ptr::from_ref(ticket).addr(), waker)
    }

    /// Whether any thread sleeps, and the wakers of the futures.
    pub fn take_waiters(&mut self) -> (bool, impl Iterator<Item = Waker> + use<>) {
        (self.sleepers > 0, std::mem::take(&mut self.wakers).into_values())
    }
}

/// Stopping.
impl State {
    pub fn healthy(&self) -> Result<()> {
        self.poison.clone().map_or(Ok(()), Err)
    }

    /// Stops all writing for good, and returns the error that appends get from now on.
    pub fn poison(&mut self, cause: Error) -> Error {
        self.take_queue();
        self.poison.get_or_insert_with(|| Error::Poisoned(Box::new(cause))).clone()
    }

    /// Whether the writer has stopped, and this thread is free to let go of the session.
    pub fn should_release(&self) -> bool {
        self.poison.is_some() && !self.is_exclusive_thread()
    }

    pub fn take_output(&mut self) -> Option<Output> {
        self.output.take()
    }

    pub fn mark_released(&mut self) {
        self.released = true;
    }

    pub fn is_released(&self) -> bool {
        self.released
    }
}
