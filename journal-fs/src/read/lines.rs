//! The lines of one segment, in memory that follows the longest of them.

use std::sync::Arc;

use journal_core::{MAX_RECORD_BYTES, RecordError};
use memchr::{memchr, memrchr};

use crate::Flaw;
use crate::segment::SegmentFile;
use crate::session_dir::SessionDir;
use crate::stop::{BadFrames, Stop};

/// Reads start small, for probes, and grow to a size that still fits the processor's cache.
pub(crate) const FIRST_READ: usize = 8 << 10;
pub(crate) const STEADY_READ: usize = 128 << 10;

/// A segment that is opened when it is first read.
#[derive(Debug)]
struct Segment {
    session: Arc<SessionDir>,
    number: u32,
    bad_frames: BadFrames,
    file: Option<SegmentFile>,
}

impl Segment {
    pub fn new(session: &Arc<SessionDir>, number: u32) -> Self {
        Self { session: session.clone(), number, bad_frames: BadFrames::Refuse, file: None }
    }

    /// Reads until `buffer` is full or the file ends.
    pub fn fill(&mut self, buffer: &mut [u8], at: u64) -> Result<usize, Stop> {
        let file = match &mut self.file {
            Some(file) => file,
            unopened => unopened.insert(self.session.open_segment(self.number, self.bad_frames)?),
        };
        file.fill(&self.session, self.number, buffer, at)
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

    /// Has the parts of a packed segment that can't be unpacked read as NUL bytes.
    pub fn past_bad_frames(mut self) -> Self {
        self.segment.bad_frames = BadFrames::Skip;
        self
    }

    /// The byte at which the next line starts.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Reads again from `position`. The start of a line is not joined to bytes that were read later,
    /// since a writer may have cut it in between.
    fn refill(&mut self) -> Result<(), Stop> {
        let steady = (self.buffer.len() * 2).clamp(FIRST_READ, STEADY_READ);
        // What has been read of a long line is read again, so its buffer grows in few steps.
        let partial = self.filled - self.next;
        let wanted = steady.max(partial * if partial < STEADY_READ { 2 } else { 8 });
        let wanted = wanted.min(MAX_RECORD_BYTES + 1);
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

    /// Reads on, keeping what there is of the line. Only for a line that no writer can cut.
    fn extend(&mut self) -> Result<(), Stop> {
        if self.next > 0 {
            self.buffer.copy_within(self.next..self.filled, 0);
        }
        (self.next, self.filled) = (0, self.filled - self.next);
        let at = self.position + self.filled as u64;
        let left = self.limit.saturating_sub(at);
        let wanted = STEADY_READ.max(self.filled / 16).min(MAX_RECORD_BYTES + 1 - self.filled);
        let end = self.filled + left.min(wanted as u64) as usize;
        if self.buffer.len() < end {
            self.buffer.reserve_exact(end - self.buffer.len());
            self.buffer.resize(end, 0);
        }
        self.filled += self.segment.fill(&mut self.buffer[self.filled..end], at)?;
        self.exhausted = self.filled < end || left <= wanted as u64;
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
        self.consume(memrchr(0, rest).unwrap_or(0));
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

    /// All the whole lines that one read brings, at least one, with their newlines. Nothing in them may
    /// be believed that a writer could cut.
    pub fn next_run(&mut self) -> Result<Option<&[u8]>, Stop> {
        let Some((first, _)) = self.next(u64::MAX, true)? else { return Ok(None) };
        let len = first.len() + 1;
        let start = self.next - len;
        let last_newline = memrchr(b'\n', &self.buffer[self.next..self.filled]);
        self.consume(last_newline.map_or(0, |at| at + 1));
        Ok(Some(&self.buffer[start..self.next]))
    }

    /// The next line that is not empty and starts before `until`, without its newline, and the
    /// byte after that newline. `is_settled` says that no writer can cut the line.
    #[inline]
    pub fn next(&mut self, until: u64, is_settled: bool) -> Result<Option<(&[u8], u64)>, Stop> {
        // How much of the line is known to have no newline and no NUL byte.
        let mut searched = 0;
        while self.position < until {
            let (start, rest) = (self.next, &self.buffer[self.next..self.filled]);
            match memchr(b'\n', &rest[searched..]).map(|at| searched + at) {
                Some(0) => self.consume(1),
                Some(len) => {
                    self.consume(len + 1);
                    return Ok(Some((&self.buffer[start..start + len], self.position)));
                }
                None if rest.is_empty() && self.exhausted => break,
                None if memchr(0, &rest[searched..]).is_some() => return Err(Flaw::Nul.into()),
                None if rest.len() > MAX_RECORD_BYTES => {
                    return Err(Flaw::from(RecordError::TooLarge).into());
                }
                None if self.exhausted => return Err(Flaw::Unterminated.into()),
                None if is_settled && rest.len() >= FIRST_READ => {
                    searched = rest.len();
                    self.extend()?;
                }
                None => self.refill()?,
            }
        }
        Ok(None)
    }
}

/// The lines of one segment, from a given byte back to its start.
#[derive(Debug)]
pub(crate) struct LinesBackward {
    segment: Segment,
    /// The bytes of the segment from `start` on. Those from `returned` on have been given out.
    buffer: Vec<u8>,
    returned: usize,
    start: u64,
    read_size: usize,
}

impl LinesBackward {
    pub fn new(session: &Arc<SessionDir>, segment: u32, end: u64) -> Self {
        let segment = Segment::new(session, segment);
        Self { segment, buffer: Vec::new(), returned: 0, start: end, read_size: FIRST_READ }
    }

    /// Puts earlier bytes in front of the buffer, back to a newline or the segment's start.
    fn extend(&mut self) -> Result<(), Stop> {
        let mut len = self.buffer.len();
        let mut pieces = vec![std::mem::take(&mut self.buffer)];
        while self.start > 0 {
            if len > MAX_RECORD_BYTES + 1 {
                return Err(Flaw::from(RecordError::TooLarge).into());
            }
            let mut piece = vec![0; self.start.min(self.read_size as u64) as usize];
            self.read_size = STEADY_READ.min(self.read_size * 2);
            self.start -= piece.len() as u64;
            if self.segment.fill(&mut piece, self.start)? < piece.len() {
                return Err(Flaw::Unterminated.into());
            }
            let has_newline = memchr(b'\n', &piece).is_some();
            len += piece.len();
            pieces.push(piece);
            if has_newline {
                break;
            }
        }
        pieces.reverse();
        self.buffer = pieces.concat();
        Ok(())
    }

    /// The line before, with its newline if it has one, and the byte at which it starts.
    pub fn previous(&mut self) -> Result<Option<(u64, &[u8])>, Stop> {
        self.buffer.truncate(self.returned);
        loop {
            let before_last = &self.buffer[..self.buffer.len().saturating_sub(1)];
            self.returned = match memrchr(b'\n', before_last) {
                Some(newline) => newline + 1,
                None if self.start == 0 => 0,
                None => {
                    self.extend()?;
                    continue;
                }
            };
            let line = &self.buffer[self.returned..];
            return Ok((!line.is_empty()).then_some((self.start + self.returned as u64, line)));
        }
    }
}
