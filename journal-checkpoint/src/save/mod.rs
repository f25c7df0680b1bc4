//! Writing checkpoints, deciding when one is due, and collecting the snapshots that aren't needed.
//!
//! The `engine` does the work, with a `progress` for each fold, and ends in `commit`. A `Projection`
//! runs it for one fold, and a `Checkpointer` for many.

mod checkpointer;
mod commit;
mod due;
mod engine;
mod gc;
mod progress;
mod projection;

pub use checkpointer::{Checkpointer, Content, checkpoint, checkpoint_tip_only};
pub use due::Due;
pub use gc::{gc, gc_dry_run};
pub use projection::{DynProjection, Projection};

pub(crate) use checkpointer::save_after_undo;
