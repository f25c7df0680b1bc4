//! Keeping the states of the sessions that were used last.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use journal_fs::PerProcess;

static OWNERS_DROPPED: AtomicU64 = AtomicU64::new(0);

/// Stands for one adapter in the cache, which must not keep the adapter's states alive once it is gone.
#[derive(Debug)]
pub(super) struct Owner;

impl Drop for Owner {
    fn drop(&mut self) {
        OWNERS_DROPPED.fetch_add(1, Ordering::Relaxed);
    }
}

/// An owner's address, which its states keep from being used again, and a session's name.
type Key = (usize, String);

fn key(owner: &Arc<Owner>, name: &str) -> Key {
    (Arc::as_ptr(owner).addr(), name.to_owned())
}

#[derive(Debug)]
struct CachedState {
    owner: Weak<Owner>,
    key: Key,
    bytes: usize,
    state: Box<dyn Any + Send>,
}

#[derive(Debug, Default)]
struct States {
    /// By a number that rises with each use.
    by_age: BTreeMap<u64, CachedState>,
    ages: HashMap<Key, u64>,
    bytes: usize,
    /// What [`OWNERS_DROPPED`] was when the states with no owner were last dropped.
    owners_dropped: u64,
}

impl States {
    fn remove(&mut self, age: u64) -> Option<CachedState> {
        let state = self.by_age.remove(&age)?;
        self.ages.remove(&state.key);
        self.bytes -= state.bytes;
        Some(state)
    }

    fn remove_all(&mut self, is_unwanted: impl Fn(&CachedState) -> bool) -> Vec<CachedState> {
        let ages = Vec::from_iter(
            self.by_age.iter().filter(|(_, it)| is_unwanted(it)).map(|(age, _)| *age),
        );
        ages.into_iter().filter_map(|age| self.remove(age)).collect()
    }
}

/// The states of any number of adapters, within one bound. A forked child starts with none.
#[derive(Debug)]
pub struct StateCache {
    max_sessions: usize,
    max_bytes: usize,
    /// Dropping a state waits for its host's lock, so none is dropped while this is locked.
    states: PerProcess<Mutex<States>>,
}

impl StateCache {
    /// A cache for that many sessions and bytes. It counts a state's records, its indexes and the objects
    /// that it keeps. The session that was used last stays, however large it is.
    pub const fn new(max_sessions: usize, max_bytes: usize) -> Self {
        Self { max_sessions, max_bytes, states: PerProcess::new() }
    }

    fn states(&self) -> MutexGuard<'_, States> {
        self.states.get_or_init(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn take(&self, owner: &Arc<Owner>, name: &str) -> Option<Box<dyn Any + Send>> {
        let mut states = self.states();
        let age = *states.ages.get(&key(owner, name))?;
        Some(states.remove(age)?.state)
    }

    /// Adds a state that was [taken](Self::take) or is new, and drops those whose adapter is gone or for which
    /// there is no more room.
    pub(super) fn put(
        &self,
        owner: &Arc<Owner>,
        name: &str,
        bytes: usize,
        state: Box<dyn Any + Send>,
    ) {
        let (mut states, mut dropped) = (self.states(), Vec::new());
        let owners_dropped = OWNERS_DROPPED.load(Ordering::Relaxed);
        if std::mem::replace(&mut states.owners_dropped, owners_dropped) != owners_dropped {
            dropped = states.remove_all(|it| it.owner.strong_count() == 0);
        }
        while let Some((&oldest, _)) = states.by_age.first_key_value()
            && (states.by_age.len() >= self.max_sessions || states.bytes + bytes > self.max_bytes)
        {
            dropped.extend(states.remove(oldest));
        }
        let (key, age) =
            (key(owner, name), states.by_age.last_key_value().map_or(0, |(age, _)| age + 1));
        states.ages.insert(key.clone(), age);
        states.by_age.insert(age, CachedState { owner: Arc::downgrade(owner), key, bytes, state });
        states.bytes += bytes;
        drop(states);
        drop(dropped);
    }

    pub(super) fn drop_all(&self, owner: &Arc<Owner>) {
        let dropped = self.states().remove_all(|it| it.owner.as_ptr() == Arc::as_ptr(owner));
        drop(dropped);
    }

    pub(super) fn bytes_of(&self, owner: &Arc<Owner>) -> usize {
        let states = self.states();
        states
            .by_age
            .values()
            .filter(|it| it.owner.as_ptr() == Arc::as_ptr(owner))
            .map(|it| it.bytes)
            .sum()
    }
}
