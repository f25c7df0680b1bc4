//! What every command works with.

use journal_fs::{Reader, Store};

use crate::failure::Result;
use crate::output::Output;

#[derive(Debug)]
pub struct Context {
    pub store: Store,
    pub json: bool,
    /// Whether a command may send long output through the pager.
    pub may_page: bool,
    pub out: Output,
}

impl Context {
    /// The session that `name` is the id or a unique prefix of. It is only for a command that leaves
    /// the session as it is: one that writes takes the whole id.
    pub fn find(&self, name: &str) -> Result<Reader> {
        Ok(self.store.find(name)?)
    }
}
