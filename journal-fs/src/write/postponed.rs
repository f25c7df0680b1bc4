//! The disk as a draft sees it. Nobody can open a draft after a crash, so the order in which its files
//! become durable doesn't matter. Its syncs are only noted, and carried out together before it is
//! published. That spares those of files that are gone by then, and all but one for each directory.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crate::base::Base;
use crate::disk::{Disk, DiskFile, Job, Open, Stat};
use crate::sync::{Mutex, lock};

/// A file stays open until it is synced, or the kernel could forget that writing it back has failed. So
/// only this many wait, in all of a store's drafts together: macOS allows a process 256 descriptors.
const MAX_OWED_FILES: usize = 48;

#[derive(Debug)]
pub(crate) struct PostponingDisk {
    disk: Arc<dyn Disk>,
    owed: Arc<Mutex<Owed>>,
}

/// The syncs that have been asked for and not carried out.
#[derive(Debug)]
struct Owed {
    files: Vec<Arc<dyn DiskFile>>,
    /// How many files are owed here and in the store's other drafts.
    in_store: Arc<AtomicUsize>,
    dirs: BTreeSet<PathBuf>,
    /// A failed sync may be that of a file whose writer was told that all is well. So it is for good.
    failure: Option<Arc<io::Error>>,
}

impl PostponingDisk {
    pub fn over(base: &Base) -> Self {
        let (files, dirs, in_store) = (Vec::new(), BTreeSet::new(), base.owed_files.clone());
        let owed = Arc::new(Mutex::new(Owed { files, in_store, dirs, failure: None }));
        Self { disk: base.disk.clone(), owed }
    }

    /// Carries out every sync of a file, and of a directory at or below `root`.
    pub fn settle(&self, root: &Path) -> io::Result<()> {
        let mut owed = lock(&self.owed);
        owed.settle_files()?;
        let mut dirs = owed.dirs.iter().filter(|dir| dir.starts_with(root));
        dirs.try_for_each(|dir| self.disk.sync_dir(dir))
    }
}

impl Owed {
    fn take_files(&mut self) -> Vec<Arc<dyn DiskFile>> {
        self.in_store.fetch_sub(self.files.len(), Relaxed);
        std::mem::take(&mut self.files)
    }

    fn settle_files(&mut self) -> io::Result<()> {
        let files = self.take_files();
        if self.failure.is_none() {
            self.failure = make_durable(files).err().map(Arc::new);
        }
        self.failure.clone().map_or(Ok(()), |cause| Err(io::Error::new(cause.kind(), cause)))
    }
}

impl Drop for Owed {
    fn drop(&mut self) {
        self.take_files();
    }
}

/// The disk gets all the files at once, so that each sync has little left to wait for.
fn make_durable(files: Vec<Arc<dyn DiskFile>>) -> io::Result<()> {
    let mut named = Vec::new();
    for file in files {
        let stat = file.stat()?;
        if stat.has_name {
            file.start_writing_back(0..stat.len);
            named.push(file);
        }
    }
    named.iter().try_for_each(|file| file.sync())
}

impl Disk for PostponingDisk {
    fn open(&self, path: &Path, how: Open) -> io::Result<Box<dyn DiskFile>> {
        let file = self.disk.open(path, how)?.into();
        Ok(Box::new(PostponingFile { file, owed: self.owed.clone() }))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        lock(&self.owed).dirs.insert(dir.to_owned());
        Ok(())
    }

    fn settle_files(&self) -> io::Result<()> {
        lock(&self.owed).settle_files()
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        self.disk.stat(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.disk.list(dir)
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        self.disk.resolve(path)
    }

    fn create_dir(&self, path: &Path, mode: u32) -> io::Result<()> {
        self.disk.create_dir(path, mode)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.disk.rename(from, to)
    }

    fn rename_new(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.disk.rename_new(from, to)
    }

    fn exchange(&self, first: &Path, second: &Path) -> io::Result<()> {
        self.disk.exchange(first, second)
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.disk.link(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.disk.remove_file(path)
    }

    fn remove_tree(&self, path: &Path) -> io::Result<()> {
        self.disk.remove_tree(path)
    }

    fn start_background(&self) -> io::Result<()> {
        self.disk.start_background()
    }

    fn defer(&self, delay: Duration, job: Job) {
        self.disk.defer(delay, job);
    }
}

#[derive(Debug)]
struct PostponingFile {
    file: Arc<dyn DiskFile>,
    owed: Arc<Mutex<Owed>>,
}

impl DiskFile for PostponingFile {
    #[track_caller]
    fn sync(&self) -> io::Result<()> {
        // Where a file system counts no links, every file would later pass for one that was removed.
        if !self.file.stat()?.has_name {
            return self.file.sync();
        }
        let mut owed = lock(&self.owed);
        if !owed.files.iter().any(|file| Arc::ptr_eq(file, &self.file)) {
            owed.files.push(self.file.clone());
            owed.in_store.fetch_add(1, Relaxed);
        }
        if owed.in_store.load(Relaxed) < MAX_OWED_FILES { Ok(()) } else { owed.settle_files() }
    }

    fn read_at(&self, buffer: &mut [u8], at: u64) -> io::Result<usize> {
        self.file.read_at(buffer, at)
    }

    fn write_at(&self, bytes: &[u8], at: u64) -> io::Result<usize> {
        self.file.write_at(bytes, at)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.file.set_len(len)
    }

    fn start_writing_back(&self, bytes: Range<u64>) {
        self.file.start_writing_back(bytes);
    }

    fn stat(&self) -> io::Result<Stat> {
        self.file.stat()
    }

    fn try_lock(&self) -> io::Result<bool> {
        self.file.try_lock()
    }

    fn unlock(&self) {
        self.file.unlock();
    }
}
