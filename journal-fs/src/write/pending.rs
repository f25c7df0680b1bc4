//! An append that is under way.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use super::appended::Appended;
use super::request::Ticket;
use super::state::State;
use super::writer::Writer;
use crate::error::{Error, Result};

/// The result of a [`submit`](crate::Journal::submit): wait for it, wait with a timeout, or
/// `.await` it on any runtime. Dropping it does not stop the append.
#[derive(Debug)]
#[must_use = "only waiting tells whether the events were stored"]
pub struct Pending(Result<(Arc<Writer>, Arc<Ticket>)>);

impl Pending {
    pub(crate) fn new(queued: Result<(Arc<Writer>, Arc<Ticket>)>) -> Self {
        Self(queued)
    }

    fn queued(&self) -> Result<(&Arc<Writer>, &Ticket)> {
        let (writer, ticket) = self.0.as_ref().map_err(Error::clone)?;
        writer.refuse_inherited()?;
        Ok((writer, ticket))
    }

    /// Blocks until the append has ended, as [`append_many`](crate::Journal::append_many) does.
    pub fn wait(self) -> Result<Appended> {
        let (writer, ticket) = self.queued()?;
        writer.commit.state().refuse_reentry()?;
        Ok(writer.drive(ticket)?)
    }

    /// Blocks for at most `timeout`. After `None` the events still land, and this can be asked
    /// again.
    pub fn wait_timeout(&self, timeout: Duration) -> Option<Result<Appended>> {
        let (writer, ticket) = match self.queued() {
            Ok(queued) => queued,
            Err(error) => return Some(Err(error)),
        };
        let state = writer.commit.sleep_until(timeout, |state| outcome(state, ticket).is_some());
        outcome(&state, ticket)
    }
}

fn outcome(state: &State, ticket: &Ticket) -> Option<Result<Appended>> {
    match state.outcome(ticket)?.map_err(Error::from) {
        // The caller's next move is to open the session again, so the lock must be free.
        Err(Error::Poisoned(_)) if !state.is_released() => None,
        outcome => Some(outcome),
    }
}

impl Future for Pending {
    type Output = Result<Appended>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let (writer, ticket) = self.queued()?;
        let waker = context.waker().clone();
        let mut state = writer.commit.state();
        if let Some(outcome) = outcome(&state, ticket) {
            return Poll::Ready(outcome);
        }
        // A waker's `Drop` is the runtime's code, so it runs after the lock is let go.
        let _replaced = state.set_waker(ticket, waker);
        drop(state);
        Poll::Pending
    }
}
