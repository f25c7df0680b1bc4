//! A store as one adapter uses it.

use std::path::PathBuf;

use pyo3::prelude::*;

use crate::error::Result;
use crate::store::Store;

/// The adapters that are made from one of these share their cached states.
#[pyclass(frozen, module = "agent_journal._native")]
pub struct Sessions(pub journal_adapters::Sessions);

#[pymethods]
impl Sessions {
    #[new]
    fn new(store: &Store) -> Self {
        Self(journal_adapters::Sessions::new(store.0.clone()))
    }

    #[getter]
    fn cached_bytes(&self) -> usize {
        self.0.cached_bytes()
    }

    fn close(&self, py: Python<'_>, name: Option<&str>) -> Result<()> {
        Ok(py.detach(|| self.0.close(name))?)
    }
}

/// Lets go of the locks that adapters have kept at or below `path`, or of all.
#[pyfunction]
pub fn release_locks(py: Python<'_>, path: Option<PathBuf>) -> Result<()> {
    Ok(py.detach(|| journal_adapters::release_locks(path.as_deref()))?)
}
