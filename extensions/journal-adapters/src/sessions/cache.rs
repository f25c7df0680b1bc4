//! Keeping the states of the sessions that were used last.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use journal_fs::PerProcess;

/// Stands for one adapter in the cache, which must not keep the adapter's states alive once it is gone.
#[derive(Debug)]
pub(super) struct Owner;

#[derive(Debug)]
struct CachedState {
    owner: Weak<Owner>,
    name: String,
    bytes: usize,
    state: Box<dyn Any + Send>,
}

impl CachedState {
    fn belongs_to(&self, owner: &Arc<Owner>) -> bool {
        self.owner.as_ptr() == Arc::as_ptr(owner)
    }
}

/// The states of any number of adapters, within one bound. A forked child starts with none.
#[derive(Debug)]
pub struct StateCache {
    max_sessions: usize,
    max_bytes: usize,
    /// The least recently used state comes first. Dropping a state waits for its host's lock, so none is
    /// dropped while this is locked.
    states: PerProcess<Mutex<Vec<CachedState>>>,
}

impl StateCache {
    /// A cache for that many sessions and bytes. It counts a state's records, its indexes and the objects
    /// that it keeps. The session that was used last stays, however large it is.
    pub const fn new(max_sessions: usize, max_bytes: usize) -> Self {
        Self { max_sessions, max_bytes, states: PerProcess::new() }
    }

    fn states(&self) -> MutexGuard<'_, Vec<CachedState>> {
        self.states.get_or_init(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn take(&self, owner: &Arc<Owner>, name: &str) -> Option<Box<dyn Any + Send>> {
        let mut states = self.states();
        let index = states.iter().rposition(|it| it.belongs_to(owner) && it.name == name)?;
        Some(states.remove(index).state)
    }

    /// Adds a state, and drops those whose adapter is gone or for which there is no more room.
    pub(super) fn put(
        &self,
        owner: &Arc<Owner>,
        name: &str,
        bytes: usize,
        state: Box<dyn Any + Send>,
    ) {
        let mut states = self.states();
        let mut dropped: Vec<_> =
            states.extract_if(.., |it| it.owner.strong_count() == 0).collect();
        states.push(CachedState {
            owner: Arc::downgrade(owner),
            name: name.to_owned(),
            bytes,
            state,
        });
        let mut total: usize = states.iter().map(|it| it.bytes).sum();
        while states.len() > 1 && (states.len() > self.max_sessions || total > self.max_bytes) {
            total -= states[0].bytes;
            dropped.push(states.remove(0));
        }
        drop(states);
        drop(dropped);
    }

    pub(super) fn drop_all(&self, owner: &Arc<Owner>) {
        let dropped: Vec<_> = self.states().extract_if(.., |it| it.belongs_to(owner)).collect();
        drop(dropped);
    }

    pub(super) fn bytes_of(&self, owner: &Arc<Owner>) -> usize {
        self.states().iter().filter(|it| it.belongs_to(owner)).map(|it| it.bytes).sum()
    }
}
