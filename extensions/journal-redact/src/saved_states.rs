//! Keeping checkpoints and savepoints in a session that is redacted in place.
//!
//! Another program's state can't be worked out from the records, so its snapshot is redacted and stored anew.
//! The snapshot of a built-in fold can, and may hold a piece of a match that no pattern finds. It is dropped.

use journal_checkpoint::Fork;
use journal_core::words::Role;
use journal_core::{BlobRef, Checkpoint, JsonBuf, Offset, Record, SnapshotRef};
use journal_fs::Draft;
use journal_search::text;

use crate::Result;
use crate::blobs::{Blobs, sha256};
use crate::edits::with;
use crate::redactor::Redactor;

/// The keys of a pointer that cover the old records or the old snapshot.
const STALE_KEYS: [&str; 5] = ["batch_size", "hash", "prev_hash", "snapshot_hash", "snapshot_ref"];

/// A checkpoint or savepoint without its matches.
pub(crate) struct Pointer {
    pub event: JsonBuf,
    /// The file that it points at, and that file's text.
    pub snapshot: Option<(SnapshotRef, String)>,
}

/// What `record` becomes, if it is a pointer that the new version keeps.
pub(crate) fn redact(
    fork: &Fork<'_>,
    record: &Record,
    draft: Option<&Draft>,
    blobs: &mut Blobs<'_>,
    redactor: &mut Redactor<'_>,
) -> Result<Option<Pointer>> {
    let is_kept = redactor.is_in_place() && record.is_pointer();
    let Some(Ok(pointer)) = is_kept.then(|| Checkpoint::parse(record)) else { return Ok(None) };
    let mut state = None;
    if let Some(snapshot) = &pointer.snapshot {
        // In a pruned journal, every snapshot has what no record has.
        let (fold, is_pruned) = (&snapshot.fold.name, fork.view().first_offset() > Offset::FIRST);
        let file =
            snapshot.file.filter(|_| is_pruned || !redactor.words.has(Role::DerivedFold, fold));
        let bytes = file.map(|file| fork.snapshot(&file)).transpose()?.flatten();
        state = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
        let Some(json) = state.as_deref().and_then(text::parse) else { return Ok(None) };
        if redactor.words.formats().any(|format| format.has_cut_text(fold, json)) {
            return Ok(None);
        }
        blobs.rewrite_each(BlobRef::all_in(json).iter().map(|blob| blob.hash), draft, redactor)?;
    }

    let rest = record.json().members().filter(|(key, _)| !STALE_KEYS.contains(&&**key));
    let rest = JsonBuf::object(rest);
    let event = redactor.record(record, rest.as_json(), false)?.unwrap_or(rest);
    if let Some(json) = state.as_deref().and_then(text::parse) {
        state = redactor.saved_state(json, record.offset())?.or(state);
    }
    let snapshot = state.map(|text| (SnapshotRef::new(sha256(&text)), text));
    let file = snapshot.as_ref().map(|(file, _)| file);
    let keys = [
        ("snapshot_hash", file.map(|file| file.hash().to_string()).into()),
        ("snapshot_ref", file.map(ToString::to_string).into()),
    ];
    // The name of the fold stays, or its program would no longer find the state.
    let fold = record.json().get("fold").map(|fold| ("fold", fold.into()));
    Ok(Some(Pointer { event: with(event.as_json(), keys.into_iter().chain(fold)), snapshot }))
}
