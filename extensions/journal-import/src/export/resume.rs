//! The shell command with which a tool goes on with an exported transcript.

use std::path::{Path, PathBuf};

use journal_transcript::Format;

use super::lines::Export;
use super::place::resolved;
use crate::error::Result;
use crate::tools::paths::{is_uuid, stem, without_zst};
use crate::tools::{codex, home_of, session_names};

/// How to go on with a transcript that [`Export::write_to`] has written.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resume {
    /// A line for a POSIX shell, such as `cd /home/dev/shop && claude --resume ID`.
    pub command: String,
    /// The directory that the command changes to. It is `None` if the project's place on this machine is not
    /// known, and then the command must be run in the project.
    pub cwd: Option<PathBuf>,
}

impl Export {
    /// How to go on with the session, whose file is at `transcript`. That is the first of the paths that
    /// [`write_to`](Self::write_to) returns.
    ///
    /// If the file is not in the folder that the tool uses, the command names the folder in the tool's variable.
    /// The result is `None` if the tool would not find the file: if that lies loose, under a name that is not
    /// the tool's, or in another tool's folder.
    ///
    /// # Errors
    ///
    /// [`Error::NotImported`](crate::Error::NotImported), or another if the session can no longer be read.
    pub fn resume(&self, transcript: &Path) -> Result<Option<Resume>> {
        let (format, path) = (self.session.format()?, resolved(transcript));
        let (layout, plain) = (format.layout(), without_zst(&path));
        let in_home = layout.path_in_home(&plain);
        let parts = Vec::from_iter(in_home.iter().flat_map(|name| name.split('/')));

        let home = path.ancestors().nth(parts.len()).filter(|_| in_home.is_some());
        let is_other_tools = |other: &Format| {
            *other != format && home_of(*other).is_some_and(|it| Some(&*resolved(&it)) == home)
        };

        let id = self.session.tool_id_and_start(self.session.newest_file()?)?.0;
        // pi is given the file itself. The others look for a file that is named for the session's id.
        let id = match (format, &parts[..]) {
            (Format::Pi, _) => Some(id),
            _ if Format::ALL.iter().any(is_other_tools) => None,
            // A subagent goes on as a part of the session in whose side folder it lies.
            (Format::Claude, [_, _, own, ..]) => {
                Some(stem(Path::new(own))).filter(|it| is_uuid(it) || *it == id)
            }
            (Format::Codex, [_, ..]) => codex::thread_id(&plain).map(|_| id),
            _ => None,
        };
        let Some(id) = id.as_deref().and_then(session_names::from_tool_id) else { return Ok(None) };
        let mut steps = match format {
            Format::Claude => vec![format!("claude --resume {id}")],
            Format::Codex if parts.first() == Some(&codex::ARCHIVED_ROLLOUTS) => {
                vec![format!("codex unarchive {id}"), format!("codex resume {id}")]
            }
            Format::Codex => vec![format!("codex resume {id}")],
            _ => vec![format!("pi --session {}", quoted(&path))],
        };
        if let Some(home) = home.filter(|_| format != Format::Pi)
            && !is_in_use(format, parts[0], home)
        {
            for step in &mut steps {
                *step = format!("{}={} {step}", layout.home_variable, quoted(home));
            }
        }

        let is_its_folder = |cwd: &Path| match layout.project_folder.zip(parts.get(1)) {
            Some((folder_of, folder)) => folder_of(&cwd.to_string_lossy()) == *folder,
            None => true,
        };
        let stored = self.session.reader.meta().ok().and_then(|meta| Some(meta.cwd()?.to_string()));
        let stored = stored.map(PathBuf::from).filter(|it| it.is_absolute() && it.is_dir());
        let cwd = self.cwd.clone().or(stored.filter(|cwd| is_its_folder(cwd)));
        steps.splice(..0, cwd.iter().map(|cwd| format!("cd {}", quoted(cwd))));
        Ok(Some(Resume { command: steps.join(" && "), cwd }))
    }
}

/// Whether the tool, as it is set up here, reads its `folder` of transcripts in `home`.
fn is_in_use(format: Format, folder: &str, home: &Path) -> bool {
    home_of(format).is_some_and(|used| resolved(&used.join(folder)) == home.join(folder))
}

/// An absolute `path` as one word for a shell. No path that exists has a NUL, which no shell could take.
fn quoted(path: &Path) -> String {
    shlex::try_quote(&path.to_string_lossy()).map_or("''".to_owned(), String::from)
}
