//! Telling whether an archived session still has all that was stored in it.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use journal_core::{BlobLedger, BlobRef, Digest, ErrorKind};
use journal_fs::{BlobError, Depth, Reader, View};

use super::memory::Memory;
use super::packing::last_unpacked_event;
use crate::error::{Error, Result};
use journal_transcript::Fingerprint;
use journal_transcript::{Sources, imported_blobs};

/// The blobs that are lost or corrupt, and the length of each.
pub(super) type LostBlobs = BTreeMap<Digest, u64>;

/// What a check of a session found.
#[derive(Debug)]
pub(super) enum Health {
    Sound,
    /// Its records are sound.
    LacksBlobs(LostBlobs),
    Damaged(Error),
}

/// A number that changes when one of the session's stored files is written, added or removed. It
/// reads none of them.
pub(super) fn fingerprint(session: &Reader) -> Result<u64> {
    let add = |sum: Fingerprint, path: &Path, time: fn(&Metadata) -> [i64; 2]| {
        let Ok(file) = path.symlink_metadata() else { return sum };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        sum.text(&name).numbers(&[file.len()]).numbers(&time(&file).map(i64::cast_unsigned))
    };
    let mut sum = Fingerprint::default();
    for path in session.record_files()? {
        sum = add(sum, &path, |file| [file.ctime(), file.ctime_nsec()]);
    }
    for hash in session.blob_files()? {
        // A blob's status also changes whenever another session comes to share the file.
        let path = session.dir().join(BlobRef::path_of(&hash));
        sum = add(sum, &path, |file| [file.mtime(), file.mtime_nsec()]);
    }
    Ok(sum.finish())
}

/// Notes that the session's files are as an archive has just left them, and saves `memory`.
pub(super) fn save_as_checked(session: &Reader, memory: &mut Memory) {
    memory.fingerprint = fingerprint(session).ok();
    memory.last_unpacked_event = last_unpacked_event(session);
    memory.save(session);
}

/// Reads every byte of the session, unless it was sound and its files seem untouched since. `verifies`
/// reads it even then. `memory` is brought up to date, and is not saved.
pub(super) fn check(session: &Reader, memory: &mut Memory, verifies: bool) -> Result<Health> {
    let now = Some(fingerprint(session)?);
    let is_untouched = memory.fingerprint == now;
    if is_untouched && !memory.is_faulty && !verifies {
        return Ok(Health::Sound);
    }
    let checked = session.survey(Depth::Whole).and_then(View::intact);
    let (view, is_chained) = match checked.and_then(|view| Ok((view, session.meta()?.chained()))) {
        Err(error) if error.kind() == ErrorKind::Corrupt => {
            memory.is_faulty = true;
            return Ok(Health::Damaged(error.into()));
        }
        checked => checked?,
    };
    let lost = lost_blobs(session, &view, memory)?;
    memory.is_faulty = !lost.is_empty();
    memory.last_unpacked_event = last_unpacked_event(session);
    // Only the sources can show that a session was put back to an earlier state, or that the text of
    // one with no chain has changed. Beside a writer, that must wait for a later run.
    if (!is_untouched || !is_chained) && session.writer_pid()?.is_none() {
        memory.fingerprint = now;
        for entry in memory.entries.iter_mut().filter(|entry| !entry.is_copy) {
            entry.is_stale = true;
        }
    }
    Ok(if lost.is_empty() { Health::Sound } else { Health::LacksBlobs(lost) })
}

/// Reads the records of `view`, and every blob that the session should have for them.
pub(super) fn lost_blobs(session: &Reader, view: &View, memory: &mut Memory) -> Result<LostBlobs> {
    let (mut sources, mut ledger) = (Sources::default(), BlobLedger::default());
    let mut stored = LostBlobs::new();
    view.records(..).visit::<Error>(|record| {
        sources.observe(record);
        ledger.take_in(record);
        stored.extend(imported_blobs(record).iter().map(|it| (it.hash, it.bytes.unwrap_or(0))));
        Ok(())
    })?;
    (memory.last_offset, memory.erased) = (view.last_offset(), sources.erased);
    let mut lost = LostBlobs::new();
    for (hash, bytes) in stored.into_iter().filter(|(hash, _)| ledger.is_wanted(hash)) {
        match session.open_blob(&hash) {
            Err(BlobError::Missing { .. } | BlobError::Corrupt { .. }) => {
                lost.insert(hash, bytes);
            }
            opened => drop(opened?),
        }
    }
    Ok(lost)
}
