//! Everything that can go wrong in a search.

use journal_core::{Classify, ErrorClass, ErrorKind};

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. It quotes neither stored content nor the pattern, which may be a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The pattern is not a regular expression, or is too large.
    #[error(
        "the pattern is not a regular expression: {reason}; escape special characters with `\\`"
    )]
    InvalidPattern {
        /// What is wrong with it.
        reason: String,
    },
    /// A [`Finder`](crate::Finder) was given nothing but white space.
    #[error("there is no word to look for")]
    NoWords,
    /// A session could not be read.
    #[error(transparent)]
    Journal(#[from] journal_fs::Error),
    /// A blob is corrupt, or could not be read. The rest of its session is still searched.
    #[error(transparent)]
    Blob(#[from] journal_fs::BlobError),
}

impl Classify for Error {
    fn class(&self) -> ErrorClass {
        match self {
            Self::InvalidPattern { .. } | Self::NoWords => {
                ErrorKind::Invalid.named("invalid_pattern")
            }
            Self::Journal(error) => error.class(),
            Self::Blob(error) => error.class(),
        }
    }
}

journal_core::error_methods!(Error);
