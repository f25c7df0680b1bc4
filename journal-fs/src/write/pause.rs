//! Letting go of a session between two writes, and taking it again without opening it anew.
//!
//! An open checks the tail and syncs several times, because the last writer may have died at any point. None
//! of that is needed if the last writer was this one, which the open segment shows: it is the same file, with
//! the same length and the same time of change.

use std::path::Path;
use std::sync::Arc;

use super::commit::Commit;
use super::journal::Journal;
use super::log::Settings;
use super::registry::Registry;
use super::state::{OpenSegment, Output};
use super::writer::Writer;
use crate::disk::{Open, Stat};
use crate::error::{Error, IoContext, Result};
use crate::head::HeadFile;
use crate::lock::Lock;
use crate::options::SyncPolicy;
use crate::position::Position;
use crate::read::{Reader, View};

/// A writer that has [paused](Journal::pause). It holds no lock and no descriptor.
///
/// All that it wrote is durable, but `HEAD` may not show that yet. Call [`finish`](Self::finish) within
/// 200 ms, so that a tail which is cut off later is noticed.
#[derive(Clone, Debug)]
pub struct Paused {
    /// Its `found` is the journal as the writer left it.
    settings: Settings,
    policy: SyncPolicy,
    segment: Stat,
    head: HeadFile,
}

impl Journal {
    /// Syncs, and lets go of the session at once, whatever clones are left. Unlike [`close`](Self::close), it
    /// leaves `HEAD` for later. [`Store::resume`](crate::Store::resume) takes the session again.
    ///
    /// # Errors
    ///
    /// `invalid_option` unless the session is in a directory and was opened [briefly](crate::Options::briefly),
    /// and as for [`sync`](Self::sync).
    pub fn pause(self) -> Result<Paused> {
        let writer = self.writer()?;
        let refusal =
            Error::InvalidOption("only a directory's session that was opened briefly can pause");
        let head = writer.head().filter(|_| writer.settings.is_brief);
        self.sync()?;
        let (output, _) = writer.commit.state().open_end()?;
        let (Some(head), Output::Segment(segment)) = (head, output) else {
            return Err(refusal);
        };
        let settings = Settings { found: self.latest()?, ..writer.settings.clone() };
        let segment = segment.file.stat().context("examine", &segment.path)?;
        let paused = Paused { settings, policy: self.policy().clone(), segment, head };
        self.abandon();
        Ok(paused)
    }
}

impl Paused {
    /// The session's directory.
    pub fn dir(&self) -> &Path {
        &self.settings.session.path
    }

    /// The journal as the writer left it.
    pub fn view(&self) -> &View {
        &self.settings.found
    }

    /// Writes `HEAD`, unless another writer has had the session since, and so has taken that over.
    ///
    /// # Errors
    ///
    /// `journal_locked` if another has the session now, and if the disk fails. No record is lost.
    pub fn finish(&self) -> Result<()> {
        let Settings { session, permissions, segment_cap, schema_version, .. } = &self.settings;
        let head = HeadFile::at(&self.end(), *segment_cap, schema_version, Some(&self.head));
        if head != self.head
            && let Some(_held) = self.take_again()?
        {
            head.write(session, *permissions)?;
        }
        Ok(())
    }

    fn end(&self) -> Position {
        self.settings.found.end
    }

    /// The lock and the open segment, if the session is still as the writer left it.
    fn take_again(&self) -> Result<Option<(Lock, OpenSegment)>> {
        let Settings { session, permissions, .. } = &self.settings;
        let (path, next) = (session.segment(self.end().segment), self.end().segment + 1);
        // Taking the lock creates its file, which must not appear in whatever else has this name now.
        if session.stat(&path)? != Some(self.segment) {
            return Ok(None);
        }
        let lock = match Lock::try_acquire(session, *permissions, false) {
            Err(Error::SessionNotFound { .. }) => return Ok(None),
            lock => lock?,
        };
        let Ok(file) = session.disk.open(&path, Open::Write) else { return Ok(None) };
        let is_unchanged = file.stat().is_ok_and(|now| now == self.segment)
            && self.segment.len == self.end().byte
            && session.stat(&session.segment(next))?.is_none()
            && session.stat(&session.packed_segment(self.end().segment))?.is_none();
        Ok(is_unchanged
            .then_some((lock, OpenSegment { file, path, identity: self.segment.identity })))
    }

    pub(crate) fn resume(&self) -> Result<Option<Journal>> {
        let Some((lock, segment)) = self.take_again()? else { return Ok(None) };
        let commit = Commit::new(self.end(), Output::Segment(Arc::new(segment)));
        let writer = Writer::new(self.settings.clone(), commit, lock, self.head.clone());
        // The kernel's lock keeps out the other opens of this process too.
        let session = self.settings.session.clone();
        let (share, _) = Registry::new().share(session.path.clone(), true, || Ok(writer))?;
        let reader = Reader::of_writer(session, Arc::downgrade(&share.writer) as _);
        Ok(Some(Journal::new(share, reader, self.policy.clone())))
    }
}
