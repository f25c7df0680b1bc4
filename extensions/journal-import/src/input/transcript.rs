//! A transcript that may still be growing, as its non-blank lines.

use std::collections::VecDeque;

use journal_core::JsonBuf;

use crate::error::Result;
use crate::input::lines::{Input, Place};
use crate::report::warning::Reporter;
use journal_transcript::lenient_object;

/// How much is read before anything is stored, to learn the format from.
pub(crate) const OPENING_BYTES: usize = 1 << 20;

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
        lenient_object(&self.bytes)
    }
}

pub(crate) struct Transcript<'a> {
    input: Input<'a>,
    opening: VecDeque<TranscriptLine>,
    unfinished: Option<TranscriptLine>,
    ended: bool,
    /// The place after the last newline, and whether a whole line came after that.
    after_newline: Option<Place>,
    lacks_newline: bool,
}

impl<'a> Transcript<'a> {
    /// Reads the [opening](Self::opening) of `input`, which is about `opening_bytes` long.
    pub fn open(
        input: Input<'a>,
        opening_bytes: usize,
        reporter: &mut Reporter<'_>,
    ) -> Result<Self> {
        let input = input.unpacked()?;
        let mut transcript = Self {
            after_newline: input.place(),
            input,
            opening: VecDeque::new(),
            unfinished: None,
            ended: false,
            lacks_newline: false,
        };
        let mut held = 0;
        while held < opening_bytes
            && let Some(line) = transcript.read(reporter)?
        {
            held += line.bytes.len() + size_of::<TranscriptLine>();
            transcript.opening.push_back(line);
        }
        Ok(transcript)
    }

    /// The first lines. [`next`](Self::next) gives them too.
    pub fn opening(&self) -> &VecDeque<TranscriptLine> {
        &self.opening
    }

    pub fn input(&self) -> &Input<'a> {
        &self.input
    }

    /// Whether the input ended in a whole line that has no newline.
    pub fn lacks_newline(&self) -> bool {
        self.lacks_newline
    }

    /// Where a later reading can go on, once every line has been taken.
    pub fn resume_place(&self) -> Option<Place> {
        self.after_newline.filter(|_| !self.lacks_newline)
    }

    /// The next whole line, which stays the next.
    pub fn peek(&mut self, reporter: &mut Reporter<'_>) -> Result<Option<&TranscriptLine>> {
        if self.opening.is_empty() {
            let line = self.read(reporter)?;
            self.opening.extend(line);
        }
        Ok(self.opening.front())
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
            let Some(line) = self.input.next_long_line()? else {
                self.ended = true;
                break;
            };
            self.ended = !line.bytes.ends_with(b"\n");
            reporter.advance(line.bytes.len())?;
            let mut line = TranscriptLine { number: line.number, bytes: line.bytes.to_vec() };
            if !self.ended {
                self.after_newline = self.input.place();
            }
            if line.bytes.trim_ascii_end().is_empty() {
                continue;
            }
            while line.bytes.pop_if(|byte| matches!(byte, b'\n' | b'\r')).is_some() {}
            // A whole object can't be the start of a longer one, so it needs no newline.
            if !self.ended || line.object().is_some() {
                self.lacks_newline = self.ended;
                return Ok(Some(line));
            }
            self.unfinished = Some(line);
        }
        Ok(None)
    }
}
