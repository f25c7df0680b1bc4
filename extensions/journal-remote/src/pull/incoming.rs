//! What a pull takes from a remote, checked as it arrives.

use std::collections::HashSet;

use bytes::Bytes;
use journal_core::{BlobLedger, Head, Offset, SnapshotRef};

use crate::agreement::{line_checker, lines_of};
use crate::error::{Error, Result};
use crate::layout::{Fingerprint, Kind, Listing, Manifest, Object, Pointer, RemoteSession};
use crate::transfer::Transfer;
use crate::transport::Window;

/// The records that the local journal lacks, and some snapshots. They are sound only if both
/// streams are read to their ends without an error.
pub struct Incoming<'a> {
    transfer: &'a Transfer<'a>,
    manifest: &'a Manifest,
    /// The parts to fetch, and the snapshots of the new records.
    listing: Listing,
    /// Snapshots to fetch for records that the local journal has.
    lost_snapshots: Vec<Object>,
    /// The records after this are checked.
    checked_from: Fingerprint,
    /// The records after this are new. It is not before `checked_from`.
    local_end: Offset,
    required_head: Option<Head>,
}

impl<'a> Incoming<'a> {
    pub fn new(
        transfer: &'a Transfer<'a>,
        manifest: &'a Manifest,
        checked_from: Fingerprint,
        local_end: Offset,
        required_head: Option<Head>,
    ) -> Result<Self> {
        let mut listing = transfer.objects_after(manifest, checked_from.offset)?;
        listing.snapshots.retain(|snapshot| snapshot.offset > local_end);
        let lost_snapshots = Vec::new();
        Ok(Self {
            transfer,
            manifest,
            listing,
            lost_snapshots,
            checked_from,
            local_end,
            required_head,
        })
    }

    pub fn with_lost_snapshots(self, lost_snapshots: Vec<Object>) -> Self {
        Self { lost_snapshots, ..self }
    }

    /// Each snapshot once.
    pub fn snapshots(&self) -> impl Iterator<Item = Result<(SnapshotRef, Bytes)>> {
        let mut seen = HashSet::new();
        let new = self.listing.snapshots.iter().map(|snapshot| snapshot.object);
        let objects = new.chain(self.lost_snapshots.iter().copied());
        let requests = objects.filter(move |object| seen.insert(object.sha256)).map(|object| {
            let body = self.transfer.session.clone().get(Kind::Snapshot, object);
            (object.bytes, async move { Ok((object.sha256.snapshot_file(), body.await?)) })
        });
        Window::new(&self.transfer.call).results(requests)
    }

    /// The lines that the local journal lacks, without their newlines. `ledger` takes them in.
    pub fn lines(&self, ledger: &mut BlobLedger) -> impl Iterator<Item = Result<Bytes>> {
        let Transfer { call, session, .. } = self.transfer;
        let requests = self.listing.parts.iter().map(|&part| {
            let body = session.clone().get(part.kind(), part.object);
            (part.object.bytes, async move { Ok((part, body.await?)) })
        });
        let mut parts = Window::new(call).results(requests);
        let (mut part_lines, mut so_far) = (None, self.checked_from);
        let mut checker = line_checker(self.manifest, so_far.offset, Some(so_far.hash.0));
        // The listed snapshots whose record has not come yet.
        let mut unnamed: HashSet<_> =
            self.listing.snapshots.iter().map(|it| (it.offset, it.object.sha256)).collect();
        let mut next = move || loop {
            let Some((offset, bytes)) = part_lines.as_mut().and_then(Iterator::next) else {
                // A part can be large, so it is dropped before the next one is fetched.
                part_lines = None;
                match parts.next().transpose()? {
                    Some((part, body)) => part_lines = Some(lines_of(session, part, body)?),
                    None if so_far != self.manifest.head => return Err(session.wrong_head()),
                    None if !unnamed.is_empty() => return Err(session.unnamed_snapshot()),
                    None => return Ok(None),
                }
                continue;
            };
            call.report_if_due()?;
            if offset > self.checked_from.offset {
                let line =
                    checker.check(&bytes).map_err(|flaw| session.bad_record(offset, flaw))?;
                so_far.advance(&line, self.manifest.chained);
                if let Some(head) = self.required_head
                    && head.offset == offset
                    && head.hash != so_far.hash.0
                {
                    return Err(head_mismatch(session, head));
                }
                if let Some(pointer) = Pointer::of_line(&line) {
                    unnamed.remove(&(offset, pointer.file));
                }
                if offset > self.local_end {
                    ledger.note(&line);
                }
            }
            if offset > self.local_end {
                return Ok(Some(bytes));
            }
        };
        std::iter::from_fn(move || next().transpose())
    }
}

pub fn head_mismatch(session: &RemoteSession, head: Head) -> Error {
    Error::HeadMismatch { session: session.id.clone(), url: session.url(), offset: head.offset }
}
