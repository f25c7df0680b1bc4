//! What every manifest of a remote says, as evidence of what each session once was.
//!
//! Whoever can push can also add a manifest for a rewritten chain. But with credentials that can only add, they can't
//! take the earlier manifests away.

use std::fmt;

use journal_core::{Digest, Offset, SessionId};

use crate::error::{Error, Result};
use crate::inventory::Inventory;
use crate::layout::{Commit, RemoteSession};
use crate::transport::{Call, Window};

/// All the pushes of one session, from [`Remote::histories`](crate::Remote::histories).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct History {
    /// The session's name on the remote.
    pub session: SessionId,
    /// Its name where it was made, if another machine's import of the same transcript has that name here.
    pub copy_of: Option<SessionId>,
    /// The head of each push that can still be read, oldest first.
    pub heads: Vec<PushedHead>,
    /// Everything but ordinary pushes that has happened to it.
    pub breaks: Vec<Break>,
}

/// Where one push left a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PushedHead {
    /// Which push it was, from 1. It is zero in a remote that is another store.
    pub push: u64,
    /// When the pusher says that it was, in microseconds since the epoch.
    pub pushed_at: i64,
    /// The last record.
    pub offset: Offset,
    /// That record's hash in a chain. For a plain journal it is a hash that runs over all the lines.
    pub hash: Digest,
    /// Whether the journal was chained.
    pub chained: bool,
    /// How often the session had been replaced. It is zero in a manifest of version 1.
    pub generation: u64,
}

/// A place in a [`History`] at which the evidence for what came before is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Break {
    /// These manifests are missing, though no call of this library ever deletes one.
    Gap {
        /// The first of their numbers.
        first: u64,
        /// The last.
        last: u64,
    },
    /// This manifest is damaged, or of a later version.
    Unreadable {
        /// Its number.
        push: u64,
    },
    /// This push put a new version in the place of the old one. It stands for the manifests that it emptied.
    Replaced {
        /// Its number.
        push: u64,
        /// The new version's generation.
        generation: u64,
    },
    /// The session was removed. This stands for the manifests that the removal emptied.
    Removed {
        /// The number of the tombstone.
        push: u64,
    },
}

impl fmt::Display for Break {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Gap { first, last } if first == last => {
                write!(f, "the manifest of push {first} is missing")
            }
            Self::Gap { first, last } => {
                write!(f, "the manifests of pushes {first} to {last} are missing")
            }
            Self::Unreadable { push } => write!(f, "the manifest of push {push} can't be read"),
            Self::Replaced { generation, .. } => {
                write!(f, "the remote's copy was replaced by generation {generation}")
            }
            Self::Removed { .. } => f.write_str("the session was removed from the remote"),
        }
    }
}

/// Reads every manifest of `inventory` that is not empty.
pub fn read(call: &Call<'_>, inventory: &Inventory) -> Result<Vec<History>> {
    let requests = inventory.sessions().flat_map(|(id, listed)| {
        let numbers = listed.manifests.iter().filter(|(_, is_empty)| !**is_empty);
        numbers.map(|(&number, _)| {
            let commit = RemoteSession::new(call.bucket.clone(), id.clone()).commit_at(number);
            (0, async move {
                match commit.await {
                    Err(Error::Damaged { .. } | Error::Unsupported(_)) => Ok(None),
                    commit => commit.map(Some),
                }
            })
        })
    });
    let (mut commits, mut histories) = (Window::new(call).results(requests), Vec::new());
    for (id, listed) in inventory.sessions() {
        let mut history =
            History { session: id.clone(), copy_of: None, heads: Vec::new(), breaks: Vec::new() };
        let (mut previous, mut emptied, mut version) = (0, Vec::new(), None);
        for (&push, &is_empty) in &listed.manifests {
            if push > previous + 1 {
                history.breaks.push(Break::Gap { first: previous + 1, last: push - 1 });
            }
            previous = push;
            if is_empty {
                emptied.push(push);
                continue;
            }
            let Some(commit) = commits.next().transpose()?.flatten() else {
                history.breaks.push(Break::Unreadable { push });
                continue;
            };
            emptied.retain(|&number| number >= commit.first_of_version());
            let starts = commit.first_of_version();
            let Commit::Push(manifest) = commit else {
                history.breaks.push(Break::Removed { push });
                continue;
            };
            let generation = manifest.generation.unwrap_or_default();
            let follows_removal = history.breaks.last() == Some(&Break::Removed { push: push - 1 });
            let before = version.replace(manifest.prefix);
            if before.map_or(starts > 1, |prefix| prefix != manifest.prefix) && !follows_removal {
                history.breaks.push(Break::Replaced { push, generation });
            }
            history.copy_of = manifest.copy_of();
            history.heads.push(PushedHead {
                push,
                pushed_at: manifest.pushed_at,
                offset: manifest.head.offset,
                hash: manifest.head.hash.0,
                chained: manifest.chained,
                generation,
            });
        }
        history.breaks.extend(emptied.into_iter().map(|push| Break::Unreadable { push }));
        histories.push(history);
    }
    Ok(histories)
}
