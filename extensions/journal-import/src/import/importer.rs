//! One import, from opening the input to closing the session.

use journal_core::{Offset, SessionId};
use journal_fs::{Durability, Options, Parent, Relation, Store};

use crate::error::{Conflict, Error, Result};
use crate::import::blobs::Blobs;
use crate::import::feed::Feed;
use crate::import::transfer::{Mismatch, Outcome, Transfer};
use crate::input::lines::Input;
use crate::input::opening::Opening;
use crate::input::transcript::{OPENING_BYTES, Transcript};
use crate::report::warning::{Reporter, Sink};
use crate::tools::background::Originals;
use crate::tools::names as layout;
use crate::tools::side_folder::{Precedence, SideFile, SideFolder};
use crate::tools::titles::Titles;
use journal_transcript::Format;

/// Imports transcripts. It holds only settings, so one can serve any number of imports.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Importer {
    format: Option<Format>,
    title: Option<String>,
    options: Options,
    pub(crate) blobs: Blobs,
    originals: Originals,
}

impl Importer {
    /// An importer that recognises the format, and opens sessions with the default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the format, for a transcript whose first 1 MiB doesn't show it.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Gives a new session this title, instead of the transcript's.
    pub fn title(self, title: &str) -> Self {
        Self { title: Some(title.to_owned()), ..self }
    }

    /// Sets how the session is opened. Its durability is the import's to choose, and its title,
    /// directory and git branch come from the transcript.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Appends the lines of `input` that `session` lacks, and creates the session if needed. It
    /// holds the writer's lock meanwhile, and what it stored is durable on return. The input may be
    /// compressed with zstd.
    ///
    /// If it is a file with a side folder, as Claude Code keeps them, the files there come along.
    /// Each subagent becomes the session `SESSION.agent-ID`.
    ///
    /// # Errors
    ///
    /// - Nothing is created or changed on [`UnknownFormat`](Error::UnknownFormat),
    ///   [`OtherFormat`](Error::OtherFormat), [`WrongForm`](Error::WrongForm) or
    ///   [`Conflict`](Error::Conflict).
    /// - After [`Incomplete`](Error::Incomplete) or [`Stopped`](Error::Stopped), the next import
    ///   goes on from the first line that was not stored.
    /// - The others say that the input can't be read, or that the session is locked or damaged.
    pub fn import(
        &self,
        store: &Store,
        session: impl AsRef<str>,
        input: Input<'_>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome> {
        let session = store.reader(session)?.id().clone();
        let reporter = &mut Reporter::new(sink);
        let path = input.regular_file().map(ToOwned::to_owned);
        let side = path.as_ref().map(|path| SideFolder::of(path, reporter)).unwrap_or_default();
        let mut outcome = self.import_file(store, &session, input, &side.others, None, reporter)?;
        let (Some(path), Some(format)) = (path, outcome.format) else { return Ok(outcome) };
        let name = layout::name(format, &path);
        for file in &side.subagents {
            let subagent = Subagent::new(&session, &name, &file.name)
                .map_err(|error| error.in_file(&file.path))?;
            let imported = reporter.in_file(&file.path, |reporter| {
                let (importer, input) = (self.for_subagents(), Input::open(&file.path)?);
                importer.import_file(
                    store,
                    &subagent.session,
                    input,
                    &side.others,
                    Some(&subagent),
                    reporter,
                )
            });
            match imported {
                Ok(imported) => outcome.subagents += u64::from(imported.appended > 0),
                // The subagent has not written anything yet.
                Err(Error::UnknownFormat { .. }) => {}
                Err(error) => return Err(error.in_file(&file.path)),
            }
        }
        match side.errors.into_iter().next() {
            Some((path, error)) => Err(error.in_file(&path)),
            None => Ok(outcome),
        }
    }

    /// The settings that a subagent's session shares with its parent's.
    fn for_subagents(&self) -> Self {
        let options = self.options.clone().without_parents();
        Self { format: Some(Format::Claude), title: None, options, ..self.clone() }
    }

