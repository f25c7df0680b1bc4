//! The one seam for file I/O and background work, so that the real code can run on a simulated
//! disk. It is not part of the stable API.

mod absent;
mod os;
mod pool;

use std::fmt::Debug;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use absent::NoDisk;
pub use os::{OsDisk, sync_dir, sync_file};

/// Work for the background.
pub type Job = Box<dyn FnOnce() + Send>;

/// A file system, and somewhere to run background work.
pub trait Disk: Debug + Send + Sync {
    /// Opens a regular file. Anything else, a symlink included, is [`not_regular`], at once.
    fn open(&self, path: &Path, how: Open) -> io::Result<Box<dyn DiskFile>>;
    /// Describes `path` itself, not what it links to.
    fn stat(&self, path: &Path) -> io::Result<Stat>;
    /// The names in a directory that are UTF-8, in any order.
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    /// The path with every link resolved.
    fn resolve(&self, path: &Path) -> io::Result<PathBuf>;
    /// Creates one directory.
    fn create_dir(&self, path: &Path, mode: u32) -> io::Result<()>;
    /// Renames `from`, replacing `to`.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Renames a directory, or fails with `AlreadyExists` if `to` is there.
    fn rename_new(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Swaps what two paths name, in one step. It is `Unsupported` where the file system can't.
    fn exchange(&self, first: &Path, second: &Path) -> io::Result<()>;
    /// Gives the file at `from` the second name `to`, where the file system can. A symlink is not
    /// followed.
    fn link(&self, _from: &Path, _to: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// Removes a file.
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    /// Removes a directory and all in it.
    fn remove_tree(&self, path: &Path) -> io::Result<()>;
    /// Makes a directory's entries durable.
    #[track_caller]
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    /// Carries out the syncs of files that have been put off. Only a draft's disk puts any off.
    fn settle_files(&self) -> io::Result<()> {
        Ok(())
    }
    /// Makes sure that [`defer`](Self::defer) has threads to run jobs on.
    fn start_background(&self) -> io::Result<()> {
        Ok(())
    }
    /// Runs `job` after `delay`, never on the calling thread.
    fn defer(&self, delay: Duration, job: Job);
}

/// An open regular file.
pub trait DiskFile: Debug + Send + Sync {
    /// Reads some bytes from `at`; none means the end of the file.
    fn read_at(&self, buffer: &mut [u8], at: u64) -> io::Result<usize>;
    /// Writes some of `bytes` at `at`. An error means that none were written.
    fn write_at(&self, bytes: &[u8], at: u64) -> io::Result<usize>;
    /// Cuts or extends the file.
    fn set_len(&self, len: u64) -> io::Result<()>;
    /// Makes the file's bytes and length durable.
    #[track_caller]
    fn sync(&self) -> io::Result<()>;
    /// Hints that these bytes will soon be synced. It promises nothing.
    fn start_writing_back(&self, _bytes: Range<u64>) {}
    /// Describes the file.
    fn stat(&self) -> io::Result<Stat>;
    /// Takes the kernel lock unless another holds it.
    fn try_lock(&self) -> io::Result<bool>;
    /// Lets go of the kernel lock.
    fn unlock(&self);
}

impl dyn DiskFile {
    /// Reads until `buffer` is full or the file ends.
    pub(crate) fn fill(&self, buffer: &mut [u8], at: u64) -> io::Result<usize> {
        let mut done = 0;
        while done < buffer.len() {
            match self.read_at(&mut buffer[done..], at + done as u64)? {
                0 => break,
                count => done += count,
            }
        }
        Ok(done)
    }

    /// Writes all of `bytes`. The error comes with the number that were written.
    pub(crate) fn put(&self, bytes: &[u8], at: u64) -> Result<(), (io::Error, usize)> {
        let mut done = 0;
        while done < bytes.len() {
            match self.write_at(&bytes[done..], at + done as u64) {
                Ok(0) => return Err((io::ErrorKind::WriteZero.into(), done)),
                Ok(count) => done += count,
                Err(error) => return Err((error, done)),
            }
        }
        Ok(())
    }
}

/// How to open a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Open {
    /// For reading.
    Read,
    /// For reading and writing.
    Write,
    /// For reading and writing; created with this mode if it is absent.
    Create(u32),
    /// Like `Create`, but `AlreadyExists` if it is there.
    CreateNew(u32),
}

/// What is at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A regular file.
    File,
    /// A directory.
    Dir,
    /// A symbolic link.
    Symlink,
    /// A FIFO, a socket or a device.
    Other,
}

/// The facts about a file that a journal uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    /// What it is.
    pub kind: Kind,
    /// Its length in bytes.
    pub len: u64,
    /// Its device and inode.
    pub identity: (u64, u64),
    /// Its permission bits.
    pub mode: u32,
    /// Whether this process's user owns it.
    pub ours: bool,
    /// Whether it is in some directory. An open file may no longer be.
    pub has_name: bool,
    /// When its content last changed, in nanoseconds since the Unix epoch.
    pub modified: i64,
}

#[derive(Debug, thiserror::Error)]
#[error("not a regular file")]
struct NotRegular;

/// The error for opening something that is not a regular file.
pub fn not_regular() -> io::Error {
    io::Error::other(NotRegular)
}

pub(crate) fn is_not_regular(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|inner| inner.is::<NotRegular>())
}

/// Turns "no such file" into `None`.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}
