//! Checking a transcript against what a session holds, and appending the rest.

use std::borrow::Cow;

use journal_core::json::Problem;
use journal_core::{
    AgentEvent, Body, ErrorKind, EventError, Json, JsonBuf, Line, Offset, SessionId,
};
use journal_fs::{Error, Journal};
use serde::Serialize;

use super::format::{Dialect, Format};
use super::kept::{Kept, Provenance, SOURCE_LINE, is_source_line};
use super::source::{Source, SourceLine, too_large};
use super::step::{Reading, Step};
use super::turns::{Turns, timed};
use crate::failure::{Failure, Result};
use crate::output::count;
use crate::report;

/// A file that is mostly bad lines would bury the result.
const MAX_WARNINGS: u64 = 100;

/// What an import did. The counts, but for `lines`, are of what it added.
#[derive(Debug, Default, Serialize)]
pub struct Outcome {
    pub format: Option<Format>,
    pub lines: u64,
    pub new_lines: u64,
    pub bad_lines: u64,
    pub turns: u64,
    pub tool_calls: u64,
    pub appended: u64,
    pub last_offset: Offset,
    pub open_turn: bool,
    pub waiting_line: Option<u64>,
}

pub fn conflict(session: &SessionId, cause: &str) -> Failure {
    Failure::new(
        ErrorKind::Refused,
        "conflict",
        format!(
            "this file doesn't continue session {session}: {cause}. Nothing was changed; import it \
             under a new name"
        ),
    )
}

/// Appends the lines of `source` that `journal` lacks. They are durable once it is closed.
pub fn transfer(format: Format, source: &mut Source<'_>, journal: &Journal) -> Result<Outcome> {
    let mut converter = Converter::new(format);
    let missing = catch_up(&mut converter, source, journal)?;
    let (lines_before, before) = (converter.lines, journal.last_offset());
    journal.append_many(missing)?;

    let mut outcome = Outcome { format: Some(format), ..Outcome::default() };
    let mut kept_as_text = 0;
    while let Some(line) = source.next().map_err(stopped)? {
        let converted = converter.convert(&line);
        if let Some(problem) = converted.problem {
            kept_as_text += 1;
            outcome.bad_lines += u64::from(!converted.is_object);
            if kept_as_text <= MAX_WARNINGS {
                let what = if converted.is_object { "imported, and kept" } else { "kept" };
                report::warn(&format!("line {}: {problem}; it is {what} as text", line.number));
            }
        }
        outcome.tool_calls += converted.calls;
        let (field, value) = converted.field;
        let kept = converter.stamp(timed(AgentEvent::meta(SOURCE_LINE), converter.ts));
        let records = [kept.with(field, value)].into_iter().chain(converted.events);
        journal
            .append_many(records)
            .map_err(|error| match error {
                Error::Refused { cause: EventError::TooLarge, .. } => too_large(),
                error => error.into(),
            })
            .map_err(|failure| stopped(failure.at_line(line.number)))?;
        outcome.turns += converted.turns;
    }
    if kept_as_text > MAX_WARNINGS {
        report::warn(&format!("{} kept as text", count(kept_as_text - MAX_WARNINGS, "more line")));
    }
    Ok(Outcome {
        lines: converter.lines,
        new_lines: converter.lines - lines_before,
        appended: journal.last_offset().get() - before.get(),
        last_offset: journal.last_offset(),
        open_turn: converter.turns.any_open(),
        ..outcome
    })
}

fn stopped(failure: Failure) -> Failure {
    let message = format!("{}. The next import goes on after what was stored", failure.message);
    Failure { message, ..failure }
}

