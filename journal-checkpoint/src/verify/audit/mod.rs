//! Checking a whole store, and proving that it is unchanged.
//!
//! A chain has no key, so whoever can write to a store can rewrite a session and its hashes too. That
//! shows only against heads that were kept out of their reach.
//!
//! 1. [`verify_store`] checks every session, and gives a [`Finding`] with the head of each.
//! 2. Keep those heads somewhere else. They are your [`Evidence`].
//! 3. [`compare_store`] checks every session again, and gives each a [`Verdict`].
//!
//! ```
//! use journal_checkpoint::Options;
//! use journal_checkpoint::audit::{Evidence, Verdict, compare_store, verify_store};
//!
//! # let base = tempfile::tempdir()?;
//! let store = journal_checkpoint::store(&base);
//! store.open("run-42", Options::default())?.append(r#"{"ran": "rm -rf /"}"#)?;
//! let list: String = verify_store(&store)?.filter_map(|it| it.list_line()).map(|it| it + "\n").collect();
//!
//! store.remove("run-42")?;
//! store.open("run-42", Options::default())?.append(r#"{"ran": "ls"}"#)?;
//!
//! let evidence = Evidence::from_list(list.as_bytes())?;
//! let findings: Vec<_> = compare_store(&store, &evidence)?.collect();
//! assert_eq!(findings[0].verdict, Some(Verdict::Rewritten));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod check;
mod evidence;
mod finding;
mod store;

pub use evidence::Evidence;
pub use finding::{Finding, Verdict};
pub use store::{compare_session, compare_store, verify_store};
