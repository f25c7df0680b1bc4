//! Appending a rewind.

use std::collections::HashMap;

use journal_core::turns::OpenWork;
use journal_core::{
    AgentEvent, Body, Event, EventError, IntoEvent, JsonBuf, MAIN_BRANCH, Offset, OpenTurn, Record,
};
use journal_fs::{AppendOptions, Appended, Journal, View};
use serde::Serialize;

use super::tracker::Tracker;
use crate::history::{LivePath, Tail};
use crate::{Error, Result};

/// How many of the newest records are searched for a turn that was stopped just before a rewind.
const RECENT_RECORDS: usize = 64;

/// A rewind to append: how far it goes back, and what is stored in one batch with it.
///
/// ```
/// use journal_checkpoint::{AgentEvent, Undo};
///
/// let edit_and_resend = Undo::last_turn().key("request-9").then([AgentEvent::turn_started("t4", "Edited")]);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Undo {
    /// With none, it undoes the newest turn.
    to: Option<Offset>,
    branch: String,
    options: AppendOptions,
    events: Vec<Result<Event, EventError>>,
}

impl Undo {
    /// Goes back to just before the newest live turn.
    pub fn last_turn() -> Self {
        let (branch, options) = (MAIN_BRANCH.to_owned(), AppendOptions::default());
        Self { to: None, branch, options, events: Vec::new() }
    }

    /// Goes back to just after the record at `offset`, or to the start for zero. That record may itself
    /// have been undone, which gives redo.
    pub fn to(offset: Offset) -> Self {
        Self { to: Some(offset), ..Self::last_turn() }
    }

    /// Rewinds a branch other than `main`.
    pub fn branch(self, branch: &str) -> Self {
        Self { branch: branch.to_owned(), ..self }
    }

    /// Makes it [safe to retry](AppendOptions::key). A retry undoes nothing more, and gets the first
    /// try's answer.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { options: self.options.key(key), ..self }
    }

    /// Adds events that follow the rewind, such as an edited prompt. Either all is stored, or nothing.
    pub fn then(mut self, events: impl IntoIterator<Item = impl IntoEvent>) -> Self {
        self.events.extend(events.into_iter().map(IntoEvent::into_event));
        self
    }

    pub(crate) fn branch_name(&self) -> &str {
        &self.branch
    }
}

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
    /// The whole batch, which ends with the caller's own events. It also tells a retry.
    #[serde(skip)]
    pub batch: Appended,
}

/// Appends a rewind, after the ends of the open turns that it undoes.
pub(crate) fn append_rewind(
    journal: &Journal,
    tracker: &mut Tracker,
    undo: Undo,
) -> Result<Rewound> {
    let Undo { to: asked, branch, options, events } = undo;
    let (branch, then) = (branch.as_str(), checked(events)?);
    let (mut to, mut redo, later_events) = (Offset::ZERO, Offset::ZERO, then.len() as u64);
    let batch = journal.append_checked_with(options, |now| {
        to = match asked {
            Some(to) => to,
            None => last_record(now, branch, newest_turn(now, branch)?.previous())?,
        };
        redo = last_record(now, branch, now.last_offset())?;
        if to == Offset::ZERO && redo == Offset::ZERO {
            return Err(Error::NothingToUndo);
        }
        tracker.catch_up(now)?;
        let turns = undone_turns(tracker, now, branch, to)?;
        let stopped = stopped_turns(&turns, now, branch, to)?;
        let own = cancel_and_rewind(&turns, branch, to, stopped)
            .map(|it| it.session(journal.id()).into_event());
        Ok(Vec::from_iter(checked(own)?.into_iter().chain(then)))
    })?;
    Ok(Rewound { offset: Offset::new(batch.last().get() - later_events), to, redo, batch })
}

/// The events, unless one of them is refused.
pub(crate) fn checked(
    events: impl IntoIterator<Item = Result<Event, EventError>>,
) -> Result<Vec<Event>> {
    let refused = |index, cause| Error::Journal(journal_fs::Error::Refused { index, cause });
    events
        .into_iter()
        .enumerate()
        .map(|(index, event)| event.map_err(|it| refused(index, it)))
        .collect()
}

