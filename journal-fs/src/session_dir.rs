//! One session's directory: its paths, and the ways to create things in it durably.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use journal_core::json::validate;
use journal_core::{JsonBuf, MAX_RECORD_DEPTH, Offset, SessionId};

use crate::backend::{Backend, Incarnation, Object, Stored, Which};
use crate::damage::{Damage, Flaw};
use crate::disk::{Disk, DiskFile, Kind, Open, Stat, if_present, is_not_regular};
use crate::error::{Error, Result};
use crate::error::{IoContext, io_error};
use crate::seal::Seal;

pub(crate) const META: &str = "meta.json";
/// Ends the name of a file that only saves work, and may be deleted at any time.
pub(crate) const CACHE_SUFFIX: &str = ".cache";
pub(crate) const HEAD: &str = "HEAD";
pub(crate) const HOLDER: &str = "writer.lock";
pub(crate) const FLOCK: &str = "writer.flock";
pub(crate) const SEGMENTS: &str = "journal";
pub(crate) const SNAPSHOTS: &str = "snapshots";
pub(crate) const BLOBS: &str = "blobs";
pub(crate) const TORN: &str = "torn";
const PACKED_SUFFIX: &str = ".zst";
const TEMPORARY_SUFFIX: &str = ".tmp";

/// The most bytes in `meta.json` or `HEAD`.
pub(crate) const MAX_SIDECAR_BYTES: usize = 1 << 20;

/// The highest number that a segment's six digits can hold.
pub(crate) const LAST_SEGMENT: u32 = 999_999;

/// The modes that new things get, before the umask.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Permissions {
    pub dir: u32,
    pub file: u32,
}

impl Permissions {
    pub const OWNER: Self = Self { dir: 0o700, file: 0o600 };
    pub const SHARED: Self = Self { dir: 0o777, file: 0o666 };
}

/// What reading a whole file found.
pub(crate) enum Contents {
    Bytes(Vec<u8>),
    Missing,
    NotRegular,
    TooLarge,
}

#[derive(Clone, Debug)]
pub(crate) struct SessionDir {
    pub disk: Arc<dyn Disk>,
    /// For a session that is not in a directory. Its `path` then only names it, and its disk refuses all I/O.
    pub backend: Option<Arc<dyn Backend>>,
    /// On a backend, a draft has no name yet.
    pub draft: Option<Incarnation>,
    pub seal: Option<Arc<dyn Seal>>,
    pub id: SessionId,
    pub path: PathBuf,
    pub bytes_read: Arc<AtomicU64>,
}

