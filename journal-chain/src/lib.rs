//! A SHA-256 hash chain over a session journal.
//!
//! Each record carries the hash of the one before, and `HEAD` carries the hash of the newest
//! durable one. So a changed, dropped, added or reordered record shows, with its offset.
//!
//! [`store`] gives a [`Store`] whose new sessions are chained, and [`verify`] walks a chain.
//!
//! The chain has no key: whoever can rewrite the whole directory can recompute it. To prove history
//! against such a person, keep the [`Head`] somewhere else and use [`verify_against`].
//!
//! ```
//! use journal_chain::{Options, Verdict, verify};
//!
//! # let base = tempfile::tempdir()?;
//! let journal = journal_chain::store(&base).open("run-42", Options::default())?;
//! journal.append(r#"{"note": "sealed"}"#)?;
//!
//! let Verdict::Ok(head) = verify(&journal)? else { unreachable!() };
//! assert_eq!(head.offset, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod canonical;
mod seal;
mod verify;

pub use canonical::canonical;
pub use journal_core::{self, AgentEvent, Digest, Head};
pub use journal_fs::{self, Error, Journal, Options, Reader, Store};
pub use seal::{ChainSeal, running_hash, store};
pub use verify::{Verdict, verify, verify_against};
