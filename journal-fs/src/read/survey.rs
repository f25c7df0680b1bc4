//! Finding where a journal ends and what state it is in, reading no more than was asked for.

use std::sync::Arc;

use journal_core::{Digest, Offset};

use super::layout::Layout;
use super::lines::Stop;
use super::parallel;
use super::scan::{Scan, Verdict};
use super::view::View;
use super::walk::Walk;
use crate::position::Position;
use crate::session_dir::{HEAD, SessionDir};
use crate::{Flaw, Result};

const GLANCE_BYTES: u64 = 64 << 10;
const TAIL_BYTES: u64 = 8 << 20;
/// How often the live part is read before a disagreement between two readings is put up with.
const READINGS: usize = 16;

/// How much of a journal is checked before it is read. Every depth checks the chain mode, the
/// segment numbering and `HEAD`, and every record is checked when it is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Depth {
    /// The last 64 KiB, and all that is above `HEAD`.
    Glance,
    /// Whole segments, back to at least 8 MiB from the end.
    Tail,
    /// Every byte.
    Whole,
}

#[derive(Debug)]
pub(crate) struct Survey {
    pub layout: Layout,
    pub scan: Scan,
    pub verdict: Verdict,
    /// The byte of the live segment at which the records above `HEAD` begin.
    pub unanchored: u64,
}

impl Survey {
    pub fn view(&self) -> View {
        let Layout { session, mode, first, first_offset, .. } = &self.layout;
        View {
            session: session.clone(),
            mode: mode.clone(),
            first_segment: *first,
            first_offset: *first_offset,
            end: self.scan.end,
            verdict: self.verdict.clone(),
        }
    }

    /// Surveys only what lies after `known`, a place that an earlier survey reached.
    pub fn after(session: &Arc<SessionDir>, known: Position) -> Result<Self> {
        let layout = Layout::read(session)?;
        if layout.live.is_none_or(|live| live < (known.segment, known.byte)) {
            // Nothing is there, not even the known place: look afresh.
            return survey(session, Depth::Glance);
        }
        let (scan, verdict, unanchored) = classify(&layout, Scan::from(known))?;
        Ok(Self { layout, scan, verdict, unanchored })
    }
}

pub(crate) fn survey(session: &Arc<SessionDir>, depth: Depth) -> Result<Survey> {
    let layout = Layout::read(session)?;
    if layout.anchor == Offset::ZERO
        && layout.anchor_hash.is_some_and(|hash| hash != Some(Digest::GENESIS))
    {
        return Err(session.damage(Offset::FIRST, session.join(HEAD), Flaw::WrongAnchor).into());
    }
    let run = |start: Position| {
        let mut scan = Scan::from(start);
        if start.byte == 0 {
            parallel::advance(&mut scan, &layout)?;
        }
        classify(&layout, scan)
    };
    for start in shortcuts(&layout, depth)? {
        let (scan, verdict, unanchored) = run(start)?;
        if let Verdict::Damaged(_) = verdict {
            // Only a scan from the beginning can name the first bad offset.
            break;
        }
        // Starting above H would miss the anchor or, inside a segment, the start of a batch.
        let may_start_above =
            start.byte == 0 && (!layout.mode.is_chained() || layout.anchor == Offset::ZERO);
        if scan.notes.first.is_some_and(|first| first <= layout.anchor || may_start_above) {
            return Ok(Survey { layout, scan, verdict, unanchored });
        }
    }
    let (scan, verdict, unanchored) = run(layout.origin())?;
    Ok(Survey { layout, scan, verdict, unanchored })
}

/// The places after the beginning from which a scan may be enough, nearest the end first.
fn shortcuts(layout: &Layout, depth: Depth) -> Result<Vec<Position>> {
    let lost_start = layout.mode.is_chained() && layout.first > 1;
    let Some((live, live_len)) = layout.live.filter(|_| layout.contiguous && !lost_start) else {
        return Ok(Vec::new());
    };
    let wanted = match depth {
        Depth::Glance => GLANCE_BYTES,
        Depth::Tail => TAIL_BYTES,
        Depth::Whole => return Ok(Vec::new()),
    };
    let (mut segment, mut len, mut covered) = (live, live_len, live_len);
    while covered < wanted && segment > layout.first {
        segment -= 1;
        len = layout.len(segment)?;
        covered = covered.saturating_add(len);
    }
    let mut starts = Vec::new();
    // A glance reaches further back while it finds no line start, or none at or below H.
    let mut back = wanted.saturating_sub(covered - len);
    while depth == Depth::Glance && back < len {
        match Walk::within(&layout.session, &layout.mode, segment, len - back..len, len) {
            Ok(mut walk) => {
                let start = walk.at;
                if matches!(walk.next(), Ok(Some((line, _))) if line.offset() <= layout.anchor) {
                    starts.push(start);
                    break;
                }
            }
            Err(Stop::Bad(_)) => break,
            Err(Stop::Failed(error)) => return Err(error),
        }
        back = back.saturating_mul(4).saturating_add(GLANCE_BYTES);
    }
    // Record H is in the segment that HEAD names, or in the one before if that was still empty.
    let named = layout.head.as_ref().and_then(|head| head.segment()).unwrap_or(live);
    let segment = segment.min(named);
    let whole = [segment, segment.saturating_sub(1)].into_iter().filter(|&it| it > layout.first);
    starts.extend(whole.map(|segment| Position::jump(segment, 0)));
    Ok(starts)
}

/// Runs `scan` to the end. Also returns where in the live segment the unanchored part begins.
fn classify(layout: &Layout, mut scan: Scan) -> Result<(Scan, Verdict, u64)> {
    if let Some(damaged) = scan.run_settled(layout)? {
        return Ok((scan, damaged, 0));
    }
    // One read can straddle a writer's cut and its next write, and see a line that nobody wrote.
    // So the part that can still be cut is believed once two readings agree.
    let read_live = || {
        let mut live = Scan::from(scan.end);
        live.run_live(layout).map(|verdict| (live, verdict))
    };
    let (mut live, mut verdict) = read_live()?;
    for _ in 1..READINGS {
        if live.end == scan.end && !matches!(verdict, Verdict::Damaged(_)) {
            break;
        }
        let (before, said) = (live.end, verdict);
        (live, verdict) = read_live()?;
        if live.end == before && verdict == said {
            break;
        }
    }
    let unanchored = scan.end.byte;
    scan.end = live.end;
    scan.notes.absorb(&mut live.notes);
    Ok((scan, verdict, unanchored))
}
