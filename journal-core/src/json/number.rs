//! JSON numbers and literals, and the whitespace between tokens.

use super::error::{Fault, Problem, expected};

/// The most digits in a stored integer. Raxol Journal reads, and so may have written, this many.
pub(crate) const MAX_STORED_INTEGER_DIGITS: usize = 1024;

/// Checks the number that begins at `start`. Returns its end, and whether it is a float.
#[inline]
pub(crate) fn token(bytes: &[u8], start: usize, max_digits: usize) -> Result<(usize, bool), Fault> {
    let digits = |from: usize, what| {
        let mut at = from;
        while bytes.get(at).is_some_and(u8::is_ascii_digit) {
            at += 1;
        }
        if at > from { Ok(at) } else { Err(expected(what, bytes, at)) }
    };
    let first = start + usize::from(bytes.get(start) == Some(&b'-'));
    let whole = if bytes.get(first) == Some(&b'0') { first + 1 } else { digits(first, "a value")? };
    let mut at = whole;
    if bytes.get(at) == Some(&b'.') {
        at = digits(at + 1, "a digit")?;
    }
    if let Some(b'e' | b'E') = bytes.get(at) {
        let sign = matches!(bytes.get(at + 1), Some(b'+' | b'-'));
        at = digits(at + 1 + usize::from(sign), "a digit")?;
    }
    if at == whole && whole - first > max_digits {
        return Err(Problem::IntegerTooLong.at(start));
    }
    Ok((at, at > whole))
}

/// Whether a float is too large for a double.
pub(crate) fn overflows(float: &str) -> bool {
    may_leave_range(float) && !float.parse().is_ok_and(f64::is_finite)
}

/// Whether a float is not zero, but a double would make it so.
pub(crate) fn underflows(float: &str) -> bool {
    may_leave_range(float)
        && float.parse() == Ok(0.0)
        && float.bytes().take_while(|byte| !b"eE".contains(byte)).any(|byte| byte > b'0')
}

fn may_leave_range(float: &str) -> bool {
    float.len() > 300 || float.contains(['e', 'E'])
}

/// Checks the `true`, `false` or `null` at `start`, and returns its end.
#[inline]
pub(crate) fn literal(bytes: &[u8], start: usize) -> Result<usize, Fault> {
    match bytes.get(start..).unwrap_or_default() {
        [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Ok(start + 4),
        [b'f', b'a', b'l', b's', b'e', ..] => Ok(start + 5),
        _ => Err(expected("a value", bytes, start)),
    }
}

/// The first index from `at` on that is not whitespace.
#[inline(always)]
pub(crate) fn skip_space(bytes: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\t' | b'\r' | b'\n') = bytes.get(at) {
        at += 1;
    }
    at
}
