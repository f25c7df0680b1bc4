//! A session's one writer: group commit, background work, and letting go of the session.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use journal_core::Offset;

use super::appended::Appended;
use super::commit::{Commit, Guard};
use super::keys::RecentKeys;
use super::log::{Log, Settings};
use super::outbox::Outbox;
use super::owners::{Owner, Owners};
use super::request::{Outcome, Request, Ticket};
use super::snapshot_lock::SnapshotLock;
use super::state::{ExpectedGroup, Output, State};
use crate::error::{Error, Result};
use crate::head::HeadFile;
use crate::lock::Lock;
use crate::meta::Meta;
use crate::per_process::Creator;
use crate::position::Position;
use crate::read::{LiveWriter, Parts, View};
use crate::sync::{Mutex, MutexGuard, lock, thread};

/// How long after a write the background syncs it and advances `HEAD`. The promise is 200 ms, and
/// the rest is for the syncs themselves. Writing `HEAD` on every append would cost 5 times as much.
const TICK: Duration = Duration::from_millis(150);

type HeldLog<'a> = MutexGuard<'a, Option<RecentKeys>>;

/// `HEAD` and the session's lock. They share a mutex, so `HEAD` is never written without the lock.
#[derive(Debug)]
struct Anchor {
    lock: Lock,
    head: HeadFile,
}

#[derive(Debug)]
pub(crate) struct Writer {
    pub settings: Settings,
    pub commit: Commit,
    pub snapshots: SnapshotLock,
    /// Held while lines are written, and while a check decides what to write. It guards the keys of
    /// recent appends, which are read from the journal when the first append with a key comes.
    log: Mutex<Option<RecentKeys>>,
    /// It is `None` once the lock has been let go. A writer on a backend has its `outbox` instead.
    anchor: Mutex<Option<Anchor>>,
    pub outbox: Option<Arc<Outbox>>,
    creator: Creator,
}

impl Writer {
    pub fn new(settings: Settings, commit: Commit, held: Lock, head: HeadFile) -> Arc<Self> {
        let writer = Self::with(settings, commit, Some(Anchor { lock: held, head }));
        let is_behind = |anchor: &Anchor| writer.next_head(anchor).is_some();
        if !writer.settings.is_brief && lock(&writer.anchor).as_ref().is_some_and(is_behind) {
            writer.schedule_tick();
        }
        writer
    }

    pub fn on_backend(settings: Settings, commit: Commit) -> Arc<Self> {
        Self::with(settings, commit, None)
    }

    fn with(settings: Settings, commit: Commit, anchor: Option<Anchor>) -> Arc<Self> {
        let outbox = match commit.state().open_end() {
            Ok((Output::Backend(outbox), _)) => Some(outbox),
            _ => None,
        };
        Arc::new(Self {
            settings,
            commit,
            snapshots: SnapshotLock::default(),
            log: Mutex::new(None),
            anchor: Mutex::new(anchor),
            outbox,
            creator: Creator::this_process(),
        })
    }

    /// Refuses a forked child. Ask this before taking any of the writer's locks: in the child, a
    /// thread that no longer exists may hold them.
    pub fn refuse_inherited(&self) -> Result<()> {
        match self.creator.is_this_process() {
            true => Ok(()),
            false => Err(Error::Inherited(self.settings.session.id.clone())),
        }
    }

    /// The journal as it is written, with no look at the disk.
    pub fn view(&self) -> Result<View> {
        self.settings.view(&self.commit.state())
    }

    /// Shows `look` which handles have the records that can be read now.
    pub fn with_owners<T>(&self, look: impl FnOnce(&mut Owners) -> T) -> T {
        // A record can be read before the write that it is part of has ended and noted its owner.
        let holds_log = self.commit.state().is_exclusive_thread();
        let _log = (!holds_log).then(|| lock(&self.log));
        look(&mut self.commit.state().owners)
    }

