//! Listing threads by their last activity, from one small [`Summary`] of each.
//!
//! A summary's JSON has the `title`, and the newest checkpoint's `metadata` and `step`. An encrypted thread's
//! has none of these. A thread whose metadata JSON can't hold keeps no summary, and is read for each listing.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::fmt;

use journal_core::{ErrorKind, Json, JsonBuf, SessionId};
use journal_fs::{Summaries, Summary, SummaryQuery};

use super::entries::Key;
use super::saver::{Cached, MetadataFilter, Saver, ThreadId};
use super::serializer::Serializer;
use crate::error::{Error, Result};
use crate::framework::Framework;

const MAX_TITLE_CHARS: usize = 200;
/// A listing looks at every summary, so longer metadata is left to be read from its thread.
pub(super) const MAX_METADATA_BYTES: usize = 16 << 10;

/// The title that an event gives its thread, if no earlier one has: the start of the user's message.
pub(super) fn title_in(event: Json<'_>) -> Option<String> {
    let [event_type, payload] = event.pick(["type", "payload"]);
    let prompt = payload
        .filter(|_| event_type.and_then(Json::as_str).is_some_and(|it| it == "turn_started"));
    Some(prompt?.get("prompt")?.as_str()?.chars().take(MAX_TITLE_CHARS).collect())
}

/// What a listing shows of a thread.
pub(super) struct Shown<'a> {
    pub time: i64,
    pub title: Option<&'a str>,
    pub metadata: Option<&'a JsonBuf>,
    pub step: Option<i64>,
}

impl Shown<'_> {
    pub fn into_summary(self) -> Summary {
        let known = self.metadata.map(|it| [("metadata", it.clone()), ("step", self.step.into())]);
        let title = self.title.map(|title| ("title", title.into()));
        Summary { time: self.time, json: JsonBuf::object(known.into_iter().flatten().chain(title)) }
    }
}

/// Whether a listing that asks for some metadata can go by this summary.
pub(super) fn is_worth_keeping(summary: &Summary, serializer: &impl Serializer) -> bool {
    serializer.seals() || summary.json.as_json().get("metadata").is_some()
}

/// Which threads to list.
pub struct ThreadQuery<'a, V> {
    /// Tells by the newest checkpoint's metadata whether a thread is wanted.
    pub filter: Option<MetadataFilter<'a, V>>,
    /// Keys of the metadata, each with a string or an integer that `filter` requires there. They rule most
    /// threads out before any object is made.
    pub required: Vec<(String, JsonBuf)>,
    /// The last activity and the id of the last thread on the page before.
    pub before: Option<(i64, ThreadId)>,
    /// The most threads to give.
    pub limit: Option<usize>,
}

impl<V> fmt::Debug for ThreadQuery<'_, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadQuery").field("limit", &self.limit).finish_non_exhaustive()
    }
}

/// A thread in a listing.
#[derive(Debug)]
pub struct ListedThread<V> {
    /// Its id.
    pub thread: ThreadId,
    /// The time of its last event, in microseconds since the Unix epoch.
    pub last_activity: i64,
    /// The start of the first message of its user, unless it is encrypted.
    pub title: Option<String>,
    /// Its newest checkpoint's metadata, less `step` if that is given apart.
    pub metadata: V,
    /// The metadata's `step`.
    pub step: Option<i64>,
}

