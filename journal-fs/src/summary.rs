//! One small summary for each session, so that a listing of thousands need not read their records.
//!
//! In a directory it is the [`Cache`] called `summary`, whose content is `SEGMENT BYTES TIME JSON`. The first two
//! say where the session's last record ended. A backend keeps it beside the session, and drops it with any
//! commit that appends lines and brings no new one.

use journal_core::{JsonBuf, SessionId};

use crate::backend::{Change, Fence};
use crate::cache::Cache;
use crate::error::Result;
use crate::head::HeadFile;
use crate::read::{Depth, Reader, View};
use crate::store::Store;
use crate::threads::{SESSIONS_PER_THREAD, map_on_all_cores};
use crate::write::Journal;

const CACHE: &str = "summary";
const VERSION: &str = "1";

/// What a program wants to list about a session. It holds only until the session's next record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    /// What orders the listing, such as the time of the last activity in microseconds.
    pub time: i64,
    /// The program's own content. Keep it short, since a listing looks at every session's.
    pub json: JsonBuf,
}

/// Which summaries [`Store::summaries`] gives.
#[derive(Clone, Debug, Default)]
pub struct SummaryQuery {
    /// What the sessions' ids start with.
    pub prefix: String,
    /// Pieces of text that a summary's JSON must all have.
    pub containing: Vec<String>,
    /// The time and the id of the last session on the page before.
    pub before: Option<(i64, SessionId)>,
    /// The most summaries to give.
    pub limit: Option<usize>,
}

impl SummaryQuery {
    /// Whether the query asks for this summary of the session `id`, if the limit allows.
    pub fn admits(&self, id: &SessionId, summary: &Summary) -> bool {
        self.before.as_ref().is_none_or(|(time, last)| (summary.time, id) < (*time, last))
            && self.containing.iter().all(|piece| summary.json.text().contains(piece))
    }
}

/// The answer to a [`SummaryQuery`].
#[derive(Clone, Debug, Default)]
pub struct Summaries {
    /// The sessions whose summaries fit the query, by falling time and then by falling id.
    pub found: Vec<(SessionId, Summary)>,
    /// Every session with the prefix whose summary is absent or out of date. Work those out from their
    /// records, and [`store`](Summary::store) them.
    pub unknown: Vec<SessionId>,
}

impl Summary {
    /// Keeps this as the summary of the session as `view` has it. It takes no lock, and has no effect on
    /// listings if the session has gone on since.
    ///
    /// # Errors
    ///
    /// As [`Cache::write`].
    pub fn store(&self, view: &View) -> Result<()> {
        let end = view.end;
        let Some(source) = &view.source else {
            let content =
                format!("{} {} {} {}", end.segment, end.byte, self.time, self.json.text());
            return Cache::overwrite(view, CACHE, VERSION, content.as_bytes());
        };
        let fence = Fence {
            incarnation: source.incarnation,
            last: end.offset,
            hash: end.hash,
            epoch: None,
        };
        source.backend.commit(&Change { summary: Some(self), ..Change::none(fence) }).map(drop)
    }

    /// The summary in a session's directory, if that covers its last record.
    fn read(reader: &Reader) -> Option<Self> {
        let cache = reader.read_cache(CACHE)?;
        let mut fields = str::from_utf8(cache.unchecked()).ok()?.splitn(4, ' ');
        let (segment, bytes) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        let (time, json) = (fields.next()?.parse().ok()?, JsonBuf::parse(fields.next()?).ok()?);

        // `HEAD` may lag, so only the files' lengths show that nothing has been appended.
        let session = &reader.session;
        let len_of = |number| session.stat(&session.segment(number)).map(|it| Some(it?.len)).ok();
        let head = || HeadFile::read(session).ok().flatten();
        let is_at_rest = len_of(segment) == Some(Some(bytes))
            && len_of(u32::saturating_add(segment, 1)) == Some(None)
            && head().is_some_and(|head| cache.ends_at(head.offset(), head.tip_hash()));
        let is_current = is_at_rest
            || reader.survey(Depth::Glance).and_then(View::intact).is_ok_and(|view| {
                cache.ends_at(Some(view.last_offset()), view.head().map(|head| head.hash))
            });
        is_current.then_some(Self { time, json })
    }
}

impl Journal {
    /// Keeps `summary` as that of all the records so far. On a backend it is stored by the next commit, so a
    /// [`Transaction`](crate::Transaction) stores it together with its records.
    ///
    /// # Errors
    ///
    /// If the writer has stopped, and as [`Cache::write`].
    pub fn set_summary(&self, summary: Summary) -> Result<()> {
        let view = self.latest()?;
        match self.outbox() {
            Some(outbox) => outbox.set_summary(view.last_offset(), summary),
            None => summary.store(&view)?,
        }
        Ok(())
    }
}

impl Store {
    /// The summaries that fit `query`, and the sessions that have none. It reads no record of a session that
    /// is at rest, and takes one call of a backend.
    ///
    /// # Errors
    ///
    /// If the store can't be listed.
    pub fn summaries(&self, query: &SummaryQuery) -> Result<Summaries> {
        if let Some(backend) = self.backend() {
            return backend.summaries(query);
        }
        let look = |name: &String| {
            let reader = self.reader(name).ok()?;
            match Summary::read(&reader) {
                Some(summary) if !query.admits(reader.id(), &summary) => None,
                None if reader.exists().is_ok_and(|exists| !exists) => None,
                summary => Some((reader.id().clone(), summary)),
            }
        };
        let names = self.names_starting_with(&query.prefix)?;
        let mut summaries = Summaries::default();
        for (id, summary) in
            map_on_all_cores(&names, SESSIONS_PER_THREAD, look).into_iter().flatten()
        {
            match summary {
                Some(summary) => summaries.found.push((id, summary)),
                None => summaries.unknown.push(id),
            }
        }
        summaries.found.sort_by(|(a_id, a), (b_id, b)| (b.time, b_id).cmp(&(a.time, a_id)));
        summaries.found.truncate(query.limit.unwrap_or(usize::MAX));
        Ok(summaries)
    }
}
