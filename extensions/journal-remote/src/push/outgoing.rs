//! Uploading the objects of one push, and drawing up the manifest that would commit them.

use std::collections::HashMap;
use std::mem::take;

use bytes::Bytes;
use journal_core::{BlobLedger, Offset, now_micros};
use journal_fs::{BlobError, Meta, Reader, View};

use super::blobs::{self, Fate};
use super::merge::{self, Plan};
use crate::agreement::{Copies, is_chained, local_copy};
use crate::error::{Error, Result};
use crate::layout::{
    Fingerprint, Holds, Kind, Listing, Manifest, Newest, NewestField, Object, ObjectAt, PART_BYTES,
    Part, Pointer, Prefix, Series, Sha, to_json,
};
use crate::session_copy::{StoredCopy, copy_of};
use crate::snapshots::{LocalSnapshot, confirm, names_blobs, visit_live_pointers, wanted_blobs};
use crate::transfer::Transfer;
use crate::transport::Window;

/// How many snapshots a manifest lists before they move to the index.
const MAX_LOOSE_SNAPSHOTS: usize = 4;
/// How many entries an index page has. The newest page is written anew each time it grows.
const PAGE_ENTRIES: usize = 64;
/// How much of a title a manifest has.
const TITLE_CHARS: usize = 200;

/// What a push builds on.
pub enum Base {
    /// The remote's manifest, and its table of the newest snapshots.
    Manifest(Box<Manifest>, Option<Newest>),
    /// Nothing: the push starts a version, whose first manifest comes after this number.
    Nothing { after: u64, prefix: Option<Prefix> },
}

pub struct Outgoing<'a> {
    transfer: &'a Transfer<'a>,
    reader: &'a Reader,
    view: &'a View,
    local: &'a StoredCopy,
    /// The `meta.json` that the remote is to have.
    meta: Meta,
    uploads: Window<'a, ()>,
    /// The remote's manifest, on its way to being the next.
    manifest: Manifest,
    /// Whether there is anything to commit.
    is_new: bool,
    newest: Option<Newest>,
    /// The parts that will never be merged again, and are to move to the index.
    sealed: Vec<Part>,
    /// The snapshots sent so far. Several checkpoints may point at one.
    snapshots: HashMap<Sha, Object>,
    /// How many blobs were sent.
    blobs: u64,
    /// Whether a resume may now start from a snapshot that is not the newest, and that the remote lacks.
    must_check_live_snapshots: bool,
}

/// A push whose objects are all stored.
pub struct Sent {
    pub manifest: Manifest,
    /// False if nothing changed, so that `manifest` is still the remote's.
    pub is_new: bool,
    pub newest: Option<Newest>,
    /// How many snapshots were uploaded.
    pub snapshots: u64,
    pub blobs: u64,
}

impl<'a> Outgoing<'a> {
    /// Starts a push of `local`, which is to have `meta` on the remote.
    pub fn new(
        transfer: &'a Transfer<'a>,
        local: &'a StoredCopy,
        meta: Meta,
        base: Base,
    ) -> Result<Self> {
        let mut uploads = Window::new(&transfer.call);
        let is_new = matches!(base, Base::Nothing { .. });
        let (manifest, newest) = match base {
            Base::Manifest(manifest, newest) => (*manifest, newest),
            Base::Nothing { after, prefix } => {
                let manifest = start_version(transfer, &mut uploads, &local.view, &meta)?;
                (Manifest { number: after, prefix, ..manifest }, Some(Newest::default()))
            }
        };
        let is_table_rebuilt = !is_new && manifest.newest.is_none();
        Ok(Self {
            transfer,
            reader: &local.reader,
            view: &local.view,
            local,
            meta,
            uploads,
            manifest,
            is_new,
            newest,
            sealed: Vec::new(),
            snapshots: HashMap::new(),
            blobs: 0,
            must_check_live_snapshots: is_table_rebuilt,
        })
    }

