//! Keeping track of what is open.

use journal_core::turns::{Mark, OpenWork};
use journal_core::{Checkpoint, Offset, Record};
use journal_fs::View;

use crate::history::{Tail, run_from};
use crate::{Error, Result};

/// What the live records up to some offset leave open, on all branches.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tracker {
    pub open: OpenWork,
    pub reached: Offset,
    /// The branch of the last records, and where their run begins. A permanent record ends a run.
    run: Option<(String, Offset)>,
}

impl Tracker {
    /// What is open at the end of `view`. It reads back to the newest pointer that lists that.
    pub fn at_end_of(view: &View) -> Result<Self> {
        Self::at_end(&mut Tail::new(view.clone()))
    }

    pub fn at_end(tail: &mut Tail) -> Result<Self> {
        tail.skip_undone();
        let mut tracker = Self::at_newest_pointer(tail)?;
        tail.read_back_to(tracker.reached.next())?;
        for record in tail.unskipped(tracker.reached.next()) {
            let record = &*record?;
            tracker.take(record, tail.is_live(record));
        }
        Ok(tracker)
    }

    /// What was open at the newest pointer that lists it and has not been undone, or else at the
    /// start. Afterwards `tail` knows which of the later records are live.
    pub fn at_newest_pointer(tail: &mut Tail) -> Result<Self> {
        let mut newer = 0;
        while let Some(pointer) = tail.pointer(newer, Offset::FIRST)? {
            newer += 1;
            let reached = pointer.offset();
            if reached <= tail.end()
                && let Some(marks) = marks(&pointer)
                && tail.all_states_are_live(reached)?
                && let Some(open) = reopen(tail, marks, reached)?
            {
                let run = Some((pointer.branch().into_owned(), run_from(&pointer)));
                return Ok(Self { open, reached, run });
            }
        }
        Ok(Self::default())
    }

    /// Takes in a record, unless it has got that far already.
    pub fn take(&mut self, record: &Record, is_live: bool) {
        if record.offset() > self.reached {
            self.reached = record.offset();
            let branch = record.branch();
            if record.is_permanent() {
                self.run = None;
            } else if self.run.as_ref().is_none_or(|(of_run, _)| *of_run != branch) {
                self.run = Some((branch.into_owned(), self.reached));
            }
            if is_live {
                self.open.observe(record, &record.body());
            }
        }
    }

    /// The [`run_from`] of a pointer on `branch` that is appended next.
    pub fn run_from(&self, branch: &str) -> Offset {
        let run = self.run.as_ref().filter(|(of_run, _)| of_run == branch);
        run.map_or(self.reached.next(), |(_, first)| *first)
    }

    /// Goes on to the end of `view`. After a rewind that means starting over, and so it does for a
    /// view that ends earlier, as that of a retried append does.
    pub fn catch_up(&mut self, view: &View) -> Result<()> {
        let mut is_rewound = view.last_offset() < self.reached;
        Tail::new(view.clone()).visit_after(self.reached, |record| {
            is_rewound |= record.rewind().is_some();
            if !is_rewound {
                self.take(record, true);
            }
        })?;
        if is_rewound {
            *self = Self::at_end_of(view)?;
        }
        Ok(())
    }

    /// Refuses a checkpoint unless every turn and reserve, on every branch, is closed.
    pub fn require_between_turns(&self) -> Result<()> {
        match (self.open.oldest_running_turn(), self.open.oldest_reserve()) {
            (Some(turn), _) => Err(Error::MidTurn(turn)),
            (None, Some(reserve)) => Err(Error::MidReserve(reserve)),
            (None, None) => Ok(()),
        }
    }
}

/// What a pointer lists as open. One without `through` was written without looking.
fn marks(pointer: &Record) -> Option<Vec<Mark>> {
    Checkpoint::parse(pointer).ok()?.through?;
    pointer.json().get("open")?.parse().ok()
}

/// Reads the records that the marks of the pointer at `pointer` name, or gives `None` if they are
/// not what it says.
fn reopen(tail: &mut Tail, marks: Vec<Mark>, pointer: Offset) -> Result<Option<OpenWork>> {
    let mut open = OpenWork::default();
    for mark in marks {
        if mark.offset >= pointer {
            return Ok(None);
        }
        // What was pruned can't be closed any more.
        if let Some(record) = tail.get(mark.offset)?
            && !open.reopen(mark, &record)
        {
            return Ok(None);
        }
    }
    Ok(Some(open))
}
