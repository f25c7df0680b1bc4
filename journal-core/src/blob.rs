//! Blobs: files of a session that records name by their hash, and the records that store and erase
//! them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{AgentEvent, Digest, Json, JsonBuf, Line, Offset};

const KEY: &str = "$blob";
const STORED: &str = "blob_stored";
const ERASED: &str = "blob_erased";

/// The value that stands for a blob: `{"$blob":"blobs/<sha256>","bytes":N,"media":"image/png"}`.
///
/// It counts anywhere in a record, but only with a path of exactly that form, so it can't name a
/// file outside its session. Text that spells one, as in a `{"$json":…}` value, names nothing.
///
/// ```
/// use journal_core::{AgentEvent, BlobRef, Digest, IntoEvent};
///
/// let picture = BlobRef::new(Digest::from_bytes([7; 32]), 1024, Some("image/png"));
/// let event = AgentEvent::turn_started("t1", "What is this?").with("picture", &picture);
/// assert_eq!(BlobRef::all_in(event.into_event()?.json()), [picture]);
/// # Ok::<(), journal_core::EventError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct BlobRef {
    /// The SHA-256 of the content, which is also the file's name.
    pub hash: Digest,
    /// The content's length. Another program's reference may lack it.
    pub bytes: Option<u64>,
    /// The content's media type, if one was given.
    pub media: Option<String>,
}

impl BlobRef {
    /// The most bytes in a blob: 1 GiB.
    pub const MAX_BYTES: u64 = 1 << 30;

    /// The key that makes an object a reference.
    pub const KEY: &str = KEY;

    /// A reference to content with this hash and length.
    pub fn new(hash: Digest, bytes: u64, media: Option<&str>) -> Self {
        Self { hash, bytes: Some(bytes), media: media.map(str::to_owned) }
    }

    /// The path, within its session, of the blob with this hash.
    pub fn path_of(hash: &Digest) -> String {
        format!("blobs/{hash}")
    }

    /// The hash in a path of exactly the form `blobs/<64 hex digits>`.
    pub fn hash_in(path: &str) -> Option<Digest> {
        Digest::from_hex(path.strip_prefix("blobs/")?)
    }

    /// Reads a value that is a reference.
    pub fn from_json(value: Json<'_>) -> Option<Self> {
        let [path, bytes, media] = value.pick([KEY, "bytes", "media"]);
        Some(Self {
            hash: Self::hash_in(&path?.as_str()?)?,
            bytes: bytes.and_then(Json::as_u64),
            media: media.and_then(Json::as_str).map(Into::into),
        })
    }

    /// Every reference in a value, at any depth, in stored order. A value that has none is nearly
    /// always told by a search of its text, without parsing.
    pub fn all_in(value: Json<'_>) -> Vec<Self> {
        let mut found = Vec::new();
        collect(value, &mut found);
        found
    }
}

fn collect(value: Json<'_>, found: &mut Vec<BlobRef>) {
    if !(value.is_object() || value.is_array()) || !may_spell_key(value.text()) {
        return;
    }
    found.extend(BlobRef::from_json(value));
    for inner in value.members().map(|(_, inner)| inner).chain(value.elements()) {
        collect(inner, found);
    }
}

/// Another program may have written the key's characters as escapes, from `\u0024` to `\u006f`.
fn may_spell_key(text: &str) -> bool {
    text.contains(KEY)
        || (text.contains("\\u00") && (text.contains("\\u0024") || text.contains("\\u006")))
}

impl From<&BlobRef> for JsonBuf {
    fn from(blob: &BlobRef) -> Self {
        let mut members = vec![(KEY, Self::from(BlobRef::path_of(&blob.hash)))];
        members.extend(blob.bytes.map(|bytes| ("bytes", bytes.into())));
        members.extend(blob.media.as_deref().map(|media| ("media", media.into())));
        Self::object(members)
    }
}

impl From<BlobRef> for JsonBuf {
    fn from(blob: BlobRef) -> Self {
        Self::from(&blob)
    }
}

