//! JSON values that stay text until they are asked for something.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::Value;
use serde_json::value::RawValue;

use super::number::skip_space;
use super::string;

/// A borrowed JSON value, known to be well formed. It serializes as its own text, so integers of
/// any length survive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    #[inline]
    pub(crate) fn new(text: &'a str) -> Self {
        Self(text)
    }

    /// The value's JSON text.
    #[inline]
    pub fn text(self) -> &'a str {
        self.0
    }

    /// Whether it is `null`.
    #[inline]
    pub fn is_null(self) -> bool {
        self.0 == "null"
    }

    /// Whether it is an object.
    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    /// Whether it is an array.
    pub fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    /// Whether it is an integer, of any size.
    pub fn is_integer(self) -> bool {
        self.0.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
    }

    /// The decoded text, if it is a string.
    #[inline]
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        Some(string::decode(self.0.strip_prefix('"')?.strip_suffix('"')?))
    }

    /// The decoded text of a string, or the JSON text of anything else.
    pub fn to_text(self) -> Cow<'a, str> {
        self.as_str().unwrap_or(Cow::Borrowed(self.0))
    }

    /// The number, if it is an integer that fits.
    #[inline]
    pub fn as_u64(self) -> Option<u64> {
        self.0.parse().ok()
    }

    /// The number, if it is an integer that fits.
    pub fn as_i64(self) -> Option<i64> {
        self.0.parse().ok()
    }

    /// The nearest double, if it is a number in their range.
    pub fn as_f64(self) -> Option<f64> {
        self.0.parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// The value, if it is `true` or `false`.
    pub fn as_bool(self) -> Option<bool> {
        self.0.parse().ok()
    }

    /// An object's member, unless it is absent or `null`.
    pub fn get(self, key: &str) -> Option<Self> {
        let [value] = self.pick([key]);
        value
    }

    /// Like [`get`](Self::get) for several keys, in one pass.
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Option<Self>; N] {
        let mut found = [None; N];
        for (key, value) in self.members() {
            if let Some(index) = keys.iter().position(|wanted| *wanted == key) {
                found[index].get_or_insert(value);
                if found.iter().all(Option::is_some) {
                    break;
                }
            }
        }
        found.map(|value| value.filter(|value| !value.is_null()))
    }

    /// An object's keys and values, in stored order. Other values have none.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        let bytes = self.0.as_bytes();
        let mut at = if self.is_object() { 1 } else { bytes.len() };
        std::iter::from_fn(move || {
            let quote = Some(skip_space(bytes, at)).filter(|&at| bytes.get(at) == Some(&b'"'))?;
            let token = string::token(bytes, quote).ok()?;
            let key = self.0.get(quote + 1..token.end - 1)?;
            let start = skip_space(bytes, skip_space(bytes, token.end) + 1);
            let end = match bytes.get(start)? {
                b'"' => string::token(bytes, start).ok()?.end,
                _ => value_end(bytes, start)?,
            };
            at = skip_space(bytes, end) + 1;
            let key = if token.escaped { string::decode(key) } else { Cow::Borrowed(key) };
            Some((key, Self(self.0.get(start..end)?)))
        })
    }

    /// Deserializes the value.
    pub fn parse<T: Deserialize<'a>>(self) -> serde_json::Result<T> {
        serde_json::from_str(self.0)
    }

    /// An array's elements. Other values have none.
    pub fn elements(self) -> impl Iterator<Item = Self> {
        let bytes = self.0.as_bytes();
        let mut at = if self.is_array() { 1 } else { bytes.len() };
        std::iter::from_fn(move || {
            let start = skip_space(bytes, at);
            let end = value_end(bytes, start).filter(|&end| end > start)?;
            at = skip_space(bytes, end) + 1;
            self.0.get(start..end).map(Self)
        })
    }
}

/// The end of the well-formed value that begins at `at`.
pub(super) fn value_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    let mut depth = 0_usize;
    loop {
        match bytes.get(at)? {
            b'"' => at = string::token(bytes, at).ok()?.end,
            b':' | b',' | b'}' | b']' | b' ' | b'\t' | b'\r' | b'\n' if depth == 0 => {
                return Some(at);
            }
            byte => {
                depth += usize::from(matches!(byte, b'{' | b'['));
                depth -= usize::from(matches!(byte, b'}' | b']'));
                at += 1;
            }
        }
    }
}

impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl fmt::Debug for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.parse::<&RawValue>().map_err(ser::Error::custom)?.serialize(serializer)
    }
}

/// An owned [`Json`]. Two are equal when their texts are.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JsonBuf(String);

impl JsonBuf {
    pub(crate) fn new(text: String) -> Self {
        Self(text)
    }

    /// An object with these members, in this order.
    pub fn object<K: AsRef<str>, V: Into<Self>>(members: impl IntoIterator<Item = (K, V)>) -> Self {
        let mut text = String::with_capacity(128);
        text.push('{');
        for (key, value) in members {
            if text.len() > 1 {
                text.push(',');
            }
            string::quote(key.as_ref(), &mut text);
            text.push(':');
            let Self(value) = value.into();
            // With room for what follows, a large value is not copied a second time.
            text.reserve(value.len() + value.len().min(256) + 1);
            text.push_str(&value);
        }
        Self(text + "}")
    }

    /// Borrows the value.
    #[inline]
    pub fn as_json(&self) -> Json<'_> {
        Json(&self.0)
    }

    /// The value's JSON text.
    #[inline]
    pub fn text(&self) -> &str {
        &self.0
    }

    /// Gives up the value's JSON text.
    pub fn into_text(self) -> String {
        self.0
    }
}

impl From<Json<'_>> for JsonBuf {
    fn from(json: Json<'_>) -> Self {
        Self(json.0.to_owned())
    }
}

/// A JSON string with this text. To read JSON text, use [`JsonBuf::parse`].
impl From<&str> for JsonBuf {
    fn from(text: &str) -> Self {
        let mut quoted = String::new();
        string::quote(text, &mut quoted);
        Self(quoted)
    }
}

impl From<String> for JsonBuf {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl<T: Into<Self>> From<Option<T>> for JsonBuf {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(|| Self("null".to_owned()), Into::into)
    }
}

impl<T: Into<Self>> FromIterator<T> for JsonBuf {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        let elements: Vec<String> = elements.into_iter().map(|element| element.into().0).collect();
        Self(format!("[{}]", elements.join(",")))
    }
}

macro_rules! from_display {
    ($($source:ty),*) => {$(
        impl From<$source> for JsonBuf {
            fn from(value: $source) -> Self {
                Self(value.to_string())
            }
        }
    )*};
}
from_display!(
    bool,
    i32,
    i64,
    u32,
    u64,
    usize,
    crate::Offset,
    serde_json::Value,
    &serde_json::Value
);

impl fmt::Display for JsonBuf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for JsonBuf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Serialize for JsonBuf {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.as_json().serialize(serializer)
    }
}

/// The text comes back exactly, except under `#[serde(flatten)]` or in an internally tagged or untagged
/// enum. There serde has parsed the value already, so its keys are sorted and its floats are respelled, and
/// a number that may have been rounded is refused. A [verbatim](JsonBuf::verbatim) value is exact anywhere.
impl<'de> Deserialize<'de> for JsonBuf {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // This name asks serde_json for the value's text, as it does for a `RawValue`.
        deserializer.deserialize_newtype_struct("$serde_json::private::RawValue", TextVisitor)
    }
}

struct TextVisitor;

impl<'de> de::Visitor<'de> for TextVisitor {
    type Value = JsonBuf;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    /// serde_json gives the text as the only value of a map.
    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<JsonBuf, A::Error> {
        let (de::IgnoredAny, text) =
            map.next_entry()?.ok_or_else(|| de::Error::invalid_length(0, &self))?;
        Ok(JsonBuf(text))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, parsed: D) -> Result<JsonBuf, D::Error> {
        let value = Value::deserialize(parsed)?;
        match may_be_rounded(&value) {
            true => Err(de::Error::invalid_value(
                de::Unexpected::Other("number"),
                &"a number that fits in 64 bits",
            )),
            false => Ok(value.into()),
        }
    }
}

/// An integer that doesn't fit in 64 bits is parsed as a float.
fn may_be_rounded(value: &Value) -> bool {
    match value {
        Value::Number(number) => {
            number.is_f64() && number.as_f64().is_some_and(|it| it.abs() >= 2f64.powi(63))
        }
        Value::Array(elements) => elements.iter().any(may_be_rounded),
        Value::Object(members) => members.values().any(may_be_rounded),
        _ => false,
    }
}
