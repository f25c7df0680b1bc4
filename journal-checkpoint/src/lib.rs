//! A session journal for an agent harness, with checkpoints: get back to work in the time of the
//! tail. This crate's root has all that a harness needs, so it is the only dependency to add.
//!
//! # The way in
//!
//! 1. [`store`] gives the [`Store`] of sessions in a directory. Its new sessions are hash-chained.
//!    (`Store::new` is for programs that do without the `chain` feature, and can't open those.)
//! 2. [`Store::open`] gives a [`Journal`], to which you append each [`AgentEvent`].
//! 3. [`Projection::resume`] gets the state of a [`Fold`] back: one of [`folds`], or your own.
//! 4. [`Projection::close_interrupted`] ends the turns and calls that a crash left open.
//! 5. [`Projection::save_if_due`], after each step, keeps the next resume short.
//!
#![cfg_attr(feature = "chain", doc = "```")]
#![cfg_attr(not(feature = "chain"), doc = "```ignore")]
//! use journal_checkpoint::folds::Summary;
//! use journal_checkpoint::{AgentEvent, Due, Keep, Options, Projection, json};
//!
//! # let base = tempfile::tempdir()?;
//! let journal = journal_checkpoint::store(&base).open("run-42", Options::default())?;
//! let mut summary = Projection::resume(&journal, Summary)?;
//! summary.close_interrupted(&Keep::Waiting)?;
//!
//! journal.append(AgentEvent::turn_started("t1", "Fix the failing test"))?;
//! journal.append(AgentEvent::turn_completed("t1", json!({"output_tokens": 7})))?;
//! if let Due::Skipped(why) = summary.save_if_due()? {
//!     eprintln!("the state was not saved: {why}");
//! }
//!
//! assert_eq!(summary.state().usage["output_tokens"], 7.0);
//! assert_eq!(journal_checkpoint::verify(&journal)?.head.offset, 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A checkpoint is a record that points at a durable snapshot of a fold's state, between turns. A
//! savepoint is the same anywhere else. **A restore equals the full fold**, whichever one it starts
//! from and whatever was undone; [`law::check`] tests that for a fold of yours.
//!
//! # The rest
//!
//! | To | Use |
//! |---|---|
//! | Get a state without writing to the session | [`resume`], with a [`Reader`] |
//! | Decide an approval, start a call, cancel a turn, or undo and redo | [`Turns`] |
//! | Tell live records from undone ones, or put a rewind in a batch of your own | [`history`], [`rewind_events`] |
//! | Test or audit checkpoints | [`restore`], [`restore_checkpoint`], [`fold_all`], [`fold_to`] |
//! | Checkpoint a state that you fold yourself | [`checkpoint`] |
//! | Work with folds by name and states as JSON, as another language must | [`Checkpointer`], [`restore_by_name`] |
//! | Check a session, or prove that a whole store is unchanged | [`verify`], [`audit`] |
//! | Copy a session, or tidy one | [`fork`], [`salvage`], [`gc`] |

mod copy;
mod error;
pub mod folds;
pub mod history;
pub mod law;
mod restore;
mod save;
mod snapshot;
mod steps;
mod turns;
mod verify;
mod words;

pub use copy::{
    EventLines, Fork, ForkOptions, Forked, Restamper, Salvaged, Span, Unreadable, fork, salvage,
};
pub use error::{Error, Result, SnapshotFault};
pub use history::LivePath;
pub use restore::{
    ExternalTail, NamedState, Query, Restored, Skipped, Start, close_and_resume_by_name, fold_all,
    fold_to, restore, restore_by_name, restore_checkpoint, resume, resume_dyn,
};
pub use save::{
    Checkpointer, Content, Due, DynProjection, Projection, checkpoint, checkpoint_tip_only, gc,
    gc_dry_run,
};
pub use steps::{Turns, close_interrupted, close_interrupted_keeping, decide, rewind, undo_turn};
pub use turns::{Rewound, Undo, interrupted, rewind_events};
pub use verify::{CorruptSnapshot, Snapshots, check_snapshots};
#[cfg(feature = "chain")]
pub use verify::{Verified, audit, verify, verify_against};
pub use words::words;

#[cfg(feature = "chain")]
pub use journal_chain::store;
pub use journal_core::{
    AgentEvent, BlobRef, Body, Checkpoint, Decision, Digest, ErrorKind, Event, EventError, Fold,
    FoldId, Head, Interrupted, IntoEvent, Json, JsonBuf, Keep, LoadError, MAIN_BRANCH, Offset,
    OnBranch, OpenApproval, OpenCall, OpenReserve, OpenTurn, Reason, Record, SessionId, Snapshot,
    SnapshotRef, Target, Tokens,
};
pub use journal_fs::{
    Access, AppendOptions, Appended, Blob, BlobError, Chain, Damage, Depth, Draft, Durability,
    Erased, Error as JournalError, Follower, Journal, Meta, Options, Overview, Parent, Partial,
    Pending, Reader, Records, Relation, Removal, Removed, RewindFault, State, Status, Store, View,
    default_base,
};
pub use serde_json::{self, json};

// The crates below this one, for the few types that a harness does not need.
#[cfg(feature = "chain")]
pub use journal_chain;
pub use {journal_core, journal_fs};

/// Runs the code in the pages of the manual.
#[cfg(all(doctest, feature = "chain"))]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/harness.md")]
struct Manual;
