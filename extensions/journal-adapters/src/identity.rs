//! Telling from a session what its framework calls it.

use journal_core::{JsonBuf, SessionId};
use journal_fs::Meta;

use crate::claude::Key;
use crate::framework::Framework;
use crate::id::Id;

/// The id by which an adapter finds a session.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FrameworkId {
    /// The adapter's framework.
    pub framework: Framework,
    /// The id in [exact JSON](crate::exact). It is a string, or the Claude Agent SDK's key as an object.
    pub id: JsonBuf,
}

impl FrameworkId {
    /// The id of the session with this name and `meta.json`. It is `None` for a session that no adapter would
    /// find, and for a fork whose name has only the hash of its id.
    pub fn of(name: &SessionId, meta: Option<&Meta>) -> Option<Self> {
        let name = name.as_str();
        let framework = Framework::ALL.into_iter().find(|it| name.starts_with(&it.prefix()))?;
        // A fork's `meta.json` has the id of its source, so an id counts only if it gives this name.
        let stored = meta.and_then(|meta| framework.key_in(meta));
        let id = if framework == Framework::Claude {
            let key = Key::from_json(stored?.as_json())?;
            let shown = Key::shown_in(name, &key.project);
            shown.or(Some(key)).filter(|key| key.name() == name)?.to_json()
        } else {
            let shown = name.strip_prefix(&framework.prefix()).map(Id::new);
            let mut ids = shown.into_iter().chain(stored.and_then(|id| Id::of(id.as_json())));
            ids.find(|id| id.session_name(framework) == name)?.json().into()
        };
        Some(Self { framework, id })
    }
}
