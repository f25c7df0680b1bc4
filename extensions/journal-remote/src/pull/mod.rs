//! Pulling: creating a local session, or adding what it lacks.

mod blobs;
mod incoming;
mod staging;

use bytes::Bytes;
use journal_core::json::validate;
use journal_core::{BlobLedger, Head, MAX_RECORD_DEPTH, Offset, SessionId, SnapshotRef};
use journal_fs::{Journal, Meta, Options, Reader, Store, View};

use self::blobs::{StagedBlobs, local_ledger};
use self::incoming::{Incoming, head_mismatch};
use self::staging::{Staged, staging_dir};
use crate::error::{Error, Result};
use crate::history::{Copies, is_chained, line_hash};
use crate::layout::{Fingerprint, Kind, Manifest, Newest, Object};
use crate::outcome::Pulled;
use crate::sink::Warning;
use crate::snapshots::{lacking_after_rewinds, lacking_locally};
use crate::transfer::Transfer;

/// How often a pull starts over because the local session changed under it.
const MAX_ROUNDS: u32 = 4;

/// The settings for [`Remote::pull`](crate::Remote::pull).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PullOptions {
    pub(crate) head: Option<Head>,
    pub(crate) open: Options,
    /// The session that must have started this one, if it is pulled as a subagent.
    parent: Option<SessionId>,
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

    pub(crate) fn for_subagent_of(&self, parent: &SessionId) -> Self {
        Self { head: None, open: self.open.clone(), parent: Some(parent.clone()) }
    }
}

pub fn pull(transfer: &Transfer<'_>, store: &Store, options: PullOptions) -> Result<Pulled> {
    let id = &transfer.session.id;
    let not_found = || Error::SessionNotFound { session: id.clone(), url: transfer.session.url() };
    let manifest = &transfer.newest_manifest(None)?.ok_or_else(not_found)?;
    let puller = Puller { transfer, manifest, store, reader: store.reader(id)?, options };
    // The subagent may have been deleted from the remote, and its name given to another session.
    if let Some(parent) = &puller.options.parent
        && !puller.remote_meta()?.spawned_by().contains(parent)
    {
        return Err(not_found());
    }
    for _ in 0..MAX_ROUNDS {
        let pulled = match puller.reader.view() {
            Err(journal_fs::Error::SessionNotFound { .. }) => puller.create()?,
            view => puller.update(&view?)?,
        };
        if let Some(pulled) = pulled {
            return Ok(pulled);
        }
    }
    Err(journal_fs::Error::Locked { session: id.clone(), pid: None }.into())
}

struct Puller<'a> {
    transfer: &'a Transfer<'a>,
    manifest: &'a Manifest,
    store: &'a Store,
    reader: Reader,
    options: PullOptions,
}

impl Puller<'_> {
    /// Builds the session as a draft, which appears whole or not at all. `None` means that someone
    /// else has created it meanwhile.
    fn create(&self) -> Result<Option<Pulled>> {
        use journal_fs::Error::SessionExists;
        self.check_required_head(None)?;
        let options = self.creation_options()?;
        let incoming = self.incoming(Fingerprint::before(self.manifest.first), Offset::ZERO)?;
        let draft = match self.store.draft(self.reader.id(), options) {
            Err(SessionExists { .. }) if self.reader.exists()? => return Ok(None),
            draft => draft?,
        };
        // The drafts of pulls that were killed would otherwise pile up until the next `gc`.
        if let Err(error) = self.store.sweep(false) {
            self.transfer.call.sink.warning(Warning::NotCleanedUp(error));
        }
        let mut ledger = BlobLedger::default();
        let mut pulled = self.write(&draft, incoming.snapshots(), incoming.lines(&mut ledger))?;
        let blobs = StagedBlobs::fetch(self.transfer, ledger, &draft, &staging_dir(self.store))?;
        pulled.blobs = blobs.store(&draft, draft.last_offset())?;
        pulled.traffic = self.transfer.call.bucket.traffic();
        match draft.publish() {
            Ok(()) => Ok(Some(Pulled { created: true, ..pulled })),
            Err(SessionExists { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    fn remote_meta(&self) -> Result<Meta> {
        let Self { transfer, manifest, .. } = *self;
        let body = transfer.get(Kind::Meta, manifest.meta)?;
        let json = str::from_utf8(&body).ok().and_then(|it| validate(it, MAX_RECORD_DEPTH).ok());
        let meta = json.and_then(Meta::from_json).filter(|meta| meta.chained() == manifest.chained);
        let name = Kind::Meta.name(manifest.meta);
        meta.ok_or_else(|| transfer.session.damaged(&name, "is not this session's meta.json"))
    }

    /// The options that make a session like the remote's. Who may read it is not the remote's say.
    fn creation_options(&self) -> Result<Options> {
        let options = self.options.open.clone().like(&self.remote_meta()?);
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
            pulled.traffic = self.transfer.call.bucket.traffic();
        }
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
        let journal = self.open()?;
        let now = journal.latest()?;
        if (has_records && now.last_offset() != local_end)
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
        Pulled {
            session: self.reader.id().clone(),
            created: false,
            pulled: records,
            snapshots,
            blobs: 0,
            last_offset: local.last_offset(),
            hash: local.head().map(|head| head.hash),
            remote_offset: self.manifest.head.offset,
            subagents: Vec::new(),
            subagent_records: 0,
            traffic: self.transfer.call.bucket.traffic(),
        }
    }
}
