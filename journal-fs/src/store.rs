//! A base directory of sessions.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use journal_core::SessionId;

use crate::disk::{Disk, OsDisk, if_present};
use crate::error::IoContext;
use crate::session_dir::{HOLDER, SessionDir};
use crate::write::{self, Registry};
use crate::{Draft, Error, Journal, Meta, Options, Overview, Reader, Removed, Result, Seal};

/// The base directory for a caller who has none of their own: `$RAXOL_SESSIONS_DIR`, else
/// `~/.raxol/sessions`.
pub fn default_base() -> Result<PathBuf> {
    let chosen = std::env::var_os("RAXOL_SESSIONS_DIR").filter(|dir| !dir.is_empty());
    let in_home = || Some(std::env::home_dir()?.join(".raxol/sessions"));
    chosen.map(PathBuf::from).or_else(in_home).ok_or(Error::NoBase)
}

/// A base directory, with one directory in it for each session. Making one touches nothing.
#[derive(Clone, Debug)]
pub struct Store {
    base: PathBuf,
    seal: Option<Arc<dyn Seal>>,
    bytes_read: Arc<AtomicU64>,
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) registry: Arc<Registry>,
}

impl Store {
    /// A store of plain journals. It refuses a chained one with `chain_required`.
    pub fn new(base: impl AsRef<Path>) -> Self {
        static WRITERS: LazyLock<Arc<Registry>> = LazyLock::new(Arc::default);
        Self { registry: WRITERS.clone(), ..Self::on_disk(base, Arc::new(OsDisk)) }
    }

    /// A store on another disk. Like another process, it joins no writer but its own.
    #[doc(hidden)]
    pub fn on_disk(base: impl AsRef<Path>, disk: Arc<dyn Disk>) -> Self {
        // Absolute, so that a change of directory can't move it; and with no trailing slash, which
        // would hide that it is a symlink.
        let base = Path::new(".").join(base);
        let base = std::path::absolute(&base).unwrap_or(base).components().collect();
        Self { base, seal: None, bytes_read: Arc::default(), disk, registry: Arc::default() }
    }

    /// Makes the store create chained journals, unless told otherwise, and open both kinds.
    #[must_use]
    pub fn with_seal(self, seal: impl Seal + 'static) -> Self {
        Self { seal: Some(Arc::new(seal)), ..self }
    }

    /// The base directory.
    pub fn base(&self) -> &Path {
        &self.base
    }

    /// How many bytes this store and its clones have read so far, for showing progress.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    pub(crate) fn session(&self, id: &str) -> Result<Arc<SessionDir>> {
        let id = SessionId::new(id)?;
        Ok(self.session_at(self.base.join(id.as_str()), id))
    }

    pub(crate) fn session_at(&self, path: PathBuf, id: SessionId) -> Arc<SessionDir> {
        let (disk, seal, bytes_read) =
            (self.disk.clone(), self.seal.clone(), self.bytes_read.clone());
        Arc::new(SessionDir { disk, seal, id, path, bytes_read })
    }

    pub(crate) fn names(&self) -> Result<Vec<String>> {
        Ok(if_present(self.disk.list(&self.base)).context("list", &self.base)?.unwrap_or_default())
    }

    /// The directory that a session has, or would have.
    pub fn session_dir(&self, id: impl AsRef<str>) -> Result<PathBuf> {
        Ok(self.session(id.as_ref())?.path.clone())
    }

    /// The file that names a session's writer, `writer.lock`.
    pub fn lock_path(&self, id: impl AsRef<str>) -> Result<PathBuf> {
        Ok(self.session(id.as_ref())?.join(HOLDER))
    }

    /// A session's `meta.json`. It is an error if that is missing or not an object.
    pub fn read_meta(&self, id: impl AsRef<str>) -> Result<Meta> {
        self.reader(id)?.meta()
    }

    /// The ids of the sessions, in order. A directory that can't be examined is included.
    pub fn sessions(&self) -> Result<Vec<SessionId>> {
        let folders = self.names()?.into_iter().filter_map(|name| self.session(&name).ok());
        let sessions = folders.filter(|session| session.exists().unwrap_or(true));
        let mut ids: Vec<_> = sessions.map(|session| session.id.clone()).collect();
        ids.sort_unstable();
        Ok(ids)
    }

    /// Every session, the most recently active first. It reads a bounded part of each, and one that
    /// can't be read is listed with its error.
    pub fn list(&self) -> Result<Vec<Overview>> {
        let overview = |id| Ok(Overview::read(&self.reader(id)?));
        let mut list = self.sessions()?.into_iter().map(overview).collect::<Result<Vec<_>>>()?;
        list.sort_by_key(|overview| std::cmp::Reverse(overview.last_activity));
        Ok(list)
    }

    /// A reader of a session. This checks only the id: each call on it looks at the disk anew.
    pub fn reader(&self, id: impl AsRef<str>) -> Result<Reader> {
        Ok(Reader::new(self.session(id.as_ref())?))
    }

    /// Opens a session for writing, creating it if need be and setting aside a torn tail.
    ///
    /// If this process has it open already, the new handle joins that writer. If another process
    /// has, the error is `journal_locked`.
    pub fn open(&self, id: impl AsRef<str>, options: Options) -> Result<Journal> {
        write::open(self, self.session(id.as_ref())?, &options)
    }

    /// Starts a session that appears, whole, only when it is [published](Draft::publish).
    pub fn draft(&self, id: impl AsRef<str>, options: Options) -> Result<Draft> {
        Draft::start(self, &*self.session(id.as_ref())?, options)
    }

    /// Deletes a session that nobody is writing, damaged or not. After a crash it is either whole
    /// or gone.
    pub fn remove(&self, id: impl AsRef<str>) -> Result<()> {
        write::remove(self, &self.session(id.as_ref())?)
    }

    /// Deletes what crashes left of drafts and of half-removed sessions.
    pub fn sweep(&self, dry_run: bool) -> Result<Vec<Removed>> {
        write::sweep_base(self, dry_run)
    }
}
