//! The shape of a thread: which checkpoints are live, and where each subgraph ran.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Bound::{Excluded, Unbounded};

use super::steps::{START, Step, Steps};
use crate::langgraph::entries::{Key, is_subgraph_run};

/// The ids of the checkpoints that the newest one descends from, with its own.
///
/// If a checkpoint's parent was deleted, the checkpoint before it stands in for that parent.
pub fn live_ids(steps: &BTreeMap<String, Step>) -> HashSet<&str> {
    let (mut live, mut wanted) = (HashSet::new(), None);
    for (id, step) in steps.iter().rev() {
        if wanted.is_some_and(|wanted| wanted != id) {
            continue;
        }
        live.insert(id.as_str());
        wanted = match step.parent_id() {
            Some(parent) => Some(parent).filter(|it| *it < id.as_str() && steps.contains_key(*it)),
            None if step.checkpoint.is_some() => break,
            None => None,
        };
    }
    live
}

/// The steps of one run of a subgraph.
pub struct SubgraphRun<'a> {
    pub namespace: &'a str,
    /// The node that ran it.
    pub node: &'a str,
    /// The task that ran it. The namespace of a subgraph with `checkpointer=True` does not tell that.
    pub task_id: Option<&'a str>,
    /// With their ids. There is at least one.
    pub steps: Vec<(&'a str, &'a Step)>,
}

/// The runs of all subgraphs, by the namespace and the id of the checkpoint at which each is shown.
pub fn subgraph_runs<'a>(
    steps: &'a Steps<'_>,
) -> HashMap<(&'a str, &'a str), Vec<SubgraphRun<'a>>> {
    let mut runs = Vec::<SubgraphRun<'a>>::new();
    for (namespace, stored) in steps.namespaces.iter().filter(|(name, _)| !name.is_empty()) {
        // The second subgraph that one task runs has `|1` after the namespace of the first.
        let last = namespace.rsplit('|').find(|part| part.parse::<u32>().is_err());
        let last = last.unwrap_or(namespace);
        let (node, task_id) = last.split_once(':').map_or((last, None), |(it, id)| (it, Some(id)));
        for (index, (id, step)) in stored.steps.iter().enumerate() {
            if index == 0 || (!is_subgraph_run(last) && step.value_of(START).is_some()) {
                runs.push(SubgraphRun { namespace, node, task_id, steps: Vec::new() });
            }
            if let Some(run) = runs.last_mut() {
                run.steps.push((id, step));
            }
        }
    }
    runs.sort_by_key(|run| run.steps[0].0);
    let mut placed = HashMap::<_, Vec<_>>::new();
    for run in runs {
        if let Some(Key { namespace, id }) = place_of(steps, &run) {
            placed.entry((namespace, id)).or_default().push(run);
        }
    }
    placed
}

/// The checkpoint that started a run. If that is not stored, it is the next one of the same graph.
fn place_of<'a>(steps: &'a Steps<'_>, run: &SubgraphRun<'a>) -> Option<Key<'a>> {
    let parents = run.steps.iter().find_map(|(_, step)| steps.metadata(step, "parents"));
    let parents = parents.iter().flat_map(|parents| parents.entries());
    let stored = parents.filter_map(|(name, id)| {
        Some((steps.namespaces.get_key_value(name.as_str()?)?, id.as_str()?))
    });
    let around = stored.filter(|((name, _), _)| *name != run.namespace);
    let ((namespace, outer), id) = match around.max_by_key(|((name, _), _)| name.len()) {
        Some(nearest) => nearest,
        None => (steps.namespaces.get_key_value("")?, ""),
    };
    let later = || outer.steps.range::<str, _>((Excluded(run.steps[0].0), Unbounded)).next();
    let (id, _) = outer.steps.get_key_value(id).or_else(later).or(outer.steps.last_key_value())?;
    Some(Key { namespace, id })
}
