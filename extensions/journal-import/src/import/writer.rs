//! Appending an import's records to an open session.

use std::io::Read;

use journal_core::{AgentEvent, BlobRef, EventError, Offset};
use journal_fs::{AppendOptions, Journal, Reader, Store, View};
use journal_transcript::{Converter, Format, NewLine, Protection, Sources};
use serde::{Deserialize, Serialize};

use super::blobs::SharedBlobs;
use super::masking::{Masker, Masking};
use crate::error::{Conflict, Error, Result};
use crate::session::{Notes, protection};

/// All that an import has to know of a session's records in order to append to them.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ImportState {
    pub converter: Converter,
    pub sources: Sources,
}

impl ImportState {
    /// The state before a session's first record.
    pub fn new(format: Format) -> Self {
        Self { converter: Converter::new(format), sources: Sources::default() }
    }

    /// Reads the records of `view` that are new. It fails if the session can take no import.
    fn catch_up(&mut self, view: &View) -> Result<()> {
        let (seen, files) = (self.sources.last_offset, self.sources.files.len());
        self.sources.catch_up(view)?;
        if let Some(conflict) = self.conflict() {
            return Err(Error::Conflict { session: view.id().clone(), conflict });
        }
        let Self { converter, sources } = self;
        if sources.files.len() == files {
            for record in view.records(seen.next()..) {
                converter.replay(&record?, sources);
            }
        } else {
            // A new file may keep only some of the lines that the converter has seen.
            *converter = Converter::new(converter.format());
            for record in sources.conversation(view, sources.newest_file()) {
                converter.replay(&record?, sources);
            }
        }
        Ok(())
    }

    fn conflict(&self) -> Option<Conflict> {
        let Sources { format, other_turn, last_offset, files, .. } = &self.sources;
        match (format, other_turn) {
            (Some(name), _) if name != self.converter.format().name() => {
                Some(Conflict::OtherFormat)
            }
            (_, Some(offset)) => Some(Conflict::OtherTurn { offset: *offset }),
            (None, _) if *last_offset > Offset::ZERO && files.len() == 1 => {
                Some(Conflict::OtherRecords)
            }
            _ => None,
        }
    }
}

/// Appends to an open session, and keeps an [`ImportState`] in step with it.
pub(crate) struct Writer<'a> {
    pub journal: &'a Journal,
    pub state: &'a mut ImportState,
    pub(super) blobs: SharedBlobs,
    /// What has been taken out of the session.
    pub protection: Protection,
    /// What takes the secrets out of all that is new.
    pub(super) masker: Option<Masker>,
}

impl<'a> Writer<'a> {
    /// Brings `state` up to the end of `journal`.
    pub fn new(journal: &'a Journal, state: &'a mut ImportState) -> Result<Self> {
        state.catch_up(&journal.latest()?)?;
        let protection = state.sources.protection;
        Ok(Self { journal, state, blobs: SharedBlobs::default(), protection, masker: None })
    }

    /// Like [`new`](Self::new), for storing files. It learns the name of the session's first file, and
    /// takes blobs from the sessions that `blobs` knows and from the session's parent.
    pub(super) fn for_files(
        store: &Store,
        journal: &'a Journal,
        state: &'a mut ImportState,
        blobs: &SharedBlobs,
        masking: Masking,
    ) -> Result<Self> {
        let writer = Self::new(journal, state)?;
        writer.state.sources.name_first_file(Notes::of(journal).name);
        let parent = journal.meta().ok().and_then(|meta| meta.parents().pop());
        let parent = parent.and_then(|parent| store.reader(parent.session_id).ok());
        let protection = writer.protection | protection::of(journal);
        let is_asked = protection.is_masked || protection::is_masked(store, Reader::clone(journal));
        let masker = masking.in_session(journal.id(), is_asked)?;
        Ok(Self { blobs: blobs.with_parent(store, parent), protection, masker, ..writer })
    }

    /// Whether no piece of a line may be stored, since it could be a piece of a secret.
    pub(super) fn refuses_fragments(&self) -> bool {
        self.protection.is_any() || self.masker.is_some()
    }

