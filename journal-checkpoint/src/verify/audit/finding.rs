//! What an audit finds out about one session.

use std::fmt;

use journal_core::{Head, SessionId};
use serde::{Serialize, Serializer};

use crate::Error;

/// How a session compares with the [`Evidence`](super::Evidence).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// It ends at the newest head that was kept.
    Unchanged,
    /// It has all that was kept, and more records after that.
    Grown,
    /// The evidence does not know it.
    New,
    /// It ends before a head that was kept. Its tail was cut off, or it is an older copy.
    Cut,
    /// It has other records than it had, or a file that those name is altered or gone, or the evidence
    /// itself was changed. A deliberate replacement counts too, since anyone could claim one.
    Rewritten,
    /// The store does not have it.
    Missing,
}

impl Verdict {
    /// Whether something that the evidence covers is gone or different.
    pub fn is_tampering(self) -> bool {
        matches!(self, Self::Cut | Self::Rewritten | Self::Missing)
    }

    /// The verdict's stable name, such as `unchanged`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unchanged => "unchanged",
            Self::Grown => "grown",
            Self::New => "new",
            Self::Cut => "cut",
            Self::Rewritten => "rewritten",
            Self::Missing => "missing",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for Verdict {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// One session's result. It is serialized as `session`, `offset`, `hash`, `verdict`, `reason`, `error` and
/// `message`, without the keys that have no value.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The session.
    pub session: SessionId,
    /// Its last record, unless it is missing, damaged or can't be read. For a plain journal the hash is the
    /// [running hash](journal_chain::running_hash) of its lines.
    #[serde(flatten)]
    pub head: Option<Head>,
    /// How it compares with the evidence, if it was compared and could be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<Verdict>,
    /// What a person should know about that verdict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What is wrong with the session in itself: `damaged`, `snapshot_corrupt`, `blob_corrupt`, `blob_gone`, or
    /// a failure to read it.
    #[serde(flatten, serialize_with = "code_and_message")]
    pub error: Option<Error>,
}

fn code_and_message<S: Serializer>(
    error: &Option<Error>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let members = |it: &Error| [("error", it.code().to_owned()), ("message", it.to_string())];
    serializer.collect_map(error.iter().flat_map(members))
}

impl Finding {
    pub(super) fn of(session: &SessionId) -> Self {
        Self { session: session.clone(), head: None, verdict: None, reason: None, error: None }
    }

    /// Whether nothing is wrong with the session.
    pub fn is_ok(&self) -> bool {
        self.error.is_none() && !self.verdict.is_some_and(Verdict::is_tampering)
    }

    /// The session's line in a list that is to be kept, `SESSION OFFSET:HASH`, if it has a head.
    pub fn list_line(&self) -> Option<String> {
        self.head.map(|head| format!("{} {head}", self.session))
    }
}
