//! The files at which a watch looks by itself, since the system may not tell of their changes.
//!
//! macOS tells of an append only when the file is closed, and Codex holds its rollout open. The index
//! in which Codex keeps its threads' names lies outside the folders that are watched.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::find::Walk;
use crate::tools::FileStamp;

/// How many transcripts are polled. Nobody has more sessions open.
const MAX_TRANSCRIPTS: usize = 128;

#[derive(Debug, Default)]
pub(super) struct PolledFiles {
    /// The transcripts that changed last, as they were when a walk last met them.
    transcripts: HashMap<PathBuf, FileStamp>,
    /// The indexes, as they were at the last look.
    indexes: HashMap<PathBuf, Option<FileStamp>>,
}

impl PolledFiles {
    /// Notes the files that a walk has met.
    pub fn update(&mut self, walk: &Walk) {
        self.transcripts.extend(walk.found.iter().map(|found| (found.path.clone(), found.stamp)));
        if self.transcripts.len() > MAX_TRANSCRIPTS {
            let mut all = Vec::from_iter(std::mem::take(&mut self.transcripts));
            all.sort_unstable_by_key(|(_, stamp)| Reverse(stamp.changed));
            self.transcripts.extend(all.into_iter().take(MAX_TRANSCRIPTS));
        }
        // An index may have changed since the walk read it, so the first look counts as a change.
        for index in walk.titles.indexes() {
            self.indexes.entry(index.clone()).or_default();
        }
    }

    /// The transcripts that have changed since the last look.
    pub fn changed_transcripts(&mut self) -> Vec<PathBuf> {
        let mut changed = Vec::new();
        self.transcripts.retain(|path, then| {
            let Some(now) = stamp(path) else { return false };
            changed.extend((std::mem::replace(then, now) != now).then(|| path.clone()));
            true
        });
        changed
    }

    /// Whether a thread may have been renamed since the last look.
    pub fn has_new_titles(&mut self) -> bool {
        let mut has_changed = false;
        for (path, then) in &mut self.indexes {
            let now = stamp(path);
            has_changed |= std::mem::replace(then, now) != now;
        }
        has_changed
    }
}

fn stamp(path: &Path) -> Option<FileStamp> {
    path.metadata().ok().as_ref().map(FileStamp::of)
}
