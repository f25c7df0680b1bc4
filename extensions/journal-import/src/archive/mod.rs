//! Importing every transcript below some folders, each into the session that has its tool's id.

mod find;
mod index;
mod job;
mod packing;
mod resume;
mod watch;
mod workers;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use journal_core::SessionId;
use journal_fs::threads::map_on_all_cores;
use journal_fs::{Depth, Options, Reader, Store};
use serde::Serialize;

use self::find::{Found, Walk};
use self::index::Index;
use self::job::{Job, Setting};
use self::packing::Packer;
use self::workers::Workers;
use crate::error::{Error, Result};
use crate::importer::Importer;
use crate::sink::{Reporter, Sink, SkipReason, Warning};

/// How many idle sessions are packed before the sink is asked whether to go on.
const PACKED_AT_A_TIME: usize = 32;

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
    /// The files and folders that could not be read or stored. The sink is told of each.
    pub failed: u64,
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
    store: Store,
    importer: Importer,
    index: Index,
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
        let importer = Importer::new().options(options.exclusive(true));
        Ok(Self {
            store: store.clone(),
            importer,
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

    /// Has `prepare` called, on any thread, with each session that is about to be packed. That is the
    /// last time that it is cheap to read, so `journal_usage::cache` belongs here.
    #[must_use]
    pub fn before_packing(self, prepare: fn(&Reader)) -> Self {
        Self { packer: Packer { prepare }, ..self }
    }

    /// Imports what is new in the transcripts at or below `paths`, on all cores. See
    /// [`tool_folders`](crate::tool_folders) for where the tools keep them.
    ///
    /// # Errors
    ///
    /// [`Error::Stopped`] or [`Error::NoThread`]. A file that fails goes to [`Sink::failure`], and stops no other.
    pub fn run(&mut self, paths: &[impl AsRef<Path>], sink: &mut dyn Sink) -> Result<Archived> {
        let paths: Vec<_> = paths.iter().map(|path| path.as_ref().to_owned()).collect();
        self.take_in(&paths, true, sink)
    }

    /// A run over `paths`, which the caller has named, or in which something has changed.
    fn take_in(
        &mut self,
        paths: &[PathBuf],
        are_named: bool,
        sink: &mut dyn Sink,
    ) -> Result<Archived> {
        let mut walk = Walk::avoiding(self.store.base());
        for path in paths {
            walk.add(path, are_named, &mut Reporter::new(sink));
        }
        let (unchanged, changed): (Vec<_>, Vec<_>) =
            walk.found.into_iter().partition(|found| self.is_unchanged(found));
        let counts = Archived {
            unchanged: unchanged.len() as u64,
            skipped: walk.skipped,
            ..Archived::default()
        };
        let mut workers =
            Workers::new(sink, counts, changed.iter().map(|found| found.stamp.bytes).sum());
        for (path, error) in walk.failed {
            workers.fail(&path, error);
        }
        if are_named {
            // A run that was killed has left its drafts. If they stay, the next run or a `gc` takes them.
            let _ = self.store.sweep(false);
        }
        let (subagents, others) = changed.into_iter().partition(|found| found.owner.is_some());
        for files in [others, subagents] {
            let groups = self.jobs(files, &mut workers);
            self.run_in_rounds(groups, &mut workers)?;
        }
        if self.packs {
            self.pack_idle(&mut workers)?;
        }
        Ok(workers.counts)
    }

    /// Packs the sessions that have become idle since they were last imported into.
    fn pack_idle(&mut self, workers: &mut Workers<'_>) -> Result<()> {
        let idle = self.index.unpacked.extract_if(|_, last_event| packing::is_idle(*last_event));
        let (store, idle) = (&self.store, Vec::from_iter(idle.map(|(session, _)| session)));
        let packer = self.packer;
        for sessions in idle.chunks(PACKED_AT_A_TIME) {
            let packed =
                map_on_all_cores(sessions, 1, |it| packer.pack_if_idle(store, it, Depth::Whole));
            for (session, result) in sessions.iter().zip(packed) {
                match result {
                    Ok(later) => {
                        self.index.unpacked.extend(later.map(|time| (session.clone(), time)))
                    }
                    Err(error) => workers.fail(&store.session_dir(session)?, error.into()),
                }
            }
            workers.go_on()?;
        }
        Ok(())
    }

    fn is_unchanged(&self, found: &Found) -> bool {
        self.index.get(&found.key).is_some_and(|(_, entry)| {
            let mut side_files = found.side_files.iter();
            entry.stamp == found.stamp
                && side_files.all(|(file, stamp)| entry.side_files.get(&file.name) == Some(stamp))
        })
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
            jobs.sort_by_cached_key(|job| {
                (
                    job.opening.heading.base.is_some(),
                    job.found.path.file_name().map(ToOwned::to_owned),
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
            let setting = Setting { store, importer, packer: self.packs.then_some(self.packer) };
            let run = |job: &Job, reporter: &mut Reporter<'_>| job.run(setting, reporter);
            for (session, entry) in workers.run(round.into_values().collect(), run)? {
                let last_event = packing::last_unpacked_event(&store.reader(&session)?);
                self.index.unpacked.extend(last_event.map(|time| (session.clone(), time)));
                self.index.insert(session, entry);
            }
        }
        Ok(())
    }
}
