//! Choosing what to end after an interruption, and the events that end it.

use std::collections::{BTreeSet, HashSet};

use super::entry::{Entry, Kind, name_of};
use super::interrupted::{Interrupted, OpenApproval, OpenCall, OpenReserve, OpenTurn};
use super::open_work::OpenWork;
use crate::{AgentEvent, JsonBuf, MAIN_BRANCH, Offset};

/// What recovery leaves open. With any of these, it also leaves alone what another open of the
/// session in this process is working on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keep {
    /// Nothing.
    #[default]
    Nothing,
    /// Each turn that waits for an approval, with all that is open in it.
    Waiting,
    /// Every turn, so that the harness can go on with it. The calls that may have run are closed,
    /// and the reserves are released unless their turn waits for an approval.
    Turns,
    /// The turns that started at these offsets, with all that is open in them.
    Only(Vec<Offset>),
}

impl OpenWork {
    /// All that is open.
    pub fn interrupted(&self) -> Interrupted {
        self.list(|_| true)
    }

    /// What is open, less what `keep` spares. A turn is spared too if another live handle
    /// appended its first or newest record, or anything that is open in it.
    pub fn to_close(&self, keep: &Keep, by_other_handle: impl Fn(Offset) -> bool) -> Interrupted {
        // Something outside any turn stands for itself.
        let turn_of = |entry: &Entry| entry.mark.turn.unwrap_or(entry.mark.offset);
        let (mut spared, mut waiting) = (BTreeSet::new(), BTreeSet::new());
        for entry in self.open_entries() {
            if by_other_handle(entry.mark.offset) || entry.mark.latest.is_some_and(&by_other_handle)
            {
                spared.insert(turn_of(entry));
            }
            if entry.kind == Kind::Approval
                || (entry.kind == Kind::Call && !entry.mark.denied && self.is_unapproved(entry))
            {
                waiting.insert(turn_of(entry));
            }
        }
        let is_kept = |entry: &Entry| {
            let turn = turn_of(entry);
            spared.contains(&turn)
                || match (keep, entry.kind) {
                    (Keep::Nothing, _) => false,
                    (Keep::Only(turns), _) => turns.contains(&turn),
                    (Keep::Waiting, _) | (Keep::Turns, Kind::Reserve) => waiting.contains(&turn),
                    (Keep::Turns, Kind::Call) => self.is_unapproved(entry),
                    (Keep::Turns, Kind::Turn | Kind::Approval) => true,
                }
        };
        self.list(self.closable(is_kept))
    }

    /// The open turns of `branch`, oldest first.
    pub fn open_turns(&self, branch: &str) -> Vec<OpenTurn> {
        self.list(|entry| entry.kind == Kind::Turn && entry.branch == branch).turns
    }

    /// Which entries can be closed without touching one that is kept. A closer that has no id to
    /// give ends the oldest turn of its branch or the oldest reserve, and a `cost_ref` ends every
    /// reserve that has it.
    fn closable(&self, is_kept: impl Fn(&Entry) -> bool) -> impl Fn(&Entry) -> bool {
        let kept_reserves =
            self.open_entries().filter(|it| it.kind == Kind::Reserve && is_kept(it));
        let kept_refs: HashSet<_> =
            kept_reserves.filter_map(|reserve| name_of(&reserve.id)).collect();
        let (mut closable, mut has_kept) = (BTreeSet::new(), BTreeSet::new());
        for entry in self.open_entries() {
            let (group, is_ambiguous) = match entry.kind {
                Kind::Turn => ((entry.kind, entry.branch.as_str()), entry.turn_id.is_none()),
                kind => ((kind, ""), kind == Kind::Reserve && entry.id.is_none()),
            };
            let shares_ref = entry.kind == Kind::Reserve
                && name_of(&entry.id).is_some_and(|id| kept_refs.contains(&id));
            if is_kept(entry) || shares_ref || (is_ambiguous && has_kept.contains(&group)) {
                has_kept.insert(group);
            } else {
                closable.insert(entry.mark.offset);
            }
        }
        move |entry| closable.contains(&entry.mark.offset)
    }

