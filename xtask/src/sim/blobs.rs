//! The steps that put and erase blobs, and what must be true of the files afterwards.

use anyhow::{Result, ensure};
use journal_fs::{AgentEvent, BlobError, Digest, Journal, Reader};

use super::disk::Machine;
use super::ledger::{BlobChange, Ledger};
use super::world::World;

/// How many different blobs a workload may put.
const CONTENTS: u8 = 2;

/// Long enough for a write of it to be split.
fn content(number: u8) -> Vec<u8> {
    vec![b'p' + number; 100]
}

/// What `sha256sum` prints for the content.
fn hash(number: u8) -> Digest {
    let hashes = [
        "abd3b172acc3c31e07e73599fee36843f0e3f7c1abe023e3225f9a46161a28d4",
        "8fd9856b4b5b1b9f8ef8304723fb2de950dd8b663144cc190437a6063703ad95",
    ];
    Digest::from_hex(hashes[usize::from(number)]).unwrap_or(Digest::GENESIS)
}

impl World<'_> {
    pub fn put(&mut self, journal: &Journal, number: u8) -> Result<()> {
        self.ledger().change_blob(BlobChange::Put(number));
        let put = journal.put_blob(&content(number)[..], None);
        self.blob_answer(journal, put.map(drop), !self.workload.batched)
    }

    pub fn share(&mut self, journal: &Journal, number: u8) -> Result<()> {
        self.ledger().change_blob(BlobChange::Put(number));
        let share = || {
            let draft = self.store.draft("unpublished", self.workload.options(true))?;
            let blob = draft.put_blob(&content(number)[..], None)?;
            journal.share_blob(&draft, &blob.hash)?;
            journal.append(AgentEvent::blob_stored(&blob))?;
            Ok(())
        };
        self.blob_answer(journal, share(), !self.workload.batched)
    }

    pub fn erase(&mut self, journal: &Journal, number: u8) -> Result<()> {
        if self.ledger().last_change(number).and_then(|it| it.blob) != Some(BlobChange::Put(number))
        {
            return Ok(());
        }
        self.ledger().change_blob(BlobChange::Erase(number));
        self.blob_answer(journal, journal.erase_blob(&hash(number)).map(drop), true)
    }

    fn blob_answer(
        &mut self,
        journal: &Journal,
        result: Result<(), BlobError>,
        synced: bool,
    ) -> Result<()> {
        let result = match result {
            Err(BlobError::Journal(error)) => Err(error),
            result => Ok(result?),
        };
        let is_stored = self.excuse(result)?.is_some();
        self.settle_last_entry(journal, is_stored, synced)
    }
}

/// A blob whose last record is a put is there, and one whose last record is an erasure is in no
/// file. Only a later call that did not get as far as its own record excuses either.
pub fn check(machine: &Machine, reader: &Reader, ledger: &Ledger) -> Result<()> {
    for number in 0..CONTENTS {
        let Some(entry) = ledger.last_change(number) else { continue };
        let is_there = match reader.read_blob(&hash(number)) {
            Err(BlobError::Missing { .. }) => false,
            read => read? == content(number),
        };
        if entry.collectable {
            continue;
        }
        if entry.blob == Some(BlobChange::Put(number)) {
            ensure!(is_there, "a blob that a record names is gone");
        } else {
            let tree = machine.tree();
            let files = tree.contents(&reader.dir().join("blobs"));
            ensure!(!files.contains(&&content(number)[..]), "an erased blob is still in a file");
        }
    }
    Ok(())
}
