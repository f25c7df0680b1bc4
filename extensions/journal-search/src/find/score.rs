//! Scoring sessions by BM25 (Robertson and Zaragoza, "The Probabilistic Relevance Framework").
//!
//! A session is a document with a few [fields](Field). Each field has a BM25 score of its own, and those are
//! added with weights. So no amount of tool output outweighs one mention in a prompt. Having all the words in
//! one record counts as one more word, which favours a session in which they belong together.

use journal_core::SOURCE_LINE;

/// BM25's `k1`, at its usual value: how soon more mentions stop counting.
const SATURATION: f64 = 1.2;

/// The part of a session that a text belongs to, from the least telling to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Field {
    /// A transcript's own lines and snapshots. They mostly repeat the other fields, so they count only for a
    /// word that is nowhere else.
    Copy,
    /// Calls, results, reasoning and injected text.
    Work,
    /// What the model said.
    Message,
    Title,
    /// What a person said.
    Prompt,
}

impl Field {
    const ALL: [Self; 5] = [Self::Copy, Self::Work, Self::Message, Self::Title, Self::Prompt];

    /// The field of the hits with this label. A subagent's prompts and title were written by a model.
    pub fn of(label: &str, is_subagent: bool) -> Self {
        match label {
            "prompt" | "title" if is_subagent => Self::Message,
            "prompt" => Self::Prompt,
            "title" => Self::Title,
            "message" | "compaction" => Self::Message,
            SOURCE_LINE | crate::plan::SNAPSHOT => Self::Copy,
            _ => Self::Work,
        }
    }

    /// Its weight, and BM25's `b`: how much a long session's mentions are discounted. Only a session's size in
    /// bytes is known, and that is mostly tool output, so it says little about the other fields.
    fn weight_and_discount(self) -> (f64, f64) {
        match self {
            Self::Copy => (0.01, 0.75),
            Self::Work => (0.15, 0.75),
            Self::Message => (0.6, 0.2),
            Self::Title => (0.6, 0.0),
            Self::Prompt => (1.0, 0.2),
        }
    }
}

/// How often one word is mentioned in each field of one session.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Frequency([f64; Field::ALL.len()]);

impl Frequency {
    pub fn add(&mut self, field: Field, mentions: f64) {
        let count = &mut self.0[field as usize];
        *count = if field == Field::Copy { 1.0 } else { *count + mentions };
    }

    pub fn is_zero(&self) -> bool {
        self.0.iter().all(|count| *count == 0.0)
    }

    /// `length` is the session's size over the average size.
    fn score(&self, length: f64) -> f64 {
        let of = |field: Field| {
            let ((weight, discount), count) = (field.weight_and_discount(), self.0[field as usize]);
            let half_way = SATURATION * (1.0 - discount + discount * length);
            weight * count * (SATURATION + 1.0) / (count + half_way)
        };
        let originals: f64 = Field::ALL[1..].iter().map(|field| of(*field)).sum();
        if originals > 0.0 { originals } else { of(Field::Copy) }
    }
}

/// What BM25 needs to know of all the sessions that were read.
#[derive(Debug)]
pub(super) struct Collection {
    sessions: u64,
    bytes: u64,
    /// For each word, how many sessions have it.
    having: Vec<u64>,
}

impl Collection {
    pub fn new(words: usize) -> Self {
        Self { sessions: 0, bytes: 0, having: vec![0; words] }
    }

    pub fn add(&mut self, bytes: u64, words: &[Frequency]) {
        (self.sessions, self.bytes) = (self.sessions + 1, self.bytes.saturating_add(bytes));
        for (having, word) in self.having.iter_mut().zip(words) {
            *having += u64::from(!word.is_zero());
        }
    }

    /// The indexes of the words that no session has.
    pub fn absent_words(&self) -> impl Iterator<Item = usize> {
        (0..self.having.len()).filter(|word| self.having[*word] == 0)
    }

    /// The score of a session of so many `bytes`. `together` counts its records that have all the `words`.
    pub fn score(&self, bytes: u64, words: &[Frequency], together: &Frequency) -> f64 {
        let length = bytes as f64 * self.sessions as f64 / self.bytes.max(1) as f64;
        let rarities = self.having.iter().map(|having| self.rarity(*having));
        let average_rarity = rarities.clone().sum::<f64>() / words.len() as f64;
        let apart: f64 =
            rarities.zip(words).map(|(rarity, word)| rarity * word.score(length)).sum();
        apart + average_rarity * together.score(length)
    }

    /// The inverse document frequency, in the form that is never negative.
    fn rarity(&self, having: u64) -> f64 {
        (((self.sessions - having) as f64 + 0.5) / (having as f64 + 0.5)).ln_1p()
    }
}