    pub fn copies(&self) -> Copies<'_> {
        Copies { transfer: self.transfer, manifest: &self.manifest, view: self.view }
    }

    /// The series in which the remote lacks the newest snapshot, and those of the blobs that it lacks.
    pub fn series_with_gaps(&self) -> Vec<Series> {
        let all = self.newest.iter().flat_map(Newest::series);
        all.filter(|series| series.missing().next().is_some()).cloned().collect()
    }

    /// Notes that there will be something to commit. Unless the manifest says that this server has
    /// been checked, that is done first.
    fn begin_change(&mut self) -> Result<()> {
        let server = server(self.transfer);
        if server.is_some() && server != self.manifest.checked_server {
            if !self.transfer.call.bucket.is_server_checked() {
                check_server(self.transfer, self.transfer.get(Kind::Meta, self.manifest.meta)?)?;
            }
            self.manifest.checked_server = server;
        }
        self.is_new = true;
        Ok(())
    }

    /// An import changes `meta.json`, as when a transcript is given a title.
    fn send_changed_meta(&mut self) -> Result<()> {
        // One that can't be read must not take the place of the remote's.
        if !self.local.has_meta {
            return Ok(());
        }
        self.manifest.copy_of = copy_of(&self.meta).map(|id| id.to_string());
        let body = self.meta.json().text().as_bytes().to_vec();
        let meta = Object::of(&body);
        if std::mem::replace(&mut self.manifest.meta, meta) != meta {
            self.upload_as(Kind::Meta, meta, body)?;
        }
        Ok(())
    }

    /// Lets a pull of any session that started this one find it, and a pull of the transcript that it is a copy of.
    pub fn note_under_parents(&mut self) -> Result<()> {
        let session = &self.transfer.session;
        let original = copy_of(&self.meta).filter(|original| *original != session.id);
        let mut parents = self.meta.spawned_by().into_iter().chain(original);
        parents.try_for_each(|it| {
            self.uploads.send(0, session.of(it).note_subagent(session.id.clone()))
        })
    }

    /// Uploads the records that the remote lacks, up to `last`, and their snapshots and blobs.
    pub fn send_records(&mut self, last: Offset) -> Result<()> {
        if last <= self.manifest.head.offset || last < self.view.first_offset() {
            return Ok(());
        }
        self.begin_change()?;
        self.send_changed_meta()?;
        if self.manifest.records() == 0 {
            self.manifest.first = self.view.first_offset();
            self.manifest.head = Fingerprint::before(self.manifest.first);
        }
        let (mut body, mut first) = (Vec::new(), self.manifest.head.offset.next());
        let mut ledger = BlobLedger::default();
        self.view.records(first..=last).visit(|line| {
            let offset = line.offset();
            self.manifest.head.advance(line, self.manifest.chained);
            body.extend_from_slice(line.line().as_bytes());
            body.push(b'\n');
            if let Some(pointer) = Pointer::of_line(line) {
                self.send_snapshot_if_present(pointer, line.is_savepoint())?;
            }
            ledger.note(line);
            if line.rewind().is_some() {
                (self.manifest.holds.rewinds, self.must_check_live_snapshots) = (true, true);
            }
            if offset == last || body.len() as u64 >= PART_BYTES {
                self.send_part(first, offset, take(&mut body))?;
                first = offset.next();
            }
            self.transfer.call.report_if_due()
        })?;
        self.manifest.holds.blobs |= names_blobs(&ledger);
        if let Some(newest) = &mut self.newest {
            ledger.erased().for_each(|hash| newest.forget_blob(hash));
        }
        match self.send_blobs(&Vec::from_iter(wanted_blobs(&ledger)))?.pop() {
            Some((_, corrupt)) => Err(corrupt.into()),
            None => Ok(()),
        }
    }

    /// Uploads those of the blobs that the remote lacks, and notes the ones that can't be sent.
    /// Returns those that are corrupt.
    pub fn send_blobs(&mut self, pointers: &[Pointer]) -> Result<Vec<(Pointer, BlobError)>> {
        let mut corrupt = Vec::new();
        for (pointer, fate) in blobs::upload(self.transfer, self.reader, pointers)? {
            let is_stored = matches!(fate, Fate::Sent | Fate::Present);
            match fate {
                Fate::Sent => self.blobs += 1,
                Fate::Corrupt(error) => corrupt.push((pointer, error)),
                Fate::Present | Fate::Missing => {}
            }
            if is_stored {
                self.begin_change()?;
            }
            if let Some(newest) = &mut self.newest {
                newest.forget_blob(pointer.file.0);
                if !is_stored {
                    newest.note_missing(pointer);
                }
            }
        }
        Ok(corrupt)
    }

    /// After a rewind, a resume starts from an older snapshot. This sends that one, for each series
    /// in which the remote may lack it.
    pub fn send_live_snapshots(&mut self) -> Result<()> {
        if !(self.must_check_live_snapshots && self.manifest.holds.rewinds) {
            return Ok(());
        }
        let all = self.newest.iter().flat_map(Newest::series);
        let series = all.filter(|it| it.may_have_gaps() && !it.is_of_blob()).map(Series::name);
        let (transfer, series) = (self.transfer, series.collect());
        let pushed = self.view.up_to(self.manifest.head.offset)?;
        visit_live_pointers(&transfer.call, &pushed, series, |pointer| {
            let local = LocalSnapshot::read(self.reader, pointer.file)?;
            let LocalSnapshot::Intact(object, body) = local else { return Ok(false) };
            let stored = transfer.snapshots_after(&self.manifest, pointer.offset.previous())?;
            if !stored.contains_key(&(pointer.offset, pointer.file)) {
                self.send_late_snapshot(pointer, object, body)?;
            }
            Ok(true)
        })
    }

    /// Uploads a new record's snapshot, or notes that it is missing, as it is after `gc`.
    fn send_snapshot_if_present(&mut self, pointer: Pointer, is_savepoint: bool) -> Result<()> {
        if let Some(&object) = self.snapshots.get(&pointer.file) {
            self.list_snapshot(pointer, object, is_savepoint);
            return Ok(());
        }
        match LocalSnapshot::read(self.reader, pointer.file)? {
            LocalSnapshot::Intact(object, body) => {
                self.upload_snapshot(object, body)?;
                self.list_snapshot(pointer, object, is_savepoint);
                Ok(())
            }
            LocalSnapshot::Corrupt => {
                let path = self.reader.dir().join(pointer.file.snapshot_file().to_string());
                Err(Error::SnapshotCorrupt { path, offset: pointer.offset })
            }
            LocalSnapshot::Missing => {
                if let Some(newest) = &mut self.newest {
                    newest.note_missing(pointer);
                }
                Ok(())
            }
        }
    }

    /// Uploads a snapshot whose record went without it.
    pub fn send_late_snapshot(
        &mut self,
        pointer: Pointer,
        object: Object,
        body: Vec<u8>,
    ) -> Result<()> {
        let is_savepoint = confirm(self.copies(), pointer)?.is_savepoint();
        self.begin_change()?;
        self.upload_snapshot(object, body)?;
        self.list_snapshot(pointer, object, is_savepoint);
        self.must_check_live_snapshots = true;
        Ok(())
    }

    fn upload_snapshot(&mut self, object: Object, body: Vec<u8>) -> Result<()> {
        if self.snapshots.insert(object.sha256, object).is_none() {
            self.upload_as(Kind::Snapshot, object, body)?;
        }
        Ok(())
    }

    fn list_snapshot(&mut self, pointer: Pointer, object: Object, is_savepoint: bool) {
        let Manifest { listing, savepoints, .. } = &mut self.manifest;
        let listing = if is_savepoint { savepoints } else { listing };
        listing.snapshots.push(ObjectAt { offset: pointer.offset, object });
        if let Some(newest) = &mut self.newest {
            newest.note_stored(pointer, object);
        }
    }

    /// Uploads the records from `first` to `last`, with any loose parts that are due to be merged.
    fn send_part(&mut self, first: Offset, last: Offset, mut body: Vec<u8>) -> Result<()> {
        self.manifest.size = self.manifest.size.saturating_add(body.len() as u64);
        let Plan { keep, merges, seal } =
            merge::plan(&self.manifest.listing.parts, body.len() as u64);
        let merged = self.manifest.listing.parts.split_off(keep);
        let first = merged.first().map_or(first, |part| part.first);
        let mut older = Vec::new();
        for part in merged {
            match local_copy(self.view, part)? {
                Some(lines) => older.extend(lines),
                // The local journal was pruned since.
                None => older.extend(self.transfer.get(part.kind(), part.object)?),
            }
        }
        body.splice(..0, older);
        let object = self.upload(Kind::Records, body)?;
        let loose = &mut self.manifest.listing.parts;
        loose.push(Part { first, last, merges, zstd: true, object });
        if seal {
            self.sealed.append(loose);
        }
        Ok(())
    }

    /// Brings the index and the table up to date, and waits for all the uploads.
    pub fn finish(mut self) -> Result<Sent> {
        if self.newest.is_some() && self.manifest.newest.is_none() {
            // The table took the whole history to work out, so it is stored even with nothing else.
            self.begin_change()?;
        }
        let is_packed = self.local.is_packed()?;
        if is_packed && !self.manifest.packed {
            // Most sessions are packed after their last push, and a pull should pack those too.
            self.begin_change()?;
        }
        if self.is_new {
            let (listing, sealed) = (take(&mut self.manifest.listing), take(&mut self.sealed));
            self.manifest.listing = self.extend_index(listing, sealed)?;
            let savepoints = take(&mut self.manifest.savepoints);
            self.manifest.savepoints = self.extend_index(savepoints, Vec::new())?;
            self.store_table()?;
            self.manifest.number += 1;
            self.manifest.pushed_at = now_micros();
            self.manifest.segment_cap = self.reader.segment_cap()?;
            self.manifest.generation = Some(self.meta.generation());
            self.manifest.packed = is_packed;
            self.manifest.title = self.title();
            self.manifest.last_activity = self.reader.last_activity();
        }
        self.uploads.finish()?;
        let Self { manifest, is_new, newest, snapshots, blobs, .. } = self;
        Ok(Sent { manifest, is_new, newest, snapshots: snapshots.len() as u64, blobs })
    }

    /// What a listing of the remote shows for the session.
    fn title(&self) -> Option<String> {
        let title = self.meta.title().map(|title| title.chars().take(TITLE_CHARS).collect());
        title
            .or_else(|| self.manifest.title.clone())
            .or_else(|| self.reader.overview().first_prompt)
    }

    /// Moves `parts`, which are sealed, and the snapshots of `listing` to its index, if that is due.
    /// Returns what is left for the manifest.
    fn extend_index(&mut self, mut listing: Listing, mut parts: Vec<Part>) -> Result<Listing> {
        if parts.is_empty() && listing.snapshots.len() <= MAX_LOOSE_SNAPSHOTS {
            return Ok(listing);
        }
        let (mut snapshots, mut earlier) = (take(&mut listing.snapshots), listing.earlier);
        if let Some(link) = earlier {
            let page = self.transfer.index_page(link)?;
            if page.entries() < PAGE_ENTRIES {
                parts.splice(..0, page.parts);
                snapshots.splice(..0, page.snapshots);
                earlier = page.earlier;
            }
        }
        let (mut parts, mut snapshots) = (parts.into_iter(), snapshots.into_iter());
        while parts.len() + snapshots.len() > 0 {
            let parts: Vec<_> = parts.by_ref().take(PAGE_ENTRIES).collect();
            let snapshots = snapshots.by_ref().take(PAGE_ENTRIES - parts.len()).collect();
            let page = Listing { earlier, parts, snapshots };
            let object = self.upload(Kind::Index, to_json(&page)?.into_bytes())?;
            earlier = Some(ObjectAt { offset: page.highest_offset(), object });
        }
        Ok(Listing { earlier, ..listing })
    }

    /// Puts the table of the newest snapshots in the manifest or, if it is long, in an object.
    fn store_table(&mut self) -> Result<()> {
        let Some(rows) = self.newest.as_ref().map(Newest::to_rows) else { return Ok(()) };
        if rows.len() <= NewestField::MAX_ROWS {
            self.manifest.newest = Some(NewestField::Rows(rows));
            return Ok(());
        }
        let body = to_json(&rows)?.into_bytes();
        let object = Object::of(&body);
        if self.manifest.newest != Some(NewestField::Object(object)) {
            self.upload_as(Kind::Index, object, body)?;
            self.manifest.newest = Some(NewestField::Object(object));
        }
        Ok(())
    }

    fn upload(&mut self, kind: Kind, body: Vec<u8>) -> Result<Object> {
        let object = Object::of(&body);
        self.upload_as(kind, object, body).map(|()| object)
    }

    fn upload_as(&mut self, kind: Kind, object: Object, body: Vec<u8>) -> Result<()> {
        let stored = kind.encode(body)?;
        self.uploads
            .send(stored.len() as u64, self.transfer.session.clone().put(kind, object, stored))
    }
}

