//! What an archive remembers of the files that it has read, so that it reads only what has changed.
//!
//! It is a cache in each session. Without it, the next run compares the files with the stored lines,
//! and finds the same sessions again.

use std::collections::{BTreeMap, HashMap};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use journal_core::SessionId;
use journal_fs::threads::{SESSIONS_PER_THREAD, map_on_all_cores};
use journal_fs::{Journal, Reader, Store};
use serde::{Deserialize, Serialize};

use super::packing::{Unpacked, last_unpacked_event};
use super::resume::Resume;
use crate::error::Result;

const CACHE: &str = "archive";

/// What changes whenever a file does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub bytes: u64,
    pub inode: u64,
    /// When its status changed, which no program can set back.
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self { bytes: file.len(), inode: file.ino(), changed: (file.ctime(), file.ctime_nsec()) }
    }
}

/// A transcript that was archived.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    /// Where it was, without `.zst`.
    pub path: String,
    /// Its path in the tool's folder.
    pub name: String,
    /// The name that its session has, unless that was taken.
    pub wanted: String,
    /// As it was just before it was read.
    pub stamp: Stamp,
    /// The same for its side files, by their names.
    pub side_files: BTreeMap<String, Stamp>,
    /// Its number among the session's files.
    pub file: usize,
    /// Whether it is only a copy, as in a backup, of another file that the session follows.
    pub is_copy: bool,
    pub resume: Option<Resume>,
}

impl Entry {
    /// Whether there is still a file at its path, compressed or not.
    pub fn exists(&self) -> bool {
        ["", ".zst"].iter().any(|ending| PathBuf::from(format!("{}{ending}", self.path)).exists())
    }

    /// The entries of a session.
    pub fn all_of(session: &Reader) -> Vec<Self> {
        let cache = session.cache(CACHE).unwrap_or_default();
        serde_json::from_slice(&cache).unwrap_or_default()
    }

    /// Replaces the entries of a session. What they stand for must be durable.
    pub fn save_all(journal: &Journal, entries: &[Self]) -> Result<()> {
        Ok(journal.put_cache(CACHE, &serde_json::to_vec(entries).unwrap_or_default())?)
    }
}

/// What is known of a whole store.
#[derive(Debug, Default)]
pub(super) struct Index {
    /// The entries and their sessions, by path.
    entries: HashMap<String, (SessionId, Entry)>,
    pub unpacked: Unpacked,
}

impl Index {
    pub fn load(store: &Store) -> Result<Self> {
        let (sessions, mut index) = (store.sessions()?, Self::default());
        let read = |id: &SessionId| {
            let reader = store.reader(id).ok()?;
            let entries = Some(Entry::all_of(&reader)).filter(|entries| !entries.is_empty())?;
            Some((entries, last_unpacked_event(&reader)))
        };
        for (session, known) in
            sessions.iter().zip(map_on_all_cores(&sessions, SESSIONS_PER_THREAD, read))
        {
            let Some((entries, last_event)) = known else { continue };
            index.unpacked.extend(last_event.map(|time| (session.clone(), time)));
            // A file goes to a second session if its first can take no more imports.
            for entry in entries {
                if index
                    .get(&entry.path)
                    .is_none_or(|(_, known)| known.stamp.changed < entry.stamp.changed)
                {
                    index.insert(session.clone(), entry);
                }
            }
        }
        Ok(index)
    }

    pub fn get(&self, path: &str) -> Option<&(SessionId, Entry)> {
        self.entries.get(path)
    }

    pub fn insert(&mut self, session: SessionId, entry: Entry) {
        self.entries.insert(entry.path.clone(), (session, entry));
    }
}
