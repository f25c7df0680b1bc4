//! Going through a segment's records, checking each and its link to the one before.

use std::sync::Arc;

use journal_core::{Line, Offset};

use super::lines::Lines;
use crate::position::Position;
use crate::seal::ChainMode;
use crate::session_dir::SessionDir;
use crate::stop::Stop;

/// How much of a segment may be read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    /// The byte at which to stop.
    pub limit: u64,
    /// The last record that no writer can cut.
    pub settled: Offset,
}

#[derive(Debug)]
pub(crate) struct Walk {
    lines: Lines,
    mode: ChainMode,
    /// The place after the last good record.
    pub at: Position,
    /// Lines that start at this byte or later are left to someone else.
    until: u64,
    settled: Offset,
}

impl Walk {
    /// Walks from `at`, where a line starts, to the end of `extent`.
    pub fn new(session: &Arc<SessionDir>, mode: &ChainMode, at: Position, extent: Extent) -> Self {
        let lines = Lines::new(session, at.segment, at.byte, extent.limit);
        Self { lines, mode: mode.clone(), at, until: u64::MAX, settled: extent.settled }
    }

    /// Walks the lines that start within `bytes`, which may begin in the middle of one.
    pub fn within(
        session: &Arc<SessionDir>,
        mode: &ChainMode,
        segment: u32,
        bytes: std::ops::Range<u64>,
        extent: Extent,
    ) -> Result<Self, Stop> {
        let start = Position::jump(segment, bytes.start.saturating_sub(1));
        let mut walk = Self { until: bytes.end, ..Self::new(session, mode, start, extent) };
        if bytes.start > 0 && !walk.lines.skip_line(bytes.end)? {
            walk.until = 0;
        }
        walk.at.byte = walk.lines.position();
        Ok(walk)
    }

    /// The next record and the place after it.
    #[inline]
    pub fn next(&mut self) -> Result<Option<(Line<&str>, &Position)>, Stop> {
        let is_settled = self.at.offset < self.settled;
        let Some((bytes, end)) = self.lines.next(self.until, is_settled)? else { return Ok(None) };
        let line = self.mode.examine(bytes)?;
        self.at.advance(&line, end, &self.mode)?;
        Ok(Some((line, &self.at)))
    }

    /// The place reached, past any empty lines.
    pub fn reached(&self) -> Position {
        Position { byte: self.lines.position(), ..self.at }
    }
}
