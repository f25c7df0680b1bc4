//! The rules for turns, calls, approvals and reserves: which are open, which record closes which, and
//! how to end them after an interruption.
//!
//! Show an [`OpenWork`] each live record in order, and ask it what is open.
//!
//! ```
//! use journal_core::{Record, turns::OpenWork};
//!
//! let mut open = OpenWork::default();
//! for line in [
//!     r#"{"id":1,"family":"loop","type":"turn_started","turn_id":"t1"}"#,
//!     r#"{"id":2,"family":"loop","type":"turn_completed","turn_id":"t1","payload":{"final":false}}"#,
//! ] {
//!     let record = Record::parse(line)?;
//!     open.observe(&record, &record.body());
//! }
//! // Only a round of tool calls has ended.
//! assert_eq!(open.open_turns("main")[0].offset, 1);
//! # Ok::<(), journal_core::RecordError>(())
//! ```

mod closing;
mod decision;
mod entry;
mod events;
mod interrupted;
mod open_work;
mod pairing;

pub use closing::Keep;
pub use decision::Decision;
pub use entry::Mark;
pub use interrupted::{Interrupted, NoResult, OpenApproval, OpenCall, OpenReserve, OpenTurn};
pub use open_work::OpenWork;
pub use pairing::Relation;

pub(crate) use decision::{ALLOWING, DENYING};
