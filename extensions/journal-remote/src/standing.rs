//! Which checkpoints and savepoints still stand: no rewind has undone what their state took in.

use std::collections::{HashMap, HashSet};

use journal_core::internal::PathWalk;
use journal_core::{Checkpoint, Record};
use journal_fs::View;

use crate::error::Result;
use crate::layout::{Pointer, Sha};
use crate::transport::Call;

/// Shows `settle` the standing pointers of each of `series`, newest first, until it returns true for
/// one of that series. The journal is read backward only as far as that takes.
pub fn visit_standing(
    call: &Call<'_>,
    view: &View,
    mut series: HashSet<Sha>,
    mut settle: impl FnMut(Pointer) -> Result<bool>,
) -> Result<()> {
    // The live path of each branch that has a rewind among the records read so far.
    let mut paths: HashMap<String, PathWalk> = HashMap::new();
    let mut records = view.backward();
    while !series.is_empty()
        && let Some(record) = records.next()
    {
        call.report_if_due()?;
        let record = record?;
        let (offset, branch) = (record.offset(), record.branch());
        if record.rewind().is_some() {
            paths.entry(branch.to_string()).or_insert_with(|| PathWalk::new(&branch, offset));
        }
        let mut path = paths.get_mut(&*branch);
        if let Some(path) = &mut path {
            path.pass_over_to(offset);
            if path.wants() == offset {
                path.step(&record);
            }
        }
        if let Some(pointer) = Pointer::of(&record)
            && series.contains(&pointer.series)
            && stands(view, &record, path.as_deref())?
            && settle(pointer)?
        {
            series.remove(&pointer.series);
        }
    }
    Ok(())
}

/// `path` is the live path from the pointer's record back, or `None` if no rewind came after that.
fn stands(view: &View, record: &Record, path: Option<&PathWalk>) -> Result<bool> {
    let Ok(pointer) = Checkpoint::parse(record) else { return Ok(false) };
    let Some(path) = path else { return Ok(true) };
    Ok(path.clone().extends(pointer.reaches(), |offset| view.get(offset))?)
}
