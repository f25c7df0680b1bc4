//! Appending a transcript to a session.
//!
//! `driver` does one import, for an [`Importer`] and for an archive alike. It asks `placement` where the
//! file belongs among the stored ones, and appends through a `writer`.

mod blobs;
pub(crate) mod driver;
mod feed;
mod importer;
mod masking;
mod placement;
pub(crate) mod side_files;
mod source;
mod writer;

pub(crate) use blobs::hash_stream;
pub use driver::Outcome;
pub use feed::Feed;
pub use importer::Importer;
pub use masking::Masker;
pub(crate) use placement::{OnMismatch, Placement};
pub(crate) use source::{Source, Subagent};
pub(crate) use writer::{ImportState, Writer};
