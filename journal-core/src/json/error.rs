//! What can be wrong with JSON text.

use std::fmt;

/// The most digits in an integer.
pub const MAX_INTEGER_DIGITS: usize = 1000;

/// The kind of fault in a [`JsonError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// The bytes are not UTF-8.
    #[error("not UTF-8")]
    NotUtf8,
    /// The text is not JSON.
    #[error("not JSON: expected {0}")]
    Expected(&'static str),
    /// The text has something that other languages allow and JSON doesn't.
    #[error("not JSON: it has {0}")]
    Foreign(&'static str),
    /// The text stops inside a value.
    #[error("not JSON: the text ends inside a value")]
    Unfinished,
    /// The text is some other JSON value.
    #[error("not a JSON object")]
    NotObject,
    /// One object has a key twice, so readers would disagree on its value.
    #[error("a key appears twice in one object")]
    DuplicateKey,
    /// Half of a UTF-16 surrogate pair is escaped on its own.
    #[error("a lone surrogate escape")]
    LoneSurrogate,
    /// Objects and arrays nest deeper than this limit.
    #[error("nested deeper than {0} levels")]
    TooDeep(usize),
    /// An integer has too many digits.
    #[error("an integer of more than {MAX_INTEGER_DIGITS} digits")]
    IntegerTooLong,
    /// A float overflows a double, or is not zero but would become it.
    #[error("a float outside the range of a double")]
    FloatOutOfRange,
    /// A chain stores floats as doubles, and this one has digits that a double would change.
    #[error("a float with more digits than a double keeps")]
    FloatTooPrecise,
    /// The value is fine, but the text is not its one canonical spelling.
    #[error("not in canonical form")]
    NotCanonical,
}

impl Problem {
    pub(crate) fn at(self, index: usize) -> Fault {
        Fault { problem: self, index }
    }
}

/// A problem and its byte index: small, so that the scanners can return it cheaply.
#[derive(Clone, Copy)]
pub(crate) struct Fault {
    pub problem: Problem,
    pub index: usize,
}

/// A fault in JSON text, and where it is. It never holds a value from the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct JsonError {
    /// What is wrong.
    pub problem: Problem,
    /// The byte at which it is wrong, counting from 1.
    pub position: usize,
    /// For a fault in a number, the path to it, such as `payload.scores[2]`.
    pub field: Option<String>,
}

impl From<Fault> for JsonError {
    fn from(fault: Fault) -> Self {
        Self { problem: fault.problem, position: fault.index + 1, field: None }
    }
}

impl fmt::Display for JsonError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.field {
            Some(field) => write!(f, "{} in the field `{field}`", self.problem),
            None => write!(f, "{} (at byte {})", self.problem, self.position),
        }
    }
}

/// The fault for finding something other than `what` at `index`.
#[cold]
pub(crate) fn expected(what: &'static str, bytes: &[u8], index: usize) -> Fault {
    let (before, rest) = bytes.split_at(index.min(bytes.len()));
    match rest {
        [] => Problem::Unfinished,
        _ if rest.starts_with(b"NaN") || rest.starts_with(b"Infinity") => {
            Problem::Foreign("NaN or Infinity")
        }
        [b'/', b'/' | b'*', ..] | [b'#', ..] => Problem::Foreign("a comment"),
        [b'`', b'`', b'`', ..] => Problem::Foreign("a Markdown fence"),
        [b'\'', ..] => Problem::Foreign("single quotes"),
        [b'}' | b']', ..] if before.trim_ascii_end().ends_with(b",") => {
            Problem::Foreign("a trailing comma")
        }
        _ => Problem::Expected(what),
    }
    .at(index)
}
