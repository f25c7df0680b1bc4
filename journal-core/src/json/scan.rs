//! Checking stored JSON in one pass, without allocating.

use std::ops::Range;

use super::error::{Fault, Problem, expected};
use super::number::{self, MAX_STORED_INTEGER_DIGITS, skip_space};
use super::{Json, JsonBuf, JsonError, string};

/// Checks that `bytes` are UTF-8.
#[inline]
pub fn utf8(bytes: &[u8]) -> Result<&str, JsonError> {
    simdutf8::compat::from_utf8(bytes)
        .map_err(|error| Problem::NotUtf8.at(error.valid_up_to()).into())
}

/// Checks that `text` is one JSON object, nested at most `max_depth` deep. Unlike a
/// [`Normalizer`](super::Normalizer), it copies nothing and accepts a key that appears twice.
pub fn validate(text: &str, max_depth: usize) -> Result<Json<'_>, JsonError> {
    scan_object::<false>(text, max_depth, |_| true, |_, _| ())?;
    Ok(Json::new(text.trim_ascii()))
}

/// Like [`validate`], for the text of a [verbatim](JsonBuf::verbatim) value. That may be of any type,
/// and may have half of a surrogate pair, which reads as U+FFFD.
pub fn validate_value(text: &str, max_depth: usize) -> Result<Json<'_>, JsonError> {
    let scanner = Scanner::<false> { text, max_depth, float_ok: |_| true, allows_half_pairs: true };
    scanner.end(scanner.value(scanner.space(0), 0)?)?;
    Ok(Json::new(text.trim_ascii()))
}

impl JsonBuf {
    /// Checks `bytes` as [`validate`] does, and takes them over without a copy. Only the whitespace around
    /// the object is removed.
    pub fn from_object_bytes(bytes: Vec<u8>, max_depth: usize) -> Result<Self, JsonError> {
        let mut text = String::from_utf8(bytes)
            .map_err(|error| Problem::NotUtf8.at(error.utf8_error().valid_up_to()))?;
        validate(&text, max_depth)?;
        text.truncate(text.trim_ascii_end().len());
        text.drain(..text.len() - text.trim_ascii_start().len());
        Ok(Self::new(text))
    }
}

/// Like [`validate`], and shows `visit` the key and the value's place for each top-level member.
/// With `NORMAL`, the text must be in normal form and `float_ok` must accept each float.
#[inline]
pub(crate) fn scan_object<const NORMAL: bool>(
    text: &str,
    max_depth: usize,
    float_ok: fn(&str) -> bool,
    visit: impl FnMut(&[u8], Range<usize>),
) -> Result<(), Fault> {
    let scanner = Scanner::<NORMAL> { text, max_depth, float_ok, allows_half_pairs: false };
    let start = scanner.space(0);
    if scanner.byte(start) != Some(b'{') {
        return Err(Problem::NotObject.at(start));
    }
    scanner.end(scanner.object(start, 1, visit)?)
}

/// Each method takes the index at which its part begins, and returns the index after it.
struct Scanner<'a, const NORMAL: bool> {
    text: &'a str,
    max_depth: usize,
    float_ok: fn(&str) -> bool,
    allows_half_pairs: bool,
}

impl<const NORMAL: bool> Scanner<'_, NORMAL> {
    #[inline(always)]
    fn byte(&self, at: usize) -> Option<u8> {
        self.text.as_bytes().get(at).copied()
    }

    #[inline(always)]
    fn space(&self, at: usize) -> usize {
        if NORMAL { at } else { skip_space(self.text.as_bytes(), at) }
    }

    /// Checks that only whitespace is left.
    #[inline(always)]
    fn end(&self, at: usize) -> Result<(), Fault> {
        let end = self.space(at);
        if end < self.text.len() { Err(self.expected("the end of the text", end)) } else { Ok(()) }
    }

    #[cold]
    fn expected(&self, what: &'static str, at: usize) -> Fault {
        expected(what, self.text.as_bytes(), at)
    }

    #[inline(always)]
    fn value(&self, at: usize, depth: usize) -> Result<usize, Fault> {
        match self.byte(at) {
            Some(b'"') => Ok(self.string(at)?.end),
            Some(b'{' | b'[') => self.container(at, depth + 1),
            Some(b't' | b'f' | b'n') => number::literal(self.text.as_bytes(), at),
            _ => self.number(at),
        }
    }

    #[inline(always)]
    fn string(&self, at: usize) -> Result<string::Token, Fault> {
        let token = string::token(self.text.as_bytes(), at)?;
        if token.lone_surrogate && !self.allows_half_pairs {
            return Err(Problem::LoneSurrogate.at(at));
        }
        if NORMAL && token.abnormal { Err(Problem::NotCanonical.at(at)) } else { Ok(token) }
    }

    #[inline]
    fn number(&self, at: usize) -> Result<usize, Fault> {
        let (end, is_float) = number::token(self.text.as_bytes(), at, MAX_STORED_INTEGER_DIGITS)?;
        let number = &self.text[at..end];
        if is_float && number::overflows(number) {
            return Err(Problem::FloatOutOfRange.at(at));
        }
        let normal = !NORMAL || if is_float { (self.float_ok)(number) } else { number != "-0" };
        if normal { Ok(end) } else { Err(Problem::NotCanonical.at(at)) }
    }

    fn container(&self, start: usize, depth: usize) -> Result<usize, Fault> {
        if depth > self.max_depth {
            return Err(Problem::TooDeep(self.max_depth).at(start));
        }
        if self.byte(start) == Some(b'{') {
            return self.object(start, depth, |_, _| ());
        }
        let mut at = self.space(start + 1);
        if self.byte(at) == Some(b']') {
            return Ok(at + 1);
        }
        loop {
            at = self.space(self.value(at, depth)?);
            match self.byte(at) {
                Some(b',') => at = self.space(at + 1),
                Some(b']') => return Ok(at + 1),
                _ => return Err(self.expected("`,` or `]`", at)),
            }
        }
    }

    #[inline(always)]
    fn object(
        &self,
        start: usize,
        depth: usize,
        mut visit: impl FnMut(&[u8], Range<usize>),
    ) -> Result<usize, Fault> {
        let mut at = self.space(start + 1);
        if self.byte(at) == Some(b'}') {
            return Ok(at + 1);
        }
        let mut previous: Option<(&[u8], bool)> = None;
        loop {
            if self.byte(at) != Some(b'"') {
                return Err(self.expected("a key in double quotes", at));
            }
            let token = self.string(at)?;
            let key = &self.text.as_bytes()[at + 1..token.end - 1];
            if NORMAL
                && let Some((before, escaped)) = previous.replace((key, token.escaped))
                && string::compare(before, key, escaped | token.escaped).is_ge()
            {
                return Err(Problem::NotCanonical.at(at));
            }
            let colon = self.space(token.end);
            if self.byte(colon) != Some(b':') {
                return Err(self.expected("`:`", colon));
            }
            let value = self.space(colon + 1);
            let end = self.value(value, depth)?;
            if token.escaped {
                visit(string::decode(&self.text[at + 1..token.end - 1]).as_bytes(), value..end);
            } else {
                visit(key, value..end);
            }
            at = self.space(end);
            match self.byte(at) {
                Some(b',') => at = self.space(at + 1),
                Some(b'}') => return Ok(at + 1),
                _ => return Err(self.expected("`,` or `}`", at)),
            }
        }
    }
}