    /// Queues events. With `background`, the pool writes them if no other thread does.
    pub fn enqueue(self: &Arc<Self>, request: Request, background: bool) -> Result<Arc<Ticket>> {
        let mut state = self.commit.state();
        state.refuse_reentry()?;
        if state.is_queue_full() {
            drop(state);
            self.write_queue_and_wake();
            state = self.commit.state();
        }
        let ticket = request.ticket.clone();
        state.enqueue(request);
        if background {
            self.schedule_flush(&mut state);
        }
        Ok(ticket)
    }

    /// Waits until `ticket` has its outcome, and does the work if no other thread is doing it.
    pub fn drive(self: &Arc<Self>, ticket: &Ticket) -> Outcome {
        if !ticket.synced {
            self.write_queue_and_wake();
        }
        let mut state = self.commit.state();
        loop {
            if let Some(outcome) = state.outcome(ticket) {
                self.release_if_stopped(state);
                return outcome;
            }
            if let Some(expected) = state.try_lead() {
                drop(state);
                self.lead(expected);
                state = self.commit.state();
            } else {
                state = self.commit.sleep(state);
            }
        }
    }

    /// Writes and syncs for every waiter. This thread has become the leader.
    fn lead(self: &Arc<Self>, expected: ExpectedGroup) {
        self.wait_for_group(expected);
        let start = Instant::now();
        let requests = self.write_queue(&mut lock(&self.log));
        // A failure reaches the waiters as the poison.
        let _ = self.commit.sync_if(State::is_sync_wanted);
        let mut state = self.commit.state();
        if state.stop_leading(requests, start.elapsed()) {
            self.schedule_flush(&mut state);
        }
        self.commit.wake(state);
    }

    /// Gives the threads that the last sync woke a moment to append again. Otherwise they miss this
    /// sync, and the appenders settle into two groups that take turns, at half the speed.
    fn wait_for_group(&self, ExpectedGroup { size, max_wait }: ExpectedGroup) {
        let start = Instant::now();
        while size > 1 && self.commit.state().queue_len() < size {
            thread::yield_now();
            // The schedule explorer has no clock.
            if cfg!(shuttle) || start.elapsed() >= max_wait {
                break;
            }
        }
    }

    fn write_queue_and_wake(self: &Arc<Self>) {
        self.write_queue(&mut lock(&self.log));
        self.commit.wake(self.commit.state());
    }

    /// Returns the number of requests.
    fn write_queue(self: &Arc<Self>, held: &mut HeldLog<'_>) -> usize {
        let requests = self.commit.state().take_queue();
        self.write(&requests, held);
        requests.len()
    }

    fn write(self: &Arc<Self>, requests: &[Request], held: &mut HeldLog<'_>) {
        // If the log can't begin, the writer is poisoned, which settles every ticket.
        if !requests.is_empty()
            && let Ok(log) = Log::begin(&self.settings, &self.commit, held)
        {
            // The seal is the caller's code, and other threads' appends depend on this one.
            if catch_unwind(AssertUnwindSafe(|| log.write(requests))).is_err() {
                self.commit.poison(Error::Panicked);
            }
            self.schedule_tick();
        }
    }

