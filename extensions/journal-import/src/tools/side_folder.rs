//! The files that Claude Code keeps beside a transcript: subagents, large results and the like.
//!
//! They are looked for in the folder that has the transcript's name, and never at a path that the
//! transcript gives.

use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use journal_core::Json;
use walkdir::WalkDir;

use super::paths::{FileStamp, is_uuid, plain_and_zst, stem, without_zst};
use crate::error::Error;
use crate::report::{Reporter, SkipReason, Warning};

/// The side file that holds the name which a person gave to the session.
pub(super) const TITLE_FILE: &str = "custom-title.json";

/// A file in a transcript's side folder.
#[derive(Clone, Debug)]
pub(crate) struct SideFile {
    pub path: PathBuf,
    /// Its path in that folder.
    pub name: String,
    pub stamp: FileStamp,
}

/// What lies in a side folder.
#[derive(Debug, Default)]
pub(crate) struct SideFolder {
    pub subagents: Vec<SideFile>,
    pub others: Vec<SideFile>,
    /// How many links and special files were passed over.
    pub skipped: u64,
    /// The folders and files that could not be examined.
    pub errors: Vec<(PathBuf, Error)>,
}

impl SideFolder {
    /// Lists the side folder of the transcript at `path`.
    pub fn of(path: &Path, reporter: &mut Reporter<'_>) -> Self {
        let dir = without_zst(path).with_extension("");
        if dir == path || !dir.is_dir() || owner(&dir).is_none() {
            return Self::default();
        }
        Self::list(&dir, reporter)
    }

    /// Lists a side folder. It follows no link, since a link could lead out of the folder.
    pub fn list(dir: &Path, reporter: &mut Reporter<'_>) -> Self {
        let mut folder = Self::default();
        for entry in WalkDir::new(dir).follow_root_links(false).sort_by_file_name() {
            let added = entry.and_then(|entry| folder.add(dir, entry, reporter));
            folder.errors.extend(added.err().and_then(|error| walk_failure(dir, error)));
        }
        folder
    }

    fn add(
        &mut self,
        dir: &Path,
        entry: walkdir::DirEntry,
        reporter: &mut Reporter<'_>,
    ) -> walkdir::Result<()> {
        let kind = entry.file_type();
        if kind.is_file() {
            let (stamp, path) = (FileStamp::of(&entry.metadata()?), entry.into_path());
            let name = path.strip_prefix(dir).unwrap_or(&path).to_string_lossy().into_owned();
            let is_subagent = stem(&path).starts_with("agent-") && name.ends_with(".jsonl");
            let list = if is_subagent { &mut self.subagents } else { &mut self.others };
            list.push(SideFile { path, name, stamp });
        } else if !kind.is_dir() {
            let reason = if kind.is_symlink() { SkipReason::Link } else { SkipReason::NotRegular };
            self.skipped += 1;
            reporter.warn(Warning::Skipped { path: entry.into_path(), reason });
        }
        Ok(())
    }
}

/// The path and the error to report for a failure in a walk through `root`. A file that the tool has
/// just deleted is no failure.
pub(crate) fn walk_failure(root: &Path, error: walkdir::Error) -> Option<(PathBuf, Error)> {
    let path = error.path().unwrap_or(root).to_owned();
    let source = error.into_io_error().filter(|source| source.kind() != NotFound)?;
    let error = Error::read(&path, source);
    Some((path, error))
}

/// The transcript whose side folder `dir` is, if it is a side folder. Any folder may share a file's
/// name, so the folder must also have a UUID for a name, or the usual content.
pub(crate) fn owner(dir: &Path) -> Option<PathBuf> {
    let name = dir.file_name()?.to_str()?;
    let candidates = plain_and_zst(dir.with_file_name(format!("{name}.jsonl")));
    let transcript = candidates.into_iter().find(|path| path.is_file())?;
    (is_uuid(name) || has_usual_content(dir)).then_some(transcript)
}

/// Whether `dir` is the side folder of a transcript that is no longer beside it.
pub(crate) fn is_stray(dir: &Path) -> bool {
    dir.file_name().and_then(|name| name.to_str()).is_some_and(is_uuid) && has_usual_content(dir)
}

fn has_usual_content(dir: &Path) -> bool {
    let is_there = |name| dir.join(name).symlink_metadata().is_ok();
    ["subagents", "tool-results", TITLE_FILE].into_iter().any(is_there)
}

/// The path in the tool's folder of a side file, given that of its `transcript`.
pub(crate) fn name_in_home(transcript: &str, in_folder: &str) -> String {
    format!("{}/{in_folder}", Path::new(transcript).with_extension("").display())
}

/// The name of the file in which a line of Claude Code says that a large result was saved.
pub(crate) fn saved_result(line: Json<'_>) -> Option<String> {
    const KEY: &str = "persistedOutputPath";
    memchr::memmem::find(line.text().as_bytes(), KEY.as_bytes())?;
    let path = line.get("toolUseResult")?.get(KEY)?.as_str()?;
    path.rsplit(['/', '\\']).next().map(str::to_owned)
}
