//! Finding whole lines in a line that is not JSON. A tool that was killed in the middle of a line
//! writes its next one straight after the fragment.

use journal_core::JsonBuf;

/// More objects than this on one line are no accident.
const MAX_GLUED: usize = 16;

/// The JSON objects that `line` ends in, in their order.
pub(super) fn trailing_objects(line: &[u8]) -> Vec<JsonBuf> {
    let (mut objects, mut rest) = (Vec::new(), line.trim_ascii_end());
    while objects.len() < MAX_GLUED
        && let Some(start) = start_of_last_object(rest)
        && let Ok(object) = serde_json::from_str(&String::from_utf8_lossy(&rest[start..]))
    {
        objects.insert(0, object);
        rest = rest[..start].trim_ascii_end();
    }
    objects
}

/// Where the brace is that the last byte closes. It is looked for backwards, since the fragment in
/// front may end inside a string.
fn start_of_last_object(bytes: &[u8]) -> Option<usize> {
    let (mut depth, mut in_string) = (1_usize, false);
    let inside = bytes.strip_suffix(b"}")?;
    for (index, byte) in inside.iter().enumerate().rev() {
        match byte {
            b'"' => {
                let backslashes = inside[..index].iter().rev().take_while(|it| **it == b'\\');
                in_string ^= backslashes.count() % 2 == 0;
            }
            _ if in_string => {}
            b'}' => depth += 1,
            b'{' if depth == 1 => return Some(index),
            b'{' => depth -= 1,
            _ => {}
        }
    }
    None
}
