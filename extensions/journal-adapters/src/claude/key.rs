//! The SDK's key for a transcript, and the name of its session.

use journal_core::{Json, JsonBuf};

use crate::framework::Framework;
use crate::id::{HASH_SEPARATOR, Id};

/// What joins the name of a subagent's session to its parent's.
pub(super) const SUBAGENT_SEPARATOR: char = '.';

/// The SDK's key for a transcript.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    /// The SDK's `project_key`.
    pub project: Id,
    /// The SDK's `session_id`.
    pub session: Id,
    /// The SDK's `subpath`, which only a subagent's transcript has.
    pub subpath: Option<Id>,
}

impl Key {
    /// The key of a session's main transcript.
    pub fn main(project: Id, session: Id) -> Self {
        Self { project, session, subpath: None }
    }

    /// The name of the transcript's session in the store.
    pub fn name(&self) -> String {
        match &self.subpath {
            Some(subpath) => subpath.name_after(&self.subagent_prefix(), None),
            None => self.main_name(),
        }
    }

    pub(super) fn main_name(&self) -> String {
        self.session.name_after(&Framework::Claude.prefix(), Some(&self.project))
    }

    /// What the names of the subagents' sessions start with.
    pub(super) fn subagent_prefix(&self) -> String {
        format!("{}{SUBAGENT_SEPARATOR}", self.main_name())
    }

    /// The key as `meta.json` keeps it. An export finds the transcript's path there.
    pub(crate) fn to_json(&self) -> JsonBuf {
        let members = [("project_key", &self.project), ("session_id", &self.session)];
        let subpath = self.subpath.as_ref().map(|subpath| ("subpath", subpath));
        JsonBuf::object(members.into_iter().chain(subpath).map(|(name, id)| (name, id.json())))
    }

    pub(crate) fn from_json(json: Json<'_>) -> Option<Self> {
        let [project, session, subpath] =
            json.pick(["project_key", "session_id", "subpath"]).map(|it| Id::of(it?));
        Some(Self { project: project?, session: session?, subpath })
    }

    /// The key in `project` of a main transcript whose name shows all of its id, as most names do.
    pub(crate) fn shown_in(name: &str, project: &Id) -> Option<Self> {
        let (shown, _) =
            name.strip_prefix(&Framework::Claude.prefix())?.rsplit_once(HASH_SEPARATOR)?;
        Some(Self::main(project.clone(), Id::new(shown))).filter(|key| key.name() == name)
    }
}
