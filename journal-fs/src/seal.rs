//! The seam between storing lines and hashing them.

use std::fmt::Debug;
use std::sync::Arc;

use journal_core::json::utf8;
use journal_core::{Digest, Event, EventError, Line, MAX_RECORD_BYTES, RecordError, Stamp};

use crate::damage::Flaw;

/// Turns events into the lines of a chained journal, and checks such lines. `journal-chain` has
/// the one that the format defines.
///
/// A seal sees one line at a time, so that lines can be checked in parallel. The links between
/// lines are this crate's business. A panic in [`seal`](Self::seal) stops the writer, as a
/// failed sync does.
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
        self.check(bytes).map_err(|flaw| self.likely_cause(bytes).unwrap_or(flaw))
    }

    #[inline]
    fn check<'a>(&self, bytes: &'a [u8]) -> Result<Line<&'a str>, Flaw> {
        match (utf8(bytes), self) {
            (Err(error), _) => Err(RecordError::from(error).into()),
            (Ok(text), Self::Plain) => Line::scan(text).map_err(Flaw::from),
            (Ok(text), Self::Chained(seal)) => seal.check(text),
        }
    }

    /// What happened to a bad line, if it is one of the things that crashes and editors do.
    #[cold]
    fn likely_cause(&self, bytes: &[u8]) -> Option<Flaw> {
        if bytes.contains(&0) {
            return Some(Flaw::Nul);
        }
        let bare = without_editor_marks(bytes);
        let is_repaired = bare.len() < bytes.len() && (bare.is_empty() || self.check(bare).is_ok());
        is_repaired.then(|| {
            if bytes.ends_with(b"\r") { Flaw::CarriageReturn } else { Flaw::ByteOrderMark }
        })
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

/// A line without the byte-order mark and the carriage return that an editor may have added.
pub(crate) fn without_editor_marks(line: &[u8]) -> &[u8] {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}
