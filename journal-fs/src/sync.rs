//! The thread primitives that the writer is built on. With `--cfg shuttle` they are those of the
//! schedule explorer.

use std::sync::PoisonError;

#[cfg(shuttle)]
pub(crate) use shuttle::{
    sync::{Condvar, Mutex, MutexGuard, RwLock},
    thread,
};
#[cfg(not(shuttle))]
pub(crate) use std::{
    sync::{Condvar, Mutex, MutexGuard, RwLock},
    thread,
};

/// Locks `mutex`, even after a panic. The only code that may panic under one of these locks is a
/// caller's, and it runs while the guarded state is whole.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
