//! The lists of a session's parts and snapshots: the newest in its manifest, the rest in index pages.
//!
//! An error here completes the sentence "the file …", and quotes nothing from it.

use journal_core::{MAX_RECORD_BYTES, Offset};
use serde::{Deserialize, Serialize};

use super::object::{Kind, Object, ObjectAt};

/// The most bytes in a manifest or an index page.
pub const MAX_LISTING_BYTES: u64 = 64 << 10;
/// A part ends with the record that takes it to this size.
pub const PART_BYTES: u64 = 8 << 20;
/// The most bytes in the parts that a manifest lists itself, all of which a push may merge.
pub const MAX_LOOSE_BYTES: u64 = 8 << 20;
const MAX_PART_BYTES: u64 = MAX_LOOSE_BYTES + PART_BYTES + MAX_RECORD_BYTES as u64;

/// An object with the stored lines of the records from `first` to `last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub first: Offset,
    pub last: Offset,
    /// How many rounds of merging made it.
    pub merges: u8,
    /// Whether it is stored compressed, as all are since version 2.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub zstd: bool,
    /// The size and the hash of the lines themselves. So they don't depend on the compressor.
    #[serde(flatten)]
    pub object: Object,
}

impl Part {
    pub fn kind(self) -> Kind {
        if self.zstd { Kind::Records } else { Kind::PlainRecords }
    }
}

/// Some of a session's objects, and the index page that lists those before them. A manifest has two
/// listings, and an index page is one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    pub earlier: Option<ObjectAt>,
    pub parts: Vec<Part>,
    /// In the order of their pushes. One that was sent late has a lower offset than those before it.
    pub snapshots: Vec<ObjectAt>,
}

impl Listing {
    pub fn decode(body: &[u8]) -> Result<Self, &'static str> {
        let listing: Self = serde_json::from_slice(body).map_err(|_| "is not an index page")?;
        listing.check().map(|()| listing)
    }

    pub fn entries(&self) -> usize {
        self.parts.len() + self.snapshots.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries() == 0 && self.earlier.is_none()
    }

    /// The highest offset in this listing or an earlier page.
    pub fn highest_offset(&self) -> Offset {
        let others = self.snapshots.iter().chain(&self.earlier).map(|entry| entry.offset);
        others.chain(self.parts.iter().map(|part| part.last)).max().unwrap_or_default()
    }

    pub fn check(&self) -> Result<(), &'static str> {
        let sizes_fit = self.earlier.is_none_or(|page| page.object.bytes <= MAX_LISTING_BYTES)
            && self.parts.iter().all(|part| part.object.bytes <= MAX_PART_BYTES)
            && self.snapshots.iter().all(|snapshot| snapshot.object.fits_a_snapshot());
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

/// Whether each part starts where the one before it ends.
pub fn is_unbroken(parts: &[Part]) -> bool {
    parts.windows(2).all(|pair| pair[0].last.next() == pair[1].first)
}
