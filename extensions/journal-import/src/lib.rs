//! Turns the transcripts of Claude Code, Codex and pi into session journals, and back.
//!
//! - An [`Input`] is a file or any reader, as numbered lines.
//! - An [`Importer`] recognises its [`Format`], appends what the session lacks of it, and returns an
//!   [`Outcome`]. Importing a file again adds only what is new, so it may still be growing.
//! - An [`Archive`] does that for every transcript below some folders, and can keep watching them.
//!   A session that you [`remove`] stays out of it.
//! - A [`Feed`] takes lines that come from a running program, and not from a file.
//! - An [`Export`] gives the transcript back byte for byte: as lines, or as the tool's own files.
//! - A [`Sink`] is yours. It is given the [`Progress`] and each [`Warning`], and it can stop the
//!   call. `()` is a sink that ignores both.
//!
//! The crate `journal-transcript` makes one batch of each line: a `source_line` record that keeps it, and
//! then its agent events. Those depend only on that line and the lines before it. So wherever an import
//! stops, the session is the import of some first part of the file, and the next import can go on from there.
//!
//! What `journal-redact` has taken out of a session stays out. A redacted line or side file is never read again, and
//! a transcript that no longer continues such a session is refused. A [`Masker`] takes secrets out of what is new.
//!
//! The crate prints nothing, and changes nothing in the process.
//!
//! ```
//! use journal_import::{Error, Export, Format, Importer, Input};
//!
//! let line = r#"{"message":{"content":"Fix the test"},"sessionId":"a1","type":"user"}"#;
//! # let base = tempfile::tempdir()?;
//! let store = journal_import::store(&base);
//! let input = Input::from_reader("the example", line.as_bytes());
//! let outcome = Importer::new().import(&store, "run-42", input, &mut ())?;
//! assert_eq!((outcome.format, outcome.turns), (Some(Format::Claude), 1));
//!
//! let mut lines = Vec::new();
//! Export::new(&store.reader("run-42")?)?.for_each_line(&mut (), |line| {
//!     lines.push(line.as_bytes().to_vec());
//!     Ok::<_, Error>(())
//! })?;
//! assert_eq!(lines, [line.as_bytes()]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod archive;
mod error;
mod export;
mod import;
mod input;
mod report;
mod session;
mod tools;

pub use archive::{Archive, Archived, archived_from, remove, remove_with};
pub use error::{Conflict, Error, Result, WrongForm};
pub use export::{Export, Resume, stored_line};
pub use import::{Feed, Importer, Masker, Outcome};
pub use input::{Input, InputLine};
pub use journal_chain::store;
pub use journal_core::{ErrorKind, Offset, Progress, SessionId};
pub use journal_fs::{Options, Reader, Store};
pub use journal_transcript::{Format, Rewrite, rewrites};
pub use report::{Sink, SkipReason, Warning};
pub use session::ExportedLine;
pub use session::notes::{is_transcript, was_rewritten};
pub use tools::tool_folders;
