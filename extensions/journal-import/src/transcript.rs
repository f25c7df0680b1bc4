//! A transcript that may still be growing, as its non-blank lines.

use std::collections::VecDeque;

use journal_core::JsonBuf;

use crate::error::Result;
use crate::input::Input;
use crate::sink::Reporter;

/// How much is read before anything is stored, to learn the format from.
const OPENING_BYTES: usize = 1 << 20;

/// A line that is not blank.
#[derive(Debug)]
pub(crate) struct TranscriptLine {
    /// Its number in the file, as an editor counts.
    pub number: u64,
    /// Its bytes, without a byte-order mark or a line ending.
    pub bytes: Vec<u8>,
}

impl TranscriptLine {
    /// The line as the tool that wrote it would read it: any JSON object, storable or not.
    pub fn object(&self) -> Option<JsonBuf> {
        let json: JsonBuf = serde_json::from_str(&String::from_utf8_lossy(&self.bytes)).ok()?;
        json.as_json().is_object().then_some(json)
    }
}

pub(crate) struct Transcript<'a> {
    input: Input<'a>,
    opening: VecDeque<TranscriptLine>,
    unfinished: Option<TranscriptLine>,
    ended: bool,
}

impl<'a> Transcript<'a> {
    /// Reads the [opening](Self::opening) of `input`.
    pub fn open(input: Input<'a>, reporter: &mut Reporter<'_>) -> Result<Self> {
        let mut transcript =
            Self { input, opening: VecDeque::new(), unfinished: None, ended: false };
        let mut held = 0;
        while held < OPENING_BYTES
            && let Some(line) = transcript.read(reporter)?
        {
            held += line.bytes.len() + size_of::<TranscriptLine>();
            transcript.opening.push_back(line);
        }
        Ok(transcript)
    }

    /// The lines of the first 1 MiB. [`next`](Self::next) gives them too.
    pub fn opening(&self) -> &VecDeque<TranscriptLine> {
        &self.opening
    }

    /// The same transcript from its start, if there is more of it than the opening and it can be
    /// read twice.
    pub fn reopen(&self, reporter: &mut Reporter<'_>) -> Result<Option<Self>> {
        match self.input.regular_file() {
            Some(path) if !self.ended => Self::open(Input::open(path)?, reporter).map(Some),
            _ => Ok(None),
        }
    }

    /// The half-written line that the input ended in.
    pub fn unfinished(&self) -> Option<&TranscriptLine> {
        self.unfinished.as_ref()
    }

    /// The next whole line.
    pub fn next(&mut self, reporter: &mut Reporter<'_>) -> Result<Option<TranscriptLine>> {
        match self.opening.pop_front() {
            Some(line) => Ok(Some(line)),
            None => self.read(reporter),
        }
    }

    fn read(&mut self, reporter: &mut Reporter<'_>) -> Result<Option<TranscriptLine>> {
        // Once an end was seen, bytes that the tool writes later would be the middle of a line.
        while !self.ended {
            let Some(line) = self.input.next_line()? else {
                self.ended = true;
                break;
            };
            self.ended = !line.bytes.ends_with(b"\n");
            reporter.advance(line.bytes.len())?;
            if line.bytes.trim_ascii_end().is_empty() {
                continue;
            }
            let mut bytes = line.bytes.to_vec();
            while bytes.pop_if(|byte| matches!(byte, b'\n' | b'\r')).is_some() {}
            let line = TranscriptLine { number: line.number, bytes };
            // A whole object can't be the start of a longer one, so it needs no newline.
            if !self.ended || line.object().is_some() {
                return Ok(Some(line));
            }
            self.unfinished = Some(line);
        }
        Ok(None)
    }
}
