//! An import in progress: where a session's conversion stands, and appending further lines.

use std::collections::{BTreeMap, VecDeque};
use std::io::Read;

use journal_core::SOURCE_LINE;
use journal_core::{AgentEvent, BlobRef, Body, EventError, Json, JsonBuf, Offset, Record, Target};
use journal_fs::{AppendOptions, Journal, View};
use serde::{Deserialize, Serialize};

use crate::blobs::Blobs;
use crate::convert::{Converted, Converter};
use crate::error::{Conflict, Error, Result};
use crate::formats::Format;
use crate::notes;
use crate::source_line::{NewLine, Provenance, READING};
use crate::sources::{Sources, is_imported_line};
use crate::turns::OpenTurns;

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
    /// The turns that are open in the session, while they may differ from the converter's.
    stored_turns: Option<OpenTurns>,
    /// The id of the newest turn of each branch, and the source line that it started with.
    turn_starts: BTreeMap<String, (String, Offset)>,
    /// The events of the last line that the session lacks, as it does if a fork ends among them.
    /// They are `None` if an earlier version read that line.
    #[serde(skip)]
    missing: Option<VecDeque<AgentEvent>>,
}

impl Feed {
    /// The number of the rules by which this version reads a line. A source line has the number of
    /// those that gave its events, as `provenance.reading`. See [`reread`] for lines with another.
    pub const READING: u64 = READING;

