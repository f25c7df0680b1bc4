//! Folds and their states.

mod any;
mod built_in;
mod projection;
mod python;

use journal_checkpoint::law;
use journal_core::ErrorKind;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use self::any::AnyFold;
pub use self::projection::Projection;
use crate::error::{Error, Result};
use crate::json::{event_texts, to_python};
use crate::reader::Reader;

/// Takes a built-in fold's name, or an `agent_journal.Fold`.
fn choose(fold: &Bound<'_, PyAny>, branch: &str) -> Result<AnyFold> {
    match fold.extract::<&str>() {
        Ok(name) => built_in::named(name, branch),
        Err(_) => python::wrap(fold, branch),
    }
}

/// A fold's state and how it was reached, with no write to the session.
#[pyfunction]
pub fn resume<'py>(
    reader: &Reader,
    fold: &Bound<'py, PyAny>,
    branch: &str,
) -> Result<Bound<'py, PyDict>> {
    let (py, fold) = (fold.py(), choose(fold, branch)?);
    let resumed = py.detach(|| journal_checkpoint::resume(&reader.0, &fold));
    fold.check()?;
    let resumed = resumed?;
    projection::log_skipped(py, &resumed.skipped)?;
    let result = PyDict::new(py);
    result.set_item("state", resumed.state.to_python(py)?)?;
    result.set_item("last_offset", resumed.last_offset.get())?;
    result.set_item("checkpoint", resumed.checkpoint.map(|pointer| pointer.offset.get()))?;
    result.set_item("interrupted", to_python(py, &resumed.interrupted)?)?;
    Ok(result)
}

#[pyfunction]
pub fn check_law(fold: &Bound<'_, PyAny>, events: &Bound<'_, PyAny>, branch: &str) -> Result<()> {
    let (py, fold, events) = (fold.py(), choose(fold, branch)?, event_texts(events)?);
    // The check goes on with a history of its own making, which a strict fold may refuse.
    let checked = law::check(&fold.applying_at_once(), events);
    py.check_signals()?;
    let Err(violation) = checked else { return fold.check_interrupted(py) };
    fold.check()?;
    Err(Error::new(ErrorKind::Invalid, "law_violated", violation))
}
