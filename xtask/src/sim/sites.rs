//! The places in the libraries' source that ask for a sync.
//!
//! A function that syncs on its caller's behalf is `#[track_caller]`. Each call to one is then a
//! site of its own, and the sync inside it is none.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fmt, fs};

use anyhow::{Context, Result};

use super::disk::Action;
use crate::binary::root;

const LIBRARIES: [&str; 3] = ["journal-fs/src", "journal-chain/src", "journal-checkpoint/src"];
/// The seam itself, where the syncs are carried out.
const SEAM: &str = "journal-fs/src/disk";
/// Ends a line whose sync is always a backend's commit, and touches no file.
const BACKEND_ONLY: &str = "// on a backend";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    file: &'static str,
    line: u32,
}

impl Site {
    pub fn of(action: Action) -> Option<Self> {
        let (Action::Sync(caller) | Action::SyncDir(caller)) = action else { return None };
        Some(Self { file: caller.file(), line: caller.line() })
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// Every site that the source has, as `file:line`.
pub fn in_source() -> Result<BTreeSet<String>> {
    let mut sources = Vec::new();
    LIBRARIES.iter().try_for_each(|library| gather(Path::new(library), &mut sources))?;
    Ok(scan(&sources))
}

fn gather(path: &Path, sources: &mut Vec<(String, String)>) -> Result<()> {
    let (full, name) = (root().join(path), path.display().to_string());
    if full.is_file() {
        sources.push((name.clone(), fs::read_to_string(&full).context(name)?));
    } else if name != SEAM {
        for entry in fs::read_dir(&full).context(name)? {
            gather(&path.join(entry?.file_name()), sources)?;
        }
    }
    Ok(())
}

fn scan(sources: &[(String, String)]) -> BTreeSet<String> {
    // A sync that went round the seam would be a site that no workload reaches.
    let mut syncing = BTreeSet::from(["sync", "sync_dir", "sync_all", "sync_data", "fsync"]);
    let mut plain_lines = Vec::new();
    for (file, text) in sources {
        let (mut marked, mut forwards) = (false, false);
        for (index, line) in text.lines().enumerate() {
            let code = line.split("//").next().unwrap_or_default();
            marked |= code.trim() == "#[track_caller]";
            if let Some((_, signature)) = code.split_once("fn ") {
                forwards = std::mem::take(&mut marked);
                syncing.extend(signature.split(['(', '<']).next().filter(|_| forwards));
            } else if !forwards && !line.ends_with(BACKEND_ONLY) {
                plain_lines.push((file, index + 1, code));
            }
        }
    }
    let calls_one = |code: &str| {
        code.match_indices('(').any(|(at, _)| {
            let name = code[..at].rsplit(|c: char| !c.is_alphanumeric() && c != '_').next();
            name.is_some_and(|name| syncing.contains(name))
        })
    };
    let sites = plain_lines.into_iter().filter(|(_, _, code)| calls_one(code));
    sites.map(|(file, line, _)| format!("{file}:{line}")).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_forwarding_function_moves_its_site_to_its_callers() {
        let text = "#[track_caller]
            fn settle() {
                file.sync()
            }
            fn close() {
                settle(); // and not file.sync()
                resync();
                file.sync_all();
                outbox.sync() // on a backend
            }";
        let sites = super::scan(&[("a.rs".to_owned(), text.to_owned())]);
        assert_eq!(Vec::from_iter(sites), ["a.rs:6", "a.rs:8"]);
    }
}
