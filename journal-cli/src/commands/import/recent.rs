//! A map that forgets, so that memory doesn't grow with the transcript.

use std::collections::{HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

const CAPACITY: usize = 1 << 16;

/// The values of the newest 65,536 keys. A key is held as its hash, so its size doesn't matter.
#[derive(Debug)]
pub struct Recent<V> {
    values: HashMap<u64, V>,
    oldest_first: VecDeque<u64>,
}

impl<V> Default for Recent<V> {
    fn default() -> Self {
        Self { values: HashMap::new(), oldest_first: VecDeque::new() }
    }
}

impl<V> Recent<V> {
    pub fn get(&self, key: impl Hash) -> Option<&V> {
        self.values.get(&hash(key))
    }

    /// Sets a key's value, and returns the one that it had.
    pub fn insert(&mut self, key: impl Hash, value: V) -> Option<V> {
        let key = hash(key);
        let before = self.values.insert(key, value);
        if before.is_none() {
            if self.oldest_first.len() == CAPACITY {
                self.oldest_first.pop_front().and_then(|oldest| self.values.remove(&oldest));
            }
            self.oldest_first.push_back(key);
        }
        before
    }
}

impl Recent<()> {
    /// Notes a key, and says whether it was there already.
    pub fn repeats(&mut self, key: impl Hash) -> bool {
        self.insert(key, ()).is_some()
    }
}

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
        let mut recent = Recent::default();
        assert!((0..=CAPACITY).all(|key| !recent.repeats(key)));
        assert_eq!((recent.values.len(), recent.oldest_first.len()), (CAPACITY, CAPACITY));
        assert!(recent.get(0_usize).is_none());
        assert!((1..=CAPACITY).all(|key| recent.repeats(key)));
    }
}
