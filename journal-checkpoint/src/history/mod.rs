//! Reading the end of a journal, and telling the live records from those that a rewind has undone.
//!
//! A branch's *path* is found by walking back from the end, and jumping at each rewind to its target.
//! `tail` reads the records, and `path` walks.

mod path;
mod tail;

pub use path::LivePath;
pub(crate) use tail::{Tail, run_from};
