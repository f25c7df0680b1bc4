//! The directories in the base that hold a session on its way in or out.
//!
//! A session appears or disappears in one step, by a rename. Before or after that it has a name
//! with a `~`, which no session id has: `.aside~N~ID`, with the lowest N that is free. So what a crash
//! left of a session is found without listing the base. Version 0.1.0 used `.aside~N` alone.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use journal_core::SessionId;

use super::sweep::Removed;
use crate::base::Base;
use crate::disk::{Disk, DiskFile, Kind, Open, if_present};
use crate::error::{Error, IoContext, Result};
use crate::lock::Lock;
use crate::per_process::Creator;
use crate::session_dir::{FLOCK, Permissions, SessionDir};

const PREFIX: &str = ".aside~";
const SESSION: &str = "session";
/// How much of an id a staging directory's name has room for.
const MAX_ID_BYTES: usize = 200;
/// How many of a session's slots are looked at. It takes more only for that many drafts at once.
const USUAL_SLOTS: usize = 8;
/// How many names of the base one removal may cost on average.
const NAMES_PER_REMOVAL: usize = 500;
/// How many sessions one removal keeps locked at once. Each lock takes a descriptor.
const MAX_LOCKS: usize = 64;

/// The paths that the staging directories of the session `id` take, in order.
fn slots(base: &Base, id: &str) -> impl Iterator<Item = PathBuf> {
    let id = id.get(..MAX_ID_BYTES).unwrap_or(id);
    (0u64..).map(move |number| base.path.join(format!("{PREFIX}{number}~{id}")))
}

/// The id in a staging directory's name, which is empty if it has none.
fn staged_id(name: &str) -> Option<&str> {
    let rest = name.strip_prefix(PREFIX)?;
    let (number, id) = rest.split_once('~').unwrap_or((rest, ""));
    number.parse::<u64>().is_ok().then_some(id)
}

/// A directory for a session that is being made. It is locked for as long as it is in use, so one
/// that can be locked was left by a crash. Dropping it deletes it.
#[derive(Debug)]
pub(crate) struct StagingDir {
    dir: Arc<SessionDir>,
    /// `None` once dropping it must delete nothing.
    creator: Option<Creator>,
    lock: Lock,
}

