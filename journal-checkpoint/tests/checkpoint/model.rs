//! What rewinds mean, in the plainest way: in memory, forward, and with a copy of the state per record.

use std::collections::HashMap;

use journal_checkpoint::{Fold, Record};

fn is_permanent(record: &Record) -> bool {
    ["reserve", "settle", "release"].contains(&&*record.event_type().unwrap_or_default())
}

/// The events that are live at the end of `records`, on all branches. No rewind is among them.
pub fn live(records: &[Record]) -> Vec<Record> {
    let mut branches: HashMap<String, Vec<&Record>> = HashMap::new();
    let mut after: Vec<Vec<&Record>> = vec![Vec::new()];
    for record in records {
        let path = branches.entry(record.branch().into_owned()).or_default();
        let is_rewind = record.event_type().is_some_and(|it| it == "rewind");
        let field = |name| record.payload()?.get(name).filter(|_| is_rewind);
        if let Some(to) = field("to") {
            *path = after[to.as_u64().unwrap() as usize].clone();
        } else if let Some(turn) = field("dropped_turn") {
            while path.pop_if(|last| last.turn_id() == Some(turn)).is_some() {}
        } else if !is_permanent(record) && !record.is_pointer() {
            path.push(record);
        }
        after.push(path.clone());
    }
    let is_live = |it: &&Record| is_permanent(it) || branches[&*it.branch()].contains(it);
    records.iter().filter(is_live).cloned().collect()
}

/// The state of `fold` at the end of `records`.
pub fn fold<F: Fold>(fold: &F, records: &[Record]) -> F::State {
    let mut state = fold.init();
    let mut given = if fold.sees_undone() { records.to_vec() } else { live(records) };
    if fold.sees_stopped_turns() {
        given.extend(records.iter().filter(|it| it.line().contains("stopped_turns")).cloned());
        given.sort_by_key(Record::offset);
    }
    for record in given {
        if record.branch() == fold.branch() && !record.is_pointer() && fold.accepts(&record) {
            fold.apply(&mut state, &record);
        }
    }
    state
}
