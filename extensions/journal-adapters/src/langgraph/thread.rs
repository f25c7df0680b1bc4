//! One thread: what is cached of it, and what a call does with that.

use std::collections::{BTreeMap, BTreeSet};

use journal_core::{Event, IntoEvent, JsonBuf, Offset, Record, now_micros};
use journal_fs::{Journal, Reader, Summary};

use super::entries::{
    ChannelHistory, CheckpointEntry, Entry, Key, NodeId, TranscriptEntry, TranscriptRef, Write,
    WritesEntry, is_subgraph_run,
};
use super::index::Index;
use super::listing::{self, Shown};
use super::records::{self, KeyedEntry, StagedEntry};
use super::serializer::{CheckpointFacts, MetadataFacts, Serializer};
use super::values::{Access, StoredValues, Values};
use crate::error::{Error, Result};
use crate::salvage::Losses;
use crate::sessions::State;

/// For a node's place in the indexes, and for the fingerprint that a serializer may keep of it.
const BYTES_PER_NODE: usize = 160;
/// For what an entry takes in the index, beyond the bytes of its record.
const BYTES_PER_ENTRY: usize = 600;

/// A call on a larger thread would hold an event loop for more than a few milliseconds.
const MAX_QUICK_BYTES: usize = 4 << 20;

/// What a thread's records hold. It is cached between calls.
pub struct ThreadState<S: Serializer> {
    index: Index,
    values: StoredValues,
    losses: Losses,
    memo: S::Memo,
    record_bytes: usize,
    has_blobs: bool,
    /// The time of the last record that has one.
    pub last_activity: Option<i64>,
    title: Option<String>,
    metadata_json: MetadataJson,
}

/// The number of the metadata that was last put into a summary, and its JSON if it has any.
type MetadataJson = Option<(NodeId, Option<JsonBuf>)>;

impl<S: Serializer> Default for ThreadState<S> {
    fn default() -> Self {
        Self {
            index: Index::default(),
            values: StoredValues::default(),
            losses: Losses::default(),
            memo: S::Memo::default(),
            record_bytes: 0,
            has_blobs: false,
            last_activity: None,
            title: None,
            metadata_json: None,
        }
    }
}

impl<S: Serializer> State for ThreadState<S> {
    type Host = S;

    fn apply(&mut self, records: Vec<Record>, reader: &Reader, serializer: &S) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        self.losses.add_from(&records);
        let access = Access::new(reader, serializer);
        with_cipher(serializer, || {
            records.into_iter().try_for_each(|record| self.add(&record, access))
        })
    }

    fn drop_staged(&mut self) -> bool {
        // The memo may have the numbers of staged values, which other values will now get.
        (self.memo, self.metadata_json) = (S::Memo::default(), None);
        self.values.drop_staged();
        true
    }

    fn is_quick(&self) -> bool {
        !self.has_blobs && self.record_bytes <= MAX_QUICK_BYTES
    }

    fn extra_bytes(&self) -> usize {
        S::memo_bytes(&self.memo)
            + BYTES_PER_NODE * self.values.count()
            + BYTES_PER_ENTRY * self.index.count
    }
}

impl<S: Serializer> ThreadState<S> {
    fn add(&mut self, record: &Record, access: Access<'_>) -> Result<()> {
        if self.losses.is_altered(record.offset()) {
            return Ok(());
        }
        let time = record.ts();
        self.last_activity = time.or(self.last_activity);
        self.record_bytes += record.line().len();
        let Some(contents) = records::read(record, access)? else {
            self.has_blobs |= record.event_type().is_some_and(|it| it == "blob_stored");
            self.title = self.title.take().or_else(|| listing::title_in(record.json()));
            return self.values.add_event(record, records::text_node(record), access);
        };
        if let Some(entry) = contents.entry {
            self.index.add(entry, record.offset(), time);
        }
        contents
            .nodes
            .into_iter()
            .try_for_each(|node| self.values.add_node(node.id, node.json, access))
    }

    /// The thread, for one call.
    pub fn open<'a>(&'a mut self, reader: &'a Reader, serializer: &'a S) -> Thread<'a, S> {
        Thread {
            index: &self.index,
            values: Values::new(&mut self.values, Access::new(reader, serializer)),
            serializer,
            losses: &self.losses,
            memo: &mut self.memo,
            staged: Vec::new(),
            last_activity: self.last_activity,
            title: self.title.as_deref(),
            metadata_json: &mut self.metadata_json,
        }
    }

    /// Lets the serializer's memo shrink. The caller must be attached to the host.
    pub fn trim(&mut self) {
        S::trim(&mut self.memo, self.record_bytes);
    }
}

/// Runs `work`, attached to the host if it will call the cipher for each record.
fn with_cipher<S: Serializer, T>(serializer: &S, work: impl FnOnce() -> T) -> T {
    if serializer.seals() { S::attached(work) } else { work() }
}

