//! Taking a secret out of JSON, wherever its decoded text has it.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use journal_core::text::{Escapes, Unescaped};
use journal_core::{Json, JsonBuf};

/// What stands in for a match: the first that doesn't make a match itself.
const MARKS: [&str; 3] = ["[REDACTED]", "***", "\u{2588}"];

/// How many layers of escapes inside a string are looked through.
const LAYERS: usize = 3;

/// The keys by which records are paired. Two of their values must not become one.
const IDS: [&str; 5] = ["call_id", "turn_id", "item_id", "cost_ref", "branch_id"];

/// Finds the matches in some text, on character boundaries.
pub(crate) type Find<'a> = &'a dyn Fn(&str) -> Vec<Range<usize>>;

pub(crate) struct Redactor<'a> {
    find: Find<'a>,
    /// The ids that had a match, each with the number that now tells it from the others.
    ids: HashMap<String, usize>,
    /// How many matches have been replaced.
    pub count: u64,
}

/// Whether a top-level member is the envelope's own, and so says nothing of what was logged.
fn is_bookkeeping(key: &str, value: Json<'_>) -> bool {
    match key {
        "ts" => value.as_f64().is_some(),
        "v" => value.as_u64().is_some_and(|version| version < 10),
        "schema_version" => {
            value.as_str().is_some_and(|it| it.split('.').all(|part| part.parse::<u8>().is_ok()))
        }
        _ => false,
    }
}

impl<'a> Redactor<'a> {
    pub fn new(find: Find<'a>) -> Self {
        Self { find, ids: HashMap::new(), count: 0 }
    }

    /// A record or a `meta.json` without its matches. It is `None` if the JSON text would still
    /// match, as it does for a pattern that spans a key and its value.
    pub fn object(&mut self, object: Json<'_>) -> Option<JsonBuf> {
        let (kept, open): (Vec<_>, Vec<_>) =
            object.members().partition(|(key, value)| is_bookkeeping(key, *value));
        let clean = JsonBuf::parse(self.value(JsonBuf::object(open).as_json()).text()).ok()?;
        let mut left = self.find_in(clean.text());
        // In `\nabc`, no reader sees `nabc`.
        if let Some(plain) = left.first().and_then(|_| Unescaped::new(clean.text(), Escapes::Json))
        {
            left.retain(|range| plain.is_boundary(range.start));
        }
        left.is_empty().then(|| JsonBuf::object(clean.as_json().members().chain(kept)))
    }

    fn value(&mut self, json: Json<'_>) -> JsonBuf {
        if json.is_array() {
            return json.elements().map(|element| self.value(element)).collect();
        }
        if !json.is_object() {
            return self.text(&json.to_text()).map_or_else(|| json.into(), Into::into);
        }
        let mut members = BTreeMap::new();
        for (index, (key, value)) in json.members().enumerate() {
            let (before, mut clean) = (self.count, self.value(value));
            if self.count > before && IDS.contains(&&*key) {
                let next = self.ids.len() + 1;
                let number = *self.ids.entry(value.to_text().into_owned()).or_insert(next);
                clean = format!("{}#{number}", clean.as_json().to_text()).into();
            }
            let mut key = self.text(&key).unwrap_or(key.into_owned());
            while members.contains_key(&key) {
                key = format!("{key}#{index}");
            }
            members.insert(key, clean);
        }
        JsonBuf::object(members)
    }

    fn find_in(&self, text: &str) -> Vec<Range<usize>> {
        let mut matches = (self.find)(text);
        matches.retain(|range| !range.is_empty());
        matches
    }

    /// The matches in `text`, and those that escapes hide: tool arguments come as JSON in a string,
    /// and an import keeps a line that it can't parse as it was written.
    fn matches(&self, text: &str, layers: usize) -> Vec<Range<usize>> {
        let mut matches = self.find_in(text);
        for escapes in [Escapes::Json, Escapes::Percent].into_iter().filter(|_| layers > 0) {
            if let Some(inner) = Unescaped::new(text, escapes) {
                matches.extend(
                    self.matches(&inner.text, layers - 1)
                        .into_iter()
                        .map(|range| inner.source(range)),
                );
            }
        }
        matches.sort_unstable_by_key(|range| range.start);
        matches.dedup_by(|next, last| {
            let overlaps = next.start < last.end;
            last.end = if overlaps { last.end.max(next.end) } else { last.end };
            overlaps
        });
        matches
    }

    /// `text` without its matches, if it has any.
    fn text(&mut self, text: &str) -> Option<String> {
        let matches = self.matches(text, LAYERS);
        self.count += matches.len() as u64;
        let replace = |mark: &str| {
            let (mut clean, mut from) = (String::new(), 0);
            for range in &matches {
                clean.extend([text.get(from..range.start).unwrap_or_default(), mark]);
                from = range.end;
            }
            clean + text.get(from..).unwrap_or_default()
        };
        let is_clean = |clean: &String| self.matches(clean, LAYERS).is_empty();
        (!matches.is_empty())
            .then(|| MARKS.into_iter().map(replace).find(is_clean).unwrap_or_default())
    }
}
