//! The [`Archive`], and the steps of one run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use journal_core::SessionId;
use journal_fs::threads::map_on_all_cores;
use journal_fs::{Options, Reader, Store, View};

use super::attempt::{Change, Done};
use super::cache::TrackedFile;
use super::choose::{Choice, Chooser};
use super::find::{FoundFile, Walk};
use super::index::Index;
use super::job::{self, Job};
use super::poll::PolledFiles;
use super::settings::Settings;
use super::tally::{Archived, Tally};
use super::upkeep::Upkeep;
use super::{strays, workers};
use crate::error::{Error, Result};
use crate::import::{Importer, Masker};
use crate::report::{Reporter, Sink, SkipReason, Warning};
use crate::tools::{session_names, side_folder};

/// What a run looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    /// The paths that the caller has named, and every archived session.
    All,
    /// The same, and it reads every stored byte.
    Verify,
    /// Paths at which something has changed, and their sessions.
    Changes,
}

/// Jobs by the session name that they prefer.
type Groups = BTreeMap<SessionId, Vec<Job>>;

/// Keeps a store up to date with the transcripts in some folders. It never changes those.
///
/// ```
/// use journal_import::{Archive, Options};
///
/// # let (base, folder) = (tempfile::tempdir()?, tempfile::tempdir()?);
/// # let line = r#"{"type":"user","sessionId":"a1","message":{"content":"Fix the test"}}"#;
/// # std::fs::write(folder.path().join("a1.jsonl"), line)?;
/// let store = journal_import::store(&base);
/// let mut archive = Archive::new(&store, Options::default())?;
/// assert_eq!(archive.run(&[&folder], &mut ())?.imported, 1);
/// assert_eq!(archive.run(&[&folder], &mut ())?.unchanged, 1);
/// assert!(store.reader("a1")?.exists()?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Archive {
    pub(super) settings: Settings,
    pub(super) index: Index,
    pub(super) polled: PolledFiles,
    pub(super) scope: Scope,
    /// The removed sessions that have been asked for again. The next run takes their subagents back too.
    again: BTreeSet<SessionId>,
}

impl Archive {
    /// Reads what earlier runs remember. Sessions will be opened with `options`.
    ///
    /// # Errors
    ///
    /// [`Error::Journal`] if the store can't be listed.
    pub fn new(store: &Store, options: Options) -> Result<Self> {
        store.require_directory("an archive")?;
        let importer = Importer::new().options(options.exclusive(true));
        Ok(Self {
            settings: Settings {
                store: store.clone(),
                importer,
                packs: true,
                before_packing: |_, _| {},
            },
            index: Index::load(store)?,
            polled: PolledFiles::default(),
            scope: Scope::All,
            again: BTreeSet::new(),
        })
    }

    /// Sets whether the archived sessions are [packed](Store::pack) once their last event is a day
    /// old, as they are by default.
    #[must_use]
    pub fn packs(self, packs: bool) -> Self {
        Self { settings: Settings { packs, ..self.settings }, ..self }
    }

    /// Sets what is called with each session, and a view of all of it, just before the session is packed. That
    /// is the last time that it is cheap to read. Give it `journal_usage::cache`, and the first count of the
    /// archive's tokens has nothing to unpack.
    #[must_use]
    pub fn before_packing(self, before_packing: fn(&Reader, &View)) -> Self {
        Self { settings: Settings { before_packing, ..self.settings }, ..self }
    }

    /// Sets what masks secrets, and whether it does so in every session. See [`Importer::masking`].
    #[must_use]
    pub fn masking(mut self, masker: Masker, always: bool) -> Self {
        self.settings.importer = self.settings.importer.masking(masker, always);
        self
    }

    /// Sets whether a run reads every stored byte. Otherwise it reads only the sessions whose files
    /// have another length or time than an archive left them with, and so misses a failing disk.
    #[must_use]
    pub fn verifies(self, verifies: bool) -> Self {
        Self { scope: if verifies { Scope::Verify } else { Scope::All }, ..self }
    }

