//! What can go wrong with a blob.

use std::path::PathBuf;

use journal_core::{Classify, ErrorClass, ErrorKind};

use crate::error::{Error, IoCause};

/// A failure to put, read or erase a blob. It never quotes the content.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BlobError {
    /// The journal or its disk failed.
    #[error(transparent)]
    Journal(#[from] Error),
    /// The session has no such file. That is no damage.
    #[error("there is no blob at {}: it was erased, or never stored there", path.display())]
    Missing {
        /// Where it would be.
        path: PathBuf,
    },
    /// The file can't be believed.
    #[error("the blob {} {why}", path.display())]
    Corrupt {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        #[source]
        why: BlobFault,
    },
    /// The content passes [`BlobRef::MAX_BYTES`](journal_core::BlobRef::MAX_BYTES).
    #[error("a blob may have at most 1 GiB; split the content")]
    TooLarge,
    /// The content to be stored could not be read.
    #[error("could not read the blob's content: {0}")]
    Input(#[source] IoCause),
}

/// What is wrong with a blob's file. Each message completes the sentence "the blob …".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BlobFault {
    /// A symlink, a FIFO or a directory is in its place, or `blobs/` is no directory.
    #[error("is not a regular file of the session")]
    NotRegular,
    /// It passes the size limit, and was not read.
    #[error("is larger than 1 GiB")]
    TooLarge,
    /// Its bytes are not the ones that its name stands for.
    #[error("does not match its hash")]
    WrongHash,
}

impl Classify for BlobError {
    fn class(&self) -> ErrorClass {
        match self {
            Self::Journal(error) => error.class(),
            Self::Missing { .. } => ErrorKind::NotFound.named("blob_missing"),
            Self::Corrupt { .. } => ErrorKind::Corrupt.named("blob_corrupt"),
            Self::TooLarge => ErrorKind::Invalid.named("too_large"),
            Self::Input(_) => ErrorKind::System.named("io"),
        }
    }
}

journal_core::error_methods!(BlobError);
