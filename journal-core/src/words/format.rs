//! What a format implements.

use super::role::Role;
use crate::{Json, JsonBuf, Line};

/// A format's words. Each string is a list of the words that have that role, with spaces between them.
pub type Lists = Vec<(Role, &'static str)>;

/// What a redaction must know of one stored format.
///
/// A value serves one session. It is shown that session's `meta.json` and then each of its records,
/// before it is asked anything but its lists.
#[allow(unused_variables)]
pub trait Words {
    /// The format's words, by their roles.
    fn lists(&self) -> Lists;

    /// Takes note of the session's `meta.json`.
    fn learn_meta(&mut self, meta: Json<'_>) {}

    /// Takes note of one of the session's records.
    fn learn_record(&mut self, record: &Line<&str>) {}

    /// The parts of the user's id for the session, if the format makes its name or title from one.
    fn user_id(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether the format may have made the session name `name` from the [user's id](Self::user_id).
    /// If the id has a match, such a name and the hashes in it count as matches too.
    fn may_be_named_after_user_id(&self, name: &str) -> bool {
        false
    }

    /// Whether `word` is the format's own, wherever a verbatim value or a blob has it as a whole key or
    /// string.
    fn owns_in_value(&self, word: &str) -> bool {
        false
    }

    /// Whether the format has encrypted `text`, under a key that may hold other things too.
    fn is_ciphertext(&self, key: &str, text: &str) -> bool {
        false
    }

    /// Whether the format needs this text, which is under a [`Role::SectionKey`] and has a match.
    fn owns_in_section(&self, text: &SectionText<'_>) -> bool {
        false
    }

    /// What replaces this text in a section, if a string with a mark in it could not be loaded. `number`
    /// gives a number that is the same for equal texts, and for no others.
    fn stand_in(&self, text: &SectionText<'_>, number: &mut dyn FnMut() -> u64) -> Option<JsonBuf> {
        None
    }

    /// The names that the user chose, and that the format keeps even if they match.
    fn user_names(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Whether this snapshot of the fold `fold` has only the start of some longer text.
    fn has_cut_text(&self, fold: &str, snapshot: Json<'_>) -> bool {
        false
    }
}

impl Words for Lists {
    fn lists(&self) -> Lists {
        self.clone()
    }
}

/// A key, string or number in a format's [section](Role::SectionKey) of a record.
#[derive(Debug)]
pub struct SectionText<'a> {
    /// The keys on the way to it, starting with the section's own. A key's list ends in itself.
    pub keys: &'a [&'a str],
    /// The nearest object around it. Use it only to look at its members.
    pub object: Json<'a>,
    /// The text, as it is stored.
    pub json: Json<'a>,
    /// Whether it is a key.
    pub is_key: bool,
}

/// Whether `text` has the shape of something that was encrypted or signed. A general pattern matches in
/// such a text by chance, and a change would get the next request to the model refused.
pub fn may_be_ciphertext(text: &str) -> bool {
    /// Longer than a key or a hash that someone might call a signature.
    const MIN_BYTES: usize = 140;
    text.len() >= MIN_BYTES && is_base64(text)
}

/// Whether `text` has only the characters of base64, in either alphabet.
pub fn is_base64(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/-_=".contains(&byte))
}
