//! Deleting the files of a session that nothing needs. Never a record.

use std::path::PathBuf;

use journal_core::SnapshotRef;

use super::writer::Writer;
use crate::disk::{Kind, if_present};
use crate::error::IoContext;
use crate::session_dir::{HEAD, HOLDER, META, SNAPSHOTS, TEMPORARY_SUFFIX, TORN};
use crate::sync::lock;
use crate::{Reader, Result};

/// Something that was deleted or, in a dry run, would be.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Removed {
    /// Where it was.
    pub path: PathBuf,
    /// Its size.
    pub bytes: u64,
}

/// The right to delete snapshots, from [`Journal::sweep`](crate::Journal::sweep).
#[derive(Debug)]
pub struct Sweeper<'a> {
    writer: &'a Writer,
}

impl<'a> Sweeper<'a> {
    pub(crate) fn new(writer: &'a Writer) -> Self {
        Self { writer }
    }

    /// Deletes the temporary files that crashes left, and each snapshot that `keep` turns down.
    pub fn retain(&self, keep: impl Fn(&SnapshotRef) -> bool) -> Result<Vec<Removed>> {
        let session = &self.writer.settings.session;
        // With this, no HEAD is being written, and the session's lock can't be let go.
        let _anchor = lock(&self.writer.anchor);
        self.writer.commit.state().healthy()?;
        let litter = Reader::new(session.clone()).litter(keep)?;
        for Removed { path, .. } in &litter {
            if_present(session.disk.remove_file(path)).context("remove", path)?;
        }
        Ok(litter)
    }
}

impl Reader {
    /// What [`Sweeper::retain`] would delete now.
    pub fn litter(&self, keep: impl Fn(&SnapshotRef) -> bool) -> Result<Vec<Removed>> {
        let session = &self.session;
        let mut paths = Vec::new();
        for name in session.disk.list(&session.path).context("list", &session.path)? {
            if replaced_by(&name).is_some_and(|target| [HEAD, META, HOLDER].contains(&target)) {
                paths.push(session.join(&name));
            }
        }
        for dir in [SNAPSHOTS, TORN] {
            for name in session.list(dir)? {
                let path = format!("{dir}/{name}");
                if replaced_by(&name).is_some()
                    || SnapshotRef::parse(&path).is_some_and(|it| !keep(&it))
                {
                    paths.push(session.join(&path));
                }
            }
        }
        paths.sort_unstable();
        let mut litter = Vec::new();
        for path in paths {
            let file = session.stat(&path)?.filter(|stat| stat.kind != Kind::Dir);
            litter.extend(file.map(|file| Removed { path, bytes: file.len }));
        }
        Ok(litter)
    }
}

/// If `name` is one of our temporaries, the file that it was to replace.
pub(super) fn replaced_by(name: &str) -> Option<&str> {
    let (target, attempt) = name.strip_suffix(TEMPORARY_SUFFIX)?.rsplit_once('.')?;
    attempt.parse::<u32>().is_ok().then_some(target)
}