/// Uploads `meta.json` and checks the server. Returns the manifest of a session with no pushes.
fn start_version(
    transfer: &Transfer<'_>,
    uploads: &mut Window<'_, ()>,
    view: &View,
    meta: &Meta,
) -> Result<Manifest> {
    let (body, copy_of) = (Bytes::from(meta.json().text().to_owned()), copy_of(meta));
    let (meta, server) = (Object::of(&body), server(transfer));
    uploads.send(meta.bytes, transfer.session.clone().put(Kind::Meta, meta, body.clone()))?;
    if server.is_some() && !transfer.call.bucket.is_server_checked() {
        uploads.finish()?;
        check_server(transfer, body)?;
    }
    Ok(Manifest {
        number: 0,
        pushed_at: 0,
        chained: is_chained(view),
        segment_cap: None,
        first: Offset::FIRST,
        head: Fingerprint::before(Offset::FIRST),
        size: 0,
        meta,
        listing: Listing::default(),
        savepoints: Listing::default(),
        holds: Holds::default(),
        newest: None,
        checked_server: server,
        generation: None,
        prefix: None,
        packed: false,
        copy_of: copy_of.map(|id| id.to_string()),
        title: None,
        last_activity: None,
    })
}

/// How a manifest names the server. A folder has none to check: the kernel refuses a taken name.
fn server(transfer: &Transfer<'_>) -> Option<Sha> {
    transfer.call.bucket.server().map(|server| Sha::of(server.as_bytes()))
}

/// Fails if the server would let two pushes commit the same manifest.
fn check_server(transfer: &Transfer<'_>, meta: Bytes) -> Result<()> {
    transfer.call.run(transfer.session.clone().check_server(meta))
}
