//! What the operations return. The fields have the names under which they are serialized.

use journal_core::{Digest, Offset, SessionId};
use serde::Serialize;

/// What a push did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pushed {
    /// The session.
    pub session: SessionId,
    /// Its name on the remote, if that is another. It is when two machines have archived the same transcript.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored_as: Option<SessionId>,
    /// Whether the remote's session is new.
    #[serde(skip)]
    pub created: bool,
    /// Whether it took the place of an older version.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub replaced: bool,
    /// How many erased blobs were deleted from the remote.
    #[serde(skip_serializing_if = "is_zero")]
    pub erased: u64,
    /// How many records were sent.
    pub pushed: u64,
    /// How many snapshots were sent, for those records or for earlier ones.
    pub snapshots: u64,
    /// How many blobs were sent.
    pub blobs: u64,
    /// The remote's last record.
    pub last_offset: Offset,
    /// That record's hash, if the journal is chained.
    pub hash: Option<Digest>,
    /// How many records stayed behind because a live writer has not yet marked them durable.
    pub pending: u64,
    /// Its subagents at any depth, which the remote now has too. The counts above leave them out.
    pub subagents: Vec<SessionId>,
    /// How many records were sent for those.
    pub subagent_records: u64,
    /// What it all cost.
    #[serde(flatten)]
    pub traffic: Traffic,
}

/// What a pull did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pulled {
    /// The session.
    pub session: SessionId,
    /// Its name here, if that is another. It is when two machines have archived the same transcript.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stored_as: Option<SessionId>,
    /// Whether the local session is new.
    pub created: bool,
    /// Whether it took the place of an older version.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub replaced: bool,
    /// How many records were added.
    pub pulled: u64,
    /// How many snapshots were stored, for those records or for earlier ones.
    pub snapshots: u64,
    /// How many blobs were stored.
    pub blobs: u64,
    /// The local session's last record.
    pub last_offset: Offset,
    /// That record's hash, if the journal is chained.
    pub hash: Option<Digest>,
    /// The remote's last record. It is below `last_offset` if the remote is behind.
    pub remote_offset: Offset,
    /// Its subagents at any depth, which are now here too. The counts above leave them out.
    pub subagents: Vec<SessionId>,
    /// How many records were added to those.
    pub subagent_records: u64,
    /// The local sessions that got records from another machine's copy of the same transcript.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub copies: Vec<SessionId>,
    /// What it all cost.
    #[serde(flatten)]
    pub traffic: Traffic,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Pushed {
    /// The push of `session` that sent nothing to the remote's copy, which is called `name` and has this head.
    pub(crate) fn nothing(
        session: &SessionId,
        name: &SessionId,
        last_offset: Offset,
        hash: Option<Digest>,
    ) -> Self {
        Self {
            session: session.clone(),
            stored_as: Some(name.clone()).filter(|name| name != session),
            created: false,
            replaced: false,
            erased: 0,
            pushed: 0,
            snapshots: 0,
            blobs: 0,
            last_offset,
            hash,
            pending: 0,
            subagents: Vec::new(),
            subagent_records: 0,
            traffic: Traffic::default(),
        }
    }

    pub(crate) fn is_change(&self) -> bool {
        self.created || self.replaced || self.pushed + self.snapshots + self.blobs + self.erased > 0
    }
}

impl Pulled {
    /// The pull of `session` that added nothing to the local copy, which is called `name` and has this head.
    pub(crate) fn nothing(
        session: &SessionId,
        name: &SessionId,
        last_offset: Offset,
        hash: Option<Digest>,
    ) -> Self {
        Self {
            session: session.clone(),
            stored_as: Some(name.clone()).filter(|name| name != session),
            created: false,
            replaced: false,
            pulled: 0,
            snapshots: 0,
            blobs: 0,
            last_offset,
            hash,
            remote_offset: last_offset,
            copies: Vec::new(),
            subagents: Vec::new(),
            subagent_records: 0,
            traffic: Traffic::default(),
        }
    }

    pub(crate) fn is_change(&self) -> bool {
        self.created || self.replaced || self.pulled + self.snapshots + self.blobs > 0
    }
}

/// What a push or a pull of a whole store did, in sessions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[must_use = "some sessions may have failed"]
pub struct Tally {
    /// Those that the side that receives got something of.
    pub changed: u64,
    /// Those that it had all of already.
    pub unchanged: u64,
    /// Those that were removed from it on purpose, and those that are quarantined.
    pub left_out: u64,
    /// Those that could not be transferred.
    pub failed: u64,
    /// What it all cost.
    #[serde(flatten)]
    pub traffic: Traffic,
}

/// What a transfer cost, not counting retries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Traffic {
    /// The requests that were made. It is zero for a remote that is another store.
    pub requests: u64,
    /// The bytes in the objects that were sent and received.
    pub bytes: u64,
}

impl Traffic {
    pub(crate) fn since(self, before: Self) -> Self {
        Self { requests: self.requests - before.requests, bytes: self.bytes - before.bytes }
    }

    pub(crate) fn plus(self, more: Self) -> Self {
        Self { requests: self.requests + more.requests, bytes: self.bytes + more.bytes }
    }
}

/// A session in a remote, as its newest push left it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SessionInfo {
    /// The session.
    pub session: SessionId,
    /// Its last record.
    pub last_offset: Offset,
    /// That record's hash, if the journal is chained.
    pub hash: Option<Digest>,
    /// Whether the journal is chained.
    pub chained: bool,
    /// How many records it has.
    pub records: u64,
    /// The size of those records.
    pub bytes: u64,
    /// How many pushes have changed it. It is zero in a remote that is another store.
    pub pushes: u64,
    /// When the newest did, in microseconds since the epoch.
    pub pushed_at: i64,
    /// The start of its title, or else of its first prompt.
    pub title: Option<String>,
    /// The time of its last event, in microseconds since the epoch. Manifests of version 1 don't have it.
    pub last_activity: Option<i64>,
}
