//! Finding the files that may be transcripts.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::memory::{Entry, Stamp};
use crate::error::Error;
use crate::report::warning::{Reporter, SkipReason, Warning};
use crate::tools::names::{set_aside, without_zst};
use crate::tools::side_folder::{self as side, SideFile, SideFolder};
use crate::tools::titles::{Title, Titles};

/// A file that may be a transcript.
#[derive(Debug, Default)]
pub(super) struct Found {
    /// Its path as the walk reached it. Links in that may be what gives it the tool's layout.
    pub path: PathBuf,
    /// What it is known by, however it is reached: its folder's real path, and its name without `.zst`.
    pub key: String,
    pub stamp: Stamp,
    /// Its side files, but for subagents, which are found as files of their own.
    pub side_files: Vec<(SideFile, Stamp)>,
    /// If it lies in a side folder: the key of the transcript that has that, and its name in there.
    pub owner: Option<(String, String)>,
    /// Whether the caller gave its path.
    pub is_named: bool,
    /// The title that a file beside it gives it.
    pub title: Option<Title>,
}

impl Found {
    /// Whether nothing has changed since it got this entry.
    pub fn is_as(&self, entry: &Entry) -> bool {
        (entry.stamp, &entry.title, entry.is_stale) == (self.stamp, &self.title, false)
            && self.has_side_files_of(entry)
    }

    /// Whether each of its side files is as it was when it got this entry.
    pub fn has_side_files_of(&self, entry: &Entry) -> bool {
        self.side_files.iter().all(|(file, stamp)| entry.side_files.get(&file.name) == Some(stamp))
    }
}

fn stamped(files: Vec<SideFile>) -> impl Iterator<Item = (SideFile, Stamp)> {
    files.into_iter().filter_map(|file| {
        let stamp = Stamp::of(&file.path.symlink_metadata().ok()?);
        Some((file, stamp))
    })
}

/// Whether a file in a folder is worth opening.
pub(super) fn has_transcripts_name(path: &Path) -> bool {
    let extension = without_zst(path).extension().map(|it| it.to_ascii_lowercase());
    extension.is_some_and(|extension| extension == "jsonl" || extension == "ndjson")
        || set_aside(path).is_some()
}

/// A walk through some folders.
#[derive(Debug, Default)]
pub(super) struct Walk {
    pub found: Vec<Found>,
    /// The side folders that have no transcript, each under the path that it would have.
    pub strays: Vec<Found>,
    pub titles: Titles,
    pub skipped: u64,
    pub failed: Vec<(PathBuf, Error)>,
    /// The folders that have been entered, so that no link leads into one again.
    folders: HashSet<(u64, u64)>,
    keys: HashSet<String>,
    /// The folder of the last file, and its real path.
    last_folder: (PathBuf, PathBuf),
}

impl Walk {
    /// A walk that stays out of the archive's own folder.
    pub fn avoiding(base: &Path) -> Self {
        let base = fs::metadata(base).ok().map(|base| (base.dev(), base.ino()));
        Self { folders: base.into_iter().collect(), ..Self::default() }
    }

    /// Takes in a file, or all that is below a folder.
    pub fn add(&mut self, root: &Path, is_named: bool, reporter: &mut Reporter<'_>) {
        let root = match fs::metadata(root).and_then(|_| std::path::absolute(root)) {
            Ok(root) => root,
            Err(error) => return self.fail(root, error),
        };
        let mut paths = vec![root.clone()];
        while let Some(path) = paths.pop() {
            let is_root = path == root;
            match fs::metadata(&path) {
                Ok(file) if file.is_dir() => {
                    paths.extend(self.enter(&path, &file, is_root, reporter))
                }
                Ok(_) if !(has_transcripts_name(&path) || (is_root && is_named)) => {
                    self.skipped += 1
                }
                Ok(file) if file.is_file() => {
                    self.add_file(path, &file, is_root && is_named, reporter)
                }
                Ok(_) => self.skip(path, SkipReason::NotRegular, reporter),
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    self.fail(&path, error)
                }
                Err(_) if path.is_symlink() => self.skip(path, SkipReason::BrokenLink, reporter),
                // The tool has just deleted it.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => self.fail(&path, error),
            }
        }
    }

    /// What is in a folder that has not been entered yet, the last name first.
    fn enter(
        &mut self,
        path: &Path,
        folder: &Metadata,
        is_root: bool,
        reporter: &mut Reporter<'_>,
    ) -> Vec<PathBuf> {
        if let Some(transcript) = side::owner(path) {
            // Otherwise the walk meets the transcript too, and its side folder comes with that.
            return Vec::from_iter(is_root.then_some(transcript));
        }
        if !self.folders.insert((folder.dev(), folder.ino())) {
            let target = path.canonicalize().ok().filter(|_| path.is_symlink());
            if target.is_some_and(|target| Path::new(&self.key(path)).starts_with(target)) {
                self.skip(path.to_owned(), SkipReason::BrokenLink, reporter);
            }
            return Vec::new();
        }
        if side::is_stray(path) {
            // The walk goes on into it, and meets its subagents and whatever can't be read.
            let files = SideFolder::list(path, &mut Reporter::new(&mut ())).others;
            let (path, side_files) = (path.with_extension("jsonl"), stamped(files).collect());
            let key = self.key(&path);
            self.strays.push(Found { path, key, side_files, ..Found::default() });
        }
        let entries =
            fs::read_dir(path).and_then(|entries| entries.map(|it| Ok(it?.path())).collect());
        let mut entries: Vec<PathBuf> = entries.unwrap_or_else(|error| {
            self.fail(path, error);
            Vec::new()
        });
        entries.sort_unstable_by(|one, other| other.as_os_str().cmp(one.as_os_str()));
        entries
    }

    fn add_file(
        &mut self,
        path: PathBuf,
        file: &Metadata,
        is_named: bool,
        reporter: &mut Reporter<'_>,
    ) {
        // While Codex compresses a file, both forms are there, and only the plain one is sure to be whole.
        let plain = without_zst(&path);
        if plain != path && plain.is_file() && !is_named {
            self.skipped += 1;
            return;
        }
        let key = self.key(&path);
        if !self.keys.insert(key.clone()) {
            return;
        }
        let folder = SideFolder::of(&path, reporter);
        self.failed.extend(folder.errors);
        self.skipped += folder.skipped;
        for (file, stamp) in stamped(folder.subagents) {
            let (owner, key) = (Some((key.clone(), file.name)), self.key(&file.path));
            if self.keys.insert(key.clone()) {
                self.found.push(Found { path: file.path, key, stamp, owner, ..Found::default() });
            }
        }
        let title = self.titles.of(&path, &folder.others);
        let (stamp, side_files) = (Stamp::of(file), stamped(folder.others).collect());
        self.found.push(Found { path, key, stamp, side_files, owner: None, is_named, title });
    }

    fn key(&mut self, path: &Path) -> String {
        let folder = path.parent().unwrap_or(path);
        if self.last_folder.0 != folder {
            self.last_folder =
                (folder.to_owned(), folder.canonicalize().unwrap_or_else(|_| folder.to_owned()));
        }
        without_zst(&self.last_folder.1.join(path.file_name().unwrap_or_default()))
            .to_string_lossy()
            .into_owned()
    }

    fn skip(&mut self, path: PathBuf, reason: SkipReason, reporter: &mut Reporter<'_>) {
        self.skipped += 1;
        reporter.warn(Warning::Skipped { path, reason });
    }

    fn fail(&mut self, path: &Path, error: io::Error) {
        self.failed.push((path.to_owned(), Error::read(path, error)));
    }
}
