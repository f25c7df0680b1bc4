//! Finding a few records in a journal by their bytes, without checking the others.
//!
//! A skim counts a segment's lines, and looks for NUL bytes and for the braces around each line. It
//! fully checks the first and the last line, the link to the next segment, and the lines that a sieve
//! picks; each of those must have the offset that the count gives it. So it notices a segment that is
//! missing, cut, zeroed, or has a line too many or too few, but not a changed byte in a line that it
//! passes over.
//!
//! It never gives a verdict. At the first doubt, and for what lies above `HEAD`, the rest of the journal
//! is read in the ordinary way, which names any damage.

use std::ops::{ControlFlow, Range, RangeInclusive};

use journal_core::{Head, Line, Offset};
use memchr::memchr2_iter;

use super::layout::Layout;
use super::lines::Lines;
use super::reader::Reader;
use super::survey::Depth;
use super::view::View;
use crate::position::Position;
use crate::stop::Stop;
use crate::threads::Emit;
use crate::{Error, Meta, Result};

/// About how many bytes make a part, where every record is checked.
const CHECKED_PART_BYTES: u64 = 2 << 20;

/// What to look for in a [skim](crate::skim_all). Each thread works with its own clone.
pub trait Sieve: Clone + Send {
    /// A [`Skim`], or a type of yours that holds one beside what else you know of its session.
    type Session: AsRef<Skim> + Sync;
    /// What the sieve makes of the records that it wants.
    type Found: Send;

    /// Chooses lines by their bytes, before they are checked or parsed. `lines` has one or more whole
    /// lines, with newlines between them. For each line that may be wanted, push the index of any of
    /// its bytes to `picked`, in any order.
    fn pick(&mut self, session: &Self::Session, lines: &[u8], picked: &mut Vec<usize>);

    /// Reads a record that was picked and has been checked, and gives `emit` what it finds there.
    /// Return `Break` if `emit` does, or if no later record of the session is wanted.
    fn read(
        &mut self,
        session: &Self::Session,
        record: &Line<&str>,
        emit: Emit<'_, Self::Found>,
    ) -> ControlFlow<()>;
}

/// The plan for a quick pass over one session. [`skim_all`](crate::skim_all) carries it out.
#[derive(Debug)]
pub struct Skim {
    reader: Reader,
    parts: Parts,
    bytes: u64,
}

#[derive(Debug)]
enum Parts {
    /// Each segment is a part.
    Segments(Box<Layout>),
    /// Every record is checked.
    Checked(Box<View>, Vec<RangeInclusive<Offset>>),
    Unreadable(Error),
}

/// What to do with the parts after the one that has been skimmed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LaterParts {
    /// They go on where this part ended.
    Follow,
    /// This part was read on to the journal's end, or no more records are wanted.
    Discard,
}

impl Reader {
    /// Plans a quick pass over the session, in which only the records that a [`Sieve`]
    /// picks are checked. It notices a segment that is missing, cut or zeroed, and a line too many or
    /// too few, but not a changed byte in some other record. With `check_all`, every record is checked,
    /// as in any other read.
    ///
    /// If the session can't be read, the error comes when the plan is carried out.
    pub fn skim(&self, check_all: bool) -> Skim {
        let reader = self.clone();
        if !check_all
            && let Ok(layout) = Layout::read(&self.session)
            && let Some(bytes) = size_if_skimmable(&layout)
        {
            return Skim { reader, parts: Parts::Segments(Box::new(layout)), bytes };
        }
        let bytes = self.size().unwrap_or(0);
        let parts = match self.survey(Depth::Glance) {
            Ok(view) => {
                let runs = view.split(bytes / CHECKED_PART_BYTES);
                Parts::Checked(Box::new(view), runs)
            }
            Err(error) => Parts::Unreadable(error),
        };
        Skim { reader, parts, bytes }
    }
}

