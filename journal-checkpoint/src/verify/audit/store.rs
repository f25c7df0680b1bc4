//! Going through the sessions of a store, on all cores.

use std::collections::BTreeSet;
use std::sync::Mutex;

use journal_core::SessionId;
use journal_fs::threads::map_on_all_cores;
use journal_fs::{Reader, Store};

use super::check::check;
use super::evidence::{Evidence, Kept};
use super::finding::{Finding, Verdict};
use crate::{Error, JournalError, Result};

/// How many sessions are checked before their findings are given out.
const SESSIONS_PER_ROUND: usize = 256;

/// A session of this size is checked on all cores by itself. Several at once would only take more memory.
const LARGE_BYTES: u64 = 4 << 20;

/// Checks every record, snapshot and blob of every session, on all cores, and gives the findings in the order
/// of the ids. The work is done as they are asked for. It takes no lock, and is safe beside writers.
///
/// A bad session stops no other: its [`Finding`] has the error. Unlike [`verify`](crate::verify), this
/// takes plain journals too, and a blob that is gone without having been erased is an error.
///
/// # Errors
///
/// If the store can't be listed.
pub fn verify_store(store: &Store) -> Result<impl Iterator<Item = Finding> + use<>> {
    findings(store, store.sessions()?, None)
}

/// Like [`verify_store`], and also gives each session a [`Verdict`]. The sessions that only the evidence
/// has are among the findings, as missing.
///
/// # Errors
///
/// If the store can't be listed. It is `no_evidence` if the store has sessions and the evidence has none, since
/// an emptied list or bucket must not make every session pass as new.
pub fn compare_store<'a>(
    store: &Store,
    evidence: &'a Evidence,
) -> Result<impl Iterator<Item = Finding> + use<'a>> {
    let mut sessions = BTreeSet::from_iter(store.sessions()?);
    if evidence.0.is_empty() && !sessions.is_empty() {
        return Err(Error::NoEvidence);
    }
    sessions.extend(evidence.0.keys().cloned());
    findings(store, sessions, Some(evidence))
}

/// What [`compare_store`] finds for one session.
///
/// # Errors
///
/// `session_not_found` if neither the store nor the evidence has it.
pub fn compare_session(reader: &Reader, evidence: &Evidence) -> Result<Finding> {
    let not_found = || JournalError::SessionNotFound { path: reader.dir().to_owned() }.into();
    finding(reader, Some(evidence)).ok_or_else(not_found)
}

fn findings<'a, I: IntoIterator<Item = SessionId>>(
    store: &Store,
    sessions: I,
    evidence: Option<&'a Evidence>,
) -> Result<impl Iterator<Item = Finding> + use<'a, I>> {
    let readers = sessions.into_iter().map(|id| store.reader(id)).collect::<Result<Vec<_>, _>>()?;
    let is_directory = store.is_directory();
    Ok((0..readers.len().div_ceil(SESSIONS_PER_ROUND)).flat_map(move |round| {
        let round = readers.chunks(SESSIONS_PER_ROUND).nth(round).unwrap_or_default();
        let large_session = Mutex::new(());
        let found = map_on_all_cores(round, 1, |reader| {
            let is_large = is_directory && reader.size().is_ok_and(|size| size >= LARGE_BYTES);
            let _alone = is_large.then(|| large_session.lock());
            finding(reader, evidence)
        });
        found.into_iter().flatten()
    }))
}

/// It is `None` if neither the store nor the evidence has the session.
fn finding(reader: &Reader, evidence: Option<&Evidence>) -> Option<Finding> {
    let Some(evidence) = evidence else { return check(reader, None) };
    let kept = evidence.0.get(reader.id());
    check(reader, Some(kept.unwrap_or(&Kept::default()))).or_else(|| {
        let Kept { heads, faults } = kept?;
        let reached = heads.iter().map(|head| head.offset).max();
        let reached = reached.map(|offset| format!("it had reached offset {offset}"));
        let reasons = Vec::from_iter(reached.into_iter().chain(faults.iter().cloned()));
        let (verdict, reason) = (Some(Verdict::Missing), Some(reasons.join("; ")));
        Some(Finding { verdict, reason, ..Finding::of(reader.id()) })
    })
}
