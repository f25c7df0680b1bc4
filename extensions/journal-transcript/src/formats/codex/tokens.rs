//! Counting each response's tokens once. Newer versions log them twice: in a `token_usage_record`,
//! which a compaction has too, and in a `token_count` event, which also has a running total.

use journal_core::Json;
use serde::{Deserialize, Serialize};

use super::thread::Thread;
use crate::fingerprint::Fingerprint;
use crate::formats::content::{content_hash, non_blank, text};
use crate::recent_map::RecentMap;
use crate::step::{ResponseId, Step, Usage};

/// A turn's id that is this long is a UUID. Older versions number the turns of each run.
const UUID_CHARS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Source {
    Record,
    Event,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Tokens {
    model: Option<String>,
    /// The running total of the last `token_count`.
    total: Usage,
    /// The last response, if only one of the two lines has given it so far.
    unpaired: Option<(Source, Usage)>,
    /// The `response_id` of each record.
    recorded: RecentMap<()>,
    /// Whether the model has said anything since the last header.
    has_output: bool,
    turn: Option<String>,
    /// How many responses of the turn have had each set of counts.
    in_turn: RecentMap<u64>,
    /// Hashes of the user's last message, and of the model's last since then.
    asked: u64,
    answered: u64,
}

impl Tokens {
    /// Takes in the model that a line names.
    pub fn model(&mut self, model: Option<Json<'_>>) -> Option<Step> {
        Some(Step::Model(self.model.insert(non_blank(model)?).clone()))
    }

    pub fn in_turn(&mut self, id: Option<String>) {
        if id.is_some() && id != self.turn {
            (self.turn, self.in_turn) = (id, RecentMap::default());
        }
    }

    pub fn after_message(&mut self, role: &str, content: Option<Json<'_>>) {
        match role {
            _ if self.unique_turn().is_some() => {}
            "user" => (self.asked, self.answered) = (content_hash(content), 0),
            "assistant" => self.answered = content_hash(content),
            _ => {}
        }
    }

    pub fn after_header(&mut self) {
        self.has_output = false;
    }

    pub fn after_output(&mut self) {
        self.has_output = true;
    }

    /// Takes in a `token_usage_record`.
    pub fn record(&mut self, record: Json<'_>, thread: &Thread) -> Option<Step> {
        let [id, usage] = record.pick(["response_id", "usage"]);
        let (id, tokens) = (text(id), read(usage?));
        if !id.is_empty() && !self.recorded.add(&id, ()) {
            return None;
        }
        self.response(Source::Record, tokens, Fingerprint::default().text(&id), thread)
    }

    /// Takes in a `token_count`. One is sent again whenever the rate limits change, so only one with
    /// a new total counts. The total itself can't be summed: it may start anew on resuming, and a
    /// fork inherits it.
    pub fn count(&mut self, event: Json<'_>, thread: &Thread) -> Option<Step> {
        let [total, last] = event
            .get("info")?
            .pick(["total_token_usage", "last_token_usage"])
            .map(|it| it.map(read));
        let before = self.total;
        self.total = total.or(last.map(|last| before.plus(last)))?;
        // Before the model has said anything here, a count can only be the earlier history's last.
        let is_carried_over = thread.has_history() && !self.has_output && !thread.is_inherited();
        if self.total == before || is_carried_over {
            return None;
        }
        let tokens = last.unwrap_or(self.total.beyond(before));
        self.response(Source::Event, tokens, Fingerprint::default().numbers(&self.total.0), thread)
    }

    fn unique_turn(&self) -> Option<&str> {
        self.turn.as_deref().filter(|id| id.len() >= UUID_CHARS)
    }

    /// The step for a response, unless its other line has given it. `line_id` tells it from others
    /// in the thread.
    fn response(
        &mut self,
        source: Source,
        tokens: Usage,
        line_id: Fingerprint,
        thread: &Thread,
    ) -> Option<Step> {
        if tokens.is_zero()
            || self.unpaired.take_if(|it| it.0 != source && it.1 == tokens).is_some()
        {
            return None;
        }
        self.unpaired = Some((source, tokens));
        // With no turn, a subagent's copy can't be matched with the response that its parent counts.
        if thread.is_parents() && self.turn.is_none() {
            return None;
        }
        let counts = format!("{:?}", tokens.0);
        let repeats = self.in_turn.remove(&counts).map_or(0, |repeats| repeats + 1);
        self.in_turn.add(&counts, repeats);
        // A copy has new times and may have only one of the two lines, but it keeps its turn's id.
        // Any id but a UUID is left out, since a migration makes them up.
        let id = match self.unique_turn() {
            Some(turn) => Fingerprint::default().text(turn).numbers(&[repeats]),
            None => line_id.text(thread.family()).numbers(&[self.asked, self.answered]),
        };
        let hash = id.numbers(&tokens.0).finish();
        let id = ResponseId { hash, depends_on_text: self.unique_turn().is_none() };
        Some(Step::Usage { model: self.model.clone(), id, tokens })
    }
}

/// Codex counts cached tokens as input too, and the other formats don't.
fn read(usage: Json<'_>) -> Usage {
    let keys = ["input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens"];
    let Usage([input, output, read, written]) = Usage::read(usage, keys);
    Usage([input.saturating_sub(read).saturating_sub(written), output, read, written])
}