/// A thread during one call. What is staged in it can be read once it has been committed and read back.
pub struct Thread<'a, S: Serializer> {
    pub index: &'a Index,
    pub values: Values<'a>,
    pub serializer: &'a S,
    losses: &'a Losses,
    memo: &'a mut S::Memo,
    staged: Vec<StagedEntry>,
    last_activity: Option<i64>,
    title: Option<&'a str>,
    metadata_json: &'a mut MetadataJson,
}

/// What one call stores.
pub struct Batch {
    /// Each blob's content and media type.
    blobs: Vec<(Vec<u8>, &'static str)>,
    events: Vec<Event>,
}

impl Batch {
    /// Puts the blobs, and then appends all else as one durable batch.
    pub fn append_to(self, journal: &Journal) -> Result<()> {
        for (content, media) in self.blobs {
            journal.put_blob(&content[..], Some(media))?;
        }
        journal.append_many(self.events)?;
        Ok(())
    }
}

/// A channel's history, as it was found among a checkpoint's ancestors.
pub struct FoundHistory {
    pub history: ChannelHistory,
    /// The id of the first checkpoint without the seed, if the one that has the seed is still stored.
    pub after_seed: Option<String>,
}

impl<'a, S: Serializer> Thread<'a, S> {
    pub fn store(&mut self, object: &S::Object) -> Result<NodeId> {
        self.serializer.store(object, &mut self.values, self.memo)
    }

    pub fn load(&mut self, node: NodeId) -> Result<S::Object> {
        self.serializer.load(node, &self.values, self.memo)
    }

    pub fn checkpoint_facts(&mut self, entry: &CheckpointEntry) -> Result<CheckpointFacts> {
        S::attached(|| self.serializer.checkpoint_facts(&self.load(entry.fields)?))
    }

    pub fn metadata_facts(&mut self, entry: &CheckpointEntry) -> Result<MetadataFacts> {
        S::attached(|| self.serializer.metadata_facts(&self.load(entry.metadata)?))
    }

    /// Stages an entry, with a `time` that defaults to now. The values that it names must have been stored.
    pub fn stage(&mut self, key: Key<'_>, entry: Entry, time: Option<i64>) {
        let keyed =
            KeyedEntry { namespace: key.namespace.to_owned(), id: key.id.to_owned(), entry };
        let messages = self.values.take_message_events();
        self.staged.push(StagedEntry { keyed, messages, time: time.unwrap_or_else(now_micros) });
    }

    pub fn stage_writes(&mut self, key: Key<'_>, writes: &[Write], time: Option<i64>) {
        for entry in WritesEntry::by_task(writes) {
            self.stage(key, Entry::Writes(entry), time);
        }
    }

    /// The summary that the thread has once what is staged is stored, if it then has a checkpoint.
    /// `staged_metadata` is that of the checkpoint that is staged, if one is. The caller must be attached.
    pub fn summary(&mut self, staged_metadata: Option<&S::Object>) -> Result<Option<Summary>> {
        let (index, serializer) = (self.index, self.serializer);
        let stored_id = index.latest("");
        let staged = self.staged.iter().find_map(|StagedEntry { keyed, .. }| match &keyed.entry {
            Entry::Checkpoint(entry) if keyed.namespace.is_empty() && *keyed.id >= *stored_id => {
                Some(entry)
            }
            _ => None,
        });
        let Some(newest) = staged.or(index.checkpoint(Key { namespace: "", id: stored_id })) else {
            return Ok(None);
        };
        let (node, step) = (newest.metadata, newest.step);
        if !serializer.seals()
            && self.metadata_json.as_ref().is_none_or(|(known, _)| *known != node)
        {
            let json = match staged_metadata.filter(|_| staged.is_some()) {
                Some(metadata) => serializer.json_of(metadata),
                None => serializer.json_of(&self.load(node)?),
            };
            *self.metadata_json =
                Some((node, json.filter(|json| json.text().len() <= listing::MAX_METADATA_BYTES)));
        }
        let mut events =
            self.staged.iter().filter(|_| self.title.is_none()).flat_map(|entry| &entry.messages);
        let new_title =
            events.find_map(|it| listing::title_in(it.event.clone().into_event().ok()?.json()));
        let shown = Shown {
            time: self.staged.last().map(|entry| entry.time).or(self.last_activity).unwrap_or(0),
            title: self.title.or(new_title.as_deref()),
            metadata: self.metadata_json.as_ref().and_then(|(_, json)| json.as_ref()),
            step,
        };
        Ok(Some(shown.into_summary()))
    }

