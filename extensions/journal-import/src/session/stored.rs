//! Reading the transcripts of a session that may be damaged.

use journal_core::{Digest, Json, Offset, SessionId};
use journal_fs::{BlobError, Depth, Reader, View};
use journal_transcript::{Format, Provenance, Records, SourceEvent, Sources, StoredLine};

use super::notes::Notes;
use super::remains::Remains;
use crate::error::{Error, Result};
use crate::report::{Reporter, Warning};

/// A line of an imported transcript.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExportedLine<'a> {
    /// Its bytes, without a newline. They may not be UTF-8.
    pub bytes: &'a [u8],
    /// Whether it had a newline. Only a file's last line may lack it.
    pub has_newline: bool,
}

impl<'a> ExportedLine<'a> {
    /// The line's [`bytes`](Self::bytes).
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }
}

/// A session whose every byte has been checked, and the files that it holds.
#[derive(Clone, Debug)]
pub(crate) struct StoredSession {
    pub reader: Reader,
    pub view: View,
    pub sources: Sources,
    notes: Notes,
    /// What is read in place of the view, if the session is damaged.
    remains: Option<Remains>,
}

impl StoredSession {
    /// Reads all of a session. It fails if the session is absent, or so damaged that no line is left.
    pub fn read(reader: &Reader) -> Result<Self> {
        let (view, notes) = (reader.survey(Depth::Whole)?, Notes::of(reader));
        let remains = view.damage().map(|_| Remains::of(reader));
        let mut sources = Sources::default();
        sources.name_first_file(notes.name.clone());
        if let Some(remains) = &remains {
            for record in remains.between(Offset::ZERO..Offset::MAX) {
                sources.observe(&record?);
            }
            if sources.current_files().next().is_none() {
                view.clone().intact()?;
            }
        } else {
            sources.catch_up(&view)?;
        }
        Ok(Self { reader: reader.clone(), view, sources, notes, remains })
    }

    pub fn id(&self) -> &SessionId {
        self.view.id()
    }

    /// The newest of the files that the tool had last.
    pub fn newest_file(&self) -> Result<usize> {
        self.sources.current_files().next().ok_or_else(|| Error::NotImported(self.id().clone()))
    }

    /// The tool that wrote the transcript.
    pub fn format(&self) -> Result<Format> {
        let format = self.sources.format.as_deref().and_then(Format::from_name);
        format.ok_or_else(|| Error::NotImported(self.id().clone()))
    }

    /// Every path in the tool's folder that one of its files has had, oldest first.
    pub fn all_names(&self) -> Result<Vec<String>> {
        let mut names = Vec::from_iter(self.notes.name.clone());
        for record in self.records().between(Offset::ZERO..Offset::MAX) {
            if let Some(SourceEvent::Name { name, .. }) = SourceEvent::of(&record?) {
                names.extend(name);
            }
        }
        Ok(names)
    }

    pub fn records(&self) -> &dyn Records {
        match &self.remains {
            Some(remains) => remains,
            None => &self.view,
        }
    }

    /// The result of `read` for a blob. If the blob is gone or corrupt, it is `None`, with a warning.
    pub fn if_intact<T>(
        &self,
        hash: &Digest,
        read: impl FnOnce(&Reader, &Digest) -> Result<T, BlobError>,
        reporter: &mut Reporter<'_>,
    ) -> Result<Option<T>> {
        // Version 0.1.0 stored an erased picture again when a later line had it.
        match (!self.sources.is_erased(hash)).then(|| read(&self.reader, hash)) {
            None | Some(Err(BlobError::Missing { .. })) => {
                reporter.warn(Warning::BlobMissing { hash: *hash })
            }
            Some(Err(error @ BlobError::Corrupt { .. })) => reporter.leave_out(error.into()),
            Some(content) => return Ok(Some(content?)),
        }
        Ok(None)
    }

    /// A blob's content. A blob that is gone or corrupt reads as empty, so that the rest of its
    /// transcript can still be read.
    pub fn blob_or_nothing(&self, hash: &Digest, reporter: &mut Reporter<'_>) -> Result<Vec<u8>> {
        Ok(self.if_intact(hash, Reader::read_blob, reporter)?.unwrap_or_default())
    }

    /// Shows `visit` each whole line of `file`, and warns of each line that is missing.
    pub fn for_each_line<E: From<Error>>(
        &self,
        file: usize,
        reporter: &mut Reporter<'_>,
        mut visit: impl FnMut(ExportedLine<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Some((lines, end)) = self.sources.longer_version(file) {
            reporter.warn(Warning::LongerVersion { session: self.id().clone(), lines, end });
        }
        let last_line = self.sources.files[file].last_line;
        for &(count, before) in &self.sources.gaps {
            reporter.warn(Warning::LinesMissing { count, before });
        }
        // The lines that damage has taken since the last line that was shown.
        let mut lost = 0;
        for record in self.sources.lines(self.records(), file) {
            let record = record.map_err(Error::from)?;
            reporter.advance(record.line().len())?;
            let number = Provenance::of(&record).map_or(0, |provenance| provenance.line);
            let Some(line) = StoredLine::of(&record) else {
                lost += 1;
                continue;
            };
            if lost > 0 {
                let count = std::mem::take(&mut lost);
                reporter.warn(Warning::LinesMissing { count, before: number });
            }
            let bytes = line.bytes(|hash| self.blob_or_nothing(hash, reporter))?;
            let has_newline = number != last_line || !self.notes.unterminated.contains(&number);
            if !bytes.is_empty() {
                visit(ExportedLine { bytes: &bytes, has_newline })?;
            }
        }
        if let Err(damage) = self.view.clone().intact() {
            reporter.leave_out(damage.into());
        }
        Ok(())
    }

    /// The tool's id of the session in `file`, and the time of the file's first line. If the records
    /// lack them, the session's own name and the epoch stand in.
    pub fn tool_id_and_start(&self, file: usize) -> Result<(String, jiff::Timestamp)> {
        let mut start = None;
        for record in self.sources.lines(self.records(), file) {
            let record = record?;
            let [id, ts] = record.json().pick(["session_id", "ts"]);
            let time = ts.and_then(|ts| jiff::Timestamp::from_microsecond(ts.as_i64()?).ok());
            start = start.or(time);
            if let Some(id) = id.and_then(Json::as_str) {
                return Ok((id.into_owned(), start.unwrap_or_default()));
            }
        }
        Ok((self.id().to_string(), start.unwrap_or_default()))
    }
}
