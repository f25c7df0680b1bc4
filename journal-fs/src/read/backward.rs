//! Streaming records from the newest to the oldest.

use journal_core::{Digest, MAX_RECORD_BYTES, Offset, Record, RecordError};
use memchr::memrchr;

use super::lines::{FIRST_READ, STEADY_READ, Segment, Stop};
use super::survey::{Depth, survey};
use super::view::View;
use crate::{Error, Flaw, Result};

/// A stream of records, newest first. Each is checked as it is read, and an error is the last item.
#[derive(Debug)]
pub struct Backward {
    view: View,
    segment: Segment,
    /// The bytes of the segment from `start` up to the last record returned.
    buffer: Vec<u8>,
    start: u64,
    read_size: usize,
    /// The record that must come next.
    offset: Offset,
    hash: Option<Digest>,
    done: bool,
}

impl Backward {
    pub(crate) fn new(view: View) -> Self {
        Self {
            segment: Segment::new(&view.session, view.end.segment),
            buffer: Vec::new(),
            start: view.end.byte,
            read_size: FIRST_READ,
            offset: view.end.offset,
            hash: view.end.hash,
            done: false,
            view,
        }
    }

    /// Puts earlier bytes in front of the buffer.
    fn extend(&mut self) -> Result<(), Stop> {
        if self.buffer.len() > MAX_RECORD_BYTES + 1 {
            return Err(Flaw::from(RecordError::TooLarge).into());
        }
        let room = MAX_RECORD_BYTES + 2 - self.buffer.len();
        let size = self.start.min(self.read_size.max(self.buffer.len()).min(room) as u64) as usize;
        self.read_size = STEADY_READ.min(self.read_size * 2);
        self.start -= size as u64;
        let mut bytes = vec![0; size + self.buffer.len()];
        if self.segment.fill(&mut bytes[..size], self.start)? < size {
            return Err(Flaw::Shortened(self.view.end.offset).into());
        }
        bytes[size..].copy_from_slice(&self.buffer);
        self.buffer = bytes;
        Ok(())
    }

    fn previous(&mut self) -> Result<Record, Stop> {
        loop {
            let start = match self.buffer.split_last() {
                Some((b'\n', before)) => match memrchr(b'\n', before) {
                    Some(newline) => Some(newline + 1),
                    None => (self.start == 0).then_some(0),
                },
                Some(_) => return Err(Flaw::Unterminated.into()),
                None if self.start > 0 => None,
                None if self.segment.number > self.view.first_segment => {
                    self.segment = Segment::new(&self.view.session, self.segment.number - 1);
                    self.start =
                        self.view.segment_len(self.segment.number).map_err(Stop::Failed)?;
                    continue;
                }
                None => return Err(Flaw::MissingSegment.into()),
            };
            let Some(start) = start else {
                self.extend()?;
                continue;
            };
            let bytes = &self.buffer[start..self.buffer.len() - 1];
            let record =
                (!bytes.is_empty()).then(|| self.view.mode.examine(bytes).map(|it| it.to_record()));
            self.buffer.truncate(start);
            let Some(record) = record.transpose()? else { continue };
            if record.offset() != self.offset {
                return Err(Flaw::WrongId(record.offset()).into());
            }
            if self.view.mode.is_chained() {
                if record.hash() != self.hash {
                    return Err(Flaw::BrokenLink.into());
                }
                self.hash = record.prev_hash();
            }
            self.offset = self.offset.previous();
            return Ok(record);
        }
    }

    /// Names the first bad offset, which only a scan from the beginning can.
    fn diagnose(&self, flaw: Flaw) -> Error {
        let session = &self.view.session;
        let here =
            || session.damage(self.offset, session.segment(self.segment.number), flaw).into();
        survey(session, Depth::Whole)
            .and_then(|survey| survey.view().intact())
            .err()
            .unwrap_or_else(here)
    }
}

impl Iterator for Backward {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.done {
            return None;
        }
        let item = match self.view.damage() {
            // The newest records are behind the damage, and older ones must not pass for them.
            Some(damage) => Err(damage.clone().into()),
            None if self.offset < self.view.first_offset => return None,
            None => self.previous().map_err(|stop| match stop {
                Stop::Bad(flaw) => self.diagnose(flaw),
                Stop::Failed(error) => error,
            }),
        };
        self.done = item.is_err();
        Some(item)
    }
}
