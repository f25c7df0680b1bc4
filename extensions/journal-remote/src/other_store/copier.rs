//! Giving one store what it lacks of a session in another. The lines stay as they are, and so does the head.

use std::cell::Cell;
use std::collections::HashMap;
use std::time::SystemTime;

use journal_core::{BlobLedger, Digest, Offset};
use journal_fs::{BlobError, Depth, Draft, Journal, Options, Reader, Store, View};

use crate::agreement::is_chained;
use crate::error::{Error, Result};
use crate::generations::{self, Step};
use crate::layout::{Pointer, Sha};
use crate::outcome::Traffic;
use crate::session_copy::{Slot, StoredCopy};
use crate::sink::{Sink, Warning};
use crate::snapshots::LocalSnapshot;
use crate::target::{Target, keeping_access, update_meta};

/// The sink hears of progress, and is asked whether to stop, once for so many bytes.
const REPORT_BYTES: u64 = 256 << 10;

/// Counts the bytes that one call copies.
pub struct Meter<'a> {
    pub url: &'a str,
    pub sink: &'a dyn Sink,
    pub bytes: Cell<u64>,
    pub reported_from: Cell<u64>,
}

impl Meter<'_> {
    pub fn traffic(&self) -> Traffic {
        Traffic { requests: 0, bytes: self.bytes.get() }
    }

    fn count(&self, bytes: u64) -> Result<()> {
        let before = self.bytes.replace(self.bytes.get() + bytes);
        if before / REPORT_BYTES == self.bytes.get() / REPORT_BYTES {
            return Ok(());
        }
        self.sink.progress(self.bytes.get() - self.reported_from.get());
        if self.sink.should_stop() { Err(Error::Stopped) } else { Ok(()) }
    }
}

/// What one copying did, and where it left the target.
#[derive(Default)]
pub struct Copied {
    pub is_new: bool,
    pub is_replacement: bool,
    pub records: u64,
    pub snapshots: u64,
    pub blobs: u64,
    pub last_offset: Offset,
    pub hash: Option<Digest>,
    /// The source's last durable record, and how many it has after that.
    pub source_end: Offset,
    pub pending: u64,
}

/// The files that the records up to some offset name.
#[derive(Default)]
struct Named {
    through: Offset,
    blobs: BlobLedger,
    pointers: Vec<Pointer>,
}

impl Named {
    fn read_on(&mut self, view: &View, end: Offset) -> Result<()> {
        view.records(self.through.next()..=end).visit(|line| {
            self.blobs.note(line);
            self.pointers.extend(Pointer::of_line(line));
            self.through = line.offset();
            Ok(())
        })
    }
}

pub struct Copier<'a> {
    pub source: Reader,
    target: Store,
    pub depth: Depth,
    meter: &'a Meter<'a>,
    named: Named,
    copied_through: Option<Offset>,
    /// The `created_at` of the source's version that the two fields above are about.
    created_at: Option<SystemTime>,
}

impl<'a> Copier<'a> {
    pub fn new(source: Reader, target: Store, depth: Depth, meter: &'a Meter<'a>) -> Self {
        Self {
            source,
            target,
            depth,
            meter,
            named: Named::default(),
            copied_through: None,
            created_at: None,
        }
    }

    pub fn source_view(&self) -> Result<View> {
        Ok(self.source.survey(self.depth)?.intact()?)
    }

    pub fn durable_end(&self, view: &View) -> Result<Offset> {
        let known = self.copied_through.unwrap_or_default().min(view.last_offset());
        Ok(self.source.durable_end(view, known)?)
    }

    /// Whether the source has changed since it was last copied.
    pub fn has_changed(&self) -> Result<bool> {
        let source = StoredCopy::read(&self.source, self.depth)?;
        Ok(source.meta.created_at() != self.created_at
            || self.copied_through != Some(self.durable_end(&source.view)?))
    }

