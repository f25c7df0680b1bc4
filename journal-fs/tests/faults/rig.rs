//! The real disk, with a test's own code in front of each operation.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use journal_fs::disk::{Disk, DiskFile, Job, Open, OsDisk, Stat};

type Trap = Box<dyn FnOnce() -> io::Result<()> + Send>;

#[derive(Default)]
pub struct State {
    /// Each operation so far, by its name and its path.
    pub log: Vec<(&'static str, PathBuf)>,
    /// How many more bytes fit, if the disk is nearly full.
    pub room: Option<usize>,
    /// A path that belongs to another user.
    pub foreign: Option<PathBuf>,
    traps: Vec<(&'static str, &'static str, Trap)>,
    jobs: Vec<Job>,
}

#[derive(Clone, Default)]
pub struct Rig(Arc<Mutex<State>>);

impl Rig {
    pub fn with<T>(&self, look: impl FnOnce(&mut State) -> T) -> T {
        look(&mut self.0.lock().unwrap())
    }

    /// Runs `trap` before the next `op` on a path that ends in `name`. Its error is the op's.
    pub fn before(
        &self,
        op: &'static str,
        name: &'static str,
        trap: impl FnOnce() -> io::Result<()> + Send + 'static,
    ) {
        self.with(|state| state.traps.push((op, name, Box::new(trap))));
    }

    pub fn fail(&self, op: &'static str, name: &'static str, errno: rustix::io::Errno) {
        self.before(op, name, move || Err(errno.into()));
    }

    /// Runs the background jobs, which otherwise never run.
    pub fn run_jobs(&self) {
        self.with(|state| std::mem::take(&mut state.jobs)).into_iter().for_each(|job| job());
    }

    fn pass(&self, op: &'static str, path: &Path) -> io::Result<()> {
        let trap = self.with(|state| {
            state.log.push((op, path.to_owned()));
            let at = state.traps.iter().position(|(on, name, _)| *on == op && path.ends_with(name));
            at.map(|at| state.traps.remove(at).2)
        });
        trap.map_or(Ok(()), |trap| trap())
    }
}

impl fmt::Debug for Rig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Rig")
    }
}

impl Disk for Rig {
    fn open(&self, path: &Path, how: Open) -> io::Result<Box<dyn DiskFile>> {
        self.pass("open", path)?;
        Ok(Box::new(File { rig: self.clone(), file: OsDisk.open(path, how)?, path: path.into() }))
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        self.pass("stat", path)?;
        let ours = self.with(|state| state.foreign.as_deref() != Some(path));
        Ok(Stat { ours, ..OsDisk.stat(path)? })
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        OsDisk.list(dir)
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        OsDisk.resolve(path)
    }

    fn create_dir(&self, path: &Path, mode: u32) -> io::Result<()> {
        OsDisk.create_dir(path, mode)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.pass("rename", to).and_then(|()| OsDisk.rename(from, to))
    }

    fn rename_new(&self, from: &Path, to: &Path) -> io::Result<()> {
        OsDisk.rename_new(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        OsDisk.remove_file(path)
    }

    fn remove_tree(&self, path: &Path) -> io::Result<()> {
        OsDisk.remove_tree(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        OsDisk.sync_dir(dir)
    }

    fn defer(&self, _: Duration, job: Job) {
        self.with(|state| state.jobs.push(job));
    }
}

#[derive(Debug)]
struct File {
    rig: Rig,
    file: Box<dyn DiskFile>,
    path: PathBuf,
}

impl DiskFile for File {
    fn read_at(&self, buffer: &mut [u8], at: u64) -> io::Result<usize> {
        self.file.read_at(buffer, at)
    }

    fn write_at(&self, bytes: &[u8], at: u64) -> io::Result<usize> {
        let fits = self.rig.with(|state| {
            let fits = state.room.map_or(bytes.len(), |room| room.min(bytes.len()));
            state.room = state.room.map(|room| room - fits);
            fits
        });
        match fits {
            0 => Err(io::ErrorKind::StorageFull.into()),
            _ => self.file.write_at(&bytes[..fits], at),
        }
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.file.set_len(len)
    }

    fn sync(&self) -> io::Result<()> {
        self.rig.pass("sync", &self.path).and_then(|()| self.file.sync())
    }

    fn stat(&self) -> io::Result<Stat> {
        self.file.stat()
    }

    fn try_lock(&self) -> io::Result<bool> {
        self.rig.pass("lock", &self.path).and_then(|()| self.file.try_lock())
    }

    fn unlock(&self) {
        self.file.unlock();
    }
}
