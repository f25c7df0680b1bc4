//! The keys and entries of the Claude Agent SDK, as Python's dicts.

use journal_adapters::claude::{self, Key, Summary};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::host::{id_from_python, id_to_python, python_host, with_gil};
use super::sessions::Sessions;
use crate::callbacks;
use crate::error::{Error, Result};
use crate::json::{Dialect, Place, decode_exact, encode_exact, to_text};

type Object<'py> = Bound<'py, PyAny>;

/// A function from a summary and some entries to the next summary.
struct Summarizer(Py<PyAny>);

python_host!(Summarizer);

impl claude::Summarizer for Summarizer {
    fn summarize(&self, before: &str, entries: &[String]) -> journal_adapters::Result<String> {
        with_gil(|py| {
            let arguments = (decode_exact(py, before)?, decode_all(py, entries)?);
            encode_exact(&callbacks::run(|_| self.0.bind(py).call1(arguments))?)
        })
    }
}

#[pyclass(frozen, module = "agent_journal._native")]
pub struct Transcripts(claude::Transcripts<Summarizer>);

#[pymethods]
impl Transcripts {
    #[new]
    fn new(sessions: &Sessions, summarize: Py<PyAny>) -> Self {
        Self(claude::Transcripts::new(sessions.0.clone(), Summarizer(summarize)))
    }

    #[staticmethod]
    fn name(key: &Object<'_>) -> Result<String> {
        Ok(key_from_python(key)?.name())
    }

    fn append(&self, py: Python<'_>, key: &Object<'_>, entries: Vec<Object<'_>>) -> Result<()> {
        let entries =
            entries.iter().map(|entry| to_text(entry, Dialect::Exact, Place::Named("entry")));
        let (key, entries) = (key_from_python(key)?, entries.collect::<Result<Vec<_>>>()?);
        Ok(py.detach(|| self.0.append(&key, &entries))?)
    }

    fn load<'py>(&self, py: Python<'py>, key: &Object<'_>) -> Result<Option<Vec<Object<'py>>>> {
        let key = key_from_python(key)?;
        py.detach(|| self.0.load(&key))?.map(|entries| decode_all(py, &entries)).transpose()
    }

    /// Each main transcript's id and time.
    fn list<'py>(&self, py: Python<'py>, project: &Object<'_>) -> Result<Vec<(Object<'py>, i64)>> {
        let project = id_from_python(project)?;
        let listed = py.detach(|| self.0.list(&project))?;
        listed.iter().map(|(id, mtime)| Ok((id_to_python(py, id)?, *mtime))).collect()
    }

    /// Each main transcript's id and time, and its summary or else the exception that reading it gave.
    fn summaries<'py>(
        &self,
        py: Python<'py>,
        project: &Object<'_>,
    ) -> Result<Vec<(Object<'py>, i64, Object<'py>)>> {
        let project = id_from_python(project)?;
        let row = |Summary { key, mtime, data }| {
            let data = data.map_err(Error::from).and_then(|data| decode_exact(py, data.text()));
            let data = data.unwrap_or_else(|error| {
                PyErr::from(error).into_value(py).into_bound(py).into_any()
            });
            Ok((id_to_python(py, &key.session)?, mtime, data))
        };
        py.detach(|| self.0.summaries(&project))?.into_iter().map(row).collect()
    }

    fn subpaths<'py>(&self, py: Python<'py>, key: &Object<'_>) -> Result<Vec<Object<'py>>> {
        let key = key_from_python(key)?;
        py.detach(|| self.0.subpaths(&key))?.iter().map(|id| id_to_python(py, id)).collect()
    }

    fn delete(&self, py: Python<'_>, key: &Object<'_>) -> Result<()> {
        let key = key_from_python(key)?;
        Ok(py.detach(|| self.0.delete(&key))?)
    }
}

/// Reads the SDK's `SessionKey`. To the SDK, an empty `subpath` is none.
fn key_from_python(key: &Object<'_>) -> Result<Key> {
    let [project, session] =
        ["project_key", "session_id"].map(|name| id_from_python(&key.get_item(name)?));
    let subpath = match key.cast::<PyDict>().map_err(PyErr::from)?.get_item("subpath")? {
        Some(subpath) if subpath.is_truthy()? => Some(id_from_python(&subpath)?),
        _ => None,
    };
    Ok(Key { project: project?, session: session?, subpath })
}

fn decode_all<'py>(py: Python<'py>, entries: &[String]) -> Result<Vec<Object<'py>>> {
    entries.iter().map(|entry| decode_exact(py, entry)).collect()
}
