//! Finding a session by the start of its id.

use std::collections::HashSet;

use journal_core::SessionId;

use crate::threads::{SESSIONS_PER_THREAD, map_on_all_cores};
use crate::{Error, Parent, Reader, Relation, Result, Store, quarantined_from};

impl Store {
    /// A reader of the session that a person means by `name`: its id, or the start of it.
    ///
    /// - An exact id wins, and costs no listing of the base.
    /// - A prefix that fits one session, and otherwise only sessions that belong to it, means that
    ///   session. Those are its subagents, its forks that are called `ID.SOMETHING`, and its
    ///   [quarantined](Self::quarantine) versions.
    /// - A prefix never cuts short the number that an id ends in: `run-1` doesn't mean `run-12`.
    /// - A name that ends in `/` is an exact id, never a prefix.
    ///
    /// Use it only for reading. What a prefix means changes as sessions come and go.
    ///
    /// # Errors
    ///
    /// `session_not_found`, `invalid_session_id`, and `ambiguous_session` with the candidates.
    pub fn find(&self, name: &str) -> Result<Reader> {
        let exact_id = name.strip_suffix('/');
        let exact = self.reader(exact_id.unwrap_or(name))?;
        let dir = &exact.session;
        if dir.backend.is_some() {
            match exact.exists()? {
                true => return Ok(exact),
                false if exact_id.is_some() => return Err(dir.not_found()),
                false => {}
            }
        } else if exact_id.is_some() || !matches!(dir.stat(&dir.path), Ok(None)) {
            // If it can't be examined, reading it will say why.
            return if exact.exists().unwrap_or(true) { Ok(exact) } else { Err(dir.not_found()) };
        }
        let mut candidates = self.sessions_starting_with(name)?;
        candidates.retain(|id| !is_another_number(name, id.as_str()));
        if candidates.len() > 1 {
            let all: HashSet<_> = candidates.iter().map(ToString::to_string).collect();
            candidates.retain(|id| quarantined_from(id).is_none_or(|name| !all.contains(name)));
            candidates = self.without_own_subagents(candidates);
        }
        match &candidates[..] {
            [] => Err(dir.not_found()),
            [only] => self.reader(only),
            _ => Err(Error::AmbiguousPrefix { prefix: name.to_owned(), candidates }),
        }
    }

    /// Those of `ids` that descend from none of the others.
    fn without_own_subagents(&self, ids: Vec<SessionId>) -> Vec<SessionId> {
        let all: HashSet<&SessionId> = ids.iter().collect();
        let unless_subagent = |id: &SessionId| (!self.descends_from(id, &all)).then(|| id.clone());
        let kept = map_on_all_cores(&ids, SESSIONS_PER_THREAD, unless_subagent);
        let kept: Vec<_> = kept.into_iter().flatten().collect();
        // None is left if they name each other as parents.
        if kept.is_empty() { ids } else { kept }
    }

    fn descends_from(&self, id: &SessionId, ancestors: &HashSet<&SessionId>) -> bool {
        let (mut seen, mut pending) = (HashSet::from([id.clone()]), vec![id.clone()]);
        while let Some(child) = pending.pop() {
            let Ok(meta) = self.read_meta(&child) else { continue };
            let is_owner = |it: &Parent| {
                let is_named_for = child.as_str().starts_with(&format!("{}.", it.session_id));
                it.relation == Relation::Spawn || is_named_for
            };
            for Parent { session_id: parent, .. } in meta.parents().into_iter().filter(is_owner) {
                if seen.insert(parent.clone()) {
                    if ancestors.contains(&parent) {
                        return true;
                    }
                    pending.push(parent);
                }
            }
        }
        false
    }
}

/// Whether `id`, which starts with `name`, only goes on with its last number, up to its end or to
/// the dot before a subagent's name.
fn is_another_number(name: &str, id: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let rest = id[name.len()..].split('.').next().unwrap_or_default();
    name.ends_with(is_digit) && !rest.is_empty() && rest.chars().all(is_digit)
}
