//! Appending a rewind.

use std::collections::HashMap;

use journal_core::{AgentEvent, Body, MAIN_BRANCH, Offset, OpenTurn};
use journal_fs::{Journal, View};
use serde::Serialize;

use super::Tracker;
use crate::history::{LivePath, Tail};
use crate::{Error, Result};

/// A rewind that was appended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Rewound {
    /// The rewind's own record. To redo what it undid, rewind to [`redo`](Self::redo).
    pub offset: Offset,
    /// The record that the branch has gone back to, or zero for the start.
    pub to: Offset,
    /// The branch's last record before the call.
    pub redo: Offset,
}

/// How far to rewind.
#[derive(Clone, Copy)]
pub(crate) enum Back {
    To(Offset),
    OneTurn,
}

/// Appends a rewind, after the ends of the open turns that it undoes.
pub(crate) fn append_rewind(
    journal: &Journal,
    mut tracker: Tracker,
    branch: &str,
    back: Back,
) -> Result<Rewound> {
    let mut rewound = Rewound { offset: Offset::ZERO, to: Offset::ZERO, redo: Offset::ZERO };
    let appended = journal.append_checked(|now| {
        let to = match back {
            Back::To(to) => to,
            Back::OneTurn => last_record(now, branch, newest_turn(now, branch)?.previous())?,
        };
        (rewound.to, rewound.redo) = (to, last_record(now, branch, now.last_offset())?);
        if to == Offset::ZERO && rewound.redo == Offset::ZERO {
            return Err(Error::NothingToUndo);
        }
        tracker.catch_up(now)?;
        let events = cancel_and_rewind(&tracker, now, branch, to)?;
        Ok::<_, Error>(events.into_iter().map(|event| event.session(journal.id())))
    })?;
    Ok(Rewound { offset: appended.last(), ..rewound })
}

/// The events with which [`rewind`](crate::rewind) would take `branch` back to `to`, for a caller who
/// appends them in a batch of its own: a cancel for each open turn that is undone, and then the rewind.
///
/// # Errors
///
/// If the records of `view` since its newest checkpoint are damaged or can't be read.
pub fn rewind_events(view: &View, branch: &str, to: Offset) -> Result<Vec<AgentEvent>> {
    cancel_and_rewind(&Tracker::at_end_of(view)?, view, branch, to)
}

fn cancel_and_rewind(
    tracker: &Tracker,
    view: &View,
    branch: &str,
    to: Offset,
) -> Result<Vec<AgentEvent>> {
    // Raxol Journal doesn't read this rewind, and would take such a turn for open for ever.
    let turns = undone_turns(tracker, view, branch, to)?;
    let rewind = match branch {
        MAIN_BRANCH => AgentEvent::rewind(to),
        _ => AgentEvent::rewind(to).branch(branch),
    };
    Ok(turns.iter().map(|turn| turn.canceled("rewound")).chain([rewind]).collect())
}

/// The start of the newest live turn of `branch`, unless another turn went on after it.
fn newest_turn(view: &View, branch: &str) -> Result<Offset> {
    // The newest record of each turn that has any from the start on.
    let mut turns = HashMap::new();
    let start = LivePath::find(view, branch, view.last_offset(), |record, is_live| {
        let turn = record.turn_id().map(|id| id.to_text().into_owned());
        if is_live && matches!(record.body(), Body::TurnStarted { .. }) {
            return Some((record.offset(), turn));
        }
        let is_work = record.is_conversational(branch)
            || matches!(record.body(), Body::ApprovalDecided { .. });
        if let (true, Some(turn)) = (is_live && is_work, turn) {
            turns.entry(turn).or_insert(record.offset());
        }
        None
    })?;
    let (start, turn) = start.ok_or(Error::NothingToUndo)?;
    // Undoing those too could make a call that has run look as if it never had.
    match turns.into_iter().filter(|(id, _)| Some(id) != turn.as_ref()).map(|(_, at)| at).max() {
        Some(other) => Err(Error::TurnsOverlap(other)),
        None => Ok(start),
    }
}

/// The last record of `branch` up to `offset`, or zero. Pointers are passed over, since a copy of the
/// session may leave them out.
fn last_record(view: &View, branch: &str, offset: Offset) -> Result<Offset> {
    for record in view.up_to(offset)?.backward() {
        let record = record?;
        if record.branch() == branch && !record.is_pointer() {
            return Ok(record.offset());
        }
    }
    Ok(Offset::ZERO)
}

/// The open turns of `branch` that were not live at `to`.
fn undone_turns(tracker: &Tracker, view: &View, branch: &str, to: Offset) -> Result<Vec<OpenTurn>> {
    let mut older = tracker.open.open_turns(branch);
    let mut undone = older.split_off(older.partition_point(|turn| turn.offset <= to));
    // An older turn stays, unless this is a redo that leaves the present path.
    if !older.is_empty() && !Tail::new(view.clone()).state_is_live(branch, to)? {
        let mut then = Tail::new(view.up_to(to)?);
        for turn in older.into_iter().rev() {
            then.find_rewinds_after(turn.offset.previous())?;
            if then.get(turn.offset)?.is_some_and(|start| !then.is_live(&start)) {
                undone.insert(0, turn);
            }
        }
    }
    Ok(undone)
}
