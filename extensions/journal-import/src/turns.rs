//! Putting a transcript's steps into turns, as agent events.

use std::collections::BTreeMap;
use std::sync::Arc;

use journal_core::{AgentEvent, JsonBuf, MAIN_BRANCH};
use serde::{Deserialize, Serialize};

use crate::recent::RecentMap;
use crate::step::{Ending, Step, Usage};

/// Side branches are dropped when the main turn ends. This bounds them if it never does.
const MAX_SIDE_BRANCHES: usize = 1024;

/// The ids of open turns, by branch.
pub(crate) type OpenTurns = BTreeMap<String, String>;

/// Gives an event the time of its line, or null. No record may depend on when it was imported.
pub(crate) fn with_source_time(event: AgentEvent, ts: Option<i64>) -> AgentEvent {
    event.key("ts", ts)
}

/// A turn that is open.
#[derive(Debug, Serialize, Deserialize)]
struct Turn {
    id: String,
    /// How many calls wait for their results.
    waiting: u64,
    /// Whether the last item is a message.
    answered: bool,
    last_ts: Option<i64>,
}

/// The conversation of the user, or of one subagent.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Branch {
    open: Option<Turn>,
    /// The source's turn goes on, but something else, such as `resume --close`, has ended ours.
    cut_short: bool,
    /// Tokens that no turn's end has reported yet.
    usage: Option<Usage>,
    /// What becomes the prompt if the model answers it, and its time.
    possible_prompt: Option<(String, Option<i64>)>,
}

/// The state of the conversation after some lines.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Turns {
    main: Branch,
    sides: BTreeMap<Arc<str>, Branch>,
    tool_names: RecentMap<String>,
}

impl Turns {
    /// The events for the steps of line number `line`, and how many turns they start.
    pub fn take_in(
        &mut self,
        branch: Option<Arc<str>>,
        steps: Vec<Step>,
        line: u64,
        ts: Option<i64>,
    ) -> (Vec<AgentEvent>, u64) {
        let Self { main, sides, tool_names } = self;
        let mut out = LineEvents {
            events: Vec::new(),
            branch,
            line,
            ts,
            turns: 0,
            items: 0,
            main_ended: false,
        };
        for step in steps {
            let branch = match &out.branch {
                Some(side) => sides.entry(side.clone()).or_default(),
                None => &mut *main,
            };
            branch.step(step, tool_names, &mut out);
        }
        // Subagents' turns end with the main turn. A subagent's last line often doesn't say that it
        // is the last, and a turn that is open on any branch bars checkpoints.
        if out.main_ended || sides.len() > MAX_SIDE_BRANCHES {
            for (name, mut side) in std::mem::take(sides) {
                out.branch = Some(name);
                side.end_unmarked(false, &mut out);
            }
        }
        (out.events, out.turns)
    }

    /// The id of each branch's open turn.
    pub fn open(&self) -> OpenTurns {
        let sides = self.sides.iter().map(|(name, side)| (&**name, side));
        let branches = sides.chain([(MAIN_BRANCH, &self.main)]);
        let open = branches.filter_map(|(name, branch)| Some((name, branch.open.as_ref()?)));
        open.map(|(name, turn)| (name.to_owned(), turn.id.clone())).collect()
    }

    /// Goes on from the turns that are open in the session. They differ from ours if another
    /// program has ended one, or if an earlier version read the lines. The rest of a turn that the
    /// session has closed goes in a new one.
    pub fn adopt(&mut self, open: &OpenTurns) {
        for name in open.keys().filter(|name| *name != MAIN_BRANCH) {
            self.sides.entry(name.as_str().into()).or_default();
        }
        let sides = self.sides.iter_mut().map(|(name, side)| (&**name, side));
        for (name, branch) in sides.chain([(MAIN_BRANCH, &mut self.main)]) {
            match (open.get(name).cloned(), &mut branch.open) {
                (Some(id), Some(turn)) => turn.id = id,
                (Some(id), None) => {
                    branch.open = Some(Turn { id, waiting: 0, answered: true, last_ts: None });
                }
                (None, _) => branch.cut_short |= branch.open.take().is_some(),
            }
        }
    }
}

/// The events of one line.
struct LineEvents {
    events: Vec<AgentEvent>,
    branch: Option<Arc<str>>,
    line: u64,
    ts: Option<i64>,
    turns: u64,
    items: u64,
    main_ended: bool,
}

impl LineEvents {
    fn push(&mut self, event: AgentEvent, ts: Option<i64>) {
        let mut event = with_source_time(event, ts);
        if let Some(branch) = &self.branch {
            event = event.branch(branch);
        }
        self.events.push(event);
    }

    /// Opens a turn. It is named for its line, so its id depends on nothing that came before.
    fn start(&mut self, prompt: Option<String>, ts: Option<i64>) -> Turn {
        self.turns += 1;
        let id = match self.turns {
            1 => format!("t{}", self.line),
            nth => format!("t{}.{nth}", self.line),
        };
        let started = AgentEvent::new("loop", "turn_started").key("turn_id", &*id);
        self.push(with(started, "prompt", prompt), ts);
        Turn { id, waiting: 0, answered: false, last_ts: ts }
    }

