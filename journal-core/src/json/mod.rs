//! JSON, worked on as text.
//!
//! A journal has to keep every value intact, and a parsed tree can't: it rounds long integers,
//! drops repeated keys without a word, and changes with the features that a program turns on in
//! `serde_json`. So events stay text from the caller to the disk and back.
//!
//! Text is in **normal form** when it has no whitespace, its keys are sorted by their UTF-8 bytes
//! at every depth, its strings use only the escapes that JSON requires (`\u00XX` in upper case
//! where there is no short one), and no integer is `-0`. Floats stay as they were written.
//!
//! Most programs need only [`Json`] and [`JsonBuf`]. The rest is for code that works on the text itself:
//!
//! | To | Use |
//! |---|---|
//! | Check text without copying it | [`utf8`], [`validate`] and [`validate_value`] |
//! | Bring text into normal form, by rules of your own | [`Normalizer`] |
//! | Go through a whole value in one pass | [`Cursor`] |
//! | Write a string, or find where one ends | [`quote`] and [`next_special`] |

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

pub use blocks::next_special;
pub use cursor::{Cursor, Part};
pub use error::{JsonError, MAX_INTEGER_DIGITS, Problem};
pub use normal::{Normal, Normalizer};
pub use scan::{utf8, validate, validate_value};
pub use string::quote;
pub use value::{Json, JsonBuf};

pub(crate) use normal::Member;
pub(crate) use scan::scan_object;
