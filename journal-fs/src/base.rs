//! The base directory, and what all its sessions share.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use journal_core::SessionId;

use crate::backend::Backend;
use crate::disk::{Disk, NoDisk, if_present};
use crate::error::{Error, IoContext, Result};
use crate::seal::Seal;
use crate::session_dir::SessionDir;

#[derive(Clone, Debug)]
pub(crate) struct Base {
    /// Of a URL, only the scheme is kept, since the rest may hold a password.
    pub path: PathBuf,
    pub disk: Arc<dyn Disk>,
    pub backend: Option<Arc<dyn Backend>>,
    pub seal: Option<Arc<dyn Seal>>,
    pub bytes_read: Arc<AtomicU64>,
    /// How many files its drafts hold open, to sync them later.
    pub owed_files: Arc<AtomicUsize>,
    /// How many more removals may go without a sweep of the whole base.
    pub removals_until_sweep: Arc<AtomicUsize>,
}

/// The scheme of `path`, if that is a URL. One slash after the colon is enough, since many path
/// libraries collapse `//`.
fn url_scheme(path: &Path) -> Option<&str> {
    let first = path.iter().next()?.to_str()?.trim_start().strip_suffix(':')?;
    // A JDBC URL has two schemes, as in `jdbc:postgresql://`.
    let scheme = first.split(':').next()?;
    let is_scheme = scheme.len() > 1
        && scheme.starts_with(|it: char| it.is_ascii_alphabetic())
        && scheme.chars().all(|it| it.is_ascii_alphanumeric() || "+-._".contains(it));
    is_scheme.then_some(scheme)
}

/// Fails if `path` is a URL, which would otherwise become a folder of that name.
pub(crate) fn refuse_url(path: &Path) -> Result<()> {
    url_scheme(path).map_or(Ok(()), |scheme| Err(Error::UnsupportedBase { scheme: scheme.into() }))
}

impl Base {
    pub fn new(path: &Path, disk: Arc<dyn Disk>) -> Self {
        let path = match url_scheme(path) {
            Some(scheme) => format!("{scheme}://").into(),
            // Absolute, so that a change of directory can't move it; and with no trailing slash,
            // which would hide that it is a symlink.
            None => {
                let path = Path::new(".").join(path);
                std::path::absolute(&path).unwrap_or(path).components().collect()
            }
        };
        Self {
            path,
            disk,
            backend: None,
            seal: None,
            bytes_read: Arc::default(),
            owed_files: Arc::default(),
            removals_until_sweep: Arc::default(),
        }
    }

    pub fn on_backend(backend: Arc<dyn Backend>) -> Self {
        let path = PathBuf::from(backend.location());
        Self { path, backend: Some(backend), ..Self::new(Path::new("/"), Arc::new(NoDisk)) }
    }

    /// Fails if the base is a URL that no backend stands behind.
    pub fn check(&self) -> Result<()> {
        if self.backend.is_some() { Ok(()) } else { refuse_url(&self.path) }
    }

    /// The directory of the session `id`, which need not exist.
    pub fn session(&self, id: &str) -> Result<Arc<SessionDir>> {
        self.check()?;
        let id = SessionId::new(id)?;
        Ok(self.session_at(self.path.join(id.as_str()), id))
    }

    pub fn session_at(&self, path: PathBuf, id: SessionId) -> Arc<SessionDir> {
        let Self { disk, backend, seal, bytes_read, .. } = self.clone();
        Arc::new(SessionDir { disk, backend, draft: None, seal, id, path, bytes_read })
    }

    /// Everything in the base, sessions or not.
    pub fn names(&self) -> Result<Vec<String>> {
        refuse_url(&self.path)?;
        Ok(if_present(self.disk.list(&self.path)).context("list", &self.path)?.unwrap_or_default())
    }
}
