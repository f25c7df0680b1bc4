//! A base directory of sessions.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use journal_core::SessionId;
use once_cell::race::OnceBox;

use crate::backend::{Backend, Removing, Verdict};
use crate::base::{Base, refuse_url};
use crate::disk::{Disk, OsDisk};
use crate::error::{Error, Result};
use crate::lock::wait_while_locked;
use crate::meta::Meta;
use crate::options::Options;
use crate::read::{Reader, View};
use crate::seal::Seal;
use crate::session_dir::HOLDER;
use crate::threads::{SESSIONS_PER_THREAD, map_on_all_cores};
use crate::write::{self, Draft, Journal, Paused, Registry, Removal, Removed, Transaction};

/// The base directory for a caller who has none of their own: `$RAXOL_SESSIONS_DIR`, else
/// `~/.raxol/sessions`. It fails if neither that variable nor a home directory is known, or if the
/// variable is a URL.
pub fn default_base() -> Result<PathBuf> {
    let chosen = std::env::var_os("RAXOL_SESSIONS_DIR").filter(|dir| !dir.is_empty());
    let in_home = || Some(std::env::home_dir()?.join(".raxol/sessions"));
    let base = chosen.map(PathBuf::from).or_else(in_home).ok_or(Error::NoBase)?;
    refuse_url(&base).map(|()| base)
}

/// A base directory with one directory in it for each session, or a [`Backend`]. Making one touches nothing.
///
/// If the path of the base is a URL, every call that can fail is `unsupported_base`.
#[derive(Clone, Debug)]
pub struct Store {
    base: Base,
    registry: Arc<Registry>,
    wait: Duration,
}

impl Store {
    /// A store of plain journals, with no hash chain. It refuses a chained one with
    /// `chain_required`. Most programs want `journal_chain::store`, which opens both kinds.
    pub fn new(base: impl AsRef<Path>) -> Self {
        Self::of_this_process(Base::new(base.as_ref(), Arc::new(OsDisk)))
    }

    /// A store whose sessions a [`Backend`] keeps. Like [`new`](Self::new), it has no seal yet.
    /// `journal_postgres::store` makes one for a database.
    pub fn on_backend(backend: Arc<dyn Backend>) -> Self {
        Self::of_this_process(Base::on_backend(backend))
    }

    fn of_this_process(base: Base) -> Self {
        static WRITERS: OnceBox<Arc<Registry>> = OnceBox::new();
        let registry = WRITERS.get_or_init(|| Box::new(Arc::new(Registry::new()))).clone();
        Self { base, registry, wait: Duration::ZERO }
    }

    /// Whether the sessions are in a directory, and not on a [`Backend`].
    pub fn is_directory(&self) -> bool {
        self.base.backend.is_none()
    }

    /// Fails with `needs_directory` on a backend. `what` names the work that needs files.
    pub fn require_directory(&self, what: &'static str) -> Result<()> {
        if self.is_directory() { Ok(()) } else { Err(Error::NeedsDirectory(what)) }
    }

    /// A store on another disk. Like another process, it joins no writer but its own.
    #[doc(hidden)]
    pub fn on_disk(base: impl AsRef<Path>, disk: Arc<dyn Disk>) -> Self {
        let base = Base::new(base.as_ref(), disk);
        Self { base, registry: Arc::new(Registry::new()), wait: Duration::ZERO }
    }

    /// Makes the store create chained journals, unless told otherwise, and open both kinds.
    #[must_use]
    pub fn with_seal(mut self, seal: impl Seal + 'static) -> Self {
        self.base.seal = Some(Arc::new(seal));
        self
    }

    /// Has [`open`](Self::open) and [`remove`](Self::remove) wait up to `limit` for a session that is
    /// locked. [`Options::wait`] overrides it.
    #[must_use]
    pub fn with_wait(self, limit: Duration) -> Self {
        Self { wait: limit, ..self }
    }

    /// Returns the store, or `unsupported_base` if its base is a URL. It is for a program that would
    /// rather hear of that at its start than at its first call.
    pub fn checked(self) -> Result<Self> {
        self.base.check().map(|()| self)
    }

    /// The base directory, or the [location](Backend::location) of the backend.
    pub fn base(&self) -> &Path {
        &self.base.path
    }

    /// How many bytes this store and its clones have read so far, for showing progress.
    pub fn bytes_read(&self) -> u64 {
        self.base.bytes_read.load(Ordering::Relaxed)
    }

    /// The directory that a session has, or would have. It fails only if the id is not allowed.
    pub fn session_dir(&self, id: impl AsRef<str>) -> Result<PathBuf> {
        Ok(self.base.session(id.as_ref())?.path.clone())
    }

