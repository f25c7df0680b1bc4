//! Reading the records at some offsets, in whichever way reads less.

use journal_core::{Offset, Record};
use journal_fs::View;

use crate::Result;

/// Looking up one record reads about as much as passing over this many.
const RECORDS_PER_LOOKUP: u64 = 256;

/// Shows `visit` the record at each of `offsets`, which must be in order.
pub(super) fn visit_each(
    view: &View,
    offsets: &[Offset],
    mut visit: impl FnMut(&Record) -> Result<()>,
) -> Result<()> {
    let (Some(&first), Some(&last)) = (offsets.first(), offsets.last()) else { return Ok(()) };
    if offsets.len() as u64 * RECORDS_PER_LOOKUP < view.len() {
        return offsets
            .iter()
            .try_for_each(|&it| view.get(it)?.as_ref().map_or(Ok(()), &mut visit));
    }
    view.records(first..=last).visit(|line| match offsets.binary_search(&line.offset()) {
        Ok(_) => visit(&line.to_record()),
        Err(_) => Ok(()),
    })
}
