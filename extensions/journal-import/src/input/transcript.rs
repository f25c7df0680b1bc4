//! A transcript that may still be growing, as its non-blank lines.

use std::collections::VecDeque;

use journal_transcript::lenient_object;

use super::lines::{Input, ReadPosition};
use crate::error::Result;
use crate::report::Reporter;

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

/// Reads a transcript a line at a time, and holds back a last line that is only half written.
pub(crate) struct Transcript<'a> {
    input: Input<'a>,
    opening: VecDeque<TranscriptLine>,
    half_line: Option<TranscriptLine>,
    ended: bool,
    /// The position after the last newline, and whether a whole line came after that.
    after_newline: Option<ReadPosition>,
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
            after_newline: input.position(),
            input,
            opening: VecDeque::new(),
            half_line: None,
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

    /// Whether the input ended in a whole line that has no newline.
    pub fn lacks_newline(&self) -> bool {
        self.lacks_newline
    }

    /// Where a later reading can go on, once every line has been taken.
    pub fn resume_position(&self) -> Option<ReadPosition> {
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
    pub fn half_line(&self) -> Option<&TranscriptLine> {
        self.half_line.as_ref()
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
                self.after_newline = self.input.position();
            }
            if line.bytes.trim_ascii_end().is_empty() {
                continue;
            }
            while line.bytes.pop_if(|byte| matches!(byte, b'\n' | b'\r')).is_some() {}
            // A whole object can't be the start of a longer one, so it needs no newline.
            if !self.ended || lenient_object(&line.bytes).is_some() {
                self.lacks_newline = self.ended;
                return Ok(Some(line));
            }
            self.half_line = Some(line);
        }
        Ok(None)
    }
}
