//! Everything that can go wrong with a checkpoint.

use std::path::PathBuf;
use std::sync::Arc;

use journal_core::json::JsonError;
use journal_core::{Classify, Decision, Digest, ErrorClass, ErrorKind, EventError, FoldId, Offset};

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with a stable name from [`code`](Self::code). It never quotes a record's or a
/// snapshot's content.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The journal itself failed.
    #[error(transparent)]
    Journal(#[from] journal_fs::Error),
    /// A blob could not be stored or read.
    #[error(transparent)]
    Blob(journal_fs::BlobError),
    /// The branch has no conversational record.
    #[error(
        "the branch has no conversational record for a checkpoint to reach; append a turn first \
         (events with \"family\":\"loop\")"
    )]
    NoTip,
    /// The tip is not a conversational record of the branch, before the checkpoint.
    #[error("{}", match (checkpoint, tip) {
        (Some(at), _) => format!(
            "the tip of the checkpoint at offset {at} is not an earlier conversational record of its \
             branch, within what was asked for; `resume` goes on without it"),
        (None, tip) => format!(
            "offset {} is not a conversational record of the branch; give the offset of the last \
             one that the state has taken in", tip.unwrap_or_default()),
    })]
    InvalidTip {
        /// The stored checkpoint, if one was being restored.
        checkpoint: Option<Offset>,
        /// The tip, if it is an offset at all.
        tip: Option<Offset>,
    },
    /// A turn is open.
    #[error("the turn that started at offset {0} is still open; end it first")]
    MidTurn(Offset),
    /// A reserve is open.
    #[error("the reserve at offset {0} is still open; settle or release it first")]
    MidReserve(Offset),
    /// A state was given as of an offset that the journal doesn't have, or that a rewind has undone.
    #[error(
        "a state as of offset {0} can't be saved: the journal ends before it, or a rewind has undone it"
    )]
    NotLive(Offset),
    /// A stored rewind goes to something that is not an earlier record of its branch.
    #[error(
        "the rewind at offset {0} doesn't go to an earlier record of its branch, so the state is \
         unknown; rewind to an offset before it"
    )]
    InvalidRewind(Offset),
    /// The branch has no live turn, or no record at all.
    #[error("the branch has nothing to undo")]
    NothingToUndo,
    /// The newest turn can't be undone alone, since another one went on after its start.
    #[error(
        "the record at offset {0} is of another turn, and would be undone with the newest one; \
         rewind to an offset instead"
    )]
    TurnsOverlap(Offset),
    /// A request for approval no longer waits.
    #[error("the request at offset {request} no longer waits: {}", match decision {
        Some(decision) => format!("the decision was `{decision}`"),
        None => "it was undone, or its turn has ended".to_owned(),
    })]
    AlreadyDecided {
        /// The request.
        request: Offset,
        /// What was decided, if anything was. All but an explicit allow counts as `Deny`.
        decision: Option<Decision>,
    },
    /// A call may not start, since its approval was denied or is still to be given.
    #[error(
        "the call at offset {0} is not allowed: its approval was denied, or is still to be given"
    )]
    NotAllowed(Offset),
    /// A call may not start, since someone has started or answered it.
    #[error("the call at offset {0} has been started already")]
    AlreadyStarted(Offset),
    /// An append needs a turn that is open.
    #[error("the turn is not open: it has ended, it was undone, or it never started")]
    TurnClosed,
    /// A start was asked for something that is not a tool call.
    #[error("offset {0} is not a tool call")]
    NoSuchCall(Offset),
    /// A decision was given for something that is not a request for approval.
    #[error("offset {0} is not a request for approval")]
    NoSuchRequest(Offset),
    /// The fold's `try_apply` refused a record.
    #[error("the fold can't take in the record at offset {offset}: {cause}")]
    FoldFailed {
        /// The record.
        offset: Offset,
        /// What the fold said.
        #[source]
        cause: Arc<dyn std::error::Error + Send + Sync>,
    },
    /// The state makes a snapshot that could not be restored.
    #[error("the state can't be checkpointed, because its snapshot {0}")]
    UnrestorableSnapshot(#[source] SnapshotFault),
    /// No built-in fold has this name.
    #[error("there is no fold {name:?}: the built-in ones are {built_in}")]
    UnknownFold {
        /// The name that was asked for.
        name: String,
        /// The names that there are, listed for a person.
        built_in: &'static str,
    },
    /// There is no checkpoint to restore from.
    #[error("{}; `resume` folds the journal from its start instead", match at {
        Some(at) => format!("offset {at} is not a checkpoint on the branch"),
        None => format!("the fold {fold} has no checkpoint on the branch"),
    })]
    NoCheckpoint {
        /// The fold's name.
        fold: String,
        /// The offset that was asked for, if one was.
        at: Option<Offset>,
    },
    /// The checkpoint was made by another fold, or another version of this one.
    #[error(
        "the checkpoint at offset {checkpoint} was made by the fold {}, not {wanted}; `resume` \
         goes on without it", found.to_string().escape_debug()
    )]
    FoldMismatch {
        /// The checkpoint.
        checkpoint: Offset,
        /// The fold that made it.
        found: FoldId,
        /// The fold that was to load it.
        wanted: String,
    },
    /// The checkpoint record has the wrong shape.
    #[error(
        "the checkpoint at offset {checkpoint} is malformed: {why}; `resume` goes on without it"
    )]
    MalformedCheckpoint {
        /// The checkpoint.
        checkpoint: Offset,
        /// What is wrong.
        why: &'static str,
    },
    /// The checkpoint's `snapshot_ref` is not `snapshots/<64 hex digits>.json`.
    #[error(
        "the checkpoint at offset {0} points somewhere other than snapshots/<sha256>.json; \
         `resume` goes on without it"
    )]
    MalformedPointer(Offset),
    /// The snapshot's file is gone.
    #[error(
        "{}, the snapshot of the checkpoint at offset {checkpoint}, is missing; `resume` goes on \
         without it", path.display()
    )]
    SnapshotMissing {
        /// The checkpoint.
        checkpoint: Offset,
        /// The file.
        path: PathBuf,
    },
    /// The snapshot's file can't be believed, or the fold can't load it.
    #[error(
        "{}, the snapshot of the checkpoint at offset {checkpoint}, {why}; `resume` goes on \
         without it", path.display()
    )]
    SnapshotCorrupt {
        /// The checkpoint.
        checkpoint: Offset,
        /// The file.
        path: PathBuf,
        /// What is wrong.
        #[source]
        why: SnapshotFault,
    },
    /// The chain is whole, but does not contain the head that was kept.
    #[error(
        "the chain is whole but does not contain that head: {}. Either the head is another \
         session's, or this one was rewritten or cut; compare it with a backup",
        match found {
            Some(hash) => format!("its record {offset} has the hash {hash}"),
            None => format!("it ends at offset {last}"),
        }
    )]
    HeadMismatch {
        /// The offset of the head that was kept.
        offset: Offset,
        /// The hash that the journal has there, or `None` if it ends before it.
        found: Option<Box<Digest>>,
        /// The journal's last offset.
        last: Offset,
    },
    /// A check of a whole store found blobs absent that no record has erased.
    #[error("the blob {hash}, which record {offset} names, is gone but was never erased{}", match others {
        0 => String::new(),
        others => format!(", like {others} more"),
    })]
    BlobGone {
        /// The blob that is named first.
        hash: Box<Digest>,
        /// The first record that names it.
        offset: Offset,
        /// How many others are gone too.
        others: u64,
    },
    /// A line of a kept list of heads is not one.
    #[error(
        "line {0} of the list is neither `SESSION OFFSET:HASH` nor a JSON object with `session`, \
         `offset` and `hash`"
    )]
    InvalidList(u64),
    /// A store was to be compared with evidence that has no session, so that every session would pass.
    #[error("there is no session to compare the store with, so nothing can be proved")]
    NoEvidence,
    /// A fork was asked for at an offset that the journal doesn't have.
    #[error("the journal has no offset {wanted}: it ends at {last}")]
    NoSuchOffset {
        /// The offset that was asked for.
        wanted: Offset,
        /// The journal's last offset.
        last: Offset,
    },
    /// The fold needs records from before the start of a pruned journal.
    #[error(
        "the fold needs the records from offset {needed} on, but the journal starts at {first}; \
         put the older segments back"
    )]
    HistoryMissing {
        /// The first record that is needed.
        needed: Offset,
        /// The first record that is there.
        first: Offset,
    },
}

