//! Telling one response from the next, and counting its tokens once.
//!
//! Each line of a response repeats its message id, and its usage as that stood then. Behind a proxy,
//! every response may have the same id.

use journal_core::Json;
use serde::{Deserialize, Serialize};

use super::line::Line;
use crate::fingerprint::Fingerprint;
use crate::formats::content::{blocks, content_hash, non_blank, text};
use crate::step::{ResponseId, Step, Usage};

const USAGE: [&str; 4] =
    ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];

/// How many blocks and models of one response are remembered.
const MAX_PARTS: usize = 256;

/// A message id that is this long is taken to be made for one response.
const UNIQUE_ID_CHARS: usize = 24;

/// The tokens of a response by model. The one that answers comes first.
type Counts = Vec<(Option<String>, Usage)>;

/// What has come since the last line of a response.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Since {
    Nothing,
    Result,
    #[default]
    Prompt,
}

/// The newest response of one chain.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Responses {
    /// A hash of its message id and request id.
    name: u64,
    /// A hash of its message id alone.
    message: u64,
    /// A hash that is the same in every copy of it, and in no other response.
    id: u64,
    /// Whether its prompt went into that hash.
    id_has_prompt: bool,
    blocks: Vec<u64>,
    counted: Counts,
    since: Since,
    /// A hash of the last prompt, and one of the time of the last line in the user's role.
    prompt: u64,
    asked_at: Option<u64>,
    /// What has been counted since a stream's last `result` line.
    in_turn: Usage,
}

impl Responses {
    /// Takes in a line in the user's role.
    pub fn after_user(&mut self, line: &Line<'_>, is_prompt: bool) {
        self.since = self.since.max(if is_prompt { Since::Prompt } else { Since::Result });
        self.asked_at = Some(moment(line));
        if is_prompt {
            let content = line.message.and_then(|message| message.get("content"));
            self.prompt = content_hash(content);
        }
    }

    /// Takes in a line of the model's, and says whether it starts a response.
    pub fn starts_one(&mut self, line: &Line<'_>, message_id: &str, counts: &Counts) -> bool {
        let request = text(line.request);
        let name = Fingerprint::default().text(message_id).text(&request).finish();
        let is_long = message_id.len() >= UNIQUE_ID_CHARS;
        let is_from_api = !request.is_empty() || (message_id.starts_with("msg_") && is_long);
        let has_same_name = name == self.name;
        let of_request = |counts: &Counts| counts.first().map(|(_, tokens)| tokens.of_request());
        let goes_on = match std::mem::replace(&mut self.since, Since::Nothing) {
            Since::Nothing => !message_id.is_empty(),
            // A call may be run, and its result logged, while the rest of the response arrives.
            Since::Result if !request.is_empty() => true,
            Since::Result => is_from_api && of_request(counts) == of_request(&self.counted),
            Since::Prompt => false,
        };
        if has_same_name && goes_on {
            return false;
        }
        let message = Fingerprint::of(message_id);
        self.id_has_prompt = !is_from_api || has_same_name;
        self.id = if !self.id_has_prompt {
            // The file of a side question repeats its parent's messages under new request ids.
            if is_long && message != self.message { message } else { name }
        } else {
            // A fork changes every uuid, and the time of its last line. What was asked stays the same.
            let asked_at = self.asked_at.take().unwrap_or_else(|| moment(line));
            let before = if has_same_name { self.id } else { 0 };
            Fingerprint::default().numbers(&[name, self.prompt, asked_at, before]).finish()
        };
        (self.name, self.message) = (name, message);
        self.blocks.clear();
        self.counted.clear();
        true
    }

    /// Notes a block of the response, and says whether an earlier line had it.
    pub fn repeats(&mut self, block: Json<'_>) -> bool {
        let hash = Fingerprint::of(block.text());
        let repeats = self.blocks.contains(&hash);
        if !repeats && self.blocks.len() < MAX_PARTS {
            self.blocks.push(hash);
        }
        repeats
    }

    /// Adds a step for each model whose count has risen.
    pub fn count(&mut self, counts: Counts, steps: &mut Vec<Step>) {
        for (model, tokens) in counts {
            let Some(counted) = tokens_of(&mut self.counted, &model) else { continue };
            let rise = tokens.beyond(*counted);
            if rise.is_zero() {
                continue;
            }
            let id = Fingerprint::default().numbers(&[self.id]).numbers(&counted.0);
            let hash = id.text(model.as_deref().unwrap_or_default()).finish();
            let id = ResponseId { hash, depends_on_text: self.id_has_prompt };
            *counted = counted.plus(rise);
            self.in_turn = self.in_turn.plus(rise);
            steps.push(Step::Usage { model, id, tokens: rise });
        }
    }

    /// A stream's messages have their counts from before they were complete. Its `result` line has
    /// the turn's true total.
    pub fn rest_of_turn(&mut self, result: &Line<'_>) -> Option<Step> {
        let counted = std::mem::take(&mut self.in_turn);
        let tokens = Usage::read(result.json.get("usage")?, USAGE).beyond(counted);
        let model = self.counted.first().and_then(|(model, _)| model.clone());
        let hash = Fingerprint::default().numbers(&[self.id, moment(result)]).finish();
        let id = ResponseId { hash, depends_on_text: self.id_has_prompt };
        Some(Step::Usage { model, id, tokens })
    }
}

/// The tokens in a message's `usage`. Its totals leave out an advisor and a compaction by the API.
pub(super) fn counts(usage: Option<Json<'_>>, model: &Option<String>) -> Counts {
    let Some(usage) = usage else { return Counts::new() };
    let [input, output, read, written, iterations] =
        usage.pick([USAGE[0], USAGE[1], USAGE[2], USAGE[3], "iterations"]);
    let mut counts = vec![(model.clone(), Usage::of([input, output, read, written]))];
    for iteration in blocks(iterations) {
        let [kind, other_model] = iteration.pick(["type", "model"]);
        if matches!(&*text(kind), "advisor_message" | "compaction")
            && let Some(tokens) = tokens_of(&mut counts, &non_blank(other_model).or(model.clone()))
        {
            *tokens = tokens.plus(Usage::read(iteration, USAGE));
        }
    }
    counts
}

/// A model's entry, which is added if there is room for it.
fn tokens_of<'a>(counts: &'a mut Counts, model: &Option<String>) -> Option<&'a mut Usage> {
    if counts.len() < MAX_PARTS && counts.iter().all(|(known, _)| known != model) {
        counts.push((model.clone(), Usage::default()));
    }
    counts.iter_mut().find(|(known, _)| known == model).map(|(_, tokens)| tokens)
}

/// A hash of a line's time or, since a stream has none, of its uuid.
fn moment(line: &Line<'_>) -> u64 {
    Fingerprint::of(line.timestamp.map(Json::text).or(line.uuid.as_deref()).unwrap_or_default())
}
