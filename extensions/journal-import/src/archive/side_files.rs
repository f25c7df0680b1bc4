//! Storing a transcript's side files, and telling newer ones from those of an old backup.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;

use super::find::Found;
use super::memory::{Entry, Stamp};
use crate::import::transfer::Transfer;
use crate::report::warning::Reporter;
use crate::tools::side_folder::{Precedence, SideFile};

/// What is known of a transcript.
#[derive(Clone, Copy)]
pub(super) struct Entries<'a> {
    pub now: &'a Entry,
    /// Its entry from the last run that met it.
    pub before: Option<&'a Entry>,
    /// If it is a copy, the entry of the file that its session follows.
    pub followed: Option<&'a Entry>,
}

/// Stores the side files that have changed, and returns the stamps of those that need no second look.
pub(super) fn keep(
    found: &Found,
    entries: Entries<'_>,
    transfer: &mut Transfer<'_>,
    reporter: &mut Reporter<'_>,
) -> BTreeMap<String, Stamp> {
    // Files that were taken for old ones count once their transcript turns out to be the newest.
    let Entries { now, before, .. } = entries;
    let settled = before.filter(|it| !it.is_stale && (now.is_behind() || !it.is_behind()));
    let mut kept = BTreeMap::new();
    for (file, stamp) in &found.side_files {
        let stored = match settled.and_then(|entry| entry.side_files.get(&file.name)) {
            Some(known) if known == stamp => Ok(()),
            _ => reporter.in_file(&file.path, |reporter| {
                transfer.keep_side_file(file, precedence(file, entries), reporter)
            }),
        };
        match stored {
            Ok(()) => drop(kept.insert(file.name.clone(), *stamp)),
            Err(error) => reporter.fail(&file.path, error),
        }
    }
    // A subagent's results are saved in its parent's folder.
    if found.owner.is_none() {
        transfer.warn_of_missing(&[], reporter);
    }
    kept
}

fn precedence(file: &SideFile, Entries { now, before, followed }: Entries<'_>) -> Precedence {
    if !now.is_behind() {
        return Precedence::Always;
    }
    // A backup that was just made may have new times on old contents. It differs from the original in
    // that it has not been seen before, and that its transcript is the younger of the two.
    let is_original = followed.is_some_and(|other| now.stamp.changed <= other.stamp.changed);
    let written = file.path.metadata().ok().map(|it| (it.mtime(), it.mtime_nsec()));
    let stored = followed.and_then(|other| other.side_files.get(&file.name));
    let is_later = written >= stored.map(|stamp| stamp.changed);
    if (before.is_some() || is_original) && is_later {
        Precedence::UnlessShorter
    } else {
        Precedence::IfGrown
    }
}