    /// Takes back the note that `sessions` were [removed](crate::remove), so that their transcripts are archived
    /// again. The next run does the same for their subagents.
    ///
    /// # Errors
    ///
    /// [`Error::NotRemoved`] if one of them has no such note. Nothing is changed then.
    pub fn again(mut self, sessions: &[impl AsRef<str>]) -> Result<Self> {
        let store = &self.settings.store;
        for session in sessions {
            let session = store.reader(session)?.id().clone();
            if !store.is_removed(&session)? {
                let mut removed = Vec::from_iter(store.removed_names()?);
                let starts_so = |name: &SessionId| name.as_str().starts_with(session.as_str());
                if removed.iter().any(starts_so) {
                    removed.retain(starts_so);
                }
                return Err(Error::NotRemoved { session, removed });
            }
            self.again.insert(session);
        }
        self.again.iter().try_for_each(|session| store.set_removed(session, false))?;
        Ok(self)
    }

    /// Imports what is new in the transcripts at or below `paths`, on all cores. See
    /// [`tool_folders`](crate::tool_folders) for where the tools keep them.
    ///
    /// It also checks the archived sessions, and mends them from their sources, wherever those lie. A
    /// lost or corrupt blob is put back. A session with damaged records is
    /// [quarantined](Store::quarantine) and imported again, which the sink is told as a failure. A damaged
    /// session that was redacted is left as it is, since its source still has the secret.
    ///
    /// # Errors
    ///
    /// [`Error::Stopped`] or [`Error::NoThread`]. A file that fails goes to [`Sink::failure`], and stops no other.
    pub fn run(&mut self, paths: &[impl AsRef<Path>], sink: &mut dyn Sink) -> Result<Archived> {
        let paths: Vec<_> = paths.iter().map(|path| path.as_ref().to_owned()).collect();
        Ok(self.run_over(&paths, self.scope, sink)?.counts)
    }

