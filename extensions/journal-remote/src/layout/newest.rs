//! Which snapshot is the newest of each fold and branch, and whether the remote has it.
//!
//! Every manifest carries this table forward, so that neither side has to search the history for
//! the snapshots that it should have. A blob that the remote lacks has a row too, as a series of its
//! own, until it is sent or erased.

use std::collections::BTreeMap;

use journal_core::{Checkpoint, Digest, FoldId, Line, Offset, Record};
use serde::{Deserialize, Serialize};

use super::object::{Object, ObjectAt, Sha};

/// How many missing snapshots of a series are remembered, in case the very newest never turns up.
const MAX_MISSING: usize = 4;
/// How many series are remembered. Beyond that, those with the oldest checkpoints are forgotten.
const MAX_SERIES: usize = 32 << 10;
/// More than the JSON of that many series takes.
const MAX_TABLE_BYTES: u64 = 32 << 20;

/// A record's reference to a snapshot or a blob.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pointer {
    pub offset: Offset,
    pub file: Sha,
    /// The same for all the pointers of one kind, fold and branch, of which the newest matters most.
    /// It is a hash, since those names may have any length.
    pub series: Sha,
}

impl Pointer {
    /// Like [`of`](Self::of), without copying the many lines that name no file.
    pub fn of_line(line: &Line<&str>) -> Option<Self> {
        if line.is_pointer() { Self::of(&line.to_record()) } else { None }
    }

    /// The snapshot that a record names, if any. Nothing else in this crate knows which records do.
    pub fn of(record: &Record) -> Option<Self> {
        let file = Sha(Checkpoint::file_of(record)?.hash());
        let fold = FoldId::of(record).map(|fold| fold.to_string());
        let series = serde_json::json!([record.kind(), fold, record.branch()]).to_string();
        Some(Self { offset: record.offset(), file, series: Sha::of(series.as_bytes()) })
    }

    /// The reference of the record at `offset` to a blob. The blob's hash also names its series.
    pub fn to_blob(offset: Offset, hash: Digest) -> Self {
        Self { offset, file: Sha(hash), series: Sha(hash) }
    }

    pub fn is_to_blob(self) -> bool {
        self.series == self.file
    }
}

/// What the remote has of one series of snapshots.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Series {
    series: Sha,
    /// The newest snapshot that it has.
    stored: Option<ObjectAt>,
    /// Newer ones that it lacks, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    missing: Vec<Missing>,
    /// Whether it has ever lacked one, and so may lack some that are older than `stored`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    gaps: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Missing {
    offset: Offset,
    sha256: Sha,
}

impl Series {
    pub fn name(&self) -> Sha {
        self.series
    }

    /// Whether the remote may lack any of its snapshots, old or new.
    pub fn may_have_gaps(&self) -> bool {
        self.gaps
    }

    pub fn is_of_blob(&self) -> bool {
        self.missing().any(Pointer::is_to_blob)
    }

    /// The newest snapshot that the remote has.
    pub fn stored(&self) -> Option<(Pointer, Object)> {
        let ObjectAt { offset, object } = self.stored?;
        Some((Pointer { offset, file: object.sha256, series: self.series }, object))
    }

    /// The newer snapshots that the remote lacks, newest first.
    pub fn missing(&self) -> impl Iterator<Item = Pointer> {
        let series = self.series;
        self.missing.iter().map(move |it| Pointer { offset: it.offset, file: it.sha256, series })
    }

    fn last_offset(&self) -> Option<Offset> {
        let missing = self.missing.iter().map(|missing| missing.offset);
        missing.chain(self.stored.map(|stored| stored.offset)).max()
    }
}

/// The table: every series of a session.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Newest(BTreeMap<Sha, Series>);

impl Newest {
    /// Checks a stored table, of a remote that ends at `head`.
    pub fn from_rows(rows: Vec<Series>, head: Offset) -> Option<Self> {
        let is_sound = |row: &Series| {
            row.stored.is_none_or(|stored| stored.object.fits_a_snapshot())
                && row.missing.len() <= MAX_MISSING
                && row.last_offset().is_some_and(|offset| offset <= head)
        };
        let by_name = |row: Series| (row.series, row);
        rows.iter().all(is_sound).then(|| Self(rows.into_iter().map(by_name).collect()))
    }

    /// The table as it is stored, with the series of the newest checkpoint first.
    pub fn to_rows(&self) -> Vec<Series> {
        let mut rows: Vec<_> = self.0.values().cloned().collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.last_offset()));
        rows.truncate(MAX_SERIES);
        rows
    }

    pub fn series(&self) -> impl Iterator<Item = &Series> {
        self.0.values()
    }

    /// Notes that the remote has the snapshot of `pointer`.
    pub fn note_stored(&mut self, pointer: Pointer, object: Object) {
        let series = self.series_of(pointer);
        if series.stored.is_none_or(|stored| stored.offset < pointer.offset) {
            series.stored = Some(ObjectAt { offset: pointer.offset, object });
        }
        series.missing.retain(|missing| missing.offset > pointer.offset);
    }

    /// Notes that the remote lacks the file of `pointer`, which is the newest so far.
    pub fn note_missing(&mut self, pointer: Pointer) {
        let Series { missing, gaps, .. } = self.series_of(pointer);
        *gaps = true;
        missing.insert(0, Missing { offset: pointer.offset, sha256: pointer.file });
        missing.truncate(MAX_MISSING);
    }

    /// Notes that a blob is no longer to be sent.
    pub fn forget_blob(&mut self, hash: Digest) {
        self.0.remove(&Sha(hash));
    }

    fn series_of(&mut self, Pointer { series, .. }: Pointer) -> &mut Series {
        self.0.entry(series).or_insert(Series {
            series,
            stored: None,
            missing: Vec::new(),
            gaps: false,
        })
    }
}

/// The table as a manifest holds it: in place or, if it is long, in an object under `index/`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum NewestField {
    Rows(Vec<Series>),
    Object(Object),
}

impl NewestField {
    /// The most rows that are held in place.
    pub const MAX_ROWS: usize = 8;

    pub fn is_too_large(&self) -> bool {
        matches!(self, Self::Object(object) if object.bytes > MAX_TABLE_BYTES)
    }
}
