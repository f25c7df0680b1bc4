//! Finding what must go from a text.

use std::ops::ControlFlow::Continue;
use std::ops::Range;

use journal_search::text::{self, Find, Spellings, Text, json_escapes};

use crate::edits::Token;
use crate::marks::Marked;
use crate::tainted::Tainted;

/// What JSON has between its values.
const PUNCTUATION: [char; 7] = ['"', ':', ',', '[', ']', '{', '}'];

/// The caller's pattern, with the hashes and names that one session adds to its matches.
pub(crate) struct Finder<'a> {
    find: Find<'a>,
    pub tainted: Tainted,
}

impl<'a> Finder<'a> {
    pub fn new(find: Find<'a>) -> Self {
        Self { find, tainted: Tainted::default() }
    }

    /// The matches in any spelling of `text`, in order.
    pub fn matches(&self, text: &str) -> Vec<Range<usize>> {
        text::find(text, Spellings::All, &|spelling| {
            let mut matches = self.callers_matches(spelling);
            matches.extend(self.tainted.find(spelling));
            matches
        })
    }

    /// The matches in the `decoded` form of `text`, in no order. If that holds JSON, they include the
    /// matches in each of its own texts, where a pattern's `^` and `$` may match too.
    pub fn matches_in(&self, text: &Text<'_>, decoded: &str) -> Vec<Range<usize>> {
        let (mut matches, mut inside, mut tokens) = (self.matches(decoded), Vec::new(), Vec::new());
        let visited = text.visit_inside(decoded, &mut |inner| {
            let found = self.matches_in(inner, &inner.decoded());
            if !found.is_empty() || !matches.is_empty() {
                let token = Token::of(inner, decoded);
                inside.extend(found.into_iter().map(|found| token.spelling_of(found)));
                tokens.push(token.at);
            }
            Continue(())
        });
        // A match that touches none of those texts lies in a picture, or in a word such as `null`.
        matches.retain(|found| {
            let next = tokens.get(tokens.partition_point(|token| token.end <= found.start));
            visited.is_none() || next.is_some_and(|token| token.start < found.end)
        });
        matches.extend(inside);
        matches
    }

    /// `text` with a mark for each of `matches`. It is empty if every mark would make a new match.
    pub fn replace(&self, text: &str, matches: &[Range<usize>]) -> String {
        let marked = Marked::harmlessly(text, matches, |marked| self.matches(marked).is_empty());
        marked.map(Marked::plain).unwrap_or_default()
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
            let syntax: &[char] = if in_string { &['"', '\\'] } else { &PUNCTUATION };
            // In `\nabc`, no reader sees `nabc`.
            let starts_in_escape = at > found.start;
            if !starts_in_escape && json[found].contains(syntax) {
                return true;
            }
        }
        false
    }

    /// The matches that take in a quote or the punctuation between values, in the `json` that the verbatim
    /// value `text` holds.
    pub fn matches_across_texts(&self, text: &Text<'_>, json: &str) -> Vec<Range<usize>> {
        let (mut matches, mut tokens) = (self.matches(json), Vec::new());
        matches.retain(|found| json[found.clone()].contains(PUNCTUATION));
        if !matches.is_empty() {
            let _ = text.visit_inside(json, &mut |inner| {
                tokens.push(Token::of(inner, json).at);
                Continue(())
            });
        }
        matches.retain(|found| {
            let around = tokens.get(tokens.partition_point(|token| token.end < found.end));
            around.is_none_or(|token| found.start < token.start)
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
