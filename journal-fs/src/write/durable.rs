//! How much of a journal no crash can take back, for someone who is not its writer.

use std::io;
use std::sync::Arc;

use journal_core::Offset;
use rustix::io::Errno;

use super::recovery::write_again;
use crate::disk::Open;
use crate::error::{Error, IoContext, Result};
use crate::lock::{self, Lock, Purpose};
use crate::meta::Meta;
use crate::options::Options;
use crate::position::BatchTracker;
use crate::read::{Depth, Reader, View, survey};
use crate::session_dir::SessionDir;

impl Reader {
    /// The last offset of `view` that no crash can take back, or `after` if that is later. `after`
    /// is an earlier result of this call, or zero. The offset is not in the middle of a batch that
    /// the view has the rest of.
    ///
    /// Beside a live writer, that is as far as `HEAD` has got. If a writer died with records above
    /// `HEAD`, this syncs them. It holds the lock for that moment, and a writer that opens the
    /// session meanwhile waits.
    pub fn durable_end(&self, view: &View, after: Offset) -> Result<Offset> {
        self.find_durable_end(view, after).map_err(|it| self.session.unless_gone(view.created, it))
    }

    fn find_durable_end(&self, view: &View, after: Offset) -> Result<Offset> {
        let (head, last) = (self.durable_offset()?, view.last_offset());
        if self.session.backend.is_some() {
            return Ok(head.min(last).max(after));
        }
        if last <= after {
            return Ok(after);
        }
        // A fork that ends inside a batch counts only because HEAD says so, and the process that put
        // this HEAD in place may not have got as far as syncing its name.
        let dir = &self.session.path;
        unless_read_only(self.session.disk.sync_dir(dir)).context("sync", dir)?;
        if last <= head || sync_unless_written(&self.session)? {
            return Ok(last);
        }
        let (mut end, mut batch) = (after, BatchTracker::default());
        view.records(after.next()..=head).visit::<Error>(|line| {
            batch.advance(line);
            if !batch.is_inside_batch() {
                end = line.offset();
            }
            Ok(())
        })?;
        Ok(end)
    }
}

/// Makes the records above `HEAD` durable. Returns false if they are a live writer's.
fn sync_unless_written(session: &Arc<SessionDir>) -> Result<bool> {
    let permissions = Options::default().permissions(Meta::read(session)?.as_ref());
    let mut lock = match Lock::acquire(session, permissions, false) {
        Ok(lock) => Some(lock),
        Err(Error::Locked { .. }) => return Ok(false),
        Err(Error::Io { cause, .. } | Error::LockUnavailable { cause, .. })
            if rules_out_locking(&cause) =>
        {
            None
        }
        Err(error) => return Err(error),
    };
    match &mut lock {
        Some(lock) => lock.announce(Purpose::Syncing, permissions),
        None if lock::writer(session)?.is_some() => return Ok(false),
        None => {}
    }
    let survey = survey(session, Depth::Glance)?;
    let end = survey.view().intact()?.end;
    if survey.layout.is_live_packed {
        return Ok(true);
    }
    // Each older segment was synced before the next was created.
    let path = session.segment(end.segment);
    let how = if lock.is_some() { Open::Write } else { Open::Read };
    let file = session.disk.open(&path, how).context("open", &path)?;
    if lock.is_some() {
        write_again(&*file, survey.unanchored..end.byte).context("write", &path)?;
    }
    let synced = file.sync();
    // On a session that can be written, "read-only" means that the disk has just failed.
    if lock.is_some() { synced } else { unless_read_only(synced) }.context("sync", &path)?;
    Ok(true)
}

/// Media that can't be written have nothing to sync.
fn unless_read_only(synced: io::Result<()>) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, ReadOnlyFilesystem};
    match synced {
        Err(error) if matches!(error.kind(), InvalidInput | ReadOnlyFilesystem) => Ok(()),
        synced => synced,
    }
}

/// Whether this failure to lock is for good: the session can only be read, or there are no locks.
fn rules_out_locking(error: &io::Error) -> bool {
    let lasting =
        [Errno::ROFS, Errno::ACCESS, Errno::PERM, Errno::NOLCK, Errno::NOTSUP, Errno::NOSYS];
    Errno::from_io_error(error).is_some_and(|errno| lasting.contains(&errno))
}
