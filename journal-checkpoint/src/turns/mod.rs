//! What is open in a journal, and the appends that depend on it.
//!
//! The rules for which record closes which are in `journal-core`. Here they are applied to a journal.
//! Each append looks at what is open and writes in one exclusive step, so the journal settles any race.

mod calls;
mod recover;
mod tracker;
mod undo;

pub use recover::interrupted;
pub use undo::{Rewound, Undo, rewind_events};

pub(crate) use calls::{append_while_open, cancel, decide, start};
pub(crate) use recover::close;
pub(crate) use tracker::Tracker;
pub(crate) use undo::{append_rewind, checked};
