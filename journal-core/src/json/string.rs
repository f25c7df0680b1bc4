//! JSON strings: finding their end, decoding them, and spelling them in normal form.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::blocks::{copy_to_backslash, for_each_special, next_special, skip_common};
use super::error::{Fault, Problem, expected};

/// What a pass over one string found.
#[derive(Clone, Copy)]
pub(crate) struct Token {
    /// The index after the closing quote.
    pub end: usize,
    pub escaped: bool,
    /// It has an escape that normal form spells differently.
    pub abnormal: bool,
    pub lone_surrogate: bool,
}

/// Checks the string whose opening quote is at `start`.
#[inline(always)]
pub(crate) fn token(bytes: &[u8], start: usize) -> Result<Token, Fault> {
    let at = next_special(bytes, start + 1);
    if bytes.get(at) == Some(&b'"') {
        return Ok(Token { end: at + 1, escaped: false, abnormal: false, lone_surrogate: false });
    }
    escaped_token(bytes, at)
}

fn escaped_token(bytes: &[u8], mut at: usize) -> Result<Token, Fault> {
    let (mut abnormal, mut lone_surrogate) = (false, false);
    loop {
        at = skip_common(bytes, at);
        match bytes.get(at..).unwrap_or_default() {
            [b'\\', b'"' | b'\\' | b'n' | b't' | b'r' | b'b' | b'f', ..] => at += 2,
            [b'"', ..] => {
                return Ok(Token { end: at + 1, escaped: true, abnormal, lone_surrogate });
            }
            [b'\\', ..] => {
                let (character, len) =
                    escape(bytes, at).ok_or_else(|| expected("a valid escape", bytes, at + 1))?;
                lone_surrogate |= character.is_none();
                abnormal |= !character.is_some_and(|character| {
                    spelling(character)
                        .is_some_and(|normal| bytes[at..].starts_with(normal.as_bytes()))
                });
                at += len;
            }
            [_, ..] => return Err(Problem::Expected("a control character to be escaped").at(at)),
            [] => return Err(Problem::Unfinished.at(bytes.len())),
        }
    }
}

/// The escape at `at`: its character (none for a lone surrogate) and its length.
#[inline(always)]
fn escape(bytes: &[u8], at: usize) -> Option<(Option<char>, usize)> {
    // A table, since which escape comes next is nothing that a processor can predict.
    const SHORT: [u8; 256] = {
        let (letters, characters) = (br#""\/bfnrt"#, b"\"\\/\x08\x0c\n\r\t");
        let (mut table, mut index) = ([0; 256], 0);
        while index < letters.len() {
            table[letters[index] as usize] = characters[index];
            index += 1;
        }
        table
    };
    match SHORT[usize::from(*bytes.get(at + 1)?)] {
        short @ 1..0x80 => Some((Some(short.into()), 2)),
        _ => unicode_escape(bytes, at),
    }
}

/// Like [`escape`], for `\u` and four digits, or a pair of those.
fn unicode_escape(bytes: &[u8], at: usize) -> Option<(Option<char>, usize)> {
    let unit = |at: usize| match bytes.get(at..at + 6)? {
        [b'\\', b'u', hex @ ..] => {
            hex.iter().try_fold(0, |unit, &digit| Some(unit * 16 + char::from(digit).to_digit(16)?))
        }
        _ => None,
    };
    Some(match (unit(at)?, unit(at + 6)) {
        (high @ 0xD800..0xDC00, Some(low @ 0xDC00..0xE000)) => {
            (char::from_u32(0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00)), 12)
        }
        (unit, _) => (char::from_u32(unit), 6),
    })
}

/// How normal form escapes `character`, if it does.
fn spelling(character: char) -> Option<&'static str> {
    #[rustfmt::skip]
    const CONTROLS: [&str; 32] = [
        r"\u0000", r"\u0001", r"\u0002", r"\u0003", r"\u0004", r"\u0005", r"\u0006", r"\u0007",
        r"\b",     r"\t",     r"\n",     r"\u000B", r"\f",     r"\r",     r"\u000E", r"\u000F",
        r"\u0010", r"\u0011", r"\u0012", r"\u0013", r"\u0014", r"\u0015", r"\u0016", r"\u0017",
        r"\u0018", r"\u0019", r"\u001A", r"\u001B", r"\u001C", r"\u001D", r"\u001E", r"\u001F",
    ];
    match character {
        '"' => Some("\\\""),
        '\\' => Some("\\\\"),
        _ => CONTROLS.get(character as usize).copied(),
    }
}

/// Copies `text` to `out`, handing each escape's character to `put`.
fn expand(text: &str, out: &mut String, put: impl Fn(char, &mut String)) {
    let mut at = copy_to_backslash(text, 0, out);
    while at < text.len() {
        let (character, len) = escape(text.as_bytes(), at).unwrap_or((None, 1));
        put(character.unwrap_or(char::REPLACEMENT_CHARACTER), out);
        at = copy_to_backslash(text, at + len, out);
    }
}

fn put_normal(character: char, out: &mut String) {
    match spelling(character) {
        Some(escape) => out.push_str(escape),
        None => out.push(character),
    }
}

/// Appends a checked string, quotes included, in normal form.
pub(crate) fn respell(quoted: &str, out: &mut String) {
    expand(quoted, out, put_normal);
}

/// The text that the inside of a string stands for.
#[inline]
pub(crate) fn decode(inside: &str) -> Cow<'_, str> {
    if !inside.as_bytes().contains(&b'\\') {
        return Cow::Borrowed(inside);
    }
    let mut out = String::with_capacity(inside.len());
    expand(inside, &mut out, |character, out| out.push(character));
    Cow::Owned(out)
}

/// Appends `text` as a JSON string in normal form.
pub fn quote(text: &str, out: &mut String) {
    out.reserve(text.len() + text.len() / 8 + 2);
    out.push('"');
    let mut copied = 0;
    for_each_special(text.as_bytes(), |at| {
        out.push_str(&text[copied..at]);
        copied = match text.as_bytes()[at] {
            // These stay, and only get a backslash in front.
            b'"' | b'\\' => {
                out.push('\\');
                at
            }
            control => {
                put_normal(control.into(), out);
                at + 1
            }
        };
    });
    out.push_str(&text[copied..]);
    out.push('"');
}

/// Orders the insides of two keys by the UTF-8 bytes that they stand for.
#[inline]
pub(crate) fn compare(left: &[u8], right: &[u8], escaped: bool) -> Ordering {
    if escaped {
        let text = |key| decode(str::from_utf8(key).unwrap_or_default());
        return text(left).cmp(&text(right));
    }
    // Keys are short and mostly differ at once, which a loop sees sooner than a call to `memcmp`.
    left.iter().cmp(right)
}
