//! What a session remembers of its last transfer, so that a listing of the remote can show that nothing is new.
//!
//! It is a cache file for each remote. Without the file, or in a database, the session costs a request or two.

use journal_core::{Offset, SessionId};
use journal_fs::{Cache, Depth, Reader};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::inventory::{Inventory, Mark};
use crate::layout::{Sha, to_json};
use crate::session_copy::StoredCopy;

const VERSION: &str = "1";

/// All that a transfer goes by in a local session, beside the head's hash, which every cache is checked by.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct LocalState {
    last_offset: Offset,
    is_packed: bool,
    /// A hash of its blobs' names.
    blobs: Sha,
    /// Its size, if it has snapshots.
    size: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Stored {
    local: LocalState,
    /// While the remote shows all of these, a push has nothing to do.
    pushed: Vec<Mark>,
    /// Whether that is because the session was removed from the remote.
    is_left_out: bool,
    /// The remote's sessions that have nothing to give this one, each for as long as the remote shows it.
    pulled: Vec<Mark>,
}

/// A local session at one moment, with what is known of it and the remote.
pub struct Settled {
    pub copy: StoredCopy,
    stored: Stored,
}

impl Settled {
    /// What was noted under `cache` is forgotten if the session has changed since.
    pub fn read(reader: &Reader, cache: &str) -> Result<Self> {
        let copy = StoredCopy::read(reader, Depth::Glance)?;
        let local = LocalState {
            last_offset: copy.view.last_offset(),
            is_packed: copy.is_packed()?,
            blobs: Sha::of(to_json(&reader.blob_files()?)?.as_bytes()),
            size: reader.may_have_snapshots().then(|| reader.size()).transpose()?,
        };
        let stored = reader
            .read_cache(cache)
            .and_then(|it| serde_json::from_slice(it.if_fresh(VERSION)?).ok());
        let stored = stored.filter(|stored: &Stored| stored.local == local);
        let stored = stored.unwrap_or(Stored {
            local,
            pushed: Vec::new(),
            is_left_out: false,
            pulled: Vec::new(),
        });
        Ok(Self { copy, stored })
    }

    /// The remote's sessions that the last push went to or looked at, if another push would do nothing.
    pub fn pushed_to(&self, inventory: &Inventory) -> Option<impl Iterator<Item = &SessionId>> {
        let marks = &self.stored.pushed;
        let is_settled = !marks.is_empty() && marks.iter().all(|mark| inventory.shows(mark));
        is_settled.then(|| marks.iter().map(|mark| &mark.session))
    }

    pub fn is_left_out(&self) -> bool {
        self.stored.is_left_out
    }

    /// The remote's sessions of which a pull would bring nothing.
    pub fn pulled_from(&self, inventory: &Inventory) -> Vec<SessionId> {
        let shown = self.stored.pulled.iter().filter(|mark| inventory.shows(mark));
        shown.map(|mark| mark.session.clone()).collect()
    }

    pub fn note_pushed(&mut self, marks: Vec<Mark>, is_left_out: bool) {
        (self.stored.pushed, self.stored.is_left_out) = (marks, is_left_out);
    }

    pub fn note_pulled(&mut self, mark: Mark) {
        self.stored.pulled.retain(|old| old.session != mark.session);
        self.stored.pulled.push(mark);
    }

    /// A failure only costs a request the next time, as it does for a store that can't be written.
    pub fn save(&self, cache: &str) {
        if let Ok(json) = to_json(&self.stored) {
            let _ = Cache::write(&self.copy.view, cache, VERSION, json.as_bytes());
        }
    }
}
