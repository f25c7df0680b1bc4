//! Storing pictures and side files, so that sessions with the same one share its file.

use std::collections::HashMap;
use std::io::Read;
use std::sync::{Arc, Mutex, PoisonError};

use journal_core::Digest;
use journal_fs::{Journal, Reader, Store};

use crate::error::Result;

/// Knows the sessions from which a blob might be taken by a hard link.
#[derive(Clone, Debug, Default)]
pub(crate) struct Blobs {
    /// The session in which each blob was last stored, by this or any clone.
    homes: Arc<Mutex<HashMap<Digest, Reader>>>,
    /// Where a home is found once it is no longer a draft.
    store: Option<Store>,
    parent: Option<Reader>,
}

impl Blobs {
    /// A clone that also looks in `parent`, which is a session of `store`.
    pub fn with_parent(&self, store: &Store, parent: Option<Reader>) -> Self {
        Self { homes: self.homes.clone(), store: Some(store.clone()), parent }
    }

    /// Makes the blob with this hash and `content` durable in `journal`. It appends nothing.
    pub fn keep(&self, journal: &Journal, hash: &Digest, content: impl Read) -> Result<()> {
        // The lock is held throughout, or two threads could each store a copy.
        let mut homes = self.homes.lock().unwrap_or_else(PoisonError::into_inner);
        let home = homes.get(hash);
        if home.is_some_and(|home| home.dir() == journal.dir()) && journal.blob_len(hash)?.is_some()
        {
            return Ok(());
        }
        let published = home.and_then(|home| self.store.as_ref()?.reader(home.id()).ok());
        let mut others = home.into_iter().chain(&published).chain(&self.parent);
        if !others.any(|other| journal.share_blob(other, hash).is_ok()) {
            journal.stage_blob(hash, content)?;
        }
        homes.insert(*hash, Reader::clone(journal));
        Ok(())
    }
}
