//! The names in the records of an OpenAI session.

use crate::framework::Framework;

/// The payload's field for all of an item that no other field has.
pub const KEY: &str = Framework::OpenAi.name();
