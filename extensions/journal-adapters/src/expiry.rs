//! Removing idle sessions, by the rules that suit what wrote each of them.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::time::Duration;

use journal_core::{ErrorKind, SessionId};
use journal_fs::{Dating, Error, Meta, Reader, Removal, Result, Store};

use crate::framework::Framework;

/// Which sessions [`expire`] removes.
#[derive(Clone, Debug)]
pub struct Expiry {
    /// For how long a session and all its subagents must have had no activity.
    pub idle: Duration,
    /// What a session's name must start with. Its subagents may have any names. Imported and archived
    /// transcripts are old by nature, so they stay if this is empty.
    pub prefix: String,
    /// Whether to report the sessions and remove nothing.
    pub dry_run: bool,
    /// If it is given, no other session is removed. It is for the result of a dry run that someone has approved.
    pub only: Option<HashSet<SessionId>>,
}

/// Removes the idle sessions, and tells `removed` of each. If that breaks, no further family is begun.
///
/// A session counts by the newest `ts` of its events, and by its last write if its last event has none.
/// One that is locked, or that is written while this runs, stays with its whole [family](Store::idle_families).
/// An archived transcript that goes [stays out of the archive](journal_import::remove).
///
/// # Errors
///
/// If the store can't be listed. The result has the error of each family that could not be read or removed. The
/// other families still go, unless it is the database that has failed.
pub fn expire(
    store: &Store,
    expiry: &Expiry,
    mut removed: impl FnMut(&SessionId, Removal) -> ControlFlow<()>,
) -> Result<Vec<Error>> {
    let (mut failures, mut goes_on) = (Vec::new(), true);
    let dating = |session: &Reader, meta: Option<&Meta>| expiry.dating(session, meta);
    for family in store.idle_families(expiry.idle, &expiry.prefix, dating)? {
        let mut report = |id: &SessionId, removal| goes_on &= removed(id, removal).is_continue();
        let result = family.and_then(|family| {
            if !family.sessions().all(|id| expiry.only.as_ref().is_none_or(|it| it.contains(id))) {
                return Ok(());
            } else if !expiry.dry_run {
                let sessions = Vec::from_iter(family.sessions().cloned());
                let remove = || family.remove(report);
                return match expiry.prefix.is_empty() {
                    true => remove(),
                    false => journal_import::remove_with(store, &sessions, remove).map(drop),
                };
            }
            for id in family.sessions() {
                let target = store.reader(id)?.link_target()?;
                report(id, target.map_or(Removal::Deleted, Removal::Unlinked));
            }
            Ok(())
        });
        if let Err(error) = result {
            // Each further family would wait for the same server, and then fail in the same way.
            goes_on &= store.is_directory() || error.kind() == ErrorKind::Corrupt;
            failures.push(error);
        }
        if !goes_on {
            break;
        }
    }
    Ok(failures)
}

impl Expiry {
    fn dating(&self, session: &Reader, meta: Option<&Meta>) -> Result<Dating> {
        let framework =
            Framework::ALL.into_iter().find(|it| meta.is_some_and(|meta| it.wrote(meta)));
        Ok(match (framework, meta) {
            // The SDK appends entries that have no time, or an old one, when it renames, tags or forks a session.
            (Some(Framework::Claude), _) => Dating::EventsAndWrites,
            (Some(_), _) => Dating::Events,
            _ if !self.prefix.is_empty() => Dating::Events,
            (_, Some(meta)) if !journal_import::is_transcript(session, meta)? => Dating::Events,
            // A session that has lost its `meta.json` may be a transcript too.
            _ => Dating::Exempt,
        })
    }
}
