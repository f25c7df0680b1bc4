//! Everything that can go wrong in this crate.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use journal_core::{
    Classify, ErrorClass, ErrorKind, EventError, InvalidSessionId, Offset, SessionId,
};

use crate::damage::Damage;

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with a stable name from [`code`](Self::code). It never quotes a record's content.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused.
    #[error("could not {action} {}: {cause}", path.display())]
    Io {
        /// What was being done.
        action: &'static str,
        /// To what.
        path: PathBuf,
        /// The system's error.
        #[source]
        cause: IoCause,
    },
    /// No base directory was given, and none can be worked out.
    #[error("there is no home directory to keep sessions in; set RAXOL_SESSIONS_DIR")]
    NoBase,
    /// The base is a URL.
    #[error("a {scheme}:// URL was given where the path of a directory is taken")]
    UnsupportedBase {
        /// The URL's scheme. The rest is left out, since it may hold a password.
        scheme: String,
    },
    /// The session id is not allowed.
    #[error(transparent)]
    InvalidSessionId(#[from] InvalidSessionId),
    /// An option has a value that can't be stored.
    #[error("{0}")]
    InvalidOption(&'static str),
    /// An event was refused.
    #[error("{cause}")]
    Refused {
        /// Which of the call's events, counting from 0.
        index: usize,
        /// Why.
        #[source]
        cause: EventError,
    },
    /// An event was refused, because it is a rewind with no valid target.
    #[error("{fault}; {}", EventError::InvalidRewind)]
    InvalidRewind {
        /// Which of the call's events, counting from 0.
        index: usize,
        /// What is wrong with the target.
        #[source]
        fault: RewindFault,
    },
    /// The session does not exist.
    #[error("there is no session at {}", path.display())]
    SessionNotFound {
        /// Where it would be.
        path: PathBuf,
    },
    /// Several sessions have an id that starts so.
    #[error(
        "{} sessions start with {prefix}: {}; give more of the id",
        candidates.len(),
        SessionId::list_some(candidates)
    )]
    AmbiguousPrefix {
        /// What was given.
        prefix: String,
        /// The sessions, in order, less those that are subagents of another of them.
        candidates: Vec<SessionId>,
    },
    /// The session was [replaced](crate::Store::replacement) after this view, follower or journal
    /// was taken from it.
    #[error("the session at {} was replaced by a new version; start again from that", path.display())]
    Replaced {
        /// Where the new version is.
        path: PathBuf,
    },
    /// The session exists, and must not.
    #[error("{} already exists; choose another name", path.display())]
    SessionExists {
        /// Where it is.
        path: PathBuf,
    },
    /// No session can be created under this name.
    #[error("{} is taken by {by}; choose another name", path.display())]
    NameTaken {
        /// Where the session would be.
        path: PathBuf,
        /// What is there.
        by: &'static str,
    },
    /// The stored journal is bad.
    #[error("{0}")]
    Damaged(#[source] Box<Damage>),
    /// `meta.json` is missing or is not a JSON object.
    #[error("{} is missing or is not a JSON object of at most 1 MiB", path.display())]
    BadMeta {
        /// The file.
        path: PathBuf,
    },
    /// Another process is writing the session, or an open in this one that can't be joined.
    #[error(
        "session {session} is being written by {}; wait for it to finish, or stop it",
        describe_writer(*pid)
    )]
    Locked {
        /// The session.
        session: SessionId,
        /// The writer, if it could be learnt.
        pid: Option<u32>,
    },
    /// The file system can't lock, so a second writer could not be kept out.
    #[error(
        "could not lock {}: {cause}; keep the session on a file system that has locks, or waive \
         the lock if you make sure that there is one writer",
        path.display()
    )]
    LockUnavailable {
        /// The lock file.
        path: PathBuf,
        /// The system's error.
        #[source]
        cause: IoCause,
    },
    /// A private journal was asked for in a directory that others could tamper with.
    #[error("{} can't hold a private journal: {reason}", path.display())]
    UntrustedDir {
        /// The directory.
        path: PathBuf,
        /// What is wrong with it.
        #[source]
        reason: UntrustedReason,
    },
    /// The journal is chained, or a chain was asked for, and this store has no seal.
    #[error("session {0} needs the hash chain; open it through `journal_chain::store`")]
    ChainRequired(SessionId),
    /// The session has packed segments, and this program was built without the feature `zstd`.
    #[error("session {0} is packed; unpack it, or turn on the feature `zstd` of journal-fs")]
    ZstdRequired(SessionId),
    /// A chain was asked of a plain journal.
    #[error("session {0} has no hash chain, and that is fixed when a session is created")]
    Unchained(SessionId),
    /// The journal does not end where the caller expected.
    #[error(
        "the journal ends at offset {actual}, not {expected}; read what is new, then try again"
    )]
    Conflict {
        /// Where the caller thought that it ended.
        expected: Offset,
        /// Where it ends.
        actual: Offset,
    },
    /// The append's key belongs to a stored batch with other events.
    #[error(
        "this key was used for other events, at offset {first}; a retry must send the same events, \
         and new events need a new key"
    )]
    KeyConflict {
        /// The first record of that batch.
        first: Offset,
    },
    /// Something else changed or removed the segment that is being written.
    #[error("{} was changed or removed under its writer", path.display())]
    SegmentChanged {
        /// The segment.
        path: PathBuf,
    },
    /// The writer stopped for good after this failure, and let go of its lock. Appends that it had
    /// not acknowledged may or may not be stored.
    #[error("{0}; the writer has stopped, so open the session again to go on")]
    Poisoned(#[source] Box<Error>),
    /// Why a writer has stopped: the journal was closed.
    #[error("the journal was closed")]
    Closed,
    /// Why a writer has stopped: its [`Seal`](crate::Seal) panicked.
    #[error("the seal panicked while records were being written")]
    Panicked,
    /// The handle came from the parent process, through `fork()`.
    #[error(
        "this handle on session {0} belongs to the parent process; open the session again in this one"
    )]
    Inherited(SessionId),
    /// Code that the journal was running, such as the check of an `append_checked`, called back into
    /// the journal in a way that would have waited for ever.
    #[error("a journal can't be written from inside its own check or sweep; do it afterwards")]
    Reentrant,
    /// On a [backend](crate::backend), someone else has written the session or has taken its lock since
    /// this writer last looked. Nothing of the write was stored.
    #[error("another writer got to session {0} first")]
    Overtaken(SessionId),
    /// The call is for files, and the store is on a [backend](crate::backend).
    #[error("{0} needs a store that is a directory")]
    NeedsDirectory(&'static str),
    /// A [backend](crate::backend) failed.
    #[error("{message}")]
    Backend {
        /// What a program can branch on.
        class: ErrorClass,
        /// The cause, for a person.
        message: String,
    },
}

