//! Folds and their states.

mod chosen;
mod projection;
mod python;

use journal_checkpoint::law;
use journal_core::ErrorKind;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use self::chosen::Chosen;
pub use self::projection::Projection;
use self::python::PythonFold;
use crate::error::{Error, Result};
use crate::json::{event_texts, to_python};
use crate::reader::Reader;

/// A fold's state and how it was reached, with no write to the session.
#[pyfunction]
pub fn resume<'py>(
    reader: &Reader,
    fold: &Bound<'py, PyAny>,
    branch: &str,
) -> Result<Bound<'py, PyDict>> {
    let (py, fold) = (fold.py(), Chosen::new(fold, branch)?);
    let mut state = fold.start()?;
    let resumed = py.detach(|| journal_checkpoint::resume_dyn(&reader.0, &mut state));
    fold.check()?;
    let resumed = resumed?;
    projection::log_skipped(py, &resumed.skipped)?;
    let result = PyDict::new(py);
    result.set_item("state", state.to_python(py)?)?;
    result.set_item("last_offset", resumed.last_offset.get())?;
    result.set_item("checkpoint", resumed.checkpoint.map(|pointer| pointer.offset.get()))?;
    result.set_item("interrupted", to_python(py, &resumed.interrupted)?)?;
    Ok(result)
}

#[pyfunction]
pub fn check_law(
    fold: &Bound<'_, PyAny>,
    events: &Bound<'_, PyAny>,
    branch: &str,
    strict: bool,
) -> Result<()> {
    let (py, events) = (fold.py(), event_texts(events)?);
    let fold = PythonFold::new(fold, branch)?.applying_at_once();
    let checked = if strict { law::check_strict(&fold, events) } else { law::check(&fold, events) };
    py.check_signals()?;
    let violation = match (checked, fold.check()) {
        // The check goes on with a history of its own making, which a strict fold may refuse.
        (Ok(()), Err(raised)) if raised.is_instance_of::<PyException>(py) => return Ok(()),
        (_, Err(raised)) => return Err(raised.into()),
        (Ok(()), Ok(())) => return Ok(()),
        (Err(violation), Ok(())) => violation,
    };
    Err(Error::new(ErrorKind::Invalid, "law_violated", violation))
}
