//! The transcript behind the Claude Agent SDK's store. Each entry is a line of a live import.

use std::sync::{Mutex, PoisonError};

use journal_core::{Digest, ErrorKind};
use journal_fs::Reader;
use journal_import::{Feed, Format, Sink, Warning, stored_line};
use pyo3::prelude::*;

use crate::adapters::{Cursor, Records, lost_blob};
use crate::error::{Error, Result};
use crate::json::{Dialect, Place, decode_exact, to_text};

#[pyclass(module = "agent_journal._native")]
pub struct Transcript {
    reader: Reader,
    /// The mutex is never locked. It only lets the feed pass between threads.
    feed: Mutex<Feed>,
}

/// Collects the blobs that lines were put together without.
#[derive(Default)]
struct AbsentBlobs(Vec<Digest>);

impl Sink for AbsentBlobs {
    fn warning(&mut self, warning: Warning) {
        if let Warning::BlobMissing { hash } = warning {
            self.0.push(hash);
        }
    }
}

impl Transcript {
    /// Fails unless each of these blobs is absent because someone erased it.
    fn refuse_lost(&self, absent: &[Digest]) -> Result<()> {
        if absent.is_empty() {
            return Ok(());
        }
        let ledger = self.reader.view()?.blobs()?;
        let lost = absent.iter().find(|hash| ledger.erased_at(hash).is_none());
        lost.map_or(Ok(()), |hash| Err(lost_blob(&self.reader, hash)))
    }
}

#[pymethods]
impl Transcript {
    #[new]
    fn new(cursor: &Cursor) -> Self {
        Self { reader: cursor.reader().clone(), feed: Mutex::new(Feed::new(Format::Claude)) }
    }

    /// The entries that `records` keep, as new objects. A picture that was erased is empty. One that
    /// was lost is an error if the caller `needs_pictures`.
    #[pyo3(signature = (records, *, needs_pictures))]
    fn entries<'py>(
        &self,
        py: Python<'py>,
        records: &Records,
        needs_pictures: bool,
    ) -> Result<Vec<Bound<'py, PyAny>>> {
        let lines = py.detach(|| {
            let mut absent = AbsentBlobs::default();
            let lines =
                records.0.iter().map(|record| stored_line(&self.reader, record, &mut absent));
            let lines = lines.filter_map(Result::transpose).collect::<Result<Vec<_>, _>>()?;
            if needs_pictures {
                self.refuse_lost(&absent.0)?;
            }
            Ok::<_, Error>(lines)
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
