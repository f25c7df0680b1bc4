//! The session directory: append-only JSONL that survives crashes.
//!
//! - An append is durable when it returns, and concurrent appends share one sync.
//! - A session has one writer, by a kernel lock, and any number of readers, which take no lock and
//!   write nothing.
//! - A torn tail is set aside when a writer opens. Anything worse is reported, never repaired.
//! - Only [`Reader::status`] and reading everything cost more than the journal's tail.
//!
//! | Type | Its part |
//! |---|---|
//! | [`Store`] | A base directory. It opens, finds, lists and removes sessions |
//! | [`Journal`] | A session that is open for writing |
//! | [`Reader`] | A session to read. Each call looks at the disk anew |
//! | [`View`] | The records that a session had at one moment |
//! | [`Follower`] | Each new record, as it is appended |
//! | [`Draft`] | A new session, or a new version of one, that appears whole or not at all |
//! | [`Transaction`] | Writes to a session in a database, which many machines may make without a lock |
//! | [`Blob`] | The content of a file that [`Journal::put_blob`] stored |
//! | [`Skim`], [`Sieve`] | A quick pass over many sessions for the few records that you want: see [`skim_all`] |
//! | [`Cache`] | Something that was worked out from a session's records, and is kept beside them |
//! | [`RawScan`] | Whatever can still be read in a damaged session |
//!
//! The same types work on a database, through the trait in [`backend`].
//!
//! This crate hashes no record. For chained journals, start from `journal_chain::store`.
//!
//! ```
//! use journal_fs::{AgentEvent, Options, Store};
//!
//! # let base = tempfile::tempdir()?;
//! let store = Store::new(&base);
//! let journal = store.open("run-42", Options::default())?;
//! journal.append(AgentEvent::turn_started("t1", "Fix the failing test"))?;
//! journal.append(r#"{"note": "any JSON object is an event"}"#)?;
//!
//! let records = store.reader("run-42")?.read_all(..)?;
//! assert_eq!(records.len(), 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A process that may meet a file size limit (`ulimit -f`) should handle or ignore `SIGXFSZ`. The
//! append then fails with an error; otherwise the kernel ends the process.

pub mod backend;
mod base;
#[cfg(feature = "blobs")]
mod blob;
mod cache;
mod catalog;
mod checker;
mod damage;
// Only the simulator and the tests of faults use this. It is not public API.
#[doc(hidden)]
pub mod disk;
mod error;
mod head;
mod lineage;
mod lock;
mod meta;
mod options;
#[cfg(feature = "zstd")]
mod packed;
mod per_process;
mod position;
mod presence;
mod process;
mod quarantine;
mod read;
mod removed;
mod replacement;
mod seal;
mod segment;
mod session_dir;
mod stop;
mod store;
mod summary;
mod sync;
pub mod threads;
mod trust;
mod write;

#[cfg(feature = "blobs")]
pub use blob::{Blob, BlobError, BlobFault, Erased};
pub use cache::Cache;
pub use catalog::{Dating, IdleFamily, Listed, Selection, Subagents};
pub use checker::LineChecker;
pub use damage::{Damage, Flaw};
pub use disk::{sync_dir, sync_file};
pub use error::{Error, IoCause, Result, RewindFault, UntrustedReason};
pub use journal_core::{
    self, AgentEvent, BlobRef, Digest, ErrorKind, Event, IntoEvent, Offset, Period, Record,
    SessionId,
};
pub use lineage::{Parent, Relation};
pub use meta::Meta;
pub use options::{Access, Chain, Durability, Options};
pub use per_process::PerProcess;
pub use quarantine::{quarantine_names, quarantined_from};
pub use read::{
    Backward, Depth, Finding, Findings, Follower, Overview, RawEntry, RawScan, Reader, Records,
    Sieve, Skim, SnapshotFile, State, Status, View, skim_all,
};
pub use replacement::Replacement;
pub use seal::Seal;
pub use store::{Store, default_base};
pub use summary::{Summaries, Summary, SummaryQuery};
#[cfg(feature = "zstd")]
pub use write::Packing;
pub use write::{
    AppendOptions, Appended, Draft, Journal, Partial, Paused, Pending, Removal, Removed, Sweeper,
    Transaction,
};
