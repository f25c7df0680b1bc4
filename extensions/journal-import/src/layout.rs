//! Where the tools keep their files, and what they call them.

use std::env;
use std::path::{Path, PathBuf};

use journal_core::SessionId;

use crate::error::Result;
use crate::formats::Format;
use crate::heading::Heading;

/// Leaves room in a session's id for a subagent's name and a number.
const MAX_NAME_BYTES: usize = 100;

/// The folders in which the tools keep their transcripts, whether they exist or not.
///
/// It honours `CLAUDE_CONFIG_DIR`, `CODEX_HOME`, `PI_CODING_AGENT_DIR` and
/// `PI_CODING_AGENT_SESSION_DIR`. As for the tools, each takes the place of the default.
pub fn tool_folders() -> Vec<PathBuf> {
    let home = env::home_dir();
    let variable = |name| {
        let path = PathBuf::from(env::var_os(name).filter(|path| !path.is_empty())?);
        match (path.strip_prefix("~"), &home) {
            (Ok(rest), Some(home)) => Some(home.join(rest)),
            _ => Some(path),
        }
    };
    let below = |name, default: &str, folder: &str| {
        Some(variable(name).or_else(|| Some(home.as_ref()?.join(default)))?.join(folder))
    };
    let folders = [
        below("CLAUDE_CONFIG_DIR", ".claude", "projects"),
        below("CODEX_HOME", ".codex", "sessions"),
        below("CODEX_HOME", ".codex", "archived_sessions"),
        below("PI_CODING_AGENT_DIR", ".pi/agent", "sessions"),
        variable("PI_CODING_AGENT_SESSION_DIR"),
    ];
    folders.into_iter().flatten().collect()
}

/// `path` as it is called when it is not compressed.
pub(crate) fn without_zst(path: &Path) -> PathBuf {
    match path.extension().is_some_and(|extension| extension == "zst") {
        true => path.with_extension(""),
        false => path.to_owned(),
    }
}

/// A transcript's path in its tool's folder, such as `projects/-home-dev/ID.jsonl`. Of a file
/// that doesn't lie as the tool lays them out, it is the name alone.
pub(crate) fn name(format: Format, path: &Path) -> String {
    // A link may be what gives it the layout, or what hides that.
    let spellings = [std::path::absolute(path), path.canonicalize()].into_iter().flatten();
    let mut laid_out = spellings.filter_map(|path| laid_out_name(format, &without_zst(&path)));
    laid_out.next().unwrap_or_else(|| {
        without_zst(path).file_name().unwrap_or_default().to_string_lossy().into_owned()
    })
}

fn laid_out_name(format: Format, path: &Path) -> Option<String> {
    let parts: Vec<_> = path.iter().map(|part| part.to_string_lossy()).collect();
    let is_top = |depth: usize, folder: &str| match format {
        Format::Claude if folder == "projects" => {
            depth == 3 || (depth > 4 && parts[parts.len() + 3 - depth] == "subagents")
        }
        Format::Codex => matches!((folder, depth), ("sessions" | "archived_sessions", 2 | 5)),
        Format::Pi => (folder, depth) == ("sessions", 3),
        _ => false,
    };
    let depth = (2..parts.len()).find(|depth| is_top(*depth, &parts[parts.len() - depth]))?;
    let parts = &parts[parts.len() - depth..];
    parts.iter().all(|part| part != "..").then(|| parts.join("/"))
}

/// The path in the tool's folder of a file in the side folder of the transcript with this `name`.
pub(crate) fn side_name(name: &str, in_folder: &str) -> String {
    format!("{}/{in_folder}", Path::new(name).with_extension("").display())
}

/// What the tool would call the file of a session with this id, which began at this time.
pub(crate) fn usual_name(format: Format, id: &str, start: jiff::Timestamp) -> String {
    let id = session_name(id).map_or("session".to_owned(), |id| id.to_string());
    match format {
        Format::Claude => format!("{id}.jsonl"),
        Format::Codex => format!("rollout-{}-{id}.jsonl", start.strftime("%Y-%m-%dT%H-%M-%S")),
        Format::Pi => format!("{}_{id}.jsonl", start.strftime("%Y-%m-%dT%H-%M-%S-%3fZ")),
    }
}

/// A file's name without its extensions.
pub(crate) fn stem(path: &Path) -> String {
    without_zst(path).file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

/// The name that an archive gives the session of the transcript at `path`: its tool's id.
pub(crate) fn archived_name(format: Format, path: &Path, heading: &Heading) -> Result<SessionId> {
    let stem = stem(path);
    let id = match &heading.id {
        // A file that Claude Code resumed may start with lines that have the earlier session's id.
        _ if format == Format::Claude && is_uuid(&stem) => &stem,
        id => id.as_ref().unwrap_or(&stem),
    };
    let name = session_name(id)
        .map_or_else(|| SessionId::new("session"), Ok)
        .map_err(journal_fs::Error::from)?;
    match &heading.agent {
        Some(_) if stem.starts_with("agent-") => subagent_name(&name, &stem),
        Some(agent) if !is_uuid(&stem) => subagent_name(&name, &format!("agent-{agent}")),
        _ => Ok(name),
    }
}

/// The name of the session of a subagent whose file has this stem.
pub(crate) fn subagent_name(parent: &SessionId, stem: &str) -> Result<SessionId> {
    let own = session_name(stem);
    let name = format!("{parent}.{}", own.as_ref().map_or("agent", SessionId::as_str));
    Ok(name.parse().map_err(journal_fs::Error::from)?)
}

/// A tool's id, with `_` for each character that a session's can't have.
pub(crate) fn session_name(id: &str) -> Option<SessionId> {
    let allowed =
        |it: char| if it.is_ascii_alphanumeric() || "._-".contains(it) { it } else { '_' };
    let name: String =
        id.trim_start_matches(['.', '-']).chars().take(MAX_NAME_BYTES).map(allowed).collect();
    name.parse().ok()
}