impl SessionDir {
    pub fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// What its backend knows it by.
    pub fn which(&self) -> Which<'_> {
        self.draft.map_or(Which::Name(&self.id), Which::Incarnation)
    }

    /// What its backend has about it, if it exists there.
    pub fn stored(&self) -> Result<Option<Stored>> {
        let Some(backend) = &self.backend else { return Ok(None) };
        Ok(backend.read(self.which(), None)?.map(|page| page.session))
    }

    /// The snapshots and blobs that its backend has, or only the one at the path `name`.
    pub fn objects(&self, name: Option<&str>) -> Result<Vec<Object>> {
        self.backend.as_ref().map_or(Ok(Vec::new()), |backend| backend.objects(self.which(), name))
    }

    pub fn segment(&self, number: u32) -> PathBuf {
        if self.backend.is_some() {
            return self.join("records");
        }
        self.path.join(format!("{SEGMENTS}/{number:06}.jsonl"))
    }

    /// `path` or, if that is the plain name of a segment that is packed, its packed file.
    pub fn file_of(&self, path: PathBuf) -> PathBuf {
        let packed = packed_path(path.clone());
        let is_segment = path.extension().is_some_and(|extension| extension == "jsonl");
        if is_segment && self.disk.stat(&path).is_err() && self.disk.stat(&packed).is_ok() {
            packed
        } else {
            path
        }
    }

    pub fn damage(&self, offset: Offset, file: PathBuf, flaw: Flaw) -> Damage {
        let file = self.file_of(file);
        Damage { session: self.id.clone(), offset: offset.max(Offset::FIRST), file, flaw }
    }

    pub fn stat(&self, path: &Path) -> Result<Option<Stat>> {
        if_present(self.disk.stat(path)).context("examine", path)
    }

    pub fn not_found(&self) -> Error {
        Error::SessionNotFound { path: self.path.clone() }
    }

    /// Where the session really is, if its name in the base is a symbolic link.
    pub fn link_target(&self) -> Result<Option<PathBuf>> {
        if self.backend.is_some()
            || self.stat(&self.path)?.is_none_or(|stat| stat.kind != Kind::Symlink)
        {
            return Ok(None);
        }
        if_present(self.disk.resolve(&self.path)).context("examine", &self.path)
    }

    /// The names in the session's directory.
    pub fn names(&self) -> Result<Vec<String>> {
        Ok(if_present(self.disk.list(&self.path)).context("list", &self.path)?.unwrap_or_default())
    }

    /// Whether one of the session's folders is there. A link in its place could lead out of the
    /// session, so that is damage.
    pub fn has_dir(&self, name: &str) -> Result<bool> {
        let path = self.join(name);
        match self.stat(&path)? {
            Some(stat) if stat.kind != Kind::Dir => {
                Err(self.damage(Offset::FIRST, path, Flaw::NotRegular).into())
            }
            stat => Ok(stat.is_some()),
        }
    }

    /// The names in one of the session's folders.
    pub fn list(&self, name: &str) -> Result<Vec<String>> {
        if self.backend.is_some() {
            let within = |object: Object| {
                Some(object.name.strip_prefix(name)?.strip_prefix('/')?.to_owned())
            };
            return Ok(self.objects(None)?.into_iter().filter_map(within).collect());
        }
        let path = self.join(name);
        let names = if self.has_dir(name)? { if_present(self.disk.list(&path)) } else { Ok(None) };
        Ok(names.context("list", &path)?.unwrap_or_default())
    }

    /// The numbers of the segments, in order.
    pub fn segment_numbers(&self) -> Result<Vec<u32>> {
        let names = self.list(SEGMENTS)?;
        let mut numbers: Vec<u32> = names.iter().filter_map(|name| segment_number(name)).collect();
        numbers.sort_unstable();
        numbers.dedup();
        Ok(numbers)
    }

    /// Reads until `buffer` is full or the file ends, and counts the bytes.
    pub fn fill(
        &self,
        file: &(dyn DiskFile + 'static),
        buffer: &mut [u8],
        at: u64,
    ) -> io::Result<usize> {
        let count = file.fill(buffer, at)?;
        self.bytes_read.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }

    /// Reads a whole file, having checked its kind and size.
    pub fn read(&self, path: &Path, max_bytes: usize) -> Result<Contents> {
        let file = match if_present(self.disk.open(path, Open::Read)) {
            Ok(Some(file)) => file,
            Ok(None) => return Ok(Contents::Missing),
            Err(error) if is_not_regular(&error) => return Ok(Contents::NotRegular),
            Err(error) => return Err(io_error("open", path, error)),
        };
        let len = file.stat().context("examine", path)?.len;
        if len > max_bytes as u64 {
            return Ok(Contents::TooLarge);
        }
        let mut bytes = vec![0; len as usize];
        let count = self.fill(&*file, &mut bytes, 0).context("read", path)?;
        bytes.truncate(count);
        Ok(Contents::Bytes(bytes))
    }

    /// The JSON object in `meta.json` or `HEAD`, if it holds one. An editor may have put a
    /// byte-order mark in front.
    pub fn sidecar(&self, name: &str) -> Result<Option<JsonBuf>> {
        let path = self.join(name);
        Ok(match self.read(&path, MAX_SIDECAR_BYTES)? {
            Contents::Bytes(bytes) => str::from_utf8(&bytes)
                .ok()
                .map(|text| text.strip_prefix('\u{feff}').unwrap_or(text))
                .and_then(|text| validate(text, MAX_RECORD_DEPTH).ok())
                .map(JsonBuf::from),
            Contents::Missing | Contents::TooLarge => None,
            Contents::NotRegular => {
                return Err(self.damage(Offset::FIRST, path, Flaw::NotRegular).into());
            }
        })
    }

    /// Creates one of the session's folders if need be, and makes its entry durable.
    #[track_caller]
    pub fn ensure_subdir(&self, name: &str, permissions: Permissions) -> Result<PathBuf> {
        self.has_dir(name)?;
        let path = self.join(name);
        ensure_dir(&*self.disk, &path, Some(permissions))?;
        Ok(path)
    }

    /// Creates an empty file beside `path`, under a temporary name.
    pub fn temporary(&self, path: &Path, permissions: Permissions) -> Result<Temporary<'_>> {
        let mut attempt = 0_u32;
        loop {
            let mut name = path.as_os_str().to_owned();
            name.push(format!(".{attempt}{TEMPORARY_SUFFIX}"));
            match self.disk.open(name.as_ref(), Open::CreateNew(permissions.file)) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
                opened => {
                    let file = opened.context("write", path)?;
                    return Ok(Temporary {
                        session: self,
                        path: name.into(),
                        file,
                        renamed: false,
                    });
                }
            }
        }
    }

    /// Creates a file beside `path`, under a temporary name, and has `fill` write it.
    pub fn write_beside(
        &self,
        path: &Path,
        permissions: Permissions,
        fill: impl FnOnce(&(dyn DiskFile + 'static)) -> io::Result<()>,
    ) -> Result<Temporary<'_>> {
        let temporary = self.temporary(path, permissions)?;
        fill(&*temporary.file).context("write", path)?;
        Ok(temporary)
    }

    /// Replaces `path` with `bytes`, whole and durably.
    pub fn replace(&self, path: &Path, bytes: &[u8], permissions: Permissions) -> Result<()> {
        let write =
            |file: &(dyn DiskFile + 'static)| file.put(bytes, 0).map_err(|(error, _)| error);
        self.write_beside(path, permissions, write)?.replace_durably(path)
    }
}

/// A file that is being written under a temporary name. Dropping it deletes it.
pub(crate) struct Temporary<'a> {
    session: &'a SessionDir,
    path: PathBuf,
    pub file: Box<dyn DiskFile>,
    renamed: bool,
}

