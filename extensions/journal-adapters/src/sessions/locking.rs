//! Writing to a session in a directory, with its lock held only for that one write.
//!
//! So another process can go on with a session at once, and one that stalls between two calls holds up nobody.
//! The writer [pauses](Journal::pause), which makes the next write as quick as if it had stayed open. What a
//! pause leaves for later, `HEAD` and the summary, is written by one thread of the process.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use journal_fs::{Journal, Options, Paused, PerProcess, Store, Summary};

use super::session::{Session, State};
use crate::error::Result;

/// How long a pause is left unfinished. `HEAD` is due within 200 ms, and the rest is for its syncs.
const DELAY: Duration = Duration::from_millis(150);
/// With more unfinished pauses than this, the thread is behind, and each writer finishes its own.
const MAX_UNFINISHED: usize = 256;

/// Runs `write` under the session's lock. It never waits for another process.
pub fn write<S: State, T>(
    store: &Store,
    session: &mut Session<S>,
    options: impl Fn() -> Options,
    host: &S::Host,
    write: impl FnOnce(&mut Session<S>, &Journal) -> Result<T>,
) -> Result<T> {
    let finisher = Finisher::of_this_process();
    let earlier = finisher.take(session.reader().dir());
    let paused = earlier.as_ref().map(|it| &it.paused).or(session.paused.as_ref());
    let opened = paused.and_then(|paused| store.resume(paused).transpose());
    let journal =
        match opened.unwrap_or_else(|| store.open(session.reader().id(), options().briefly())) {
            Ok(journal) => journal,
            Err(error) => {
                earlier.into_iter().for_each(|earlier| finisher.add(earlier));
                return Err(error.into());
            }
        };
    let mut summary = None;
    let result = session.write(host, &journal, write, |new| {
        summary = new;
        Ok(())
    });
    // A writer that has stopped has let go already, and its caller has had the error.
    session.paused = journal.pause().ok();
    if let Some(paused) = session.paused.clone() {
        let due = earlier.map_or_else(|| Instant::now() + DELAY, |earlier| earlier.due);
        finisher.add(Unfinished { paused, summary, due });
    }
    result
}

/// Writes now what the adapters of this process would write within 200 ms, for the sessions at or below
/// `path`, or for all. Call it at exit. No record is lost without it.
pub fn finish_writes(path: Option<&Path>) {
    let is_wanted = |dir: &Path| path.is_none_or(|path| dir.starts_with(path));
    let (finisher, latest) = (Finisher::of_this_process(), Instant::now() + DELAY);
    // Those that busy threads add meanwhile are left, or this might never end.
    while finisher.finish_first(|it| it.due <= latest && is_wanted(it.dir())) {}
    drop(finisher.queue_once_finished(is_wanted));
}

struct Unfinished {
    paused: Paused,
    summary: Option<Summary>,
    due: Instant,
}

impl Unfinished {
    fn dir(&self) -> &Path {
        self.paused.dir()
    }

    /// If this fails, the next writer brings `HEAD` up to date, and the next listing the summary.
    fn finish(self) {
        let _ = self.paused.finish();
        let _ = self.summary.map(|summary| summary.store(self.paused.view()));
    }
}

/// The pauses that one process has yet to finish.
#[derive(Default)]
struct Finisher {
    queue: Mutex<Queue>,
    /// This is notified whenever a pause has been finished.
    finished: Condvar,
}

#[derive(Default)]
struct Queue {
    /// The one that is due first comes first.
    waiting: VecDeque<Unfinished>,
    /// The directories of those that were taken out, and are being finished.
    finishing: Vec<PathBuf>,
    has_thread: bool,
}

impl Finisher {
    fn of_this_process() -> &'static Self {
        static FINISHER: PerProcess<Finisher> = PerProcess::new();
        FINISHER.get_or_init(Self::default)
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The queue, as soon as none of the wanted sessions is being finished. Until then they are locked.
    fn queue_once_finished(&self, is_wanted: impl Fn(&Path) -> bool) -> MutexGuard<'_, Queue> {
        let is_busy = |queue: &mut Queue| queue.finishing.iter().any(|dir| is_wanted(dir));
        self.finished.wait_while(self.queue(), is_busy).unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes out the unfinished pause of the session in `dir`.
    fn take(&self, dir: &Path) -> Option<Unfinished> {
        let mut queue = self.queue_once_finished(|other| other == dir);
        let index = queue.waiting.iter().position(|it| it.dir().as_os_str() == dir.as_os_str())?;
        queue.waiting.remove(index)
    }

    fn add(&'static self, unfinished: Unfinished) {
        let mut queue = self.queue();
        if !queue.has_thread {
            let thread = thread::Builder::new().name("journal".to_owned());
            queue.has_thread = thread.spawn(|| self.finish_when_due()).is_ok();
        }
        if !queue.has_thread
            || queue.waiting.len() >= MAX_UNFINISHED
            || unfinished.due <= Instant::now()
        {
            drop(queue);
            return unfinished.finish();
        }
        let place = queue.waiting.partition_point(|it| it.due <= unfinished.due);
        queue.waiting.insert(place, unfinished);
    }

    /// Finishes the first that is wanted, and returns whether there was one.
    fn finish_first(&self, is_wanted: impl Fn(&Unfinished) -> bool) -> bool {
        let mut queue = self.queue();
        let Some(first) =
            queue.waiting.iter().position(is_wanted).and_then(|at| queue.waiting.remove(at))
        else {
            return false;
        };
        let dir = first.dir().to_owned();
        queue.finishing.push(dir.clone());
        drop(queue);
        first.finish();
        self.queue().finishing.retain(|other| *other != dir);
        self.finished.notify_all();
        true
    }

    /// Finishes each pause when it is due, until there has been none for a while.
    fn finish_when_due(&self) {
        // One that a writer has taken out comes back with its old time, so no sleep may be long.
        const STEP: Duration = Duration::from_millis(25);
        let mut last_busy = Instant::now();
        loop {
            thread::sleep(STEP);
            let now = Instant::now();
            while self.finish_first(|it| it.due <= now) {}
            let mut queue = self.queue();
            if !queue.waiting.is_empty() {
                last_busy = now;
            } else if last_busy.elapsed() > DELAY {
                queue.has_thread = false;
                return;
            }
        }
    }
}
