//! A session's one writer: group commit, background work, and letting go.

use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use journal_core::Event;

use super::commit::{Commit, Crowd, Events, Outcome, Request, State, Ticket};
use super::journal::Appended;
use super::log::{Log, Settings};
use crate::head::HeadFile;
use crate::lock::Lock;
use crate::position::Position;
use crate::read::View;
use crate::sync::{Mutex, MutexGuard, RwLock, lock, thread};
use crate::{Error, Result};

/// How long after a write the background syncs it and advances `HEAD`. The promise is 200 ms, and
/// the rest is for the syncs themselves. Writing `HEAD` on every append would cost 5 times as much.
const TICK: Duration = Duration::from_millis(150);

/// The longest that a leader waits for its group to fill, however slow the disk.
const MAX_PATIENCE: Duration = Duration::from_micros(200);

/// What only the lock's holder may write, kept with the lock so that it can't outlast it.
#[derive(Debug)]
pub(crate) struct Anchor {
    pub lock: Option<Lock>,
    pub head: HeadFile,
}

#[derive(Debug)]
pub(crate) struct Writer {
    pub settings: Settings,
    pub commit: Commit,
    /// The journal as it was found, which says where it starts.
    found: View,
    /// Held while lines are written, and while a check decides what to write.
    log: Mutex<()>,
    pub anchor: Mutex<Anchor>,
    /// Shared from staging a snapshot until its pointer is written; exclusive for sweeping.
    pub snapshots: RwLock<()>,
}

impl Writer {
    pub fn new(settings: Settings, commit: Commit, found: View, anchor: Anchor) -> Arc<Self> {
        let (log, anchor, snapshots) = (Mutex::new(()), Mutex::new(anchor), RwLock::new(()));
        let writer = Arc::new(Self { settings, commit, found, log, anchor, snapshots });
        if writer.next_head(&lock(&writer.anchor)).is_some() {
            writer.schedule_tick(&mut writer.commit.state());
        }
        writer
    }

    /// A place that every reader must reach, unless the writer has let go of the session.
    pub fn written(&self) -> Option<Position> {
        let state = self.commit.state();
        let is_running = state.poison.is_none() && state.segment.is_some();
        is_running.then_some(state.copying_from.unwrap_or(state.written))
    }

    /// The journal as it is written, with no look at the disk.
    pub fn view(&self) -> Result<View> {
        let state = self.commit.state();
        state.healthy()?;
        let first_offset = state.first_written.unwrap_or(self.found.first_offset);
        Ok(View { end: state.written, first_offset, ..self.found.clone() })
    }

    /// Queues events. With `background`, the pool sees to them if nobody else does.
    pub fn enqueue(self: &Arc<Self>, request: Request, background: bool) -> Result<()> {
        let mut state = self.commit.state();
        state.not_in_check()?;
        if state.poison.is_some() {
            // The ticket has its outcome already, and its holder learns of it like any other.
            return Ok(());
        }
        state.queue.push(request);
        if background {
            self.schedule_flush(&mut state);
        }
        Ok(())
    }

    /// Waits until `ticket` has its outcome, and does the work if no other thread is doing it.
    pub fn drive(self: &Arc<Self>, ticket: &Ticket) -> Outcome {
        if !ticket.synced {
            self.write_queue(&lock(&self.log));
            self.commit.wake(self.commit.state());
        }
        let mut state = self.commit.state();
        let outcome = loop {
            if let Some(outcome) = state.outcome(ticket) {
                break outcome;
            }
            if state.leading {
                state.waiting += 1;
                state = self.commit.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                state.waiting -= 1;
            } else {
                self.lead(state);
                state = self.commit.state();
            }
        };
        self.leave(state);
        outcome
    }

