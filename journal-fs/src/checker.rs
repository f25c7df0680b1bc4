//! Checking lines that come from elsewhere, before they are anywhere on this disk.

use std::sync::Arc;

use journal_core::{Digest, Line, Offset};

use crate::damage::Flaw;
use crate::position::Position;
use crate::seal::{ChainMode, Seal};

/// Checks consecutive stored lines by the rules of [`copy_lines`](crate::Journal::copy_lines).
#[derive(Clone, Debug)]
pub struct LineChecker {
    mode: ChainMode,
    at: Position,
    is_first: bool,
}

impl LineChecker {
    /// For the lines that follow the record at `after`. With a `seal` they must be chained, and the
    /// first must link to `hash` if that is given.
    pub fn new(seal: Option<Arc<dyn Seal>>, after: Offset, hash: Option<Digest>) -> Self {
        let at = Position { offset: after, hash: seal.as_ref().and(hash), ..Position::jump(1, 0) };
        Self { mode: seal.map_or(ChainMode::Plain, ChainMode::Chained), at, is_first: false }
    }

    /// Says that the next line is its journal's first.
    #[must_use]
    pub fn at_start(self) -> Self {
        Self { is_first: true, ..self }
    }

    /// Checks the next line, given without its newline.
    pub fn check<'a>(&mut self, bytes: &'a [u8]) -> Result<Line<&'a str>, Flaw> {
        let mut at = self.at;
        let line = at.advance_over_copy(bytes, &self.mode, self.is_first)?;
        // A plain journal on disk may start at any offset, but these lines' place was given.
        if at.offset != self.at.offset.next() {
            return Err(Flaw::WrongId(at.offset));
        }
        (self.at, self.is_first) = (at, false);
        Ok(line)
    }
}
