//! Collecting snapshots that are not needed. Records are never touched.

use std::collections::{BTreeSet, HashMap};
use std::num::NonZero;

use journal_core::{Checkpoint, FoldId, Offset, SnapshotRef};
use journal_fs::{Journal, Reader, Removed};

use crate::Result;
use crate::search::Search;

/// Deletes temporaries and the snapshots that no record points at. With `keep`, it also deletes
/// all but that many of the newest intact snapshots of each fold and branch.
///
/// It checks the whole journal first, and deletes nothing from a damaged one: its snapshots may be
/// all that is left of something. A checkpoint on another thread waits for it, or it for that.
pub fn gc(journal: &Journal, keep: Option<NonZero<usize>>) -> Result<Vec<Removed>> {
    journal.sweep(|sweeper| {
        let needed = needed(journal, keep)?;
        Ok(sweeper.retain(|file| needed.contains(file))?)
    })
}

/// What [`gc`] would delete now. It takes no lock and changes nothing.
pub fn gc_dry_run(reader: &Reader, keep: Option<NonZero<usize>>) -> Result<Vec<Removed>> {
    let needed = needed(reader, keep)?;
    Ok(reader.litter(|file| needed.contains(file))?)
}

fn needed(reader: &Reader, keep: Option<NonZero<usize>>) -> Result<BTreeSet<SnapshotRef>> {
    let status = reader.status()?;
    let view = status.view.intact()?;
    let mut kept: HashMap<_, BTreeSet<SnapshotRef>> = HashMap::new();
    for &offset in status.checkpoints.iter().rev() {
        let Some(record) = view.get(offset)? else { continue };
        let Some(file) = Checkpoint::file_of(&record) else { continue };
        let (fold, branch) = (FoldId::of(&record), record.branch());
        let files = kept.entry((fold.clone(), branch.to_string())).or_default();
        let name = fold.as_ref().map_or("", |fold| &fold.name);
        let search = Search {
            reader,
            view: &view,
            name,
            version: None,
            branch: &branch,
            tip_only: false,
            to: Offset::MAX,
        };
        if keep.map_or(Ok(true), |keep| {
            if files.len() < keep.get() { search.is_intact(&record) } else { Ok(false) }
        })? {
            files.insert(file);
        }
    }
    Ok(kept.into_values().flatten().collect())
}
