//! Checking the snapshots that a session's checkpoints point at.

use std::collections::HashMap;
use std::path::PathBuf;

use journal_core::{Checkpoint, Digest, Offset, Record, SnapshotRef};
use journal_fs::{Reader, Status};

use super::lookup::visit_each;
use crate::{Error, Result, SnapshotFault, snapshot};

/// The condition of the snapshots that a session's checkpoints point at. Each file counts once.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Snapshots {
    /// How many are there, and pass the checks.
    pub intact: u64,
    /// How many are absent. That is no fault: [`gc`](crate::gc) removes old ones on request.
    pub missing: u64,
    /// Those that are there, and that a restore would refuse. The oldest comes first.
    pub corrupt: Vec<CorruptSnapshot>,
}

/// A snapshot that is there, and can't be believed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CorruptSnapshot {
    /// The first checkpoint that points at it.
    pub checkpoint: Offset,
    /// Its path within the session.
    pub file: SnapshotRef,
    /// Its full path.
    pub path: PathBuf,
    /// What is wrong.
    pub why: SnapshotFault,
}

impl From<CorruptSnapshot> for Error {
    fn from(CorruptSnapshot { checkpoint, path, why, .. }: CorruptSnapshot) -> Self {
        Self::SnapshotCorrupt { checkpoint, path, why }
    }
}

/// Checks the snapshot of every checkpoint and savepoint in `status`, which is what [`Reader::status`] gave. It
/// makes the checks of a restore, short of having the fold load it. It reads each file once, and
/// holds one at a time.
///
/// # Errors
///
/// Only if a file can't be read. A bad snapshot is in the result.
pub fn check_snapshots(reader: &Reader, status: &Status) -> Result<Snapshots> {
    let mut tally = Tally { reader, seen: HashMap::new(), snapshots: Snapshots::default() };
    visit_each(&status.view, &status.pointers(), |record| tally.check(record))?;
    Ok(tally.snapshots)
}

struct Tally<'a> {
    reader: &'a Reader,
    /// The files that were looked at, and whether each has been intact so far.
    seen: HashMap<Digest, bool>,
    snapshots: Snapshots,
}

impl Tally<'_> {
    fn check(&mut self, record: &Record) -> Result<()> {
        // A malformed record vouches for no file. A restore from it says what is wrong.
        let Ok(pointer) = Checkpoint::parse(record) else { return Ok(()) };
        let Some(file) = pointer.file() else { return Ok(()) };
        if let Some(&is_intact) = self.seen.get(&file.hash()) {
            // The file needs no second look, unless this record claims another hash for it.
            let stated_hash = pointer.snapshot.as_ref().and_then(|snapshot| snapshot.hash);
            if !is_intact || stated_hash == Some(file.hash()) {
                return Ok(());
            }
            self.snapshots.intact -= 1;
        }
        let checked = snapshot::read(self.reader, &pointer, |_| Ok(()));
        self.seen.insert(file.hash(), checked.is_ok());
        match checked {
            Ok(_) => self.snapshots.intact += 1,
            Err(Error::SnapshotMissing { .. }) => self.snapshots.missing += 1,
            Err(Error::SnapshotCorrupt { checkpoint, path, why }) => {
                self.snapshots.corrupt.push(CorruptSnapshot { checkpoint, file, path, why });
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
