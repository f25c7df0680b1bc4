//! Pushing: comparing the two copies, uploading what is new, and committing it.

mod blobs;
mod merge;
mod outgoing;

use std::collections::HashSet;

use journal_core::Offset;
use journal_fs::{Depth, Reader, Store, View};

use self::outgoing::Outgoing;
use crate::error::{Error, Result};
use crate::history::{Copies, line_hash};
use crate::layout::{Holds, Manifest, Newest, Pointer, Series, Sha};
use crate::other_side::Push;
use crate::outcome::Pushed;
use crate::sink::Warning;
use crate::snapshots::{LocalSnapshot, rebuild_table};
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
}

/// How one try at the next manifest ended.
enum Round {
    Done(Pushed),
    /// Another push took this number.
    Lost(u64),
}

impl Push for Pusher<'_> {
    fn has_news(&self) -> Result<bool> {
        let Some(last) = &self.last_push else { return Ok(true) };
        let (view, pushed) = (self.view()?, last.manifest.head.offset);
        if line_hash(&view, pushed)? != last.line || self.durable_end(&view)? > pushed {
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

    fn push(&mut self) -> Result<Pushed> {
        if self.last_push.is_none() {
            self.note_under_parents()?;
        }
        let (mut last_lost, mut unlisted) = (0, 0);
        for _ in 0..MAX_ROUNDS {
            let number = match self.round()? {
                Round::Done(pushed) => return Ok(pushed),
                Round::Lost(number) => number,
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
    pub fn new(transfer: Transfer<'a>, store: &Store, depth: Depth) -> Result<Self> {
        let reader = store.reader(&transfer.session.id)?;
        reader.survey(Depth::Glance)?.intact()?;
        Ok(Self { transfer, reader, depth, last_push: None, corrupt: HashSet::new() })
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

    /// Lets a pull of any session that started this one find it.
    fn note_under_parents(&self) -> Result<()> {
        let Transfer { call, session } = &self.transfer;
        let note = |parent| call.run(session.of(parent).note_subagent(session.id.clone()));
        self.reader.meta()?.spawned_by().into_iter().try_for_each(note)
    }

    fn round(&mut self) -> Result<Round> {
        let transfer = &self.transfer.clone();
        let Transfer { call, session } = transfer;
        let traffic_before = call.bucket.traffic();
        // The remote is read first, so that another push of this very session can't be ahead of `view`.
        let known = self.last_push.as_ref().map(|last| &last.manifest);
        let mut base = self.transfer.newest_manifest(known)?;
        let view = &self.view()?;
        let mut newest = Some(Newest::default());
        if let Some(manifest) = &mut base {
            let table = self.compare(Copies { transfer, manifest, view })?;
            manifest.holds = table.as_ref().map_or(manifest.holds, |(_, holds)| *holds);
            newest = table.map(|(newest, _)| newest);
        }
        let (start, records_before) =
            base.as_ref().map(|base| (base.head.offset, base.records())).unwrap_or_default();

        let reader = self.reader.clone();
        let mut outgoing = Outgoing::new(transfer, &reader, view, base, newest)?;
        outgoing.send_records(reader.durable_end(view, start)?)?;
        self.send_late_files(&mut outgoing)?;
        outgoing.send_live_snapshots()?;
        let sent = outgoing.finish()?;
        if sent.is_new && !call.run(session.clone().commit(sent.manifest.clone()))? {
            return Ok(Round::Lost(sent.manifest.number));
        }

        let (manifest, end) = (&sent.manifest, sent.manifest.head.offset);
        let pushed = Pushed {
            session: session.id.clone(),
            pushed: manifest.records() - records_before,
            snapshots: sent.snapshots,
            blobs: sent.blobs,
            last_offset: end,
            hash: manifest.chain_hash(),
            pending: view.last_offset().get().saturating_sub(end.get()).min(view.len()),
            subagents: Vec::new(),
            subagent_records: 0,
            traffic: call.bucket.traffic().since(traffic_before),
        };
        let line = line_hash(view, end)?;
        self.last_push = Some(LastPush { manifest: sent.manifest, newest: sent.newest, line });
        Ok(Round::Done(pushed))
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
