//! What is found out about a session before it is searched.

use journal_core::Offset;
use journal_fs::{Depth, Reader, Skim};

use crate::blobs::BLOB;
use crate::query::Query;

/// The label of a hit in a snapshot.
pub(crate) const SNAPSHOT: &str = "snapshot";

pub(crate) struct Plan {
    pub reader: Reader,
    pub skim: Skim,
    /// The session's date, if the search is limited by date. It stands in where a record has none.
    pub date: Option<i64>,
    /// Whether the records that name blobs, and snapshots, are wanted. Most sessions have no such file.
    pub wants_blobs: bool,
    pub wants_snapshots: bool,
    /// Whether the journal has lost its start, and has snapshots that may hold what it said there.
    pub is_pruned: bool,
}

impl Plan {
    pub fn new(reader: &Reader, query: &Query) -> Self {
        let filter = &query.filter;
        // If the folder can't be listed, reading a blob will say why.
        let may_have_blobs = || !reader.blob_files().is_ok_and(|files| files.is_empty());
        let skim = reader.skim(query.check_all);
        let wants_snapshots = filter.wants(SNAPSHOT) && reader.may_have_snapshots();
        let is_pruned = wants_snapshots
            && skim.meta().is_none_or(|meta| !meta.chained())
            && reader.survey(Depth::Glance).is_ok_and(|view| view.first_offset() > Offset::FIRST);
        Self {
            reader: reader.clone(),
            skim,
            date: if filter.period.is_all_time() { None } else { reader.last_activity() },
            wants_blobs: filter.wants(BLOB) && may_have_blobs(),
            wants_snapshots,
            is_pruned,
        }
    }
}

impl AsRef<Skim> for Plan {
    fn as_ref(&self) -> &Skim {
        &self.skim
    }
}
