//! Records: stored lines, with an index of the keys that a journal interprets.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use crate::json::{Json, JsonError, scan_object};
use crate::rewind::Target;
use crate::tag::Tag;
use crate::{Body, Digest, MAIN_BRANCH, MAX_RECORD_BYTES, MAX_RECORD_DEPTH, Offset};

/// The type of the meta records in which an import keeps each line of its transcript.
pub const SOURCE_LINE: &str = "source_line";

/// Why a line is not a record.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecordError {
    /// The line is not a JSON object within the format's limits.
    #[error(transparent)]
    Json(#[from] JsonError),
    /// The line has no usable `id`.
    #[error("its `id` is missing or is not a positive integer")]
    NoId,
    /// The line is longer than [`MAX_RECORD_BYTES`].
    #[error("longer than the 64 MiB that a record may have")]
    TooLarge,
}

#[derive(Clone, Copy)]
enum Key {
    Id,
    Kind,
    Family,
    Type,
    Branch,
    Turn,
    Ts,
    Payload,
    Hash,
    PrevHash,
    BatchSize,
}

/// The index of one line: its offset, and where the values of the interpreted keys lie.
#[derive(Clone, Copy, Debug)]
struct Envelope {
    offset: Offset,
    tag: Tag,
    /// By [`Key`]. An absent key has an empty range.
    spans: [(u32, u32); Key::BatchSize as usize + 1],
}

/// A checked and indexed line. `T` is what holds the text: code that only passes over
/// records borrows it, and everything else uses [`Record`].
#[derive(Clone)]
pub struct Line<T> {
    text: T,
    envelope: Envelope,
}

/// A stored event or checkpoint that owns its line. The payload is parsed only on demand.
pub type Record = Line<String>;

impl Record {
    /// Checks one line, given without its newline. It fails unless the line is a JSON object within
    /// the format's limits, with a positive integer as its `id`.
    pub fn parse(line: &str) -> Result<Self, RecordError> {
        Line::scan(line).map(|line| line.to_record())
    }

    /// Gives up the stored line.
    pub fn into_line(self) -> String {
        self.text
    }
}

impl<'a> Line<&'a str> {
    /// Checks one line, without copying it.
    pub fn scan(text: &'a str) -> Result<Self, RecordError> {
        Self::index::<false>(text, |_| true)
    }

    /// Like [`scan`](Self::scan), but the line must be in [normal form](crate::json), with floats
    /// that `float_ok` accepts. A seal uses this to check that a line has the one spelling that is hashed.
    pub fn scan_normal(text: &'a str, float_ok: fn(&str) -> bool) -> Result<Self, RecordError> {
        Self::index::<true>(text, float_ok)
    }

    #[inline]
    fn index<const NORMAL: bool>(
        text: &'a str,
        float_ok: fn(&str) -> bool,
    ) -> Result<Self, RecordError> {
        if text.len() > MAX_RECORD_BYTES {
            return Err(RecordError::TooLarge);
        }
        let mut envelope =
            Envelope { offset: Offset::ZERO, tag: Tag::Other, spans: Default::default() };
        scan_object::<NORMAL>(text, MAX_RECORD_DEPTH, float_ok, |key, value| {
            let key = match key {
                b"id" => Key::Id,
                b"kind" => Key::Kind,
                b"family" => Key::Family,
                b"type" => Key::Type,
                b"branch_id" => Key::Branch,
                b"turn_id" => Key::Turn,
                b"ts" => Key::Ts,
                b"payload" => Key::Payload,
                b"hash" => Key::Hash,
                b"prev_hash" => Key::PrevHash,
                b"batch_size" => Key::BatchSize,
                _ => return,
            };
            // Of a repeated key, Raxol Journal reads the first.
            let span = &mut envelope.spans[key as usize];
            if span.1 == 0 {
                *span = (value.start as u32, value.end as u32);
            }
        })
        .map_err(JsonError::from)?;
        let mut line = Self { text, envelope };
        let id = line.value(Key::Id).and_then(Json::as_u64).map(Offset::new);
        let id = id.filter(|id| (Offset::FIRST..=Offset::MAX).contains(id));
        line.envelope.offset = id.ok_or(RecordError::NoId)?;
        let stored = |key| text.as_bytes().get(line.span(key)).unwrap_or_default();
        line.envelope.tag = Tag::read(stored(Key::Kind), stored(Key::Family), stored(Key::Type));
        Ok(line)
    }

