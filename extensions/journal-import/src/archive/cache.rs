//! The file `archive.cache`, in which an archive remembers what it has read into a session.
//!
//! With it, a run reads only what has changed. Without it, the next run checks the session and compares
//! its files with the stored lines. The paths of those files can't be worked out again, so `meta.json`
//! has them too.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use journal_core::{JsonBuf, Offset, SessionId};
use journal_fs::{Cache, Journal, Reader, View};
use journal_transcript::Protection;
use serde::{Deserialize, Serialize};

use super::resume::Resume;
use crate::error::Result;
use crate::session::protection;
use crate::tools::{FileStamp, SideFile, Title, paths};

const NAME: &str = "archive";

/// The key of `meta.json` that lists the files which the session follows.
pub(super) const FOLLOWED_KEY: &str = "archived_from";

/// A transcript that has been archived.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct TrackedFile {
    /// Where it was, without `.zst`.
    pub path: String,
    /// Its path in the tool's folder.
    pub name: String,
    /// The name that its session has, unless that name was taken.
    #[serde(rename = "wanted")]
    pub preferred_id: String,
    /// Its stamp from just before it was read.
    pub stamp: FileStamp,
    /// The stamps of its side files, by their names.
    pub side_files: BTreeMap<String, FileStamp>,
    pub title: Option<Title>,
    /// Whether its title is not remembered, since that may hold a secret.
    pub hides_title: bool,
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

impl TrackedFile {
    /// The file that is at its path now, compressed or not.
    pub fn source(&self) -> Option<PathBuf> {
        paths::plain_and_zst((&self.path).into()).into_iter().find(|path| path.exists())
    }

    pub fn exists(&self) -> bool {
        self.source().is_some()
    }

    /// Whether this is the title that it had, as far as that is remembered.
    pub fn has_title(&self, title: Option<&Title>) -> bool {
        self.hides_title || self.title.as_ref() == title
    }

    /// Whether `name` is its own but for the project's folder, as after an export for a project that has moved.
    pub fn is_in_other_project(&self, name: &str) -> bool {
        let in_project = |name: &str| name.splitn(3, '/').nth(2).map(str::to_owned);
        in_project(name).is_some_and(|rest| Some(rest) == in_project(&self.name))
    }

    /// Whether this side file is as it was when it was archived.
    pub fn has_side_file(&self, file: &SideFile) -> bool {
        self.side_files.get(&file.name) == Some(&file.stamp)
    }

    /// Notes that these side files have been archived as they are.
    pub fn add_side_files<'a>(&mut self, files: impl IntoIterator<Item = &'a SideFile>) {
        self.side_files.extend(files.into_iter().map(|file| (file.name.clone(), file.stamp)));
    }
}

/// Whether two paths end in the same file name.
pub(super) fn same_file_name(one: &str, other: &str) -> bool {
    Path::new(one).file_name() == Path::new(other).file_name()
}

/// The part of a [`TrackedFile`] that `meta.json` has.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Followed {
    path: String,
    name: String,
    id: String,
    file: usize,
}

impl Followed {
    fn among(files: &[TrackedFile]) -> Vec<Self> {
        let originals = files.iter().filter(|file| !file.is_copy).cloned();
        let mut followed = Vec::from_iter(originals.map(|it| Self {
            path: it.path,
            name: it.name,
            id: it.preferred_id,
            file: it.file,
        }));
        followed.sort_by(|one, other| one.path.cmp(&other.path));
        followed
    }

    fn in_meta(session: &Reader) -> Vec<Self> {
        let read = || session.meta().ok()?.json().get(FOLLOWED_KEY)?.parse().ok();
        read().unwrap_or_default()
    }
}

/// The transcripts that an archive has read into this session. They may be gone, or on another machine.
pub fn archived_from(session: &Reader) -> Vec<PathBuf> {
    let files = ArchiveCache::of(session).files.into_iter();
    files.map(|file| file.source().unwrap_or_else(|| file.path.into())).collect()
}

