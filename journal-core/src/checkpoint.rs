//! Checkpoints and savepoints: records that point at a snapshot, and never hold the state itself.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::{Digest, Json, Offset, Record};

/// A fold's name and version, written `name@version`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct FoldId {
    /// The fold's name.
    pub name: String,
    /// The fold's version.
    pub version: u32,
}

impl FoldId {
    /// The fold of a snapshot whose record names none. Raxol Journal has no other.
    pub const UNLABELLED: &str = "applied";

    /// Pairs a name with a version.
    pub fn new(name: &str, version: u32) -> Self {
        Self { name: name.to_owned(), version }
    }

    /// Reads `name@version`.
    pub fn parse(label: &str) -> Option<Self> {
        let (name, version) = label.rsplit_once('@')?;
        Some(Self::new(name, version.parse().ok()?))
    }

    /// The fold that a checkpoint record belongs to, or `None` if its label is malformed.
    pub fn of(record: &Record) -> Option<Self> {
        match record.json().get("fold") {
            Some(label) => Self::parse(&label.as_str()?),
            None => Some(Self::new(Self::UNLABELLED, 1)),
        }
    }
}

impl fmt::Display for FoldId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.version)
    }
}

impl Serialize for FoldId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A path of exactly the form `snapshots/<64 hex digits>.json`, which can't leave its session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SnapshotRef(Digest);

impl SnapshotRef {
    /// The most bytes in a snapshot.
    pub const MAX_BYTES: usize = 64 << 20;
    /// The deepest nesting in a snapshot, where the snapshot itself is level 1. Only the built-in
    /// `transcript` fold goes deeper, as far as it must to hold any record's values.
    pub const MAX_DEPTH: usize = 64;

    /// The path of the snapshot with this hash.
    pub fn new(hash: Digest) -> Self {
        Self(hash)
    }

    /// Checks a stored path.
    pub fn parse(path: &str) -> Option<Self> {
        Digest::from_hex(path.strip_prefix("snapshots/")?.strip_suffix(".json")?).map(Self)
    }

    /// The hash that the file is named by.
    pub fn hash(&self) -> Digest {
        self.0
    }
}

impl fmt::Display for SnapshotRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "snapshots/{}.json", self.0)
    }
}

impl Serialize for SnapshotRef {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Why a checkpoint was written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reason {
    /// Someone asked for it.
    #[default]
    Manual,
    /// The harness compacted its context.
    Compaction,
    /// It was due.
    Auto,
}

impl Reason {
    /// Reads a stored reason.
    pub fn parse(text: &str) -> Option<Self> {
        [Self::Manual, Self::Compaction, Self::Auto].into_iter().find(|it| it.as_str() == text)
    }

    /// The reason as it is stored.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Manual => "manual",
            Self::Compaction => "compaction",
            Self::Auto => "auto",
        }
    }
}

/// What a checkpoint record says about its snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    /// The fold that made it.
    pub fold: FoldId,
    /// The file, or `None` if `snapshot_ref` is not a valid path.
    pub file: Option<SnapshotRef>,
    /// The file's hash, or `None` if `snapshot_hash` is not spelled as one.
    pub hash: Option<Digest>,
}

/// What is wrong with a checkpoint record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckpointFault {
    /// A key is missing or has the wrong type, as described.
    Malformed(&'static str),
    /// `tip_offset` is not above 0 and below the record's own offset.
    TipOutOfRange,
}

/// A checkpoint or savepoint record of the right shape.
///
/// A checkpoint is written between turns, and Raxol Journal reads it too. A savepoint may be written
/// anywhere.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    /// The record's own offset.
    pub offset: Offset,
    /// Whether it is a savepoint.
    pub is_savepoint: bool,
    /// The branch.
    pub branch: String,
    /// The last conversational record that the state has taken in. A savepoint may have none, and
    /// then this is zero.
    pub tip: Offset,
    /// The offset that the state is as of. Raxol Journal and the first version of this crate write
    /// none, and their state is as of the tip.
    pub through: Option<Offset>,
    /// The snapshot, or `None` for a tip-only checkpoint.
    pub snapshot: Option<Snapshot>,
    /// Why it was written, or `None` for a reason that this version doesn't know.
    pub reason: Option<Reason>,
}

impl Checkpoint {
    /// Reads a checkpoint or savepoint record. It fails if a key is missing or has the wrong type, or
    /// if the tip is not an earlier offset.
    pub fn parse(record: &Record) -> Result<Self, CheckpointFault> {
        use CheckpointFault::{Malformed, TipOutOfRange};
        let [tip, through, file, hash, reason] = record.json().pick([
            "tip_offset",
            "through",
            "snapshot_ref",
            "snapshot_hash",
            "reason",
        ]);
        let is_savepoint = record.is_savepoint();
        if !tip.map_or(is_savepoint, Json::is_integer) {
            return Err(Malformed("`tip_offset` is not an integer"));
        }
        let snapshot = match (file.map(Json::as_str), hash.map(Json::as_str)) {
            (None, None) => None,
            (Some(Some(file)), Some(Some(hash))) => Some(Snapshot {
                fold: FoldId::of(record).ok_or(Malformed("`fold` is not `name@version`"))?,
                file: SnapshotRef::parse(&file),
                hash: Digest::from_hex(&hash),
            }),
            _ => {
                return Err(Malformed(
                    "`snapshot_ref` and `snapshot_hash` are not both strings or both null",
                ));
            }
        };
        let earlier =
            |json: Json<'_>| json.as_u64().map(Offset::new).filter(|it| *it < record.offset());
        let tip = match tip {
            Some(tip) => earlier(tip).filter(|tip| *tip > Offset::ZERO).ok_or(TipOutOfRange)?,
            None => Offset::ZERO,
        };
        let misplaced =
            Malformed("`through` is not an offset from the tip up to the record itself");
        let through = through.map(|it| earlier(it).filter(|it| *it >= tip).ok_or(misplaced));
        Ok(Self {
            offset: record.offset(),
            is_savepoint,
            branch: record.branch().into_owned(),
            tip,
            through: through.transpose()?,
            snapshot,
            reason: reason.and_then(Json::as_str).and_then(|reason| Reason::parse(&reason)),
        })
    }

    /// The offset that the state is as of. The records after it are still to be folded.
    pub fn reaches(&self) -> Offset {
        self.through.unwrap_or(self.tip)
    }

    /// The file that a record points at, if it is a pointer with a valid `snapshot_ref`,
    /// whatever else is wrong with it.
    pub fn file_of(record: &Record) -> Option<SnapshotRef> {
        let path = record.is_pointer().then(|| record.json().get("snapshot_ref"))??;
        SnapshotRef::parse(&path.as_str()?)
    }

    /// The snapshot's file, unless the checkpoint is tip-only or its path is not valid.
    pub fn file(&self) -> Option<SnapshotRef> {
        self.snapshot.as_ref()?.file
    }
}
