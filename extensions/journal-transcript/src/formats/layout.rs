//! Where a tool keeps its transcripts, and what it calls them.

use std::path::Path;

use jiff::Timestamp;

/// How one tool lays out its files.
#[derive(Debug)]
pub struct Layout {
    /// The tool's own folder in the user's home directory, such as `.claude`.
    pub home: &'static str,
    /// The environment variable that names another folder in place of [`home`](Self::home).
    pub home_variable: &'static str,
    /// The folders in there that hold transcripts, such as `projects`. The usual one comes first.
    pub folders: &'static [&'static str],
    /// If the tool has a folder in there for each project: its name, given the project's directory.
    pub project_folder: Option<fn(&str) -> String>,
    /// Whether a transcript may lie at a path with these parts. The first part is one of `folders`.
    pub(super) has_shape: fn(&[&str]) -> bool,
    pub(super) file_name: fn(&str, Timestamp) -> String,
}

impl Layout {
    /// The part of an absolute `path` that lies in the tool's folder, such as
    /// `projects/-home-dev/ID.jsonl`. The result is `None` if the tool would keep no transcript there.
    pub fn path_in_home(&self, path: &Path) -> Option<String> {
        let parts: Vec<_> = path.iter().map(|part| part.to_string_lossy()).collect();
        let parts: Vec<&str> = parts.iter().map(AsRef::as_ref).collect();
        let mut endings = (2..parts.len()).map(|depth| &parts[parts.len() - depth..]);
        let ending = endings.find(|it| self.folders.contains(&it[0]) && (self.has_shape)(it))?;
        (!ending.contains(&"..")).then(|| ending.join("/"))
    }

    /// What the tool would call the file of a session that has this `id` and began at `start`.
    pub fn file_name(&self, id: &str, start: Timestamp) -> String {
        (self.file_name)(id, start)
    }
}
