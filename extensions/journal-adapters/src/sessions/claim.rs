//! Letting one thread of this process use a session at a time, whichever adapter it goes through.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use journal_fs::PerProcess;

use crate::error::{Error, Result};

/// By the directory of each session that is in use: the thread that uses it, and what others wait on.
type Claims = HashMap<PathBuf, (Option<ThreadId>, Arc<Condvar>)>;

fn claims() -> MutexGuard<'static, Claims> {
    static CLAIMS: PerProcess<Mutex<Claims>> = PerProcess::new();
    CLAIMS.get_or_init(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
}

/// One thread's use of a session. It lasts for one call, which never waits for another process.
pub struct Claim(PathBuf);

impl Claim {
    /// Waits until no other thread uses the session in `dir`.
    ///
    /// It fails if this thread uses the session already, since that wait would never end. A serializer may
    /// have called the adapter, or have switched to another green thread.
    pub fn wait_for(dir: &Path) -> Result<Self> {
        let (mut claims, this_thread) = (claims(), thread::current().id());
        while let Some((user, released)) = claims.get(dir).cloned() {
            if user == Some(this_thread) {
                return Err(Error::Reentered);
            }
            claims = released.wait(claims).unwrap_or_else(PoisonError::into_inner);
        }
        claims.insert(dir.to_owned(), (Some(this_thread), Arc::default()));
        Ok(Self(dir.to_owned()))
    }

    /// The claim, unless the session is in use.
    pub fn if_free(dir: &Path) -> Option<Self> {
        let mut claims = claims();
        let Entry::Vacant(entry) = claims.entry(dir.to_owned()) else { return None };
        entry.insert((Some(thread::current().id()), Arc::default()));
        Some(Self(dir.to_owned()))
    }

    /// Notes that another thread will end this use, so that this one may wait for it too.
    pub fn hand_over(&self) {
        if let Some((user, _)) = claims().get_mut(&self.0) {
            *user = None;
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some((_, released)) = claims().remove(&self.0) {
            released.notify_all();
        }
    }
}