/// The bytes in the segments, if all are there and `HEAD` tells what they must hold.
fn size_if_skimmable(layout: &Layout) -> Option<u64> {
    let (live, mut bytes) = layout.live?;
    let is_pinned =
        !layout.mode.is_chained() || (layout.first == 1 && layout.anchor_hash.is_some());
    if !(layout.contiguous && is_pinned && layout.anchor > Offset::ZERO) {
        return None;
    }
    for segment in layout.first..live {
        bytes = bytes.saturating_add(layout.len(segment).ok()?);
    }
    Some(bytes)
}

impl AsRef<Skim> for Skim {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl Skim {
    /// The head that a chained journal's `HEAD` named when the plan was made. It is `None` if every
    /// record will be checked. Records may have been appended after it.
    pub fn head(&self) -> Option<Head> {
        let Parts::Segments(layout) = &self.parts else { return None };
        Some(Head { offset: layout.anchor, hash: layout.anchor_hash?? })
    }

    /// How many parts threads can skim apart. There is at least one.
    pub(super) fn parts(&self) -> usize {
        match &self.parts {
            Parts::Segments(layout) => layout.with_bytes().len(),
            Parts::Checked(_, runs) => runs.len(),
            Parts::Unreadable(_) => 1,
        }
    }

    /// About how many bytes the records have, not counting what packing saves.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The session's `meta.json`, if it can be read. Planning has mostly read it already.
    pub fn meta(&self) -> Option<Meta> {
        match &self.parts {
            Parts::Segments(layout) => layout.meta.clone(),
            _ => self.reader.meta().ok(),
        }
    }
}

/// Why a part was not skimmed to its end.
enum Halt {
    Unreadable(Error),
    NotWanted,
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Unreadable(error)
    }
}

/// A sieve at work on one part of a session.
pub(super) struct PartSkim<'a, S: Sieve> {
    pub sieve: &'a mut S,
    pub session: &'a S::Session,
    pub emit: Emit<'a, S::Found>,
}

impl<S: Sieve> PartSkim<'_, S> {
    /// Has the sieve read, in order, each record of `part` that it picks. At damage it fails, once the
    /// sieve has read what lies before. The later parts must then be discarded.
    pub fn run(mut self, part: usize) -> Result<LaterParts> {
        match self.try_run(part) {
            Ok(later_parts) => Ok(later_parts),
            Err(Halt::NotWanted) => Ok(LaterParts::Discard),
            Err(Halt::Unreadable(error)) => Err(error),
        }
    }

    fn try_run(&mut self, part: usize) -> Result<LaterParts, Halt> {
        let skim = self.session.as_ref();
        let (records, later_parts) = match &skim.parts {
            Parts::Unreadable(error) => return Err(error.clone().into()),
            Parts::Checked(view, runs) => (view.records(runs[part].clone()), LaterParts::Follow),
            Parts::Segments(layout) => {
                let mut segment = SegmentSkim::new(layout, layout.first + part as u32);
                if segment.run(self)? {
                    return Ok(LaterParts::Follow);
                }
                let view = skim.reader.survey(Depth::Glance)?;
                if view.created != layout.created {
                    return Err(layout.session.why_gone(layout.created).into());
                }
                (view.records(segment.rest_from()?..), LaterParts::Discard)
            }
        };
        let mut picked = Vec::new();
        records.visit(|record| {
            self.pick(record.line().as_bytes(), &mut picked);
            if picked.is_empty() { Ok(()) } else { self.read(record) }
        })?;
        Ok(later_parts)
    }

    fn pick(&mut self, lines: &[u8], picked: &mut Vec<usize>) {
        picked.clear();
        self.sieve.pick(self.session, lines, picked);
    }

    fn read(&mut self, record: &Line<&str>) -> Result<(), Halt> {
        self.sieve.read(self.session, record, self.emit).continue_value().ok_or(Halt::NotWanted)
    }
}

/// The way through one segment.
struct SegmentSkim<'a> {
    layout: &'a Layout,
    number: u32,
    /// The place after the last record that was checked. All that is wanted up to there has been shown.
    checked: Option<Position>,
    /// The lines that have been passed over since.
    passed: u64,
}

impl<'a> SegmentSkim<'a> {
    fn new(layout: &'a Layout, number: u32) -> Self {
        Self { layout, number, checked: None, passed: 0 }
    }

