//! Turning a transcript's lines into events, from nothing but the lines.

use journal_core::{AgentEvent, Json, Offset};
use serde::{Deserialize, Serialize};

use crate::formats::{AnyParser, Format};
use crate::heading::Heading;
use crate::source_line::Provenance;
use crate::step::{ParsedLine, Step};
use crate::turns::{Turns, with_source_time};

/// What one line becomes.
pub(crate) struct Converted {
    pub events: Vec<AgentEvent>,
    /// How many turns it starts, and how many calls it makes.
    pub turns: u64,
    pub tool_calls: u64,
}

/// The state of an import after some lines.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Converter {
    pub format: Format,
    parser: AnyParser,
    pub turns: Turns,
    pub heading: Heading,
    /// The last time and the last session id that a line gave, for lines that give none.
    ts: Option<i64>,
    session: Option<String>,
}

impl Converter {
    pub fn new(format: Format) -> Self {
        let (parser, turns, heading) = (format.parser(), Turns::default(), Heading::default());
        Self { format, parser, turns, heading, ts: None, session: None }
    }

    /// Takes in the next line, which is `None` if it is not an object. It is the session's line
    /// `number`, and its `source_line` has the offset `at`. Its events follow that directly.
    pub fn convert(&mut self, line: Option<Json<'_>>, number: u64, _at: Offset) -> Converted {
        let mut parsed = ParsedLine::default();
        if let Some(line) = line {
            self.ts = time(line).or(self.ts);
            self.parser.get().describe(line, &mut self.heading);
            parsed = self.parser.get().parse(line);
        }
        let ParsedLine { session, branch, steps } = parsed;
        self.session = session.or(self.session.take());
        self.heading.id = self.heading.id.take().or_else(|| self.session.clone());
        self.heading.title_from_prompt(&steps);
        let tool_calls =
            steps.iter().filter(|step| matches!(step, Step::Call { .. })).count() as u64;
        let (events, turns) = self.turns.take_in(branch, steps, number, self.ts);
        let provenance = Provenance::new(self.format, number).to_json();
        let with_origin = |event| self.with_session(event).key("provenance", provenance.clone());
        Converted { events: events.into_iter().map(with_origin).collect(), turns, tool_calls }
    }

    /// Says that the lines from here on are those of another file, which goes on with the same
    /// conversation and starts with a header of its own.
    pub fn next_file(&mut self) {
        self.heading.id = None;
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

/// All three formats have a line's time in `timestamp`.
fn time(line: Json<'_>) -> Option<i64> {
    let time: jiff::Timestamp = line.get("timestamp")?.as_str()?.parse().ok()?;
    Some(time.as_microsecond())
}
