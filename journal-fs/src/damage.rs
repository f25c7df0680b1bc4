//! What can be wrong with a stored journal.

use std::fmt;
use std::path::PathBuf;

use journal_core::{Offset, RecordError, SessionId};

/// The first place at which a journal can't be believed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The session.
    pub session: SessionId,
    /// The first offset that is bad or missing.
    pub offset: Offset,
    /// The file in which it was found.
    pub file: PathBuf,
    /// What is wrong.
    pub flaw: Flaw,
}

/// The cause of a [`Damage`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Flaw {
    /// The line is not a record.
    #[error("the line is not a record: {0}")]
    NotARecord(#[from] RecordError),
    /// The line has no newline.
    #[error("the line is cut short")]
    Unterminated,
    /// The line holds NUL bytes.
    #[error("the line holds NUL bytes")]
    Nul,
    /// The line would be sound without the carriage return at its end.
    #[error(
        "the line ends in CRLF, as after git's autocrlf, an editor or a transfer in text mode, and \
         is sound again once its line ending is changed back"
    )]
    CarriageReturn,
    /// The line would be sound without the byte-order mark at its start.
    #[error(
        "the line starts with a byte-order mark, as after being saved from an editor, and is sound \
         again once that is removed"
    )]
    ByteOrderMark,
    /// The line's `id` is this one, which is not the next offset.
    #[error("the record there has the id {0}")]
    WrongId(Offset),
    /// The line's `hash` is not the hash of its content.
    #[error("the record does not match its hash")]
    WrongHash,
    /// The line's `prev_hash` is not the hash of the record before.
    #[error("the record does not link to the one before it")]
    BrokenLink,
    /// A packed segment's table, or one of its frames, is not what was written.
    #[error("the packed file was changed or cut, or unpacks to more than it may")]
    BadPacking,
    /// A segment is gone.
    #[error("the segment is missing")]
    MissingSegment,
    /// The journal ends before this offset, which it is known to have reached.
    #[error(
        "the journal ends here, but it had reached offset {0}: it was cut, or this is a copy that \
         was taken while the session was being written"
    )]
    Shortened(Offset),
    /// The record is not the one that `HEAD`, or the open writer, names.
    #[error("the record's hash is not the one that HEAD has for it")]
    WrongAnchor,
    /// A chained journal has no `HEAD` with a `tip_hash`.
    #[error("HEAD is missing or unreadable, so a cut tail can't be ruled out")]
    NoAnchor,
    /// The journal has a chain marker, but `meta.json` lacks the flag.
    #[error("the journal was chained, but meta.json no longer says so")]
    FlagRemoved,
    /// The journal has a chain marker, but `meta.json` can't be read.
    #[error(
        "meta.json is missing, zeroed or not JSON, as after an interrupted copy or sync, so it no \
         longer says that the journal is chained"
    )]
    MetaUnreadable,
    /// A symlink, a FIFO or the like stands in for one of the journal's files or folders.
    #[error("it is a symlink, a FIFO or some other thing that does not belong there")]
    NotRegular,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { session, offset, file, flaw } = self;
        write!(f, "session {session} is damaged at offset {offset}, in {}: {flaw}", file.display())
    }
}

impl std::error::Error for Damage {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.flaw)
    }
}