    /// Copies the line.
    #[inline]
    pub fn to_record(&self) -> Record {
        Line { text: self.text.to_owned(), envelope: self.envelope }
    }
}

impl<T: AsRef<str>> Line<T> {
    #[inline]
    fn span(&self, key: Key) -> Range<usize> {
        let (start, end) = self.envelope.spans[key as usize];
        start as usize..end as usize
    }

    #[inline]
    fn value(&self, key: Key) -> Option<Json<'_>> {
        let text = self.line().get(self.span(key))?;
        (!text.is_empty() && text != "null").then_some(Json::new(text))
    }

    /// The line as it is stored, without its newline.
    #[inline]
    pub fn line(&self) -> &str {
        self.text.as_ref()
    }

    /// The whole record, for keys that have no method of their own.
    pub fn json(&self) -> Json<'_> {
        Json::new(self.line().trim_ascii())
    }

    /// The record's `id`.
    #[inline]
    pub fn offset(&self) -> Offset {
        self.envelope.offset
    }

    /// `kind`, which is `event` when absent.
    #[inline]
    pub fn kind(&self) -> Cow<'_, str> {
        self.value(Key::Kind).map_or(Cow::Borrowed("event"), Json::to_text)
    }

    /// `family`: `loop` for the conversation, `meta` for bookkeeping.
    #[inline]
    pub fn family(&self) -> Option<Cow<'_, str>> {
        self.value(Key::Family)?.as_str()
    }

    /// `type`.
    #[inline]
    pub fn event_type(&self) -> Option<Cow<'_, str>> {
        self.value(Key::Type)?.as_str()
    }

    /// `branch_id`, which is `main` when absent.
    #[inline]
    pub fn branch(&self) -> Cow<'_, str> {
        self.value(Key::Branch).map_or(Cow::Borrowed(MAIN_BRANCH), Json::to_text)
    }

    /// `turn_id`, which is usually a string.
    pub fn turn_id(&self) -> Option<Json<'_>> {
        self.value(Key::Turn)
    }

    /// `ts`, in microseconds since the Unix epoch. That is the format's unit, but a time that was stored
    /// in seconds, milliseconds or nanoseconds, or as ISO 8601 text, is converted.
    pub fn ts(&self) -> Option<i64> {
        crate::time::micros(self.value(Key::Ts)?)
    }

    /// `payload`.
    pub fn payload(&self) -> Option<Json<'_>> {
        self.value(Key::Payload)
    }

    /// The record as a typed agent event.
    pub fn body(&self) -> Body<'_> {
        Body::read(self.tag(), self.payload())
    }

    #[inline]
    pub(crate) fn tag(&self) -> Tag {
        self.envelope.tag
    }

    /// `hash`, if it is spelled as one.
    #[inline]
    pub fn hash(&self) -> Option<Digest> {
        self.digest(Key::Hash)
    }

    /// `prev_hash`, if it is spelled as one.
    #[inline]
    pub fn prev_hash(&self) -> Option<Digest> {
        self.digest(Key::PrevHash)
    }

    #[inline]
    fn digest(&self, key: Key) -> Option<Digest> {
        Digest::from_hex(self.value(key)?.text().strip_prefix('"')?.strip_suffix('"')?)
    }

    /// The bytes of the line at which the value of `hash` lies, with its quotes. The range is empty if the
    /// line has no `hash`.
    #[inline]
    pub fn hash_span(&self) -> Range<usize> {
        self.span(Key::Hash)
    }

    /// Whether it has a `hash` or a `prev_hash` key, whatever the value.
    pub fn has_chain_keys(&self) -> bool {
        !self.span(Key::Hash).is_empty() || !self.span(Key::PrevHash).is_empty()
    }

    /// On the first record of an atomic batch, the number of records in the batch.
    #[inline]
    pub fn batch_size(&self) -> Option<u64> {
        self.value(Key::BatchSize)?.as_u64()
    }

    /// Whether it is a checkpoint record, well formed or not.
    #[inline]
    pub fn is_checkpoint(&self) -> bool {
        self.tag() == Tag::Checkpoint
    }

    /// Whether it is a savepoint record: of that kind, with a `through` and a `snapshot_ref`.
    #[inline]
    pub fn is_savepoint(&self) -> bool {
        self.tag() == Tag::Savepoint && has_savepoint_keys(self.json())
    }

    /// Whether it is a checkpoint or a savepoint. No fold sees one, and an append refuses one.
    #[inline]
    pub fn is_pointer(&self) -> bool {
        self.is_checkpoint() || self.is_savepoint()
    }

    /// Where it goes back to, if it is a rewind.
    #[inline]
    pub fn rewind(&self) -> Option<Target<'_>> {
        if self.tag() == Tag::Rewind { Target::read(self.payload()?) } else { None }
    }

    /// Whether a rewind can undo it. That is every record but these: a pointer or what a copy
    /// has left of one, a rewind, a reserve or its closer, the erasure of a blob, and the
    /// source line of an import.
    pub fn is_undoable(&self) -> bool {
        !self.is_permanent() && !self.is_pointer() && self.rewind().is_none()
    }

    /// Whether it counts for a fold even where a rewind has passed over it.
    #[inline]
    pub fn is_permanent(&self) -> bool {
        self.tag().is_permanent() || self.stopped_turns().next().is_some()
    }

    /// For a rewind: the ids of the turns that it undid before they had completed. A reply may still be on
    /// its way to one of them.
    pub fn stopped_turns(&self) -> impl Iterator<Item = Json<'_>> {
        let turns = self.rewind().and_then(|_| self.payload()?.get("stopped_turns"));
        turns.into_iter().flat_map(Json::elements)
    }

    /// Whether it holds a line of an imported transcript.
    pub fn is_source_line(&self) -> bool {
        self.event_type().is_some_and(|name| name == SOURCE_LINE)
            && self.family().is_some_and(|family| family == "meta")
    }

    /// Whether an import wrote it, from a line of a transcript.
    pub fn is_imported(&self) -> bool {
        let provenance = self.json().get("provenance");
        matches!(provenance.map(|it| it.pick(["format", "line"])), Some([Some(_), Some(_)]))
    }

    /// Whether it ends a turn. A `turn_completed` with `"final": false` ends only a round of tool
    /// calls, unless an import wrote it: there it marks a turn that the next prompt cut short.
    pub fn ends_turn(&self) -> bool {
        match self.tag() {
            Tag::TurnCompleted => {
                let is_final =
                    self.payload().and_then(|it| it.get("final")?.as_bool()) != Some(false);
                is_final || self.is_imported()
            }
            tag => matches!(tag, Tag::TurnCanceled | Tag::Error),
        }
    }

    /// Whether it is part of the conversation on `branch`. A fold sees these, unless it
    /// [chooses](crate::Fold::accepts) others.
    #[inline]
    pub fn is_conversational(&self, branch: &str) -> bool {
        self.tag().is_conversational() && self.branch() == branch
    }
}

impl<T: AsRef<str>> PartialEq for Line<T> {
    fn eq(&self, other: &Self) -> bool {
        self.line() == other.line()
    }
}

impl<T: AsRef<str>> Eq for Line<T> {}

impl<T: AsRef<str>> fmt::Debug for Line<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.line())
    }
}

/// The first version took any event of the kind `savepoint`, so the kind alone doesn't make one.
pub(crate) fn has_savepoint_keys(record: Json<'_>) -> bool {
    matches!(record.pick(["through", "snapshot_ref"]), [Some(_), Some(_)])
}

/// The tip of `branch` among `records`: its newest conversational record.
pub fn tip<'a>(records: impl IntoIterator<Item = &'a Record>, branch: &str) -> Option<Offset> {
    records.into_iter().filter(|record| record.is_conversational(branch)).map(Line::offset).max()
}
