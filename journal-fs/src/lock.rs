//! One writer per session.
//!
//! The kernel lock on `writer.flock` does the excluding, and dies with its process. `writer.lock`
//! only says who the writer is, for people and for Raxol Journal, which takes no kernel lock.

use std::sync::Arc;
use std::time::Duration;

use crate::disk::{DiskFile, Open, is_not_regular};
use crate::error::{Doing, io_error};
use crate::folder::{Contents, FLOCK, Folder, HOLDER, Modes};
use crate::process::Process;
use crate::sync::thread;
use crate::{Error, Flaw, Offset, Result};

/// How often, and how far apart, a refused writer looks for the holder's pid. A holder names
/// itself only once it has checked the journal.
const LOOKS: u32 = 20;
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub(crate) struct Lock {
    folder: Arc<Folder>,
    /// `None` if the lock was waived.
    file: Option<Box<dyn DiskFile>>,
    announced: bool,
}

impl Lock {
    pub fn acquire(folder: &Arc<Folder>, modes: Modes, waive: bool) -> Result<Self> {
        let locked = |pid| Error::Locked { session: folder.id.clone(), pid };
        for _ in 0..LOOKS {
            let file = match take(folder, modes) {
                Ok(Some(file)) => Some(file),
                Err(Error::LockUnavailable { .. }) if waive => None,
                Err(error) => return Err(error),
                Ok(None) => match holder(folder)? {
                    Some(holder) => return Err(locked(Some(holder.pid))),
                    None => {
                        thread::sleep(BETWEEN_LOOKS);
                        continue;
                    }
                },
            };
            let lock = Self { folder: folder.clone(), file, announced: false };
            // With the kernel lock in hand, a live process of ours that `writer.lock` names is
            // writing some other copy of this directory.
            let rival = |holder: &Process| {
                holder.is_beam() || (lock.file.is_none() && holder.pid != std::process::id())
            };
            return match holder(folder)?.filter(rival) {
                Some(holder) => Err(locked(Some(holder.pid))),
                None => Ok(lock),
            };
        }
        Err(locked(None))
    }

    /// Writes `writer.lock`. It describes a process, so it has no need to survive a power cut, and
    /// failing to write it must not keep anyone from freeing space on a full disk.
    pub fn announce(&mut self, modes: Modes) {
        let label = Process::own_label().as_bytes();
        let write =
            |file: &(dyn DiskFile + 'static)| file.put(label, 0).map_err(|(error, _)| error);
        match self.folder.swap_in(&self.folder.join(HOLDER), modes, write) {
            Ok(()) => self.announced = true,
            Err(error) => tracing::warn!("{error}; other writers will not be told this one's pid"),
        }
    }

    /// Whether the session at this path is still the one that was locked.
    pub fn still_holds(&self) -> Result<bool> {
        self.file.as_ref().map_or(Ok(true), |file| is_in_place(&self.folder, &**file))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if self.announced && self.still_holds().unwrap_or(true) {
            let _ = self.folder.disk.remove_file(&self.folder.join(HOLDER));
        }
        if let Some(file) = &self.file {
            file.unlock();
        }
    }
}

/// Takes the kernel lock, or returns `None` if another has it.
fn take(folder: &Folder, modes: Modes) -> Result<Option<Box<dyn DiskFile>>> {
    let path = folder.join(FLOCK);
    let unavailable = |cause| Error::LockUnavailable { path: path.clone(), cause: Arc::new(cause) };
    let file = match folder.disk.open(&path, Open::Create(modes.file)) {
        Ok(file) => file,
        Err(error) if is_not_regular(&error) => return Err(unavailable(error)),
        Err(error) => return Err(io_error("open", &path, error)),
    };
    // A lock on the file of a session that has since been removed excludes nobody.
    let held = file.try_lock().map_err(unavailable)? && is_in_place(folder, &*file)?;
    Ok(held.then_some(file))
}

fn is_in_place(folder: &Folder, file: &dyn DiskFile) -> Result<bool> {
    let path = folder.join(FLOCK);
    let identity = file.stat().doing("examine", &path)?.identity;
    Ok(folder.stat(&path)?.is_some_and(|stat| stat.identity == identity))
}

/// The running process that `writer.lock` names, if any.
pub(crate) fn holder(folder: &Folder) -> Result<Option<Process>> {
    let path = folder.join(HOLDER);
    Ok(match folder.read(&path, 256)? {
        Contents::Bytes(bytes) => Process::named_by(&String::from_utf8_lossy(&bytes)),
        Contents::Missing | Contents::TooLarge => None,
        Contents::NotRegular => {
            return Err(folder.damage(Offset::FIRST, path, Flaw::NotRegular).into());
        }
    })
}
