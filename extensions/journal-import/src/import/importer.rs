//! Importing one file and its side folder into a session that the caller names.

use std::path::PathBuf;

use journal_core::{Offset, SessionId};
use journal_fs::{Durability, Journal, Options, Parent, Relation, Store};
use journal_transcript::{Format, Protection};

use super::blobs::SharedBlobs;
use super::driver::{self, Acceptance, Outcome, Policy, Start};
use super::masking::{Masker, Masking, masked_text};
use super::placement::{OnMismatch, Placement};
use super::side_files::Precedence;
use super::source::{Source, Subagent};
use super::writer::{ImportState, Writer};
use crate::error::{Conflict, Error, Result};
use crate::input::{Input, OPENING_BYTES, Opening, Transcript};
use crate::report::{Reporter, Sink};
use crate::session::{Notes, notes, protection};
use crate::tools::{Originals, SideFile, SideFolder, Titles, paths, session_names};

/// Imports transcripts. It holds only settings, so one can serve any number of imports.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Importer {
    format: Option<Format>,
    title: Option<String>,
    pub(crate) options: Options,
    masking: Masking,
    blobs: SharedBlobs,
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

    /// Sets what takes secrets out of the lines, side files and titles that are new. Give it `journal_redact::mask_bytes`.
    ///
    /// With `always`, it masks in every session. Otherwise it masks only where secrets were taken out before, and
    /// in those sessions' subagents. An importer with no masker refuses such a session. A line that was masked is no
    /// longer exported as its tool wrote it.
    pub fn masking(self, masker: Masker, always: bool) -> Self {
        Self { masking: Masking { masker: Some(masker), is_always: always }, ..self }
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
    ///   [`OtherFormat`](Error::OtherFormat), [`WrongForm`](Error::WrongForm),
    ///   [`Conflict`](Error::Conflict) or [`Redacted`](Error::Redacted).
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
        let path = input.regular_file().map(PathBuf::from);
        let side = path.as_ref().map(|path| SideFolder::of(path, reporter)).unwrap_or_default();
        let mut outcome = self.import_file(store, &session, input, &side.others, None, reporter)?;
        let (Some(path), Some(format)) = (path, outcome.format) else { return Ok(outcome) };

        let name = paths::name_in_home(format, &path);
        let importer = Self { format: Some(Format::Claude), title: None, ..self.clone() };
        for file in &side.subagents {
            let imported = reporter.in_file(&file.path, |reporter| {
                let subagent = Subagent::new(&session, &name, &file.name)?;
                let (session, input) = (&subagent.session, Input::open(&file.path)?);
                importer.import_file(store, session, input, &side.others, Some(&subagent), reporter)
            });
            match imported {
                Ok(imported) => outcome.subagents += u64::from(imported.appended > 0),
                // The subagent has not written anything yet.
                Err(Error::UnknownFormat { .. }) => {}
                Err(error) => return Err(error.in_file(&file.path)),
            }
        }
        first_failure(side.errors).map(|()| outcome)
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
        let path = input.regular_file().map(PathBuf::from);
        let mut transcript =
            Transcript::open(input.unpacked_and_checked()?, OPENING_BYTES, reporter)?;
        let Some(opening) = Opening::of(&transcript, self.format)? else {
            if store.reader(session)?.high_watermark()?.get() > 0 {
                let session = session.clone();
                return Err(Error::Conflict { session, conflict: Conflict::NoWholeLine });
            }
            let waiting_line = transcript.half_line().map(|line| line.number);
            return Ok(Outcome { waiting_line, ..Outcome::default() });
        };
        let (name, title, on_mismatch) = match (subagent, &path) {
            // The caller didn't name a subagent's session, and so can't be asked to choose another.
            (Some(subagent), _) => (Some(subagent.name.clone()), None, OnMismatch::Replace(0)),
            (None, Some(path)) => {
                let absolute = std::path::absolute(path).unwrap_or_default();
                let title = Titles::default().of(&absolute, side_files);
                (Some(paths::name_in_home(opening.format, path)), title, OnMismatch::Refuse)
            }
            (None, None) => (None, None, OnMismatch::Refuse),
        };
        let source = Source {
            opening: &opening,
            path: path.as_deref(),
            name: name.as_deref(),
            parent: subagent.map(|subagent| subagent.parent.clone()),
            title: title.as_ref(),
            side_files: Some(side_files),
        };

        let options = self.options_for(store, session, &source, self.title.as_deref(), false)?;
        let journal = store.open(session, options)?;
        // A conflict advises another name, under which the secret would come back.
        let explain = |error| match error {
            Error::Conflict { .. } if protection::of(&journal).is_redacted => {
                Error::differs_from_redacted(session)
            }
            error => error,
        };
        let mut state = ImportState::new(opening.format);
        let writer = &mut self.writer(store, &journal, &mut state).map_err(explain)?;
        let start = Start::Compare(on_mismatch);
        let policy = ImportPolicy { stores_side_files: subagent.is_none() };
        let imported =
            driver::import(store, writer, &source, &mut transcript, start, &policy, reporter)
                .map_err(explain)?;
        let closed = journal.close();
        first_failure(imported.side_files.failures)?;
        Ok(closed.map(|()| imported.outcome)?)
    }

    /// A writer that shares blobs with the other sessions that this importer has written.
    pub(crate) fn writer<'a>(
        &self,
        store: &Store,
        journal: &'a Journal,
        state: &'a mut ImportState,
    ) -> Result<Writer<'a>> {
        Writer::for_files(store, journal, state, &self.blobs, self.masking)
    }

    /// How to open the session for `source`, and what its `meta.json` has if it is new. A `title` takes
    /// the place of the transcript's. With `is_masked`, it succeeds a session in which secrets are masked.
    pub(crate) fn options_for(
        &self,
        store: &Store,
        session: &SessionId,
        source: &Source<'_>,
        title: Option<&str>,
        is_masked: bool,
    ) -> Result<Options> {
        let (heading, parent) = (&source.opening.heading, self.parent(session, source));
        let elder = parent.as_ref().map(|parent| store.reader(&parent.session_id)).transpose()?;
        let is_masked = is_masked || elder.is_some_and(|it| protection::is_masked(store, it));
        let masker = self.masking.in_session(session, is_masked)?;
        // A line's batch is written at once, and many lines share a sync.
        let mut options =
            self.options.clone().durability(Durability::Batched).immediate_types(None::<String>);
        // These may have been cut from a secret. The import sets them later, from the masked lines.
        for (key, value) in heading.meta().into_iter().filter(|_| masker.is_none()) {
            options = options.meta(key, value);
        }
        for (key, value) in (Protection { is_masked, is_redacted: false }).members() {
            options = options.meta(key, value);
        }
        if let Some(title) = title {
            options = options.title(masked_text(masker, title).as_deref().unwrap_or(title));
        }
        let notes = Notes {
            id: heading
                .id
                .as_deref()
                .and_then(session_names::from_tool_id)
                .map(|id| id.to_string()),
            name: source.name.map(str::to_owned),
            titled: title.is_none(),
            ..Notes::default()
        };
        options = options.meta(notes::KEY, notes.to_json());
        Ok(match parent {
            Some(parent) if source.parent.as_ref() == Some(&parent) => {
                options.without_parents().parent(parent)
            }
            Some(parent) => options.parent(parent),
            None => options,
        })
    }

    /// The session that `source` comes from, as its path or else its lines show.
    fn parent(&self, session: &SessionId, source: &Source<'_>) -> Option<Parent> {
        let Opening { format, heading } = source.opening;
        let is_other = |parent: &Parent| parent.session_id != *session;
        // A background copy doesn't name its original, which is looked for among the files beside it.
        let original = || {
            let copy = source.path.filter(|_| *format == Format::Claude)?;
            Some(Parent::new(&self.originals.find(copy)?, Offset::ZERO, Relation::Fork))
        };
        let named = || session_names::parent(heading).or_else(original).filter(is_other);
        source.parent.clone().filter(is_other).or_else(named)
    }
}

/// A single import knows of no copies. What it is given is the newest version of each file.
struct ImportPolicy {
    stores_side_files: bool,
}

impl Policy for ImportPolicy {
    fn accept(&self, _: &Writer<'_>, _: Placement, _: &mut Reporter<'_>) -> Result<Acceptance> {
        Ok(Acceptance::default())
    }

    fn precedence(&self, _: &SideFile, _: Placement, _: bool) -> Option<Precedence> {
        self.stores_side_files.then_some(Precedence::Always)
    }
}

fn first_failure(failures: Vec<(PathBuf, Error)>) -> Result<()> {
    failures.into_iter().next().map_or(Ok(()), |(path, error)| Err(error.in_file(&path)))
}
