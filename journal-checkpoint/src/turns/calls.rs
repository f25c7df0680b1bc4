//! The checked appends inside a turn: deciding, starting a call, adding to the turn, and canceling it.

use journal_core::turns::OpenWork;
use journal_core::{Body, Decision, Event, Interrupted, Json, MAIN_BRANCH, Offset, Record};
use journal_fs::{AppendOptions, Appended, Journal, View};

use super::tracker::Tracker;
use crate::history::Tail;
use crate::{Error, Result};

/// Appends the decision on a request that still waits. The caller's `word` is stored as it is.
pub(crate) fn decide(
    journal: &Journal,
    tracker: &mut Tracker,
    request: Offset,
    (word, reason): (&str, Option<&str>),
) -> Result<Offset> {
    if Decision::from_word(word).is_none() {
        let why = "a decision is `allow` or `deny`; put anything else in its reason";
        return Err(journal_fs::Error::InvalidOption(why).into());
    }
    let appended = journal.append_checked(|now| {
        tracker.catch_up(now)?;
        let approvals = tracker.open.interrupted().approvals;
        let Some(open) = approvals.iter().find(|it| it.offset == request) else {
            return Err(why_not_waiting(now, request)?);
        };
        let decided = open.decided(word).session(journal.id());
        Ok([reason.into_iter().fold(decided, |event, reason| event.with("reason", reason))])
    })?;
    Ok(appended.last())
}

fn why_not_waiting(view: &View, request: Offset) -> Result<Error> {
    let is_request = |record: &Record| matches!(record.body(), Body::ApprovalRequested { .. });
    let Some(record) = view.get(request)?.filter(is_request) else {
        return Ok(Error::NoSuchRequest(request));
    };
    let decision = closer_of(view, &record)?.and_then(|closer| match closer.body() {
        Body::ApprovalDecided { decision, .. } => {
            let meaning = decision.and_then(|word| Decision::from_word(&word.to_text()));
            Some(meaning.unwrap_or(Decision::Deny))
        }
        _ => None,
    });
    Ok(Error::AlreadyDecided { request, decision })
}

/// Appends the `tool_started` of a call that may start.
pub(crate) fn start(journal: &Journal, tracker: &mut Tracker, call: Offset) -> Result<Offset> {
    let appended = journal.append_checked(|now| {
        tracker.catch_up(now)?;
        match tracker.open.call(call) {
            None => Err(why_not_open(now, &tracker.open, call)?),
            Some(open) if open.started.is_some() && !open.deferred => {
                Err(Error::AlreadyStarted(call))
            }
            Some(open) if open.is_blocked => Err(Error::NotAllowed(call)),
            Some(open) => Ok([open.start_event().session(journal.id())]),
        }
    })?;
    Ok(appended.last())
}

fn why_not_open(view: &View, open: &OpenWork, call: Offset) -> Result<Error> {
    let is_call = |record: &Record| matches!(record.body(), Body::ToolUse { .. });
    let Some(record) = view.get(call)?.filter(is_call) else { return Ok(Error::NoSuchCall(call)) };
    let is_turn_open = record
        .turn_id()
        .is_none_or(|id| open.turn_named(&record.branch(), &id.to_text()).is_some());
    let is_result = |closer: &Record| matches!(closer.body(), Body::ToolResult { .. });
    let result = if is_turn_open { closer_of(view, &record)?.filter(is_result) } else { None };
    Ok(
        match result
            .as_ref()
            .map(|result| result.payload().and_then(|it| it.get("outcome")?.as_str()))
        {
            None => Error::TurnClosed,
            Some(Some(outcome)) if outcome == "not_run" => Error::NotAllowed(call),
            Some(_) => Error::AlreadyStarted(call),
        },
    )
}

/// The live record that closed what `opener` began, unless a rewind has undone `opener`. It reads all
/// the records since, so it is only for explaining a refusal.
fn closer_of(view: &View, opener: &Record) -> Result<Option<Record>> {
    let (mut tail, mut open) = (Tail::new(view.clone()), OpenWork::default());
    tail.find_rewinds_after(opener.offset().previous())?;
    if !tail.is_live(opener) {
        return Ok(None);
    }
    for record in tail.records(opener.offset(), Offset::MAX) {
        let record = record?;
        if tail.is_live(&record) {
            open.observe(&record, &record.body());
            if !open.holds(opener.offset()) {
                return Ok(Some(record.into_owned()));
            }
        }
    }
    Ok(None)
}

/// Appends `events` if the turn is open, on the branch of the first of them.
pub(crate) fn append_while_open(
    journal: &Journal,
    tracker: &mut Tracker,
    turn_id: &str,
    events: Vec<Event>,
    options: AppendOptions,
) -> Result<Appended> {
    let branch = events.first().and_then(|event| event.json().get("branch_id"));
    let branch = branch.map_or(MAIN_BRANCH.into(), Json::to_text).into_owned();
    journal.append_checked_with(options, |now| {
        tracker.catch_up(now)?;
        tracker.open.turn_named(&branch, turn_id).map(|_| events).ok_or(Error::TurnClosed)
    })
}

/// Ends a turn and all that is open in it, and returns what that was.
pub(crate) fn cancel(
    journal: &Journal,
    tracker: &mut Tracker,
    branch: &str,
    turn_id: &str,
) -> Result<Interrupted> {
    let mut canceled = Interrupted::default();
    journal.append_checked(|now| {
        tracker.catch_up(now)?;
        canceled = tracker.open.to_cancel(branch, turn_id);
        Ok::<_, Error>(canceled.canceling_events().into_iter().map(|it| it.session(journal.id())))
    })?;
    Ok(canceled)
}
