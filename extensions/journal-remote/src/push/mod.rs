//! Pushing: comparing the two copies, uploading what is new, and committing it.

mod blobs;
mod merge;
mod outgoing;

use std::collections::HashSet;
use std::time::SystemTime;

use journal_core::{BlobLedger, Offset};
use journal_fs::{Depth, Reader, View};

use self::outgoing::{Base, Outgoing};
use crate::agreement::{Copies, line_hash};
use crate::clearing;
use crate::error::{Error, Result};
use crate::generations::{self, Step};
use crate::layout::{Commit, Holds, Manifest, Newest, Pointer, Prefix, Series, Sha};
use crate::other_side::Push;
use crate::outcome::Pushed;
use crate::session_copy::{RemoteCopy, SessionCopy, StoredCopy};
use crate::sink::Warning;
use crate::snapshots::{LocalSnapshot, rebuild_table};
use crate::target::Target;
use crate::transfer::Transfer;

/// How often a push starts over because another, with the same records, committed first.
const MAX_ROUNDS: u32 = 32;
/// How often a manifest's number may be refused as taken while no such manifest is listed.
const MAX_UNLISTED: u32 = 4;

/// Pushes one session, any number of times.
pub struct Pusher<'a> {
    transfer: Transfer<'a>,
    reader: Reader,
    depth: Depth,
    last_push: Option<LastPush>,
    /// The local snapshots and blobs that were found corrupt, each with the size that it had.
    corrupt: HashSet<(Sha, u64)>,
}

/// How the last push left the two copies. While that holds, they need not be compared again.
struct LastPush {
    manifest: Manifest,
    newest: Option<Newest>,
    /// The hash of the local line at the manifest's head.
    line: Option<Sha>,
    /// The `created_at` of the local version.
    created_at: Option<SystemTime>,
}

/// How one try at the next manifest ended.
enum Round {
    Done(Box<Pushed>),
    /// Another push took this number.
    Lost(u64),
}

