//! Choosing what to end, after an interruption or when a turn is canceled.

use std::collections::{BTreeSet, HashSet};

use super::entry::{Entry, Key, Kind, name_of};
use super::interrupted::{Interrupted, NoResult, OpenApproval, OpenCall, OpenReserve, OpenTurn};
use super::open_work::OpenWork;
use crate::Offset;

/// What recovery leaves open. With any of these, it also leaves alone each turn that another live handle
/// in this process has worked on or has taken up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keep {
    /// Nothing.
    #[default]
    Nothing,
    /// Each turn that waits for an approval, or for the start of a deferred call that was allowed. All
    /// that is open in it stays, but for a call that was started.
    Waiting,
    /// Every turn, so that the harness can go on with it. The calls that may have run are closed,
    /// and the reserves are released unless their turn waits for an approval.
    Turns,
    /// Like `Turns`, but the calls at these offsets are safe to repeat. One that may have run is handed
    /// back, to be started again.
    TurnsRepeating(Vec<Offset>),
    /// The turns that started at these offsets, with all that is open in them.
    Only(Vec<Offset>),
}

/// The turn that an entry is in. Something outside any turn stands for itself.
fn turn_of(entry: &Entry) -> Offset {
    entry.mark.turn.unwrap_or(entry.mark.offset)
}

/// Whether an entry names a turn that was not open when it came, as a late reply does.
fn is_late(entry: &Entry) -> bool {
    entry.kind != Kind::Turn && entry.mark.turn.is_none() && entry.turn_id.is_some()
}

impl OpenWork {
    /// All that is open.
    pub fn interrupted(&self) -> Interrupted {
        self.list(|_| true)
    }

    /// What recovery is to end, and the calls that it is to hand back. Besides what `keep` names, a turn
    /// is spared if `by_other_handle` holds for its first or newest record, for anything that is open in
    /// it, or for the start of one of its calls.
    pub fn to_recover(
        &self,
        keep: &Keep,
        by_other_handle: impl Fn(Offset) -> bool,
    ) -> (Interrupted, Vec<OpenCall>) {
        let (mut spared, mut waiting) = (BTreeSet::new(), BTreeSet::new());
        for entry @ Entry { mark, kind, .. } in self.open_entries() {
            // A call that was handed back is nobody's.
            let started = mark.started.filter(|_| !mark.deferred);
            if [Some(mark.offset), mark.latest, started].into_iter().flatten().any(&by_other_handle)
            {
                spared.insert(turn_of(entry));
            }
            let call_waits =
                || (mark.allowed && mark.deferred) || (!mark.denied && self.is_unapproved(entry));
            if *kind == Kind::Approval || (*kind == Kind::Call && call_waits()) {
                waiting.insert(turn_of(entry));
            }
        }
        let is_pending = |call: &Entry| match call.mark.deferred {
            true => !is_late(call),
            false => self.why_no_result(call) != NoResult::Unknown,
        };
        let is_repeated = |entry: &Entry| {
            matches!(keep, Keep::TurnsRepeating(calls) if calls.contains(&entry.mark.offset))
                && entry.kind == Kind::Call
                && !(is_pending(entry) || is_late(entry) || spared.contains(&turn_of(entry)))
        };
        let is_kept = |entry: &Entry| {
            let turn = turn_of(entry);
            spared.contains(&turn)
                || match (keep, entry.kind) {
                    (Keep::Nothing, _) => false,
                    (Keep::Only(turns), _) => turns.contains(&turn),
                    (Keep::Waiting, Kind::Call) if entry.mark.started.is_some() => {
                        entry.mark.deferred && waiting.contains(&turn)
                    }
                    (Keep::Waiting, _) | (_, Kind::Reserve) => waiting.contains(&turn),
                    (_, Kind::Call) => is_pending(entry) || is_repeated(entry),
                    (_, Kind::Turn | Kind::Approval) => true,
                }
        };
        (self.list(self.closable(is_kept)), self.list(is_repeated).calls)
    }

    /// The open turn of `branch` that has this id, if there is one.
    pub fn turn_named(&self, branch: &str, turn_id: &str) -> Option<Offset> {
        self.with(Key::Turn(branch.to_owned(), turn_id.to_owned()))
            .find(|&turn| !self.is_dormant(turn))
    }

    /// What a cancel of that turn is to end: the turn, and all that is open in it.
    pub fn to_cancel(&self, branch: &str, turn_id: &str) -> Interrupted {
        let turn = self.turn_named(branch, turn_id);
        self.list(self.closable(|entry| Some(turn_of(entry)) != turn))
    }

    /// The call at `offset`, if it has no result and its turn is open. A call may also name no turn.
    pub fn call(&self, offset: Offset) -> Option<OpenCall> {
        let is_live = |call: &&Entry| !is_late(call) && !self.is_dormant(turn_of(call));
        self.get(offset)
            .filter(|it| it.kind == Kind::Call)
            .filter(is_live)
            .map(|it| self.open_call(it))
    }

    fn open_call(&self, call: &Entry) -> OpenCall {
        let Entry { mark, branch, turn_id, id, name, .. } = call.clone();
        OpenCall {
            offset: mark.offset,
            branch,
            turn_id,
            call_id: id,
            name,
            not_run: self.why_no_result(call) != NoResult::Unknown,
            deferred: mark.deferred,
            started: mark.started,
            denial: mark.denial.filter(|_| mark.deferred),
            is_blocked: self.is_blocked(call),
        }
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
            let Entry { mark, kind, branch, turn_id, id, .. } = entry.clone();
            let offset = mark.offset;
            match kind {
                Kind::Turn => list.turns.push(OpenTurn { offset, branch, turn_id }),
                Kind::Call => list.calls.push(self.open_call(entry)),
                Kind::Approval => {
                    list.approvals.push(OpenApproval { offset, branch, turn_id, call_id: id })
                }
                Kind::Reserve => list.reserves.push(OpenReserve { offset, branch, cost_ref: id }),
            }
        }
        list
    }
}
