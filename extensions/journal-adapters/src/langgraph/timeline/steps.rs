//! A thread's checkpoints and writes, as its records have them.
//!
//! A saver's index keeps only what decides a state. This also keeps each write's record, and the interrupts
//! and errors that later ones have replaced.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};

use journal_core::{Json, Offset, Record};
use journal_fs::Reader;

use crate::error::{Error, Result};
use crate::host::Host;
use crate::langgraph::entries::{CheckpointEntry, Entry, Held, NodeId, Write};
use crate::langgraph::records::{self, KeyedEntry};
use crate::langgraph::transcripts::Transcripts;
use crate::langgraph::values::{Access, Cipher, Serialized, StoredValues, Value};

/// The channel that holds a run's input, and the node that hands the input on.
pub const START: &str = "__start__";

/// Where and when something was stored. The time is in microseconds since the Unix epoch.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub offset: Offset,
    pub time: Option<i64>,
}

impl Place {
    /// The same, if it is known to have happened by `time`. A copy's records are younger than what they hold.
    pub fn no_later_than(self, time: Option<i64>) -> Self {
        Self { time: self.time.into_iter().chain(time).min(), ..self }
    }
}

/// A checkpoint, and the writes of the tasks that ran from it. Either may be stored without the other.
#[derive(Default)]
pub struct Step {
    pub checkpoint: Option<CheckpointEntry>,
    /// That of the checkpoint, or else of the first write.
    pub place: Place,
    /// By each task's path and id, in the order of the records.
    pub writes: BTreeMap<(String, String), Vec<(Write, Place)>>,
}

impl Step {
    /// The value of a channel, unless that is empty or a transcript.
    pub fn value_of(&self, channel: &str) -> Option<NodeId> {
        match self.checkpoint.as_ref()?.held(channel)? {
            Held::Value(node) => Some(*node),
            Held::Transcript(_) => None,
        }
    }

    pub fn parent_id(&self) -> Option<&str> {
        self.checkpoint.as_ref()?.parent_id()
    }

    fn add_write(&mut self, write: Write, place: Place) {
        if self.checkpoint.is_none() && self.writes.is_empty() {
            self.place = place;
        }
        let task = self.writes.entry((write.task_path.clone(), write.task_id.clone())).or_default();
        let is_repeat = |(earlier, _): &(Write, Place)| {
            earlier.position == write.position
                && (write.position >= 0 || earlier.value == write.value)
        };
        if !task.iter().any(is_repeat) {
            task.push((write, place));
        }
    }
}

#[derive(Default)]
pub struct Namespace {
    /// By the checkpoint's id, which is the order of time.
    pub steps: BTreeMap<String, Step>,
    pub transcripts: Transcripts,
}

/// All that can be read of a thread without a key.
pub struct Steps<'a> {
    /// It always has the outermost graph's, whose name is empty.
    pub namespaces: BTreeMap<String, Namespace>,
    /// The record of each node.
    pub places: BTreeMap<NodeId, Place>,
    pub is_encrypted: bool,
    pub is_incomplete: Cell<bool>,
    values: StoredValues,
    access: Access<'a>,
}

impl<'a> Steps<'a> {
    pub fn new(reader: &'a Reader) -> Self {
        Self {
            namespaces: BTreeMap::from([(String::new(), Namespace::default())]),
            places: BTreeMap::new(),
            is_encrypted: false,
            is_incomplete: Cell::new(false),
            values: StoredValues::default(),
            access: Access::new(reader, &NoKey),
        }
    }

    pub fn add(&mut self, record: &Record) {
        match self.try_add(record) {
            Ok(()) => {}
            Err(_) if records::is_sealed(record) => self.is_encrypted = true,
            Err(_) => self.is_incomplete.set(true),
        }
    }

