//! The events that act on what is open: starting, answering, deciding and ending it.

use super::interrupted::{Interrupted, NoResult, OpenApproval, OpenCall, OpenTurn};
use crate::{AgentEvent, JsonBuf, MAIN_BRANCH, Offset};

impl Interrupted {
    /// The events with which recovery ends all of this.
    pub fn closing_events(&self) -> Vec<AgentEvent> {
        self.ending_events("interrupted", NoResult::text)
    }

    /// The events that end all of this because the user canceled it.
    pub fn canceling_events(&self) -> Vec<AgentEvent> {
        self.ending_events("user", |why| match why {
            NoResult::Unknown => {
                "The user canceled this call before its result was recorded. The tool may have run."
            }
            NoResult::NotApproved | NoResult::NotStarted => "Not run: the user canceled this call.",
        })
    }

    /// They go oldest first, because an event that has no id to give ends the oldest that is open.
    fn ending_events(&self, reason: &str, text: fn(NoResult) -> &'static str) -> Vec<AgentEvent> {
        let approvals = self.approvals.iter().map(|approval| approval.decided("canceled"));
        let calls = self.calls.iter().map(|call| {
            let why = match (call.not_run, call.is_blocked) {
                (false, _) => NoResult::Unknown,
                (true, true) => NoResult::NotApproved,
                (true, false) => NoResult::NotStarted,
            };
            call.result(text(why)).with("outcome", why.outcome())
        });
        let reserves = self.reserves.iter().map(|reserve| {
            let release = AgentEvent::meta("release").with("reason", reason);
            placed(with(release, "cost_ref", &reserve.cost_ref), &reserve.branch, &None)
        });
        let turns = self.turns.iter().map(|turn| turn.canceled(reason));
        approvals.chain(calls).chain(reserves).chain(turns).collect()
    }
}

impl NoResult {
    /// The `outcome` of the result that stands in for the missing one: `unknown` or `not_run`.
    pub fn outcome(self) -> &'static str {
        if self == Self::Unknown { "unknown" } else { "not_run" }
    }

    /// What the model is told in place of the result.
    pub fn text(self) -> &'static str {
        match self {
            Self::Unknown => {
                "Outcome unknown: the session was interrupted before this call's result was recorded. \
                 The tool may have run."
            }
            Self::NotApproved => "Not run: this call needed an approval, which was not given.",
            Self::NotStarted => "Not run: its turn ended before this call was started.",
        }
    }

    /// The payload of the result that stands in for the one that the call at `call` never got.
    pub fn payload(self, call: Offset, call_id: Option<JsonBuf>, name: Option<JsonBuf>) -> JsonBuf {
        let fields = [
            ("call_id", call_id),
            ("call_ref", Some(call.into())),
            ("item_type", Some("tool_result".into())),
            ("name", name),
            ("outcome", Some(self.outcome().into())),
            ("result", Some(self.text().into())),
        ];
        JsonBuf::object(fields.into_iter().filter_map(|(field, value)| Some((field, value?))))
    }
}

impl OpenTurn {
    /// The event that cancels this turn.
    pub fn canceled(&self, reason: &str) -> AgentEvent {
        let canceled = AgentEvent::new("loop", "turn_canceled").with("reason", reason);
        placed(canceled, &self.branch, &self.turn_id)
    }
}

impl OpenCall {
    /// The event that gives this call its result. For a call that did not run, add
    /// `.with("outcome", "not_run")`.
    pub fn result(&self, result: impl Into<JsonBuf>) -> AgentEvent {
        let item = AgentEvent::new("loop", "item_completed").with("item_type", "tool_result");
        self.named_in(item.with("result", result))
    }

    /// The `tool_started` event for this call. `Turns::start` in `journal-checkpoint` appends it, after
    /// the checks that make it a gate.
    pub fn start_event(&self) -> AgentEvent {
        self.named_in(AgentEvent::meta("tool_started"))
    }

    /// The `tool_interrupted` event, which lets this call be started once more.
    pub fn hand_back_event(&self) -> AgentEvent {
        self.named_in(AgentEvent::meta("tool_interrupted"))
    }

    fn named_in(&self, event: AgentEvent) -> AgentEvent {
        let event = with(event.with("call_ref", self.offset), "call_id", &self.call_id);
        placed(with(event, "name", &self.name), &self.branch, &self.turn_id)
    }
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
