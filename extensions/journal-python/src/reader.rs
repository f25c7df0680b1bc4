//! Reading a session.

use std::ffi::OsStr;
use std::sync::{Mutex, PoisonError};

use journal_core::{BlobRef, Digest, Head, Offset, Record};
use journal_fs::Depth;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};

use crate::error::{Error, Result};
use crate::json::{decode, records_to_python};
use crate::waiting::interruptibly;

/// The most that is read, and then converted, between two releases of the GIL.
const CHUNK_RECORDS: usize = 512;
const CHUNK_BYTES: usize = 256 << 10;

#[pyclass(frozen, module = "agent_journal._native")]
pub struct Reader(pub journal_fs::Reader);

/// Reads the `$blob` of a reference.
pub fn blob_hash(path: &str) -> Result<Digest> {
    BlobRef::hash_in(path).ok_or_else(|| Error::invalid_option("that is not a blob's reference"))
}

/// Reads `OFFSET:HASH`.
pub fn parse_head(head: Option<&str>) -> Result<Option<Head>> {
    head.map(str::parse).transpose().map_err(Error::invalid_option)
}

#[pymethods]
impl Reader {
    #[getter]
    fn id(&self) -> &str {
        self.0.id().as_str()
    }

    #[getter]
    fn path(&self) -> &OsStr {
        self.0.dir().as_os_str()
    }

    fn exists(&self, py: Python<'_>) -> Result<bool> {
        Ok(py.detach(|| self.0.exists())?)
    }

    fn meta<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        decode(py, py.detach(|| self.0.meta())?.json().text())
    }

    fn last_offset(&self, py: Python<'_>) -> Result<u64> {
        Ok(py.detach(|| self.0.survey(Depth::Glance)?.intact())?.last_offset().get())
    }

    fn records(&self, py: Python<'_>, first: u64, last: Option<u64>) -> Result<Stream> {
        let range = Offset::new(first)..=last.map_or(Offset::MAX, Offset::new);
        // Each record is checked as it is read, so there is no need to check the tail first.
        let mut records = py.detach(|| self.0.survey(Depth::Glance))?.records(range);
        Ok(Stream::new(move || records.next().transpose()))
    }

    fn follow(&self, py: Python<'_>, first: u64) -> Result<Stream> {
        let mut follower = py.detach(|| self.0.follow(Offset::new(first)))?;
        Ok(Stream::new(move || follower.poll()))
    }

    fn verify(&self, py: Python<'_>, head: Option<&str>) -> Result<String> {
        let (reader, kept) = (self.0.clone(), parse_head(head)?);
        let verified = interruptibly(py, move |_| match &kept {
            Some(kept) => Ok(journal_checkpoint::verify_against(&reader, kept)?),
            None => Ok(journal_checkpoint::verify(&reader)?),
        })?;
        Ok(verified.head.to_string())
    }

    fn read_blob<'py>(&self, py: Python<'py>, path: &str) -> Result<Bound<'py, PyBytes>> {
        let hash = blob_hash(path)?;
        Ok(PyBytes::new(py, &py.detach(|| self.0.read_blob(&hash))?))
    }
}

type Source = Box<dyn FnMut() -> journal_fs::Result<Option<Record>> + Send>;

/// Records, a chunk at a time.
#[pyclass(module = "agent_journal._native")]
pub struct Stream {
    /// The mutex is never locked. It only lets the stream pass between threads.
    source: Mutex<Source>,
    /// The error that ended the last chunk. It is raised once that chunk has been handed out.
    failure: Option<journal_fs::Error>,
}

impl Stream {
    fn new(source: impl FnMut() -> journal_fs::Result<Option<Record>> + Send + 'static) -> Self {
        Self { source: Mutex::new(Box::new(source)), failure: None }
    }

    fn read_chunk(&mut self) -> journal_fs::Result<Vec<Record>> {
        let source = self.source.get_mut().unwrap_or_else(PoisonError::into_inner);
        let (mut chunk, mut bytes) = (Vec::new(), 0);
        while self.failure.is_none() && chunk.len() < CHUNK_RECORDS && bytes < CHUNK_BYTES {
            match source() {
                Ok(Some(record)) => {
                    bytes += record.line().len();
                    chunk.push(record);
                }
                Ok(None) => break,
                Err(error) => self.failure = Some(error),
            }
        }
        match &self.failure {
            Some(error) if chunk.is_empty() => Err(error.clone()),
            _ => Ok(chunk),
        }
    }
}

#[pymethods]
impl Stream {
    /// The next records, or none if there are no more for now. It never waits.
    fn next_chunk<'py>(&mut self, py: Python<'py>) -> Result<Bound<'py, PyList>> {
        records_to_python(py, &py.detach(|| self.read_chunk())?)
    }
}
