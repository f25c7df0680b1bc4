//! A new session with the history of another.

use std::collections::BTreeSet;

use journal_core::{BlobLedger, Checkpoint, Digest, Json, JsonBuf, Offset, SnapshotRef};
use journal_fs::{Depth, Draft, Parent, Reader, Records, Relation, SnapshotFile, Store, View};

use super::draft;
use crate::{Error, Result, snapshot};

/// How to [`fork`].
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct ForkOptions {
    at: Option<Offset>,
}

impl ForkOptions {
    /// Copies the history only up to `offset`.
    pub fn at(self, offset: Offset) -> Self {
        Self { at: Some(offset) }
    }
}

/// What a [`fork`] made.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Forked {
    /// The records in the new session.
    pub records: u64,
    /// Its last offset.
    pub last_offset: Offset,
    /// The snapshots that were copied.
    pub snapshots: u64,
    /// The snapshots that records point at, but which were gone or did not match their hash.
    pub snapshots_missing: u64,
    /// The blobs that were shared or copied.
    pub blobs: u64,
    /// The blobs that records name and have not erased, but which were gone or corrupt.
    pub blobs_missing: u64,
}

/// Makes `new` an independent session with the history of `source`. The lines are identical, and the
/// snapshots and blobs that they name come along. A blob is shared by a hard link where that can be
/// done; erasing it in one session leaves it in the other.
///
/// Its `meta.json` names the source in `forked_from`, and as its only parent.
///
/// The new session appears whole or not at all, and never over an existing one. The source is only
/// read, so it may be open for writing. To leave a secret behind, use the crate `journal-redact`.
///
/// # Errors
///
/// `session_not_found`, `session_exists`, `invalid_offset` if the source ends before
/// [`at`](ForkOptions::at), and `damaged` if a record to be copied is.
pub fn fork(store: &Store, source: &str, new: &str, options: ForkOptions) -> Result<Forked> {
    let fork = Fork::open(store, source, new, options)?;
    let hash = fork.view.get(fork.at)?.and_then(|last| last.hash()).filter(|_| fork.is_chained());
    let meta = fork.meta(hash.map(|hash| ("hash", hash.as_str().into())))?;
    let draft = fork.draft(meta.as_json())?;

    let (mut snapshots, mut ledger) = (BTreeSet::new(), BlobLedger::default());
    draft.copy_lines(fork.records().map(|record| {
        let record = record?;
        snapshots.extend(Checkpoint::file_of(&record));
        ledger.note(&record);
        Ok::<_, Error>(record.into_line())
    }))?;
    fork.publish(draft, snapshots, fork.source.wanted_blobs(&fork.view, &ledger)?)
}

/// The steps of a [`fork`], for a program that changes records on their way, as `journal-redact` does.
///
/// [Open](Self::open) the source, start a [draft](Self::draft), write the [records](Self::records) to
/// that, and [publish](Self::publish) it. Records that stay as they are can be copied as lines. From
/// the first change on, append the events that a [`Restamper`](crate::Restamper) makes of them.
#[derive(Debug)]
pub struct Fork<'a> {
    store: &'a Store,
    new: &'a str,
    source: Reader,
    view: View,
    at: Offset,
}

impl<'a> Fork<'a> {
    /// Fixes which records of `source` will go into `new`. It writes nothing.
    ///
    /// # Errors
    ///
    /// `session_not_found`, `invalid_offset` and `damaged`, as for [`fork`].
    pub fn open(
        store: &'a Store,
        source: &str,
        new: &'a str,
        options: ForkOptions,
    ) -> Result<Self> {
        store.session_dir(new)?;
        let source = store.reader(source)?;
        let view = source.survey(Depth::Tail)?;
        let last = view.last_offset();
        let at = options.at.unwrap_or(last);
        if options.at.is_none() || at > last {
            view.clone().intact()?;
        }
        if at > last {
            return Err(Error::NoSuchOffset { wanted: at, last });
        }
        Ok(Self { store, new, source, view, at })
    }

    /// The session that is copied.
    pub fn source(&self) -> &Reader {
        &self.source
    }

    /// All of the source's records, with any that come after the fork's end.
    pub fn view(&self) -> &View {
        &self.view
    }

    /// The offset of the last record to be copied.
    pub fn last_offset(&self) -> Offset {
        self.at
    }

    /// The records to be copied.
    pub fn records(&self) -> Records {
        self.view.records(..=self.at)
    }

    /// Whether the source is hash-chained. The new session will be the same.
    pub fn is_chained(&self) -> bool {
        self.view.head().is_some()
    }

    /// The bytes of one of the source's snapshots, or `None` if it is gone or does not match its hash.
    pub fn snapshot(&self, file: &SnapshotRef) -> Result<Option<Vec<u8>>> {
        Ok(match self.source.snapshot(file)? {
            SnapshotFile::Bytes(bytes) if snapshot::hash(&bytes) == file.hash() => Some(bytes),
            _ => None,
        })
    }

    /// The content of one of the source's blobs, or `None` if it is gone, corrupt or not UTF-8.
    pub fn blob_text(&self, hash: &Digest) -> Result<Option<String>> {
        Ok(draft::if_intact(self.source.read_blob_text(hash), &self.source)?.flatten())
    }

    /// The source's `meta.json`, with the `forked_from` and `parents` of the new session. `note` is one
    /// more member for `forked_from`.
    pub fn meta(&self, note: Option<(&str, JsonBuf)>) -> Result<JsonBuf> {
        let id = self.source.id();
        let origin = [("session", JsonBuf::from(id.as_str())), ("offset", self.at.into())];
        let origin = JsonBuf::object(origin.into_iter().chain(note));
        let parents = [&Parent::new(id, self.at, Relation::Fork)].into_iter().collect();
        draft::inherited_meta(&self.source, &[("forked_from", origin), ("parents", parents)])
    }

    /// Starts the new session with this `meta.json`. Nobody sees it before it is published.
    ///
    /// # Errors
    ///
    /// `session_exists`.
    pub fn draft(&self, meta: Json<'_>) -> Result<Draft> {
        draft::start(self.store, &self.source, self.new, meta, self.is_chained())
    }

    /// Gives `draft` these snapshots and blobs of the source, and makes it the new session. A file
    /// that is gone or corrupt is counted as missing.
    pub fn publish(
        &self,
        draft: Draft,
        snapshots: impl IntoIterator<Item = SnapshotRef>,
        blobs: impl IntoIterator<Item = Digest>,
    ) -> Result<Forked> {
        let (blobs, blobs_missing) = draft::share_blobs(&self.source, blobs, &draft)?;
        let mut forked = Forked { blobs, blobs_missing, ..Forked::default() };
        for file in snapshots {
            if let Some(bytes) = self.snapshot(&file)? {
                draft.with_snapshot(&file, &bytes, || Ok::<_, Error>(()))?;
                forked.snapshots += 1;
            } else {
                forked.snapshots_missing += 1;
            }
        }
        let made = draft.latest()?;
        (forked.records, forked.last_offset) = (made.len(), made.last_offset());
        draft.publish()?;
        Ok(forked)
    }
}
