//! Finding the pieces of matches in text that an import cut out of a longer text.
//!
//! An event has a prompt without the tags around it, or the values out of a call's JSON arguments.
//! If the cut went through a match, the pattern no longer finds the piece that is left. So the
//! event's text is looked up in the transcript's line, where the match is whole.

use std::collections::HashSet;
use std::ops::{ControlFlow, Range};

use journal_core::{Json, JsonBuf};
use journal_search::text::{Source, Text, visit};

/// Shows `take` each key, string and number in `json` and in its verbatim values, decoded.
pub(crate) fn for_each_text(json: Json<'_>, take: &mut dyn FnMut(&str)) {
    fn show(text: &Text<'_>, take: &mut dyn FnMut(&str)) -> ControlFlow<()> {
        let decoded = text.decoded();
        if text.visit_inside(&decoded, &mut |inner| show(inner, take)).is_none() {
            take(&decoded);
        }
        ControlFlow::Continue(())
    }
    let _ = visit(json, Source::Native, &mut |text| show(text, take));
}

/// The parts of a `cut` out of some text that belong to `matches` which run past either of its
/// ends, counted from the cut's start. The matches must be in order.
pub(crate) fn pieces(matches: &[Range<usize>], cut: Range<usize>) -> Vec<Range<usize>> {
    let across = |edge: usize| {
        let found = matches.get(matches.partition_point(|found| found.end <= edge))?;
        (found.start < edge)
            .then(|| found.start.max(cut.start) - cut.start..found.end.min(cut.end) - cut.start)
    };
    [cut.start, cut.end].into_iter().filter_map(across).collect()
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|character| !is_in_word(character)).filter(|word| !word.is_empty())
}

/// A line of an imported transcript that had matches.
#[derive(Default)]
pub(crate) struct MatchedLine {
    /// Its texts that have matches, with those.
    matched: Vec<(String, Vec<Range<usize>>)>,
    /// Its other texts. An event's text that is one of these was not cut.
    others: HashSet<String>,
    /// The words in and next to the matches. A piece of a match starts or ends with one.
    words: HashSet<String>,
    /// How many more bytes may be searched, which keeps the work linear in the line's length.
    budget: usize,
}

impl MatchedLine {
    /// The line that a source line with this `payload` holds.
    pub fn new(payload: Json<'_>, find: impl Fn(&str) -> Vec<Range<usize>>) -> Self {
        let mut values = payload.members().map(|(_, value)| value);
        let line = values.find(|value| value.as_verbatim().is_some()).unwrap_or(payload);
        let mut this = Self { budget: line.text().len().saturating_mul(1024), ..Self::default() };
        for_each_text(line, &mut |text| {
            let matches = find(text);
            if matches.is_empty() {
                this.others.insert(text.to_owned());
                return;
            }
            let mut done = 0;
            for found in &matches {
                if found.end > done {
                    let start = done.max(found.start);
                    let start = done + text[done..start].trim_end_matches(is_in_word).len();
                    done = text.len() - text[found.end..].trim_start_matches(is_in_word).len();
                    this.words.extend(words(&text[start..done]).map(str::to_owned));
                }
            }
            this.matched.push((text.to_owned(), matches));
        });
        this
    }

    /// The parts of `text`, from an event of this line, that are pieces of the line's matches. If
    /// that can't be told, it is all of `text`.
    pub fn pieces_in(&mut self, text: &str) -> Vec<Range<usize>> {
        if text.is_empty() || self.others.contains(text) {
            return Vec::new();
        }
        // In arguments that the line has as JSON in a string, the text is spelled with escapes.
        let quoted = JsonBuf::from(text).into_text();
        let escaped = &quoted[1..quoted.len() - 1];
        let is_whole = |this: &mut Self| this.look_up(escaped).is_none_or(|it| !it.is_empty());
        match self.look_up(text) {
            Some(pieces) if !pieces.is_empty() || escaped == text || !is_whole(self) => pieces,
            _ => Vec::from_iter(Some(0..text.len())),
        }
    }

    /// The pieces of matches in `cut`, wherever the line has it. `None` if the budget has run out.
    fn look_up(&mut self, cut: &str) -> Option<Vec<Range<usize>>> {
        let mut found = Vec::new();
        let ends = [words(cut).next(), words(cut).next_back()];
        if ends.into_iter().all(|word| word.is_some_and(|word| !self.words.contains(word))) {
            return Some(found);
        }
        for (text, matches) in &self.matched {
            self.budget = self.budget.checked_sub(text.len())?;
            if cut.len() >= text.len() {
                continue;
            }
            for (start, _) in text.match_indices(cut) {
                let end = start + cut.len();
                // An import never cuts inside a word, so that would be a coincidence.
                if !text[..start].ends_with(is_in_word) && !text[end..].starts_with(is_in_word) {
                    found.extend(pieces(matches, start..end));
                }
            }
        }
        Some(found)
    }
}
