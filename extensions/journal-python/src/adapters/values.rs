//! Putting a framework's value into an event, so that it comes back exactly and stays readable.
//!
//! | The value | In the event |
//! |---|---|
//! | A string | Itself |
//! | Anything else, and a string with a lone surrogate | `{"$json": text}`, in the exact dialect |
//! | Either, if it is large | A blob's reference, whose `media` tells the two apart |

use journal_core::ErrorKind;
use journal_fs::{BlobError, Journal, Reader};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::error::{Error, Result};
use crate::json::{decode_exact, encode_exact, to_python};
use crate::reader::blob_hash;

/// A longer text goes into a blob.
const MAX_INLINE_BYTES: usize = 1 << 20;
const STRING: &str = "text/plain";
const JSON: &str = "application/json";

/// What stands for `value` in an event. For a large one, this puts a blob.
pub fn pack<'py>(journal: &Journal, value: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
    match value.extract::<&str>() {
        Ok(text) if text.len() <= MAX_INLINE_BYTES => Ok(value.clone()),
        // A search or a redaction would take a blob with a NUL for binary, and pass over it.
        Ok(text) if !text.contains('\0') => put(value.py(), journal, text, STRING),
        _ => pack_text(value.py(), journal, &encode_exact(value)?),
    }
}

/// Like [`pack`], for a value that is JSON text already.
fn pack_text<'py>(py: Python<'py>, journal: &Journal, text: &str) -> Result<Bound<'py, PyAny>> {
    if text.len() > MAX_INLINE_BYTES {
        return put(py, journal, text, JSON);
    }
    let verbatim = PyDict::new(py);
    verbatim.set_item(intern!(py, "$json"), text)?;
    Ok(verbatim.into_any())
}

fn put<'py>(
    py: Python<'py>,
    journal: &Journal,
    text: &str,
    media: &str,
) -> Result<Bound<'py, PyAny>> {
    to_python(py, &py.detach(|| journal.put_blob(text.as_bytes(), Some(media)))?)
}

/// A new object for the value that `packed` stands for.
pub fn unpack<'py>(reader: &Reader, packed: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
    let py = packed.py();
    if packed.is_instance_of::<PyString>() {
        return Ok(packed.clone());
    }
    let foreign = || {
        let message = format!("session {} has a value that no adapter stored", reader.id());
        Error::new(ErrorKind::Corrupt, "damaged", message)
    };
    let packed = packed.cast::<PyDict>().map_err(|_| foreign())?;
    if let Some(text) = packed.get_item(intern!(py, "$json"))? {
        return decode_exact(py, text.extract()?);
    }
    let hash = blob_hash(packed.get_item("$blob")?.ok_or_else(foreign)?.extract()?)?;
    let bytes = py.detach(|| reader.read_blob(&hash)).map_err(blob_error)?;
    let text = PyString::from_bytes(py, &bytes)?.into_any();
    match packed.get_item("media")?.ok_or_else(foreign)?.extract()? {
        STRING => Ok(text),
        _ => decode_exact(py, text.extract()?),
    }
}

/// To an adapter's caller, a blob that is gone is damage. It must not pass for an absent session.
pub fn blob_error(error: BlobError) -> Error {
    match error {
        BlobError::Missing { .. } => Error::new(ErrorKind::Corrupt, error.code(), error),
        error => error.into(),
    }
}
