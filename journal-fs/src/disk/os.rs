//! The real disk.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{CWD, FlockOperation, Mode, OFlags, RenameFlags};
use rustix::io::{Errno, retry_on_intr};

use super::{Disk, DiskFile, Job, Kind, Open, Stat, not_regular, pool};

/// The operating system's file system.
#[derive(Clone, Copy, Debug)]
pub struct OsDisk;

impl Disk for OsDisk {
    fn open(&self, path: &Path, how: Open) -> io::Result<Box<dyn DiskFile>> {
        let (flags, mode) = match how {
            Open::Read => (OFlags::RDONLY, 0),
            Open::Write => (OFlags::RDWR, 0),
            Open::Create(mode) => (OFlags::RDWR | OFlags::CREATE, mode),
            Open::CreateNew(mode) => (OFlags::RDWR | OFlags::CREATE | OFlags::EXCL, mode),
        };
        // Without NONBLOCK, opening a FIFO waits for its other end.
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        match retry_on_intr(|| rustix::fs::open(path, flags, Mode::from_raw_mode(mode as _))) {
            Ok(fd) => {
                let file = File::from(fd);
                if file.metadata()?.is_file() { Ok(Box::new(file)) } else { Err(not_regular()) }
            }
            Err(Errno::LOOP | Errno::ISDIR | Errno::NXIO) => Err(not_regular()),
            Err(errno) => Err(errno.into()),
        }
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        fs::symlink_metadata(path).map(describe)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let names = fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name().into_string().ok()));
        names.filter_map(Result::transpose).collect()
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        fs::canonicalize(path)
    }

    fn create_dir(&self, path: &Path, mode: u32) -> io::Result<()> {
        DirBuilder::new().mode(mode).create(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn rename_new(&self, from: &Path, to: &Path) -> io::Result<()> {
        match rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
            // NFS lacks the flag. A plain rename still replaces no directory that holds anything.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
                match rustix::fs::rename(from, to) {
                    Err(Errno::NOTEMPTY) => Err(io::ErrorKind::AlreadyExists.into()),
                    other => Ok(other?),
                }
            }
            other => Ok(other?),
        }
    }

    fn exchange(&self, first: &Path, second: &Path) -> io::Result<()> {
        match rustix::fs::renameat_with(CWD, first, CWD, second, RenameFlags::EXCHANGE) {
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => Err(io::Error::new(
                io::ErrorKind::Unsupported,
                "its file system can't swap two directories in one step",
            )),
            other => Ok(other?),
        }
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::hard_link(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_tree(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir_all(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let dir = File::from(retry_on_intr(|| rustix::fs::open(dir, flags, Mode::empty()))?);
        // Some file systems, such as SMB, can't sync a directory. SQLite goes on there too.
        if_supported(if_supported(dir.sync_all(), || plain_sync(&dir)), || Ok(()))
    }

    fn start_background(&self) -> io::Result<()> {
        pool::start()
    }

    fn defer(&self, delay: Duration, job: Job) {
        pool::defer(delay, job);
    }
}

/// Makes a file's content durable, as a journal does for its own files. Unlike [`File::sync_data`],
/// it also works on the network file systems of macOS.
pub fn sync_file(file: &File) -> io::Result<()> {
    DiskFile::sync(file)
}

/// Makes a directory's entries durable, as a journal does for its own directories. It succeeds on a
/// file system that can't sync a directory, such as SMB.
pub fn sync_dir(dir: &Path) -> io::Result<()> {
    OsDisk.sync_dir(dir)
}

impl DiskFile for File {
    fn read_at(&self, buffer: &mut [u8], at: u64) -> io::Result<usize> {
        uninterrupted(|| FileExt::read_at(self, buffer, at))
    }

    fn write_at(&self, bytes: &[u8], at: u64) -> io::Result<usize> {
        uninterrupted(|| FileExt::write_at(self, bytes, at))
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        File::set_len(self, len)
    }

    fn sync(&self) -> io::Result<()> {
        // On macOS, `std` makes this `F_FULLFSYNC`, which network file systems lack.
        if_supported(self.sync_data(), || plain_sync(self))
    }

    /// Asked to drop dirty pages, Linux starts to write them and keeps them. `sync_file_range` is
    /// meant for this, but has no safe wrapper.
    #[cfg(target_os = "linux")]
    fn start_writing_back(&self, bytes: std::ops::Range<u64>) {
        let len = std::num::NonZero::new(bytes.end - bytes.start);
        let _ = rustix::fs::fadvise(self, bytes.start, len, rustix::fs::Advice::DontNeed);
    }

    fn stat(&self) -> io::Result<Stat> {
        self.metadata().map(describe)
    }

    fn try_lock(&self) -> io::Result<bool> {
        match retry_on_intr(|| rustix::fs::flock(self, FlockOperation::NonBlockingLockExclusive)) {
            Ok(()) => Ok(true),
            Err(Errno::WOULDBLOCK) => Ok(false),
            Err(errno) => Err(errno.into()),
        }
    }

    fn unlock(&self) {
        // Closing is not enough: a child that is between fork and exec shares the descriptor.
        let _ = rustix::fs::flock(self, FlockOperation::Unlock);
    }
}

fn plain_sync(file: &File) -> io::Result<()> {
    Ok(retry_on_intr(|| rustix::fs::fsync(file))?)
}

/// The result of a sync or, if the file system lacks that kind, of `otherwise`. A sync that was
/// tried and failed is never tried again in another way: that could hide lost data.
fn if_supported(
    synced: io::Result<()>,
    otherwise: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    let unsupported = [Errno::NOTSUP, Errno::OPNOTSUPP, Errno::INVAL, Errno::NOTTY, Errno::NOSYS];
    match synced.as_ref().err().and_then(Errno::from_io_error) {
        Some(errno) if unsupported.contains(&errno) => otherwise(),
        _ => synced,
    }
}

fn uninterrupted<T>(mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            other => return other,
        }
    }
}

fn describe(metadata: Metadata) -> Stat {
    let kind = match metadata.file_type() {
        kind if kind.is_file() => Kind::File,
        kind if kind.is_dir() => Kind::Dir,
        kind if kind.is_symlink() => Kind::Symlink,
        _ => Kind::Other,
    };
    Stat {
        kind,
        len: metadata.len(),
        identity: (metadata.dev(), metadata.ino()),
        mode: metadata.mode() & 0o7777,
        ours: metadata.uid() == rustix::process::geteuid().as_raw(),
        has_name: metadata.nlink() > 0,
        modified: metadata
            .mtime()
            .saturating_mul(1_000_000_000)
            .saturating_add(metadata.mtime_nsec()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sync_that_is_unsupported_gives_way_to_another() {
        let after = |errno: Errno| if_supported(Err(errno.into()), || Ok(())).is_ok();
        assert_eq!(
            [Errno::NOTSUP, Errno::INVAL, Errno::IO, Errno::NOSPC].map(after),
            [true, true, false, false]
        );
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_directory_that_cannot_be_synced_is_no_error() {
        let refusal = File::open("/proc").unwrap().sync_all().unwrap_err();
        assert_eq!(refusal.kind(), io::ErrorKind::InvalidInput);
        OsDisk.sync_dir(Path::new("/proc")).unwrap();
    }
}
