//! The keys that make an append safe to retry.
//!
//! The journal itself is the record of which keys were used. [`RecentKeys`] only says where to look.

use std::borrow::Cow;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use journal_core::{Event, EventError, Json, JsonBuf, Offset, Record, Stamp};

use super::append_options::AppendOptions;
use super::appended::Appended;
use crate::error::{Error, Result};
use crate::position::{BatchTracker, Position};
use crate::read::{Records, View};
use crate::seal::ChainMode;

const APPEND_KEY: &str = "append_key";

/// The keys in which a retry's record may differ from the first try's.
const IGNORED: [&str; 3] = ["batch_size", "hash", "ts"];

/// The event with `key` as its `append_key`. It is refused if it has another already.
pub(crate) fn with_key(event: &Event, key: &str) -> Result<Event, EventError> {
    let mut members: Vec<(_, JsonBuf)> = vec![(APPEND_KEY.into(), key.into())];
    for (name, value) in event.json().members() {
        if name != APPEND_KEY {
            members.push((name, value.into()));
        } else if value.as_str().as_deref() != Some(key) {
            return Err(EventError::ReservedKey(APPEND_KEY));
        }
    }
    Event::from_json(JsonBuf::object(members).text())
}

/// The keys in a batch, each with the offset of its record. An append puts its key on the first
/// record, but all are looked at: a fork may end inside a batch, and the appends that follow then
/// seem to be the rest of it.
#[derive(Debug, Default)]
pub(crate) struct BatchKeys(Vec<(Arc<str>, Offset)>);

impl BatchKeys {
    /// Collects the `append_key` of an event or a record, if an append could have been given it.
    pub fn collect_key(&mut self, json: Json<'_>, offset: Offset) {
        // Members are stored in sorted order, so this stops long before the payload.
        if let Some((name, value)) = json.members().find(|(name, _)| **name >= *APPEND_KEY)
            && name == APPEND_KEY
            && let Some(key) = value.as_str()
            && key.len() <= AppendOptions::MAX_KEY_BYTES
        {
            self.0.push((key.into(), offset));
        }
    }
}

#[derive(Debug)]
struct KeyedBatch {
    keys: BatchKeys,
    last: Offset,
    /// Where it ends, in bytes from where [`RecentKeys::load`] began to read.
    end: u64,
}

/// The batches with a key that are near enough to the journal's end to be retried.
#[derive(Debug, Default)]
pub(crate) struct RecentKeys {
    /// Oldest first.
    batches: VecDeque<KeyedBatch>,
    /// The keys of all of them. A key comes twice only if an event had it as data.
    index: BTreeSet<(Arc<str>, Offset)>,
    /// Where the open segment begins, counted as [`KeyedBatch::end`] is.
    segment_start: u64,
}

impl RecentKeys {
    /// The keys in `slot`, which are read from `view` if they are not there yet.
    pub fn in_slot<'a>(slot: &'a mut Option<Self>, view: &View) -> Result<&'a Self> {
        Ok(match slot {
            Some(keys) => keys,
            None => slot.insert(Self::load(view)?),
        })
    }

    /// Reads the segments that the window reaches into. They are read whole, because only a batch's
    /// first record tells how far the batch goes, and a batch never leaves its segment.
    pub fn load(view: &View) -> Result<Self> {
        let (mut recent, mut bytes) = (Self::default(), 0);
        let (mut batch, mut keys) = (BatchTracker::default(), BatchKeys::default());
        records_of_window(view)?.visit::<Error>(|line| {
            bytes += line.line().len() as u64 + 1;
            keys.collect_key(line.json(), line.offset());
            batch.advance(line);
            if !batch.is_inside_batch() || line.offset() == view.last_offset() {
                recent.push(std::mem::take(&mut keys), line.offset(), bytes);
            }
            Ok(())
        })?;
        recent.segment_start = bytes.wrapping_sub(view.end.byte);
        Ok(recent)
    }

    /// Notes a new batch or single record, which ends at `end` in the open segment.
    pub fn add(&mut self, keys: BatchKeys, end: &Position) {
        self.push(keys, end.offset, self.segment_start.wrapping_add(end.byte));
    }

    /// Notes a batch, and forgets those that it puts out of the window.
    fn push(&mut self, keys: BatchKeys, last: Offset, end: u64) {
        if !keys.0.is_empty() {
            self.index.extend(keys.0.iter().cloned());
            self.batches.push_back(KeyedBatch { keys, last, end });
        }
        let is_old = |batch: &KeyedBatch| {
            last > batch.last.plus(AppendOptions::KEY_WINDOW_RECORDS)
                && end > batch.end + AppendOptions::KEY_WINDOW_BYTES
        };
        while self.batches.front().is_some_and(is_old)
            && let Some(batch) = self.batches.pop_front()
        {
            for entry in &batch.keys.0 {
                self.index.remove(entry);
            }
        }
    }

    /// Notes that the open segment was sealed at this length.
    pub fn leave_segment(&mut self, len: u64) {
        self.segment_start = self.segment_start.wrapping_add(len);
    }

    /// The first offset of each batch that has `key`, oldest first.
    pub fn find(&self, key: &str) -> Vec<Offset> {
        let key = Arc::<str>::from(key);
        let found = self.index.range((key.clone(), Offset::ZERO)..=(key, Offset::MAX));
        found.map(|&(_, first)| first).collect()
    }
}

