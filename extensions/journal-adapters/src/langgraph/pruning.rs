//! Which checkpoints a deletion takes, and what the others must carry so that no state changes.

use std::collections::{BTreeMap, BTreeSet};

use super::copying::Selection;
use super::entries::{Key, is_subgraph_run};
use super::index::Index;
use super::serializer::Serializer;
use super::thread::{FoundHistory, Thread};
use crate::error::Result;

/// What to delete from a thread.
#[derive(Clone, Copy)]
pub enum Deletion<'a> {
    /// All but what the thread goes on from.
    AllButLatest,
    /// The checkpoints whose metadata has one of these as its `run_id`.
    Runs(&'a BTreeSet<String>),
}

impl Deletion<'_> {
    /// The keys whose checkpoints and writes go.
    pub fn choose<'a, S: Serializer>(
        self,
        thread: &mut Thread<'a, S>,
    ) -> Result<BTreeSet<Key<'a>>> {
        S::attached(|| match self {
            Self::AllButLatest => all_but_latest(thread),
            Self::Runs(run_ids) => of_runs(thread, run_ids),
        })
    }
}

fn all_but_latest<'a, S: Serializer>(thread: &mut Thread<'a, S>) -> Result<BTreeSet<Key<'a>>> {
    let (index, starters) = (thread.index, Starters::of(thread)?);
    let is_old = |key: Key<'_>| key.id < index.latest(key.namespace);
    let mut dropped: BTreeSet<_> = index.keys().filter(|key| is_old(*key)).collect();
    // A replay of the newest checkpoint starts a subgraph with `checkpointer=True` from the state that it had
    // then. If the subgraph is waiting at an interrupt, that is not its newest.
    for namespace in starters.0.keys().filter(|namespace| !is_subgraph_run(namespace)) {
        if let Some((key, _)) =
            index.checkpoints(namespace).rfind(|(key, _)| key.id < index.latest(""))
        {
            dropped.remove(&key);
        }
    }
    // An earlier deletion may have taken a run's starter and left the run.
    let is_gone =
        |key: Key<'_>| contains(&dropped, key) || (is_old(key) && index.step(key).is_none());
    dropped.extend(starters.runs_started_by(index, is_gone));
    Ok(dropped)
}

fn of_runs<'a, S: Serializer>(
    thread: &mut Thread<'a, S>,
    run_ids: &BTreeSet<String>,
) -> Result<BTreeSet<Key<'a>>> {
    let (index, mut dropped) = (thread.index, BTreeSet::new());
    for (key, entry) in index.all_checkpoints() {
        if thread.metadata_facts(entry)?.run_id.is_some_and(|id| run_ids.contains(&id)) {
            dropped.insert(key);
        }
    }
    if !dropped.is_empty() {
        dropped.extend(Starters::of(thread)?.runs_started_by(index, |key| contains(&dropped, key)));
    }
    Ok(dropped)
}

fn contains<'a>(keys: &BTreeSet<Key<'a>>, key: Key<'a>) -> bool {
    keys.contains(&key)
}

/// For each subgraph's namespace, the namespace and the id of the checkpoint that last started it.
struct Starters<'a>(BTreeMap<&'a str, (String, String)>);

impl<'a> Starters<'a> {
    fn of<S: Serializer>(thread: &mut Thread<'a, S>) -> Result<Self> {
        let (index, mut starters) = (thread.index, BTreeMap::new());
        for namespace in index.namespaces().filter(|namespace| !namespace.is_empty()) {
            let Some((_, newest)) = index.checkpoints(namespace).next_back() else { continue };
            let is_around = |outer: &str| {
                outer.is_empty()
                    || namespace.strip_prefix(outer).is_some_and(|rest| rest.starts_with('|'))
            };
            let around = thread
                .metadata_facts(newest)?
                .parents
                .into_iter()
                .filter(|(outer, _)| is_around(outer));
            starters.extend(
                around.max_by_key(|(outer, _)| outer.len()).map(|nearest| (namespace, nearest)),
            );
        }
        Ok(Self(starters))
    }

