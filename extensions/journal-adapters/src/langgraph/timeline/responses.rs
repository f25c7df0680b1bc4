//! The responses of models in a thread, each once.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use journal_core::{Offset, Tokens};

use super::known::Novelty;
use super::messages::StoredMessage;
use super::steps::Place;

/// A response of a model, and what it used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Response {
    /// The record of the write or the checkpoint that first had it.
    pub offset: Offset,
    /// When it came, in microseconds since the Unix epoch. A copy of the thread has the same time.
    pub ts: Option<i64>,
    /// The model that its `response_metadata` names.
    pub model: Option<String>,
    /// A hash that tells it from other responses, and is the same in every thread that has it. Another build
    /// of this crate may compute another.
    pub key: u64,
    /// Its `usage_metadata`.
    pub tokens: Tokens,
}

#[derive(Default)]
pub struct Responses {
    pub list: Vec<Response>,
    /// The id and the counts of each response that has an id.
    named: HashSet<(String, Tokens)>,
    /// The likeness of every response.
    likenesses: HashSet<u64>,
    /// How many responses have had each key, before it was made unique.
    repeats: HashMap<u64, u32>,
}

impl Responses {
    /// Counts a message that was met at the checkpoint `step`, unless it has been counted. Returns what it adds.
    pub fn add(
        &mut self,
        message: &StoredMessage,
        novelty: &Novelty,
        step: &str,
        place: Place,
    ) -> Tokens {
        let Some(tokens) = message.usage else { return Tokens::default() };
        let is_new_likeness = self.likenesses.insert(message.likeness);
        let is_new = match (&message.id, novelty) {
            (Some(id), novelty) => {
                let was_counted_unnamed =
                    matches!(novelty, Novelty::Known(Some(earlier)) if earlier.usage.is_some());
                self.named.insert((id.clone(), tokens)) && !was_counted_unnamed
            }
            (None, Novelty::New) => true,
            (None, _) => is_new_likeness,
        };
        if !is_new {
            return Tokens::default();
        }
        let key = match message.id.as_deref() {
            Some(id) if is_random(id) => hash((id, tokens)),
            // An id such as `1` may be in any thread, but a checkpoint's id is only in its copies.
            id => {
                let key = hash((step, id, message.likeness, tokens));
                let repeats = self.repeats.entry(key).or_default();
                *repeats += 1;
                hash((key, *repeats))
            }
        };
        let Place { offset, time } = place.no_later_than(message.id.as_deref().and_then(time_in));
        self.list.push(Response { offset, ts: time, model: message.model.clone(), key, tokens });
        tokens
    }
}

/// Whether an id has enough random characters to be unique, as a UUID and the ids of model APIs have.
fn is_random(id: &str) -> bool {
    id.chars().filter(char::is_ascii_hexdigit).count() >= 32
        || id.split(|it: char| !it.is_ascii_alphanumeric()).any(|word| word.len() >= 16)
}

/// When the model was called, if LangChain made the id of a UUID of version 7. After a thread has been pruned,
/// nothing else tells that.
fn time_in(id: &str) -> Option<i64> {
    let mut groups = id.strip_prefix("lc_run--")?.split('-');
    let (high, low, version) = (groups.next()?, groups.next()?, groups.next()?);
    let is_dated = (high.len(), low.len()) == (8, 4) && version.starts_with('7');
    let millis = i64::from_str_radix(&[high, low].concat(), 16).ok().filter(|_| is_dated)?;
    Some(millis * 1000)
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
