//! Choosing the path in its tool's folder at which the tool will find a transcript.

use std::path::{Component, Path, PathBuf};

use journal_transcript::{Format, Layout};

use crate::error::{Error, Result};
use crate::session::StoredSession;
use crate::tools::codex;
use crate::tools::paths::{is_uuid, set_aside, stem};

/// The folder that is written to, and the directory in which the project now lies, if that was given.
#[derive(Clone, Copy)]
pub(super) struct Destination<'a> {
    pub dir: &'a Path,
    pub cwd: Option<&'a Path>,
}

impl Destination<'_> {
    /// The path in the tool's folder for the transcript that was imported as `name`. `usual` gives what the
    /// tool would call its file.
    pub fn name(
        self,
        session: &StoredSession,
        name: String,
        usual: impl FnOnce() -> Result<String>,
    ) -> Result<String> {
        let format = session.format()?;
        let layout = format.layout();
        let parts = Vec::from_iter(name.splitn(3, '/'));
        let Some(project_folder) = layout.project_folder else {
            let is_loose = parts.len() == 1 && self.cwd.is_some();
            return Ok(if is_loose { codex::rollout_in_home(&usual()?) } else { name });
        };
        let top = layout.folders[0];
        let wanted = self.cwd.map(|cwd| project_folder(&cwd.to_string_lossy()));
        let named = self.project_named_by_dir(layout);
        if wanted.is_some() && named.is_some() && wanted != named {
            let why = "is the tool's folder for another directory than the one that was given";
            return Err(Error::InTheWay { path: self.dir.to_owned(), why });
        }
        Ok(match (&parts[..], wanted) {
            (&[first, old, rest], None) if first == top => {
                let project = match named {
                    None => self.project_that_has(session, top, rest)?,
                    named => named,
                };
                format!("{top}/{}/{rest}", project.as_deref().unwrap_or(old))
            }
            (&[_, _, rest], Some(project)) if format != Format::Claude || is_claudes_own(rest) => {
                format!("{top}/{project}/{rest}")
            }
            (&[file], Some(project)) if format == Format::Claude && is_claudes_own(file) => {
                format!("{top}/{project}/{file}")
            }
            (_, Some(project)) => format!("{top}/{project}/{}", usual()?),
            (_, None) => name,
        })
    }

    /// The name of the folder, if it is one that the tool keeps for a project. Such a name is made of an
    /// absolute path, so it starts with a hyphen, which tells it from a person's own `~/projects/backup`.
    fn project_named_by_dir(self, layout: &Layout) -> Option<String> {
        let dir = resolved(self.dir);
        let name = dir.file_name()?.to_str()?;
        (name.starts_with('-') && dir.parent()?.ends_with(layout.folders[0])).then(|| name.into())
    }

    /// The project whose folder has `file` already, among those in which the session has ever had it. The newest
    /// wins. A session that went on under another path on another machine so comes back to where it started.
    fn project_that_has(
        self,
        session: &StoredSession,
        top: &str,
        file: &str,
    ) -> Result<Option<String>> {
        let is_top = resolved(self.dir).ends_with(top);
        let projects = if is_top { self.dir.to_owned() } else { self.dir.join(top) };
        let project_of = |name: &String| Some(name.split('/').nth(1)?.to_owned());
        let has_it = |project: &String| projects.join(project).join(file).is_file();
        Ok(session.all_names()?.iter().rev().filter_map(project_of).find(has_it))
    }
}

/// Whether Claude Code chose this path in a project's folder. The file's lines may have another session's id then.
fn is_claudes_own(path: &str) -> bool {
    let is_subagent = path.starts_with("agent-") || path.contains('/');
    is_subagent || is_uuid(&stem(Path::new(path))) || set_aside(Path::new(path)).is_some()
}

/// `path` as a program that runs there sees it: absolute, and without links as far as it exists.
pub(super) fn resolved(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in std::path::absolute(path).unwrap_or_else(|_| path.to_owned()).components() {
        match part {
            Component::ParentDir => drop(resolved.pop()),
            part => resolved.push(part),
        }
        resolved = resolved.canonicalize().unwrap_or(resolved);
    }
    resolved
}
