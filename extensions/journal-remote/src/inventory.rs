//! What one listing of a whole remote tells of each session, without a request for any.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use journal_core::SessionId;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::error::Result;
use crate::layout::{Commit, Key, Prefix};
use crate::transport::{Bucket, File};

#[derive(Debug, Default)]
pub struct Inventory(BTreeMap<SessionId, Listed>);

/// The keys of one session.
#[derive(Debug, Default)]
pub struct Listed {
    /// The numbers of its manifests, each with whether that is empty.
    pub manifests: BTreeMap<u64, bool>,
    /// The size of all its objects.
    pub bytes: u64,
    /// Whether it has a blob, or objects under a prefix. Only then can a replacing push have anything to delete
    /// while the local session is in its first generation.
    pub may_need_clearing: bool,
    /// A hash of each other key, which takes far less room than the key.
    keys: HashSet<u64>,
}

/// A session's newest commit, in the terms in which a listing can recognise it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    #[serde(deserialize_with = "session_id")]
    pub session: SessionId,
    number: u64,
    /// The objects that it names. Their hashes tell it from another with the same number, in a bucket that was
    /// emptied and filled again.
    keys: Vec<String>,
}

fn session_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SessionId, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
}

impl Mark {
    pub fn of(session: &SessionId, commit: &Commit) -> Self {
        let keys = match commit {
            Commit::Push(manifest) => {
                let names = manifest.objects().map(|(kind, object)| kind.name(object));
                names.map(|name| Prefix::key(manifest.prefix, &name)).collect()
            }
            Commit::Tombstone { .. } => Vec::new(),
        };
        Self { session: session.clone(), number: commit.number(), keys }
    }
}

impl Inventory {
    /// Lists the sessions whose ids begin with `start`.
    pub async fn take(bucket: Arc<Bucket>, start: String) -> Result<Self> {
        let mut inventory = Self::default();
        bucket.visit_keys("", &start, |file| inventory.add(&file)).await?;
        Ok(inventory)
    }

    fn add(&mut self, file: &File) {
        let Some((Ok(id), name)) = file.name.split_once('/').map(|(id, name)| (id.parse(), name))
        else {
            return;
        };
        let listed = self.0.entry(id).or_default();
        match Key::parse(name) {
            Key::Manifest(number) => _ = listed.manifests.insert(number, file.bytes == 0),
            Key::Object { prefix, blob } => {
                listed.bytes = listed.bytes.saturating_add(file.bytes);
                listed.may_need_clearing |= prefix.is_some() || blob.is_some();
                listed.keys.insert(hash(name));
            }
            Key::UnfinishedManifest | Key::Other => {}
        }
    }

    /// The sessions that have a manifest, in order. Some may have been removed.
    pub fn sessions(&self) -> impl Iterator<Item = (&SessionId, &Listed)> {
        self.0.iter().filter(|(_, listed)| !listed.manifests.is_empty())
    }

    pub fn get(&self, id: &SessionId) -> Option<&Listed> {
        self.0.get(id)
    }

    pub fn newest_number(&self, id: &SessionId) -> Option<u64> {
        self.get(id)?.manifests.keys().next_back().copied()
    }

    /// Whether the session has an object with this key below its own.
    pub fn has_object(&self, id: &SessionId, key: &str) -> bool {
        self.get(id).is_some_and(|listed| listed.keys.contains(&hash(key)))
    }

    /// Whether `mark` is still its session's newest commit.
    pub fn shows(&self, mark: &Mark) -> bool {
        self.newest_number(&mark.session) == Some(mark.number)
            && mark.keys.iter().all(|key| self.has_object(&mark.session, key))
    }
}

fn hash(key: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    hasher.finish()
}
