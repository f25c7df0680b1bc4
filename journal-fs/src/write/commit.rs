//! A writer's [`State`] behind its lock: waiting for it to change, and syncing.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use journal_core::Offset;

use super::state::{OpenSegment, Output, State};
use crate::error::{Error, IoContext, Result};
use crate::position::Position;
use crate::sync::{Condvar, Mutex, MutexGuard, lock};

pub(crate) type Guard<'a> = MutexGuard<'a, State>;

#[derive(Debug)]
pub(crate) struct Commit {
    state: Mutex<State>,
    changed: Condvar,
    /// Held during a sync. The kernel reports a failed write-back to one sync only, so of two at
    /// once, the other would seem to succeed.
    syncing: Mutex<()>,
    /// The last offset that is written. A forked child can read it, though it can't take a lock.
    last_offset: AtomicU64,
}

impl Commit {
    /// For a journal that is durable up to `end`.
    pub fn new(end: Position, output: Output) -> Self {
        Self {
            state: Mutex::new(State::new(end, output)),
            changed: Condvar::new(),
            syncing: Mutex::new(()),
            last_offset: end.offset.get().into(),
        }
    }

    pub fn state(&self) -> Guard<'_> {
        lock(&self.state)
    }

    pub fn last_offset(&self) -> Offset {
        Offset::new(self.last_offset.load(Ordering::Acquire))
    }

    /// See [`State::mark_written`].
    pub fn mark_written(&self, end: Position, first: Option<Offset>) {
        let mut state = self.state();
        state.mark_written(end, first);
        self.last_offset.store(end.offset.get(), Ordering::Release);
    }

    /// Sleeps until the next [`wake`](Self::wake).
    pub fn sleep<'a>(&self, mut state: Guard<'a>) -> Guard<'a> {
        state.add_sleeper();
        state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        state.remove_sleeper();
        state
    }

    /// Sleeps until `is_done`, or for `timeout`.
    pub fn sleep_until(&self, timeout: Duration, is_done: impl Fn(&State) -> bool) -> Guard<'_> {
        let mut state = self.state();
        if !timeout.is_zero() {
            state.add_sleeper();
            let waited = self.changed.wait_timeout_while(state, timeout, |state| !is_done(state));
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
            state.remove_sleeper();
        }
        state
    }

    /// Has every waiter look at its ticket again. A waker may drop its task and so close the
    /// journal, so the caller must hold none of the writer's other locks.
    pub fn wake(&self, mut state: Guard<'_>) {
        let (has_sleepers, wakers) = state.take_waiters();
        drop(state);
        if has_sleepers {
            self.changed.notify_all();
        }
        for waker in wakers {
            // One future's panic is no reason to fail this thread's append, or to wake no other.
            let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
        }
    }

    /// See [`State::poison`]. It is called with locks held, so it wakes nobody: the waiters are woken
    /// when the writer lets go of the session.
    pub fn poison(&self, cause: Error) -> Error {
        self.state().poison(cause)
    }

    /// Makes all that is written durable, unless it is already. The caller wakes the waiters.
    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.sync_if(State::has_unsynced)
    }

    /// Syncs the segment if `needed` says so. A failure poisons the writer: the kernel may have
    /// dropped the pages, so a second try would prove nothing.
    #[track_caller]
    pub fn sync_if(&self, needed: impl FnOnce(&State) -> bool) -> Result<()> {
        let _alone = lock(&self.syncing);
        let state = self.state();
        let (output, reached) = state.open_end()?;
        if !needed(&state) {
            return Ok(());
        }
        drop(state);
        let synced = match output {
            Output::Segment(segment) => segment.file.sync().context("sync", &segment.path),
            Output::Backend(outbox) => outbox.commit(reached),
        };
        synced.map_err(|error| self.poison(error))?;
        self.state().mark_durable(reached)
    }

    /// Closes the segment, once no sync is under way. A sync that failed after the next writer had
    /// rewritten the tail could hide the failure from that writer.
    pub fn close_segment(&self) {
        let _alone = lock(&self.syncing);
        let output = self.state().take_output();
        if let Some(Output::Backend(outbox)) = output {
            outbox.release();
        }
    }

    /// Moves on to a new, empty segment, once no sync of the old one is under way.
    pub fn enter_segment(&self, start: Position, segment: Arc<OpenSegment>) {
        let _alone = lock(&self.syncing);
        self.state().enter_segment(start, segment);
    }
}
