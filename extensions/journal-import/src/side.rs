//! The files that Claude Code keeps beside a transcript: subagents, large results and the like.
//!
//! They are looked for in the folder that has the transcript's name, and never at a path that the
//! transcript gives.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use journal_core::{BlobRef, Digest, Json};
use journal_fs::{BlobError, Journal};
use sha2::{Digest as _, Sha256};
use walkdir::WalkDir;

use crate::blobs::Blobs;
use crate::error::{Error, Result};
use crate::feed::Feed;
use crate::layout::{is_uuid, stem, without_zst};
use crate::sink::{Reporter, SkipReason, Warning};
use crate::sources::side_file_event;

/// A file in a transcript's side folder.
#[derive(Clone, Debug)]
pub(crate) struct SideFile {
    pub path: PathBuf,
    /// Its path in that folder.
    pub name: String,
}

/// What lies in a side folder.
#[derive(Debug, Default)]
pub(crate) struct SideFolder {
    pub subagents: Vec<SideFile>,
    pub others: Vec<SideFile>,
    /// How many links and special files were passed over.
    pub skipped: u64,
    /// The folders that could not be listed.
    pub errors: Vec<(PathBuf, Error)>,
}

/// The transcript whose side folder `dir` is, if it is one. Any folder may share a file's name, so
/// it must look like one too.
pub(crate) fn owner(dir: &Path) -> Option<PathBuf> {
    let name = dir.file_name()?.to_str()?;
    let named = |extension| dir.with_file_name(format!("{name}.{extension}"));
    let transcript = ["jsonl", "jsonl.zst"].map(named).into_iter().find(|path| path.is_file())?;
    let is_usual = |folder| dir.join(folder).symlink_metadata().is_ok();
    (is_uuid(name) || ["subagents", "tool-results"].into_iter().any(is_usual)).then_some(transcript)
}

impl SideFolder {
    /// Lists the side folder of the transcript at `path`. It follows no link, since that could lead
    /// out of the folder.
    pub fn of(path: &Path, reporter: &mut Reporter<'_>) -> Self {
        let (dir, mut folder) = (without_zst(path).with_extension(""), Self::default());
        if dir == path || !dir.is_dir() || owner(&dir).is_none() {
            return folder;
        }
        for entry in WalkDir::new(&dir).follow_root_links(false).sort_by_file_name() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    let path = error.path().unwrap_or(&dir).to_owned();
                    let error = Error::read(
                        &path,
                        error.into_io_error().unwrap_or(io::ErrorKind::Other.into()),
                    );
                    folder.errors.push((path, error));
                    continue;
                }
            };
            let (kind, path) = (entry.file_type(), entry.into_path());
            if kind.is_file() {
                let name = path.strip_prefix(&dir).unwrap_or(&path).to_string_lossy().into_owned();
                let is_subagent = stem(&path).starts_with("agent-") && name.ends_with(".jsonl");
                let list = if is_subagent { &mut folder.subagents } else { &mut folder.others };
                list.push(SideFile { path, name });
            } else if !kind.is_dir() {
                let reason =
                    if kind.is_symlink() { SkipReason::Link } else { SkipReason::NotRegular };
                folder.skipped += 1;
                reporter.warn(Warning::Skipped { path, reason });
            }
        }
        folder
    }
}

impl SideFile {
    /// Stores the file as a blob, unless the session has it as it is. Returns whether it did.
    pub fn store(&self, journal: &Journal, feed: &mut Feed, blobs: &Blobs) -> Result<bool> {
        let failed = |source| Error::read(&self.path, source);
        let mut file = File::open(&self.path).map_err(failed)?;
        let bytes = file.metadata().map_err(failed)?.len();
        if bytes > BlobRef::MAX_BYTES {
            return Err(BlobError::TooLarge.into());
        }
        // The file may be growing. Both readings end at the length that it had.
        let blob = BlobRef::new(hash((&file).take(bytes)).map_err(failed)?, bytes, None);
        let earlier = feed.sources.side_files.get(&self.name).cloned();
        if earlier.as_ref() == Some(&blob) {
            return Ok(false);
        }
        file.rewind().map_err(failed)?;
        feed.attach(
            journal,
            blobs,
            (&blob, (&file).take(bytes)),
            side_file_event(&self.name, &blob),
        )?;
        if let Some(earlier @ BlobRef { bytes: Some(len), .. }) =
            earlier.filter(|it| it.bytes < Some(bytes))
        {
            let stored = journal.open_blob(&blob.hash)?;
            if hash(stored.take(len)).map_err(failed)? == earlier.hash {
                feed.erase_superseded(journal, &earlier)?;
            }
        }
        Ok(true)
    }
}

/// The SHA-256 of what `content` gives.
pub(crate) fn hash(mut content: impl Read) -> io::Result<Digest> {
    let (mut hasher, mut chunk) = (Sha256::new(), vec![0; 64 << 10]);
    loop {
        match content.read(&mut chunk)? {
            0 => return Ok(Digest::from_bytes(hasher.finalize().into())),
            count => hasher.update(&chunk[..count]),
        }
    }
}

/// The name of the file in which a line of Claude Code says that a large result was saved.
pub(crate) fn saved_result(line: Json<'_>) -> Option<String> {
    const KEY: &str = "persistedOutputPath";
    memchr::memmem::find(line.text().as_bytes(), KEY.as_bytes())?;
    let path = line.get("toolUseResult")?.get(KEY)?.as_str()?;
    path.rsplit(['/', '\\']).next().map(str::to_owned)
}
