//! Reading what one session has used.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::SystemTime;

use journal_core::SOURCE_LINE;
use journal_core::{Json, Line, Offset, Record, SessionId, UsageReport};
use journal_fs::threads::map_on_all_cores;
use journal_fs::{Depth, Left, Reader, Skim};
use journal_transcript::Provenance;
use memchr::memmem;
use regex::bytes::Regex;

use crate::entries::{Entries, Entry};
use crate::models::Models;
use crate::{Error, cache_file};

/// How many parts of a session are read before what is in them is taken in.
const PARTS_AT_A_TIME: usize = 16;

/// A smaller session is quick to read again, and is given no cache unless it has had one.
const MIN_CACHED_BYTES: u64 = 64 << 10;

/// Finds the type or key that each record of interest has, or an escape that may be in the place of one
/// of its letters.
static WORDS: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#""(usage|model|rewind|salvaged)"|"turn_c|\\u00[5-7]"#).ok());

/// A session's entries, and what tells which of them are its own.
#[derive(Debug)]
pub(crate) struct SessionUsage {
    pub id: SessionId,
    pub cwd: Option<String>,
    pub created: Option<SystemTime>,
    /// The session's date, if some entry has none of its own.
    pub date: Option<i64>,
    /// The last record that a fork or a salvage copied, or zero.
    pub copied_through: Offset,
    /// The session that this is a redacted fork of.
    pub redacted_from: Option<SessionId>,
    /// Whether it names a session that it was forked or spawned from.
    pub has_parent: bool,
    pub entries: Vec<Entry>,
    /// Why it could not be read to its end.
    pub error: Option<Error>,
}

impl SessionUsage {
    pub fn read(reader: &Reader, check_all: bool) -> Self {
        let (skim, mut scan, mut error) = (reader.skim(check_all), Scan::default(), None);
        let meta = skim.meta();
        // Lineage won't do: an import gives a fork too, though it copied no record.
        let fork = meta.as_ref().and_then(|meta| meta.json().get("forked_from"));
        let [source, offset, redacted] =
            fork.map(|fork| fork.pick(["session", "offset", "redacted"])).unwrap_or_default();
        let cached = skim.label().and_then(|label| cache_file::load(reader, &label));
        let (salvaged_at, mut entries) = cached.unwrap_or_else(|| {
            error = scan.run(reader, &skim).err();
            // Reading source lines again costs about as much as importing them, so it is done once.
            let is_worth_keeping =
                || skim.bytes() >= MIN_CACHED_BYTES || cache_file::exists(reader);
            if error.is_none() && scan.is_old_import == Some(true) && is_worth_keeping() {
                scan.store(reader, &skim);
            }
            (scan.salvaged_at, scan.entries.list)
        });
        entries.shrink_to_fit();
        let is_undated = entries.iter().any(|entry| entry.ts.is_none());
        Self {
            id: reader.id().clone(),
            cwd: meta.as_ref().and_then(|meta| Some(meta.cwd()?.into_owned())),
            created: meta.as_ref().and_then(|meta| meta.created_at()),
            date: if is_undated { reader.last_activity() } else { None },
            copied_through: salvaged_at
                .max(Offset::new(offset.and_then(Json::as_u64).unwrap_or(0))),
            redacted_from: redacted.and(source).and_then(|source| source.as_str()?.parse().ok()),
            has_parent: meta.as_ref().is_some_and(|meta| !meta.parents().is_empty()),
            entries,
            error,
        }
    }

    /// Whether a fork or a salvage copied `entry` into this session.
    pub fn is_copy(&self, entry: &Entry) -> bool {
        self.copied_through > Offset::ZERO && entry.offset <= self.copied_through
    }
}

/// Counts a chained session, and writes the result into its folder as `usage.cache`. A [`Counter`](crate::Counter)
/// then reads only that, for as long as the session has the same records, packed or not.
///
/// The file can be deleted at any time. If it can't be made, counting only takes longer, so no failure is
/// reported.
pub fn cache(session: &Reader) {
    let (skim, mut scan) = (session.skim(false), Scan::default());
    if skim.label().is_some() && scan.run(session, &skim).is_ok() {
        scan.store(session, &skim);
    }
}

