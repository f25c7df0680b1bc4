//! What stands in a text where a match was.

use std::ops::Range;

/// The marks, of which the first that doesn't make a match itself is used.
pub(crate) const MARKS: [&str; 3] = ["[REDACTED]", "***", "\u{2588}"];

/// Some text with matches, in order, and the mark that can stand for them.
#[derive(Clone, Copy)]
pub(crate) struct Marked<'a> {
    pub text: &'a str,
    pub matches: &'a [Range<usize>],
    pub mark: &'a str,
}

impl<'a> Marked<'a> {
    /// `text` with the first mark that leaves it clean, or `None` if every mark makes a new match.
    pub fn harmlessly(
        text: &'a str,
        matches: &'a [Range<usize>],
        is_clean: impl Fn(&str) -> bool,
    ) -> Option<Self> {
        MARKS.into_iter().map(|mark| Self { text, matches, mark }).find(|it| is_clean(&it.plain()))
    }

    /// The text with the mark in place of each match.
    pub fn plain(self) -> String {
        let (mut marked, mut from) = (String::new(), 0);
        for found in self.matches {
            marked.extend([&self.text[from..found.start], self.mark]);
            from = found.end;
        }
        marked + &self.text[from..]
    }
}
