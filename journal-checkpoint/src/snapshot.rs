//! Snapshots: a state to bytes and back, with the disk taken for hostile.

use journal_core::json::{Normalizer, validate};
use journal_core::{Checkpoint, Digest, Fold, FoldId, Json, JsonBuf, SnapshotRef};
use journal_fs::{Reader, SnapshotFile};
use sha2::{Digest as _, Sha256};

use crate::folds::has_type_tag;
use crate::{Error, Result};

pub(crate) fn hash(bytes: &[u8]) -> Digest {
    Digest::from_bytes(Sha256::digest(bytes).into())
}

/// The checks on a snapshot's text, shared by writing and restoring. An error completes the
/// sentence "the snapshot …".
fn vet<'a>(text: &'a str, fold: &str) -> Result<Json<'a>, String> {
    let json =
        validate(text, SnapshotRef::MAX_DEPTH).map_err(|error| format!("is unusable: {error}"))?;
    if fold == FoldId::UNLABELLED && has_type_tag(json) {
        return Err("has a `$s` key, which Raxol Journal would take for a type".to_owned());
    }
    Ok(json)
}

/// Makes a state from a vetted snapshot.
pub(crate) fn load<F: Fold>(fold: &F, json: Json<'_>) -> Result<F::State, String> {
    let snapshot =
        json.parse().map_err(|error| format!("does not fit the fold's type: {}", blind(&error)))?;
    fold.load(snapshot).map_err(|error| format!("was refused by the fold: {error}"))
}

/// Describes a serde error by the type that was wanted. Its own message quotes the data.
fn blind(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let is_serdes = ["invalid ", "unknown "].iter().any(|start| message.starts_with(start));
    match message.rsplit_once(", expected ") {
        _ if message.starts_with("missing field `") => message,
        Some((_, wanted)) if is_serdes => format!("expected {wanted}"),
        _ => format!("a value is not accepted at line {} column {}", error.line(), error.column()),
    }
}

/// A snapshot that is known to restore.
pub(crate) struct Staged {
    pub fold: FoldId,
    pub text: String,
    pub file: SnapshotRef,
}

pub(crate) fn encode<F: Fold>(fold: &F, state: &F::State) -> Result<Staged> {
    let text = serde_json::to_string(&fold.save(state)).map_err(|_| {
        Error::UnrestorableSnapshot(
            "can't be written as JSON; check that its maps have string keys".to_owned(),
        )
    })?;
    stage(&text, fold.id(), |json| load(fold, json).map(drop))
}

/// Refuses `text` unless a restore would take it and `load` does.
pub(crate) fn stage(
    text: &str,
    fold: FoldId,
    load: impl FnOnce(Json<'_>) -> Result<(), String>,
) -> Result<Staged> {
    let staged = || {
        if text.len() > SnapshotRef::MAX_BYTES {
            return Err("is larger than 64 MiB".to_owned());
        }
        let text = compact(text)?.into_text();
        load(vet(&text, &fold.name)?)?;
        Ok(Staged { fold, file: SnapshotRef::new(hash(text.as_bytes())), text })
    };
    staged().map_err(Error::UnrestorableSnapshot)
}

/// A snapshot on one line. Keys keep their order, since a state may depend on it.
pub(crate) fn compact(text: &str) -> Result<JsonBuf, String> {
    let normal = Normalizer::new(SnapshotRef::MAX_DEPTH).keep_order().run(text);
    normal.map(|normal| normal.json).map_err(|error| format!("is unusable: {error}"))
}

/// Reads and checks a checkpoint's snapshot, and hands it to `load`. Returns its size too, or
/// `None` for a tip-only checkpoint.
pub(crate) fn read<T>(
    reader: &Reader,
    checkpoint: &Checkpoint,
    load: impl FnOnce(Json<'_>) -> Result<T, String>,
) -> Result<Option<(T, u64)>> {
    let Some(snapshot) = &checkpoint.snapshot else { return Ok(None) };
    let file = snapshot.file.ok_or(Error::MalformedPointer(checkpoint.offset))?;
    let (checkpoint, path) = (checkpoint.offset, reader.dir().join(file.to_string()));
    let bytes = match reader.snapshot(&file)? {
        SnapshotFile::Bytes(bytes) => Ok(bytes),
        SnapshotFile::Missing => return Err(Error::SnapshotMissing { checkpoint, path }),
        SnapshotFile::NotRegular => Err("is not a regular file".to_owned()),
        SnapshotFile::TooLarge => Err("is larger than 64 MiB".to_owned()),
    };
    let loaded = bytes.and_then(|bytes| {
        if snapshot.hash != Some(file.hash()) || hash(&bytes) != file.hash() {
            return Err("does not match its hash".to_owned());
        }
        let text = str::from_utf8(&bytes).map_err(|_| "is not UTF-8")?;
        Ok((load(vet(text, &snapshot.fold.name)?)?, bytes.len() as u64))
    });
    loaded.map(Some).map_err(|why| Error::SnapshotCorrupt { checkpoint, path, why })
}
