//! The lists of what is open.

use serde::Serialize;

use crate::{JsonBuf, Offset};

/// All that is open in a journal, on any branch. Each list is oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Interrupted {
    /// Turns that have not ended.
    pub turns: Vec<OpenTurn>,
    /// Tool calls with no result, unless their turn has ended.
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
    /// Whether it is known not to have run: it is deferred and was never started, or its approval was
    /// refused or is still to be given. Any other call may have run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub not_run: bool,
    /// Whether it waits to be started, for the first time or after recovery has handed it back.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub deferred: bool,
    /// The record that shows that it was started, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started: Option<Offset>,
    /// For a deferred call: the decision that denied it, whose payload may have a `reason`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub denial: Option<Offset>,
    /// Whether an approval keeps it from starting, because that is anything but an explicit allow.
    #[serde(skip)]
    pub is_blocked: bool,
}

/// Why a call has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoResult {
    /// Its tool may have run.
    Unknown,
    /// It needed an approval, which was not given.
    NotApproved,
    /// It was deferred, and nobody started it.
    NotStarted,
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
}
