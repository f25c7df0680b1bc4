//! A remote in a folder. Every function here blocks.

use std::fs::{self, DirBuilder, File};
use std::io::ErrorKind::{AlreadyExists, NotADirectory, NotFound};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use bytes::Bytes;
use journal_fs::{sync_dir, sync_file};

use super::object::{self, IfTaken, Page, ReadProblem, is_plain_name};

/// A page of keys ends with the directory at the top that takes it to this many.
const PAGE_KEYS: usize = 10_000;
/// No key of ours has more parts than this.
const MAX_DEPTH: usize = 6;
/// How often a write starts over because a deletion took its directory or its temporary file away.
const WRITE_RETRIES: usize = 3;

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
    match File::open(path) {
        Err(error) if error.kind() == NotFound => return Ok(Err(ReadProblem::Missing)),
        file => file?.take(len).read_to_end(&mut body)?,
    };
    Ok(Ok(body.into()))
}

/// Writes a file that appears whole, and is durable on return. Only its owner can ever read it.
/// Returns false if it was refused because the name is taken.
pub fn write(path: &Path, body: &[u8], if_taken: IfTaken) -> io::Result<bool> {
    for _ in 0..WRITE_RETRIES {
        match write_once(path, body, if_taken) {
            Err(error) if error.kind() == NotFound => {}
            written => return written,
        }
    }
    write_once(path, body, if_taken)
}

fn write_once(path: &Path, body: &[u8], if_taken: IfTaken) -> io::Result<bool> {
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

/// Deletes a file durably, if it is there. The directories that this empties go too, since one may be named
/// by a hash of what was deleted.
pub fn delete(root: &Path, key: &str) -> io::Result<()> {
    let path = root.join(key);
    unless_gone(fs::remove_file(&path))?;
    let mut dirs = path.ancestors().skip(1);
    let kept = dirs.find(|dir| *dir == root || unless_gone(fs::remove_dir(dir)).is_err());
    kept.map_or(Ok(()), |dir| unless_gone(sync_dir(dir)).map(drop))
}

fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        result => result.map(Some),
    }
}

fn names_in(dir: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in unless_gone(fs::read_dir(dir))?.into_iter().flatten() {
        names.extend(entry?.file_name().into_string());
    }
    names.sort_unstable();
    Ok(names)
}

/// All the names in `dir`, as one page. Each is given as both a file and a directory: what it is
/// shows when it is used, and a long session has too many manifests to examine them all.
pub fn list(dir: &Path) -> io::Result<Page> {
    let dirs = names_in(dir)?;
    let files = dirs.iter().map(|name| object::File { name: name.clone(), bytes: 0 }).collect();
    Ok(Page { files, dirs, next: None })
}

/// The files at every depth of `dir` whose paths begin with `start`, after the page that gave `token`.
pub fn list_deep(dir: &Path, start: &str, token: Option<&str>) -> io::Result<Page> {
    let mut page = Page::default();
    for name in names_in(dir)? {
        if name.starts_with(start) && token.is_none_or(|last| *name > *last) {
            add_files(dir, name.clone(), &mut page.files)?;
            if page.files.len() >= PAGE_KEYS {
                return Ok(Page { next: Some(name), ..page });
            }
        }
    }
    Ok(page)
}

/// Adds the file that has this key, or the files below it. It follows no link.
fn add_files(dir: &Path, key: String, files: &mut Vec<object::File>) -> io::Result<()> {
    // This keeps it out of `lost+found`, which only root may read.
    if !key.split('/').all(is_plain_name) || key.split('/').count() > MAX_DEPTH {
        return Ok(());
    }
    let path = dir.join(&key);
    match unless_gone(fs::symlink_metadata(&path))? {
        Some(found) if found.is_dir() => {
            for name in names_in(&path)? {
                add_files(dir, format!("{key}/{name}"), files)?;
            }
        }
        Some(found) => files.push(object::File { name: key, bytes: found.len() }),
        None => {}
    }
    Ok(())
}
