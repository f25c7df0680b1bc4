//! Writing checkpoints, deciding when one is due, and collecting the snapshots that aren't needed.
//!
//! A `Projection` writes the checkpoints of a `Fold`, and a `Checkpointer` writes all others. Both
//! end in `commit`.

mod checkpointer;
mod commit;
mod due;
mod gc;
mod index;
mod live_states;
mod projection;
mod request;
mod undo;

pub use checkpointer::{Checkpointer, checkpoint, checkpoint_tip_only};
pub use due::Due;
pub use gc::{gc, gc_dry_run};
pub use projection::Projection;
pub use request::Content;
pub use undo::{rewind, undo_turn};