fn describe_writer(pid: Option<u32>) -> String {
    match pid {
        Some(pid) if pid == std::process::id() => "another open in this process".to_owned(),
        Some(pid) => format!("process {pid}"),
        None => "another process".to_owned(),
    }
}

/// The operating system's error behind an [`Error`]. It dereferences to the [`io::Error`], which is
/// also the error's `source()`.
#[derive(Clone, Debug)]
pub struct IoCause(Arc<io::Error>);

impl From<io::Error> for IoCause {
    fn from(error: io::Error) -> Self {
        Self(Arc::new(error))
    }
}

impl Deref for IoCause {
    type Target = io::Error;

    fn deref(&self) -> &io::Error {
        &self.0
    }
}

impl fmt::Display for IoCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What is wrong with the offset that a rewind goes back to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RewindFault {
    /// No earlier record has it.
    #[error("the rewind's target is none of the records before it, which end at offset {last}")]
    NoSuchRecord {
        /// The record before the rewind.
        last: Offset,
    },
    /// The record there is on another branch.
    #[error("the rewind's target, offset {0}, is on another branch")]
    OtherBranch(Offset),
}

/// Why a directory can't hold a private journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum UntrustedReason {
    /// It is a symlink.
    #[error("it is a symlink; give the real directory")]
    Symlink,
    /// It is not a directory.
    #[error("it is not a directory; choose another path")]
    NotADirectory,
    /// It can't be examined.
    #[error("it can't be examined ({0}); check the directories above it")]
    Unexaminable(std::io::ErrorKind),
    /// Another user owns it.
    #[error("it belongs to another user; choose a directory of your own")]
    ForeignOwner,
    /// Its group or others may write to it.
    #[error("its group or others may write to it")]
    Writable,
}

