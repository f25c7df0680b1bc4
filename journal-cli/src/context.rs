//! What every command works with.

use journal_adapters::Error;
use journal_fs::{Reader, Store};

use crate::failure::{Failure, Result};
use crate::output::Output;

#[derive(Debug)]
pub struct Context {
    pub store: Store,
    /// What a command that is printed for the user must end in, to work on the same store.
    pub store_flag: String,
    pub json: bool,
    /// Whether a command may send long output through the pager.
    pub may_page: bool,
    pub out: Output,
}

impl Context {
    /// The session that `name` is the id, the framework's id or a unique prefix of. It is only for a command
    /// that leaves the session as it is: one that writes takes the whole id.
    pub fn find(&self, name: &str) -> Result<Reader> {
        journal_adapters::find(&self.store, name).map_err(|error| match error {
            Error::Journal(error @ journal_fs::Error::InvalidSessionId(_)) => {
                Failure::from(error).advise("no framework's thread or session has this id either")
            }
            error => error.into(),
        })
    }

    /// Each of `names` as the exact id of the session that it [means](Self::find), for a `Selection`.
    pub fn exact_ids(&self, names: &[String]) -> Result<Vec<String>> {
        names.iter().map(|name| Ok(format!("{}/", self.find(name)?.id()))).collect()
    }
}