    /// Notes that a secret is about to be masked. From then on, every import masks in this session.
    pub(super) fn note_masking(&mut self) -> Result<()> {
        if !self.protection.is_masked {
            self.journal.update_meta(Protection::MASKED.members())?;
            self.protection.is_masked = true;
        }
        Ok(())
    }

    pub fn sources(&self) -> &Sources {
        &self.state.sources
    }

    /// Appends the events that the last stored line lacks.
    pub(super) fn complete_last_line(&mut self) -> Result<()> {
        let events = self.state.converter.take_missing_events();
        if events.is_empty() { Ok(()) } else { self.append_converted(events) }
    }

    /// Appends a line and its events as one batch. Returns how many turns and tool calls they start.
    pub(super) fn append_line(&mut self, line: &NewLine<'_>) -> Result<(u64, u64)> {
        self.append_line_with(line, Protection::default())
    }

    /// Like [`append_line`](Self::append_line), for a line that may have had a secret taken out.
    pub(super) fn append_line_with(
        &mut self,
        line: &NewLine<'_>,
        protection: Protection,
    ) -> Result<(u64, u64)> {
        self.complete_last_line()?;
        let (number, at) = (self.sources().last_line + 1, self.sources().last_offset.next());
        let mut batch = self.state.converter.convert(line, number, at);
        if protection.is_any() {
            let source_line = protection.add_to(batch.events.remove(0));
            batch.events.insert(0, source_line);
            self.state.sources.protection = self.sources().protection | protection;
        }
        if line.blobs.is_empty() {
            self.append_converted(batch.events)?;
        } else {
            self.journal.without_sweeps(|| {
                for new in line.blobs.iter().filter(|it| !self.sources().is_erased(&it.blob.hash)) {
                    self.blobs.keep(self.journal, &new.blob.hash, &*new.content)?;
                }
                self.append_converted(batch.events)
            })?;
        }
        self.state.sources.observe_line(&self.state.converter.provenance(number));
        Ok((batch.turns, batch.tool_calls))
    }

    /// Appends events that the converter has given. They name offsets, so no other record may come first.
    fn append_converted(&mut self, events: Vec<AgentEvent>) -> Result<()> {
        let options = AppendOptions::default().expect(self.sources().last_offset);
        match self.journal.append_with(events, options) {
            Ok(appended) => self.state.sources.last_offset = appended.last(),
            Err(journal_fs::Error::Refused { cause: EventError::TooLarge, .. }) => {
                return Err(Error::RecordTooLarge);
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Appends events that come from no line, as one batch.
    pub(super) fn append_events(
        &mut self,
        events: impl IntoIterator<Item = AgentEvent>,
    ) -> Result<()> {
        self.complete_last_line()?;
        self.journal.append_many(events.into_iter().map(|it| self.state.converter.stamp(it)))?;
        self.state.catch_up(&self.journal.latest()?)
    }

    /// Stores `content` as `blob`, and appends `event`, which names that blob.
    pub(super) fn append_with_blob(
        &mut self,
        event: AgentEvent,
        blob: &BlobRef,
        content: impl Read,
    ) -> Result<()> {
        self.journal.without_sweeps(|| {
            self.blobs.keep(self.journal, &blob.hash, content)?;
            // The same content may have been erased before, and only this record ends the erasure.
            self.append_events([AgentEvent::blob_stored(blob), event])
        })
    }

    /// Erases a blob that held only the start of what is now stored whole, unless another file uses it.
    /// Otherwise a file that is seen often as it grows would fill the disk, and a redaction would miss
    /// the start of a secret.
    pub(super) fn erase_outgrown(&mut self, blob: &BlobRef) -> Result<()> {
        if !self.sources().uses_blob(blob) {
            self.journal.erase_blob(&blob.hash)?;
            self.state.catch_up(&self.journal.latest()?)?;
        }
        Ok(())
    }

    /// Erases the half-written lines that no file ends in any more.
    pub(super) fn erase_finished_half_lines(&mut self) -> Result<()> {
        self.sources().half_lines.clone().iter().try_for_each(|blob| self.erase_outgrown(blob))
    }
}
