//! Finding where a journal ends and what state it is in, reading no more than was asked for.
//!
//! H is the offset in `HEAD`. The live segment is the newest that has bytes.

use std::ops::Range;
use std::sync::Arc;

use journal_core::{Digest, Offset};

use super::layout::Layout;
use super::lines::LinesBackward;
use super::parallel;
use super::scan::{Scan, Verdict};
use super::view::View;
use super::walk::Walk;
use crate::position::Position;
use crate::seal::ChainMode;
use crate::session_dir::{HEAD, SessionDir};
use crate::stop::Stop;
use crate::{Error, Flaw, Result};

const GLANCE_BYTES: u64 = 64 << 10;
const TAIL_BYTES: u64 = 8 << 20;
/// How often the live part is read before a disagreement between two readings is put up with.
const READINGS: usize = 16;

/// How much of a journal is checked before it is read. Every depth checks the chain mode, the
/// segment numbering and `HEAD`, and every record is checked when it is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Depth {
    /// The records in the last 64 KiB, the one that `HEAD` names, and all above that.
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
        let Layout { session, mode, first, first_offset, created, .. } = &self.layout;
        View {
            session: session.clone(),
            created: *created,
            mode: mode.clone(),
            first_segment: *first,
            first_offset: *first_offset,
            end: self.scan.end,
            verdict: self.verdict.clone(),
            source: None,
        }
    }

    /// Whether a new survey would find the same, because the journal is sound and nothing in it has
    /// been written since.
    pub fn is_current(&self) -> Result<bool> {
        let (then, now) = (&self.layout, Layout::read(&self.layout.session)?);
        let is_same = (&then.head, then.created, then.live, then.last)
            == (&now.head, now.created, now.live, now.last);
        Ok(is_same && self.verdict == Verdict::Ok)
    }

    /// Surveys only what lies after the end of `known`.
    pub fn after(known: &View) -> Result<Self> {
        let session = &known.session;
        let (layout, end) = (Layout::read(session)?, known.end);
        if layout.created != known.created {
            session.refuse_gone(known.created)?;
        }
        if layout.live.is_none_or(|live| live < (end.segment, end.byte)) {
            // Nothing is there, not even the known place: look afresh.
            let afresh = survey(session, Depth::Glance)?;
            return session.require_same(known.created).map(|()| afresh);
        }
        let classified = classify(&layout, Scan::from(end));
        Self::conclude(layout, classified)
    }

    /// A session that was removed while it was read is neither damaged nor a failure of the disk.
    fn conclude(layout: Layout, classified: Result<Classified>) -> Result<Self> {
        let Layout { session, created, .. } = &layout;
        let (scan, verdict, unanchored) =
            classified.map_err(|error| session.unless_gone(*created, error))?;
        if matches!(verdict, Verdict::Damaged(_)) {
            session.refuse_gone(*created)?;
        }
        Ok(Self { layout, scan, verdict, unanchored })
    }
}

/// A scan that has reached the end, its verdict, and [`Survey::unanchored`].
type Classified = (Scan, Verdict, u64);

/// Surveys the session or, if that is replaced meanwhile, its replacement.
pub(crate) fn survey(session: &Arc<SessionDir>, depth: Depth) -> Result<Survey> {
    loop {
        match survey_once(session, depth) {
            Err(Error::Replaced { .. }) => {}
            result => return result,
        }
    }
}

fn survey_once(session: &Arc<SessionDir>, depth: Depth) -> Result<Survey> {
    let layout = Layout { notes_blobs: depth == Depth::Whole, ..Layout::read(session)? };
    let classified = classify_to_depth(&layout, depth);
    let survey = Survey::conclude(layout, classified)?;
    session.require_same(survey.layout.created)?;
    Ok(survey)
}

fn classify_to_depth(layout: &Layout, depth: Depth) -> Result<Classified> {
    let session = &layout.session;
    if layout.anchor == Offset::ZERO
        && layout.anchor_hash.is_some_and(|hash| hash != Some(Digest::GENESIS))
    {
        return Err(session.damage(Offset::FIRST, session.join(HEAD), Flaw::WrongAnchor).into());
    }
    let run = |start: Position| {
        let mut scan = Scan::from(start);
        if start.byte == 0 {
            parallel::advance(&mut scan, layout)?;
        }
        classify(layout, scan)
    };
    for start in shortcuts(layout, depth)? {
        let (scan, verdict, unanchored) = run(start)?;
        if let Verdict::Damaged(_) = verdict {
            // Only a scan from the beginning can name the first bad offset.
            break;
        }
        // Starting above H would miss the anchor or, inside a segment, the start of a batch.
        let may_start_above =
            start.byte == 0 && (!layout.mode.is_chained() || layout.anchor == Offset::ZERO);
        if scan.notes.first.is_some_and(|first| first <= layout.anchor || may_start_above) {
            return Ok((scan, verdict, unanchored));
        }
    }
    run(layout.origin())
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
    let back = wanted.saturating_sub(covered - len);
    if depth == Depth::Glance && back < len && layout.anchor > Offset::ZERO {
        match glance_start(layout, segment, len - back..len) {
            Ok(start) => starts.extend(start),
            Err(Stop::Bad(_)) => {}
            Err(Stop::Failed(error)) => return Err(error),
        }
    }
    // Record H is in the segment that HEAD names, or in the one before if that was still empty.
    let named = layout.head.as_ref().and_then(|head| head.segment()).unwrap_or(live);
    let segment = segment.min(named);
    let whole = [segment, segment.saturating_sub(1)].into_iter().filter(|&it| it > layout.first);
    starts.extend(whole.map(|segment| Position::jump(segment, 0)));
    Ok(starts)
}

/// The start of a record at or below H: the first within `bytes` of `segment`, or else the newest.
fn glance_start(
    layout: &Layout,
    segment: u32,
    bytes: Range<u64>,
) -> Result<Option<Position>, Stop> {
    let Layout { session, mode, anchor, .. } = layout;
    let mut walk = Walk::within(session, mode, segment, bytes, layout.extent(segment))?;
    let start = walk.at;
    if matches!(walk.next(), Ok(Some((line, _))) if line.offset() <= *anchor) {
        return Ok(Some(start));
    }
    for segment in layout.with_bytes().rev() {
        let mut lines =
            LinesBackward::new(session, segment, layout.len(segment).map_err(Stop::Failed)?);
        while let Some((start, line)) = lines.previous()? {
            if let Some(line) = line.strip_suffix(b"\n")
                && ChainMode::Plain.examine(line).is_ok_and(|line| line.offset() <= *anchor)
            {
                return Ok(Some(Position::jump(segment, start)));
            }
        }
    }
    Ok(None)
}

/// Runs `scan` to the end.
fn classify(layout: &Layout, mut scan: Scan) -> Result<Classified> {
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
