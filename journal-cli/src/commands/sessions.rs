//! Finding and opening the sessions that a command was given.

use journal_fs::{Error, Journal, Options, Reader, Store};

use crate::context::Context;
use crate::failure::Result;

/// The sessions that were named by their whole ids, each of which must exist, or else all of them.
pub fn readers(named: &[String], store: &Store) -> Result<Vec<Reader>> {
    if named.is_empty() {
        return store.sessions()?.iter().map(|id| Ok(store.reader(id)?)).collect();
    }
    let existing = |id: &String| match store.reader(id)? {
        reader if reader.exists().unwrap_or(true) => Ok(reader),
        reader => Err(Error::SessionNotFound { path: reader.dir().to_owned() }.into()),
    };
    named.iter().map(existing).collect()
}

/// For every command that writes to a session that exists.
#[derive(Debug, clap::Args)]
pub struct LockArgs {
    /// Go on without the lock on a file system that has none
    #[arg(long)]
    waive_lock: bool,
}

impl LockArgs {
    pub fn options(&self) -> Options {
        Options::default().waive_lock(self.waive_lock)
    }

    /// Opens a session that must exist.
    pub fn open(&self, session: &str, context: &Context) -> Result<Journal> {
        Ok(context.store.open(session, self.options().create(false))?)
    }
}
