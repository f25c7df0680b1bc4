//! What every command works with.

use journal_fs::Store;

use crate::output::Output;

#[derive(Debug)]
pub struct Context {
    pub store: Store,
    pub json: bool,
    pub out: Output,
}
