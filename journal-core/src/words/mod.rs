//! How a stored format tells a redaction which words are its own.
//!
//! A general pattern, such as "any long word", also matches keys like `schema_version` and names like
//! `turn_completed`. A copy without those could not be read. So each format lists its words by their
//! [`Role`], in the crate that defines the format, and `journal-redact` puts the lists together.
//!
//! A listed word is kept only where its role says that it stands. So a secret can't pass for one by
//! being a `type` or a key, and a user's text is never kept for having such a word in it.
//!
//! Most formats need only [`Lists`]. One that needs code implements [`Words`].
//!
//! ```
//! use journal_core::words::{Lists, Role};
//!
//! // A harness that appends {"type": "budget_raised", "payload": {"new_limit": 5}}.
//! let words: Lists = vec![(Role::Name, "budget_raised"), (Role::PayloadKey, "new_limit")];
//! ```

mod format;
mod records;
mod role;

pub use format::{Lists, SectionText, Words, is_base64, may_be_ciphertext};
pub use records::of_records;
pub use role::Role;
