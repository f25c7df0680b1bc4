//! Streaming records in order, from any offset.

use std::ops::{Bound, ControlFlow, Range, RangeBounds, RangeInclusive};

use journal_core::{Line, Offset, Record};

use super::lines::{FIRST_READ, STEADY_READ};
use super::rows::Rows;
use super::view::View;
use super::walk::Walk;
use crate::position::Position;
use crate::stop::Stop;
use crate::threads::map_on_all_cores;
use crate::{Error, Flaw, Result};

/// A sparse file can claim any length, so a view is split into no more runs than this.
const MAX_RUNS: u64 = 1 << 16;

/// About how many records a thread takes at a time, when all of them are read.
const RECORDS_PER_RUN: u64 = 500;

/// A stream of records, oldest first. Each is checked as it is read, and an error is the last item.
#[derive(Debug)]
pub struct Records {
    view: View,
    from: Offset,
    to: Offset,
    walk: Option<Walk>,
    /// Whether the file that `walk` has open is known to be of the view's session.
    is_own_file: bool,
    done: bool,
}

impl View {
    /// Streams the records whose offsets are in `range`. If the range reaches damage, the stream
    /// gives what lies before it and ends with the error.
    pub fn records(&self, range: impl RangeBounds<Offset>) -> Records {
        let from = match range.start_bound() {
            Bound::Included(&from) => from,
            Bound::Excluded(&before) => before.next(),
            Bound::Unbounded => Offset::ZERO,
        };
        let to = match range.end_bound() {
            Bound::Included(&to) => to,
            Bound::Excluded(&after) => after.previous(),
            Bound::Unbounded => Offset::MAX,
        };
        Records::new(self.clone(), from, to)
    }

    /// Reads all the records. A long journal is read on all cores, since most of the time goes on
    /// checking them. If the view ends at damage, or a record can't be read, that is the error.
    pub fn read_all(&self) -> Result<Vec<Record>> {
        let runs = self.split(self.len().div_ceil(RECORDS_PER_RUN));
        let read = |run: &RangeInclusive<Offset>| self.records(run.clone()).collect();
        let mut records = Vec::new();
        for run in map_on_all_cores::<_, Result<Vec<_>>>(&runs, 1, read) {
            records.append(&mut run?);
        }
        Ok(records)
    }

    /// Splits the offsets into about `count` runs of equal length, for threads to read apart. There is
    /// always one. The last has no end, so that it runs into any damage after the last good record.
    pub(crate) fn split(&self, count: u64) -> Vec<RangeInclusive<Offset>> {
        let count = count.clamp(1, self.len().clamp(1, MAX_RUNS));
        let start = |run| {
            if run == count {
                return Offset::MAX.next();
            }
            self.first_offset.plus(self.len() / count * run)
        };
        (0..count).map(|run| start(run)..=start(run + 1).previous()).collect()
    }

    /// The journal as it stood just after the record at `offset`, or as it is if that is later. It
    /// fails if the way to that record is damaged or can't be read.
    pub fn up_to(&self, offset: Offset) -> Result<Self> {
        if offset >= self.end.offset {
            return Ok(self.clone());
        }
        let mut records = self.records(offset..=offset);
        records.run(|_| ControlFlow::Break(()))?;
        let end =
            records.walk.map_or(Position::origin(self.first_segment, &self.mode), |walk| walk.at);
        Ok(Self { end, ..self.clone().without_damage() })
    }

    /// The record at `offset`, if there is one.
    pub fn get(&self, offset: Offset) -> Result<Option<Record>> {
        self.records(offset..=offset).next().transpose()
    }
}

impl Records {
    fn new(view: View, from: Offset, to: Offset) -> Self {
        Self { view, from, to, walk: None, is_own_file: false, done: from > to }
    }

    /// The records of `view` after a place in it.
    pub(crate) fn after(view: View, at: Position) -> Self {
        let walk = Some(walk(&view, at, view.end.offset));
        Self { walk, ..Self::new(view, at.offset.next(), Offset::MAX) }
    }

    /// Shows each record to `visit` without copying it, which is quicker than iterating.
    pub fn visit<E: From<Error>>(
        mut self,
        mut visit: impl FnMut(&Line<&str>) -> Result<(), E>,
    ) -> Result<(), E> {
        let step =
            |line: &Line<&str>| visit(line).map_or_else(ControlFlow::Break, ControlFlow::Continue);
        self.run(step)?.map_or(Ok(()), Err)
    }