    /// A feed for lines in this format.
    pub fn new(format: Format) -> Self {
        Self {
            converter: Converter::new(format),
            sources: Sources::new(),
            stored_turns: None,
            turn_starts: BTreeMap::new(),
            missing: None,
        }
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
            let (before, blobs) = (self.converter.heading.meta(), Blobs::default());
            for line in lines {
                self.push(journal, &NewLine::of_any_size(line.as_ref()), &blobs)?;
            }
            journal.sync()?;
            if self.converter.heading.meta() != before {
                notes::update(journal, &self.converter.heading, &before, |_| {})?;
            }
            Ok(())
        };
        let appended = append();
        if appended.is_err() {
            // The converter may have taken in a line that was not stored.
            *self = Self::new(self.converter.format);
        }
        appended
    }

    /// Takes in the records of `view` that are new. It fails if the session can take no import.
    pub(crate) fn catch_up(&mut self, view: &View) -> Result<()> {
        let (seen, files) = (self.sources.seen, self.sources.files.len());
        self.sources.scan(view)?;
        if let Some(conflict) = self.conflict() {
            return Err(Error::Conflict { session: view.id().clone(), conflict });
        }
        if self.sources.files.len() == files {
            for record in view.records(seen.next()..) {
                self.take_in(&record?);
            }
        } else {
            *self = Self { sources: self.sources.clone(), ..Self::new(self.converter.format) };
            for record in self.sources.conversation(view, self.sources.newest()) {
                self.take_in(&record?);
            }
        }
        Ok(())
    }

    fn conflict(&self) -> Option<Conflict> {
        let Sources { format, other_turn, seen, files, .. } = &self.sources;
        match (format, other_turn) {
            (Some(name), _) if name != self.converter.format.name() => Some(Conflict::OtherFormat),
            (_, Some(offset)) => Some(Conflict::OtherTurn { offset: *offset }),
            (None, _) if *seen > Offset::ZERO && files.len() == 1 => Some(Conflict::OtherRecords),
            _ => None,
        }
    }

    /// Brings the converter to where it was after a stored record.
    fn take_in(&mut self, record: &Record) {
        let provenance = Provenance::of(record);
        if let Some(provenance) = provenance.as_ref().filter(|_| is_imported_line(record)) {
            self.adopt_stored_turns();
            let is_current = provenance.reading == Some(READING);
            // The stored events of an earlier reading are not the ones that the converter gives.
            self.stored_turns = (!is_current).then(|| self.converter.turns.open());
            let converted = self.converter.convert_stored(record, provenance.line);
            self.note_turn_starts(&converted, record.offset());
            if !is_current {
                self.converter.turns.after_earlier_reading();
            }
            self.missing = is_current.then(|| converted.events.into());
            return;
        }
        if self.sources.begins_with_header(record.offset()) {
            self.converter.next_file();
        }
        match (&mut self.missing, provenance) {
            (Some(missing), Some(_)) => drop(missing.pop_front()),
            (None, Some(provenance)) => {
                // Only a line's first event can make its mark, and that follows its source line.
                self.converter.turns.mark_line(provenance.line, record.offset().previous());
                self.follow_turns(record);
            }
            (_, None) => self.follow_turns(record),
        }
    }

    fn note_turn_starts(&mut self, converted: &Converted, at: Offset) {
        if converted.turns > 0 {
            for (branch, id) in self.converter.turns.open() {
                if self.turn_starts.get(&branch).is_none_or(|(known, _)| *known != id) {
                    self.turn_starts.insert(branch, (id, at));
                }
            }
        }
    }

    /// Notes the turn that a record starts or ends, for one that the converter didn't give.
    fn follow_turns(&mut self, record: &Record) {
        let open = self.stored_turns.get_or_insert_with(|| self.converter.turns.open());
        let (branch, turn_id) = (record.branch(), record.turn_id().map(Json::to_text));
        let is_open = |id: &str| open.get(&*branch).is_some_and(|open| open == id);
        let ends = match (record.body(), record.rewind()) {
            (Body::TurnStarted { .. }, _) => {
                let (branch, id) = (branch.into_owned(), turn_id.unwrap_or_default().into_owned());
                let line = Offset::new(record.offset().get() - 1);
                self.turn_starts.insert(branch.clone(), (id.clone(), line));
                open.insert(branch, id);
                return;
            }
            (Body::TurnCompleted { .. } | Body::TurnCanceled { .. } | Body::Error { .. }, _) => {
                turn_id.is_none_or(|id| is_open(&id))
            }
            // A turn whose start is undone is over, whether or not the rewind's writer ended it.
            (_, Some(Target::After(to))) => {
                self.turn_starts.get(&*branch).is_some_and(|(_, line)| to <= *line)
            }
            (_, Some(Target::DroppedTurn(id))) => is_open(&id.to_text()),
            _ => false,
        };
        if ends {
            open.remove(&*branch);
        }
    }

    fn adopt_stored_turns(&mut self) {
        if let Some(open) = self.stored_turns.take() {
            self.converter.turns.adopt(&open);
        }
    }

    pub(crate) fn has_open_turn(&self) -> bool {
        !self.stored_turns.clone().unwrap_or_else(|| self.converter.turns.open()).is_empty()
    }

    /// Appends the events that the last line lacks.
    pub(crate) fn complete_last_line(&mut self, journal: &Journal) -> Result<()> {
        let events = Vec::from(self.missing.take().unwrap_or_default());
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
    ) -> Result<Converted> {
        self.complete_last_line(journal)?;
        self.adopt_stored_turns();
        let (number, at) = (self.sources.last_line + 1, self.sources.seen.next());
        let format = self.converter.format;
        let object = line.object.as_ref().map(JsonBuf::as_json);
        let mut converted = self.converter.convert(&line.stored, object, number, at);
        self.note_turn_starts(&converted, at);
        let provenance = Provenance { reading: Some(READING), ..Provenance::new(format, number) };
        let source_line = self.converter.stamp(line.stored.add_to(AgentEvent::meta(SOURCE_LINE)));
        let mut batch = vec![source_line.key("provenance", provenance.to_json())];
        batch.append(&mut converted.events);
        if line.pictures.is_empty() {
            self.append_own(journal, batch)?;
        } else {
            journal.without_sweeps(|| {
                for picture in
                    line.pictures.iter().filter(|it| !self.sources.is_erased(&it.blob.hash))
                {
                    blobs.keep(journal, &picture.blob.hash, &*picture.content)?;
                }
                self.append_own(journal, batch)
            })?;
        }
        self.sources.format.get_or_insert_with(|| format.name().to_owned());
        self.sources.note_line(number);
        Ok(converted)
    }

    /// Appends events that the converter has given. They name offsets, so none may come between.
    fn append_own(&mut self, journal: &Journal, events: Vec<AgentEvent>) -> Result<()> {
        match journal.append_with(events, AppendOptions::default().expect(self.sources.seen)) {
            Ok(appended) => self.sources.seen = appended.last(),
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
        if !self.sources.needs(blob) {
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

/// Shows `visit` the events that this version reads in a session's stored source lines. For a
/// session that an earlier version imported, they differ from the stored ones. They are not records,
/// and the offsets in them mean nothing.
///
/// # Errors
///
/// [`Error::Journal`] if the session can't be read.
pub fn reread(view: &View, mut visit: impl FnMut(Json<'_>)) -> Result<()> {
    let mut sources = Sources::new();
    sources.scan(view)?;
    let Some(format) = sources.format.as_deref().and_then(Format::from_name) else { return Ok(()) };
    for (number, file) in sources.files.iter().enumerate() {
        let mut converter = Converter::new(format);
        for record in sources.conversation(view, number) {
            let record = record?;
            if sources.begins_with_header(record.offset()) {
                converter.next_file();
            }
            let Some(provenance) = Provenance::of(&record).filter(|_| is_imported_line(&record))
            else {
                continue;
            };
            let events = converter.convert_stored(&record, provenance.line).events;
            // The lines that this file keeps were shown with the file that stored them.
            if record.offset() > file.start {
                let events = events
                    .into_iter()
                    .filter_map(|event| journal_core::IntoEvent::into_event(event).ok());
                events.for_each(|event| visit(event.json()));
            }
        }
    }
    Ok(())
}
