//! Sharing a session's lock with other processes.
//!
//! Opening a session checks its tail and syncs several times, which costs far more than an append. So after
//! a write the journal stays open, among the idle writers, for the next write to take. It is closed once it
//! has been idle for a moment, and a process that is never idle steps aside now and then.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use journal_fs::{Journal, Options, PerProcess, Reader, Store};

use crate::error::Result;

/// How often to try a locked session again. A busy process steps aside for twice as long.
pub const LOCK_INTERVAL: Duration = Duration::from_millis(10);
/// How long a journal stays open after its last write.
const MAX_IDLE: Duration = Duration::from_millis(100);
/// How long a busy process keeps a session before it lets others try.
const MAX_LEASE: Duration = Duration::from_secs(1);
/// How many idle writers are kept. Each has two descriptors.
const MAX_IDLE_WRITERS: usize = 32;

/// A journal that this process has to itself for a while.
pub(super) struct Lease {
    journal: Journal,
    began: Instant,
}

impl Lease {
    /// Takes the session's idle writer, or else opens the session. It never waits for another process.
    pub fn take(
        store: &Store,
        session: &Reader,
        options: impl FnOnce() -> Options,
    ) -> journal_fs::Result<Self> {
        if let Some(lease) = IdleWriters::of_this_process().take(session.dir()) {
            return Ok(lease);
        }
        let journal = store.open(session.id(), options().exclusive(true))?;
        Ok(Self { journal, began: Instant::now() })
    }

    /// Runs `write`, and then keeps the journal open for the next write.
    pub fn lend<T>(self, write: impl FnOnce(&Journal) -> T) -> T {
        let result = write(&self.journal);
        IdleWriters::of_this_process().keep(self);
        result
    }
}

/// Lets go of the locks that adapters in this process have kept from their last writes: those of the
/// sessions at or below `path`, or all of them.
///
/// Call it before anything else in this process opens or removes such a session, and at exit. In a forked
/// child, call it at once: a lock that the child inherited would otherwise outlive a parent that is killed.
///
/// # Errors
///
/// If a journal can't be closed. All that it stored is durable already.
pub fn release_locks(path: Option<&Path>) -> Result<()> {
    let is_wanted = |dir: &Path| path.is_none_or(|path| dir.starts_with(path));
    Ok(IdleWriters::of_this_process().close_each(|lease, _| is_wanted(lease.journal.dir()))?)
}

/// The journals that one process keeps open between writes.
#[derive(Default)]
struct IdleWriters {
    queue: Mutex<Queue>,
    /// This is held from taking a journal out until it is closed, so that a release can wait for that.
    closing: Mutex<()>,
}

#[derive(Default)]
struct Queue {
    /// Each lease with the time of its last write. The one that has been idle longest comes first.
    leases: VecDeque<(Lease, Instant)>,
    /// Whether a thread is running that will close them.
    is_watched: bool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl IdleWriters {
    fn of_this_process() -> &'static Self {
        static WRITERS: PerProcess<IdleWriters> = PerProcess::new();
        WRITERS.get_or_init(|| {
            // This closes only a forked child's descriptors. The parent keeps its locks.
            for mut queue in WRITERS.inherited().filter_map(|writers| writers.queue.try_lock().ok())
            {
                queue.leases.clear();
            }
            Self::default()
        })
    }

    fn take_first(&self, is_wanted: impl Fn(&Lease, Instant) -> bool) -> Option<Lease> {
        let leases = &mut lock(&self.queue).leases;
        let index = leases.iter().position(|(lease, since)| is_wanted(lease, *since))?;
        leases.remove(index).map(|(lease, _)| lease)
    }

    /// Takes out the lease of the session in `dir`, if there is one and it may go on.
    fn take(&self, dir: &Path) -> Option<Lease> {
        let lease = self.take_first(|lease, _| lease.journal.dir() == dir)?;
        if lease.began.elapsed() > MAX_LEASE {
            drop(lease);
            // This is long enough for each process that waits to have tried.
            thread::sleep(2 * LOCK_INTERVAL);
            return None;
        }
        // Its writer may have stopped, or somebody may have deleted its directory.
        let view = lease.journal.latest().and_then(|view| view.refresh()?.intact());
        view.is_ok().then_some(lease)
    }

    /// Keeps a journal open. All that it has stored is durable already, so a failure to close it later
    /// loses nothing.
    fn keep(&'static self, lease: Lease) {
        let mut queue = lock(&self.queue);
        if !queue.is_watched {
            let watcher = thread::Builder::new().name("journal".to_owned());
            if watcher.spawn(|| self.close_when_idle()).is_err() {
                drop(queue);
                return drop(lease);
            }
            queue.is_watched = true;
        }
        queue.leases.push_back((lease, Instant::now()));
        let surplus = (queue.leases.len() > MAX_IDLE_WRITERS).then(|| queue.leases.pop_front());
        drop(queue);
        drop(surplus);
    }

    fn close_each(&self, is_wanted: impl Fn(&Lease, Instant) -> bool) -> journal_fs::Result<()> {
        // The leases that busy threads add meanwhile are left, or this might never end.
        let start = Instant::now();
        loop {
            let _closing = lock(&self.closing);
            let lease = self.take_first(|lease, since| since <= start && is_wanted(lease, since));
            let Some(lease) = lease else { return Ok(()) };
            // A writer that has stopped has let go already, and its caller has had the error.
            if lease.journal.latest().and_then(|view| view.refresh()).is_ok() {
                lease.journal.close()?;
            }
        }
    }

    /// Closes each journal when it has been idle for long enough, until none is left.
    fn close_when_idle(&self) {
        loop {
            let mut queue = lock(&self.queue);
            let Some(idle) = queue.leases.front().map(|(_, since)| since.elapsed()) else {
                queue.is_watched = false;
                return;
            };
            drop(queue);
            thread::sleep(MAX_IDLE.saturating_sub(idle));
            let _ = self.close_each(|_, since| since.elapsed() >= MAX_IDLE);
        }
    }
}
