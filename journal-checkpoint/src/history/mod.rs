//! Which records are live, and which a rewind has undone. A fold needs none of this; it is for programs
//! that show, count or copy a history.
//!
//! A branch's *path* is found by walking back from the end, and jumping at each rewind to its target.

mod path;
mod tail;

pub use path::{LivePath, rewind_target};
pub use tail::live_pointers;

pub(crate) use tail::{Tail, run_from};
