//! Going through a segment's records, checking each and its link to the one before.

use std::sync::Arc;

use journal_core::{Line, Offset};

use super::lines::Lines;
use super::rows::Rows;
use crate::damage::Flaw;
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
enum Input {
    Segment(Lines),
    Backend(Box<Rows>),
}

#[derive(Debug)]
pub(crate) struct Walk {
    input: Input,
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
        let input = Input::Segment(Lines::new(session, at.segment, at.byte, extent.limit));
        Self { input, mode: mode.clone(), at, until: u64::MAX, settled: extent.settled }
    }

    /// Walks the lines of a backend, which start at `at`.
    pub fn over_rows(rows: Rows, mode: &ChainMode, at: Position) -> Self {
        let input = Input::Backend(Box::new(rows));
        Self { input, mode: mode.clone(), at, until: u64::MAX, settled: Offset::MAX }
    }

    /// Walks the lines that start within `bytes`, which may begin in the middle of one.
    pub fn within(
        session: &Arc<SessionDir>,
        mode: &ChainMode,
        segment: u32,
        bytes: std::ops::Range<u64>,
        extent: Extent,
    ) -> Result<Self, Stop> {
        let mut lines = Lines::new(session, segment, bytes.start.saturating_sub(1), extent.limit);
        let until = if bytes.start > 0 && !lines.skip_line(bytes.end)? { 0 } else { bytes.end };
        let (at, mode) = (Position::jump(segment, lines.position()), mode.clone());
        Ok(Self { input: Input::Segment(lines), mode, at, until, settled: extent.settled })
    }

    /// The next record and the place after it.
    #[inline]
    pub fn next(&mut self) -> Result<Option<(Line<&str>, &Position)>, Stop> {
        let (next, id_is_known) = match &mut self.input {
            Input::Segment(lines) => {
                (lines.next(self.until, self.at.offset < self.settled)?, false)
            }
            Input::Backend(rows) => {
                (rows.next().map_err(Stop::Failed)?.map(|line| (line, 0)), true)
            }
        };
        let Some((bytes, end)) = next else { return Ok(None) };
        let line = self.mode.examine(bytes)?;
        if id_is_known && line.offset() != self.at.offset.next() {
            return Err(Flaw::WrongId(line.offset()).into());
        }
        self.at.advance(&line, end, &self.mode)?;
        Ok(Some((line, &self.at)))
    }

    /// The place reached, past any empty lines.
    pub fn reached(&self) -> Position {
        match &self.input {
            Input::Segment(lines) => Position { byte: lines.position(), ..self.at },
            Input::Backend(_) => self.at,
        }
    }
}
