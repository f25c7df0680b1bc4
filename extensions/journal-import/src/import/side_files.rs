//! Storing side files as blobs, when the session may have an older or a newer version of each.

use std::fs::File;
use std::io::{Read, Seek, Take, Write};
use std::path::PathBuf;

use journal_core::{AgentEvent, BlobRef};
use journal_fs::{BlobError, Reader};
use journal_transcript::{Protection, SourceEvent, Sources};

use super::blobs::hash_stream;
use super::masking::Masker;
use super::writer::Writer;
use crate::error::{Error, Result};
use crate::report::{Reporter, Warning};
use crate::tools::SideFile;

/// When a side file takes the place of the file that is stored under its name. Otherwise its content is
/// only kept as a blob, and an export gives the stored file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Precedence {
    Always,
    /// Unless it is only the start of the stored file.
    UnlessShorter,
    /// Only if it starts with the stored file.
    IfGrown,
}

/// What became of some side files.
#[derive(Debug, Default)]
pub(crate) struct StoredSideFiles {
    /// How many were new or changed.
    pub count: u64,
    /// Those that could not be stored.
    pub failures: Vec<(PathBuf, Error)>,
}

impl StoredSideFiles {
    /// Those of `files` that did not fail.
    pub fn without_failures<'a>(
        &self,
        files: &'a [SideFile],
    ) -> impl Iterator<Item = &'a SideFile> {
        files.iter().filter(|file| self.failures.iter().all(|(path, _)| *path != file.path))
    }
}

/// Stores each of `files`, unless `precedence` gives `None` for it. A file that fails stops no other.
pub(crate) fn store_all(
    writer: &mut Writer<'_>,
    files: &[SideFile],
    precedence: impl Fn(&SideFile) -> Option<Precedence>,
    reporter: &mut Reporter<'_>,
) -> StoredSideFiles {
    let mut stored = StoredSideFiles::default();
    for file in files {
        let Some(precedence) = precedence(file) else { continue };
        match reporter.in_file(&file.path, |reporter| store(writer, file, precedence, reporter)) {
            Ok(is_new) => stored.count += u64::from(is_new),
            Err(error) => stored.failures.push((file.path.clone(), error)),
        }
    }
    stored
}

/// Whether storing `file` would add nothing to a session with these `sources`.
pub(crate) fn is_held(file: &SideFile, session: &Reader, sources: &Sources) -> Result<bool> {
    if sources.redacted_side_files.contains(&file.name) {
        return Ok(true);
    }
    let blob = OpenFile::new(file)?.blob;
    let stored = sources.side_files.get(&file.name);
    Ok(has_or_refuses(session, sources, &blob)?
        || stored.is_some_and(|stored| starts_with(session, stored, &blob)))
}

/// Stores a file as a blob, unless the session has it as it is. Returns whether it stored anything.
fn store(
    writer: &mut Writer<'_>,
    file: &SideFile,
    precedence: Precedence,
    reporter: &mut Reporter<'_>,
) -> Result<bool> {
    if writer.sources().redacted_side_files.contains(&file.name) {
        return Ok(false);
    }
    let (raw, stored) =
        (OpenFile::new(file)?, writer.sources().side_files.get(&file.name).cloned());
    let masker = writer.masker.filter(|_| stored.as_ref() != Some(&raw.blob));
    let masked = masker.map(|masker| raw.masked(masker)).transpose()?.flatten();
    if masked.is_some() {
        writer.note_masking()?;
    }
    let protection = Protection { is_masked: masked.is_some(), is_redacted: false };
    let open = masked.as_ref().unwrap_or(&raw);
    let blob = &open.blob;
    let event_for = |content: &BlobRef| {
        let (name, content) = (file.name.clone(), content.clone());
        protection.add_to(SourceEvent::SideFile { name, content }.into())
    };
    let outgrown = match stored {
        Some(stored) if stored == *blob => return Ok(false),
        Some(stored) if open.has_grown_from(&stored)? => Some(stored),
        // What was stored may end in the middle of a secret.
        Some(stored) if masked.is_some() && raw.has_grown_from(&stored)? => Some(stored),
        _ if precedence == Precedence::Always => None,
        Some(stored) if starts_with(writer.journal, &stored, blob) => return Ok(false),
        Some(stored) if precedence == Precedence::IfGrown => {
            if has_or_refuses(writer.journal, writer.sources(), blob)? {
                return Ok(false);
            }
            // The content is kept, but the name stays with the stored blob.
            writer.append_with_blob(event_for(&stored), blob, open.start(blob)?)?;
            reporter.warn(Warning::OlderSideFile { hash: blob.hash });
            return Ok(true);
        }
        _ => None,
    };
    // What a person has erased must not come back as the start of a longer file either.
    if [blob].into_iter().chain(&outgrown).any(|it| writer.sources().is_erased(&it.hash)) {
        writer.append_events([event_for(blob), AgentEvent::blob_erased(&blob.hash)])?;
        return Ok(true);
    }
    writer.append_with_blob(event_for(blob), blob, open.start(blob)?)?;
    if let Some(outgrown) = outgrown {
        writer.erase_outgrown(&outgrown)?;
    }
    Ok(true)
}

