//! The base directory, and what all its sessions share.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use journal_core::SessionId;

use crate::disk::{Disk, if_present};
use crate::error::{IoContext, Result};
use crate::seal::Seal;
use crate::session_dir::SessionDir;

#[derive(Clone, Debug)]
pub(crate) struct Base {
    pub path: PathBuf,
    pub disk: Arc<dyn Disk>,
    pub seal: Option<Arc<dyn Seal>>,
    pub bytes_read: Arc<AtomicU64>,
    /// How many files its drafts hold open, to sync them later.
    pub owed_files: Arc<AtomicUsize>,
}

impl Base {
    /// The directory of the session `id`, which need not exist.
    pub fn session(&self, id: &str) -> Result<Arc<SessionDir>> {
        let id = SessionId::new(id)?;
        Ok(self.session_at(self.path.join(id.as_str()), id))
    }

    pub fn session_at(&self, path: PathBuf, id: SessionId) -> Arc<SessionDir> {
        let Self { disk, seal, bytes_read, .. } = self.clone();
        Arc::new(SessionDir { disk, seal, id, path, bytes_read, long_line: None })
    }

    /// Everything in the base, sessions or not.
    pub fn names(&self) -> Result<Vec<String>> {
        Ok(if_present(self.disk.list(&self.path)).context("list", &self.path)?.unwrap_or_default())
    }
}
