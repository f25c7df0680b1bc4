//! Finding and ending what an interruption left open.

use std::ops::RangeInclusive;

use journal_core::{Body, Interrupted, Keep, Offset, OpenTurn, Record};
use journal_fs::{Journal, Reader, View};

use super::tracker::Tracker;
use crate::{Error, Result};

/// What is open in a journal, on any branch. It reads back to the newest checkpoint or savepoint.
///
/// # Errors
///
/// If the session is absent, or that part of it is damaged or can't be read.
pub fn interrupted(reader: &Reader) -> Result<Interrupted> {
    Ok(Tracker::at_end_of(&reader.current()?)?.open.interrupted())
}

/// Ends all that is open, less what `keep` names and what other handles work on.
pub(crate) fn close(journal: &Journal, tracker: &mut Tracker, keep: &Keep) -> Result<Interrupted> {
    let mut closed = Interrupted::default();
    journal.append_checked(|now| {
        tracker.catch_up(now)?;
        let of_others = journal.records_of_other_handles();
        let mut busy = Vec::new();
        for turn in tracker.open.interrupted().turns {
            if has_work_among(now, &turn, &of_others)? {
                busy.push(turn.offset);
            }
        }
        let by_other = |offset| busy.contains(&offset) || journal.appended_by_other_handle(offset);
        let (ended, repeated) = tracker.open.to_recover(keep, by_other);
        closed = ended;
        let events =
            repeated.iter().map(|call| call.hand_back_event()).chain(closed.closing_events());
        Ok::<_, Error>(Vec::from_iter(events.map(|event| event.session(journal.id()))))
    })?;
    Ok(closed)
}

/// Whether any of the records in `runs` is a step of `turn`. A decision or a message from the user is
/// none, since whoever sent that doesn't go on with the turn.
fn has_work_among(view: &View, turn: &OpenTurn, runs: &[RangeInclusive<Offset>]) -> Result<bool> {
    let turn_id = turn.turn_id.as_ref().map(|id| id.as_json().to_text());
    let is_step = |record: Record| {
        let is_start =
            || record.branch() == turn.branch && matches!(record.body(), Body::ToolStarted { .. });
        record.turn_id().map(|id| id.to_text()) == turn_id
            && (record.is_conversational(&turn.branch) || is_start())
    };
    for run in runs.iter().filter(|run| *run.end() >= turn.offset) {
        for record in view.records(turn.offset.max(*run.start())..=*run.end()) {
            if is_step(record?) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
