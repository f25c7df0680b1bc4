//! The lists of what is open, and the events that end it.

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
    /// Whether it is known not to have run, because its approval was refused or is still to be
    /// given. Any other call may have run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub not_run: bool,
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
