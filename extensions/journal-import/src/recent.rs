//! A map that forgets, so that memory doesn't grow with the transcript.

use std::hash::{DefaultHasher, Hash, Hasher};

use hashlink::LinkedHashMap;
use serde::{Deserialize, Serialize};

const CAPACITY: usize = 1 << 16;

/// The values of the 65,536 keys that were added last. A key is held as its hash, so its size
/// doesn't matter.
///
/// What is forgotten decides which records a line gives, so it must never change: the key that was
/// added first goes first, however recently it was read or set.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RecentMap<V>(LinkedHashMap<u64, V>);

impl<V> Default for RecentMap<V> {
    fn default() -> Self {
        Self(LinkedHashMap::new())
    }
}

impl<V> RecentMap<V> {
    pub fn get(&self, key: impl Hash) -> Option<&V> {
        self.0.get(&hash(key))
    }

    /// Sets a key's value, and returns the one that it had.
    pub fn insert(&mut self, key: impl Hash, value: V) -> Option<V> {
        // Unlike the map's own `insert`, this leaves a key that is there in its place.
        let before = self.0.replace(hash(key), value);
        if self.0.len() > CAPACITY {
            self.0.pop_front();
        }
        before
    }
}

impl RecentMap<()> {
    /// Notes a key, and says whether it was there already.
    pub fn repeats(&mut self, key: impl Hash) -> bool {
        self.insert(key, ()).is_some()
    }
}

/// The same for every run, since this hasher has no random key.
fn hash(key: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_oldest_key_is_forgotten_when_it_is_full() {
        let mut recent = RecentMap::default();
        assert!((0..CAPACITY).all(|key| !recent.repeats(key)));
        assert!(recent.repeats(0_usize) && !recent.repeats(CAPACITY));
        assert_eq!(recent.0.len(), CAPACITY);
        assert!(recent.get(0_usize).is_none());
        assert!((1..=CAPACITY).all(|key| recent.repeats(key)));
    }
}
