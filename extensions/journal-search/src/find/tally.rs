//! Adding up one session's mentions of the words, and choosing the one to show.

use std::ops::ControlFlow::{self, Break, Continue};

use super::score::{Field, Frequency};
use super::words::{Words, strength};
use crate::Hit;

/// Only so many lines of one record count for a word, so that a log which repeats it counts for little.
const MAX_LINES: usize = 3;

/// The hits of one word in one record, blob, title or snapshot.
#[derive(Debug, Default)]
pub(super) struct Mention {
    lines: usize,
    /// The sum of the hits' strengths.
    strength: f64,
    /// The first of the strongest hits.
    best: Option<Hit>,
}

impl Mention {
    /// Takes a hit, and says whether more are wanted.
    pub fn add(&mut self, hit: Hit) -> ControlFlow<()> {
        (self.lines, self.strength) = (self.lines + 1, self.strength + strength(&hit));
        if self.best.as_ref().is_none_or(|best| strength(best) < strength(&hit)) {
            self.best = Some(hit);
        }
        if self.lines < MAX_LINES { Continue(()) } else { Break(()) }
    }

    pub fn is_empty(&self) -> bool {
        self.best.is_none()
    }
}

/// How well a hit would show why its session was found. The fields are compared in their order.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
struct Merit {
    is_original: bool,
    /// A title is shown in any case, and is no place to open the session at.
    is_in_record: bool,
    /// The strengths of the words in its record. They count double where something is said.
    words_in_record: f64,
    field: Field,
    words_in_excerpt: usize,
}

/// What one session has of the words.
#[derive(Debug)]
pub(super) struct Tally {
    is_subagent: bool,
    pub words: Vec<Frequency>,
    /// The records that have all of several words.
    pub together: Frequency,
    best: Option<(Merit, Hit)>,
}

impl Tally {
    pub fn new(words: usize, is_subagent: bool) -> Self {
        let (words, together) = (vec![Frequency::default(); words], Frequency::default());
        Self { is_subagent, words, together, best: None }
    }

    /// Counts one record, blob, title or snapshot. It has a mention for each of `words`, which may be empty.
    pub fn add(&mut self, mentions: Vec<Mention>, words: &Words) {
        let hits = || mentions.iter().filter_map(|mention| mention.best.as_ref());
        let Some(first) = hits().next() else { return };
        let field = Field::of(&first.label, self.is_subagent);
        for (word, mention) in self.words.iter_mut().zip(&mentions) {
            if !mention.is_empty() {
                word.add(field, mention.strength);
            }
        }
        if mentions.len() > 1 && hits().count() == mentions.len() && field != Field::Copy {
            self.together.add(field, hits().map(strength).fold(1.0, f64::min));
        }

        let is_said = field >= Field::Message;
        let mut merit = Merit {
            is_original: field != Field::Copy,
            is_in_record: first.label != "title",
            words_in_record: hits().map(strength).sum::<f64>() * if is_said { 2.0 } else { 1.0 },
            field,
            words_in_excerpt: usize::MAX,
        };
        if !self.would_prefer(merit) {
            return;
        }
        for hit in mentions.into_iter().filter_map(|mention| mention.best) {
            let text = hit.text();
            merit.words_in_excerpt =
                words.each.iter().filter(|word| !word.find_all(&text).is_empty()).count();
            if self.would_prefer(merit) {
                self.best = Some((merit, hit));
            }
        }
    }

    /// Of equal hits the earliest stays. So does the first hit in a copy, since later copies may go unread.
    fn would_prefer(&self, merit: Merit) -> bool {
        self.best.as_ref().is_none_or(|(best, _)| merit.is_original && *best < merit)
    }

    pub fn has_all_words(&self) -> bool {
        !self.words.iter().any(Frequency::is_zero)
    }

    pub fn into_best_hit(self) -> Option<Hit> {
        self.best.map(|(_, hit)| hit)
    }
}
