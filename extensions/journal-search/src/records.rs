//! The work of a search's threads: picking the records that may match, and searching those.

use std::ops::ControlFlow::{self, Break, Continue};

use journal_core::{BlobRef, Checkpoint, Digest, FoldId, Line, Offset, SnapshotRef};
use journal_fs::Sieve;
use journal_fs::threads::Emit;
use memchr::memmem::Finder;

use crate::hit::Hit;
use crate::plan::Plan;
use crate::query::Query;
use crate::sieve::pick_each;
use crate::values::search_record;

/// What a thread found in a record.
pub(crate) enum Found {
    Hit(Hit),
    /// The record names a blob.
    Blob(Offset, Digest),
    /// The record points at a snapshot, which is searched after the records, if at all.
    Snapshot(Offset, SnapshotRef),
}

/// The search of the records. Each thread has a clone, since threads that shared a compiled pattern
/// would contend for its scratch space.
#[derive(Clone)]
pub(crate) struct RecordSearch {
    query: Query,
    blob_key: Finder<'static>,
    snapshot_key: Finder<'static>,
}

impl RecordSearch {
    pub fn new(query: &Query) -> Self {
        let (blob_key, snapshot_key) = (Finder::new("$blob"), Finder::new("snapshot_ref"));
        Self { query: query.clone(), blob_key, snapshot_key }
    }
}

impl Sieve for RecordSearch {
    type Session = Plan;
    type Found = Found;

    fn pick(&mut self, plan: &Plan, lines: &[u8], picked: &mut Vec<usize>) {
        // The matcher also picks any line in which the two keys could be spelled with escapes.
        self.query.matcher.pick(lines, picked);
        if plan.wants_blobs {
            pick_each(lines, picked, |rest| self.blob_key.find(rest));
        }
        if plan.wants_snapshots {
            pick_each(lines, picked, |rest| self.snapshot_key.find(rest));
        }
    }

    fn read(&mut self, plan: &Plan, record: &Line<&str>, emit: Emit<'_, Found>) -> ControlFlow<()> {
        let query = &self.query;
        search(query, plan, record, &mut |found| {
            let is_enough = matches!(&found, Found::Hit(hit) if query.filter.is_satisfied_by(hit));
            emit(found)?;
            if is_enough { Break(()) } else { Continue(()) }
        })
    }
}

fn search(
    query: &Query,
    plan: &Plan,
    record: &Line<&str>,
    emit: Emit<'_, Found>,
) -> ControlFlow<()> {
    let period = query.filter.period;
    if !period.is_all_time() && !period.contains(record.ts().or(plan.date)) {
        return Continue(());
    }
    if !record.is_pointer() {
        search_record(query, record, &mut |hit| emit(Found::Hit(hit)))?;
        if plan.wants_blobs {
            for blob in record.blobs().iter().filter(|blob| !is_picture(blob)) {
                emit(Found::Blob(record.offset(), blob.hash))?;
            }
        }
        return Continue(());
    }
    // The snapshots of these built-in folds hold nothing that their records don't, while those are there.
    let record = record.to_record();
    let is_derived = FoldId::of(&record)
        .is_some_and(|it| matches!(&*it.name, "transcript" | "summary" | "context"));
    match Checkpoint::file_of(&record) {
        Some(file) if plan.is_pruned || !is_derived => emit(Found::Snapshot(record.offset(), file)),
        _ => Continue(()),
    }
}

/// Whether a blob is labelled as a kind of picture that is never text, and so is not worth reading.
fn is_picture(blob: &BlobRef) -> bool {
    matches!(blob.media.as_deref(), Some("image/png" | "image/jpeg" | "image/gif" | "image/webp"))
}
