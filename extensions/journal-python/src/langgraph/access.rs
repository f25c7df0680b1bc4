//! What a thread's values need besides its records: its blobs, and the caller's cipher.

use journal_core::{BlobRef, ErrorKind};
use journal_fs::Reader;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::frozen::Object;
use crate::callbacks;
use crate::error::{Error, Result};

/// The serializer's `dumps_typed` gives this, and its `loads_typed` takes it.
pub type Typed<'py> = (String, Bound<'py, PyBytes>);

pub struct Access {
    pub reader: Reader,
    /// The caller's serializer. One that encrypts does so to plain bytes too.
    pub serde: Py<PyAny>,
    /// Whether all that is written is encrypted.
    pub seals: bool,
}

impl Access {
    pub fn damaged(&self, what: &str) -> Error {
        Error::new(ErrorKind::Corrupt, "damaged", format!("session {} {what}", self.reader.id()))
    }

    pub fn read_blob(&self, blob: &BlobRef) -> Result<Vec<u8>> {
        Ok(Python::attach(|py| py.detach(|| self.reader.read_blob(&blob.hash)))?)
    }

    /// Encrypts. Returns the serializer's name for how it did, and the result.
    pub fn seal(&self, plain: &[u8]) -> Result<(String, Vec<u8>)> {
        Python::attach(|py| {
            let (kind, sealed) = dumps(self.serde.bind(py), &PyBytes::new(py, plain))?;
            Ok((kind, sealed.as_bytes().to_vec()))
        })
    }

    /// Decrypts. It fails as the serializer does if that has no key, or the wrong one.
    pub fn unseal(&self, kind: &str, sealed: &[u8]) -> Result<Vec<u8>> {
        Python::attach(|py| {
            let plain = loads(self.serde.bind(py), (kind.to_owned(), PyBytes::new(py, sealed)))?;
            Ok(plain.cast::<PyBytes>().map_err(PyErr::from)?.as_bytes().to_vec())
        })
    }
}

pub fn dumps<'py>(serde: &Object<'py>, value: &Object<'py>) -> PyResult<Typed<'py>> {
    callbacks::run(|_| serde.call_method1(intern!(serde.py(), "dumps_typed"), (value,)))?.extract()
}

pub fn loads<'py>(serde: &Object<'py>, typed: Typed<'py>) -> PyResult<Object<'py>> {
    callbacks::run(|_| serde.call_method1(intern!(serde.py(), "loads_typed"), (typed,)))
}
