//! Comparing two imports of one transcript by what they hold, and not by their chains.
//!
//! Two machines that archive the same files may well get different chains, since a side file or a half-written
//! line is stored wherever a run happened to see it.

use std::collections::{BTreeMap, BTreeSet};

use journal_core::{Digest, Line};
use journal_fs::{Result, View};
use sha2::{Digest as _, Sha256};

use super::records::SourceEvent;
use super::source_line::Provenance;

/// What a session holds that can't be worked out again: its source lines, its side files, and the records
/// that no import wrote. It is built by [observing](Self::observe) each record in order, and keeps only hashes.
#[derive(Clone, Debug, Default)]
pub struct Holdings {
    /// How often each source line, and each record of another program, occurs.
    contents: BTreeMap<[u8; 32], u64>,
    /// Every version of every side file.
    side_files: BTreeSet<(String, Digest)>,
    /// Each blob that was stored, and whether it still counts. An erased one doesn't, nor a half-written line.
    blobs: BTreeMap<Digest, bool>,
    is_import: bool,
    /// Whether a file has begun, and none of its lines has come yet. A rewind there is the import's own.
    is_between_files: bool,
}

impl Holdings {
    /// Reads all the records of `view`.
    ///
    /// # Errors
    ///
    /// If they can't be read.
    pub fn of(view: &View) -> Result<Self> {
        let mut holdings = Self::default();
        view.records(..).visit::<journal_fs::Error>(|record| {
            holdings.observe(record);
            Ok(())
        })?;
        Ok(holdings)
    }

    /// Observes the session's next record.
    pub fn observe(&mut self, record: &Line<impl AsRef<str>>) {
        if Provenance::of(record).is_some() {
            // A line's events follow from the lines.
            if record.is_source_line() {
                (self.is_import, self.is_between_files) = (true, false);
                self.count(record.payload().map_or("", |it| it.text()));
            }
        } else if let Some(event) = SourceEvent::of(record) {
            match event {
                SourceEvent::File(_) => self.is_between_files = true,
                SourceEvent::HalfLine(blob) => self.blobs.extend(blob.map(|it| (it.hash, false))),
                SourceEvent::SideFile { name, content } => {
                    self.side_files.insert((name, content.hash));
                }
                SourceEvent::Name { .. } => {}
            }
        } else if let Some(blob) = record.stored_blob() {
            self.blobs.insert(blob.hash, true);
        } else if let Some(hash) = record.erased_blob() {
            self.blobs.insert(hash, false);
        } else if !(self.is_between_files && record.rewind().is_some()) {
            self.count(record.json().text());
        }
    }

    fn count(&mut self, content: &str) {
        *self.contents.entry(Sha256::digest(content).into()).or_default() += 1;
    }

    /// Whether the session holds any line of a transcript.
    pub fn is_import(&self) -> bool {
        self.is_import
    }

    /// Whether both sessions are imports, and this one has all that `other` holds. What either has erased is
    /// not missed.
    pub fn includes(&self, other: &Self) -> bool {
        let counts = |hash: &Digest| other.blobs.get(hash) != Some(&false);
        self.is_import
            && other.is_import
            && other.contents.iter().all(|(hash, count)| self.contents.get(hash) >= Some(count))
            && other.side_files.iter().all(|it| !counts(&it.1) || self.side_files.contains(it))
            && other.blobs.keys().all(|hash| !counts(hash) || self.blobs.contains_key(hash))
    }
}
