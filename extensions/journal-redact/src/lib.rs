//! Copies a session without a secret.
//!
//! - A [`Redaction`] says what must go: the matches of a pattern, or of a function of yours.
//! - [`fork`] makes the copy. It can be resumed, exported and verified as its source can, because the
//!   words that a format needs are left alone, and ids that differed still do.
//! - [`Redacted`] says what was replaced, and where the secret may still be.
//!
//! Each format lists its own [`words`], in the crate that defines it. A redaction knows all of ours, and
//! [`Redaction::keeping`] adds yours.
//!
//! The source is never changed, so it still holds the secret.
//!
//! ```
//! use journal_checkpoint::{AgentEvent, ForkOptions};
//! use journal_redact::Redaction;
//!
//! # let base = tempfile::tempdir()?;
//! let store = journal_checkpoint::store(&base);
//! let journal = store.open("run-42", Default::default())?;
//! journal.append(AgentEvent::turn_started("t1", "Log in with sk-12345"))?;
//!
//! let redaction = Redaction::of_pattern(r"sk-\d+")?;
//! let copy = journal_redact::fork(&store, "run-42", "clean", ForkOptions::default(), redaction)?;
//! assert_eq!(copy.redacted, 1);
//! assert!(store.reader("clean")?.read_all(..)?[0].line().contains("Log in with [REDACTED]"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod aliases;
mod blobs;
mod cuts;
mod edits;
mod error;
mod finder;
mod fork;
mod marks;
mod mask;
mod names;
mod place;
mod records;
mod redaction;
mod redactor;
mod rules;
mod tainted;
mod titles;
mod vocabulary;

pub use error::{Error, Result};
pub use fork::{Redacted, fork};
pub use journal_core::words;
pub use mask::{Masked, mask, mask_bytes};
pub use redaction::Redaction;
pub use rules::{RULES, Rule};
