//! The one classifier: ok, torn or damaged. Readers, the writer and `status` all use it.
//!
//! H is `HEAD`'s offset. The live segment is the newest that has bytes.
//!
//! | Found | Verdict |
//! |---|---|
//! | Above H in the live segment: no newline, NUL bytes, or an unfinished batch | torn from there |
//! | Any other bad line, or a missing segment | damaged at that offset |
//! | Record H's hash is not `tip_hash` | damaged at H |
//! | The last offset is below H | damaged at the first missing offset |
//! | Chained, with records, and no `tip_hash` to check | damaged after the last record |
//! | None of these | ok |

use journal_core::{BlobLedger, BlobRef, Line, MAIN_BRANCH, Offset};
use memchr::memmem::Finder;
use once_cell::race::OnceBox;

use super::layout::Layout;
use crate::position::{BatchTracker, Position};
use crate::seal::ChainMode;
use crate::session_dir::HEAD;
use crate::stop::Stop;
use crate::{Damage, Flaw, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Ok,
    Torn,
    Damaged(Box<Damage>),
}

/// What a scan notes about the records that it passes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Notes {
    pub first: Option<Offset>,
    pub tip: Option<Offset>,
    pub checkpoints: Vec<Offset>,
    pub savepoints: Vec<Offset>,
    pub rewinds: u64,
    /// It is complete only if every record is checked.
    pub blobs: BlobLedger,
}

impl Notes {
    #[inline]
    pub fn note(&mut self, line: &Line<&str>) {
        self.first.get_or_insert(line.offset());
        if line.is_conversational(MAIN_BRANCH) {
            self.tip = Some(line.offset());
        } else if line.is_pointer() {
            let pointers =
                if line.is_checkpoint() { &mut self.checkpoints } else { &mut self.savepoints };
            pointers.push(line.offset());
        } else if line.rewind().is_some() {
            self.rewinds += 1;
        }
    }

    #[inline]
    pub fn note_blobs(&mut self, line: &Line<&str>, mode: &ChainMode) {
        static KEY: OnceBox<Finder<'static>> = OnceBox::new();
        let key = KEY.get_or_init(|| Box::new(Finder::new(BlobRef::KEY)));
        // A chained line is canonical, so it can't spell the key with escapes.
        if !mode.is_chained()
            || key.find(line.line().as_bytes()).is_some()
            || line.erased_blob().is_some()
        {
            self.blobs.note(line);
        }
    }

    /// Moves the notes on later records into these.
    #[inline]
    pub fn absorb(&mut self, later: &mut Self) {
        self.first = self.first.or(later.first.take());
        self.tip = later.tip.take().or(self.tip);
        self.checkpoints.append(&mut later.checkpoints);
        self.savepoints.append(&mut later.savepoints);
        self.rewinds += std::mem::take(&mut later.rewinds);
        self.blobs.append(&mut later.blobs);
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Scan {
    /// The place after the last record that belongs to the journal.
    pub end: Position,
    pub notes: Notes,
}

impl Scan {
    pub fn from(end: Position) -> Self {
        Self { end, notes: Notes::default() }
    }

    /// Goes on to the first line that a writer could still cut: one above H in the live segment.
    /// Returns a verdict only if there is damage on the way.
    pub fn run_settled(&mut self, layout: &Layout) -> Result<Option<Verdict>> {
        let live = layout.live.map_or(0, |(live, _)| live);
        while self.end.segment < live {
            if let damaged @ Verdict::Damaged(_) = self.segment(layout, Offset::MAX.next())? {
                return Ok(Some(damaged));
            }
            self.end = self.end.enter(self.end.segment + 1);
        }
        if layout.live.is_some()
            && self.end.offset < layout.anchor
            && let damaged @ Verdict::Damaged(_) = self.segment(layout, layout.anchor)?
        {
            return Ok(Some(damaged));
        }
        Ok(None)
    }

    /// Goes on from where [`run_settled`](Self::run_settled) stopped, to the end.
    pub fn run_live(&mut self, layout: &Layout) -> Result<Verdict> {
        let verdict = match layout.live {
            Some(_) => self.segment(layout, Offset::MAX.next())?,
            None => Verdict::Ok,
        };
        if let Verdict::Damaged(_) = verdict {
            return Ok(verdict);
        }
        let (session, end) = (&layout.session, self.end);
        let damaged =
            |offset, file, flaw| Verdict::Damaged(Box::new(session.damage(offset, file, flaw)));
        for empty in end.segment + 1..layout.last {
            if !layout.contiguous && session.stat_segment(empty)?.is_none() {
                return Ok(damaged(
                    end.offset.next(),
                    session.segment(empty),
                    Flaw::MissingSegment,
                ));
            }
        }
        Ok(if end.offset < layout.anchor {
            damaged(end.offset.next(), session.segment(end.segment), Flaw::Shortened(layout.anchor))
        } else if layout.mode.is_chained()
            && layout.anchor_hash.is_none()
            && end.offset > Offset::ZERO
        {
            damaged(end.offset.next(), session.join(HEAD), Flaw::NoAnchor)
        } else {
            verdict
        })
    }

    /// Reads on in the current segment, to its end or to the record at `last`.
    fn segment(&mut self, layout: &Layout, last: Offset) -> Result<Verdict> {
        let number = self.end.segment;
        let is_live = layout.live.is_some_and(|(live, _)| live == number) && !layout.is_live_packed;
        let mut walk = layout.walk(self.end);
        // The records of an unfinished batch are noted here, and count only once it is whole.
        let (mut held, mut batch) = (Notes::default(), BatchTracker::default());
        let (offset, flaw) = loop {
            let reached = walk.at.offset;
            match walk.next() {
                Ok(Some((line, after))) => {
                    let offset = after.offset;
                    if layout.contradicts_anchor(after) {
                        break (offset, Flaw::WrongAnchor);
                    }
                    if is_live && offset > layout.anchor {
                        batch.advance(&line);
                    }
                    held.note(&line);
                    if layout.notes_blobs {
                        held.note_blobs(&line, &layout.mode);
                    }
                    if !batch.is_inside_batch() {
                        self.notes.absorb(&mut held);
                        self.end = *after;
                        if offset >= last {
                            return Ok(Verdict::Ok);
                        }
                    }
                }
                Ok(None) if batch.is_inside_batch() => return Ok(Verdict::Torn),
                Ok(None) => {
                    self.end = walk.reached();
                    return Ok(Verdict::Ok);
                }
                Err(Stop::Bad(Flaw::Unterminated | Flaw::Nul))
                    if is_live && reached >= layout.anchor =>
                {
                    return Ok(Verdict::Torn);
                }
                Err(Stop::Bad(Flaw::Unterminated)) if is_live => {
                    break (reached.next(), Flaw::Shortened(layout.anchor));
                }
                Err(Stop::Bad(flaw)) => break (reached.next(), flaw),
                Err(Stop::Failed(error)) => return Err(error),
            }
        };
        let damage = layout.session.damage(offset, layout.session.segment(number), flaw);
        Ok(Verdict::Damaged(Box::new(damage)))
    }
}
