//! Everything that can go wrong in this crate.

use std::io;
use std::path::PathBuf;

use journal_core::{Classify, ErrorClass, ErrorKind, Offset, SessionId};
use journal_fs::BlobError;

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with a stable name from [`code`](Self::code). It never quotes stored content, a
/// credential, or the text of a server's reply. A [`Remote`](crate::Remote) can still be used after
/// any error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The local session could not be read or written.
    #[error(transparent)]
    Local(#[from] journal_fs::Error),
    /// A local blob that was to be pushed is corrupt, or one could not be read or stored.
    #[error(transparent)]
    Blob(BlobError),
    /// The operating system refused, in a folder remote or while a pull was being staged.
    #[error("could not {action}: {source}")]
    Io {
        /// What was being done.
        action: String,
        /// The system's error.
        source: io::Error,
    },
    /// A request to S3 failed, after any retries.
    #[error("could not {action}: {source}")]
    Request {
        /// What was being done.
        action: String,
        /// Why it failed.
        source: RequestError,
    },
    /// The URL or one of the [`Settings`](crate::Settings) is not valid.
    #[error("{0}")]
    InvalidSetting(String),
    /// The settings have no keys for S3, or only one of the two.
    #[error("S3 needs credentials: set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")]
    NoCredentials,
    /// The server lacks something that a remote needs, or a later version wrote the session.
    #[error("{0}")]
    Unsupported(String),
    /// The remote has no such session.
    #[error("{url} has no session {session}")]
    SessionNotFound {
        /// The session.
        session: SessionId,
        /// The remote.
        url: String,
    },
    /// Something that was needed from the remote is bad or gone.
    #[error(
        "session {session} is damaged in {url}: {problem}. Nothing was taken from it. Restore the \
         remote from a backup, or push a good copy to another URL"
    )]
    Damaged {
        /// The session.
        session: SessionId,
        /// The remote.
        url: String,
        /// What is wrong.
        problem: String,
        /// The bad record, if it is one.
        offset: Option<Offset>,
    },
    /// The remote does not contain the [head](crate::PullOptions::head) that it must.
    #[error(
        "session {session} in {url} does not contain that head. Either the head is another \
         session's or was never pushed, or the remote was rewritten or rolled back; compare it \
         with a backup"
    )]
    HeadMismatch {
        /// The session.
        session: SessionId,
        /// The remote.
        url: String,
        /// The head's offset.
        offset: Offset,
    },
    /// The two copies of a plain journal have no record in common.
    #[error(
        "one copy of session {session} was pruned past the end of the other, so they can't be joined"
    )]
    HistoryMissing {
        /// The session.
        session: SessionId,
    },
    /// The two copies have different records.
    #[error(
        "session {session} and its copy in {url} first differ at offset {offset}: {difference}. \
         Neither was changed"
    )]
    Diverged {
        /// The session.
        session: SessionId,
        /// The remote.
        url: String,
        /// The first record that differs.
        offset: Offset,
        /// How it differs.
        difference: &'static str,
    },
    /// A push was refused because the remote has more records. Pull first.
    #[error(
        "{url} has records from offset {offset} to {remote_offset} that this copy of session \
         {session} lacks"
    )]
    Behind {
        /// The session.
        session: SessionId,
        /// The remote.
        url: String,
        /// The first record that the local copy lacks.
        offset: Offset,
        /// The remote's last record.
        remote_offset: Offset,
    },
    /// One copy is a replacement of the other, and the call was not allowed to replace, or went the wrong way.
    #[error(
        "session {session} was replaced on purpose, as by a redaction or a prune, and {}. Neither copy was changed",
        match newer {
            Side::Local => format!("{url} has an older version"),
            Side::Remote => format!("{url} has a newer version than this one"),
        }
    )]
    Replaced {
        /// The session.
        session: SessionId,
        /// The remote.
        url: String,
        /// The side that has the replacement.
        newer: Side,
    },
    /// The older version has records that its replacement was not made from, and that would be lost.
    #[error(
        "session {session} {} can't be replaced: {reason}. Neither copy was changed",
        match older {
            Side::Local => format!("here, of which {url} has a newer version,"),
            Side::Remote => format!("in {url}"),
        }
    )]
    NotReplaceable {
        /// The session, by the name that the older version has.
        session: SessionId,
        /// The remote.
        url: String,
        /// The side that has the older version.
        older: Side,
        /// What is in the way.
        reason: &'static str,
    },
    /// Each copy was replaced by itself, and they differ. So each may have text that the other got rid of.
    #[error(
        "session {session} and its copy in {url} were each replaced in their own way, and differ. Neither was changed"
    )]
    ReplacedApart {
        /// The session.
        session: SessionId,
        /// The remote.
        url: String,
    },
    /// The session was removed on purpose, and a follower does not bring it back.
    #[error("session {session} was removed from {url}")]
    Removed {
        /// The session.
        session: SessionId,
        /// The remote.
        url: String,
    },
    /// Objects that no manifest needs any more could not be deleted. The same call again finishes the job.
    #[error("{url} still has text of session {session} that was to go: {source}")]
    NotCleared {
        /// The session.
        session: SessionId,
        /// The remote.
        url: String,
        /// What failed.
        source: Box<Error>,
    },
    /// The local snapshot of a record that was to be pushed does not match its hash.
    #[error(
        "{} is not the snapshot that record {offset} points at. Delete it and push again",
        path.display()
    )]
    SnapshotCorrupt {
        /// The file.
        path: PathBuf,
        /// The record that points at it.
        offset: Offset,
    },
    /// Other pushes of the same records kept winning the race.
    #[error("other pushes of this session kept committing first; try again")]
    Contended,
    /// A listing left this many sessions out, each with a [warning](crate::Warning::Unreadable).
    #[error("{0} session{s} could not be read", s = if *.0 == 1 { "" } else { "s" })]
    Unreadable(u64),
    /// The sink [asked to stop](crate::Sink::should_stop).
    #[error("the transfer was stopped")]
    Stopped,
}