    pub(super) fn run_over<'a>(
        &mut self,
        paths: &[PathBuf],
        scope: Scope,
        sink: &'a mut dyn Sink,
    ) -> Result<Tally<'a>> {
        let (mut tally, mut walk) = (Tally::new(sink), Walk::avoiding(self.settings.store.base()));
        for path in paths {
            walk.add(path, scope != Scope::Changes, &mut Reporter::new(tally.sink));
        }
        self.polled.update(&walk);
        let sessions = self.sessions_to_check(&walk.found, scope);
        for source in self.upkeep(&mut tally).check(sessions, scope == Scope::Verify)? {
            // A subagent's file is found through its parent's file.
            let source = source.ancestors().find_map(side_folder::owner).unwrap_or(source);
            walk.add(&source, true, &mut Reporter::default());
        }

        let (unchanged, changed): (Vec<_>, Vec<_>) = walk.found.into_iter().partition(|found| {
            self.index.get(&found.key).is_some_and(|(_, tracked)| found.is_unchanged(tracked))
        });
        (tally.counts.unchanged, tally.counts.skipped) = (unchanged.len() as u64, walk.skipped);
        tally.progress.total = Some(changed.iter().map(|found| found.stamp.bytes).sum());
        for (path, error) in walk.failed {
            tally.fail(&path, error);
        }
        if scope != Scope::Changes {
            // A run that was killed has left its drafts. If they stay, the next run or a `gc` takes them.
            let _ = self.settings.store.sweep(false);
        }
        // A subagent is named for its parent's session, so the parents go first.
        let (subagents, parents) = changed.into_iter().partition(|found| found.owner.is_some());
        for files in [parents, subagents] {
            let groups = self.jobs(files, &mut tally);
            self.take_subagents_back(&groups)?;
            self.run_in_rounds(groups, &mut tally)?;
        }
        self.again.clear();
        for stray in &walk.strays {
            strays::store(stray, &self.settings, &mut self.index, &mut tally)?;
        }

        self.upkeep(&mut tally).report_faults()?;
        if self.settings.packs {
            self.upkeep(&mut tally).pack_idle()?;
        }
        Ok(tally)
    }

    fn upkeep<'a, 'sink>(&'a mut self, tally: &'a mut Tally<'sink>) -> Upkeep<'a, 'sink> {
        Upkeep { settings: &self.settings, index: &mut self.index, tally }
    }

    fn sessions_to_check(&self, found: &[FoundFile], scope: Scope) -> Vec<SessionId> {
        if scope != Scope::Changes {
            return self.index.sessions.keys().cloned().collect();
        }
        let tracked = found.iter().filter_map(|found| self.index.get(&found.key));
        Vec::from_iter(BTreeSet::from_iter(tracked.map(|(session, _)| session.clone())))
    }

    /// The jobs for those of `files` that are transcripts. Jobs that prefer the same name run one after
    /// another, so that each run gives them the same sessions.
    fn jobs(&self, files: Vec<FoundFile>, tally: &mut Tally<'_>) -> Groups {
        let mut groups = Groups::new();
        let openings = map_on_all_cores(&files, 8, job::glance);
        for (found, opening) in files.into_iter().zip(openings) {
            let (path, bytes, is_named) = (found.path.clone(), found.stamp.bytes, found.is_named);
            let new_job = |opening| Job::new(found, opening, &self.index);
            match opening.and_then(|opening| opening.map(new_job).transpose()) {
                Ok(Some(job)) => {
                    groups.entry(job.preferred_id.clone()).or_default().push(job);
                    continue;
                }
                Ok(None) | Err(Error::UnknownFormat { .. }) => {
                    tally.counts.skipped += 1;
                    if is_named {
                        let reason = SkipReason::NoTranscript;
                        tally.sink.warning(Warning::Skipped { path, reason });
                    }
                }
                Err(error) => tally.fail(&path, error),
            }
            tally.advance(bytes);
        }
        for jobs in groups.values_mut() {
            // Codex's names start with the time, and a rollout comes after the rollout that it goes on
            // from. A file that a session follows comes before its copies.
            jobs.sort_by_cached_key(|job| {
                (
                    job.opening.heading.base.is_some(),
                    job.found.path.file_name().map(ToOwned::to_owned),
                    job.previous.as_ref().is_none_or(|(_, file)| file.is_copy),
                )
            });
        }
        groups
    }

    /// Takes back the removal of those of `groups` that belong to a session which was asked for again.
    fn take_subagents_back(&mut self, groups: &Groups) -> Result<()> {
        let mut owners = self.again.clone();
        while !owners.is_empty() {
            let is_owned = |job: &Job| job.owner().is_some_and(|owner| owners.contains(&owner));
            let owned = groups.iter().filter(|(_, jobs)| jobs.iter().any(is_owned));
            owners =
                owned.map(|(id, _)| id.clone()).filter(|id| !self.again.contains(id)).collect();
            for id in &owners {
                self.settings.store.set_removed(id, false)?;
                self.again.insert(id.clone());
            }
        }
        Ok(())
    }

    /// Runs each group after the groups that hold the start of its conversation.
    fn run_in_rounds(&mut self, mut groups: Groups, tally: &mut Tally<'_>) -> Result<()> {
        while !groups.is_empty() {
            let pending: BTreeSet<_> = groups.keys().cloned().collect();
            let waits = |job: &Job| {
                let holders = session_names::base_holders(&job.opening.heading);
                holders.iter().any(|id| *id != job.preferred_id && pending.contains(id))
            };
            let mut round: Groups;
            (groups, round) = groups.into_iter().partition(|(_, jobs)| jobs.iter().any(waits));
            if round.is_empty() {
                // They all wait for each other.
                round = std::mem::take(&mut groups);
            }
            let chooser = Chooser { settings: &self.settings, faulty: tally.faulty.clone() };
            for (file, choice) in workers::run(round.into_values().collect(), &chooser, tally)? {
                match choice {
                    Choice::Stored(done) => self.record(*done, tally),
                    Choice::LeftOut(session) => {
                        tally.counts.removed += 1;
                        // Its subagents are named for that session.
                        self.index.insert(&session, TrackedFile { is_stale: true, ..file });
                    }
                }
            }
        }
        Ok(())
    }

    fn record(&mut self, Done { session, file, change, is_mended }: Done, tally: &mut Tally<'_>) {
        let id = session.reader.id();
        match change {
            Change::None => tally.counts.unchanged += 1,
            Change::Added | Change::Rewritten => tally.counts.imported += 1,
        }
        tally.counts.rewritten += u64::from(change == Change::Rewritten);
        if is_mended {
            tally.mend(id);
        }
        tally.faulty.extend(session.cache.is_faulty.then(|| id.clone()));
        self.index.update(id, session.cache);
        self.index.insert(id, file);
    }
}
