//! What a person is told of one session's transfer.

use journal_core::{Digest, Offset};
use journal_remote::{Pulled, Pushed};

use crate::output::count;

pub fn pushed(outcome: &Pushed) -> String {
    let Pushed { pushed, snapshots, blobs, last_offset, hash, pending, erased, .. } = *outcome;
    let mut line = summary("pushed", [pushed, snapshots, blobs], last_offset, hash);
    if let Some(name) = &outcome.stored_as {
        line += &format!(", as {name}");
    }
    if outcome.replaced {
        line += "; deleted the old version there";
    }
    if erased > 0 {
        line += &format!("; deleted {} there", count(erased, "erased blob"));
    }
    line += &subagents("pushed", outcome.subagents.len(), outcome.subagent_records);
    if pending > 0 {
        line += &format!("; {} not yet durable", count(pending, "record"));
    }
    line
}

pub fn pulled(outcome: &Pulled) -> String {
    let Pulled { pulled, snapshots, blobs, last_offset, hash, remote_offset, .. } = *outcome;
    let mut line = summary("pulled", [pulled, snapshots, blobs], last_offset, hash);
    if let Some(name) = &outcome.stored_as {
        line += &format!(", as {name}");
    }
    if outcome.replaced {
        line += "; deleted the old version here";
    }
    line += &subagents("pulled", outcome.subagents.len(), outcome.subagent_records);
    for copy in &outcome.copies {
        line += &format!("; pulled another machine's copy of the transcript, as {copy}");
    }
    if remote_offset < last_offset {
        line += &format!("; the remote is behind, at offset {remote_offset}");
    }
    line
}

/// A transfer's outcome for a person, with the head as `journal verify --head` takes it. `counts`
/// are those of the records, the snapshots and the blobs.
fn summary(verb: &str, counts: [u64; 3], at: Offset, hash: Option<Digest>) -> String {
    let head = hash.map_or(format!("offset {at}"), |hash| format!("{at}:{hash}"));
    let counts = counts.into_iter().zip(["record", "snapshot", "blob"]);
    let things: Vec<_> = counts.filter(|(n, _)| *n > 0).map(|(n, noun)| count(n, noun)).collect();
    let moved = match &things[..] {
        [] => "up to date".to_owned(),
        [only] => format!("{verb} {only}"),
        [others @ .., last] => format!("{verb} {} and {last}", others.join(", ")),
    };
    format!("{moved}, at {head}")
}

fn subagents(verb: &str, subagents: usize, records: u64) -> String {
    let named = count(subagents as u64, "subagent");
    match (subagents, records) {
        (0, _) => String::new(),
        (_, 0) => format!("; {named} up to date"),
        _ => format!("; {verb} {} of {named}", count(records, "record")),
    }
}
