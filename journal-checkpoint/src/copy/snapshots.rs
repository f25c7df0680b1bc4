//! Taking a source's snapshots along.

use journal_core::SnapshotRef;
use journal_fs::{Reader, SnapshotFile};

use crate::{Result, snapshot};

/// A snapshot's bytes, or `None` if it is gone or does not match its hash.
pub(super) fn read_intact(source: &Reader, file: &SnapshotRef) -> Result<Option<Vec<u8>>> {
    Ok(match source.snapshot(file)? {
        SnapshotFile::Bytes(bytes) if snapshot::hash(&bytes) == file.hash() => Some(bytes),
        _ => None,
    })
}
