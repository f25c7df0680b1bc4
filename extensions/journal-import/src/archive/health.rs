//! Telling whether an archived session still has all that was stored in it.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use journal_core::{BlobLedger, BlobRef, Digest, ErrorKind};
use journal_fs::{BlobError, Depth, Reader, View};
use journal_transcript::{Fingerprint, Protection, Sources, imported_blobs};

use super::cache::ArchiveCache;
use super::packing::last_unpacked_event;
use crate::error::{Error, Result};

/// The blobs that are lost or corrupt, and the length of each.
pub(super) type LostBlobs = BTreeMap<Digest, u64>;

/// What a check of a session found.
#[derive(Debug)]
pub(super) enum Health {
    Sound,
    /// Its records are sound, but these blobs are not.
    LacksBlobs(LostBlobs),
    Damaged(Error),
}

impl From<LostBlobs> for Health {
    fn from(lost: LostBlobs) -> Self {
        if lost.is_empty() { Self::Sound } else { Self::LacksBlobs(lost) }
    }
}

/// A session, and what an archive remembers of it.
#[derive(Clone, Debug)]
pub(super) struct TrackedSession {
    pub reader: Reader,
    pub cache: ArchiveCache,
}

impl TrackedSession {
    pub fn load(reader: Reader) -> Self {
        Self { cache: ArchiveCache::of(&reader), reader }
    }

    /// Whether the session's files seem to be as an archive last left them.
    pub fn is_untouched(&self) -> Result<bool> {
        Ok(self.cache.fingerprint == Some(fingerprint(&self.reader)?))
    }

    /// Saves the cache as it is.
    pub fn save(&self) {
        if let Ok(view) = self.reader.survey(Depth::Glance) {
            self.cache.save(&view);
        }
    }

    /// Notes that the session's files are as this archive has just left them, with the records of `view`,
    /// and saves the cache.
    pub fn save_as_checked(&mut self, view: &View) {
        self.cache.fingerprint = fingerprint(&self.reader).ok();
        self.cache.last_unpacked_event = last_unpacked_event(&self.reader);
        self.cache.save(view);
    }

    /// Reads every byte of the session, unless it was sound and its files seem untouched since. With
    /// `verifies`, it is read even then. The cache is brought up to date, but is not saved.
    pub fn check(&mut self, verifies: bool) -> Result<Health> {
        let now = Some(fingerprint(&self.reader)?);
        let is_untouched = self.cache.fingerprint == now;
        if is_untouched && !self.cache.is_faulty && !verifies {
            return Ok(Health::Sound);
        }
        let view = self.reader.survey(Depth::Whole).and_then(View::intact);
        let (view, meta) = match view.and_then(|view| Ok((view, self.reader.meta()?))) {
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                self.cache.is_faulty = true;
                return Ok(Health::Damaged(error.into()));
            }
            checked => checked?,
        };
        self.cache.protect(Protection::of(meta.json()));
        let lost = self.find_lost_blobs(&view)?;
        self.cache.is_faulty = !lost.is_empty();
        self.cache.last_unpacked_event = last_unpacked_event(&self.reader);
        // Only the sources can show that a session was put back to an earlier state, or that the text of a
        // session with no chain has changed. Beside a writer, that comparison must wait for a later run.
        if (!is_untouched || !meta.chained()) && self.reader.writer_pid()?.is_none() {
            self.cache.fingerprint = now;
            for file in self.cache.files.iter_mut().filter(|file| !file.is_copy) {
                file.is_stale = true;
            }
        }
        Ok(lost.into())
    }

    /// Reads the records of `view`, and every blob that the session should have for them.
    pub fn find_lost_blobs(&mut self, view: &View) -> Result<LostBlobs> {
        let (mut sources, mut ledger) = (Sources::default(), BlobLedger::default());
        let mut stored = BTreeMap::new();
        view.records(..).visit::<Error>(|record| {
            sources.observe(record);
            ledger.note(record);
            stored.extend(imported_blobs(record).iter().map(|it| (it.hash, it.bytes.unwrap_or(0))));
            Ok(())
        })?;
        (self.cache.last_offset, self.cache.erased) = (view.last_offset(), sources.erased);
        let mut lost = LostBlobs::new();
        for (hash, bytes) in stored.into_iter().filter(|(hash, _)| ledger.is_wanted(hash)) {
            match self.reader.open_blob(&hash) {
                Err(BlobError::Missing { .. } | BlobError::Corrupt { .. }) => {
                    lost.insert(hash, bytes);
                }
                opened => drop(opened?),
            }
        }
        Ok(lost)
    }
}

/// A number that changes when one of the session's stored files is written, added or removed. None of
/// the files is read for it.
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
