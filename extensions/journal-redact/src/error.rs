//! Everything that can go wrong in a redaction.

use journal_core::{Classify, ErrorClass, ErrorKind, Offset, SessionId};

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. It quotes neither stored content nor the pattern, which may be a secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The pattern is not a regular expression or is too large, or a session could not be scanned.
    #[error(transparent)]
    Search(#[from] journal_search::Error),
    /// The pattern matches everywhere, and so names no secret.
    #[error("the pattern matches empty text; make it match the secret itself")]
    MatchesEmptyText,
    /// The copy would have kept a match, so nothing was made or changed.
    #[error(
        "the pattern would still match in {}: it runs across the quotes or escapes of the stored \
         JSON; narrow it to the characters that the secret itself can have",
        offset.map_or("meta.json".to_owned(), |offset| format!("the record at offset {offset}"))
    )]
    Unredactable {
        /// The record, or `None` for `meta.json`.
        offset: Option<Offset>,
    },
    /// A cleanup was given neither a pattern nor the built-in rules.
    #[error("nothing to redact was named; give a pattern, or ask for the built-in rules")]
    NoPattern,
    /// Some records are encrypted, so the secret may still be in them. All others were redacted.
    #[error(
        "session {session} has {records} encrypted record{} from offset {first} on, which can't be \
         read; if the secret may be there, delete the session",
        if *records == 1 { "" } else { "s" }
    )]
    Encrypted {
        /// The session.
        session: SessionId,
        /// How many such records it has.
        records: u64,
        /// The first of them.
        first: Offset,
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
            Self::Search(error) => error.class(),
            Self::Encrypted { first, .. } => ErrorKind::Refused.named("encrypted").at(*first),
            Self::MatchesEmptyText | Self::NoPattern => ErrorKind::Invalid.named("invalid_pattern"),
            Self::Unredactable { offset } => ErrorKind::Invalid.named("unredactable").at(*offset),
            Self::Fork(error) => error.class(),
        }
    }
}

journal_core::error_methods!(Error);
