//! Pulling: creating a local session, or adding what it lacks.

mod blobs;
mod incoming;
mod staging;

use std::time::Duration;

use bytes::Bytes;
use journal_core::{BlobLedger, Head, Offset, SnapshotRef};
use journal_fs::{Depth, Draft, Journal, Meta, Options, Reader, Store, View};

use self::blobs::{StagedBlobs, local_ledger};
use self::incoming::{Incoming, head_mismatch};
use self::staging::{Staged, staging_dir};
use crate::agreement::{Copies, is_chained, line_hash};
use crate::error::{Error, Result};
use crate::generations::{self, Step};
use crate::layout::{Fingerprint, Manifest, Newest, Object};
use crate::outcome::Pulled;
use crate::session_copy::{RemoteCopy, SessionCopy, StoredCopy};
use crate::sink::Warning;
use crate::snapshots::{lacking_after_rewinds, lacking_locally};
use crate::target::{Target, keeping_access, update_meta};
use crate::transfer::Transfer;

/// How often a pull starts over because the local session changed under it.
const MAX_ROUNDS: u32 = 4;

/// The settings for [`Remote::pull`](crate::Remote::pull).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PullOptions {
    pub(crate) head: Option<Head>,
    pub(crate) open: Options,
    pub(crate) replace: bool,
}

impl PullOptions {
    /// Requires the remote to contain a head that was kept from an earlier push. That shows a remote
    /// which was rolled back or rewritten. The journal must be chained.
    pub fn head(self, head: Head) -> Self {
        Self { head: Some(head), ..self }
    }

    /// Sets how the local session is opened, such as who may read it. Its chain mode, segment cap
    /// and `meta.json` come from the remote.
    pub fn open_with(self, open: Options) -> Self {
        Self { open, ..self }
    }

    /// With `true`, a session that was [replaced](journal_fs::Store::replacement) on purpose takes the place of
    /// its older version here. That version is gone for good. It overrides no other difference.
    pub fn replace(self, replace: bool) -> Self {
        Self { replace, ..self }
    }
}

pub fn pull(
    remote: &RemoteCopy<'_>,
    store: &Store,
    target: &Target,
    options: &PullOptions,
) -> Result<Pulled> {
    let RemoteCopy { transfer, manifest, .. } = remote;
    let reader = store.reader(&target.name)?;
    let puller = Puller { remote, transfer, manifest, store, reader, target, options };
    for _ in 0..MAX_ROUNDS {
        let pulled = match StoredCopy::read(&puller.reader, Depth::Tail) {
            Err(error) if error.is_gone() => puller.create()?,
            Err(error) => return Err(error),
            Ok(local) => match generations::compare(remote, &local, target)? {
                Step::Extend => puller.update(&local.view)?,
                Step::Replace => puller.replace()?,
            },
        };
        if let Some(pulled) = pulled {
            return Ok(pulled);
        }
    }
    Err(journal_fs::Error::Locked { session: target.name.clone(), pid: None }.into())
}

struct Puller<'a> {
    remote: &'a RemoteCopy<'a>,
    transfer: &'a Transfer<'a>,
    manifest: &'a Manifest,
    store: &'a Store,
    reader: Reader,
    target: &'a Target,
    options: &'a PullOptions,
}

