//! The files that Claude Code keeps beside a transcript: subagents, large results and the like.
//!
//! They are looked for in the folder that has the transcript's name, and never at a path that the
//! transcript gives.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use journal_core::{AgentEvent, BlobRef, Digest, Json};
use journal_fs::{BlobError, Journal, Reader};
use sha2::{Digest as _, Sha256};
use walkdir::WalkDir;

use crate::error::{Error, Result};
use crate::import::blobs::Blobs;
use crate::import::feed::Feed;
use crate::report::warning::{Reporter, SkipReason, Warning};
use crate::tools::names::{is_uuid, stem, without_zst};
use journal_transcript::{SourceEvent, Sources};

/// The side file that holds the name which a person gave to the session.
pub(crate) const TITLE_FILE: &str = "custom-title.json";

/// When a side file takes the place of the one that is stored under its name. Otherwise its content
/// is only kept, and an export gives the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Precedence {
    Always,
    /// Unless it is only the start of the stored one.
    UnlessShorter,
    /// Only if it starts with the stored one.
    IfGrown,
}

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
    (is_uuid(name) || has_usual_content(dir)).then_some(transcript)
}

/// Whether `dir` is the side folder of a transcript that is no longer beside it.
pub(crate) fn is_stray(dir: &Path) -> bool {
    dir.file_name().and_then(|name| name.to_str()).is_some_and(is_uuid) && has_usual_content(dir)
}

fn has_usual_content(dir: &Path) -> bool {
    let is_there = |name| dir.join(name).symlink_metadata().is_ok();
    ["subagents", "tool-results", TITLE_FILE].into_iter().any(is_there)
}

impl SideFolder {
    /// Lists the side folder of the transcript at `path`.
    pub fn of(path: &Path, reporter: &mut Reporter<'_>) -> Self {
        let dir = without_zst(path).with_extension("");
        if dir == path || !dir.is_dir() || owner(&dir).is_none() {
            return Self::default();
        }
        Self::list(&dir, reporter)
    }

    /// Lists a side folder. It follows no link, since that could lead out of the folder.
    pub fn list(dir: &Path, reporter: &mut Reporter<'_>) -> Self {
        let mut folder = Self::default();
        for entry in WalkDir::new(dir).follow_root_links(false).sort_by_file_name() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    let path = error.path().unwrap_or(dir).to_owned();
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
                let name = path.strip_prefix(dir).unwrap_or(&path).to_string_lossy().into_owned();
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
    /// Opens the file, and works out its blob. It may be growing, so every reading must end at the
    /// blob's length.
    fn open(&self) -> Result<(File, BlobRef)> {
        let failed = |source| Error::read(&self.path, source);
        let file = File::open(&self.path).map_err(failed)?;
        let bytes = file.metadata().map_err(failed)?.len();
        if bytes > BlobRef::MAX_BYTES {
            return Err(BlobError::TooLarge.into());
        }
        let blob = BlobRef::new(hash((&file).take(bytes)).map_err(failed)?, bytes, None);
        Ok((file, blob))
    }

    /// Whether storing the file would add nothing to a session with these `sources`.
    pub fn is_held(&self, session: &Reader, sources: &Sources) -> Result<bool> {
        let (_, blob) = self.open()?;
        let stored = sources.side_files.get(&self.name);
        Ok(is_kept(&blob, session, sources)?
            || stored.is_some_and(|it| is_start(&blob, it, session)))
    }

    /// Stores the file as a blob, unless the session has it as it is. Returns whether it did.
    pub fn store(
        &self,
        (journal, feed, blobs): (&Journal, &mut Feed, &Blobs),
        precedence: Precedence,
        reporter: &mut Reporter<'_>,
    ) -> Result<bool> {
        let (file, blob) = self.open()?;
        let start = |blob: &BlobRef| {
            let rewound = (&file).rewind().map_err(|source| Error::read(&self.path, source));
            rewound.map(|()| (&file).take(blob.bytes.unwrap_or(0)))
        };
        let mut outgrown = None;
        match feed.sources.side_files.get(&self.name).cloned() {
            Some(stored) if stored == blob => return Ok(false),
            Some(stored)
                if stored.bytes < blob.bytes && hash(start(&stored)?).ok() == Some(stored.hash) =>
            {
                outgrown = Some(stored)
            }
            Some(stored)
                if precedence != Precedence::Always && is_start(&blob, &stored, journal) =>
            {
                return Ok(false);
            }
            Some(stored) if precedence == Precedence::IfGrown => {
                if is_kept(&blob, journal, &feed.sources)? {
                    return Ok(false);
                }
                let event = side_file_event(&self.name, &stored);
                feed.attach(journal, blobs, (&blob, start(&blob)?), event)?;
                reporter.warn(Warning::OlderSideFile { hash: blob.hash });
                return Ok(true);
            }
            _ => {}
        }
        let event = side_file_event(&self.name, &blob);
        // What a person has erased must not come back as the start of a longer file either.
        if [&blob].into_iter().chain(&outgrown).any(|it| feed.sources.is_erased(&it.hash)) {
            feed.note(journal, vec![event, AgentEvent::blob_erased(&blob.hash)])?;
            return Ok(true);
        }
        feed.attach(journal, blobs, (&blob, start(&blob)?), event)?;
        if let Some(outgrown) = outgrown {
            feed.erase_superseded(journal, &outgrown)?;
        }
        Ok(true)
    }
}

/// Whether the session has this blob, or must not have it.
fn is_kept(blob: &BlobRef, session: &Reader, sources: &Sources) -> Result<bool> {
    Ok(sources.is_erased(&blob.hash) || session.blob_len(&blob.hash)?.is_some())
}

/// Whether the `stored` blob of a session starts with the content of `blob`.
fn is_start(blob: &BlobRef, stored: &BlobRef, session: &Reader) -> bool {
    let start = || hash(session.open_blob(&stored.hash).ok()?.take(blob.bytes?)).ok();
    blob.bytes < stored.bytes && start() == Some(blob.hash)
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

fn side_file_event(name: &str, content: &BlobRef) -> AgentEvent {
    SourceEvent::SideFile { name: name.to_owned(), content: content.clone() }.into()
}
