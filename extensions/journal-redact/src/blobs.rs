//! Redacting the blobs that are text.
//!
//! A blob with a match is stored anew under another hash, and its references follow. The old hash
//! would let anyone test guesses at the secret, so it is a match itself, wherever any text has it.

use std::collections::{BTreeMap, BTreeSet};

use journal_checkpoint::Fork;
use journal_core::{BlobLedger, BlobRef, Digest, Record};
use journal_fs::{BlobError, Draft};
use journal_transcript::SourceEvent;
use sha2::{Digest as _, Sha256};

use crate::redactor::Redactor;
use crate::{Error, Result, names};

pub(crate) fn sha256(text: &str) -> Digest {
    Digest::from_bytes(Sha256::digest(text).into())
}

/// The blobs of a session that is being redacted.
pub(crate) struct Blobs<'a> {
    fork: &'a Fork<'a>,
    /// Those that the copy should have as they are, unless they turn out to have a match.
    pub to_share: BTreeSet<Digest>,
    /// Those that are text, and whose content in the copy is not settled yet.
    unsettled: BTreeSet<Digest>,
    /// Those that are not text, or are gone or corrupt, so that a match in them can't be found.
    pub unread: Vec<Digest>,
    /// Those of them that the session has, and that are not labelled as pictures.
    pub binary: Vec<Digest>,
    /// Whether a fragment that was not erased has become the blob of no bytes.
    needs_empty_blob: bool,
    /// How many had a match.
    pub rewritten: u64,
    /// How many the copy has been given with new content, and how many of those it could not take.
    pub stored: u64,
    pub lost: u64,
}

impl<'a> Blobs<'a> {
    /// Reads the blobs that the records of `fork` name, and tells `redactor` which have a match. It
    /// also shows it each record.
    /// This comes before all else, since a text may mention a hash before its blob is put.
    pub fn survey(fork: &'a Fork<'a>, redactor: &mut Redactor<'_>) -> Result<Self> {
        let (mut ledger, mut fragments) = (BlobLedger::default(), BTreeSet::new());
        let (mut side_files, mut pictures) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
        fork.records().visit::<Error>(|record| {
            ledger.note(record);
            redactor.words.learn_record(record);
            if redactor.is_in_place() {
                let event = SourceEvent::of(record);
                if let Some(
                    SourceEvent::SideFile { name, .. } | SourceEvent::Name { name: Some(name), .. },
                ) = &event
                {
                    names::keep(name, redactor);
                }
                if let Some(SourceEvent::SideFile { name, content }) = event {
                    side_files.entry(name).or_default().push(content.hash);
                }
                // An import may not know a picture's type, but a source line names no other binary blob.
                let is_picture = |blob: &BlobRef| {
                    blob.media
                        .as_ref()
                        .map_or(record.is_source_line(), |it| it.starts_with("image/"))
                };
                pictures.extend(record.blobs().into_iter().filter(is_picture).map(|it| it.hash));
            } else {
                names::taint_in_record(record, &redactor.words, &mut redactor.finder);
            }
            if redactor.words.is_fragment(record) {
                fragments.extend(record.blobs().iter().map(|blob| blob.hash));
            }
            Ok(())
        })?;
        // A fragment, such as a half-written line, may end in the middle of a match, where no pattern
        // finds it. So it is left out, and whatever else names it gets the hash of no bytes.
        for hash in &fragments {
            redactor.finder.tainted.add_hash(hash);
            redactor.blob_becomes(*hash, sha256(""), 0);
            if redactor.is_in_place() {
                // A session whose only match is here must be replaced too.
                let bytes = fork.source().read_blob(hash).unwrap_or_default();
                redactor.blob_text(&String::from_utf8_lossy(&bytes));
                forget_if_erased(hash, &ledger, redactor);
            }
        }
        let named = fork.source().wanted_blobs(fork.view(), &ledger)?;
        let wanted = &named - &fragments;
        // An erased blob is not copied, but it may have been put again after the fork's end.
        let mut clean: Vec<_> = wanted.iter().copied().chain(ledger.erased()).collect();
        clean.retain(|hash| !fragments.contains(hash));
        let mut blobs = Self {
            fork,
            to_share: wanted,
            unsettled: BTreeSet::new(),
            unread: Vec::new(),
            binary: Vec::new(),
            needs_empty_blob: !named.is_disjoint(&fragments),
            rewritten: 0,
            stored: 0,
            lost: 0,
        };
        // One blob may mention the hash of another, so each new match calls for another look.
        let mut has_new_match = true;
        while std::mem::take(&mut has_new_match) {
            for hash in std::mem::take(&mut clean) {
                match fork.blob_text(&hash)? {
                    Some(text) if !redactor.has_match_in_blob(&text) => clean.push(hash),
                    Some(_) => {
                        redactor.finder.tainted.add_hash(&hash);
                        blobs.unsettled.insert(hash);
                        has_new_match = true;
                    }
                    None => blobs.unread.push(hash),
                }
            }
        }
        // What a side file held before it grew is erased, but may have had the match as well.
        for versions in side_files.values() {
            if versions.iter().any(|hash| blobs.unsettled.contains(hash)) {
                versions.iter().for_each(|hash| forget_if_erased(hash, &ledger, redactor));
            }
        }
        for hash in clean.iter().chain(&blobs.unread) {
            if let Some(bytes) = fork.source().blob_len(hash)? {
                redactor.blob_becomes(*hash, *hash, bytes);
                let is_binary = blobs.unread.contains(hash) && !pictures.contains(hash);
                blobs.binary.extend(is_binary.then_some(*hash));
            }
        }
        blobs.unsettled.extend(clean);
        Ok(blobs)
    }

