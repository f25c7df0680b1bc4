//! A disk in memory that knows what is durable. A [`Steer`] rules on each of its operations.
//!
//! The schedule explorer builds this module too, so it uses nothing else of `xtask`.

mod file;
mod tree;

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use journal_fs::disk::{Disk, DiskFile, Job, Kind, Open, Stat, not_regular};
use rustix::io::Errno;

pub use file::{Luck, share};
use tree::Inode;
pub use tree::Tree;

/// The place in the source that asked for a sync.
pub type Caller = &'static Location<'static>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Opening what exists, or examining it.
    Look,
    List,
    /// A read that has this many bytes to return.
    Read(usize),
    /// The second part of a read or a listing that was [split](Ruling::Part).
    Resume,
    Lock,
    Create,
    Write(usize),
    Resize(usize),
    Rename,
    Remove,
    Sync(Caller),
    SyncDir(Caller),
}

impl Action {
    pub fn changes_disk(self) -> bool {
        !matches!(self, Self::Look | Self::List | Self::Read(_) | Self::Resume | Self::Lock)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Op<'a> {
    pub action: Action,
    pub path: &'a Path,
}

impl Op<'_> {
    pub fn is_on_segment(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension == "jsonl")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ruling {
    Proceed,
    /// It fails. A file's sync that fails gives up on the unsynced writes.
    Fail(Errno),
    /// The process is dead: nothing happens, and the code that still unwinds gets an error.
    Dead,
    /// A sync does nothing, and reports success.
    Skip,
    /// A write takes only this many bytes. A read pauses after this many. A listing pauses, and
    /// these bits choose which of the entries that change meanwhile it shows.
    Part(usize),
}

pub trait Steer: Debug + Send + Sync {
    fn rule(&self, op: Op<'_>) -> Ruling;
    fn defer(&self, delay: Duration, job: Job);
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What the processes of one computer share.
#[derive(Debug, Default)]
pub struct Machine {
    tree: Mutex<Tree>,
    /// Each locked file, and the address of the handle that holds it.
    locks: Mutex<BTreeMap<Inode, usize>>,
}

impl Machine {
    pub fn new(tree: Tree) -> Arc<Self> {
        Arc::new(Self { tree: Mutex::new(tree), locks: Mutex::default() })
    }

    pub fn tree(&self) -> MutexGuard<'_, Tree> {
        lock(&self.tree)
    }
}

#[derive(Clone, Debug)]
pub struct SimDisk {
    pub machine: Arc<Machine>,
    pub steer: Arc<dyn Steer>,
}

impl SimDisk {
    /// A disk on which nothing goes wrong, and no background job runs.
    pub fn calm(machine: Arc<Machine>) -> Self {
        #[derive(Debug)]
        struct Calm;
        impl Steer for Calm {
            fn rule(&self, _: Op<'_>) -> Ruling {
                Ruling::Proceed
            }
            fn defer(&self, _: Duration, _: Job) {}
        }
        Self { machine, steer: Arc::new(Calm) }
    }

    fn ask(&self, action: Action, path: &Path) -> io::Result<Ruling> {
        allowed(self.steer.rule(Op { action, path }))
    }

    fn begin(&self, action: Action, path: &Path) -> io::Result<MutexGuard<'_, Tree>> {
        self.ask(action, path).map(|_| self.machine.tree())
    }

    fn shift(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()> {
        let mut tree = self.begin(Action::Rename, to)?;
        let ((from, node), (to, taken)) = (tree.locate(from)?, tree.locate(to)?);
        let node = node.ok_or(Errno::NOENT)?;
        if taken.is_some() && !replace {
            return Err(Errno::EXIST.into());
        }
        tree.relink(node, Some(from), Some(to));
        Ok(())
    }
}

fn allowed(ruling: Ruling) -> io::Result<Ruling> {
    match ruling {
        Ruling::Fail(errno) => Err(errno.into()),
        Ruling::Dead => Err(io::Error::other("the process is dead")),
        ruling => Ok(ruling),
    }
}

fn describe(tree: &Tree, node: Inode) -> Stat {
    let (kind, len, mode) = match tree.file(node) {
        Ok(file) => (Kind::File, file.bytes().len() as u64, 0o600),
        Err(_) => (Kind::Dir, 0, 0o700),
    };
    let modified = tree.file(node).map_or(0, |file| file.changes);
    Stat {
        kind,
        len,
        identity: (0, node as u64),
        mode,
        ours: true,
        has_name: tree.has_name(node),
        modified,
    }
}

impl Disk for SimDisk {
    fn open(&self, path: &Path, how: Open) -> io::Result<Box<dyn DiskFile>> {
        let may_create = matches!(how, Open::Create(_) | Open::CreateNew(_));
        let creates = may_create && self.machine.tree().find(path).is_err();
        let mut tree = self.begin(if creates { Action::Create } else { Action::Look }, path)?;
        let node = match tree.locate(path)? {
            (_, Some(_)) if matches!(how, Open::CreateNew(_)) => return Err(Errno::EXIST.into()),
            (_, Some(node)) => tree.file(node).map(|_| node).map_err(|_| not_regular())?,
            (entry, None) if may_create => tree.create(entry, false),
            (_, None) => return Err(Errno::NOENT.into()),
        };
        Ok(Box::new(Handle { disk: self.clone(), node, path: path.to_owned() }))
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        let tree = self.begin(Action::Look, path)?;
        Ok(describe(&tree, tree.find(path)?))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let ruling = self.ask(Action::List, dir)?;
        let node = self.machine.tree().find(dir)?;
        let names = || -> io::Result<Vec<String>> {
            Ok(self.machine.tree().entries(node)?.keys().cloned().collect())
        };
        let before = names()?;
        let Ruling::Part(bits) = ruling else { return Ok(before) };
        self.ask(Action::Resume, dir)?;
        let (stayed, new): (Vec<_>, Vec<_>) =
            names()?.into_iter().partition(|name| before.contains(name));
        let seen = new.into_iter().enumerate().filter(|(index, _)| bits >> (index % 16) & 1 == 1);
        Ok(stayed.into_iter().chain(seen.map(|(_, name)| name)).collect())
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        self.stat(path).map(|_| path.to_owned())
    }