    /// Writes and syncs for every waiter.
    fn lead(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        state.leading = true;
        let crowd = state.crowd;
        drop(state);
        self.gather(crowd);
        let start = Instant::now();
        let group = self.write_queue(&lock(&self.log));
        // A failure reaches the waiters as the poison.
        let _ = self.commit.sync_if(|state| state.wanted > state.durable.offset);
        let mut state = self.commit.state();
        state.leading = false;
        // Submitters are not counted: they don't wait for one append to make the next.
        let size = (group + state.queue.len()).min(state.waiting + 1);
        state.crowd = Crowd { size, patience: MAX_PATIENCE.min(start.elapsed() / 2) };
        if std::mem::take(&mut state.flush_deferred) {
            self.schedule_flush(&mut state);
        }
        self.commit.wake(state);
    }

    /// Gives the threads that the last sync woke a moment to append again. Otherwise they miss this
    /// sync, and the appenders settle into two groups that take turns, at half the speed.
    fn gather(&self, Crowd { size, patience }: Crowd) {
        let start = Instant::now();
        while size > 1 && self.commit.state().queue.len() < size {
            thread::yield_now();
            // The schedule explorer has no clock.
            if cfg!(shuttle) || start.elapsed() >= patience {
                break;
            }
        }
    }

    /// Returns the number of requests.
    fn write_queue(self: &Arc<Self>, held: &MutexGuard<'_, ()>) -> usize {
        let requests = std::mem::take(&mut self.commit.state().queue);
        self.write(&requests, held);
        requests.len()
    }

    fn write(self: &Arc<Self>, requests: &[Request], _held: &MutexGuard<'_, ()>) {
        // If the log can't begin, the writer is poisoned, which settles every ticket.
        if !requests.is_empty()
            && let Ok(log) = Log::begin(&self.settings, &self.commit)
        {
            log.write(requests);
            self.schedule_tick(&mut self.commit.state());
        }
    }

