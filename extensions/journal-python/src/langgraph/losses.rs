//! Where a salvaged thread lacks records.
//!
//! A salvage closes the gaps between the records that it could read, and ends its copy with a report.
//! Nothing else shows that a task's writes, or the newest checkpoint, were ever there.

use std::ops::Range;

use journal_core::Record;
use serde::Deserialize;

/// A place where records are missing, or where those that are there can't be believed.
pub struct Loss {
    /// The offsets of the records that were altered. For a gap this is empty, and starts at the
    /// record after the gap.
    pub offsets: Range<u64>,
    /// The time of the next record. What was lost was written before that.
    pub next_time: i64,
    /// The offset of the report. What comes after that was written after the salvage.
    pub reported_at: u64,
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
pub fn find(records: &[Record]) -> Vec<Loss> {
    let mut found: Vec<(Range<u64>, u64)> = Vec::new();
    for record in records.iter().filter(|it| it.event_type().as_deref() == Some("salvaged")) {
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