/// What is wrong with a snapshot. Each message completes the sentence "the snapshot …".
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SnapshotFault {
    /// It passes the size limit. A fold with a smaller state, such as
    /// [`Summary`](crate::folds::Summary), can still be checkpointed.
    #[error("is larger than 64 MiB")]
    TooLarge,
    /// A symlink, a FIFO or a directory is in its place.
    #[error("is not a regular file")]
    NotRegular,
    /// Its bytes are not the ones that the checkpoint names.
    #[error("does not match its hash")]
    WrongHash,
    /// It is not one JSON object within the nesting limit.
    #[error("is unusable: {0}")]
    BadJson(#[from] JsonError),
    /// The state's `Serialize` implementation failed.
    #[error("can't be written as JSON; check that its maps have string keys")]
    Unserializable,
    /// It breaks a rule that holds for the snapshots of its fold, as described.
    #[error("{0}")]
    Forbidden(&'static str),
    /// It is not of the fold's `Snapshot` type, as described.
    #[error("does not fit the fold's type: {0}")]
    WrongType(String),
    /// The fold's `load` returned this error.
    #[error("was refused by the fold: {0}")]
    Refused(#[source] Arc<dyn std::error::Error + Send + Sync>),
}

impl SnapshotFault {
    /// Describes a failure to deserialize by the type that was wanted. The serde error itself is
    /// not kept, since its message quotes the data.
    pub(crate) fn wrong_type(error: serde_json::Error) -> Self {
        let message = error.to_string();
        let is_from_serde = ["invalid ", "unknown "].iter().any(|start| message.starts_with(start));
        Self::WrongType(match message.rsplit_once(", expected ") {
            _ if message.starts_with("missing field `") => message,
            Some((_, wanted)) if is_from_serde => format!("expected {wanted}"),
            _ => format!(
                "a value is not accepted at line {} column {}",
                error.line(),
                error.column()
            ),
        })
    }
}

/// So that `?` works on [`JsonBuf::verbatim`](journal_core::JsonBuf::verbatim) and `parse`.
impl From<JsonError> for Error {
    fn from(error: JsonError) -> Self {
        EventError::from(error).into()
    }
}

impl From<EventError> for Error {
    fn from(error: EventError) -> Self {
        Self::Journal(error.into())
    }
}

impl Classify for Error {
    fn class(&self) -> ErrorClass {
        use ErrorKind::{Corrupt, Invalid, NotFound, Refused};
        match *self {
            Self::Journal(ref error) => error.class(),
            Self::Blob(ref error) => error.class(),
            Self::NoTip => Refused.named("no_tip"),
            Self::InvalidTip { checkpoint, tip } => {
                Refused.named("invalid_tip").at(checkpoint.or(tip))
            }
            Self::MidTurn(offset) => Refused.named("mid_turn").at(offset).retryable(true),
            Self::MidReserve(offset) => Refused.named("mid_reserve").at(offset).retryable(true),
            Self::NotLive(offset) => Refused.named("invalid_tip").at(offset),
            Self::InvalidRewind(offset) => Corrupt.named("invalid_rewind").at(offset),
            Self::NothingToUndo => Refused.named("nothing_to_undo"),
            Self::TurnsOverlap(offset) => Refused.named("turns_overlap").at(offset),
            Self::AlreadyDecided { request, .. } => Refused.named("already_decided").at(request),
            Self::NotAllowed(offset) => Refused.named("not_allowed").at(offset),
            Self::AlreadyStarted(offset) => Refused.named("already_started").at(offset),
            Self::TurnClosed => Refused.named("turn_closed"),
            Self::NoSuchCall(offset) => Invalid.named("no_such_call").at(offset),
            Self::NoSuchRequest(offset) => Invalid.named("no_such_request").at(offset),
            Self::FoldFailed { offset, .. } => Invalid.named("fold_failed").at(offset),
            Self::UnrestorableSnapshot(_) => Invalid.named("unrestorable_snapshot"),
            Self::UnknownFold { .. } => Invalid.named("unknown_fold"),
            Self::NoCheckpoint { at, .. } => NotFound.named("no_checkpoint").at(at),
            Self::FoldMismatch { checkpoint, .. } => Refused.named("fold_mismatch").at(checkpoint),
            Self::MalformedCheckpoint { checkpoint, .. } => {
                Corrupt.named("malformed_checkpoint").at(checkpoint)
            }
            Self::MalformedPointer(offset) => Corrupt.named("malformed_pointer").at(offset),
            Self::SnapshotMissing { checkpoint, .. } => {
                Corrupt.named("snapshot_missing").at(checkpoint)
            }
            Self::SnapshotCorrupt { checkpoint, .. } => {
                Corrupt.named("snapshot_corrupt").at(checkpoint)
            }
            Self::HeadMismatch { offset, .. } => Corrupt.named("head_mismatch").at(offset),
            Self::BlobGone { offset, .. } => Corrupt.named("blob_gone").at(offset),
            Self::InvalidList(_) => Invalid.named("invalid_list"),
            Self::NoEvidence => Corrupt.named("no_evidence"),
            Self::NoSuchOffset { wanted, .. } => Invalid.named("invalid_offset").at(wanted),
            Self::HistoryMissing { needed, .. } => Corrupt.named("history_missing").at(needed),
        }
    }
}

journal_core::error_methods!(Error);
