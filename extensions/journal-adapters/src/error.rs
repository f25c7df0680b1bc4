//! Why a call of an adapter failed.

use journal_core::{Classify, ErrorClass, ErrorKind, EventError, Offset, SessionId};
use journal_fs::BlobError;

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of an adapter. It never quotes a stored value.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The session could not be read or written.
    #[error(transparent)]
    Journal(#[from] journal_fs::Error),
    /// A blob could not be stored or read.
    #[error(transparent)]
    Blob(#[from] BlobError),
    /// A blob that a conversation needs is gone. That is damage, and must not pass for an absent session.
    #[error(transparent)]
    BlobLost(BlobError),
    /// The session's history could not be followed through its rewinds.
    #[error(transparent)]
    History(#[from] journal_checkpoint::Error),
    /// A transcript's lines could not be stored or read.
    #[error(transparent)]
    Import(#[from] journal_import::Error),
    /// Several sessions have the framework's id that was [looked for](crate::find).
    #[error(
        "{} sessions have the id {id:?}: {}; give one of those names",
        candidates.len(),
        SessionId::list_some(candidates)
    )]
    AmbiguousId {
        /// What was given.
        id: String,
        /// The sessions.
        candidates: Vec<SessionId>,
    },
    /// The session holds something that no adapter wrote.
    #[error("session {session} {fault}")]
    Damaged {
        /// The session.
        session: SessionId,
        /// What is wrong, as the rest of a sentence.
        fault: String,
    },
    /// The conversation is a salvaged copy that lacks records, and nobody has accepted the loss.
    #[error(
        "records of this session were lost or altered before it was salvaged, as the report at offset \
         {report} says; to go on with what is left, append any event to the session"
    )]
    ConversationSalvaged {
        /// The salvage's report.
        report: Offset,
    },
    /// The thread is a salvaged copy, and the state that was asked for may depend on a lost record.
    #[error("session {session} was salvaged, and lacks records that this state may depend on")]
    ThreadSalvaged {
        /// The session.
        session: SessionId,
        /// The last record before the first loss, if there is one. A fork at this offset loads.
        intact_through: Option<Offset>,
    },
    /// Items that a compaction's summary covers were removed before the summary could be stored.
    #[error(
        "another worker removed items while the session was being compacted; nothing was replaced, so \
         compact it again"
    )]
    ItemsRemoved,
    /// The caller's own code, which a call was running, made another call on the same session.
    #[error("an earlier call on this thread is still using the session")]
    Reentered,
    /// A call that may neither wait nor read found the session in use, not cached, or changed by someone else.
    #[error("the session is not at hand; make the call that reads it")]
    NotAtHand,
    /// An item or an entry is not JSON of the kind that its adapter stores.
    #[error("{0}")]
    InvalidValue(&'static str),
    /// The call breaks one of LangGraph's rules for a checkpointer, or would change a stored state.
    #[error("{0}")]
    RuleBroken(String),
    /// A LangGraph transcript already has another entry where the call would put one.
    #[error("{0}")]
    TranscriptConflict(String),
    /// The caller's own code failed, such as its serializer. This is that error, unchanged.
    #[error(transparent)]
    Host(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    pub(crate) fn damaged(session: &SessionId, fault: impl Into<String>) -> Self {
        Self::Damaged { session: session.clone(), fault: fault.into() }
    }

    /// The error for a blob that a conversation needs.
    pub(crate) fn of_needed_blob(error: BlobError) -> Self {
        match error {
            BlobError::Missing { .. } => Self::BlobLost(error),
            error => Self::Blob(error),
        }
    }
}

impl Classify for Error {
    fn class(&self) -> ErrorClass {
        match self {
            Self::Journal(error) => error.class(),
            Self::Blob(error) => error.class(),
            Self::BlobLost(error) => ErrorKind::Corrupt.named(error.code()),
            Self::History(error) => error.class(),
            Self::Import(error) => error.class(),
            Self::AmbiguousId { .. } => ErrorKind::Invalid.named("ambiguous_session"),
            Self::Damaged { .. }
            | Self::ConversationSalvaged { .. }
            | Self::ThreadSalvaged { .. } => ErrorKind::Corrupt.named("damaged"),
            Self::ItemsRemoved | Self::TranscriptConflict(_) => {
                ErrorKind::Refused.named("conflict")
            }
            Self::Reentered | Self::NotAtHand => {
                ErrorKind::Locked.named("journal_locked").retryable(true)
            }
            Self::InvalidValue(_) | Self::RuleBroken(_) | Self::Host(_) => {
                ErrorKind::Invalid.named("invalid_event")
            }
        }
    }
}

journal_core::error_methods!(Error);

impl From<EventError> for Error {
    fn from(error: EventError) -> Self {
        Self::Journal(error.into())
    }
}
