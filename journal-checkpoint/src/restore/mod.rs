//! From a journal to a state: choose a checkpoint, load its snapshot, and fold the tail.
//!
//! `select` chooses and checks the checkpoint or savepoint, and `replay` folds. Together they are the
//! whole engine. `typed` runs it for a `Fold`, and `by_name` for a caller who has only a fold's name.

mod by_name;
mod replay;
mod select;
mod typed;

pub use by_name::{ExternalTail, NamedState, Query, close_and_resume_by_name, restore_by_name};
pub use replay::Restored;
pub use select::{Skipped, Start};
pub use typed::{fold_all, fold_to, restore, restore_checkpoint, resume, resume_dyn};

pub(crate) use replay::Replay;
pub(crate) use select::{Seed, Selector};
