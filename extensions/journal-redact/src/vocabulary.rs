//! The words of all formats, put together for one session.

use std::collections::{HashMap, HashSet};

use journal_core::words::{self, Lists, Role, Words, may_be_ciphertext};
use journal_core::{Json, Line};
use journal_transcript::Format;

/// The words of the record that ends a redacted fork, and of its note in `meta.json`.
fn own_words() -> Lists {
    vec![
        (Role::Name, "redacted"),
        (Role::PayloadKey, "changed changed_records from last_offset source to truncated"),
        (Role::PayloadObjectKey, "changed"),
        (Role::PositionKey, "changed_records from last_offset to"),
        (Role::MetaKey, "redacted"),
    ]
}

/// What the formats say of their own words. A session may hold records of any of them, so a word that
/// one format lists counts everywhere.
pub(crate) struct Vocabulary<'a> {
    formats: Vec<Box<dyn Words + 'a>>,
    listed: HashMap<Role, HashSet<&'static str>>,
}

impl<'a> Vocabulary<'a> {
    /// All of our formats and the caller's, for the session that has this `meta.json`.
    pub fn new(mut formats: Vec<Box<dyn Words + 'a>>, meta: Json<'_>) -> Self {
        formats.push(Box::new(journal_checkpoint::words()));
        formats.push(Box::new(journal_adapters::words()));
        let imports = Format::ALL.iter().flat_map(|format| format.words()).collect();
        formats.push(Box::new([words::of_records(), own_words(), imports].concat()));

        let mut listed = HashMap::<_, HashSet<_>>::new();
        for format in &mut formats {
            format.learn_meta(meta);
            for (role, list) in format.lists() {
                let words = list.split(|it: char| it.is_whitespace() && role != Role::Notice);
                listed.entry(role).or_default().extend(words.filter(|word| !word.is_empty()));
            }
        }
        Self { formats, listed }
    }

    pub fn learn_record(&mut self, record: &Line<&str>) {
        self.formats.iter_mut().for_each(|format| format.learn_record(record));
    }

    /// The formats, for the questions that no list answers.
    pub fn formats(&self) -> impl Iterator<Item = &dyn Words> {
        self.formats.iter().map(|format| &**format as _)
    }

    pub fn has(&self, role: Role, word: &str) -> bool {
        self.listed.get(&role).is_some_and(|words| words.contains(word))
    }

    pub fn has_in_any(&self, roles: &[Role], word: &str) -> bool {
        roles.iter().any(|role| self.has(*role, word))
    }

    pub fn all(&self, role: Role) -> impl Iterator<Item = &'static str> {
        self.listed.get(&role).into_iter().flatten().copied()
    }

    /// Whether `text`, under `key`, is what a model API or a framework has encrypted or signed.
    pub fn is_ciphertext(&self, key: &str, text: &str) -> bool {
        (self.has(Role::CiphertextKey, key) && may_be_ciphertext(text))
            || self.formats().any(|format| format.is_ciphertext(key, text))
    }

    /// Whether `record` names a blob that may end in the middle of a match.
    pub fn is_fragment(&self, record: &Line<impl AsRef<str>>) -> bool {
        record.event_type().is_some_and(|name| self.has(Role::FragmentType, &name))
            && record.family().is_some_and(|family| family == "meta")
    }
}