/// A side file, and the blob that it was when it was opened. The file may be growing, so every reading
/// ends at that blob's length.
struct OpenFile<'a> {
    side_file: &'a SideFile,
    file: File,
    blob: BlobRef,
}

impl<'a> OpenFile<'a> {
    fn new(side_file: &'a SideFile) -> Result<Self> {
        let failed = |source| Error::read(&side_file.path, source);
        let file = File::open(&side_file.path).map_err(failed)?;
        let bytes = file.metadata().map_err(failed)?.len();
        if bytes > BlobRef::MAX_BYTES {
            return Err(BlobError::TooLarge.into());
        }
        let blob = BlobRef::new(hash_stream((&file).take(bytes)).map_err(failed)?, bytes, None);
        Ok(Self { side_file, file, blob })
    }

    /// A copy without the file's secrets, if it has any.
    fn masked(&self, masker: Masker) -> Result<Option<Self>> {
        let (side_file, mut content) = (self.side_file, Vec::new());
        let failed = |source| Error::read(&side_file.path, source);
        self.start(&self.blob)?.read_to_end(&mut content).map_err(failed)?;
        let Some(content) = masker(&content) else { return Ok(None) };
        let blob =
            BlobRef::new(hash_stream(&*content).map_err(failed)?, content.len() as u64, None);
        let copy = tempfile::tempfile().and_then(|mut it| it.write_all(&content).map(|()| it));
        let file = copy.map_err(|source| Error::Write { path: std::env::temp_dir(), source })?;
        Ok(Some(Self { side_file, file, blob }))
    }

    /// The start of the file, up to the length of `blob`.
    fn start(&self, blob: &BlobRef) -> Result<Take<&File>> {
        (&self.file).rewind().map_err(|source| Error::read(&self.side_file.path, source))?;
        Ok((&self.file).take(blob.bytes.unwrap_or(0)))
    }

    fn has_grown_from(&self, stored: &BlobRef) -> Result<bool> {
        Ok(stored.bytes < self.blob.bytes
            && hash_stream(self.start(stored)?).ok() == Some(stored.hash))
    }
}

/// Whether the session has this blob, or must not have it because a person has erased it.
fn has_or_refuses(session: &Reader, sources: &Sources, blob: &BlobRef) -> Result<bool> {
    Ok(sources.is_erased(&blob.hash) || session.blob_len(&blob.hash)?.is_some())
}

/// Whether the session's blob `stored` starts with the content of the shorter blob `start`.
fn starts_with(session: &Reader, stored: &BlobRef, start: &BlobRef) -> bool {
    let hash = || hash_stream(session.open_blob(&stored.hash).ok()?.take(start.bytes?)).ok();
    start.bytes < stored.bytes && hash() == Some(start.hash)
}
