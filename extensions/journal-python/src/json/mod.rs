//! Python objects to JSON text and back, with no tree in between.

mod copier;
mod decoder;
mod dialect;
mod encoder;

use journal_core::{ErrorKind, Record};
use pyo3::prelude::*;
use pyo3::types::PyList;
use serde::Serialize;

pub use self::copier::copy;
use self::decoder::Decoder;
pub use self::dialect::Dialect;
pub use self::encoder::{Place, to_text};
use crate::error::{Error, Result};

#[pyfunction]
pub fn encode(value: &Bound<'_, PyAny>) -> Result<String> {
    to_text(value, Dialect::Plain, Place::Named("value"))
}

#[pyfunction]
pub fn encode_exact(value: &Bound<'_, PyAny>) -> Result<String> {
    to_text(value, Dialect::Exact, Place::Named("value"))
}

#[pyfunction]
pub fn decode<'py>(py: Python<'py>, text: &str) -> Result<Bound<'py, PyAny>> {
    Decoder::new(py, Dialect::Plain).run(text)
}

#[pyfunction]
pub fn decode_exact<'py>(py: Python<'py>, text: &str) -> Result<Bound<'py, PyAny>> {
    Decoder::new(py, Dialect::Exact).run(text)
}

/// The JSON text of each event of an iterable.
pub fn event_texts(events: &Bound<'_, PyAny>) -> Result<Vec<String>> {
    let text =
        |(index, event): (_, PyResult<_>)| to_text(&event?, Dialect::Plain, Place::Event(index));
    crate::callbacks::run(|_| events.try_iter()?.enumerate().map(text).collect())
}

/// Records as a list of dicts.
pub fn records_to_python<'py>(py: Python<'py>, records: &[Record]) -> Result<Bound<'py, PyList>> {
    let (mut decoder, list) = (Decoder::new(py, Dialect::Plain), PyList::empty(py));
    for record in records {
        list.append(decoder.run(record.line())?)?;
    }
    Ok(list)
}

/// A library's result, with the keys that the command's `--json` gives it.
pub fn to_python<'py>(py: Python<'py>, result: &impl Serialize) -> Result<Bound<'py, PyAny>> {
    let text = serde_json::to_string(result);
    decode(py, &text.map_err(|error| Error::new(ErrorKind::System, "io", error))?)
}
