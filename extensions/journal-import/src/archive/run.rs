//! One run of an archive.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use journal_core::SessionId;
use journal_fs::threads::map_on_all_cores;
use journal_fs::{Options, Reader, Store};
use serde::Serialize;

use super::find::{Found, Walk};
use super::index::Index;
use super::job::{Done, Job, Setting};
use super::packing::Packer;
use super::poll::Recent;
use super::upkeep::Upkeep;
use super::workers::Workers;
use super::{choose, job, strays};
use crate::error::{Error, Result};
use crate::import::importer::Importer;
use crate::report::warning::{Reporter, Sink, SkipReason, Warning};
use crate::tools::side_folder as side;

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

/// What a run of an [`Archive`] did. A subagent's file counts as a transcript.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Archived {
    /// The transcripts that had something new, or whose side files had.
    pub imported: u64,
    /// Those that had nothing new.
    pub unchanged: u64,
    /// The files that are no transcripts.
    pub skipped: u64,
    /// The files and folders that could not be read or stored, the sessions that were found
    /// damaged, and the blobs that could not be put back. The sink is told of each.
    pub failed: u64,
    /// The sessions that got a blob back, or that were imported again because they were damaged.
    pub mended: u64,
}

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
    pub(super) store: Store,
    options: Options,
    importer: Importer,
    pub(super) index: Index,
    pub(super) recent: Recent,
    pub(super) scope: Scope,
    packs: bool,
    packer: Packer,
}

impl Archive {
    /// Reads what earlier runs remember. Sessions will be opened with `options`.
    ///
    /// # Errors
    ///
    /// [`Error::Journal`] if the store can't be listed.
    pub fn new(store: &Store, options: Options) -> Result<Self> {
        let options = options.exclusive(true);
        Ok(Self {
            store: store.clone(),
            importer: Importer::new().options(options.clone()),
            options,
            recent: Recent::default(),
            scope: Scope::All,
            index: Index::load(store)?,
            packs: true,
            packer: Packer { prepare: |_| {} },
        })
    }

    /// Sets whether the archived sessions are [packed](Store::pack) once their last event is a day
    /// old, as they are by default.
    #[must_use]
    pub fn packs(self, packs: bool) -> Self {
        Self { packs, ..self }
    }

    /// Sets whether a run reads every stored byte. Otherwise it reads only the sessions whose files
    /// have another length or time than an archive left them with, and so misses a failing disk.
    #[must_use]
    pub fn verifies(self, verifies: bool) -> Self {
        Self { scope: if verifies { Scope::Verify } else { Scope::All }, ..self }
    }

    /// Has `prepare` called, on any thread, with each session that is about to be packed. That is the
    /// last time that it is cheap to read, so `journal_usage::cache` belongs here.
    #[must_use]
    pub fn before_packing(self, prepare: fn(&Reader)) -> Self {
        Self { packer: Packer { prepare }, ..self }
    }

    /// Imports what is new in the transcripts at or below `paths`, on all cores. See
    /// [`tool_folders`](crate::tool_folders) for where the tools keep them.
    ///
    /// It also checks the archived sessions, and mends them from their sources, wherever those lie. A
    /// lost or corrupt blob is put back. A session with damaged records is
    /// [quarantined](Store::quarantine) and imported again, which the sink is told as a failure.
    ///
    /// # Errors
    ///
    /// [`Error::Stopped`] or [`Error::NoThread`]. A file that fails goes to [`Sink::failure`], and stops no other.
    pub fn run(&mut self, paths: &[impl AsRef<Path>], sink: &mut dyn Sink) -> Result<Archived> {
        let paths: Vec<_> = paths.iter().map(|path| path.as_ref().to_owned()).collect();
        self.take_in(&paths, self.scope, sink)
    }

    /// A run over `paths`.
    pub(super) fn take_in(
        &mut self,
        paths: &[PathBuf],
        scope: Scope,
        sink: &mut dyn Sink,
    ) -> Result<Archived> {
        let (mut workers, mut walk) = (Workers::new(sink), Walk::avoiding(self.store.base()));
        for path in paths {
            walk.add(path, scope != Scope::Changes, &mut Reporter::new(workers.sink));
        }
        self.recent.take_in(&walk);
        let sessions = self.sessions_to_check(&walk.found, scope);
        for source in self.upkeep().check(&sessions, scope == Scope::Verify, &mut workers)? {
            // A subagent's file is found through its parent's.
            let source = source.ancestors().find_map(side::owner).unwrap_or(source);
            walk.add(&source, true, &mut Reporter::new(&mut ()));
        }
        let (unchanged, changed): (Vec<_>, Vec<_>) =
            walk.found.into_iter().partition(|found| self.is_unchanged(found));
        (workers.counts.unchanged, workers.counts.skipped) = (unchanged.len() as u64, walk.skipped);
        workers.expect(changed.iter().map(|found| found.stamp.bytes).sum());
        for (path, error) in walk.failed {
            workers.fail(&path, error);
        }
        if scope != Scope::Changes {
            // A run that was killed has left its drafts. If they stay, the next run or a `gc` takes them.
            let _ = self.store.sweep(false);
        }
        let (subagents, others) = changed.into_iter().partition(|found| found.owner.is_some());
        for files in [others, subagents] {
            let groups = self.jobs(files, &mut workers);
            self.run_in_rounds(groups, &mut workers)?;
        }
        let opener = (&self.store, &self.options);
        strays::store_all(&walk.strays, opener, &mut self.index, &mut workers)?;
        self.upkeep().report_faults(&mut workers)?;
        if let Some(packer) = self.packs.then_some(self.packer) {
            self.upkeep().pack_idle(packer, &mut workers)?;
        }
        Ok(Archived { mended: workers.mended.len() as u64, ..workers.counts })
    }

