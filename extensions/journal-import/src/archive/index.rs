//! What an archive remembers of a whole store.

use std::collections::{BTreeMap, HashMap};

use journal_core::SessionId;
use journal_fs::threads::{SESSIONS_PER_THREAD, map_on_all_cores};
use journal_fs::{Store, quarantined_from};

use super::cache::{ArchiveCache, TrackedFile};
use crate::error::Result;

/// The caches of all the sessions that an archive has imported into.
#[derive(Debug, Default)]
pub(super) struct Index {
    /// The archived files and their sessions, by path.
    files: HashMap<String, (SessionId, TrackedFile)>,
    /// The sessions. Each has its fingerprint if it was sound.
    pub sessions: BTreeMap<SessionId, Option<u64>>,
    /// The sound sessions that are not packed yet, and the times of their last events.
    pub unpacked: HashMap<SessionId, i64>,
}

impl Index {
    pub fn load(store: &Store) -> Result<Self> {
        let (sessions, mut index) = (store.sessions()?, Self::default());
        let read = |id: &SessionId| {
            let reader = store.reader(id).ok().filter(|_| quarantined_from(id).is_none())?;
            Some(ArchiveCache::of(&reader)).filter(|cache| !cache.files.is_empty())
        };
        let caches = map_on_all_cores(&sessions, SESSIONS_PER_THREAD, read);
        for (session, cache) in sessions.iter().zip(caches) {
            if let Some(cache) = cache {
                index.update(session, cache);
            }
        }
        Ok(index)
    }

    /// The file that was archived from `path`, and its session.
    pub fn get(&self, path: &str) -> Option<&(SessionId, TrackedFile)> {
        self.files.get(path)
    }

    /// Notes what is remembered of a session now.
    pub fn update(&mut self, session: &SessionId, cache: ArchiveCache) {
        self.sessions.insert(session.clone(), cache.fingerprint.filter(|_| !cache.is_faulty));
        match cache.last_unpacked_event.filter(|_| !cache.is_faulty) {
            Some(time) => self.unpacked.insert(session.clone(), time),
            None => self.unpacked.remove(session),
        };
        for file in cache.files {
            // A file goes to a second session if its first session can take no more imports.
            let is_newest = self.get(&file.path).is_none_or(|(holder, earlier)| {
                holder == session || earlier.stamp.changed < file.stamp.changed
            });
            if is_newest {
                self.insert(session, file);
            }
        }
    }

    /// Makes `session` the one that `file` goes to.
    pub fn insert(&mut self, session: &SessionId, file: TrackedFile) {
        self.files.insert(file.path.clone(), (session.clone(), file));
    }

    /// Forgets a session that has been removed.
    pub fn remove(&mut self, session: &SessionId) {
        self.sessions.remove(session);
        self.unpacked.remove(session);
        self.files.retain(|_, (holder, _)| holder != session);
    }
}
