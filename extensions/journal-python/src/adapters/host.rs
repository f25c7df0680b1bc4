//! What all three adapters need of Python: the GIL, and its strings as ids.

use journal_adapters::Id;
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::error::Result;
use crate::json::{decode_exact, encode_exact};

/// Implements `journal_adapters::Host` with the GIL as the host's lock.
macro_rules! python_host {
    ($type:ty) => {
        impl journal_adapters::Host for $type {
            fn attached<T>(work: impl FnOnce() -> T) -> T {
                // Such a thread only ever drops objects, which PyO3 leaves to the next one that has the GIL.
                if crate::background::is_background_thread() {
                    return work();
                }
                pyo3::Python::attach(|_| work())
            }

            fn detached<T: Send>(work: impl FnOnce() -> T + Send) -> T {
                pyo3::Python::attach(|py| py.detach(work))
            }
        }
    };
}
pub(super) use python_host;

/// Runs `work` with the GIL, for one of the adapters' traits. An exception reaches the caller unchanged.
pub fn with_gil<T>(work: impl FnOnce(Python<'_>) -> Result<T>) -> journal_adapters::Result<T> {
    Python::attach(work)
        .map_err(|error| journal_adapters::Error::Host(Box::new(PyErr::from(error))))
}

pub fn id_from_python(text: &Bound<'_, PyAny>) -> Result<Id> {
    Ok(Id::from_json(&encode_exact(text.cast::<PyString>().map_err(PyErr::from)?)?)?)
}

pub fn id_to_python<'py>(py: Python<'py>, id: &Id) -> Result<Bound<'py, PyAny>> {
    decode_exact(py, id.json().text())
}