#[derive(Default)]
struct Scan {
    entries: Entries,
    /// The newest record with which a salvage ended its copy.
    salvaged_at: Offset,
    /// Whether another version began the import, once a source line has told. Its events may miss
    /// responses or name them otherwise, so its source lines are read again.
    is_old_import: Option<bool>,
    /// Whether it may have taken in records that came after the skim was planned.
    has_read_on: bool,
}

impl Scan {
    /// Takes in the session up to its end, or up to the error.
    fn run(&mut self, reader: &Reader, skim: &Skim) -> Result<(), Error> {
        let scanned = self.scan_records(skim);
        if self.is_old_import != Some(true) {
            return scanned;
        }
        let view = reader.survey(Depth::Whole)?;
        let scanned = scanned.and(view.clone().intact());
        let intact = view.without_damage();
        let reread = journal_transcript::reread(&intact, |event| {
            if let Some(report) = UsageReport::of_event(event) {
                self.entries.add(&report, event.get("ts").and_then(Json::as_i64));
            }
        });
        scanned.and(reread)
    }

    /// Writes what a whole run has found as the session's cache.
    fn store(&self, reader: &Reader, skim: &Skim) {
        if let Some(label) = skim.label().filter(|_| !self.has_read_on) {
            cache_file::store(reader, &label, self.salvaged_at, &self.entries.list);
        }
    }

    fn scan_records(&mut self, skim: &Skim) -> journal_fs::Result<()> {
        for numbers in Vec::from_iter(0..skim.parts()).chunks(PARTS_AT_A_TIME) {
            for part in map_on_all_cores(numbers, 1, |number| Part::read(skim, *number)) {
                self.is_old_import = self.is_old_import.or(part.is_old_import);
                for record in &part.records {
                    self.take_in(record);
                }
                if part.end? == Left::Nothing {
                    self.has_read_on = true;
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn take_in(&mut self, record: &Record) {
        if let Some(report) = UsageReport::of(record) {
            // An import ends a turn with the sum of its `usage` events. That adds nothing, even if it
            // ends the turn a second time because the transcript was rewritten.
            let is_covered = match self.is_old_import {
                None => false,
                Some(is_old) => {
                    record.is_imported()
                        && (is_old || record.event_type().as_deref() != Some("usage"))
                }
            };
            if !is_covered {
                self.entries.add(&report, record.ts());
            }
        } else if is_salvage_report(record) {
            self.salvaged_at = record.offset();
        } else {
            self.entries.models.take_in(record);
        }
    }
}

/// The few records that matter in one part of a session.
struct Part {
    records: Vec<Record>,
    /// What its first source line tells, if it has one.
    is_old_import: Option<bool>,
    /// An error if it could not be read to its end.
    end: journal_fs::Result<Left>,
}

impl Part {
    fn read(skim: &Skim, number: usize) -> Self {
        let (mut records, is_old_import) = (Vec::new(), Cell::new(None));
        let sieve = |lines: &[u8], picked: &mut Vec<usize>| {
            match &*WORDS {
                Some(words) => picked.extend(words.find_iter(lines).map(|found| found.start())),
                None => picked.extend(0..lines.len()),
            }
            if is_old_import.get().is_none() {
                picked.extend(memmem::find_iter(lines, SOURCE_LINE));
            }
        };
        let end = skim.visit(number, &sieve, |record| {
            if UsageReport::of(record).is_some()
                || Models::is_changed_by(record)
                || is_salvage_report(record)
            {
                records.push(record.to_record());
            } else if is_old_import.get().is_none() && record.is_source_line() {
                is_old_import.set(Provenance::of(record).map(|it| !it.is_current_reading()));
            }
            Ok(())
        });
        Self { records, is_old_import: is_old_import.get(), end }
    }
}

fn is_salvage_report(record: &Line<impl AsRef<str>>) -> bool {
    record.event_type().is_some_and(|name| name == "salvaged")
        && record.family().is_some_and(|family| family == "meta")
}
