//! Blobs: the files under `blobs/`, each named by the SHA-256 of its content.
//!
//! A file is never changed in place, only renamed over or unlinked. So a reader that has one open
//! keeps seeing it whole, and sessions can share one by a hard link.

mod error;
mod read;
mod write;

pub use error::{BlobError, BlobFault};
pub use read::Blob;
pub use write::Erased;
