//! Undoing one layer of escapes in any text, while remembering where each character came from.

use std::ops::Range;

#[derive(Clone, Copy, Debug)]
pub enum Escapes {
    /// `\n`, `\"`, `\u00e9` and the like.
    Json,
    /// `%40` and the like, for ASCII.
    Percent,
}

impl Escapes {
    /// The character that the start of `text` is an escape for, and that escape's length.
    fn read(self, text: &str) -> Option<(char, usize)> {
        let hex = |digits: Range<usize>| u16::from_str_radix(text.get(digits)?, 16).ok();
        let Self::Json = self else {
            return Some((char::from_u32(hex(1..3)?.into()).filter(char::is_ascii)?, 3));
        };
        if text.starts_with("\\u") {
            let second = text.get(6..8).filter(|it| *it == "\\u").and_then(|_| hex(8..12));
            let character =
                char::decode_utf16([hex(2..6)?].into_iter().chain(second)).next()?.ok()?;
            return Some((character, 6 * character.len_utf16()));
        }
        let index = "\"\\/bfnrt".find(text[1..].chars().next()?)?;
        Some((char::from(b"\"\\/\x08\x0c\n\r\t"[index]), 2))
    }
}

/// Text with its escapes undone. What only looks like the start of one is left as it is.
#[derive(Debug)]
pub struct Unescaped {
    pub text: String,
    /// For each escape, where it ends in `text` and where it lay in the source.
    escapes: Vec<(usize, Range<usize>)>,
}

impl Unescaped {
    /// `None` if `source` has no such escape.
    pub fn new(source: &str, kind: Escapes) -> Option<Self> {
        let (mut text, mut escapes, mut copied) = (String::new(), Vec::new(), 0);
        for (at, _) in source.match_indices(if let Escapes::Json = kind { '\\' } else { '%' }) {
            if let Some((character, len)) = kind.read(&source[at..]).filter(|_| at >= copied) {
                text.push_str(&source[copied..at]);
                text.push(character);
                copied = at + len;
                escapes.push((text.len(), at..copied));
            }
        }
        (copied > 0).then(|| Self { text: text + &source[copied..], escapes })
    }

    /// The part of the source that a part of the text came from.
    pub fn source(&self, range: Range<usize>) -> Range<usize> {
        let place = |at: usize| match self.escapes
            [..self.escapes.partition_point(|(end, _)| *end <= at)]
            .last()
        {
            Some((end, source)) => source.end + at - end,
            None => at,
        };
        place(range.start)..place(range.end)
    }

    /// Whether a place in the source is not inside an escape.
    pub fn is_boundary(&self, at: usize) -> bool {
        let next = self.escapes.partition_point(|(_, source)| source.end <= at);
        self.escapes.get(next).is_none_or(|(_, source)| source.start >= at)
    }
}