/// One end of a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The store that was passed to the call.
    Local,
    /// The remote.
    Remote,
}

impl Side {
    pub(crate) fn other(self) -> Self {
        if self == Self::Local { Self::Remote } else { Self::Local }
    }
}

/// Why a request to S3 failed. The text says what the server answered, and what to check.
///
/// It has no source, since the S3 client's errors quote replies, in which servers echo keys.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RequestError {
    /// The server could not be reached, or is in trouble. Only this one may pass by itself.
    #[error("{0}")]
    Unavailable(String),
    /// The credentials are wrong, or don't allow the request.
    #[error("{0}")]
    AccessDenied(String),
    /// The bucket does not exist.
    #[error("{0}")]
    NoSuchBucket(String),
    /// The bucket is in another region, or at another endpoint.
    #[error("{0}")]
    WrongRegion(String),
    /// The server does not implement the request.
    #[error("{0}")]
    Unsupported(String),
    /// The server refused for another reason, and would refuse again.
    #[error("{0}")]
    Refused(String),
}

impl From<BlobError> for Error {
    fn from(error: BlobError) -> Self {
        match error {
            BlobError::Journal(error) => Self::Local(error),
            error => Self::Blob(error),
        }
    }
}

impl Classify for Error {
    fn class(&self) -> ErrorClass {
        use ErrorKind::{Corrupt, Invalid, NotFound, Refused, System};
        match self {
            // Each call opens the session anew, so a retry is also a reopen.
            Self::Local(error) => {
                error.class().retryable(error.is_retryable() || error.needs_reopen()).reopen(false)
            }
            Self::Blob(error) => error.class(),
            Self::Io { .. } | Self::Contended => System.named("io").retryable(true),
            Self::Request { source, .. } => match source {
                RequestError::Unavailable(_) => System.named("io").retryable(true),
                RequestError::AccessDenied(_) => Invalid.named("access_denied"),
                RequestError::NoSuchBucket(_) => Invalid.named("no_such_bucket"),
                RequestError::WrongRegion(_) => Invalid.named("wrong_region"),
                RequestError::Unsupported(_) => Invalid.named("unsupported_remote"),
                RequestError::Refused(_) => Invalid.named("request_refused"),
            },
            Self::InvalidSetting(_) => Invalid.named("usage"),
            Self::NoCredentials => Invalid.named("no_credentials"),
            Self::Unsupported(_) => Invalid.named("unsupported_remote"),
            Self::SessionNotFound { .. } | Self::Removed { .. } => {
                NotFound.named("session_not_found")
            }
            Self::Replaced { .. } => NotFound.named("session_replaced"),
            Self::NotReplaceable { .. } | Self::ReplacedApart { .. } => Refused.named("conflict"),
            Self::NotCleared { source, .. } => source.class(),
            Self::Damaged { offset, .. } => Corrupt.named("damaged").at(*offset),
            Self::Unreadable(_) => Corrupt.named("damaged"),
            Self::HeadMismatch { offset, .. } => Corrupt.named("head_mismatch").at(*offset),
            Self::HistoryMissing { .. } => Corrupt.named("history_missing"),
            Self::SnapshotCorrupt { offset, .. } => Corrupt.named("snapshot_corrupt").at(*offset),
            Self::Diverged { offset, .. } | Self::Behind { offset, .. } => {
                Refused.named("conflict").at(*offset)
            }
            Self::Stopped => Refused.named("stopped"),
        }
    }
}

journal_core::error_methods!(Error);

impl Error {
    pub(crate) fn io(action: impl Into<String>, source: impl Into<io::Error>) -> Self {
        Self::Io { action: action.into(), source: source.into() }
    }

    /// Whether the side that sends has lost a session since it was listed, or never got all of it.
    pub(crate) fn is_gone(&self) -> bool {
        matches!(
            self,
            Self::SessionNotFound { .. } | Self::Local(journal_fs::Error::SessionNotFound { .. })
        )
    }
}
