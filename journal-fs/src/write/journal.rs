//! The handle through which a session is written.

use std::ops::{Deref, RangeInclusive};
use std::sync::Arc;

use journal_core::{Event, IntoEvent, Offset};

use super::append_options::AppendOptions;
use super::appended::{Appended, Partial};
use super::keys::with_key;
use super::outbox::Outbox;
use super::owners::{CloneToken, Owner};
use super::pending::Pending;
use super::registry::Share;
use super::request::{Atomicity, Request};
use super::snapshot_lock::Role;
use super::writer::Writer;
use crate::error::{Error, Result};
use crate::options::SyncPolicy;
use crate::read::{LiveWriter, Reader, View};

#[derive(Debug)]
struct Handle {
    share: Share,
    reader: Reader,
    policy: SyncPolicy,
}

/// A session that is open for writing. Clone it to share it between threads; the last clone closes
/// it. It dereferences to its [`Reader`].
///
/// Any call that writes can fail in these ways:
///
/// | Error | What was stored | What to do |
/// |---|---|---|
/// | One that has a [`refused_event`](Error::refused_event) | Nothing of that event or its batch | Fix the event |
/// | One that [`is_retryable`](Error::is_retryable), such as a full disk | The same | Try again later |
/// | One that [`needs_reopen`](Error::needs_reopen), such as a failed sync | Perhaps all of it | Open the session again, and look |
///
/// A handle belongs to the process that opened it. In a child made by `fork()`, writing through it
/// is [`Inherited`](Error::Inherited), and dropping it changes nothing for the parent.
#[derive(Debug)]
pub struct Journal {
    handle: Arc<Handle>,
    /// Counts the clones that the caller has. A [`dependent`](Self::dependent) handle has none.
    clones: Option<Arc<()>>,
    token: CloneToken,
}

/// The clone is [another handle](Journal::appended_by_other_handle), so recovery through one leaves the
/// other's work alone.
impl Clone for Journal {
    fn clone(&self) -> Self {
        Self {
            handle: self.handle.clone(),
            clones: self.clones.clone(),
            token: CloneToken::default(),
        }
    }
}

impl Journal {
    pub(crate) fn new(share: Share, reader: Reader, policy: SyncPolicy) -> Self {
        let handle = Arc::new(Handle { share, reader, policy });
        Self { handle, clones: Some(Arc::default()), token: CloneToken::default() }
    }

    /// A handle for a library type, such as a projection, to keep. Unlike a clone, it doesn't hold up
    /// [`close`](Self::close): once the caller closes their last handle, calls through this one fail.
    /// If the caller only drops their handles, it keeps the session open.
    #[must_use]
    pub fn dependent(&self) -> Self {
        Self { handle: self.handle.clone(), clones: None, token: self.token.clone() }
    }

    fn owner(&self) -> Owner {
        Owner { open: self.handle.share.open, clone: Arc::downgrade(&self.token) }
    }

    pub(super) fn writer(&self) -> Result<&Arc<Writer>> {
        let writer = &self.handle.share.writer;
        writer.refuse_inherited().map(|()| writer)
    }

    fn request(&self, events: Vec<Event>, atomicity: Atomicity) -> Request {
        let synced = self.handle.policy.syncs(&events);
        Request::new(self.owner(), events, atomicity, synced)
    }

    fn batch_request(
        &self,
        events: impl IntoIterator<Item = impl IntoEvent>,
        options: AppendOptions,
    ) -> Result<Request> {
        options.validate()?;
        let mut events = checked(events)?;
        if let (Some(key), Some(first)) = (&options.key, events.first_mut()) {
            *first = with_key(first, key)?;
        }
        Ok(Request { options, ..self.request(events, Atomicity::Batch) })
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
        self.append_with(events, AppendOptions::default())
    }

