//! The transcripts of `TranscriptChannel`, by the rules that LangGraph states on `_TranscriptWrite`.

use std::collections::{BTreeMap, BTreeSet};

use super::entries::{Addition, CheckpointEntry, Held, TranscriptEntry, TranscriptRef};
use crate::error::{Error, Result};

/// What a checkpoint's channel does to a transcript. The fields are those of LangGraph's `_TranscriptWrite`.
#[derive(Debug)]
pub struct TranscriptWrite<V> {
    /// The transcript's id.
    pub id: String,
    /// The transcript's head in the parent checkpoint.
    pub base: i64,
    /// Its head in this checkpoint.
    pub head: i64,
    /// The entries after `base`, up to `head`.
    pub entries: Vec<TranscriptEntry<V>>,
    /// The transcript that this one is forked from.
    pub parent: Option<String>,
    /// How many entries this transcript shares with `parent`.
    pub fork_seq: Option<i64>,
}

impl<V> TranscriptWrite<V> {
    pub(super) fn pointer(&self) -> TranscriptRef {
        TranscriptRef { id: self.id.clone(), head: self.head }
    }

    pub(super) fn fork(&self) -> Option<TranscriptRef> {
        Some(TranscriptRef { id: self.parent.clone()?, head: self.fork_seq? })
    }
}

/// A checkpoint's writes to transcripts, each with its channel.
pub(super) type ChannelWrites<'a, V> = [(&'a str, &'a TranscriptWrite<V>)];

pub(super) struct Transcript {
    /// The entries that it shares with its parent.
    pub fork: Option<TranscriptRef>,
    /// Its own entries, by `seq`.
    pub entries: BTreeMap<i64, TranscriptEntry>,
    /// When it was last added to.
    pub time: Option<i64>,
    /// How many transcripts were stored before it.
    age_rank: usize,
}

impl Transcript {
    pub fn last_seq(&self) -> i64 {
        self.fork.as_ref().map_or(0, |fork| fork.head).saturating_add(self.entries.len() as i64)
    }

    /// Its own entries, up to `head`.
    pub fn entries_through(&self, head: i64) -> impl Iterator<Item = &TranscriptEntry> {
        self.entries.range(..=head).map(|(_, entry)| entry)
    }
}

/// The transcripts of one namespace of a thread, by id.
#[derive(Default)]
pub(super) struct Transcripts(BTreeMap<String, Transcript>);

impl Transcripts {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn add(&mut self, id: String, addition: Addition, time: Option<i64>) {
        let new = Transcript { fork: None, entries: BTreeMap::new(), time, age_rank: self.0.len() };
        let transcript = self.0.entry(id).or_insert(new);
        (transcript.fork, transcript.time) = (addition.fork, time);
        transcript.entries.extend(addition.entries.into_iter().map(|entry| (entry.seq, entry)));
    }

    pub fn get(&self, id: &str) -> Option<&Transcript> {
        self.0.get(id)
    }

    /// The transcript and its ancestors, each with its id and the last `seq` that `pointer` has of it.
    fn lineage(&self, pointer: &TranscriptRef) -> impl Iterator<Item = (&str, &Transcript, i64)> {
        let find =
            |id: &str, head| self.0.get_key_value(id).map(|(id, it)| (id.as_str(), it, head));
        let parent = move |&(_, transcript, head): &(&str, &Transcript, i64)| {
            transcript.fork.as_ref().and_then(|fork| find(&fork.id, head.min(fork.head)))
        };
        // Only damage could make a transcript its own ancestor, and then the walk must still end.
        let mut passed = BTreeSet::new();
        std::iter::successors(find(&pointer.id, pointer.head), parent)
            .take_while(move |(id, ..)| passed.insert(*id))
    }

    /// The stored entries up to the pointer's head, in order. There are too few if some are not stored.
    pub fn entries_of(&self, pointer: &TranscriptRef) -> Vec<&TranscriptEntry> {
        let mut entries: Vec<_> =
            self.lineage(pointer).flat_map(|(_, it, head)| it.entries_through(head)).collect();
        entries.sort_by_key(|entry| entry.seq);
        entries
    }

    /// The transcripts that these pointers need, oldest first, each with the last `seq` that is needed.
    pub fn reached_by(&self, pointers: &[&TranscriptRef]) -> Vec<(&str, &Transcript, i64)> {
        let mut reached = BTreeMap::new();
        for pointer in pointers {
            for (id, transcript, head) in self.lineage(pointer) {
                if reached.get(&transcript.age_rank).is_some_and(|&(_, _, known)| known >= head) {
                    break;
                }
                reached.insert(transcript.age_rank, (id, transcript, head));
            }
        }
        reached.into_values().collect()
    }

