//! Taking a session's subagents along.
//!
//! Only a subagent knows its parent, and finding it on a remote would take reading every session
//! there. So its push also notes its name in the parent's folder, where a pull lists it.

use std::collections::{HashSet, VecDeque};

use journal_fs::Store;

use crate::error::{Error, Result};
use crate::outcome::{Pulled, Pushed};
use crate::pull::{self, PullOptions};
use crate::push::Pusher;
use crate::sink::Warning;
use crate::transfer::Transfer;

/// Pushes a session, and then its subagents at any depth.
pub fn push(transfer: &Transfer<'_>, store: &Store) -> Result<Pushed> {
    let mut pushed = Pusher::new(transfer.clone(), store)?.push()?;
    let mut failures = Failures::new(transfer);
    for id in store.subagents()?.of(&transfer.session.id) {
        let result = Pusher::new(transfer.of(id), store).and_then(|mut pusher| pusher.push());
        if let Some(subagent) = failures.check(result)? {
            pushed.subagents.push(subagent.session);
            pushed.subagent_records += subagent.pushed;
        }
    }
    failures.finish()?;
    Ok(Pushed { traffic: transfer.call.bucket.traffic(), ..pushed })
}

/// Pulls a session, and then its subagents at any depth.
pub fn pull(transfer: &Transfer<'_>, store: &Store, options: PullOptions) -> Result<Pulled> {
    let mut pulled = pull::pull(transfer, store, options.clone())?;
    let mut failures = Failures::new(transfer);
    let mut seen = HashSet::from([pulled.session.clone()]);
    let mut parents = VecDeque::from([pulled.session.clone()]);
    while let Some(parent) = parents.pop_front() {
        for id in transfer.call.run(transfer.session.of(parent.clone()).subagents())? {
            if seen.contains(&id) {
                continue;
            }
            let result = pull::pull(&transfer.of(id), store, options.for_subagent_of(&parent));
            if let Some(subagent) = failures.check(result)? {
                seen.insert(subagent.session.clone());
                parents.push_back(subagent.session.clone());
                pulled.subagents.push(subagent.session);
                pulled.subagent_records += subagent.pulled;
            }
        }
    }
    failures.finish()?;
    Ok(Pulled { traffic: transfer.call.bucket.traffic(), ..pulled })
}

/// Keeps one bad subagent from stopping the others.
struct Failures<'a> {
    transfer: &'a Transfer<'a>,
    first: Option<Error>,
}

impl<'a> Failures<'a> {
    fn new(transfer: &'a Transfer<'a>) -> Self {
        Self { transfer, first: None }
    }

    /// The outcome for one subagent, if it has one. It fails only if the next would fail as well.
    fn check<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Ok(outcome) => return Ok(Some(outcome)),
            Err(error @ (Error::Request { .. } | Error::Stopped)) => return Err(error),
            Err(error) if is_gone(&error) => {}
            Err(error) if self.first.is_none() => self.first = Some(error),
            Err(error) => self.transfer.call.sink.warning(Warning::SubagentFailed(error)),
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