    /// Imports one transcript. Its `side_files` are stored with it, unless it is a `subagent`'s.
    fn import_file(
        &self,
        store: &Store,
        session: &SessionId,
        input: Input<'_>,
        side_files: &[SideFile],
        subagent: Option<&Subagent>,
        reporter: &mut Reporter<'_>,
    ) -> Result<Outcome> {
        let (mut transcript, opening) =
            self.read_opening(input.unpacked_and_checked()?, reporter)?;
        let Some(opening) = opening else {
            if store.reader(session)?.high_watermark()?.get() > 0 {
                let session = session.clone();
                return Err(Error::Conflict { session, conflict: Conflict::NoWholeLine });
            }
            let waiting_line = transcript.unfinished().map(|line| line.number);
            return Ok(Outcome { waiting_line, ..Outcome::default() });
        };
        let (name, mismatch) = match (subagent, transcript.input().regular_file()) {
            // The caller didn't name this session, so can't be asked to choose another.
            (Some(subagent), _) => (Some(subagent.name.clone()), Mismatch::Replace(0)),
            (None, path) => (path.map(|path| layout::name(opening.format, path)), Mismatch::Refuse),
        };
        let options = self.options_for(session, &opening, name.as_deref(), subagent);
        let journal = store.open(session, options)?;
        let mut transfer = Transfer::new(store, journal, Feed::new(opening.format), &self.blobs)?;
        if let Some(path) = transcript.input().regular_file().filter(|_| subagent.is_none()) {
            transfer.title =
                Titles::default().of(&std::path::absolute(path).unwrap_or_default(), side_files);
        }
        let standing =
            transfer.place(&mut transcript, (&opening, name.as_deref()), mismatch, reporter)?;
        transfer.append(&mut transcript, standing, reporter)?;
        for file in side_files.iter().filter(|_| subagent.is_none()) {
            transfer
                .keep_side_file(file, Precedence::Always, reporter)
                .map_err(|error| error.in_file(&file.path))?;
        }
        transfer.warn_of_missing(side_files, reporter);
        transfer.finish()
    }

    /// Starts reading a transcript. It has no opening if its first line is still being written.
    pub(crate) fn read_opening<'a>(
        &self,
        input: Input<'a>,
        reporter: &mut Reporter<'_>,
    ) -> Result<(Transcript<'a>, Option<Opening>)> {
        let transcript = Transcript::open(input, OPENING_BYTES, reporter)?;
        let opening = Opening::of(&transcript, self.format)?;
        Ok((transcript, opening))
    }

    /// How to open the session for a transcript that has this `name` in its tool's folder.
    pub(crate) fn options_for(
        &self,
        session: &SessionId,
        opening: &Opening,
        name: Option<&str>,
        subagent: Option<&Subagent>,
    ) -> Options {
        // A line's batch is written at once, and many lines share a sync.
        let options = self.options.clone().durability(Durability::Batched);
        let mut options =
            opening.describe(options.immediate_types(None::<String>), name, self.title.as_deref());
        let parent = subagent.map(|it| Parent::new(&it.parent, Offset::ZERO, Relation::Spawn));
        let parent = parent.or(opening.parent()).or_else(|| opening.original(&self.originals));
        if let Some(parent) = parent.filter(|it| it.session_id != *session) {
            options = options.parent(parent);
        }
        options
    }
}

/// A subagent whose transcript lies in the side folder of its parent's.
#[derive(Debug)]
pub(crate) struct Subagent {
    parent: SessionId,
    pub session: SessionId,
    /// Its path in the tool's folder.
    pub name: String,
}

impl Subagent {
    /// It fails if the parent's id leaves no room for the subagent's.
    pub fn new(parent: &SessionId, parents_name: &str, in_folder: &str) -> Result<Self> {
        Ok(Self {
            parent: parent.clone(),
            session: layout::subagent_name(parent, &layout::stem(in_folder.as_ref()))?,
            name: layout::side_name(parents_name, in_folder),
        })
    }
}
