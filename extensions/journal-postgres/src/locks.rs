//! Keeping a session's lock live. It lapses by the server's clock, and no stored record depends on that.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use journal_fs::PerProcess;
use journal_fs::backend::{Incarnation, Lock};
use tokio_postgres::types::Type;

use crate::tables::Tables;

/// How long a lock stays live after its last renewal or append.
pub(crate) const LEASE: &str = "interval '12 seconds'";
const RENEWAL_INTERVAL: Duration = Duration::from_secs(3);

/// The locks that a process holds in one database. One thread renews them all.
#[derive(Debug)]
pub(crate) struct Locks {
    tables: Arc<Tables>,
    held: PerProcess<Mutex<Held>>,
}

#[derive(Debug, Default)]
struct Held {
    /// Each session with the epoch of its lock.
    locks: Vec<(i64, i64)>,
    is_renewed: bool,
}

impl Locks {
    pub fn new(tables: Arc<Tables>) -> Self {
        Self { tables, held: PerProcess::new() }
    }

    fn held(&self) -> MutexGuard<'_, Held> {
        self.held.get_or_init(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps a lock that has just been taken live, until the result is dropped.
    pub fn keep(self: &Arc<Self>, session: Incarnation, epoch: i64) -> Box<dyn Lock> {
        let mut held = self.held();
        held.locks.push((session.0, epoch));
        if !held.is_renewed {
            let locks = self.clone();
            // Without the thread, a lock lapses while its holder is idle, and the fence still holds.
            held.is_renewed = thread::Builder::new()
                .name("journal-locks".into())
                .spawn(move || locks.renew())
                .is_ok();
        }
        Box::new(HeldLock { locks: self.clone(), session, epoch })
    }

    fn renew(&self) {
        // A row that is locked is being appended to, which renews it too.
        let sql = format!(
            "UPDATE @.sessions SET locked_until = clock_timestamp() + {LEASE} WHERE id IN (
                SELECT id FROM @.sessions WHERE id = ANY ($1) AND epoch = ANY ($2) AND locked_until IS NOT NULL
                FOR UPDATE SKIP LOCKED)"
        );
        loop {
            thread::sleep(RENEWAL_INTERVAL);
            let mut held = self.held();
            if held.locks.is_empty() {
                held.is_renewed = false;
                return;
            }
            let (sessions, epochs): (Vec<_>, Vec<_>) = held.locks.iter().copied().unzip();
            drop(held);
            let params =
                |_| vec![(&sessions as _, Type::INT8_ARRAY), (&epochs as _, Type::INT8_ARRAY)];
            if let Err(error) = self.tables.query(&sql, params, Duration::ZERO) {
                tracing::warn!("the locks of open sessions were not renewed: {error}");
            }
        }
    }
}

#[derive(Debug)]
struct HeldLock {
    locks: Arc<Locks>,
    session: Incarnation,
    epoch: i64,
}

impl Lock for HeldLock {
    fn session(&self) -> Incarnation {
        self.session
    }

    fn epoch(&self) -> i64 {
        self.epoch
    }
}

impl Drop for HeldLock {
    fn drop(&mut self) {
        let mut held = self.locks.held();
        // In a forked child the list is new, so the parent's lock is left alone.
        let Some(index) = held.locks.iter().position(|(_, epoch)| *epoch == self.epoch) else {
            return;
        };
        held.locks.swap_remove(index);
        drop(held);
        let sql = "UPDATE @.sessions SET locked_until = NULL WHERE id = $1 AND epoch = $2";
        let params = |_| vec![(&self.session.0 as _, Type::INT8), (&self.epoch as _, Type::INT8)];
        if let Err(error) = self.locks.tables.query(sql, params, Duration::ZERO) {
            tracing::warn!("a session's lock was left to lapse: {error}");
        }
    }
}
