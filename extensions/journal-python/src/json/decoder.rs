//! JSON text as Python objects.
//!
//! No JSON crate keeps long integers and lone surrogates as Python does, so this reads the text
//! itself. It never panics on bad text, but it is no validator: records are checked as they are read.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use journal_adapters::exact::{BYTES_TAG, DICT_TAG, FLOAT_TAG, TUPLE_TAG};
use journal_core::ErrorKind;
use journal_core::json::next_special;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString};

use super::dialect::{Dialect, MAX_DEPTH};
use crate::error::{Error, Result};

/// Strings up to this length, such as keys and type names, are made once and shared.
const MAX_SHARED_BYTES: usize = 16;
const SHARED_STRINGS: usize = 128;

/// Reads any number of texts that live for `'text`.
pub struct Decoder<'py, 'text> {
    py: Python<'py>,
    dialect: Dialect,
    /// What is still to be read.
    rest: &'text str,
    /// The last string that had each hash.
    shared: [Option<(&'text str, Bound<'py, PyAny>)>; SHARED_STRINGS],
    /// A string that has escapes, as UTF-8 in which a surrogate is spelled like any character.
    unescaped: Vec<u8>,
}

fn not_json() -> Error {
    Error::new(ErrorKind::Corrupt, "damaged", "a stored value is not the JSON that was written")
}

impl<'py, 'text> Decoder<'py, 'text> {
    pub fn new(py: Python<'py>, dialect: Dialect) -> Self {
        let shared = [const { None }; SHARED_STRINGS];
        Self { py, dialect, rest: "", shared, unescaped: Vec::new() }
    }

    /// The value that `text` spells. Text that is not one JSON value is `damaged`.
    pub fn run(&mut self, text: &'text str) -> Result<Bound<'py, PyAny>> {
        self.rest = text;
        let value = self.value(0)?;
        if self.rest.trim_ascii_start().is_empty() { Ok(value) } else { Err(not_json()) }
    }

    /// Passes over `token` if that comes next.
    #[inline]
    fn takes(&mut self, token: &str) -> bool {
        let rest = self.rest.trim_ascii_start().strip_prefix(token);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    #[inline]
    fn require(&mut self, token: &str) -> Result<()> {
        if self.takes(token) { Ok(()) } else { Err(not_json()) }
    }

    fn value(&mut self, depth: usize) -> Result<Bound<'py, PyAny>> {
        // A tag adds a level of its own to each one of the value.
        if depth > 2 * MAX_DEPTH + 2 {
            Err(not_json())
        } else if self.takes("\"") {
            self.string()
        } else if self.takes("{") {
            self.object(depth)
        } else if self.takes("[") {
            self.array(depth)
        } else if self.takes("null") {
            Ok(self.py.None().into_bound(self.py))
        } else if self.takes("true") {
            Ok(PyBool::new(self.py, true).to_owned().into_any())
        } else if self.takes("false") {
            Ok(PyBool::new(self.py, false).to_owned().into_any())
        } else {
            self.number()
        }
    }

    fn array(&mut self, depth: usize) -> Result<Bound<'py, PyAny>> {
        let list = PyList::empty(self.py);
        while !self.takes("]") {
            if !list.is_empty() {
                self.require(",")?;
            }
            list.append(self.value(depth + 1)?)?;
        }
        Ok(list.into_any())
    }

