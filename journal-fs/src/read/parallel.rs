//! Checking the bulk of a journal on every core.
//!
//! Each line carries its predecessor's hash, so stretches of lines can be checked apart and only
//! the links between stretches need an order. This never gives a verdict: it moves a [`Scan`] over
//! what is plainly good and not above `HEAD`, and leaves the rest to the classifier.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use journal_core::{Digest, Offset};

use super::layout::Layout;
use super::scan::{Notes, Scan};
use super::walk::Walk;
use crate::Result;
use crate::position::Position;
use crate::threads::map_on_all_cores;

/// A segment this large is worth starting threads for.
const WORTHWHILE_BYTES: u64 = 1 << 20;
/// A sparse file can claim any length, so the plan is made a part at a time.
const STRETCHES_A_ROUND: usize = 1024;

/// The lines that start within some bytes of one segment.
struct Stretch {
    segment: u32,
    bytes: Range<u64>,
}

struct Checked {
    /// The id and `prev_hash` of the first record, and the place after the last.
    ends: Option<(Offset, Option<Digest>, Position)>,
    notes: Notes,
    /// Whether every line of the stretch was passed.
    whole: bool,
}

/// Advances `scan`, which stands at the start of a segment.
pub(crate) fn advance(scan: &mut Scan, layout: &Layout) -> Result<()> {
    if !layout.contiguous || layout.anchor == Offset::ZERO {
        return Ok(());
    }
    let (mut plan, mut is_worth_it) = (Vec::new(), false);
    for segment in scan.end.segment..layout.with_bytes().end {
        let stat = layout.session.stat_segment(segment)?.unwrap_or_default();
        for bytes in stat.stretches(stat.len.min(layout.extent(segment).limit)) {
            is_worth_it |= (stat.len > WORTHWHILE_BYTES && !plan.is_empty()) || plan.len() >= 64;
            plan.push(Stretch { segment, bytes });
            if plan.len() == STRETCHES_A_ROUND && !round(scan, layout, &std::mem::take(&mut plan)) {
                return Ok(());
            }
        }
    }
    if is_worth_it {
        round(scan, layout, &plan);
    }
    Ok(())
}

/// Returns whether `scan` got through all of `plan`.
fn round(scan: &mut Scan, layout: &Layout, plan: &[Stretch]) -> bool {
    let stop = AtomicUsize::new(plan.len());
    let numbered: Vec<_> = plan.iter().enumerate().collect();
    let done = map_on_all_cores(&numbered, 1, |&(index, stretch)| {
        // Nothing after a stretch that fell short is of any use.
        if index >= stop.load(Relaxed) {
            return None;
        }
        let checked = check(layout, stretch);
        if !checked.whole {
            stop.fetch_min(index, Relaxed);
        }
        Some(checked)
    });

    done.into_iter().all(|checked| {
        let Some(mut checked) = checked else { return false };
        if let Some((first, prev_hash, end)) = checked.ends {
            if scan.end.admits(first, || prev_hash).is_err() {
                return false;
            }
            scan.end = end;
            scan.notes.absorb(&mut checked.notes);
        }
        checked.whole
    })
}

fn check(layout: &Layout, stretch: &Stretch) -> Checked {
    let Layout { session, mode, anchor, .. } = layout;
    let mut checked = Checked { ends: None, notes: Notes::default(), whole: false };
    let extent = layout.extent(stretch.segment);
    let Ok(mut walk) = Walk::within(session, mode, stretch.segment, stretch.bytes.clone(), extent)
    else {
        return checked;
    };
    loop {
        match walk.next() {
            Ok(Some((line, after)))
                if after.offset <= *anchor && !layout.contradicts_anchor(after) =>
            {
                checked.ends.get_or_insert_with(|| (line.offset(), line.prev_hash(), *after)).2 =
                    *after;
                checked.notes.take_in(&line);
            }
            Ok(None) => return Checked { whole: true, ..checked },
            _ => return checked,
        }
    }
}
