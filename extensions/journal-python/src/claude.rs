//! The transcript behind the Claude Agent SDK's store. Each entry is a line of a live import.

use std::sync::{Mutex, PoisonError};

use journal_core::ErrorKind;
use journal_fs::Reader;
use journal_import::{Feed, Format, stored_line};
use pyo3::prelude::*;

use crate::adapters::{Cursor, Records, blob_error};
use crate::error::{Error, Result};
use crate::json::{Dialect, Place, decode_exact, to_text};

#[pyclass(module = "agent_journal._native")]
pub struct Transcript {
    reader: Reader,
    /// The mutex is never locked. It only lets the feed pass between threads.
    feed: Mutex<Feed>,
}

#[pymethods]
impl Transcript {
    #[new]
    fn new(cursor: &Cursor) -> Self {
        Self { reader: cursor.reader().clone(), feed: Mutex::new(Feed::new(Format::Claude)) }
    }

    /// The entries that `records` keep, as new objects. A picture that was erased is empty.
    fn entries<'py>(&self, py: Python<'py>, records: &Records) -> Result<Vec<Bound<'py, PyAny>>> {
        let lines = py.detach(|| {
            let lines = records.0.iter().map(|record| stored_line(&self.reader, record, &mut ()));
            lines.filter_map(Result::transpose).collect::<Result<Vec<_>, _>>()
        });
        let lines = lines.map_err(|error| match error {
            journal_import::Error::Blob(error) => blob_error(error),
            error => error.into(),
        })?;
        let not_text = |_| Error::new(ErrorKind::Corrupt, "damaged", "a stored entry is not text");
        lines.iter().map(|line| decode_exact(py, str::from_utf8(line).map_err(not_text)?)).collect()
    }

    /// Appends entries through the cursor, which must be locked. They are durable on return. If one
    /// can't be written as a line, none is stored.
    fn append(
        &mut self,
        py: Python<'_>,
        cursor: &Cursor,
        entries: Vec<Bound<'_, PyAny>>,
    ) -> Result<()> {
        let lines =
            entries.iter().map(|entry| to_text(entry, Dialect::Exact, Place::Named("entry")));
        let (lines, journal) = (lines.collect::<Result<Vec<_>>>()?, cursor.journal()?);
        let feed = self.feed.get_mut().unwrap_or_else(PoisonError::into_inner);
        Ok(py.detach(|| feed.append(journal, lines))?)
    }
}
