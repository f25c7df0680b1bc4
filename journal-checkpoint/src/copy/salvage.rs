//! Copying what is left of a damaged session into a new one.

use std::collections::BTreeMap;

use journal_core::{AgentEvent, BlobLedger, Digest, Head, JsonBuf, Offset, Record};
use journal_fs::{Draft, Flaw, RawEntry, Store};
use serde::Serialize;

use super::draft;
use super::restamp::Restamper;
use crate::Result;

/// The most entries in each list of the report, so that it fits in a record.
const MAX_LISTED: usize = 1000;

/// Consecutive offsets of the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Span {
    /// The first.
    pub from: Offset,
    /// The last.
    pub to: Offset,
}

/// Bytes of the source that are no record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Unreadable {
    /// The segment, within the session.
    pub file: String,
    /// Where they start.
    pub byte: u64,
    /// How many they are.
    pub len: u64,
    /// What is wrong with them.
    pub reason: String,
}

/// What a [`salvage`] saved and what it could not. Offsets are the source's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Salvaged {
    /// The source.
    pub source: String,
    /// Whether it had a chain. Without one, no record can be shown to be unchanged.
    pub chained: bool,
    /// Its first bad offset.
    pub damaged_at: Option<Offset>,
    /// The records that were copied.
    pub copied: u64,
    /// The blobs that they name, and that were shared or copied.
    pub blobs: u64,
    /// The blobs that they name and have not erased, but which were gone or corrupt.
    pub blobs_missing: u64,
    /// The records that are lost.
    pub gaps: Vec<Span>,
    /// The records that were copied, but that no unbroken chain from the first record vouches for.
    /// In a plain journal, those from the damage on.
    pub unverified: Vec<Span>,
    /// Those of them that contradict their own hash or the record before.
    pub altered: Vec<Span>,
    /// The bytes that were left behind.
    pub unreadable: Vec<Unreadable>,
    /// Files that look like copies of a segment, such as a sync tool makes in a conflict. They were
    /// not read.
    pub stray_files: Vec<String>,
    /// Whether a list was cut at 1,000 entries.
    pub truncated: bool,
}

/// A set of offsets, as runs.
#[derive(Default)]
struct Runs(BTreeMap<Offset, Offset>);

impl Runs {
    fn insert(&mut self, offset: Offset) {
        match self.0.range_mut(..=offset).next_back() {
            Some((_, to)) if to.next() >= offset => *to = offset.max(*to),
            _ => drop(self.0.insert(offset, offset)),
        }
    }

    fn spans(&self) -> Vec<Span> {
        self.0.iter().take(MAX_LISTED + 1).map(|(&from, &to)| Span { from, to }).collect()
    }

    /// The offsets up to `last` that are not in the set.
    fn gaps(&self, last: Offset) -> Vec<Span> {
        let (mut gaps, mut from) = (Vec::new(), Offset::FIRST);
        let runs = self.0.range(..=last).map(|(&start, &end)| (start, end));
        for (start, end) in runs.chain([(last.next(), last)]) {
            if start > from && gaps.len() <= MAX_LISTED {
                gaps.push(Span { from, to: start.previous() });
            }
            from = from.max(end.next());
        }
        gaps
    }
}

/// Tells which records of the source can still be believed, as they go by.
enum Proof {
    /// Those that extend an unbroken chain from the first record, whatever happened around them.
    Chain {
        reached: Head,
        /// The record that `HEAD` names. `None` if it names none, or the chain contradicts it.
        anchor: Option<Head>,
    },
    /// This many more, which lie before the damage.
    Plain(u64),
}

impl Proof {
    fn covers(&mut self, record: &Record, sealed: bool) -> bool {
        match self {
            Self::Chain { reached, anchor } => {
                let follows = record.offset() == reached.offset.next()
                    && record.prev_hash() == Some(reached.hash);
                let Some(hash) = record.hash().filter(|_| sealed && follows) else { return false };
                *reached = Head { offset: record.offset(), hash };
                anchor.take_if(|anchor| anchor.offset == reached.offset && anchor.hash != hash);
                true
            }
            Self::Plain(left) => left.checked_sub(1).map(|fewer| *left = fewer).is_some(),
        }
    }

    /// Without `HEAD`'s word on it, a chain that was rewritten from any point on looks the same.
    fn is_void(&self) -> bool {
        matches!(self, Self::Chain { anchor: None, .. })
    }
}

