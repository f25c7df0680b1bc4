//! What an archive remembers of a whole store.

use std::collections::{BTreeMap, HashMap};

use journal_core::SessionId;
use journal_fs::threads::{SESSIONS_PER_THREAD, map_on_all_cores};
use journal_fs::{Store, quarantined_from};

use super::memory::{Entry, Memory};
use super::packing::Unpacked;
use crate::error::Result;

/// The [`Memory`] of every session that an archive has imported into.
#[derive(Debug, Default)]
pub(super) struct Index {
    /// The entries and their sessions, by path.
    entries: HashMap<String, (SessionId, Entry)>,
    /// The sessions, and the fingerprints of those that were sound.
    pub sessions: BTreeMap<SessionId, Option<u64>>,
    pub unpacked: Unpacked,
}

impl Index {
    pub fn load(store: &Store) -> Result<Self> {
        let (sessions, mut index) = (store.sessions()?, Self::default());
        let read = |id: &SessionId| {
            let reader = store.reader(id).ok().filter(|_| quarantined_from(id).is_none())?;
            Some(Memory::of(&reader)).filter(|memory| !memory.entries.is_empty())
        };
        let memories = map_on_all_cores(&sessions, SESSIONS_PER_THREAD, read);
        for (session, memory) in sessions.iter().zip(memories) {
            if let Some(memory) = memory {
                index.update(session, memory);
            }
        }
        Ok(index)
    }

    pub fn get(&self, path: &str) -> Option<&(SessionId, Entry)> {
        self.entries.get(path)
    }

    /// Takes in what is remembered of a session now.
    pub fn update(&mut self, session: &SessionId, memory: Memory) {
        self.sessions.insert(session.clone(), memory.fingerprint.filter(|_| !memory.is_faulty));
        match memory.last_unpacked_event.filter(|_| !memory.is_faulty) {
            Some(time) => self.unpacked.insert(session.clone(), time),
            None => self.unpacked.remove(session),
        };
        for entry in memory.entries {
            // A file goes to a second session if its first can take no more imports.
            let is_newest = self.get(&entry.path).is_none_or(|(holder, known)| {
                holder == session || known.stamp.changed < entry.stamp.changed
            });
            if is_newest {
                self.insert(session, entry);
            }
        }
    }

    /// Makes `session` the one that the entry's file goes to.
    pub fn insert(&mut self, session: &SessionId, entry: Entry) {
        self.entries.insert(entry.path.clone(), (session.clone(), entry));
    }

    /// Forgets a session that has been removed.
    pub fn remove(&mut self, session: &SessionId) {
        self.sessions.remove(session);
        self.unpacked.remove(session);
        self.entries.retain(|_, (holder, _)| holder != session);
    }
}
