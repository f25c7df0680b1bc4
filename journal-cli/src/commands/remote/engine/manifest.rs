//! The stored form of manifests and index pages, and the checks on what they claim.
//!
//! An error here completes the sentence "the file …", and quotes nothing from it.

use journal_core::{Digest, MAX_RECORD_BYTES, Offset, SnapshotRef};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest as _, Sha256};

use crate::failure::Result;
use crate::output::to_json;

const VERSION: u64 = 1;

/// The most bytes in a manifest or an index page.
pub const MAX_LISTING_BYTES: u64 = 64 << 10;
/// A part ends with the record that takes it to this size.
pub const PART_BYTES: u64 = 8 << 20;
/// The most bytes in the parts that a manifest lists itself, all of which a push may merge.
const MAX_LOOSE_BYTES: u64 = 8 << 20;
const MAX_PART_BYTES: u64 = MAX_LOOSE_BYTES + PART_BYTES + MAX_RECORD_BYTES as u64;
const MAX_META_BYTES: u64 = 1 << 20;

/// Names count down from here, so that the newest manifest is the first key of a listing.
const LAST_NUMBER: u64 = 999_999_999_999;

/// A SHA-256 hash. It is 64 hex digits, so it is safe in a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Sha(pub Digest);

impl Sha {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Digest::from_bytes(Sha256::digest(bytes).into()))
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
}

/// The stored lines of the records from `first` to `last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub first: Offset,
    pub last: Offset,
    /// How many rounds of merging made it.
    pub merges: u8,
    #[serde(flatten)]
    pub object: Object,
}

/// An object that belongs to a place in the journal: a snapshot and its checkpoint's offset, or an
/// index page and the highest offset in it or before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placed {
    pub offset: Offset,
    #[serde(flatten)]
    pub object: Object,
}

/// Some of a session's objects, and the index page with those before them. A manifest has one, and
/// an index page is one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    pub earlier: Option<Placed>,
    pub parts: Vec<Part>,
    pub snapshots: Vec<Placed>,
}

impl Listing {
    pub fn decode(body: &[u8]) -> Result<Self, &'static str> {
        let listing: Self = serde_json::from_slice(body).map_err(|_| "is not an index page")?;
        listing.check().map(|()| listing)
    }

    pub fn entries(&self) -> usize {
        self.parts.len() + self.snapshots.len()
    }

    /// The highest offset that it or an earlier page speaks of.
    pub fn reach(&self) -> Offset {
        let placed = self.snapshots.iter().chain(&self.earlier).map(|placed| placed.offset);
        placed.chain(self.parts.iter().map(|part| part.last)).max().unwrap_or_default()
    }

    fn check(&self) -> Result<(), &'static str> {
        let fits = |object: Object, limit| object.bytes <= limit;
        let sizes_fit = self.earlier.iter().all(|page| fits(page.object, MAX_LISTING_BYTES))
            && self.parts.iter().all(|part| fits(part.object, MAX_PART_BYTES))
            && self.snapshots.iter().all(|it| fits(it.object, SnapshotRef::MAX_BYTES as u64));
        if !sizes_fit {
            return Err("lists an object that is larger than any can be");
        }
        let is_range = |part: &Part| (Offset::FIRST..=part.last).contains(&part.first);
        if !self.parts.iter().all(is_range) || !is_unbroken(&self.parts) {
            return Err("lists parts that do not follow one another");
        }
        Ok(())
    }
}

pub fn is_unbroken(parts: &[Part]) -> bool {
    parts.windows(2).all(|pair| pair[0].last.next() == pair[1].first)
}

/// An offset, and a hash that stands for every record up to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub offset: Offset,
    pub hash: Sha,
}

/// A session as one push left it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    pub number: u64,
    /// In microseconds since the epoch.
    pub pushed_at: i64,
    pub chained: bool,
    pub segment_cap: Option<u64>,
    /// The first record's offset. It is above 1 only in a plain journal that was pruned.
    pub first: Offset,
    pub head: Mark,
    /// The size of all the records.
    pub size: u64,
    pub meta: Object,
    #[serde(flatten)]
    pub listing: Listing,
}

/// Nothing else vouches for a manifest's bytes, so its file carries their hash.
#[derive(Deserialize)]
struct Envelope<'a> {
    sha256: Sha,
    #[serde(borrow)]
    manifest: &'a RawValue,
}

/// Why a file was not taken for a manifest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    Version(u64),
    Bad(&'static str),
}

impl Manifest {
    pub fn file_name(number: u64) -> Option<String> {
        Some(format!("{:012}.json", LAST_NUMBER.checked_sub(number)?))
    }

    pub fn number_of(file_name: &str) -> Option<u64> {
        let number = LAST_NUMBER.checked_sub(file_name.strip_suffix(".json")?.parse().ok()?)?;
        (number > 0 && Self::file_name(number)? == file_name).then_some(number)
    }

    pub fn records(&self) -> u64 {
        self.head.offset.next().get().saturating_sub(self.first.get())
    }

    /// The head's hash, if it is one that `journal verify` would print.
    pub fn chain_hash(&self) -> Option<Digest> {
        self.chained.then_some(self.head.hash.0)
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let manifest = to_json(self)?;
        let Sha(hash) = Sha::of(manifest.as_bytes());
        Ok(format!(r#"{{"version":{VERSION},"sha256":"{hash}","manifest":{manifest}}}"#).into())
    }

    pub fn decode(body: &[u8], number: u64) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let malformed = |_| Unreadable::Bad("is not a manifest");
        let Versioned { version } = serde_json::from_slice(body).map_err(malformed)?;
        if version != VERSION {
            return Err(Unreadable::Version(version));
        }
        let envelope: Envelope = serde_json::from_slice(body).map_err(malformed)?;
        if Sha::of(envelope.manifest.get().as_bytes()) != envelope.sha256 {
            return Err(Unreadable::Bad("does not match its hash"));
        }
        let manifest: Self = serde_json::from_str(envelope.manifest.get()).map_err(malformed)?;
        manifest.check(number).map_err(Unreadable::Bad)?;
        Ok(manifest)
    }

    fn check(&self, number: u64) -> Result<(), &'static str> {
        self.listing.check()?;
        let Self { first, head, listing, .. } = self;
        let loose_bytes: u64 = listing.parts.iter().map(|part| part.object.bytes).sum();
        let is_empty = *head == Mark::origin(Offset::FIRST) && *first == Offset::FIRST;
        let rules = [
            (self.number == number, "has another manifest's number"),
            (self.segment_cap != Some(0), "has a segment cap of zero"),
            (self.meta.bytes <= MAX_META_BYTES, "has a meta.json of more than 1 MiB"),
            (loose_bytes <= MAX_LOOSE_BYTES, "lists too much outside its index"),
            (head.offset <= Offset::MAX, "has a head past the last possible offset"),
            (is_empty || (Offset::FIRST..=head.offset).contains(first), "starts after its head"),
            (!self.chained || *first == Offset::FIRST, "has a chain that lacks its start"),
            (listing.reach() == head.offset, "lists objects that do not end at its head"),
        ];
        rules.into_iter().try_for_each(|(holds, flaw)| holds.then_some(()).ok_or(flaw))
    }
}
