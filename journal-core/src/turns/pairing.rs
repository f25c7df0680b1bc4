//! Which record closes which. The rules are here alone, so that the check for a checkpoint,
//! recovery and the folds agree.
//!
//! A turn is in one of three states:
//!
//! | State | After | Holds up a checkpoint | Is reported as open |
//! |---|---|---|---|
//! | Running | `turn_started` | Yes | Yes |
//! | Going on | `"final": false`, or an item that wakes a dormant turn | No | Yes |
//! | Dormant | `error`; or another turn's start, while it goes on with nothing open in it | No | No |
//!
//! A dormant turn has ended, unless a later record names it.

use super::decision::Decision;
use super::entry::{Entry, Key, Kind, Mark, Owner, name, name_of, request_id};
use super::interrupted::NoResult;
use super::open_work::OpenWork;
use crate::{Body, Json, Offset, Record};

/// How many dormant turns with unanswered calls a branch remembers while other turns start.
const MAX_DORMANT: usize = 8;

/// How a record relates to what was open before it.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Relation {
    /// The turn that it belongs to, starts or ends.
    pub turn: Option<Offset>,
    /// The call that it answers.
    pub answers: Option<Offset>,
    /// The calls that it leaves without a result, each with what is known of it.
    pub abandons: Vec<(Offset, NoResult)>,
    /// If it wakes a dormant turn: the calls of that turn, which wait for their results again.
    pub wakes: Option<Vec<Offset>>,
    /// The turns that were going on, and that its start of another turn has ended.
    pub supersedes: Vec<Offset>,
}

impl OpenWork {
    /// Takes in the next record, whose `body` the caller has read.
    pub fn observe(&mut self, record: &Record, body: &Body<'_>) -> Relation {
        let mut relation = Relation::default();
        match *body {
            Body::Other
            | Body::Rewind { .. }
            | Body::State { .. }
            | Body::Usage { .. }
            | Body::ContextEdit { .. } => return relation,
            Body::Settle { cost_ref } | Body::Release { cost_ref } => self.settle(cost_ref),
            Body::ApprovalDecided { decision, request_ref, call_id } => {
                let request = self.requested(record, request_ref, call_id);
                relation.turn =
                    request.and_then(|request| self.decide(request, record.offset(), decision));
            }
            Body::ToolStarted { call_ref, call_id, name }
            | Body::ToolInterrupted { call_ref, call_id, name } => {
                relation.turn = self.turn_of(record);
                let call = self.answered(record, relation.turn, name, call_id, call_ref);
                if let Some(mark) = call.and_then(|call| self.mark_mut(call)) {
                    mark.started = Some(record.offset());
                    mark.deferred = matches!(body, Body::ToolInterrupted { .. });
                }
            }
            Body::Injected { .. } => {
                // It is no sign that anyone works on the turn, so it isn't noted as the turn's newest.
                relation.turn = self.turn_of(record).filter(|&turn| !self.is_dormant(turn));
                return relation;
            }
            Body::TurnStarted { .. } => self.start(record, body, &mut relation),
            Body::TurnCompleted { .. } | Body::TurnCanceled { .. } | Body::Error { .. } => {
                self.end(record, body, &mut relation);
            }
            Body::ToolResult { name, call_id, call_ref, .. } => {
                // A result may be the tidying up after an error, so it wakes no turn.
                relation.turn = self.turn_of(record);
                relation.answers = self.answered(record, relation.turn, name, call_id, call_ref);
                relation.answers.and_then(|call| self.remove(call));
            }
            Body::Reserve { .. } | Body::Compaction { .. } => {
                relation.turn = self.turn_of(record).filter(|&turn| !self.is_dormant(turn));
                self.open(record, body, relation.turn);
            }
            _ => {
                relation.turn = self.turn_of(record);
                relation.wakes = relation.turn.and_then(|turn| self.wake(turn));
                self.open(record, body, relation.turn);
            }
        }
        if let Some(turn) = relation.turn.filter(|&turn| turn != record.offset())
            && let Some(mark) = self.mark_mut(turn)
        {
            mark.latest = Some(record.offset());
        }
        relation
    }

    fn open(&mut self, record: &Record, body: &Body<'_>, turn: Option<Offset>) {
        let mark = Mark { offset: record.offset(), turn, ..Mark::default() };
        let Some(mut entry) = Entry::opened_by(record, body, mark) else { return };
        if let Body::ToolUse { .. } | Body::ApprovalRequested { .. } = body {
            let denial = self.take_denial(&entry);
            if entry.kind == Kind::Call {
                let deferred = record.payload().and_then(|it| it.get("deferred")?.as_bool());
                (entry.mark.deferred, entry.mark.denial) = (deferred == Some(true), denial);
            } else if entry.id.is_some() {
                // A new request is the only way past an earlier denial.
                self.change_calls_of(&entry, |call| (call.denial, call.allowed) = (None, false));
            }
        }
        self.insert(entry);
    }