    /// The file that names a session's writer, `writer.lock`.
    pub fn lock_path(&self, id: impl AsRef<str>) -> Result<PathBuf> {
        Ok(self.base.session(id.as_ref())?.join(HOLDER))
    }

    /// A session's `meta.json`. It is an error if that is missing or not an object.
    pub fn read_meta(&self, id: impl AsRef<str>) -> Result<Meta> {
        self.reader(id)?.meta()
    }

    /// The ids of the sessions, in order. A directory that can't be examined is included. It
    /// fails if the base can't be listed.
    pub fn sessions(&self) -> Result<Vec<SessionId>> {
        self.sessions_starting_with("")
    }

    /// Like [`sessions`](Self::sessions), for the ids that start with `prefix`. No other is examined.
    pub fn sessions_starting_with(&self, prefix: &str) -> Result<Vec<SessionId>> {
        if let Some(backend) = &self.base.backend {
            return backend.list(prefix);
        }
        let names = self.names_starting_with(prefix)?;
        let ids = map_on_all_cores(&names, SESSIONS_PER_THREAD, |name| {
            let dir = self.base.session(name).ok()?;
            dir.exists().unwrap_or(true).then(|| dir.id.clone())
        });
        Ok(ids.into_iter().flatten().collect())
    }

    /// The names in the base directory that start with `prefix`, in order. Not all need be sessions.
    pub(crate) fn names_starting_with(&self, prefix: &str) -> Result<Vec<String>> {
        let mut names = self.base.names()?;
        names.retain(|name| name.starts_with(prefix));
        names.sort_unstable();
        Ok(names)
    }

    pub(crate) fn root(&self) -> &Base {
        &self.base
    }

    pub(crate) fn backend(&self) -> Option<&Arc<dyn Backend>> {
        self.base.backend.as_ref()
    }

    /// A reader of a session. This checks only the id: each call on it looks at the disk anew.
    pub fn reader(&self, id: impl AsRef<str>) -> Result<Reader> {
        Ok(Reader::new(self.base.session(id.as_ref())?))
    }

    /// Opens a session for writing, creating it if need be and setting aside a torn tail.
    ///
    /// If this process has it open already, the new handle joins that writer. If another process
    /// has, or either open is [exclusive](Options::exclusive), the error is `journal_locked`, after
    /// any [wait](Options::wait). It is `damaged` if the journal's tail is, and `session_exists` if
    /// the name belongs to a folder that is neither a session nor empty.
    pub fn open(&self, id: impl AsRef<str>, options: Options) -> Result<Journal> {
        let session = self.base.session(id.as_ref())?;
        let open = || write::open(&self.base, &self.registry, &session, &options);
        wait_while_locked(options.wait.unwrap_or(self.wait), open)
    }

    /// Takes a session again that a writer has [paused](Journal::pause), with no check of its tail and no sync.
    /// It is `None` if anyone has changed the session since; then [`open`](Self::open) it.
    ///
    /// # Errors
    ///
    /// `journal_locked`, without any wait, if another has the session.
    pub fn resume(&self, paused: &Paused) -> Result<Option<Journal>> {
        paused.resume()
    }

    /// On a backend: starts to write a session without its lock, as many machines may do in turn. It goes
    /// on from `known` with no call of the backend, or else from the session as it is now.
    ///
    /// # Errors
    ///
    /// `invalid_option` for a store that is a directory. Without `known`, also as for [`open`](Self::open).
    pub fn begin(
        &self,
        id: impl AsRef<str>,
        known: Option<&View>,
        options: Options,
    ) -> Result<Transaction> {
        Transaction::begin(&self.base.session(id.as_ref())?, known, &options)
    }

    /// Starts a session that appears, whole, only when it is [published](Draft::publish). The error
    /// is `session_exists` if anything has that name.
    pub fn draft(&self, id: impl AsRef<str>, options: Options) -> Result<Draft> {
        Draft::start(&self.base, &self.registry, id.as_ref(), options)
    }

    /// Starts a new version of the session that `journal` has open. It has no records, snapshots or
    /// blobs, and keeps `meta.json` but for a later `created_at` and the next
    /// [generation](Meta::generation). [Publishing](Draft::publish) it
    /// swaps the two in one step and deletes the old one. After a crash the session is one or the
    /// other, whole, and [`sweep`](Self::sweep) deletes what is left of the other.
    ///
    /// The old version's journals, views and followers then fail with `session_replaced`.
    ///
    /// ```
    /// # use journal_fs::{Options, Store};
    /// # let base = tempfile::tempdir()?;
    /// # let store = Store::new(&base);
    /// let journal = store.open("s", Options::default())?;
    /// journal.append_many([r#"{"keep": false}"#, r#"{"keep": true}"#])?;
    ///
    /// let draft = store.replacement(&journal)?;
    /// draft.append(r#"{"keep": true}"#)?;
    /// draft.publish()?;
    /// assert_eq!(store.reader("s")?.read_all(..)?.len(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Publishing changes nothing, and is `conflict`, if `journal` has been appended to since this
    /// call; and `io` on a file system that can't swap two directories, such as NFS.
    pub fn replacement(&self, journal: &Journal) -> Result<Draft> {
        Draft::start_replacement(&self.base, &self.registry, journal, None)
    }

