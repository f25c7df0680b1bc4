//! Reading the sessions, and ranking those that have all the words.

use std::collections::{HashSet, VecDeque};
use std::ops::ControlFlow::{self, Continue};

use journal_core::{Digest, Json, Offset, Period, SessionId, SnapshotRef};
use journal_fs::threads::{SESSIONS_PER_THREAD, map_on_all_cores};
use journal_fs::{Finding, Findings, Meta, Reader, SnapshotFile, skim_all};

use super::score::Collection;
use super::sieve::{InRecord, Session, WordSearch};
use super::tally::{Mention, Tally};
use super::words::Words;
use crate::blobs::search_blob;
use crate::excerpt::Context;
use crate::filter::Filter;
use crate::plan::{Plan, SNAPSHOT};
use crate::query::Query;
use crate::records::Found;
use crate::values::search_value;
use crate::{Error, Hit, Matcher, Result, text};

/// How many sessions are opened before the first of them is read.
const SESSIONS_AT_A_TIME: usize = 512;

/// Finds the sessions that have all of some words, in any order and case, and ranks them by BM25.
///
/// It looks where a [`Searcher`](crate::Searcher) does. A word is found inside a longer word too, so text
/// needs no spaces, but there it counts for less. Prompts count most, then the title and the model's messages,
/// and then all else. It keeps no index, and reads each session once.
///
/// ```
/// use journal_core::AgentEvent;
/// use journal_search::Finder;
///
/// # let base = tempfile::tempdir()?;
/// let store = journal_chain::store(&base);
/// for (session, prompt) in [("a", "Stripe sends duplicate webhooks"), ("b", "Add a webhook")] {
///     store.open(session, Default::default())?.append(AgentEvent::turn_started("t1", prompt))?;
/// }
/// let ranking = Finder::new().find("webhook stripe", &store.select(&Default::default())?)?;
/// assert_eq!((ranking.matching, ranking.best[0].session.as_str()), (1, "a"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Finder {
    filter: Filter,
    limit: usize,
    check_all: bool,
}

/// What a [`Finder`] found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Ranking {
    /// The best sessions, best first. Among equals, the one that was active last comes first.
    pub best: Vec<FoundSession>,
    /// How many sessions have all the words.
    pub matching: usize,
    /// The words that no session has.
    pub absent_words: Vec<String>,
    /// The sessions that could not be read to their end. They are ranked by what could be read. One that was
    /// removed meanwhile is here too, as `session_not_found`.
    pub unreadable: Vec<(SessionId, Error)>,
}

/// A session that has all the words.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FoundSession {
    /// Its id.
    pub session: SessionId,
    /// Its title, if it has one.
    pub title: Option<String>,
    /// [Its date](Reader::last_activity), in microseconds since the Unix epoch.
    pub last_activity: Option<i64>,
    /// The directory that it worked in.
    pub cwd: Option<String>,
    /// The place that best shows why it was found.
    pub hit: Hit,
    /// Its score, which can be compared only with those of the same ranking.
    pub score: f64,
}

impl Default for Finder {
    fn default() -> Self {
        Self { filter: Filter::default(), limit: 10, check_all: false }
    }
}

impl Finder {
    /// A finder of the ten best sessions.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how many sessions are wanted.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Looks only in the texts with this [`label`](Hit::label), or with another that is given this way.
    pub fn kind(mut self, label: impl Into<String>) -> Self {
        self.filter.kinds.push(label.into());
        self
    }

    /// Looks in no text with this [`label`](Hit::label).
    pub fn without_kind(mut self, label: impl Into<String>) -> Self {
        self.filter.excluded_kinds.push(label.into());
        self
    }

    /// Looks only in the records of `period`, as [`Searcher::period`](crate::Searcher::period) does.
    pub fn period(mut self, period: Period) -> Self {
        self.filter.period = period;
        self
    }

    /// Sets whether every byte of every record is checked, and not only the records that may match.
    pub fn check_all(self, check_all: bool) -> Self {
        Self { check_all, ..self }
    }

    /// Ranks those of `sessions` that have all the `words`, which are separated by white space. The threads that
    /// it starts have ended when it returns.
    ///
    /// # Errors
    ///
    /// [`Error::NoWords`], or [`Error::InvalidPattern`] if the words are too long to compile. No session's
    /// failure ends the call: look at [`Ranking::unreadable`].
    pub fn find(&self, words: &str, sessions: &[Reader]) -> Result<Ranking> {
        let words = Words::new(words)?;
        let query = |matcher: &Matcher| Query {
            matcher: matcher.clone(),
            filter: self.filter.clone(),
            context: Context::default(),
            check_all: self.check_all,
        };
        let (any, each) = (query(&words.any), Vec::from_iter(words.each.iter().map(query)));
        let mut collection = Collection::new(each.len());
        let (mut matching, mut unreadable) = (Vec::new(), Vec::new());
        let mut waiting = VecDeque::from_iter(sessions.iter().cloned());
        while !waiting.is_empty() {
            let some = Vec::from_iter(waiting.drain(..waiting.len().min(SESSIONS_AT_A_TIME)));
            let open = |reader: &Reader| Session::new(reader, &any, each.len());
            let opened = map_on_all_cores(&some, SESSIONS_PER_THREAD, open);
            let _ = skim_all(&opened, WordSearch::new(&any, &each), None, |session, findings| {
                let Plan { reader, skim, .. } = &session.plan;
                let (tally, failure) = Count::new(&session.plan, &words, &each).run(findings);
                if let Some(Error::Journal(journal_fs::Error::Replaced { .. })) = failure {
                    waiting.push_back(reader.clone());
                    return Continue(());
                }
                collection.add(skim.bytes(), &tally.words);
                unreadable.extend(failure.map(|error| (reader.id().clone(), error)));
                if tally.has_all_words() {
                    matching.push((reader.clone(), skim.bytes(), tally));
                }
                Continue::<()>(())
            });
        }
        Ok(Ranking {
            matching: matching.len(),
            absent_words: collection.absent_words().map(|at| words.spelled[at].clone()).collect(),
            best: self.best(matching, &collection),
            unreadable,
        })
    }

