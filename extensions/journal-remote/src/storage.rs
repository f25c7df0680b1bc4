//! The two kinds of remote, and how a call reaches either from one thread or from many.

use std::fs;

use journal_core::SessionId;
use journal_fs::Store;

use crate::error::{Error, Result};
use crate::inventory::Inventory;
use crate::layout::Sha;
use crate::objects::Objects;
use crate::other_side::OtherSide;
use crate::other_store::OtherStore;
use crate::outcome::Traffic;
use crate::sink::Sink;
use crate::transport::{Bucket, Connection};

#[derive(Debug)]
pub enum Storage {
    Objects { connection: Connection, page_size: usize },
    Store { store: Store, url: String },
}

impl Storage {
    /// The remote, for a call on this thread.
    pub fn side<'a>(&'a self, sink: &'a dyn Sink) -> Box<dyn OtherSide + 'a> {
        match self {
            Self::Objects { connection, .. } => Box::new(Objects::new(connection.call(sink), None)),
            Self::Store { store, url } => Box::new(OtherStore::new(store, url, sink)),
        }
    }

    /// Fails if the remote is the store's own directory, whose sessions a push would mix its objects into.
    pub fn require_apart_from(&self, store: &Store) -> Result<()> {
        let Self::Objects { connection, .. } = self else { return Ok(()) };
        let real = |path| fs::canonicalize(path).ok();
        if connection.folder().and_then(real).is_some_and(|it| Some(it) == real(store.base())) {
            let message =
                "the remote is the directory of the sessions themselves; choose another folder";
            return Err(Error::InvalidSetting(message.to_owned()));
        }
        Ok(())
    }

    /// The remote, for a call on many threads.
    pub fn shared(&self) -> Shared<'_> {
        let bucket = match self {
            Self::Objects { connection, .. } => Some(connection.bucket()),
            Self::Store { .. } => None,
        };
        Shared { storage: self, bucket, inventory: None }
    }
}

/// A remote, as all the threads of one call see it.
pub struct Shared<'a> {
    storage: &'a Storage,
    bucket: Option<Bucket>,
    /// Another store has none.
    pub inventory: Option<Inventory>,
}

impl Shared<'_> {
    /// The remote, for one thread.
    pub fn side<'a>(&'a self, sink: &'a dyn Sink) -> Box<dyn OtherSide + 'a> {
        match self.objects(sink) {
            Some(objects) => Box::new(objects),
            None => self.storage.side(sink),
        }
    }

    fn objects<'a>(&'a self, sink: &'a dyn Sink) -> Option<Objects<'a>> {
        let Storage::Objects { connection, .. } = self.storage else { return None };
        Some(Objects::new(
            connection.call_beside(self.bucket.as_ref()?, sink),
            self.inventory.as_ref(),
        ))
    }

    /// Lists the whole remote. Returns the names of its sessions, and what that cost.
    pub fn list(&mut self, sink: &dyn Sink) -> Result<(Vec<SessionId>, Traffic)> {
        self.inventory = None;
        let Some(objects) = self.objects(sink) else {
            return Ok((self.side(sink).names("")?, Traffic::default()));
        };
        let (inventory, traffic) = (objects.inventory("")?, objects.traffic());
        drop(objects);
        let names = self.inventory.insert(inventory).sessions().map(|(id, _)| id.clone());
        Ok((names.collect(), traffic))
    }

    /// A name for what a session remembers of this remote. It is `None` for another store.
    pub fn cache_name(&self) -> Option<String> {
        let bucket = self.bucket.as_ref()?;
        let Sha(hash) =
            Sha::of(format!("{} {}", bucket.url, bucket.server().unwrap_or_default()).as_bytes());
        Some(format!("remote-{}", hash.as_str().get(..16)?))
    }
}
