//! A session that is open for writing.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use journal_checkpoint::AppendOptions;
use journal_core::Offset;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::error::Result;
use crate::json::{Dialect, Place, event_texts, to_python, to_text};
use crate::reader::{Reader, blob_hash};

#[pyclass(frozen, module = "agent_journal._native")]
pub struct Journal {
    /// `None` once it is closed. It is locked only under the GIL, so a `fork()` never finds it held.
    open: Mutex<Option<journal_fs::Journal>>,
    reader: journal_fs::Reader,
}

#[derive(FromPyObject)]
enum BlobContent {
    Bytes(PyBackedBytes),
    File(PathBuf),
}

impl Journal {
    pub fn new(journal: journal_fs::Journal) -> Self {
        Self { reader: (*journal).clone(), open: Mutex::new(Some(journal)) }
    }

    fn open(&self, _gil: Python<'_>) -> MutexGuard<'_, Option<journal_fs::Journal>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A handle for one call. It doesn't keep another thread from closing the journal.
    pub fn handle(&self, py: Python<'_>) -> Result<journal_fs::Journal> {
        let handle = self.open(py).as_ref().map(journal_fs::Journal::dependent);
        Ok(handle
            .ok_or_else(|| journal_fs::Error::Poisoned(Box::new(journal_fs::Error::Closed)))?)
    }

    /// Runs `work` without the GIL.
    fn run<T: Send, E: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&journal_fs::Journal) -> Result<T, E> + Send,
    ) -> Result<T>
    where
        crate::error::Error: From<E>,
    {
        let journal = self.handle(py)?;
        Ok(py.detach(move || work(&journal))?)
    }

    fn append_texts(
        &self,
        py: Python<'_>,
        events: Vec<String>,
        key: Option<String>,
        expect: Option<u64>,
    ) -> Result<journal_fs::Appended> {
        self.run(py, |journal| journal.append_with(events, append_options(key, expect)))
    }
}

pub fn append_options(key: Option<String>, expect: Option<u64>) -> AppendOptions {
    let options = key.into_iter().fold(AppendOptions::default(), AppendOptions::key);
    expect.map(Offset::new).into_iter().fold(options, AppendOptions::expect)
}

#[pymethods]
impl Journal {
    fn reader(&self) -> Reader {
        Reader(self.reader.clone())
    }

    fn append(
        &self,
        event: &Bound<'_, PyAny>,
        key: Option<String>,
        expect: Option<u64>,
    ) -> Result<u64> {
        let text = to_text(event, Dialect::Plain, Place::Named("event"))?;
        Ok(self.append_texts(event.py(), vec![text], key, expect)?.last().get())
    }

    /// Returns how many records the batch has, the last one's offset, and whether it was a retry.
    fn append_many(
        &self,
        events: &Bound<'_, PyAny>,
        key: Option<String>,
        expect: Option<u64>,
    ) -> Result<(u64, u64, bool)> {
        let appended = self.append_texts(events.py(), event_texts(events)?, key, expect)?;
        Ok((appended.len(), appended.last().get(), appended.is_repeated()))
    }

    /// The benchmark's yardstick: the appends of a Rust program, with no Python between them.
    fn append_one_by_one(&self, py: Python<'_>, texts: Vec<String>) -> Result<()> {
        self.run(py, |journal| texts.iter().try_for_each(|text| journal.append(text).map(drop)))
    }

    fn sync(&self, py: Python<'_>) -> Result<()> {
        self.run(py, |journal| journal.sync())
    }

    fn close(&self, py: Python<'_>) -> Result<()> {
        let journal = self.open(py).take();
        match py.detach(|| journal.map(journal_fs::Journal::close)) {
            // In a forked child there is nothing to close: the session is the parent's.
            None | Some(Err(journal_fs::Error::Inherited(_))) => Ok(()),
            Some(closed) => Ok(closed?),
        }
    }

    fn put_blob<'py>(
        &self,
        py: Python<'py>,
        content: BlobContent,
        media: Option<&str>,
    ) -> Result<Bound<'py, PyAny>> {
        let blob = self.run(py, |journal| match &content {
            BlobContent::Bytes(bytes) => journal.put_blob(&bytes[..], media),
            BlobContent::File(path) => journal.put_blob_file(path, media),
        })?;
        to_python(py, &blob)
    }

    fn erase_blob(&self, py: Python<'_>, path: &str) -> Result<()> {
        let hash = blob_hash(path)?;
        self.run(py, |journal| journal.erase_blob(&hash).map(drop))
    }
}
