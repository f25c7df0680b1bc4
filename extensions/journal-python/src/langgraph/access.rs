//! What a thread's values need besides its records: its blobs, and the caller's cipher.

use journal_core::{BlobRef, ErrorKind};
use journal_fs::Reader;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::error::{Error, Result};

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
            let dumps = self.serde.bind(py).getattr(intern!(py, "dumps_typed"))?;
            let (kind, sealed): (String, Bound<'_, PyBytes>) =
                dumps.call1((PyBytes::new(py, plain),))?.extract()?;
            Ok((kind, sealed.as_bytes().to_vec()))
        })
    }

    /// Decrypts. It fails as the serializer does if that has no key, or the wrong one.
    pub fn unseal(&self, kind: &str, sealed: &[u8]) -> Result<Vec<u8>> {
        Python::attach(|py| {
            let loads = self.serde.bind(py).getattr(intern!(py, "loads_typed"))?;
            let plain = loads.call1(((kind, PyBytes::new(py, sealed)),))?;
            Ok(plain.cast::<PyBytes>().map_err(PyErr::from)?.as_bytes().to_vec())
        })
    }
}
