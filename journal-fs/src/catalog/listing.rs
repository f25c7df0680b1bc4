//! Listing sessions by date, with subagents under their parent.

use std::cmp::Reverse;
use std::collections::HashMap;

use journal_core::{Period, SessionId};

use super::Selection;
use super::listed_session::ListedSession;
use crate::threads::{SESSIONS_PER_THREAD, map_on_all_cores};
use crate::{Error, Overview, Reader, Result, Store};

/// A row of [`Store::list_tree`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listed {
    /// The session.
    pub overview: Overview,
    /// The session that started it, listed or not. Of several, it is the first in `meta.json`.
    pub parent: Option<SessionId>,
    /// How many of its ancestors it is listed under.
    pub depth: usize,
}

/// A session that may be listed, with as much of it as decides its place in the list.
struct Candidate {
    reader: Reader,
    date: Option<i64>,
    parent: Option<SessionId>,
    /// The rest, if the session is sure to be listed.
    overview: Option<Box<Overview>>,
}

impl Candidate {
    fn read(session: &ListedSession, is_listed: bool) -> Self {
        let reader = &session.reader;
        let overview = is_listed.then(|| Box::new(Overview::read(reader)));
        let (date, meta) = match &overview {
            Some(sound) if sound.error.is_none() => (sound.last_activity, sound.meta.clone()),
            _ => (session.last_activity(), session.meta()),
        };
        let parent = meta.and_then(|meta| meta.spawned_by().into_iter().next());
        Self { reader: reader.clone(), date, parent, overview }
    }
}

impl Store {
    /// Every session, the most recently active first. It reads a bounded part of each, and one that
    /// can't be read is listed with its error. It fails if the base can't be listed.
    pub fn list(&self) -> Result<Vec<Overview>> {
        self.list_newest(usize::MAX)
    }

    /// The first `limit` sessions of [`list`](Self::list). Of the others, only the last lines are read, and a
    /// backend dates them all in one call.
    pub fn list_newest(&self, limit: usize) -> Result<Vec<Overview>> {
        let sessions = self.all_sessions()?;
        let mut newest = Vec::from_iter(sessions.iter().map(|session| (None, session)));
        if limit < sessions.len() {
            let dates =
                map_on_all_cores(&sessions, SESSIONS_PER_THREAD, ListedSession::last_activity);
            newest = dates.into_iter().zip(&sessions).collect();
            newest.sort_by_key(|(date, _)| Reverse(*date));
            newest.truncate(limit);
        }
        let mut list =
            map_on_all_cores(&newest, SESSIONS_PER_THREAD, |(_, it)| Overview::read(&it.reader));
        list.retain(|overview| !was_removed(overview));
        list.sort_by_key(|overview| Reverse(overview.last_activity));
        Ok(list)
    }

    /// The selected sessions that were last active in `period`, newest first, each followed by its
    /// subagents. One whose parent is not listed stands on its own.
    ///
    /// `limit` counts those that stand on their own. Of a session that is left out, only
    /// `meta.json` and the last lines are read. It fails as [`select`](Self::select) does.
    pub fn list_tree(
        &self,
        selection: &Selection,
        period: Period,
        limit: Option<usize>,
    ) -> Result<Vec<Listed>> {
        let sessions = self.selected(selection)?;
        let lists_all = limit.is_none() && period.is_all_time();
        let mut entries =
            map_on_all_cores(&sessions, SESSIONS_PER_THREAD, |it| Candidate::read(it, lists_all));
        entries.retain(|entry| period.contains(entry.date));
        entries.sort_by_key(|entry| Reverse(entry.date));

        let rows = arrange(&entries, limit.unwrap_or(usize::MAX));
        let mut list = map_on_all_cores(&rows, SESSIONS_PER_THREAD, |&(entry, depth)| {
            let known = entry.overview.as_deref().cloned();
            let mut overview = known.unwrap_or_else(|| Overview::read(&entry.reader));
            if overview.error.is_some() {
                overview.last_activity = entry.date;
            }
            Listed { overview, parent: entry.parent.clone(), depth }
        });
        list.retain(|listed| !was_removed(&listed.overview));
        Ok(list)
    }
}

/// Whether the session was removed while the others were read.
fn was_removed(overview: &Overview) -> bool {
    matches!(overview.error, Some(Error::SessionNotFound { .. }))
}

/// The first `limit` trees of `entries`, flattened, with each entry's depth. Siblings keep their order.
fn arrange(entries: &[Candidate], limit: usize) -> Vec<(&Candidate, usize)> {
    let index_of: HashMap<&SessionId, usize> =
        entries.iter().enumerate().map(|(index, entry)| (entry.reader.id(), index)).collect();
    let (mut roots, mut children) = (Vec::new(), vec![Vec::new(); entries.len()]);
    for (index, entry) in entries.iter().enumerate() {
        match entry.parent.as_ref().and_then(|parent| index_of.get(parent)) {
            Some(&parent) => children[parent].push(index),
            None => roots.push(index),
        }
    }
    let (mut rows, mut is_placed, mut trees) = (Vec::new(), vec![false; entries.len()], 0);
    // Sessions that name each other as parents hang from no root, so they come last.
    for root in roots.into_iter().chain(0..entries.len()) {
        if is_placed[root] || trees == limit {
            continue;
        }
        trees += 1;
        let mut pending = vec![(root, 0)];
        while let Some((index, depth)) = pending.pop() {
            if !std::mem::replace(&mut is_placed[index], true) {
                rows.push((&entries[index], depth));
                pending.extend(children[index].iter().rev().map(|&child| (child, depth + 1)));
            }
        }
    }
    rows
}
