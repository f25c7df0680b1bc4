//! Checkpoints for a session journal: get back to work in the time of the tail.
//!
//! A checkpoint is a record that points at a snapshot of some [`Fold`]'s state. It is written only
//! between turns, and after its snapshot is durable. **A restore equals the full fold**, whichever
//! checkpoint it starts from; [`law::check`] tests that for a fold of yours.
//!
//! This crate re-exports the ones below it, so it is the only dependency that a harness needs.
//!
//! ```
//! use journal_checkpoint::journal_core::serde_json::json;
//! use journal_checkpoint::{AgentEvent, Options, Projection, Reason, Store, folds::Summary};
//!
//! # let base = tempfile::tempdir()?;
//! // `journal_checkpoint::store` makes a store of chained journals; this one is plain.
//! let journal = Store::new(&base).open("run-42", Options::default())?;
//! let mut view = Projection::resume(&journal, Summary)?;
//!
//! journal.append(AgentEvent::turn_started("t1", "Fix the failing test"))?;
//! journal.append(AgentEvent::turn_completed("t1", json!({"output_tokens": 7})))?;
//! view.checkpoint(Reason::Manual)?;
//!
//! let restored = journal_checkpoint::restore(&journal, &Summary)?;
//! assert_eq!(restored.state.usage["output_tokens"], 7.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod copy;
mod due;
mod error;
pub mod folds;
mod foreign;
mod gc;
mod interrupted;
pub mod law;
mod open_work;
mod projection;
mod restore;
mod search;
mod snapshot;
mod waiting;
mod write;

pub use copy::*;
pub use due::{Due, is_due};
pub use error::{Error, Result};
pub use foreign::{EXTERNAL, Recalled, checkpoint_external, newest_fold, recall};
pub use gc::{gc, gc_dry_run};
pub use interrupted::{
    Interrupted, OpenApproval, OpenCall, OpenReserve, OpenTurn, close_interrupted, interrupted,
};
pub use projection::Projection;
pub use restore::{
    Restored, Start, fold_all, fold_to, replay, restore, restore_checkpoint, resume,
};
pub use search::Skipped;
pub use write::{check_tip, checkpoint, checkpoint_tip_only};

#[cfg(feature = "chain")]
pub use journal_chain::{self, store};
pub use journal_core::{
    self, AgentEvent, Body, Checkpoint, Event, Fold, LoadError, Offset, OnBranch, Reason, Record,
};
pub use journal_fs::{self, Journal, Options, Reader, Store};
