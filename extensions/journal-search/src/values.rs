//! Going through the keys, strings and numbers of a record, and making a hit of each match.

use std::cell::LazyCell;
use std::fmt::Write;
use std::ops::ControlFlow::{self, Continue};
use std::ops::Range;

use crate::text::is_picture_member;
use journal_core::SOURCE_LINE;
use journal_core::json::{Cursor, Part, validate};
use journal_core::{Json, Line, MAX_RECORD_DEPTH, Offset};

use crate::Hit;
use crate::hit::{MAX_CHARS, cut_end};
use crate::query::Query;

/// Down to this depth, JSON that a transcript's line holds as a string is searched as values.
const MAX_DEPTH_OF_NESTED_JSON: usize = 8;

/// From this length on, a string is put through the sieve before it is decoded.
const MIN_SIEVED_BYTES: usize = 256;

/// Takes each hit, and says whether to go on.
pub(crate) type Emit<'a> = &'a mut dyn FnMut(Hit) -> ControlFlow<()>;

/// Searches a record, but for what only the journal put there: its stamps and, in an agent event,
/// the envelope and the names of the payload's fields.
pub(crate) fn search_record(query: &Query, record: &Line<&str>, emit: Emit<'_>) -> ControlFlow<()> {
    if is_imported_usage(record) {
        return Continue(());
    }
    let is_agent_event = record.family().is_some_and(|family| family == "loop" || family == "meta");
    // Finding the label reads the whole payload, so it is done once, and only for a hit.
    let label = LazyCell::new(|| label(record));
    let label = || label.clone();
    if !query.filter.needs(label) {
        return Continue(());
    }
    let mut walk = Walk::new(query, record.offset(), &label, emit);
    walk.in_source_line = record.is_source_line();
    let (json, cursor) = (record.json(), &mut Cursor::new(record.json()));
    cursor.step();
    while let Some((key, value)) = cursor.member() {
        match (&*key, value) {
            ("id" | "hash" | "prev_hash" | "batch_size" | "schema_version", _) => {
                cursor.skip(value)
            }
            _ if !is_agent_event => walk.member(json, &key, value, cursor)?,
            (
                "v" | "ts" | "family" | "type" | "session_id" | "turn_id" | "branch_id" | "tier"
                | "provenance",
                _,
            ) => cursor.skip(value),
            ("payload", Part::Object(payload)) if payload.as_verbatim().is_none() => {
                walk.inside(Step::Key(&key), |walk| {
                    while let Some((field, inner)) = cursor.member() {
                        match is_own_field(record, &field) {
                            true => cursor.skip(inner),
                            false => walk.value_of(payload, &field, inner, cursor)?,
                        }
                    }
                    Continue(())
                })?
            }
            _ => walk.value_of(json, &key, value, cursor)?,
        }
    }
    Continue(())
}

/// An import's `usage` event holds only counts and a model's name, which its source line has too.
fn is_imported_usage(record: &Line<&str>) -> bool {
    record.event_type().is_some_and(|name| name == "usage")
        && record.json().get("provenance").is_some()
}

/// Whether a payload's field holds no text of the session's: an item's type, or the references to an
/// import's pictures and side files.
fn is_own_field(record: &Line<&str>, field: &str) -> bool {
    match field {
        "item_type" => true,
        "pictures" | "blob" => record.is_source_line(),
        "content" => {
            record.event_type().is_some_and(|name| name == "side_file" || name == "source_rest")
        }
        _ => false,
    }
}

/// Searches all of a value that is not a record, such as a title or a snapshot.
pub(crate) fn search_value(
    query: &Query,
    label: &str,
    offset: Offset,
    json: Json<'_>,
    emit: Emit<'_>,
) -> ControlFlow<()> {
    Walk::new(query, offset, &|| label.to_owned(), emit).value(json)
}

/// The item's type, else the record's.
fn label(record: &Line<&str>) -> String {
    if record.is_source_line() {
        return SOURCE_LINE.to_owned();
    }
    let item_type = record.payload().and_then(|payload| payload.get("item_type")?.as_str());
    match item_type.or(record.event_type()).as_deref() {
        Some("turn_started") => "prompt".to_owned(),
        label => label.unwrap_or("record").chars().take(MAX_CHARS).collect(),
    }
}

enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

struct Walk<'a> {
    query: &'a Query,
    offset: Offset,
    label: &'a dyn Fn() -> String,
    in_source_line: bool,
    /// No marker counts inside a verbatim value, not even that of another.
    in_verbatim: bool,
    /// The path to the current value, and how many steps it has.
    field: String,
    depth: usize,
    hits: usize,
    emit: Emit<'a>,
}

impl<'a> Walk<'a> {
    fn new(
        query: &'a Query,
        offset: Offset,
        label: &'a dyn Fn() -> String,
        emit: Emit<'a>,
    ) -> Self {
        Self {
            query,
            offset,
            label,
            in_source_line: false,
            in_verbatim: false,
            field: String::new(),
            depth: 0,
            hits: 0,
            emit,
        }
    }

