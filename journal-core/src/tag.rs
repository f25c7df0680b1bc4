//! What a record is, by its `kind`, `family` and `type`. It is worked out once, when the line is indexed,
//! since a fold asks many such questions of every record.

use crate::Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tag {
    Checkpoint,
    Savepoint,

    TurnStarted,
    ItemStarted,
    ItemCompleted,
    TurnCompleted,
    TurnCanceled,
    Error,
    ApprovalRequested,

    ApprovalDecided,
    Reserve,
    Settle,
    Release,

    Rewind,
    Compaction,
    Injected,
    ContextEdit,
    State,
    Retry,
    Usage,
    ToolStarted,
    ToolInterrupted,
    /// The erasure of a blob, the source line of an import, or what a copy has left of a pointer.
    PermanentNote,

    Other,
}

impl Tag {
    /// Takes the stored values of the three keys. One that is absent is empty.
    #[inline]
    pub fn read(kind: &[u8], family: &[u8], event_type: &[u8]) -> Self {
        match Self::of(kind, family, event_type) {
            Self::Other if [kind, family, event_type].iter().any(|it| it.contains(&b'\\')) => {
                Self::of(&unescaped(kind), &unescaped(family), &unescaped(event_type))
            }
            tag => tag,
        }
    }

    /// Like [`read`](Self::read), for values that have no escapes.
    #[inline]
    fn of(kind: &[u8], family: &[u8], event_type: &[u8]) -> Self {
        match kind {
            b"" | b"null" | b"\"event\"" => {}
            b"\"checkpoint\"" => return Self::Checkpoint,
            b"\"savepoint\"" => return Self::Savepoint,
            _ => return Self::Other,
        }
        let [b'"', event_type @ .., b'"'] = event_type else { return Self::Other };
        let family = if let [b'"', word @ .., b'"'] = family { word } else { b"" };
        match (family, event_type) {
            (b"loop", b"item_completed") => Self::ItemCompleted,
            (b"loop", b"item_started") => Self::ItemStarted,
            (b"loop", b"turn_started") => Self::TurnStarted,
            (b"loop", b"turn_completed") => Self::TurnCompleted,
            (b"loop", b"turn_canceled") => Self::TurnCanceled,
            (b"loop", b"error") => Self::Error,
            (b"loop", b"approval_requested") => Self::ApprovalRequested,
            (_, b"approval_decided" | b"approval") => Self::ApprovalDecided,
            (_, b"reserve") => Self::Reserve,
            (_, b"settle") => Self::Settle,
            (_, b"release") => Self::Release,
            (b"meta", b"rewind") => Self::Rewind,
            (b"meta", b"compaction") => Self::Compaction,
            (b"meta", b"injected") => Self::Injected,
            (b"meta", b"context_edit") => Self::ContextEdit,
            (b"meta", b"state") => Self::State,
            (b"meta", b"retry") => Self::Retry,
            (b"meta", b"usage") => Self::Usage,
            (b"meta", b"tool_started") => Self::ToolStarted,
            (b"meta", b"tool_interrupted") => Self::ToolInterrupted,
            (
                b"meta",
                b"blob_erased" | b"source_line" | b"former_checkpoint" | b"former_savepoint",
            ) => Self::PermanentNote,
            _ => Self::Other,
        }
    }

    #[inline]
    pub fn is_conversational(self) -> bool {
        use Tag::*;
        matches!(
            self,
            TurnStarted
                | ItemStarted
                | ItemCompleted
                | TurnCompleted
                | TurnCanceled
                | Error
                | ApprovalRequested
        )
    }

    #[inline]
    pub fn is_permanent(self) -> bool {
        matches!(self, Self::Reserve | Self::Settle | Self::Release | Self::PermanentNote)
    }
}

#[cold]
fn unescaped(value: &[u8]) -> Vec<u8> {
    let word = str::from_utf8(value).ok().and_then(|text| Json::new(text).as_str());
    word.map_or(value.to_vec(), |word| format!("\"{word}\"").into_bytes())
}
