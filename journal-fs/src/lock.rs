//! One writer per session.
//!
//! The kernel lock on `writer.flock` keeps other writers out, and dies with its process.
//! `writer.lock` only says who the writer is, for people and for Raxol Journal, which takes no
//! kernel lock.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use journal_core::Offset;

use crate::damage::Flaw;
use crate::disk::{DiskFile, Open, is_not_regular};
use crate::error::{Error, IoContext, Result, io_error};
use crate::per_process::Creator;
use crate::process::Process;
use crate::session_dir::{Contents, FLOCK, HOLDER, Permissions, SessionDir};
use crate::sync::thread;

const RETRY_INTERVAL: Duration = Duration::from_millis(10);
/// How often to try again while `writer.lock` names nobody. A writer names itself only once it has
/// checked the journal, and a brief one never does.
const TRIES_FOR_UNNAMED: u32 = 20;
/// How often to try again while the holder is only syncing.
const TRIES_FOR_SYNCING: u32 = 3000;

/// The second line of `writer.lock` while the lock is held for [`Purpose::Syncing`].
const SYNCING: &str = "syncing";

/// Why the lock is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Other writers are refused.
    Writing,
    /// It will be free in a moment, so other writers wait.
    Syncing,
}

#[derive(Debug)]
pub(crate) struct Lock {
    session: Arc<SessionDir>,
    /// `None` if the lock was waived.
    file: Option<Box<dyn DiskFile>>,
    /// What was written to `writer.lock`.
    announced: Option<String>,
    creator: Creator,
}

impl Lock {
    /// With `waive`, it goes on without the kernel lock where the file system has none. It waits a moment for
    /// a holder that is no named writer.
    pub fn acquire(
        session: &Arc<SessionDir>,
        permissions: Permissions,
        waive: bool,
    ) -> Result<Self> {
        let (mut unnamed, mut syncing) = (0, 0);
        while unnamed < TRIES_FOR_UNNAMED && syncing < TRIES_FOR_SYNCING {
            match Self::attempt(session, permissions, waive)? {
                Ok(lock) => return Ok(lock),
                Err(Holder::Writer(writer)) => return Err(locked(session, Some(writer.pid))),
                Err(Holder::Syncer) => syncing += 1,
                Err(Holder::Unknown) => unnamed += 1,
            }
            thread::sleep(RETRY_INTERVAL);
        }
        Err(locked(session, None))
    }

    /// Like [`acquire`](Self::acquire), but it waits for nobody.
    pub fn try_acquire(
        session: &Arc<SessionDir>,
        permissions: Permissions,
        waive: bool,
    ) -> Result<Self> {
        Self::attempt(session, permissions, waive)?.map_err(|holder| match holder {
            Holder::Writer(writer) => locked(session, Some(writer.pid)),
            Holder::Syncer | Holder::Unknown => locked(session, None),
        })
    }

    fn attempt(
        session: &Arc<SessionDir>,
        permissions: Permissions,
        waive: bool,
    ) -> Result<Result<Self, Holder>> {
        let file = match take(session, permissions) {
            Ok(Some(file)) => Some(file),
            Ok(None) => return holder(session).map(Err),
            Err(Error::LockUnavailable { .. }) if waive => None,
            Err(error) => return Err(error),
        };
        let lock = Self {
            session: session.clone(),
            file,
            announced: None,
            creator: Creator::this_process(),
        };
        // With the kernel lock in hand, a live process of ours that `writer.lock` names is
        // writing some other copy of this directory.
        let is_rival = |writer: &Process| {
            writer.pid != std::process::id() && (writer.may_be_beam() || lock.file.is_none())
        };
        Ok(match writer(session)?.filter(is_rival) {
            Some(rival) => Err(Holder::Writer(rival)),
            None => Ok(lock),
        })
    }

