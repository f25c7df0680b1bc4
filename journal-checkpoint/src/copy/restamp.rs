//! Turning records back into events, for a journal with another chain and other offsets.

use std::collections::BTreeMap;

use journal_core::{Json, JsonBuf, Offset, Record};

const STAMPS: [&str; 4] = ["id", "hash", "prev_hash", "batch_size"];

/// The payload fields in which an agent event names an earlier record.
const REFERENCES: [&str; 2] = ["request_ref", "call_ref"];

/// Where the records that were copied so far have gone.
#[derive(Debug, Default)]
pub(crate) struct Restamper {
    /// Runs of records that stayed together. The key is the first one's old offset, and the value
    /// is its new offset and the run's length.
    runs: BTreeMap<Offset, (Offset, u64)>,
}

impl Restamper {
    /// For a copy in which every record keeps its offset, so that none needs to be noted.
    pub fn in_place() -> Self {
        Self { runs: BTreeMap::from([(Offset::ZERO, (Offset::ZERO, Offset::MAX.get()))]) }
    }

    /// Notes that the source's record at `old` is at `new` in the copy.
    pub fn copied(&mut self, old: Offset, new: Offset) {
        match self.runs.range_mut(..old).next_back() {
            Some((first, (moved, len))) if (first.plus(*len), moved.plus(*len)) == (old, new) => {
                *len += 1
            }
            _ => drop(self.runs.insert(old, (new, 1))),
        }
    }

    /// Where the source's record at `old` is in the copy, unless it was lost.
    fn moved(&self, old: Offset) -> Option<Offset> {
        let (first, (moved, len)) = self.runs.range(..=old).next_back()?;
        Some(old.get() - first.get()).filter(|index| index < len).map(|index| moved.plus(index))
    }

    /// The event that a record was. A reference follows its record, or becomes null if that was
    /// lost: left alone, it could make a decision answer some other request.
    pub fn event(&self, record: &Record) -> JsonBuf {
        if record.is_checkpoint() {
            return former_checkpoint(record);
        }
        let is_agent_event = record.body() != journal_core::Body::Other;
        let members = record.json().members().filter(|(key, _)| !STAMPS.contains(&&**key));
        JsonBuf::object(members.map(|(key, value)| match &*key {
            "payload" if is_agent_event && value.is_object() => (key, self.payload(value)),
            _ => (key, value.into()),
        }))
    }

    fn payload(&self, payload: Json<'_>) -> JsonBuf {
        JsonBuf::object(payload.members().map(|(field, value)| match value.as_u64() {
            Some(old) if REFERENCES.contains(&&*field) => (field, self.moved(old.into()).into()),
            _ => (field, JsonBuf::from(value)),
        }))
    }
}

/// A checkpoint would point at nothing in the copy, so it becomes a meta record that says it was one.
fn former_checkpoint(record: &Record) -> JsonBuf {
    let named = |keys: &'static [&str]| {
        record.json().members().filter(move |(key, _)| keys.contains(&&**key))
    };
    let envelope =
        named(&["ts", "session_id", "branch_id"]).map(|(key, value)| (key, JsonBuf::from(value)));
    JsonBuf::object(envelope.chain([
        ("family".into(), "meta".into()),
        ("type".into(), "former_checkpoint".into()),
        ("payload".into(), JsonBuf::object(named(&["tip_offset", "reason", "fold"]))),
    ]))
}