/// Converts again the lines that the session has, to check them and to reach the state after them.
/// Returns the events of the last one that are not there, as when a fork ends among them.
fn catch_up(
    converter: &mut Converter,
    source: &mut Source<'_>,
    journal: &Journal,
) -> Result<Vec<AgentEvent>> {
    let view = journal.latest()?;
    let conflict = |cause: &str| conflict(view.id(), cause);
    let mut missing = Vec::new().into_iter();
    view.records(..).visit(|record| {
        let provenance = Provenance::of(record);
        if !is_source_line(record) {
            if provenance.is_some() {
                missing.next();
            }
            return match record.body() {
                Body::TurnStarted { .. } if provenance.is_none() => Err(Failure {
                    offset: Some(record.offset()),
                    ..conflict("the session has a turn that was not imported")
                }),
                Body::TurnCompleted { .. } | Body::TurnCanceled { .. } | Body::Error { .. } => {
                    let turn_id = record.turn_id().map(Json::to_text);
                    converter.turns.ended(&record.branch(), turn_id.as_deref());
                    Ok(())
                }
                _ => Ok(()),
            };
        }
        if provenance.is_none_or(|from| from.format != converter.format.name()) {
            return Err(conflict("the session was imported from another format"));
        }
        let Some(line) = source.next()? else {
            let lines = count(converter.lines, "line");
            return Err(conflict(&format!("the file has {lines}, and the session has more")));
        };
        let converted = converter.convert(&line);
        if !holds(record, &converted.field) {
            let cause = format!("line {} is not the one that was imported", line.number);
            let (line, offset) = (Some(line.number), Some(record.offset()));
            return Err(Failure { line, offset, ..conflict(&cause) });
        }
        missing = converted.events.into_iter();
        Ok(())
    })?;
    if converter.lines == 0 && !view.is_empty() {
        return Err(conflict("the session has records that were not imported"));
    }
    Ok(missing.collect())
}

fn holds(record: &Line<&str>, (field, value): &(&str, JsonBuf)) -> bool {
    record.payload().and_then(|payload| payload.get(field)) == Some(value.as_json())
}

/// What one line becomes.
struct Converted {
    /// The payload of its `source_line`.
    field: (&'static str, JsonBuf),
    events: Vec<AgentEvent>,
    /// Why it is kept as text.
    problem: Option<Problem>,
    is_object: bool,
    turns: u64,
    calls: u64,
}

/// Turns lines into records, from nothing but the lines.
struct Converter {
    format: Format,
    dialect: Box<dyn Dialect>,
    turns: Turns,
    lines: u64,
    /// The last time and the last session id that a line gave, for lines that give none.
    ts: Option<i64>,
    session: Option<String>,
}

impl Converter {
    fn new(format: Format) -> Self {
        let (dialect, turns) = (format.dialect(), Turns::default());
        Self { format, dialect, turns, lines: 0, ts: None, session: None }
    }

    fn convert(&mut self, line: &SourceLine) -> Converted {
        self.lines += 1;
        let kept = Kept::new(&line.bytes);
        let object = match &kept {
            Kept::Json(json) => Some(Cow::Borrowed(json)),
            _ => line.object().map(Cow::Owned),
        };
        let Reading { session, branch, steps } =
            object.as_ref().map_or_else(Reading::default, |it| {
                self.ts = time(it.as_json()).or(self.ts);
                self.dialect.read(it.as_json())
            });
        self.session = session.or(self.session.take());
        let calls = steps.iter().filter(|step| matches!(step, Step::Call { .. })).count() as u64;
        let (events, turns) = self.turns.take_in(branch, steps, self.lines, self.ts);
        Converted {
            events: events.into_iter().map(|event| self.stamp(event)).collect(),
            problem: kept.problem(),
            is_object: object.is_some(),
            turns,
            calls,
            field: kept.into_field(),
        }
    }

    /// Says that a record came with the current line.
    fn stamp(&self, event: AgentEvent) -> AgentEvent {
        let provenance = Provenance { format: self.format.name().into(), line: self.lines };
        self.session.iter().fold(event.key("provenance", provenance.to_json()), AgentEvent::session)
    }
}

/// All three formats have a line's time in `timestamp`.
fn time(line: Json<'_>) -> Option<i64> {
    let time: jiff::Timestamp = line.get("timestamp")?.as_str()?.parse().ok()?;
    Some(time.as_microsecond())
}
