//! Naming sessions after the tools' own ids.

use std::path::Path;

use journal_core::{Offset, SessionId};
use journal_fs::{Parent, Relation};
use journal_transcript::{Format, Heading, Origin};

use super::paths::{is_uuid, stem};
use crate::error::Result;

/// Leaves room in a session's id for a subagent's name and a number.
const MAX_NAME_BYTES: usize = 100;

/// A tool's id as a session's name. Each character that a name can't have becomes `_`.
pub(crate) fn from_tool_id(id: &str) -> Option<SessionId> {
    let allowed =
        |it: char| if it.is_ascii_alphanumeric() || "._-".contains(it) { it } else { '_' };
    let name: String =
        id.trim_start_matches(['.', '-']).chars().take(MAX_NAME_BYTES).map(allowed).collect();
    name.parse().ok()
}

/// The name that an archive gives the session of the transcript at `path`.
pub(crate) fn for_transcript(format: Format, path: &Path, heading: &Heading) -> Result<SessionId> {
    let stem = stem(path);
    let id = match &heading.id {
        // A file that Claude Code resumed may start with lines that have the earlier session's id.
        _ if format == Format::Claude && is_uuid(&stem) => &stem,
        id => id.as_ref().unwrap_or(&stem),
    };
    let name = from_tool_id(id)
        .map_or_else(|| SessionId::new("session"), Ok)
        .map_err(journal_fs::Error::from)?;
    match &heading.agent {
        Some(_) if stem.starts_with("agent-") => for_child(&name, &stem),
        Some(agent) if !is_uuid(&stem) => for_child(&name, &format!("agent-{agent}")),
        _ => Ok(name),
    }
}

/// The name `PARENT.LABEL`, for a subagent or for a transcript that was set aside. It fails if the
/// parent's name leaves no room for the label.
pub(crate) fn for_child(parent: &SessionId, label: &str) -> Result<SessionId> {
    let label = from_tool_id(label);
    let name = format!("{parent}.{}", label.as_ref().map_or("agent", SessionId::as_str));
    Ok(name.parse().map_err(journal_fs::Error::from)?)
}

/// The parent that a transcript names, under the name that an archive gives that session. The transcript
/// doesn't say at which of the parent's records it began.
pub(crate) fn parent(heading: &Heading) -> Option<Parent> {
    let (id, relation) = match heading {
        Heading { agent: Some(_), id: Some(id), .. } => (id, Relation::Spawn),
        Heading { parent: Some(Origin::Spawn(id)), .. } => (id, Relation::Spawn),
        Heading { parent: Some(Origin::Fork(id)), .. } => (id, Relation::Fork),
        _ => return None,
    };
    Some(Parent::new(&from_tool_id(id)?, Offset::ZERO, relation))
}

/// The sessions of an archive that may hold the start of a Codex rollout's conversation.
pub(crate) fn base_holders(heading: &Heading) -> Vec<SessionId> {
    let Some(base) = &heading.base else { return Vec::new() };
    let parent = parent(heading).map(|parent| parent.session_id);
    let names = [from_tool_id(&base.id), parent, heading.id.as_deref().and_then(from_tool_id)];
    names.into_iter().flatten().collect()
}
