//! Staging the checkpoints and the writes that a graph hands over.

use std::collections::BTreeSet;

use super::entries::{Addition, ChannelHistory, CheckpointEntry, Entry, Held, Key, Write};
use super::index::Index;
use super::serializer::Serializer;
use super::thread::Thread;
use super::transcripts::{ChannelWrites, TranscriptWrite};
use crate::error::Result;

/// What a new checkpoint has in one channel.
#[derive(Debug)]
pub enum NewChannel<V> {
    /// A value, which is stored as it is now, whatever its version says.
    Value(V),
    /// A write to a transcript, or the transcript carried forward.
    Transcript(TranscriptWrite<V>),
}

/// A checkpoint to store, made of the caller's objects.
#[derive(Debug)]
pub struct NewCheckpoint<V> {
    /// Its namespace, which is empty for the outermost graph.
    pub namespace: String,
    /// Its id. Ids sort in the order of time.
    pub id: String,
    /// The id of the checkpoint that it goes on from.
    pub parent: Option<String>,
    /// Each channel that has a value, by name.
    pub channels: Vec<(String, NewChannel<V>)>,
    /// The channels that have a new version.
    pub changed: Vec<String>,
    /// All of the checkpoint but its id and its channels' values.
    pub fields: V,
    /// Its metadata, less `step` if that is given apart.
    pub metadata: V,
    /// The metadata's `step`. Without it, most checkpoints have the same metadata, which is stored once.
    pub step: Option<i64>,
}

impl<V> NewCheckpoint<V> {
    pub(super) fn key(&self) -> Key<'_> {
        Key { namespace: &self.namespace, id: &self.id }
    }
}

/// Stages a checkpoint, with a `time` that defaults to now.
pub(super) fn stage_checkpoint<S: Serializer>(
    thread: &mut Thread<'_, S>,
    new: &NewCheckpoint<S::Object>,
    time: Option<i64>,
) -> Result<()> {
    let (index, key) = (thread.index, new.key());
    let parent = new.parent.as_deref().and_then(|id| index.checkpoint(key.sibling(id)));
    let (mut channels, mut transcript_writes) = (Vec::new(), Vec::new());
    for (channel, value) in &new.channels {
        let held = match value {
            NewChannel::Value(object) => Held::Value(thread.store(object)?),
            NewChannel::Transcript(write) => {
                transcript_writes.push((channel.as_str(), write));
                Held::Transcript(write.pointer())
            }
        };
        channels.push((channel.clone(), held));
    }
    match index.checkpoint(key) {
        Some(earlier) => {
            index.transcripts(key.namespace).check_replay(&transcript_writes, earlier)?
        }
        None => {
            index.transcripts(key.namespace).check_new(&transcript_writes, &new.changed, parent)?;
            stage_additions(thread, key, &transcript_writes, time)?;
        }
    }
    if let Some(parent) = parent {
        channels.extend(inherited_channels(thread, new, parent)?);
    }
    let entry = CheckpointEntry {
        parent: new.parent.clone(),
        channels,
        fields: thread.store(&new.fields)?,
        metadata: thread.store(&new.metadata)?,
        step: new.step,
        history: carried_history(index, thread.serializer, new)?,
    };
    thread.stage(key, Entry::Checkpoint(entry), time);
    Ok(())
}

/// Stages pending writes of the checkpoint with this key.
pub(super) fn stage_writes<'w, S: Serializer>(
    thread: &mut Thread<'_, S>,
    key: Key<'_>,
    writes: impl IntoIterator<Item = &'w Write<S::Object>>,
    time: Option<i64>,
) -> Result<()>
where
    S::Object: 'w,
{
    let stored = writes.into_iter().map(|write| Ok(write.with_value(thread.store(&write.value)?)));
    let stored = stored.collect::<Result<Vec<_>>>()?;
    thread.stage_writes(key, &stored, time);
    Ok(())
}

fn stage_additions<S: Serializer>(
    thread: &mut Thread<'_, S>,
    key: Key<'_>,
    writes: &ChannelWrites<'_, S::Object>,
    time: Option<i64>,
) -> Result<()> {
    for (_, write) in writes {
        let stored = thread.index.transcripts(key.namespace).get(&write.id);
        if stored.is_none() || !write.entries.is_empty() {
            let fork = stored.map_or_else(|| write.fork(), |stored| stored.fork.clone());
            let entries =
                write.entries.iter().map(|entry| Ok(entry.with_value(thread.store(&entry.value)?)));
            let addition = Addition { fork, entries: entries.collect::<Result<_>>()? };
            thread.stage(key.sibling(&write.id), Entry::Transcript(addition), time);
        }
    }
    Ok(())
}

/// The parent's channels that a checkpoint leaves out, though their versions have not changed. They still
/// hold what they held.
fn inherited_channels<S: Serializer>(
    thread: &mut Thread<'_, S>,
    new: &NewCheckpoint<S::Object>,
    parent: &CheckpointEntry,
) -> Result<Vec<(String, Held)>> {
    let named: BTreeSet<_> =
        new.channels.iter().map(|(channel, _)| channel).chain(&new.changed).collect();
    let mut left_out: Vec<_> =
        parent.channels.iter().filter(|(channel, _)| !named.contains(channel)).cloned().collect();
    if !left_out.is_empty() {
        let before = thread.checkpoint_facts(parent)?.versions;
        let now = thread.serializer.checkpoint_facts(&new.fields)?.versions;
        left_out.retain(|(channel, _)| {
            now.get(channel).is_some_and(|it| before.get(channel) == Some(it))
        });
    }
    Ok(left_out)
}

/// What a checkpoint must carry in place of a parent that was deleted.
fn carried_history<S: Serializer>(
    index: &Index,
    serializer: &S,
    new: &NewCheckpoint<S::Object>,
) -> Result<Option<Vec<ChannelHistory>>> {
    let earlier = index.checkpoint(new.key()).filter(|earlier| earlier.parent == new.parent);
    if let Some(history) = earlier.and_then(|earlier| earlier.history.clone()) {
        return Ok(Some(history));
    }
    let parent = new.parent.as_deref().filter(|id| !id.is_empty()).map(|id| new.key().sibling(id));
    let Some(deleted) = parent.filter(|parent| index.checkpoint(*parent).is_none()) else {
        return Ok(None);
    };
    // A copy of a checkpoint has the same parent, which may be deleted. Anything else that was started from
    // that parent found nothing.
    if serializer.metadata_facts(&new.metadata)?.source.as_deref() != Some("fork") {
        return Ok(None);
    }
    // A deleted checkpoint leaves the same history of a channel to each of its children.
    let mut channels = BTreeSet::new();
    let left = index.children(deleted).flat_map(|(_, child)| child.histories());
    Ok(Some(left.filter(|history| channels.insert(&history.channel)).cloned().collect()))
}
