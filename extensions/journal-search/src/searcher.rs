//! Running a search: the work is spread over threads, and the hits come out in order.

use std::collections::HashSet;
use std::num::NonZero;
use std::ops::ControlFlow::{self, Continue};

use journal_core::{Offset, Period, Progress, SnapshotRef};
use journal_fs::threads::{SESSIONS_PER_THREAD, map_on_all_cores};
use journal_fs::{Finding, Findings, Reader, SnapshotFile, skim_all};

use crate::blobs::search_blob;
use crate::excerpt::Context;
use crate::filter::Filter;
use crate::plan::{Plan, SNAPSHOT};
use crate::query::Query;
use crate::records::{Found, RecordSearch};
use crate::repeats::Repeats;
use crate::text;
use crate::values::search_value;
use crate::{Error, Hit, Matcher, Result, Sink};

/// How many sessions are opened before the first of them is searched.
const PLANS_AT_A_TIME: usize = 512;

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
    /// No session's failure ends the search. A session that can't be read goes to
    /// [`Sink::unreadable`], and the others are still searched.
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
        let mut run = Run {
            query,
            sink,
            threads: self.threads,
            progress: Progress::default(),
            hits: 0,
            has_enough: false,
        };
        for some in sessions.chunks(PLANS_AT_A_TIME) {
            let plans = map_on_all_cores(some, SESSIONS_PER_THREAD, |it| Plan::new(it, query));
            if run.sessions(&plans).is_break() {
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
    threads: Option<NonZero<usize>>,
    progress: Progress,
    hits: u64,
    /// Whether the current session has had the one hit that is wanted of it.
    has_enough: bool,
}

impl Run<'_> {
    fn sessions(&mut self, plans: &[Plan]) -> ControlFlow<()> {
        let sizes = plans.iter().map(|plan| plan.skim.bytes());
        self.progress.total =
            Some(sizes.fold(self.progress.total.unwrap_or(0), u64::saturating_add));
        self.sink.progress(self.progress)?;
        let search = RecordSearch::new(self.query);
        skim_all(plans, search, self.threads, |plan, findings| self.session(plan, findings))
    }

    fn report(&mut self, plan: &Plan, hit: Hit) -> ControlFlow<()> {
        let filter = &self.query.filter;
        if self.has_enough || !filter.wants(&hit.label) {
            return Continue(());
        }
        self.has_enough = filter.first_hit_only;
        self.hits += 1;
        self.sink.hit(plan.reader.id(), hit)
    }

    /// Reports one session's hits.
    fn session(&mut self, plan: &Plan, findings: Findings<'_, Found>) -> ControlFlow<()> {
        self.has_enough = false;
        let (hits_before, bytes_before) = (self.hits, self.progress.bytes);
        let (mut repeats, mut snapshots, mut failure) = (Repeats::new(), Vec::new(), None);
        let (mut blobs, mut bad_blob) = (HashSet::new(), None);
        for finding in findings {
            match finding {
                Ok(Finding::Found(Found::Hit(hit))) => {
                    repeats.push(hit, &mut |hit| self.report(plan, hit))?;
                }
                Ok(Finding::Found(Found::Blob(offset, hash))) if blobs.insert(hash) => {
                    let query = self.query;
                    let mut emit = |hit| match hit {
                        Some(hit) => repeats.push(hit, &mut |hit| self.report(plan, hit)),
                        None => self.sink.progress(self.progress),
                    };
                    match search_blob(query, &plan.reader, &hash, offset, &mut emit) {
                        Ok(flow) => flow?,
                        Err(error) => bad_blob = bad_blob.or(Some(error)),
                    }
                }
                Ok(Finding::Found(Found::Blob(..))) => {}
                Ok(Finding::Found(Found::Snapshot(offset, file))) => snapshots.push((offset, file)),
                Ok(Finding::Progress(bytes)) => {
                    self.progress.bytes = bytes_before.saturating_add(bytes);
                    self.sink.progress(self.progress)?;
                }
                Err(error) => failure = Some(error),
            }
            if self.has_enough {
                break;
            }
        }
        let bytes_after = bytes_before.saturating_add(plan.skim.bytes());
        if std::mem::replace(&mut self.progress.bytes, bytes_after) < bytes_after {
            self.sink.progress(self.progress)?;
        }
        // Hits can't be taken back, so a search that has given some ends with the error instead.
        if self.hits == hits_before && matches!(failure, Some(journal_fs::Error::Replaced { .. })) {
            return self.sessions(&[Plan::new(&plan.reader, self.query)]);
        }
        repeats.finish(&mut |hit| self.report(plan, hit))?;
        // The title and the snapshots mostly repeat the records, so they matter only if no record has
        // the text. But what a pruned journal has lost is in its snapshots alone, the oldest above all.
        let wants_all = self.query.matcher.is_narrowed();
        if wants_all || self.hits == hits_before {
            self.title(plan)?;
        }
        if wants_all || plan.is_pruned || self.hits == hits_before {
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

    fn title(&mut self, plan: &Plan) -> ControlFlow<()> {
        let query = self.query;
        if query.filter.period.contains(plan.date)
            && let Some(meta) = plan.skim.meta()
            && let Some(title) = meta.json().get("title")
        {
            search_value(query, "title", Offset::ZERO, title, &mut |hit| self.report(plan, hit))?;
        }
        Continue(())
    }

    /// Searches the snapshots in order, until one of them has a hit or, for a narrowed matcher, to their end.
    /// Returns the error if a snapshot can't be read.
    fn snapshots(
        &mut self,
        plan: &Plan,
        snapshots: &[(Offset, SnapshotRef)],
    ) -> ControlFlow<(), Option<journal_fs::Error>> {
        let (query, reader, hits_before) = (self.query, &plan.reader, self.hits);
        for (offset, file) in snapshots {
            if (self.hits > hits_before && !query.matcher.is_narrowed()) || !plan.wants_snapshots {
                break;
            }
            self.sink.progress(self.progress)?;
            let bytes = match reader.snapshot(file) {
                Ok(SnapshotFile::Bytes(bytes)) => bytes,
                Ok(_) => continue,
                Err(error) => return Continue(Some(error)),
            };
            if let Some(state) = str::from_utf8(&bytes).ok().and_then(text::parse) {
                let report = &mut |hit| self.report(plan, hit);
                search_value(query, SNAPSHOT, *offset, state, report)?;
            }
        }
        Continue(None)
    }
}
