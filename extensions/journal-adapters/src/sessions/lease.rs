//! Sharing a session's lock with other processes.
//!
//! Opening a session checks its tail and syncs several times, which costs far more than an append. So after
//! a write the journal stays open, among the idle writers, for the next write to take. It is closed once it
//! has been idle for a moment, and a process that is never idle steps aside now and then.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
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
    let (writers, start) = (IdleWriters::of_this_process(), Instant::now());
    // The leases that busy threads add meanwhile are left, or this might never end.
    writers.close_each(|dir, since| since <= start && is_wanted(dir))?;
    drop(writers.queue_once_closed(is_wanted));
    Ok(())
}

/// The journals that one process keeps open between writes.
#[derive(Default)]
struct IdleWriters {
    queue: Mutex<Queue>,
    /// This is notified whenever a journal has been closed.
    closed: Condvar,
}

#[derive(Default)]
struct Queue {
    /// Each lease with the time of its last write. The one that has been idle longest comes first.
    leases: VecDeque<(Lease, Instant)>,
    /// The directories of the journals that were taken out, and are being closed.
    closing: Vec<PathBuf>,
    /// Whether a thread is running that closes the idle journals.
    is_watched: bool,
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

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The queue, as soon as none of the wanted sessions is being closed. Until then they are still locked.
    fn queue_once_closed(&self, is_wanted: impl Fn(&Path) -> bool) -> MutexGuard<'_, Queue> {
        let is_closing = |queue: &mut Queue| queue.closing.iter().any(|dir| is_wanted(dir));
        self.closed.wait_while(self.queue(), is_closing).unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes out the lease of the session in `dir`, if there is one and it may go on.
    fn take(&self, dir: &Path) -> Option<Lease> {
        let mut queue = self.queue_once_closed(|closing| closing == dir);
        let index = queue.leases.iter().position(|(lease, _)| lease.journal.dir() == dir)?;
        let (lease, _) = queue.leases.remove(index)?;
        drop(queue);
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
        let mut queue = self.queue();
        if !queue.is_watched {
            let watcher = thread::Builder::new().name("journal".to_owned());
            if watcher.spawn(|| self.close_when_idle()).is_err() {
                drop(queue);
                return drop(lease);
            }
            queue.is_watched = true;
        }
        queue.leases.push_back((lease, Instant::now()));
        if queue.leases.len() > MAX_IDLE_WRITERS {
            let _ = self.close(queue, 0);
        }
    }

    /// Closes the journal at this place in the queue, and unlocks the queue meanwhile.
    fn close(&self, mut queue: MutexGuard<'_, Queue>, index: usize) -> journal_fs::Result<()> {
        let Some((Lease { journal, .. }, _)) = queue.leases.remove(index) else { return Ok(()) };
        let dir = journal.dir().to_owned();
        queue.closing.push(dir.clone());
        drop(queue);
        // A writer that has stopped has let go already, and its caller has had the error.
        let is_running = journal.latest().and_then(|view| view.refresh()).is_ok();
        let closed = Some(journal).filter(|_| is_running).map_or(Ok(()), Journal::close);
        self.queue().closing.retain(|closing| *closing != dir);
        self.closed.notify_all();
        closed
    }

    /// Closes the journals that are wanted, by their directories and the times of their last writes.
    fn close_each(&self, is_wanted: impl Fn(&Path, Instant) -> bool) -> journal_fs::Result<()> {
        loop {
            let queue = self.queue();
            match queue
                .leases
                .iter()
                .position(|(lease, since)| is_wanted(lease.journal.dir(), *since))
            {
                Some(index) => self.close(queue, index)?,
                None => return Ok(()),
            }
        }
    }

    /// Closes each journal when it has been idle for long enough, until none is left.
    fn close_when_idle(&self) {
        loop {
            let mut queue = self.queue();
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
