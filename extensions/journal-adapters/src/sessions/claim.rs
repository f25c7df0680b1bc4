//! Letting one thread of this process use a session at a time, whichever adapter it goes through.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use journal_fs::PerProcess;

/// The directory of each session that is in use, and what other threads wait on for it.
type Claims = HashMap<PathBuf, Arc<Condvar>>;

fn claims() -> MutexGuard<'static, Claims> {
    static CLAIMS: PerProcess<Mutex<Claims>> = PerProcess::new();
    CLAIMS.get_or_init(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
}

/// One thread's use of a session. It lasts for one call, which never waits for another process.
pub struct Claim(PathBuf);

impl Claim {
    /// Waits until no other thread uses the session in `dir`.
    pub fn wait_for(dir: &Path) -> Self {
        let mut claims = claims();
        while let Some(released) = claims.get(dir).cloned() {
            claims = released.wait(claims).unwrap_or_else(PoisonError::into_inner);
        }
        claims.insert(dir.to_owned(), Arc::default());
        Self(dir.to_owned())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some(released) = claims().remove(&self.0) {
            released.notify_all();
        }
    }
}
