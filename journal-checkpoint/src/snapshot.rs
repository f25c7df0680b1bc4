//! Snapshots: from a state to bytes, and from a file, which may hold anything, back to JSON.

use std::io;

use journal_core::json::Normalizer;
use journal_core::{Checkpoint, Digest, Fold, JsonBuf, SnapshotRef};
use journal_fs::{Reader, SnapshotFile};
use sha2::{Digest as _, Sha256};

use crate::folds::rules;
use crate::{Error, Result, SnapshotFault};

pub(crate) fn hash(bytes: &[u8]) -> Digest {
    Digest::from_bytes(Sha256::digest(bytes).into())
}

/// The checks on the text of a snapshot of the fold called `fold`, for writing and restoring alike.
fn check(bytes: Vec<u8>, fold: &str) -> Result<JsonBuf, SnapshotFault> {
    let rules = rules(fold);
    let json = JsonBuf::from_object_bytes(bytes, rules.max_depth)?;
    match (rules.objection)(json.as_json()) {
        Some(objection) => Err(SnapshotFault::Forbidden(objection)),
        None => Ok(json),
    }
}

pub(crate) fn check_size(len: usize) -> Result<(), SnapshotFault> {
    if len > SnapshotRef::MAX_BYTES { Err(SnapshotFault::TooLarge) } else { Ok(()) }
}

/// `text` without whitespace. Keys keep their order, since a state may depend on it.
fn compact(text: &str, fold: &str) -> Result<JsonBuf, SnapshotFault> {
    Ok(Normalizer::new(rules(fold).max_depth).keep_order().run(text)?.json)
}

/// Makes a snapshot of JSON text, unless a restore would refuse it.
pub(crate) fn from_text(text: &str, fold: &str) -> Result<JsonBuf, SnapshotFault> {
    check_size(text.len())?;
    check(compact(text, fold)?.into_text().into_bytes(), fold)
}

/// Makes the snapshot of a state, unless a restore would refuse its text.
pub(crate) fn encode<F: Fold>(fold: &F, state: &F::State) -> Result<JsonBuf, SnapshotFault> {
    let mut out = Limited(Vec::new());
    fold.write_snapshot(state, &mut out).map_err(|error| match error.io_error_kind() {
        Some(io::ErrorKind::FileTooLarge) => SnapshotFault::TooLarge,
        _ => SnapshotFault::Unserializable,
    })?;
    from_text(journal_core::json::utf8(&out.0)?, fold.name())
}

/// A buffer that refuses to grow past the size of a snapshot.
struct Limited(Vec<u8>);

impl io::Write for Limited {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        check_size(self.0.len() + bytes.len()).or(Err(io::ErrorKind::FileTooLarge))?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Reads and checks a checkpoint's snapshot, and hands it to `load` on one line. A tip-only
/// checkpoint gives `None`.
pub(crate) fn read<T>(
    reader: &Reader,
    checkpoint: &Checkpoint,
    load: impl FnOnce(JsonBuf) -> Result<T, SnapshotFault>,
) -> Result<Option<T>> {
    let Some(snapshot) = &checkpoint.snapshot else { return Ok(None) };
    let file = snapshot.file.ok_or(Error::MalformedPointer(checkpoint.offset))?;
    let (checkpoint, path) = (checkpoint.offset, reader.dir().join(file.to_string()));
    let bytes = match reader.snapshot(&file)? {
        SnapshotFile::Bytes(bytes) => Ok(bytes),
        SnapshotFile::Missing => return Err(Error::SnapshotMissing { checkpoint, path }),
        SnapshotFile::NotRegular => Err(SnapshotFault::NotRegular),
        SnapshotFile::TooLarge => Err(SnapshotFault::TooLarge),
    };
    let loaded = bytes.and_then(|bytes| {
        if snapshot.hash != Some(file.hash()) || hash(&bytes) != file.hash() {
            return Err(SnapshotFault::WrongHash);
        }
        let mut json = check(bytes, &snapshot.fold.name)?;
        // Ours are on one line already, and are spared the copy.
        if json.text().contains('\n') || json.text().contains('\r') {
            json = compact(json.text(), &snapshot.fold.name)?;
        }
        load(json)
    });
    loaded.map(Some).map_err(|why| Error::SnapshotCorrupt { checkpoint, path, why })
}
