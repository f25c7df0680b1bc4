//! Running a search: the work is spread over threads, and the hits come out in order.

use std::collections::HashSet;
use std::num::NonZero;
use std::ops::ControlFlow::{self, Continue};
use std::sync::mpsc::{Receiver, channel, sync_channel};
use std::thread;

use journal_core::json::validate;
use journal_core::{MAX_RECORD_DEPTH, Offset, Period, SnapshotRef};
use journal_fs::threads::{SESSIONS_PER_THREAD, map_on_all_cores};
use journal_fs::{Left, Reader, SnapshotFile};

use crate::blobs::search_blob;
use crate::excerpt::Context;
use crate::filter::Filter;
use crate::parts::{Message, Queue, search_parts};
use crate::plan::{Plan, SNAPSHOT};
use crate::query::Query;
use crate::repeats::Repeats;
use crate::values::search_value;
use crate::{Error, Hit, Matcher, Progress, Result, Sink};

const DEFAULT_MAX_THREADS: usize = 8;
/// How many batches of messages a thread may get ahead of the sink.
const BACKLOG: usize = 16;
/// How many sessions are opened before the first of them is searched.
const PLANS_AT_A_TIME: usize = 512;
/// A built-in fold keeps what a record holds a few levels further down.
const MAX_SNAPSHOT_DEPTH: usize = MAX_RECORD_DEPTH + 4;

/// Searches sessions.
///
/// It scans their bytes, and checks only the records that may match. So it notices a segment that is
/// missing, cut or zeroed, and a line too many or too few; but a changed byte in some other record is
/// noticed only with [`check_all`](Self::check_all).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Searcher {
    threads: Option<NonZero<usize>>,
    filter: Filter,
    context: Context,
    check_all: bool,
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
    /// A searcher with a thread for each core, up to eight.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how many threads search.
    pub fn threads(self, threads: NonZero<usize>) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Sets whether every byte of every record is checked, as in any other read. That is several times
    /// slower.
    pub fn check_all(self, check_all: bool) -> Self {
        Self { check_all, ..self }
    }

    /// Gives each hit up to so many of the lines above and below it, from the same text.
    pub fn context(self, before: usize, after: usize) -> Self {
        Self { context: Context { before, after }, ..self }
    }

    /// Reports only the hits with this [`label`](Hit::label), or with another that is given this way.
    pub fn kind(mut self, label: impl Into<String>) -> Self {
        self.filter.kinds.push(label.into());
        self
    }

    /// Reports no hit with this [`label`](Hit::label).
    pub fn without_kind(mut self, label: impl Into<String>) -> Self {
        self.filter.excluded_kinds.push(label.into());
        self
    }

    /// Searches only the records whose `ts` is in `period`, and the blobs that those name. A record with
    /// no `ts`, and a title, have [their session's date](Reader::last_activity).
    pub fn period(mut self, period: Period) -> Self {
        self.filter.period = period;
        self
    }

    /// Sets whether each session is read only up to its first hit. Damage after that is not reported.
    pub fn first_hit_only(mut self, first_hit_only: bool) -> Self {
        self.filter.first_hit_only = first_hit_only;
        self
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
        let query = &Query {
            matcher: matcher.clone(),
            filter: self.filter.clone(),
            context: self.context,
            check_all: self.check_all,
        };
        let cores = || thread::available_parallelism().map_or(1, NonZero::get);
        let threads = self.threads.map_or_else(|| cores().min(DEFAULT_MAX_THREADS), NonZero::get);
        let mut run =
            Run { query, sink, progress: Progress::default(), hits: 0, has_enough: false };
        for some in Vec::from_iter(sessions).chunks(PLANS_AT_A_TIME) {
            let plans = map_on_all_cores(some, SESSIONS_PER_THREAD, |it| Plan::new(it, query));
            if run.sessions(&plans, threads)?.is_break() {
                return Ok(Summary { hits: run.hits, stopped: true });
            }
        }
        Ok(Summary { hits: run.hits, stopped: false })
    }
}

/// The side of a search that talks to the sink.
struct Run<'a> {
    query: &'a Query,
    sink: &'a mut dyn Sink,
    progress: Progress,
    hits: u64,
    /// Whether the current session has had the one hit that is wanted of it.
    has_enough: bool,
}

