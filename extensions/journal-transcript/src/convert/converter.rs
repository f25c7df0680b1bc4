//! Converting further lines for a session that may hold more than the converter's own records.
//!
//! Between two imports, another program may end or undo a turn. An earlier version may have stored other
//! events for the same lines, and a fork may end among the events of a line.

use std::collections::{BTreeMap, VecDeque};

use journal_core::SOURCE_LINE;
use journal_core::{AgentEvent, Body, Json, JsonBuf, Offset, Record, Target};
use serde::{Deserialize, Serialize};

use super::lines::{Batch, LineConverter};
use crate::formats::Format;
use crate::heading::Heading;
use crate::stored::{NewLine, Provenance, READING, Sources, is_imported_line};
use crate::turns::OpenTurns;

/// Turns a transcript's lines into a session's records.
///
/// To go on with a session that has records, first [replay](Self::replay) its conversation. A converter
/// can be saved with `serde`, and its size is bounded, however long the transcript is.
#[derive(Debug, Serialize, Deserialize)]
pub struct Converter {
    lines: LineConverter,
    /// The turns that are open in the session, while they may differ from those that the lines give.
    stored_turns: Option<OpenTurns>,
    /// The id of the newest turn of each branch, and the source line that it started with.
    turn_starts: BTreeMap<String, (String, Offset)>,
    /// The events of the last line that the session lacks. This is `None` if an earlier version read
    /// that line, since its stored events can't be matched with today's.
    #[serde(skip)]
    missing: Option<VecDeque<AgentEvent>>,
}

impl Converter {
    /// A converter that has seen no line.
    pub fn new(format: Format) -> Self {
        let lines = LineConverter::new(format);
        Self { lines, stored_turns: None, turn_starts: BTreeMap::new(), missing: None }
    }

    /// The format that it reads.
    pub fn format(&self) -> Format {
        self.lines.format
    }

    /// What the lines so far have said of the whole transcript.
    pub fn heading(&self) -> &Heading {
        &self.lines.heading
    }

    /// Whether a turn is open on any branch of the session.
    pub fn has_open_turn(&self) -> bool {
        !self.stored_turns.clone().unwrap_or_else(|| self.lines.turns.open()).is_empty()
    }

    /// Gives an event the time of the last line, and the tool's id of the session. An event that comes
    /// from no line needs this, so that no record depends on the clock.
    pub fn stamp(&self, event: AgentEvent) -> AgentEvent {
        self.lines.stamp(event)
    }

    /// The provenance that [`convert`](Self::convert) gives to the source line with this number.
    pub fn provenance(&self, number: u64) -> Provenance<'static> {
        Provenance { reading: Some(READING), ..self.lines.provenance(number) }
    }

    /// Converts the session's next line, which has this `number` among its lines. The events may name
    /// offsets, so the batch must be stored with its first record at the offset `at`.
    pub fn convert(&mut self, line: &NewLine<'_>, number: u64, at: Offset) -> Batch {
        self.adopt_stored_turns();
        let object = line.object.as_ref().map(JsonBuf::as_json);
        let mut batch = self.lines.convert(&line.stored, object, number, at);
        self.note_turn_starts(&batch, at);
        let source_line = self.stamp(line.stored.add_to(AgentEvent::meta(SOURCE_LINE)));
        batch.events.insert(0, source_line.key("provenance", self.provenance(number).to_json()));
        batch
    }

    /// Brings the converter to where it was after a stored record. `sources` must have observed the
    /// record already.
    pub fn replay(&mut self, record: &Record, sources: &Sources) {
        let provenance = Provenance::of(record);
        if is_imported_line(record) {
            self.adopt_stored_turns();
            let is_current = provenance.is_some_and(|it| it.is_current_reading());
            // The stored events of an earlier reading are not the ones that the lines give today.
            self.stored_turns = (!is_current).then(|| self.lines.turns.open());
            let batch = self.lines.convert_stored(record);
            self.note_turn_starts(&batch, record.offset());
            if !is_current {
                self.lines.turns.after_earlier_reading();
            }
            self.missing = is_current.then(|| batch.events.into());
            return;
        }
        if sources.begins_with_header(record.offset()) {
            self.lines.next_file();
        }
        match (&mut self.missing, provenance) {
            (Some(missing), Some(_)) => drop(missing.pop_front()),
            (None, Some(provenance)) => {
                // Only a line's first event can make its mark, and that follows its source line.
                self.lines.turns.mark_line(provenance.line, record.offset().previous());
                self.follow_turns(record);
            }
            (_, None) => self.follow_turns(record),
        }
    }

    /// Takes the events of the last replayed line that the session lacks, as a fork does if it ends
    /// among them. They must be stored before any other record.
    pub fn take_missing_events(&mut self) -> Vec<AgentEvent> {
        self.missing.take().unwrap_or_default().into()
    }

    fn note_turn_starts(&mut self, batch: &Batch, at: Offset) {
        if batch.turns > 0 {
            for (branch, id) in self.lines.turns.open() {
                if self.turn_starts.get(&branch).is_none_or(|(known, _)| *known != id) {
                    self.turn_starts.insert(branch, (id, at));
                }
            }
        }
    }

    /// Notes the turn that a record starts or ends, for a record that the lines didn't give.
    fn follow_turns(&mut self, record: &Record) {
        let open = self.stored_turns.get_or_insert_with(|| self.lines.turns.open());
        let (branch, turn_id) = (record.branch(), record.turn_id().map(Json::to_text));
        let is_open = |id: &str| open.get(&*branch).is_some_and(|open| open == id);
        let ends = match (record.body(), record.rewind()) {
            (Body::TurnStarted { .. }, _) => {
                let (branch, id) = (branch.into_owned(), turn_id.unwrap_or_default().into_owned());
                let line = Offset::new(record.offset().get() - 1);
                self.turn_starts.insert(branch.clone(), (id.clone(), line));
                open.insert(branch, id);
                return;
            }
            _ if record.ends_turn() => turn_id.is_none_or(|id| is_open(&id)),
            // A turn whose start is undone is over, whether or not the rewind's writer ended it.
            (_, Some(Target::After(to))) => {
                self.turn_starts.get(&*branch).is_some_and(|(_, line)| to <= *line)
            }
            (_, Some(Target::DroppedTurn(id))) => is_open(&id.to_text()),
            _ => false,
        };
        if ends {
            open.remove(&*branch);
        }
    }

    fn adopt_stored_turns(&mut self) {
        if let Some(open) = self.stored_turns.take() {
            self.lines.turns.adopt(&open);
        }
    }
}