/// The events that take each of some branches back to an offset, for a caller who appends them in a batch
/// of its own: a cancel for each open turn that is undone, and then the rewind.
///
/// # Errors
///
/// If the records of `view` since its newest checkpoint are damaged or can't be read.
pub fn rewind_events<'a>(
    view: &View,
    targets: impl IntoIterator<Item = (&'a str, Offset)>,
) -> Result<Vec<AgentEvent>> {
    let (tracker, mut events) = (Tracker::at_end_of(view)?, Vec::new());
    for (branch, to) in targets {
        let turns = undone_turns(&tracker, view, branch, to)?;
        events.extend(cancel_and_rewind(&turns, branch, to, Vec::new()));
    }
    Ok(events)
}

fn cancel_and_rewind(
    turns: &[OpenTurn],
    branch: &str,
    to: Offset,
    stopped: Vec<JsonBuf>,
) -> impl Iterator<Item = AgentEvent> {
    let mut rewind = AgentEvent::rewind(to);
    if branch != MAIN_BRANCH {
        rewind = rewind.branch(branch);
    }
    if !stopped.is_empty() {
        rewind = rewind.with("stopped_turns", JsonBuf::from_iter(stopped));
    }
    // Raxol Journal doesn't read this rewind, and would take such a turn for open for ever.
    turns.iter().map(|turn| turn.canceled("rewound")).chain([rewind])
}

/// The ids of the undone turns to which a reply may still be on its way: the `open` ones, and those that
/// were canceled or failed a moment ago.
fn stopped_turns(open: &[OpenTurn], view: &View, branch: &str, to: Offset) -> Result<Vec<JsonBuf>> {
    let mut ids: Vec<JsonBuf> = open.iter().filter_map(|turn| turn.turn_id.clone()).collect();
    let recent = view.last_offset().get().saturating_sub(to.get()).min(RECENT_RECORDS as u64);
    for record in view.backward().take(recent as usize) {
        let record = record?;
        // An earlier rewind has listed those before it.
        if record.rewind().is_some() && record.branch() == branch {
            break;
        }
        if record.is_conversational(branch)
            && matches!(record.body(), Body::TurnCanceled { .. } | Body::Error { .. })
        {
            ids.extend(record.turn_id().map(JsonBuf::from).filter(|id| !ids.contains(id)));
        }
    }
    Ok(ids)
}

/// The start of the newest live turn of `branch`, unless another turn went on after it.
fn newest_turn(view: &View, branch: &str) -> Result<Offset> {
    let id_of = |record: &Record| record.turn_id().map(|id| id.to_text().into_owned());
    let (mut first, mut newest_of_turn) = (None, HashMap::new());
    let start = LivePath::find(view, branch, view.last_offset(), |record, is_live| {
        if !is_live {
            return None;
        }
        let body = record.body();
        if let (None, Body::TurnStarted { .. }) = (&first, body) {
            first = Some(first_start(view, record).map(|start| (start, id_of(record))));
        }
        let is_work =
            record.is_conversational(branch) || matches!(body, Body::ApprovalDecided { .. });
        if let (true, Some(turn)) = (is_work, id_of(record)) {
            let is_start = matches!(body, Body::TurnStarted { .. });
            newest_of_turn.entry(turn).or_insert((record.offset(), false)).1 |= is_start;
        }
        first.take_if(|first| !first.as_ref().is_ok_and(|((start, _), _)| *start < record.offset()))
    })?;
    let ((start, before), turn) = start.ok_or(Error::NothingToUndo)??;
    // Undoing another turn's records too could make a call that has run look as if it never had. But what
    // came for a turn that was over is a late reply, which counts for nothing.
    let others = newest_of_turn.into_iter().filter(|(id, (_, has_started))| {
        Some(id) != turn.as_ref() && (*has_started || before.holds_turn(branch, id))
    });
    others.map(|(_, (at, _))| at).max().map_or(Ok(start), |other| Err(Error::TurnsOverlap(other)))
}

/// Where the turn of a `turn_started` began, and what was open before that record. A second start of a
/// turn that is open goes on with that turn.
fn first_start(view: &View, start: &Record) -> Result<(Offset, OpenWork)> {
    let before = Tracker::at_end_of(&view.up_to(start.offset().previous())?)?.open;
    let first = start.turn_id().and_then(|id| before.turn_named(&start.branch(), &id.to_text()));
    Ok((first.unwrap_or(start.offset()), before))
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