    /// Runs a caller's code while nothing else can be written. What was queued is written first.
    fn exclusively<T>(self: &Arc<Self>, work: impl FnOnce(&MutexGuard<'_, ()>) -> T) -> Result<T> {
        /// Dropped after the log is let go, even if the caller's code panics.
        struct Checking<'a>(&'a Writer);
        impl Drop for Checking<'_> {
            fn drop(&mut self) {
                let mut state = self.0.commit.state();
                if state.not_in_check().is_err() {
                    (state.checker, state.copying_from) = (None, None);
                }
                self.0.commit.wake(state);
                self.0.leave(self.0.commit.state());
            }
        }
        self.commit.state().not_in_check()?;
        let _checking = Checking(self);
        let held = lock(&self.log);
        self.write_queue(&held);
        let mut state = self.commit.state();
        (state.checker, state.copying_from) = (Some(thread::current().id()), None);
        drop(state);
        Ok(work(&held))
    }

    /// Writes what `check` returns, with nothing in between.
    pub fn write_checked<E: From<Error>>(
        self: &Arc<Self>,
        check: impl FnOnce(&View) -> Result<(Vec<Event>, bool), E>,
    ) -> Result<Arc<Ticket>, E> {
        self.exclusively(|held| {
            let (events, synced) = check(&self.view()?)?;
            let ticket = Ticket::new(synced);
            self.write(&[Request { events: Events::Batch(events), ticket: ticket.clone() }], held);
            Ok(ticket)
        })?
    }

    /// Writes stored lines unchanged, and syncs them.
    pub fn copy<E: From<Error>>(
        self: &Arc<Self>,
        lines: impl Iterator<Item = Result<impl AsRef<[u8]>, E>>,
    ) -> Result<Appended, E> {
        self.exclusively(|_| {
            let start = self.commit.state().written;
            self.commit.state().copying_from = Some(start);
            let copied = Log::begin(&self.settings, &self.commit)?.copy(lines);
            self.schedule_tick(&mut self.commit.state());
            let unfinished_batch = copied?;
            self.commit.sync()?;
            if unfinished_batch {
                // Above HEAD, part of a batch is a torn tail that would take later appends with it.
                self.advance_head().map_err(|error| self.commit.poison(error))?;
            }
            let view = self.view()?;
            let before = start.offset.max(view.first_offset().previous());
            Ok(Appended::after(before, view.last_offset().get().saturating_sub(before.get())))
        })?
    }

    /// Writes what is queued, and makes everything durable.
    #[track_caller]
    pub fn sync(self: &Arc<Self>) -> Result<()> {
        self.commit.state().not_in_check()?;
        self.write_queue(&lock(&self.log));
        let synced = self.commit.sync();
        self.commit.wake(self.commit.state());
        self.leave(self.commit.state());
        synced
    }

    fn schedule_flush(self: &Arc<Self>, state: &mut State) {
        if !std::mem::replace(&mut state.flush_scheduled, true) {
            let writer = self.clone();
            self.settings.session.disk.defer(Duration::ZERO, Box::new(move || writer.flush()));
        }
    }

    /// The pool's turn at submitted events.
    fn flush(self: &Arc<Self>) {
        let mut state = self.commit.state();
        state.flush_scheduled = false;
        // A worker doesn't wait for a leader: a few slow journals would hold up all the others.
        state.flush_deferred = state.leading;
        if state.leading {
            return;
        }
        self.lead(state);
        self.leave(self.commit.state());
    }

    fn schedule_tick(self: &Arc<Self>, state: &mut State) {
        if !std::mem::replace(&mut state.tick_scheduled, true) {
            let writer = Arc::downgrade(self);
            let tick = move || writer.upgrade().map_or((), |writer| writer.tick());
            self.settings.session.disk.defer(TICK, Box::new(tick));
        }
    }

    fn tick(self: &Arc<Self>) {
        self.commit.state().tick_scheduled = false;
        let synced = self.commit.sync();
        self.commit.wake(self.commit.state());
        // HEAD may lag, so a failure here loses nothing. The next write, or close, tries again.
        if let Err(error) = synced.and_then(|()| self.advance_head()) {
            tracing::debug!(session = %self.settings.session.id, "HEAD was not advanced: {error}");
        }
        self.leave(self.commit.state());
    }

    /// The `HEAD` that should be stored, unless it is.
    fn next_head(&self, anchor: &Anchor) -> Option<HeadFile> {
        let Settings { segment_cap, schema_version, .. } = &self.settings;
        let durable = self.commit.state().durable;
        let head = HeadFile::at(&durable, *segment_cap, schema_version, Some(&anchor.head));
        (head != anchor.head).then_some(head)
    }

    fn advance_head(&self) -> Result<()> {
        let mut anchor = lock(&self.anchor);
        self.commit.state().healthy()?;
        if let Some(head) = self.next_head(&anchor).filter(|_| anchor.lock.is_some()) {
            let Settings { session, permissions, .. } = &self.settings;
            // If the session was deleted and made anew, this HEAD would be damage to the new one.
            if let Some(lock) = &anchor.lock
                && !lock.still_holds()?
            {
                return Err(self
                    .commit
                    .poison(Error::SegmentChanged { path: session.path.clone() }));
            }
            head.write(session, *permissions)?;
            anchor.head = head;
        }
        Ok(())
    }

    /// Stops the writer for good.
    pub fn poison(&self, cause: Error) {
        self.commit.poison(cause);
        self.leave(self.commit.state());
    }

    /// Every path out of the writer ends here, so that a poisoned one has let go of its lock by the
    /// time its caller hears of it.
    pub fn leave(&self, state: MutexGuard<'_, State>) {
        if state.poison.is_some() && state.not_in_check().is_ok() {
            drop(state);
            self.release();
        }
    }

    /// Lets go of the session, once no write of ours is under way.
    fn release(&self) {
        {
            let _log = lock(&self.log);
            let mut anchor = lock(&self.anchor);
            self.commit.retire();
            anchor.lock = None;
        }
        let mut state = self.commit.state();
        state.released = true;
        self.commit.wake(state);
    }

    /// Finishes all work and lets go. No handle is left that could add more.
    pub fn close(self: &Arc<Self>) -> Result<()> {
        let closed = self.sync().and_then(|()| self.advance_head());
        self.release();
        closed
    }
}
