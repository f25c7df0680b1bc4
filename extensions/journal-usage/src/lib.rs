//! Totals the tokens that sessions report, by day, month, model, session, directory or tool.
//!
//! A [`Counter`] reads sessions on all cores, and gives their [`Totals`]. Every response counts once:
//!
//! - A `usage` event counts, on any branch, whether its turn is open, ended or undone.
//! - The record that ends a turn counts [only beyond](journal_core::UsageLedger) those events.
//! - Events with the same `id` are one response. It is credited to the session that did not inherit it,
//!   else to the older one.
//! - What a fork or a salvage copied counts only if the original is not among the sessions.
//! - An import that an earlier version began is counted from its source lines, as they are read today.
//! - A LangGraph thread is counted from the `usage_metadata` of its messages. A response that several threads
//!   have is credited to the oldest of them.
//!
//! The crate takes no lock, prints nothing, and knows no prices. The only file that it writes is that of
//! [`cache()`]. A count writes that file too if it is stale, or if the session was slow to read.
//!
//! ```
//! use journal_core::AgentEvent;
//! use journal_usage::{Counter, GroupBy, Selection, Tokens};
//!
//! # let base = tempfile::tempdir()?;
//! let store = journal_chain::store(&base);
//! let journal = store.open("run-42", Default::default())?;
//! let used = Tokens { input_tokens: 120, output_tokens: 8, ..Tokens::default() };
//! journal.append(AgentEvent::usage("t1", "small-model", used))?;
//! journal.append(AgentEvent::turn_completed("t1", used))?;
//!
//! let totals = Counter::new(GroupBy::Model).count(&store.select(&Selection::default())?);
//! assert!(totals.unreadable.is_empty());
//! assert_eq!((totals.rows[0].key.as_deref(), totals.rows[0].tokens), (Some("small-model"), used));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cache_file;
mod copies;
mod counter;
mod models;
mod responses;
mod scan;
mod session;

pub use counter::{Counter, GroupBy, Row, Totals};
pub use jiff::tz::TimeZone;
pub use journal_core::{ErrorKind, Period, SessionId, Tokens};
pub use journal_fs::{Error, Reader, Selection};
pub use session::cache;
