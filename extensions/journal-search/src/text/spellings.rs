//! Finding a pattern in each spelling of a text, and tracing the matches back to the stored one.
//!
//! A spelling is what is left once some [`Layer`]s have been undone. Their number has a fixed
//! limit and only one path of them is held at a time, so time and memory follow the text's length.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::ops::Range;

use super::{accents, escapes, pictures, terminal};

/// Returns the matches in some text, as byte ranges on character boundaries.
pub type Find<'a> = &'a dyn Fn(&str) -> Vec<Range<usize>>;

/// Which spellings of a text to look through, besides the stored one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spellings {
    /// The text without its terminal codes.
    Uncoloured,
    /// What a person would see: no terminal codes, and composed accents.
    Displayed,
    /// Terminal codes and JSON, percent and form encoding in any mixture, five layers deep; and
    /// under each, accents both composed and decomposed.
    All,
}

const MAX_LAYERS: usize = 5;

/// The matches in any of these spellings of `text`, outside its pictures: their places in `text`,
/// in order, with those that overlap joined.
pub fn find(text: &str, spellings: Spellings, find: Find<'_>) -> Vec<Range<usize>> {
    let layers = if spellings == Spellings::All { MAX_LAYERS } else { 1 };
    let (mut matches, mut start) = (Vec::new(), 0);
    for picture in pictures::pictures(text).chain(std::iter::once(text.len()..text.len())) {
        if start < picture.start {
            let mut search = Search { spellings, find, seen: HashMap::new() };
            let found = search.matches(&text[start..picture.start], layers);
            matches.extend(found.into_iter().map(|it| start + it.start..start + it.end));
        }
        start = picture.end;
    }
    matches
}

/// Sorts `ranges`, and joins those that overlap.
pub fn merge(ranges: &mut Vec<Range<usize>>) {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let overlaps = next.start < last.end;
        if overlaps {
            last.end = last.end.max(next.end);
        }
        overlaps
    });
}

/// `text` without its terminal escape sequences, or `None` if it has none.
pub fn without_terminal_codes(text: &str) -> Option<String> {
    Layer::Terminal.undo(text)
}

struct Search<'a> {
    spellings: Spellings,
    find: Find<'a>,
    /// The hash of each spelling that was searched, and how many more layers were tried under it.
    /// Most layers give the same text in whichever order they are undone.
    seen: HashMap<u64, usize>,
}

impl Search<'_> {
    fn matches(&mut self, text: &str, layers_left: usize) -> Vec<Range<usize>> {
        use Layer::{Composed, Decomposed, Form, Json, Percent, Terminal};
        let layers: &[Layer] = match (self.spellings, layers_left) {
            (Spellings::Uncoloured, 0) => &[],
            (Spellings::Uncoloured, _) => &[Terminal],
            (Spellings::Displayed, 0) => &[Composed],
            (Spellings::Displayed, _) => &[Composed, Terminal],
            (Spellings::All, 0) => &[Composed, Decomposed],
            (Spellings::All, _) => &[Composed, Decomposed, Terminal, Json, Percent, Form],
        };
        let mut matches = (self.find)(text);
        for &layer in if is_short_and_plain(text) { &[] } else { layers } {
            let Some(inner) = layer.undo(text) else { continue };
            let mut found = match layer {
                Composed => (self.find)(&inner),
                Decomposed => self.matches_that_name_marks(&inner),
                _ if self.is_new(&inner, layers_left) => self.matches(&inner, layers_left - 1),
                _ => continue,
            };
            merge(&mut found);
            layer.trace_back(text, &mut found);
            matches.append(&mut found);
        }
        merge(&mut matches);
        matches
    }

    fn is_new(&mut self, text: &str, layers_left: usize) -> bool {
        let hash = self.seen.hasher().hash_one(text);
        let tried = self.seen.entry(hash).or_default();
        let is_new = *tried < layers_left;
        *tried = layers_left.max(*tried);
        is_new
    }

    /// The matches in decomposed text for which the pattern itself must have been decomposed.
    /// `cafe` would match a decomposed `café` too, and so would `\w{5}`, but neither means it.
    fn matches_that_name_marks(&self, decomposed: &str) -> Vec<Range<usize>> {
        let mut matches = (self.find)(decomposed);
        matches.retain(|found| {
            let found = &decomposed[found.clone()];
            let unmarked = found.replace(|character: char| !character.is_ascii(), "a");
            !found.is_ascii() && !(self.find)(&unmarked).contains(&(0..unmarked.len()))
        });
        matches
    }
}

/// Most texts are keys and ids, in which one look shows that no layer has anything to undo.
fn is_short_and_plain(text: &str) -> bool {
    let may_start_a_change = |byte| matches!(byte, b'\\' | b'%' | b'+' | 0x1b | 0x80..);
    text.len() <= 80 && !text.bytes().any(may_start_a_change)
}

/// One way of respelling text.
#[derive(Clone, Copy)]
enum Layer {
    Json,
    Percent,
    Form,
    Terminal,
    Composed,
    Decomposed,
}

impl Layer {
    /// Shows `change`, in order, each part of `text` that undoing the layer replaces, and with what.
    fn changes(self, text: &str, change: &mut dyn FnMut(Range<usize>, &str)) {
        let unescape = |(at, it): (_, char)| change(at, it.encode_utf8(&mut [0; 4]));
        match self {
            Self::Json => escapes::json_escapes(text).for_each(unescape),
            Self::Percent => escapes::percent_escapes(text).for_each(unescape),
            Self::Form => escapes::form_escapes(text).for_each(unescape),
            Self::Terminal => terminal::sequences(text).for_each(|at| change(at, "")),
            Self::Composed => accents::compose(text, change),
            Self::Decomposed => accents::decompose(text, change),
        }
    }

    /// `text` with the layer undone, or `None` if that changes nothing.
    fn undo(self, text: &str) -> Option<String> {
        let (mut undone, mut copied) = (String::new(), 0);
        self.changes(text, &mut |part, replacement| {
            undone.extend([&text[copied..part.start], replacement]);
            copied = part.end;
        });
        (copied > 0).then(|| undone + &text[copied..])
    }

    /// Moves [merged](merge) `ranges` from the undone text to the parts of `text` that they came
    /// from. A range that takes in any of a replacement gets all that it replaced.
    fn trace_back(self, text: &str, ranges: &mut [Range<usize>]) {
        if ranges.is_empty() {
            return;
        }
        let edges = ranges.iter_mut().flat_map(|it| [(&mut it.start, false), (&mut it.end, true)]);
        let mut edges = edges.peekable();
        // Where the last change ended, in `text` and in the undone text.
        let (mut stored_end, mut undone_end) = (0, 0);
        self.changes(text, &mut |part, replacement| {
            let start = undone_end + part.start - stored_end;
            let end = start + replacement.len();
            while let Some((edge, is_end)) =
                edges.next_if(|(edge, is_end)| **edge < end || (*is_end && **edge == end))
            {
                *edge = match (*edge <= start, is_end) {
                    (true, _) => stored_end + *edge - undone_end,
                    (false, false) => part.start,
                    (false, true) => part.end,
                };
            }
            (stored_end, undone_end) = (part.end, end);
        });
        for (edge, _) in edges {
            *edge = stored_end + *edge - undone_end;
        }
    }
}
