//! The records in which a session keeps a transcript. Nothing here knows any one tool.

mod holdings;
pub(crate) mod json;
pub(crate) mod pictures;
mod protection;
mod records;
mod rewrites;
mod source_line;
mod sources;
mod words;

pub use holdings::Holdings;
pub use json::lenient_object;
pub use pictures::NewBlob;
pub use protection::Protection;
pub use records::{FileLink, FileRole, SourceEvent, imported_blobs};
pub use rewrites::{Rewrite, rewrites};
pub use source_line::{NewLine, Provenance, READING, StoredLine, is_imported_line};
pub use sources::{Records, SourceFile, Sources};
pub(crate) use words::words;
