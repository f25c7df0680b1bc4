//! Everything that can go wrong in a redaction.

use journal_core::{Classify, ErrorClass, ErrorKind, Offset};

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. It quotes neither stored content nor the pattern, which may be a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The pattern is not a regular expression, or is too large.
    #[error(transparent)]
    Pattern(#[from] journal_search::Error),
    /// The pattern matches everywhere, and so names no secret.
    #[error("the pattern matches empty text; make it match the secret itself")]
    MatchesEmptyText,
    /// The copy would have kept a match, so no session was made.
    #[error(
        "the pattern would still match in {}: it runs across the quotes or escapes of the stored \
         JSON; narrow it to the characters that the secret itself can have",
        offset.map_or("meta.json".to_owned(), |offset| format!("the record at offset {offset}"))
    )]
    Unredactable {
        /// The record, or `None` for `meta.json`.
        offset: Option<Offset>,
    },
    /// The source could not be read, or the copy could not be written.
    #[error(transparent)]
    Fork(#[from] journal_checkpoint::Error),
}

impl From<journal_fs::Error> for Error {
    fn from(error: journal_fs::Error) -> Self {
        Self::Fork(error.into())
    }
}

impl Classify for Error {
    fn class(&self) -> ErrorClass {
        match self {
            Self::Pattern(error) => error.class(),
            Self::MatchesEmptyText => ErrorKind::Invalid.named("invalid_pattern"),
            Self::Unredactable { offset } => ErrorKind::Invalid.named("unredactable").at(*offset),
            Self::Fork(error) => error.class(),
        }
    }
}

journal_core::error_methods!(Error);
