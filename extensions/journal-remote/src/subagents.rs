//! Taking a session's subagents along, and other machines' copies of its transcript.

use std::collections::{HashSet, VecDeque};

use journal_core::SessionId;
use journal_fs::{Depth, Store};

use crate::error::{Error, Result};
use crate::one_session::{PushOptions, SessionPull, SessionPusher, open_below};
use crate::other_side::OtherSide;
use crate::outcome::{Pulled, Pushed};
use crate::placement::is_name_for_copy;
use crate::pull::PullOptions;
use crate::sink::{Sink, Warning};

/// Pushes a session, and then its subagents at any depth. One that was removed from the remote comes back only if the
/// session itself is new there.
pub fn push(
    remote: &dyn OtherSide,
    store: &Store,
    session: &SessionId,
    options: PushOptions,
) -> Result<Pushed> {
    let push = |id: &SessionId, may_revive| {
        SessionPusher::new(remote, store.reader(id)?, Depth::Tail, options, may_revive).push()
    };
    let mut pushed = push(session, true)?;
    let mut failures = Failures { sink: remote.sink(), first: None };
    for id in store.subagents()?.of(session) {
        if let Some(subagent) = failures.check(push(&id, pushed.created))? {
            pushed.subagents.push(subagent.session);
            pushed.subagent_records += subagent.pushed;
        }
    }
    failures.finish()?;
    Ok(Pushed { traffic: remote.traffic(), ..pushed })
}

/// Pulls a session, and then its subagents at any depth. One that was removed from the store comes back only if the
/// session itself is new there.
pub fn pull(
    remote: &dyn OtherSide,
    store: &Store,
    session: &SessionId,
    options: &PullOptions,
) -> Result<Pulled> {
    let mut pulled =
        SessionPull { remote, store, options, may_revive: true, parent: None }.run(session)?;
    let mut failures = Failures { sink: remote.sink(), first: None };
    let (options, may_revive) = (&PullOptions { head: None, ..options.clone() }, pulled.created);
    pulled.subagents = walk(remote, session, |id, parent| {
        let pull = SessionPull { remote, store, options, may_revive, parent: Some(parent) };
        let Some(other) = failures.check(pull.run(id))? else { return Ok(false) };
        if is_name_for_copy(id, parent) && is_copy(remote, id, parent)? {
            pulled
                .copies
                .extend(other.is_change().then(|| other.stored_as.unwrap_or(other.session)));
            return Ok(false);
        }
        pulled.subagent_records += other.pulled;
        Ok(true)
    })?;
    failures.finish()?;
    Ok(Pulled { traffic: remote.traffic(), ..pulled })
}

/// The subagents that a session has on the remote, at any depth.
pub fn list(remote: &dyn OtherSide, session: &SessionId) -> Result<Vec<SessionId>> {
    walk(remote, session, |id, parent| {
        let Some(copy) = open_below(remote, id, Some(parent))? else { return Ok(false) };
        Ok(copy.meta()?.spawned_by().contains(parent))
    })
}

/// The other machines' copies of a transcript that the remote has.
pub fn copies(remote: &dyn OtherSide, session: &SessionId) -> Result<Vec<SessionId>> {
    let mut copies = Vec::new();
    for id in remote.subagents(session)? {
        if is_name_for_copy(&id, session) && is_copy(remote, &id, session)? {
            copies.push(id);
        }
    }
    Ok(copies)
}

fn is_copy(remote: &dyn OtherSide, id: &SessionId, original: &SessionId) -> Result<bool> {
    let Some(copy) = open_below(remote, id, None)? else { return Ok(false) };
    Ok(copy.copy_of()?.as_ref() == Some(original))
}

/// Goes down from `session` to each subagent that `admits` lets in, given its name and its parent's. Returns those.
fn walk(
    remote: &dyn OtherSide,
    session: &SessionId,
    mut admits: impl FnMut(&SessionId, &SessionId) -> Result<bool>,
) -> Result<Vec<SessionId>> {
    let (mut seen, mut found) = (HashSet::from([session.clone()]), Vec::new());
    let mut parents = VecDeque::from([session.clone()]);
    while let Some(parent) = parents.pop_front() {
        for id in remote.subagents(&parent)? {
            if !seen.contains(&id) && admits(&id, &parent)? {
                seen.insert(id.clone());
                parents.push_back(id.clone());
                found.push(id);
            }
        }
    }
    Ok(found)
}

/// Keeps one bad subagent from stopping the others.
struct Failures<'a> {
    sink: &'a dyn Sink,
    first: Option<Error>,
}

impl Failures<'_> {
    /// The outcome for one subagent, if it has one. It fails only if the next would fail as well.
    fn check<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Ok(outcome) => return Ok(Some(outcome)),
            Err(error @ (Error::Request { .. } | Error::Stopped)) => return Err(error),
            Err(error) if error.is_gone() => {}
            Err(Error::Removed { session, .. }) => {
                self.sink.warning(Warning::SubagentRemoved(session))
            }
            Err(error) if self.first.is_none() => self.first = Some(error),
            Err(error) => self.sink.warning(Warning::SubagentFailed(error)),
        }
        Ok(None)
    }

    fn finish(self) -> Result<()> {
        self.first.map_or(Ok(()), Err)
    }
}
