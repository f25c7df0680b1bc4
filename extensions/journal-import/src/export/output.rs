//! One file of an export: where it goes, whether it is there already, and writing it.

use std::fs::{self, DirBuilder};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};

use journal_core::{Digest, JsonBuf};
use journal_fs::{BlobError, sync_dir, sync_file};

use super::mirror;
use crate::error::{Error, Result};
use crate::input::Input;
use crate::report::Reporter;
use crate::session::StoredSession;
use crate::tools::codex;

/// A file to be written.
pub(super) struct OutputFile<'a> {
    pub session: &'a StoredSession,
    /// Its path in the tool's folder, which comes from the session and can't be trusted.
    pub name: String,
    pub content: Content,
    /// Whether it is only needed as the start of a fork, so that a longer file will do.
    pub may_have_grown: bool,
}

pub(super) enum Content {
    /// The source file with this number.
    Transcript(usize),
    /// The same of a [mirrored](mirror) subagent, less the entries that stand for its `.meta.json`.
    Subagent(usize),
    Blob(Digest),
    Json(JsonBuf),
}

/// How much of its content a file has already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Existing {
    /// There is no such file.
    Nothing,
    /// It has so many of the first bytes, and nothing else.
    Start(u64),
    All,
}

impl<'a> OutputFile<'a> {
    pub fn new(session: &'a StoredSession, name: String, content: Content) -> Self {
        Self { session, name, content, may_have_grown: false }
    }

    /// Where the file goes. No part of the path below `dir` is a symbolic link.
    pub fn path_in(&self, dir: &Path) -> Result<PathBuf> {
        let parts: Vec<_> = Path::new(&self.name).components().collect();
        if parts.is_empty() || parts.iter().any(|part| !matches!(part, Component::Normal(_))) {
            let path = PathBuf::from(&self.name);
            return Err(Error::InTheWay { path, why: "would lie outside the folder" });
        }
        let whole = dir
            .canonicalize()
            .or_else(|_| std::path::absolute(dir))
            .map_err(|source| write_error(dir, source))?;
        let is_there = |count: &usize| {
            let start = PathBuf::from_iter(&parts[..*count]);
            whole.ends_with(&start) || dir.ends_with(&start)
        };
        let mut path = dir.to_owned();
        for part in &parts[(1..parts.len()).rfind(is_there).unwrap_or(0)..] {
            path.push(part);
            if path.is_symlink() {
                return Err(Error::InTheWay {
                    path,
                    why: "is a symbolic link, which could lead out of the folder",
                });
            }
        }
        Ok(path)
    }

    /// Where the file is, and what it has already. It may be at `path`, or where the tool has moved or compressed
    /// it to. It fails if that has anything else, which a second file would hide from the tool.
    pub fn existing(
        &self,
        path: PathBuf,
        reporter: &mut Reporter<'_>,
    ) -> Result<(PathBuf, Existing)> {
        let candidates = match self.content {
            Content::Transcript(_) => codex::possible_paths(&path),
            _ => vec![path.clone()],
        };
        for candidate in candidates {
            match self.compare(&candidate, reporter)? {
                Existing::Nothing => {}
                existing => return Ok((candidate, existing)),
            }
        }
        Ok((path, Existing::Nothing))
    }

    /// Hands the content to `write`, piece by piece.
    fn pieces(
        &self,
        reporter: &mut Reporter<'_>,
        mut write: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let session = self.session;
        match &self.content {
            Content::Transcript(file) => {
                session.for_each_line(*file, reporter, |line| {
                    write(line.bytes)?;
                    write(if line.has_newline { b"\n" } else { b"" })
                })?;
                match &session.sources.files[*file].half_line {
                    Some(blob) => write(&session.blob_or_nothing(&blob.hash, reporter)?),
                    None => Ok(()),
                }
            }
            Content::Subagent(file) => {
                session.for_each_line(*file, reporter, |line| match mirror::metadata(line.bytes) {
                    Some(_) => Ok(()),
                    None => write(line.bytes).and_then(|()| write(b"\n")),
                })
            }
            Content::Json(json) => write(json.text().as_bytes()),
            Content::Blob(hash) => {
                let (mut blob, mut chunk) = (session.reader.open_blob(hash)?, vec![0; 64 << 10]);
                loop {
                    match blob.read(&mut chunk).map_err(|error| BlobError::Input(error.into()))? {
                        0 => return Ok(()),
                        count => write(&chunk[..count])?,
                    }
                }
            }
        }
    }