    /// Writes `writer.lock`. It describes a process, so it need not survive a power cut. A failure
    /// is only logged, so that it keeps nobody from freeing space on a full disk.
    pub fn announce(&mut self, purpose: Purpose, permissions: Permissions) {
        let label = match purpose {
            Purpose::Writing => Process::own_label().to_owned(),
            Purpose::Syncing => format!("{}\n{SYNCING}", Process::own_label()),
        };
        let write = |file: &(dyn DiskFile + 'static)| {
            file.put(label.as_bytes(), 0).map_err(|(error, _)| error)
        };
        let path = self.session.join(HOLDER);
        match self.session.write_beside(&path, permissions, write).and_then(|it| it.replace(&path))
        {
            Ok(()) => self.announced = Some(label),
            Err(error) => tracing::warn!("{error}; other writers will not be told this one's pid"),
        }
    }

    /// Whether the session at this path is still the one that was locked.
    pub fn still_holds(&self) -> Result<bool> {
        self.file.as_ref().map_or(Ok(true), |file| is_in_place(&self.session, &**file))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A forked child shares the kernel lock with its parent, and would unlock it for both.
        if !self.creator.is_this_process() {
            return;
        }
        // Raxol Journal puts its own `writer.lock` in the place of ours.
        if self.announced.is_some()
            && self.still_holds().unwrap_or(true)
            && read_label(&self.session).is_ok_and(|label| label == self.announced)
        {
            let _ = self.session.disk.remove_file(&self.session.join(HOLDER));
        }
        if let Some(file) = &self.file {
            file.unlock();
        }
    }
}

fn locked(session: &SessionDir, pid: Option<u32>) -> Error {
    Error::Locked { session: session.id.clone(), pid }
}

/// Runs `attempt` again for as long as it finds the session locked, until `limit` has passed. The
/// kernel has no lock that waits with a limit, so this polls.
pub(crate) fn wait_while_locked<T>(limit: Duration, attempt: impl Fn() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(Error::Locked { .. }) if start.elapsed() < limit => thread::sleep(RETRY_INTERVAL),
            result => return result,
        }
    }
}

/// Takes the kernel lock, or returns `None` if another has it. It is `session_not_found` if the directory is gone.
fn take(session: &SessionDir, permissions: Permissions) -> Result<Option<Box<dyn DiskFile>>> {
    let path = session.join(FLOCK);
    let unavailable =
        |cause: std::io::Error| Error::LockUnavailable { path: path.clone(), cause: cause.into() };
    let file = match session.disk.open(&path, Open::Create(permissions.file)) {
        Ok(file) => file,
        Err(error) if is_not_regular(&error) => return Err(unavailable(error)),
        Err(error) if error.kind() == ErrorKind::NotFound => return Err(session.not_found()),
        Err(error) => return Err(io_error("open", &path, error)),
    };
    // A lock on the file of a session that has since been removed excludes nobody.
    let held = file.try_lock().map_err(unavailable)? && is_in_place(session, &*file)?;
    Ok(held.then_some(file))
}

fn is_in_place(session: &SessionDir, file: &dyn DiskFile) -> Result<bool> {
    let path = session.join(FLOCK);
    let identity = file.stat().context("examine", &path)?.identity;
    Ok(session.stat(&path)?.is_some_and(|stat| stat.identity == identity))
}

/// Who has the lock, by what `writer.lock` says.
enum Holder {
    Writer(Process),
    Syncer,
    /// There is no such file, or its process has ended or is in another PID namespace.
    Unknown,
}

fn holder(session: &SessionDir) -> Result<Holder> {
    Ok(match read_label(session)? {
        Some(label) if label.lines().nth(1) == Some(SYNCING) => Holder::Syncer,
        Some(label) => Process::named_by(&label).map_or(Holder::Unknown, Holder::Writer),
        None => Holder::Unknown,
    })
}

/// The writer that `writer.lock` names, unless it is known to have ended.
pub(crate) fn writer(session: &SessionDir) -> Result<Option<Process>> {
    Ok(match holder(session)? {
        Holder::Writer(process) => Some(process),
        Holder::Syncer | Holder::Unknown => None,
    })
}

fn read_label(session: &SessionDir) -> Result<Option<String>> {
    let path = session.join(HOLDER);
    match session.read(&path, 256)? {
        Contents::Bytes(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).into_owned())),
        Contents::Missing | Contents::TooLarge => Ok(None),
        Contents::NotRegular => Err(session.damage(Offset::FIRST, path, Flaw::NotRegular).into()),
    }
}
