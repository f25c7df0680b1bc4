//! The lines of one segment, in memory that follows the longest of them.

use std::sync::Arc;

use journal_core::{MAX_RECORD_BYTES, RecordError};
use memchr::memchr;

use crate::disk::{DiskFile, Open, if_present, is_not_regular};
use crate::error::io_error;
use crate::session_dir::SessionDir;
use crate::{Error, Flaw};

/// Reads start small, for probes, and grow to a size that still fits the processor's cache.
pub(crate) const FIRST_READ: usize = 8 << 10;
pub(crate) const STEADY_READ: usize = 128 << 10;

/// Why reading can't go on.
#[derive(Debug)]
pub(crate) enum Stop {
    Bad(Flaw),
    Failed(Error),
}

impl From<Flaw> for Stop {
    fn from(flaw: Flaw) -> Self {
        Self::Bad(flaw)
    }
}

/// A segment that is opened when it is first read.
#[derive(Debug)]
pub(crate) struct Segment {
    session: Arc<SessionDir>,
    pub number: u32,
    file: Option<Box<dyn DiskFile>>,
}

impl Segment {
    pub fn new(session: &Arc<SessionDir>, number: u32) -> Self {
        Self { session: session.clone(), number, file: None }
    }

    /// Reads until `buffer` is full or the file ends.
    pub fn fill(&mut self, buffer: &mut [u8], at: u64) -> Result<usize, Stop> {
        let path = || self.session.segment(self.number);
        let failed = |error| Stop::Failed(io_error("read", &path(), error));
        let file = match &mut self.file {
            Some(file) => file,
            unopened => match if_present(self.session.disk.open(&path(), Open::Read)) {
                Ok(Some(file)) => unopened.insert(file),
                Ok(None) => {
                    // A segment that went with its whole session is no damage.
                    self.session.require().map_err(Stop::Failed)?;
                    return Err(Flaw::MissingSegment.into());
                }
                Err(error) if is_not_regular(&error) => return Err(Flaw::NotRegular.into()),
                Err(error) => return Err(failed(error)),
            },
        };
        self.session.fill(&**file, buffer, at).map_err(failed)
    }
}

#[derive(Debug)]
pub(crate) struct Lines {
    segment: Segment,
    /// `buffer[next..filled]` is what lies at `position`.
    buffer: Vec<u8>,
    next: usize,
    filled: usize,
    /// Whether the buffer reaches `limit` or the end of the file.
    exhausted: bool,
    position: u64,
    limit: u64,
}

impl Lines {
    /// The lines from byte `start` to byte `limit`.
    pub fn new(session: &Arc<SessionDir>, segment: u32, start: u64, limit: u64) -> Self {
        let segment = Segment::new(session, segment);
        Self {
            segment,
            buffer: Vec::new(),
            next: 0,
            filled: 0,
            exhausted: false,
            position: start,
            limit,
        }
    }

    /// The byte at which the next line starts.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Reads again from `position`. The start of a line is never joined to bytes that were read
    /// later, since a writer may have cut it in between.
    fn refill(&mut self) -> Result<(), Stop> {
        let steady = (self.buffer.len() * 2).clamp(FIRST_READ, STEADY_READ);
        let wanted = steady.max((self.filled - self.next) * 2).min(MAX_RECORD_BYTES + 1);
        let left = self.limit.saturating_sub(self.position);
        let size = left.min(wanted as u64) as usize;
        if self.buffer.len() < size {
            self.buffer = Vec::new();
            self.buffer = vec![0; size];
        }
        (self.next, self.filled) = (0, 0);
        self.filled = self.segment.fill(&mut self.buffer[..size], self.position)?;
        self.exhausted = self.filled < size || size as u64 == left;
        Ok(())
    }

    fn consume(&mut self, count: usize) {
        self.next += count;
        self.position += count as u64;
    }

    /// Moves past the next newline. Gives up, with `false`, at the end or once past `until`.
    pub fn skip_line(&mut self, until: u64) -> Result<bool, Stop> {
        loop {
            let rest = &self.buffer[self.next..self.filled];
            let newline = memchr(b'\n', rest);
            self.consume(newline.map_or(rest.len(), |at| at + 1));
            if newline.is_some() || self.exhausted || self.position >= until {
                return Ok(newline.is_some());
            }
            self.refill()?;
        }
    }

    /// After [`Flaw::Nul`], moves past the last NUL byte in sight and any that follow it.
    pub fn skip_zeros(&mut self) -> Result<(), Stop> {
        let rest = &self.buffer[self.next..self.filled];
        self.consume(memchr::memrchr(0, rest).unwrap_or(0));
        loop {
            let rest = &self.buffer[self.next..self.filled];
            self.consume(rest.iter().take_while(|&&byte| byte == 0).count());
            if self.next < self.filled || self.exhausted {
                return Ok(());
            }
            self.refill()?;
        }
    }

    /// After [`Flaw::Unterminated`], takes the line as it is.
    pub fn take_rest(&mut self) -> (&[u8], u64) {
        let start = self.next;
        self.consume(self.filled - start);
        (&self.buffer[start..self.filled], self.position)
    }

    /// The next line that is not empty and starts before `until`, without its newline, and the
    /// byte after that newline.
    #[inline]
    pub fn next(&mut self, until: u64) -> Result<Option<(&[u8], u64)>, Stop> {
        while self.position < until {
            let (start, rest) = (self.next, &self.buffer[self.next..self.filled]);
            match memchr(b'\n', rest) {
                Some(0) => self.consume(1),
                Some(len) => {
                    self.consume(len + 1);
                    return Ok(Some((&self.buffer[start..start + len], self.position)));
                }
                None if rest.is_empty() && self.exhausted => break,
                None if memchr(0, rest).is_some() => return Err(Flaw::Nul.into()),
                None if rest.len() > MAX_RECORD_BYTES => {
                    return Err(Flaw::from(RecordError::TooLarge).into());
                }
                None if self.exhausted => return Err(Flaw::Unterminated.into()),
                None => self.refill()?,
            }
        }
        Ok(None)
    }
}
