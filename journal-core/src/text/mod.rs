//! Other spellings of stored text, which search and redaction look through. Not public API.

mod escapes;

pub use escapes::{Escapes, Unescaped};
