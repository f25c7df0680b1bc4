//! Which turns, calls, approvals and reserves are open, and which record closes which.
//!
//! These rules live here alone, so that the boundary check, `resume` and the transcript agree.

use super::interrupted::{Interrupted, OpenApproval, OpenCall, OpenReserve, OpenTurn};
use super::waiting::Waiting;
use crate::{AgentEvent, Body, Json, JsonBuf, Offset, Record};

/// An id as text, so that two spellings of one string are the same id.
type Name = String;

/// What a call or an approval belongs to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Turn(Offset),
    /// It came outside any turn. It stays open until a turn starts, or a stray closer comes.
    Branch(String),
}

/// The ways in which a closing record can name what it closes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Branch(String),
    BranchAndId(String, Name),
    Id(Name),
    Owner(Owner),
    OwnerAndId(Owner, Name),
    OwnerAndTool(Owner, Name),
    /// A call that has no id of its own.
    OwnerAndToolOnly(Owner, Name),
}

/// How a record relates to what was open before it.
#[derive(Debug, Default)]
pub struct Relation {
    /// The open turn that it belongs to, starts or ends.
    pub turn: Option<Offset>,
    /// The call that it answers.
    pub answers: Option<Offset>,
    /// The calls that can no longer be answered.
    pub abandons: Vec<Offset>,
}

/// What is open after the records that it has [observed](Self::observe).
#[derive(Clone, Debug, Default)]
pub struct OpenWork {
    turns: Waiting<Key, OpenTurn>,
    calls: Waiting<Key, OpenCall>,
    approvals: Waiting<Key, OpenApproval>,
    reserves: Waiting<Key, OpenReserve>,
}

fn name(id: Json<'_>) -> Name {
    id.to_text().into_owned()
}

fn name_of(id: &Option<JsonBuf>) -> Option<Name> {
    id.as_ref().map(|id| name(id.as_json()))
}

impl OpenWork {
    /// The record that started the oldest open turn, on any branch.
    pub fn oldest_turn(&self) -> Option<Offset> {
        self.turns.oldest()
    }

    /// The record that made the oldest open reserve, on any branch.
    pub fn oldest_reserve(&self) -> Option<Offset> {
        self.reserves.oldest()
    }

    /// The events that end all that is open.
    pub fn closers(&self) -> Vec<AgentEvent> {
        self.interrupted().closers()
    }

    /// Lists all that is open.
    pub fn interrupted(&self) -> Interrupted {
        Interrupted {
            turns: self.turns.values().cloned().collect(),
            calls: self.calls.values().cloned().collect(),
            approvals: self.approvals.values().cloned().collect(),
            reserves: self.reserves.values().cloned().collect(),
        }
    }

    /// Notes a turn as open. A fold that has loaded a snapshot calls this for each that was.
    pub fn open_turn(&mut self, offset: Offset, branch: &str, turn_id: Option<JsonBuf>) {
        let turn = OpenTurn { offset, branch: branch.to_owned(), turn_id };
        let named = name_of(&turn.turn_id).map(|id| Key::BranchAndId(turn.branch.clone(), id));
        self.turns.insert(
            turn.offset,
            named.into_iter().chain([Key::Branch(turn.branch.clone())]),
            turn,
        );
    }

    /// Notes a call of `turn` as waiting for its result, for a fold that has loaded a snapshot.
    pub fn reopen_call(
        &mut self,
        offset: Offset,
        branch: &str,
        turn: Option<Offset>,
        call_id: Option<JsonBuf>,
        name: Option<JsonBuf>,
    ) {
        let branch = branch.to_owned();
        self.open_call(OpenCall { offset, branch, turn_id: None, call_id, name }, turn);
    }

    fn open_call(&mut self, call: OpenCall, turn: Option<Offset>) {
        let owner = owner(turn, &call.branch);
        let tool = name_of(&call.name).unwrap_or_default();
        let mut keys =
            vec![Key::Owner(owner.clone()), Key::OwnerAndTool(owner.clone(), tool.clone())];
        match name_of(&call.call_id) {
            Some(id) => keys.extend([
                Key::OwnerAndId(owner, id.clone()),
                Key::BranchAndId(call.branch.clone(), id),
            ]),
            None => keys.push(Key::OwnerAndToolOnly(owner, tool)),
        }
        self.calls.insert(call.offset, keys, call);
    }

