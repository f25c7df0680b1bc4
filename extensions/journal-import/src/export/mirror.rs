//! The files of a transcript that the Claude Agent SDK mirrored into a session.
//!
//! Such a session was read from no file. Its `meta.json` has the SDK's key, which stands for a path.
//! A subagent's `.meta.json` is among its lines, as entries of a type of their own.

use journal_core::json::Normalizer;
use journal_core::{JsonBuf, MAX_RECORD_DEPTH};
use journal_fs::Reader;
use serde::Deserialize;

/// The key of `meta.json` whose verbatim value is the SDK's key.
const META_KEY: &str = "claude";
const METADATA_TYPE: &str = "agent_metadata";

/// The SDK's key of a transcript.
#[derive(Deserialize)]
pub(super) struct Key {
    project_key: String,
    session_id: String,
    /// Only a subagent has one.
    pub subpath: Option<String>,
}

impl Key {
    /// The key of a mirrored session. Any text can be a key, so one that is no path counts as none.
    pub fn of(session: &Reader) -> Option<Self> {
        let key = session.meta().ok()?.json().get(META_KEY)?.unwrap_verbatim()?;
        let mut key: Self = key.as_json().parse().ok()?;
        key.subpath.take_if(|subpath| subpath.is_empty());
        let is_name = |part: &str| !["", ".", ".."].contains(&part) && !part.contains(['/', '\0']);
        let subpath = key.subpath.iter().flat_map(|subpath| subpath.split('/'));
        let is_path = [&*key.project_key, &key.session_id].into_iter().chain(subpath).all(is_name);
        is_path.then_some(key)
    }

    /// The path in Claude Code's folder of the file with this extension.
    pub fn name(&self, extension: &str) -> String {
        let Self { project_key, session_id, subpath } = self;
        let subpath = subpath.as_ref().map_or(String::new(), |subpath| format!("/{subpath}"));
        format!("projects/{project_key}/{session_id}{subpath}.{extension}")
    }
}

/// The content of the `.meta.json` that `line` stands for, if it is such an entry.
pub(super) fn metadata(line: &[u8]) -> Option<JsonBuf> {
    memchr::memmem::find(line, METADATA_TYPE.as_bytes())?;
    let normalizer = Normalizer::new(MAX_RECORD_DEPTH).keep_order();
    let entry = normalizer.run(str::from_utf8(line).ok()?).ok()?.json;
    let rest = entry.as_json().members().filter(|(key, _)| key != "type");
    (entry.as_json().get("type")?.as_str()? == METADATA_TYPE).then(|| JsonBuf::object(rest))
}
