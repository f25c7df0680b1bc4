//! Places in a journal, and the rules on which record may come next and where a batch ends.

use journal_core::{Digest, Line, Offset};

use crate::damage::Flaw;
use crate::seal::ChainMode;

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
    pub fn origin(segment: u32, mode: &ChainMode) -> Self {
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

    /// Checks a line that comes from another journal, and moves over it if it may come next.
    pub fn advance_over_copy<'a>(
        &mut self,
        bytes: &'a [u8],
        mode: &ChainMode,
        is_first: bool,
    ) -> Result<Line<&'a str>, Flaw> {
        let line = mode.examine(bytes)?;
        if memchr::memchr(b'\n', bytes).is_some() {
            return Err(Flaw::Unterminated);
        }
        if is_first && !mode.is_chained() && line.has_chain_keys() {
            return Err(Flaw::FlagRemoved);
        }
        self.advance(&line, self.byte + bytes.len() as u64 + 1, mode)?;
        Ok(line)
    }

    /// Moves over `line`, which ends at `byte`, if it may come next.
    #[inline]
    pub fn advance(&mut self, line: &Line<&str>, byte: u64, mode: &ChainMode) -> Result<(), Flaw> {
        self.admits(line.offset(), || line.prev_hash())?;
        (self.byte, self.offset) = (byte, line.offset());
        self.hash = if mode.is_chained() { line.hash() } else { None };
        Ok(())
    }
}

/// Follows records in order, to tell whether they have stopped in the middle of an atomic batch.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct BatchTracker {
    /// The last record of the newest batch.
    end: Offset,
    reached: Offset,
}

impl BatchTracker {
    #[inline]
    pub fn advance(&mut self, line: &Line<&str>) {
        self.reached = line.offset();
        self.end = self.end.max(self.reached.plus(line.batch_size().unwrap_or(1)).previous());
    }

    #[inline]
    pub fn is_inside_batch(&self) -> bool {
        self.reached < self.end
    }
}
