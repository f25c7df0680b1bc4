//! What a call warns of.

use std::fmt;
use std::path::PathBuf;

use journal_core::json::Problem;
use journal_core::{Digest, Offset, SessionId};

/// Why a file or a folder was passed over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SkipReason {
    /// It is a symbolic link in a side folder, and could lead out of that.
    Link,
    /// It is a symbolic link that leads nowhere, or in a circle.
    BrokenLink,
    /// It is a pipe, a socket or a device.
    NotRegular,
    /// It was named, and is no transcript of a known tool.
    NoTranscript,
}

/// Something that a person may want to know, though the call goes on. It quotes nothing of the
/// transcript but an id.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    /// A line can't be stored as a JSON value, and is stored as text instead.
    KeptAsText {
        /// Its number in the input, from 1.
        line: u64,
        /// What is wrong with it.
        problem: Problem,
        /// Whether its tool could read it all the same, so that it gives its events.
        is_object: bool,
    },
    /// The session that is being exported lacks some lines, as it may after a salvage.
    LinesMissing {
        /// How many.
        count: u64,
        /// The number of the line that follows them, not counting blank lines.
        before: u64,
    },
    /// A file has changed since it was archived. The session keeps both versions, and goes on with
    /// the new one.
    Rewritten {
        /// The first line that differs.
        line: u64,
        /// The session's last record before the change.
        earlier_end: Offset,
    },
    /// An archive went on with a session that an earlier version began. Its stored events stay as
    /// that version read them.
    EarlierReading {
        /// The session.
        session: SessionId,
    },
    /// A Codex rollout goes on from another, which the store doesn't have.
    BaseMissing {
        /// The id of that rollout.
        id: String,
        /// How many of its lines belong to the conversation.
        lines: u64,
    },
    /// Lines say that their results were saved in files, which are not in the side folder.
    SideFilesMissing {
        /// The first such line.
        line: u64,
        /// How many there are.
        count: u64,
    },
    /// A picture or a side file has been erased, or was not copied with the session.
    BlobMissing {
        /// Its hash.
        hash: Digest,
    },
    /// A side file seems to be an old copy of the stored one. It is kept, but an export gives the other.
    OlderSideFile {
        /// The blob that holds it.
        hash: Digest,
    },
    /// An export leaves out something that is damaged, and will fail once it has given the rest.
    LeftOut {
        /// The message of the error that it met.
        cause: String,
    },
    /// An archive has put back blobs that were lost or corrupt, from their sources.
    BlobsPutBack {
        /// The session.
        session: SessionId,
        /// How many.
        count: u64,
    },
    /// The file that is exported has replaced a longer version of itself.
    LongerVersion {
        /// The session.
        session: SessionId,
        /// How many lines that had.
        lines: u64,
        /// The last record before it was replaced. A fork up to there exports it.
        end: Offset,
    },
    /// A subagent is not exported, since a newer one has the same file.
    SameFile {
        /// The older one.
        session: SessionId,
    },
    /// The file ended in a half-written line, which is not among the whole ones.
    HalfLineLeftOut,
    /// A file or a folder was passed over.
    Skipped {
        /// Its path.
        path: PathBuf,
        /// Why.
        reason: SkipReason,
    },
    /// The system can't tell of changes to these folders, so they are looked through now and then.
    NotWatched {
        /// The system's reason.
        reason: String,
    },
    /// A warning about one of several files.
    InFile {
        /// That file.
        path: PathBuf,
        /// The warning.
        warning: Box<Warning>,
    },
}

impl Warning {
    /// The warning itself, if this one only says which file it is about.
    pub fn without_file(&self) -> &Self {
        if let Self::InFile { warning, .. } = self { warning } else { self }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::KeptAsText { line, problem, is_object } => {
                let what = if *is_object { "imported, and kept" } else { "kept" };
                write!(f, "line {line}: {problem}; it is {what} as text")
            }
            Self::LinesMissing { count, before } => {
                let noun = if *count == 1 { "line" } else { "lines" };
                write!(f, "the session lacks {count} {noun} before line {before}")
            }
            Self::Rewritten { line, earlier_end } => write!(
                f,
                "it was rewritten from line {line} on; the earlier version stays in the session, \
                 up to offset {earlier_end}"
            ),
            Self::EarlierReading { session } => write!(
                f,
                "session {session} was begun by an earlier version, which didn't read undone turns \
                 or compactions; to read it anew, remove the session, and ask the archive for it again"
            ),
            Self::BaseMissing { id, lines } => write!(
                f,
                "the conversation starts with {lines} lines of the rollout {id}, which has not \
                 been imported; those earlier turns are missing"
            ),
            Self::SideFilesMissing { line, count } => {
                write!(f, "line {line} names a saved result that is not beside the transcript")?;
                if *count > 1 { write!(f, ", as do {} more", count - 1) } else { Ok(()) }
            }
            Self::BlobMissing { hash } => write!(f, "the blob {hash} is missing, and is left out"),
            Self::OlderSideFile { hash } => write!(
                f,
                "it seems older than the stored file of that name, and is kept as the blob {hash}"
            ),
            Self::LeftOut { cause } => write!(f, "{cause}; what is damaged is left out"),
            Self::BlobsPutBack { session, count } => {
                let noun = if *count == 1 { "blob" } else { "blobs" };
                write!(f, "put back {count} lost or corrupt {noun} of session {session}")
            }
            Self::LongerVersion { session, lines, end } => write!(
                f,
                "session {session} also has an earlier, longer version of the file, with {lines} lines; \
                 to get that, export a fork at offset {end}"
            ),
            Self::SameFile { session } => {
                write!(f, "session {session} is left out: a newer one has the same file")
            }
            Self::HalfLineLeftOut => f.write_str("the half-written last line is left out"),
            Self::Skipped { path, reason } => {
                let reason = match reason {
                    SkipReason::Link => "a symbolic link in a side folder is not followed",
                    SkipReason::BrokenLink => "the symbolic link leads nowhere, or in a loop",
                    SkipReason::NotRegular => "it is not a regular file",
                    SkipReason::NoTranscript => "it is no transcript of a known tool",
                };
                write!(f, "skipped {}: {reason}", path.display())
            }
            Self::NotWatched { reason } => {
                write!(
                    f,
                    "could not watch for changes ({reason}); looking every few seconds instead"
                )
            }
            Self::InFile { path, warning } => write!(f, "{}: {warning}", path.display()),
        }
    }
}
