//! Telling which coding tool or framework a session came from.

use journal_core::Record;
use journal_fs::{Depth, Meta, Reader};
use journal_import::Format;

use crate::framework::Framework;

/// An import's first line comes after no more than a few records that describe its file.
const RECORDS_BEFORE_FIRST_LINE: usize = 8;

/// The name of the program that wrote the session with this `meta.json`: `claude`, `codex` or `pi` for an
/// imported transcript, and the [framework's name](Framework::name) for an adapter's session.
///
/// It is `None` for any other session, and for one whose first records can't be read.
pub fn tool_of(session: &Reader, meta: Option<&Meta>) -> Option<&'static str> {
    let framework = meta.and_then(|meta| Framework::ALL.into_iter().find(|it| it.wrote(meta)));
    framework.map(Framework::name).or_else(|| imported_format(session).map(Format::name))
}

fn imported_format(session: &Reader) -> Option<Format> {
    let view = session.survey(Depth::Glance).ok()?;
    let mut records = view.records(..).take(RECORDS_BEFORE_FIRST_LINE + 1).map_while(Result::ok);
    let line = records.find(Record::is_source_line)?;
    Format::from_name(&line.json().get("provenance")?.get("format")?.as_str()?)
}