impl Run<'_> {
    fn sessions(&mut self, plans: &[Plan<'_>], threads: usize) -> Result<ControlFlow<()>> {
        for plan in plans {
            self.progress.total_bytes = self.progress.total_bytes.saturating_add(plan.skim.bytes());
        }
        if self.sink.progress(self.progress).is_break() {
            return Ok(ControlFlow::Break(()));
        }
        let queue = &Queue::new(plans);
        thread::scope(|scope| {
            let ((takers, taken), mut receivers) = (channel(), Vec::new());
            for thread in 0..threads {
                let (sender, receiver) = sync_channel(BACKLOG);
                // A clone has its own scratch space, which threads would otherwise contend for.
                let (query, takers) = (self.query.clone(), takers.clone());
                let work = move || search_parts(queue, &query, (thread, &takers), &sender);
                thread::Builder::new().spawn_scoped(scope, work).map_err(Error::NoThread)?;
                receivers.push(receiver);
            }
            drop(takers);
            let mut parts = taken.iter().map(|thread| &receivers[thread]);
            Ok(plans.iter().try_for_each(|plan| self.session(plan, &mut parts)))
        })
    }

    fn report(&mut self, plan: &Plan<'_>, hit: Hit) -> ControlFlow<()> {
        let filter = &self.query.filter;
        if self.has_enough || !filter.wants(&hit.label) {
            return Continue(());
        }
        if filter.first_hit_only {
            self.has_enough = true;
            plan.end();
        }
        self.hits += 1;
        self.sink.hit(plan.reader.id(), hit)
    }

    /// Reports one session's hits. `parts` gives the channel of each of its parts.
    fn session<'r>(
        &mut self,
        plan: &Plan<'_>,
        parts: &mut impl Iterator<Item = &'r Receiver<Vec<Message>>>,
    ) -> ControlFlow<()> {
        self.has_enough = false;
        let (hits_before, bytes_before) = (self.hits, self.progress.bytes);
        let (mut repeats, mut snapshots, mut failure) = (Repeats::new(), Vec::new(), None);
        let (mut blobs, mut bad_blob) = (HashSet::new(), None);
        for (number, part) in (1..).zip(parts.take(plan.skim.parts())) {
            for message in part.iter().flatten() {
                match message {
                    Message::EndOfPart(end) => {
                        // Nothing after damage is believed.
                        if !plan.is_over() && !matches!(end, Ok(Left::LaterParts)) {
                            failure = end.err();
                            plan.end();
                        }
                        break;
                    }
                    _ if plan.is_over() => {}
                    Message::Hit(hit) => repeats.push(hit, &mut |hit| self.report(plan, hit))?,
                    Message::Blob(offset, hash) if blobs.insert(hash) => {
                        let query = self.query;
                        let mut emit = |hit| match hit {
                            Some(hit) => repeats.push(hit, &mut |hit| self.report(plan, hit)),
                            None => self.sink.progress(self.progress),
                        };
                        match search_blob(query, plan.reader, &hash, offset, &mut emit) {
                            Ok(flow) => flow?,
                            Err(error) => bad_blob = bad_blob.or(Some(error)),
                        }
                    }
                    Message::Blob(..) => {}
                    Message::Snapshot(offset, file) => snapshots.push((offset, file)),
                }
            }
            let searched = plan.skim.bytes().saturating_mul(number) / plan.skim.parts() as u64;
            self.progress.bytes = bytes_before.saturating_add(searched);
            self.sink.progress(self.progress)?;
        }
        repeats.finish(&mut |hit| self.report(plan, hit))?;
        // The title and the snapshots mostly repeat the records, so they matter only if no record has
        // the text. But what a pruned journal has lost is in its snapshots alone, the oldest above all.
        if self.hits == hits_before {
            self.title(plan)?;
        }
        if plan.is_pruned || self.hits == hits_before {
            if !plan.is_pruned {
                snapshots.reverse();
            }
            failure = failure.or(self.snapshots(plan, &snapshots)?);
        }
        if let Some(error) = failure.map(Error::from).or(bad_blob.map(Error::from))
            && !self.has_enough
        {
            self.sink.unreadable(plan.reader.id(), error);
        }
        Continue(())
    }

    fn title(&mut self, plan: &Plan<'_>) -> ControlFlow<()> {
        let query = self.query;
        if query.filter.period.contains(plan.date)
            && let Some(meta) = plan.skim.meta()
            && let Some(title) = meta.json().get("title")
        {
            search_value(query, "title", Offset::ZERO, title, &mut |hit| self.report(plan, hit))?;
        }
        Continue(())
    }

    /// Searches the snapshots in order, until one of them has a hit. Returns the error if a snapshot
    /// can't be read.
    fn snapshots(
        &mut self,
        plan: &Plan<'_>,
        snapshots: &[(Offset, SnapshotRef)],
    ) -> ControlFlow<(), Option<journal_fs::Error>> {
        let (query, reader, hits_before) = (self.query, plan.reader, self.hits);
        for (offset, file) in snapshots {
            if self.hits > hits_before || !plan.wants_snapshots {
                break;
            }
            self.sink.progress(self.progress)?;
            let bytes = match reader.snapshot(file) {
                Ok(SnapshotFile::Bytes(bytes)) => bytes,
                Ok(_) => continue,
                Err(error) => return Continue(Some(error)),
            };
            if let Ok(text) = str::from_utf8(&bytes)
                && let Ok(state) = validate(text, MAX_SNAPSHOT_DEPTH)
            {
                let report = &mut |hit| self.report(plan, hit);
                search_value(query, SNAPSHOT, *offset, state, report)?;
            }
        }
        Continue(None)
    }
}
