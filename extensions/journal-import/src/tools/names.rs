//! Where the tools keep their files, and what they call them.

use std::env;
use std::path::{Path, PathBuf};

use journal_core::SessionId;

use crate::error::Result;
use crate::input::lines::Input;
use journal_transcript::Format;
use journal_transcript::Heading;

/// Leaves room in a session's id for a subagent's name and a number.
const MAX_NAME_BYTES: usize = 100;

/// A tool's settings are far smaller than this.
const MAX_SETTINGS_BYTES: usize = 1 << 20;

/// The folders of Codex that hold rollouts: by date, and those that the user has put away.
const ROLLOUTS: &str = "sessions";
const ARCHIVED_ROLLOUTS: &str = "archived_sessions";

/// The folders in which the tools keep their transcripts, whether they exist or not.
///
/// As for the tools, `CLAUDE_CONFIG_DIR`, `CODEX_HOME` and `PI_CODING_AGENT_DIR` each take the place of
/// a default. `PI_CODING_AGENT_SESSION_DIR` and the `sessionDir` in pi's `settings.json` each add one.
pub fn tool_folders() -> Vec<PathBuf> {
    let home = env::home_dir();
    let expand = |path: PathBuf| match (path.strip_prefix("~"), &home) {
        _ if path.as_os_str().is_empty() => None,
        (Ok(rest), Some(home)) => Some(home.join(rest)),
        _ => Some(path),
    };
    let variable = |name| expand(env::var_os(name)?.into());
    let tool_home = |format: &Format| {
        let layout = format.layout();
        variable(layout.home_variable).or_else(|| Some(home.as_ref()?.join(layout.home)))
    };
    let mut folders = Vec::new();
    for format in Format::ALL {
        let in_home = |folder| Some(tool_home(format)?.join(folder));
        folders.extend(format.layout().folders.iter().filter_map(in_home));
    }
    let pi_settings = tool_home(&Format::Pi).and_then(|home| settings(&home.join("settings.json")));
    folders.extend(variable("PI_CODING_AGENT_SESSION_DIR"));
    folders.extend(pi_settings.and_then(|it| expand(it.get("sessionDir")?.as_str()?.into())));
    folders
}

/// What a tool's small JSON file holds. The tool too goes on without one that it can't read.
pub(crate) fn settings(path: &Path) -> Option<serde_json::Value> {
    let input = path.is_file().then(|| Input::open(path))?.ok()?;
    serde_json::from_slice(&input.into_document(MAX_SETTINGS_BYTES).ok()?).ok()
}

/// If Claude Code has set the transcript at `path` aside, as `ID.orphaned-N.jsonl` or
/// `ID.jsonl.superseded-N`: the path of the live one, and the label, such as `orphaned-N`.
pub(crate) fn set_aside(path: &Path) -> Option<(PathBuf, String)> {
    let name = path.file_name()?.to_str()?;
    let dot = [".orphaned-", ".superseded-"].into_iter().find_map(|mark| name.find(mark))?;
    let (id, label) = (&name[..dot], name[dot + 1..].trim_end_matches(".zst"));
    let (id, label) = match id.strip_suffix(".jsonl") {
        Some(id) => (id, label),
        None => (id, label.strip_suffix(".jsonl")?),
    };
    Some((path.with_file_name(format!("{id}.jsonl")), label.to_owned()))
}

/// The date and what follows the time in a name such as `rollout-2026-01-02T10-00-00-ID.jsonl`.
fn rollout_parts(path: &Path) -> Option<(&str, &str)> {
    let name = path.file_name()?.to_str()?.strip_prefix("rollout-")?;
    let (date, rest) = name.split_once('T')?;
    Some((date, rest.get("10-00-00-".len()..)?))
}

/// The folder of Codex in which the rollout at `path` lies.
fn codex_home(path: &Path) -> Option<&Path> {
    let is_top = |folder: &&Path| folder.ends_with(ROLLOUTS) || folder.ends_with(ARCHIVED_ROLLOUTS);
    path.ancestors().skip(1).take(4).find(is_top)?.parent()
}

/// The id of the thread that the rollout at `path` belongs to.
pub(crate) fn thread_id(path: &Path) -> Option<String> {
    rollout_parts(path)?.1.split(['_', '.']).next().map(str::to_owned)
}

/// The file in which Codex keeps the name of the thread whose rollout is at `path`.
pub(crate) fn session_index(path: &Path) -> Option<PathBuf> {
    Some(codex_home(path)?.join("session_index.jsonl"))
}

/// The path in the tool's folder of the rollout called `file_name`, if it is to lie where Codex finds
/// it, as the one with this `name` does.
pub(crate) fn rollout_beside(name: &str, file_name: &str) -> String {
    match rollout_parts(file_name.as_ref()).filter(|_| name.contains('/')) {
        Some((date, _)) => format!("{ROLLOUTS}/{}/{file_name}", date.replace('-', "/")),
        None => file_name.to_owned(),
    }
}

/// The paths at which the tool may have the transcript that belongs at `path`, that one first. Codex
/// compresses rollouts, and moves them between its two folders.
pub(crate) fn places_of(path: &Path) -> Vec<PathBuf> {
    let mut places = vec![path.to_owned()];
    if let (Some(home), Some((date, _)), Some(name)) =
        (codex_home(path), rollout_parts(path), path.file_name())
    {
        let folders =
            [home.join(ROLLOUTS).join(date.replace('-', "/")), home.join(ARCHIVED_ROLLOUTS)];
        places.extend(folders.map(|it| it.join(name)).into_iter().filter(|it| it != path));
    }
    let packed = |plain: &PathBuf| {
        let mut name = plain.clone().into_os_string();
        name.push(".zst");
        PathBuf::from(name)
    };
    places.into_iter().flat_map(|plain| [plain.clone(), packed(&plain)]).collect()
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
    let mut laid_out =
        spellings.filter_map(|path| format.layout().path_in_home(&without_zst(&path)));
    laid_out.next().unwrap_or_else(|| {
        without_zst(path).file_name().unwrap_or_default().to_string_lossy().into_owned()
    })
}

/// The path in the tool's folder of a file in the side folder of the transcript with this `name`.
pub(crate) fn side_name(name: &str, in_folder: &str) -> String {
    format!("{}/{in_folder}", Path::new(name).with_extension("").display())
}

/// What the tool would call the file of a session with this id, which began at this time.
pub(crate) fn usual_name(format: Format, id: &str, start: jiff::Timestamp) -> String {
    let id = session_name(id).map_or("session".to_owned(), |id| id.to_string());
    format.layout().file_name(&id, start)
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

/// The name of a session that belongs to `parent`, such as a subagent whose file has this stem.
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
