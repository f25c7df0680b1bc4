//! When a checkpoint is worth its bytes.

use journal_core::{Checkpoint, FoldId};
use journal_fs::{Reader, SnapshotFile};

use crate::{Error, Result};

/// Fewer bytes of records than this fold faster than a snapshot is written.
const MIN_UNSAVED_BYTES: u64 = 16 << 10;

/// What came of asking for a checkpoint if one is due.
///
/// One is due when the records since the fold's last outweigh both that snapshot and 16 KiB. So
/// snapshots take space in proportion to the journal, not to its square, and a restore reads
/// little more than its state.
#[derive(Clone, Debug)]
pub enum Due {
    /// This checkpoint was written.
    Written(Checkpoint),
    /// Too little has happened since the last one.
    NotYet,
    /// One is due, but can't be written now: `mid_turn`, `mid_reserve` or `unrestorable_snapshot`.
    Skipped(Error),
}

impl Due {
    /// Sorts the result of writing a checkpoint that was due into outcomes and real errors.
    pub fn of(written: Result<Checkpoint>) -> Result<Self> {
        match written {
            Ok(checkpoint) => Ok(Self::Written(checkpoint)),
            Err(
                error @ (Error::MidTurn(_) | Error::MidReserve(_) | Error::UnrestorableSnapshot(_)),
            ) => Ok(Self::Skipped(error)),
            Err(error) => Err(error),
        }
    }
}

pub(crate) fn outweighs(unsaved_bytes: u64, snapshot_bytes: u64) -> bool {
    unsaved_bytes > snapshot_bytes.max(MIN_UNSAVED_BYTES)
}

/// Whether a checkpoint is [due](Due), for a caller who has no [`Projection`](crate::Projection).
/// `fold` is the fold's name, or `None` for a tip-only checkpoint, which any checkpoint puts off.
pub fn is_due(reader: &Reader, fold: Option<&str>, branch: &str) -> Result<bool> {
    let (mut unsaved_bytes, mut has_news) = (0, false);
    for record in reader.view()?.backward() {
        let record = record?;
        if record.is_checkpoint() && record.branch() == branch {
            let file = Checkpoint::file_of(&record)
                .filter(|_| FoldId::of(&record).is_some_and(|it| Some(&*it.name) == fold));
            match file.map(|file| reader.snapshot(&file)).transpose()? {
                Some(SnapshotFile::Bytes(bytes)) => {
                    return Ok(has_news && outweighs(unsaved_bytes, bytes.len() as u64));
                }
                _ if fold.is_none() => break,
                _ => {}
            }
        }
        has_news |= record.is_conversational(branch);
        unsaved_bytes += record.line().len() as u64 + 1;
    }
    Ok(has_news && outweighs(unsaved_bytes, 0))
}
