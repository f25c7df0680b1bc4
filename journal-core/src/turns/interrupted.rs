//! The lists of what is open, and the events that end it.

use serde::Serialize;

use crate::{AgentEvent, JsonBuf, MAIN_BRANCH, Offset};

const UNKNOWN_OUTCOME: &str = "Outcome unknown: the session was interrupted before this call's \
                               result was recorded. The tool may have run.";

/// All that is open in a journal, on any branch. Each list is oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Interrupted {
    /// Turns that have not ended.
    pub turns: Vec<OpenTurn>,
    /// Tool calls with no result, unless their turn has ended. The tools may have run.
    pub calls: Vec<OpenCall>,
    /// Requests for approval with no decision, unless their turn has ended.
    pub approvals: Vec<OpenApproval>,
    /// Budget that is still held.
    pub reserves: Vec<OpenReserve>,
}

/// A turn that has not ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct OpenTurn {
    /// The `turn_started` record.
    pub offset: Offset,
    /// Its branch.
    #[serde(rename = "branch_id")]
    pub branch: String,
    /// Its `turn_id`.
    pub turn_id: Option<JsonBuf>,
}

/// A tool call that has no result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct OpenCall {
    /// The `tool_use` record.
    pub offset: Offset,
    /// Its branch.
    #[serde(rename = "branch_id")]
    pub branch: String,
    /// Its `turn_id`.
    pub turn_id: Option<JsonBuf>,
    /// Its `call_id`.
    pub call_id: Option<JsonBuf>,
    /// The tool.
    pub name: Option<JsonBuf>,
}

/// A request for approval that has no decision.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct OpenApproval {
    /// The `approval_requested` record.
    pub offset: Offset,
    /// Its branch.
    #[serde(rename = "branch_id")]
    pub branch: String,
    /// Its `turn_id`.
    pub turn_id: Option<JsonBuf>,
    /// Its `call_id`.
    pub call_id: Option<JsonBuf>,
}

/// A reserve that is neither settled nor released.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct OpenReserve {
    /// The `reserve` record.
    pub offset: Offset,
    /// Its branch.
    #[serde(rename = "branch_id")]
    pub branch: String,
    /// Its `cost_ref`.
    pub cost_ref: Option<JsonBuf>,
}

impl Interrupted {
    /// Whether nothing is open.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The events that end it all. Closers go oldest first, because one that has no id to give
    /// closes the oldest that is open.
    pub(super) fn closers(&self) -> Vec<AgentEvent> {
        let place = |mut event: AgentEvent, branch: &str, turn_id: &Option<JsonBuf>| {
            if branch != MAIN_BRANCH {
                event = event.branch(branch);
            }
            if let Some(turn_id) = turn_id {
                event = event.key("turn_id", turn_id.clone());
            }
            event
        };
        let with = |event: AgentEvent, field: &str, value: &Option<JsonBuf>| match value {
            Some(value) => event.with(field, value.clone()),
            None => event,
        };
        let approvals = self.approvals.iter().map(|approval| {
            let decided = AgentEvent::approval_decided(approval.offset, "canceled");
            place(with(decided, "call_id", &approval.call_id), &approval.branch, &approval.turn_id)
        });
        let calls = self.calls.iter().map(|call| {
            let result = AgentEvent::new("loop", "item_completed")
                .with("item_type", "tool_result")
                .with("call_ref", call.offset)
                .with("outcome", "unknown")
                .with("result", UNKNOWN_OUTCOME);
            let result = with(with(result, "call_id", &call.call_id), "name", &call.name);
            place(result, &call.branch, &call.turn_id)
        });
        let reserves = self.reserves.iter().map(|reserve| {
            let release = AgentEvent::meta("release").with("reason", "interrupted");
            place(with(release, "cost_ref", &reserve.cost_ref), &reserve.branch, &None)
        });
        let turns = self.turns.iter().map(|turn| {
            let canceled = AgentEvent::new("loop", "turn_canceled").with("reason", "interrupted");
            place(canceled, &turn.branch, &turn.turn_id)
        });
        approvals.chain(calls).chain(reserves).chain(turns).collect()
    }
}
