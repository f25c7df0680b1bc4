//! Keeping a sweep away from a snapshot or a blob that is stored but that no record names yet.

use std::sync::PoisonError;

use crate::error::{Error, Result};
use crate::sync::{Mutex, RwLock, lock, thread};

/// A read-write lock that a thread can't deadlock on by asking for it twice.
#[derive(Debug, Default)]
pub(crate) struct SnapshotLock {
    lock: RwLock<()>,
    holders: Mutex<Vec<(thread::ThreadId, Role)>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Any number of threads may store snapshots and blobs at once.
    Storing,
    /// A sweep or an erasure runs alone.
    Sweeping,
}

/// Takes a thread off the list of holders, even after a panic.
struct Holding<'a>(&'a SnapshotLock, thread::ThreadId);

impl Drop for Holding<'_> {
    fn drop(&mut self) {
        lock(&self.0.holders).retain(|(holder, _)| *holder != self.1);
    }
}

impl SnapshotLock {
    pub fn is_held_by_this_thread(&self) -> bool {
        lock(&self.holders).iter().any(|(holder, _)| *holder == thread::current().id())
    }

    /// Runs `work` under the lock. Only storing may be nested, and only inside storing.
    pub fn hold<T>(&self, role: Role, work: impl FnOnce() -> T) -> Result<T> {
        let this = thread::current().id();
        let held = lock(&self.holders).iter().find(|(holder, _)| *holder == this).map(|it| it.1);
        match held {
            Some(Role::Storing) if role == Role::Storing => return Ok(work()),
            Some(_) => return Err(Error::Reentrant),
            None => lock(&self.holders).push((this, role)),
        }
        let _holding = Holding(self, this);
        let (_shared, _exclusive);
        match role {
            Role::Storing => _shared = self.lock.read().unwrap_or_else(PoisonError::into_inner),
            Role::Sweeping => {
                _exclusive = self.lock.write().unwrap_or_else(PoisonError::into_inner)
            }
        }
        Ok(work())
    }
}
