//! Finding terminal escape sequences (ECMA-48): colours, cursor moves, window titles and links.
//!
//! Tool output often reaches a record as JSON inside a string, where ESC is spelled `\u001b`, or
//! `\\u001b` one level further in. Those sequences are found too.

use std::ops::Range;

use anstyle_parse::state::{State, state_change};

const ESC: char = '\x1b';
/// In UTF-8, the first byte of all the one-character forms of `ESC [` and its like.
const C1_FIRST_BYTE: u8 = 0xC2;
const BELL: char = '\x07';
const STRING_TERMINATOR: char = '\u{9c}';
/// Some terminals' code for "no colour" ends in this.
const SHIFT_IN: char = '\x0f';

/// Whether a sequence can start with `character`: ESC, or the one-character form of `ESC [`,
/// `ESC ]` and their like.
fn starts_sequence(character: char) -> bool {
    matches!(character, ESC | '\u{90}' | '\u{98}' | '\u{9b}' | '\u{9d}'..='\u{9f}')
}

/// The first place in UTF-8 text at which a sequence may start with something other than ESC.
pub fn first_one_character_introducer(text: &[u8]) -> Option<usize> {
    // After that first byte, the second is the character's own number.
    let is_introducer = |second: &u8| starts_sequence(char::from(*second));
    memchr::memchr_iter(C1_FIRST_BYTE, text).find(|at| text.get(at + 1).is_some_and(is_introducer))
}

/// Where each sequence lies in `text`.
pub(super) fn sequences(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut previous_end = 0;
    // Backslashes are common, and matter only where one starts an escape of this kind.
    let has_escapes = memchr::memmem::find(text.as_bytes(), br"\u00").is_some();
    let third = if has_escapes { b'\\' } else { ESC as u8 };
    memchr::memchr3_iter(ESC as u8, C1_FIRST_BYTE, third, text.as_bytes()).filter_map(move |at| {
        let before = text.get(previous_end..at)?;
        let mut cursor = Cursor { rest: &text[at..], backslashes: 0 };
        if text[at..].starts_with(r"\u00") {
            // Each level of JSON doubles the backslashes. Any others are text.
            let run = 1 + before.len() - before.trim_end_matches('\\').len();
            let backslashes = 1 << run.trailing_zeros();
            cursor = Cursor { rest: &text[at + 1 - backslashes..], backslashes };
        }
        let start = text.len() - cursor.rest.len();
        cursor.skip_sequence()?;
        previous_end = text.len() - cursor.rest.len();
        Some(start..previous_end)
    })
}

/// Reads characters, undoing the JSON escapes that a sequence can have.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    rest: &'a str,
    /// How many backslashes an escape starts with, or 0 if the text is not escaped.
    backslashes: usize,
}

impl Cursor<'_> {
    fn next(&mut self) -> Option<char> {
        let first = self.rest.chars().next()?;
        let (character, len) = self.escape().unwrap_or((first, first.len_utf8()));
        self.rest = &self.rest[len..];
        Some(character)
    }

    /// The control character or backslash whose escape comes next, and the escape's length.
    fn escape(&self) -> Option<(char, usize)> {
        let most = 2 * self.backslashes;
        let run = self.rest.bytes().take(most).take_while(|&byte| byte == b'\\').count();
        if run == 0 {
            return None;
        }
        let digits = self.rest[run..].strip_prefix("u00").and_then(|rest| rest.get(..2));
        match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(code) if run == self.backslashes => Some((char::from(code), run + 5)),
            _ => Some(('\\', run)),
        }
    }

    /// Moves past the sequence that comes next. `None` if no whole one does.
    fn skip_sequence(&mut self) -> Option<()> {
        let mut byte = match self.next().filter(|&first| starts_sequence(first))? {
            ESC => self.next_printable()?,
            one_character_form => one_character_form as u8 - 0x40,
        };
        let mut state = State::Escape;
        loop {
            match state_change(state, byte).0 {
                State::Ground => break,
                State::OscString | State::DcsEntry | State::SosPmApcString => {
                    // If the string never ends, what follows its opening stays text.
                    *self = self.after_string().unwrap_or(*self);
                    break;
                }
                State::Anywhere => {}
                next => state = next,
            }
            byte = self.next_printable()?;
        }
        let mut ahead = *self;
        if ahead.next() == Some(SHIFT_IN) {
            *self = ahead;
        }
        Some(())
    }

    /// The next character, if it is one that a sequence's parameters or end can be.
    fn next_printable(&mut self) -> Option<u8> {
        self.next().filter(|character| (' '..='~').contains(character)).map(|it| it as u8)
    }

    /// The place after the end of a title, link or other string. It gives up at the next sequence
    /// or line, so that no text is read more than twice.
    fn after_string(mut self) -> Option<Self> {
        loop {
            match self.next()? {
                BELL | STRING_TERMINATOR => return Some(self),
                ESC => return (self.next()? == '\\').then_some(self),
                '\n' => return None,
                // This may start a sequence at another level of JSON.
                '\\' if self.rest.starts_with("u00") => return None,
                other if starts_sequence(other) => return None,
                _ => {}
            }
        }
    }
}