    /// The keys in each subgraph's run whose starter is gone, at any depth.
    fn runs_started_by(&self, index: &'a Index, is_gone: impl Fn(Key<'_>) -> bool) -> Vec<Key<'a>> {
        let mut runs = BTreeSet::new();
        // A namespace starts with the one around it, and so sorts after that one.
        for (&run, (namespace, id)) in
            self.0.iter().filter(|(namespace, _)| is_subgraph_run(namespace))
        {
            if is_gone(Key { namespace, id }) || runs.contains(namespace.as_str()) {
                runs.insert(run);
            }
        }
        index.keys().filter(|key| runs.contains(key.namespace)).collect()
    }
}

/// All but the `dropped` checkpoints, as they are to be stored.
///
/// A checkpoint that loses its parent takes along the history of each channel that it has no value for,
/// since a `DeltaChannel` is rebuilt from that. Nothing stored says for certain which channels those are, so
/// a history is left out only where the channel is shown to be of another kind.
pub fn survivors<'a, S: Serializer>(
    thread: &mut Thread<'a, S>,
    dropped: &BTreeSet<Key<'a>>,
) -> Result<Selection<'a>> {
    let index = thread.index;
    let channels = state_channels(index);
    let kept = index.keys().filter(|key| !dropped.contains(key));
    let mut selection: Selection<'a> =
        kept.map(|key| (key, index.checkpoint(key).cloned())).collect();
    for (&key, entry) in
        selection.iter_mut().filter_map(|(key, entry)| Some((key, entry.as_mut()?)))
    {
        if !entry.parent_id().is_some_and(|parent| contains(dropped, key.sibling(parent))) {
            thread.check_parent(key, entry)?;
            continue;
        }
        let channels = channels.get(key.namespace).into_iter().flatten().copied();
        let lacking: Vec<_> = channels.filter(|channel| entry.held(channel).is_none()).collect();
        let mut needed = Vec::new();
        for found in thread.histories(key, &lacking)? {
            if is_needed(thread, key, &found)? {
                needed.push(found.history);
            }
        }
        entry.history = Some(needed);
    }
    Ok(selection)
}

/// For each namespace, the channels of its state that have a value or a write anywhere.
fn state_channels(index: &Index) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut found = BTreeMap::<_, BTreeSet<_>>::new();
    for (key, entry) in index.all_checkpoints() {
        let held = entry.channels.iter().map(|(channel, _)| channel);
        let carried = entry.histories().iter().map(|history| &history.channel);
        let written = index.writes(key).into_iter().map(|write| &write.channel);
        let channels = held.chain(carried).chain(written).map(String::as_str);
        found
            .entry(key.namespace)
            .or_default()
            .extend(channels.filter(|it| !is_langgraphs_own(it)));
    }
    found
}

/// Whether a channel carries a graph's input, edges or interrupts. No such channel is a `DeltaChannel`.
fn is_langgraphs_own(channel: &str) -> bool {
    let is_word =
        |text: &str| !text.is_empty() && text.chars().all(|it| it.is_alphanumeric() || it == '_');
    let reserved = channel
        .strip_prefix("__pregel_")
        .or_else(|| channel.strip_prefix("__")?.strip_suffix("__"));
    let edge = channel.strip_prefix("branch:to:").or_else(|| channel.strip_prefix("join:"));
    reserved.is_some_and(is_word) || edge.is_some_and(|node| !node.is_empty())
}

/// Whether the state at `key` may be rebuilt from a history. It is not if the channel was emptied after its
/// seed, as an `EphemeralValue` is.
fn is_needed<S: Serializer>(
    thread: &mut Thread<'_, S>,
    key: Key<'_>,
    found: &FoundHistory,
) -> Result<bool> {
    let FoundHistory { history, after_seed } = found;
    if !history.writes.is_empty() || history.seed.is_none() {
        return Ok(!history.writes.is_empty());
    }
    let (index, channel) = (thread.index, &history.channel);
    let without = after_seed.as_deref().and_then(|id| index.checkpoint(key.sibling(id)));
    let seeded = without.and_then(|entry| index.checkpoint(key.sibling(entry.parent_id()?)));
    let (Some(without), Some(seeded)) = (without, seeded) else { return Ok(true) };
    let before = thread.checkpoint_facts(seeded)?.versions.remove(channel);
    let after = thread.checkpoint_facts(without)?.versions.remove(channel);
    if after.is_none() || after == before {
        return Ok(after.is_some());
    }
    // A run's step names every `DeltaChannel` that it has no value for. An `update_state` may not.
    let metadata = thread.metadata_facts(without)?;
    Ok(metadata.source.as_deref() != Some("loop") || metadata.counted_channels.contains(channel))
}
