//! Storing pictures and side files, so that sessions with the same blob share its file.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, PoisonError};

use journal_core::Digest;
use journal_fs::{Journal, Reader, Store};
use sha2::{Digest as _, Sha256};

use crate::error::Result;

/// Knows the sessions from which a blob might be taken by a hard link.
#[derive(Clone, Debug, Default)]
pub(crate) struct SharedBlobs {
    /// The session in which each blob was last stored, by this value or by any clone of it.
    holders: Arc<Mutex<HashMap<Digest, Reader>>>,
    /// Where a holder is found once it is no longer a draft.
    store: Option<Store>,
    parent: Option<Reader>,
}

impl SharedBlobs {
    /// A clone that also looks in `parent`, which is a session of `store`.
    pub fn with_parent(&self, store: &Store, parent: Option<Reader>) -> Self {
        Self { holders: self.holders.clone(), store: Some(store.clone()), parent }
    }

    /// Makes the blob with this hash and `content` durable in `journal`. It appends nothing.
    pub fn keep(&self, journal: &Journal, hash: &Digest, content: impl Read) -> Result<()> {
        // The lock is held throughout, or two threads could each store a copy.
        let mut holders = self.holders.lock().unwrap_or_else(PoisonError::into_inner);
        let holder = holders.get(hash);
        if holder.is_some_and(|it| it.dir() == journal.dir()) && journal.blob_len(hash)?.is_some() {
            return Ok(());
        }
        let published = holder.and_then(|holder| self.store.as_ref()?.reader(holder.id()).ok());
        let mut others = holder.into_iter().chain(&published).chain(&self.parent);
        if !others.any(|other| journal.share_blob(other, hash).is_ok()) {
            journal.stage_blob(hash, content)?;
        }
        holders.insert(*hash, Reader::clone(journal));
        Ok(())
    }
}

/// The hash that a blob has if it holds all that `content` gives.
pub(crate) fn hash_stream(mut content: impl Read) -> io::Result<Digest> {
    let (mut hasher, mut chunk) = (Sha256::new(), vec![0; 64 << 10]);
    loop {
        match content.read(&mut chunk)? {
            0 => return Ok(Digest::from_bytes(hasher.finalize().into())),
            count => hasher.update(&chunk[..count]),
        }
    }
}
