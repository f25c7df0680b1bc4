//! Why the reading of a segment stops, in either of its forms.

use crate::damage::Flaw;
use crate::error::Error;

/// Why reading can't go on.
#[derive(Debug)]
pub(crate) enum Stop {
    /// The stored bytes are wrong.
    Bad(Flaw),
    /// The bytes could not be read.
    Failed(Error),
}

impl From<Flaw> for Stop {
    fn from(flaw: Flaw) -> Self {
        Self::Bad(flaw)
    }
}

/// What to do about the parts of a packed file that can't be unpacked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BadFrames {
    Refuse,
    /// Each reads as one NUL byte, and positions after it mean nothing.
    Skip,
}
