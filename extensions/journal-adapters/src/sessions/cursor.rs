//! How far an adapter has read one session, and reading on from there.

use journal_checkpoint::LivePath;
use journal_core::{Digest, MAIN_BRANCH, Offset, Record};
use journal_fs::{Depth, Journal, Reader, View};
use sha2::{Digest as _, Sha256};

use crate::error::Result;

pub struct Cursor {
    reader: Reader,
    /// It is `None` if the session did not exist, or must be read from the beginning.
    seen: Option<Seen>,
    /// If this is given, starting again reads only so many of the last records.
    window: Option<usize>,
}

/// The session as of the last record that was read.
struct Seen {
    view: View,
    /// This tells the session from another copy, such as a pull or a backup puts in its place.
    head: Digest,
}

impl Seen {
    fn new(view: View) -> journal_fs::Result<Self> {
        Ok(Self { head: head_digest(&view)?, view })
    }
}

/// The live records that a state lacks.
pub struct NewRecords {
    /// Whether they start from the beginning, because the session was rewound, replaced or removed.
    pub is_restart: bool,
    /// Whether such a start leaves out the oldest records.
    pub is_partial: bool,
    pub records: Vec<Record>,
}

impl Cursor {
    pub fn new(reader: Reader, window: Option<usize>) -> Self {
        Self { reader, seen: None, window }
    }

    /// Has the next read start again, with several times as many records or with all.
    pub fn widen(&mut self, to_start: bool) {
        self.window = self.window.filter(|_| !to_start).map(|records| records.saturating_mul(8));
        self.forget();
    }

    pub fn reader(&self) -> &Reader {
        &self.reader
    }

    /// The offset and the hash of the last record that was read.
    pub fn head(&self) -> Option<(Offset, Digest)> {
        self.seen.as_ref().map(|seen| (seen.view.last_offset(), seen.head))
    }

    /// The session as of the last record that was read.
    pub fn view(&self) -> Option<&View> {
        self.seen.as_ref().map(|seen| &seen.view)
    }

    /// Has the next read start from the beginning.
    pub fn forget(&mut self) {
        self.seen = None;
    }

    /// Passes over what the caller has just appended, and has applied to its state by itself.
    pub fn skip_to_end(&mut self, journal: &Journal) {
        self.seen = journal.latest().and_then(Seen::new).ok();
    }

    /// Reads the live records since the last call. After a failure, the next call starts from the beginning.
    pub fn read_new(&mut self, journal: Option<&Journal>) -> Result<NewRecords> {
        if let Some(seen) = self.seen.take()
            && let Some((now, records)) = appended_since(&seen, journal)
        {
            self.seen = Some(now);
            return Ok(NewRecords { is_restart: false, is_partial: false, records });
        }
        loop {
            match self.read_all(journal) {
                Ok(records) => {
                    let is_partial = Some(records.len()) == self.window;
                    return Ok(NewRecords { is_restart: true, is_partial, records });
                }
                // A journal stays with its version of the session, so only a reader can start again.
                Err(journal_checkpoint::Error::Journal(
                    journal_fs::Error::SessionNotFound { .. } | journal_fs::Error::Replaced { .. },
                )) if journal.is_none() => {}
                Err(error) => return Err(error.into()),
            }
            // If the session exists, it was replaced while it was being read.
            if !self.reader.exists()? {
                return Ok(NewRecords { is_restart: true, is_partial: false, records: Vec::new() });
            }
        }
    }

    fn read_all(&mut self, journal: Option<&Journal>) -> journal_checkpoint::Result<Vec<Record>> {
        let view = match journal {
            Some(journal) => journal.latest()?,
            None => self.reader.survey(Depth::Glance)?.intact()?,
        };
        if view.first_offset() > Offset::FIRST {
            let first = view.first_offset();
            return Err(journal_checkpoint::Error::HistoryMissing { needed: Offset::FIRST, first });
        }
        let seen = Seen::new(view)?;
        let records = match self.window {
            Some(count) => last_live_records(&seen.view, count)?,
            None => live_records(&seen.view)?,
        };
        self.seen = Some(seen);
        Ok(records)
    }
}

/// The session now and its new records, unless it has done more than grow. Whatever has gone wrong is left
/// for a read from the beginning to name.
fn appended_since(seen: &Seen, journal: Option<&Journal>) -> Option<(Seen, Vec<Record>)> {
    let now = match journal {
        Some(journal) => journal.latest().ok()?,
        None => seen.view.refresh().ok()?.intact().ok()?,
    };
    let mut records: Vec<_> = now.records_since(&seen.view)?.collect::<Result<_, _>>().ok()?;
    let last_seen = seen.view.last_offset();
    // In a chain, the old head has been compared already: with the next record's link, or else with the
    // head that the writer or the database knows.
    let is_compared = seen.view.head().is_some()
        && (!records.is_empty() || journal.is_some() || now.is_on_backend());
    if last_seen.plus(records.len() as u64) != now.last_offset()
        || !(is_compared || digest_at(&now, last_seen).ok()? == seen.head)
    {
        return None;
    }
    let head = if records.is_empty() { seen.head } else { head_digest(&now).ok()? };
    records.retain(is_for_adapters);
    let has_rewind = records.iter().any(|record| record.rewind().is_some());
    (!has_rewind).then_some((Seen { view: now, head }, records))
}

/// The records that an adapter's state is built from.
pub fn live_records(view: &View) -> journal_checkpoint::Result<Vec<Record>> {
    let mut records = view.read_all()?;
    records.retain(is_for_adapters);
    if records.iter().any(|record| record.rewind().is_some()) {
        let path = LivePath::of(view, MAIN_BRANCH)?;
        records.retain(|record| record.rewind().is_none() && path.is_live(record));
    }
    Ok(records)
}

/// The last `count` of the [`live_records`].
fn last_live_records(view: &View, count: usize) -> journal_checkpoint::Result<Vec<Record>> {
    let mut records = Vec::new();
    LivePath::find(view, MAIN_BRANCH, view.last_offset(), |record, is_live| {
        if is_live && is_for_adapters(record) && record.rewind().is_none() {
            records.push(record.clone());
        }
        (records.len() == count).then_some(())
    })?;
    records.reverse();
    Ok(records)
}

fn is_for_adapters(record: &Record) -> bool {
    record.branch() == MAIN_BRANCH && !record.is_pointer()
}

/// The hash of the view's last record. In a chain, the view knows it without reading.
fn head_digest(view: &View) -> journal_fs::Result<Digest> {
    view.head().map_or_else(|| digest_at(view, view.last_offset()), |head| Ok(head.hash))
}

/// The hash of the record that is stored at `offset`. Without a chain, it is the hash of the line.
fn digest_at(view: &View, offset: Offset) -> journal_fs::Result<Digest> {
    let record = match offset == view.last_offset() {
        true => view.backward().next().transpose()?,
        false => view.get(offset)?,
    };
    let Some(record) = record else { return Ok(Digest::GENESIS) };
    let chained = view.head().and(record.hash());
    Ok(chained.unwrap_or_else(|| Digest::from_bytes(Sha256::digest(record.line()).into())))
}