impl Temporary<'_> {
    /// Opens it a second time, to be read back.
    #[cfg(feature = "zstd")]
    pub fn reopen(&self) -> Result<Box<dyn DiskFile>> {
        self.session.disk.open(&self.path, Open::Read).context("open", &self.path)
    }

    /// Renames it over `target`.
    pub fn replace(mut self, target: &Path) -> Result<()> {
        self.session.disk.rename(&self.path, target).context("write", target)?;
        self.renamed = true;
        Ok(())
    }

    /// Renames it over `target`, and makes its bytes and that name durable.
    pub fn replace_durably(self, target: &Path) -> Result<()> {
        let session = self.session;
        // The bytes must be durable before the name is, or a crash could leave the name on nothing.
        self.file.sync().context("write", target)?;
        self.replace(target)?;
        let parent = target.parent().unwrap_or(&session.path);
        session.disk.sync_dir(parent).context("sync", parent)
    }
}

impl Drop for Temporary<'_> {
    fn drop(&mut self) {
        if !self.renamed {
            // If this fails, a sweep takes the file.
            let _ = self.session.disk.remove_file(&self.path);
        }
    }
}

/// The path of the packed form of the segment at `plain`.
pub(crate) fn packed_path(plain: PathBuf) -> PathBuf {
    let mut path = plain.into_os_string();
    path.push(PACKED_SUFFIX);
    path.into()
}

/// The number of the segment that has this file name, plain or packed.
pub(crate) fn segment_number(name: &str) -> Option<u32> {
    let digits = name.strip_suffix(PACKED_SUFFIX).unwrap_or(name).strip_suffix(".jsonl")?;
    let is_number = digits.len() == 6 && digits.bytes().all(|byte| byte.is_ascii_digit());
    is_number.then(|| digits.parse().ok())?
}

/// If `name` is one of our temporary files, the file that it was to replace.
pub(crate) fn replaced_by(name: &str) -> Option<&str> {
    let (target, attempt) = name.strip_suffix(TEMPORARY_SUFFIX)?.rsplit_once('.')?;
    attempt.parse::<u32>().is_ok().then_some(target)
}

/// Makes the entry of the directory `path` durable. Given `create`, it first creates the directory
/// and its parents if need be.
///
/// The parent is synced even if `path` was there, since whoever made it may have died first. By the
/// same rule, nothing is created in a directory before that directory's own entry is durable.
#[track_caller]
pub(crate) fn ensure_dir(disk: &dyn Disk, path: &Path, create: Option<Permissions>) -> Result<()> {
    let Some(parent) = path.parent() else { return Ok(()) };
    let existed = if_present(disk.stat(path)).context("examine", path)?.is_some();
    if !existed && let Some(permissions) = create {
        ensure_dir(disk, parent, create)?;
        match disk.create_dir(path, permissions.dir) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            created => created.context("create", path)?,
        }
    }
    match disk.sync_dir(parent) {
        // No writer of ours can have made this entry in a parent that it can't read or write.
        Err(error) if existed && is_out_of_reach(&error) => Ok(()),
        synced => synced.context("sync", parent),
    }
}

fn is_out_of_reach(error: &io::Error) -> bool {
    use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem)
}
