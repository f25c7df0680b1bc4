//! Finding a thread's checkpoints, writes and transcripts.

use std::collections::BTreeMap;
use std::ops::Bound;

use journal_core::Offset;

use super::entries::{CheckpointEntry, Entry, Key, Write};
use super::records::KeyedEntry;
use super::transcripts::Transcripts;

/// All that is stored under one checkpoint's id. A task's writes may be stored before their checkpoint.
#[derive(Default)]
pub struct Step {
    /// The checkpoint as it was last put.
    pub checkpoint: Option<CheckpointEntry>,
    /// The first record that had the checkpoint, or zero.
    pub offset: Offset,
    /// When the checkpoint was last put, in microseconds since the Unix epoch.
    pub checkpoint_time: Option<i64>,
    /// When the last of the writes were stored.
    pub writes_time: Option<i64>,
    /// Every write, in the order of the records, including those that don't stand.
    writes: Vec<Write>,
}

#[derive(Default)]
struct Namespace {
    /// By the checkpoint's id, which is the order of time.
    steps: BTreeMap<String, Step>,
    transcripts: Transcripts,
}

/// The entries of one thread.
#[derive(Default)]
pub struct Index {
    namespaces: BTreeMap<String, Namespace>,
    /// How many entries were added.
    pub count: usize,
}

impl Index {
    /// Adds the entry of the record with this offset and time.
    pub fn add(
        &mut self,
        KeyedEntry { namespace, id, entry }: KeyedEntry,
        offset: Offset,
        time: Option<i64>,
    ) {
        let namespace = self.namespaces.entry(namespace).or_default();
        self.count += 1;
        match entry {
            Entry::Checkpoint(entry) => {
                let step = namespace.steps.entry(id).or_default();
                if step.checkpoint.replace(entry).is_none() {
                    step.offset = offset;
                }
                step.checkpoint_time = time;
            }
            Entry::Writes(entry) => {
                let step = namespace.steps.entry(id).or_default();
                step.writes.extend(entry.into_writes());
                step.writes_time = time;
            }
            Entry::Transcript(addition) => namespace.transcripts.add(id, addition, time),
        }
    }

    /// The namespaces, in order. Each comes after the namespace around it.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.namespaces.keys().map(String::as_str)
    }

    /// The keys of the checkpoints, and those under which only writes are stored so far.
    pub fn keys(&self) -> impl Iterator<Item = Key<'_>> {
        self.namespaces
            .iter()
            .flat_map(|(namespace, it)| it.steps.keys().map(move |id| Key { namespace, id }))
    }

    /// Every checkpoint, by namespace and then oldest first.
    pub fn all_checkpoints(&self) -> impl Iterator<Item = (Key<'_>, &CheckpointEntry)> {
        self.namespaces().flat_map(|namespace| self.checkpoints(namespace))
    }

    /// The checkpoints of one namespace, oldest first.
    pub fn checkpoints<'a>(
        &'a self,
        namespace: &str,
    ) -> impl DoubleEndedIterator<Item = (Key<'a>, &'a CheckpointEntry)> + use<'a> {
        self.checkpoints_from(namespace, Bound::Unbounded)
    }

    fn checkpoints_from<'a>(
        &'a self,
        namespace: &str,
        start: Bound<&str>,
    ) -> impl DoubleEndedIterator<Item = (Key<'a>, &'a CheckpointEntry)> + use<'a> {
        let found = self.namespaces.get_key_value(namespace);
        let steps = found.map(|(namespace, it)| {
            (namespace, it.steps.range::<str, _>((start, Bound::Unbounded)))
        });
        steps.into_iter().flat_map(|(namespace, steps)| {
            steps.filter_map(move |(id, step)| {
                Some((Key { namespace, id }, step.checkpoint.as_ref()?))
            })
        })
    }

    /// The id of a namespace's newest checkpoint. It is empty if the namespace has none.
    pub fn latest(&self, namespace: &str) -> &str {
        self.checkpoints(namespace).next_back().map_or("", |(key, _)| key.id)
    }

    pub fn step(&self, key: Key<'_>) -> Option<&Step> {
        self.namespaces.get(key.namespace)?.steps.get(key.id)
    }

    pub fn checkpoint(&self, key: Key<'_>) -> Option<&CheckpointEntry> {
        self.step(key)?.checkpoint.as_ref()
    }

    /// The checkpoints that go on from the one with this key.
    pub fn children<'a>(
        &'a self,
        key: Key<'_>,
    ) -> impl Iterator<Item = (Key<'a>, &'a CheckpointEntry)> {
        // A child is newer than its parent, and most often is the next checkpoint.
        let newer = self.checkpoints_from(key.namespace, Bound::Excluded(key.id));
        newer.filter(move |(_, entry)| entry.parent_id() == Some(key.id))
    }

    /// A checkpoint's pending writes that stand, in the order in which LangGraph applies them.
    pub fn writes(&self, key: Key<'_>) -> Vec<&Write> {
        let mut standing = BTreeMap::new();
        for write in self.step(key).into_iter().flat_map(|step| &step.writes) {
            let place = standing.entry((&write.task_id, write.position)).or_insert(write);
            if write.position < 0 {
                *place = write;
            }
        }
        let mut writes: Vec<_> = standing.into_values().collect();
        writes.sort();
        writes
    }

    pub fn transcripts(&self, namespace: &str) -> &Transcripts {
        static NONE: Transcripts = Transcripts::new();
        self.namespaces.get(namespace).map_or(&NONE, |it| &it.transcripts)
    }
}
