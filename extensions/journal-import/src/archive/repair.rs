//! Putting lost blobs back from their sources, and carrying erasures over to a new session.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use journal_fs::{Journal, Options, Reader, Store};
use journal_transcript::{NewBlob, NewLine, Sources, imported_blobs};

use super::cache::{ArchiveCache, TrackedFile};
use super::health::{LostBlobs, TrackedSession};
use crate::error::Result;
use crate::import::hash_stream;
use crate::input::{Input, Transcript};
use crate::report::Reporter;
use crate::session::{Remains, protection};
use crate::tools::SideFolder;

/// Puts back those of a session's lost blobs that a source still has. Returns how many it put back, and
/// the blobs that are still lost.
pub(super) fn put_blobs_back(
    store: &Store,
    options: &Options,
    session: &mut TrackedSession,
) -> Result<(u64, LostBlobs)> {
    // Only under the lock is it certain that nobody is erasing one of the blobs.
    let journal = store.open(session.reader.id(), options.clone().create(false))?;
    let view = journal.latest()?;
    let mut lost = session.find_lost_blobs(&view)?;
    let lost_before = lost.len();
    for file in session.cache.files.iter().cloned().chain(files_of_ancestors(store, &journal)) {
        put_back_from_side_folder(&file, &journal, &mut lost)?;
        put_back_from_transcript(&file, &journal, &mut lost)?;
    }
    journal.close()?;
    session.cache.is_faulty = !lost.is_empty();
    session.save_as_checked(&view);
    Ok(((lost_before - lost.len()) as u64, lost))
}

/// A Codex fork has copies of its ancestors' lines, whose pictures are in the ancestors' files.
fn files_of_ancestors(store: &Store, session: &Reader) -> impl Iterator<Item = TrackedFile> {
    let ancestors = protection::lineage(store, session.clone()).skip(1);
    ancestors.flat_map(|ancestor| ArchiveCache::of(&ancestor).files)
}

/// Stores the `lost` blobs that are in a transcript's side folder, and takes them off the list.
fn put_back_from_side_folder(
    transcript: &TrackedFile,
    journal: &Journal,
    lost: &mut LostBlobs,
) -> Result<()> {
    let folder = Path::new(&transcript.path).with_extension("");
    for file in SideFolder::list(&folder, &mut Reporter::default()).others {
        // A file that has grown still starts with what was stored of it.
        let start = |bytes| File::open(&file.path).map(|file| file.take(bytes));
        let lengths = lost.values().copied().filter(|bytes| *bytes <= file.stamp.bytes);
        for bytes in BTreeSet::from_iter(lengths) {
            if let Ok(hash) = start(bytes).and_then(hash_stream)
                && lost.contains_key(&hash)
                && let Ok(content) = start(bytes)
            {
                journal.stage_blob(&hash, content)?;
                lost.remove(&hash);
            }
        }
    }
    Ok(())
}

/// Stores the `lost` blobs that are in a transcript's lines, and takes them off the list. A transcript
/// that can't be read has nothing to give, which is no error.
fn put_back_from_transcript(
    file: &TrackedFile,
    journal: &Journal,
    lost: &mut LostBlobs,
) -> Result<()> {
    let (path, silent) = (file.source().filter(|_| !lost.is_empty()), &mut Reporter::default());
    let transcript = path.map(|path| Transcript::open(Input::open(path)?, 0, silent));
    let Some(Ok(mut transcript)) = transcript else { return Ok(()) };
    let mut offer = |NewBlob { blob, content }| match lost.remove(&blob.hash) {
        Some(_) => journal.stage_blob(&blob.hash, &*content),
        None => Ok(()),
    };
    while let Ok(Some(line)) = transcript.next(silent) {
        NewLine::new(&line.bytes).blobs.into_iter().try_for_each(&mut offer)?;
    }
    if let Some(half_line) = transcript.half_line() {
        offer(NewBlob::new(half_line.bytes.clone(), None))?;
    }
    Ok(())
}

/// The hashes of the blobs that a person has erased from a session, which may be damaged.
pub(super) fn erasures(session: &Reader) -> BTreeSet<String> {
    let ArchiveCache { last_offset, erased: mut remembered, .. } = ArchiveCache::of(session);
    let (mut sources, mut stored, mut accounted_for) =
        (Sources::default(), Vec::new(), last_offset);
    for record in Remains::of(session).intact().into_iter().flatten().map_while(Result::ok) {
        sources.observe(&record);
        stored.extend(imported_blobs(&record).iter().map(|blob| blob.hash.to_string()));
        if record.offset() > last_offset {
            accounted_for = accounted_for.next();
        }
    }
    // A record that no archive has seen, and that can't be read, may have erased any blob that is gone.
    if session.durable_offset().is_ok_and(|durable| durable > accounted_for) {
        remembered.extend(stored);
    }
    for present in session.blob_files().unwrap_or_default() {
        remembered.remove(present.as_str());
    }
    &sources.erased | &remembered
}
