//! JSON, worked on as text.
//!
//! A journal has to keep every value intact, and a parsed tree can't: it rounds long integers,
//! drops repeated keys without a word, and changes with the features that a program turns on in
//! `serde_json`. So events stay text from the caller to the disk and back.
//!
//! Text is in **normal form** when it has no whitespace, its keys are sorted by their UTF-8 bytes
//! at every depth, its strings use only the escapes that JSON requires (`\u00XX` in upper case
//! where there is no short one), and no integer is `-0`. Floats stay as they were written.

mod blocks;
mod cursor;
mod error;
mod normal;
mod number;
mod plain_text;
mod scan;
mod string;
mod value;
mod verbatim;

pub use error::{JsonError, MAX_INTEGER_DIGITS, Problem};
pub use value::{Json, JsonBuf};

// For the other `journal-*` crates. These are not public API.
#[doc(hidden)]
pub use {
    blocks::next_special,
    cursor::{Cursor, Part},
    normal::{Normal, Normalizer},
    scan::{utf8, validate},
    string::quote,
};

pub(crate) use normal::Member;
pub(crate) use scan::scan_object;
