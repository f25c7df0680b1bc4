//! A session's files as they stood at one moment, before any record is read.

use std::sync::Arc;
use std::time::SystemTime;

use journal_core::{Digest, Offset};

use super::walk::{Extent, Walk};
use crate::head::HeadFile;
use crate::position::Position;
use crate::seal::ChainMode;
use crate::session_dir::{META, SessionDir};
use crate::stop::Stop;
use crate::{Error, Flaw, Meta, Result};

/// How often the segments are listed before one is taken to be missing.
const LISTINGS: usize = 3;

#[derive(Debug)]
pub(crate) struct Layout {
    pub session: Arc<SessionDir>,
    /// When the session was created, which tells it from a later one of the same name.
    pub created: Option<SystemTime>,
    pub head: Option<HeadFile>,
    pub mode: ChainMode,
    /// `HEAD`'s offset, or zero. Nothing at or below it can be torn.
    pub anchor: Offset,
    /// Whether there is a `tip_hash` to check, and if it is spelled as a hash, which.
    pub anchor_hash: Option<Option<Digest>>,
    /// The lowest and highest segment numbers, or 1 and 0 if there are none.
    pub first: u32,
    pub last: u32,
    /// Whether every number between those two is there.
    pub contiguous: bool,
    /// The newest segment that has bytes, and its length. Only it can change.
    pub live: Option<(u32, u64)>,
    /// Whether that segment is packed. Then nothing in it can be torn, or appended to it.
    pub is_live_packed: bool,
    pub meta: Option<Meta>,
    /// The offset of the first record, as far as its own line tells.
    pub first_offset: Offset,
    /// Whether a scan also notes the blobs that the records name, which takes a search of each line.
    pub notes_blobs: bool,
}

impl Layout {
    /// Damage that is known without a scan comes back as an error.
    pub fn read(session: &Arc<SessionDir>) -> Result<Self> {
        // This comes first, so that whatever is read after it can be told from a successor's.
        let meta = Meta::read(session).map_err(|error| session.unless_gone(None, error))?;
        let created = meta.as_ref().and_then(Meta::created_at);
        Self::read_rest(session, meta).map_err(|error| session.unless_gone(created, error))
    }

    fn read_rest(session: &Arc<SessionDir>, meta: Option<Meta>) -> Result<Self> {
        // A writer creates meta.json, then HEAD, then segments, and HEAD never leads the segments.
        // In this order, what is read later is at least as new as what it must agree with.
        let head = HeadFile::read(session)?;
        if meta.is_none() && Meta::read(session)?.is_some() {
            // The session was created, or renamed into place, meanwhile.
            return Self::read(session);
        }
        let numbers = list_segments(session, head.as_ref())?;
        let (mut live, mut is_live_packed) = (None, false);
        for &number in numbers.iter().rev() {
            if let Some(stat) = session.stat_segment(number)?.filter(|it| it.len > 0 || it.is_odd) {
                (live, is_live_packed) = (Some((number, stat.len)), stat.is_packed);
                break;
            }
        }
        if live.is_none() || !head.as_ref().is_some_and(HeadFile::is_recognisable) {
            // It may be no session at all, or have been removed since the above was read.
            session.require()?;
        }
        if head.is_none() {
            if HeadFile::read(session)?.is_some() {
                // Its first HEAD was written, or it was renamed into place, meanwhile.
                return Self::read(session);
            }
            // It has no HEAD, unless it has come and gone.
            session.require()?;
        }
        let mode = match (meta.as_ref().is_some_and(Meta::chained), &session.seal) {
            (false, _) => ChainMode::Plain,
            (true, Some(seal)) => ChainMode::Chained(seal.clone()),
            (true, None) => return Err(Error::ChainRequired(session.id.clone())),
        };
        let anchors = head.as_ref().filter(|head| mode.is_chained() && head.anchors());
        let mut layout = Self {
            session: session.clone(),
            created: meta.as_ref().and_then(Meta::created_at),
            anchor: head.as_ref().and_then(HeadFile::offset).unwrap_or_default(),
            anchor_hash: anchors.map(HeadFile::tip_hash),
            first: numbers.first().copied().unwrap_or(1),
            last: numbers.last().copied().unwrap_or(0),
            contiguous: is_contiguous(&numbers),
            first_offset: Offset::FIRST,
            notes_blobs: false,
            meta,
            head,
            mode,
            live,
            is_live_packed,
        };
        if !layout.mode.is_chained() {
            layout.check_plain(if layout.meta.is_some() {
                Flaw::FlagRemoved
            } else {
                Flaw::MetaUnreadable
            })?;
        }
        Ok(layout)
    }

    /// Makes sure that a journal without the chain flag never had it, and finds where it starts.
    /// `flaw` is what is wrong if it had.
    fn check_plain(&mut self, flaw: Flaw) -> Result<()> {
        let mut marked = self.head.as_ref().is_some_and(HeadFile::marks_chain);
        for segment in self.with_bytes() {
            match self.walk(Position::jump(segment, 0)).next() {
                Ok(None) => continue,
                Ok(Some((line, _))) => {
                    marked |= line.has_chain_keys();
                    self.first_offset = line.offset();
                }
                Err(Stop::Bad(_)) => {}
                Err(Stop::Failed(error)) => return Err(error),
            }
            break;
        }
        if marked {
            let meta = self.session.join(META);
            return Err(self.session.damage(Offset::FIRST, meta, flaw).into());
        }
        Ok(())
    }

    /// The segment numbers from the first to the live one.
    pub fn with_bytes(&self) -> std::ops::Range<u32> {
        self.first..self.live.map_or(0, |(live, _)| live + 1)
    }

    /// How far to read in `segment`. A busy writer can't keep a reader chasing it.
    pub fn extent(&self, segment: u32) -> Extent {
        match self.live {
            Some((live, len)) if live == segment => Extent { limit: len, settled: self.anchor },
            _ => Extent { limit: u64::MAX, settled: Offset::MAX },
        }
    }

    pub fn len(&self, segment: u32) -> Result<u64> {
        Ok(self.session.segment_len(segment)?.min(self.extent(segment).limit))
    }

    pub fn walk(&self, from: Position) -> Walk {
        Walk::new(&self.session, &self.mode, from, self.extent(from.segment))
    }

    /// Whether the record before `place` is the one that `HEAD` names, but has another hash.
    #[inline]
    pub fn contradicts_anchor(&self, place: &Position) -> bool {
        place.offset == self.anchor && self.anchor_hash.is_some_and(|hash| hash != place.hash)
    }

    pub fn origin(&self) -> Position {
        Position::origin(self.first, &self.mode)
    }
}

/// The numbers of the segments, in order, with no gap that a rotation or packing could cause. `head` was
/// read before.
pub(crate) fn list_segments(session: &SessionDir, head: Option<&HeadFile>) -> Result<Vec<u32>> {
    let mut numbers = session.segment_numbers()?;
    let newest = numbers.last().copied().max(head.and_then(HeadFile::segment));
    // A listing can miss an entry that is created while it runs, yet show a later one. If that is a
    // segment's other form, the first may be gone by the time the listing comes to it.
    for _ in 1..LISTINGS {
        if numbers.iter().copied().eq(1..=newest.unwrap_or(0)) {
            break;
        }
        numbers.extend(session.segment_numbers()?.into_iter().filter(|&it| Some(it) <= newest));
        numbers.sort_unstable();
        numbers.dedup();
    }
    Ok(numbers)
}

fn is_contiguous(numbers: &[u32]) -> bool {
    numbers.windows(2).all(|pair| pair[1] == pair[0] + 1)
}
