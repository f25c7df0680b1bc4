//! How objects are named and stored.

use bytes::Bytes;
use journal_core::{Digest, Offset, SnapshotRef};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::error::{Error, Result};

/// The level at which segments are packed too.
const ZSTD_LEVEL: i32 = 3;

/// A SHA-256 hash. It is 64 hex digits, so it is safe in a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Sha(pub Digest);

impl Sha {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Digest::from_bytes(Sha256::digest(bytes).into()))
    }

    /// The local file of the snapshot that has this hash.
    pub fn snapshot_file(self) -> SnapshotRef {
        SnapshotRef::new(self.0)
    }
}

impl TryFrom<String> for Sha {
    type Error = &'static str;

    fn try_from(hex: String) -> Result<Self, Self::Error> {
        Digest::from_hex(&hex).map(Self).ok_or("not a hash")
    }
}

/// A stored object's size, and the hash that names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    pub bytes: u64,
    pub sha256: Sha,
}

impl Object {
    pub fn of(body: &[u8]) -> Self {
        Self { bytes: body.len() as u64, sha256: Sha::of(body) }
    }

    pub fn fits_a_snapshot(self) -> bool {
        self.bytes <= SnapshotRef::MAX_BYTES as u64
    }
}

/// An object with an offset: a snapshot and the record that points at it, or an index page and the
/// highest offset in it or before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObjectAt {
    pub offset: Offset,
    #[serde(flatten)]
    pub object: Object,
}

/// What an object holds, which decides its directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Stored lines, as one zstd frame.
    Records,
    /// Stored lines as they are, which version 1 wrote.
    PlainRecords,
    Snapshot,
    Index,
    Meta,
    /// A piece of the blob that has this hash.
    Piece(Sha),
}

impl Kind {
    /// The key of `object`, below its session's.
    pub fn name(self, object: Object) -> String {
        let hash = object.sha256.0;
        match self {
            Self::Records => format!("records/{hash}.jsonl.zst"),
            Self::PlainRecords => format!("records/{hash}.jsonl"),
            Self::Snapshot => format!("snapshots/{hash}.json"),
            Self::Index => format!("index/{hash}.json"),
            Self::Meta => format!("meta/{hash}.json"),
            Self::Piece(Sha(blob)) => format!("blobs/{blob}/{hash}"),
        }
    }

    /// The bytes that are stored for this content.
    pub fn encode(self, content: Vec<u8>) -> Result<Bytes> {
        if self != Self::Records {
            return Ok(content.into());
        }
        let packed = zstd::bulk::compress(&content, ZSTD_LEVEL);
        Ok(packed.map_err(|error| Error::io("compress records", error))?.into_boxed_slice().into())
    }

    /// The most bytes that can be stored for `object`.
    pub fn stored_limit(self, object: Object) -> u64 {
        match self {
            Self::Records => zstd::zstd_safe::compress_bound(object.bytes as usize) as u64,
            _ => object.bytes,
        }
    }

    /// The content of `stored`, if that is `object`. The error completes the sentence "the file …".
    pub fn decode(self, stored: Bytes, object: Object) -> Result<Bytes, &'static str> {
        let content = match self {
            Self::Records => zstd::bulk::decompress(&stored, object.bytes as usize)
                .map_err(|_| "can't be decompressed to its size")?
                .into(),
            _ => stored,
        };
        match Object::of(&content) {
            found if found == object => Ok(content),
            found if found.bytes < object.bytes => Err("is cut short"),
            _ => Err("does not match its hash"),
        }
    }
}

pub fn to_json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| Error::io("encode an object", error))
}
