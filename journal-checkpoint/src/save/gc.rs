//! Collecting the snapshots and blobs that are not needed. Records are never touched.

use std::collections::{BTreeSet, HashMap};
use std::num::NonZero;

use journal_core::{Checkpoint, Digest, FoldId, SnapshotRef};
use journal_fs::{Journal, Reader, Removed};

use crate::Result;
use crate::folds::External;
use crate::history::Tail;
use crate::restore::Selector;

/// Deletes temporaries and the snapshots that no record points at. With `keep`, it also deletes
/// all but that many of the newest intact snapshots of each fold and branch, counting those of
/// checkpoints and those of savepoints apart. If a rewind has undone these, the newest of each kind
/// that still stands is kept too, since a resume or a restore starts from it.
///
/// It deletes a blob only if no record names it, live or undone, or if it has been erased.
///
/// It checks the whole journal first, and deletes nothing from a damaged one: its snapshots may be
/// all that is left of something. It never runs at the same time as a checkpoint or a put on
/// another thread.
///
/// # Errors
///
/// If the journal is damaged anywhere, which stops its writer, or a file can't be read or deleted.
pub fn gc(journal: &Journal, keep: Option<NonZero<usize>>) -> Result<Vec<Removed>> {
    journal.sweep(|sweeper| {
        let needed = needed(journal, keep)?;
        let unneeded = unneeded_blobs(journal)?;
        Ok(sweeper.retain(|file| needed.contains(file), |hash| !unneeded.contains(hash))?)
    })
}

/// What [`gc`] would delete now. It takes no lock and changes nothing. It fails as `gc` does.
pub fn gc_dry_run(reader: &Reader, keep: Option<NonZero<usize>>) -> Result<Vec<Removed>> {
    let needed = needed(reader, keep)?;
    let unneeded = unneeded_blobs(reader)?;
    Ok(reader.unneeded_files(|file| needed.contains(file), |hash| !unneeded.contains(hash))?)
}

/// The blobs that are there and may go.
fn unneeded_blobs(reader: &Reader) -> Result<BTreeSet<Digest>> {
    let mut files = BTreeSet::from_iter(reader.blob_files()?);
    if !files.is_empty() {
        let view = reader.view()?;
        let needed = reader.wanted_blobs(&view, &view.blobs()?)?;
        files.retain(|hash| !needed.contains(hash));
    }
    Ok(files)
}

/// The snapshots that stay of one fold, branch and kind of pointer.
#[derive(Default)]
struct Kept {
    files: BTreeSet<SnapshotRef>,
    /// Whether one of them is of a state that no rewind has undone.
    has_live: bool,
}

/// The snapshots that must stay.
fn needed(reader: &Reader, keep: Option<NonZero<usize>>) -> Result<BTreeSet<SnapshotRef>> {
    let status = reader.status()?;
    let mut tail = Tail::new(status.view.clone().intact()?);
    let mut groups: HashMap<_, Kept> = HashMap::new();
    for &offset in status.pointers().iter().rev() {
        let Some(record) = tail.get(offset)? else { continue };
        let Some(file) = Checkpoint::file_of(&record) else { continue };
        let (fold, branch) = (FoldId::of(&record), record.branch());
        let group = (fold.clone(), branch.to_string(), record.is_savepoint());
        let kept = groups.entry(group).or_default();
        let is_needed = match (keep, &fold) {
            (None, _) => true,
            (Some(keep), Some(fold)) => {
                let live = Selector::for_fold(reader, &External::new(fold.clone(), &branch));
                // Nothing stored says whether a fold sees undone records, and a redo may follow.
                let any = Selector { sees_undone: true, ..live.clone() };
                let is_first_live = !kept.has_live && live.is_good(&mut tail, &record)?;
                kept.has_live |= is_first_live;
                is_first_live
                    || (kept.files.len() < keep.get() && any.is_good(&mut tail, &record)?)
            }
            (Some(_), None) => false,
        };
        if is_needed {
            kept.files.insert(file);
        }
    }
    Ok(groups.into_values().flat_map(|kept| kept.files).collect())
}
