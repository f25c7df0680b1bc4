//! Events: JSON objects that are ready to be appended.

use std::io::Write;
use std::ops::Range;

use serde::Serialize;

use crate::json::{self, Json, JsonError, Member, Normal, Normalizer, Problem};
use crate::record::has_savepoint_keys;
use crate::{
    Classify, Digest, ErrorClass, ErrorKind, MAX_RECORD_BYTES, MAX_RECORD_DEPTH, Offset, Record,
};

/// The keys that a writer sets, in sorted order. All but the last are its alone.
const STAMPED: [&str; 5] = ["batch_size", "hash", "id", "prev_hash", "schema_version"];

/// Why an event can't be appended.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EventError {
    /// The text is not a JSON object that can be stored.
    #[error("{}; {}", .0, advice(.0.problem))]
    Json(#[from] JsonError),
    /// The event has a key that only the writer sets.
    #[error(
        "the top-level key `{0}` belongs to the journal; rename it, or move it under `payload`, \
         for instance by wrapping the whole object as {{\"payload\":…}}"
    )]
    ReservedKey(&'static str),
    /// The event claims to be a checkpoint or a savepoint.
    #[error("a checkpoint or savepoint can't be appended; only saving a state makes such a record")]
    Checkpoint,
    /// The event is a rewind to an offset that is not an earlier record of its branch.
    #[error("a rewind must go to 0, or to the offset of an earlier record of its own branch")]
    InvalidRewind,
    /// The record would pass [`MAX_RECORD_BYTES`].
    #[error(
        "the record is larger than 64 MiB; split it, or store the bulk in a file and log its path"
    )]
    TooLarge,
    /// The value's `Serialize` implementation failed.
    #[error("the value can't be written as JSON; check that its maps have string keys")]
    Unserializable,
}

fn advice(problem: Problem) -> &'static str {
    match problem {
        Problem::NotUtf8 => "convert the text to UTF-8",
        Problem::NotObject => "wrap the value as {\"payload\":…}",
        Problem::DuplicateKey => "remove or rename one of the two",
        Problem::TooDeep(_) => "flatten the value, or store it as a string",
        Problem::IntegerTooLong | Problem::FloatOutOfRange | Problem::FloatTooPrecise => {
            "store the number as a string"
        }
        Problem::Foreign(_) => {
            "have a JSON library write it, with null for a number that is not finite"
        }
        _ => "give one whole JSON object",
    }
}

impl Classify for EventError {
    fn class(&self) -> ErrorClass {
        ErrorKind::Invalid.named(match self {
            Self::Json(JsonError { problem: Problem::TooDeep(_), .. }) => "too_deep",
            Self::Json(JsonError { problem: Problem::IntegerTooLong, .. }) | Self::TooLarge => {
                "too_large"
            }
            Self::InvalidRewind => "invalid_rewind",
            _ => "invalid_event",
        })
    }
}

crate::error_methods!(EventError);

/// A JSON object that has passed an append's checks, held in [normal form](crate::json).
///
/// Any object will do, except one with a top-level `id`, `hash`, `prev_hash` or `batch_size`, or of
/// kind `checkpoint`. A stored record (one with an integer `id` and a `schema_version`) is taken
/// too: it loses those four keys and is stamped anew.
#[derive(Clone, Debug)]
pub struct Event {
    json: json::JsonBuf,
    /// For each of [`STAMPED`], where in the text it would sort.
    places: [usize; STAMPED.len()],
    has_schema_version: bool,
    has_floats: bool,
    has_type_rewind: bool,
    replaced_surrogates: bool,
}

/// What a writer adds to an event to make it a record. Only a writer or a seal needs this: see
/// [`Event::write_record`].
#[derive(Clone, Copy, Debug)]
pub struct Stamp<'a> {
    /// The record's `id`.
    pub offset: Offset,
    /// The JSON string for `schema_version`, used unless the event has its own.
    pub schema_version: Json<'a>,
    /// For the first record of an atomic batch, how many records the batch has.
    pub batch_size: Option<u64>,
    /// In a chain, the hash of the record before.
    pub prev_hash: Option<&'a Digest>,
}

