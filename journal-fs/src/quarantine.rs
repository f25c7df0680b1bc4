//! Moving a damaged session out of the way, so that its name can be used again.

use std::io;

use journal_core::SessionId;

use crate::error::{IoContext, Result};
use crate::lock::Lock;
use crate::session_dir::Permissions;
use crate::store::Store;

const SUFFIX: &str = ".damaged";

/// The names that [`Store::quarantine`] tries for the session `id`, in order: `ID.damaged`,
/// `ID.damaged.2` and so on.
pub fn quarantine_names(id: &SessionId) -> impl Iterator<Item = SessionId> {
    (1_u64..).map_while(move |number| match number {
        1 => format!("{id}{SUFFIX}").parse().ok(),
        _ => format!("{id}{SUFFIX}.{number}").parse().ok(),
    })
}

/// The name that a session had before, if `id` is one that [`Store::quarantine`] gives.
pub fn quarantined_from(id: &SessionId) -> Option<&str> {
    let (before, after) = id.as_str().rsplit_once(SUFFIX)?;
    let is_number = after.strip_prefix('.').is_some_and(|it| it.parse::<u64>().is_ok());
    (after.is_empty() || is_number).then_some(before)
}

impl Store {
    /// Renames a session to the first free one of its [`quarantine_names`], and returns that name.
    /// Nothing in the session changes. A crash may undo the rename, until the next session has been
    /// created in this store.
    ///
    /// # Errors
    ///
    /// `journal_locked` while the session is being written, and `session_not_found`.
    pub fn quarantine(&self, id: impl AsRef<str>) -> Result<SessionId> {
        self.require_directory("a quarantine")?;
        let session = self.reader(id)?.session;
        session.require()?;
        let _lock = Lock::acquire(&session, Permissions::OWNER, false)?;
        for name in quarantine_names(&session.id) {
            match session.disk.rename_new(&session.path, &self.session_dir(&name)?) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                renamed => return renamed.context("rename", &session.path).map(|()| name),
            }
        }
        Err(io::Error::from(io::ErrorKind::InvalidFilename)).context("rename", &session.path)
    }
}
