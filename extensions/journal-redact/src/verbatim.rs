//! Changing the strings and numbers in JSON text, and leaving every other byte as it is.

use std::ops::Range;

use journal_search::text::json_escapes;

/// A key, string or number in JSON text.
pub(crate) struct Token {
    /// Where it lies, without its quotes.
    pub at: Range<usize>,
    /// What it says, with its escapes undone.
    pub text: String,
    /// Where each escape ends: in `text`, and counted from the start of `at`.
    escape_ends: Vec<(usize, usize)>,
    is_quoted: bool,
    pub is_key: bool,
}

impl Token {
    fn new(json: &str, at: Range<usize>, is_quoted: bool) -> Self {
        let stored = &json[at.clone()];
        let (mut text, mut escape_ends, mut copied) = (String::new(), Vec::new(), 0);
        for (escape, character) in json_escapes(stored) {
            text.push_str(&stored[copied..escape.start]);
            text.push(character);
            copied = escape.end;
            escape_ends.push((text.len(), copied));
        }
        text.push_str(&stored[copied..]);
        let is_key = is_quoted && json[at.end + 1..].trim_ascii_start().starts_with(':');
        Self { at, text, escape_ends, is_quoted, is_key }
    }

    /// Where the character at `index` of `text` lies in the JSON text.
    fn place_of(&self, index: usize) -> usize {
        let escapes_before = self.escape_ends.partition_point(|(end, _)| *end <= index);
        let (end, stored_end) =
            self.escape_ends[..escapes_before].last().copied().unwrap_or((0, 0));
        self.at.start + stored_end + index - end
    }

    /// The part of `text` that is spelled, at least in part, within `range` of the JSON text.
    pub fn part_in(&self, range: &Range<usize>) -> Option<Range<usize>> {
        let characters = self.text.char_indices().map(|(at, it)| at..at + it.len_utf8());
        let mut inside = characters.filter(|it| {
            self.place_of(it.start) < range.end && self.place_of(it.end) > range.start
        });
        let first = inside.next()?;
        Some(first.start..inside.next_back().unwrap_or(first).end)
    }
}

/// The tokens of `json`, which must be well formed.
pub(crate) fn tokens(json: &str) -> impl Iterator<Item = Token> {
    let (bytes, mut at) = (json.as_bytes(), 0);
    std::iter::from_fn(move || {
        at += bytes[at..].iter().position(|byte| matches!(byte, b'"' | b'-' | b'0'..=b'9'))?;
        let start = at;
        if bytes[start] != b'"' {
            at += bytes[at..].iter().take_while(|byte| b"+-.eE0123456789".contains(byte)).count();
            return Some(Token::new(json, start..at, false));
        }
        at += 1;
        while *bytes.get(at)? != b'"' {
            at += if bytes[at] == b'\\' { 2 } else { 1 };
        }
        at += 1;
        Some(Token::new(json, start + 1..at - 1, true))
    })
}

/// Parts of a token's `text`, in order, and the JSON string's content that takes the place of each.
pub(crate) struct Edit {
    pub token: Token,
    pub parts: Vec<Range<usize>>,
    pub mark: String,
}

/// `json` with the `edits` made. A number that is changed becomes a string. With `number_keys`, each
/// changed key gets a number of its own, so that no two become the same.
pub(crate) fn apply(json: &str, edits: &[Edit], number_keys: bool) -> String {
    let (mut edited, mut copied) = (String::new(), 0);
    for (index, Edit { token, parts, mark }) in edits.iter().enumerate() {
        let quote = if token.is_quoted { "" } else { "\"" };
        edited.extend([&json[copied..token.at.start], quote]);
        copied = token.at.start;
        for part in parts {
            edited.extend([&json[copied..token.place_of(part.start)], mark.as_str()]);
            copied = token.place_of(part.end);
        }
        edited.extend([&json[copied..token.at.end], quote]);
        copied = token.at.end;
        if number_keys && token.is_key {
            edited.push_str(&format!("#{index}"));
        }
    }
    edited + &json[copied..]
}