impl StagingDir {
    pub fn create(base: &Base, id: &SessionId) -> Result<Self> {
        // A replacement is made to be rid of something, which an earlier try may have left behind.
        sweep_slots(base, id)?;
        for path in slots(base, id.as_str()) {
            let dir = base.session_at(path, id.clone());
            match base.disk.create_dir(&dir.path, Permissions::OWNER.dir) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => continue,
                created => created.context("create", &dir.path)?,
            }
            match Lock::acquire(&dir, Permissions::OWNER, true) {
                Ok(lock) if dir.stat(&dir.join(SESSION))?.is_none() => {
                    return Ok(Self { dir, creator: Some(Creator::this_process()), lock });
                }
                // A sweep took it for a leftover, and another draft may have taken its name since.
                Ok(_) | Err(Error::Locked { .. } | Error::SessionNotFound { .. }) => {}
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
        self.dir.join(SESSION)
    }

    /// Fails if the directory is no longer the one that was created, since its name is used again.
    pub fn require_in_place(&self) -> Result<()> {
        match self.lock.still_holds()? {
            true => Ok(()),
            false => Err(io::ErrorKind::NotFound.into()).context("find the draft", self.path()),
        }
    }

    /// Deletes the directory durably, once it holds a session that was replaced. After a failure it
    /// is left to a sweep, since a crash might still give that session its name back.
    pub fn discard(&mut self, base: &Base) -> Result<()> {
        self.creator = None;
        discard(base, &self.dir.path, self.dir.id.as_str()).map(drop)
    }
}

impl Drop for StagingDir {
    fn drop(&mut self) {
        if self.creator.is_some_and(Creator::is_this_process)
            && self.lock.still_holds().unwrap_or(true)
        {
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
    let _lock = lock_for_removal(session)?;
    remove_locked(base, session)
}

/// Removes `sessions`, the last one first, if `is_unchanged` says so of each index while that session is locked.
///
/// All are checked before any is removed. Those beyond [`MAX_LOCKS`] are unlocked after that check, and are
/// checked again when their turn comes.
pub(crate) fn remove_together(
    base: &Base,
    sessions: &[&Arc<SessionDir>],
    is_unchanged: impl Fn(usize) -> Result<bool>,
    mut removed: impl FnMut(&SessionId, Removal),
) -> Result<()> {
    let lock_unchanged = |index: usize| {
        let lock = lock_for_removal(sessions[index])?;
        Ok::<_, Error>(is_unchanged(index)?.then_some(lock))
    };
    let mut locks = Vec::new();
    for index in 0..sessions.len() {
        let Some(lock) = lock_unchanged(index)? else { return Ok(()) };
        locks.push((index < MAX_LOCKS).then_some(lock));
    }
    for (index, held) in locks.into_iter().enumerate().rev() {
        let Some(_lock) = held.map_or_else(|| lock_unchanged(index), |lock| Ok(Some(lock)))? else {
            return Ok(());
        };
        let session = sessions[index];
        removed(&session.id, remove_locked(base, session)?);
        sweep_session(base, &session.id)?;
    }
    Ok(())
}

fn lock_for_removal(session: &Arc<SessionDir>) -> Result<Lock> {
    if !session.is_removable()? {
        return Err(session.not_found());
    }
    Lock::acquire(session, Permissions::OWNER, false)
}

fn remove_locked(base: &Base, session: &SessionDir) -> Result<Removal> {
    let removal = session.link_target()?.map_or(Removal::Deleted, Removal::Unlinked);
    let was_there = discard(base, &session.path, session.id.as_str())?;
    was_there.then_some(removal).ok_or_else(|| session.not_found())
}

/// Deletes a directory of the base whose lock the caller holds. Returns whether it was there.
///
/// It is renamed first: once its lock file is deleted, anyone who knows its name could move in. A
/// rename within the base needs no free space, and the lock goes along with it.
fn discard(base: &Base, path: &Path, id: &str) -> Result<bool> {
    use io::ErrorKind::{AlreadyExists, DirectoryNotEmpty, NotFound};
    for staged in slots(base, id).filter(|staged| staged != path) {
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
    let names = base.names()?;
    let mut removed = Vec::new();
    for name in &names {
        if let Some(id) = staged_id(name) {
            removed.extend(sweep(base, base.path.join(name), id, dry_run)?);
        }
    }
    if !dry_run {
        base.removals_until_sweep.store(names.len() / NAMES_PER_REMOVAL, Relaxed);
    }
    Ok(removed)
}

/// Deletes the staging directories of the session `id` that nobody holds.
///
/// Those that lie outside its usual slots are found only by listing the base. A store does that at
/// its first call, and then as often as the size of the base allows: in a small one, at every call.
pub(crate) fn sweep_session(base: &Base, id: &SessionId) -> Result<()> {
    sweep_slots(base, id)?;
    let is_due = base
        .removals_until_sweep
        .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1))
        .is_err();
    if is_due && let Err(error) = sweep_base(base, false) {
        tracing::warn!("{error}; what a crash left in the base was not all deleted");
    }
    Ok(())
}

fn sweep_slots(base: &Base, id: &SessionId) -> Result<()> {
    let mut paths = slots(base, id.as_str()).take(USUAL_SLOTS);
    paths.try_for_each(|path| sweep(base, path, id.as_str(), false).map(drop))
}

/// Deletes the staging directory at `path`, if there is one and nobody holds it.
fn sweep(base: &Base, path: PathBuf, id: &str, dry_run: bool) -> Result<Option<Removed>> {
    let (disk, lock_path) = (&*base.disk, path.join(FLOCK));
    if !disk.stat(&path).is_ok_and(|stat| stat.kind == Kind::Dir) {
        return Ok(None);
    }
    // The lock of a directory that has gone meanwhile says nothing of the next with that name.
    let holds = |file: &dyn DiskFile| -> io::Result<bool> {
        Ok(file.try_lock()? && file.stat()?.identity == disk.stat(&lock_path)?.identity)
    };
    let how = if dry_run { Open::Write } else { Open::Create(Permissions::OWNER.file) };
    let _held = match if_present(disk.open(&lock_path, how)) {
        Ok(Some(file)) if holds(&*file).unwrap_or(false) => Some(file),
        Ok(None) if dry_run => None,
        _ => return Ok(None),
    };
    let bytes = size(disk, &path, 3);
    Ok((dry_run || discard(base, &path, id)?).then_some(Removed { path, bytes }))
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
