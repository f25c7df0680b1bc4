//! The sessions that a session came from: the `parents` of its `meta.json`.

use journal_core::{Json, JsonBuf, Offset, SessionId};

/// How a session came from its [`Parent`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Relation {
    /// It began as a copy of the parent's history.
    Fork,
    /// The parent started it, as an agent does a subagent.
    Spawn,
    /// It joins the work of several parents.
    Merge,
    /// It was converted from the parent.
    Import,
}

impl Relation {
    /// `fork`, `spawn`, `merge` or `import`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Fork => "fork",
            Self::Spawn => "spawn",
            Self::Merge => "merge",
            Self::Import => "import",
        }
    }

    fn parse(name: &str) -> Option<Self> {
        let all = [Self::Fork, Self::Spawn, Self::Merge, Self::Import];
        all.into_iter().find(|relation| relation.as_str() == name)
    }
}

/// A session that another came from. It need not exist any more.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parent {
    /// The parent's id.
    pub session_id: SessionId,
    /// The parent's last record at that moment, or zero if it had none.
    pub offset: Offset,
    /// How the child came from it.
    pub relation: Relation,
}

impl Parent {
    /// An entry for [`Options::parent`](crate::Options::parent).
    pub fn new(session_id: &SessionId, offset: Offset, relation: Relation) -> Self {
        Self { session_id: session_id.clone(), offset, relation }
    }

    pub(crate) fn from_json(json: Json<'_>) -> Option<Self> {
        let [session_id, offset, relation] = json.pick(["session_id", "offset", "relation"]);
        Some(Self {
            session_id: session_id?.as_str()?.parse().ok()?,
            offset: Offset::new(offset?.as_u64()?),
            relation: Relation::parse(&relation?.as_str()?)?,
        })
    }
}

/// The entry as `parents` holds it.
impl From<&Parent> for JsonBuf {
    fn from(parent: &Parent) -> Self {
        Self::object([
            ("offset", Self::from(parent.offset)),
            ("relation", parent.relation.as_str().into()),
            ("session_id", parent.session_id.as_str().into()),
        ])
    }
}