    /// Like [`append_many`](Self::append_many), with a key that makes it safe to retry, or only if
    /// the journal ends where the caller expects. If either rules the batch out, the error is
    /// `conflict`. The first append with a key reads the journal's end, to learn the keys there.
    ///
    /// ```
    /// # use journal_fs::{AppendOptions, Options, Store};
    /// # let base = tempfile::tempdir()?;
    /// # let journal = Store::new(&base).open("s", Options::default())?;
    /// let send = || journal.append_with([r#"{"paid": 5}"#], AppendOptions::default().key("req-7"));
    /// let (first, retry) = (send()?, send()?);
    /// assert!(retry.is_repeated());
    /// assert_eq!(retry.last(), first.last());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn append_with(
        &self,
        events: impl IntoIterator<Item = impl IntoEvent>,
        options: AppendOptions,
    ) -> Result<Appended> {
        let writer = self.writer()?;
        let ticket = writer.enqueue(self.batch_request(events, options)?, false)?;
        Ok(writer.drive(&ticket)?)
    }

    /// Appends events that are independent of each other, with one sync. They are consecutive. If
    /// one fails, or the machine crashes, those before it stay.
    pub fn append_each(&self, events: Vec<Event>) -> Result<Appended, Partial> {
        let nothing = |error| Partial { appended: Appended::after(self.last_offset(), 0), error };
        let writer = self.writer().map_err(nothing)?;
        let ticket =
            writer.enqueue(self.request(events, Atomicity::EachEvent), false).map_err(nothing)?;
        writer.drive(&ticket)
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
        self.append_checked_with(AppendOptions::default(), check)
    }

    /// Like [`append_checked`](Self::append_checked), with the options of
    /// [`append_with`](Self::append_with). On a retry with a key, `check` is shown the journal as the first
    /// try saw it. So it gives the same events, and they are stored only once.
    pub fn append_checked_with<I, E>(
        &self,
        options: AppendOptions,
        check: impl FnOnce(&View) -> Result<I, E>,
    ) -> Result<Appended, E>
    where
        I: IntoIterator<Item: IntoEvent>,
        E: From<Error>,
    {
        let (writer, key) = (self.writer()?, options.key.clone());
        let ticket = writer.write_checked(key.as_deref(), |view| {
            Ok::<_, E>(self.batch_request(check(view)?, options)?)
        })?;
        Ok(writer.drive(&ticket).map_err(Error::from)?)
    }

    /// Queues events as one batch, and returns without touching the disk. They land in the order of
    /// the calls, whether or not anyone waits for them.
    ///
    /// The queue holds 32 MiB. If the disk falls that far behind, this call writes the queue first,
    /// and blocks while it does.
    pub fn submit(&self, events: impl IntoIterator<Item = impl IntoEvent>) -> Pending {
        self.submit_with(events, AppendOptions::default())
    }

    /// Like [`submit`](Self::submit), with the options of [`append_with`](Self::append_with). They
    /// are checked when the batch's turn comes, after all that was queued before it.
    pub fn submit_with(
        &self,
        events: impl IntoIterator<Item = impl IntoEvent>,
        options: AppendOptions,
    ) -> Pending {
        Pending::new(self.writer().and_then(|writer| {
            let request = self.batch_request(events, options)?;
            Ok((writer.clone(), writer.enqueue(request, true)?))
        }))
    }

    /// Appends lines that another journal stored, byte for byte and without their newlines, and
    /// syncs them. Each must be the next record here and, in a chain, verify; one that doesn't is
    /// `damaged`. After an error, some of the lines before it may be stored.
    pub fn copy_lines<E: From<Error>>(
        &self,
        lines: impl IntoIterator<Item = Result<impl AsRef<[u8]>, E>>,
    ) -> Result<Appended, E> {
        self.writer()?.copy(&self.owner(), lines.into_iter())
    }

    /// Makes everything that was appended or submitted durable.
    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.writer()?.sync_unless_transaction()
    }

    /// The offset of the last record that was written, or zero.
    pub fn last_offset(&self) -> Offset {
        self.handle.share.writer.commit.last_offset()
    }

    /// Whether another handle in this process appended the record at `offset`, or has
    /// [taken it up](Self::take_up), and has not been closed or dropped since. Work that such a record
    /// began is not interrupted, but under way.
    ///
    /// Each [`open`](crate::Store::open) and each clone is a handle of its own. To a different open, the
    /// records of a clone that was dropped count as those of the open that it came from.
    ///
    /// It reads nothing, and can be asked inside [`append_checked`](Self::append_checked).
    pub fn appended_by_other_handle(&self, offset: Offset) -> bool {
        let ask =
            |writer: &Arc<Writer>| writer.with_owners(|it| it.is_of_other(&self.owner(), offset));
        self.writer().is_ok_and(ask)
    }

    /// All the offsets that are [`appended_by_other_handle`](Self::appended_by_other_handle), in no order.
    pub fn records_of_other_handles(&self) -> Vec<RangeInclusive<Offset>> {
        let ask =
            |writer: &Arc<Writer>| writer.with_owners(|it| it.records_of_others(&self.owner()));
        self.writer().map(ask).unwrap_or_default()
    }

    /// Says that this handle goes on with the turn or call that the record at `offset` began. Recovery
    /// through other handles then leaves it alone, for as long as this one lives. Nothing is written.
    pub fn take_up(&self, offset: Offset) -> Result<()> {
        self.writer()?.with_owners(|owners| owners.add(&self.owner(), offset..=offset));
        Ok(())
    }

    /// Whether the journal is hash-chained.
    pub fn is_chained(&self) -> bool {
        self.handle.share.writer.settings.mode.is_chained()
    }

    /// The journal as the writer knows it. Unlike [`Reader::view`] this reads nothing, so it suits
    /// a caller who asks after every turn. Records are still checked as they are read. It fails once
    /// the writer has stopped.
    pub fn latest(&self) -> Result<View> {
        self.writer()?.view()
    }

    /// Syncs, and gives up this handle. If no clone of it is left, and this process has not opened
    /// the session a second time, `HEAD` is written and the lock is let go. A `Projection` of the
    /// journal doesn't hold that up: its calls fail from then on.
    ///
    /// Dropping the last handle and projection does the same, but can only log an error.
    pub fn close(self) -> Result<()> {
        let synced = self.sync();
        let is_last = self.clones.and_then(Arc::into_inner).is_some();
        synced.and(if is_last { self.handle.share.close() } else { Ok(()) })
    }

    /// Has `swap` put another session in this one's place, and stops the writer. Nothing is written
    /// in between. It is `conflict` unless the journal ends at `end`.
    pub(crate) fn retire(&self, end: Offset, swap: impl FnOnce() -> Result<()>) -> Result<()> {
        let writer = self.writer()?;
        writer.commit.state().refuse_reentry()?;
        writer.snapshots.hold(Role::Sweeping, || writer.retire(end, swap))?
    }

    pub(super) fn policy(&self) -> &SyncPolicy {
        &self.handle.policy
    }

    /// Stops the writer without a sync.
    pub(super) fn abandon(&self) {
        if let Ok(writer) = self.writer() {
            writer.stop(Error::Closed);
            let _ = self.close_all();
        }
    }

    /// On a backend, where this handle's snapshots, blobs and other changes wait for their commit.
    pub(crate) fn outbox(&self) -> Option<&Outbox> {
        self.handle.share.writer.outbox.as_deref()
    }

    /// Closes the session whatever clones are left. Their calls fail from then on.
    pub(crate) fn close_all(&self) -> Result<()> {
        self.handle.share.close()
    }
}

impl Deref for Journal {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.handle.reader
    }
}

fn checked(events: impl IntoIterator<Item = impl IntoEvent>) -> Result<Vec<Event>> {
    let events = events.into_iter().map(IntoEvent::into_event).enumerate();
    events.map(|(index, event)| event.map_err(|cause| Error::Refused { index, cause })).collect()
}
