//! What search, import and redaction share. It is not public API.
//!
//! The same words can be stored in many ways: with colour codes among them, with an accent as a
//! character of its own, percent-encoded, or as JSON inside a string. [`find`] looks through those
//! [`Spellings`], passes over pictures, and says where each match lies in the stored text.

mod accents;
mod escapes;
mod pictures;
mod spellings;
mod terminal;

pub use accents::{composed, composing_can_give, first_uncomposed};
pub use escapes::json_escapes;
pub use pictures::{is_picture, is_picture_member};
pub use spellings::{Find, Spellings, find, merge, without_terminal_codes};
pub use terminal::first_one_character_introducer;

use crate::Line;

/// The type of the meta records in which an import keeps each line of its transcript.
pub const SOURCE_LINE: &str = "source_line";

/// Whether `record` holds a line of an imported transcript.
pub fn is_source_line(record: &Line<impl AsRef<str>>) -> bool {
    record.event_type().is_some_and(|name| name == SOURCE_LINE)
        && record.family().is_some_and(|family| family == "meta")
}
