//! Taking a secret out of JSON, wherever its decoded text has it.

use std::collections::BTreeMap;
use std::ops::Range;

use journal_core::json::validate;
use journal_core::{Json, JsonBuf, MAX_RECORD_DEPTH};

/// What stands in for a match: the first that doesn't make a match itself.
const MARKS: [&str; 3] = ["[REDACTED]", "***", "\u{2588}"];

/// Finds the matches in some text: in order, not overlapping, and on character boundaries.
pub(crate) type Find<'a> = &'a dyn Fn(&str) -> Vec<Range<usize>>;

pub(crate) struct Redactor<'a> {
    find: Find<'a>,
    /// How many matches have been replaced.
    pub count: u64,
}

impl<'a> Redactor<'a> {
    pub fn new(find: Find<'a>) -> Self {
        Self { find, count: 0 }
    }

    fn matches(&self, text: &str) -> Vec<Range<usize>> {
        let mut matches = (self.find)(text);
        matches.retain(|range| !range.is_empty());
        matches
    }

    /// An object without the matches in it, except in the members named `exempt`. It is `None` if
    /// the JSON text would still match.
    pub fn object(&mut self, object: Json<'_>, exempt: &[&str]) -> Option<JsonBuf> {
        let (kept, open): (Vec<_>, Vec<_>) =
            object.members().partition(|(key, _)| exempt.contains(&&**key));
        let clean =
            JsonBuf::parse(self.value(JsonBuf::object(open).as_json(), true).text()).ok()?;
        let members = clean.as_json().members().chain(kept);
        self.matches(clean.text()).is_empty().then(|| JsonBuf::object(members))
    }

    /// With `unwrap`, a string that holds JSON is looked into too: tool arguments often come so,
    /// and there a secret may be escaped twice.
    fn value(&mut self, json: Json<'_>, unwrap: bool) -> JsonBuf {
        if json.is_array() {
            return json.elements().map(|element| self.value(element, unwrap)).collect();
        }
        if json.is_object() {
            let mut members = BTreeMap::new();
            for (index, (key, value)) in json.members().enumerate() {
                let mut key = self.text(&key).unwrap_or(key.into_owned());
                while members.contains_key(&key) {
                    key = format!("{key}#{index}");
                }
                members.insert(key, self.value(value, unwrap));
            }
            return JsonBuf::object(members);
        }
        let (mut text, before) = (json.to_text(), self.count);
        if let Some(inner) = unwrap.then(|| validate(&text, MAX_RECORD_DEPTH).ok()).flatten() {
            let clean = self.value(inner, false);
            if self.count > before {
                text = clean.into_text().into();
            }
        }
        match self.text(&text) {
            Some(clean) => clean.into(),
            None if self.count > before => (*text).into(),
            None => json.into(),
        }
    }

    /// `text` without its matches, if it has any.
    fn text(&mut self, text: &str) -> Option<String> {
        let matches = self.matches(text);
        self.count += matches.len() as u64;
        let replace = |mark: &str| {
            let (mut clean, mut from) = (String::new(), 0);
            for range in &matches {
                clean.extend([text.get(from..range.start).unwrap_or_default(), mark]);
                from = range.end;
            }
            clean + text.get(from..).unwrap_or_default()
        };
        let is_clean = |clean: &String| self.matches(clean).is_empty();
        (!matches.is_empty())
            .then(|| MARKS.into_iter().map(replace).find(is_clean).unwrap_or_default())
    }
}
