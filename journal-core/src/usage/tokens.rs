//! Token counts, and the ways in which model APIs spell them.

use std::ops::AddAssign;

use serde::Serialize;

use crate::{Json, JsonBuf};

/// The keys of each count: ours first, then Anthropic's, OpenAI's and pi's where they differ.
const INPUT: [&str; 3] = ["input_tokens", "prompt_tokens", "input"];
const OUTPUT: [&str; 3] = ["output_tokens", "completion_tokens", "output"];
const CACHE_READ: [&str; 3] = ["cache_read_tokens", "cache_read_input_tokens", "cacheRead"];
const CACHE_WRITE: [&str; 3] = ["cache_write_tokens", "cache_creation_input_tokens", "cacheWrite"];

/// The keys of the parts of an input count that were read from the cache, and written to it.
const INPUT_READ: &str = "cached_input_tokens";
const INPUT_WRITTEN: &str = "cache_write_input_tokens";
/// The key of the first of those in an object of details.
const DETAILS_READ: &str = "cached_tokens";

/// The types of the iterations whose tokens are not in the totals.
pub(crate) const EXTRA_ITERATIONS: [&str; 2] = ["advisor_message", "compaction"];

/// Every key under which a count is read.
pub(crate) fn count_keys() -> impl Iterator<Item = &'static str> {
    let parts = [INPUT_READ, INPUT_WRITTEN, DETAILS_READ];
    [INPUT, OUTPUT, CACHE_READ, CACHE_WRITE, parts].into_iter().flatten()
}

/// Four counts of tokens that don't overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Tokens {
    /// Input that was neither read from the prompt cache nor written to it.
    pub input_tokens: u64,
    /// Output, with any reasoning.
    pub output_tokens: u64,
    /// Input that was read from the prompt cache.
    pub cache_read_tokens: u64,
    /// Input that was written to the prompt cache.
    pub cache_write_tokens: u64,
}

impl Tokens {
    /// The keys under which the counts are stored, in the order of [`counts`](Self::counts).
    pub(super) const KEYS: [&str; 4] = [INPUT[0], OUTPUT[0], CACHE_READ[0], CACHE_WRITE[0]];

    /// Reads a `usage` object, spelled as ours, Anthropic's, OpenAI's or pi's is. A count that is
    /// absent, negative or not a number is 0. Anthropic's [further iterations](Self::iterations) are added.
    ///
    /// ```
    /// use journal_core::{JsonBuf, Tokens};
    ///
    /// let usage = JsonBuf::parse(
    ///     r#"{"prompt_tokens":100,"completion_tokens":7,"prompt_tokens_details":{"cached_tokens":80}}"#,
    /// )?;
    /// assert_eq!(Tokens::read(usage.as_json()).counts(), [20, 7, 80, 0]);
    /// # Ok::<(), journal_core::json::JsonError>(())
    /// ```
    pub fn read(usage: Json<'_>) -> Self {
        let unwrapped = usage.unwrap_verbatim();
        let usage = unwrapped.as_ref().map_or(usage, JsonBuf::as_json);
        let mut tokens = Self::read_counts(usage);
        for (_, more) in Self::iterations(usage) {
            tokens += more;
        }
        tokens
    }

    /// The work that Anthropic lists in a `usage` object's `iterations`, and leaves out of its totals:
    /// a compaction, or an advisor's answer. Each comes with its `model`, if it names one.
    pub fn iterations(usage: Json<'_>) -> impl Iterator<Item = (Option<Json<'_>>, Self)> {
        usage.get("iterations").into_iter().flat_map(Json::elements).filter_map(|iteration| {
            let [kind, model] = iteration.pick(["type", "model"]);
            let is_extra = EXTRA_ITERATIONS.contains(&&*kind?.as_str()?);
            is_extra.then(|| (model, Self::read_counts(iteration)))
        })
    }

    fn read_counts(usage: Json<'_>) -> Self {
        // OpenAI's and Codex's cache reads and writes are parts of their input count.
        let (mut counts, mut read, mut written) = ([None; 4], None, None);
        for (key, value) in usage.members() {
            let spellings = [INPUT, OUTPUT, CACHE_READ, CACHE_WRITE];
            match (&*key, spellings.iter().position(|keys| keys.contains(&&*key))) {
                (_, Some(index)) => counts[index] = counts[index].max(count(Some(value))),
                ("prompt_tokens_details" | "input_tokens_details", _) => {
                    read = read.max(count(value.get(DETAILS_READ)));
                    written = written.max(count(value.get("cache_write_tokens")));
                }
                (INPUT_READ, _) => read = read.max(count(Some(value))),
                (INPUT_WRITTEN, _) => written = written.max(count(Some(value))),
                _ => {}
            }
        }
        let mut tokens = Self::from(counts.map(Option::unwrap_or_default));
        for (part, total) in
            [(read, &mut tokens.cache_read_tokens), (written, &mut tokens.cache_write_tokens)]
        {
            if let Some(part) = part.filter(|&part| part > 0) {
                tokens.input_tokens = tokens.input_tokens.saturating_sub(part);
                *total = part;
            }
        }
        tokens
    }

    /// Input, output, cache reads and cache writes.
    pub fn counts(self) -> [u64; 4] {
        [self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens]
    }

    /// The sum of the four.
    pub fn total(self) -> u64 {
        self.counts().into_iter().fold(0, u64::saturating_add)
    }

    /// The higher of each count.
    #[must_use]
    pub fn highest(self, other: Self) -> Self {
        self.combine(other, u64::max)
    }

    /// Takes `part` out of these counts, as far as they hold it, and returns what was taken.
    #[must_use]
    pub fn split_off(&mut self, part: Self) -> Self {
        let taken = self.combine(part, u64::min);
        *self = self.combine(taken, u64::saturating_sub);
        taken
    }

    fn combine(self, other: Self, combine: fn(u64, u64) -> u64) -> Self {
        let (ours, theirs) = (self.counts(), other.counts());
        Self::from(std::array::from_fn(|index| combine(ours[index], theirs[index])))
    }
}

fn count(value: Option<Json<'_>>) -> Option<u64> {
    let value = value?;
    // A harness that adds up in floats writes `12.0`.
    value.as_u64().or_else(|| Some(value.as_f64()? as u64))
}

/// From input, output, cache reads and cache writes.
impl From<[u64; 4]> for Tokens {
    fn from(
        [input_tokens, output_tokens, cache_read_tokens, cache_write_tokens]: [u64; 4],
    ) -> Self {
        Self { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens }
    }
}

/// A count that would overflow stays at the highest.
impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        *self = self.combine(other, u64::saturating_add);
    }
}

/// The `usage` object of an event.
impl From<Tokens> for JsonBuf {
    fn from(tokens: Tokens) -> Self {
        Self::object(Tokens::KEYS.into_iter().zip(tokens.counts()))
    }
}
