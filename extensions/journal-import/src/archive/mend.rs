//! Putting lost blobs back from their sources, and carrying erasures over to a new session.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use journal_core::{Digest, SessionId};
use journal_fs::{Journal, Options, Reader, Store};

use super::health::{self, Health, LostBlobs};
use super::memory::{Entry, Memory};
use crate::error::{Error, Result};
use crate::input::lines::Input;
use crate::input::transcript::Transcript;
use crate::report::warning::Reporter;
use crate::session::remains::Remains;
use crate::tools::side_folder::{self as side, SideFolder};
use journal_transcript::{NewBlob, NewLine};
use journal_transcript::{Sources, imported_blobs};

/// Sessions may name each other as parents.
const MAX_ANCESTORS: usize = 64;

/// What [`inspect`] found, and did about it.
pub(super) struct Inspection {
    pub memory: Memory,
    /// How many blobs were put back.
    pub put_back: u64,
    /// What is still wrong.
    pub health: Health,
}

/// [Checks](health::check) a session, and puts back those of its lost blobs that a source still has.
/// The result is `None` if the session has been removed. A damaged session is not changed.
pub(super) fn inspect(
    store: &Store,
    options: &Options,
    session: &SessionId,
    verifies: bool,
) -> Result<Option<Inspection>> {
    let reader = store.reader(session)?;
    if !reader.exists()? {
        return Ok(None);
    }
    let (mut memory, mut put_back) = (Memory::of(&reader), 0);
    let mut health = health::check(&reader, &mut memory, verifies)?;
    match health {
        Health::Sound => memory.save(&reader),
        Health::LacksBlobs(_) => {
            // Only under the lock is it certain that nobody is erasing one of them.
            let journal = store.open(session, options.clone().create(false))?;
            let mut lost = health::lost_blobs(&journal, &journal.latest()?, &mut memory)?;
            let before = lost.len();
            for entry in memory.entries.iter().cloned().chain(ancestors_entries(store, &reader)) {
                put_back_from(&entry, &journal, &mut lost)?;
            }
            journal.close()?;
            (put_back, memory.is_faulty) = ((before - lost.len()) as u64, !lost.is_empty());
            health::save_as_checked(&reader, &mut memory);
            health = if lost.is_empty() { Health::Sound } else { Health::LacksBlobs(lost) };
        }
        Health::Damaged(_) => {}
    }
    Ok(Some(Inspection { memory, put_back, health }))
}

/// A Codex fork has copies of its ancestors' lines, whose pictures are in their files.
fn ancestors_entries(store: &Store, session: &Reader) -> impl Iterator<Item = Entry> {
    let parent = |child: &Reader| store.reader(child.meta().ok()?.parents().pop()?.session_id).ok();
    let ancestors = std::iter::successors(parent(session), parent).take(MAX_ANCESTORS);
    ancestors.flat_map(|ancestor| Memory::of(&ancestor).entries)
}

/// Stores those of the `lost` blobs that are in a transcript or its side folder, and strikes them off.
/// A source that can't be read has nothing to give.
fn put_back_from(entry: &Entry, journal: &Journal, lost: &mut LostBlobs) -> Result<()> {
    let (mut sink, folder) = ((), Path::new(&entry.path).with_extension(""));
    let quiet = &mut Reporter::new(&mut sink);
    for file in SideFolder::list(&folder, quiet).others {
        // A file that has grown still starts with what was stored of it.
        let start = |bytes| File::open(&file.path).map(|file| file.take(bytes));
        let len = file.path.metadata().map_or(0, |file| file.len());
        for bytes in BTreeSet::from_iter(lost.values().copied().filter(|bytes| *bytes <= len)) {
            if let Ok(hash) = start(bytes).and_then(side::hash)
                && lost.contains_key(&hash)
                && let Ok(content) = start(bytes)
            {
                journal.stage_blob(&hash, content)?;
                lost.remove(&hash);
            }
        }
    }
    let source = entry.source().filter(|_| !lost.is_empty());
    let transcript = source.map(|path| Transcript::open(Input::open(path)?, 0, quiet));
    let Some(Ok(mut transcript)) = transcript else { return Ok(()) };
    let mut offer = |hash: &Digest, content: &[u8]| match lost.remove(hash) {
        Some(_) => journal.stage_blob(hash, content).map_err(Error::from),
        None => Ok(()),
    };
    while let Ok(Some(line)) = transcript.next(quiet) {
        for picture in NewLine::new(&line.bytes).blobs {
            offer(&picture.blob.hash, &picture.content)?;
        }
    }
    let rest = transcript.unfinished().map(|rest| NewBlob::new(rest.bytes.clone(), None));
    rest.map_or(Ok(()), |rest| offer(&rest.blob.hash, &rest.content))
}

/// The hashes of the blobs that a person has erased from a session, which may be damaged.
pub(super) fn erasures(session: &Reader) -> BTreeSet<String> {
    let Memory { last_offset, erased: mut remembered, .. } = Memory::of(session);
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
