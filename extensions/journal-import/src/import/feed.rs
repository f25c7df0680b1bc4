//! An import in progress: where a session's conversion stands, and appending further lines.

use std::io::Read;

use journal_core::{AgentEvent, BlobRef, EventError, Offset};
use journal_fs::{AppendOptions, Journal, View};
use journal_transcript::{Batch, Converter, Format, NewLine, Sources};
use serde::{Deserialize, Serialize};

use super::blobs::Blobs;
use crate::error::{Conflict, Error, Result};
use crate::session::notes;

/// Appends a transcript's lines to a session as they come, for a caller who has no file.
///
/// Keep one for each session. Its first call reads the whole session, and later calls only what
/// others have appended since. If the session is removed or replaced, start a new one.
///
/// ```
/// use journal_import::{Feed, Format, Options};
///
/// # let base = tempfile::tempdir()?;
/// let journal = journal_import::store(&base).open("run-42", Options::default())?;
/// let line = r#"{"type":"user","sessionId":"a1","message":{"content":"Fix the test"}}"#;
/// Feed::new(Format::Claude).append(&journal, [line])?;
/// assert_eq!(journal.meta()?.title().as_deref(), Some("Fix the test"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Serialize, Deserialize)]
pub struct Feed {
    pub(crate) converter: Converter,
    pub(crate) sources: Sources,
}

impl Feed {
    /// A feed for lines in this format.
    pub fn new(format: Format) -> Self {
        Self { converter: Converter::new(format), sources: Sources::default() }
    }

    /// Appends `lines`, which have no newlines, each as one batch with its events. It keeps the
    /// title in `meta.json` up to date. All of it is durable on return.
    ///
    /// A line of more than 16 MiB is stored as a blob, and its events leave out its long strings.
    ///
    /// # Errors
    ///
    /// [`Error::Conflict`] if the session holds something else, and as an append does. The lines
    /// before the one that failed are stored.
    pub fn append(
        &mut self,
        journal: &Journal,
        lines: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<()> {
        let append = || {
            self.catch_up(&journal.latest()?)?;
            let (before, blobs) = (self.converter.heading().meta(), Blobs::default());
            for line in lines {
                self.push(journal, &NewLine::new(line.as_ref()), &blobs)?;
            }
            journal.sync()?;
            if self.converter.heading().meta() != before {
                notes::update(journal, self.converter.heading(), &before, |_| {})?;
            }
            Ok(())
        };
        let appended = append();
        if appended.is_err() {
            // The converter may have taken in a line that was not stored.
            *self = Self::new(self.converter.format());
        }
        appended
    }

    /// Takes in the records of `view` that are new. It fails if the session can take no import.
    pub(crate) fn catch_up(&mut self, view: &View) -> Result<()> {
        let (seen, files) = (self.sources.last_offset, self.sources.files.len());
        self.sources.catch_up(view)?;
        if let Some(conflict) = self.conflict() {
            return Err(Error::Conflict { session: view.id().clone(), conflict });
        }
        if self.sources.files.len() == files {
            for record in view.records(seen.next()..) {
                self.converter.replay(&record?, &self.sources);
            }
        } else {
            *self = Self { sources: self.sources.clone(), ..Self::new(self.converter.format()) };
            for record in self.sources.conversation(view, self.sources.newest_file()) {
                self.converter.replay(&record?, &self.sources);
            }
        }
        Ok(())
    }

    fn conflict(&self) -> Option<Conflict> {
        let Sources { format, other_turn, last_offset: seen, files, .. } = &self.sources;
        match (format, other_turn) {
            (Some(name), _) if name != self.converter.format().name() => {
                Some(Conflict::OtherFormat)
            }
            (_, Some(offset)) => Some(Conflict::OtherTurn { offset: *offset }),
            (None, _) if *seen > Offset::ZERO && files.len() == 1 => Some(Conflict::OtherRecords),
            _ => None,
        }
    }

    /// Appends the events that the last line lacks.
    pub(crate) fn complete_last_line(&mut self, journal: &Journal) -> Result<()> {
        let events = self.converter.take_missing_events();
        if !events.is_empty() {
            self.append_own(journal, events)?;
        }
        Ok(())
    }

    /// Appends one line's batch. The result has its counts, and no longer its events.
    pub(crate) fn push(
        &mut self,
        journal: &Journal,
        line: &NewLine<'_>,
        blobs: &Blobs,
    ) -> Result<Batch> {
        self.complete_last_line(journal)?;
        let (number, at) = (self.sources.last_line + 1, self.sources.last_offset.next());
        let mut converted = self.converter.convert(line, number, at);
        let batch = std::mem::take(&mut converted.events);
        if line.blobs.is_empty() {
            self.append_own(journal, batch)?;
        } else {
            journal.without_sweeps(|| {
                for picture in line.blobs.iter().filter(|it| !self.sources.is_erased(&it.blob.hash))
                {
                    blobs.keep(journal, &picture.blob.hash, &*picture.content)?;
                }
                self.append_own(journal, batch)
            })?;
        }
        self.sources.observe_line(&self.converter.provenance(number));
        Ok(converted)
    }

    /// Appends events that the converter has given. They name offsets, so none may come between.
    fn append_own(&mut self, journal: &Journal, events: Vec<AgentEvent>) -> Result<()> {
        match journal.append_with(events, AppendOptions::default().expect(self.sources.last_offset))
        {
            Ok(appended) => self.sources.last_offset = appended.last(),
            Err(journal_fs::Error::Refused { cause: EventError::TooLarge, .. }) => {
                return Err(Error::RecordTooLarge);
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Stores `content` as `blob`, and appends `event`, which names it.
    pub(crate) fn attach(
        &mut self,
        journal: &Journal,
        blobs: &Blobs,
        (blob, content): (&BlobRef, impl Read),
        event: AgentEvent,
    ) -> Result<()> {
        journal.without_sweeps(|| {
            blobs.keep(journal, &blob.hash, content)?;
            // The same content may have been erased before, and only this record ends that.
            self.note(journal, vec![AgentEvent::blob_stored(blob), event])
        })
    }

    /// Erases a blob that held only the start of what is now stored whole. Otherwise a file that is seen
    /// often as it grows would fill the disk, and a redaction would miss the start of a secret.
    pub(crate) fn erase_superseded(&mut self, journal: &Journal, blob: &BlobRef) -> Result<()> {
        if !self.sources.uses_blob(blob) {
            journal.erase_blob(&blob.hash)?;
            self.catch_up(&journal.latest()?)?;
        }
        Ok(())
    }

    /// Appends records that come from no line, and takes them in.
    pub(crate) fn note(&mut self, journal: &Journal, events: Vec<AgentEvent>) -> Result<()> {
        self.complete_last_line(journal)?;
        journal.append_many(events.into_iter().map(|event| self.converter.stamp(event)))?;
        self.catch_up(&journal.latest()?)
    }
}
