//! What a redaction must know of the adapters' sessions.

use journal_core::words::{Lists, Role, SectionText, Words};
use journal_core::{Json, JsonBuf, Line, Record};

use crate::framework::Framework;
use crate::id::HASH_SEPARATOR;
use crate::{exact, langgraph, openai};

/// The words of all three adapters, which a redaction leaves alone. The value serves one session.
///
/// The Claude Agent SDK's entries are the lines of an import, whose words `journal-transcript` has.
pub fn words() -> impl Words {
    AdapterWords::default()
}

/// Whether a framework has encrypted what this record holds, so that nobody without its key can search that.
pub fn is_encrypted(record: &Record) -> bool {
    langgraph::is_sealed(record) || openai::words::holds_encrypted_item(record)
}

#[derive(Default)]
struct AdapterWords {
    /// The framework that the session was made for.
    framework: Option<Framework>,
    /// The user's id for the session. It is one string, but for Claude, whose key has several.
    user_id: Vec<String>,
    links: langgraph::words::Links,
}

impl Words for AdapterWords {
    fn lists(&self) -> Lists {
        let meta_keys = Framework::ALL.map(|framework| (Role::MetaKey, framework.name()));
        [meta_keys.into(), langgraph::words::lists(), openai::words::lists()].concat()
    }

    fn learn_meta(&mut self, meta: Json<'_>) {
        let key_of = |it: Framework| Some((it, meta.get(it.name())?.unwrap_verbatim()?));
        let Some((framework, key)) = Framework::ALL.into_iter().find_map(key_of) else { return };
        let parts = key.as_json().members().map(|(_, part)| part).chain([key.as_json()]);
        self.user_id = parts.filter_map(|part| Some(part.as_str()?.into_owned())).collect();
        self.framework = Some(framework);
    }

    fn learn_record(&mut self, record: &Line<&str>) {
        self.links.learn_from(record);
    }

    fn user_id(&self) -> Vec<String> {
        self.user_id.clone()
    }

    /// A name shows the id as it is, or else as far as it can and then a hash.
    fn may_be_named_after_user_id(&self, name: &str) -> bool {
        let shown = self.framework.and_then(|framework| name.strip_prefix(&framework.prefix()));
        shown.is_some_and(|shown| shown.contains(HASH_SEPARATOR) || self.user_id == [shown])
    }

    fn owns_in_value(&self, word: &str) -> bool {
        self.framework == Some(Framework::OpenAi)
            && (exact::TAGS.contains(&word) || openai::words::is_item_word(word))
    }

    fn is_ciphertext(&self, key: &str, text: &str) -> bool {
        openai::words::is_encrypted_item(key, text)
    }

    fn owns_in_section(&self, text: &SectionText<'_>) -> bool {
        langgraph::words::is_needed(text, &self.links)
    }

    fn stand_in(&self, text: &SectionText<'_>, number: &mut dyn FnMut() -> u64) -> Option<JsonBuf> {
        langgraph::words::other_uuid(text, number)
    }

    fn user_names(&self) -> Vec<&str> {
        self.links.user_names()
    }
}