    fn create_dir(&self, path: &Path, _mode: u32) -> io::Result<()> {
        let mut tree = self.begin(Action::Create, path)?;
        let (entry, None) = tree.locate(path)? else { return Err(Errno::EXIST.into()) };
        tree.create(entry, true);
        Ok(())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.shift(from, to, true)
    }

    fn rename_new(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.shift(from, to, false)
    }

    fn exchange(&self, first: &Path, second: &Path) -> io::Result<()> {
        let mut tree = self.begin(Action::Rename, second)?;
        let ((from, Some(node)), (to, Some(displaced))) =
            (tree.locate(first)?, tree.locate(second)?)
        else {
            return Err(Errno::NOENT.into());
        };
        tree.exchange((from, node), (to, displaced));
        Ok(())
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut tree = self.begin(Action::Create, to)?;
        let node = tree.find(from)?;
        let (entry, None) = tree.locate(to)? else { return Err(Errno::EXIST.into()) };
        tree.relink(node, None, Some(entry));
        Ok(())
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        let mut tree = self.begin(Action::Remove, path)?;
        let (entry, node) = tree.locate(path)?;
        let node = node.ok_or(Errno::NOENT)?;
        if tree.entries(node).is_ok_and(|entries| !entries.is_empty()) {
            return Err(Errno::NOTEMPTY.into());
        }
        tree.relink(node, Some(entry), None);
        Ok(())
    }

    fn remove_tree(&self, path: &Path) -> io::Result<()> {
        if self.stat(path)?.kind == Kind::Dir {
            self.list(path)?.iter().try_for_each(|name| self.remove_tree(&path.join(name)))?;
        }
        self.remove_file(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let ruling = self.ask(Action::SyncDir(Location::caller()), dir)?;
        let mut tree = self.machine.tree();
        let node = tree.find(dir)?;
        if ruling != Ruling::Skip {
            tree.sync_dir(node);
        }
        Ok(())
    }

    fn defer(&self, delay: Duration, job: Job) {
        self.steer.defer(delay, job);
    }
}

#[derive(Debug)]
struct Handle {
    disk: SimDisk,
    node: Inode,
    path: PathBuf,
}

impl Handle {
    fn copy_out(&self, buffer: &mut [u8], at: usize) -> io::Result<usize> {
        let tree = self.disk.machine.tree();
        let rest = tree.file(self.node)?.bytes().get(at..).unwrap_or_default();
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        Ok(count)
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

impl DiskFile for Handle {
    fn read_at(&self, buffer: &mut [u8], at: u64) -> io::Result<usize> {
        let (at, len) = (at as usize, self.disk.machine.tree().file(self.node)?.bytes().len());
        let available = len.saturating_sub(at).min(buffer.len());
        let Ruling::Part(pause) = self.disk.ask(Action::Read(available), &self.path)? else {
            return self.copy_out(buffer, at);
        };
        let count = self.copy_out(&mut buffer[..pause], at)?;
        self.disk.ask(Action::Resume, &self.path)?;
        Ok(count + self.copy_out(&mut buffer[count..], at + count)?)
    }

    fn write_at(&self, bytes: &[u8], at: u64) -> io::Result<usize> {
        let count = match self.disk.ask(Action::Write(bytes.len()), &self.path)? {
            Ruling::Part(count) => count,
            _ => bytes.len(),
        };
        self.disk.machine.tree().file_mut(self.node)?.write(&bytes[..count], at as usize);
        Ok(count)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        let mut tree = self.disk.begin(Action::Resize(len as usize), &self.path)?;
        tree.file_mut(self.node).map(|file| file.resize(len as usize))
    }

    fn sync(&self) -> io::Result<()> {
        let op = Op { action: Action::Sync(Location::caller()), path: &self.path };
        let ruling = self.disk.steer.rule(op);
        match ruling {
            Ruling::Proceed => self.disk.machine.tree().file_mut(self.node)?.sync(),
            Ruling::Fail(_) => self.disk.machine.tree().file_mut(self.node)?.fail_sync(),
            _ => {}
        }
        allowed(ruling).map(drop)
    }

    fn stat(&self) -> io::Result<Stat> {
        Ok(describe(&*self.disk.begin(Action::Look, &self.path)?, self.node))
    }

    fn try_lock(&self) -> io::Result<bool> {
        self.disk.ask(Action::Lock, &self.path)?;
        let mut locks = lock(&self.disk.machine.locks);
        Ok(*locks.entry(self.node).or_insert(self.address()) == self.address())
    }

    fn unlock(&self) {
        lock(&self.disk.machine.locks).retain(|_, holder| *holder != self.address());
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.unlock();
    }
}
