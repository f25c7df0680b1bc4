//! The steps that put and erase blobs.

use anyhow::Result;
use journal_fs::{AgentEvent, BlobError, Journal};

use super::contents::{blob_content, blob_hash};
use super::ledger::BlobChange;
use super::world::World;

impl World<'_> {
    pub fn put(&mut self, journal: &Journal, number: u8) -> Result<()> {
        self.ledger().change_blob(BlobChange::Put(number));
        let put = journal.put_blob(&blob_content(number)[..], None);
        self.blob_answer(journal, put.map(drop), !self.workload.batched)
    }

    pub fn share(&mut self, journal: &Journal, number: u8) -> Result<()> {
        self.ledger().change_blob(BlobChange::Put(number));
        let share = || {
            let draft = self.store.draft("unpublished", self.workload.options(true))?;
            let blob = draft.put_blob(&blob_content(number)[..], None)?;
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
        self.blob_answer(journal, journal.erase_blob(&blob_hash(number)).map(drop), true)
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
