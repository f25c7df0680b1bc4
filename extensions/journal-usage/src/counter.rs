//! Adding up the sessions' responses under a key.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use journal_adapters::tool_of;
use journal_core::{Period, SessionId, Tokens};
use journal_fs::Reader;
use journal_fs::threads::{SESSIONS_PER_THREAD, map_on_all_cores};
use serde::Serialize;

use crate::Error;
use crate::copies::count_once;
use crate::responses::Response;
use crate::session::SessionUsage;

/// What a [`Row`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GroupBy {
    /// The day of the record, as `2026-09-21`. One with no `ts` has its session's date.
    Day,
    /// The month of that day, as `2026-09`.
    Month,
    /// The record's `model`, else the value of its branch's `state` key `model`. In a LangGraph thread it is
    /// the model that the message names.
    Model,
    /// The session. A subagent has a row of its own.
    Session,
    /// The session's `cwd`.
    Directory,
    /// The [tool or framework](journal_adapters::tool_of) that the session came from, such as `codex`.
    Tool,
}

/// Totals the tokens of sessions.
#[derive(Clone, Debug)]
#[must_use]
pub struct Counter {
    group_by: GroupBy,
    period: Period,
    time_zone: Option<TimeZone>,
    check_all: bool,
}

/// What a [`Counter`] found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Totals {
    /// A row for each key that has any tokens. Days and months come in order, and other keys the largest first.
    pub rows: Vec<Row>,
    /// The sessions that could not be read to their end, by id. They are counted up to there. One that
    /// was removed meanwhile is here too, as `session_not_found`.
    pub unreadable: Vec<(SessionId, Error)>,
    /// The LangGraph threads that have encrypted records, by id. The tokens in those records are not counted.
    pub encrypted: Vec<SessionId>,
}

/// The tokens under one key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// The day, month, model, session, directory or tool; `None` where that is not known.
    pub key: Option<String>,
    /// Their sum.
    #[serde(flatten)]
    pub tokens: Tokens,
}

/// A row's key, which is made into text only once.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Key<'a> {
    Day(Date),
    /// Its first day.
    Month(Date),
    Text(&'a str),
}

impl Key<'_> {
    fn into_text(self) -> String {
        match self {
            Self::Day(day) => day.to_string(),
            Self::Month(day) => day.strftime("%Y-%m").to_string(),
            Self::Text(text) => text.to_owned(),
        }
    }
}

impl Totals {
    /// The sum of the rows.
    pub fn sum(&self) -> Tokens {
        let mut sum = Tokens::default();
        for row in &self.rows {
            sum += row.tokens;
        }
        sum
    }
}

impl Counter {
    /// A counter for all of time, with days in the system's time zone.
    pub fn new(group_by: GroupBy) -> Self {
        Self { group_by, period: Period::default(), time_zone: None, check_all: false }
    }

    /// Counts only what was used in `period`.
    pub fn period(self, period: Period) -> Self {
        Self { period, ..self }
    }

    /// Sets where a day begins and ends.
    pub fn time_zone(self, time_zone: TimeZone) -> Self {
        Self { time_zone: Some(time_zone), ..self }
    }

    /// Sets whether every byte of every record is checked. Otherwise only the records that count are, and
    /// other damage is noticed only where that is cheap: a segment that is missing, cut or zeroed, or a
    /// line too many or too few.
    pub fn check_all(self, check_all: bool) -> Self {
        Self { check_all, ..self }
    }

    /// Reads `sessions`, each of which must be given once. The threads that it
    /// starts have ended when it returns. Look at [`Totals::unreadable`] before you rely on the rows.
    pub fn count(&self, sessions: &[Reader]) -> Totals {
        let mut sessions = map_on_all_cores(sessions, 1, |reader| {
            // A session's tool is in its first records, which a count from the cache would not read.
            let tool = || tool_of(reader, reader.meta().ok().as_ref());
            let tool = (self.group_by == GroupBy::Tool).then(tool).flatten();
            SessionUsage { tool, ..SessionUsage::read(reader, self.check_all) }
        });
        count_once(&mut sessions);

        let time_zone = self.time_zone.clone().unwrap_or_else(TimeZone::system);
        let mut sums = BTreeMap::<_, Tokens>::new();
        for session in map_on_all_cores(&Vec::from_iter(&sessions), SESSIONS_PER_THREAD, |it| {
            self.sums(it, &time_zone)
        }) {
            for (key, tokens) in session {
                *sums.entry(key).or_default() += tokens;
            }
        }
        let row =
            |(key, tokens): (Option<Key<'_>>, _)| Row { key: key.map(Key::into_text), tokens };
        let mut rows: Vec<Row> = sums.into_iter().map(row).collect();
        if !matches!(self.group_by, GroupBy::Day | GroupBy::Month) {
            rows.sort_by_key(|row| Reverse(row.tokens.total()));
        }
        let encrypted = sessions.iter().filter(|session| session.is_encrypted);
        let mut encrypted: Vec<_> = encrypted.map(|session| session.id.clone()).collect();
        encrypted.sort();
        let mut unreadable: Vec<_> =
            sessions.into_iter().filter_map(|session| Some((session.id, session.error?))).collect();
        unreadable.sort_by(|first, second| first.0.cmp(&second.0));
        Totals { rows, unreadable, encrypted }
    }

    fn sums<'a>(
        &self,
        session: &'a SessionUsage,
        time_zone: &TimeZone,
    ) -> BTreeMap<Option<Key<'a>>, Tokens> {
        let mut sums = BTreeMap::<_, Tokens>::new();
        for response in session.responses.iter().filter(|response| response.tokens.total() > 0) {
            if self.period.contains(response.ts.or(session.date)) {
                *sums.entry(self.key(session, response, time_zone)).or_default() += response.tokens;
            }
        }
        sums
    }

    fn key<'a>(
        &self,
        session: &'a SessionUsage,
        response: &'a Response,
        time_zone: &TimeZone,
    ) -> Option<Key<'a>> {
        let day = || {
            let time = Timestamp::from_microsecond(response.ts.or(session.date)?).ok()?;
            Some(time_zone.to_datetime(time).date())
        };
        Some(match self.group_by {
            GroupBy::Day => Key::Day(day()?),
            GroupBy::Month => Key::Month(day()?.first_of_month()),
            GroupBy::Tool => Key::Text(session.tool?),
            GroupBy::Model => Key::Text(response.model.as_deref()?),
            GroupBy::Session => Key::Text(session.id.as_str()),
            GroupBy::Directory => Key::Text(session.cwd.as_deref()?),
        })
    }
}