    /// The best of some sessions, each of which comes with its size.
    fn best(&self, all: Vec<(Reader, u64, Tally)>, collection: &Collection) -> Vec<FoundSession> {
        let mut scored = Vec::from_iter(all.into_iter().filter_map(|(reader, bytes, tally)| {
            let score = collection.score(bytes, &tally.words, &tally.together);
            Some((score, reader, tally.into_best_hit()?))
        }));
        scored.sort_by(|first, second| second.0.total_cmp(&first.0));
        // A date takes some reading, so only the sessions that may make the list get one.
        let lowest = scored.get(self.limit.saturating_sub(1)).map_or(0.0, |(score, ..)| *score);
        scored.retain(|(score, ..)| *score >= lowest);
        let mut best = map_on_all_cores(&scored, SESSIONS_PER_THREAD, |(score, reader, hit)| {
            let meta = reader.meta().ok();
            FoundSession {
                session: reader.id().clone(),
                title: meta.as_ref().and_then(Meta::title).map(String::from),
                last_activity: reader.last_activity(),
                cwd: meta.as_ref().and_then(Meta::cwd).map(String::from),
                hit: hit.clone(),
                score: *score,
            }
        });
        best.sort_by(|first, second| {
            let by_date = second.last_activity.cmp(&first.last_activity);
            second.score.total_cmp(&first.score).then(by_date)
        });
        best.truncate(self.limit);
        best
    }
}

/// The count of the words in one session.
struct Count<'a> {
    plan: &'a Plan,
    meta: Option<Meta>,
    words: &'a Words,
    /// The query of each word.
    queries: &'a [Query],
    tally: Tally,
}

impl<'a> Count<'a> {
    fn new(plan: &'a Plan, words: &'a Words, queries: &'a [Query]) -> Self {
        let meta = plan.skim.meta();
        let is_subagent = meta.as_ref().is_some_and(|meta| !meta.spawned_by().is_empty());
        Self { plan, meta, words, queries, tally: Tally::new(queries.len(), is_subagent) }
    }

    /// Gives the count, and the first reason why a part of the session could not be read.
    fn run(mut self, findings: Findings<'_, InRecord>) -> (Tally, Option<Error>) {
        let (mut blobs, mut snapshots, mut failure) = (HashSet::new(), Vec::new(), None);
        for finding in findings {
            match finding {
                Ok(Finding::Found(InRecord::Words(mentions))) => {
                    self.tally.add(mentions, self.words);
                }
                Ok(Finding::Found(InRecord::File(Found::Blob(at, hash)))) if blobs.insert(hash) => {
                    failure = failure.or(self.blob(at, &hash).err());
                }
                Ok(Finding::Found(InRecord::File(Found::Snapshot(at, file)))) => {
                    snapshots.push((at, file));
                }
                Ok(_) => {}
                Err(error) => failure = Some(error.into()),
            }
        }
        if let Some(meta) = self.meta.take()
            && let Some(title) = meta.json().get("title")
            && self.queries.iter().all(|query| query.filter.period.contains(self.plan.date))
        {
            self.value("title", Offset::ZERO, title);
        }
        for (offset, file) in snapshots.iter().rev().filter(|_| self.plan.wants_snapshots) {
            if !self.tally.has_all_words() {
                failure = failure.or(self.snapshot(*offset, file).err());
            }
        }
        (self.tally, failure)
    }

    fn blob(&mut self, offset: Offset, hash: &Digest) -> Result<()> {
        let mut mentions = Vec::new();
        for query in self.queries {
            let mut mention = Mention::default();
            let emit = &mut |hit: Option<Hit>| hit.map_or(Continue(()), |hit| mention.add(hit));
            let _: ControlFlow<()> = search_blob(query, &self.plan.reader, hash, offset, emit)?;
            mentions.push(mention);
        }
        self.tally.add(mentions, self.words);
        Ok(())
    }

    fn snapshot(&mut self, offset: Offset, file: &SnapshotRef) -> Result<()> {
        if let SnapshotFile::Bytes(bytes) = self.plan.reader.snapshot(file)?
            && let Some(state) = str::from_utf8(&bytes).ok().and_then(text::parse)
        {
            self.value(SNAPSHOT, offset, state);
        }
        Ok(())
    }

    fn value(&mut self, label: &str, offset: Offset, json: Json<'_>) {
        let mention = |query: &Query| {
            let mut mention = Mention::default();
            if query.filter.wants(label) {
                let _ = search_value(query, label, offset, json, &mut |hit| mention.add(hit));
            }
            mention
        };
        self.tally.add(self.queries.iter().map(mention).collect(), self.words);
    }
}
