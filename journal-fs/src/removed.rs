//! The names of sessions that were removed on purpose, and are not to be filled again by themselves.
//!
//! In a directory each name is an empty file in the folder `.removed~`, which no session can be called.
//! So noting a name takes no lock, and two programs can't lose each other's notes.

use std::collections::BTreeSet;
use std::path::PathBuf;

use journal_core::SessionId;

use crate::disk::{Open, if_present};
use crate::error::{IoContext, Result};
use crate::session_dir::{Permissions, ensure_dir};
use crate::store::Store;

const FOLDER: &str = ".removed~";

impl Store {
    /// The names that are [noted as removed](Self::set_removed).
    ///
    /// # Errors
    ///
    /// If the notes can't be read.
    pub fn removed_names(&self) -> Result<BTreeSet<SessionId>> {
        if let Some(backend) = self.backend() {
            return Ok(backend.removed_names(None)?.into_iter().collect());
        }
        let folder = self.removed_folder()?;
        let names = if_present(self.root().disk.list(&folder)).context("list", &folder)?;
        Ok(names.iter().flatten().filter_map(|name| name.parse().ok()).collect())
    }

    /// Whether this name is [noted as removed](Self::set_removed).
    ///
    /// # Errors
    ///
    /// If the notes can't be read.
    pub fn is_removed(&self, id: &SessionId) -> Result<bool> {
        if let Some(backend) = self.backend() {
            return Ok(!backend.removed_names(Some(id))?.is_empty());
        }
        let note = self.removed_folder()?.join(id.as_str());
        Ok(if_present(self.root().disk.stat(&note)).context("examine", &note)?.is_some())
    }

    /// Notes durably that the session of this name is not wanted any more, or takes that note back.
    ///
    /// It deletes nothing, and the store still lets anyone create the session. The note is for programs that
    /// fill a store by themselves, from files or from a backup, and that would otherwise bring the session back.
    /// Make the note before you [remove](Self::remove) the session, so that none of them can come in between.
    ///
    /// # Errors
    ///
    /// If the disk or the backend fails.
    pub fn set_removed(&self, id: &SessionId, is_removed: bool) -> Result<()> {
        if let Some(backend) = self.backend() {
            return backend.set_removed(id, is_removed);
        }
        let (disk, folder) = (&*self.root().disk, self.removed_folder()?);
        let note = folder.join(id.as_str());
        if !is_removed {
            // If a crash brings the note back, it only keeps a session out until it is asked for again.
            return if_present(disk.remove_file(&note)).context("remove", &note).map(drop);
        }
        ensure_dir(disk, &folder, Some(Permissions::OWNER))?;
        disk.open(&note, Open::Create(Permissions::OWNER.file)).context("create", &note)?;
        disk.sync_dir(&folder).context("sync", &folder)
    }

    fn removed_folder(&self) -> Result<PathBuf> {
        self.root().check().map(|()| self.base().join(FOLDER))
    }
}
