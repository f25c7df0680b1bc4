//! Copying what is left of a damaged session into a new one.

use std::collections::BTreeMap;

use journal_core::{AgentEvent, Digest, JsonBuf, Offset, Record};
use journal_fs::{Draft, Flaw, RawEntry, Store};
use serde::Serialize;

use super::fork::{draft, inherit};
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
    /// The records that are lost.
    pub gaps: Vec<Span>,
    /// The records that were copied from past the sound part, which the chain doesn't vouch for.
    pub unverified: Vec<Span>,
    /// Those of them that contradict their own hash or the record before.
    pub altered: Vec<Span>,
    /// The bytes that were left behind.
    pub unreadable: Vec<Unreadable>,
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

/// Copies every record of `source` that can still be read into the session `new`.
///
/// The source is only read. The copy has a chain of its own, so it can't pass for the original: its
/// `meta.json` has `salvaged_from`, and its last record, of type `salvaged`, holds the report.
/// Offsets shift, so checkpoints become meta records.
pub fn salvage(store: &Store, source: &str, new: &str) -> Result<Salvaged> {
    store.session_dir(new)?;
    let reader = store.reader(source)?;
    let status = reader.status()?;
    let (sound, damage) = (&status.view, status.view.damage());
    let chained = status.meta.is_some_and(|meta| meta.chained())
        || damage.is_some_and(|it| it.flaw == Flaw::FlagRemoved);
    let damaged_at = damage.map(|damage| damage.offset);
    // Without HEAD's word on it, a chain that was rewritten from any point on looks the same.
    let is_unanchored =
        damage.is_some_and(|it| matches!(it.flaw, Flaw::WrongAnchor | Flaw::NoAnchor));
    let sound_records = if is_unanchored { 0 } else { sound.len() };
    let mut report =
        Salvaged { source: source.to_owned(), chained, damaged_at, ..Salvaged::default() };

    let origin =
        JsonBuf::object([("session", JsonBuf::from(source)), ("damaged_at", damaged_at.into())]);
    let draft =
        draft(store, &reader, new, inherit(&reader, "salvaged_from", origin)?.as_json(), chained)?;
    let (mut copied, mut unverified, mut altered) =
        (Runs::default(), Runs::default(), Runs::default());
    let mut restamper = Restamper::default();
    let mut previous = (Offset::ZERO, Some(Digest::GENESIS));
    for remnant in reader.remains()? {
        match remnant? {
            RawEntry::Unreadable { .. } if report.unreadable.len() > MAX_LISTED => {}
            RawEntry::Unreadable { file, byte, len, flaw } => {
                let file = file.strip_prefix(reader.dir()).unwrap_or(&file).display().to_string();
                report.unreadable.push(Unreadable { file, byte, len, reason: flaw.to_string() });
            }
            RawEntry::Record { record, sealed } => {
                let offset = record.offset();
                let unlinked = offset == previous.0.next() && record.prev_hash() != previous.1;
                previous = (offset, record.hash());
                let Some(moved) = keep(&record, restamper.event(&record), &draft)? else {
                    continue;
                };
                restamper.copied(offset, moved);
                report.copied += 1;
                copied.insert(offset);
                if report.copied > sound_records {
                    unverified.insert(offset);
                }
                if chained && (!sealed || unlinked) {
                    altered.insert(offset);
                }
            }
        }
    }
    // A HEAD that is there but can't be read just now may be the only sign of a lost tail.
    let known_end = match reader.durable_offset() {
        Err(error) if error.damage().is_some() => previous.0,
        head => head?.max(previous.0),
    };
    report.gaps = copied.gaps(known_end);
    (report.unverified, report.altered) = (unverified.spans(), altered.spans());
    for list in [&mut report.gaps, &mut report.unverified, &mut report.altered] {
        report.truncated |= list.len() > MAX_LISTED;
        list.truncate(MAX_LISTED);
    }
    report.truncated |= report.unreadable.len() > MAX_LISTED;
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
