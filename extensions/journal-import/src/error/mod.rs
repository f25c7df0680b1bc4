//! Everything that can go wrong in an import or an export.

mod wrong_form;

use std::io;
use std::path::{Path, PathBuf};

use journal_core::{Classify, Digest, ErrorClass, ErrorKind, EventError, Offset, SessionId};
use journal_transcript::Format;

pub use self::wrong_form::WrongForm;

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with a stable name from [`code`](Self::code). It never quotes the transcript.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input could not be opened or read.
    #[error("could not read {name}: {source}")]
    Read {
        /// The file's path, or the name that the reader was given.
        name: String,
        /// The system's error.
        source: io::Error,
    },
    /// A line of the input is longer than a record may be.
    #[error("line {line}: {}", EventError::TooLarge)]
    LineTooLong {
        /// Its number, from 1.
        line: u64,
    },
    /// A compressed input holds more than 256 MiB and 200 times its own size together.
    #[error(
        "{name} unpacks to more than 256 MiB plus 200 times its size; if that is right, unpack it first"
    )]
    UnpacksTooFar {
        /// The file's path, or the name that the reader was given.
        name: String,
    },
    /// A line of a transcript is longer than a blob may be.
    #[error("line {line} is longer than the 1 GiB that a line of a transcript may have")]
    LineTooLongForBlob {
        /// Its number, from 1.
        line: u64,
    },
    /// A line could be read, but one of its records would pass the size limit.
    #[error(
        "it doesn't fit in the 64 MiB that a record may have; shorten it in a copy of the file, \
         and import that"
    )]
    RecordTooLarge,
    /// The whole input is not UTF-8 with one JSON object on each line.
    #[error("line {line}: {form}")]
    WrongForm {
        /// The line that shows it.
        line: u64,
        /// What it is instead.
        form: WrongForm,
    },
    /// The input is empty, or no transcript of a known tool.
    #[error("{reason}; the formats are {}", Format::ALL.iter().map(|it| it.name()).collect::<Vec<_>>().join(", "))]
    UnknownFormat {
        /// What the input is like.
        reason: &'static str,
    },
    /// The input is a transcript of another tool than the one that was given.
    #[error("this is a {} transcript, not a {} one", found.tool(), given.tool())]
    OtherFormat {
        /// The format that was asked for.
        given: Format,
        /// The input's format.
        found: Format,
    },
    /// The input doesn't continue what the session holds. Nothing was changed.
    #[error(
        "this file doesn't continue session {session}: {conflict}. Nothing was changed; import it \
         under a new name"
    )]
    Conflict {
        /// The session.
        session: SessionId,
        /// How the two differ.
        conflict: Conflict,
    },
    /// A transcript was not imported, since that could bring back what was redacted from a session.
    #[error(
        "session {session} was redacted, and {why}. Nothing was imported, so that no secret comes back"
    )]
    Redacted {
        /// The redacted session.
        session: SessionId,
        /// What keeps the transcript from going on there.
        why: &'static str,
    },
    /// Secrets must be masked, and the importer was given no [`Masker`](crate::Masker). Nothing was stored.
    #[error(
        "secrets are masked in session {0}, and this import was given nothing to mask them with"
    )]
    NoMasker(SessionId),
    /// The import failed part of the way. The lines before are stored.
    #[error(
        "{}{source}. The next import goes on after what was stored",
        line.map(|line| format!("line {line}: ")).unwrap_or_default()
    )]
    Incomplete {
        /// The line that could not be stored, if it could be read.
        line: Option<u64>,
        /// Why.
        source: Box<Error>,
    },
    /// A subagent or a side file could not be stored. The transcript that it belongs to was.
    #[error("{}: {source}", path.display())]
    InFile {
        /// That file.
        path: PathBuf,
        /// Why.
        source: Box<Error>,
    },
    /// An archive found a session's records damaged. It has renamed the session, and imports the
    /// transcript again under the old name.
    #[error("{source}. It is now session {renamed}, and its transcript is imported again")]
    Quarantined {
        /// The damaged session's new name.
        renamed: SessionId,
        /// The damage.
        source: Box<Error>,
    },
    /// An archive found a blob lost or corrupt, and no source has its content any more.
    #[error("the blob {hash} of session {session} is lost or corrupt, and no source still has it")]
    BlobLost {
        /// The session.
        session: SessionId,
        /// The blob.
        hash: Digest,
        /// Whether secrets were taken out of the session. The file that the blob was made from may have one.
        is_redacted: bool,
    },
    /// An export has left out something that is damaged, and has written the rest.
    #[error("{source}. All that is intact was written")]
    PartlyExported {
        /// The files that it has written, or found in place.
        files: Vec<PathBuf>,
        /// The first damage.
        source: Box<Error>,
    },
    /// An archive was asked again for a session that is not noted as removed.
    #[error("session {session} was not removed from the archive; {}", match &removed[..] {
        [] => "none was".to_owned(),
        removed => format!("the whole ids of removed sessions are {}", SessionId::list_some(removed)),
    })]
    NotRemoved {
        /// The session.
        session: SessionId,
        /// The removed sessions whose ids start with its id, or else all of them.
        removed: Vec<SessionId>,
    },
    /// An archive could not start a thread to work on.
    #[error("could not start a thread: {0}")]
    NoThread(#[source] io::Error),
    /// An export could not write a file.
    #[error("could not write {}: {source}", path.display())]
    Write {
        /// The file or folder.
        path: PathBuf,
        /// The system's error.
        source: io::Error,
    },
    /// An export would have to overwrite a different file, or to leave its folder.
    #[error("{} {why}", path.display())]
    InTheWay {
        /// The file, the link or the stored name.
        path: PathBuf,
        /// What is wrong with it.
        why: &'static str,
    },
    /// The session to be exported holds no line of a transcript.
    #[error("session {0} holds no imported transcript")]
    NotImported(SessionId),
    /// The [`Sink`](crate::Sink) stopped the call. What an import had stored by then stays.
    #[error("stopped at the caller's request")]
    Stopped,
    /// A picture or a side file could not be stored, or read back.
    #[error(transparent)]
    Blob(#[from] journal_fs::BlobError),
    /// The conversation could not be taken back to the line at which its file was rewritten.
    #[error(transparent)]
    Rewind(journal_checkpoint::Error),
    /// The session could not be read or written.
    #[error(transparent)]
    Journal(#[from] journal_fs::Error),
}

/// Why an input doesn't continue a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Conflict {
    /// A line differs from the one that is stored.
    #[error("line {line} is not the one that was imported")]
    LineDiffers {
        /// Its number in the input.
        line: u64,
        /// The record that holds the other.
        offset: Offset,
    },
    /// The input ends before the session's lines do.
    #[error("the file has {lines} line{}, and the session has more", if *lines == 1 { "" } else { "s" })]
    Shorter {
        /// How many non-blank lines it has.
        lines: u64,
    },
    /// The input's first line is still being written, and the session has records.
    #[error("the file has no whole line")]
    NoWholeLine,
    /// The session holds another tool's transcript.
    #[error("the session was imported from another format")]
    OtherFormat,
    /// Another program has started a turn in the session.
    #[error("the session has a turn that was not imported")]
    OtherTurn {
        /// The record that starts it.
        offset: Offset,
    },
    /// The session follows another file that has the same lines.
    #[error("the session holds another file")]
    OtherFile,
    /// The session has records, and none is a transcript's line.
    #[error("the session has records that were not imported")]
    OtherRecords,
}

impl Error {
    pub(crate) fn read(path: &Path, source: io::Error) -> Self {
        Self::Read { name: path.display().to_string(), source }
    }

    /// Says that a transcript doesn't continue this redacted session.
    pub(crate) fn differs_from_redacted(session: &SessionId) -> Self {
        Self::Redacted { session: session.clone(), why: "this file doesn't continue it" }
    }

    pub(crate) fn in_file(self, path: &Path) -> Self {
        match self {
            Self::Stopped | Self::Read { .. } => self,
            _ => Self::InFile { path: path.to_owned(), source: Box::new(self) },
        }
    }

    /// Says that an import failed part of the way, at this `line` if it could be read.
    pub(crate) fn incomplete(self, line: Option<u64>) -> Self {
        match self {
            Self::Stopped => self,
            _ => Self::Incomplete { line, source: Box::new(self) },
        }
    }

    /// The number of the input's line that the error is about, if any.
    pub fn line(&self) -> Option<u64> {
        match self {
            Self::LineTooLong { line }
            | Self::LineTooLongForBlob { line }
            | Self::WrongForm { line, .. }
            | Self::Conflict { conflict: Conflict::LineDiffers { line, .. }, .. } => Some(*line),
            Self::Incomplete { line, source } => line.or(source.line()),
            _ => None,
        }
    }
}

impl From<journal_checkpoint::Error> for Error {
    fn from(error: journal_checkpoint::Error) -> Self {
        match error {
            journal_checkpoint::Error::Journal(error) => Self::Journal(error),
            error => Self::Rewind(error),
        }
    }
}

impl Classify for Error {
    fn class(&self) -> ErrorClass {
        use ErrorKind::{Corrupt, Invalid, NotFound, Refused, System};
        match self {
            Self::Read { source, .. } | Self::Write { source, .. } => {
                System.named("io").retryable(!is_about_the_path(source))
            }
            Self::NoThread(_) => System.named("io").retryable(true),
            Self::LineTooLong { .. }
            | Self::LineTooLongForBlob { .. }
            | Self::RecordTooLarge
            | Self::UnpacksTooFar { .. } => Invalid.named("too_large"),
            Self::WrongForm { .. } => Invalid.named("invalid_event"),
            Self::UnknownFormat { .. } | Self::OtherFormat { .. } => {
                Invalid.named("unknown_format")
            }
            Self::Conflict {
                conflict: Conflict::LineDiffers { offset, .. } | Conflict::OtherTurn { offset },
                ..
            } => Refused.named("conflict").at(*offset),
            Self::Conflict { .. } | Self::InTheWay { .. } => Refused.named("conflict"),
            Self::Redacted { .. } => Refused.named("session_redacted"),
            Self::NoMasker(_) => Invalid.named("invalid_option"),
            Self::Stopped => Refused.named("stopped").retryable(true),
            Self::BlobLost { .. } => Corrupt.named("damaged"),
            Self::NotRemoved { .. } => NotFound.named("session_not_found"),
            Self::NotImported(_) => NotFound.named("not_imported"),
            Self::Incomplete { source, .. } | Self::InFile { source, .. } => source.class(),
            Self::Quarantined { source, .. } | Self::PartlyExported { source, .. } => {
                source.class().retryable(false)
            }
            Self::Blob(error) => error.class(),
            Self::Rewind(error) => error.class(),
            Self::Journal(error) => {
                // Each import opens the session anew, so it can get past a writer that the disk has stopped.
                let class = error.class();
                class.retryable(class.is_retryable || (class.needs_reopen && class.kind == System))
            }
        }
    }
}

journal_core::error_methods!(Error);

/// Whether an error says that a path is wrong, so that trying again won't help.
fn is_about_the_path(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidFilename, IsADirectory, NotADirectory, NotFound, PermissionDenied};
    matches!(
        error.kind(),
        InvalidFilename | IsADirectory | NotADirectory | NotFound | PermissionDenied
    )
}
