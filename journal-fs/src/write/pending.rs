//! An append that is under way.

use std::pin::Pin;
use std::sync::{Arc, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use super::commit::{State, Ticket};
use super::writer::Writer;
use crate::{Appended, Error, Result};

/// The result of a [`submit`](crate::Journal::submit): wait for it, wait with a timeout, or
/// `.await` it on any runtime. Dropping it does not stop the append.
#[derive(Debug)]
#[must_use = "only waiting tells whether the events were stored"]
pub struct Pending {
    writer: Arc<Writer>,
    ticket: Result<Arc<Ticket>>,
}

impl Pending {
    pub(crate) fn new(writer: Arc<Writer>, ticket: Result<Arc<Ticket>>) -> Self {
        Self { writer, ticket }
    }

    fn outcome(&self, state: &State) -> Option<Result<Appended>> {
        match &self.ticket {
            Ok(ticket) => match state.outcome(ticket)?.map_err(Error::from) {
                // The caller's next move is to open the session again, so the lock must be free.
                Err(Error::Poisoned(_)) if !state.released => None,
                outcome => Some(outcome),
            },
            Err(error) => Some(Err(error.clone())),
        }
    }

    /// Blocks until the append has ended, as [`append_many`](crate::Journal::append_many) does.
    pub fn wait(self) -> Result<Appended> {
        let ticket = self.ticket?;
        self.writer.commit.state().not_in_check()?;
        Ok(self.writer.drive(&ticket)?)
    }

    /// Blocks for at most `timeout`. After `None` the events still land, and this can be asked
    /// again.
    pub fn wait_timeout(&self, timeout: Duration) -> Option<Result<Appended>> {
        let commit = &self.writer.commit;
        let mut state = commit.state();
        if !timeout.is_zero() {
            state.waiting += 1;
            let unsettled = |state: &mut State| self.outcome(state).is_none();
            let waited = commit.changed.wait_timeout_while(state, timeout, unsettled);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
            state.waiting -= 1;
        }
        self.outcome(&state)
    }
}

impl Future for Pending {
    type Output = Result<Appended>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let waker = context.waker().clone();
        let mut state = self.writer.commit.state();
        if let Some(outcome) = self.outcome(&state) {
            return Poll::Ready(outcome);
        }
        let key = self.ticket.as_ref().map_or(0, |ticket| Arc::as_ptr(ticket).addr());
        // A waker's `Drop` is the runtime's code, so it runs after the lock is let go.
        let _replaced = state.wakers.insert(key, waker);
        drop(state);
        Poll::Pending
    }
}