    /// Takes in the next record, whose `body` the caller has read.
    pub fn observe(&mut self, record: &Record, body: &Body<'_>) -> Relation {
        let (offset, branch) = (record.offset(), record.branch());
        let own = |json: Option<Json<'_>>| json.map(JsonBuf::from);
        let mut relation = Relation::default();
        match *body {
            // A checkpoint is written only when no turn or reserve is open.
            Body::Other if record.is_checkpoint() => *self = Self::default(),
            Body::Other => {}
            Body::Reserve { cost_ref } => {
                let reserve =
                    OpenReserve { offset, branch: branch.into(), cost_ref: own(cost_ref) };
                self.reserves.insert(offset, cost_ref.map(name).map(Key::Id), reserve);
            }
            Body::Settle { cost_ref: Some(id) } | Body::Release { cost_ref: Some(id) } => {
                self.reserves.take_all(Key::Id(name(id)));
            }
            Body::Settle { cost_ref: None } | Body::Release { cost_ref: None } => {
                if let Some(oldest) = self.reserves.oldest() {
                    self.reserves.remove(oldest);
                }
            }
            Body::ApprovalDecided { request_ref, call_id, .. } => {
                let fits = |open: &OpenApproval| {
                    call_id.is_none()
                        || open.call_id.is_none()
                        || name_of(&open.call_id) == call_id.map(name)
                };
                if let Some(request) = request_ref
                    && self.approvals.get(request).is_some_and(fits)
                {
                    self.approvals.remove(request);
                } else if let Some(call_id) = call_id {
                    self.approvals.take_oldest(Key::Id(name(call_id)));
                }
            }
            Body::TurnStarted { .. } => {
                relation.abandons = self.abandon(owner(None, &branch));
                // Starting a turn that is open already goes on with it: one closer ends both.
                relation.turn = self.named_turn(record).flatten();
                if relation.turn.is_none() {
                    self.open_turn(offset, &branch, own(record.turn_id()));
                    relation.turn = Some(offset);
                }
            }
            Body::TurnCompleted { .. } | Body::TurnCanceled { .. } | Body::Error { .. } => {
                let oldest = || self.turns.with(Key::Branch(branch.to_string())).next();
                relation.turn = self.named_turn(record).unwrap_or_else(oldest);
                if let Some(turn) = relation.turn {
                    self.turns.remove(turn);
                }
                relation.abandons = self.abandon(owner(relation.turn, &branch));
            }
            _ => {
                let newest = || self.turns.with(Key::Branch(branch.to_string())).next_back();
                relation.turn = self.named_turn(record).unwrap_or_else(newest);
                relation.answers = self.item(record, body, relation.turn);
            }
        }
        relation
    }

    /// `None` if the record has no `turn_id`. Otherwise the open turn with that id, if there is one.
    fn named_turn(&self, record: &Record) -> Option<Option<Offset>> {
        let key = Key::BranchAndId(record.branch().into(), name(record.turn_id()?));
        Some(self.turns.with(key).next())
    }

    /// Gives up on the calls and approvals of `owner`, and returns the calls.
    fn abandon(&mut self, owner: Owner) -> Vec<Offset> {
        self.approvals.take_all(Key::Owner(owner.clone()));
        self.calls.take_all(Key::Owner(owner))
    }

    /// Takes in a record inside `turn`, and returns the call that it answers.
    fn item(&mut self, record: &Record, body: &Body<'_>, turn: Option<Offset>) -> Option<Offset> {
        let (offset, branch) = (record.offset(), record.branch().into_owned());
        let turn_id = record.turn_id().map(JsonBuf::from);
        let owner = owner(turn, &branch);
        match *body {
            Body::ToolUse { name, call_id, .. } => {
                let (name, call_id) = (name.map(JsonBuf::from), call_id.map(JsonBuf::from));
                self.open_call(OpenCall { offset, branch, turn_id, call_id, name }, turn);
                None
            }
            Body::ApprovalRequested { call_id } => {
                let keys = call_id.map(name).map(Key::Id).into_iter().chain([Key::Owner(owner)]);
                let approval =
                    OpenApproval { offset, branch, turn_id, call_id: call_id.map(JsonBuf::from) };
                self.approvals.insert(offset, keys, approval);
                None
            }
            Body::ToolResult { name: tool, call_id, call_ref, .. } => {
                // In events that were copied from another session, `call_ref` may point at the
                // wrong call. So it counts only if the branch, the id and the tool agree too.
                let fits = |call: &OpenCall| {
                    call.branch == branch
                        && name_of(&call.call_id) == call_id.map(name)
                        && name_of(&call.name) == tool.map(name)
                };
                if let Some(call) = call_ref.filter(|&call| self.calls.get(call).is_some_and(fits))
                {
                    return self.calls.remove(call);
                }
                let keys = match (call_id.map(name), tool.map(name)) {
                    (Some(id), tool) => vec![
                        Key::OwnerAndId(owner.clone(), id.clone()),
                        Key::BranchAndId(branch, id),
                        Key::OwnerAndToolOnly(owner, tool.unwrap_or_default()),
                    ],
                    (None, Some(tool)) => vec![Key::OwnerAndTool(owner, tool)],
                    (None, None) => vec![Key::Owner(owner)],
                };
                keys.into_iter().find_map(|key| self.calls.take_oldest(key))
            }
            _ => None,
        }
    }
}

fn owner(turn: Option<Offset>, branch: &str) -> Owner {
    turn.map_or_else(|| Owner::Branch(branch.to_owned()), Owner::Turn)
}