impl Event {
    /// Checks JSON text. It fails unless the text is one object that an append accepts.
    pub fn from_json(text: &str) -> Result<Self, EventError> {
        let normal = normalize(Normalizer::new(MAX_RECORD_DEPTH), text)?;
        let text = normal.json.text();
        let (mut reserved, mut has_integer_id, mut has_schema_version) = (None, false, false);
        for member in &normal.members {
            let value = || Json::new(&text[member.colon + 1..member.end]);
            match member.key(text) {
                b"kind" if value().text() == "\"checkpoint\"" => {
                    return Err(EventError::Checkpoint);
                }
                b"kind"
                    if value().text() == "\"savepoint\""
                        && has_savepoint_keys(normal.json.as_json()) =>
                {
                    return Err(EventError::Checkpoint);
                }
                b"schema_version" => has_schema_version = true,
                b"id" => (reserved, has_integer_id) = (Some("id"), value().is_integer()),
                b"batch_size" => reserved = Some("batch_size"),
                b"hash" => reserved = Some("hash"),
                b"prev_hash" => reserved = reserved.or(Some("prev_hash")),
                _ => {}
            }
        }
        match reserved {
            None => Ok(Self::index(normal)),
            Some(_) if has_integer_id && has_schema_version => Self::unstamp(&normal),
            Some(key) => Err(EventError::ReservedKey(key)),
        }
    }

    /// Checks bytes that should be JSON text. It fails at whatever an append would refuse.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, EventError> {
        Self::from_json(json::utf8(bytes)?)
    }

    /// Serializes a value with `serde_json`, and checks the result.
    pub fn from_value(value: &impl Serialize) -> Result<Self, EventError> {
        Self::from_json(&serde_json::to_string(value).map_err(|_| EventError::Unserializable)?)
    }

    /// Skips the checks on keys, for the records that this crate builds itself.
    pub(crate) fn trusted(text: &str) -> Result<Self, EventError> {
        normalize(Normalizer::new(MAX_RECORD_DEPTH), text).map(Self::index)
    }

    fn unstamp(stored: &Normal) -> Result<Self, EventError> {
        let text = stored.json.text();
        let is_stamp =
            |member: &&Member| STAMPED[..4].iter().any(|key| key.as_bytes() == member.key(text));
        let kept = stored.members.iter().filter(|member| !is_stamp(member));
        let kept: Vec<&str> = kept.map(|member| &text[member.start..member.end]).collect();
        let event = Self::trusted(&format!("{{{}}}", kept.join(",")))?;
        Ok(Self { replaced_surrogates: stored.replaced_surrogates, ..event })
    }

    fn index(normal: Normal) -> Self {
        let text = normal.json.text();
        let mut members = normal.members.iter().peekable();
        let places = STAMPED.map(|key| {
            while members.next_if(|member| member.is_before(text, key)).is_some() {}
            members.peek().map_or(text.len(), |member| member.start)
        });
        let is_type_rewind =
            |member: &Member| &text[member.start..member.end] == r#""type":"rewind""#;
        Self {
            has_type_rewind: normal.members.iter().any(is_type_rewind),
            has_schema_version: members
                .peek()
                .is_some_and(|next| next.key(text) == b"schema_version"),
            json: normal.json,
            places,
            has_floats: normal.has_floats,
            replaced_surrogates: normal.replaced_surrogates,
        }
    }

    /// The event's JSON.
    pub fn json(&self) -> Json<'_> {
        self.json.as_json()
    }

    /// A quick test that is false for almost every event but a rewind. If it is true,
    /// [`Line::rewind`](crate::Line::rewind) of the event's record tells for certain.
    pub fn may_be_rewind(&self) -> bool {
        self.has_type_rewind
    }

    /// Whether the text had a lone surrogate escape, such as half an emoji, which is now U+FFFD.
    pub fn replaced_surrogates(&self) -> bool {
        self.replaced_surrogates
    }

    /// The same event with each float written by `respell`, or `None` if it has no floats. A seal uses
    /// this to hash each number in one spelling. It fails if `respell` refuses a float.
    pub fn respell_floats(
        &self,
        respell: fn(&str, &mut String) -> Result<(), Problem>,
    ) -> Result<Option<Self>, EventError> {
        let rules = Normalizer::new(MAX_RECORD_DEPTH).floats(respell);
        self.has_floats.then(|| normalize(rules, self.json.text()).map(Self::index)).transpose()
    }

    /// Appends the stamped record to `out`, in normal form and without a newline.
    ///
    /// With a `prev_hash` in the stamp, the record gets a `hash` of zeros for a seal to fill in.
    /// The range is where that member lies in `out`, with its comma; otherwise it is empty.
    pub fn write_record(&self, stamp: &Stamp<'_>, out: &mut Vec<u8>) -> Range<usize> {
        let text = self.json.text().as_bytes();
        let mut from = 1;
        // Each run of members ends in a comma, which stands in for the closing brace too.
        let mut members_until = |place: usize, out: &mut Vec<u8>| {
            if place > from + 1 {
                out.extend_from_slice(&text[from..place - 1]);
                out.push(b',');
            }
            from = place;
        };
        let hash_member = |key: &[u8], hash: &Digest, out: &mut Vec<u8>| {
            out.extend_from_slice(key);
            out.extend_from_slice(hash.as_hex());
            out.extend_from_slice(b"\",");
        };
        let [batch_size, hash, id, prev_hash, schema_version] = self.places;

        out.push(b'{');
        if let Some(size) = stamp.batch_size {
            members_until(batch_size, out);
            let _ = write!(out, "\"batch_size\":{size},");
        }
        members_until(hash, out);
        let hash_start = out.len();
        if stamp.prev_hash.is_some() {
            hash_member(b"\"hash\":\"", &Digest::GENESIS, out);
        }
        let hash = hash_start..out.len();
        members_until(id, out);
        let _ = write!(out, "\"id\":{},", stamp.offset.get());
        if let Some(previous) = stamp.prev_hash {
            members_until(prev_hash, out);
            hash_member(b"\"prev_hash\":\"", previous, out);
        }
        if !self.has_schema_version {
            members_until(schema_version, out);
            out.extend_from_slice(b"\"schema_version\":");
            out.extend_from_slice(stamp.schema_version.text().as_bytes());
            out.push(b',');
        }
        members_until(text.len(), out);
        out.pop();
        out.push(b'}');
        hash
    }
}