    /// Copies what is durable in the source and not in the target. A new session appears whole or not at
    /// all, and so does a replacement. A target that is ahead keeps its records.
    pub fn copy(
        &mut self,
        source: &StoredCopy,
        target: &Target,
        options: &Options,
    ) -> Result<Copied> {
        if self.created_at != source.meta.created_at() {
            (self.named, self.copied_through) = (Named::default(), None);
            self.created_at = source.meta.created_at();
        }
        let view = &source.view;
        let end = self.durable_end(view)?;
        self.named.read_on(view, end)?;
        let copied = loop {
            match StoredCopy::slot(&self.target, &target.name, self.depth)? {
                Slot::Taken(before) => break self.update(source, end, &before, target, options)?,
                Slot::Removed if !target.may_revive => {
                    return Err(Error::Removed {
                        session: target.name.clone(),
                        url: target.url.clone(),
                    });
                }
                slot => {
                    let Some(copied) = self.create(source, end, target, options)? else { continue };
                    if matches!(slot, Slot::Removed) {
                        self.target.set_removed(&target.name, false)?;
                    }
                    break copied;
                }
            }
        };
        self.copied_through = Some(end);
        Ok(Copied { source_end: end, pending: view.last_offset().get() - end.get(), ..copied })
    }

    fn creation_options(
        &self,
        source: &StoredCopy,
        target: &Target,
        options: &Options,
    ) -> Result<Options> {
        let options = options.clone().like(&target.meta_for(source)?);
        Ok(match self.source.segment_cap()? {
            Some(cap) => options.segment_cap(cap),
            None => options,
        })
    }

    /// It is `None` if someone else has created the session meanwhile.
    fn create(
        &self,
        source: &StoredCopy,
        end: Offset,
        target: &Target,
        options: &Options,
    ) -> Result<Option<Copied>> {
        let options = self.creation_options(source, target, options)?;
        let create = || self.publish(source, end, self.target.draft(&target.name, options)?);
        match create() {
            Err(Error::Local(journal_fs::Error::SessionExists { .. }))
                if self.target.reader(&target.name)?.exists()? =>
            {
                Ok(None)
            }
            created => Ok(Some(Copied { is_new: true, ..created? })),
        }
    }

    /// Gives a draft all that the source has, and publishes it.
    fn publish(&self, source: &StoredCopy, end: Offset, draft: Draft) -> Result<Copied> {
        let lacking = self.lacking(&source.view, &draft, &draft.latest()?)?;
        let copied = self.write(&source.view, end, &draft, &lacking)?;
        if self.target.is_directory()
            && source.is_packed()?
            && let Err(error) = draft.pack()
        {
            self.meter.sink.warning(Warning::NotPacked(error));
        }
        draft.publish()?;
        Ok(copied)
    }

    fn update(
        &self,
        source: &StoredCopy,
        end: Offset,
        before: &StoredCopy,
        target: &Target,
        options: &Options,
    ) -> Result<Copied> {
        let view = &source.view;
        if generations::compare(source, before, target)? == Step::Extend {
            // With nothing to store, no lock is needed.
            self.require_agreement(view, &before.view)?;
            if end <= before.view.last_offset()
                && self.lacking(view, &before.reader, &before.view)?.is_empty()
            {
                return Ok(Copied::at(&before.view));
            }
        }
        let journal = self.target.open(&target.name, options.clone().create(false))?;
        let locked = StoredCopy::of_journal(&journal)?;
        if generations::compare(source, &locked, target)? == Step::Replace {
            let options =
                keeping_access(self.creation_options(source, target, options)?, &locked.meta);
            let draft = self.target.replacement_with(&journal, options)?;
            return Ok(Copied { is_replacement: true, ..self.publish(source, end, draft)? });
        }
        let now = locked.view;
        self.require_agreement(view, &now)?;
        // The files change before the records that say so, and no `gc` may come between.
        let is_new = |hash: &Digest| self.named.blobs.erased_at(hash) > Some(now.last_offset());
        let erased = Vec::from_iter(self.named.blobs.erased().filter(is_new));
        if !erased.is_empty() {
            journal.sweep(|sweeper| sweeper.delete_blobs(&erased))?;
        }
        let copied = journal.without_sweeps(|| {
            self.write(view, end, &journal, &self.lacking(view, &journal, &now)?)
        })?;
        if copied.records > 0 {
            update_meta(&journal, &source.meta)?;
        }
        journal.close()?;
        Ok(copied)
    }

    /// Fails unless the two are the same wherever both have records.
    fn require_agreement(&self, ours: &View, theirs: &View) -> Result<()> {
        let diverged = |offset, difference| {
            let (session, url) = (ours.id().clone(), self.meter.url.to_owned());
            Err(Error::Diverged { session, url, offset, difference })
        };
        if is_chained(ours) != is_chained(theirs) {
            return diverged(Offset::FIRST, "one has a hash chain and the other has none");
        }
        let (first, last) = (
            ours.first_offset().max(theirs.first_offset()),
            ours.last_offset().min(theirs.last_offset()),
        );
        if ours.is_empty()
            || theirs.is_empty()
            || (is_chained(ours) && ours.get(last)? == theirs.get(last)?)
        {
            return Ok(());
        } else if first > last {
            return Err(Error::HistoryMissing { session: ours.id().clone() });
        }
        for (ours, theirs) in ours.records(first..=last).zip(theirs.records(first..=last)) {
            let ours = ours?;
            if ours.line() != theirs?.line() {
                return diverged(ours.offset(), "each has a record of its own there");
            }
        }
        Ok(())
    }

