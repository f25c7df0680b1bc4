//! Going through a segment's records, checking each and its link to the one before.

use std::sync::Arc;

use journal_core::{Digest, Line, Offset};

use super::lines::{Lines, Stop};
use crate::Flaw;
use crate::folder::Folder;
use crate::seal::Mode;

/// A place between two records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub segment: u32,
    pub byte: u64,
    /// The record before this place. Zero, with no hash, means that any record may follow: the
    /// place was jumped to, or it is the start of a plain journal.
    pub offset: Offset,
    /// That record's hash, in a chain.
    pub hash: Option<Digest>,
}

impl Position {
    /// A place whose predecessor is not known.
    pub fn jump(segment: u32, byte: u64) -> Self {
        Self { segment, byte, offset: Offset::ZERO, hash: None }
    }

    /// The start of a journal whose first segment is `segment`.
    pub fn origin(segment: u32, mode: &Mode) -> Self {
        Self { hash: mode.is_chained().then_some(Digest::GENESIS), ..Self::jump(segment, 0) }
    }

    /// The same place, taken as the start of `segment`.
    pub fn enter(self, segment: u32) -> Self {
        Self { segment, byte: 0, ..self }
    }

    /// Checks that a record with this id and `prev_hash` may come next.
    #[inline]
    pub fn admits(
        &self,
        offset: Offset,
        prev_hash: impl FnOnce() -> Option<Digest>,
    ) -> Result<(), Flaw> {
        if offset != self.offset.next() && (self.offset > Offset::ZERO || self.hash.is_some()) {
            return Err(Flaw::WrongId(offset));
        }
        if self.hash.is_some() && prev_hash() != self.hash { Err(Flaw::BrokenLink) } else { Ok(()) }
    }

    /// Moves over `line`, which ends at `byte`, if it may come next.
    #[inline]
    pub fn advance(&mut self, line: &Line<&str>, byte: u64, mode: &Mode) -> Result<(), Flaw> {
        self.admits(line.offset(), || line.prev_hash())?;
        (self.byte, self.offset) = (byte, line.offset());
        self.hash = if mode.is_chained() { line.hash() } else { None };
        Ok(())
    }
}

#[derive(Debug)]
pub(crate) struct Walk {
    lines: Lines,
    mode: Mode,
    /// The place after the last good record.
    pub at: Position,
    /// Lines that start at this byte or later are left to someone else.
    until: u64,
}

impl Walk {
    /// Walks from `at`, where a line starts, to byte `limit` of that segment.
    pub fn new(folder: &Arc<Folder>, mode: &Mode, at: Position, limit: u64) -> Self {
        let lines = Lines::new(folder, at.segment, at.byte, limit);
        Self { lines, mode: mode.clone(), at, until: u64::MAX }
    }

    /// Walks the lines that start within `bytes`, which may begin in the middle of one.
    pub fn within(
        folder: &Arc<Folder>,
        mode: &Mode,
        segment: u32,
        bytes: std::ops::Range<u64>,
        limit: u64,
    ) -> Result<Self, Stop> {
        let start = Position::jump(segment, bytes.start.saturating_sub(1));
        let mut walk = Self { until: bytes.end, ..Self::new(folder, mode, start, limit) };
        if bytes.start > 0 && !walk.lines.skip_line(bytes.end)? {
            walk.until = 0;
        }
        walk.at.byte = walk.lines.position();
        Ok(walk)
    }

    /// The next record and the place after it.
    #[inline]
    pub fn next(&mut self) -> Result<Option<(Line<&str>, &Position)>, Stop> {
        let Some((bytes, end)) = self.lines.next(self.until)? else { return Ok(None) };
        let line = self.mode.examine(bytes)?;
        self.at.advance(&line, end, &self.mode)?;
        Ok(Some((line, &self.at)))
    }

    /// The place reached, past any empty lines.
    pub fn reached(&self) -> Position {
        Position { byte: self.lines.position(), ..self.at }
    }
}