    fn object(&mut self, depth: usize) -> Result<Bound<'py, PyAny>> {
        let dict = PyDict::new(self.py);
        let may_be_tagged = self.dialect == Dialect::Exact && self.rest.starts_with("\"$");
        let mut is_first = true;
        while !self.takes("}") {
            if !std::mem::take(&mut is_first) {
                self.require(",")?;
            }
            self.require("\"")?;
            let key = self.string()?;
            self.require(":")?;
            dict.set_item(key, self.value(depth + 1)?)?;
        }
        if may_be_tagged
            && dict.len() == 1
            && let Some((tag, inside)) = dict.iter().next()
            && let Some(value) = tag.extract().ok().and_then(|tag| untag(tag, &inside))
        {
            return Ok(value);
        }
        Ok(dict.into_any())
    }

    fn number(&mut self) -> Result<Bound<'py, PyAny>> {
        let text = self.rest.trim_ascii_start();
        // The letters are those of an exponent, or of Python's `NaN` and `Infinity`.
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let (number, rest) = text.split_at(text.bytes().take_while(is_part).count());
        self.rest = rest;
        if let Ok(small) = number.parse::<i64>() {
            Ok(PyInt::new(self.py, small).into_any())
        } else if number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') {
            self.py.get_type::<PyInt>().call1((number,)).map_err(|_| not_json())
        } else {
            Ok(PyFloat::new(self.py, number.parse().map_err(|_| not_json())?).into_any())
        }
    }

    /// Reads a string from after its opening quote.
    fn string(&mut self) -> Result<Bound<'py, PyAny>> {
        let end = next_special(self.rest.as_bytes(), 0);
        let (plain, rest) = self.rest.split_at(end);
        if let Some(rest) = rest.strip_prefix('"') {
            self.rest = rest;
            return Ok(self.plain_string(plain));
        }
        self.unescape().ok_or_else(not_json)?;
        let text = PyString::from_bytes(self.py, &self.unescaped).or_else(|_| {
            let bytes = PyBytes::new(self.py, &self.unescaped);
            PyString::from_encoded_object(&bytes, Some(c"utf-8"), Some(c"surrogatepass"))
        });
        Ok(text?.into_any())
    }

    fn plain_string(&mut self, text: &'text str) -> Bound<'py, PyAny> {
        let make = || PyString::new(self.py, text).into_any();
        if text.len() > MAX_SHARED_BYTES {
            return make();
        }
        let hash =
            text.bytes().fold(0_usize, |hash, byte| hash.wrapping_mul(31) ^ usize::from(byte));
        match &mut self.shared[hash % SHARED_STRINGS] {
            Some((known, string)) if *known == text => string.clone(),
            slot => slot.insert((text, make())).1.clone(),
        }
    }

    /// Reads the rest of a string into `unescaped`.
    fn unescape(&mut self) -> Option<()> {
        let (bytes, out) = (self.rest.as_bytes(), &mut self.unescaped);
        out.clear();
        let mut at = 0;
        loop {
            let end = next_special(bytes, at);
            out.extend_from_slice(bytes.get(at..end)?);
            at = end + 2;
            match bytes.get(end..)? {
                [b'\\', b'n', ..] => out.push(b'\n'),
                [b'\\', literal @ (b'"' | b'\\' | b'/'), ..] => out.push(*literal),
                [b'\\', b't', ..] => out.push(b'\t'),
                [b'\\', b'r', ..] => out.push(b'\r'),
                [b'\\', b'b', ..] => out.push(0x08),
                [b'\\', b'f', ..] => out.push(0x0c),
                [b'"', ..] => {
                    self.rest = self.rest.get(end + 1..)?;
                    return Some(());
                }
                escape => at = end + unicode_escape(escape, self.dialect, out)?,
            }
        }
    }
}

/// Appends what the `\uXXXX` at the start of `text` stands for, and returns how many bytes it took.
fn unicode_escape(text: &[u8], dialect: Dialect, out: &mut Vec<u8>) -> Option<usize> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u32::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (code, len) = match (unit(0)?, unit(6), dialect) {
        // The exact dialect never escapes a whole character, so there two halves stay two.
        (high @ 0xD800..0xDC00, Some(low @ 0xDC00..0xE000), Dialect::Plain) => {
            (0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00), 12)
        }
        (code, ..) => (code, 6),
    };
    match char::from_u32(code) {
        Some(character) => out.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        None => out.extend([
            0xE0 | (code >> 12) as u8,
            0x80 | (code >> 6 & 0x3F) as u8,
            0x80 | (code & 0x3F) as u8,
        ]),
    }
    Some(len)
}

/// The value that a tagged object stands for. It is `None` for any other object, and for one that a
/// redaction has changed beyond reading, which then stays a dict.
fn untag<'py>(tag: &str, inside: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
    let py = inside.py();
    let text = || inside.extract::<&str>().ok();
    Some(match tag {
        FLOAT_TAG => PyFloat::new(py, text()?.parse().ok()?).into_any(),
        BYTES_TAG => PyBytes::new(py, &BASE64_STANDARD.decode(text()?).ok()?).into_any(),
        TUPLE_TAG => inside.cast::<PyList>().ok()?.to_tuple().into_any(),
        DICT_TAG => PyDict::from_sequence(inside).ok()?.into_any(),
        _ => return None,
    })
}
