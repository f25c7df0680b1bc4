//! A transcript that an archive has to read, and the names that go with it.

use std::path::Path;

use journal_core::{Offset, SessionId};
use journal_fs::{Parent, Relation};

use super::cache::TrackedFile;
use super::find::FoundFile;
use super::index::Index;
use crate::error::Result;
use crate::import::{Source, Subagent};
use crate::input::{Input, OPENING_BYTES, Opening, Transcript};
use crate::report::Reporter;
use crate::tools::{paths, session_names};

/// Nearly every transcript shows its tool and its id within this many bytes.
const GLANCE_BYTES: usize = 16 << 10;

/// A transcript that is new or has changed.
#[derive(Debug)]
pub(super) struct Job {
    pub found: FoundFile,
    pub opening: Opening,
    /// The name that its session has, unless another transcript has taken that name.
    pub preferred_id: SessionId,
    /// Its path in the tool's folder.
    pub name: String,
    /// The session that its path shows it to belong to. That is a subagent's parent, or the session of
    /// the live transcript if the tool has set this transcript aside.
    parent: Option<Parent>,
    /// Its session, and how it was, if it has been archived before.
    pub previous: Option<(SessionId, TrackedFile)>,
}

/// Reads as little of a file as shows what it is. The result is `None` if the first line is still being
/// written.
pub(super) fn glance(found: &FoundFile) -> Result<Option<Opening>> {
    let read = |input, bytes| {
        Opening::of(&Transcript::open(input, bytes, &mut Reporter::default())?, None)
    };
    match read(Input::open(&found.path)?.unpacked_and_checked()?, GLANCE_BYTES) {
        Ok(Some(opening)) if opening.heading.id.is_some() => Ok(Some(opening)),
        _ => read(Input::open(&found.path)?, OPENING_BYTES),
    }
}

impl Job {
    /// A subagent is named for its parent's session, so `index` must have that session by now.
    pub fn new(found: FoundFile, opening: Opening, index: &Index) -> Result<Self> {
        let Opening { format, heading } = &opening;
        let owner = found.owner.as_ref().and_then(|(key, name)| Some((index.get(key)?, name)));
        let (preferred_id, mut name, parent) = if let Some(((parent, file), in_folder)) = owner {
            let subagent = Subagent::new(parent, &file.name, in_folder)?;
            (subagent.session, subagent.name, Some(subagent.parent))
        } else if let Some((live_path, label)) = paths::set_aside(&found.path) {
            let live = session_names::for_transcript(*format, &live_path, heading)?;
            let parent = Parent::new(&live, Offset::ZERO, Relation::Fork);
            let name = paths::name_in_home(*format, &found.path);
            (session_names::for_child(&live, &label)?, name, Some(parent))
        } else {
            let id = session_names::for_transcript(*format, &found.path, heading)?;
            (id, paths::name_in_home(*format, &found.path), None)
        };
        // A path may come to hold another conversation altogether. Version 0.1.0 gave a transcript that
        // was set aside the name of the live transcript.
        let ids = [Some(&preferred_id), live_session(parent.as_ref())];
        let is_same =
            |file: &TrackedFile| ids.iter().flatten().any(|id| id.as_str() == file.preferred_id);
        let previous = index.get(&found.key).filter(|(_, file)| is_same(file)).cloned();
        // The path by which the file was reached this time may not show the tool's layout.
        if let Some((_, file)) =
            previous.as_ref().filter(|it| Path::new(&it.1.name).ends_with(&name))
        {
            name = file.name.clone();
        }
        Ok(Self { found, opening, preferred_id, name, parent, previous })
    }

    /// What is to be remembered of the transcript, as far as that is known before the import.
    pub fn tracked_file(&self) -> TrackedFile {
        let earlier_id = self.previous.as_ref().map(|(_, file)| file.preferred_id.clone());
        TrackedFile {
            path: self.found.key.clone(),
            name: self.name.clone(),
            preferred_id: earlier_id.unwrap_or_else(|| self.preferred_id.to_string()),
            stamp: self.found.stamp,
            title: self.found.title.clone(),
            ..TrackedFile::default()
        }
    }

    /// The transcript as the driver is told of it.
    pub fn source<'a>(&'a self, opening: &'a Opening) -> Source<'a> {
        Source {
            opening,
            path: Some(&self.found.path),
            name: Some(&self.name),
            parent: self.parent.clone(),
            title: self.found.title.as_ref(),
            // A subagent's results are saved in its parent's folder.
            side_files: self.found.owner.is_none().then_some(&self.found.side_files),
        }
    }

    /// The session that the transcript belongs to: a subagent's parent, or its [live session](Self::live_session).
    pub fn owner(&self) -> Option<SessionId> {
        let named = || session_names::parent(&self.opening.heading);
        let parent =
            self.parent.clone().or_else(|| named().filter(|it| it.relation == Relation::Spawn));
        parent.map(|parent| parent.session_id)
    }

    /// The session of the live transcript, if the tool has set this transcript aside.
    pub fn live_session(&self) -> Option<&SessionId> {
        live_session(self.parent.as_ref())
    }
}

fn live_session(parent: Option<&Parent>) -> Option<&SessionId> {
    parent.filter(|parent| parent.relation == Relation::Fork).map(|parent| &parent.session_id)
}
