//! Redacting the blobs that are text.
//!
//! A blob with a match is stored anew under another hash, and its references follow. The old hash
//! would let anyone test guesses at the secret, so it is a match itself, wherever any text has it.

use std::collections::BTreeSet;

use journal_core::{BlobLedger, Digest, Offset, Record};
use journal_fs::{Draft, Reader, View};

use super::redactor::{Redactor, is_half_line};
use crate::copy::blobs::{Carried, if_intact};
use crate::{Error, Result, snapshot};

/// The blobs of a session that is being redacted.
pub(in crate::copy) struct Blobs<'a> {
    source: &'a Reader,
    /// Those that the copy should have, and does not have yet.
    wanted: BTreeSet<Digest>,
    /// Those that are text, and whose content in the copy is not settled yet.
    unsettled: BTreeSet<Digest>,
    /// Those that are not text, or are gone or corrupt, so that a match in them can't be found.
    pub unread: Vec<Digest>,
    /// How many had a match.
    pub rewritten: u64,
    carried: Carried,
}

impl<'a> Blobs<'a> {
    /// Reads the blobs that the records up to `last` name, and tells `redactor` which have a match. It
    /// also shows it each record.
    /// This comes before all else, since a text may mention a hash before its blob is put.
    pub fn survey(
        source: &'a Reader,
        view: &View,
        last: Offset,
        redactor: &mut Redactor<'_>,
    ) -> Result<Self> {
        let (mut ledger, mut half_lines) = (BlobLedger::default(), BTreeSet::new());
        view.records(..=last).visit::<Error>(|record| {
            ledger.take_in(record);
            redactor.learn_from(record);
            if is_half_line(record) {
                half_lines.extend(record.blobs().iter().map(|blob| blob.hash));
            }
            Ok(())
        })?;
        // A half-written line may end in the middle of a match, where no pattern finds it. So it is left
        // out, and whatever else names it gets the hash of no bytes.
        for hash in &half_lines {
            redactor.distrust(hash);
            redactor.blob_becomes(*hash, snapshot::hash(b""), 0);
        }
        let wanted = &source.wanted_blobs(view, &ledger)? - &half_lines;
        // An erased blob is not copied, but it may have been put again after `last`.
        let mut clean: Vec<_> = wanted.iter().copied().chain(ledger.erased()).collect();
        clean.retain(|hash| !half_lines.contains(hash));
        let mut blobs = Self {
            source,
            wanted,
            unsettled: BTreeSet::new(),
            unread: Vec::new(),
            rewritten: 0,
            carried: Carried::default(),
        };
        // One blob may mention the hash of another, so each new match calls for another look.
        let mut has_new_match = true;
        while std::mem::take(&mut has_new_match) {
            for hash in std::mem::take(&mut clean) {
                match blobs.text(&hash)? {
                    Some(text) if !redactor.has_match_in_blob(&text) => clean.push(hash),
                    Some(_) => {
                        redactor.distrust(&hash);
                        blobs.unsettled.insert(hash);
                        has_new_match = true;
                    }
                    None => blobs.unread.push(hash),
                }
            }
        }
        for hash in clean.iter().chain(&blobs.unread) {
            if let Some(bytes) = source.blob_len(hash)? {
                redactor.blob_becomes(*hash, *hash, bytes);
            }
        }
        blobs.unsettled.extend(clean);
        Ok(blobs)
    }

    fn text(&self, hash: &Digest) -> Result<Option<String>> {
        Ok(if_intact(self.source.read_blob_text(hash), self.source)?.flatten())
    }

    /// Notes that `record` was copied unchanged, so that its blobs must be too.
    pub(super) fn keep_those_of(&mut self, record: &Record) {
        for blob in record.blobs() {
            self.unsettled.remove(&blob.hash);
        }
    }

    /// Rewrites the blobs that `record` is the first to mention. That waits until now because they
    /// may hold the hashes of the changed records before it.
    pub(super) fn rewrite_those_of(
        &mut self,
        record: &Record,
        draft: &Draft,
        redactor: &mut Redactor<'_>,
    ) -> Result<()> {
        for hash in record.blobs().iter().map(|blob| blob.hash).chain(record.erased_blob()) {
            if self.unsettled.remove(&hash) {
                self.rewrite(hash, draft, redactor)?;
            }
        }
        Ok(())
    }

    /// If the blob has a match, gives `draft` its content without that.
    fn rewrite(&mut self, hash: Digest, draft: &Draft, redactor: &mut Redactor<'_>) -> Result<()> {
        let Some(text) = self.text(&hash)? else {
            // It was erased a moment ago. If it is put again, it must not be shared unread.
            self.carried.missing += u64::from(self.wanted.remove(&hash));
            return Ok(());
        };
        let Some(clean) = redactor.blob_text(&text) else { return Ok(()) };
        let new_hash = snapshot::hash(clean.as_bytes());
        redactor.distrust(&hash);
        redactor.blob_becomes(hash, new_hash, clean.len() as u64);
        self.rewritten += 1;
        if self.wanted.remove(&hash) {
            // The marks may have made it too large to be stored.
            match if_intact(draft.stage_blob(&new_hash, clean.as_bytes()), self.source)? {
                Some(()) => self.carried.blobs += 1,
                None => self.carried.missing += 1,
            }
        }
        Ok(())
    }

    /// Gives `draft` the blobs that it still lacks, once it has all its records.
    pub fn finish(&mut self, draft: &Draft, redactor: &mut Redactor<'_>) -> Result<Carried> {
        for hash in std::mem::take(&mut self.unsettled) {
            self.rewrite(hash, draft, redactor)?;
        }
        for hash in &self.wanted {
            self.carried.share(self.source, hash, draft)?;
        }
        Ok(self.carried)
    }
}
