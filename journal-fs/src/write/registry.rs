//! The sessions that this process has open, so that a second open joins the first.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::owners::OpenId;
use super::writer::Writer;
use crate::error::{Error, Result};
use crate::per_process::PerProcess;
use crate::sync::{Mutex, lock};

/// The current writer of one session. Opening and closing both happen under this lock, so an open
/// never meets the kernel lock of a writer that is about to close.
type Slot = Mutex<Option<Running>>;

#[derive(Debug)]
struct Running {
    writer: Arc<Writer>,
    /// How many opens share it.
    shares: usize,
    /// Whether the open that started it keeps all others out.
    exclusive: bool,
}

/// By the session's real path, each slot with the number of [`Claim`]s on it.
type Slots = Mutex<HashMap<PathBuf, (Arc<Slot>, usize)>>;

/// A forked child starts with an empty one, so it never joins a writer of its parent's.
#[derive(Debug)]
pub(crate) struct Registry(PerProcess<Arc<Slots>>);

impl Registry {
    pub const fn new() -> Self {
        Self(PerProcess::new())
    }

    /// A share in the writer of the session at `path`, which `start` makes if there is none. Also
    /// returns whether the writer was there already. It is `journal_locked` if it was, and either
    /// open is `exclusive`.
    pub fn share(
        &self,
        path: PathBuf,
        exclusive: bool,
        start: impl FnOnce() -> Result<Arc<Writer>>,
    ) -> Result<(Share, bool)> {
        let claim = Claim::new(self.0.get_or_init(Arc::default), path);
        let (writer, joined) = match &mut *lock(&claim.slot) {
            Some(running) => {
                let writer = running.writer.clone();
                // A writer that has stopped keeps nobody out: whoever joins it then evicts it.
                if (exclusive || running.exclusive) && writer.commit.state().healthy().is_ok() {
                    let session = writer.settings.session.id.clone();
                    return Err(Error::Locked { session, pid: Some(std::process::id()) });
                }
                running.shares += 1;
                (writer, true)
            }
            empty => {
                let writer = start()?;
                *empty = Some(Running { writer: writer.clone(), shares: 1, exclusive });
                (writer, false)
            }
        };
        let open = writer.commit.state().owners.begin_open();
        Ok((Share { writer, open, claim: Some(claim).into() }, joined))
    }
}

/// Keeps a slot in the registry.
#[derive(Debug)]
struct Claim {
    slots: Arc<Slots>,
    path: PathBuf,
    slot: Arc<Slot>,
}

impl Claim {
    fn new(slots: &Arc<Slots>, path: PathBuf) -> Self {
        let mut all = lock(slots);
        let (slot, claims) = all.entry(path.clone()).or_default();
        *claims += 1;
        Self { slots: slots.clone(), slot: slot.clone(), path }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut slots = lock(&self.slots);
        if let Some((_, claims)) = slots.get_mut(&self.path) {
            *claims -= 1;
            if *claims == 0 {
                slots.remove(&self.path);
            }
        }
    }
}

/// One open's share in a writer. The last share to be given up closes the writer.
#[derive(Debug)]
pub(crate) struct Share {
    pub writer: Arc<Writer>,
    pub open: OpenId,
    /// `None` once the share is given up.
    claim: std::sync::Mutex<Option<Claim>>,
}

impl Share {
    fn take_claim(&self) -> Option<Claim> {
        self.claim.lock().ok()?.take()
    }

    /// Gives the share up. Doing so again does nothing.
    pub fn close(&self) -> Result<()> {
        self.writer.refuse_inherited()?;
        let Some(claim) = self.take_claim() else { return Ok(()) };
        self.writer.commit.state().owners.end_open(self.open);
        let mut slot = lock(&claim.slot);
        // A writer that is no longer in the slot was poisoned, and has let go already.
        let Some(Running { shares, .. }) =
            slot.as_mut().filter(|running| Arc::ptr_eq(&running.writer, &self.writer))
        else {
            return Ok(());
        };
        *shares -= 1;
        if *shares > 0 {
            return Ok(());
        }
        *slot = None;
        self.writer.close()
    }

    /// Takes a writer that has stopped out of the registry, so that the next open starts another.
    pub fn evict(self) {
        if let Some(claim) = self.take_claim() {
            lock(&claim.slot).take_if(|running| Arc::ptr_eq(&running.writer, &self.writer));
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if self.writer.refuse_inherited().is_err() {
            // Dropping the claim would take a lock in the parent's registry.
            std::mem::forget(std::mem::take(&mut self.claim));
            return;
        }
        match self.close() {
            // A replacement stops the old version's writer on purpose.
            Err(Error::Poisoned(cause)) if matches!(*cause, Error::Replaced { .. }) => {}
            Err(error) => {
                tracing::warn!("closing session {}: {error}", self.writer.settings.session.id)
            }
            Ok(()) => {}
        }
    }
}
