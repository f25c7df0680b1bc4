//! One import, from opening the input to closing the session.

use journal_fs::{Durability, Options, Store};

use crate::detect;
use crate::error::{Conflict, Error, Result};
use crate::formats::Format;
use crate::heading::Heading;
use crate::input::Input;
use crate::sink::{Reporter, Sink};
use crate::transcript::{Transcript, TranscriptLine};
use crate::transfer::{Outcome, transfer};

/// Imports transcripts. It holds only settings, so one can serve any number of imports.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Importer {
    format: Option<Format>,
    title: Option<String>,
    options: Options,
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
    /// holds the writer's lock meanwhile, and what it stored is durable on return.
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
        let (reader, reporter) = (store.reader(&session)?, &mut Reporter::new(sink));
        let mut transcript = Transcript::open(input, reporter)?;
        let mut outcome = Outcome::default();
        if let Some(format) = detect::format(self.format, &transcript)? {
            // A line's batch is written at once, and many lines share a sync.
            let mut options = self.options.clone().durability(Durability::Batched);
            options = options.immediate_types(None::<String>);
            if reader.meta().is_err() {
                options = read_heading(format, &transcript, reporter)?.add_to(options);
                if let Some(title) = &self.title {
                    options = options.title(title);
                }
            }
            let journal = store.open(session, options)?;
            let transferred = transfer(format, &mut transcript, &journal, reporter);
            let closed = journal.close();
            outcome = transferred?;
            closed?;
        } else if reader.high_watermark()?.get() > 0 {
            let session = reader.id().clone();
            return Err(Error::Conflict { session, conflict: Conflict::NoWholeLine });
        }
        outcome.waiting_line = transcript.unfinished().map(|line| line.number);
        Ok(outcome)
    }
}

/// Reads all of a file, since a session may be named at any time, but only the opening of a pipe.
fn read_heading(
    format: Format,
    transcript: &Transcript<'_>,
    reporter: &mut Reporter<'_>,
) -> Result<Heading> {
    let (mut heading, mut parser) = (Heading::default(), format.parser());
    let mut take_in = |line: &TranscriptLine| {
        let Some(line) = line.object() else { return };
        parser.describe(line.as_json(), &mut heading);
        if !heading.has_title() {
            heading.title_from_prompt(parser.parse(line.as_json()).steps);
        }
    };
    let Some(mut whole) = transcript.reopen(reporter)? else {
        transcript.opening().iter().for_each(take_in);
        return Ok(heading);
    };
    loop {
        match whole.next(reporter) {
            Ok(Some(line)) => take_in(&line),
            Err(Error::Stopped) => return Err(Error::Stopped),
            // The import itself reports a line that can't be read, having stored those before it.
            Ok(None) | Err(_) => return Ok(heading),
        }
    }
}
