//! The manifest: a session as one push left it, and the checks on what it claims.
//!
//! An error here completes the sentence "the file …", and quotes nothing from it.

use journal_core::{Digest, Line, Offset, SessionId, now_micros};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::index::{Listing, MAX_LOOSE_BYTES};
use super::key::Prefix;
use super::newest::NewestField;
use super::object::{Kind, Object, Sha, to_json};
use crate::error::Result;

/// Version 2 adds compressed parts, generations and tombstones. Version 1 is still read.
const VERSION: u64 = 2;
const MAX_META_BYTES: u64 = 1 << 20;

/// An offset, and a hash that stands for every record up to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub offset: Offset,
    pub hash: Sha,
}

impl Fingerprint {
    /// That of no records, in a journal that starts at `first`.
    pub fn before(first: Offset) -> Self {
        Self { offset: first.previous(), hash: Sha(Digest::GENESIS) }
    }

    /// Takes in the next record. A plain journal has no hashes, so one is run over its lines.
    pub fn advance(&mut self, line: &Line<&str>, chained: bool) {
        let running = || journal_chain::running_hash(&self.hash.0, line.line());
        let own = if chained { line.hash() } else { None };
        *self = Self { offset: line.offset(), hash: Sha(own.unwrap_or_else(running)) };
    }
}

/// A session as one push left it.
///
/// A key can be added without a new version if it is optional: a program that doesn't know it
/// ignores it, and leaves it out of the next manifest, so it is never out of date.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// Which push this was, from 1.
    pub number: u64,
    /// In microseconds since the epoch.
    pub pushed_at: i64,
    pub chained: bool,
    pub segment_cap: Option<u64>,
    /// The first record's offset. It is above 1 only in a plain journal that was pruned.
    pub first: Offset,
    pub head: Fingerprint,
    /// The size of all the records.
    pub size: u64,
    pub meta: Object,
    #[serde(flatten)]
    pub listing: Listing,
    /// The snapshots of savepoints. They are listed apart, because version 0.1.0 refuses a `listing`
    /// with a snapshot that no checkpoint names.
    #[serde(default, skip_serializing_if = "Listing::is_empty")]
    pub savepoints: Listing,
    /// It is complete only if there is a `newest` table.
    #[serde(default, skip_serializing_if = "Holds::is_nothing")]
    pub holds: Holds,
    /// The newest snapshot of each kind, fold and branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub newest: Option<NewestField>,
    /// The hash of the server that was last seen to refuse creating an object twice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checked_server: Option<Sha>,
    /// How often the session has been replaced. In version 1, only `meta` tells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<u64>,
    /// Where its objects are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prefix: Option<Prefix>,
    /// Whether the session was packed where it came from.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub packed: bool,
    /// As in `meta`, so that a pull knows where the session belongs before it reads that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy_of: Option<String>,
    /// The start of its title, or else of its first prompt. It is for listings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// The time of its last event, in microseconds since the epoch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_activity: Option<i64>,
}

/// What a manifest's file holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Commit {
    Push(Box<Manifest>),
    /// The session was removed on purpose.
    Tombstone {
        number: u64,
    },
}

/// The stored form of a [`Commit::Tombstone`].
#[derive(Serialize, Deserialize)]
struct Tombstone {
    number: u64,
    /// In microseconds since the epoch.
    removed_at: i64,
}

/// Which of the records that make more work for a pull are among a session's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Holds {
    /// Whether a record names a blob.
    pub blobs: bool,
    pub rewinds: bool,
}

impl Holds {
    fn is_nothing(&self) -> bool {
        *self == Self::default()
    }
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

impl Commit {
    pub fn number(&self) -> u64 {
        match self {
            Self::Push(manifest) => manifest.number,
            Self::Tombstone { number } => *number,
        }
    }

    /// The first manifest that belongs to the same version. Those before it are to be emptied.
    pub fn first_of_version(&self) -> u64 {
        match self {
            Self::Push(manifest) => manifest.prefix.map_or(1, |prefix| prefix.number),
            Self::Tombstone { number } => *number,
        }
    }