/// The records from the start of a batch that lies before the window.
fn records_of_window(view: &View) -> Result<Records> {
    let Some(source) = &view.source else {
        return Ok(records_from(view, first_segment_of_window(view)?));
    };
    let (last, records) = (view.last_offset(), AppendOptions::KEY_WINDOW_RECORDS);
    let first = match view.len() > records {
        true => source.backend.start_of_window(
            source.incarnation,
            last,
            records,
            AppendOptions::KEY_WINDOW_BYTES,
        )?,
        false => Offset::ZERO,
    };
    Ok(view.records(first..))
}

fn records_from(view: &View, segment: u32) -> Records {
    Records::after(view.clone(), Position::jump(segment, 0))
}

/// The newest segment before which no batch can be within the window.
fn first_segment_of_window(view: &View) -> Result<u32> {
    let mut bytes = 0;
    for segment in (view.first_segment..=view.end.segment).rev() {
        bytes += view.segment_len(segment)?;
        if bytes > AppendOptions::KEY_WINDOW_BYTES
            && let Some(first) = records_from(view, segment).next().transpose()?
            && first.offset().plus(AppendOptions::KEY_WINDOW_RECORDS) <= view.last_offset()
        {
            return Ok(segment);
        }
    }
    Ok(view.first_segment)
}

/// The offsets of the batch that begins at `first`, if its records are exactly `events`.
pub(crate) fn stored_as(view: &View, first: Offset, events: &[Event]) -> Result<Option<Appended>> {
    let wanted = Appended::after(first.previous(), events.len() as u64);
    let mut records = view.records(first..=wanted.last());
    for event in events {
        let Some(record) = records.next().transpose()? else { return Ok(None) };
        // A salvage, and `read --events`, keep a batch's records and its key but not its size.
        let is_other_length = record.offset() == first
            && record.batch_size().is_some_and(|size| size != wanted.len());
        if is_other_length || !is_record_of(&record, event, &view.mode) {
            return Ok(None);
        }
    }
    Ok((!events.is_empty()).then_some(wanted))
}

/// Whether writing `event` in the record's place would have given that record, but for its time.
/// The event is really written, since a seal may respell its numbers.
fn is_record_of(record: &Record, event: &Event, mode: &ChainMode) -> bool {
    let Some(schema_version) = record.json().get("schema_version") else { return false };
    let (offset, prev_hash) = (record.offset(), record.prev_hash());
    let stamp = Stamp { offset, schema_version, batch_size: None, prev_hash: prev_hash.as_ref() };
    let mut line = Vec::new();
    if mode.write(event, &stamp, &mut line).is_err() {
        return false;
    }
    let again = mode.examine(line.trim_ascii_end());
    again.is_ok_and(|again| content(again.json()).eq(content(record.json())))
}

fn content(record: Json<'_>) -> impl Iterator<Item = (Cow<'_, str>, Json<'_>)> {
    record.members().filter(|(name, _)| !IGNORED.contains(&&**name))
}
