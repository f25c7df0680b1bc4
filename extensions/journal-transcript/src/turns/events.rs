//! The events of one line: how each is spelled.

use std::sync::Arc;

use journal_core::{AgentEvent, JsonBuf};

use crate::fingerprint::Fingerprint;
use crate::heading::Heading;
use crate::step::{Ending, ParsedLine, ResponseId, Text, Usage};

/// Gives an event the time of its line, or null. No record may depend on when it was imported.
pub(crate) fn with_source_time(event: AgentEvent, ts: Option<i64>) -> AgentEvent {
    event.key("ts", ts)
}

/// The events of one line. Turns and items are named for it, so their ids depend on nothing that
/// came before.
pub(super) struct LineEvents<'a> {
    pub events: Vec<AgentEvent>,
    pub branch: Option<Arc<str>>,
    pub ts: Option<i64>,
    /// How many turns the events start.
    pub turns: u64,
    /// Whether they end a turn on `main`.
    pub main_ended: bool,
    /// Whether the first of them does.
    pub starts_with_end: bool,
    pub heading: &'a mut Heading,
    pub line: u64,
    inherited: bool,
    items: u64,
}

impl<'a> LineEvents<'a> {
    pub fn new(parsed: &ParsedLine, line: u64, heading: &'a mut Heading) -> Self {
        Self {
            events: Vec::new(),
            branch: parsed.branch.clone(),
            ts: parsed.ts,
            turns: 0,
            main_ended: false,
            starts_with_end: false,
            heading,
            line,
            inherited: parsed.inherited,
            items: 0,
        }
    }

    pub fn push(&mut self, event: AgentEvent) {
        self.push_at(event, self.ts);
    }

    fn push_at(&mut self, event: AgentEvent, ts: Option<i64>) {
        let mut event = with_source_time(event, ts);
        if let Some(branch) = &self.branch {
            event = event.branch(branch);
        }
        self.events.push(event);
    }

    /// Starts a turn, and returns its id. If `prompt` has no words, the turn has no prompt.
    pub fn start(&mut self, prompt: Text, ts: Option<i64>) -> String {
        self.turns += 1;
        let id = match self.turns {
            1 => turn_id(self.line),
            nth => format!("{}.{nth}", turn_id(self.line)),
        };
        if self.branch.is_none() {
            self.heading.title_from_prompt(&prompt, self.line);
        }
        let mut started = AgentEvent::new("loop", "turn_started").key("turn_id", &*id);
        if !prompt.words.is_empty() {
            started = started.with("prompt", &*prompt.words);
        }
        self.push_at(self.with_inherited(with_details(started, prompt)), ts);
        id
    }

    /// An item of `turn`, for the caller to fill and push.
    pub fn item(&mut self, turn: &str, item_type: &str) -> AgentEvent {
        self.items += 1;
        AgentEvent::item_completed(turn, item_type).item_id(&item_id(self.line, self.items))
    }

    pub fn injected(&mut self, text: Text) {
        let event = AgentEvent::meta("injected").item_id(&injected_id(self.line));
        self.push(with_details(event.with("content", &*text.words), text));
    }

    /// Adds the `nth` usage event of its branch. If an edit of the file can change its `id`, it also
    /// gets a `local_id`, which is the same in each version of the file and means nothing outside it.
    pub fn usage(
        &mut self,
        turn: Option<&str>,
        model: Option<String>,
        (id, nth): (ResponseId, u64),
        tokens: Usage,
    ) {
        let mut event = AgentEvent::meta("usage").with("id", format!("{:016x}", id.hash));
        if let Some(ts) = self.ts.filter(|_| id.depends_on_text) {
            let branch = Fingerprint::default().text(self.branch.as_deref().unwrap_or_default());
            let local_id = branch.numbers(&[nth, ts as u64]).numbers(&tokens.0).finish();
            event = event.with("local_id", format!("{local_id:016x}"));
        }
        if let Some(turn) = turn {
            event = event.key("turn_id", turn);
        }
        self.push(self.with_inherited(with(event, "model", model).with("usage", tokens.to_json())));
    }

    /// See [`Step::Edit`](crate::step::Step::Edit).
    pub fn edit(&mut self, line: u64, items: Option<u64>, replacement: Option<String>) {
        let ids: JsonBuf = match items {
            Some(items) => (1..=items).map(|nth| item_id(line, nth)).collect(),
            None => [turn_id(line), injected_id(line)].into_iter().collect(),
        };
        let edit = AgentEvent::meta("context_edit").with("item_ids", ids);
        self.push(with(edit, "content", replacement));
    }

    pub fn end(&mut self, turn: &str, ending: Ending, tokens: Usage, ts: Option<i64>) {
        let closer = match ending {
            Ending::Completed | Ending::Continued => AgentEvent::new("loop", "turn_completed")
                .key("turn_id", turn)
                .with("final", matches!(ending, Ending::Completed)),
            Ending::Canceled(reason) => AgentEvent::turn_canceled(turn, reason),
            Ending::Failed(reason) => AgentEvent::error(turn, reason),
        };
        self.main_ended |= self.branch.is_none();
        self.starts_with_end |= self.branch.is_none() && self.events.is_empty();
        self.push_at(with(closer, "usage", (!tokens.is_zero()).then(|| tokens.to_json())), ts);
    }

    fn with_inherited(&self, event: AgentEvent) -> AgentEvent {
        with(event, "inherited", self.inherited.then_some(true))
    }
}

fn turn_id(line: u64) -> String {
    format!("t{line}")
}

fn item_id(line: u64, nth: u64) -> String {
    format!("i{line}.{nth}")
}

fn injected_id(line: u64) -> String {
    format!("n{line}")
}

/// Adds all that a text has beside its words.
pub(super) fn with_details(event: AgentEvent, text: Text) -> AgentEvent {
    let Text { attachments, origin, sender, role, .. } = text;
    let attachments = (!attachments.is_empty()).then(|| JsonBuf::from_iter(attachments));
    let event = with(with(event, "attachments", attachments), "role", role);
    with(with(event, "origin", origin), "sender", sender)
}

/// Sets a payload field if there is a value for it.
pub(super) fn with(
    event: AgentEvent,
    field: &str,
    value: Option<impl Into<JsonBuf>>,
) -> AgentEvent {
    match value {
        Some(value) => event.with(field, value),
        None => event,
    }
}
