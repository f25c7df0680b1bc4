//! The directories in the base that hold a session on its way in or out.
//!
//! A session appears or disappears in one step, by a rename. Before or after that it has a name
//! with a `~`, which no session id has.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use journal_core::{SessionId, now_micros};

use super::sweep::Removed;
use crate::base::Base;
use crate::disk::{Disk, Kind, Open, if_present};
use crate::error::{Error, IoContext, Result};
use crate::lock::Lock;
use crate::per_process::Creator;
use crate::session_dir::{FLOCK, Permissions, SessionDir};

const PREFIX: &str = ".aside~";

/// Paths to try. They follow the clock so that none is used twice: a sweep that had locked the
/// last directory of some name would otherwise delete the next.
fn fresh_paths(base: &Base) -> impl Iterator<Item = PathBuf> {
    (now_micros()..).map(|number| base.path.join(format!("{PREFIX}{number}")))
}

/// A directory for a session that is being made. It is locked for as long as it is in use, so one
/// that can be locked was left by a crash. Dropping it deletes it.
#[derive(Debug)]
pub(crate) struct StagingDir {
    dir: Arc<SessionDir>,
    /// `None` once dropping it must delete nothing.
    creator: Option<Creator>,
    _lock: Lock,
}

impl StagingDir {
    pub fn create(base: &Base, id: &SessionId) -> Result<Self> {
        for path in fresh_paths(base) {
            let dir = base.session_at(path, id.clone());
            match base.disk.create_dir(&dir.path, Permissions::OWNER.dir) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => continue,
                created => created.context("create", &dir.path)?,
            }
            match Lock::acquire(&dir, Permissions::OWNER, true) {
                Ok(lock) => {
                    return Ok(Self { dir, creator: Some(Creator::this_process()), _lock: lock });
                }
                // A sweep took it for a leftover.
                Err(Error::Locked { .. }) => {}
                Err(_) if dir.stat(&dir.path)?.is_none() => {}
                Err(error) => return Err(error),
            }
        }
        Err(Error::SessionExists { path: base.path.join(PREFIX) })
    }

    pub fn path(&self) -> &Path {
        &self.dir.path
    }

    /// Where the session is while it is being made.
    pub fn session_path(&self) -> PathBuf {
        self.dir.join("session")
    }

    /// Deletes the directory durably, once it holds a session that was replaced. After a failure it
    /// is left to a sweep, since a crash might still give that session its name back.
    pub fn discard(&mut self, base: &Base) -> Result<()> {
        self.creator = None;
        discard(base, &self.dir.path).map(drop)
    }
}

impl Drop for StagingDir {
    fn drop(&mut self) {
        if self.creator.is_some_and(Creator::is_this_process) {
            // The session goes first, while the lock file is still there to keep sweeps out.
            let _ = self.dir.disk.remove_tree(&self.session_path());
            let _ = self.dir.disk.remove_tree(&self.dir.path);
        }
    }
}

/// What [`Store::remove`](crate::Store::remove) did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Removal {
    /// The session and all its data are gone.
    Deleted,
    /// The name was a symbolic link. Only the link is gone: the session is still at this path.
    Unlinked(PathBuf),
}

pub(crate) fn remove(base: &Base, session: &Arc<SessionDir>) -> Result<Removal> {
    if !session.is_removable()? {
        return Err(session.not_found());
    }
    let _lock = match Lock::acquire(session, Permissions::OWNER, false) {
        Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => {
            return Err(session.not_found());
        }
        lock => lock?,
    };
    let removal = session.link_target()?.map_or(Removal::Deleted, Removal::Unlinked);
    discard(base, &session.path)?.then_some(removal).ok_or_else(|| session.not_found())
}

/// Deletes a directory of the base whose lock the caller holds. Returns whether it was there.
///
/// It is renamed first: once its lock file is deleted, anyone who knows its name could move in. A
/// rename within the base needs no free space, and the lock goes along with it.
fn discard(base: &Base, path: &Path) -> Result<bool> {
    use io::ErrorKind::{AlreadyExists, DirectoryNotEmpty, NotFound};
    for staged in fresh_paths(base) {
        match base.disk.rename_new(path, &staged) {
            Err(error) if error.kind() == AlreadyExists => continue,
            Err(error) if error.kind() == NotFound => break,
            renamed => renamed.context("remove", path)?,
        }
        // Otherwise a crash could bring a session's name back on a directory with half its files.
        base.disk.sync_dir(&base.path).context("sync", &base.path)?;
        match base.disk.remove_tree(&staged) {
            // A sweep has taken over.
            Err(error) if matches!(error.kind(), NotFound | DirectoryNotEmpty) => return Ok(true),
            removed => removed.context("remove", &staged)?,
        }
        // Otherwise a crash could bring back what the caller was told is gone.
        base.disk.sync_dir(&base.path).context("sync", &base.path)?;
        return Ok(true);
    }
    Ok(false)
}

/// Deletes the staging directories that nobody holds.
pub(crate) fn sweep_base(base: &Base, dry_run: bool) -> Result<Vec<Removed>> {
    let is_staging =
        |name: &String| name.strip_prefix(PREFIX).is_some_and(|it| it.parse::<u64>().is_ok());
    let mut removed = Vec::new();
    for name in base.names()?.into_iter().filter(is_staging) {
        let (disk, path) = (&*base.disk, base.path.join(name));
        if !disk.stat(&path).is_ok_and(|stat| stat.kind == Kind::Dir) {
            continue;
        }
        let how = if dry_run { Open::Write } else { Open::Create(Permissions::OWNER.file) };
        let _held = match if_present(disk.open(&path.join(FLOCK), how)) {
            Ok(Some(file)) if file.try_lock().unwrap_or(false) => Some(file),
            Ok(None) if dry_run => None,
            _ => continue,
        };
        let bytes = size(disk, &path, 3);
        if dry_run || discard(base, &path)? {
            removed.push(Removed { path, bytes });
        }
    }
    Ok(removed)
}

fn size(disk: &dyn Disk, path: &Path, depth: u32) -> u64 {
    match disk.stat(path) {
        Ok(stat) if stat.kind != Kind::Dir => stat.len,
        Ok(_) if depth > 0 => {
            let names = disk.list(path).unwrap_or_default();
            names
                .iter()
                .map(|name| size(disk, &path.join(name), depth - 1))
                .fold(0, u64::saturating_add)
        }
        _ => 0,
    }
}
