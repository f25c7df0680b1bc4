//! What an archive remembers of one session, so that it reads only what has changed.
//!
//! It is a cache in the session. Without it, the next run checks the session and compares its files
//! with the stored lines. Only which files those are can't be worked out again, so `meta.json` has
//! that too.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use journal_core::{JsonBuf, Offset, SessionId};
use journal_fs::{Journal, Reader};
use serde::{Deserialize, Serialize};

use super::resume::Resume;
use crate::error::Result;
use crate::tools::titles::Title;

const CACHE: &str = "archive";

/// The key of `meta.json` that lists the files which the session follows.
pub(super) const FOLLOWED_KEY: &str = "archived_from";

/// What changes whenever a file does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp {
    pub bytes: u64,
    pub inode: u64,
    /// When its status changed, which no program can set back.
    pub changed: (i64, i64),
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self { bytes: file.len(), inode: file.ino(), changed: (file.ctime(), file.ctime_nsec()) }
    }
}

/// A transcript that was archived.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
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
    pub title: Option<Title>,
    /// Its number among the session's files.
    pub file: usize,
    /// Whether it is only a copy, as in a backup, of another file that the session follows.
    pub is_copy: bool,
    /// Whether the session had lines that it lacks.
    pub is_shorter: bool,
    /// Whether it must be compared with the session again, even if it has not changed.
    pub is_stale: bool,
    pub resume: Option<Resume>,
}

impl Entry {
    /// The file that is at its path now, compressed or not.
    pub fn source(&self) -> Option<PathBuf> {
        let forms = ["", ".zst"].map(|ending| PathBuf::from(format!("{}{ending}", self.path)));
        forms.into_iter().find(|path| path.exists())
    }

    pub fn exists(&self) -> bool {
        self.source().is_some()
    }

    /// Whether it may be an old backup, which must not change what the session gives back.
    pub fn is_behind(&self) -> bool {
        self.is_copy || self.is_shorter
    }

    /// Whether its file has the same name as the one at `path`, in whatever folder.
    pub fn is_called_like(&self, path: &str) -> bool {
        Path::new(&self.name).file_name() == Path::new(path).file_name()
    }
}

/// The part of an [`Entry`] that `meta.json` has.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Followed {
    path: String,
    name: String,
    id: String,
    file: usize,
}

impl Followed {
    fn all_in(entries: &[Entry]) -> Vec<Self> {
        let followed = entries.iter().filter(|entry| !entry.is_copy).cloned();
        let mut all = Vec::from_iter(followed.map(|Entry { path, name, wanted, file, .. }| Self {
            path,
            name,
            id: wanted,
            file,
        }));
        all.sort_by(|one, other| one.path.cmp(&other.path));
        all
    }

    fn all_of(session: &Reader) -> Vec<Self> {
        let read = || session.meta().ok()?.json().get(FOLLOWED_KEY)?.parse().ok();
        read().unwrap_or_default()
    }
}

/// The value under [`FOLLOWED_KEY`] for a session with these entries.
pub(super) fn followed_files(entries: &[Entry]) -> JsonBuf {
    serde_json::to_value(Followed::all_in(entries)).unwrap_or_default().into()
}

/// All that is remembered of a session.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Memory {
    /// It is empty unless an archive has imported into the session.
    pub entries: Vec<Entry>,
    /// The [fingerprint](super::health::fingerprint) of the session's own files, when an archive last
    /// wrote or checked them.
    pub fingerprint: Option<u64>,
    /// Whether something was wrong with them then.
    pub is_faulty: bool,
    /// The time of the session's last event then, if it had records that could be packed.
    pub last_unpacked_event: Option<i64>,
    /// The session's last record then, and the blobs that a person had erased. Damage may take the
    /// records of those erasures.
    pub last_offset: Offset,
    pub erased: BTreeSet<String>,
}

impl Memory {
    pub fn of(session: &Reader) -> Self {
        let cache = session.cache(CACHE).unwrap_or_default();
        serde_json::from_slice(&cache).unwrap_or_else(|_| {
            // The cache of version 0.1.0 has only the entries.
            let entries = serde_json::from_slice(&cache);
            Self {
                entries: entries.unwrap_or_else(|_| entries_in_meta(session)),
                ..Self::default()
            }
        })
    }

    /// The entry of the transcript at `path`.
    pub fn entry(&self, path: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.path == path)
    }

    /// Adds an entry, in place of any with the same path.
    pub fn insert(&mut self, entry: Entry) {
        self.entries.retain(|other| other.path != entry.path);
        self.entries.push(entry);
    }

    /// Brings the list in `meta.json` up to date.
    pub fn note_followed_files(&self, journal: &Journal) -> Result<()> {
        if Followed::all_of(journal) != Followed::all_in(&self.entries) {
            journal.update_meta([(FOLLOWED_KEY, followed_files(&self.entries))])?;
        }
        Ok(())
    }

    /// Replaces the cache. What it stands for must be durable. A failure only costs the next run time.
    pub fn save(&self, session: &Reader) {
        let _ = session.put_cache_unlocked(CACHE, &serde_json::to_vec(self).unwrap_or_default());
    }
}

/// A fork or a salvage has the `meta.json` of its source, and follows no file. Its name tells it apart.
fn entries_in_meta(session: &Reader) -> Vec<Entry> {
    let own = Followed::all_of(session).into_iter().filter(|it| is_named_for(session.id(), &it.id));
    let entry = |Followed { path, name, id, file }| Entry {
        path,
        name,
        wanted: id,
        file,
        is_stale: true,
        ..Entry::default()
    };
    own.map(entry).collect()
}

/// Whether `session` is one of `ID`, `ID.2`, `ID.3` and so on.
fn is_named_for(session: &SessionId, id: &str) -> bool {
    let is_number = |rest: &str| rest.strip_prefix('.').is_some_and(|it| it.parse::<u64>().is_ok());
    session.as_str().strip_prefix(id).is_some_and(|rest| rest.is_empty() || is_number(rest))
}
