//! A user's file, or standard input, and what to do about one that is in the wrong form.

use std::fmt::Display;
use std::io;
use std::path::Path;

use journal_core::{ErrorKind, Event, EventError};
use journal_import::WrongForm;

use crate::failure::{Failure, Result};
use crate::report;

/// The file at `path` or, for none or `-`, standard input.
pub fn open(path: Option<&Path>) -> Result<journal_import::Input<'static>> {
    match path.filter(|path| *path != Path::new("-")) {
        Some(path) => Ok(journal_import::Input::open(path)?),
        None => Ok(journal_import::Input::from_reader("standard input", io::stdin())),
    }
}

/// Reads a whole document, without its byte-order mark. It stops a little past `max_bytes`.
pub fn document(path: &Path, max_bytes: usize) -> Result<Vec<u8>> {
    Ok(open(Some(path))?.into_document(max_bytes)?)
}

/// Lines that are to be events.
pub struct Input(journal_import::Input<'static>);

/// One line of an [`Input`].
#[derive(Debug)]
pub struct InputLine<'a> {
    /// Its number, from 1.
    pub number: u64,
    /// Its bytes, without trailing whitespace. A blank line has none.
    pub bytes: &'a [u8],
}

impl Input {
    pub fn open(path: Option<&Path>) -> Result<Self> {
        open(path).map(Self)
    }

    /// Whether the next line has arrived, so that reading it won't block.
    pub fn has_line(&self) -> bool {
        self.0.has_line()
    }

    pub fn next(&mut self) -> Result<Option<InputLine<'_>>> {
        let line = self.0.next_line()?;
        Ok(line.map(|line| InputLine { number: line.number, bytes: line.bytes.trim_ascii_end() }))
    }
}

impl InputLine<'_> {
    /// The failure for this line being refused as an event.
    pub fn refused(&self, error: EventError) -> Failure {
        if let EventError::Json(error) = &error
            && let Some(form) = WrongForm::of_line(self.bytes, error)
        {
            return wrong_form(form).at_line(self.number);
        }
        Failure::from(error).at_line(self.number)
    }
}

/// Warns if the event at this place in the input can't be stored as it was sent.
pub fn warn_if_changed(event: &Event, place: impl Display) {
    if event.replaced_surrogates() {
        report::warn(&format!(
            "{place}: a lone surrogate, such as half an emoji, is stored as U+FFFD"
        ));
    }
}

/// The failure for an input in the wrong form, with the command that converts it.
pub fn wrong_form(form: WrongForm) -> Failure {
    let failure = Failure::new(ErrorKind::Invalid, "invalid_event", form.to_string());
    failure.advise(match form {
        WrongForm::Utf16 => "convert it to UTF-8, as with `iconv -f UTF-16 -t UTF-8`",
        WrongForm::PrettyPrinted => {
            "convert the file with `jq -c .`, or `jq -c '.[]'` for an array"
        }
        WrongForm::OneArray => "convert it with `jq -c '.[]'`",
        WrongForm::ArrayLine => {
            "give one object a line, as `jq -c '.[]'` does, or wrap the array as {\"payload\":…}"
        }
        WrongForm::CarriageReturns => "convert them with `tr '\\r' '\\n'`",
        _ => "give one JSON object a line",
    })
}

/// Names the cause and the cure if `bytes`, which are not JSON, were saved as UTF-16.
pub fn utf16_advice(bytes: &[u8]) -> Option<String> {
    WrongForm::is_utf16(bytes).then(|| wrong_form(WrongForm::Utf16).message)
}
