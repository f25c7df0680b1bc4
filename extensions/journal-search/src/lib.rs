//! Finds text in session journals, on all cores and in order.
//!
//! Three types play a part, as in ripgrep:
//!
//! - A [`Matcher`] is a compiled pattern. It decides what matches: a line of *decoded* text, as a
//!   person would see it. So colour codes don't hide a match, an accent is found in either of its
//!   Unicode spellings, and the data of a picture is not text.
//! - A [`Searcher`] reads the sessions, and decides what is reported. It leaves out the envelope of
//!   agent events and the copies that an import or a LangGraph thread keeps of the same text.
//!   It looks inside verbatim
//!   values, and reads the blobs that are text. If nothing there matches, it tries
//!   the title and then the snapshots. It can be limited by kind of item and by date, and can give
//!   the lines around each match.
//! - A [`Sink`] is yours. It is given each [`Hit`], the progress, and each session that could not be
//!   read, and it can stop the search.
//!
//! A [`Finder`] looks in the same places for several words, and ranks the sessions that have them all.
//!
//! The module [`text`] says what the texts of a record are. `journal-redact` stands on it too.
//!
//! The crate only reads. It takes no lock and prints nothing.
//!
//! ```
//! use std::ops::ControlFlow;
//!
//! use journal_search::{Error, Hit, Matcher, Searcher, SessionId, Sink};
//! # use journal_core::AgentEvent;
//!
//! /// Keeps the first hit.
//! struct First(Option<Hit>);
//!
//! impl Sink for First {
//!     fn hit(&mut self, _: &SessionId, hit: Hit) -> ControlFlow<()> {
//!         self.0 = Some(hit);
//!         ControlFlow::Break(())
//!     }
//!
//!     fn unreadable(&mut self, session: &SessionId, error: Error) {
//!         eprintln!("{session} was not searched to its end: {error}");
//!     }
//! }
//!
//! # let base = tempfile::tempdir()?;
//! let store = journal_chain::store(&base);
//! let journal = store.open("run-42", Default::default())?;
//! journal.append(AgentEvent::message("t1", "\x1b[31merror\x1b[0m: linker failed"))?;
//!
//! let mut first = First(None);
//! Searcher::new().search(&Matcher::new("error: linker")?, &[store.reader("run-42")?], &mut first)?;
//! assert_eq!(first.0.map(|hit| hit.text()).as_deref(), Some("error: linker failed"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod blobs;
mod error;
mod excerpt;
mod filter;
mod find;
mod hit;
mod matcher;
mod plan;
mod query;
mod records;
mod repeats;
mod searcher;
mod sieve;
mod sink;
pub mod text;
mod values;

pub use error::{Error, Result};
pub use find::{Finder, FoundSession, Ranking};
pub use hit::Hit;
pub use journal_core::{ErrorKind, Offset, Period, Progress, SessionId};
pub use journal_fs::{BlobError, Error as JournalError, Reader};
pub use matcher::{Matcher, MatcherBuilder};
pub use searcher::{Searcher, Summary};
pub use sink::Sink;
