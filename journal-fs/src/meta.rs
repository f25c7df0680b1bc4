//! `meta.json`: what a session is, as its first opener wrote it or a later writer changed it.

use std::borrow::Cow;
use std::time::SystemTime;

use journal_core::json::validate;
use journal_core::{Json, JsonBuf, MAX_RECORD_DEPTH, SessionId};

use crate::error::{Error, Result};
use crate::lineage::{Parent, Relation};
use crate::replacement::{FIRST_CREATED_AT, REPLACED, Replacement};
use crate::session_dir::{MAX_SIDECAR_BYTES, META, SessionDir};

/// The contents of `meta.json`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meta(JsonBuf);

impl Meta {
    /// Takes a JSON object for a `meta.json`.
    pub fn from_json(json: Json<'_>) -> Option<Self> {
        json.is_object().then(|| Self(json.into()))
    }

    /// An object that is about to be written, if it could be read back.
    pub(crate) fn checked(object: &JsonBuf) -> Result<Self> {
        let json = JsonBuf::parse(object.text()).ok();
        json.filter(|json| json.text().len() <= MAX_SIDECAR_BYTES).map(Self).ok_or(Error::InvalidOption(
            "the title and the other keys of meta.json must be JSON that a record could hold, and \
             fit in 1 MiB",
        ))
    }

    pub(crate) fn read(session: &SessionDir) -> Result<Option<Self>> {
        if session.backend.is_some() {
            return Ok(session.stored()?.and_then(|stored| Self::parse(&stored.meta)));
        }
        Ok(session.sidecar(META)?.map(Self))
    }

    pub(crate) fn empty() -> Self {
        Self(JsonBuf::object::<&str, JsonBuf>([]))
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        Self::from_json(validate(text, MAX_RECORD_DEPTH).ok()?)
    }

    /// Whether it has every key that a writer gives a new session. Many programs write a
    /// `meta.json`, and some of them one with a `schema_version`.
    pub(crate) fn is_recognisable(&self) -> bool {
        let keys = ["created_at", "cwd", "git_branch", "schema_version", "title"];
        keys.iter().all(|wanted| self.json().members().any(|(key, _)| key == *wanted))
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

    /// When its first version was created, in microseconds since the Unix epoch. A replacement is no activity.
    pub(crate) fn created_micros(&self) -> Option<i64> {
        self.first_created_at()?
            .duration_since(SystemTime::UNIX_EPOCH)
            .ok()?
            .as_micros()
            .try_into()
            .ok()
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

    /// The sessions that this one came from. An entry of `parents` that this version can't read is
    /// left out here, and stays in [`json`](Self::json).
    pub fn parents(&self) -> Vec<Parent> {
        let Some(parents) = self.json().get("parents") else { return Vec::new() };
        parents.elements().filter_map(Parent::from_json).collect()
    }

    /// The sessions that started this one as a subagent.
    pub fn spawned_by(&self) -> Vec<SessionId> {
        let spawns = self.parents().into_iter().filter(|it| it.relation == Relation::Spawn);
        spawns.map(|parent| parent.session_id).collect()
    }

    /// How often the session has been [replaced](crate::Store::replacement). The replacements that
    /// version 0.1.0 made count as one.
    pub fn generation(&self) -> u64 {
        let unrecorded = || self.json().get(FIRST_CREATED_AT).is_some().into();
        self.replacements().last().map_or_else(unrecorded, |newest| newest.generation)
    }

    /// When the session's first version was created. No replacement changes that.
    pub fn first_created_at(&self) -> Option<SystemTime> {
        let first = self.text(FIRST_CREATED_AT);
        first.map_or_else(|| self.created_at(), |it| humantime::parse_rfc3339(&it).ok())
    }

    /// The session's newest 64 replacements, oldest first.
    pub fn replacements(&self) -> Vec<Replacement> {
        let Some(replaced) = self.json().get(REPLACED) else { return Vec::new() };
        replaced.elements().filter_map(Replacement::from_json).collect()
    }

    /// Whether the journal is hash-chained.
    pub fn chained(&self) -> bool {
        self.flag("chain")
    }

    /// Whether the session was created with [`Access::Shared`](crate::Access::Shared).
    pub fn shared(&self) -> bool {
        self.flag("shared")
    }
}
