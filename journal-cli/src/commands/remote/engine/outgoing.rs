//! Uploading the objects of one push, and drawing up the manifest that would commit them.

use std::collections::HashMap;

use bytes::Bytes;
use journal_core::{Checkpoint, ErrorKind, Offset, SnapshotRef, now_micros};
use journal_fs::{Error, Reader, SnapshotFile, View};

use super::archive::{Archive, Kind};
use super::bucket::Remote;
use super::history::{is_chained, local_copy};
use super::manifest::{Listing, Manifest, Mark, Object, PART_BYTES, Part, Placed};
use super::merge::{self, Plan};
use super::window::Window;
use crate::failure::{Failure, Result};
use crate::output::to_json;

/// How many snapshots a manifest lists before they move to the index.
const MAX_LOOSE_SNAPSHOTS: usize = 4;
/// How many entries an index page has. The newest page is written anew each time it grows.
const PAGE_ENTRIES: usize = 64;

#[derive(Debug)]
pub struct Outgoing<'a> {
    remote: &'a Remote,
    archive: &'a Archive,
    reader: &'a Reader,
    view: &'a View,
    uploads: Window<'a, ()>,
    /// The snapshots sent so far. Several checkpoints may point at one.
    snapshots: HashMap<SnapshotRef, Object>,
}

impl<'a> Outgoing<'a> {
    pub fn new(
        remote: &'a Remote,
        archive: &'a Archive,
        reader: &'a Reader,
        view: &'a View,
    ) -> Self {
        Self { remote, archive, reader, view, uploads: remote.window(), snapshots: HashMap::new() }
    }

    /// Uploads the records after `base` up to `limit`. Returns the next manifest once all that it
    /// names is stored, and the number of snapshots that were sent.
    pub fn send(mut self, base: Option<&Manifest>, limit: Offset) -> Result<(Manifest, u64)> {
        let mut next = base.cloned().map_or_else(|| self.blank(), Ok)?;
        if next.records() == 0 && limit >= self.view.first_offset() {
            next.first = self.view.first_offset();
            next.head = Mark::origin(next.first);
        }
        let (mut sealed, mut body, mut first) =
            (Listing::default(), Vec::new(), next.head.offset.next());
        let view = self.view;
        view.records(first..=limit).visit::<Failure>(|line| {
            let offset = line.offset();
            next.head.pass(line, next.chained);
            body.extend_from_slice(line.line().as_bytes());
            body.push(b'\n');
            if line.is_checkpoint()
                && let Some(file) = Checkpoint::file_of(&line.to_record())
                && let Some(object) = self.snapshot(file, offset)?
            {
                next.listing.snapshots.push(Placed { offset, object });
            }
            if offset == limit || body.len() as u64 >= PART_BYTES {
                next.size = next.size.saturating_add(body.len() as u64);
                let (loose, body) = (&mut next.listing.parts, std::mem::take(&mut body));
                if self.add_part(loose, first, offset, body)? {
                    sealed.parts.append(loose);
                }
                first = offset.next();
            }
            Ok(())
        })?;
        if !sealed.parts.is_empty() || next.listing.snapshots.len() > MAX_LOOSE_SNAPSHOTS {
            sealed.snapshots.append(&mut next.listing.snapshots);
            sealed.earlier = next.listing.earlier;
            next.listing.earlier = self.extend_index(sealed)?;
        }
        self.uploads.drain()?;
        next.number += 1;
        next.pushed_at = now_micros();
        next.segment_cap = self.reader.segment_cap()?;
        Ok((next, self.snapshots.len() as u64))
    }

    /// What comes before the first manifest: no records, and the session's `meta.json`.
    fn blank(&mut self) -> Result<Manifest> {
        let meta = match self.reader.meta() {
            // A plain journal is whole without one.
            Err(Error::BadMeta { .. }) => "{}".to_owned(),
            meta => meta?.json().text().to_owned(),
        };
        Ok(Manifest {
            number: 0,
            pushed_at: 0,
            chained: is_chained(self.view),
            segment_cap: None,
            first: Offset::FIRST,
            head: Mark::origin(Offset::FIRST),
            size: 0,
            meta: self.upload(Kind::Meta, meta.into_bytes())?,
            listing: Listing::default(),
        })
    }

