//! Following a journal as it grows.

use std::cmp::Ordering;
use std::time::Duration;

use journal_core::{Offset, Record};

use super::forward::Records;
use super::row_survey::refresh_rows;
use super::survey::Survey;
use super::view::View;
use crate::disk::Stat;
use crate::{Flaw, Result};

/// A torn tail can be replaced by a write of the very same length, so one that seems unchanged is
/// still read again after this many polls.
const POLLS_PER_RECHECK: u32 = 40;

/// Each record of a journal once, in order, across segments and writer restarts.
///
/// As an iterator it waits for the next record, and ends only after an error. A look that finds
/// nothing new costs three or four `stat` calls, or one call of a backend.
#[derive(Debug)]
pub struct Follower {
    view: View,
    records: Records,
    /// The first record that has not been returned.
    next: Offset,
    /// The view's last segment and the one after it, when last surveyed.
    seen: Option<[Option<Stat>; 2]>,
    idle_polls: u32,
    failed: bool,
}

impl View {
    /// Follows the journal from the record at `from`, which need not exist yet.
    pub fn follow(&self, from: Offset) -> Follower {
        let (view, records) = (self.clone(), self.records(from..));
        Follower { view, records, next: from, seen: None, idle_polls: 0, failed: false }
    }

    /// The same session as it stands now. Only what was appended since this view is checked.
    ///
    /// It fails with `session_not_found` if the session was removed or replaced meanwhile, even if
    /// another has its name now. Damage is in the view, not an error.
    pub fn refresh(&self) -> Result<Self> {
        match &self.source {
            Some(source) => refresh_rows(self, source),
            None => Ok(Survey::after(self)?.view()),
        }
    }

    /// Streams the records that were appended after `earlier`, without searching for the first.
    /// It is `None` if `earlier` is a view of another session of this name, or goes further.
    pub fn records_since(&self, earlier: &Self) -> Option<Records> {
        let is_continued = match self.end.offset.cmp(&earlier.end.offset) {
            Ordering::Less => false,
            Ordering::Equal => self.end.hash == earlier.end.hash,
            Ordering::Greater => true,
        };
        let incarnation =
            |view: &Self| (view.created, view.source.as_ref().map(|it| it.incarnation));
        (is_continued && incarnation(self) == incarnation(earlier)).then(|| {
            match earlier.end.offset {
                Offset::ZERO => self.records(..),
                _ => Records::after(self.clone(), earlier.end),
            }
        })
    }
}

impl Follower {
    /// How long the iterator sleeps when there is nothing new.
    pub const INTERVAL: Duration = Duration::from_millis(25);

    /// The next record if there is one already. It never waits. After an error, the next call goes
    /// on from the first record that has not been returned.
    pub fn poll(&mut self) -> Result<Option<Record>> {
        if let Some(record) = self.next_known()? {
            return Ok(Some(record));
        }
        let (session, known) = (self.view.session.clone(), self.view.end);
        let files = self.view.source.is_none().then(|| self.look_at_files()).transpose()?;
        if let Some((now, has_no_torn_tail)) = files
            && self.seen == Some(now)
            && (has_no_torn_tail || self.idle_polls < POLLS_PER_RECHECK)
        {
            self.idle_polls = self.idle_polls.saturating_add(1);
            return Ok(None);
        }
        let view = self.view.refresh()?;
        if view.end.offset <= known.offset && view.damage().is_none() {
            let damage =
                |offset, flaw| session.damage(offset, session.segment(view.end.segment), flaw);
            if view.end.offset < known.offset {
                return Err(damage(view.end.offset.next(), Flaw::Shortened(known.offset)).into());
            } else if view.source.is_some() && view.end.hash != known.hash {
                return Err(damage(known.offset, Flaw::WrongAnchor).into());
            }
        }
        self.seen = files.filter(|_| view.end.segment == known.segment).map(|(now, _)| now);
        self.idle_polls = 0;
        self.records = match known.offset {
            Offset::ZERO => view.records(..),
            _ => Records::after(view.clone(), known),
        };
        self.view = view;
        self.next_known()
    }

    /// The view's last segment and the one after it, and whether they end where the view does.
    fn look_at_files(&self) -> Result<([Option<Stat>; 2], bool)> {
        let (session, known) = (&self.view.session, self.view.end);
        let plain = session.stat(&session.segment(known.segment))?;
        let stat = |segment, plain: Option<Stat>| match plain {
            None => session.stat(&session.packed_segment(segment)),
            plain => Ok(plain),
        };
        let next = known.segment + 1;
        let now = [stat(known.segment, plain)?, stat(next, session.stat(&session.segment(next))?)?];
        Ok((now, plain.is_none_or(|it| it.len == known.byte) && now[1].is_none()))
    }

    fn next_known(&mut self) -> Result<Option<Record>> {
        loop {
            match self.records.next().transpose() {
                Ok(Some(record)) if record.offset() < self.next => {}
                Ok(Some(record)) => {
                    self.next = record.offset().next();
                    return Ok(Some(record));
                }
                Ok(None) => return Ok(None),
                Err(error) => {
                    // A stream ends with its error, so the next poll needs a new one.
                    self.records = self.view.records(self.next..);
                    return Err(error);
                }
            }
        }
    }
}

impl Iterator for Follower {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.failed {
            if let Some(item) = self.poll().transpose() {
                self.failed = item.is_err();
                return Some(item);
            }
            std::thread::sleep(Self::INTERVAL);
        }
        None
    }
}
