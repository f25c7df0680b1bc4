//! What a thread's values need besides its records: its blobs, and the caller's cipher.

use std::borrow::Cow;

use journal_core::Digest;
use journal_fs::{BlobError, Reader};

use crate::error::{Error, Result};
use crate::host::Host;

/// What a serializer or a cipher wrote, as LangGraph's `dumps_typed` gives it.
#[derive(Debug, PartialEq, Eq)]
pub struct Serialized<'a> {
    /// The name of the format, such as `msgpack`.
    pub kind: Cow<'a, str>,
    /// The bytes.
    pub data: Cow<'a, [u8]>,
}

impl<'a> Serialized<'a> {
    /// The format that a saver takes apart. Any other is stored whole.
    pub const MESSAGE_PACK: &'static str = "msgpack";

    /// These bytes, in the format `kind`.
    pub fn new(kind: impl Into<Cow<'a, str>>, data: impl Into<Cow<'a, [u8]>>) -> Self {
        Self { kind: kind.into(), data: data.into() }
    }
}

/// Encrypts a thread's records and blobs.
pub trait Cipher {
    /// Whether all that is written is encrypted.
    fn seals(&self) -> bool;

    /// Encrypts. It is called only if [`seals`](Self::seals) is true.
    fn seal(&self, plain: &[u8]) -> Result<Serialized<'static>>;

    /// Decrypts. It must fail if it has no key, or the wrong one.
    fn unseal(&self, sealed: &Serialized<'_>) -> Result<Vec<u8>>;
}

#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub reader: &'a Reader,
    pub cipher: &'a dyn Cipher,
    read_blob: fn(&Reader, &Digest) -> Result<Vec<u8>, BlobError>,
}

impl<'a> Access<'a> {
    pub fn new<H: Host + Cipher>(reader: &'a Reader, host: &'a H) -> Self {
        Self {
            reader,
            cipher: host,
            read_blob: |reader, hash| H::detached(|| reader.read_blob(hash)),
        }
    }

    pub fn damaged(self, fault: impl Into<String>) -> Error {
        Error::damaged(self.reader.id(), fault)
    }

    /// Reads a blob, and lets the host's other threads run meanwhile.
    pub fn read_blob(self, hash: &Digest) -> Result<Vec<u8>> {
        Ok((self.read_blob)(self.reader, hash)?)
    }
}