    /// Takes out the denial that came before the call with the id of `entry`, if there is one.
    fn take_denial(&mut self, entry: &Entry) -> Option<Offset> {
        let request = self.with(Key::Denied(entry.owner(), name_of(&entry.id)?)).next()?;
        self.remove(request)?.mark.denial
    }

    /// Changes the calls that a request for approval is about, and returns whether there are any. A
    /// request that names no call is about all those of its turn.
    fn change_calls_of(&mut self, request: &Entry, change: impl Fn(&mut Mark)) -> bool {
        let key = match name_of(&request.id) {
            Some(id) => Key::CallIn(request.owner(), id),
            None => Key::Of(Kind::Call, request.owner()),
        };
        let calls: Vec<Offset> = self.with(key).collect();
        for &call in &calls {
            self.mark_mut(call).map(&change);
        }
        !calls.is_empty()
    }

    /// If the record names a turn: that turn, provided it is open or dormant.
    fn named_turn(&self, record: &Record) -> Option<Option<Offset>> {
        let (branch, id) = (record.branch(), record.turn_id()?);
        // Most records belong to the one turn that is open, and finding that needs no key.
        let is_named = |entry: &&Entry| {
            entry.kind == Kind::Turn
                && entry.branch == branch
                && entry.turn_id.as_ref().is_some_and(|it| it.text() == id.text())
        };
        let oldest = self.oldest().filter(is_named).map(|turn| turn.mark.offset);
        Some(oldest.or_else(|| self.with(Key::Turn(branch.into(), name(id))).next()))
    }

    /// The turn that an item belongs to: the one that it names, else the newest that is open.
    fn turn_of(&self, record: &Record) -> Option<Offset> {
        let newest = || self.with(Key::TurnOn(record.branch().into())).next_back();
        self.named_turn(record).unwrap_or_else(newest)
    }

    fn members(&self, kind: Kind, turn: Offset) -> impl Iterator<Item = Offset> {
        self.with(Key::Of(kind, Owner::Turn(turn)))
    }

    fn all_members(&self, turn: Offset) -> impl Iterator<Item = Offset> {
        self.members(Kind::Call, turn).chain(self.members(Kind::Approval, turn))
    }

    /// If `turn` is dormant, has it go on, and returns its calls.
    fn wake(&mut self, turn: Offset) -> Option<Vec<Offset>> {
        self.is_dormant(turn).then(|| {
            self.update(turn, |turn| turn.dormant = false);
            self.members(Kind::Call, turn).collect()
        })
    }

    /// Drops a turn, with its calls and approvals.
    fn forget(&mut self, turn: Offset) {
        for offset in self.all_members(turn).chain([turn]).collect::<Vec<_>>() {
            self.remove(offset);
        }
    }

    fn start(&mut self, record: &Record, body: &Body<'_>, relation: &mut Relation) {
        match self.named_turn(record).flatten() {
            Some(turn) if self.is_dormant(turn) => self.forget(turn),
            // Starting a turn that is open already goes on with it: one closer ends both.
            Some(turn) => {
                self.update(turn, |turn| turn.had_closer = false);
                relation.turn = Some(turn);
                return;
            }
            None => {}
        }
        let branch = record.branch().into_owned();
        let (idle, mut busy): (Vec<_>, Vec<_>) = (self.with(Key::DormantOn(branch.clone())))
            .partition(|&turn| self.members(Kind::Call, turn).next().is_none());
        busy.truncate(busy.len().saturating_sub(MAX_DORMANT));
        idle.into_iter().chain(busy).for_each(|turn| self.forget(turn));

        let is_between_rounds = |turn: &Offset| {
            self.get(*turn).is_some_and(|it| it.mark.had_closer)
                && self.all_members(*turn).all(|member| self.is_dormant(member))
        };
        relation.supersedes = self.with(Key::TurnOn(branch)).filter(is_between_rounds).collect();
        for &turn in &relation.supersedes {
            self.update(turn, |turn| turn.dormant = true);
        }
        self.open(record, body, None);
        relation.turn = Some(record.offset());
    }

    fn end(&mut self, record: &Record, body: &Body<'_>, relation: &mut Relation) {
        let branch = record.branch().into_owned();
        let oldest = || {
            let running = self.with(Key::RunningOn(branch.clone())).next();
            running.or_else(|| self.with(Key::TurnOn(branch.clone())).next())
        };
        relation.turn = self.named_turn(record).unwrap_or_else(oldest);
        let (is_error, ends) = (matches!(body, Body::Error { .. }), record.ends_turn());
        let Some(turn) = relation.turn else {
            if ends && !is_error {
                // The turn's start was never logged, but its end is the end of its calls.
                let loose: Vec<_> =
                    self.with(Key::Loose(branch, record.turn_id().map(name))).collect();
                relation.abandons = self.abandoned(loose.iter().copied());
                loose.into_iter().for_each(|offset| drop(self.remove(offset)));
            }
            return;
        };
        relation.wakes = self.wake(turn);
        if ends {
            relation.abandons = self.abandoned(self.members(Kind::Call, turn));
        }
        if ends && !is_error {
            self.forget(turn);
        } else {
            self.update(turn, |turn| (turn.had_closer, turn.dormant) = (true, is_error));
        }
    }

