//! Changing some keys, strings and numbers in JSON text, and leaving every other byte as it is.

use std::collections::BTreeMap;
use std::ops::Range;

use journal_core::{Json, JsonBuf};
use journal_search::text::{Text, TextKind, json_escapes};

use crate::marks::{MARKS, Marked};

/// Where a key, string or number lies in JSON text, and where each of its characters does.
pub(crate) struct Token {
    /// Where it lies, without its quotes.
    pub at: Range<usize>,
    /// Where each escape ends: in the decoded text, and counted from the start of `at`.
    escape_ends: Vec<(usize, usize)>,
}

impl Token {
    /// The token of `text`, which a visit of `json` gave.
    pub fn of(text: &Text<'_>, json: &str) -> Self {
        let (whole, quotes) = (span(text, json), usize::from(is_string(text)));
        let at = whole.start + quotes..whole.end - quotes;
        let mut saved = 0;
        let escape_ends = json_escapes(&json[at.clone()]).map(|(escape, character)| {
            saved += escape.len() - character.len_utf8();
            (escape.end - saved, escape.end)
        });
        Self { escape_ends: escape_ends.collect(), at }
    }

    /// Where the JSON text spells this part of the decoded text.
    pub fn spelling_of(&self, part: Range<usize>) -> Range<usize> {
        let place_of = |index: usize| {
            let escapes_before = self.escape_ends.partition_point(|(end, _)| *end <= index);
            let (end, stored_end) =
                self.escape_ends[..escapes_before].last().copied().unwrap_or((0, 0));
            self.at.start + stored_end + index - end
        };
        place_of(part.start)..place_of(part.end)
    }

    /// The parts of the `decoded` text that are spelled, at least in part, within these `ranges` of the
    /// JSON text. The ranges must be in order.
    pub fn parts_in(&self, decoded: &str, ranges: &[Range<usize>]) -> Vec<Range<usize>> {
        let later = &ranges[ranges.partition_point(|range| range.end <= self.at.start)..];
        let touching = later.iter().take_while(|range| range.start < self.at.end);
        let part_in = |range: &Range<usize>| {
            let characters = decoded.char_indices().map(|(at, it)| at..at + it.len_utf8());
            let mut inside = characters.filter(|character| {
                let spelling = self.spelling_of(character.clone());
                spelling.start < range.end && spelling.end > range.start
            });
            let first = inside.next()?;
            Some(first.start..inside.next_back().unwrap_or(first).end)
        };
        touching.filter_map(part_in).collect()
    }
}

fn is_string(text: &Text<'_>) -> bool {
    text.json.text().starts_with('"')
}

/// Where `text` lies in the `json` whose visit gave it, with its quotes.
fn span(text: &Text<'_>, json: &str) -> Range<usize> {
    let start = text.json.text().as_ptr().addr() - json.as_ptr().addr();
    start..start + text.json.text().len()
}

struct Edit {
    at: Range<usize>,
    /// The JSON text that takes that place.
    new: String,
    is_key: bool,
}

/// The changes to one JSON text. They must be made in the order of its visit.
pub(crate) struct Edits<'j> {
    json: &'j str,
    edits: Vec<Edit>,
}

impl<'j> Edits<'j> {
    pub fn new(json: &'j str) -> Self {
        Self { json, edits: Vec::new() }
    }

    pub fn replace(&mut self, text: &Text<'_>, new: impl Into<JsonBuf>) {
        self.push(text, new.into().into_text());
    }

    /// Replaces `text` with the string `clean`, which is its `decoded` form without the `matches`. Where
    /// that only puts a mark for each, the rest stays spelled as it was.
    pub fn mark(
        &mut self,
        text: &Text<'_>,
        decoded: &str,
        matches: &[Range<usize>],
        clean: String,
    ) {
        let is_used = |mark: &&str| Marked { text: decoded, matches, mark }.plain() == clean;
        let Some(mark) = MARKS.into_iter().find(is_used) else { return self.replace(text, clean) };
        let token = Token::of(text, self.json);
        let spelled = matches.iter().map(|found| token.spelling_of(found.clone()));
        let within = spelled.map(|it| it.start - token.at.start..it.end - token.at.start);
        let marked =
            Marked { text: &self.json[token.at.clone()], matches: &Vec::from_iter(within), mark };
        self.push(text, format!("\"{}\"", marked.plain()));
    }

    fn push(&mut self, text: &Text<'_>, new: String) {
        self.edits.push(Edit {
            at: span(text, self.json),
            new,
            is_key: text.kind == TextKind::Key,
        });
    }

    /// The JSON text with the changes made, if there are any. Two keys may have become the same.
    pub fn apply(&self) -> Option<String> {
        (!self.edits.is_empty()).then(|| self.edited(false))
    }

    /// Like [`apply`](Self::apply), but if two keys became the same, each changed key gets a number.
    pub fn apply_with_distinct_keys(&self) -> Option<String> {
        self.apply()
            .map(|json| if JsonBuf::verbatim(&json).is_ok() { json } else { self.edited(true) })
    }

    fn edited(&self, numbers_keys: bool) -> String {
        let (mut edited, mut copied) = (String::new(), 0);
        for (index, Edit { at, new, is_key }) in self.edits.iter().enumerate() {
            edited.extend([&self.json[copied..at.start], new]);
            if numbers_keys && *is_key {
                edited.insert_str(edited.len() - 1, &format!("#{index}"));
            }
            copied = at.end;
        }
        edited + &self.json[copied..]
    }
}

/// `json` with its keys sorted. Where an object has a key twice, the later one gets a number.
pub(crate) fn with_sorted_keys(json: Json<'_>) -> JsonBuf {
    if json.is_array() {
        return json.elements().map(with_sorted_keys).collect();
    }
    if !json.is_object() {
        return json.into();
    }
    let mut members = BTreeMap::new();
    for (index, (key, value)) in json.members().enumerate() {
        let mut key = key.into_owned();
        while members.contains_key(&key) {
            key = format!("{key}#{index}");
        }
        members.insert(key, with_sorted_keys(value));
    }
    JsonBuf::object(members)
}

/// `object` with these members, in place of any that have the same keys. Its keys are sorted.
pub(crate) fn with<'k>(
    object: Json<'_>,
    new: impl IntoIterator<Item = (&'k str, JsonBuf)>,
) -> JsonBuf {
    let old = object.members().map(|(key, value)| (key.into_owned(), JsonBuf::from(value)));
    let new = new.into_iter().map(|(key, value)| (key.to_owned(), value));
    JsonBuf::object(BTreeMap::from_iter(old.chain(new)))
}
