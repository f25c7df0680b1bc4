//! One thing that is open, and the keys by which a later record finds it.

use serde::{Deserialize, Serialize};

use crate::{Body, Json, JsonBuf, Offset, Record};

/// What the record that opened something doesn't say about it. It holds offsets and flags, never
/// content, so that a checkpoint or savepoint can list it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// The record that opened it.
    pub offset: Offset,
    /// For all but a turn: the turn that it is in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) turn: Option<Offset>,
    /// For a turn: its newest record, if that is not its first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) latest: Option<Offset>,
    /// For a turn: it has had a `turn_completed` or an `error`, so it no longer holds up a checkpoint.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) had_closer: bool,
    /// For a turn: it looks ended, but may still go on. For an approval: it was denied before its call
    /// was logged, and is kept for that call.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) dormant: bool,
    /// For a call: its approval was refused.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) denied: bool,
    /// For a call: its approval was given.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) allowed: bool,
    /// For a call or a dormant approval: the decision that keeps the call from starting. That is any
    /// decision but an allow, whether or not its word is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) denial: Option<Offset>,
    /// For a call: its tool won't run before a `tool_started`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) deferred: bool,
    /// For a call: its newest `tool_started` or `tool_interrupted`. Its tool may have run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) started: Option<Offset>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Turn,
    Call,
    Approval,
    Reserve,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub mark: Mark,
    pub kind: Kind,
    pub branch: String,
    pub turn_id: Option<JsonBuf>,
    /// The `call_id` of a call or an approval, or the `cost_ref` of a reserve.
    pub id: Option<JsonBuf>,
    /// A call's tool, or an approval's `request_id`.
    pub name: Option<JsonBuf>,
}

/// An id as text, so that two spellings of one string are the same id.
pub(super) type Name = String;

pub(super) fn name(id: Json<'_>) -> Name {
    id.to_text().into_owned()
}

pub(super) fn name_of(id: &Option<JsonBuf>) -> Option<Name> {
    id.as_ref().map(|id| name(id.as_json()))
}

/// What a call or an approval belongs to: a turn or, if it came outside any, its branch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Owner {
    Turn(Offset),
    Branch(String),
}

impl Owner {
    pub fn new(turn: Option<Offset>, branch: &str) -> Self {
        turn.map_or_else(|| Self::Branch(branch.to_owned()), Self::Turn)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    /// A turn that holds up a checkpoint.
    Running,
    RunningOn(String),
    /// An open turn, running or not.
    TurnOn(String),
    DormantOn(String),
    /// A turn, open or dormant, by its branch and id.
    Turn(String, Name),

    /// The calls or the approvals of an owner.
    Of(Kind, Owner),
    /// A call or an approval outside any turn, by its branch and the `turn_id` that it gives.
    Loose(String, Option<Name>),
    CallIn(Owner, Name),
    CallOn(String, Name),
    Tool(Owner, Name),
    /// A call that has no id of its own.
    ToolOnly(Owner, Name),

    ApprovalFor(Name),
    Request(Name),
    /// A dormant approval, by the call that it is for.
    Denied(Owner, Name),

    Reserves,
    Reserve(Name),
}

impl Entry {
    /// What `record` opens, if it opens anything.
    pub fn opened_by(record: &Record, body: &Body<'_>, mark: Mark) -> Option<Self> {
        let (kind, id, name) = match *body {
            Body::TurnStarted { .. } => (Kind::Turn, None, None),
            Body::ToolUse { call_id, name, .. } => (Kind::Call, call_id, name),
            Body::ApprovalRequested { call_id } => (Kind::Approval, call_id, request_id(record)),
            Body::Reserve { cost_ref } => (Kind::Reserve, cost_ref, None),
            _ => return None,
        };
        let [turn_id, id, name] = [record.turn_id(), id, name].map(|json| json.map(JsonBuf::from));
        Some(Self { mark, kind, branch: record.branch().into_owned(), turn_id, id, name })
    }

    pub fn owner(&self) -> Owner {
        Owner::new(self.mark.turn, &self.branch)
    }

    pub fn keys(&self) -> Vec<Key> {
        let branch = || self.branch.clone();
        let owner = || self.owner();
        let (id, name) = (name_of(&self.id), name_of(&self.name));
        let mut keys = Vec::new();
        match self.kind {
            Kind::Turn => {
                keys.push(if self.mark.dormant {
                    Key::DormantOn(branch())
                } else {
                    Key::TurnOn(branch())
                });
                keys.extend(name_of(&self.turn_id).map(|id| Key::Turn(branch(), id)));
                if !self.mark.had_closer {
                    keys.extend([Key::Running, Key::RunningOn(branch())]);
                }
            }
            Kind::Call => {
                let tool = name.unwrap_or_default();
                keys.push(Key::Tool(owner(), tool.clone()));
                match id {
                    Some(id) => {
                        keys.extend([Key::CallIn(owner(), id.clone()), Key::CallOn(branch(), id)])
                    }
                    None => keys.push(Key::ToolOnly(owner(), tool)),
                }
            }
            Kind::Approval if self.mark.dormant => {
                keys.extend(id.map(|id| Key::Denied(owner(), id)))
            }
            Kind::Approval => {
                keys.extend(id.map(Key::ApprovalFor).into_iter().chain(name.map(Key::Request)))
            }
            Kind::Reserve => keys.extend(id.map(Key::Reserve).into_iter().chain([Key::Reserves])),
        }
        if let Kind::Call | Kind::Approval = self.kind {
            keys.push(Key::Of(self.kind, owner()));
            if self.mark.turn.is_none() {
                keys.push(Key::Loose(branch(), name_of(&self.turn_id)));
            }
        }
        keys
    }
}

/// The name that Raxol Journal's harness gives a request for approval, and repeats in the decision.
pub(super) fn request_id(record: &Record) -> Option<Json<'_>> {
    record.payload()?.get("request_id")
}