fn normalize(rules: Normalizer, text: &str) -> Result<Normal, EventError> {
    if text.len() > MAX_RECORD_BYTES {
        return Err(EventError::TooLarge);
    }
    let normal = rules.run(text)?;
    if !normal.json.as_json().is_object() {
        return Err(JsonError::from(Problem::NotObject.at(0)).into());
    }
    Ok(normal)
}

/// Anything that an append takes: an [`Event`], an [`AgentEvent`](crate::AgentEvent), a
/// `serde_json::Value`, JSON text, or a [`Record`] to be stamped anew.
///
/// A `&str` or a `String` here is **JSON text**, and must be one whole object. In a field of an
/// [`AgentEvent`](crate::AgentEvent#strings-and-json-text) it is a string.
pub trait IntoEvent {
    /// Checks the value. An append may be under way for it, so this must not write to a journal.
    fn into_event(self) -> Result<Event, EventError>;
}

impl IntoEvent for Event {
    fn into_event(self) -> Result<Event, EventError> {
        Ok(self)
    }
}

impl IntoEvent for &str {
    fn into_event(self) -> Result<Event, EventError> {
        Event::from_json(self)
    }
}

impl IntoEvent for String {
    fn into_event(self) -> Result<Event, EventError> {
        Event::from_json(&self)
    }
}

impl IntoEvent for &String {
    fn into_event(self) -> Result<Event, EventError> {
        Event::from_json(self)
    }
}

impl IntoEvent for serde_json::Value {
    fn into_event(self) -> Result<Event, EventError> {
        Event::from_value(&self)
    }
}

impl IntoEvent for json::JsonBuf {
    fn into_event(self) -> Result<Event, EventError> {
        Event::from_json(self.text())
    }
}

impl IntoEvent for &Record {
    fn into_event(self) -> Result<Event, EventError> {
        Event::from_json(self.line())
    }
}
