//! The seam between storing lines and hashing them.

use std::fmt::Debug;
use std::sync::Arc;

use journal_core::json::utf8;
use journal_core::{Digest, Event, EventError, Line, MAX_RECORD_BYTES, RecordError, Stamp};

use crate::Flaw;

/// Turns events into the lines of a chained journal, and checks such lines. `journal-chain` has
/// the one that the format defines.
///
/// A seal sees one line at a time, so that lines can be checked in parallel. The links between
/// lines are this crate's business. It must not panic: other threads' appends wait on it.
pub trait Seal: Debug + Send + Sync {
    /// Appends the event's line to `out`, without a newline, and returns its hash.
    fn seal(
        &self,
        event: &Event,
        stamp: &Stamp<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Digest, EventError>;

    /// Checks that `line` is exactly what [`seal`](Self::seal) would have written.
    fn check<'a>(&self, line: &'a str) -> Result<Line<&'a str>, Flaw>;
}

/// Whether one journal is chained. Both kinds share every other part of reading and writing.
#[derive(Clone, Debug)]
pub(crate) enum ChainMode {
    Plain,
    Chained(Arc<dyn Seal>),
}

impl ChainMode {
    pub fn is_chained(&self) -> bool {
        matches!(self, Self::Chained(_))
    }

    /// Checks a line on its own.
    #[inline]
    pub fn examine<'a>(&self, bytes: &'a [u8]) -> Result<Line<&'a str>, Flaw> {
        let checked = match (utf8(bytes), self) {
            (Err(error), _) => Err(RecordError::from(error).into()),
            (Ok(text), Self::Plain) => Line::scan(text).map_err(Flaw::from),
            (Ok(text), Self::Chained(seal)) => seal.check(text),
        };
        checked.map_err(|flaw| if bytes.contains(&0) { Flaw::Nul } else { flaw })
    }

    /// Appends the event's line and its newline to `out`, and returns its hash if it has one.
    pub fn write(
        &self,
        event: &Event,
        stamp: &Stamp<'_>,
        out: &mut Vec<u8>,
    ) -> Result<Option<Digest>, EventError> {
        let start = out.len();
        let hash = match self {
            Self::Chained(seal) => Some(seal.seal(event, stamp, out)?),
            Self::Plain => {
                event.write_record(stamp, out);
                None
            }
        };
        if out.len() - start > MAX_RECORD_BYTES {
            return Err(EventError::TooLarge);
        }
        out.push(b'\n');
        Ok(hash)
    }
}