    /// How much of the content `path` has already. It fails if that has anything else.
    fn compare(&self, path: &Path, reporter: &mut Reporter<'_>) -> Result<Existing> {
        let different =
            || Error::InTheWay { path: path.to_owned(), why: "is there already, and differs" };
        match path.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Existing::Nothing),
            Err(error) => return Err(write_error(path, error)),
            Ok(file) if !file.is_file() => return Err(different()),
            Ok(_) => {}
        }
        let mut file = Input::open(path)?;
        if matches!(self.content, Content::Transcript(_)) {
            file = file.unpacked()?;
        }
        let (mut bytes, mut is_shorter) = (0, false);
        self.pieces(reporter, |piece| {
            let there = file.next_bytes(piece.len())?;
            bytes += there.len() as u64;
            is_shorter |= there.len() < piece.len();
            if piece.starts_with(&there) { Ok(()) } else { Err(different()) }
        })?;
        let is_compressed = file.position().is_none();
        match is_shorter {
            true if bytes > 0 && !is_compressed => Ok(Existing::Start(bytes)),
            false if self.may_have_grown || file.next_bytes(1)?.is_empty() => Ok(Existing::All),
            _ => Err(different()),
        }
    }

    /// Appends the rest to the file at `path`, which has the first `bytes`. Nothing is overwritten, and if the
    /// call is cut short, the next export goes on from there.
    pub fn complete(&self, path: &Path, bytes: u64, reporter: &mut Reporter<'_>) -> Result<()> {
        let failed = |source| write_error(path, source);
        let file = fs::OpenOptions::new().append(true).open(path).map_err(failed)?;
        if file.metadata().map_err(failed)?.len() != bytes {
            return Err(Error::InTheWay { path: path.to_owned(), why: "is being written" });
        }
        let (mut file, mut to_skip) = (BufWriter::with_capacity(1 << 18, file), bytes);
        self.pieces(reporter, |piece| {
            let skipped = to_skip.min(piece.len() as u64);
            to_skip -= skipped;
            file.write_all(&piece[skipped as usize..]).map_err(failed)
        })?;
        sync_file(&file.into_inner().map_err(|error| failed(error.into_error()))?).map_err(failed)
    }

    /// Writes the file whole and durably. It syncs as a journal does, so it works wherever one does.
    pub fn create(&self, path: &Path, reporter: &mut Reporter<'_>) -> Result<()> {
        let (folder, failed) = (path.parent().unwrap_or(path), |source| write_error(path, source));
        let new_folders = folder.ancestors().take_while(|it| fs::metadata(it).is_err()).count();
        DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(failed)?;
        let mut file = BufWriter::with_capacity(
            1 << 18,
            tempfile::NamedTempFile::new_in(folder).map_err(failed)?,
        );
        self.pieces(reporter, |piece| file.write_all(piece).map_err(failed))?;
        let file = file.into_inner().map_err(|error| failed(error.into_error()))?;
        sync_file(file.as_file()).map_err(failed)?;
        match file.persist_noclobber(path) {
            Ok(_) => {}
            Err(refused) => match self.compare(path, reporter)? {
                Existing::All => {}
                Existing::Start(bytes) => self.complete(path, bytes, reporter)?,
                // The file system has neither hard links nor a rename that refuses to replace.
                Existing::Nothing => {
                    drop(refused.file.persist(path).map_err(|it| failed(it.error))?)
                }
            },
        }
        for folder in folder.ancestors().take(new_folders + 1) {
            sync_dir(&Path::new(".").join(folder)).map_err(failed)?;
        }
        Ok(())
    }
}

fn write_error(path: &Path, source: io::Error) -> Error {
    Error::Write { path: path.to_owned(), source }
}
