//! Copying checkpoints from one thread into another, without making objects of their values.

use std::collections::{BTreeMap, HashMap};

use super::entries::{Addition, CheckpointEntry, Entry, Held, Key, NodeId, TranscriptRef, Write};
use super::index::{Index, Step};
use super::serializer::Serializer;
use super::thread::Thread;
use crate::error::{Error, Result};

/// The checkpoints to copy, as they are to be stored. A key that has only writes has `None`.
pub type Selection<'a> = BTreeMap<Key<'a>, Option<CheckpointEntry>>;

/// Stages all of `source` in `target`, as of now. It fails if a state of either thread would change.
pub fn add_thread<S: Serializer>(
    source: &mut Thread<'_, S>,
    target: &mut Thread<'_, S>,
) -> Result<()> {
    let (ours, theirs) = (source.index, target.index);
    for (key, entry) in ours.all_checkpoints() {
        source.check_parent(key, entry)?;
    }
    let mut copier = Copier { source, target, copies: HashMap::new(), keeps_times: false };
    for key in ours.keys().filter(|key| theirs.step(*key).is_some()) {
        copier.check_agreement(key)?;
    }
    check_parents_stay_absent(ours, theirs)?;
    check_parents_stay_absent(theirs, ours)?;
    copier.copy(ours.keys().map(|key| (key, ours.checkpoint(key).cloned())).collect())
}

/// Stages some checkpoints of `source` with their writes and transcripts, each with its own time.
pub fn copy_selection<S: Serializer>(
    source: &mut Thread<'_, S>,
    target: &mut Thread<'_, S>,
    selection: Selection<'_>,
) -> Result<()> {
    Copier { source, target, copies: HashMap::new(), keeps_times: true }.copy(selection)
}

fn diverged(place: std::fmt::Arguments<'_>) -> Error {
    Error::RuleBroken(format!(
        "the two threads have gone on differently from {place}, so a copy would change a state; delete the \
         target first, or copy to a new thread"
    ))
}

/// A run that was started from a deleted checkpoint began with an empty state. So `other` must not bring
/// that checkpoint back.
fn check_parents_stay_absent(thread: &Index, other: &Index) -> Result<()> {
    for (key, entry) in thread.all_checkpoints().filter(|(_, entry)| entry.history.is_none()) {
        if let Some(parent) = entry.parent_id().map(|id| key.sibling(id))
            && thread.checkpoint(parent).is_none()
            && other.checkpoint(parent).is_some()
        {
            return Err(diverged(format_args!("checkpoint {}", parent.id)));
        }
    }
    Ok(())
}

struct Copier<'c, 's, 't, S: Serializer> {
    source: &'c mut Thread<'s, S>,
    target: &'c mut Thread<'t, S>,
    /// For each node of the source that was copied, its number in the target.
    copies: HashMap<NodeId, NodeId>,
    keeps_times: bool,
}

