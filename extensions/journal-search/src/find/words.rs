//! The words that are looked for, and what counts as a mention of one.

use std::collections::HashSet;

use crate::{Error, Hit, Matcher, Result};

/// What a match counts for if it starts in the middle of a word, as `rate` does in `generate`.
const INSIDE_A_WORD: f64 = 0.1;

/// What it counts for if it is only the start of a word, as `web` is of `webhook`.
const START_OF_A_WORD: f64 = 0.5;

/// So many more letters may be only an ending, as in `webhooks` and `failing`.
const MAX_ENDING_LETTERS: usize = 3;

#[derive(Clone, Debug)]
pub(super) struct Words {
    /// Each word as it was given.
    pub spelled: Vec<String>,
    /// A matcher for each word.
    pub each: Vec<Matcher>,
    /// A matcher for all of them at once.
    pub any: Matcher,
}

impl Words {
    /// Splits `text` at its white space. A word that is repeated counts once.
    pub fn new(text: &str) -> Result<Self> {
        let mut seen = HashSet::new();
        let words = text.split_whitespace().filter(|word| seen.insert(word.to_lowercase()));
        let spelled = Vec::from_iter(words.map(str::to_owned));
        let patterns = Vec::from_iter(spelled.iter().map(|word| regex::escape(word)));
        if patterns.is_empty() {
            return Err(Error::NoWords);
        }
        let compile = |pattern: &String| Matcher::builder().ignore_case(true).build(pattern);
        let each = patterns.iter().map(compile).collect::<Result<_>>()?;
        Ok(Self { spelled, each, any: compile(&patterns.join("|"))? })
    }
}

/// How much a hit counts for: 1 for a word of its own, and less for a part of another word.
pub(super) fn strength(Hit { before, matched, after, .. }: &Hit) -> f64 {
    let ending = matched.chars().next_back().into_iter().chain(after.chars());
    let more_letters = ending.zip(after.chars()).take_while(|&(a, b)| continues_word(a, b)).count();
    match before.chars().next_back().zip(matched.chars().next()) {
        Some((previous, first)) if continues_word(previous, first) => INSIDE_A_WORD,
        _ if more_letters > MAX_ENDING_LETTERS => START_OF_A_WORD,
        _ => 1.0,
    }
}

/// Whether `next` belongs to the same word as the character before it. A capital starts a new word in
/// `handleWebhook`. In a script without capitals, such as Chinese or Thai, a word may start anywhere.
fn continues_word(previous: char, next: char) -> bool {
    (previous.is_lowercase() && next.is_lowercase())
        || (previous.is_uppercase() && (next.is_lowercase() || next.is_uppercase()))
        || (previous.is_ascii_digit() && next.is_ascii_digit())
}