    /// The files that the source has and the target should have: the blobs, the snapshots of the new records,
    /// and the newest snapshot of each fold and branch. So what `gc` has removed there stays away.
    fn lacking(&self, view: &View, target: &Reader, theirs: &View) -> Result<Lacking> {
        let mut named_there = Named::default();
        let mut pointers = self.named.pointers.clone();
        if theirs.last_offset() > self.named.through {
            named_there.through = self.named.through;
            named_there.read_on(theirs, theirs.last_offset())?;
            pointers.extend(&named_there.pointers);
        }
        let newest: HashMap<Sha, Offset> =
            pointers.iter().map(|it| (it.series, it.offset)).collect();
        pointers.retain(|it| {
            it.offset > theirs.last_offset() || newest.get(&it.series) == Some(&it.offset)
        });

        let mut lacking = Lacking::default();
        for pointer in pointers {
            if self.source.snapshot_len(&pointer.file.snapshot_file())?.is_some()
                && !matches!(LocalSnapshot::read(target, pointer.file)?, LocalSnapshot::Intact(..))
            {
                lacking.snapshots.push(pointer);
            }
        }
        let wanted = self.source.wanted_blobs(view, &self.named.blobs)?;
        if !wanted.is_empty() {
            let (here, there) = (self.source.blob_files()?, target.blob_files()?);
            lacking.blobs.extend(wanted.into_iter().filter(|hash| {
                here.binary_search(hash).is_ok()
                    && there.binary_search(hash).is_err()
                    && named_there.blobs.erased_at(hash).is_none()
            }));
        }
        Ok(lacking)
    }

    /// Stores the files first, so that no crash leaves a record without its own.
    fn write(
        &self,
        view: &View,
        end: Offset,
        journal: &Journal,
        lacking: &Lacking,
    ) -> Result<Copied> {
        let (mut copied, known) = (Copied::default(), journal.last_offset());
        for hash in &lacking.blobs {
            match journal.share_blob(&self.source, hash) {
                // It has just been erased.
                Err(BlobError::Missing { .. }) => continue,
                shared => shared?,
            }
            self.meter.count(self.source.blob_len(hash)?.unwrap_or(0))?;
            copied.blobs += 1;
        }
        let mut stored = Vec::new();
        for &Pointer { offset, file, .. } in &lacking.snapshots {
            let path = self.source.dir().join(file.snapshot_file().to_string());
            match LocalSnapshot::read(&self.source, file)? {
                LocalSnapshot::Intact(_, bytes) if !stored.contains(&file) => {
                    journal.with_snapshot(&file.snapshot_file(), &bytes, || {
                        self.meter.count(bytes.len() as u64)
                    })?;
                    stored.push(file);
                }
                LocalSnapshot::Corrupt if offset > known => {
                    return Err(Error::SnapshotCorrupt { path, offset });
                }
                LocalSnapshot::Corrupt => {
                    self.meter.sink.warning(Warning::SnapshotCorrupt { path, offset })
                }
                _ => {}
            }
        }
        let lines = view.records(known.next().max(view.first_offset())..=end).map(|record| {
            let line = record?.into_line();
            self.meter.count(line.len() as u64 + 1).map(|()| line)
        });
        let records = journal.copy_lines(lines)?.len();
        Ok(Copied {
            records,
            snapshots: stored.len() as u64,
            blobs: copied.blobs,
            ..Copied::at(&journal.latest()?)
        })
    }
}

#[derive(Default)]
struct Lacking {
    snapshots: Vec<Pointer>,
    blobs: Vec<Digest>,
}

impl Lacking {
    fn is_empty(&self) -> bool {
        self.snapshots.is_empty() && self.blobs.is_empty()
    }
}

impl Copied {
    fn at(target: &View) -> Self {
        Self {
            last_offset: target.last_offset(),
            hash: target.head().map(|head| head.hash),
            ..Self::default()
        }
    }
}