impl<S: Serializer> Saver<S> {
    /// The threads that have a checkpoint and fit `query`, the most recently active first. If a thread has to
    /// be read and is damaged, it is left out, and `on_damage` is given its error.
    pub fn recent_threads(
        &self,
        query: &ThreadQuery<'_, S::Object>,
        mut on_damage: impl FnMut(Error),
    ) -> Result<Vec<ListedThread<S::Object>>> {
        let (limit, mut summary_query) =
            (query.limit.unwrap_or(usize::MAX), self.summary_query(query)?);
        let by_time = SummaryQuery { containing: Vec::new(), ..summary_query.clone() };
        let mut worked_out = HashMap::new();
        loop {
            let Summaries { found, unknown } = self.sessions.store().summaries(&summary_query)?;
            for name in unknown {
                if let Entry::Vacant(entry) = worked_out.entry(name) {
                    let summary = unless_damaged(self.summarize(entry.key()), &mut on_damage)?;
                    entry.insert(summary);
                }
            }
            // If the store has cut its answer short, nothing is known of the threads after its last.
            let end = found.last().filter(|_| Some(found.len()) == summary_query.limit);
            let end = end.map(|(name, summary)| (summary.time, name));
            let others =
                worked_out.iter().filter_map(|(name, summary)| Some((name, summary.as_ref()?)));
            let others = others
                .filter(|(name, it)| by_time.admits(name, it) && Some((it.time, *name)) > end);
            let by_name =
                HashMap::<_, _>::from_iter(others.chain(found.iter().map(|(name, it)| (name, it))));
            let in_order = BTreeMap::from_iter(
                by_name.into_iter().map(|(name, it)| (Reverse((it.time, name)), it)),
            );

            let listed = in_order.into_iter().filter_map(|(Reverse((_, name)), summary)| {
                unless_damaged(self.listed(name, summary, query.filter), &mut on_damage).transpose()
            });
            let listed = listed.take(limit).collect::<Result<Vec<_>>>()?;
            if listed.len() == limit || end.is_none() {
                return Ok(listed);
            }
            summary_query.limit = summary_query.limit.map(|limit| limit.saturating_mul(16));
        }
    }

    fn summary_query(&self, query: &ThreadQuery<'_, S::Object>) -> Result<SummaryQuery> {
        let is_readable = !self.serializer.seals();
        let member = |(key, value): &(String, JsonBuf)| {
            format!("{}:{}", JsonBuf::from(key.as_str()).text(), value.text())
        };
        let place =
            |(time, thread): &(i64, ThreadId)| thread.name().parse().map(|name| (*time, name));
        Ok(SummaryQuery {
            prefix: Framework::LangGraph.prefix(),
            containing: query.required.iter().filter(|_| is_readable).map(member).collect(),
            before: query
                .before
                .as_ref()
                .map(place)
                .transpose()
                .map_err(journal_fs::Error::from)?,
            limit: query.limit.filter(|_| is_readable),
        })
    }

    /// Works a thread's summary out from its records, and keeps it for the next listing.
    fn summarize(&self, name: &SessionId) -> Result<Option<Summary>> {
        self.sessions.read(name.as_str(), &self.serializer, |session: &mut Cached<S>| {
            let summary = S::attached(|| self.open(session).summary(None))?;
            if let (Some(summary), Some(view)) = (&summary, session.cursor.view())
                && is_worth_keeping(summary, &self.serializer)
            {
                // Someone who may only read can still list.
                let _ = summary.store(view);
            }
            Ok(summary)
        })
    }

    /// The thread with this summary, unless `filter` rules it out.
    fn listed(
        &self,
        name: &SessionId,
        summary: &Summary,
        filter: Option<MetadataFilter<'_, S::Object>>,
    ) -> Result<Option<ListedThread<S::Object>>> {
        let [metadata, step, title] = summary.json.as_json().pick(["metadata", "step", "title"]);
        let newest = match metadata {
            Some(json) => Some((self.serializer.object_of(json)?, step.and_then(Json::as_i64))),
            None => self.read(&ThreadId::Session(name.clone()), |thread| {
                let entry =
                    thread.index.checkpoint(Key { namespace: "", id: thread.index.latest("") });
                entry.map(|entry| Ok((thread.load(entry.metadata)?, entry.step))).transpose()
            })?,
        };
        let Some((metadata, step)) = newest else { return Ok(None) };
        if !filter.map_or(Ok(true), |filter| filter(&metadata, step))? {
            return Ok(None);
        }
        let title = title.and_then(Json::as_str).map(String::from);
        Ok(Some(ListedThread {
            thread: self.id_of(name.clone())?,
            last_activity: summary.time,
            title,
            metadata,
            step,
        }))
    }
}

fn unless_damaged<T>(
    result: Result<Option<T>>,
    on_damage: &mut impl FnMut(Error),
) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Corrupt => {
            on_damage(error);
            Ok(None)
        }
        result => result,
    }
}