impl Push for Pusher<'_> {
    fn has_news(&self) -> Result<bool> {
        let Some(last) = &self.last_push else { return Ok(true) };
        let StoredCopy { view, meta, .. } = StoredCopy::read(&self.reader, self.depth)?;
        let pushed = last.manifest.head.offset;
        if meta.created_at() != last.created_at
            || line_hash(&view, pushed)? != last.line
            || self.durable_end(&view)? > pushed
        {
            return Ok(true);
        }
        for series in last.newest.iter().flat_map(Newest::series) {
            let found = self.found_locally(series, &view)?;
            if found.iter().any(|&(pointer, len)| !self.corrupt.contains(&(pointer.file, len))) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn push(&mut self, target: &Target) -> Result<Pushed> {
        if self.transfer.session.id != target.name {
            (self.transfer, self.last_push) = (self.transfer.of(&target.name), None);
        }
        let (mut last_lost, mut unlisted, mut uploaded_to) = (0, 0, None);
        for _ in 0..MAX_ROUNDS {
            // The remote is read first, so that another push of this very session can't be ahead of this one.
            let latest =
                self.transfer.latest(self.last_push.as_ref().map(|last| &last.manifest))?;
            if let Some(prefix) = uploaded_to.take() {
                self.delete_if_superseded(prefix, latest.as_ref())?;
            }
            let number = match (self.round(target, latest.clone(), &mut uploaded_to), &latest) {
                (Ok(Round::Done(pushed)), _) if target.may_replace => return self.clear(*pushed),
                (Ok(Round::Done(pushed)), _) => return Ok(*pushed),
                (Ok(Round::Lost(number)), _) => number,
                (Err(Error::Damaged { .. }), Some(Commit::Push(it)))
                    if self.transfer.has_superseded(it) =>
                {
                    continue;
                }
                // Whoever made the remote's version may have been killed before the old one was gone.
                (Err(error @ (Error::Behind { .. } | Error::Diverged { .. })), Some(latest))
                    if target.may_replace && latest.first_of_version() > 1 =>
                {
                    return clearing::clear(&self.transfer, latest, &BlobLedger::default())
                        .and(Err(error));
                }
                (Err(error), _) => return Err(error),
            };
            unlisted = if number == last_lost { unlisted + 1 } else { 0 };
            last_lost = number;
            if unlisted == MAX_UNLISTED {
                return Err(Error::Unsupported(format!(
                    "the server of {} refuses a new manifest as if it existed, but does not list \
                     it first; use a server that lists keys in order and at once",
                    self.transfer.session.url()
                )));
            }
        }
        Err(Error::Contended)
    }

    fn last_offset(&self) -> Result<Offset> {
        Ok(self.view()?.last_offset())
    }

    fn durable_offset(&self) -> Result<Offset> {
        self.durable_end(&self.view()?)
    }
}

impl<'a> Pusher<'a> {
    pub fn new(transfer: Transfer<'a>, reader: Reader, depth: Depth) -> Self {
        Self { transfer, reader, depth, last_push: None, corrupt: HashSet::new() }
    }

    /// The local journal as it stands.
    fn view(&self) -> Result<View> {
        Ok(self.reader.survey(self.depth)?.intact()?)
    }

    /// The last offset of `view` that may be pushed.
    fn durable_end(&self, view: &View) -> Result<Offset> {
        let pushed = self.last_push.as_ref().map(|last| last.manifest.head.offset);
        Ok(self.reader.durable_end(view, pushed.unwrap_or_default())?)
    }

    /// Deletes what a push has uploaded to `prefix` if it lost to a replacement or a removal, whose own clearing
    /// may be over.
    fn delete_if_superseded(&self, prefix: Option<Prefix>, latest: Option<&Commit>) -> Result<()> {
        if latest.is_some_and(|latest| latest.has_superseded(prefix)) {
            match clearing::delete_prefix(&self.transfer, prefix) {
                Err(error @ Error::NotCleared { .. }) => {
                    self.transfer.call.sink.warning(Warning::OldTextRemains(error))
                }
                deleted => deleted?,
            }
        }
        Ok(())
    }

    /// After a push that may replace: deletes the older versions, and the blobs that the pushed records erase.
    fn clear(&self, pushed: Pushed) -> Result<Pushed> {
        let Some(LastPush { manifest, .. }) = &self.last_push else { return Ok(pushed) };
        let ledger = match manifest.holds.blobs {
            true => self.view()?.up_to(manifest.head.offset)?.blobs()?,
            false => BlobLedger::default(),
        };
        let erased =
            clearing::clear(&self.transfer, &Commit::Push(manifest.clone().into()), &ledger)?;
        Ok(Pushed { erased, ..pushed })
    }

    /// What a push of `local` builds on, given the remote's newest commit.
    fn base(&self, local: &StoredCopy, target: &Target, latest: Option<Commit>) -> Result<Base> {
        let after = latest.as_ref().map_or(0, Commit::number);
        match latest {
            Some(Commit::Push(manifest)) => {
                let remote = RemoteCopy::new(&self.transfer, *manifest);
                if generations::compare(local, &remote, target)? == Step::Extend {
                    let RemoteCopy { transfer, mut manifest, .. } = remote;
                    transfer.require_listed_objects(&manifest)?;
                    let table = self.compare(Copies {
                        transfer: &transfer,
                        manifest: &manifest,
                        view: &local.view,
                    })?;
                    manifest.holds = table.as_ref().map_or(manifest.holds, |(_, holds)| *holds);
                    return Ok(Base::Manifest(manifest.into(), table.map(|(newest, _)| newest)));
                }
            }
            Some(Commit::Tombstone { .. }) if !target.may_revive => {
                return Err(Error::Removed {
                    session: target.name.clone(),
                    url: target.url.clone(),
                });
            }
            Some(Commit::Tombstone { .. }) | None => {}
        }
        // A killed push of an older version may have left objects where a first version has them.
        let is_first = after == 0 && local.meta.generation() == 0;
        Ok(Base::Nothing {
            after,
            prefix: (!is_first).then(|| Prefix::new(after + 1, &local.meta)),
        })
    }

    /// One try at the manifest after `latest`. Before it uploads anything, it sets `uploaded_to`.
    fn round(
        &mut self,
        target: &Target,
        latest: Option<Commit>,
        uploaded_to: &mut Option<Option<Prefix>>,
    ) -> Result<Round> {
        let local = &StoredCopy::read(&self.reader, self.depth)?;
        let (view, had_session) = (&local.view, matches!(latest, Some(Commit::Push(_))));
        let base = self.base(local, target, latest)?;
        let (prefix, start, records_before) = match &base {
            Base::Manifest(base, _) => (base.prefix, base.head.offset, base.records()),
            Base::Nothing { prefix, .. } => (*prefix, Offset::ZERO, 0),
        };
        let starts_version = matches!(base, Base::Nothing { .. });
        let transfer = &self.transfer.under(prefix);
        *uploaded_to = Some(prefix);

        let mut outgoing = Outgoing::new(transfer, local, target.meta_for(local)?, base)?;
        if self.last_push.is_none() {
            outgoing.note_under_parents()?;
        }
        outgoing.send_records(self.reader.durable_end(view, start)?)?;
        self.send_late_files(&mut outgoing)?;
        outgoing.send_live_snapshots()?;
        let sent = outgoing.finish()?;
        if sent.is_new && !transfer.commit(&Commit::Push(sent.manifest.clone().into()))? {
            return Ok(Round::Lost(sent.manifest.number));
        }

        let (manifest, end) = (&sent.manifest, sent.manifest.head.offset);
        let pushed = Pushed {
            created: starts_version && !had_session,
            replaced: starts_version && had_session,
            pushed: manifest.records() - records_before,
            snapshots: sent.snapshots,
            blobs: sent.blobs,
            pending: view.last_offset().get().saturating_sub(end.get()).min(view.len()),
            ..Pushed::nothing(local.id(), &target.name, end, manifest.chain_hash())
        };
        let (line, created_at) = (line_hash(view, end)?, local.meta.created_at());
        self.last_push =
            Some(LastPush { manifest: sent.manifest, newest: sent.newest, line, created_at });
        Ok(Round::Done(pushed.into()))
    }

    /// Fails unless the local journal has every record that the remote has. Returns the remote's
    /// table of the newest snapshots and what its records hold, if those can be had.
    fn compare(&self, copies: Copies<'_>) -> Result<Option<(Newest, Holds)>> {
        let Copies { transfer, manifest, view } = copies;
        if let Some(last) = &self.last_push
            && last.manifest == *manifest
            && last.line.is_some()
            && last.line == line_hash(view, manifest.head.offset)?
        {
            return Ok(last.newest.clone().map(|newest| (newest, manifest.holds)));
        }
        copies.check_agreement()?;
        if view.last_offset() < manifest.head.offset {
            return Err(Error::Behind {
                session: transfer.session.id.clone(),
                url: transfer.session.url(),
                offset: view.last_offset().next(),
                remote_offset: manifest.head.offset,
            });
        }
        match transfer.newest_snapshots(manifest)? {
            None => rebuild_table(copies),
            Some(newest) => Ok(Some((newest, manifest.holds))),
        }
    }

    /// The files of `series` that the remote lacks and that are here, newest first,
    /// each with the file's size.
    fn found_locally(&self, series: &Series, view: &View) -> Result<Vec<(Pointer, u64)>> {
        let mut found = Vec::new();
        for pointer in series.missing().filter(|pointer| pointer.offset >= view.first_offset()) {
            let len = if pointer.is_to_blob() {
                self.reader.blob_len(&pointer.file.0)?
            } else {
                self.reader.snapshot_len(&pointer.file.snapshot_file())?
            };
            if let Some(len) = len {
                found.push((pointer, len));
            }
        }
        Ok(found)
    }

    /// Sends the files that have turned up since their records were pushed: each blob, and the newest
    /// snapshot of each series. A corrupt one is only warned of: it must not keep new records back.
    fn send_late_files(&mut self, outgoing: &mut Outgoing<'_>) -> Result<()> {
        let mut blobs = Vec::new();
        for series in outgoing.series_with_gaps() {
            for (pointer, len) in self.found_locally(&series, outgoing.copies().view)? {
                if pointer.is_to_blob() {
                    blobs.push(pointer);
                    continue;
                }
                match LocalSnapshot::read(&self.reader, pointer.file)? {
                    LocalSnapshot::Intact(object, body) => {
                        outgoing.send_late_snapshot(pointer, object, body)?;
                        break;
                    }
                    LocalSnapshot::Corrupt if self.corrupt.insert((pointer.file, len)) => {
                        let path = self.reader.dir().join(pointer.file.snapshot_file().to_string());
                        let warning = Warning::SnapshotCorrupt { path, offset: pointer.offset };
                        self.transfer.call.sink.warning(warning);
                    }
                    LocalSnapshot::Corrupt | LocalSnapshot::Missing => {}
                }
            }
        }
        for (Pointer { file, .. }, error) in outgoing.send_blobs(&blobs)? {
            if self.corrupt.insert((file, self.reader.blob_len(&file.0)?.unwrap_or_default())) {
                self.transfer.call.sink.warning(Warning::BlobCorrupt(error));
            }
        }
        Ok(())
    }
}