/// Copies every record of `source` that can still be read into the session `new`, with the intact
/// blobs that those name.
///
/// The source is only read, up to where it ends when the call begins, so it may have a writer. The
/// copy has a chain of its own, so it can't pass for the original: its `meta.json` has
/// `salvaged_from`, and its last record, of type `salvaged`, holds the report.
/// Offsets shift, so checkpoints and savepoints become meta records, and the offsets in rewinds,
/// compactions, decisions and results follow their records.
pub fn salvage(store: &Store, source: &str, new: &str) -> Result<Salvaged> {
    store.session_dir(new)?;
    let reader = store.reader(source)?;
    // The scan's end is fixed first, so that the status covers all of it.
    let scan = reader.raw_scan()?;
    let status = reader.status()?;
    let damage = status.view.damage();
    let chained = status.meta.is_some_and(|meta| meta.chained())
        || damage.is_some_and(|it| matches!(it.flaw, Flaw::FlagRemoved | Flaw::MetaUnreadable));
    let (damaged_at, head_offset) = (damage.map(|damage| damage.offset), scan.head_offset());
    let mut proof = match chained {
        true => {
            let reached = Head { offset: Offset::ZERO, hash: Digest::GENESIS };
            let anchor = scan.head_hash().map(|hash| Head { offset: head_offset, hash });
            Proof::Chain {
                reached,
                anchor: anchor.filter(|it| it.offset > Offset::ZERO || *it == reached),
            }
        }
        false => Proof::Plain(status.view.len()),
    };
    let (source_id, stray_files) = (source.to_owned(), reader.stray_segments()?);
    let mut report =
        Salvaged { source: source_id, chained, damaged_at, stray_files, ..Salvaged::default() };

    let origin =
        JsonBuf::object([("session", JsonBuf::from(source)), ("damaged_at", damaged_at.into())]);
    let meta = draft::inherited_meta(&reader, &[("salvaged_from", origin)])?;
    let draft = draft::start(store, &reader, new, meta.as_json(), chained)?;
    let (mut copied, mut unverified, mut altered) =
        (Runs::default(), Runs::default(), Runs::default());
    let (mut restamper, mut ledger) = (Restamper::default(), BlobLedger::default());
    let mut previous = (Offset::ZERO, Some(Digest::GENESIS));
    for entry in scan {
        match entry? {
            RawEntry::Unreadable { .. } if report.unreadable.len() > MAX_LISTED => {}
            RawEntry::Unreadable { file, byte, len, flaw } => {
                let file = file.strip_prefix(reader.dir()).unwrap_or(&file).display().to_string();
                report.unreadable.push(Unreadable { file, byte, len, reason: flaw.to_string() });
            }
            RawEntry::Record { record, sealed } => {
                let offset = record.offset();
                let unlinked = offset == previous.0.next() && record.prev_hash() != previous.1;
                previous = (offset, record.hash());
                let is_proved = proof.covers(&record, sealed);
                let Some(moved) = keep(&record, restamper.event(&record), &draft)? else {
                    continue;
                };
                restamper.copied(&record, moved);
                ledger.note(&record);
                report.copied += 1;
                copied.insert(offset);
                if !is_proved {
                    unverified.insert(offset);
                }
                if chained && (!sealed || unlinked) {
                    altered.insert(offset);
                }
            }
        }
    }
    let blobs = reader.wanted_blobs(&status.view, &ledger)?;
    (report.blobs, report.blobs_missing) = draft::share_blobs(&reader, blobs, &draft)?;
    report.gaps = copied.gaps(head_offset.max(previous.0));
    report.unverified = if proof.is_void() { copied.spans() } else { unverified.spans() };
    report.altered = altered.spans();
    for list in [&mut report.gaps, &mut report.unverified, &mut report.altered] {
        report.truncated |= list.len() > MAX_LISTED;
        list.truncate(MAX_LISTED);
    }
    report.truncated |= report.unreadable.len().max(report.stray_files.len()) > MAX_LISTED;
    report.stray_files.truncate(MAX_LISTED);
    report.unreadable.truncate(MAX_LISTED);

    let note =
        serde_json::json!({ "family": "meta", "type": "salvaged", "v": 0, "payload": report });
    draft.append(note)?;
    draft.publish()?;
    Ok(report)
}

/// Appends the record's event or, if an append refuses that, its line as text. Returns the
/// offset, if either went in.
fn keep(record: &Record, event: JsonBuf, draft: &Draft) -> Result<Option<Offset>> {
    use journal_fs::Error::Refused;
    let as_text = || draft.append(AgentEvent::meta("salvaged_line").with("text", record.line()));
    match draft
        .append(event)
        .or_else(|error| if let Refused { .. } = error { as_text() } else { Err(error) })
    {
        Ok(offset) => Ok(Some(offset)),
        Err(Refused { .. }) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
