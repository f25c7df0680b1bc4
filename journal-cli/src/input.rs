//! A user's file, or standard input, as numbered lines.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use journal_core::json::{JsonError, Problem};
use journal_core::{ErrorKind, EventError, MAX_RECORD_BYTES};

use crate::failure::{Failure, Result};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const BUFFER_BYTES: usize = 1 << 20;

/// The file at `path` or, for none or `-`, standard input; and what to call it.
fn open(path: Option<&Path>) -> Result<(Box<dyn Read>, String)> {
    let Some(path) = path.filter(|path| *path != Path::new("-")) else {
        return Ok((Box::new(io::stdin()), "standard input".to_owned()));
    };
    let name = path.display().to_string();
    let file = File::open(path).map_err(|error| unreadable(&name, &error))?;
    if path.is_dir() {
        return Err(unreadable(&name, &io::ErrorKind::IsADirectory.into()));
    }
    Ok((Box::new(file), name))
}

fn unreadable(name: &str, error: &io::Error) -> Failure {
    Failure::io(&format!("could not read {name}"), error)
}

/// Reads a whole document, without its byte-order mark. It stops one byte past `max_bytes`.
pub fn document(path: &Path, max_bytes: usize) -> Result<Vec<u8>> {
    let (source, name) = open(Some(path))?;
    let mut bytes = Vec::new();
    let limit = (max_bytes + BYTE_ORDER_MARK.len() + 1) as u64;
    source.take(limit).read_to_end(&mut bytes).map_err(|error| unreadable(&name, &error))?;
    if bytes.starts_with(BYTE_ORDER_MARK) {
        bytes.drain(..BYTE_ORDER_MARK.len());
    }
    Ok(bytes)
}

/// One line of input.
#[derive(Debug)]
pub struct InputLine<'a> {
    /// Its number, from 1.
    pub number: u64,
    /// Its bytes, without a byte-order mark or trailing whitespace. A blank line has none.
    pub bytes: &'a [u8],
    /// The same with its trailing whitespace, and its newline if it has one.
    pub whole: &'a [u8],
}

/// Lines that end in `\n`, and nothing else: U+2028 and its kin are text.
pub struct Input {
    source: BufReader<Box<dyn Read>>,
    name: String,
    line: Vec<u8>,
    number: u64,
}

impl Input {
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let (source, name) = open(path)?;
        Ok(Self {
            source: BufReader::with_capacity(BUFFER_BYTES, source),
            name,
            line: Vec::new(),
            number: 0,
        })
    }

    /// Whether the next line has arrived, so that reading it won't block.
    pub fn has_line(&self) -> bool {
        memchr::memchr(b'\n', self.source.buffer()).is_some()
    }

    /// The next line. One past the record limit is refused without reading the rest of it.
    pub fn next(&mut self) -> Result<Option<InputLine<'_>>> {
        let limit = MAX_RECORD_BYTES + BYTE_ORDER_MARK.len() + b"\r\n".len();
        self.line.clear();
        let read = self.source.by_ref().take(limit as u64).read_until(b'\n', &mut self.line);
        let len = read.map_err(|error| unreadable(&self.name, &error))?;
        self.number += 1;
        if len == limit && !self.line.ends_with(b"\n") {
            return Err(Failure::from(EventError::TooLarge).at_line(self.number));
        }
        // Files that were joined with `cat` have a mark at each seam.
        let whole = self.line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.line);
        Ok((len > 0).then_some(InputLine {
            number: self.number,
            bytes: whole.trim_ascii_end(),
            whole,
        }))
    }
}

/// Names the cause if `bytes`, which are not JSON, were saved as UTF-16.
pub fn utf16_advice(bytes: &[u8]) -> Option<&'static str> {
    matches!(
        bytes,
        [0xFF, 0xFE, ..]
            | [0xFE, 0xFF, ..]
            | [0, 1..=0x7F, 0, ..]
            | [1..=0x7F, 0, _, 0, ..]
            | [b'{', 0]
    )
    .then_some("the input is UTF-16; convert it to UTF-8, as with `iconv -f UTF-16 -t UTF-8`")
}

/// If the whole file is in the wrong form, and that is why `line` has `error`: the cause,
/// and what to do.
pub fn wrong_form(line: &[u8], error: &JsonError) -> Option<&'static str> {
    let text = line.trim_ascii_start();
    let at = line.get(..error.position.saturating_sub(1)).unwrap_or_default();
    utf16_advice(line).or(match (error.problem, text.first(), text.last()) {
        (Problem::Unfinished, _, Some(b'{' | b'[' | b',')) => Some(
            "the line ends inside a value, as in pretty-printed JSON, but each line must be one \
                 whole object; convert the file with `jq -c .`, or `jq -c '.[]'` for an array",
        ),
        (Problem::NotObject, Some(b'['), _) => Some(
            "the line is a JSON array, not a JSON object; give one object a line, as \
                 `jq -c '.[]'` does, or wrap the array as {\"payload\":…}",
        ),
        (Problem::Expected(_), ..)
            if at.trim_ascii_end().ends_with(b"}") && at.ends_with(b"\r") =>
        {
            Some("the lines end in CR alone; convert them with `tr '\\r' '\\n'`")
        }
        _ => None,
    })
}

impl InputLine<'_> {
    /// The failure for this line being refused as an event.
    pub fn refused(&self, error: EventError) -> Failure {
        let cause =
            if let EventError::Json(error) = &error { wrong_form(self.bytes, error) } else { None };
        cause
            .map_or_else(
                || error.into(),
                |cause| Failure::new(ErrorKind::Invalid, "invalid_event", cause),
            )
            .at_line(self.number)
    }
}
