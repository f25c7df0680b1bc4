//! A write in two steps, for a caller on an event loop. The first makes records of the caller's objects, and
//! touches no file or server. The second stores them, and needs neither the objects nor the host's lock.

use std::fmt;

use journal_core::{Digest, Offset};
use journal_fs::{Journal, Summary};

use super::entries::{Key, Write};
use super::putting::{self, NewCheckpoint};
use super::saver::{Cached, Saver, ThreadId};
use super::serializer::Serializer;
use super::thread::{Batch, ThreadState};
use crate::error::{Error, Result};
use crate::sessions::Taken;

/// What one call of a graph hands over.
#[derive(Debug)]
pub enum Change<V> {
    /// As for [`Saver::put`].
    Checkpoint(NewCheckpoint<V>),
    /// As for [`Saver::put_writes`]: a checkpoint's namespace and id, and its writes.
    Writes(String, String, Vec<Write<V>>),
}

/// A write that waits for [`Saver::store`]. Until then, or until it is dropped, other calls on its thread wait.
pub struct StagedWrite<S: Serializer> {
    thread: ThreadId,
    taken: Taken<ThreadState<S>>,
    /// The last record of the thread that it was built on.
    head: (Offset, Digest),
    batch: (Batch, Option<Summary>),
}

impl<S: Serializer> fmt::Debug for StagedWrite<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StagedWrite").field("thread", &self.thread).finish_non_exhaustive()
    }
}

impl<S: Serializer> Saver<S> {
    /// The first step of a write. The changes are stored as one batch, in which only one may be a checkpoint.
    /// It builds on the cached thread, or else on an empty one.
    ///
    /// # Errors
    ///
    /// [`Error::NotAtHand`] if it would have to wait or to read, and as [`put`](Self::put) does. After any
    /// error, only the calls in one step can tell what the thread as it is now makes of each change.
    pub fn stage(&self, thread: ThreadId, changes: &[Change<S::Object>]) -> Result<StagedWrite<S>> {
        let mut checkpoints = changes.iter().filter_map(|change| match change {
            Change::Checkpoint(checkpoint) => Some(&checkpoint.metadata),
            Change::Writes(..) => None,
        });
        let metadata = checkpoints.next();
        // A checkpoint is built on its parent, which must be stored.
        if self.needs_host_to_read() || checkpoints.next().is_some() {
            return Err(Error::NotAtHand);
        }
        let mut taken = self.sessions.take_at_hand(&thread.name())?;
        let head = taken.session.head().unwrap_or((Offset::ZERO, Digest::GENESIS));
        let ((), batch, summary) = self.build(&mut taken.session, metadata, |thread| {
            changes.iter().try_for_each(|change| match change {
                Change::Checkpoint(checkpoint) => {
                    putting::stage_checkpoint(thread, checkpoint, None)
                }
                Change::Writes(namespace, id, writes) => {
                    putting::stage_writes(thread, Key { namespace, id }, writes, None)
                }
            })
        })?;
        taken.hand_over();
        Ok(StagedWrite { thread, taken, head, batch: (batch, summary) })
    }

    /// The second step of a write, on any thread.
    ///
    /// # Errors
    ///
    /// Any of the kind `Locked` means that nothing was stored, because someone else has the thread or has
    /// changed it. Then make the write in one step.
    pub fn store(
        &self,
        StagedWrite { thread, mut taken, head, batch }: StagedWrite<S>,
    ) -> Result<()> {
        let mut batch = Some(batch);
        let append = |session: &mut Cached<S>, journal: &Journal| {
            let (batch, summary) =
                batch.take().filter(|_| session.head() == Some(head)).ok_or(Error::NotAtHand)?;
            batch.append_to(journal)?;
            session.new_summary = summary;
            Ok(())
        };
        let stored = self.sessions.write_to(
            &mut taken.session,
            || thread.options(),
            &self.serializer,
            append,
        );
        if stored.is_err() {
            taken.session.drop_staged();
        }
        taken.put_back();
        stored
    }

    /// Whether even a [`refresh`](Self::refresh) needs the host's lock, for its cipher. No write can be staged then.
    pub fn needs_host_to_read(&self) -> bool {
        self.serializer.seals()
    }

    /// Brings a thread's cached state up to date, for a saver that [uses only that](crate::Sessions::at_hand).
    /// It returns whether the thread exists.
    pub fn refresh(&self, thread: &ThreadId) -> Result<bool> {
        self.sessions
            .read(&thread.name(), &self.serializer, |session: &mut Cached<S>| Ok(session.exists()))
    }
}
