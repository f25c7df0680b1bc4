//! The disk of a store that has none.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::os::OsDisk;
use super::{Disk, DiskFile, Job, Open, Stat};

/// It refuses all file I/O, so that the URL of a backend can never be taken for a path.
#[derive(Debug)]
pub(crate) struct NoDisk;

fn refuse<T>() -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "this needs a store that is a directory"))
}

impl Disk for NoDisk {
    fn open(&self, _: &Path, _: Open) -> io::Result<Box<dyn DiskFile>> {
        refuse()
    }

    fn stat(&self, _: &Path) -> io::Result<Stat> {
        refuse()
    }

    fn list(&self, _: &Path) -> io::Result<Vec<String>> {
        refuse()
    }

    fn resolve(&self, _: &Path) -> io::Result<PathBuf> {
        refuse()
    }

    fn create_dir(&self, _: &Path, _: u32) -> io::Result<()> {
        refuse()
    }

    fn rename(&self, _: &Path, _: &Path) -> io::Result<()> {
        refuse()
    }

    fn rename_new(&self, _: &Path, _: &Path) -> io::Result<()> {
        refuse()
    }

    fn exchange(&self, _: &Path, _: &Path) -> io::Result<()> {
        refuse()
    }

    fn remove_file(&self, _: &Path) -> io::Result<()> {
        refuse()
    }

    fn remove_tree(&self, _: &Path) -> io::Result<()> {
        refuse()
    }

    fn sync_dir(&self, _: &Path) -> io::Result<()> {
        refuse()
    }

    fn start_background(&self) -> io::Result<()> {
        OsDisk.start_background()
    }

    fn defer(&self, delay: Duration, job: Job) {
        OsDisk.defer(delay, job);
    }
}
