//! Finding the tools' folders on this machine.

use std::env;
use std::path::{Path, PathBuf};

use journal_transcript::Format;

use crate::input::Input;

/// A tool's settings are far smaller than this.
const MAX_SETTINGS_BYTES: usize = 1 << 20;

/// The folders in which the tools keep their transcripts, whether they exist or not.
///
/// As for the tools, `CLAUDE_CONFIG_DIR`, `CODEX_HOME` and `PI_CODING_AGENT_DIR` each take the place of
/// a default. `PI_CODING_AGENT_SESSION_DIR` and the `sessionDir` in pi's `settings.json` each add a folder.
pub fn tool_folders() -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for &format in Format::ALL {
        let Some(home) = home_of(format) else { continue };
        folders.extend(format.layout().folders.iter().map(|folder| home.join(folder)));
    }
    let pi_settings = home_of(Format::Pi).and_then(|it| read_settings(&it.join("settings.json")));
    folders.extend(from_variable("PI_CODING_AGENT_SESSION_DIR"));
    folders.extend(pi_settings.and_then(|it| expand(it.get("sessionDir")?.as_str()?.into())));
    folders
}

/// The folder that a tool uses on this machine, such as `~/.claude`.
pub(crate) fn home_of(format: Format) -> Option<PathBuf> {
    let layout = format.layout();
    from_variable(layout.home_variable).or_else(|| Some(env::home_dir()?.join(layout.home)))
}

fn from_variable(name: &str) -> Option<PathBuf> {
    expand(env::var_os(name)?.into())
}

/// Replaces a leading `~` with the user's home directory. An empty path counts as none.
fn expand(path: PathBuf) -> Option<PathBuf> {
    match (path.strip_prefix("~"), env::home_dir()) {
        _ if path.as_os_str().is_empty() => None,
        (Ok(rest), Some(home)) => Some(home.join(rest)),
        _ => Some(path),
    }
}

/// Reads a tool's small JSON file. Like the tool, we go on without a file that can't be read.
pub(super) fn read_settings(path: &Path) -> Option<serde_json::Value> {
    let input = path.is_file().then(|| Input::open(path))?.ok()?;
    serde_json::from_slice(&input.into_document(MAX_SETTINGS_BYTES).ok()?).ok()
}
