//! The blobs that a pull adds to a session, and those that it erases.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::Path;

use journal_core::{BlobLedger, Digest, Offset};
use journal_fs::{Journal, Reader, View};
use sha2::{Digest as _, Sha256};

use super::staging::{failed, unnamed_file};
use crate::error::{Error, Result};
use crate::layout::{Kind, Object, Pieces, Sha};
use crate::transfer::Transfer;
use crate::transport::Window;

/// The blobs that have been fetched and checked, and what the records say of all blobs.
#[derive(Debug, Default)]
pub struct StagedBlobs {
    ledger: BlobLedger,
    /// The blobs, one after another. There is no file if there is no blob.
    file: Option<File>,
    /// Each blob in the file, with its length.
    fetched: Vec<(Digest, u64)>,
}

impl StagedBlobs {
    /// Fetches nothing, and only applies the erasures of `ledger`.
    pub fn erasures_of(ledger: BlobLedger) -> Self {
        Self { ledger, ..Self::default() }
    }

    /// Fetches the blobs that `ledger` wants, if the remote has them and `local` does not. The ledger
    /// must have taken in every record, local and new, or an erased blob could come back.
    pub fn fetch(
        transfer: &Transfer<'_>,
        ledger: BlobLedger,
        local: &Reader,
        dir: &Path,
    ) -> Result<Self> {
        let Transfer { call, session, .. } = transfer;
        let lists = find(transfer, &ledger, local)?;
        if lists.is_empty() {
            return Ok(Self::erasures_of(ledger));
        }
        let request =
            |blob, piece: Object| (piece.bytes, session.clone().get(Kind::Piece(blob), piece));
        let pieces =
            lists.iter().flat_map(|(blob, list)| list.pieces.iter().map(|it| (*blob, *it)));
        let mut bodies =
            Window::new(call).results(pieces.map(|(blob, piece)| request(blob, piece)));
        let (mut file, mut fetched) = (unnamed_file(dir)?, Vec::new());
        for (blob, list) in &lists {
            let (mut hasher, mut len) = (Sha256::new(), 0);
            for body in bodies.by_ref().take(list.pieces.len()) {
                let body = body?;
                hasher.update(&body);
                file.write_all(&body).map_err(failed)?;
                len += body.len() as u64;
            }
            if Digest::from_bytes(hasher.finalize().into()) != blob.0 {
                return Err(session.damaged(&Pieces::name(*blob), "lists another blob's pieces"));
            }
            fetched.push((blob.0, len));
        }
        Ok(Self { ledger, file: Some(file), fetched })
    }

    pub fn is_empty(&self) -> bool {
        self.fetched.is_empty()
    }

    /// Deletes the files of the blobs that the records after `local_end` erase.
    pub fn erase(&self, journal: &Journal, local_end: Offset) -> Result<()> {
        let is_new = |hash: &Digest| self.ledger.erased_at(hash) > Some(local_end);
        let erased: Vec<_> = self.ledger.erased().filter(is_new).collect();
        if !erased.is_empty() {
            journal.sweep(|sweeper| sweeper.delete_blobs(&erased))?;
        }
        Ok(())
    }

    /// Stores the blobs, and returns how many. It leaves out any that another handle of this process
    /// has erased since the journal ended at `seen`. No sweep may run meanwhile.
    pub fn store(mut self, journal: &Journal, seen: Offset) -> Result<u64> {
        let Some(mut file) = self.file else { return Ok(0) };
        journal.latest()?.records(seen.next()..).visit::<Error>(|line| {
            self.ledger.note(line);
            Ok(())
        })?;
        let (mut start, mut stored) = (0, 0);
        for (hash, len) in self.fetched {
            if self.ledger.is_wanted(&hash) {
                file.seek(std::io::SeekFrom::Start(start)).map_err(failed)?;
                journal.stage_blob(&hash, (&file).take(len))?;
                stored += 1;
            }
            start += len;
        }
        Ok(stored)
    }
}

/// What all the local records say of blobs.
pub fn local_ledger(transfer: &Transfer<'_>, view: &View) -> Result<BlobLedger> {
    let mut ledger = BlobLedger::default();
    view.records(..).visit(|line| {
        ledger.note(line);
        transfer.call.report_if_due()
    })?;
    Ok(ledger)
}

/// The wanted blobs that only the remote has, each with its list of pieces.
fn find(
    transfer: &Transfer<'_>,
    ledger: &BlobLedger,
    local: &Reader,
) -> Result<Vec<(Sha, Pieces)>> {
    let mut lacking = Vec::new();
    for hash in ledger.wanted() {
        if local.blob_len(&hash)?.is_none() {
            lacking.push(Sha(hash));
        }
    }
    let lookups = lacking.iter().map(|&blob| (0, transfer.session.clone().pieces(blob)));
    let mut found = Vec::new();
    for (&blob, list) in lacking.iter().zip(Window::new(&transfer.call).results(lookups)) {
        if let Some(list) = list? {
            found.push((blob, list));
        }
    }
    Ok(found)
}
