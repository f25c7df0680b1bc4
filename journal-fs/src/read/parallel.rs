//! Checking the bulk of a journal on every core.
//!
//! Each line carries its predecessor's hash, so stretches of lines can be checked apart and only
//! the links between stretches need an order. This never gives a verdict: it moves a [`Scan`] over
//! what is plainly good and not above `HEAD`, and leaves the rest to the classifier.

use std::ops::Range;

use journal_core::{Digest, Offset};

use super::layout::Layout;
use super::scan::{Notes, Scan};
use super::walk::Walk;
use crate::Result;
use crate::position::Position;
use crate::threads::{Emit, reading_threads, stream_in_order};

/// A segment this large is worth starting threads for.
const WORTHWHILE_BYTES: u64 = 1 << 20;
/// So many stretches are worth starting threads for, however small they are.
const WORTHWHILE_STRETCHES: usize = 64;

/// The lines that start within some bytes of one segment.
struct Stretch {
    segment: u32,
    segment_len: u64,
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
    let segments = scan.end.segment..layout.with_bytes().end;
    let stat = |segment| Ok((segment, layout.session.stat_segment(segment)?.unwrap_or_default()));
    let stats = segments.map(stat).collect::<Result<Vec<_>>>()?;
    // A sparse file can claim any length, so the stretches are never all listed.
    let stretches = || {
        stats.iter().flat_map(|&(segment, stat)| {
            let ranges = stat.stretches(stat.len.min(layout.extent(segment).limit));
            ranges.map(move |bytes| Stretch { segment, segment_len: stat.len, bytes })
        })
    };
    let is_worthwhile = stretches().enumerate().skip(1).any(|(index, stretch)| {
        stretch.segment_len > WORTHWHILE_BYTES || index >= WORTHWHILE_STRETCHES
    });
    if is_worthwhile {
        let work = |stretch, emit: Emit<'_, Checked>| _ = emit(check(layout, &stretch));
        let threads = stretches().take(reading_threads()).count();
        stream_in_order(stretches(), threads, work, |checked| link(scan, checked));
    }
    Ok(())
}

/// Moves `scan` over the checked stretches, until one doesn't follow from the one before or was not
/// passed whole.
fn link(scan: &mut Scan, stretches: impl Iterator<Item = Checked>) {
    for mut checked in stretches {
        if let Some((first, prev_hash, end)) = checked.ends {
            if scan.end.admits(first, || prev_hash).is_err() {
                return;
            }
            scan.end = end;
            scan.notes.absorb(&mut checked.notes);
        }
        if !checked.whole {
            return;
        }
    }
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
                checked.notes.note(&line);
                if layout.notes_blobs {
                    checked.notes.note_blobs(&line, mode);
                }
            }
            Ok(None) => return Checked { whole: true, ..checked },
            _ => return checked,
        }
    }
}
