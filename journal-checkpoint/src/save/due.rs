//! When a checkpoint is worth its bytes.

use journal_core::Checkpoint;

use crate::{Error, Result};

/// Fewer bytes of records than this fold faster than a snapshot is written.
pub(super) const MIN_UNSAVED_BYTES: u64 = 16 << 10;

/// A rewind saves by itself only past this, since its caller has not asked for a save.
pub(super) const MIN_BYTES_AFTER_UNDO: u64 = 256 << 10;

/// What came of asking for a checkpoint or savepoint if one is due.
///
/// One is due when the records since the fold's last outweigh both that snapshot and 16 KiB. So
/// snapshots take space in proportion to the journal, not to its square, and a restore reads
/// little more than its state. One is due at once if the newest snapshot is gone or bad.
#[derive(Clone, Debug)]
#[must_use = "a checkpoint that was due may have been skipped; look for `Due::Skipped`"]
pub enum Due {
    /// This checkpoint or savepoint was written.
    Written(Checkpoint),
    /// Too little has happened since the last one.
    NotYet,
    /// One is due, but was not written. With `mid_turn` or `mid_reserve`, the error
    /// [is retryable](Error::is_retryable). With `unrestorable_snapshot` it is not: there will be
    /// no checkpoint until the state changes so that a snapshot can hold it.
    Skipped(Error),
}

impl Due {
    /// Sorts the result of writing a checkpoint that was due into outcomes and real errors.
    pub(super) fn of(written: Result<Checkpoint>) -> Result<Self> {
        match written {
            Ok(checkpoint) => Ok(Self::Written(checkpoint)),
            Err(
                error @ (Error::MidTurn(_) | Error::MidReserve(_) | Error::UnrestorableSnapshot(_)),
            ) => Ok(Self::Skipped(error)),
            // A log with no turns has nothing for a checkpoint to reach.
            Err(Error::NoTip) => Ok(Self::NotYet),
            Err(error) => Err(error),
        }
    }
}
