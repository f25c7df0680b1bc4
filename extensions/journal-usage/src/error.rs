//! Why a session could not be counted to its end.

use journal_core::ErrorKind;

/// A failure to read one session. It never quotes stored content.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Its records could not be read.
    #[error(transparent)]
    Journal(#[from] journal_fs::Error),
    /// Its source lines could not be read again.
    #[error(transparent)]
    Import(journal_import::Error),
}

impl From<journal_import::Error> for Error {
    fn from(error: journal_import::Error) -> Self {
        match error {
            journal_import::Error::Journal(error) => Self::Journal(error),
            error => Self::Import(error),
        }
    }
}

impl Error {
    /// The error's stable name, such as `damaged`.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Journal(error) => error.code(),
            Self::Import(error) => error.code(),
        }
    }

    /// The group that the error belongs to.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Journal(error) => error.kind(),
            Self::Import(error) => error.kind(),
        }
    }

    /// Whether the same count may work later.
    pub fn is_retryable(&self) -> bool {
        match self {
            Self::Journal(error) => error.is_retryable(),
            Self::Import(error) => error.is_retryable(),
        }
    }
}
