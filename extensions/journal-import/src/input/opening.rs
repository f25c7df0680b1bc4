//! What a transcript's first lines say: its format, and its heading.

use journal_core::JsonBuf;
use journal_transcript::{Detection, Format, Heading, detect, lenient_object, read_heading};

use super::transcript::{Transcript, TranscriptLine};
use crate::error::{Error, Result, WrongForm};

/// The format of a transcript, and its heading as far as the first prompt.
#[derive(Clone, Debug)]
pub(crate) struct Opening {
    pub format: Format,
    pub heading: Heading,
}

impl Opening {
    /// Reads the first lines of `transcript`. The result is `None` if the first line is still being
    /// written. A `given` format is taken unless the lines are plainly in another.
    pub fn of(transcript: &Transcript<'_>, given: Option<Format>) -> Result<Option<Self>> {
        let lines = transcript.opening().iter().map(|line| &*line.bytes);
        let format = format(transcript, given)?;
        Ok(format.map(|format| Self { format, heading: read_heading(format, lines) }))
    }
}

fn format(transcript: &Transcript<'_>, given: Option<Format>) -> Result<Option<Format>> {
    let unknown = |reason| Err(Error::UnknownFormat { reason });
    let lines = transcript.opening();
    let Some(first) = lines.front().or(transcript.half_line()) else {
        return unknown("the input is empty");
    };
    if lines.is_empty() && is_start_of_object(first) {
        return Ok(None);
    }
    let mut count = 0;
    let objects = lines.iter().filter_map(|line| lenient_object(&line.bytes));
    let detection = detect(given, objects.inspect(|_| count += 1));
    // One bad line at the top of a good file is only a bad line.
    let is_mostly_bad = !matches!(detection, Detection::Certain(_)) && count * 2 <= lines.len();
    if is_mostly_bad && let Some(form) = wrong_form(first) {
        return Err(Error::WrongForm { line: first.number, form });
    }
    match detection {
        _ if count == 0 => unknown("the input has no line that is a JSON object"),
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