/// The value under [`FOLLOWED_KEY`] for a session with these files.
pub(super) fn followed_files(files: &[TrackedFile]) -> JsonBuf {
    serde_json::to_value(Followed::among(files)).unwrap_or_default().into()
}

/// All that an archive remembers of a session.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct ArchiveCache {
    /// The transcripts that an archive has imported into the session.
    #[serde(rename = "entries")]
    pub files: Vec<TrackedFile>,
    /// The fingerprint of the session's own files, from when an archive last wrote or checked them.
    pub fingerprint: Option<u64>,
    /// Whether something was wrong with those files then.
    pub is_faulty: bool,
    /// The time of the session's last event then, if it had records that could be packed.
    pub last_unpacked_event: Option<i64>,
    /// The session's last record then.
    pub last_offset: Offset,
    /// The blobs that a person had erased by then. Damage may take the records of those erasures.
    pub erased: BTreeSet<String>,
    /// What had been taken out of the session by then. Damage may take all else that says so.
    #[serde(default)]
    pub protection: Protection,
}

impl ArchiveCache {
    /// Reads a session's cache. It is read even if it is stale, since its fingerprint is what shows that
    /// the session has changed or is damaged.
    pub fn of(session: &Reader) -> Self {
        let cache = session.read_cache(NAME);
        let json = cache.as_ref().map_or(&[][..], Cache::unchecked);
        serde_json::from_slice(json).unwrap_or_else(|_| {
            // The cache of version 0.1.0 has only the list of files.
            let files = serde_json::from_slice(json).unwrap_or_else(|_| files_in_meta(session));
            Self { files, ..Self::default() }
        })
    }

    /// Replaces the cache of the session that `view` shows. The records must be durable before anyone can
    /// read the cache. A failure is not reported, since it only costs the next run some time.
    pub fn save(&self, view: &View) {
        let _ = Cache::write(view, NAME, "1", &serde_json::to_vec(self).unwrap_or_default());
    }

    /// What has been taken out of `session`, which has this cache and may be damaged.
    pub fn protection_of(&self, session: &Reader) -> Protection {
        self.protection | protection::of(session)
    }

    /// Notes what has been taken out of the session. If anything has, it forgets what was made from the sources'
    /// text: their titles, and the checksums by which a reading is resumed.
    pub fn protect(&mut self, protection: Protection) {
        self.protection = self.protection | protection;
        if self.protection.is_any() {
            for file in &mut self.files {
                (file.title, file.hides_title, file.resume) = (None, true, None);
            }
        }
    }

    /// The transcript that was archived from `path`.
    pub fn file(&self, path: &str) -> Option<&TrackedFile> {
        self.files.iter().find(|file| file.path == path)
    }

    /// Adds a file, in place of any with the same path.
    pub fn insert(&mut self, file: TrackedFile) {
        self.files.retain(|other| other.path != file.path);
        self.files.push(file);
        self.protect(self.protection);
    }

    /// Brings the list of files in `meta.json` up to date.
    pub fn update_meta(&self, journal: &Journal) -> Result<()> {
        if Followed::in_meta(journal) != Followed::among(&self.files) {
            journal.update_meta([(FOLLOWED_KEY, followed_files(&self.files))])?;
        }
        Ok(())
    }
}

/// The files that `meta.json` lists. A fork or a salvage has the `meta.json` of its source but follows
/// no file, and its name is what tells it apart.
fn files_in_meta(session: &Reader) -> Vec<TrackedFile> {
    let own =
        Followed::in_meta(session).into_iter().filter(|it| is_named_for(session.id(), &it.id));
    let tracked = |Followed { path, name, id, file }| TrackedFile {
        path,
        name,
        preferred_id: id,
        file,
        is_stale: true,
        ..TrackedFile::default()
    };
    own.map(tracked).collect()
}

/// Whether `session` is one of `ID`, `ID.2`, `ID.3` and so on.
fn is_named_for(session: &SessionId, id: &str) -> bool {
    let is_number = |rest: &str| rest.strip_prefix('.').is_some_and(|it| it.parse::<u64>().is_ok());
    session.as_str().strip_prefix(id).is_some_and(|rest| rest.is_empty() || is_number(rest))
}