    fn list(&self, is_wanted: impl Fn(&Entry) -> bool) -> Interrupted {
        let mut list = Interrupted::default();
        for entry in self.open_entries().filter(|entry| is_wanted(entry)) {
            let Entry { mark, kind, branch, turn_id, id, name } = entry.clone();
            let offset = mark.offset;
            match kind {
                Kind::Turn => list.turns.push(OpenTurn { offset, branch, turn_id }),
                Kind::Call => {
                    let not_run = self.is_unapproved(entry);
                    list.calls.push(OpenCall {
                        offset,
                        branch,
                        turn_id,
                        call_id: id,
                        name,
                        not_run,
                    });
                }
                Kind::Approval => {
                    list.approvals.push(OpenApproval { offset, branch, turn_id, call_id: id })
                }
                Kind::Reserve => list.reserves.push(OpenReserve { offset, branch, cost_ref: id }),
            }
        }
        list
    }
}

impl Interrupted {
    /// The events that end all of this, giving `reason`. They go oldest first, because an event that
    /// has no id to give ends the oldest that is open.
    pub fn closing_events(&self, reason: &str) -> Vec<AgentEvent> {
        let approvals = self.approvals.iter().map(|approval| approval.decided("canceled"));
        let calls = self.calls.iter().map(|call| {
            let result = AgentEvent::new("loop", "item_completed");
            let fields = missing_result(call.offset, &call.call_id, &call.name, call.not_run);
            let result =
                fields.into_iter().fold(result, |result, (field, value)| result.with(field, value));
            placed(result, &call.branch, &call.turn_id)
        });
        let reserves = self.reserves.iter().map(|reserve| {
            let release = AgentEvent::meta("release").with("reason", reason);
            placed(with(release, "cost_ref", &reserve.cost_ref), &reserve.branch, &None)
        });
        let turns = self.turns.iter().map(|turn| turn.canceled(reason));
        approvals.chain(calls).chain(reserves).chain(turns).collect()
    }
}

impl OpenTurn {
    /// The event that cancels this turn.
    pub fn canceled(&self, reason: &str) -> AgentEvent {
        let canceled = AgentEvent::new("loop", "turn_canceled").with("reason", reason);
        placed(canceled, &self.branch, &self.turn_id)
    }
}

/// The payload fields of the result that stands in for one that a call never got, in key order.
pub fn missing_result(
    call: Offset,
    call_id: &Option<JsonBuf>,
    name: &Option<JsonBuf>,
    not_run: bool,
) -> Vec<(&'static str, JsonBuf)> {
    let (outcome, text) = match not_run {
        true => ("not_run", "Not run: this call needed an approval, which was not given."),
        false => (
            "unknown",
            "Outcome unknown: the session was interrupted before this call's result was recorded. \
             The tool may have run.",
        ),
    };
    let fields = [
        ("call_id", call_id.clone()),
        ("call_ref", Some(call.into())),
        ("item_type", Some("tool_result".into())),
        ("name", name.clone()),
        ("outcome", Some(outcome.into())),
        ("result", Some(text.into())),
    ];
    fields.into_iter().filter_map(|(field, value)| Some((field, value?))).collect()
}

impl OpenApproval {
    /// The event that decides this request, on its branch and in its turn.
    pub fn decided(&self, decision: &str) -> AgentEvent {
        let decided = AgentEvent::approval_decided(self.offset, decision);
        placed(with(decided, "call_id", &self.call_id), &self.branch, &self.turn_id)
    }
}

fn placed(mut event: AgentEvent, branch: &str, turn_id: &Option<JsonBuf>) -> AgentEvent {
    if branch != MAIN_BRANCH {
        event = event.branch(branch);
    }
    match turn_id {
        Some(turn_id) => event.key("turn_id", turn_id.clone()),
        None => event,
    }
}

fn with(event: AgentEvent, field: &str, value: &Option<JsonBuf>) -> AgentEvent {
    match value {
        Some(value) => event.with(field, value.clone()),
        None => event,
    }
}
