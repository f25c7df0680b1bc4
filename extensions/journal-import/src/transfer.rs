//! Checking a transcript against what a session holds, and appending the rest.

use std::collections::HashMap;

use journal_core::text::is_source_line;
use journal_core::{AgentEvent, Body, EventError, Json, Offset, Target};
use journal_fs::Journal;
use serde::Serialize;

use crate::convert::Converter;
use crate::error::{Conflict, Error, Result};
use crate::formats::Format;
use crate::sink::{Reporter, Warning};
use crate::source_line::Provenance;
use crate::transcript::Transcript;

/// What an import did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The format. It is `None` if the first line is still half written, and then no session is made.
    pub format: Option<Format>,
    /// The transcript's lines that the session now holds.
    pub lines: u64,
    /// The lines that this import added.
    pub new_lines: u64,
    /// Those of them that are not JSON objects. They are stored, and give no events.
    pub bad_lines: u64,
    /// The turns that this import started.
    pub turns: u64,
    /// The tool calls that it added.
    pub tool_calls: u64,
    /// The records that it added.
    pub appended: u64,
    /// The session's last record.
    pub last_offset: Offset,
    /// Whether a turn is still open.
    pub open_turn: bool,
    /// The number of a half-written last line, which waits for the next import.
    pub waiting_line: Option<u64>,
}

/// Appends the lines of `transcript` that `journal` lacks. They are durable once it is closed.
pub(crate) fn transfer(
    format: Format,
    transcript: &mut Transcript<'_>,
    journal: &Journal,
    reporter: &mut Reporter<'_>,
) -> Result<Outcome> {
    let mut converter = Converter::new(format);
    let missing = catch_up(&mut converter, transcript, journal, reporter)?;
    let (lines_before, offset_before) = (converter.lines, journal.last_offset());
    journal.append_many(missing)?;

    let mut outcome = Outcome { format: Some(format), ..Outcome::default() };
    while let Some(line) = transcript.next(reporter).map_err(|error| incomplete(None, error))? {
        let converted = converter.convert(&line);
        if let Some(problem) = converted.problem {
            let is_object = converted.is_object;
            outcome.bad_lines += u64::from(!is_object);
            reporter.warn(Warning::KeptAsText { line: line.number, problem, is_object });
        }
        outcome.turns += converted.turns;
        outcome.tool_calls += converted.tool_calls;
        if let Err(error) = journal.append_many(converter.batch(converted)) {
            let error = match error {
                journal_fs::Error::Refused { cause: EventError::TooLarge, .. } => {
                    Error::RecordTooLarge
                }
                error => error.into(),
            };
            return Err(incomplete(Some(line.number), error));
        }
    }
    Ok(Outcome {
        lines: converter.lines,
        new_lines: converter.lines - lines_before,
        appended: journal.last_offset().get() - offset_before.get(),
        last_offset: journal.last_offset(),
        open_turn: converter.turns.any_open(),
        ..outcome
    })
}

fn incomplete(line: Option<u64>, error: Error) -> Error {
    match error {
        Error::Stopped => error,
        _ => Error::Incomplete { line, source: Box::new(error) },
    }
}

/// Converts again the lines that the session has, to check them and to reach the state after them.
/// Returns the events of the last line that the session lacks, as it does if a fork ends among them.
fn catch_up(
    converter: &mut Converter,
    transcript: &mut Transcript<'_>,
    journal: &Journal,
    reporter: &mut Reporter<'_>,
) -> Result<Vec<AgentEvent>> {
    let view = journal.latest()?;
    let refuse = |conflict| Err(Error::Conflict { session: view.id().clone(), conflict });
    let mut missing = Vec::new().into_iter();
    // Where the newest turn of each branch starts.
    let mut turn_starts = HashMap::new();
    view.records(..).visit(|record| {
        let (offset, provenance) = (record.offset(), Provenance::of(record));
        if !is_source_line(record) {
            if provenance.is_some() {
                missing.next();
            }
            match record.body() {
                Body::TurnStarted { .. } if provenance.is_none() => {
                    return refuse(Conflict::OtherTurn { offset });
                }
                Body::TurnStarted { .. } => {
                    turn_starts.insert(record.branch().into_owned(), offset);
                }
                Body::TurnCompleted { .. } | Body::TurnCanceled { .. } | Body::Error { .. } => {
                    let turn_id = record.turn_id().map(Json::to_text);
                    converter.turns.note_stored_end(&record.branch(), turn_id.as_deref());
                }
                _ => {}
            }
            // A turn whose start is undone is over, whether or not the rewind's writer ended it.
            let branch = record.branch();
            match record.rewind() {
                Some(Target::After(to)) if turn_starts.get(&*branch).is_some_and(|at| to < *at) => {
                    converter.turns.note_stored_end(&branch, None);
                }
                Some(Target::DroppedTurn(turn_id)) => {
                    converter.turns.note_stored_end(&branch, Some(&turn_id.to_text()));
                }
                _ => {}
            }
            return Ok(());
        }
        if provenance.is_none_or(|from| from.format != converter.format.name()) {
            return refuse(Conflict::OtherFormat);
        }
        let Some(line) = transcript.next(reporter)? else {
            return refuse(Conflict::Shorter { lines: converter.lines });
        };
        let converted = converter.convert(&line);
        if !converted.is_held_by(record) {
            return refuse(Conflict::LineDiffers { line: line.number, offset });
        }
        missing = converted.events.into_iter();
        Ok(())
    })?;
    if converter.lines == 0 && !view.is_empty() {
        refuse(Conflict::OtherRecords)?;
    }
    Ok(missing.collect())
}
