//! The records of a damaged session that can still be believed.

use std::ops::Range;

use journal_core::{Offset, Record, SOURCE_LINE};
use journal_fs::{RawEntry, Reader, Result};
use journal_transcript::{Provenance, Records, is_imported_line};

/// A plain journal has no hashes, so a line's number may be damaged too. A larger jump is not filled.
const MAX_LOST_LINES: u64 = 1 << 24;

/// Reads past the damage in a session.
#[derive(Clone, Debug)]
pub(crate) struct Remains(Reader);

impl Remains {
    pub fn of(session: &Reader) -> Self {
        Self(session.clone())
    }

    /// The records that match their own hashes, or that have none, in the order of their offsets.
    pub fn intact(&self) -> Result<impl Iterator<Item = Result<Record>> + use<>> {
        let mut last = Offset::ZERO;
        Ok(self.0.raw_scan()?.filter_map(move |entry| match entry {
            Ok(RawEntry::Record { record, sealed }) => {
                let is_plain = record.hash().is_none() && record.prev_hash().is_none();
                ((sealed || is_plain) && record.offset() > last).then(|| {
                    last = record.offset();
                    Ok(record)
                })
            }
            Ok(RawEntry::Unreadable { .. }) => None,
            Err(error) => Some(Err(error)),
        }))
    }
}

impl Records for Remains {
    /// A file says how many lines it keeps of an earlier one. So that those counts stay right, a
    /// `source_line` with no payload stands in for each one that is lost.
    fn between(&self, offsets: Range<Offset>) -> Box<dyn Iterator<Item = Result<Record>> + '_> {
        let records = match self.intact() {
            Ok(records) => records,
            Err(error) => return Box::new(std::iter::once(Err(error))),
        };
        let mut last_line = 0_u64;
        let filled = records.flat_map(move |record| {
            let line = record.as_ref().ok().filter(|record| is_imported_line(record));
            let lost = line.and_then(|line| {
                let Provenance { format, line: number, .. } = Provenance::of(line)?;
                let first = std::mem::replace(&mut last_line, number).saturating_add(1);
                let (offset, format) = (line.offset(), format.into_owned());
                let stand_ins = (first..number).filter_map(move |it| stand_in(offset, &format, it));
                (number.saturating_sub(first) <= MAX_LOST_LINES).then_some(stand_ins)
            });
            lost.into_iter().flatten().map(Ok).chain([record])
        });
        Box::new(
            filled.filter(move |it| it.as_ref().map_or(true, |it| offsets.contains(&it.offset()))),
        )
    }
}

fn stand_in(offset: Offset, format: &str, line: u64) -> Option<Record> {
    let record = serde_json::json!({
        "id": offset,
        "family": "meta",
        "type": SOURCE_LINE,
        "payload": {},
        "provenance": {"format": format, "line": line},
    });
    Record::parse(&record.to_string()).ok()
}
