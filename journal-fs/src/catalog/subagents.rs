//! Which sessions started which.

use std::collections::{HashMap, HashSet};

use journal_core::SessionId;

use super::listed_session::ListedSession;
use crate::threads::{SESSIONS_PER_THREAD, map_on_all_cores};
use crate::{Result, Store, quarantined_from};

/// The subagents of a store, as they were at one moment. A subagent is a session that has a
/// [`Spawn`](crate::Relation::Spawn) among its parents.
#[derive(Clone, Debug, Default)]
pub struct Subagents {
    /// Only parents that exist are in these.
    children: HashMap<SessionId, Vec<SessionId>>,
    parents: HashMap<SessionId, Vec<SessionId>>,
}

impl Store {
    /// Finds every subagent. It reads each session's `meta.json`, so keep the result for several
    /// questions. A session whose `meta.json` can't be read is nobody's subagent. It fails if the base
    /// can't be listed.
    pub fn subagents(&self) -> Result<Subagents> {
        Ok(Subagents::among(&self.all_sessions()?))
    }
}

impl Subagents {
    /// `sessions` must be in the order of their ids.
    pub(super) fn among(sessions: &[ListedSession]) -> Self {
        let ids = Vec::from_iter(sessions.iter().map(|session| session.reader.id()));
        let spawned_by = |session: &ListedSession| session.meta().map(|meta| meta.spawned_by());
        let mut subagents = Self::default();
        for (&id, parents) in
            ids.iter().zip(map_on_all_cores(sessions, SESSIONS_PER_THREAD, spawned_by))
        {
            for parent in parents.unwrap_or_default() {
                if ids.binary_search(&&parent).is_ok() {
                    subagents.children.entry(parent.clone()).or_default().push(id.clone());
                    subagents.parents.entry(id.clone()).or_default().push(parent);
                }
            }
        }
        subagents
    }

    pub(super) fn has_parent(&self, session: &SessionId) -> bool {
        self.parents.contains_key(session)
    }

    /// Groups all `sessions`, so that each is with its parents and its subagents. A parent comes before its
    /// subagents, unless they name each other as parents.
    pub(super) fn families<'a>(
        &'a self,
        sessions: impl Iterator<Item = &'a SessionId>,
    ) -> Vec<Vec<SessionId>> {
        let (mut families, mut seen) = (Vec::new(), HashSet::new());
        for first in sessions {
            let (mut members, mut pending) = (Vec::new(), vec![first]);
            while let Some(id) = pending.pop() {
                if seen.insert(id) {
                    members.push(id);
                    pending.extend(
                        self.parents.get(id).into_iter().chain(self.children.get(id)).flatten(),
                    );
                }
            }
            members.sort();
            let mut family =
                Vec::from_iter(members.iter().filter(|id| !self.has_parent(id)).copied().cloned());
            family.extend(self.only_of(&family));
            if family.len() < members.len() {
                members.retain(|id| !family.contains(id));
                family.extend(members.into_iter().cloned());
            }
            families.extend(Some(family).filter(|family| !family.is_empty()));
        }
        families
    }

    /// The subagents of `session`, and theirs in turn. Each comes once, and before its own. One
    /// that was [quarantined](Store::quarantine) is left out, since another has taken its place.
    pub fn of(&self, session: &SessionId) -> Vec<SessionId> {
        self.below(std::slice::from_ref(session), |child, _| quarantined_from(child).is_none())
    }

    /// The subagents, at any depth, that belong to `sessions` alone. One that another session started
    /// too is left out, with all below it.
    pub fn only_of(&self, sessions: &[SessionId]) -> Vec<SessionId> {
        self.below(sessions, |child, reached| {
            self.parents.get(child).into_iter().flatten().all(|parent| reached.contains(parent))
        })
    }

    /// Goes down from `roots` to each child that `admits` lets in, given all that is reached so far.
    fn below(
        &self,
        roots: &[SessionId],
        admits: impl Fn(&SessionId, &HashSet<&SessionId>) -> bool,
    ) -> Vec<SessionId> {
        let mut reached: HashSet<&SessionId> = roots.iter().collect();
        let mut queue: Vec<&SessionId> = roots.iter().collect();
        let mut next = 0;
        while let Some(&parent) = queue.get(next) {
            next += 1;
            for child in self.children.get(parent).into_iter().flatten() {
                if admits(child, &reached) && reached.insert(child) {
                    queue.push(child);
                }
            }
        }
        queue.into_iter().skip(roots.len()).cloned().collect()
    }
}