impl Puller<'_> {
    /// Builds the session as a draft, which appears whole or not at all. `None` means that someone
    /// else has created it meanwhile.
    fn create(&self) -> Result<Option<Pulled>> {
        use journal_fs::Error::SessionExists;
        self.check_required_head(None)?;
        let draft = match self.store.draft(self.reader.id(), self.creation_options()?) {
            Err(SessionExists { .. }) if self.reader.exists()? => return Ok(None),
            draft => draft?,
        };
        let pulled = self.fill(&draft)?;
        match draft.publish() {
            Ok(()) => Ok(Some(Pulled { created: true, ..pulled })),
            Err(SessionExists { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Builds the remote's version as a draft, and swaps it for the local one. `None` means that someone else has
    /// done that meanwhile.
    fn replace(&self) -> Result<Option<Pulled>> {
        self.check_required_head(None)?;
        let journal = self.open()?;
        let old = StoredCopy::of_journal(&journal)?;
        if generations::compare(self.remote, &old, self.target)? != Step::Replace {
            return Ok(None);
        }
        let options = keeping_access(self.creation_options()?, &old.meta);
        let draft = self.store.replacement_with(&journal, options)?;
        let pulled = self.fill(&draft)?;
        draft.publish()?;
        Ok(Some(Pulled { replaced: true, ..pulled }))
    }

    /// Gives a draft all that the remote has.
    fn fill(&self, draft: &Draft) -> Result<Pulled> {
        let incoming = self.incoming(Fingerprint::before(self.manifest.first), Offset::ZERO)?;
        let mut ledger = BlobLedger::default();
        let mut pulled = self.write(draft, incoming.snapshots(), incoming.lines(&mut ledger))?;
        let blobs = StagedBlobs::fetch(self.transfer, ledger, draft, &staging_dir(self.store))?;
        pulled.blobs = blobs.store(draft, draft.last_offset())?;
        if self.should_pack()
            && let Err(error) = draft.pack()
        {
            self.transfer.call.sink.warning(Warning::NotPacked(error));
        }
        Ok(pulled)
    }

    fn should_pack(&self) -> bool {
        self.manifest.packed && self.manifest.chained && self.store.is_directory()
    }

    /// Packs a session that ends where the remote's packed one does, unless someone is writing it.
    fn pack_like_remote(&self, pulled: &Pulled) -> Result<()> {
        if self.should_pack()
            && pulled.last_offset == pulled.remote_offset
            && self.reader.has_plain_records()?
        {
            match self.store.clone().with_wait(Duration::ZERO).pack(self.reader.id()) {
                Ok(_) | Err(journal_fs::Error::Locked { .. }) => {}
                Err(error) => self.transfer.call.sink.warning(Warning::NotPacked(error)),
            }
        }
        Ok(())
    }

    /// The options that make a session like the remote's. Who may read it is not the remote's say.
    fn creation_options(&self) -> Result<Options> {
        let options = self.options.open.clone().like(&self.target.meta_for(self.remote)?);
        Ok(match self.manifest.segment_cap {
            Some(cap) => options.segment_cap(cap),
            None => options,
        })
    }

    /// Adds what an existing session lacks. `None` means that the session has changed meanwhile.
    fn update(&self, view: &View) -> Result<Option<Pulled>> {
        let newest = self.transfer.newest_snapshots(self.manifest)?;
        let Some(mut pulled) = self.add_what_is_new(view, newest.as_ref())? else {
            return Ok(None);
        };
        if let Some(newest) = newest.filter(|_| self.manifest.holds.rewinds) {
            pulled.snapshots += self.add_live_snapshots(&newest)?;
        }
        self.pack_like_remote(&pulled)?;
        Ok(Some(pulled))
    }

    fn copies<'v>(&'v self, view: &'v View) -> Copies<'v> {
        Copies { transfer: self.transfer, manifest: self.manifest, view }
    }

    /// Nothing is written until all of it has been checked. `None` is as for [`update`](Self::update).
    fn add_what_is_new(&self, view: &View, newest: Option<&Newest>) -> Result<Option<Pulled>> {
        let (copies, local_end) = (self.copies(view), view.last_offset());
        let has_records = local_end < self.manifest.head.offset;
        let last_line = line_hash(view, local_end)?;
        let known = self.ledger_if_needed(view)?;
        let fetches_blobs = known.is_some();
        let mut ledger = known.unwrap_or_default();
        let staged = if has_records {
            Some(self.stage_records(copies, newest, &mut ledger)?)
        } else {
            copies.check_agreement()?;
            self.check_required_head(Some(copies))?;
            self.stage_snapshots(lacking_locally(copies, &self.reader, newest)?)?
        };
        let blobs = if fetches_blobs {
            StagedBlobs::fetch(self.transfer, ledger, &self.reader, &staging_dir(self.store))?
        } else {
            StagedBlobs::erasures_of(ledger)
        };
        if staged.is_none() && blobs.is_empty() {
            // A pull that was killed at its very end has not synced its records.
            if self.reader.writer_pid()?.is_none()
                && self.reader.durable_offset()? < self.manifest.head.offset
            {
                self.open()?.close()?;
            }
            return Ok(Some(self.outcome(view, 0, 0)));
        }
        let is_known = |meta: Meta| Object::of(meta.json().text().as_bytes()) == self.manifest.meta;
        let has_meta = has_records && !self.reader.meta().is_ok_and(is_known);
        let meta = has_meta.then(|| self.remote.meta()).transpose()?;
        let journal = self.open()?;
        let now = journal.latest()?;
        // A replacement may have kept the last record.
        let step =
            generations::compare(self.remote, &StoredCopy::of_journal(&journal)?, self.target)?;
        if step != Step::Extend
            || (has_records && now.last_offset() != local_end)
            || is_chained(&now) != self.manifest.chained
            || line_hash(&now, local_end)? != last_line
        {
            return Ok(None);
        }
        // The files change before the records that say so, and no `gc` may come between.
        blobs.erase(&journal, local_end)?;
        let pulled = journal.without_sweeps::<_, Error>(|| {
            let blobs = blobs.store(&journal, local_end)?;
            let pulled = match &staged {
                Some(staged) => self.write(&journal, staged.snapshots(), staged.lines()?)?,
                None => self.outcome(&now, 0, 0),
            };
            Ok(Pulled { blobs, ..pulled })
        })?;
        meta.map(|meta| update_meta(&journal, meta)).transpose()?;
        journal.close()?;
        Ok(Some(pulled))
    }

    /// What the local records say of blobs, if the remote may have any. That takes reading them all.
    fn ledger_if_needed(&self, view: &View) -> Result<Option<BlobLedger>> {
        let Manifest { holds, newest, .. } = self.manifest;
        if !holds.blobs && newest.is_some() {
            return Ok(None);
        }
        match local_ledger(self.transfer, view) {
            // The manifest doesn't say whether there are blobs. The search for snapshots will warn.
            Err(Error::Local(error)) if error.damage().is_some() && !holds.blobs => Ok(None),
            ledger => ledger.map(Some),
        }
    }

    /// Brings back the older snapshots that rewinds have made a resume need, and returns how many.
    /// Which those are shows only once the new records are in the journal.
    fn add_live_snapshots(&self, newest: &Newest) -> Result<u64> {
        let view = self.reader.view()?;
        let lacking = lacking_after_rewinds(self.copies(&view), &self.reader, newest)?;
        let Some(staged) = self.stage_snapshots(lacking)? else { return Ok(0) };
        let journal = self.open()?;
        let stored = self.write(&journal, staged.snapshots(), staged.lines()?)?.snapshots;
        journal.close()?;
        Ok(stored)
    }

    /// Fetches snapshots for records that the local copy has, if there are any.
    fn stage_snapshots(&self, lost: Vec<Object>) -> Result<Option<Staged>> {
        if lost.is_empty() {
            return Ok(None);
        }
        self.check_unlocked()?;
        let head = self.manifest.head;
        let incoming = self.incoming(head, head.offset)?.with_lost_snapshots(lost);
        Staged::fetch(&incoming, &mut BlobLedger::default(), &staging_dir(self.store)).map(Some)
    }

    /// For a local copy that is behind: fetches the new records, their snapshots, and any lost ones.
    /// `ledger` takes in the new records.
    fn stage_records(
        &self,
        copies: Copies<'_>,
        newest: Option<&Newest>,
        ledger: &mut BlobLedger,
    ) -> Result<Staged> {
        self.check_unlocked()?;
        let local_end = copies.view.last_offset();
        let checked_from = if copies.are_comparable() {
            copies.local_fingerprint(local_end)?
        } else {
            copies.compare_records()?;
            Fingerprint::before(self.manifest.first)
        };
        let mut fetch = || {
            self.check_required_head(Some(copies))?;
            let lost = lacking_locally(copies, &self.reader, newest)?;
            let incoming = self.incoming(checked_from, local_end)?.with_lost_snapshots(lost);
            Staged::fetch(&incoming, ledger, &staging_dir(self.store))
        };
        match fetch() {
            // Sound records fail the same checks if the local journal has gone its own way.
            Err(error @ (Error::Damaged { .. } | Error::HeadMismatch { .. })) => {
                copies.compare_records()?;
                Err(error)
            }
            staged => staged,
        }
    }

    fn incoming(&self, checked_from: Fingerprint, local_end: Offset) -> Result<Incoming<'_>> {
        Incoming::new(self.transfer, self.manifest, checked_from, local_end, self.options.head)
    }

    /// Checks the head that the caller requires, unless it lies among the records to come.
    fn check_required_head(&self, copies: Option<Copies<'_>>) -> Result<()> {
        let Some(head) = self.options.head else { return Ok(()) };
        if !self.manifest.chained {
            return Err(journal_fs::Error::Unchained(self.reader.id().clone()).into());
        }
        let known = match copies {
            Some(copies) if head.offset <= copies.view.last_offset() => {
                Some(copies.local_fingerprint(head.offset)?)
            }
            _ => (head.offset == Offset::ZERO).then(|| Fingerprint::before(Offset::FIRST)),
        };
        if head.offset > self.manifest.head.offset || known.is_some_and(|it| it.hash.0 != head.hash)
        {
            return Err(head_mismatch(&self.transfer.session, head));
        }
        Ok(())
    }

    /// Fails if another process is writing the session, to spare a download that would be in vain.
    /// Only the lock itself can tell, since `writer.lock` may have been copied here with the session.
    fn check_unlocked(&self) -> Result<()> {
        if self.reader.writer_pid()?.is_some() {
            self.open()?.close()?;
        }
        Ok(())
    }

    fn open(&self) -> Result<Journal> {
        Ok(self.store.open(self.reader.id(), self.options.open.clone().create(false))?)
    }

    /// Stores the snapshots first, so that no crash leaves a checkpoint without its own.
    fn write(
        &self,
        journal: &Journal,
        snapshots: impl Iterator<Item = Result<(SnapshotRef, Bytes)>>,
        lines: impl Iterator<Item = Result<Bytes>>,
    ) -> Result<Pulled> {
        let (call, mut stored) = (&self.transfer.call, 0);
        for snapshot in snapshots {
            let (file, body) = snapshot?;
            journal.with_snapshot(&file, &body, || call.report_if_due())?;
            stored += 1;
        }
        let records = journal.copy_lines(lines.map(|line| call.report_if_due().and(line)))?.len();
        Ok(self.outcome(&journal.latest()?, records, stored))
    }

    fn outcome(&self, local: &View, records: u64, snapshots: u64) -> Pulled {
        let hash = local.head().map(|head| head.hash);
        Pulled {
            pulled: records,
            snapshots,
            remote_offset: self.manifest.head.offset,
            ..Pulled::nothing(self.remote.id(), self.reader.id(), local.last_offset(), hash)
        }
    }
}
