//! Turning a transcript's lines into records, from nothing but the lines.

use std::borrow::Cow;

use journal_core::json::Problem;
use journal_core::text::SOURCE_LINE;
use journal_core::{AgentEvent, Json, JsonBuf, Line};

use crate::formats::{Format, Parser};
use crate::source_line::{Provenance, StoredLine};
use crate::step::{ParsedLine, Step};
use crate::transcript::TranscriptLine;
use crate::turns::{Turns, with_source_time};

/// What one line becomes.
pub(crate) struct Converted {
    /// The name and the value of the one field in the payload of its `source_line`.
    field: (&'static str, JsonBuf),
    pub events: Vec<AgentEvent>,
    /// Why it is kept as text, if it is.
    pub problem: Option<Problem>,
    /// Whether its tool could read it.
    pub is_object: bool,
    /// How many turns it starts, and how many calls it makes.
    pub turns: u64,
    pub tool_calls: u64,
}

impl Converted {
    /// Whether `record` is a `source_line` that holds this line.
    pub fn is_held_by(&self, record: &Line<&str>) -> bool {
        let (name, value) = &self.field;
        record.payload().and_then(|payload| payload.get(name)) == Some(value.as_json())
    }
}

/// The state of an import after some lines.
pub(crate) struct Converter {
    pub format: Format,
    parser: Box<dyn Parser>,
    pub turns: Turns,
    /// How many lines have been converted.
    pub lines: u64,
    /// The last time and the last session id that a line gave, for lines that give none.
    ts: Option<i64>,
    session: Option<String>,
}

impl Converter {
    pub fn new(format: Format) -> Self {
        let (parser, turns) = (format.parser(), Turns::default());
        Self { format, parser, turns, lines: 0, ts: None, session: None }
    }

    /// Takes in the next line.
    pub fn convert(&mut self, line: &TranscriptLine) -> Converted {
        self.lines += 1;
        let stored = StoredLine::new(&line.bytes);
        let object = match &stored {
            StoredLine::Json(json) => Some(Cow::Borrowed(json)),
            _ => line.object().map(Cow::Owned),
        };
        let mut parsed = ParsedLine::default();
        if let Some(object) = &object {
            self.ts = time(object.as_json()).or(self.ts);
            parsed = self.parser.parse(object.as_json());
        }
        let ParsedLine { session, branch, steps } = parsed;
        self.session = session.or(self.session.take());
        let tool_calls =
            steps.iter().filter(|step| matches!(step, Step::Call { .. })).count() as u64;
        let (events, turns) = self.turns.take_in(branch, steps, self.lines, self.ts);
        Converted {
            events: events.into_iter().map(|event| self.with_origin(event)).collect(),
            problem: stored.problem(),
            is_object: object.is_some(),
            turns,
            tool_calls,
            field: stored.into_field(),
        }
    }

    /// The records of the line that was converted last: its `source_line`, and then its events.
    pub fn batch(&self, line: Converted) -> impl Iterator<Item = AgentEvent> + use<> {
        let (name, value) = line.field;
        let source_line =
            with_source_time(AgentEvent::meta(SOURCE_LINE), self.ts).with(name, value);
        [self.with_origin(source_line)].into_iter().chain(line.events)
    }

    /// Adds the line and the tool's session that an event came from.
    fn with_origin(&self, event: AgentEvent) -> AgentEvent {
        let provenance = Provenance { format: self.format.name().into(), line: self.lines };
        let event = event.key("provenance", provenance.to_json());
        match &self.session {
            Some(session) => event.session(session),
            None => event,
        }
    }
}

/// All three formats have a line's time in `timestamp`.
fn time(line: Json<'_>) -> Option<i64> {
    let time: jiff::Timestamp = line.get("timestamp")?.as_str()?.parse().ok()?;
    Some(time.as_microsecond())
}
