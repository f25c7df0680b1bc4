//! Taking a source's blobs along.

use journal_core::{BlobLedger, Digest};
use journal_fs::{BlobError, Draft, Reader, View};

use crate::Result;

/// How many blobs a copy has, and how many it lacks because they were gone or corrupt.
#[derive(Clone, Copy, Default)]
pub(super) struct Carried {
    pub blobs: u64,
    pub missing: u64,
}

impl Carried {
    /// Gives `draft` the source's blob, by a hard link where that can be done.
    pub fn share(&mut self, source: &Reader, hash: &Digest, draft: &Draft) -> Result<()> {
        match if_intact(draft.share_blob(source, hash), source)? {
            Some(()) => self.blobs += 1,
            None => self.missing += 1,
        }
        Ok(())
    }
}

/// Gives `draft` every blob that it should have, if `ledger` has taken in its records.
pub(super) fn share_all(
    source: &Reader,
    view: &View,
    ledger: &BlobLedger,
    draft: &Draft,
) -> Result<Carried> {
    let mut carried = Carried::default();
    for hash in source.wanted_blobs(view, ledger)? {
        carried.share(source, &hash, draft)?;
    }
    Ok(carried)
}

/// The result of a call that read a blob of `source`, or `None` if that is gone or corrupt.
pub(super) fn if_intact<T>(result: Result<T, BlobError>, source: &Reader) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(BlobError::Journal(error)) => Err(error.into()),
        Err(BlobError::Input(cause)) => {
            let (action, path) = ("read a blob of", source.dir().to_owned());
            Err(journal_fs::Error::Io { action, path, cause }.into())
        }
        Err(_) => Ok(None),
    }
}