    /// Runs `search` one step further down the path.
    fn inside(
        &mut self,
        step: Step<'_>,
        search: impl FnOnce(&mut Self) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let len = self.field.len();
        match step {
            Step::Key(key) => {
                self.field.extend([if len == 0 { "" } else { "." }, &cut_end(key, MAX_CHARS)]);
            }
            Step::Index(index) => _ = write!(self.field, "[{index}]"),
        }
        self.depth += 1;
        let flow = search(self);
        self.depth -= 1;
        self.field.truncate(len);
        flow
    }

    /// Searches a key of `object`, and its value.
    fn member<'j>(
        &mut self,
        object: Json<'_>,
        key: &str,
        value: Part<'j>,
        cursor: &mut Cursor<'j>,
    ) -> ControlFlow<()> {
        self.text(key)?;
        self.value_of(object, key, value, cursor)
    }

    /// Searches the value under a key of `object`.
    fn value_of<'j>(
        &mut self,
        object: Json<'_>,
        key: &str,
        value: Part<'j>,
        cursor: &mut Cursor<'j>,
    ) -> ControlFlow<()> {
        if matches!(value, Part::Scalar(value) if is_picture_member(object, key, value)) {
            return Continue(());
        }
        self.inside(Step::Key(key), |walk| walk.part(value, cursor))
    }

    fn value(&mut self, json: Json<'_>) -> ControlFlow<()> {
        let cursor = &mut Cursor::new(json);
        cursor.step().map_or(Continue(()), |part| self.part(part, cursor))
    }

    /// Searches the value that starts with `part`, and moves `cursor` past it.
    fn part<'j>(&mut self, part: Part<'j>, cursor: &mut Cursor<'j>) -> ControlFlow<()> {
        match part {
            Part::Scalar(json) => return self.scalar(json),
            Part::Array => {
                for index in 0.. {
                    let Some(element) = cursor.step() else { break };
                    self.inside(Step::Index(index), |walk| walk.part(element, cursor))?;
                }
            }
            Part::Object(object) => {
                if !self.in_verbatim
                    && let Some(text) = cursor.take_verbatim()
                {
                    return self.verbatim(&text);
                }
                while let Some((key, value)) = cursor.member() {
                    self.member(object, &key, value, cursor)?;
                }
            }
        }
        Continue(())
    }

    fn scalar(&mut self, json: Json<'_>) -> ControlFlow<()> {
        if json.is_null() || json.as_bool().is_some() {
            return Continue(());
        }
        if json.text().len() >= MIN_SIEVED_BYTES
            && !self.query.matcher.may_match_stored(json.text())
        {
            return Continue(());
        }
        let text = json.to_text();
        // A transcript may hold as a string the JSON that its event holds as a value. Searching
        // both as values gives the same hits, which can then be told for repeats.
        if self.in_source_line
            && self.depth < MAX_DEPTH_OF_NESTED_JSON
            && text.starts_with('{')
            && let Ok(inner) = validate(&text, MAX_RECORD_DEPTH)
        {
            return self.values_or_else_text(inner);
        }
        self.text(&text)
    }

    /// Searches the value that a verbatim one stands for. Anyone can append the wrapper, so its text
    /// need not be JSON.
    fn verbatim(&mut self, text: &str) -> ControlFlow<()> {
        let Ok(inner) = validate(text, MAX_RECORD_DEPTH) else { return self.text(text) };
        self.in_verbatim = true;
        let flow = match self.field == "payload.arguments" {
            true => self.values_or_else_text(inner),
            false => self.value(inner),
        };
        self.in_verbatim = false;
        flow
    }

    /// Searches JSON that people see as text, such as a call's arguments. If none of its keys and values
    /// has a match, one may still run from a key into its value.
    fn values_or_else_text(&mut self, json: Json<'_>) -> ControlFlow<()> {
        let hits_before = self.hits;
        self.value(json)?;
        if self.hits > hits_before {
            return Continue(());
        }
        let text = json.text();
        let mut matches = self.query.matcher.find_all(text).into_iter();
        self.report(text, matches.find(|found| text[found.clone()].contains('"')).as_slice())
    }

    fn text(&mut self, text: &str) -> ControlFlow<()> {
        self.report(text, &self.query.matcher.first_of_each_line(text))
    }

    fn report(&mut self, text: &str, matches: &[Range<usize>]) -> ControlFlow<()> {
        self.hits += matches.len();
        let mut excerpts = self.query.excerpts(self.offset);
        for (index, found) in matches.iter().enumerate() {
            let hit = excerpts.hit(text, found, matches.get(index + 1));
            let (label, field) = ((self.label)(), self.field.clone());
            (self.emit)(Hit { label, field, in_source_line: self.in_source_line, ..hit })?;
        }
        Continue(())
    }
}
