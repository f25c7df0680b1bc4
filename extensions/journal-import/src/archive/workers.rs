//! Running jobs on all cores, and telling the caller's sink about them on the caller's thread.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::num::NonZero;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use journal_core::SessionId;
use journal_fs::threads::map_on_threads;

use super::Archived;
use super::job::{Done, Job};
use crate::error::{Error, Result};
use crate::report::warning::{Progress, Reporter, Sink, Warning};

/// A thread often waits for a sync, and another can use its core meanwhile.
const THREADS_PER_CORE: usize = 2;

/// What a worker tells the caller's thread.
enum Message {
    Read(u64),
    Warning(Warning),
    Failure(PathBuf, Error),
    Done(Box<Done>),
}

/// The sink of one job.
struct Relay<'a> {
    messages: &'a SyncSender<Message>,
    is_stopped: &'a AtomicBool,
    /// The file's size, and how much of that has been reported.
    bytes: u64,
    reported: u64,
}

impl Relay<'_> {
    fn send(&self, message: Message) {
        // The receiver outlives the workers.
        let _ = self.messages.send(message);
    }

    fn report(&mut self, bytes: u64) {
        let bytes = bytes.min(self.bytes);
        self.send(Message::Read(bytes.saturating_sub(self.reported)));
        self.reported = bytes;
    }
}

impl Sink for Relay<'_> {
    fn progress(&mut self, progress: Progress) -> ControlFlow<()> {
        self.report(progress.bytes);
        if self.is_stopped.load(Relaxed) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    fn warning(&mut self, warning: Warning) {
        self.send(Message::Warning(warning));
    }

    fn failure(&mut self, path: &Path, error: Error) {
        self.send(Message::Failure(path.to_owned(), error));
    }
}

/// The state of one run.
pub(super) struct Workers<'a> {
    pub sink: &'a mut dyn Sink,
    pub counts: Archived,
    /// The sessions in which something is wrong, and those in which something was put right.
    pub faulty: BTreeSet<SessionId>,
    pub mended: BTreeSet<SessionId>,
    progress: Progress,
    is_stopped: bool,
}

impl<'a> Workers<'a> {
    pub fn new(sink: &'a mut dyn Sink) -> Self {
        Self {
            sink,
            counts: Archived::default(),
            faulty: BTreeSet::new(),
            mended: BTreeSet::new(),
            progress: Progress { bytes: 0, total: None },
            is_stopped: false,
        }
    }

    /// Says how many bytes of transcripts the run has to read.
    pub fn expect(&mut self, total: u64) {
        self.progress.total = Some(total);
    }

    pub fn fail(&mut self, path: &Path, error: Error) {
        self.counts.failed += 1;
        self.sink.failure(path, error);
    }

    pub fn advance(&mut self, bytes: u64) {
        self.progress.bytes += bytes;
        self.is_stopped |= self.sink.progress(self.progress).is_break();
    }

    /// Fails if the sink asks to stop.
    pub fn go_on(&mut self) -> Result<()> {
        self.advance(0);
        if self.is_stopped { Err(Error::Stopped) } else { Ok(()) }
    }

    /// Runs the groups side by side, and the jobs of each in order.
    pub fn run(
        &mut self,
        mut groups: Vec<Vec<Job>>,
        run: impl Fn(&Job, &mut Reporter<'_>) -> Result<Done> + Sync,
    ) -> Result<Vec<Done>> {
        // A large file that started last would leave the other cores idle.
        groups.sort_by_cached_key(|jobs| {
            Reverse(jobs.iter().map(|job| job.found.stamp.bytes).sum::<u64>())
        });
        let (is_stopped, (messages, received)) =
            (&AtomicBool::new(self.is_stopped), mpsc::sync_channel(256));
        let run = &run;
        let run_group = move |jobs: &Vec<Job>| {
            for job in jobs.iter().take_while(|_| !is_stopped.load(Relaxed)) {
                let Job { found, .. } = job;
                let mut relay = Relay {
                    messages: &messages,
                    is_stopped,
                    bytes: found.stamp.bytes,
                    reported: 0,
                };
                match Reporter::new(&mut relay).in_file(&found.path, |it| run(job, it)) {
                    Ok(done) => relay.send(Message::Done(Box::new(done))),
                    Err(Error::Stopped) => {}
                    Err(error) => relay.failure(&found.path, error),
                }
                relay.report(u64::MAX);
            }
        };
        let threads = thread::available_parallelism().map_or(1, NonZero::get) * THREADS_PER_CORE;
        let mut done = Vec::new();
        thread::scope(|scope| {
            let work = || map_on_threads(&groups, threads, run_group);
            thread::Builder::new().spawn_scoped(scope, work).map_err(Error::NoThread)?;
            for message in received {
                done.extend(self.receive(message));
                is_stopped.store(self.is_stopped, Relaxed);
            }
            if self.is_stopped { Err(Error::Stopped) } else { Ok(done) }
        })
    }

    fn receive(&mut self, message: Message) -> Option<Done> {
        match message {
            Message::Read(bytes) => self.advance(bytes),
            Message::Warning(warning) => self.sink.warning(warning),
            Message::Failure(path, error) => self.fail(&path, error),
            Message::Done(done) => {
                let Archived { imported, unchanged, .. } = &mut self.counts;
                *if done.is_new { imported } else { unchanged } += 1;
                self.mended.extend(done.is_mended.then(|| done.session.clone()));
                self.faulty.extend(done.memory.is_faulty.then(|| done.session.clone()));
                return Some(*done);
            }
        }
        None
    }
}
