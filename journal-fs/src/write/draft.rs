//! A new session that appears whole or not at all.

use std::io;
use std::ops::Deref;
use std::path::PathBuf;

use super::journal::Journal;
use super::open::open;
use super::registry::Registry;
use super::staging::StagingDir;
use crate::base::Base;
use crate::error::{Error, IoContext, Result};
use crate::options::{Access, Options};
use crate::session_dir::{SessionDir, ensure_dir};
use crate::trust;

/// A new session that nobody else can see yet. Write to it as to a [`Journal`], then
/// [`publish`](Self::publish) it. If it is dropped, or the process dies, the session never existed.
#[derive(Debug)]
pub struct Draft {
    journal: Journal,
    staging: StagingDir,
    target: PathBuf,
}

impl Draft {
    pub(crate) fn start(
        base: &Base,
        registry: &Registry,
        target: &SessionDir,
        options: Options,
    ) -> Result<Self> {
        if options.access == Access::Private {
            trust::vet(&*base.disk, &base.path)?;
        }
        if target.stat(&target.path)?.is_some() {
            return Err(Error::SessionExists { path: target.path.clone() });
        }
        ensure_dir(&*base.disk, &base.path, Some(options.permissions(None)))?;
        let staging = StagingDir::create(base, &target.id)?;
        let session = base.session_at(staging.session_path(), target.id.clone());
        let journal = open(base, registry, &session, &options.create(true))?;
        Ok(Self { journal, staging, target: target.path.clone() })
    }

    /// Closes the journal and gives the session its name. If the name has been taken meanwhile, the
    /// error is `session_exists`. Any clone of the journal is closed too: to go on writing, open the
    /// session under its name.
    pub fn publish(self) -> Result<()> {
        let Self { journal, staging, target } = &self;
        journal.close_all()?;
        let disk = &*journal.session.disk;
        match disk.rename_new(&staging.session_path(), target) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Err(Error::SessionExists { path: target.clone() });
            }
            renamed => renamed.context("create", target)?,
        }
        let base = target.parent().unwrap_or(target);
        disk.sync_dir(base).context("sync", base)
    }
}

impl Deref for Draft {
    type Target = Journal;

    fn deref(&self) -> &Journal {
        &self.journal
    }
}

impl Drop for Draft {
    /// The writer must be gone before its directory is, whatever clones are left.
    fn drop(&mut self) {
        let _ = self.journal.close_all();
    }
}