    /// Runs a caller's code while nothing else can be written. What was queued is written first.
    fn exclusively<T>(self: &Arc<Self>, work: impl FnOnce(&mut HeldLog<'_>) -> T) -> Result<T> {
        /// Dropped after the log is let go, even if the caller's code panics.
        struct Exclusive<'a>(&'a Writer);
        impl Drop for Exclusive<'_> {
            fn drop(&mut self) {
                let mut state = self.0.commit.state();
                state.end_exclusive();
                self.0.commit.wake(state);
                self.0.release_if_stopped(self.0.commit.state());
            }
        }
        self.commit.state().refuse_reentry()?;
        let _exclusive = Exclusive(self);
        let mut held = lock(&self.log);
        self.write_queue(&mut held);
        self.commit.state().begin_exclusive();
        Ok(work(&mut held))
    }

    /// Writes the request that `check` returns, with nothing in between. If a batch has `key` already,
    /// `check` is shown the journal as it was before that batch.
    pub fn write_checked<E: From<Error>>(
        self: &Arc<Self>,
        key: Option<&str>,
        check: impl FnOnce(&View) -> Result<Request, E>,
    ) -> Result<Arc<Ticket>, E> {
        self.exclusively(|held| {
            let mut view = self.view()?;
            if let Some(key) = key
                && let Some(first) = RecentKeys::in_slot(held, &view)?.find(key).first()
            {
                view = view.up_to(first.previous())?;
            }
            let request = check(&view)?;
            self.write(std::slice::from_ref(&request), held);
            Ok(request.ticket)
        })?
    }

    /// Writes stored lines unchanged, and syncs them.
    pub fn copy<E: From<Error>>(
        self: &Arc<Self>,
        owner: &Owner,
        lines: impl Iterator<Item = Result<impl AsRef<[u8]>, E>>,
    ) -> Result<Appended, E> {
        self.exclusively(|held| {
            let start = self.commit.state().begin_copy();
            let copied = Log::begin(&self.settings, &self.commit, held)?.copy(lines);
            self.schedule_tick();
            let appended = self.commit.state().end_copy(owner, start);
            let unfinished_batch = copied?;
            if !self.is_transaction() {
                self.commit.sync()?;
            }
            if unfinished_batch {
                // Above HEAD, part of a batch is a torn tail that would take later appends with it.
                self.advance_head().map_err(|error| self.commit.poison(error))?;
            }
            Ok(appended)
        })?
    }

    /// Writes what is queued, and makes everything durable.
    #[track_caller]
    pub fn sync(self: &Arc<Self>) -> Result<()> {
        self.commit.state().refuse_reentry()?;
        self.write_queue(&mut lock(&self.log));
        let synced = self.commit.sync();
        self.commit.wake(self.commit.state());
        self.release_if_stopped(self.commit.state());
        synced
    }

    /// A transaction is synced only by its commit.
    #[track_caller]
    pub fn sync_unless_transaction(self: &Arc<Self>) -> Result<()> {
        if self.is_transaction() { Ok(()) } else { self.sync() }
    }

    fn schedule_flush(self: &Arc<Self>, state: &mut State) {
        if state.request_flush() {
            let writer = self.clone();
            self.settings.session.disk.defer(Duration::ZERO, Box::new(move || writer.flush()));
        }
    }

    /// Writes and syncs submitted events, on the pool.
    fn flush(self: &Arc<Self>) {
        // A worker doesn't wait for a leader: a few slow journals would hold up all the others.
        let Some(expected) = self.commit.state().start_flush() else { return };
        self.lead(expected);
        self.release_if_stopped(self.commit.state());
    }

    fn schedule_tick(self: &Arc<Self>) {
        if self.outbox.is_none() && !self.settings.is_brief && self.commit.state().request_tick() {
            let writer = Arc::downgrade(self);
            let tick = move || writer.upgrade().map_or((), |writer| writer.tick());
            self.settings.session.disk.defer(TICK, Box::new(tick));
        }
    }

    /// Syncs what nobody waits for, and advances `HEAD`, on the pool.
    fn tick(self: &Arc<Self>) {
        self.commit.state().start_tick();
        let synced = self.commit.sync();
        self.commit.wake(self.commit.state());
        // HEAD may lag, so a failure here loses nothing. The next write, or close, tries again.
        if let Err(error) = synced.and_then(|()| self.advance_head()) {
            tracing::debug!(session = %self.settings.session.id, "HEAD was not advanced: {error}");
        }
        self.release_if_stopped(self.commit.state());
    }

    /// `HEAD` as this writer last read or wrote it, while it has the session.
    pub fn head(&self) -> Option<HeadFile> {
        lock(&self.anchor).as_ref().map(|anchor| anchor.head.clone())
    }

    /// The `HEAD` for what is durable now, if that is not the stored one.
    fn next_head(&self, anchor: &Anchor) -> Option<HeadFile> {
        let Settings { segment_cap, schema_version, .. } = &self.settings;
        let durable = self.commit.state().durable();
        let head = HeadFile::at(&durable, *segment_cap, schema_version, Some(&anchor.head));
        (head != anchor.head).then_some(head)
    }

    fn advance_head(&self) -> Result<()> {
        let mut anchor = lock(&self.anchor);
        self.commit.state().healthy()?;
        let Some(anchor) = &mut *anchor else { return Ok(()) };
        let Some(head) = self.next_head(anchor) else { return Ok(()) };
        let Settings { session, permissions, .. } = &self.settings;
        // If the session was deleted and made anew, this HEAD would be damage to the new one.
        if !anchor.lock.still_holds()? {
            return Err(self.commit.poison(Error::SegmentChanged { path: session.path.clone() }));
        }
        head.write(session, *permissions)?;
        anchor.head = head;
        Ok(())
    }

    /// Runs `work` while `HEAD` is not being written and the session's lock can't be let go.
    pub fn with_head_at_rest<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let _anchor = lock(&self.anchor);
        self.commit.state().healthy()?;
        work()
    }

    /// See [`Journal::retire`](super::Journal::retire).
    pub fn retire(self: &Arc<Self>, end: Offset, swap: impl FnOnce() -> Result<()>) -> Result<()> {
        self.exclusively(|_| {
            self.view()?.expect_end(end)?;
            self.with_head_at_rest(|| {
                swap()?;
                self.commit.poison(Error::Replaced { path: self.settings.session.path.clone() });
                Ok(())
            })
        })?
    }

    /// Lets go of the session if the writer has stopped. Every path out of the writer ends here, so
    /// that the lock is free by the time a caller hears that it has to open the session again.
    pub fn release_if_stopped(&self, state: Guard<'_>) {
        if !state.should_release() {
            return;
        }
        drop(state);
        {
            // With these, no write of ours is under way.
            let _log = lock(&self.log);
            let mut anchor = lock(&self.anchor);
            self.commit.close_segment();
            *anchor = None;
        }
        let mut state = self.commit.state();
        state.mark_released();
        self.commit.wake(state);
    }

    /// Finishes all work, and lets go of the session.
    pub fn close(self: &Arc<Self>) -> Result<()> {
        let closed = self.sync().and_then(|()| self.advance_head());
        self.stop(Error::Closed);
        closed
    }
}

impl LiveWriter for Writer {
    fn readable(&self) -> Option<Position> {
        self.refuse_inherited().ok()?;
        self.commit.state().readable()
    }

    fn latest(&self) -> Option<View> {
        self.refuse_inherited().and_then(|()| self.view()).ok()
    }

    fn meta(&self) -> Option<Meta> {
        self.readable().and(self.outbox.as_ref()).map(|outbox| outbox.meta())
    }

    fn waiting_object(&self, name: &str) -> Option<Parts> {
        self.outbox.as_ref()?.waiting_object(name)
    }

    fn is_transaction(&self) -> bool {
        self.outbox.as_ref().is_some_and(|outbox| outbox.is_transaction())
    }

    fn commit_for_reader(&self) -> Result<()> {
        let committed = self.commit.sync(); // on a backend
        if !self.commit.state().is_exclusive_thread() {
            self.commit.wake(self.commit.state());
            self.release_if_stopped(self.commit.state());
        }
        committed
    }

    fn stop(&self, cause: Error) {
        if self.refuse_inherited().is_ok() {
            self.commit.poison(cause);
            self.release_if_stopped(self.commit.state());
        }
    }
}
