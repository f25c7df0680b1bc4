//! The steps of a run that concern the stored sessions, whether or not their sources have changed.

use std::collections::BTreeSet;
use std::path::PathBuf;

use journal_core::SessionId;
use journal_fs::Depth;
use journal_fs::threads::{SESSIONS_PER_THREAD, map_on_all_cores};

use super::cache::TrackedFile;
use super::health::{self, Health, TrackedSession};
use super::index::Index;
use super::settings::Settings;
use super::tally::Tally;
use super::{packing, repair};
use crate::error::{Error, Result};
use crate::report::Warning;

/// How many sessions are read or packed before the sink is asked whether to go on.
const AT_A_TIME: usize = 32;

/// Looks after the sessions of one store during one run.
pub(super) struct Upkeep<'a, 'sink> {
    pub settings: &'a Settings,
    pub index: &'a mut Index,
    pub tally: &'a mut Tally<'sink>,
}

/// What [`inspect`] found in a session, and did about it.
struct Inspection {
    session: TrackedSession,
    /// How many blobs were put back.
    put_back: u64,
    /// What is still wrong.
    health: Health,
}

impl Upkeep<'_, '_> {
    /// Checks sessions before anything is imported, and notes in the tally those that stay faulty. Unless
    /// it `verifies`, it reads only the sessions that were faulty or whose files have changed.
    ///
    /// Returns the sources of the damaged sessions, which are to be imported again.
    pub fn check(&mut self, mut sessions: Vec<SessionId>, verifies: bool) -> Result<Vec<PathBuf>> {
        if !verifies {
            let is_untouched = |id: &SessionId| {
                let reader = self.settings.store.reader(id).ok();
                let now = reader.and_then(|reader| health::fingerprint(&reader).ok());
                now.is_some() && self.index.sessions.get(id) == Some(&now)
            };
            let untouched = map_on_all_cores(&sessions, SESSIONS_PER_THREAD, is_untouched);
            let suspects =
                sessions.into_iter().zip(untouched).filter(|(_, is_untouched)| !is_untouched);
            sessions = suspects.map(|(id, _)| id).collect();
        }
        let mut sources = Vec::new();
        for (id, inspection) in self.inspect_all(&sessions, verifies)? {
            if let Ok(Inspection { health: Health::Damaged(_), session, .. }) = inspection {
                for file in session.cache.files {
                    sources.extend(file.source());
                    self.index.insert(&id, TrackedFile { is_stale: true, ..file });
                }
            }
            self.tally.faulty.insert(id);
        }
        Ok(sources)
    }

    /// Looks once more at the faulty sessions, since the imports may have mended them or found where
    /// their sources have moved. What is still wrong is a failure.
    pub fn report_faults(&mut self) -> Result<()> {
        let faulty = Vec::from_iter(std::mem::take(&mut self.tally.faulty));
        for (id, inspection) in self.inspect_all(&faulty, true)? {
            let dir = self.settings.store.session_dir(&id)?;
            match inspection.map(|it| (it.health, it.session)) {
                Ok((Health::Sound, _)) => {}
                Ok((Health::LacksBlobs(lost), session)) => {
                    let is_redacted = session.cache.protection.is_any();
                    for hash in lost.into_keys() {
                        self.tally
                            .fail(&dir, Error::BlobLost { session: id.clone(), hash, is_redacted });
                    }
                }
                Ok((Health::Damaged(error), session)) => {
                    // If the files only seem untouched, later runs must still know of the damage.
                    if session.is_untouched().unwrap_or(false) {
                        session.save();
                    }
                    self.tally.fail(&dir, error);
                }
                Err(error) => self.tally.fail(&dir, error),
            }
        }
        Ok(())
    }

    /// Inspects `sessions` on all cores, and returns those that are not sound.
    fn inspect_all(
        &mut self,
        sessions: &[SessionId],
        verifies: bool,
    ) -> Result<Vec<(SessionId, Result<Inspection>)>> {
        let mut faulty = Vec::new();
        for sessions in sessions.chunks(AT_A_TIME) {
            let inspections =
                map_on_all_cores(sessions, 1, |id| inspect(self.settings, id, verifies));
            for (id, inspection) in sessions.iter().cloned().zip(inspections) {
                match inspection {
                    Ok(None) => self.index.remove(&id),
                    Ok(Some(inspection)) => {
                        self.index.update(&id, inspection.session.cache.clone());
                        if let count @ 1.. = inspection.put_back {
                            self.tally.mend(&id);
                            self.tally
                                .sink
                                .warning(Warning::BlobsPutBack { session: id.clone(), count });
                        }
                        if !matches!(inspection.health, Health::Sound) {
                            faulty.push((id, Ok(inspection)));
                        }
                    }
                    Err(error) => faulty.push((id, Err(error))),
                }
            }
            self.tally.go_on()?;
        }
        Ok(faulty)
    }

    /// Packs the sessions that have become idle since they were last imported into.
    pub fn pack_idle(&mut self) -> Result<()> {
        let store = &self.settings.store;
        let idle = self.index.unpacked.extract_if(|_, last_event| packing::is_idle(*last_event));
        let idle = Vec::from_iter(BTreeSet::from_iter(idle.map(|(id, _)| id)));
        let pack = |id: &SessionId| {
            let mut session = TrackedSession::load(store.reader(id)?);
            let was_untouched = session.is_untouched()?;
            let still_unpacked = packing::pack_if_idle(self.settings, id, Depth::Whole)?;
            if was_untouched && still_unpacked.is_none() {
                session.save_as_checked(&session.reader.survey(Depth::Glance)?);
            }
            Ok(still_unpacked)
        };
        for sessions in idle.chunks(AT_A_TIME) {
            for (id, packed) in sessions.iter().zip(map_on_all_cores(sessions, 1, pack)) {
                match packed {
                    Ok(time) => self.index.unpacked.extend(time.map(|time| (id.clone(), time))),
                    Err(error) => self.tally.fail(&store.session_dir(id)?, error),
                }
            }
            self.tally.go_on()?;
        }
        Ok(())
    }
}

/// Checks a session, and puts back those of its lost blobs that a source still has. The result is `None`
/// if the session has been removed. A session with damaged records is not changed.
fn inspect(settings: &Settings, id: &SessionId, verifies: bool) -> Result<Option<Inspection>> {
    let reader = settings.store.reader(id)?;
    if !reader.exists()? {
        return Ok(None);
    }
    let mut session = TrackedSession::load(reader);
    let (put_back, health) = match session.check(verifies)? {
        Health::Sound => {
            session.save();
            (0, Health::Sound)
        }
        Health::LacksBlobs(_) => {
            let (store, options) = (&settings.store, &settings.importer.options);
            let (put_back, still_lost) = repair::put_blobs_back(store, options, &mut session)?;
            (put_back, still_lost.into())
        }
        damaged => (0, damaged),
    };
    Ok(Some(Inspection { session, put_back, health }))
}
