//! A journal as it stood at one moment.

use std::sync::Arc;
use std::time::SystemTime;

use journal_core::{Head, Offset, SessionId};

use super::rows::Source;
use super::scan::Verdict;
use super::walk::Extent;
use crate::position::Position;
use crate::seal::ChainMode;
use crate::session_dir::SessionDir;
use crate::{Damage, Error, Result};

/// The condition of a journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Nothing is wrong.
    Ok,
    /// It ends in an unfinished write, which is no part of it. The next writer sets that aside.
    Torn,
    /// Something that was stored is bad or gone.
    Damaged,
}

impl State {
    /// `ok`, `torn` or `damaged`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Torn => "torn",
            Self::Damaged => "damaged",
        }
    }
}

/// The records that a journal had at one moment. Later appends don't change it, and it holds no
/// lock and no file. Once the session is replaced, reading it is `session_replaced`.
#[derive(Clone, Debug)]
pub struct View {
    pub(crate) session: Arc<SessionDir>,
    pub(crate) created: Option<SystemTime>,
    pub(crate) mode: ChainMode,
    pub(crate) first_segment: u32,
    pub(crate) first_offset: Offset,
    pub(crate) end: Position,
    pub(crate) verdict: Verdict,
    /// Where the lines are, if that is not in segments.
    pub(crate) source: Option<Source>,
}

impl View {
    /// The view of a journal of which nothing can be believed.
    pub(crate) fn of_damage(session: &Arc<SessionDir>, damage: Box<Damage>) -> Self {
        Self {
            session: session.clone(),
            created: None,
            mode: ChainMode::Plain,
            first_segment: 1,
            first_offset: Offset::FIRST,
            end: Position::jump(1, 0),
            verdict: Verdict::Damaged(damage),
            source: None,
        }
    }

    /// The same records, as if the journal ended soundly after them. Reading the result to its end
    /// gives no error for the damage that lies beyond. Nothing on the disk changes.
    #[must_use]
    pub fn without_damage(self) -> Self {
        Self { verdict: Verdict::Ok, ..self }
    }

    /// The session.
    pub fn id(&self) -> &SessionId {
        &self.session.id
    }

    /// Whether the session is on a [backend](crate::backend). The [head](Self::head) of a
    /// [refreshed](Self::refresh) view then comes from the backend, even if nothing was appended.
    pub fn is_on_backend(&self) -> bool {
        self.source.is_some()
    }

    /// The same records, but read from where they are stored, even if this process has them in memory.
    #[must_use]
    pub fn as_stored(&self) -> Self {
        let source = self
            .source
            .clone()
            .map(|source| Source { recent: source.recent.uncommitted(), ..source });
        Self { source, ..self.clone() }
    }

    /// The journal's condition, as far as it was checked.
    pub fn state(&self) -> State {
        match self.verdict {
            Verdict::Ok => State::Ok,
            Verdict::Torn => State::Torn,
            Verdict::Damaged(_) => State::Damaged,
        }
    }

    /// The damage that was found. The view ends before it.
    pub fn damage(&self) -> Option<&Damage> {
        match &self.verdict {
            Verdict::Damaged(damage) => Some(damage),
            _ => None,
        }
    }

    /// The view, or `damaged` if damage was found.
    pub fn intact(self) -> Result<Self> {
        match self.verdict {
            Verdict::Damaged(damage) => Err(Error::Damaged(damage)),
            _ => Ok(self),
        }
    }

    /// The offset of the first record. It is above 1 only in a plain journal that was pruned.
    pub fn first_offset(&self) -> Offset {
        self.first_offset
    }

    /// The offset of the last record, or zero if there is none.
    pub fn last_offset(&self) -> Offset {
        self.end.offset
    }

    /// The number of records.
    pub fn len(&self) -> u64 {
        self.end.offset.next().get().saturating_sub(self.first_offset.get())
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The last record's offset and hash, if the journal is chained.
    pub fn head(&self) -> Option<Head> {
        self.end.hash.map(|hash| Head { offset: self.end.offset, hash })
    }

    /// `conflict` unless the journal ends at `expected`. For use in
    /// [`append_checked`](crate::Journal::append_checked).
    pub fn expect_end(&self, expected: Offset) -> Result<()> {
        let actual = self.last_offset();
        if actual == expected { Ok(()) } else { Err(Error::Conflict { expected, actual }) }
    }

    /// How far to read in `segment`.
    pub(crate) fn extent(&self, segment: u32) -> Extent {
        let limit = if segment == self.end.segment { self.end.byte } else { u64::MAX };
        Extent { limit, settled: Offset::MAX }
    }

    /// Fails if another session has this one's name now. Files are opened by name, so ask after
    /// opening one and before believing it.
    pub(crate) fn require_same_session(&self) -> Result<()> {
        // A backend's lines are asked for by their incarnation.
        if self.source.is_some() { Ok(()) } else { self.session.require_same(self.created) }
    }

    /// On a backend: the place before the record at `offset`. Only at the start is the hash known.
    pub(crate) fn before(&self, offset: Offset) -> Position {
        match offset <= self.first_offset {
            true => {
                Position { offset: self.first_offset.previous(), ..Position::origin(1, &self.mode) }
            }
            false => Position { offset: offset.previous(), ..Position::jump(1, 0) },
        }
    }

    /// `error`, unless its real cause is that the session has been removed since the view was taken.
    pub(crate) fn unless_gone(&self, error: Error) -> Error {
        self.session.unless_gone(self.created, error)
    }

    /// How many bytes of `segment` are in the view.
    pub(crate) fn segment_len(&self, segment: u32) -> Result<u64> {
        if segment == self.end.segment {
            return Ok(self.end.byte);
        }
        self.session.segment_len(segment)
    }
}
