//! What a transcript's first lines say, and the session that is created from that.

use std::path::PathBuf;

use journal_core::{Offset, SessionId};
use journal_fs::{Options, Parent, Relation};

use super::detect;
use crate::error::Result;
use crate::input::transcript::Transcript;
use crate::session::notes::{self, Notes};
use crate::tools::background::Originals;
use crate::tools::names::{archived_name, session_name};
use journal_transcript::Format;
use journal_transcript::read_heading;
use journal_transcript::{Heading, Origin};

/// The format of a transcript, and its heading as far as the first prompt.
#[derive(Clone, Debug)]
pub(crate) struct Opening {
    pub format: Format,
    pub heading: Heading,
    /// Where the transcript lies, if it is a file.
    path: Option<PathBuf>,
}

impl Opening {
    /// It is `None` if the first line is still being written.
    pub fn of(transcript: &Transcript<'_>, given: Option<Format>) -> Result<Option<Self>> {
        let Some(format) = detect::format(given, transcript)? else { return Ok(None) };
        let heading = read_heading(format, transcript.opening().iter().map(|line| &*line.bytes));
        let path = transcript.input().regular_file().map(PathBuf::from);
        Ok(Some(Self { format, heading, path }))
    }

    /// The session that the transcript came from, under the name that an archive gives it. The
    /// transcript doesn't say at which of its records.
    pub fn parent(&self) -> Option<Parent> {
        let (id, relation) = match &self.heading {
            Heading { agent: Some(_), id: Some(id), .. } => (id, Relation::Spawn),
            Heading { parent: Some(Origin::Spawn(id)), .. } => (id, Relation::Spawn),
            Heading { parent: Some(Origin::Fork(id)), .. } => (id, Relation::Fork),
            _ => return None,
        };
        Some(Parent::new(&session_name(id)?, Offset::ZERO, relation))
    }

    /// Like [`parent`](Self::parent), for a copy that doesn't name its original. That is looked for
    /// among the files beside it.
    pub fn original(&self, originals: &Originals) -> Option<Parent> {
        let copy = self.path.as_ref().filter(|_| self.format == Format::Claude)?;
        let (path, id) = originals.find(copy)?;
        let mut heading = Heading::default();
        heading.id = id;
        let name = archived_name(self.format, &path, &heading).ok()?;
        Some(Parent::new(&name, Offset::ZERO, Relation::Fork))
    }

    /// The sessions, by their names in an archive, that may hold the start of the conversation.
    pub fn base_holders(&self) -> Vec<SessionId> {
        let Heading { base: Some(base), id, .. } = &self.heading else { return Vec::new() };
        let parent = self.parent().map(|parent| parent.session_id);
        let names = [session_name(&base.id), parent, id.as_deref().and_then(session_name)];
        names.into_iter().flatten().collect()
    }

    /// Adds what a new session's `meta.json` takes from the transcript, which has this `name` in its
    /// tool's folder. A `title` takes the place of the transcript's.
    pub fn describe(
        &self,
        mut options: Options,
        name: Option<&str>,
        title: Option<&str>,
    ) -> Options {
        for (key, value) in self.heading.meta() {
            options = options.meta(key, value);
        }
        if let Some(title) = title {
            options = options.title(title);
        }
        let notes = Notes {
            id: self.heading.id.as_deref().and_then(session_name).map(|id| id.to_string()),
            name: name.map(str::to_owned),
            titled: title.is_none(),
            ..Notes::default()
        };
        options.meta(notes::KEY, notes.to_json())
    }
}
