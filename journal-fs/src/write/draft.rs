//! Making a session appear, or disappear, in one step: by renaming its directory.
//!
//! In between it has a name with a `~`, which no session id has.

use std::io;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use journal_core::{SessionId, now_micros};

use super::sweep::replaced_by;
use super::{Journal, Removed, recovery};
use crate::disk::{Disk, Kind, Open, if_present};
use crate::error::IoContext;
use crate::lock::Lock;
use crate::session_dir::{FLOCK, META, Permissions, SessionDir, ensure_dir};
use crate::{Access, Error, Options, Result, Store, trust};

const ASIDE: &str = ".aside~";

/// Paths to try for an aside. They follow the clock so that none is used twice: a sweep that had
/// locked the last directory of some name would otherwise delete the next.
fn fresh_paths(store: &Store) -> impl Iterator<Item = PathBuf> {
    (now_micros()..).map(|number| store.base().join(format!("{ASIDE}{number}")))
}

/// A directory in the base that holds one session which is on its way in or out. It is locked for
/// as long as it is in use, so one that can be locked is a crash's leftover.
#[derive(Debug)]
struct StagingDir {
    session: Arc<SessionDir>,
    _lock: Lock,
}

impl StagingDir {
    fn create(store: &Store, id: &SessionId) -> Result<Self> {
        for path in fresh_paths(store) {
            let session = store.session_at(path, id.clone());
            match store.disk.create_dir(&session.path, Permissions::OWNER.dir) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => continue,
                created => created.context("create", &session.path)?,
            }
            match Lock::acquire(&session, Permissions::OWNER, true) {
                Ok(lock) => return Ok(Self { session, _lock: lock }),
                // A sweep took it for a leftover.
                Err(Error::Locked { .. }) => {}
                Err(_) if session.stat(&session.path)?.is_none() => {}
                Err(error) => return Err(error),
            }
        }
        Err(Error::SessionExists { path: store.base().join(ASIDE) })
    }

    fn inner(&self) -> PathBuf {
        self.session.join("session")
    }
}

impl Drop for StagingDir {
    fn drop(&mut self) {
        let SessionDir { disk, path, .. } = &*self.session;
        // The session goes first, while the lock file is still there to keep sweeps out.
        let _ = disk.remove_tree(&self.inner());
        let _ = disk.remove_tree(path);
    }
}

/// A new session that nobody else can see yet. It dereferences to its [`Journal`]. If it is
/// dropped, or the process dies, the session never existed.
#[derive(Debug)]
pub struct Draft {
    journal: Journal,
    aside: StagingDir,
    target: PathBuf,
}

impl Draft {
    pub(crate) fn start(store: &Store, target: &SessionDir, options: Options) -> Result<Self> {
        if options.access == Access::Private {
            trust::vet(&*store.disk, store.base())?;
        }
        if target.stat(&target.path)?.is_some() {
            return Err(Error::SessionExists { path: target.path.clone() });
        }
        ensure_dir(&*store.disk, store.base(), recovery::permissions(&options, None))?;
        let aside = StagingDir::create(store, &target.id)?;
        let session = store.session_at(aside.inner(), target.id.clone());
        let journal = super::open(store, session, &options.create(true))?;
        Ok(Self { journal, aside, target: target.path.clone() })
    }

    /// Closes the journal and gives the session its name, unless that has been taken meanwhile.
    /// No clone of the journal may be left.
    pub fn publish(self) -> Result<()> {
        let Self { journal, aside, target } = self;
        journal.close()?;
        let disk = &*aside.session.disk;
        match disk.rename_new(&aside.inner(), &target) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Err(Error::SessionExists { path: target });
            }
            renamed => renamed.context("create", &target)?,
        }
        let base = target.parent().unwrap_or(&target);
        disk.sync_dir(base).context("sync", base)
    }
}

impl Deref for Draft {
    type Target = Journal;

    fn deref(&self) -> &Journal {
        &self.journal
    }
}

pub(crate) fn remove(store: &Store, session: &Arc<SessionDir>) -> Result<()> {
    let not_found = || Error::SessionNotFound { path: session.path.clone() };
    // A creation that died early leaves a directory that is no session yet, but takes the name.
    let is_ours = |name: &String| name == FLOCK || replaced_by(name) == Some(META);
    let is_stillborn =
        || session.disk.list(&session.path).is_ok_and(|names| names.iter().all(is_ours));
    if matches!(session.exists(), Ok(false)) && !is_stillborn() {
        return Err(not_found());
    }
    let _lock = Lock::acquire(session, Permissions::OWNER, false)?;
    discard(store, &session.path)?.then_some(()).ok_or_else(not_found)
}

/// Deletes a directory of the base whose lock the caller holds. Returns whether it was there.
///
/// It is renamed first: once its lock file is deleted, anyone who knows its name could move in. A
/// rename within the base needs no free space, and the lock goes along with it.
fn discard(store: &Store, path: &Path) -> Result<bool> {
    use io::ErrorKind::{AlreadyExists, DirectoryNotEmpty, NotFound};
    for aside in fresh_paths(store) {
        match store.disk.rename_new(path, &aside) {
            Err(error) if error.kind() == AlreadyExists => continue,
            Err(error) if error.kind() == NotFound => break,
            renamed => renamed.context("remove", path)?,
        }
        // Otherwise a crash could bring a session's name back on a directory with half its files.
        store.disk.sync_dir(store.base()).context("sync", store.base())?;
        return match store.disk.remove_tree(&aside) {
            // A sweep has taken over.
            Err(error) if matches!(error.kind(), NotFound | DirectoryNotEmpty) => Ok(true),
            removed => removed.map(|()| true).context("remove", &aside),
        };
    }
    Ok(false)
}

pub(crate) fn sweep_base(store: &Store, dry_run: bool) -> Result<Vec<Removed>> {
    let mut removed = Vec::new();
    for name in store.names()?.into_iter().filter(|name| name.starts_with(ASIDE)) {
        let (disk, path) = (&*store.disk, store.base().join(name));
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
        if dry_run || discard(store, &path)? {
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
