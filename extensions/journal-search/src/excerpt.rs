//! Cutting the matches of one text out of it, with their lines and the lines around those.

use std::ops::Range;

use journal_core::Offset;
use memchr::memchr_iter;

use crate::hit::{Holder, MAX_CHARS, cut_end};
use crate::matcher::next_line;
use crate::text::without_terminal_codes;
use crate::{Hit, Matcher};

/// How many characters of its line are kept before and after a match.
const SHORT_SIDES: (usize, usize) = (32, 48);
/// The same where the lines around it are shown too, so that it is not the only one to be cut.
const LONG_SIDES: (usize, usize) = (MAX_CHARS, MAX_CHARS);

/// How many lines are wanted on either side of a match.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Context {
    pub before: usize,
    pub after: usize,
}

/// Makes the hits of one text. It must be given the matches in order.
pub(crate) struct Excerpts<'a> {
    matcher: &'a Matcher,
    context: Context,
    offset: Offset,
    /// A place in the text, and the number of its line.
    byte: usize,
    line: u64,
    /// The last line that is in some hit.
    last_shown: u64,
}

impl<'a> Excerpts<'a> {
    pub fn new(matcher: &'a Matcher, context: Context, offset: Offset) -> Self {
        Self { matcher, context, offset, byte: 0, line: 1, last_shown: 0 }
    }

    /// The hit for `found`, with no label or field yet. `next` is the match after it, where its
    /// context must stop.
    pub fn hit(&mut self, text: &str, found: &Range<usize>, next: Option<&Range<usize>>) -> Hit {
        self.advance(text, found.start);
        let start = line_start(text, found.start);
        let end = text.len().min(next_line(text, found));
        let [before, matched, after] =
            self.cut_line([&text[start..found.start], &text[found.clone()], &text[found.end..end]]);

        let unshown = (self.line - 1).saturating_sub(self.last_shown) as usize;
        let earlier = text[..start].lines().rev().take(self.context.before.min(unshown));
        let mut lines_before: Vec<_> = earlier.map(cut_context).collect();
        lines_before.reverse();
        let stop = next.map_or(text.len(), |next| line_start(text, next.start)).max(end);
        let lines_after: Vec<_> =
            text[end..stop].lines().take(self.context.after).map(cut_context).collect();

        let last_line = self.line + newlines(text[start..end].trim_end_matches('\n'));
        self.last_shown = last_line + lines_after.len() as u64;
        Hit {
            offset: self.offset,
            label: String::new(),
            field: String::new(),
            lines: self.line..=last_line,
            before,
            matched,
            after,
            lines_before,
            lines_after,
            holder: Holder::Original,
            text_hash: 0,
        }
    }

    /// Notes that from now on `text` will be given without its first `len` bytes.
    pub fn forget_start(&mut self, text: &str, len: usize) {
        self.advance(text, len);
        self.byte -= len;
    }

    fn advance(&mut self, text: &str, to: usize) {
        if to > self.byte {
            self.line += newlines(&text[self.byte..to]);
            self.byte = to;
        }
    }

    /// Cuts a line's parts before, in and after a match. If terminal codes were in the way of the
    /// match, the line is shown without them.
    fn cut_line(&self, parts: [&str; 3]) -> [String; 3] {
        let plain = self.matcher.was_hidden(parts[1]).then(|| parts.map(uncoloured));
        let [before, matched, after] =
            plain.as_ref().map_or(parts, |plain| plain.each_ref().map(String::as_str));
        let (before, (chars_before, chars_after)) = if self.context == Context::default() {
            (before.trim_start(), SHORT_SIDES)
        } else {
            (before, LONG_SIDES)
        };
        let before = match before.char_indices().nth_back(chars_before) {
            Some((at, dropped)) => format!("…{}", &before[at + dropped.len_utf8()..]),
            None => before.to_owned(),
        };
        let chars = if self.matcher.is_narrowed() { usize::MAX } else { MAX_CHARS };
        [before, cut_end(matched, chars).into(), cut_end(after.trim_end(), chars_after).into()]
    }
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |newline| newline + 1)
}

fn newlines(text: &str) -> u64 {
    memchr_iter(b'\n', text.as_bytes()).count() as u64
}

fn uncoloured(text: &str) -> String {
    without_terminal_codes(text).unwrap_or_else(|| text.to_owned())
}

fn cut_context(line: &str) -> String {
    cut_end(uncoloured(line).trim_end(), MAX_CHARS).into_owned()
}