    /// Like [`replacement`](Self::replacement), for a new version that was made elsewhere and is to be
    /// copied here. It is created with `options`, which must give it another `created_at` than the old
    /// version has, and keeps nothing of the old `meta.json`.
    pub fn replacement_with(&self, journal: &Journal, options: Options) -> Result<Draft> {
        Draft::start_replacement(&self.base, &self.registry, journal, Some(options))
    }

    /// Deletes a session, damaged or not. After a crash it is either whole or gone. Of a session
    /// that is a symbolic link, only the link is removed.
    ///
    /// It also deletes the [copies that crashes left](Self::sweep_session), even if the session itself
    /// is not found.
    ///
    /// The error is `journal_locked` while it is being written, and `session_not_found` for anything
    /// that is not recognisably a session.
    pub fn remove(&self, id: impl AsRef<str>) -> Result<Removal> {
        let session = self.base.session(id.as_ref())?;
        if let Some(backend) = &self.base.backend {
            return wait_while_locked(self.wait, || {
                match backend.remove(Removing::Name(&session.id))? {
                    Verdict::Done => Ok(Removal::Deleted),
                    Verdict::Gone => Err(session.not_found()),
                    Verdict::Locked | Verdict::Overtaken => {
                        Err(Error::Locked { session: session.id.clone(), pid: None })
                    }
                }
            });
        }
        let removal = wait_while_locked(self.wait, || write::remove(&self.base, &session));
        if let Ok(_) | Err(Error::SessionNotFound { .. }) = removal {
            write::sweep_session(&self.base, &session.id)?;
        }
        removal
    }

    /// Compresses a chained session's segments with zstd. Everything goes on working on it, and later
    /// appends go into a new, plain segment. It checks every byte first, and holds the lock meanwhile.
    /// A crash loses nothing, and the next call finishes the work. A segment over 1 GiB stays plain.
    ///
    /// # Errors
    ///
    /// `journal_locked` while the session is open, here too; `unchained_journal`; `damaged`; and if it
    /// is absent or the disk fails.
    #[cfg(feature = "zstd")]
    pub fn pack(&self, id: impl AsRef<str>) -> Result<crate::Packing> {
        self.pack_checked_to(id, crate::Depth::Whole)
    }

    /// Like [`pack`](Self::pack), but checks the session only to `depth` first. It is for a caller who
    /// has just written or checked all of it.
    #[cfg(feature = "zstd")]
    pub fn pack_checked_to(
        &self,
        id: impl AsRef<str>,
        depth: crate::Depth,
    ) -> Result<crate::Packing> {
        self.require_directory("packing")?;
        let session = self.base.session(id.as_ref())?;
        loop {
            match wait_while_locked(self.wait, || write::Packer::lock(&session))?.pack(depth)? {
                Some(packing) => return Ok(packing),
                None => self.open(&id, Options::default().create(false))?.close()?,
            }
        }
    }

    /// Gives a session the segment files back that it had before it was [packed](Self::pack).
    ///
    /// # Errors
    ///
    /// `journal_locked` while the session is open; `damaged` for a packed file that is; and if the
    /// session is absent or the disk fails. The segments before a failure stay unpacked.
    #[cfg(feature = "zstd")]
    pub fn unpack(&self, id: impl AsRef<str>) -> Result<crate::Packing> {
        self.require_directory("unpacking")?;
        let session = self.base.session(id.as_ref())?;
        wait_while_locked(self.wait, || write::Packer::lock(&session))?.unpack()
    }

    /// Deletes what crashes left of drafts and of half-removed sessions.
    pub fn sweep(&self, dry_run: bool) -> Result<Vec<Removed>> {
        let Some(backend) = &self.base.backend else {
            return write::sweep_base(&self.base, dry_run);
        };
        let (path, bytes) = (self.base.path.join("unfinished writes"), backend.sweep(dry_run)?);
        Ok(Vec::from_iter((bytes > 0).then_some(Removed { path, bytes })))
    }

    /// Deletes what crashes left of one session's drafts, replacements and removals. The session
    /// itself stays. Over many calls, its time does not grow with the base.
    pub fn sweep_session(&self, id: impl AsRef<str>) -> Result<()> {
        let session = self.base.session(id.as_ref())?;
        // On a backend, a removal or a replacement takes all such things along.
        if self.is_directory() { write::sweep_session(&self.base, &session.id) } else { Ok(()) }
    }
}
