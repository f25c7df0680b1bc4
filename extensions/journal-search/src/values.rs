//! Choosing which texts of a record are searched, and making a hit of each match in them.

use std::cell::LazyCell;
use std::fmt::Write;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::ControlFlow::{self, Continue};
use std::ops::Range;

use journal_adapters::langgraph::format::TYPES as THREAD_RECORDS;
use journal_core::{Json, Line, Offset, SOURCE_LINE};

use crate::hit::{Hit, Holder, MAX_CHARS, cut_end};
use crate::query::Query;
use crate::text::{Source, Step, Text, TextKind, visit};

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
    // Finding the label reads the whole payload, so it is done once, and only for a hit.
    let label = LazyCell::new(|| label(record));
    let label = &|| label.clone();
    let (offset, holder) = (record.offset(), holder(record));
    // A thread's record that is not wanted must not take the place of one that is.
    let is_needed = match holder {
        Holder::ThreadRecord => query.filter.wants(&label()),
        _ => query.filter.needs(label),
    };
    if !is_needed {
        return Continue(());
    }
    let is_agent_event = record.family().is_some_and(|family| family == "loop" || family == "meta");
    let mut search = Search { query, offset, label, holder, hits: 0, emit };
    visit(record.json(), Source::imported_if(holder == Holder::SourceLine), &mut |text| {
        let is_own_value = match text.path {
            _ if text.kind != TextKind::Key => return search.text(text),
            [Step::Key { name, .. }] if is_stamp(name) => true,
            _ if !is_agent_event => return search.text(text),
            [Step::Key { name, .. }] => is_in_envelope(name),
            [Step::Key { name, .. }, Step::Key { name: field, .. }] if name == "payload" => {
                is_own_field(record, field)
            }
            _ => return search.text(text),
        };
        if is_own_value {
            text.skip_value();
        }
        Continue(())
    })
}

/// Searches all of a value that is not a record, such as a title or a snapshot.
pub(crate) fn search_value(
    query: &Query,
    label: &str,
    offset: Offset,
    json: Json<'_>,
    emit: Emit<'_>,
) -> ControlFlow<()> {
    let label = &|| label.to_owned();
    let mut search = Search { query, offset, label, holder: Holder::Original, hits: 0, emit };
    visit(json, Source::Native, &mut |text| search.text(text))
}

fn holder(record: &Line<&str>) -> Holder {
    if record.is_source_line() {
        Holder::SourceLine
    } else if record.event_type().is_some_and(|name| THREAD_RECORDS.contains(&&*name)) {
        Holder::ThreadRecord
    } else {
        Holder::Original
    }
}

/// An import's `usage` event holds only counts and a model's name, which its source line has too.
fn is_imported_usage(record: &Line<&str>) -> bool {
    record.event_type().is_some_and(|name| name == "usage")
        && record.json().get("provenance").is_some()
}

/// Whether the writer sets this key of a record.
fn is_stamp(key: &str) -> bool {
    matches!(key, "id" | "hash" | "prev_hash" | "batch_size" | "schema_version")
}

/// Whether this key of an agent event says only what kind of event it is, and where it belongs.
fn is_in_envelope(key: &str) -> bool {
    matches!(key, "v" | "ts" | "family" | "type" | "tier" | "provenance")
        || matches!(key, "session_id" | "turn_id" | "branch_id")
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

/// The path that a hit in `text` shows, such as `payload.result[0]`. For a key, it is the object's.
fn field(text: &Text<'_>) -> String {
    let mut field = String::with_capacity(32);
    for step in &text.path[..text.path.len() - usize::from(text.kind == TextKind::Key)] {
        match step {
            Step::Key { name, .. } => {
                field.extend([if field.is_empty() { "" } else { "." }, &cut_end(name, MAX_CHARS)]);
            }
            Step::Index(index) => _ = write!(field, "[{index}]"),
        }
    }
    field
}

/// Whether people read the JSON in `text` as text, as they do a call's arguments. They read any other
/// verbatim object as its values.
fn is_read_as_text(text: &Text<'_>, decoded: &str) -> bool {
    text.kind != TextKind::Verbatim
        || !decoded.trim_ascii_start().starts_with('{')
        || text.path.iter().map(Step::key).eq([Some("payload"), Some("arguments")])
}

/// The search of one record, title or snapshot.
struct Search<'a> {
    query: &'a Query,
    offset: Offset,
    label: &'a dyn Fn() -> String,
    holder: Holder,
    hits: usize,
    emit: Emit<'a>,
}

impl Search<'_> {
    fn text(&mut self, text: &Text<'_>) -> ControlFlow<()> {
        let (matcher, stored) = (&self.query.matcher, text.json.text());
        if text.kind == TextKind::Value
            && stored.len() >= MIN_SIEVED_BYTES
            && !matcher.may_match_stored(stored)
        {
            return Continue(());
        }
        let (decoded, hits_before) = (&*text.decoded(), self.hits);
        let Some(flow) = text.visit_inside(decoded, &mut |inner| self.text(inner)) else {
            return self.report(text, decoded, &matcher.first_of_each_line(decoded));
        };
        if self.hits > hits_before || !is_read_as_text(text, decoded) {
            return flow;
        }
        // No key or value has a match, but one may still run from a key into its value.
        let mut matches = matcher.find_all(decoded).into_iter();
        let across = matches.find(|found| decoded[found.clone()].contains('"'));
        self.report(text, decoded, across.as_slice())
    }

    fn report(
        &mut self,
        text: &Text<'_>,
        decoded: &str,
        matches: &[Range<usize>],
    ) -> ControlFlow<()> {
        self.hits += matches.len();
        let mut excerpts = self.query.excerpts(self.offset);
        let is_hashed = !matches.is_empty() && self.holder != Holder::SourceLine;
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let text_hash = if is_hashed { hasher.hash_one(decoded) } else { 0 };
        for (index, found) in matches.iter().enumerate() {
            let hit = excerpts.hit(decoded, found, matches.get(index + 1));
            let (label, field) = ((self.label)(), field(text));
            (self.emit)(Hit { label, field, holder: self.holder, text_hash, ..hit })?;
        }
        Continue(())
    }
}
