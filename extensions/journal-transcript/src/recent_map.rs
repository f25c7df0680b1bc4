//! A map that forgets, so that memory doesn't grow with the transcript.

use hashlink::LinkedHashMap;
use serde::{Deserialize, Serialize};

use crate::fingerprint::Fingerprint;

/// How many lines, calls or turns an import remembers.
pub(crate) const CAPACITY: usize = 1 << 16;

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
    pub fn get(&self, key: &str) -> Option<&V> {
        if self.0.is_empty() { None } else { self.0.get(&Fingerprint::of(key)) }
    }

    pub fn remove(&mut self, key: &str) -> Option<V> {
        if self.0.is_empty() { None } else { self.0.remove(&Fingerprint::of(key)) }
    }

    /// Adds a key, and says whether it is new. One that is there keeps its value.
    pub fn add(&mut self, key: &str, value: V) -> bool {
        let hash = Fingerprint::of(key);
        let is_new = !self.0.contains_key(&hash);
        if is_new {
            self.0.insert(hash, value);
            if self.0.len() > CAPACITY {
                self.0.pop_front();
            }
        }
        is_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_oldest_key_is_forgotten_when_it_is_full() {
        let mut recent = RecentMap::default();
        let mut is_new = |key: usize| recent.add(&key.to_string(), ());
        assert!((0..CAPACITY).all(&mut is_new));
        assert!(!is_new(0) && is_new(CAPACITY));
        assert!(!(1..=CAPACITY).any(is_new));
        assert_eq!(recent.0.len(), CAPACITY);
        assert!(recent.get("0").is_none());
    }
}