    /// Goes on until `visit` breaks with a value, or the stream ends.
    #[inline]
    fn run<T>(&mut self, visit: impl FnMut(&Line<&str>) -> ControlFlow<T>) -> Result<Option<T>> {
        self.read(visit).map_err(|error| self.view.unless_gone(error))
    }

    #[inline]
    fn read<T>(
        &mut self,
        mut visit: impl FnMut(&Line<&str>) -> ControlFlow<T>,
    ) -> Result<Option<T>> {
        let Self { view, from, to, walk: current, is_own_file, done } = self;
        if std::mem::replace(done, true) {
            return Ok(None);
        }
        let last = view.end.offset.min(*to);
        if (*from).max(view.first_offset) <= last {
            let current = match current {
                Some(current) => current,
                None => current.insert(walk(view, seek(view, *from)?, last)),
            };
            while current.at.offset < last {
                let segment = current.at.segment;
                let flaw = match current.next() {
                    Ok(Some((_, after)))
                        if after.offset == view.end.offset && after.hash != view.end.hash =>
                    {
                        current.at.offset = view.end.offset.previous();
                        Flaw::WrongAnchor
                    }
                    Ok(Some((line, _))) => {
                        if !std::mem::replace(is_own_file, true) {
                            view.require_same_session()?;
                        }
                        if (*from..=last).contains(&line.offset())
                            && let ControlFlow::Break(value) = visit(&line)
                        {
                            *done = false;
                            return Ok(Some(value));
                        }
                        continue;
                    }
                    Ok(None) if segment < view.end.segment => {
                        *current = walk(view, current.at.enter(segment + 1), last);
                        *is_own_file = false;
                        continue;
                    }
                    Ok(None) => Flaw::Shortened(view.end.offset),
                    Err(Stop::Bad(flaw)) => flaw,
                    Err(Stop::Failed(error)) => return Err(error),
                };
                let file = view.session.segment(segment);
                return Err(view.session.damage(current.at.offset.next(), file, flaw).into());
            }
        }
        match view.damage() {
            Some(damage) if *to > view.end.offset => Err(damage.clone().into()),
            _ => Ok(None),
        }
    }
}

impl Iterator for Records {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        self.run(|line| ControlFlow::Break(line.to_record())).transpose()
    }
}

/// Walks from `at`. On a backend, it fetches no record after `last`.
fn walk(view: &View, at: Position, last: Offset) -> Walk {
    let Some(source) = &view.source else {
        return Walk::new(&view.session, &view.mode, at, view.extent(at.segment));
    };
    Walk::over_rows(Rows::new(&view.session, source, at.offset.next()..=last), &view.mode, at)
}

/// A place shortly before the record at `target`, by binary search: first over the segments, then
/// over the bytes of one. A probe that meets a bad line counts as too far, so that the stream
/// itself reaches the line and names it.
fn seek(view: &View, target: Offset) -> Result<Position> {
    if view.source.is_some() {
        // Starting one record early checks the link to the first that is wanted.
        return Ok(view.before(target.previous()));
    }
    let mut best = Position::origin(view.first_segment, &view.mode);
    if target <= view.first_offset {
        return Ok(best);
    }
    // The place after the first record that starts within `bytes`, if that is before the target.
    let probe = |segment, bytes: Range<u64>| {
        let found = Walk::within(&view.session, &view.mode, segment, bytes, view.extent(segment))
            .and_then(|mut walk| Ok(walk.next()?.map(|(_, after)| *after)));
        match found {
            Ok(after) => Ok(after.filter(|after| after.offset < target)),
            Err(Stop::Bad(_)) => Ok(None),
            Err(Stop::Failed(error)) => Err(error),
        }
    };
    let mut beyond = view.end.segment + 1;
    while beyond > best.segment + 1 {
        let middle = best.segment.midpoint(beyond);
        match probe(middle, 0..u64::MAX)? {
            Some(after) => best = after,
            None => beyond = middle,
        }
    }
    let mut beyond = view.segment_len(best.segment)?;
    while beyond > best.byte + FIRST_READ as u64 && best.offset.next() < target {
        let middle = best.byte.midpoint(beyond);
        // Looking further for a line's start could cost as much as reading the record that is there.
        let reach = ((beyond - best.byte) / 32).max(STEADY_READ as u64);
        match probe(best.segment, middle..beyond.min(middle + reach))? {
            Some(after) => best = after,
            None => beyond = middle,
        }
    }
    Ok(best)
}
