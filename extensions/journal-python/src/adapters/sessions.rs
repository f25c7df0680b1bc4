//! A store as one adapter uses it.

use pyo3::prelude::*;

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

    fn for_scan(&self) -> Self {
        Self(self.0.for_scan())
    }

    fn at_hand(&self) -> Self {
        Self(self.0.at_hand())
    }

    fn drop_states(&self, py: Python<'_>) {
        py.detach(|| self.0.close());
    }

    fn close(&self, py: Python<'_>, name: Option<&str>) {
        self.drop_states(py);
        py.detach(|| self.0.finish_writes(name));
    }
}

/// Writes now what the adapters would write in the background.
#[pyfunction]
pub fn finish_writes(py: Python<'_>) {
    py.detach(|| journal_adapters::finish_writes(None));
}