    fn try_add(&mut self, record: &Record) -> Result<()> {
        let place = Place { offset: record.offset(), time: record.ts() };
        let Some(contents) = records::read(record, self.access)? else {
            let node = records::text_node(record);
            self.places.extend(node.map(|node| (node, place)));
            return self.values.add_event(record, node, self.access);
        };
        if let Some(KeyedEntry { namespace, id, entry }) = contents.entry {
            let namespace = self.namespaces.entry(namespace).or_default();
            match entry {
                Entry::Checkpoint(entry) => {
                    let step = namespace.steps.entry(id).or_default();
                    if step.checkpoint.replace(entry).is_none() {
                        step.place = place;
                    }
                }
                Entry::Writes(entry) => {
                    let step = namespace.steps.entry(id).or_default();
                    entry.into_writes().for_each(|write| step.add_write(write, place));
                }
                Entry::Transcript(addition) => namespace.transcripts.add(id, addition, place.time),
            }
        }
        contents.nodes.into_iter().try_for_each(|node| {
            self.places.insert(node.id, place);
            self.values.add_node(node.id, node.json, self.access)
        })
    }

    /// Dates each checkpoint by its own `ts`, and each write by the last checkpoint that came of it.
    pub fn finish(&mut self) {
        let mut namespaces = std::mem::take(&mut self.namespaces);
        for namespace in namespaces.values_mut() {
            let mut ends = HashMap::<String, Option<i64>>::new();
            // A child is newer than its parent, and so comes first here.
            for (id, step) in namespace.steps.iter_mut().rev() {
                let fields = step.checkpoint.as_ref().map(|checkpoint| checkpoint.fields);
                let made = fields.and_then(|fields| self.field(fields, "ts"));
                let made = made.and_then(|ts| ts.as_str()?.parse::<jiff::Timestamp>().ok());
                step.place = step.place.no_later_than(made.map(jiff::Timestamp::as_microsecond));
                if let Some(parent) = step.parent_id() {
                    ends.entry(parent.to_owned()).or_insert(step.place.time);
                }
                let end = ends.remove(id).flatten();
                for (_, place) in step.writes.values_mut().flatten() {
                    *place = place.no_later_than(end);
                }
            }
        }
        self.namespaces = namespaces;
    }

    /// A node as it is stored.
    pub fn node(&self, id: NodeId) -> Option<Json<'_>> {
        self.or_incomplete(self.values.node(id))
    }

    /// A whole value, with a note in place of each blob.
    pub fn value(&self, id: NodeId) -> Option<Value<'_>> {
        self.or_incomplete(self.values.decode_without_blobs(id, self.access).ok())
    }

    /// A value whose inner nodes are left [stored](Value::Stored).
    pub fn top_of(&self, id: NodeId) -> Option<Value<'_>> {
        self.or_incomplete(self.values.decode_top(id, self.access).ok())
    }

    /// One entry of a dict, without the cost of the others.
    pub fn field(&self, id: NodeId, key: &str) -> Option<Value<'_>> {
        let Value::Map(items) = self.top_of(id)? else { return None };
        let place = items.chunks_exact(2).position(|pair| pair[0].as_str() == Some(key))?;
        self.whole(items.into_iter().nth(2 * place + 1)?)
    }

    /// A part of what [`top_of`](Self::top_of) gave, with its stored nodes decoded.
    pub fn whole<'s>(&'s self, mut part: Value<'s>) -> Option<Value<'s>> {
        let mut decode = |inner: &mut Value<'s>| {
            *inner = inner.as_stored().and_then(|node| self.value(node)).ok_or(())?;
            Ok::<_, ()>(())
        };
        part.visit_stored(&mut decode).ok().map(|()| part)
    }

    /// One entry of a checkpoint's metadata.
    pub fn metadata(&self, step: &Step, key: &str) -> Option<Value<'_>> {
        self.field(step.checkpoint.as_ref()?.metadata, key)
    }

    fn or_incomplete<T>(&self, found: Option<T>) -> Option<T> {
        self.is_incomplete.set(self.is_incomplete.get() || found.is_none());
        found
    }
}

/// The cipher of a reader who has no key.
struct NoKey;

impl NoKey {
    const REFUSAL: &'static str = "an encrypted thread can't be read without its key";
}

impl Host for NoKey {}

impl Cipher for NoKey {
    fn seals(&self) -> bool {
        false
    }

    fn seal(&self, _: &[u8]) -> Result<Serialized<'static>> {
        Err(Error::InvalidValue(Self::REFUSAL))
    }

    fn unseal(&self, _: &Serialized<'_>) -> Result<Vec<u8>> {
        Err(Error::InvalidValue(Self::REFUSAL))
    }
}
