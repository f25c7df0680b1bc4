//! How to open a journal.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use journal_core::{Event, Json, JsonBuf, SCHEMA_VERSION};

use crate::error::Result;
use crate::lineage::Parent;
use crate::meta::Meta;
use crate::session_dir::Permissions;

/// When an append returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// After the sync: what was appended survives a power cut.
    #[default]
    Synced,
    /// After the write: what was appended survives the process. It is synced within 200 ms, at
    /// close, and before returning for the [immediate types](Options::immediate_types).
    Batched,
}

/// Whether a journal is hash-chained. That is fixed when the journal is created.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Chain {
    /// A new journal is chained if the store has a seal. An existing one stays what it is.
    #[default]
    Auto,
    /// A new journal is chained, and an existing plain one is refused.
    Required,
    /// A new journal is plain. An existing one stays what it is.
    Plain,
}

/// Who may read what the journal creates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// Directories are 0700 and files 0600, unless the session was created as `Shared`.
    #[default]
    Owner,
    /// Permissions are left to the umask. A session created so stays so, for its readers' sake.
    Shared,
    /// Directories are 0700 and files 0600, and nothing is created unless the base and session
    /// directories are real, yours, and writable by nobody else.
    Private,
}

/// The settings for [`Store::open`](crate::Store::open).
///
/// Durability and the immediate types belong to the handle that is returned. A handle that joins
/// an open writer shares its segment cap and schema version. The title, directory, branch and
/// parents matter only to a new session.
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) meta: Vec<(String, JsonBuf)>,
    parents: Vec<Parent>,
    pub(crate) schema_version: JsonBuf,
    pub(crate) segment_cap: Option<u64>,
    pub(crate) policy: SyncPolicy,
    pub(crate) chain: Chain,
    pub(crate) access: Access,
    pub(crate) create: bool,
    pub(crate) waive_lock: bool,
    pub(crate) exclusive: bool,
    pub(crate) is_brief: bool,
    pub(crate) checks_rewinds: bool,
    /// `None` leaves it to the store.
    pub(crate) wait: Option<Duration>,
}

impl Default for Options {
    fn default() -> Self {
        let immediate =
            ["tool_use", "tool_result", "approval", "approval_requested", "approval_decided"];
        Self {
            meta: Vec::new(),
            parents: Vec::new(),
            schema_version: SCHEMA_VERSION.into(),
            segment_cap: None,
            policy: SyncPolicy {
                durability: Durability::default(),
                immediate: immediate.map(str::to_owned).into(),
            },
            chain: Chain::default(),
            access: Access::default(),
            create: true,
            waive_lock: false,
            exclusive: false,
            is_brief: false,
            checks_rewinds: true,
            wait: None,
        }
    }
}

impl Options {
    /// The size at which a segment is sealed, unless another is given or `HEAD` has one.
    pub const DEFAULT_SEGMENT_CAP: u64 = 8 << 20;

    /// Sets the session's title.
    pub fn title(self, title: &str) -> Self {
        self.meta("title", title)
    }

    /// Sets the directory in which the agent works.
    pub fn cwd(self, cwd: &str) -> Self {
        self.meta("cwd", cwd)
    }

    /// Sets the git branch on which the agent works.
    pub fn git_branch(self, branch: &str) -> Self {
        self.meta("git_branch", branch)
    }

    /// Adds a session that this one comes from. Those given here take the place of any `parents`
    /// from [`like`](Self::like) or [`meta`](Self::meta). Nothing checks that the parent exists.
    pub fn parent(mut self, parent: Parent) -> Self {
        self.parents.push(parent);
        self
    }

    /// Forgets the [parents](Self::parent) that were added, so that the other options can be used for
    /// another session.
    pub fn without_parents(self) -> Self {
        Self { parents: Vec::new(), ..self }
    }

    /// Sets any key of `meta.json`, except `chain` and `shared`, which follow the other options.
    pub fn meta(mut self, key: &str, value: impl Into<JsonBuf>) -> Self {
        self.meta.push((key.to_owned(), value.into()));
        self
    }

    /// Opens the session for a moment, after which the caller closes or [pauses](crate::Journal::pause) it.
    ///
    /// The open is exclusive, and checks only a [glance](crate::Depth::Glance) of the tail. It does not name
    /// itself in `writer.lock`, so an ordinary open waits up to 200 ms for it. Nothing is synced in the background.
    pub fn briefly(self) -> Self {
        Self { is_brief: true, exclusive: true, ..self }
    }

    /// Takes over another session's `meta.json`, and whether it is chained.
    pub fn like(self, meta: &Meta) -> Self {
        let options = self.chain(if meta.chained() { Chain::Required } else { Chain::Plain });
        meta.json().members().fold(options, |options, (key, value)| options.meta(&key, value))
    }

