//! Finding the files that may be transcripts.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::cache::TrackedFile;
use crate::error::Error;
use crate::report::{Reporter, SkipReason, Warning};
use crate::tools::paths::{has_transcript_name, without_zst};
use crate::tools::{FileStamp, SideFile, SideFolder, Title, Titles, side_folder};

/// A file that may be a transcript.
#[derive(Debug, Default)]
pub(super) struct FoundFile {
    /// Its path as the walk reached it. Links in this path may be what gives it the tool's layout.
    pub path: PathBuf,
    /// What it is known by, however it is reached: its folder's real path, and its name without `.zst`.
    pub key: String,
    pub stamp: FileStamp,
    /// Its side files. Subagents are not among them, and are found as files of their own.
    pub side_files: Vec<SideFile>,
    /// For a subagent: the key of its parent's transcript, and its own path in that one's side folder.
    pub owner: Option<(String, String)>,
    /// Whether the caller gave its path.
    pub is_named: bool,
    /// The title that a file beside it gives it.
    pub title: Option<Title>,
}

impl FoundFile {
    /// Whether nothing has changed since it was archived as `tracked`.
    pub fn is_unchanged(&self, tracked: &TrackedFile) -> bool {
        (tracked.stamp, tracked.is_stale) == (self.stamp, false)
            && tracked.has_title(self.title.as_ref())
            && self.side_files.iter().all(|file| tracked.has_side_file(file))
    }
}

/// A walk through some folders.
#[derive(Debug, Default)]
pub(super) struct Walk {
    pub found: Vec<FoundFile>,
    /// The side folders that have no transcript. Each is listed as the transcript that it lacks.
    pub strays: Vec<FoundFile>,
    pub titles: Titles,
    pub skipped: u64,
    pub failed: Vec<(PathBuf, Error)>,
    /// The device and inode of each folder that has been entered, so that no link leads into it again.
    folders: HashSet<(u64, u64)>,
    keys: HashSet<String>,
    /// The folder of the last file, and that folder's real path.
    last_folder: (PathBuf, PathBuf),
}

impl Walk {
    /// A walk that stays out of the archive's own folder.
    pub fn avoiding(base: &Path) -> Self {
        let base = fs::metadata(base).ok().map(|base| (base.dev(), base.ino()));
        Self { folders: base.into_iter().collect(), ..Self::default() }
    }

    /// Adds a file, or all that is below a folder. If the file `is_named`, it may be called anything.
    pub fn add(&mut self, root: &Path, is_named: bool, reporter: &mut Reporter<'_>) {
        match fs::metadata(root).and_then(|file| Ok((file, std::path::absolute(root)?))) {
            Ok((file, root)) if !file.is_dir() => self.add_file(root, &file, is_named, reporter),
            // A side folder is found through its transcript.
            Ok((_, root)) => match side_folder::owner(&root) {
                Some(transcript) => self.add(&transcript, false, reporter),
                None => self.add_folder(&root, reporter),
            },
            Err(error) => self.fail(root, error),
        }
    }

    fn add_folder(&mut self, root: &Path, reporter: &mut Reporter<'_>) {
        let sorted =
            WalkDir::new(root).sort_by(|a, b| a.path().as_os_str().cmp(b.path().as_os_str()));
        let mut entries = sorted.into_iter();
        while let Some(entry) = entries.next() {
            let (is_link, path) = match entry {
                Ok(entry) => (entry.depth() > 0 && entry.path_is_symlink(), entry.into_path()),
                Err(error) => {
                    self.failed.extend(side_folder::walk_failure(root, error));
                    continue;
                }
            };
            match fs::metadata(&path) {
                // If `walkdir` followed links itself, its errors would not always say which link failed.
                Ok(file) if file.is_dir() && is_link => self.add_folder(&path, reporter),
                Ok(file) if file.is_dir() => {
                    if !self.enter(&path, &file, reporter) {
                        entries.skip_current_dir();
                    }
                }
                Ok(file) => self.add_file(path, &file, false, reporter),
                Err(error) if is_link && error.kind() != io::ErrorKind::PermissionDenied => {
                    self.skip(path, SkipReason::BrokenLink, reporter)
                }
                // The tool has just deleted it.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => self.fail(&path, error),
            }
        }
    }

    /// Whether the walk is to go into a folder. It enters no folder twice, and leaves a side folder to be
    /// listed with its transcript.
    fn enter(&mut self, path: &Path, folder: &Metadata, reporter: &mut Reporter<'_>) -> bool {
        if side_folder::owner(path).is_some() {
            return false;
        }
        if !self.folders.insert((folder.dev(), folder.ino())) {
            let target = path.canonicalize().ok().filter(|_| path.is_symlink());
            let is_loop = target.is_some_and(|it| Path::new(&self.key(path)).starts_with(it));
            if is_loop {
                self.skip(path.to_owned(), SkipReason::BrokenLink, reporter);
            }
            return false;
        }
        if side_folder::is_stray(path) {
            // The walk goes on into it, and so meets its subagents and whatever can't be read.
            let side_files = SideFolder::list(path, &mut Reporter::default()).others;
            let path = path.with_extension("jsonl");
            let key = self.key(&path);
            self.strays.push(FoundFile { path, key, side_files, ..FoundFile::default() });
        }
        true
    }

    fn add_file(
        &mut self,
        path: PathBuf,
        file: &Metadata,
        is_named: bool,
        reporter: &mut Reporter<'_>,
    ) {
        if !is_named && !has_transcript_name(&path) {
            self.skipped += 1;
            return;
        }
        if !file.is_file() {
            return self.skip(path, SkipReason::NotRegular, reporter);
        }
        // While Codex compresses a file, both forms are there. Only the plain form is sure to be whole.
        let plain = without_zst(&path);
        if !is_named && plain != path && plain.is_file() {
            self.skipped += 1;
            return;
        }
        let key = self.key(&path);
        if !self.keys.insert(key.clone()) {
            return;
        }
        let SideFolder { subagents, others: side_files, skipped, errors } =
            SideFolder::of(&path, reporter);
        self.failed.extend(errors);
        self.skipped += skipped;
        for SideFile { path, name, stamp } in subagents {
            let (owner, key) = (Some((key.clone(), name)), self.key(&path));
            if self.keys.insert(key.clone()) {
                self.found.push(FoundFile { path, key, stamp, owner, ..FoundFile::default() });
            }
        }
        let (stamp, title) = (FileStamp::of(file), self.titles.of(&path, &side_files));
        self.found.push(FoundFile { path, key, stamp, side_files, owner: None, is_named, title });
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
