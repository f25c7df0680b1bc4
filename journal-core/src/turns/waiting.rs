//! Things that are open, found by age or by any of several keys in logarithmic time.

use std::collections::{BTreeMap, BTreeSet};

use crate::Offset;

/// Each entry is known by the offset that opened it.
#[derive(Clone, Debug)]
pub(crate) struct Waiting<K, T> {
    entries: BTreeMap<Offset, (Vec<K>, T)>,
    by_key: BTreeSet<(K, Offset)>,
}

impl<K, T> Default for Waiting<K, T> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), by_key: BTreeSet::new() }
    }
}

impl<K: Clone + Ord, T> Waiting<K, T> {
    /// Adds an entry, which any of `keys` will find.
    pub fn insert(&mut self, offset: Offset, keys: impl IntoIterator<Item = K>, value: T) {
        self.remove(offset);
        let keys: Vec<K> = keys.into_iter().collect();
        self.by_key.extend(keys.iter().map(|key| (key.clone(), offset)));
        self.entries.insert(offset, (keys, value));
    }

    /// Removes an entry, and returns its offset if it was there.
    pub fn remove(&mut self, offset: Offset) -> Option<Offset> {
        for key in self.entries.remove(&offset)?.0 {
            self.by_key.remove(&(key, offset));
        }
        Some(offset)
    }

    /// The entries that have `key`, oldest first.
    pub fn with(&self, key: K) -> impl DoubleEndedIterator<Item = Offset> {
        let all = (key.clone(), Offset::ZERO)..=(key, Offset::new(u64::MAX));
        self.by_key.range(all).map(|(_, offset)| *offset)
    }

    /// Removes the oldest entry that has `key`.
    pub fn take_oldest(&mut self, key: K) -> Option<Offset> {
        let oldest = self.with(key).next()?;
        self.remove(oldest)
    }

    /// Removes every entry that has `key`.
    pub fn take_all(&mut self, key: K) -> Vec<Offset> {
        std::iter::from_fn(|| self.take_oldest(key.clone())).collect()
    }

    pub fn get(&self, offset: Offset) -> Option<&T> {
        self.entries.get(&offset).map(|(_, value)| value)
    }

    pub fn oldest(&self) -> Option<Offset> {
        self.entries.keys().next().copied()
    }

    /// Every entry, oldest first.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.entries.values().map(|(_, value)| value)
    }
}
