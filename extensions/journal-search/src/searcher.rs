//! Running a search: the work is spread over threads, and the hits come out in order.

use std::collections::HashSet;
use std::num::NonZero;
use std::ops::ControlFlow::{self, Continue};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use journal_core::json::validate;
use journal_core::{Offset, SessionId, SnapshotRef};
use journal_fs::{Reader, SnapshotFile};

use crate::blobs::search_blob;
use crate::parts::{Message, Plan, search_parts};
use crate::repeats::Repeats;
use crate::values::search_value;
use crate::{Error, Hit, Matcher, Progress, Result, Sink};

const DEFAULT_MAX_THREADS: usize = 4;
/// How many batches of messages a thread may get ahead of the sink.
const BACKLOG: usize = 16;

/// Searches sessions. Every record that it reads is checked, as in any other read.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Searcher {
    threads: Option<NonZero<usize>>,
}

/// How a search went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The hits that the sink was given.
    pub hits: u64,
    /// Whether the sink stopped the search.
    pub stopped: bool,
}

impl Searcher {
    /// A searcher with a thread for each core, up to four.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how many threads search.
    pub fn threads(self, threads: NonZero<usize>) -> Self {
        Self { threads: Some(threads) }
    }

    /// Searches `sessions` in their order, and gives `sink` the first match of each line of text.
    /// The threads that it starts have ended when it returns.
    ///
    /// # Errors
    ///
    /// Only [`Error::NoThread`]. A session that can't be read goes to [`Sink::unreadable`], and the
    /// others are still searched.
    pub fn search(
        &self,
        matcher: &Matcher,
        sessions: &[Reader],
        sink: &mut dyn Sink,
    ) -> Result<Summary> {
        let mut run = Run { matcher, sink, progress: Progress::default(), hits: 0 };
        let Continue(plans) = run.plan(sessions) else {
            return Ok(Summary { hits: 0, stopped: true });
        };
        let cores = || thread::available_parallelism().map_or(1, NonZero::get);
        let threads = self.threads.map_or_else(|| cores().min(DEFAULT_MAX_THREADS), NonZero::get);
        thread::scope(|scope| {
            let mut receivers = Vec::new();
            for first in 0..threads {
                let (sender, receiver) = sync_channel(BACKLOG);
                // A clone has its own scratch space, which threads would otherwise contend for.
                let (plans, matcher) = (&plans, matcher.clone());
                let work = move || search_parts(plans, first, threads, &matcher, &sender);
                thread::Builder::new().spawn_scoped(scope, work).map_err(Error::NoThread)?;
                receivers.push(receiver);
            }
            // The threads take the parts in turn, so reading from each in turn gives them in order.
            let mut parts = receivers.iter().cycle();
            let flow = plans.iter().try_for_each(|plan| run.session(plan, &mut parts));
            Ok(Summary { hits: run.hits, stopped: flow.is_break() })
        })
    }
}

/// The side of a search that talks to the sink.
struct Run<'a> {
    matcher: &'a Matcher,
    sink: &'a mut dyn Sink,
    progress: Progress,
    hits: u64,
}

impl Run<'_> {
    fn plan<'r>(&mut self, sessions: &'r [Reader]) -> ControlFlow<(), Vec<Plan<'r>>> {
        let mut plans = Vec::new();
        for reader in sessions {
            let plan = Plan::new(reader);
            self.progress.total_bytes += plan.bytes;
            self.sink.progress(self.progress)?;
            plans.push(plan);
        }
        Continue(plans)
    }

    fn report(&mut self, session: &SessionId, hit: Hit) -> ControlFlow<()> {
        self.hits += 1;
        self.sink.hit(session, hit)
    }

    /// Reports one session's hits. `parts` gives the channel of each of its parts.
    fn session<'r>(
        &mut self,
        plan: &Plan<'_>,
        parts: &mut impl Iterator<Item = &'r Receiver<Vec<Message>>>,
    ) -> ControlFlow<()> {
        let (session, hits_before, bytes_before) =
            (plan.reader.id(), self.hits, self.progress.bytes);
        let (mut repeats, mut snapshots, mut failure) = (Repeats::new(), Vec::new(), None);
        let (mut blobs, mut bad_blob) = (HashSet::new(), None);
        for (number, part) in (1..).zip(parts.take(plan.parts.len())) {
            for message in part.iter().flatten() {
                match message {
                    Message::EndOfPart(searched) => {
                        failure = failure.or(searched.err());
                        break;
                    }
                    // Nothing after damage is believed.
                    _ if failure.is_some() => {}
                    Message::Hit(hit) => repeats.push(hit, &mut |hit| self.report(session, hit))?,
                    Message::Blob(offset, hash) if blobs.insert(hash) => {
                        let matcher = self.matcher;
                        let mut emit = |hit| match hit {
                            Some(hit) => repeats.push(hit, &mut |hit| self.report(session, hit)),
                            None => self.sink.progress(self.progress),
                        };
                        match search_blob(matcher, plan.reader, &hash, offset, &mut emit) {
                            Ok(flow) => flow?,
                            Err(error) => bad_blob = bad_blob.or(Some(error)),
                        }
                    }
                    Message::Blob(..) => {}
                    Message::Snapshot(offset, file) => snapshots.push((offset, file)),
                }
            }
            let searched = plan.bytes.saturating_mul(number) / plan.parts.len() as u64;
            self.progress.bytes = bytes_before + searched;
            self.sink.progress(self.progress)?;
        }
        repeats.finish(&mut |hit| self.report(session, hit))?;
        if self.hits == hits_before {
            let error = self.title_and_snapshots(plan.reader, &snapshots)?;
            failure = failure.or(error);
        }
        if let Some(error) = failure.map(Error::from).or(bad_blob.map(Error::from)) {
            self.sink.unreadable(session, error);
        }
        Continue(())
    }

    /// Searches the title and then the snapshots, newest first, until one of them has a hit. They
    /// mostly repeat the records, so they matter only if no record has the text. Returns the error
    /// if a snapshot can't be read.
    fn title_and_snapshots(
        &mut self,
        reader: &Reader,
        snapshots: &[(Offset, SnapshotRef)],
    ) -> ControlFlow<(), Option<journal_fs::Error>> {
        let (matcher, session, hits_before) = (self.matcher, reader.id(), self.hits);
        if let Ok(meta) = reader.meta()
            && let Some(title) = meta.json().get("title")
        {
            let report = &mut |hit| self.report(session, hit);
            search_value(matcher, "title", Offset::ZERO, title, report)?;
        }
        for (offset, file) in snapshots.iter().rev() {
            if self.hits > hits_before {
                break;
            }
            self.sink.progress(self.progress)?;
            let bytes = match reader.snapshot(file) {
                Ok(SnapshotFile::Bytes(bytes)) => bytes,
                Ok(_) => continue,
                Err(error) => return Continue(Some(error)),
            };
            if let Ok(text) = str::from_utf8(&bytes)
                && let Ok(state) = validate(text, SnapshotRef::MAX_DEPTH)
            {
                let report = &mut |hit| self.report(session, hit);
                search_value(matcher, "snapshot", *offset, state, report)?;
            }
        }
        Continue(None)
    }
}
