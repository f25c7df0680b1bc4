//! The handle through which a session is written.

use std::ops::Deref;
use std::sync::{Arc, PoisonError};

use journal_core::{Event, IntoEvent, Offset, SnapshotRef};

use super::commit::{Events, Request, Ticket};
use super::registry::Share;
use super::writer::Writer;
use super::{Pending, Sweeper};
use crate::options::SyncPolicy;
use crate::session_dir::SNAPSHOTS;
use crate::sync::mpsc;
use crate::{Error, Reader, Result, View};

/// From this many events on, checking a batch takes longer than waking a second thread for it.
const LONG_BATCH: usize = 256;
/// How many events of a long batch are handed over at a time.
const PART: usize = 32;

/// The consecutive offsets that one call's events were given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Appended {
    before: Offset,
    len: u64,
}

impl Appended {
    pub(crate) fn after(before: Offset, len: u64) -> Self {
        Self { before, len }
    }

    /// The part that is at or below `offset`.
    pub(crate) fn up_to(self, offset: Offset) -> Self {
        let before = self.before.min(offset);
        Self { before, len: self.len.min(offset.get() - before.get()) }
    }

    /// The first event's offset.
    pub fn first(&self) -> Offset {
        self.before.next()
    }

    /// The last event's offset or, if there were none, where the journal ended.
    pub fn last(&self) -> Offset {
        self.before.plus(self.len)
    }

    /// The number of events.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether there were no events.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Each event's offset.
    pub fn offsets(&self) -> impl Iterator<Item = Offset> + use<> {
        (self.first().get()..=self.last().get()).map(Offset::new)
    }
}

/// An [`append_each`](Journal::append_each) that stopped part of the way.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{error}")]
pub struct Partial {
    /// The events before the failure, which are stored.
    pub appended: Appended,
    /// Why the next one is not.
    pub error: Error,
}

impl From<Partial> for Error {
    fn from(partial: Partial) -> Self {
        partial.error
    }
}

#[derive(Debug)]
struct Handle {
    share: Share,
    reader: Reader,
    policy: SyncPolicy,
}

/// A session that is open for writing. Clone it to share it between threads; the last handle
/// closes it. It dereferences to its [`Reader`].
#[derive(Clone, Debug)]
pub struct Journal(Arc<Handle>);

impl Journal {
    pub(crate) fn new(share: Share, reader: Reader, policy: SyncPolicy) -> Self {
        Self(Arc::new(Handle { share, reader, policy }))
    }

    fn writer(&self) -> &Arc<Writer> {
        &self.0.share.writer
    }

    fn enqueue(&self, events: Events, background: bool) -> Result<Arc<Ticket>> {
        let ticket = Ticket::new(self.0.policy.syncs(events.ready()));
        self.writer().enqueue(Request { events, ticket: ticket.clone() }, background)?;
        Ok(ticket)
    }

    /// Appends one event and returns its offset. By default it is durable on return.
    pub fn append(&self, event: impl IntoEvent) -> Result<Offset> {
        Ok(self.append_many([event])?.last())
    }

    /// Appends events as one batch: consecutive, and all or nothing, whether an event is refused,
    /// the machine crashes or a reader is looking.
    pub fn append_many(
        &self,
        events: impl IntoIterator<Item = impl IntoEvent>,
    ) -> Result<Appended> {
        let events: Vec<_> = events.into_iter().collect();
        // Which events a batched handle syncs for can't be told before they have been checked.
        let ticket = if events.len() >= LONG_BATCH && self.0.policy.syncs(&[]) {
            self.hand_over(events)?
        } else {
            self.enqueue(Events::Batch(checked(events)?), false)?
        };
        Ok(self.writer().drive(&ticket)?)
    }

    /// Has the pool hash and write the start of a long batch while this thread checks the rest.
    fn hand_over(&self, events: Vec<impl IntoEvent>) -> Result<Arc<Ticket>> {
        let (sender, parts) = mpsc::channel();
        let ticket = self.enqueue(Events::Arriving(events.len(), parts), true)?;
        let mut events = events.into_iter().map(IntoEvent::into_event);
        // Nobody receives once the batch has failed.
        while events.len() > 0 && sender.send(events.by_ref().take(PART).collect()).is_ok() {}
        Ok(ticket)
    }

    /// Appends events that are independent of each other, with one sync. They are consecutive. If
    /// one fails, or the machine crashes, those before it stay.
    pub fn append_each(&self, events: Vec<Event>) -> Result<Appended, Partial> {
        let nothing = |error| Partial { appended: Appended::after(self.last_offset(), 0), error };
        let ticket = self.enqueue(Events::Each(events), false).map_err(nothing)?;
        self.writer().drive(&ticket)
    }