    fn upkeep(&mut self) -> Upkeep<'_> {
        Upkeep { store: &self.store, options: &self.options, index: &mut self.index }
    }

    fn sessions_to_check(&mut self, found: &[Found], scope: Scope) -> Vec<SessionId> {
        let sessions = match scope {
            Scope::All | Scope::Verify => self.index.sessions.keys().cloned().collect(),
            Scope::Changes => {
                let known = found.iter().filter_map(|found| self.index.get(&found.key));
                Vec::from_iter(BTreeSet::from_iter(known.map(|(session, _)| session.clone())))
            }
        };
        if scope == Scope::Verify { sessions } else { self.upkeep().suspects(sessions) }
    }

    fn is_unchanged(&self, found: &Found) -> bool {
        self.index.get(&found.key).is_some_and(|(_, entry)| found.is_as(entry))
    }

    /// The jobs for those of `files` that are transcripts, by the name that they want. Jobs that want
    /// the same name run one after another, so that each run gives them the same sessions.
    fn jobs(&self, files: Vec<Found>, workers: &mut Workers<'_>) -> BTreeMap<SessionId, Vec<Job>> {
        let mut groups = BTreeMap::<_, Vec<Job>>::new();
        let openings = map_on_all_cores(&files, 8, job::glance);
        for (found, opening) in files.into_iter().zip(openings) {
            let (path, bytes, is_named) = (found.path.clone(), found.stamp.bytes, found.is_named);
            match opening
                .and_then(|it| it.map(|opening| Job::new(found, opening, &self.index)).transpose())
            {
                Ok(Some(job)) => {
                    groups.entry(job.wanted.clone()).or_default().push(job);
                    continue;
                }
                Ok(None) | Err(Error::UnknownFormat { .. }) => {
                    workers.counts.skipped += 1;
                    if is_named {
                        workers
                            .sink
                            .warning(Warning::Skipped { path, reason: SkipReason::NoTranscript });
                    }
                }
                Err(error) => workers.fail(&path, error),
            }
            workers.advance(bytes);
        }
        for jobs in groups.values_mut() {
            // Codex's names start with the time, and a rollout comes after the one that it goes on from.
            // A file that a session follows comes before its copies.
            jobs.sort_by_cached_key(|job| {
                (
                    job.opening.heading.base.is_some(),
                    job.found.path.file_name().map(ToOwned::to_owned),
                    job.known.as_ref().is_none_or(|(_, entry)| entry.is_copy),
                )
            });
        }
        groups
    }

    /// Runs each group after those that hold the start of its conversation.
    fn run_in_rounds(
        &mut self,
        mut groups: BTreeMap<SessionId, Vec<Job>>,
        workers: &mut Workers<'_>,
    ) -> Result<()> {
        while !groups.is_empty() {
            let pending: BTreeSet<_> = groups.keys().cloned().collect();
            let waits = |job: &Job| {
                job.opening
                    .base_holders()
                    .iter()
                    .any(|id| *id != job.wanted && pending.contains(id))
            };
            let (later, mut round): (BTreeMap<_, _>, _) =
                groups.into_iter().partition(|(_, jobs)| jobs.iter().any(waits));
            groups = later;
            if round.is_empty() {
                round = std::mem::take(&mut groups);
            }
            let (store, importer) = (&self.store, &self.importer);
            let (packer, faulty) = (self.packs.then_some(self.packer), &workers.faulty.clone());
            let setting = Setting { store, importer, packer, faulty };
            let run = |job: &Job, reporter: &mut Reporter<'_>| choose::run(job, setting, reporter);
            for done in workers.run(round.into_values().collect(), run)? {
                let Done { session, entry, memory, .. } = done;
                self.index.update(&session, memory);
                self.index.insert(&session, entry);
            }
        }
        Ok(())
    }
}
