//! Counting a response once when several sessions have it.

use std::collections::{HashMap, HashSet};
use std::mem::take;

use journal_core::{SessionId, Tokens};

use crate::responses::{Response, hash};
use crate::session::SessionUsage;

/// Removes the copies of each response, or sets their tokens to zero. Which one stays does not depend
/// on the order of `sessions`, which is changed.
pub(crate) fn count_once(sessions: &mut [SessionUsage]) {
    // The older comes first. An import's `created_at` says nothing of its age, so that is used only
    // between forks and threads. A copy begins as its original does, and names a parent or goes on for longer.
    sessions.sort_by_cached_key(|session| {
        let forked_at =
            session.created.filter(|_| session.is_thread || session.copied_through.get() > 0);
        let times = || session.responses.iter().filter_map(|response| response.ts);
        (forked_at, times().min(), session.has_parent, times().max(), session.id.clone())
    });
    rename_edited(sessions);
    drop_redacted_copies(sessions);
    drop_exact_copies(sessions);
    merge_by_id(sessions);
}

/// Gives one id to each response that has had several, because its transcript was rewritten. Copies in
/// other sessions may have any of them.
fn rename_edited(sessions: &mut [SessionUsage]) {
    // Each id leads to a lower one, so following them always ends.
    let mut renamed = HashMap::<u64, u64>::new();
    let last = |renamed: &HashMap<u64, u64>, mut id| {
        while let Some(lower) = renamed.get(&id) {
            id = *lower;
        }
        id
    };
    let responses = sessions.iter().flat_map(|session| &session.responses);
    for (id, earlier) in responses.filter_map(|response| response.id.zip(response.earlier_id)) {
        let (id, earlier) = (last(&renamed, id), last(&renamed, earlier));
        if id != earlier {
            renamed.insert(id.max(earlier), id.min(earlier));
        }
    }
    for response in sessions.iter_mut().flat_map(|session| &mut session.responses) {
        response.id = response.id.map(|id| last(&renamed, id));
    }
}

/// A redaction may change any field but the offset and the time, so those are compared with the
/// source's. A thread's times are in its values, where a redaction may change them, so there the
/// offset and the counts are enough too.
fn drop_redacted_copies(sessions: &mut [SessionUsage]) {
    let marks = |response: &Response, is_thread: bool| {
        let by_counts = is_thread.then(|| hash((response.offset, response.tokens)));
        by_counts.into_iter().chain([hash((response.offset, response.ts))])
    };
    let sources: HashSet<&SessionId> =
        sessions.iter().filter_map(|session| session.redacted_from.as_ref()).collect();
    let places: HashMap<SessionId, HashSet<_>> = sessions
        .iter()
        .filter(|session| sources.contains(&session.id))
        .map(|it| {
            (
                it.id.clone(),
                it.responses.iter().flat_map(|response| marks(response, it.is_thread)).collect(),
            )
        })
        .collect();
    for session in sessions {
        let Some(source) = session.redacted_from.as_ref().filter(|it| **it != session.id) else {
            continue;
        };
        let Some(in_source) = places.get(source) else { continue };
        let copied_through = session.copied_through;
        for response in &mut session.responses {
            if response.offset <= copied_through
                && marks(response, session.is_thread).any(|mark| in_source.contains(&mark))
            {
                // The response stays, for the forks of this fork to be matched with.
                response.tokens = Tokens::default();
            }
        }
    }
}

/// Goes by content, not by descent: a salvage moves records, and the sessions in between may be gone.
/// Sessions that are no copies keep all their responses, however alike.
fn drop_exact_copies(sessions: &mut [SessionUsage]) {
    let mut unmatched = HashSet::new();
    for session in &*sessions {
        let copies = session.responses.iter().filter(|response| session.is_copy(response));
        unmatched.extend(copies.map(|response| response.fingerprint));
    }
    if unmatched.is_empty() {
        return;
    }
    for session in &*sessions {
        for original in session.responses.iter().filter(|response| !session.is_copy(response)) {
            unmatched.remove(&original.fingerprint);
        }
    }
    // Where the original is not among the sessions, the oldest copy stands in for it.
    for session in sessions {
        let mut responses = take(&mut session.responses);
        responses.retain(|response| {
            !session.is_copy(response) || unmatched.remove(&response.fingerprint)
        });
        session.responses = responses;
    }
}

/// Gives the original of each `id` the highest of each count, since a copy may have been made while
/// the response was still arriving.
fn merge_by_id(sessions: &mut [SessionUsage]) {
    let repeated = repeated_ids(sessions);
    let mut originals = HashMap::<u64, &mut Response>::new();
    for response in sessions.iter_mut().flat_map(|session| &mut session.responses) {
        let Some(id) = response.id.filter(|id| repeated.contains(id)) else { continue };
        let Some(original) = originals.get_mut(&id) else {
            originals.insert(id, response);
            continue;
        };
        let highest = take(&mut original.tokens).highest(take(&mut response.tokens));
        if original.inherited && !response.inherited {
            *original = response;
        }
        original.tokens = highest;
    }
}

/// Most ids come once. Sorting them alone finds the others in far less time and memory than a map of all.
fn repeated_ids(sessions: &[SessionUsage]) -> HashSet<u64> {
    let mut ids =
        Vec::from_iter(sessions.iter().flat_map(|it| &it.responses).filter_map(|it| it.id));
    ids.sort_unstable();
    ids.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]).collect()
}
