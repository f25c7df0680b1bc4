//! A framework's id, which may be any text at all, and the name of its session.

use journal_core::{Digest, Json, JsonBuf};
use journal_fs::Options;
use sha2::{Digest as _, Sha256};

use crate::error::{Error, Result};
use crate::exact;
use crate::framework::Framework;

/// What comes between the part of an id that a session's name shows and the id's hash.
pub(crate) const HASH_SEPARATOR: &str = "--";
/// The most characters of an id that a name shows.
const MAX_SHOWN: usize = 48;
/// These are 128 bits, so that nobody can find an id that has another id's name.
const HASH_DIGITS: usize = 32;
const MAX_TITLE_CHARS: usize = 200;

/// What a framework's user calls a thread, a session or a project. It may have lone surrogates.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(JsonBuf);

impl Id {
    /// The id with this text.
    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    /// The id that a string in [exact JSON](crate::exact) spells. It fails for any other text.
    pub fn from_json(json: &str) -> Result<Self> {
        let id = exact::parse(json).and_then(|json| Self::of(json.as_json()));
        id.ok_or(Error::InvalidValue("an id must be a string"))
    }

    pub(crate) fn of(json: Json<'_>) -> Option<Self> {
        json.as_str().map(|_| Self(json.into()))
    }

    /// The id as a string in [exact JSON](crate::exact).
    pub fn json(&self) -> Json<'_> {
        self.0.as_json()
    }

    /// The name of this id's session in LangGraph or the OpenAI Agents SDK.
    pub(crate) fn session_name(&self, framework: Framework) -> String {
        self.name_after(&framework.prefix(), None)
    }

    /// `prefix`, and then the id if that is safe as it is. Any other id is shown as far as it can be, and
    /// followed by its hash. So is every id that has a `scope`, which goes into the hash too.
    ///
    /// No two ids share a name, even on a file system that ignores case. What is added to `prefix` has
    /// no dot, so a dot can join a subagent's name to its parent's.
    pub(crate) fn name_after(&self, prefix: &str, scope: Option<&Self>) -> String {
        // Stored names show a lone surrogate as three characters, one for each of its bytes.
        let text = exact::lossy_text(self.json(), "???");
        let is_safe =
            |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || "_-".contains(it);
        let is_plain = (1..=MAX_SHOWN).contains(&text.len()) && text.chars().all(is_safe);
        if is_plain && !text.contains(HASH_SEPARATOR) && scope.is_none() {
            return format!("{prefix}{text}");
        }
        let mut hasher = Sha256::new();
        for part in scope.into_iter().chain([self]) {
            hasher.update(part.json().text());
        }
        let hash = Digest::from_bytes(hasher.finalize().into());
        let shown = text.chars().take(MAX_SHOWN).map(|it| it.to_ascii_lowercase());
        let shown: String = shown.map(|it| if is_safe(it) { it } else { '_' }).collect();
        format!("{prefix}{shown}{HASH_SEPARATOR}{}", &hash.as_str()[..HASH_DIGITS])
    }

    /// The options that create this id's session, with the id as its title.
    pub(crate) fn options(&self, framework: Framework) -> Options {
        let title: String =
            exact::lossy_text(self.json(), "?").chars().take(MAX_TITLE_CHARS).collect();
        framework.options(self.json().text()).title(&title)
    }
}
