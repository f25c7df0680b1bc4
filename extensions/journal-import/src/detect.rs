//! Telling which format a transcript is in.

use journal_core::JsonBuf;

use crate::error::{Error, Result};
use crate::formats::Format;
use crate::transcript::{Transcript, TranscriptLine};
use crate::wrong_form::WrongForm;

/// The format in which to read `transcript`, or `None` if its first line is still being written.
/// A `given` format is taken unless the opening is plainly in another.
pub(crate) fn format(given: Option<Format>, transcript: &Transcript<'_>) -> Result<Option<Format>> {
    let unknown = |reason| Err(Error::UnknownFormat { reason });
    let lines = transcript.opening();
    let Some(first) = lines.front().or(transcript.unfinished()) else {
        return unknown("the input is empty");
    };
    if lines.is_empty() && is_start_of_object(first) {
        return Ok(None);
    }
    let objects: Vec<JsonBuf> = lines.iter().filter_map(TranscriptLine::object).collect();
    // One bad line at the top of a good file is only a bad line.
    if objects.len() * 2 <= lines.len()
        && let Some(form) = wrong_form(first)
    {
        return Err(Error::WrongForm { line: first.number, form });
    }
    if objects.is_empty() {
        return unknown("the input has no line that is a JSON object");
    }
    let writes = |format: Format, line: &JsonBuf| format.parser().get().recognises(line.as_json());
    let writer_of = |line| Format::ALL.iter().copied().find(|&format| writes(format, line));
    match (given, objects.iter().find_map(writer_of)) {
        (Some(given), Some(found)) if !objects.iter().any(|line| writes(given, line)) => {
            Err(Error::OtherFormat { given, found })
        }
        (None, None) => unknown("the input is in no known format"),
        (given, found) => Ok(given.or(found)),
    }
}

fn is_start_of_object(line: &TranscriptLine) -> bool {
    let parsed = serde_json::from_slice::<serde::de::IgnoredAny>(&line.bytes);
    line.bytes.starts_with(b"{") && parsed.is_err_and(|error| error.is_eof())
}

/// What this first line shows to be wrong with the whole file, if anything.
fn wrong_form(line: &TranscriptLine) -> Option<WrongForm> {
    if WrongForm::is_utf16(&line.bytes) {
        return Some(WrongForm::Utf16);
    }
    let text = String::from_utf8_lossy(line.bytes.trim_ascii());
    if text.starts_with("[{") && text.ends_with("}]") {
        return Some(WrongForm::OneArray);
    }
    WrongForm::of_line(text.as_bytes(), &JsonBuf::parse(&text).err()?)
}
