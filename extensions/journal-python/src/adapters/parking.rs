//! Taking turns at a session's lock with other processes.
//!
//! Opening a session checks its tail and syncs several times, which costs far more than an append.
//! So after a write the journal is parked here, still open, for the next write to take. It is closed
//! once it has been idle for a moment, and a process that is never idle steps aside now and then.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use journal_fs::Journal;
use pyo3::prelude::*;

use crate::error::Result;
use crate::waiting::LOCK_INTERVAL;

/// How long a journal stays open after its last write.
const MAX_IDLE: Duration = Duration::from_millis(100);
/// How long a busy process keeps a session before it lets others try.
const MAX_TURN: Duration = Duration::from_secs(1);
/// Each journal has two descriptors.
const MAX_PARKED: usize = 32;

/// A journal that this process has to itself.
pub struct Turn {
    pub journal: Journal,
    began: Instant,
}

impl Turn {
    pub fn begin(journal: Journal) -> Self {
        Self { journal, began: Instant::now() }
    }
}

/// The parked journals of one process.
pub struct Parking {
    pid: u32,
    parked: Mutex<Parked>,
    /// Held from taking a journal out until it is closed, so that `release` can wait for that.
    closing: Mutex<()>,
}

#[derive(Default)]
struct Parked {
    /// Each turn with the time of its last write, the longest idle first.
    turns: VecDeque<(Turn, Instant)>,
    /// Whether a thread is there to close them.
    is_watched: bool,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// This process's parking. A forked child gets a new one.
pub fn parking(_gil: Python<'_>) -> Arc<Parking> {
    // Locked only under the GIL, so a `fork()` never finds it held.
    static CURRENT: Mutex<Option<Arc<Parking>>> = Mutex::new(None);
    let (mut current, pid) = (lock(&CURRENT), std::process::id());
    if let Some(parents) = current.take_if(|parking| parking.pid != pid)
        && let Ok(mut parked) = parents.parked.try_lock()
    {
        // With its descriptors open here, a lock would outlive a parent that is killed.
        parked.turns.clear();
    }
    let new = || Arc::new(Parking { pid, parked: Mutex::default(), closing: Mutex::default() });
    current.get_or_insert_with(new).clone()
}

/// Closes the parked journals at or below `path`, or all of them.
#[pyfunction]
pub fn release_locks(py: Python<'_>, path: Option<PathBuf>) -> Result<()> {
    let parking = parking(py);
    let is_wanted = |dir: &Path| path.as_ref().is_none_or(|path| dir.starts_with(path));
    Ok(py.detach(|| parking.close_each(|turn, _| is_wanted(turn.journal.dir())))?)
}

impl Parking {
    fn take_first(&self, is_wanted: impl Fn(&Turn, Instant) -> bool) -> Option<Turn> {
        let turns = &mut lock(&self.parked).turns;
        let index = turns.iter().position(|(turn, since)| is_wanted(turn, *since))?;
        turns.remove(index).map(|(turn, _)| turn)
    }

    /// Takes out the journal of the session in `dir`, if it is parked and its turn may go on.
    pub fn take(&self, dir: &Path) -> Option<Turn> {
        let turn = self.take_first(|turn, _| turn.journal.dir() == dir)?;
        if turn.began.elapsed() > MAX_TURN {
            drop(turn);
            // Long enough for each process that waits to have tried.
            thread::sleep(2 * LOCK_INTERVAL);
            return None;
        }
        // Its writer may have stopped, or somebody may have deleted its directory.
        let view = turn.journal.latest().and_then(|view| view.refresh()?.intact());
        view.is_ok().then_some(turn)
    }

    /// Keeps a journal open for the next write. All that it has stored is durable already, so a
    /// failure to close it later loses nothing.
    pub fn park(self: &Arc<Self>, turn: Turn) {
        let mut parked = lock(&self.parked);
        if !parked.is_watched {
            let this = self.clone();
            let watcher = thread::Builder::new().name("journal".to_owned());
            if watcher.spawn(move || this.close_idle()).is_err() {
                drop(parked);
                return drop(turn);
            }
            parked.is_watched = true;
        }
        parked.turns.push_back((turn, Instant::now()));
        let surplus = (parked.turns.len() > MAX_PARKED).then(|| parked.turns.pop_front());
        drop(parked);
        drop(surplus);
    }

    /// Closes the journal of the session in `dir`, if it is parked.
    pub fn release(&self, dir: &Path) -> journal_fs::Result<()> {
        self.close_each(|turn, _| turn.journal.dir() == dir)
    }

    fn close_each(&self, is_wanted: impl Fn(&Turn, Instant) -> bool) -> journal_fs::Result<()> {
        // Those that busy threads park meanwhile are left, or this might never end.
        let start = Instant::now();
        loop {
            let _closing = lock(&self.closing);
            let turn = self.take_first(|turn, since| since <= start && is_wanted(turn, since));
            let Some(turn) = turn else { return Ok(()) };
            // A writer that has stopped has let go already, and its caller has had the error.
            if turn.journal.latest().and_then(|view| view.refresh()).is_ok() {
                turn.journal.close()?;
            }
        }
    }

    /// Closes each journal when it has been idle for long enough, until none is left.
    fn close_idle(&self) {
        loop {
            let mut parked = lock(&self.parked);
            let Some(idle) = parked.turns.front().map(|(_, since)| since.elapsed()) else {
                parked.is_watched = false;
                return;
            };
            drop(parked);
            thread::sleep(MAX_IDLE.saturating_sub(idle));
            let _ = self.close_each(|_, since| since.elapsed() >= MAX_IDLE);
        }
    }
}