    /// Shows `check` the freshest records and appends, as one batch, the events that it returns.
    /// Nothing can be appended in between, so keep it short, and don't have it wait for another
    /// thread's append. If it fails or panics, nothing is appended and the journal goes on.
    ///
    /// ```
    /// # use journal_fs::{Error, Offset, Options, Store};
    /// # let base = tempfile::tempdir()?;
    /// # let journal = Store::new(&base).open("s", Options::default())?;
    /// let only_if_empty = |view: &journal_fs::View| {
    ///     view.expect_end(Offset::ZERO)?;
    ///     Ok::<_, Error>([r#"{"first": true}"#])
    /// };
    /// assert!(journal.append_checked(only_if_empty).is_ok());
    /// assert_eq!(journal.append_checked(only_if_empty).unwrap_err().code(), "conflict");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn append_checked<I, E>(
        &self,
        check: impl FnOnce(&View) -> Result<I, E>,
    ) -> Result<Appended, E>
    where
        I: IntoIterator<Item: IntoEvent>,
        E: From<Error>,
    {
        let ticket = self.writer().write_checked(|view| {
            let events = checked(check(view)?)?;
            let synced = self.0.policy.syncs(&events);
            Ok::<_, E>((events, synced))
        })?;
        Ok(self.writer().drive(&ticket).map_err(Error::from)?)
    }

    /// Queues events as one batch, and returns at once without touching the disk. They land in the
    /// order of the calls, whether or not anyone waits for them.
    pub fn submit(&self, events: impl IntoIterator<Item = impl IntoEvent>) -> Pending {
        let ticket = checked(events).and_then(|events| self.enqueue(Events::Batch(events), true));
        Pending::new(self.writer().clone(), ticket)
    }

    /// Appends lines that another journal stored, byte for byte and without their newlines, and
    /// syncs them. Each must be the next record here and, in a chain, verify; one that doesn't is
    /// `damaged`. After an error, some of the lines before it may be stored.
    pub fn copy_lines<E: From<Error>>(
        &self,
        lines: impl IntoIterator<Item = Result<impl AsRef<[u8]>, E>>,
    ) -> Result<Appended, E> {
        self.writer().copy(lines.into_iter())
    }

    /// Makes everything that was appended or submitted durable.
    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.writer().sync()
    }

    /// The offset of the last record that was written, or zero.
    pub fn last_offset(&self) -> Offset {
        self.writer().commit.state().written.offset
    }

    /// Whether the journal is hash-chained.
    pub fn is_chained(&self) -> bool {
        self.writer().settings.mode.is_chained()
    }

    /// The journal as the writer knows it. Unlike [`Reader::view`] this reads nothing, so it suits
    /// a caller who asks after every turn. Records are still checked as they are read.
    pub fn latest(&self) -> Result<View> {
        self.writer().view()
    }

    /// Stores a snapshot durably, then runs `point`, which appends the record that points at it.
    /// No [sweep](Self::sweep) runs in between. The caller vouches that `file` names `bytes`.
    pub fn with_snapshot<T, E: From<Error>>(
        &self,
        file: &SnapshotRef,
        bytes: &[u8],
        point: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let Writer { settings, snapshots, commit, .. } = &**self.writer();
        commit.state().not_in_check()?;
        let _pinned = snapshots.read().unwrap_or_else(PoisonError::into_inner);
        commit.state().healthy()?;
        let session = &settings.session;
        session.ensure_subdir(SNAPSHOTS, settings.permissions)?;
        session.replace(&session.join(&file.to_string()), bytes, settings.permissions)?;
        point()
    }

    /// Runs `work` while no snapshot is being written, and lets it delete files that aren't needed.
    /// Every record is durable by then, so a pointer that `work` sees will outlive a crash.
    pub fn sweep<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&Sweeper<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let writer = self.writer();
        writer.commit.state().not_in_check()?;
        let _alone = writer.snapshots.write().unwrap_or_else(PoisonError::into_inner);
        writer.sync()?;
        work(&Sweeper::new(writer))
    }

    /// Syncs, and gives up this handle. If it was the last, `HEAD` is written and the lock is let
    /// go. Dropping does the same, but can only log an error.
    pub fn close(self) -> Result<()> {
        let synced = self.sync();
        let closed = Arc::into_inner(self.0).map_or(Ok(()), |mut handle| handle.share.close());
        synced.and(closed)
    }
}

impl Deref for Journal {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.0.reader
    }
}

fn checked(events: impl IntoIterator<Item = impl IntoEvent>) -> Result<Vec<Event>> {
    let events = events.into_iter().map(IntoEvent::into_event).enumerate();
    events.map(|(index, event)| event.map_err(|cause| Error::Refused { index, cause })).collect()
}
