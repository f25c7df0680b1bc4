//! What is open in a journal, and the appends that depend on it: ending it after a crash, deciding an
//! approval, and undoing.
//!
//! The rules for which record closes which are in `journal-core`. Here they are applied to a journal.

mod recover;
mod tracker;
mod undo;

pub use recover::{close_interrupted, close_interrupted_keeping, decide, interrupted};
pub use undo::{Rewound, rewind_events};

pub(crate) use recover::{append_decision, close};
pub(crate) use tracker::Tracker;
pub(crate) use undo::{Back, append_rewind};
