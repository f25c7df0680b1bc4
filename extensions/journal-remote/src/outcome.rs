//! What the operations return. The fields have the names under which they are serialized.

use journal_core::{Digest, Offset, SessionId};
use serde::Serialize;

/// What a push did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pushed {
    /// The session.
    pub session: SessionId,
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
    /// Whether the local session is new.
    pub created: bool,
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
}
