//! Taking a session's subagents along.

use std::collections::{HashSet, VecDeque};

use journal_core::SessionId;
use journal_fs::{Depth, Store};

use crate::error::{Error, Result};
use crate::other_side::OtherSide;
use crate::outcome::{Pulled, Pushed};
use crate::pull::PullOptions;
use crate::sink::{Sink, Warning};

/// Pushes a session, and then its subagents at any depth.
pub fn push(remote: &dyn OtherSide, store: &Store, session: &SessionId) -> Result<Pushed> {
    let push = |id: &SessionId| remote.pusher(store, id, Depth::Tail)?.push();
    let mut pushed = push(session)?;
    let mut failures = Failures { sink: remote.sink(), first: None };
    for id in store.subagents()?.of(session) {
        if let Some(subagent) = failures.check(push(&id))? {
            pushed.subagents.push(subagent.session);
            pushed.subagent_records += subagent.pushed;
        }
    }
    failures.finish()?;
    Ok(Pushed { traffic: remote.traffic(), ..pushed })
}

/// Pulls a session, and then its subagents at any depth.
pub fn pull(
    remote: &dyn OtherSide,
    store: &Store,
    session: &SessionId,
    options: PullOptions,
) -> Result<Pulled> {
    let mut pulled = remote.pull(store, session, options.clone())?;
    let mut failures = Failures { sink: remote.sink(), first: None };
    let mut seen = HashSet::from([pulled.session.clone()]);
    let mut parents = VecDeque::from([pulled.session.clone()]);
    while let Some(parent) = parents.pop_front() {
        for id in remote.subagents(&parent)? {
            if seen.contains(&id) {
                continue;
            }
            let result = remote.pull(store, &id, options.for_subagent_of(&parent));
            if let Some(subagent) = failures.check(result)? {
                seen.insert(subagent.session.clone());
                parents.push_back(subagent.session.clone());
                pulled.subagents.push(subagent.session);
                pulled.subagent_records += subagent.pulled;
            }
        }
    }
    failures.finish()?;
    Ok(Pulled { traffic: remote.traffic(), ..pulled })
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
            Err(error) if is_gone(&error) => {}
            Err(error) if self.first.is_none() => self.first = Some(error),
            Err(error) => self.sink.warning(Warning::SubagentFailed(error)),
        }
        Ok(None)
    }

    fn finish(self) -> Result<()> {
        self.first.map_or(Ok(()), Err)
    }
}

/// Whether the side that sends has lost a subagent since it was listed, or never got all of it.
pub fn is_gone(error: &Error) -> bool {
    matches!(
        error,
        Error::SessionNotFound { .. } | Error::Local(journal_fs::Error::SessionNotFound { .. })
    )
}
