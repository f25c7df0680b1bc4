//! Finding what must go from a text, and a mark that can take its place.

use std::ops::Range;

use journal_search::text::{self, Find, Spellings, json_escapes};

use crate::aliases::Marked;
use crate::langgraph::Links;
use crate::tainted::Tainted;
use crate::verbatim;
use crate::words::Place;

/// What stands in for a match: the first that doesn't make a match itself.
pub(crate) const MARKS: [&str; 3] = ["[REDACTED]", "***", "\u{2588}"];

/// The caller's pattern, with what one session adds to its matches and takes from them.
pub(crate) struct Finder<'a> {
    find: Find<'a>,
    pub tainted: Tainted,
    pub links: Links,
}

impl<'a> Finder<'a> {
    pub fn new(find: Find<'a>) -> Self {
        Self { find, tainted: Tainted::default(), links: Links::default() }
    }

    /// The matches in any spelling of `text`, in order.
    pub fn matches(&self, text: &str) -> Vec<Range<usize>> {
        text::find(text, Spellings::All, &|spelling| {
            let mut matches = self.callers_matches(spelling);
            matches.extend(self.tainted.find(spelling));
            matches
        })
    }

    /// Like [`matches`](Self::matches), without those that the format needs at `place`.
    pub fn matches_at(&self, text: &str, place: Place) -> Vec<Range<usize>> {
        let mut matches = self.matches(text);
        matches.retain(|found| !place.owns_match(text, found));
        let is_in_thread = matches!(place, Place::Graph | Place::GraphEntry);
        if is_in_thread && !matches.is_empty() && self.links.has(text) {
            matches.clear();
        }
        matches
    }

    /// `text` with a mark for each of `matches`. It is empty if every mark would make a new match.
    pub fn replace(&self, text: &str, matches: &[Range<usize>], place: Place) -> String {
        let mark = self.harmless_mark(text, matches, place);
        mark.map(|mark| Marked { text, matches, mark }.plain()).unwrap_or_default()
    }

    /// The first mark that can stand for each of `matches` without making a new match.
    pub fn harmless_mark(
        &self,
        text: &str,
        matches: &[Range<usize>],
        place: Place,
    ) -> Option<&'static str> {
        let is_harmless =
            |mark| self.matches_at(&Marked { text, matches, mark }.plain(), place).is_empty();
        MARKS.into_iter().find(|mark| is_harmless(*mark))
    }

    /// Whether JSON text has a match that takes in a quote, an escape or the punctuation between
    /// values. Any other match was seen in its own key or value, and left there on purpose.
    pub fn has_match_across_values(&self, json: &str) -> bool {
        let mut matches = self.callers_matches(json);
        text::merge(&mut matches);
        let mut escapes = json_escapes(json).map(|(escape, _)| escape).peekable();
        let (mut at, mut in_string) = (0, false);
        for found in matches {
            while at < found.start {
                match escapes.next_if(|escape| escape.start == at) {
                    Some(escape) => at = escape.end,
                    None => {
                        in_string ^= json.as_bytes()[at] == b'"';
                        at += 1;
                    }
                }
            }
            let syntax: &[char] =
                if in_string { &['"', '\\'] } else { &['"', ':', ',', '[', ']', '{', '}'] };
            // In `\nabc`, no reader sees `nabc`.
            let starts_in_escape = at > found.start;
            if !starts_in_escape && json[found].contains(syntax) {
                return true;
            }
        }
        false
    }

    /// The matches in JSON text that take in a quote or the punctuation between values.
    pub fn matches_across_tokens(&self, json: &str) -> Vec<Range<usize>> {
        let mut matches = self.matches(json);
        let mut tokens = verbatim::tokens(json).peekable();
        matches.retain(|found| {
            while tokens.next_if(|token| token.at.end < found.end).is_some() {}
            tokens.peek().is_none_or(|token| found.start < token.at.start)
                && json[found.clone()].contains(['"', ':', ',', '[', ']', '{', '}'])
        });
        matches
    }

    /// What the caller's function finds, made safe to slice `text` with.
    fn callers_matches(&self, text: &str) -> Vec<Range<usize>> {
        let mut matches = (self.find)(text);
        matches.retain_mut(|found| {
            found.end = found.end.min(text.len());
            if found.start >= found.end {
                return false;
            }
            while !text.is_char_boundary(found.start) {
                found.start -= 1;
            }
            while !text.is_char_boundary(found.end) {
                found.end += 1;
            }
            true
        });
        matches
    }
}
