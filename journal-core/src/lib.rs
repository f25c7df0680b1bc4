//! The vocabulary of a session journal. This crate does no I/O.
//!
//! - An [`Event`] is a JSON object that has passed every check an append makes. Build one from
//!   JSON text, from any serde value, or with the typed constructors of [`AgentEvent`].
//! - A [`Record`] is a stored event. It keeps its line and parses its payload on demand.
//! - A [`Fold`] turns the records of one branch into your state.
//! - [`Json`] and [`JsonBuf`] are JSON values kept as text, so that nothing is rounded or reordered.
//! - A [`BlobRef`] stands in an event for a file of the session, such as a picture.
//! - [`Interrupted`] lists the turns, calls, approvals and reserves that are open.
//! - A [`UsageLedger`] counts the [`Tokens`] that records report, each once.
//! - An [`ErrorClass`] tells a program what to do about an error from any of our crates.
//!
//! No input makes anything here panic, and no error quotes a value from the input.
//!
//! ```
//! use journal_core::{Body, Record};
//!
//! let line = r#"{"id":1,"family":"loop","type":"turn_started","payload":{"prompt":"Hi"}}"#;
//! let record = Record::parse(line)?;
//! assert!(record.is_conversational("main"));
//! let Body::TurnStarted { prompt: Some(prompt) } = record.body() else { unreachable!() };
//! assert_eq!(prompt.as_str().as_deref(), Some("Hi"));
//! # Ok::<(), journal_core::RecordError>(())
//! ```

mod agent;
mod blob;
mod body;
mod checkpoint;
mod digest;
mod error;
mod event;
mod fold;
pub mod json;
mod offset;
mod path;
mod picture;
mod pointer_event;
mod progress;
mod record;
mod rewind;
mod session;
mod tag;
mod time;
pub mod turns;
mod usage;
pub mod words;

pub use agent::{AgentEvent, now_micros};
pub use blob::{BlobLedger, BlobRef};
pub use body::Body;
pub use checkpoint::{Checkpoint, CheckpointFault, FoldId, Reason, Snapshot, SnapshotRef};
pub use digest::{Digest, Head, InvalidHead};
pub use error::{Classify, ErrorClass, ErrorKind};
pub use event::{Event, EventError, IntoEvent, Stamp};
pub use fold::{Fold, LoadError, OnBranch};
pub use json::{Json, JsonBuf};
pub use offset::Offset;
pub use path::{PathWalk, records_for};
pub use picture::{is_picture, picture_len};
pub use progress::Progress;
pub use record::{Line, Record, RecordError, SOURCE_LINE, tip};
pub use rewind::Target;
pub use serde_json;
pub use session::{InvalidSessionId, SessionId};
pub use time::Period;
pub use turns::{Decision, Interrupted, Keep, OpenApproval, OpenCall, OpenReserve, OpenTurn};
pub use usage::{Tokens, UsageLedger, UsageReport};

/// The schema version that records get unless the journal or the event has its own.
pub const SCHEMA_VERSION: &str = "1.2.0";

/// The branch of a record that names none.
pub const MAIN_BRANCH: &str = "main";

/// The most bytes in a stored line, not counting its newline.
pub const MAX_RECORD_BYTES: usize = 64 << 20;

/// The deepest nesting in a record, where the record itself is level 1.
pub const MAX_RECORD_DEPTH: usize = 127;
