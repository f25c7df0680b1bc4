//! Running jobs on all cores, while the caller's sink hears of them on the caller's thread.

use std::cmp::Reverse;
use std::num::NonZero;
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use journal_core::Progress;
use journal_fs::threads::map_on_threads;

use super::cache::TrackedFile;
use super::choose::{Choice, Chooser};
use super::job::Job;
use super::tally::Tally;
use crate::error::{Error, Result};
use crate::report::{Reporter, Sink, Warning};

/// A thread often waits for a sync, and another can use its core meanwhile.
const THREADS_PER_CORE: usize = 2;

/// Runs the groups side by side, and the jobs of each group in order. Returns the file of each job that
/// succeeded, and what became of it.
pub(super) fn run(
    mut groups: Vec<Vec<Job>>,
    chooser: &Chooser<'_>,
    tally: &mut Tally<'_>,
) -> Result<Vec<(TrackedFile, Choice)>> {
    // A large file that started last would leave the other cores idle.
    groups.sort_by_cached_key(|jobs| {
        Reverse(jobs.iter().map(|job| job.found.stamp.bytes).sum::<u64>())
    });
    let (is_stopped, (messages, received)) =
        (&AtomicBool::new(tally.is_stopped), mpsc::sync_channel(256));
    let run_group = move |jobs: &Vec<Job>| {
        let jobs = jobs.iter().take_while(|_| !is_stopped.load(Relaxed));
        Vec::from_iter(jobs.filter_map(|job| {
            let bytes = job.found.stamp.bytes;
            Relay { messages: &messages, is_stopped, bytes, reported: 0 }
                .run(job, chooser)
                .map(|choice| (job.tracked_file(), choice))
        }))
    };
    let threads = thread::available_parallelism().map_or(1, NonZero::get) * THREADS_PER_CORE;
    thread::scope(|scope| {
        let work = || map_on_threads(&groups, threads, run_group);
        let workers = thread::Builder::new().spawn_scoped(scope, work).map_err(Error::NoThread)?;
        for message in received {
            match message {
                Message::Read(bytes) => tally.advance(bytes),
                Message::Warning(warning) => tally.sink.warning(warning),
                Message::Failure(path, error) => tally.fail(&path, error),
            }
            is_stopped.store(tally.is_stopped, Relaxed);
        }
        let done = workers.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        if tally.is_stopped {
            Err(Error::Stopped)
        } else {
            Ok(done.into_iter().flatten().collect())
        }
    })
}

/// What a worker tells the caller's thread.
enum Message {
    Read(u64),
    Warning(Warning),
    Failure(PathBuf, Error),
}

/// The sink of one job, which passes everything on to the caller's thread.
struct Relay<'a> {
    messages: &'a SyncSender<Message>,
    is_stopped: &'a AtomicBool,
    /// The file's size, and how much of that has been reported as read.
    bytes: u64,
    reported: u64,
}

impl Relay<'_> {
    fn run(mut self, job: &Job, chooser: &Chooser<'_>) -> Option<Choice> {
        let path = &job.found.path;
        let done = match Reporter::new(&mut self).in_file(path, |it| chooser.run(job, it)) {
            Ok(done) => Some(done),
            Err(Error::Stopped) => None,
            Err(error) => {
                self.failure(path, error);
                None
            }
        };
        self.report_read(self.bytes);
        done
    }

    fn send(&self, message: Message) {
        // The receiver outlives the workers.
        let _ = self.messages.send(message);
    }

    fn report_read(&mut self, bytes: u64) {
        let bytes = bytes.min(self.bytes);
        self.send(Message::Read(bytes.saturating_sub(self.reported)));
        self.reported = bytes;
    }
}

impl Sink for Relay<'_> {
    fn progress(&mut self, progress: Progress) -> ControlFlow<()> {
        self.report_read(progress.bytes);
        if self.is_stopped.load(Relaxed) { Break(()) } else { Continue(()) }
    }

    fn warning(&mut self, warning: Warning) {
        self.send(Message::Warning(warning));
    }

    fn failure(&mut self, path: &Path, error: Error) {
        self.send(Message::Failure(path.to_owned(), error));
    }
}
