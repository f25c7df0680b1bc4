//! Reads the lines of Claude Code, Codex and pi transcripts as agent events, and defines the records in
//! which a session keeps those lines.
//!
//! To import or export a file, use `journal-import`, which is built on this crate. This crate opens no
//! transcript and writes nothing.
//!
//! - A [`Format`] is one tool's way of writing lines. [`detect`] tells it from the first lines, and its
//!   [`Layout`] says where the tool keeps its files.
//! - A [`Converter`] turns each [`NewLine`] into a [`Batch`]: a `source_line` record that keeps the line,
//!   and then the line's events. What the lines say of the whole transcript goes into a [`Heading`].
//! - A [`StoredLine`] is a line as its record holds it, and [`Sources`] says which files a session's
//!   lines came from.
//! - [`rewrites`] finds where a file was edited, and [`Holdings`] compares two imports of one transcript.
//! - [`reread`] gives the events that this version reads in the lines of an older import.
//!
//! A line's records depend only on that line and the lines before it. They never depend on the clock or
//! on the session's name, so a transcript always gives the same hashes.
//!
//! ```
//! use journal_core::Offset;
//! use journal_transcript::{Converter, Format, NewLine};
//!
//! let line = br#"{"type":"user","sessionId":"a1","message":{"content":"Fix the test"}}"#;
//! let mut converter = Converter::new(Format::Claude);
//! let batch = converter.convert(&NewLine::new(line), 1, Offset::new(1));
//! // The batch has the source line and the start of a turn.
//! assert_eq!((batch.events.len(), batch.turns), (2, 1));
//! assert_eq!(converter.heading().id.as_deref(), Some("a1"));
//! ```

mod convert;
mod fingerprint;
mod formats;
mod heading;
mod recent_map;
mod step;
mod stored;
mod turns;

pub use convert::{Batch, Converter, read_heading, reread};
pub use fingerprint::Fingerprint;
pub use formats::{Detection, Format, Layout, detect};
pub use heading::{Heading, HistoryBase, Origin, TitleSource};
pub use stored::{
    FileLink, FileRole, Holdings, NewBlob, NewLine, Protection, Provenance, READING, Records,
    Rewrite, SourceEvent, SourceFile, Sources, StoredLine, imported_blobs, is_imported_line,
    lenient_object, rewrites,
};
