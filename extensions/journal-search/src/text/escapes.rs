//! Finding JSON escapes and percent escapes in any text. What only looks like the start of one is
//! passed over.

use std::ops::Range;

/// Each JSON escape in `text`, such as `\n` or `\u00e9`: where it lies, and what it stands for. Half of
/// a surrogate pair stands for U+FFFD.
pub fn json_escapes(text: &str) -> impl Iterator<Item = (Range<usize>, char)> {
    read_at(text, memchr::memchr_iter(b'\\', text.as_bytes()), json_escape)
}

/// Each percent-encoded character in `text`, such as `%40` or `%C3%A4`.
pub(super) fn percent_escapes(text: &str) -> impl Iterator<Item = (Range<usize>, char)> {
    read_at(text, memchr::memchr_iter(b'%', text.as_bytes()), percent_escape)
}

/// Like [`percent_escapes`], and each `+` stands for a space, as in an HTML form.
pub(super) fn form_escapes(text: &str) -> impl Iterator<Item = (Range<usize>, char)> {
    let read = |rest: &[u8]| if rest[0] == b'+' { Some((' ', 1)) } else { percent_escape(rest) };
    read_at(text, memchr::memchr2_iter(b'%', b'+', text.as_bytes()), read)
}

/// Tries `read` at each of `starts` that is not inside the escape before it.
fn read_at(
    text: &str,
    starts: impl Iterator<Item = usize>,
    read: fn(&[u8]) -> Option<(char, usize)>,
) -> impl Iterator<Item = (Range<usize>, char)> {
    let mut end = 0;
    starts.filter_map(move |start| {
        if start < end {
            return None;
        }
        let (character, len) = read(&text.as_bytes()[start..])?;
        end = start + len;
        Some((start..end, character))
    })
}

/// The number that `bytes` spell if they start with `prefix` and then `digits` hex digits.
fn hex_after(prefix: &[u8], digits: usize, bytes: &[u8]) -> Option<u16> {
    let mut number = 0;
    for &digit in bytes.strip_prefix(prefix)?.get(..digits)? {
        number = number * 16 + char::from(digit).to_digit(16)? as u16;
    }
    Some(number)
}

/// The character that the start of `bytes` is a JSON escape for, and that escape's length.
fn json_escape(bytes: &[u8]) -> Option<(char, usize)> {
    if let Some(first) = hex_after(br"\u", 4, bytes) {
        let second = hex_after(br"\u", 4, &bytes[6..]);
        let character = char::decode_utf16([first].into_iter().chain(second)).next()?;
        let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
        return Some((character, 6 * character.len_utf16()));
    }
    let index = memchr::memchr(*bytes.get(1)?, br#""\/bfnrt"#)?;
    Some((char::from(b"\"\\/\x08\x0c\n\r\t"[index]), 2))
}

/// The character that the start of `bytes` is percent-encoded for, and the length of its escapes.
/// A byte that starts no UTF-8 character is taken for Latin-1, as older encoders write it.
fn percent_escape(bytes: &[u8]) -> Option<(char, usize)> {
    let (mut decoded, mut len) = ([0; 4], 0);
    while len < decoded.len()
        && let Some(byte) = hex_after(b"%", 2, &bytes[3 * len..])
    {
        decoded[len] = byte as u8;
        len += 1;
    }
    match decoded[..len].utf8_chunks().next()?.valid().chars().next() {
        Some(character) => Some((character, 3 * character.len_utf8())),
        None => Some((char::from(decoded[0]), 3)),
    }
}
