//! Deleting the files of a session that nothing needs. Never a record.

use std::path::PathBuf;

use journal_core::SnapshotRef;

use super::writer::Writer;
use crate::disk::{Kind, if_present};
use crate::error::{IoContext, Result};
use crate::read::Reader;
use crate::session_dir::{HEAD, HOLDER, META, SNAPSHOTS, SessionDir, TORN, replaced_by};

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
        // `keep` is the caller's code, so it runs before the writer's lock is taken.
        let snapshots = unwanted_snapshots(session, keep)?;
        self.writer.with_head_at_rest(|| {
            let files = with_temporaries(session, snapshots)?;
            for Removed { path, .. } in &files {
                if_present(session.disk.remove_file(path)).context("remove", path)?;
            }
            Ok(files)
        })
    }
}

impl Reader {
    /// What [`Sweeper::retain`] would delete now.
    #[doc(hidden)]
    pub fn litter(&self, keep: impl Fn(&SnapshotRef) -> bool) -> Result<Vec<Removed>> {
        self.session.require()?;
        with_temporaries(&self.session, unwanted_snapshots(&self.session, keep)?)
    }
}

fn unwanted_snapshots(
    session: &SessionDir,
    keep: impl Fn(&SnapshotRef) -> bool,
) -> Result<Vec<String>> {
    let paths = session.list(SNAPSHOTS)?.into_iter().map(|name| format!("{SNAPSHOTS}/{name}"));
    Ok(paths.filter(|path| SnapshotRef::parse(path).is_some_and(|file| !keep(&file))).collect())
}

/// The files at `paths` within the session, and its temporary files, in order.
fn with_temporaries(session: &SessionDir, mut paths: Vec<String>) -> Result<Vec<Removed>> {
    for name in session.names()? {
        if replaced_by(&name).is_some_and(|target| [HEAD, META, HOLDER].contains(&target)) {
            paths.push(name);
        }
    }
    for dir in [SNAPSHOTS, TORN] {
        let names = session.list(dir)?.into_iter().filter(|name| replaced_by(name).is_some());
        paths.extend(names.map(|name| format!("{dir}/{name}")));
    }
    paths.sort_unstable();
    let mut files = Vec::new();
    for path in paths.iter().map(|path| session.join(path)) {
        if let Some(file) = session.stat(&path)?.filter(|stat| stat.kind != Kind::Dir) {
            files.push(Removed { path, bytes: file.len });
        }
    }
    Ok(files)
}
