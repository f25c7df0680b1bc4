//! Giving an imported transcript back.

use journal_core::{Digest, Json, Offset, Record};
use journal_fs::{Blob, BlobError, Depth, Reader, View};

use crate::error::{Error, Result};
use crate::report::warning::{Reporter, Sink, Warning};
use crate::session::notes::Notes;
use crate::session::remains::Remains;
use journal_transcript::{Provenance, StoredLine};
use journal_transcript::{Records, Sources, is_imported_line};

/// A line of an imported transcript.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExportedLine<'a> {
    /// Its bytes, without a newline. They may not be UTF-8.
    pub bytes: &'a [u8],
    /// Whether it had a newline, as only a file's last line may not.
    pub has_newline: bool,
}

impl<'a> ExportedLine<'a> {
    /// The line's [`bytes`](Self::bytes).
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }
}

/// A session that has been checked, and whose transcript can be read back. It holds no lock.
#[derive(Clone, Debug)]
pub struct Export {
    pub(crate) reader: Reader,
    pub(crate) view: View,
    pub(crate) sources: Sources,
    notes: Notes,
    /// What is read in place of the view, if the session is damaged.
    remains: Option<Remains>,
}

impl Export {
    /// Checks every byte of the session. If it is damaged, the other calls give the lines that are
    /// intact and then fail, so that those can't pass for the whole transcript. Given an open
    /// `Journal`, it stops that writer if it finds damage, as any check through one does.
    ///
    /// # Errors
    ///
    /// [`Error::Journal`] if the session is absent, or so damaged that no line is left.
    pub fn new(session: &Reader) -> Result<Self> {
        let (reader, view) = (session.clone(), session.survey(Depth::Whole)?);
        let Some(damage) = view.damage() else {
            let (sources, notes) = crate::session::notes::with_sources(session, &view)?;
            return Ok(Self { reader, view, sources, notes, remains: None });
        };
        let (remains, notes) = (Remains::of(session), Notes::of(session));
        let mut sources = Sources::default();
        sources.name_first_file(notes.name.clone());
        for record in remains.between(Offset::ZERO..Offset::MAX) {
            sources.observe(&record?);
        }
        if sources.current_files().next().is_none() {
            return Err(Error::Journal(damage.clone().into()));
        }
        Ok(Self { reader, view, sources, notes, remains: Some(remains) })
    }

    /// Shows `visit` each whole line of the transcript, in order, as the tool wrote it. If the file
    /// was rewritten, or the conversation went on in another, that is the newest one. The sink is
    /// warned of each line and picture that is left out.
    ///
    /// # Errors
    ///
    /// The first error of `visit`; [`Error::NotImported`] if the session has no such line;
    /// [`Error::Stopped`]; or another if the session can no longer be read. If records are damaged
    /// or a picture is corrupt, the error comes after all that is intact has been shown.
    pub fn for_each_line<E: From<Error>>(
        &self,
        sink: &mut dyn Sink,
        visit: impl FnMut(ExportedLine<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (reporter, file) = (&mut Reporter::new(sink), self.newest_file()?);
        self.lines_of(file, reporter, visit)?;
        if self.sources.files[file].half_line.is_some() {
            reporter.warn(Warning::HalfLineLeftOut);
        }
        reporter.first_loss.take().map_or(Ok(()), |error| Err(error.into()))
    }

    pub(crate) fn newest_file(&self) -> Result<usize> {
        self.sources
            .current_files()
            .next()
            .ok_or_else(|| Error::NotImported(self.view.id().clone()))
    }

    pub(crate) fn records(&self) -> &dyn Records {
        match &self.remains {
            Some(remains) => remains,
            None => &self.view,
        }
    }

    /// The result of `read` for a blob, or `None` with a warning if that is gone or corrupt.
    fn if_intact<T>(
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

    /// A blob as a stream, or `None` with a warning if it is gone or corrupt.
    pub(crate) fn open_blob(
        &self,
        hash: &Digest,
        reporter: &mut Reporter<'_>,
    ) -> Result<Option<Blob>> {
        self.if_intact(hash, Reader::open_blob, reporter)
    }

    /// A blob's content. One that is gone or corrupt must not keep the rest of its transcript from
    /// being read, so it is empty.
    pub(crate) fn blob_or_nothing(
        &self,
        hash: &Digest,
        reporter: &mut Reporter<'_>,
    ) -> Result<Vec<u8>> {
        Ok(self.if_intact(hash, Reader::read_blob, reporter)?.unwrap_or_default())
    }

    /// Shows `visit` each whole line of the file with this number.
    pub(crate) fn lines_of<E: From<Error>>(
        &self,
        file: usize,
        reporter: &mut Reporter<'_>,
        mut visit: impl FnMut(ExportedLine<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        if let Some((lines, end)) = self.sources.longer_version(file) {
            reporter.warn(Warning::LongerVersion { session: self.view.id().clone(), lines, end });
        }
        let last_line = self.sources.files[file].last_line;
        for &(count, before) in &self.sources.gaps {
            reporter.warn(Warning::LinesMissing { count, before });
        }
        // The lines that damage has taken since the last one that was shown.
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
        if let Some(damage) = self.view.damage() {
            reporter.leave_out(Error::Journal(damage.clone().into()));
        }
        Ok(())
    }

    /// The tool's id of the session and the time of its first line, as far as the records have them.
    pub(crate) fn origin(&self, file: usize) -> Result<(String, jiff::Timestamp)> {
        let mut start = None;
        for record in self.sources.lines(self.records(), file) {
            let record = record?;
            let [id, ts] = record.json().pick(["session_id", "ts"]);
            start = start.or(ts
                .and_then(Json::as_i64)
                .and_then(|ts| jiff::Timestamp::from_microsecond(ts).ok()));
            if let Some(id) = id.and_then(Json::as_str) {
                return Ok((id.into_owned(), start.unwrap_or_default()));
            }
        }
        Ok((self.view.id().to_string(), start.unwrap_or_default()))
    }
}

/// The line that `record` keeps, as its tool wrote it, or `None` if it is no source line. It is for
/// a caller who follows a session, where an [`Export`] would read all of it again.
///
/// # Errors
///
/// If a blob of the line is lost, corrupt or can't be read. One that was erased is empty, and the
/// sink is warned of it.
pub fn stored_line(
    session: &Reader,
    record: &Record,
    sink: &mut dyn Sink,
) -> Result<Option<Vec<u8>>> {
    let line = is_imported_line(record).then(|| StoredLine::of(record)).flatten();
    let Some(line) = line else { return Ok(None) };
    let read = |hash: &Digest| match session.read_blob(hash) {
        Err(BlobError::Missing { .. }) if session.view()?.blobs()?.erased_at(hash).is_some() => {
            sink.warning(Warning::BlobMissing { hash: *hash });
            Ok(Vec::new())
        }
        content => content,
    };
    Ok(Some(line.bytes(read)?.into_owned()))
}