    fn item(
        &mut self,
        turn: &mut Turn,
        item_type: &str,
        fill: impl FnOnce(AgentEvent) -> AgentEvent,
    ) {
        (turn.answered, turn.last_ts) = (item_type == "message", self.ts);
        self.items += 1;
        let item = AgentEvent::item_completed(&turn.id, item_type);
        self.push(fill(item.item_id(&format!("i{}.{}", self.line, self.items))), self.ts);
    }
}

impl Branch {
    fn step(&mut self, step: Step, tool_names: &mut RecentMap<String>, out: &mut LineEvents) {
        match step {
            Step::Prompt(text) => self.prompt(text, false, out.ts, out),
            Step::Steering(text) => self.prompt(text, true, out.ts, out),
            Step::PossiblePrompt(text) => self.possible_prompt = text.map(|text| (text, out.ts)),
            Step::Message(text) => {
                let turn = self.answering(out);
                out.item(turn, "message", |item| item.with("content", text));
            }
            Step::Reasoning(text) => {
                let turn = self.answering(out);
                out.item(turn, "reasoning", |item| item.with("content", text));
            }
            Step::Call { id, name, arguments } => {
                let turn = self.answering(out);
                if let Some(id) = &id {
                    turn.waiting += 1;
                    tool_names.insert(id, name.clone());
                }
                out.item(turn, "tool_use", |item| {
                    with(item, "call_id", id).with("name", name).with("arguments", arguments)
                });
            }
            Step::Result { id, name, text, is_error } => {
                let name = name.or_else(|| tool_names.get(id.as_ref()?).cloned());
                let turn = self.current(out);
                turn.waiting = turn.waiting.saturating_sub(1);
                out.item(turn, "tool_result", |item| {
                    let item = with(with(item, "call_id", id), "name", name).with("result", text);
                    if is_error { item.with("is_error", true) } else { item }
                });
            }
            Step::Usage(usage) => self.usage = Some(self.usage.unwrap_or_default().plus(usage)),
            Step::End(ending) => {
                // An error needs a turn to be in, and so do the tokens of one that was cut short.
                if matches!(ending, Ending::Failed(_)) {
                    self.answering(out);
                } else if self.cut_short && self.usage.is_some() {
                    self.current(out);
                }
                self.close(ending, out.ts, out);
            }
            Step::UnmarkedEnd => self.end_unmarked(false, out),
            Step::Rewind(field, place) => {
                self.end_unmarked(false, out);
                out.push(AgentEvent::meta("rewound").with(field, place), out.ts);
            }
        }
    }

    fn prompt(&mut self, text: String, steering: bool, ts: Option<i64>, out: &mut LineEvents) {
        self.end_unmarked(steering, out);
        self.open = Some(out.start(Some(text), ts));
    }

    /// The turn for something that the model does. If a possible prompt waits, this starts its turn.
    fn answering(&mut self, out: &mut LineEvents) -> &mut Turn {
        if let Some((text, ts)) = self.possible_prompt.take() {
            // What has been counted so far is the earlier turn's: a line gives its usage last.
            self.prompt(text, false, ts, out);
        }
        self.current(out)
    }

    /// The open turn, or a new one with no prompt.
    fn current(&mut self, out: &mut LineEvents) -> &mut Turn {
        self.open.get_or_insert_with(|| out.start(None, out.ts))
    }

    /// Ends an open turn whose end the transcript doesn't mark: as its items suggest, and at the
    /// time of the last of them.
    fn end_unmarked(&mut self, steering: bool, out: &mut LineEvents) {
        let ending = match &self.open {
            Some(Turn { waiting: 0, answered: true, .. }) => Ending::Completed,
            Some(Turn { waiting: 0, .. }) if steering => Ending::Continued,
            _ => Ending::Canceled("unfinished".to_owned()),
        };
        self.close(ending, self.open.as_ref().and_then(|turn| turn.last_ts), out);
    }

    fn close(&mut self, ending: Ending, ts: Option<i64>, out: &mut LineEvents) {
        (self.possible_prompt, self.cut_short) = (None, false);
        let Some(Turn { id, .. }) = self.open.take() else { return };
        let usage = self.usage.take().map(Usage::to_json);
        let closer = match ending {
            Ending::Completed | Ending::Continued => AgentEvent::new("loop", "turn_completed")
                .key("turn_id", id)
                .with("final", matches!(ending, Ending::Completed)),
            Ending::Canceled(reason) => AgentEvent::turn_canceled(&id, reason),
            Ending::Failed(reason) => AgentEvent::error(&id, reason),
        };
        out.main_ended |= out.branch.is_none();
        out.push(with(closer, "usage", usage), ts);
    }
}

/// Sets a payload field if there is a value for it.
fn with(event: AgentEvent, field: &str, value: Option<impl Into<JsonBuf>>) -> AgentEvent {
    match value {
        Some(value) => event.with(field, value),
        None => event,
    }
}