impl Serialize for BlobRef {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        JsonBuf::from(self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for BlobRef {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = JsonBuf::from(serde_json::Value::deserialize(deserializer)?);
        Self::from_json(value.as_json()).ok_or_else(|| de::Error::custom("not a blob's reference"))
    }
}

impl AgentEvent {
    /// The record that says that a blob has been stored. `Journal::put_blob` appends it for you. If you
    /// store a blob with `stage_blob` or `share_blob`, append this afterwards.
    pub fn blob_stored(blob: &BlobRef) -> Self {
        Self::meta(STORED).with("blob", blob)
    }

    /// The record that says that a blob has been erased. `Journal::erase_blob` appends it for you. It
    /// deletes nothing by itself, so append it only when the session doesn't have the blob.
    pub fn blob_erased(hash: &Digest) -> Self {
        Self::meta(ERASED).with("path", BlobRef::path_of(hash))
    }
}

impl<T: AsRef<str>> Line<T> {
    /// The blobs that the record names, anywhere in it. See [`BlobRef::all_in`].
    pub fn blobs(&self) -> Vec<BlobRef> {
        BlobRef::all_in(self.json())
    }

    /// The blob that the record says was put.
    pub fn stored_blob(&self) -> Option<BlobRef> {
        BlobRef::from_json(self.meta_payload(STORED)?.get("blob")?)
    }

    /// The hash of the blob that the record says was erased. An erasure does not name its blob.
    pub fn erased_blob(&self) -> Option<Digest> {
        BlobRef::hash_in(&self.meta_payload(ERASED)?.get("path")?.as_str()?)
    }

    fn meta_payload(&self, event_type: &str) -> Option<Json<'_>> {
        let is_it =
            self.event_type()? == event_type && self.family()? == "meta" && self.kind() == "event";
        self.payload().filter(|_| is_it)
    }
}

/// Which blobs a run of records names, and which of them it has erased. Branches and rewinds make no
/// difference to that.
///
/// An erasure lasts until the same content is put again. Naming the blob does not end it, since a
/// harness may well repeat an old reference.
#[derive(Clone, Debug, Default)]
pub struct BlobLedger {
    /// The first record that names each blob.
    named: BTreeMap<Digest, Offset>,
    /// The record of each erasure that still holds.
    erased: BTreeMap<Digest, Offset>,
    /// The blobs that were put, which ends an erasure in any earlier run of records too.
    stored: BTreeSet<Digest>,
}

impl BlobLedger {
    /// Notes the blobs that the next record names, stores or erases.
    pub fn note(&mut self, record: &Line<impl AsRef<str>>) {
        for blob in record.blobs() {
            self.named.entry(blob.hash).or_insert(record.offset());
        }
        if let Some(hash) = record.erased_blob() {
            self.erased.insert(hash, record.offset());
        } else if let Some(blob) = record.stored_blob() {
            self.erased.remove(&blob.hash);
            self.stored.insert(blob.hash);
        }
    }

    /// Moves the ledger of the records that come next into this one.
    #[inline]
    pub fn append(&mut self, later: &mut Self) {
        if later.named.is_empty() && later.erased.is_empty() {
            return;
        }
        let Self { named, erased, stored } = std::mem::take(later);
        for (hash, offset) in named {
            self.named.entry(hash).or_insert(offset);
        }
        for hash in stored {
            self.erased.remove(&hash);
            self.stored.insert(hash);
        }
        self.erased.extend(erased);
    }

    /// The first record that names the blob.
    pub fn named_at(&self, hash: &Digest) -> Option<Offset> {
        self.named.get(hash).copied()
    }

    /// The record that erased the blob, unless it has been put again since.
    pub fn erased_at(&self, hash: &Digest) -> Option<Offset> {
        self.erased.get(hash).copied()
    }

    /// Whether the session should have the blob's file: it is named, and not erased.
    pub fn is_wanted(&self, hash: &Digest) -> bool {
        self.named.contains_key(hash) && !self.erased.contains_key(hash)
    }

    /// The blobs whose files the session should have, in the order of their hashes.
    pub fn wanted(&self) -> impl Iterator<Item = Digest> {
        self.named.keys().copied().filter(|hash| self.is_wanted(hash))
    }

    /// The blobs that are erased, in the order of their hashes.
    pub fn erased(&self) -> impl Iterator<Item = Digest> {
        self.erased.keys().copied()
    }
}
