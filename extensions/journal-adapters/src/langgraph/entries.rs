//! The entries that a thread's records hold: checkpoints, a task's writes, and additions to a transcript.
//!
//! A record sorts its keys, so whatever has an order is stored as an array. In a stored entry a value is only
//! its number. The types with a parameter also carry the caller's objects, on their way in or out.

use serde::{Deserialize, Serialize, Serializer};

/// The number of a stored value, or of a part of one.
pub type NodeId = u64;

/// Serializes a struct as the array of its fields. A derived `Deserialize` reads that too.
macro_rules! stored_as_array {
    ($type:ty: $($field:ident),+) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                ($(&self.$field),+).serialize(serializer)
            }
        }
    };
}

/// The first entries of a `TranscriptChannel`'s transcript.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct TranscriptRef {
    /// The transcript's id.
    pub id: String,
    /// How many entries are meant, counting those that the transcript shares with its parent.
    pub head: i64,
}
stored_as_array!(TranscriptRef: id, head);

/// What a channel holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Held<V = NodeId> {
    /// A value.
    Value(V),
    /// A place in a transcript.
    Transcript(TranscriptRef),
}

impl Held {
    pub(super) fn transcript(&self) -> Option<&TranscriptRef> {
        if let Self::Transcript(pointer) = self { Some(pointer) } else { None }
    }

    /// The same, with what `convert` makes of the value.
    pub(super) fn try_map<V, E>(
        &self,
        convert: impl FnOnce(NodeId) -> Result<V, E>,
    ) -> Result<Held<V>, E> {
        Ok(match self {
            Self::Value(node) => Held::Value(convert(*node)?),
            Self::Transcript(pointer) => Held::Transcript(pointer.clone()),
        })
    }
}

/// What a `DeltaChannel` is rebuilt from.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct ChannelHistory<V = NodeId> {
    /// The channel's name.
    pub channel: String,
    /// What it held at the nearest ancestor at which it held something.
    pub seed: Option<Held<V>>,
    /// Each write since the seed, oldest first, with the id of its task.
    pub writes: Vec<(String, V)>,
}
stored_as_array!(ChannelHistory: channel, seed, writes);

impl ChannelHistory {
    /// The same, with what `convert` makes of each value.
    pub(super) fn try_map<V, E>(
        &self,
        mut convert: impl FnMut(NodeId) -> Result<V, E>,
    ) -> Result<ChannelHistory<V>, E> {
        let seed = self.seed.as_ref().map(|seed| seed.try_map(&mut convert)).transpose()?;
        let writes = self.writes.iter().map(|(task, node)| Ok((task.clone(), convert(*node)?)));
        Ok(ChannelHistory {
            channel: self.channel.clone(),
            seed,
            writes: writes.collect::<Result<_, E>>()?,
        })
    }
}

/// A checkpoint as it is stored.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct CheckpointEntry {
    pub parent: Option<String>,
    pub channels: Vec<(String, Held)>,
    /// All of the checkpoint but its id and its channels' values.
    #[serde(rename = "checkpoint")]
    pub fields: NodeId,
    pub metadata: NodeId,
    /// The metadata's `step`. Without it, most checkpoints have the same metadata.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<i64>,
    /// In place of ancestors that were deleted: what each `DeltaChannel` is rebuilt from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<Vec<ChannelHistory>>,
}

impl CheckpointEntry {
    /// The id of the checkpoint that this one goes on from.
    pub fn parent_id(&self) -> Option<&str> {
        self.parent.as_deref().filter(|id| !id.is_empty())
    }

    pub fn held(&self, channel: &str) -> Option<&Held> {
        self.channels.iter().find_map(|(name, held)| (name == channel).then_some(held))
    }

    pub fn histories(&self) -> &[ChannelHistory] {
        self.history.as_deref().unwrap_or_default()
    }
}

/// One of a task's pending writes. Writes sort in the order in which LangGraph applies them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Write<V = NodeId> {
    /// The task's path.
    pub task_path: String,
    /// The task's id.
    pub task_id: String,
    /// Its index among the task's writes. The first write at an index stands. An error, an interrupt and
    /// the like have a negative index, at which the last write stands.
    pub position: i64,
    /// The channel that it goes to.
    pub channel: String,
    /// What is written.
    pub value: V,
}

impl<V> Write<V> {
    pub(super) fn with_value<W>(&self, value: W) -> Write<W> {
        let Self { task_path, task_id, position, channel, .. } = self;
        Write {
            task_path: task_path.clone(),
            task_id: task_id.clone(),
            position: *position,
            channel: channel.clone(),
            value,
        }
    }
}

/// One task's writes as they are stored.
#[derive(Deserialize)]
pub(super) struct WritesEntry {
    task_path: String,
    task_id: String,
    /// Each write's position, channel and value.
    writes: Vec<(i64, String, NodeId)>,
}
stored_as_array!(WritesEntry: task_path, task_id, writes);

impl WritesEntry {
    /// An entry for each run of `writes` that belong to one task.
    pub fn by_task(writes: &[Write]) -> impl Iterator<Item = Self> {
        writes.chunk_by(|a, b| a.task_path == b.task_path && a.task_id == b.task_id).map(|run| {
            Self {
                task_path: run[0].task_path.clone(),
                task_id: run[0].task_id.clone(),
                writes: run.iter().map(|it| (it.position, it.channel.clone(), it.value)).collect(),
            }
        })
    }

    pub fn into_writes(self) -> impl Iterator<Item = Write> {
        self.writes.into_iter().map(move |(position, channel, value)| Write {
            task_path: self.task_path.clone(),
            task_id: self.task_id.clone(),
            position,
            channel,
            value,
        })
    }
}

/// An entry of a transcript.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct TranscriptEntry<V = NodeId> {
    /// Its place in the transcript, counting from 1.
    pub seq: i64,
    /// The id of its message.
    pub message_id: String,
    /// A list that holds only the message, since a serializer remembers the elements of lists.
    pub value: V,
}
stored_as_array!(TranscriptEntry: seq, message_id, value);

impl<V> TranscriptEntry<V> {
    pub(super) fn with_value<W>(&self, value: W) -> TranscriptEntry<W> {
        TranscriptEntry { seq: self.seq, message_id: self.message_id.clone(), value }
    }
}

/// What one checkpoint adds to a transcript, as it is stored.
#[derive(Serialize, Deserialize)]
pub(super) struct Addition {
    /// The entries that the transcript shares with its parent.
    pub fork: Option<TranscriptRef>,
    pub entries: Vec<TranscriptEntry>,
}

/// What one record holds. The record's type tells which it is.
#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Entry {
    Checkpoint(CheckpointEntry),
    Writes(WritesEntry),
    Transcript(Addition),
}

/// The namespace and the id of a checkpoint, or of a transcript.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key<'a> {
    pub namespace: &'a str,
    pub id: &'a str,
}

impl<'a> Key<'a> {
    /// The key with another id in the same namespace.
    pub fn sibling(self, id: &'a str) -> Self {
        Self { id, ..self }
    }
}

/// Whether a namespace belongs to one task, whose id comes after a colon. The namespace of a subgraph with
/// `checkpointer=True` has no such id, and lasts as long as the thread.
pub(super) fn is_subgraph_run(namespace: &str) -> bool {
    namespace.contains(':')
}