impl<S: Serializer> Copier<'_, '_, '_, S> {
    /// A value's number in the target. A value that the target has already keeps its number there.
    fn value(&mut self, node: NodeId) -> Result<NodeId> {
        self.target.values.copy(&self.source.values, node, &mut self.copies)
    }

    fn channels(&mut self, entry: &CheckpointEntry) -> Result<Vec<(String, Held)>> {
        let channels = entry.channels.iter();
        channels
            .map(|(channel, held)| Ok((channel.clone(), held.try_map(|node| self.value(node))?)))
            .collect()
    }

    fn writes(&mut self, key: Key<'_>) -> Result<Vec<Write>> {
        let writes = self.source.index.writes(key).into_iter();
        writes.map(|write| Ok(write.with_value(self.value(write.value)?))).collect()
    }

    fn time(&self, key: Key<'_>, of: fn(&Step) -> Option<i64>) -> Option<i64> {
        self.source.index.step(key).filter(|_| self.keeps_times).and_then(of)
    }

    /// Checks a checkpoint that both threads have. Its values and writes are part of the state of every child
    /// that has a `DeltaChannel`.
    fn check_agreement(&mut self, key: Key<'_>) -> Result<()> {
        let (source, target) = (self.source.index, self.target.index);
        let diverged = || diverged(format_args!("checkpoint {}", key.id));
        if let (Some(copied), Some(existing)) = (source.checkpoint(key), target.checkpoint(key)) {
            for (channel, held) in &copied.channels {
                let is_equal = match (held, existing.held(channel)) {
                    (Held::Value(ours), Some(Held::Value(theirs))) => {
                        self.are_equal(*ours, *theirs)?
                    }
                    (ours, theirs) => Some(ours) == theirs,
                };
                if !is_equal {
                    return Err(diverged());
                }
            }
            if copied.channels.len() != existing.channels.len() {
                return Err(diverged());
            }
        }
        // Errors and interrupts are no part of a child's state.
        let [copied, existing] = [source, target].map(|index| {
            let writes = index.writes(key).into_iter().filter(|write| write.position >= 0);
            BTreeMap::from_iter(writes.map(|write| (write.with_value(()), write.value)))
        });
        for (write, theirs) in &existing {
            if !copied.get(write).map_or(Ok(false), |ours| self.are_equal(*ours, *theirs))? {
                return Err(diverged());
            }
        }
        let has_own_child =
            || target.children(key).any(|(child, _)| source.checkpoint(child).is_none());
        if copied.len() > existing.len() && has_own_child() { Err(diverged()) } else { Ok(()) }
    }

    /// Whether a value of the source equals one of the target.
    fn are_equal(&mut self, ours: NodeId, theirs: NodeId) -> Result<bool> {
        let copy = self.value(ours)?;
        self.target.values.equals(theirs, &self.source.values, ours, copy)
    }

    fn copy(&mut self, selection: Selection<'_>) -> Result<()> {
        // The copy has no record of what a salvage lost, so it must not depend on any of that.
        let newest = Key { namespace: "", id: self.source.index.latest("") };
        for key in selection.keys().copied().chain([newest]) {
            self.source.check_checkpoint(key)?;
        }
        let mut pointers = BTreeMap::<_, Vec<_>>::new();
        for (key, entry) in selection.iter().filter_map(|(key, entry)| Some((key, entry.as_ref()?)))
        {
            let seeds = entry.histories().iter().filter_map(|history| history.seed.as_ref());
            let held = entry.channels.iter().map(|(_, held)| held).chain(seeds);
            pointers.entry(key.namespace).or_default().extend(held.filter_map(Held::transcript));
        }
        for (namespace, pointers) in pointers {
            self.copy_transcripts(namespace, &pointers)?;
        }
        // The order of the ids is that of time, so this keeps the conversation in order.
        let mut in_order = Vec::from_iter(selection);
        in_order.sort_by_key(|(key, _)| (key.id, key.namespace));
        for (key, entry) in in_order {
            if let Some(entry) = entry {
                self.copy_checkpoint(key, entry)?;
            }
            let (writes, time) = (self.writes(key)?, self.time(key, |step| step.writes_time));
            self.target.stage_writes(key, &writes, time);
        }
        Ok(())
    }

    fn copy_transcripts(&mut self, namespace: &str, pointers: &[&TranscriptRef]) -> Result<()> {
        let (source, target) = (self.source.index, self.target.index);
        if self.source.has_losses() {
            pointers
                .iter()
                .try_for_each(|it| self.source.transcript_entries(namespace, it).map(drop))?;
        }
        for (id, transcript, head) in source.transcripts(namespace).reached_by(pointers) {
            let (existing, mut entries) = (target.transcripts(namespace).get(id), Vec::new());
            for entry in transcript.entries_through(head) {
                if let Some(theirs) = existing.and_then(|it| it.entries.get(&entry.seq))
                    && (theirs.message_id != entry.message_id
                        || !self.are_equal(entry.value, theirs.value)?)
                {
                    return Err(diverged(format_args!(
                        "entry {} of transcript {id}",
                        entry.seq.saturating_sub(1)
                    )));
                }
                entries.push(entry.with_value(self.value(entry.value)?));
            }
            let addition = Addition { fork: transcript.fork.clone(), entries };
            let time = transcript.time.filter(|_| self.keeps_times);
            self.target.stage(Key { namespace, id }, Entry::Transcript(addition), time);
        }
        Ok(())
    }

    fn copy_checkpoint(&mut self, key: Key<'_>, mut entry: CheckpointEntry) -> Result<()> {
        for history in entry.history.iter_mut().flatten() {
            *history = history.try_map(|node| self.value(node))?;
        }
        entry.channels = self.channels(&entry)?;
        entry.fields = self.value(entry.fields)?;
        entry.metadata = self.value(entry.metadata)?;
        let time = self.time(key, |step| step.checkpoint_time);
        self.target.stage(key, Entry::Checkpoint(entry), time);
        Ok(())
    }
}
