//! A remote in a folder. Every function here blocks.

use std::fs::{self, DirBuilder, File};
use std::io::ErrorKind::{AlreadyExists, NotADirectory, NotFound};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use bytes::Bytes;
use journal_fs::{sync_dir, sync_file};

use super::object::{IfTaken, Page, ReadProblem};

/// Reads a regular file of at most `limit` bytes.
pub fn read(path: &Path, limit: u64) -> io::Result<Result<Bytes, ReadProblem>> {
    let len = match fs::symlink_metadata(path) {
        Err(error) if error.kind() == NotFound => return Ok(Err(ReadProblem::Missing)),
        Err(error) => return Err(error),
        // Opening a FIFO would wait for ever.
        Ok(found) if !found.is_file() => return Ok(Err(ReadProblem::NotRegular)),
        Ok(found) if found.len() > limit => return Ok(Err(ReadProblem::TooLarge)),
        Ok(found) => found.len(),
    };
    let mut body = Vec::with_capacity(len as usize);
    File::open(path)?.take(len).read_to_end(&mut body)?;
    Ok(Ok(body.into()))
}

/// Writes a file that appears whole, and is durable on return. Only its owner can ever read it.
/// Returns false if it was refused because the name is taken.
pub fn write(path: &Path, body: &[u8], if_taken: IfTaken) -> io::Result<bool> {
    let dir = path.parent().ok_or(NotFound)?;
    create_dirs(dir)?;
    // This is created with mode 0600, and removed again if anything fails.
    let mut temporary = tempfile::NamedTempFile::new_in(dir)?;
    temporary.as_file_mut().write_all(body)?;
    sync_file(temporary.as_file())?;
    let renamed = match if_taken {
        IfTaken::Replace => temporary.persist(path),
        IfTaken::Refuse => temporary.persist_noclobber(path),
    };
    let is_stored = match renamed {
        Ok(_) => true,
        Err(failed) if if_taken == IfTaken::Refuse && failed.error.kind() == AlreadyExists => false,
        Err(failed) => return Err(failed.error),
    };
    // Also after a refusal, since the caller goes on to rely on the other writer's file.
    sync_dir(dir)?;
    Ok(is_stored)
}

/// Creates `dir` and any of its parents that are missing, each with mode 0700 and durably.
fn create_dirs(dir: &Path) -> io::Result<()> {
    let Some(parent) = dir.parent().filter(|_| !dir.is_dir()) else { return Ok(()) };
    create_dirs(parent)?;
    match DirBuilder::new().mode(0o700).create(dir) {
        Err(error) if error.kind() != AlreadyExists => Err(error),
        _ => sync_dir(parent),
    }
}

/// All the names in `dir`, as one page. Each is given as both a file and a directory: what it is
/// shows when it is used, and a long session has too many manifests to examine them all.
pub fn list(dir: &Path) -> io::Result<Page> {
    let entries = match fs::read_dir(dir) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Vec::new(),
        entries => entries?.collect::<io::Result<_>>()?,
    };
    let mut names =
        Vec::from_iter(entries.iter().filter_map(|it| it.file_name().into_string().ok()));
    names.sort_unstable();
    Ok(Page { files: names.clone(), dirs: names, next: None })
}