    /// The calls among `offsets`, each with what is known of it.
    fn abandoned(&self, offsets: impl Iterator<Item = Offset>) -> Vec<(Offset, NoResult)> {
        let calls =
            offsets.filter_map(|offset| self.get(offset)).filter(|it| it.kind == Kind::Call);
        calls.map(|call| (call.mark.offset, self.why_no_result(call))).collect()
    }

    /// The call that a result or a start in `turn` is of.
    fn answered(
        &self,
        record: &Record,
        turn: Option<Offset>,
        tool: Option<Json<'_>>,
        call_id: Option<Json<'_>>,
        call_ref: Option<Offset>,
    ) -> Option<Offset> {
        let (branch, tool, id) = (record.branch().into_owned(), tool.map(name), call_id.map(name));
        // Offsets shift when events are appended elsewhere, so all else must fit too.
        let fits = |call: &Entry| {
            call.kind == Kind::Call
                && call.branch == branch
                && name_of(&call.id) == id
                && name_of(&call.name) == tool
        };
        if call_ref.and_then(|call| self.get(call)).is_some_and(fits) {
            return call_ref;
        }
        let owner = Owner::new(turn, &branch);
        let keys = match (id, tool) {
            (Some(id), tool) => vec![
                Key::CallIn(owner.clone(), id.clone()),
                Key::CallOn(branch, id),
                Key::ToolOnly(owner, tool.unwrap_or_default()),
            ],
            (None, Some(tool)) => vec![Key::Tool(owner, tool)],
            (None, None) => vec![Key::Of(Kind::Call, owner)],
        };
        // A result that names one turn is no sign that another, which looks ended, has gone on.
        let may_answer = |call: &Offset| {
            let its_turn = self.get(*call).and_then(|call| call.mark.turn);
            its_turn == turn
                || record.turn_id().is_none()
                || !its_turn.is_some_and(|turn| self.is_dormant(turn))
        };
        keys.into_iter().find_map(|key| self.with(key).find(may_answer))
    }

    /// The request that a decision answers.
    fn requested(
        &self,
        record: &Record,
        request_ref: Option<Offset>,
        call_id: Option<Json<'_>>,
    ) -> Option<Offset> {
        let id = call_id.map(name);
        let fits = |open: &Entry| {
            open.kind == Kind::Approval
                && !open.mark.dormant
                && (id.is_none() || open.id.is_none() || name_of(&open.id) == id)
        };
        if request_ref.and_then(|request| self.get(request)).is_some_and(fits) {
            return request_ref;
        }
        let keys = request_id(record)
            .map(name)
            .map(Key::Request)
            .into_iter()
            .chain(id.map(Key::ApprovalFor));
        let is_open = |request: &Offset| {
            !self
                .get(*request)
                .and_then(|it| it.mark.turn)
                .is_some_and(|turn| self.is_dormant(turn))
        };
        let requests: Vec<Offset> = keys.flat_map(|key| self.with(key)).collect();
        requests.iter().copied().find(is_open).or(requests.first().copied())
    }

    /// Closes a request, notes on its call what was decided, and returns their turn.
    fn decide(&mut self, request: Offset, at: Offset, word: Option<Json<'_>>) -> Option<Offset> {
        let mut request = self.remove(request)?;
        let decision = word.and_then(|word| Decision::from_word(&word.to_text()));
        let denial = (decision != Some(Decision::Allow)).then_some(at);
        let (turn, names_call) = (request.mark.turn, request.id.is_some());
        let has_call = self.change_calls_of(&request, |call| {
            call.denial = call.denial.or(denial);
            call.allowed = call.denial.is_none();
            if names_call {
                call.denied = decision == Some(Decision::Deny);
            }
        });
        if !has_call && names_call && turn.is_some() && denial.is_some() {
            (request.mark.dormant, request.mark.denial) = (true, denial);
            self.insert(request);
        }
        turn
    }

    /// Closes the reserves that have this `cost_ref` or, without one, the oldest.
    fn settle(&mut self, cost_ref: Option<Json<'_>>) {
        let closed: Vec<Offset> = match cost_ref {
            Some(id) => self.with(Key::Reserve(name(id))).collect(),
            None => self.oldest_reserve().into_iter().collect(),
        };
        closed.into_iter().for_each(|reserve| drop(self.remove(reserve)));
    }
}