    /// The records and blobs of all that is staged.
    pub fn into_batch(self) -> Result<Batch> {
        let (access, staged) = (self.values.access(), self.values.into_staged());
        let events =
            with_cipher(self.serializer, || records::events(staged.nodes, self.staged, access))?;
        Ok(Batch { blobs: staged.blobs, events })
    }

    /// For each channel: its value at the nearest ancestor of a checkpoint that has one, and the writes since.
    pub fn histories(&mut self, key: Key<'_>, channels: &[&str]) -> Result<Vec<FoundHistory>> {
        let empty = |channel: &&str| FoundHistory {
            history: ChannelHistory {
                channel: (*channel).to_owned(),
                seed: None,
                writes: Vec::new(),
            },
            after_seed: None,
        };
        // The walk goes back in time, so each list of writes has the newest first until the walk ends.
        let mut found: Vec<_> = channels.iter().map(empty).collect();
        let mut unseeded: BTreeMap<_, _> = channels.iter().copied().zip(&mut found).collect();
        let (index, mut passed) = (self.index, BTreeSet::from([key.id]));
        let mut next = index.checkpoint(key).map(|entry| (key, entry));
        while let Some((key, entry)) = next {
            for carried in entry.histories() {
                if let Some(FoundHistory { history, .. }) = unseeded.remove(&*carried.channel) {
                    history.writes.extend(carried.writes.iter().rev().cloned());
                    history.seed = carried.seed.clone();
                }
            }
            let Some(parent) =
                entry.parent_id().filter(|id| !unseeded.is_empty() && passed.insert(id))
            else {
                break;
            };
            self.check_parent(key, entry)?;
            next = index.checkpoint(key.sibling(parent)).map(|entry| (key.sibling(parent), entry));
            let Some((parent_key, parent)) = next else { break };
            for write in index.writes(parent_key).into_iter().rev() {
                if let Some(found) = unseeded.get_mut(&*write.channel) {
                    found.history.writes.push((write.task_id.clone(), write.value));
                }
            }
            for (channel, held) in &parent.channels {
                if let Some(found) = unseeded.remove(&**channel) {
                    (found.history.seed, found.after_seed) =
                        (Some(held.clone()), Some(key.id.to_owned()));
                }
            }
        }
        found.iter_mut().for_each(|found| found.history.writes.reverse());
        Ok(found)
    }

    /// A transcript's entries up to the pointer's head. It fails if some are not stored.
    pub fn transcript_entries(
        &self,
        namespace: &str,
        pointer: &TranscriptRef,
    ) -> Result<Vec<&'a TranscriptEntry>> {
        let entries = self.index.transcripts(namespace).entries_of(pointer);
        if usize::try_from(pointer.head) == Ok(entries.len()) {
            return Ok(entries);
        }
        self.check_losses(Offset::ZERO, None, None)?;
        let TranscriptRef { id, head } = pointer;
        Err(Error::RuleBroken(format!("transcript {id} has {} entries, not {head}", entries.len())))
    }

    // A salvage does not say what the records were that it lost. So the following checks fail if any record
    // was lost where one that they need could have been.

    pub fn has_losses(&self) -> bool {
        !self.losses.is_empty()
    }

    /// Checks that a checkpoint has all its writes and, if it has no child, that no child was lost.
    ///
    /// An empty id stands for the newest checkpoint of a namespace that has none.
    pub fn check_checkpoint(&mut self, key: Key<'_>) -> Result<()> {
        if !self.has_losses() || (key.id.is_empty() && is_subgraph_run(key.namespace)) {
            return Ok(());
        }
        let child = self.index.children(key).next().map(|(child, _)| child);
        self.check_until(key, child)
    }

    /// Checks that the parent of a checkpoint is there, with the writes that led from it.
    pub fn check_parent(&mut self, key: Key<'_>, entry: &CheckpointEntry) -> Result<()> {
        match entry.parent_id().filter(|_| self.has_losses()).map(|id| key.sibling(id)) {
            Some(parent) if entry.history.is_none() || self.index.checkpoint(parent).is_some() => {
                self.check_until(parent, Some(key))
            }
            _ => Ok(()),
        }
    }

    fn check_until(&mut self, key: Key<'_>, child: Option<Key<'_>>) -> Result<()> {
        let index = self.index;
        let offset_of = |key: Key<'_>| index.step(key).map_or(Offset::ZERO, |step| step.offset);
        let facts = index.checkpoint(key).map(|entry| self.checkpoint_facts(entry)).transpose()?;
        self.check_losses(offset_of(key), facts.and_then(|facts| facts.time), child.map(offset_of))
    }

    fn check_losses(&self, offset: Offset, time: Option<i64>, until: Option<Offset>) -> Result<()> {
        if !self.losses.may_belong_to(offset, time, until) {
            return Ok(());
        }
        let session = self.values.access().reader.id().clone();
        Err(Error::ThreadSalvaged { session, intact_through: self.losses.intact_through() })
    }
}
