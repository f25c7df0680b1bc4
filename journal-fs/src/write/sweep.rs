//! Deleting the snapshots, blobs and temporary files that nothing needs, but never one that is being
//! stored. No record is ever deleted.

use std::path::PathBuf;
use std::sync::Arc;

use journal_core::{BlobRef, Digest, SnapshotRef};

use super::journal::Journal;
use super::outbox::Outbox;
use super::snapshot_lock::Role;
use super::writer::Writer;
use crate::disk::{Kind, if_present};
use crate::error::{Error, IoContext, Result};
use crate::read::Reader;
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
    writer: &'a Arc<Writer>,
}

impl Sweeper<'_> {
    /// Deletes each snapshot and blob that its function turns down, and the temporary files that
    /// crashes left. It appends nothing. Returns what it deleted, the blobs first.
    pub fn retain(
        &self,
        keep_snapshot: impl Fn(&SnapshotRef) -> bool,
        keep_blob: impl Fn(&Digest) -> bool,
    ) -> Result<Vec<Removed>> {
        let session = &self.writer.settings.session;
        // The two functions are the caller's code, so they run before the writer's lock is taken.
        let blobs = unwanted(session, BLOBS, BlobRef::hash_in, keep_blob)?;
        let snapshots = unwanted(session, SNAPSHOTS, SnapshotRef::parse, keep_snapshot)?;
        if let Some(outbox) = &self.writer.outbox {
            return self.delete_objects(outbox, [blobs, snapshots].concat());
        }
        self.writer.with_head_at_rest(|| {
            let mut removed = delete(session, blobs)?;
            removed.extend(delete(session, [snapshots, temporaries(session)?].concat())?);
            Ok(removed)
        })
    }

    /// Deletes these blobs durably, and what crashed puts left, which may be the same content. It
    /// appends nothing. Returns how many of the blobs were there.
    pub fn delete_blobs(&self, hashes: &[Digest]) -> Result<usize> {
        let session = &self.writer.settings.session;
        if let Some(outbox) = &self.writer.outbox {
            return Ok(self
                .delete_objects(outbox, hashes.iter().map(BlobRef::path_of).collect())?
                .len());
        }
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

    fn delete_objects(&self, outbox: &Outbox, names: Vec<String>) -> Result<Vec<Removed>> {
        let removed = existing(&self.writer.settings.session, names.clone())?;
        outbox.delete(names);
        self.writer.sync_unless_transaction().map(|()| removed) // on a backend
    }
}

impl Journal {
    /// Runs `work` while no snapshot or blob is being stored, and lets it delete those that aren't
    /// needed. Every record is durable by then, so a record that `work` sees will outlive a crash.
    /// Storing a snapshot or a blob from inside `work` is [`Reentrant`](Error::Reentrant).
    ///
    /// To delete whatever no record needs, use `journal_checkpoint::gc`, which is built on this.
    pub fn sweep<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&Sweeper<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let writer = self.writer()?;
        writer.commit.state().refuse_reentry()?;
        writer.snapshots.hold(Role::Sweeping, || {
            writer.sync_unless_transaction()?;
            work(&Sweeper { writer })
        })?
    }

    /// Stores a snapshot durably, then runs `append_pointer`, which appends the record that points at
    /// it. No [sweep](Self::sweep) runs in between. `file` must have the hash of `bytes`: that is not
    /// checked here, and a restore refuses a snapshot that doesn't match its name.
    pub fn with_snapshot<T, E: From<Error>>(
        &self,
        file: &SnapshotRef,
        bytes: &[u8],
        append_pointer: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        self.while_storing(|permissions| {
            if let Some(outbox) = self.outbox() {
                let mut upload = outbox.upload()?;
                upload.write(bytes).and_then(|()| upload.finish(file.to_string()))?;
            } else {
                self.session.ensure_subdir(SNAPSHOTS, permissions)?;
                self.session.replace(&self.session.join(&file.to_string()), bytes, permissions)?;
            }
            append_pointer()
        })
    }

    /// Runs `work`, which stores snapshots or blobs and then appends the records that name them. No
    /// [sweep](Self::sweep) runs meanwhile, so none is deleted before its record is there.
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
        let writer = self.writer()?;
        writer.commit.state().refuse_reentry()?;
        let is_outermost = !writer.snapshots.is_held_by_this_thread();
        let stored = writer.snapshots.hold(Role::Storing, || {
            writer.commit.state().healthy()?;
            work(writer.settings.permissions)
        })??;
        // On a backend, an object waits for the commit of the record that names it. Here none has come.
        if is_outermost && self.outbox().is_some_and(|it| it.has_changes()) {
            writer.sync_unless_transaction()?; // on a backend
        }
        Ok(stored)
    }
}

impl Reader {
    /// What [`Sweeper::retain`] would delete now. This leaves out the temporary files that a writer may
    /// be using: all of them beside someone else's writer, and those of `HEAD` through a [`Journal`].
    pub fn unneeded_files(
        &self,
        keep_snapshot: impl Fn(&SnapshotRef) -> bool,
        keep_blob: impl Fn(&Digest) -> bool,
    ) -> Result<Vec<Removed>> {
        let session = &self.session;
        session.require()?;
        let mut files = existing(session, unwanted(session, BLOBS, BlobRef::hash_in, keep_blob)?)?;
        let mut paths = unwanted(session, SNAPSHOTS, SnapshotRef::parse, keep_snapshot)?;
        if self.is_of_running_writer() {
            let temporaries = temporaries(session)?.into_iter();
            paths.extend(temporaries.filter(|path| replaced_by(path) != Some(HEAD)));
        } else if self.writer_pid()?.is_none() {
            paths.extend(temporaries(session)?);
        }
        files.extend(existing(session, paths)?);
        Ok(files)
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
    if session.backend.is_some() {
        return Ok(Vec::new());
    }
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
    if session.backend.is_some() {
        let objects =
            session.objects(None)?.into_iter().filter(|it| paths.binary_search(&it.name).is_ok());
        return Ok(objects
            .map(|it| Removed { path: session.join(&it.name), bytes: it.bytes })
            .collect());
    }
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