    /// Checks the writes of a checkpoint that is put again, and is `stored` already.
    pub fn check_replay<V>(
        &self,
        writes: &ChannelWrites<'_, V>,
        stored: &CheckpointEntry,
    ) -> Result<()> {
        check_message_ids(writes)?;
        for (channel, write) in writes {
            if stored.held(channel).and_then(Held::transcript) != Some(&write.pointer()) {
                return Err(Error::RuleBroken(format!(
                    "a checkpoint that is put again has another pointer in {channel}"
                )));
            }
            for TranscriptEntry { seq, message_id, .. } in &write.entries {
                let held = self.get(&write.id).and_then(|transcript| transcript.entries.get(seq));
                if held.is_none_or(|held| held.message_id != *message_id) {
                    return Err(Error::TranscriptConflict(format!(
                        "a checkpoint that is put again has another entry {seq} in transcript {}",
                        write.id
                    )));
                }
            }
        }
        Ok(())
    }

    /// Checks the writes of a new checkpoint. `changed` has the channels that have a new version.
    pub fn check_new<V>(
        &self,
        writes: &ChannelWrites<'_, V>,
        changed: &[String],
        parent: Option<&CheckpointEntry>,
    ) -> Result<()> {
        check_message_ids(writes)?;
        let pointers = writes.iter().filter_map(|(channel, _)| parent?.held(channel)?.transcript());
        let parent_heads = pointers.map(|pointer| (pointer.id.as_str(), pointer.head)).collect();
        let mut written = BTreeSet::new();
        for (channel, write) in writes {
            let TranscriptWrite { id, base, .. } = write;
            let fault = match written.insert(id) {
                true => self.fault(write, changed.iter().any(|it| it == channel), &parent_heads),
                false => Some("is written twice in one checkpoint".to_owned()),
            };
            if let Some(fault) = fault {
                return Err(Error::RuleBroken(format!("transcript {id} {fault}")));
            }
            if self.get(id).is_some_and(|it| {
                write.entries.iter().any(|entry| it.entries.contains_key(&entry.seq))
            }) {
                return Err(Error::TranscriptConflict(format!(
                    "transcript {id} already goes on after {base}"
                )));
            }
        }
        Ok(())
    }

    /// The rule that `write` breaks, if any.
    fn fault<V>(
        &self,
        write: &TranscriptWrite<V>,
        is_changed: bool,
        parent_heads: &BTreeMap<&str, i64>,
    ) -> Option<String> {
        let (stored, fork, base, head) =
            (self.get(&write.id), write.fork(), write.base, write.head);
        if write.parent.is_some() != write.fork_seq.is_some() {
            return Some("needs both of parent_transcript_id and fork_seq, or neither".to_owned());
        }
        if fork.is_some() && stored.is_some_and(|stored| stored.fork != fork) {
            return Some("was forked from somewhere else".to_owned());
        }
        if !is_changed {
            let is_stored = stored.is_some_and(|stored| (0..=stored.last_seq()).contains(&head));
            let is_carried = write.entries.is_empty() && base == head && is_stored;
            return (!is_carried).then(|| {
                "can only be carried forward by a channel that has no new version".to_owned()
            });
        }
        if stored.is_some() && parent_heads.get(&*write.id) != Some(&base) {
            return Some(format!("does not end at {base} in the parent checkpoint"));
        }
        if let (None, Some(fork)) = (stored, &fork) {
            let reach = self
                .get(&fork.id)
                .zip(parent_heads.get(&*fork.id))
                .map(|(it, head)| it.last_seq().min(*head));
            if !(0..=reach.unwrap_or(-1)).contains(&fork.head) {
                return Some(format!(
                    "is forked at {}, which the parent checkpoint does not reach",
                    fork.head
                ));
            }
        }
        if stored.is_none() && base != write.fork_seq.unwrap_or(0) {
            return Some("is new, so its base must be its fork_seq, or 0".to_owned());
        }
        let first = base.saturating_add(1);
        let is_complete =
            head >= base && write.entries.iter().map(|entry| entry.seq).eq(first..=head);
        (!is_complete).then(|| format!("needs the entries {first} to {head}, in order"))
    }
}

fn check_message_ids<V>(writes: &ChannelWrites<'_, V>) -> Result<()> {
    for (_, write) in writes {
        if let Some(entry) = write.entries.iter().find(|entry| entry.message_id.is_empty()) {
            return Err(Error::RuleBroken(format!(
                "entry {} of transcript {} has no message_id",
                entry.seq, write.id
            )));
        }
    }
    Ok(())
}
