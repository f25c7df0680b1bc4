//! `meta.json`: what a session is, written once by its first opener.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use journal_core::{Json, JsonBuf};

use crate::session_dir::{MAX_SIDECAR_BYTES, META, SessionDir};
use crate::{Access, Error, Options, Result};

/// The contents of `meta.json`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meta(JsonBuf);

impl Meta {
    /// Takes a JSON object for a `meta.json`.
    pub fn from_json(json: Json<'_>) -> Option<Self> {
        json.is_object().then(|| Self(json.into()))
    }

    pub(crate) fn read(session: &SessionDir) -> Result<Option<Self>> {
        Ok(session.sidecar(META)?.map(Self))
    }

    pub(crate) fn new(options: &Options, chained: bool) -> Result<Self> {
        let now = humantime::format_rfc3339_micros(SystemTime::now().max(UNIX_EPOCH));
        let mut keys =
            BTreeMap::from(["cwd", "git_branch", "title"].map(|key| (key, None::<&str>.into())));
        keys.insert("created_at", now.to_string().into());
        keys.insert("schema_version", options.schema_version.clone());
        keys.extend(options.meta.iter().map(|(key, value)| (key.as_str(), value.clone())));
        for (key, set) in [("chain", chained), ("shared", options.access == Access::Shared)] {
            if set {
                keys.insert(key, true.into())
            } else {
                keys.remove(key)
            };
        }
        let json = JsonBuf::parse(JsonBuf::object(keys).text()).ok();
        json.filter(|json| json.text().len() <= MAX_SIDECAR_BYTES).map(Self).ok_or(Error::InvalidOption(
            "the title and the other keys of meta.json must be JSON that a record could hold, and \
             fit in 1 MiB",
        ))
    }

    /// The whole object, with any keys that this version doesn't know.
    pub fn json(&self) -> Json<'_> {
        self.0.as_json()
    }

    fn text(&self, key: &str) -> Option<Cow<'_, str>> {
        self.json().get(key)?.as_str()
    }

    fn flag(&self, key: &str) -> bool {
        self.json().get(key).and_then(Json::as_bool) == Some(true)
    }

    /// When the session was created.
    pub fn created_at(&self) -> Option<SystemTime> {
        humantime::parse_rfc3339(&self.text("created_at")?).ok()
    }

    /// The session's title.
    pub fn title(&self) -> Option<Cow<'_, str>> {
        self.text("title")
    }

    /// The directory in which the agent worked.
    pub fn cwd(&self) -> Option<Cow<'_, str>> {
        self.text("cwd")
    }

    /// The git branch on which the agent worked.
    pub fn git_branch(&self) -> Option<Cow<'_, str>> {
        self.text("git_branch")
    }

    /// The schema version with which the session was created.
    pub fn schema_version(&self) -> Option<Cow<'_, str>> {
        self.text("schema_version")
    }

    /// Whether the journal is hash-chained.
    pub fn chained(&self) -> bool {
        self.flag("chain")
    }

    /// Whether the session was created with [`Access::Shared`].
    pub fn shared(&self) -> bool {
        self.flag("shared")
    }
}