    /// Whether neither this commit nor any later one can name an object under `prefix`.
    pub fn has_superseded(&self, prefix: Option<Prefix>) -> bool {
        // A push that is still uploading may yet commit a prefix with a later number.
        prefix.is_none_or(|prefix| prefix.number <= self.number())
            && !matches!(self, Self::Push(manifest) if manifest.prefix == prefix)
    }

    pub fn into_manifest(self) -> Option<Manifest> {
        match self {
            Self::Push(manifest) => Some(*manifest),
            Self::Tombstone { .. } => None,
        }
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let manifest = match self {
            Self::Push(manifest) => to_json(manifest)?,
            &Self::Tombstone { number } => {
                to_json(&Tombstone { number, removed_at: now_micros() })?
            }
        };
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
        if !(1..=VERSION).contains(&version) {
            return Err(Unreadable::Version(version));
        }
        let envelope: Envelope = serde_json::from_slice(body).map_err(malformed)?;
        if Sha::of(envelope.manifest.get().as_bytes()) != envelope.sha256 {
            return Err(Unreadable::Bad("does not match its hash"));
        }
        let text = envelope.manifest.get();
        if serde_json::from_str(text).is_ok_and(|it: Tombstone| it.number == number) {
            return Ok(Self::Tombstone { number });
        }
        let manifest: Manifest = serde_json::from_str(text).map_err(malformed)?;
        manifest.check(number).map_err(Unreadable::Bad)?;
        Ok(Self::Push(manifest.into()))
    }
}

impl Manifest {
    pub fn records(&self) -> u64 {
        self.head.offset.next().get().saturating_sub(self.first.get())
    }

    /// The head's hash, if it is a record's own and not a running one.
    pub fn chain_hash(&self) -> Option<Digest> {
        self.chained.then_some(self.head.hash.0)
    }

    pub fn copy_of(&self) -> Option<SessionId> {
        self.copy_of.as_deref()?.parse().ok()
    }

    /// The objects that the manifest names itself, and not through an index page.
    pub fn objects(&self) -> impl Iterator<Item = (Kind, Object)> {
        let parts = self.listing.parts.iter().map(|part| (part.kind(), part.object));
        let page = self.listing.earlier.map(|page| (Kind::Index, page.object));
        parts.chain(page).chain([(Kind::Meta, self.meta)])
    }

    fn check(&self, number: u64) -> Result<(), &'static str> {
        self.listing.check()?;
        self.savepoints.check()?;
        let Self { first, head, listing, .. } = self;
        let loose_bytes: u64 = listing.parts.iter().map(|part| part.object.bytes).sum();
        let is_empty = *head == Fingerprint::before(Offset::FIRST) && *first == Offset::FIRST;
        let rules = [
            (self.number == number, "has another manifest's number"),
            (self.prefix.is_none_or(|it| it.number <= number), "has a later manifest's prefix"),
            (self.segment_cap != Some(0), "has a segment cap of zero"),
            (self.meta.bytes <= MAX_META_BYTES, "has a meta.json of more than 1 MiB"),
            (
                !self.newest.as_ref().is_some_and(NewestField::is_too_large),
                "lists too many snapshots",
            ),
            (loose_bytes <= MAX_LOOSE_BYTES, "lists too much outside its index"),
            (head.offset <= Offset::MAX, "has a head past the last possible offset"),
            (is_empty || (Offset::FIRST..=head.offset).contains(first), "starts after its head"),
            (!self.chained || *first == Offset::FIRST, "has a chain that lacks its start"),
            (listing.highest_offset() == head.offset, "lists objects that do not end at its head"),
            (self.savepoints.highest_offset() <= head.offset, "lists a savepoint past its head"),
        ];
        match rules.into_iter().find(|(holds, _)| !holds) {
            Some((_, flaw)) => Err(flaw),
            None => Ok(()),
        }
    }
}
