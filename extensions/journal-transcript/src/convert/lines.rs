//! Turning a transcript's lines into events, from nothing but the lines.

use std::borrow::Cow;

use journal_core::{AgentEvent, Json, JsonBuf, Offset, Record};
use serde::{Deserialize, Serialize};

use super::glued;
use crate::formats::{AnyParser, Format, Sign};
use crate::heading::Heading;
use crate::step::{ParsedLine, Step};
use crate::stored::{Provenance, StoredLine, lenient_object};
use crate::turns::{Turns, with_source_time};

/// What one line becomes.
#[derive(Debug)]
#[non_exhaustive]
pub struct Batch {
    /// The events to be appended together.
    pub events: Vec<AgentEvent>,
    /// How many turns they start.
    pub turns: u64,
    /// How many tool calls they make.
    pub tool_calls: u64,
}

/// Reads a transcript's first `lines` until they have given the tool's id of the session and a prompt.
pub fn read_heading<'a>(format: Format, lines: impl IntoIterator<Item = &'a [u8]>) -> Heading {
    let mut converter = LineConverter::new(format);
    for (line, number) in lines.into_iter().zip(1..) {
        let (stored, object) = (StoredLine::Bytes(line.into()), lenient_object(line));
        converter.convert(&stored, object.as_ref().map(JsonBuf::as_json), number, number.into());
        if converter.heading.id.is_some() && converter.heading.has_prompt() {
            break;
        }
    }
    converter.heading
}

/// The state of a conversion after some lines.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct LineConverter {
    pub format: Format,
    parser: AnyParser,
    pub turns: Turns,
    pub heading: Heading,
    /// The last time and the last session id that a line gave, for lines that give none.
    ts: Option<i64>,
    session: Option<String>,
}

impl LineConverter {
    pub fn new(format: Format) -> Self {
        let (parser, turns, heading) = (format.parser(), Turns::default(), Heading::default());
        Self { format, parser, turns, heading, ts: None, session: None }
    }

    /// Gives the agent events of the session's line `number`, which has this `object` if it is one.
    /// The line's `source_line` has the offset `at`, and the events follow that record directly.
    pub fn convert(
        &mut self,
        line: &StoredLine<'_>,
        object: Option<Json<'_>>,
        number: u64,
        at: Offset,
    ) -> Batch {
        let mut parsed = match (object, line) {
            (Some(object), _) => self.parser.get().parse(object, number, &mut self.heading),
            (None, StoredLine::Bytes(bytes)) => self.parse_glued(bytes, number),
            (None, _) => ParsedLine::default(),
        };
        self.ts = parsed.ts.or(self.ts);
        parsed.ts = self.ts;
        if let Some(session) = parsed.session.take() {
            self.heading.id.get_or_insert_with(|| session.clone());
            self.session = Some(session);
        }
        let is_call = |step: &&Step| matches!(step, Step::Call { .. });
        let tool_calls = parsed.steps.iter().filter(is_call).count() as u64;
        let (events, turns) = self.turns.events_for(parsed, number, at, &mut self.heading);
        let with_origin =
            |event| self.with_session(event).key("provenance", self.provenance(number).to_json());
        Batch { events: events.into_iter().map(with_origin).collect(), turns, tool_calls }
    }

    /// The provenance of the events of line `number`.
    pub fn provenance(&self, number: u64) -> Provenance<'static> {
        Provenance { format: self.format.name().into(), line: number, reading: None }
    }

    /// Gives the agent events of the line that `record` keeps.
    pub fn convert_stored(&mut self, record: &Record) -> Batch {
        let number = Provenance::of(record).map_or(0, |provenance| provenance.line);
        let line = StoredLine::of(record).unwrap_or(StoredLine::Bytes(Cow::default()));
        self.convert(&line, line.object().as_ref().map(JsonBuf::as_json), number, record.offset())
    }

    /// What the whole lines at the end of a bad line say, as if they were one. An object that is
    /// only the last part of a torn line doesn't have the shape of a line.
    fn parse_glued(&mut self, bytes: &[u8], number: u64) -> ParsedLine {
        let (parser, mut whole) = (self.parser.get(), ParsedLine::default());
        for object in glued::trailing_objects(bytes) {
            let object = object.as_json();
            let is_line = match parser.sign(object) {
                Sign::Message | Sign::Bookkeeping => true,
                Sign::None => object.pick(["type", "timestamp"]).iter().all(Option::is_some),
                Sign::Foreign => false,
            };
            if !is_line {
                continue;
            }
            let mut next = parser.parse(object, number, &mut self.heading);
            if whole.steps.is_empty() {
                whole = ParsedLine { session: next.session.or(whole.session), ..next };
            } else if next.branch == whole.branch {
                whole.steps.append(&mut next.steps);
            }
        }
        whole
    }

    /// Says that the lines from here on are those of another file, which goes on with the same
    /// conversation and starts with a header of its own.
    pub fn next_file(&mut self) {
        self.heading.id = None;
        self.turns.forget_model();
    }

    /// Gives an event the time and the tool's session of the line that was converted last.
    pub fn stamp(&self, event: AgentEvent) -> AgentEvent {
        self.with_session(with_source_time(event, self.ts))
    }

    fn with_session(&self, event: AgentEvent) -> AgentEvent {
        match &self.session {
            Some(session) => event.session(session),
            None => event,
        }
    }
}