impl Classify for Error {
    fn class(&self) -> ErrorClass {
        use ErrorKind::{Corrupt, Invalid, Locked, NotFound, Refused, System};
        match self {
            Self::Io { cause, .. } => System.named("io").retryable(!is_permanent(cause)),
            Self::NoBase | Self::SegmentChanged { .. } => System.named("io"),
            Self::UnsupportedBase { .. } => Invalid.named("unsupported_base"),
            Self::InvalidSessionId(_) => Invalid.named("invalid_session_id"),
            Self::InvalidOption(_) => Invalid.named("invalid_option"),
            Self::Refused { cause, .. } => cause.class(),
            Self::InvalidRewind { .. } => EventError::InvalidRewind.class(),
            Self::SessionNotFound { .. } => NotFound.named("session_not_found"),
            Self::AmbiguousPrefix { .. } => Invalid.named("ambiguous_session"),
            Self::Replaced { .. } => NotFound.named("session_replaced").reopen(true),
            Self::SessionExists { .. } | Self::NameTaken { .. } => Refused.named("session_exists"),
            Self::Damaged(damage) => Corrupt.named("damaged").at(damage.offset),
            Self::BadMeta { .. } => Corrupt.named("damaged"),
            Self::Locked { .. } => Locked.named("journal_locked").retryable(true),
            Self::LockUnavailable { .. } => Locked.named("lock_unavailable"),
            Self::UntrustedDir { .. } => Refused.named("untrusted_dir"),
            Self::ChainRequired(_) => Invalid.named("chain_required"),
            Self::ZstdRequired(_) => Invalid.named("zstd_required"),
            Self::Unchained(_) => Refused.named("unchained_journal"),
            Self::Conflict { actual: offset, .. } | Self::KeyConflict { first: offset } => {
                Refused.named("conflict").at(*offset)
            }
            Self::Poisoned(cause) => cause.class().retryable(false).reopen(true),
            Self::Closed => Refused.named("journal_closed"),
            Self::Panicked => System.named("writer_panicked"),
            Self::Inherited(_) => Refused.named("inherited_handle").reopen(true),
            Self::Reentrant => Invalid.named("reentrant_append"),
            Self::Overtaken(_) => Locked.named("journal_locked").retryable(true),
            Self::NeedsDirectory(_) => Invalid.named("needs_directory"),
            Self::Backend { class, .. } => *class,
        }
    }
}

journal_core::error_methods!(Error);

/// Whether the operating system would refuse again, however long the caller waited.
fn is_permanent(error: &io::Error) -> bool {
    use io::ErrorKind::{
        InvalidFilename, NotADirectory, PermissionDenied, ReadOnlyFilesystem, Unsupported,
    };
    matches!(
        error.kind(),
        InvalidFilename | NotADirectory | PermissionDenied | ReadOnlyFilesystem | Unsupported
    )
}

impl Error {
    /// Which of the call's events was refused, counting from 0, if that is the error.
    pub fn refused_event(&self) -> Option<usize> {
        match self {
            Self::Refused { index, .. } | Self::InvalidRewind { index, .. } => Some(*index),
            _ => None,
        }
    }

    /// The damage behind this error, if any.
    pub fn damage(&self) -> Option<&Damage> {
        match self {
            Self::Damaged(damage) => Some(damage),
            Self::Poisoned(cause) => cause.damage(),
            _ => None,
        }
    }
}

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Self::Damaged(Box::new(damage))
    }
}

impl From<EventError> for Error {
    fn from(cause: EventError) -> Self {
        Self::Refused { index: 0, cause }
    }
}

/// Says what an I/O call was doing when it failed.
pub(crate) trait IoContext<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| io_error(action, path, cause))
    }
}

pub(crate) fn io_error(action: &'static str, path: &Path, cause: io::Error) -> Error {
    Error::Io { action, path: path.to_owned(), cause: cause.into() }
}

/// Takes damage, such as a FIFO in a file's place, for finding nothing there.
pub(crate) fn unless_damaged<T: Default>(read: Result<T>) -> Result<T> {
    match read {
        Err(Error::Damaged(_)) => Ok(T::default()),
        read => read,
    }
}
