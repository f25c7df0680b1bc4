//! Keeping an archive up to date for as long as the caller likes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use journal_core::Progress;
use notify::{EventKind, RecursiveMode, Watcher};

use super::index::Index;
use super::run::{Archive, Scope};
use super::tally::{Archived, Tally};
use crate::error::{Error, Result};
use crate::report::{Sink, Warning};
use crate::tools::{paths, side_folder};

/// How long changes are gathered before they are imported.
const TICK: Duration = Duration::from_millis(500);

/// How often everything is looked through: for the changes that no system tells of, as on a network
/// drive; and when it tells of none.
const RESCAN: Duration = Duration::from_secs(300);
const UNWATCHED_RESCAN: Duration = Duration::from_secs(3);

/// How soon a file is tried again if its session was locked.
const RETRY: Duration = Duration::from_secs(3);

/// What the system has told of since the last look.
#[derive(Default)]
struct Changes {
    paths: BTreeSet<PathBuf>,
    /// Whether it has lost some.
    is_incomplete: bool,
}

impl Archive {
    /// Does a [`run`](Self::run), and then imports each change within about a second, until the sink
    /// stops it. A path that is absent is watched from when it appears. `report` is given the counts
    /// of the first run, and of each later one that imported, mended or failed anything. Only the
    /// first run [verifies](Self::verifies).
    ///
    /// # Errors
    ///
    /// It ends in [`Error::Stopped`], or if the store can't be listed or no thread started.
    pub fn watch(
        &mut self,
        paths: &[impl AsRef<Path>],
        sink: &mut dyn Sink,
        mut report: impl FnMut(Archived),
    ) -> Result<std::convert::Infallible> {
        let changes = Arc::new(Mutex::new(Changes::default()));
        let mut folders = Folders::new(paths, changes.clone(), sink);
        folders.watch_new(sink);
        let Tally { counts, mut locked, .. } =
            self.run_over(&folders.present(), self.scope, sink)?;
        report(counts);
        let (mut scanned, mut retried) = (Instant::now(), Instant::now());
        loop {
            std::thread::sleep(TICK);
            if sink.progress(Progress::default()).is_break() {
                return Err(Error::Stopped);
            }
            let mut changed =
                std::mem::take(&mut *changes.lock().unwrap_or_else(PoisonError::into_inner));
            changed.paths.extend(self.polled.changed_transcripts());
            changed.is_incomplete |= self.polled.has_new_titles();
            let has_new_folder = folders.watch_new(sink);
            if retried.elapsed() >= RETRY {
                retried = Instant::now();
                changed.paths.append(&mut locked);
            }
            let is_due = scanned.elapsed()
                >= if folders.watcher.is_some() { RESCAN } else { UNWATCHED_RESCAN };
            let tally = if is_due || has_new_folder || changed.is_incomplete {
                // Another program may have archived or removed sessions.
                self.index = Index::load(&self.settings.store)?;
                let tally = self.run_over(&folders.present(), Scope::All, sink)?;
                scanned = Instant::now();
                tally
            } else {
                let paths = changed.paths.iter().filter(|path| {
                    folders.covers(path) && !path.starts_with(self.settings.store.base())
                });
                let paths: BTreeSet<_> = paths.filter_map(|path| to_look_at(path)).collect();
                self.run_over(&Vec::from_iter(paths), Scope::Changes, sink)?
            };
            locked.extend(tally.locked);
            let counts = tally.counts;
            if counts.imported + counts.mended + counts.failed > 0 {
                report(counts);
            }
        }
    }
}

/// The transcript or the folder that a change at `path` is about, if it is still there.
fn to_look_at(path: &Path) -> Option<PathBuf> {
    let is_worth_a_look = || path.is_dir() || (paths::has_transcript_name(path) && path.exists());
    path.ancestors()
        .find_map(side_folder::owner)
        .or_else(|| is_worth_a_look().then(|| path.to_owned()))
}

/// The paths to be watched.
struct Folders {
    /// It is `None` once the system has refused to watch.
    watcher: Option<notify::RecommendedWatcher>,
    /// Each path, and what it was when it came to be watched.
    paths: Vec<(PathBuf, Option<u64>)>,
}

impl Folders {
    fn new(paths: &[impl AsRef<Path>], changes: Arc<Mutex<Changes>>, sink: &mut dyn Sink) -> Self {
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            let mut changes = changes.lock().unwrap_or_else(PoisonError::into_inner);
            match event {
                // Our own reading is among these.
                Ok(event) if matches!(event.kind, EventKind::Access(_)) => {}
                Ok(event) if !event.need_rescan() => changes.paths.extend(event.paths),
                _ => changes.is_incomplete = true,
            }
        });
        let watcher = watcher
            .map_err(|error| sink.warning(Warning::NotWatched { reason: error.to_string() }));
        let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        Self {
            watcher: watcher.ok(),
            paths: paths.iter().map(|path| (absolute(path.as_ref()), None)).collect(),
        }
    }

    fn present(&self) -> Vec<PathBuf> {
        self.paths.iter().map(|(path, _)| path.clone()).filter(|path| path.exists()).collect()
    }

    /// Whether a change at `path` may concern a watched one.
    fn covers(&self, path: &Path) -> bool {
        let mut roots = self.paths.iter().map(|(root, _)| root);
        roots.any(|root| {
            let resolved = root.canonicalize().unwrap_or_else(|_| root.clone());
            [root, &resolved]
                .iter()
                .any(|root| path.starts_with(root) || path.starts_with(root.with_extension("")))
        })
    }

    /// Watches the paths that have appeared, or were made anew. Returns whether there were any.
    fn watch_new(&mut self, sink: &mut dyn Sink) -> bool {
        let mut has_new = false;
        for (path, watched) in &mut self.paths {
            let inode = path.metadata().ok().map(|it| std::os::unix::fs::MetadataExt::ino(&it));
            if std::mem::replace(watched, inode) == inode || inode.is_none() {
                continue;
            }
            has_new = true;
            // A file's side folder lies beside it.
            let folder = path.parent().filter(|_| path.is_file()).unwrap_or(path);
            if let Some(Err(error)) =
                self.watcher.as_mut().map(|it| it.watch(folder, RecursiveMode::Recursive))
            {
                sink.warning(Warning::NotWatched { reason: error.to_string() });
                self.watcher = None;
            }
        }
        has_new
    }
}
