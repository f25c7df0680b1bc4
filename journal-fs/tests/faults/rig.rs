//! The real disk, with a test's own code in front of each operation.

use std::collections::BTreeSet;
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use journal_fs::disk::{Disk, DiskFile, Job, Open, OsDisk, Stat};
use journal_fs::journal_core::IntoEvent;
use journal_fs::{Options, Reader, Store};

type Trap = Box<dyn FnOnce() -> io::Result<()> + Send>;

#[derive(Default)]
pub struct State {
    /// Each operation so far, by its name and its path.
    pub log: Vec<(&'static str, PathBuf)>,
    /// How many more bytes fit, if the disk is nearly full.
    pub room: Option<usize>,
    /// A path that belongs to another user.
    pub foreign: Option<PathBuf>,
    /// Whether the name `S` leads to the session `s`, as on a volume that ignores case.
    pub ignores_case: bool,
    /// Whether every open file seems to have no name, as where links are not counted.
    pub counts_no_links: bool,
    traps: Vec<(&'static str, &'static str, Trap)>,
    timer: Option<(usize, Job)>,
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

    /// Runs `work` before operation number `count` from now on, counting from 0.
    pub fn before_number(&self, count: usize, work: impl FnOnce() + Send + 'static) {
        self.with(|state| state.timer = Some((state.log.len() + count, Box::new(work))));
    }

    /// Whether the operation that `before_number` waited for never came.
    pub fn cancel_timer(&self) -> bool {
        self.with(|state| state.timer.take()).is_some()
    }

    pub fn fail(&self, op: &'static str, name: &'static str, errno: rustix::io::Errno) {
        self.before(op, name, move || Err(errno.into()));
    }

    /// Runs the background jobs, which otherwise never run.
    pub fn run_jobs(&self) {
        self.with(|state| std::mem::take(&mut state.jobs)).into_iter().for_each(|job| job());
    }

    fn locate(&self, path: &Path) -> PathBuf {
        let ignores_case = self.with(|state| state.ignores_case);
        path.iter()
            .map(|part| if ignores_case && part == "S" { "s".as_ref() } else { part })
            .collect()
    }

    fn pass(&self, op: &'static str, path: &Path) -> io::Result<()> {
        if let Some((_, work)) =
            self.with(|state| state.timer.take_if(|(at, _)| *at == state.log.len()))
        {
            work();
        }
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
        Ok(Box::new(File {
            rig: self.clone(),
            file: OsDisk.open(&self.locate(path), how)?,
            path: path.into(),
        }))
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        self.pass("stat", path)?;
        let ours = self.with(|state| state.foreign.as_deref() != Some(path));
        Ok(Stat { ours, ..OsDisk.stat(&self.locate(path))? })
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.pass("list", dir).and_then(|()| OsDisk.list(&self.locate(dir)))
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        OsDisk.resolve(&self.locate(path))
    }

    fn create_dir(&self, path: &Path, mode: u32) -> io::Result<()> {
        OsDisk.create_dir(path, mode)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.pass("rename", to).and_then(|()| OsDisk.rename(from, to))
    }

    fn rename_new(&self, from: &Path, to: &Path) -> io::Result<()> {
        OsDisk.rename_new(&self.locate(from), to)
    }

    fn exchange(&self, first: &Path, second: &Path) -> io::Result<()> {
        self.pass("exchange", second).and_then(|()| OsDisk.exchange(first, second))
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
        self.rig.pass("read", &self.path).and_then(|()| self.file.read_at(buffer, at))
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
        let (stat, counts_no_links) = (self.file.stat()?, self.rig.with(|it| it.counts_no_links));
        Ok(Stat { has_name: stat.has_name && !counts_no_links, ..stat })
    }

    fn try_lock(&self) -> io::Result<bool> {
        self.rig.pass("lock", &self.path).and_then(|()| self.file.try_lock())
    }

    fn unlock(&self) {
        self.file.unlock();
    }
}

/// All that `work` gives for a session with the event `old`, if a version with `new` takes its place before
/// any one operation of the disk.
pub fn while_replaced<E: IntoEvent + Clone + Send + 'static>(
    old: E,
    new: E,
    work: impl Fn(Reader) -> String,
) -> BTreeSet<String> {
    let mut outcomes = BTreeSet::new();
    for moment in 0.. {
        let (rig, base, new) = (Rig::default(), tempfile::tempdir().unwrap(), new.clone());
        let other = Store::new(&base);
        other.open("s", Options::default()).unwrap().append(old.clone()).unwrap();
        let reader = Store::on_disk(&base, Arc::new(rig.clone())).reader("s").unwrap();
        rig.before_number(moment, move || {
            let draft = other.replacement(&other.open("s", Options::default()).unwrap()).unwrap();
            draft.append(new).unwrap();
            draft.publish().unwrap();
        });
        outcomes.insert(work(reader));
        if rig.cancel_timer() {
            break;
        }
    }
    outcomes
}
