//! Giving an imported transcript back.

use journal_core::{Digest, Json, Record};
use journal_fs::{BlobError, Depth, Reader, View};

use crate::error::{Error, Result};
use crate::notes::Notes;
use crate::sink::{Reporter, Sink, Warning};
use crate::source_line::{Provenance, StoredLine};
use crate::sources::{Sources, is_imported_line};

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
}

impl Export {
    /// Checks every byte of the session, so that the part before some damage can't pass for the
    /// whole transcript. Given an open `Journal`, it stops that writer if it finds damage, as any
    /// check through one does.
    ///
    /// # Errors
    ///
    /// [`Error::Journal`] if the session is absent or damaged.
    pub fn new(session: &Reader) -> Result<Self> {
        let view = session.survey(Depth::Whole)?.intact()?;
        let (sources, notes) = Sources::with_notes(session, &view)?;
        Ok(Self { reader: session.clone(), view, sources, notes })
    }

    /// Shows `visit` each whole line of the transcript, in order, as the tool wrote it. If the file
    /// was rewritten, or the conversation went on in another, that is the newest one.
    ///
    /// # Errors
    ///
    /// The first error of `visit`; [`Error::NotImported`] if the session has no such line;
    /// [`Error::Stopped`]; or another if the session or a picture can no longer be read.
    pub fn for_each_line<E: From<Error>>(
        &self,
        sink: &mut dyn Sink,
        visit: impl FnMut(ExportedLine<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (reporter, file) = (&mut Reporter::new(sink), self.newest_file()?);
        self.lines_of(file, reporter, visit)?;
        if self.sources.files[file].rest.is_some() {
            reporter.warn(Warning::HalfLineLeftOut);
        }
        Ok(())
    }

    pub(crate) fn newest_file(&self) -> Result<usize> {
        self.sources.current().next().ok_or_else(|| Error::NotImported(self.view.id().clone()))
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
        for record in self.sources.lines(&self.view, file) {
            let record = record?;
            reporter.advance(record.line().len())?;
            let number = Provenance::of(&record).map_or(0, |provenance| provenance.line);
            if let Some(line) = StoredLine::of(&record) {
                let bytes = line.bytes(|hash| blob_or_nothing(&self.reader, hash, reporter))?;
                let has_newline = number != last_line || !self.notes.unterminated.contains(&number);
                visit(ExportedLine { bytes: &bytes, has_newline })?;
            }
        }
        Ok(())
    }

    /// The tool's id of the session and the time of its first line, as far as the records have them.
    pub(crate) fn origin(&self, file: usize) -> Result<(String, jiff::Timestamp)> {
        let mut start = None;
        for record in self.sources.lines(&self.view, file) {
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
/// If a blob of the line is corrupt or can't be read. One that is gone is a warning, and is empty.
pub fn stored_line(
    session: &Reader,
    record: &Record,
    sink: &mut dyn Sink,
) -> Result<Option<Vec<u8>>> {
    let line = is_imported_line(record).then(|| StoredLine::of(record)).flatten();
    let Some(line) = line else { return Ok(None) };
    let reporter = &mut Reporter::new(sink);
    Ok(Some(line.bytes(|hash| blob_or_nothing(session, hash, reporter))?.into_owned()))
}

/// A blob's content. One that was erased must not keep the rest of its transcript from being
/// read, so it is empty.
pub(crate) fn blob_or_nothing(
    session: &Reader,
    hash: &Digest,
    reporter: &mut Reporter<'_>,
) -> Result<Vec<u8>> {
    match session.read_blob(hash) {
        Err(BlobError::Missing { .. }) => {
            reporter.warn(Warning::BlobMissing { hash: *hash });
            Ok(Vec::new())
        }
        content => Ok(content?),
    }
}
