//! Appending a transcript to a session.

pub(crate) mod blobs;
pub(crate) mod feed;
pub(crate) mod importer;
pub(crate) mod transfer;
pub(crate) mod undo;
