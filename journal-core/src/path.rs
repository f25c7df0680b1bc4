//! The rule for which records a rewind leaves live.

use crate::{Fold, Json, JsonBuf, Offset, Record, Target};

/// The records that `fold` is to be given, out of all the `records` of a journal. That leaves out other
/// branches, what the fold doesn't accept, and what a rewind has undone.
pub fn records_for<'a>(fold: &impl Fold, records: &'a [Record]) -> Vec<&'a Record> {
    let end = records.last().map_or(Offset::ZERO, Record::offset);
    let mut walk = PathWalk::new(fold.branch(), end);
    let mut given = Vec::new();
    for record in records.iter().rev() {
        let is_live = record.offset() == walk.wants() && walk.step(record);
        let is_permanent =
            record.is_permanent() && (record.rewind().is_none() || fold.sees_stopped_turns());
        let is_ours = record.branch() == fold.branch() && !record.is_pointer();
        if is_ours && (is_live || is_permanent || fold.sees_undone()) && fold.accepts(record) {
            given.push(record);
        }
    }
    given.reverse();
    given
}

/// Follows one branch from some offset back to its start, through its rewinds. The caller shows it
/// the record that it [`wants`](Self::wants), again and again.
#[derive(Clone, Debug)]
pub struct PathWalk {
    branch: String,
    wants: Offset,
    /// The turns that Raxol Journal's rewinds drop. The last comes next.
    dropping: Vec<JsonBuf>,
    /// The rewind that led to `wants`, if one did.
    jumped_from: Option<Offset>,
    invalid: Option<Offset>,
}

impl PathWalk {
    /// Starts at the record at `end`, which may be on any branch.
    pub fn new(branch: &str, end: Offset) -> Self {
        Self {
            branch: branch.to_owned(),
            wants: end,
            dropping: Vec::new(),
            jumped_from: None,
            invalid: None,
        }
    }

    /// The next record to look at, or zero at the start. Those after it have been dealt with.
    pub fn wants(&self) -> Offset {
        self.wants
    }

    /// Whether the next record may belong to a turn that is being dropped.
    pub fn is_dropping(&self) -> bool {
        !self.dropping.is_empty()
    }

    /// Passes over the records after `offset`, which the caller knows to be of other branches.
    pub fn pass_over_to(&mut self, offset: Offset) {
        if offset < self.wants {
            (self.wants, self.jumped_from) = (offset, None);
        }
    }

    /// Whether the records that were live at `offset` are exactly those up to there on this walk. `get`
    /// gives the record at an offset, if there is one.
    ///
    /// The walk may have jumped over `offset` with nothing in the gap that was live then: only an
    /// earlier rewind to the same place, say. If so, a walk from `offset` meets it.
    pub fn extends<E>(
        self,
        offset: Offset,
        mut get: impl FnMut(Offset) -> Result<Option<Record>, E>,
    ) -> Result<bool, E> {
        let (mut then, mut now) = (Self::new(&self.branch, offset), self);
        while now.wants != then.wants || now.dropping != then.dropping {
            let next = now.wants.max(then.wants);
            let Some(record) = get(next)? else { return Ok(next == Offset::ZERO) };
            let is_live_now = now.wants == next && now.step(&record) && next <= offset;
            let was_live = then.wants == next && then.step(&record);
            if is_live_now || was_live {
                return Ok(is_live_now && was_live);
            }
        }
        Ok(true)
    }

    /// The rewind whose target it wants next, and so has not checked yet.
    pub fn jumped_from(&self) -> Option<Offset> {
        self.jumped_from
    }

    /// The newest rewind so far whose target is not an earlier record of the branch. What the walk
    /// says of the records before that one is a guess.
    pub fn invalid(&self) -> Option<Offset> {
        self.invalid
    }

    /// Takes the record that it wants. Returns whether that is a live record of the branch that a
    /// rewind could undo.
    pub fn step(&mut self, record: &Record) -> bool {
        let (offset, jumped_from) = (record.offset(), self.jumped_from.take());
        self.wants = offset.previous();
        if record.branch() != self.branch {
            self.invalid = self.invalid.or(jumped_from);
            return false;
        }
        match record.rewind() {
            Some(Target::After(to)) if to >= offset => self.invalid = self.invalid.or(Some(offset)),
            Some(Target::After(to)) => (self.wants, self.jumped_from) = (to, Some(offset)),
            Some(Target::DroppedTurn(turn)) => self.dropping.push(turn.into()),
            None => {}
        }
        if !record.is_undoable() {
            return false;
        }
        let turn = record.turn_id().map(Json::to_text);
        while self.dropping.pop_if(|dropped| Some(dropped.as_json().to_text()) != turn).is_some() {}
        !self.is_dropping()
    }
}
