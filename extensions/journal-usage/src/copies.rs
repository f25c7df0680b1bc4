//! Leaving one entry for each response, where several sessions have it.

use std::collections::{HashMap, HashSet};

use journal_core::{SessionId, Tokens};

use crate::read::SessionUsage;

/// Removes the copies of each response, or sets their tokens to zero. Which one stays does not depend
/// on the order of `sessions`, which is changed.
pub(crate) fn count_once(sessions: &mut [SessionUsage]) {
    // The older comes first. An import's `created_at` says nothing of its age, so that is used only
    // between forks. A resumed session begins as its original does, and goes on for longer.
    sessions.sort_by_cached_key(|session| {
        let forked_at = session.created.filter(|_| session.copied_through.get() > 0);
        let times = || session.entries.iter().filter_map(|entry| entry.ts);
        (forked_at, times().min(), times().max(), session.id.clone())
    });
    drop_redacted_copies(sessions);
    drop_exact_copies(sessions);
    merge_by_id(sessions);
}

/// A redaction may change any field but the offset and the time, so those are compared with the
/// source's.
fn drop_redacted_copies(sessions: &mut [SessionUsage]) {
    let sources: HashSet<&SessionId> =
        sessions.iter().filter_map(|session| session.redacted_from.as_ref()).collect();
    let places: HashMap<SessionId, HashSet<_>> = sessions
        .iter()
        .filter(|session| sources.contains(&session.id))
        .map(|it| {
            (it.id.clone(), it.entries.iter().map(|entry| (entry.offset, entry.ts)).collect())
        })
        .collect();
    for session in sessions {
        let Some(source) = session.redacted_from.as_ref().filter(|it| **it != session.id) else {
            continue;
        };
        let Some(in_source) = places.get(source) else { continue };
        let copied_through = session.copied_through;
        for entry in &mut session.entries {
            if entry.offset <= copied_through && in_source.contains(&(entry.offset, entry.ts)) {
                // The entry stays, for the forks of this fork to be matched with.
                entry.tokens = Tokens::default();
            }
        }
    }
}

/// Goes by content, not by descent: a salvage moves records, and the sessions in between may be gone.
/// Sessions that are no copies keep all their entries, however alike.
fn drop_exact_copies(sessions: &mut [SessionUsage]) {
    let mut unmatched = HashSet::new();
    for session in &*sessions {
        let copies = session.entries.iter().filter(|entry| session.is_copy(entry));
        unmatched.extend(copies.map(|entry| entry.fingerprint));
    }
    if unmatched.is_empty() {
        return;
    }
    for session in &*sessions {
        for original in session.entries.iter().filter(|entry| !session.is_copy(entry)) {
            unmatched.remove(&original.fingerprint);
        }
    }
    // Where the original is not among the sessions, the oldest copy stands in for it.
    for session in sessions {
        let mut entries = std::mem::take(&mut session.entries);
        entries.retain(|entry| !session.is_copy(entry) || unmatched.remove(&entry.fingerprint));
        session.entries = entries;
    }
}

/// Gives the original of each `id` the highest of each count, since a copy may have been made while
/// the response was still arriving.
fn merge_by_id(sessions: &mut [SessionUsage]) {
    let mut places = Vec::new();
    for (session, usage) in sessions.iter().enumerate() {
        for (index, entry) in usage.entries.iter().enumerate() {
            places.extend(entry.id.map(|id| (id, entry.inherited, session, index)));
        }
    }
    places.sort_unstable();
    for same_id in places.chunk_by(|first, second| first.0 == second.0) {
        let mut highest = Tokens::default();
        for &(_, _, session, index) in same_id {
            highest = highest.highest(std::mem::take(&mut sessions[session].entries[index].tokens));
        }
        let (_, _, session, index) = same_id[0];
        sessions[session].entries[index].tokens = highest;
    }
}
