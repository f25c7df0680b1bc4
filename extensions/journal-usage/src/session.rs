//! Reading what one session has used.

use std::time::SystemTime;

use journal_adapters::langgraph::timeline::TimelineBuilder;
use journal_core::{Json, Offset, SessionId};
use journal_fs::{Depth, Error, Reader, View};

use crate::cache_file;
use crate::responses::Response;
use crate::scan::Scan;

/// A smaller session is quick to read again, and is given no cache unless it has had one.
const MIN_CACHED_BYTES: u64 = 64 << 10;

/// A session's responses, and what tells which of them are its own.
#[derive(Debug)]
pub(crate) struct SessionUsage {
    pub id: SessionId,
    pub cwd: Option<String>,
    /// The tool or framework that it came from, if the count is by tool.
    pub tool: Option<&'static str>,
    pub created: Option<SystemTime>,
    /// The session's date, if some response has none of its own.
    pub date: Option<i64>,
    /// The last record that a fork or a salvage copied, or zero.
    pub copied_through: Offset,
    /// The session that this is a redacted fork of.
    pub redacted_from: Option<SessionId>,
    /// Whether it names a session that it was forked or spawned from.
    pub has_parent: bool,
    /// Whether it is a LangGraph thread. The records of a thread's copy don't say that they are copies.
    pub is_thread: bool,
    /// Whether it has encrypted records, which can't be counted.
    pub is_encrypted: bool,
    pub responses: Vec<Response>,
    /// Why it could not be read to its end.
    pub error: Option<Error>,
}

impl SessionUsage {
    pub fn read(reader: &Reader, check_all: bool) -> Self {
        let (skim, mut error, mut is_encrypted) = (reader.skim(check_all), None, false);
        let meta = skim.meta();
        // Lineage won't do: an import gives a fork too, though it copied no record.
        let fork = meta.as_ref().and_then(|meta| meta.json().get("forked_from"));
        let [source, offset, redacted] =
            fork.map(|fork| fork.pick(["session", "offset", "redacted"])).unwrap_or_default();
        let cache = cache_file::read(reader, &skim);
        let cached = cache.as_ref().and_then(|cache| cache_file::decode(cache, &skim));
        let (salvaged_at, mut responses) = cached.unwrap_or_else(|| {
            let mut scan = Scan::new(reader);
            error = scan.run(&skim, meta.as_ref()).err();
            is_encrypted = scan.is_encrypted;
            // Parsing every record, or unpacking them, costs far more than a skim, so it is done only once.
            let is_packed = || reader.has_plain_records().is_ok_and(|has_plain| !has_plain);
            let was_slow = || skim.bytes() >= MIN_CACHED_BYTES && (scan.was_slow() || is_packed());
            if error.is_none()
                && !is_encrypted
                && (cache.is_some() || was_slow())
                && let Ok(view) = reader.survey(Depth::Glance)
            {
                cache_file::write(&view, &skim, scan.salvaged_at, &scan.responses.list);
            }
            (scan.salvaged_at, scan.responses.list)
        });
        if let Some(Error::Replaced { .. }) = error {
            return Self::read(reader, check_all);
        }
        responses.shrink_to_fit();
        let is_undated = responses.iter().any(|response| response.ts.is_none());
        Self {
            id: reader.id().clone(),
            cwd: meta.as_ref().and_then(|meta| Some(meta.cwd()?.into_owned())),
            tool: None,
            created: meta.as_ref().and_then(|meta| meta.created_at()),
            date: if is_undated { reader.last_activity() } else { None },
            copied_through: salvaged_at
                .max(Offset::new(offset.and_then(Json::as_u64).unwrap_or(0))),
            redacted_from: redacted.and(source).and_then(|source| source.as_str()?.parse().ok()),
            has_parent: meta.as_ref().is_some_and(|meta| !meta.parents().is_empty()),
            is_thread: TimelineBuilder::if_thread(reader, meta.as_ref()).is_some(),
            is_encrypted,
            responses,
            error,
        }
    }

    /// Whether a fork or a salvage copied `response` into this session.
    pub fn is_copy(&self, response: &Response) -> bool {
        self.copied_through > Offset::ZERO && response.offset <= self.copied_through
    }
}

/// Counts a chained session, and writes the result into its folder as `usage.cache`. A [`Counter`](crate::Counter)
/// then reads only that, for as long as the session has the same records, packed or not.
///
/// `view` must be a view of the whole session, such as its writer's last. With any other view, nothing is
/// written.
///
/// The file can be deleted at any time. If it can't be made, counting only takes longer, so no failure is
/// reported.
pub fn cache(session: &Reader, view: &View) {
    let (skim, mut scan) = (session.skim(false), Scan::new(session));
    if skim.head().is_some() && scan.run(&skim, skim.meta().as_ref()).is_ok() && !scan.is_encrypted
    {
        cache_file::write(view, &skim, scan.salvaged_at, &scan.responses.list);
    }
}
