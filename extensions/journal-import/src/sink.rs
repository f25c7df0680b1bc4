//! Where progress and warnings go.

use std::fmt;
use std::ops::ControlFlow;

use journal_core::json::Problem;

use crate::error::{Error, Result};

/// How many bytes are read between two reports of progress.
const PROGRESS_BYTES: u64 = 256 << 10;

/// Hears how an import or an export is going, on the thread that called it.
pub trait Sink {
    /// Is called about every 256 KiB. Return [`ControlFlow::Break`] to end the call with
    /// [`Error::Stopped`].
    fn progress(&mut self, _progress: Progress) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// Takes a warning. There may be one for every line.
    fn warning(&mut self, _warning: Warning) {}
}

/// Ignores progress and warnings.
impl Sink for () {}

/// How far a call has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The bytes read so far: of the input for an import, and of the records for an export. A file
    /// for a new session is read twice, first for its title.
    pub bytes: u64,
}

/// Something that a person may want to know, though the call goes on. It never quotes the transcript.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    /// A line can't be stored as a JSON value, and is stored as text instead.
    KeptAsText {
        /// Its number in the input, from 1.
        line: u64,
        /// What is wrong with it.
        problem: Problem,
        /// Whether its tool could read it all the same, so that it gives its events.
        is_object: bool,
    },
    /// The session that is being exported lacks some lines, as it may after a salvage.
    LinesMissing {
        /// How many.
        count: u64,
        /// The number of the line that follows them, not counting blank lines.
        before: u64,
    },
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::KeptAsText { line, problem, is_object } => {
                let what = if *is_object { "imported, and kept" } else { "kept" };
                write!(f, "line {line}: {problem}; it is {what} as text")
            }
            Self::LinesMissing { count, before } => {
                let noun = if *count == 1 { "line" } else { "lines" };
                write!(f, "the session lacks {count} {noun} before line {before}")
            }
        }
    }
}

/// Counts the bytes of one call, and tells its sink.
pub(crate) struct Reporter<'a> {
    sink: &'a mut dyn Sink,
    bytes: u64,
    reported: u64,
}

impl<'a> Reporter<'a> {
    pub fn new(sink: &'a mut dyn Sink) -> Self {
        Self { sink, bytes: 0, reported: 0 }
    }

    /// Notes that more bytes were read. It fails if the sink asks to stop.
    pub fn advance(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes as u64;
        if self.bytes - self.reported < PROGRESS_BYTES {
            return Ok(());
        }
        self.reported = self.bytes;
        match self.sink.progress(Progress { bytes: self.bytes }) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => Err(Error::Stopped),
        }
    }

    pub fn warn(&mut self, warning: Warning) {
        self.sink.warning(warning);
    }
}
