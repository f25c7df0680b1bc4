//! Telling which format a transcript is in.

use journal_core::{Json, JsonBuf};

use crate::error::{Error, Result};
use crate::formats::{AnyParser, Format, Sign};
use crate::transcript::{Transcript, TranscriptLine};
use crate::wrong_form::WrongForm;

/// With this many messages in one format, and no line against it, the rest are not looked at.
const ENOUGH_MESSAGES: usize = 4;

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
    let (mut objects, mut signs) = (0, Vec::from_iter(Format::ALL.iter().copied().map(Signs::new)));
    for object in lines.iter().filter_map(TranscriptLine::object) {
        objects += 1;
        for signs in &mut signs {
            signs.take_in(object.as_json(), objects);
            if signs.is_certain() && given.is_none_or(|given| given == signs.format) {
                return Ok(Some(signs.format));
            }
        }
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
    let found = signs.iter().filter(|it| it.fits()).min_by_key(|it| it.first).map(|it| it.format);
    match (signs.iter().find(|signs| Some(signs.format) == given), found) {
        (Some(given), _) if given.fits() => Ok(Some(given.format)),
        (Some(given), Some(found)) => Err(Error::OtherFormat { given: given.format, found }),
        (Some(given), None) if given.foreign == 0 => Ok(Some(given.format)),
        (None, Some(found)) => Ok(Some(found)),
        (_, None) => unknown("the input is in no known format"),
    }
}

/// What the lines so far say for and against one format.
struct Signs {
    format: Format,
    parser: AnyParser,
    /// Which object was the first in this format.
    first: Option<usize>,
    messages: usize,
    foreign: usize,
}

impl Signs {
    fn new(format: Format) -> Self {
        Self { format, parser: format.parser(), first: None, messages: 0, foreign: 0 }
    }

    fn take_in(&mut self, line: Json<'_>, number: usize) {
        let sign = self.parser.get().sign(line);
        self.messages += usize::from(sign == Sign::Message);
        self.foreign += usize::from(sign == Sign::Foreign);
        if matches!(sign, Sign::Message | Sign::Bookkeeping) {
            self.first.get_or_insert(number);
        }
    }

    fn fits(&self) -> bool {
        self.first.is_some() && self.foreign <= self.messages
    }

    fn is_certain(&self) -> bool {
        self.messages >= ENOUGH_MESSAGES && self.foreign == 0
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
