//! The steps of a run that concern the stored sessions, whether or not their sources have changed.

use std::collections::BTreeSet;
use std::path::PathBuf;

use journal_core::SessionId;
use journal_fs::threads::{SESSIONS_PER_THREAD, map_on_all_cores};
use journal_fs::{Depth, Options, Store};

use super::health::{self, Health};
use super::index::Index;
use super::memory::{Entry, Memory};
use super::mend::{Inspection, inspect};
use super::packing::{self, Packer};
use super::workers::Workers;
use crate::error::{Error, Result};
use crate::report::warning::Warning;

/// How many sessions are read or packed before the sink is asked whether to go on.
const AT_A_TIME: usize = 32;

/// Looks after the sessions of one store.
pub(super) struct Upkeep<'a> {
    pub store: &'a Store,
    pub options: &'a Options,
    pub index: &'a mut Index,
}

impl Upkeep<'_> {
    /// Those of `sessions` that were faulty, or whose files have changed since an archive left them.
    pub fn suspects(&self, sessions: Vec<SessionId>) -> Vec<SessionId> {
        let unless_untouched = |session: &SessionId| {
            let now = self.store.reader(session).ok().and_then(|it| health::fingerprint(&it).ok());
            (now.is_none() || self.index.sessions.get(session) != Some(&now))
                .then(|| session.clone())
        };
        let suspects = map_on_all_cores(&sessions, SESSIONS_PER_THREAD, unless_untouched);
        suspects.into_iter().flatten().collect()
    }

    /// Checks `sessions` before anything is imported. Those that stay faulty are noted in `workers`.
    /// Returns the sources of the damaged ones, which are to be imported again.
    pub fn check(
        &mut self,
        sessions: &[SessionId],
        verifies: bool,
        workers: &mut Workers<'_>,
    ) -> Result<Vec<PathBuf>> {
        let mut sources = Vec::new();
        for (session, found) in self.inspect_all(sessions, verifies, workers)? {
            if let Ok(Inspection { health: Health::Damaged(_), memory, .. }) = found {
                for entry in memory.entries {
                    sources.extend(entry.source());
                    self.index.insert(&session, Entry { is_stale: true, ..entry });
                }
            }
            workers.faulty.insert(session);
        }
        Ok(sources)
    }

    /// Looks once more at the faulty sessions, since the imports may have mended them or found where
    /// their sources have moved. What is still wrong is a failure.
    pub fn report_faults(&mut self, workers: &mut Workers<'_>) -> Result<()> {
        let faulty = Vec::from_iter(std::mem::take(&mut workers.faulty));
        for (session, found) in self.inspect_all(&faulty, true, workers)? {
            let reader = self.store.reader(&session)?;
            match found.map(|it| (it.health, it.memory)) {
                Ok((Health::Sound, _)) => {}
                Ok((Health::LacksBlobs(lost), _)) => {
                    for hash in lost.into_keys() {
                        let session = session.clone();
                        workers.fail(reader.dir(), Error::BlobLost { session, hash });
                    }
                }
                Ok((Health::Damaged(error), memory)) => {
                    // If the files only seem untouched, later runs must still know of the damage.
                    if memory.fingerprint == health::fingerprint(&reader).ok() {
                        memory.save(&reader);
                    }
                    workers.fail(reader.dir(), error);
                }
                Err(error) => workers.fail(reader.dir(), error),
            }
        }
        Ok(())
    }

    /// Inspects `sessions` on all cores, and returns those that are not sound.
    fn inspect_all(
        &mut self,
        sessions: &[SessionId],
        verifies: bool,
        workers: &mut Workers<'_>,
    ) -> Result<Vec<(SessionId, Result<Inspection>)>> {
        let (store, options, mut faulty) = (self.store, self.options, Vec::new());
        for sessions in sessions.chunks(AT_A_TIME) {
            let found = map_on_all_cores(sessions, 1, |it| inspect(store, options, it, verifies));
            for (session, found) in sessions.iter().cloned().zip(found) {
                match found {
                    Ok(None) => self.index.remove(&session),
                    Ok(Some(found)) => {
                        self.index.update(&session, found.memory.clone());
                        if found.put_back > 0 {
                            workers.mended.insert(session.clone());
                            let (session, count) = (session.clone(), found.put_back);
                            workers.sink.warning(Warning::BlobsPutBack { session, count });
                        }
                        if !matches!(found.health, Health::Sound) {
                            faulty.push((session, Ok(found)));
                        }
                    }
                    Err(error) => faulty.push((session, Err(error))),
                }
            }
            workers.go_on()?;
        }
        Ok(faulty)
    }

    /// Packs the sessions that have become idle since they were last imported into.
    pub fn pack_idle(&mut self, packer: Packer, workers: &mut Workers<'_>) -> Result<()> {
        let idle = self.index.unpacked.extract_if(|_, last_event| packing::is_idle(*last_event));
        let (store, idle) = (self.store, BTreeSet::from_iter(idle.map(|(session, _)| session)));
        let pack = |session: &SessionId| {
            let reader = store.reader(session)?;
            let mut memory = Memory::of(&reader);
            let is_untouched = memory.fingerprint == Some(health::fingerprint(&reader)?);
            let later = packer.pack_if_idle(store, session, Depth::Whole)?;
            if is_untouched && later.is_none() {
                health::save_as_checked(&reader, &mut memory);
            }
            Ok(later)
        };
        for sessions in Vec::from_iter(idle).chunks(AT_A_TIME) {
            for (session, result) in sessions.iter().zip(map_on_all_cores(sessions, 1, pack)) {
                match result {
                    Ok(later) => {
                        self.index.unpacked.extend(later.map(|time| (session.clone(), time)))
                    }
                    Err(error) => workers.fail(&store.session_dir(session)?, error),
                }
            }
            workers.go_on()?;
        }
        Ok(())
    }
}
