//! Keeping what a salvage left of a session from passing for the whole of it.
//!
//! A salvage closes the gaps between the records that it could read, and ends its copy with a report.
//! Nothing else shows that the lost records were ever there.

use std::ops::Range;

use journal_core::{Offset, Record};
use serde::Deserialize;

use crate::error::{Error, Result};

fn is_report(record: &Record) -> bool {
    record.event_type().is_some_and(|it| it == "salvaged")
        && record.family().is_some_and(|it| it == "meta")
}

/// Fails if `records` end in the report of a salvage that lost or doubts a record. An adapter can't
/// append to such a conversation, so any later record is the work of someone who has accepted the loss.
pub fn refuse_losses(records: &[Record]) -> Result<()> {
    let has_losses = |report: &&Record| {
        let lists = report.payload().map(|payload| payload.pick(["gaps", "altered"]));
        lists.into_iter().flatten().flatten().any(|list| list.elements().next().is_some())
    };
    // A copy that was salvaged again ends in several reports.
    match records.iter().rev().take_while(|record| is_report(record)).find(has_losses) {
        Some(report) => Err(Error::ConversationSalvaged { report: report.offset() }),
        None => Ok(()),
    }
}

/// The places where a salvaged thread lacks records.
#[derive(Default)]
pub struct Losses(Vec<Loss>);

impl Losses {
    /// Adds the losses that the reports among `records` tell of.
    pub fn add_from(&mut self, records: &[Record]) {
        self.0.extend(find(records));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the record at `offset` may have been altered.
    pub fn is_altered(&self, offset: Offset) -> bool {
        self.0.iter().any(|loss| loss.offsets.contains(&offset.get()))
    }

    /// Whether a lost record may belong to the checkpoint at `offset`.
    ///
    /// That is any record before the offset `until` that came after the checkpoint was made, at `time`.
    /// A checkpoint is saved in the background, so such a record may lie before the checkpoint's own.
    pub fn may_belong_to(&self, offset: Offset, time: Option<i64>, until: Option<Offset>) -> bool {
        self.0.iter().any(|loss| {
            let is_later =
                loss.offsets.end > offset.get() || time.is_none_or(|it| loss.next_time >= it);
            let is_soon_enough = until.is_none_or(|until| loss.offsets.start <= until.get());
            is_later && is_soon_enough && offset.get() < loss.reported_at
        })
    }

    /// The last record before the first loss, if there is one.
    pub fn intact_through(&self) -> Option<Offset> {
        let first = self.0.iter().map(|loss| loss.offsets.start).min()?;
        (first > 1).then(|| Offset::new(first - 1))
    }
}

/// A place where records are missing, or where those that are there can't be believed.
struct Loss {
    /// The offsets of the records that were altered. For a gap this is empty, and starts at the
    /// record after the gap.
    offsets: Range<u64>,
    /// The time of the next record. What was lost was written before that.
    next_time: i64,
    /// The offset of the report. What comes after that was written after the salvage.
    reported_at: u64,
}

/// The part of a salvage's report that is needed here. Its offsets are those of the damaged session.
#[derive(Deserialize)]
struct Report {
    damaged_at: Option<u64>,
    copied: u64,
    gaps: Vec<Span>,
    altered: Vec<Span>,
    unverified: Vec<Span>,
    unreadable: Vec<serde::de::IgnoredAny>,
    truncated: bool,
}

#[derive(Deserialize)]
struct Span {
    from: u64,
    to: u64,
}

impl Report {
    /// The offset in the copy of a record, or of the next one that was copied.
    fn offset_in_copy(&self, offset: u64) -> u64 {
        let missing_before =
            |gap: &Span| offset.min(gap.to.saturating_add(1)).saturating_sub(gap.from);
        self.gaps.iter().map(missing_before).fold(offset, u64::saturating_sub)
    }

    /// Whether the lists tell where each record went. They don't if a record's own offset was damaged.
    fn adds_up(&self) -> bool {
        let last = self.gaps.iter().chain(&self.unverified).map(|span| span.to).max();
        let end = last.map(|last| self.offset_in_copy(last.saturating_add(1)));
        !self.truncated && end == self.copied.checked_add(1)
    }

    /// The offsets of each [`Loss`] in the copy.
    fn losses(&self) -> Vec<Range<u64>> {
        let (damaged_at, end) = (self.damaged_at.unwrap_or(1), self.copied.saturating_add(1));
        if self.gaps.is_empty() && self.altered.is_empty() {
            // Without a `HEAD`, a salvage can't tell that the unreadable end was a record.
            let lacks_end = self.damaged_at == Some(end) && !self.unreadable.is_empty();
            return Vec::from_iter(lacks_end.then_some(end..end));
        }
        if !self.adds_up() {
            return Vec::from_iter(Some(damaged_at.min(end)..end));
        }
        let in_copy = |span: &Span| {
            self.offset_in_copy(span.from)..self.offset_in_copy(span.to.saturating_add(1))
        };
        self.gaps.iter().chain(&self.altered).map(in_copy).collect()
    }
}

/// The losses that the reports among `records` tell of. A report is always read together with the
/// records before it, since a salvaged session appears whole.
fn find(records: &[Record]) -> Vec<Loss> {
    let mut found: Vec<(Range<u64>, u64)> = Vec::new();
    for record in records.iter().filter(|record| is_report(record)) {
        let reported_at = record.offset().get();
        let report = record.payload().and_then(|it| serde_json::from_str::<Report>(it.text()).ok());
        let Some(report) = report else {
            // A redaction has changed its numbers, so the loss may be anywhere.
            found.push((1..reported_at, reported_at));
            continue;
        };
        // A session that was salvaged twice has moved the first losses again.
        for (offsets, _) in &mut found {
            *offsets = report.offset_in_copy(offsets.start)..report.offset_in_copy(offsets.end);
        }
        found.extend(report.losses().into_iter().map(|offsets| (offsets, reported_at)));
    }
    let loss = |(offsets, reported_at): (Range<u64>, u64)| {
        let next = records.partition_point(|record| record.offset().get() < offsets.end);
        let next_time = records.get(next).and_then(Record::ts).unwrap_or(i64::MAX);
        Loss { offsets, next_time, reported_at }
    };
    found.into_iter().map(loss).collect()
}
