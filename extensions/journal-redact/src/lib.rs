//! Finds secrets in sessions, and takes them out.
//!
//! - The built-in [`RULES`] know what the keys of common providers look like. [`scan`] lists where sessions have
//!   such a key, and [`mask`] takes them out of any text.
//! - A [`Redaction`] says what must go: the matches of those rules, of a pattern, or of a function of yours.
//! - [`redact`] takes that out of a session in place, and a [`Cleanup`] does so for many. [`fork`] makes a copy
//!   instead, and leaves the secret in its source.
//!
//! A redacted session can be resumed, exported and verified as before, because the words that a format needs are
//! left alone, and ids that differed still do. Each format lists its own [`words`], in the crate that defines it.
//! A redaction knows all of ours, and [`Redaction::keeping`] adds yours.
//!
//! ```
//! use journal_checkpoint::AgentEvent;
//! use journal_redact::Redaction;
//!
//! # let base = tempfile::tempdir()?;
//! let store = journal_checkpoint::store(&base);
//! let journal = store.open("run-42", Default::default())?;
//! journal.append(AgentEvent::turn_started("t1", "Log in with pin-12345"))?;
//! journal.close()?;
//!
//! let cleaned = journal_redact::redact(&store, "run-42", Redaction::of_pattern(r"pin-\d+")?)?;
//! assert_eq!(cleaned.redacted, 1);
//! assert!(store.reader("run-42")?.read_all(..)?[0].line().contains("Log in with [REDACTED]"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod aliases;
mod blobs;
mod cleanup;
mod cuts;
mod edits;
mod error;
mod finder;
mod fork;
mod in_place;
mod marks;
mod mask;
mod names;
mod place;
mod records;
mod redaction;
mod redactor;
mod rules;
mod saved_states;
mod scan;
mod tainted;
mod titles;
mod vocabulary;

pub use cleanup::{Cleanup, Report};
pub use error::{Error, Result};
pub use fork::{Redacted, fork};
pub use in_place::{Cleaned, count, redact};
pub use journal_core::words;
pub use mask::{Masked, mask, mask_bytes};
pub use redaction::Redaction;
pub use rules::{RULES, Rule};
pub use scan::{Secret, scan};