    /// Where an ordinary read must take over.
    fn rest_from(&self) -> Result<Offset> {
        match self.checked {
            Some(checked) => Ok(checked.offset.next()),
            None if self.number == self.layout.first => Ok(Offset::ZERO),
            None => match self.layout.walk(Position::jump(self.number, 0)).next() {
                Ok(Some((first, _))) => Ok(first.offset()),
                // The part before has met this too, and has read on.
                Ok(None) | Err(Stop::Bad(_)) => Ok(Offset::MAX),
                Err(Stop::Failed(error)) => Err(error),
            },
        }
    }

    /// Returns whether it got through the segment without a doubt.
    fn run(&mut self, part: &mut PartSkim<'_, impl Sieve>) -> Result<bool, Halt> {
        let Layout { session, .. } = self.layout;
        let Ok(len) = self.layout.len(self.number) else { return Ok(false) };
        let mut lines = Lines::new(session, self.number, 0, len);
        let (mut spans, mut picked) = (Vec::new(), Vec::new());
        while lines.position() < len {
            let left = len - lines.position();
            let Ok(Some(run)) = lines.next_run() else { return Ok(false) };
            if !split_lines(run, &mut spans) {
                return Ok(false);
            }
            let last = (run.len() as u64 == left).then(|| spans.len() - 1);
            part.pick(run, &mut picked);
            picked.sort_unstable();

            let mut picked = picked.iter().peekable();
            for (index, span) in spans.iter().enumerate() {
                let mut is_picked = false;
                while picked.next_if(|at| **at <= span.end).is_some() {
                    is_picked = true;
                }
                if !is_picked && last != Some(index) && !self.is_landmark() {
                    self.passed += 1;
                    continue;
                }
                let Some(record) = self.check(&run[span.clone()]) else { return Ok(false) };
                if is_picked {
                    part.read(&record)?;
                }
            }
        }
        Ok(self.passed == 0 && self.ends_well())
    }

    /// Whether the next line must be checked in any case: it is the segment's first, or the count has
    /// reached `HEAD`.
    fn is_landmark(&self) -> bool {
        self.checked
            .is_none_or(|checked| checked.offset.plus(self.passed + 1) >= self.layout.anchor)
    }

    /// The next line as a record, if it is sound, is where the count puts it, and is not above `HEAD`.
    fn check<'b>(&mut self, bytes: &'b [u8]) -> Option<Line<&'b str>> {
        let layout = self.layout;
        let record = layout.mode.examine(bytes).ok()?;
        let mut at = match self.checked {
            Some(checked) if self.passed == 0 => checked,
            Some(checked) => {
                Position { offset: checked.offset.plus(self.passed), hash: None, ..checked }
            }
            None if self.number == layout.first => layout.origin(),
            None => Position::jump(self.number, 0),
        };
        at.advance(&record, 0, &layout.mode).ok()?;
        if at.offset > layout.anchor || layout.contradicts_anchor(&at) {
            return None;
        }
        (self.checked, self.passed) = (Some(at), 0);
        Some(record)
    }

    /// Whether the next segment goes on from the last line, or else `HEAD` names that line.
    fn ends_well(&self) -> bool {
        let Some(last) = self.checked else { return false };
        if !self.layout.with_bytes().contains(&(self.number + 1)) {
            return last.offset == self.layout.anchor;
        }
        last.offset < self.layout.anchor
            && matches!(self.layout.walk(last.enter(self.number + 1)).next(), Ok(Some(_)))
    }
}

/// Finds the lines of `run` that are not empty. It is false if there is a NUL byte, or a line that is
/// not in braces.
fn split_lines(run: &[u8], spans: &mut Vec<Range<usize>>) -> bool {
    spans.clear();
    let mut start = 0;
    for end in memchr2_iter(b'\n', 0, run) {
        if run[end] == 0 {
            return false;
        }
        match run[start..end] {
            [] => {}
            [b'{', .., b'}'] => spans.push(start..end),
            _ => return false,
        }
        start = end + 1;
    }
    true
}
