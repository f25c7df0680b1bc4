//! The paths of Codex's rollouts, which Codex compresses and moves between two folders.

use std::path::{Path, PathBuf};

use super::paths::plain_and_zst;

/// The folder that holds rollouts by date, and the folder for those that the user has put away.
const ROLLOUTS: &str = "sessions";
pub(crate) const ARCHIVED_ROLLOUTS: &str = "archived_sessions";

/// Splits a name such as `rollout-2026-01-02T10-00-00-ID.jsonl` into its date and what follows its time.
fn split_name(path: &Path) -> Option<(&str, &str)> {
    let name = path.file_name()?.to_str()?.strip_prefix("rollout-")?;
    let (date, rest) = name.split_once('T')?;
    Some((date, rest.get("10-00-00-".len()..)?))
}

/// The folder for the day of the rollout at `path`, such as `sessions/2026/01/02`.
fn folder_of_day(path: &Path) -> Option<String> {
    Some(format!("{ROLLOUTS}/{}", split_name(path)?.0.replace('-', "/")))
}

/// Codex's own folder, in which the rollout at `path` lies.
fn home(path: &Path) -> Option<&Path> {
    let is_top = |folder: &&Path| folder.ends_with(ROLLOUTS) || folder.ends_with(ARCHIVED_ROLLOUTS);
    path.ancestors().skip(1).take(4).find(is_top)?.parent()
}

/// The id of the thread that the rollout at `path` belongs to.
pub(crate) fn thread_id(path: &Path) -> Option<&str> {
    split_name(path)?.1.split(['_', '.']).next()
}

/// The file in which Codex keeps the name of the thread whose rollout is at `path`.
pub(super) fn session_index(path: &Path) -> Option<PathBuf> {
    Some(home(path)?.join("session_index.jsonl"))
}

/// Where to export the rollout called `file_name` along with the rollout at the path `other`. If `other`
/// is a path in Codex's folder, so is the result. Otherwise both are bare names.
pub(crate) fn rollout_beside(other: &str, file_name: &str) -> String {
    if other.contains('/') { rollout_in_home(file_name) } else { file_name.to_owned() }
}

/// The path in Codex's folder of the rollout called `file_name`.
pub(crate) fn rollout_in_home(file_name: &str) -> String {
    match folder_of_day(file_name.as_ref()) {
        Some(folder) => format!("{folder}/{file_name}"),
        None => file_name.to_owned(),
    }
}

/// The paths at which a tool may have the transcript that belongs at `path`, starting with `path`.
pub(crate) fn possible_paths(path: &Path) -> Vec<PathBuf> {
    let mut paths = vec![path.to_owned()];
    if let (Some(home), Some(day), Some(name)) = (home(path), folder_of_day(path), path.file_name())
    {
        let moved = [&*day, ARCHIVED_ROLLOUTS].map(|folder| home.join(folder).join(name));
        paths.extend(moved.into_iter().filter(|moved| moved != path));
    }
    paths.into_iter().flat_map(plain_and_zst).collect()
}
