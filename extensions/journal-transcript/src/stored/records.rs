//! The meta records that describe a transcript's files, beside the records that keep their lines.

use journal_core::{AgentEvent, BlobRef, Json, Line};
use serde::{Deserialize, Serialize};

use super::source_line::StoredLine;

pub(super) const SOURCE_FILE: &str = "source_file";
pub(super) const SOURCE_NAME: &str = "source_name";
pub(super) const SOURCE_REST: &str = "source_rest";
pub(super) const SIDE_FILE: &str = "side_file";

/// How a file follows the earlier file whose lines it keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileRole {
    /// The kept lines come before this file's first line.
    #[default]
    Continues,
    /// This file is a new version of the earlier file, and starts with the kept lines.
    Replaces,
    /// This file is a copy of the start of another session's file. The session's own file continues it.
    Inherited,
}

/// What a file has in common with an earlier file of its session.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct FileLink {
    /// How it follows the earlier file.
    pub role: FileRole,
    /// The number of the earlier file, from 0.
    pub file: usize,
    /// How many lines of the earlier file's conversation it keeps.
    pub keeps: u64,
}

/// What one of these records says.
#[derive(Clone, Debug)]
pub enum SourceEvent {
    /// `source_file`: the lines from here on belong to another file.
    File(FileLink),
    /// `source_name`: a file has a new path in its tool's folder.
    Name {
        /// The file's number.
        file: usize,
        /// Its path.
        name: Option<String>,
    },
    /// `source_rest`: the newest file ends in the half-written line that this blob holds, or in none.
    HalfLine(Option<BlobRef>),
    /// `side_file`: a file beside the transcript has new content.
    SideFile {
        /// Its path in the side folder.
        name: String,
        /// The blob that holds it.
        content: BlobRef,
    },
}

impl SourceEvent {
    /// Reads a meta record. The result is `None` for a record of any other type.
    pub fn of(record: &Line<impl AsRef<str>>) -> Option<Self> {
        let payload = record.payload()?;
        let name = || payload.get("name").and_then(Json::as_str).map(String::from);
        let content = || payload.get("content").and_then(BlobRef::from_json);
        Some(match &*record.event_type()? {
            SOURCE_FILE => Self::File(payload.parse().unwrap_or_default()),
            SOURCE_NAME => {
                Self::Name { file: payload.get("file")?.as_u64()? as usize, name: name() }
            }
            SOURCE_REST => Self::HalfLine(content()),
            SIDE_FILE => Self::SideFile { name: name()?, content: content()? },
            _ => return None,
        })
    }
}

impl From<SourceEvent> for AgentEvent {
    fn from(event: SourceEvent) -> Self {
        match event {
            SourceEvent::File(FileLink { role, file, keeps }) => {
                let role = match role {
                    FileRole::Continues => "continues",
                    FileRole::Replaces => "replaces",
                    FileRole::Inherited => "inherited",
                };
                let event = Self::meta(SOURCE_FILE).with("role", role);
                event.with("file", file as u64).with("keeps", keeps)
            }
            SourceEvent::Name { file, name } => {
                Self::meta(SOURCE_NAME).with("file", file as u64).with("name", name)
            }
            SourceEvent::HalfLine(content) => {
                Self::meta(SOURCE_REST).with("content", content.as_ref())
            }
            SourceEvent::SideFile { name, content } => {
                Self::meta(SIDE_FILE).with("name", name).with("content", &content)
            }
        }
    }
}

/// The blobs that an import stored for this record. A reference anywhere else, as in a call's
/// arguments, is only something that the transcript says.
pub fn imported_blobs(record: &Line<impl AsRef<str>>) -> Vec<BlobRef> {
    match record.event_type().as_deref() {
        _ if record.blobs().is_empty() => Vec::new(),
        Some(SOURCE_REST | SIDE_FILE) => record.blobs(),
        _ if record.is_source_line() => match StoredLine::of(record) {
            Some(StoredLine::Exact(_, pictures)) => pictures,
            Some(StoredLine::Large(blob, _)) => vec![blob],
            _ => Vec::new(),
        },
        _ => Vec::from_iter(record.stored_blob()),
    }
}
