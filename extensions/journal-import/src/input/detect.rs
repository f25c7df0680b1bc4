//! Telling which format a transcript is in.

use journal_core::JsonBuf;

use crate::error::wrong_form::WrongForm;
use crate::error::{Error, Result};
use crate::input::transcript::{Transcript, TranscriptLine};
use journal_transcript::{Detection, Format, detect};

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
    let mut objects = 0;
    let counted = lines.iter().filter_map(TranscriptLine::object).inspect(|_| objects += 1);
    let detection = detect(given, counted);
    if let Detection::Certain(format) = detection {
        return Ok(Some(format));
    }
    // One bad line at the top of a good file is only a bad line.
    if objects * 2 <= lines.len()
        && let Some(form) = wrong_form(first)
    {
        return Err(Error::WrongForm { line: first.number, form });
    }
    if objects == 0 {
        return unknown("the input has no line that is a JSON object");
    }
    match detection {
        Detection::Certain(format) | Detection::Likely(format) => Ok(Some(format)),
        Detection::Other { given, found } => Err(Error::OtherFormat { given, found }),
        Detection::Unknown => unknown("the input is in no known format"),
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
