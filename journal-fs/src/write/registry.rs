//! The sessions that this process has open, so that a second open joins the first.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::journal::Journal;
use super::recovery;
use super::writer::Writer;
use crate::error::IoContext;
use crate::session_dir::{SessionDir, ensure_dir};
use crate::sync::{Mutex, lock};
use crate::{Access, Chain, Error, Options, Reader, Result, Store, trust};

/// The current writer of one session, and how many opens share it. Opening and closing both happen
/// under this lock, so an open never meets the kernel lock of a writer that is about to close.
type Slot = Mutex<Option<(Arc<Writer>, usize)>>;

#[derive(Debug, Default)]
pub(crate) struct Registry {
    /// By the session's real path, each with the number of [`Claim`]s on it.
    slots: Mutex<HashMap<PathBuf, (Arc<Slot>, usize)>>,
}

/// Keeps a slot in the registry.
#[derive(Debug)]
struct Claim {
    registry: Arc<Registry>,
    path: PathBuf,
    slot: Arc<Slot>,
}

impl Claim {
    fn new(registry: &Arc<Registry>, path: PathBuf) -> Self {
        let mut slots = lock(&registry.slots);
        let (slot, claims) = slots.entry(path.clone()).or_default();
        *claims += 1;
        Self { registry: registry.clone(), slot: slot.clone(), path }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut slots = lock(&self.registry.slots);
        if let Some((_, claims)) = slots.get_mut(&self.path) {
            *claims -= 1;
            if *claims == 0 {
                slots.remove(&self.path);
            }
        }
    }
}

/// One open's share in a writer. The last to go closes it.
#[derive(Debug)]
pub(crate) struct Share {
    pub writer: Arc<Writer>,
    claim: Option<Claim>,
}

impl Share {
    pub fn close(&mut self) -> Result<()> {
        let Some(claim) = self.claim.take() else { return Ok(()) };
        let mut slot = lock(&claim.slot);
        // A writer that is no longer in the slot was poisoned, and has let go already.
        let Some((_, shares)) =
            slot.as_mut().filter(|(writer, _)| Arc::ptr_eq(writer, &self.writer))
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
}

impl Drop for Share {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::warn!("closing session {}: {error}", self.writer.settings.session.id);
        }
    }
}

pub(crate) fn open(store: &Store, session: Arc<SessionDir>, options: &Options) -> Result<Journal> {
    let disk = &*session.disk;
    if options.segment_cap == Some(0) {
        return Err(Error::InvalidOption("the segment cap must be at least 1 byte"));
    }
    let vet = || match options.access {
        Access::Private => {
            [store.base(), &session.path].iter().try_for_each(|dir| trust::vet(disk, dir))
        }
        _ => Ok(()),
    };
    vet()?;
    if !session.exists()? {
        if !options.create {
            return Err(Error::SessionNotFound { path: session.path.clone() });
        }
        // Options that can't make a session are refused before anything is created.
        recovery::new_meta(&session, options)?;
    }
    ensure_dir(disk, &session.path, recovery::permissions(options, None))?;
    // Someone else may have made a directory first, between the vetting and the creating.
    vet()?;

    let path = disk.resolve(&session.path).context("examine", &session.path)?;
    loop {
        let claim = Claim::new(&store.registry, path.clone());
        let slot = claim.slot.clone();
        let (writer, joins) = match &mut *lock(&slot) {
            Some((writer, shares)) => {
                *shares += 1;
                (writer.clone(), true)
            }
            empty => (empty.insert((recovery::start(&session, options)?, 1)).0.clone(), false),
        };
        let reader = Reader { session: session.clone(), writer: Arc::downgrade(&writer) };
        let share = Share { writer, claim: Some(claim) };
        // Not under the slot's lock: this may wait for a check, which may open or drop a handle.
        if !joins || can_join(&share.writer, &reader, options)? {
            return Ok(Journal::new(share, reader, options.policy.clone()));
        }
        lock(&slot).take_if(|(writer, _)| Arc::ptr_eq(writer, &share.writer));
    }
}

/// Makes the checks of an open against a running writer. One that fails them is poisoned, and has
/// let go of the session when this returns `false`.
fn can_join(writer: &Writer, reader: &Reader, options: &Options) -> Result<bool> {
    writer.commit.state().not_in_check()?;
    match reader.view() {
        Ok(_) | Err(Error::Damaged(_)) => {}
        Err(gone @ Error::SessionNotFound { .. }) => writer.poison(gone),
        Err(error) => return Err(error),
    }
    if writer.written().is_none() {
        writer.leave(writer.commit.state());
        return Ok(false);
    }
    if options.chain == Chain::Required && !writer.settings.mode.is_chained() {
        return Err(Error::Unchained(reader.id().clone()));
    }
    Ok(true)
}
