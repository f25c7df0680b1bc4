//! Writing to a session on a backend without its lock.

use std::ops::Deref;
use std::sync::Arc;

use super::backend_start::start_transaction;
use super::journal::Journal;
use crate::error::{Error, IoContext, Result};
use crate::options::Options;
use crate::read::View;
use crate::session_dir::SessionDir;

/// Appends, snapshots and blobs that are stored all together or not at all, by a writer that takes no lock.
/// [`Store::begin`](crate::Store::begin) makes one.
///
/// Write to it as to a [`Journal`], and then [`commit`](Self::commit) it. If it is dropped, nothing was stored.
/// Until the commit, `sync` does nothing, and a check such as `status` sees only what was stored before.
///
/// Someone else may replace or remove the session at any moment. A read of its records, or a write to the draft
/// of your own replacement, is then `session_replaced` or `session_not_found`, and its blobs are missing.
/// Nothing was stored in that case either, so begin again.
#[derive(Debug)]
#[must_use = "nothing is stored until it is committed"]
pub struct Transaction(Journal);

impl Transaction {
    pub(crate) fn begin(
        session: &Arc<SessionDir>,
        known: Option<&View>,
        options: &Options,
    ) -> Result<Self> {
        let backend = session.backend.as_ref();
        let backend = backend
            .ok_or(Error::InvalidOption("a directory has no transactions; open the session"))?;
        session.disk.start_background().context("start threads for", &session.path)?;
        start_transaction(session, backend, known, options).map(Self)
    }

    /// Stores all that has been written, durably. Afterwards [`latest`](Journal::latest) is the session as
    /// it was then. Even with nothing written, it confirms that the session is as the transaction found it.
    ///
    /// # Errors
    ///
    /// `journal_locked`, with nothing stored, if someone has the session's lock or has changed the session
    /// meanwhile. Then read what is new, and begin again. After any other error, it may have been stored.
    pub fn commit(&self) -> Result<()> {
        let committed = self.0.writer()?.sync(); // on a backend
        match committed {
            Err(Error::Poisoned(cause)) => match *cause {
                // A replacement that was made from this transaction has ended it.
                Error::Replaced { .. } => Ok(()),
                lost @ (Error::Locked { .. } | Error::Overtaken(_)) => Err(lost),
                cause => Err(Error::Poisoned(Box::new(cause))),
            },
            result => result,
        }
    }
}

impl Deref for Transaction {
    type Target = Journal;

    fn deref(&self) -> &Journal {
        &self.0
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        self.0.abandon();
    }
}