    /// Notes that `record` was copied unchanged, so that its blobs must be too.
    pub(crate) fn keep_those_of(&mut self, record: &Record) {
        for blob in record.blobs() {
            self.unsettled.remove(&blob.hash);
        }
    }

    /// Rewrites the blobs that `record` is the first to mention. That waits until now because they
    /// may hold the hashes of the changed records before it.
    pub(crate) fn rewrite_those_of(
        &mut self,
        record: &Record,
        draft: Option<&Draft>,
        redactor: &mut Redactor<'_>,
    ) -> Result<()> {
        let named = record.blobs().into_iter().map(|blob| blob.hash);
        self.rewrite_each(named.chain(record.erased_blob()), draft, redactor)
    }

    /// Rewrites those of these blobs that are not settled yet.
    pub(crate) fn rewrite_each(
        &mut self,
        hashes: impl IntoIterator<Item = Digest>,
        draft: Option<&Draft>,
        redactor: &mut Redactor<'_>,
    ) -> Result<()> {
        for hash in hashes {
            if self.unsettled.remove(&hash) {
                self.rewrite(hash, draft, redactor)?;
            }
        }
        Ok(())
    }

    /// If the blob has a match, gives `draft` its content without that.
    fn rewrite(
        &mut self,
        hash: Digest,
        draft: Option<&Draft>,
        redactor: &mut Redactor<'_>,
    ) -> Result<()> {
        let Some(text) = self.fork.blob_text(&hash)? else {
            // It was erased a moment ago. If it is put again, it must not be shared unread.
            self.lost += u64::from(self.to_share.remove(&hash));
            return Ok(());
        };
        let Some(clean) = redactor.blob_text(&text) else { return Ok(()) };
        let new_hash = sha256(&clean);
        redactor.finder.tainted.add_hash(&hash);
        redactor.blob_becomes(hash, new_hash, clean.len() as u64);
        self.rewritten += 1;
        if self.to_share.remove(&hash) {
            self.store(&clean, draft)?;
        }
        Ok(())
    }

    fn store(&mut self, text: &str, draft: Option<&Draft>) -> Result<()> {
        let Some(draft) = draft else { return Ok(()) };
        match draft.stage_blob(&sha256(text), text.as_bytes()) {
            Ok(()) => self.stored += 1,
            Err(BlobError::Journal(error)) => return Err(error.into()),
            // The marks have made it too large to be stored.
            Err(_) => self.lost += 1,
        }
        Ok(())
    }

    /// Rewrites the blobs that are still unsettled, once `draft` has all its records.
    pub fn rewrite_the_rest(
        &mut self,
        draft: Option<&Draft>,
        redactor: &mut Redactor<'_>,
    ) -> Result<()> {
        if self.needs_empty_blob {
            self.store("", draft)?;
        }
        self.rewrite_each(self.unsettled.clone(), draft, redactor)
    }
}

/// If this blob is erased, gives it a hash that says nothing of its content, and that no other blob has.
fn forget_if_erased(hash: &Digest, ledger: &BlobLedger, redactor: &mut Redactor<'_>) {
    if let Some(offset) = ledger.erased_at(hash) {
        redactor.finder.tainted.add_hash(hash);
        redactor.blob_becomes(*hash, sha256(&format!("erased at {offset}")), 0);
    }
}