    fn upload(&mut self, kind: Kind, body: Vec<u8>) -> Result<Object> {
        self.upload_as(kind, Object::of(&body), body)
    }

    fn upload_as(&mut self, kind: Kind, object: Object, body: Vec<u8>) -> Result<Object> {
        self.uploads.send(object.bytes, self.archive.clone().put(kind, object, body.into()))?;
        Ok(object)
    }

    /// Uploads a checkpoint's snapshot, unless `gc` has removed it.
    fn snapshot(&mut self, file: SnapshotRef, checkpoint: Offset) -> Result<Option<Object>> {
        if let Some(&known) = self.snapshots.get(&file) {
            return Ok(Some(known));
        }
        let found = match self.reader.snapshot(&file)? {
            SnapshotFile::Missing => return Ok(None),
            SnapshotFile::Bytes(body) => Some((Object::of(&body), body)),
            SnapshotFile::NotRegular | SnapshotFile::TooLarge => None,
        };
        let Some((object, body)) = found.filter(|(it, _)| it.sha256.0 == file.hash()) else {
            let message = format!(
                "{} is not the snapshot that checkpoint {checkpoint} points at. Delete it and push \
                 again: `journal resume` can do without it",
                self.reader.dir().join(file.to_string()).display()
            );
            let failure = Failure::new(ErrorKind::Corrupt, "snapshot_corrupt", message);
            return Err(Failure { offset: Some(checkpoint), ..failure });
        };
        self.upload_as(Kind::Snapshot, object, body)?;
        self.snapshots.insert(file, object);
        Ok(Some(object))
    }

    /// Uploads new records, with any loose parts that are due to be merged. Returns whether the
    /// loose parts are now sealed.
    fn add_part(
        &mut self,
        loose: &mut Vec<Part>,
        first: Offset,
        last: Offset,
        mut body: Vec<u8>,
    ) -> Result<bool> {
        let Plan { keep, merges, seal } = merge::plan(loose, body.len() as u64);
        let first = loose.get(keep).map_or(first, |part| part.first);
        let mut older = Vec::new();
        for part in loose.drain(keep..) {
            older.extend_from_slice(&self.bytes_of(part)?);
        }
        body.splice(..0, older);
        loose.push(Part { first, last, merges, object: self.upload(Kind::Records, body)? });
        Ok(seal)
    }

    fn bytes_of(&self, part: Part) -> Result<Bytes> {
        match local_copy(self.view, part)? {
            Some(body) => Ok(body.into()),
            // The local journal was pruned since.
            None => self.remote.wait(self.archive.clone().get(Kind::Records, part.object)),
        }
    }

    /// Adds entries to the index that `added.earlier` leads to, and returns its new newest page.
    fn extend_index(&mut self, mut added: Listing) -> Result<Option<Placed>> {
        if let Some(link) = added.earlier {
            let newest = self.remote.wait(self.archive.page(link))?;
            if newest.entries() < PAGE_ENTRIES {
                added.parts.splice(..0, newest.parts);
                added.snapshots.splice(..0, newest.snapshots);
                added.earlier = newest.earlier;
            }
        }
        let (mut parts, mut snapshots) = (added.parts.into_iter(), added.snapshots.into_iter());
        let mut earlier = added.earlier;
        while parts.len() + snapshots.len() > 0 {
            let parts: Vec<_> = parts.by_ref().take(PAGE_ENTRIES).collect();
            let snapshots = snapshots.by_ref().take(PAGE_ENTRIES - parts.len()).collect();
            let page = Listing { earlier, parts, snapshots };
            let object = self.upload(Kind::Index, to_json(&page)?.into_bytes())?;
            earlier = Some(Placed { offset: page.reach(), object });
        }
        Ok(earlier)
    }
}
