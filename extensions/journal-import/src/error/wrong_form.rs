//! Recognising a file that holds JSON, but not as JSON Lines.

use journal_core::json::{JsonError, Problem};

/// A way in which a whole file is not UTF-8 with one JSON object on each line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WrongForm {
    /// It was saved as UTF-16.
    #[error("the input is UTF-16")]
    Utf16,
    /// Its values are spread over several lines.
    #[error(
        "the line ends inside a value, as in pretty-printed JSON, but each line must be one whole \
         object"
    )]
    PrettyPrinted,
    /// It is one array of objects.
    #[error("the input is one JSON array, but each line must be one object")]
    OneArray,
    /// A line is an array.
    #[error("the line is a JSON array, not a JSON object")]
    ArrayLine,
    /// Its lines end in CR, as on old Macs.
    #[error("the lines end in CR alone")]
    CarriageReturns,
}

impl WrongForm {
    /// The file's wrong form, if that is why one of its lines has `error`.
    pub fn of_line(line: &[u8], error: &JsonError) -> Option<Self> {
        if Self::is_utf16(line) {
            return Some(Self::Utf16);
        }
        let text = line.trim_ascii_start();
        let before = line.get(..error.position.saturating_sub(1)).unwrap_or_default();
        let follows_cr = before.ends_with(b"\r") && before.trim_ascii_end().ends_with(b"}");
        match (error.problem, text.first(), text.last()) {
            (Problem::Unfinished, _, Some(b'{' | b'[' | b',')) => Some(Self::PrettyPrinted),
            (Problem::NotObject, Some(b'['), _) => Some(Self::ArrayLine),
            (Problem::Expected(_), ..) if follows_cr => Some(Self::CarriageReturns),
            _ => None,
        }
    }

    /// Whether `bytes`, which are not JSON, start as JSON does in UTF-16.
    pub fn is_utf16(bytes: &[u8]) -> bool {
        matches!(
            bytes,
            [0xFF, 0xFE, ..]
                | [0xFE, 0xFF, ..]
                | [0, 1..=0x7F, 0, ..]
                | [1..=0x7F, 0, _, 0, ..]
                | [b'{', 0]
        )
    }
}
