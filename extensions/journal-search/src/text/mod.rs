//! What a record's texts are, and finding things in them. Search and redaction both stand on this.
//!
//! [`visit`] gives each key, string and number of a record as a [`Text`].
//!
//! The same words can be stored in many ways: with colour codes among them, with an accent as a
//! character of its own, percent-encoded, or as JSON inside a string. [`find`] looks through those
//! [`Spellings`], passes over pictures, and says where each match lies in the stored text.

mod accents;
mod escapes;
mod pictures;
mod spellings;
mod terminal;
mod visit;

pub use escapes::json_escapes;
pub use spellings::{Find, Spellings, find, merge, without_terminal_codes};
pub use visit::{Source, Step, Text, TextKind, Visitor, parse, visit};

pub(crate) use accents::{composed, composing_can_give, first_uncomposed};
pub(crate) use terminal::first_one_character_introducer;