    /// Sets the `schema_version` of records that have none of their own.
    pub fn schema_version(self, version: &str) -> Self {
        Self { schema_version: version.into(), ..self }
    }

    /// Seals a segment after the write that takes it to `bytes`.
    pub fn segment_cap(self, bytes: u64) -> Self {
        Self { segment_cap: Some(bytes), ..self }
    }

    /// Sets when appends return.
    pub fn durability(mut self, durability: Durability) -> Self {
        self.policy.durability = durability;
        self
    }

    /// Sets the events that [`Durability::Batched`] syncs at once, by `type` or
    /// `payload.item_type`. The default is `tool_use`, `tool_result`, `approval`,
    /// `approval_requested` and `approval_decided`: those that stand for effects on the world.
    pub fn immediate_types<T: Into<String>>(mut self, types: impl IntoIterator<Item = T>) -> Self {
        self.policy.immediate = types.into_iter().map(Into::into).collect();
        self
    }

    /// Sets whether the journal is chained.
    pub fn chain(self, chain: Chain) -> Self {
        Self { chain, ..self }
    }

    /// Sets who may read the journal.
    pub fn access(self, access: Access) -> Self {
        Self { access, ..self }
    }

    /// With `false`, a session that doesn't exist is `session_not_found`.
    pub fn create(self, create: bool) -> Self {
        Self { create, ..self }
    }

    /// Goes on without the kernel lock where the file system has none. A lock that another
    /// process holds is still honoured.
    pub fn waive_lock(self, waive_lock: bool) -> Self {
        Self { waive_lock, ..self }
    }

    /// Keeps the session to this open and its clones. The open is `journal_locked` while another in
    /// this process is live, and so is any other until this one is closed or dropped.
    pub fn exclusive(self, exclusive: bool) -> Self {
        Self { exclusive, ..self }
    }

    /// Blocks for up to `limit` while another process or an [exclusive](Self::exclusive) open is in
    /// the way, before failing with `journal_locked`. Those who wait are served in no set order.
    pub fn wait(self, limit: Duration) -> Self {
        Self { wait: Some(limit), ..self }
    }

    /// Turns off the check of a rewind's target, so that a copy can carry over a rewind that was invalid
    /// in its source. It has no effect on an open that joins another open's writer.
    pub fn unchecked_rewinds(self) -> Self {
        Self { checks_rewinds: false, ..self }
    }

    /// The modes for what is created in a session with this `meta.json`.
    pub(crate) fn permissions(&self, meta: Option<&Meta>) -> Permissions {
        match self.access {
            Access::Shared => Permissions::SHARED,
            Access::Owner if meta.is_some_and(Meta::shared) => Permissions::SHARED,
            Access::Owner | Access::Private => Permissions::OWNER,
        }
    }

    /// The `meta.json` of a session that is created now.
    pub(crate) fn new_meta(&self, chained: bool) -> Result<Meta> {
        let now = humantime::format_rfc3339_micros(SystemTime::now().max(UNIX_EPOCH));
        let mut keys =
            BTreeMap::from(["cwd", "git_branch", "title"].map(|key| (key, None::<&str>.into())));
        keys.insert("created_at", now.to_string().into());
        keys.insert("schema_version", self.schema_version.clone());
        keys.extend(self.meta.iter().map(|(key, value)| (key.as_str(), value.clone())));
        if !self.parents.is_empty() {
            keys.insert("parents", self.parents.iter().collect());
        }
        for (key, is_set) in [("chain", chained), ("shared", self.access == Access::Shared)] {
            keys.remove(key);
            keys.extend(is_set.then(|| (key, true.into())));
        }
        Meta::checked(&JsonBuf::object(keys))
    }
}

/// Which appends wait for a sync.
#[derive(Clone, Debug)]
pub(crate) struct SyncPolicy {
    durability: Durability,
    immediate: Vec<String>,
}

impl SyncPolicy {
    pub fn always() -> Self {
        Self { durability: Durability::Synced, immediate: Vec::new() }
    }

    pub fn never() -> Self {
        Self { durability: Durability::Batched, immediate: Vec::new() }
    }

    pub fn syncs(&self, events: &[Event]) -> bool {
        self.durability == Durability::Synced || events.iter().any(|event| self.is_immediate(event))
    }

    fn is_immediate(&self, event: &Event) -> bool {
        if self.immediate.is_empty() {
            return false;
        }
        let [event_type, payload] = event.json().pick(["type", "payload"]);
        [event_type, payload.and_then(|payload| payload.get("item_type"))]
            .into_iter()
            .filter_map(|name| name.and_then(Json::as_str))
            .any(|name| self.immediate.iter().any(|immediate| *immediate == name))
    }
}
