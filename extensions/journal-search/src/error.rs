//! Everything that can go wrong in a search.

use std::io;

use journal_core::ErrorKind;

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
    /// A session could not be read.
    #[error(transparent)]
    Journal(#[from] journal_fs::Error),
    /// A blob is corrupt, or could not be read. The rest of its session is still searched.
    #[error(transparent)]
    Blob(#[from] journal_fs::BlobError),
    /// The system refused to start a thread.
    #[error("could not start a thread to search on")]
    NoThread(#[source] io::Error),
}

impl Error {
    /// The error's stable name, such as `invalid_pattern`.
    pub fn code(&self) -> &'static str {
        match self {
            Self::InvalidPattern { .. } => "invalid_pattern",
            Self::Journal(error) => error.code(),
            Self::Blob(error) => error.code(),
            Self::NoThread(_) => "io",
        }
    }

    /// The group that the error belongs to.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::InvalidPattern { .. } => ErrorKind::Invalid,
            Self::Journal(error) => error.kind(),
            Self::Blob(error) => error.kind(),
            Self::NoThread(_) => ErrorKind::System,
        }
    }

    /// Whether the same search may work later.
    pub fn is_retryable(&self) -> bool {
        match self {
            Self::InvalidPattern { .. } => false,
            Self::Journal(error) => error.is_retryable(),
            Self::Blob(error) => error.is_retryable(),
            Self::NoThread(_) => true,
        }
    }
}
