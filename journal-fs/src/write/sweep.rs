//! Deleting the files of a session that nothing needs. Never a record.

use std::path::PathBuf;

use journal_core::{BlobRef, Digest, SnapshotRef};

use super::journal::Journal;
use super::snapshot_lock::Role;
use super::writer::Writer;
use crate::disk::{Kind, if_present};
use crate::error::{Error, IoContext, Result};
use crate::read::{LiveWriter, Reader};
use crate::session_dir::{
    BLOBS, CACHE_SUFFIX, HEAD, HOLDER, META, Permissions, SEGMENTS, SNAPSHOTS, SessionDir, TORN,
    replaced_by,
};

/// Something that was deleted or, in a dry run, would be.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Removed {
    /// Where it was.
    pub path: PathBuf,
    /// Its size.
    pub bytes: u64,
}

/// The right to delete snapshots and blobs, from [`Journal::sweep`].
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
        let snapshots = unwanted(session, SNAPSHOTS, SnapshotRef::parse, keep)?;
        self.writer
            .with_head_at_rest(|| delete(session, [snapshots, temporaries(session)?].concat()))
    }

    /// Deletes each blob that `keep` turns down.
    pub fn retain_blobs(&self, keep: impl Fn(&Digest) -> bool) -> Result<Vec<Removed>> {
        let session = &self.writer.settings.session;
        let blobs = unwanted(session, BLOBS, BlobRef::hash_in, keep)?;
        self.writer.with_head_at_rest(|| delete(session, blobs))
    }

    /// Deletes these blobs durably, and what crashed puts left, which may be the same content. It
    /// appends nothing. Returns how many of the blobs were there.
    pub fn delete_blobs(&self, hashes: &[Digest]) -> Result<usize> {
        let session = &self.writer.settings.session;
        if !session.has_dir(BLOBS)? {
            return Ok(0);
        }
        self.writer.with_head_at_rest(|| {
            delete(session, temporaries_in(session, BLOBS)?)?;
            let deleted = delete(session, hashes.iter().map(BlobRef::path_of).collect())?;
            // Even if nothing was there: an earlier attempt may have died before this.
            let dir = session.join(BLOBS);
            session.disk.sync_dir(&dir).context("sync", &dir)?;
            Ok(deleted.len())
        })
    }
}

impl Journal {
    /// Runs `work`, which stores files and then the records that name them. No sweep runs meanwhile.
    #[doc(hidden)]
    pub fn without_sweeps<T, E: From<Error>>(
        &self,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        self.while_storing(|_| work())
    }

    /// Like [`without_sweeps`](Self::without_sweeps). `work` is given the modes for new files.
    pub(crate) fn while_storing<T, E: From<Error>>(
        &self,
        work: impl FnOnce(Permissions) -> Result<T, E>,
    ) -> Result<T, E> {
        let writer = self.own_writer::<Writer>().ok_or(Error::Closed)?;
        writer.refuse_inherited()?;
        writer.commit.state().refuse_reentry()?;
        writer.snapshots.hold(Role::Storing, || {
            writer.commit.state().healthy()?;
            work(writer.settings.permissions)
        })?
    }
}

impl Reader {
    /// What [`Sweeper::retain`] would delete now. Beside a writer that this is no handle of, that
    /// leaves out the temporary files, since it may be writing them.
    #[doc(hidden)]
    pub fn unneeded_files(&self, keep: impl Fn(&SnapshotRef) -> bool) -> Result<Vec<Removed>> {
        let session = &self.session;
        session.require()?;
        let mut paths = unwanted(session, SNAPSHOTS, SnapshotRef::parse, keep)?;
        let running = self.own_writer::<Writer>().filter(|it| it.readable().is_some());
        if let Some(writer) = running {
            return writer.with_head_at_rest(|| {
                paths.extend(temporaries(session)?);
                existing(session, paths)
            });
        }
        if self.writer_pid()?.is_none() {
            paths.extend(temporaries(session)?);
        }
        existing(session, paths)
    }

    /// What [`Sweeper::retain_blobs`] would delete now.
    #[doc(hidden)]
    pub fn unneeded_blobs(&self, keep: impl Fn(&Digest) -> bool) -> Result<Vec<Removed>> {
        existing(&self.session, unwanted(&self.session, BLOBS, BlobRef::hash_in, keep)?)
    }
}

/// The paths in the folder `dir` that `parse` knows and `keep` turns down.
fn unwanted<T>(
    session: &SessionDir,
    dir: &str,
    parse: fn(&str) -> Option<T>,
    keep: impl Fn(&T) -> bool,
) -> Result<Vec<String>> {
    let paths = session.list(dir)?.into_iter().map(|name| format!("{dir}/{name}"));
    Ok(paths.filter(|path| parse(path).is_some_and(|file| !keep(&file))).collect())
}

/// The paths of all the session's temporary files.
fn temporaries(session: &SessionDir) -> Result<Vec<String>> {
    let mut paths = session.names()?;
    paths.retain(|name| {
        replaced_by(name)
            .is_some_and(|it| [HEAD, META, HOLDER].contains(&it) || it.ends_with(CACHE_SUFFIX))
    });
    for dir in [SEGMENTS, SNAPSHOTS, BLOBS, TORN] {
        paths.extend(temporaries_in(session, dir)?);
    }
    Ok(paths)
}

fn temporaries_in(session: &SessionDir, dir: &str) -> Result<Vec<String>> {
    let names = session.list(dir)?.into_iter().filter(|name| replaced_by(name).is_some());
    Ok(names.map(|name| format!("{dir}/{name}")).collect())
}

/// The files that are at `paths` within the session, in order.
fn existing(session: &SessionDir, mut paths: Vec<String>) -> Result<Vec<Removed>> {
    paths.sort_unstable();
    let mut files = Vec::new();
    for path in paths.iter().map(|path| session.join(path)) {
        if let Some(file) = session.stat(&path)?.filter(|stat| stat.kind != Kind::Dir) {
            files.push(Removed { path, bytes: file.len });
        }
    }
    Ok(files)
}

/// Deletes the files at `paths` within the session, and returns those that were there.
fn delete(session: &SessionDir, paths: Vec<String>) -> Result<Vec<Removed>> {
    let files = existing(session, paths)?;
    for Removed { path, .. } in &files {
        if_present(session.disk.remove_file(path)).context("remove", path)?;
    }
    Ok(files)
}
