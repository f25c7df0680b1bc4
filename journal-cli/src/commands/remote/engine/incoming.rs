//! What a pull takes from a remote, checked as it arrives.

use std::collections::HashSet;

use bytes::Bytes;
use journal_core::{Checkpoint, ErrorKind, Head, Offset, SnapshotRef};
use journal_fs::Flaw;

use super::archive::{Archive, Kind};
use super::bucket::Remote;
use super::history::{bad_record, examine, lines_of};
use super::manifest::{Listing, Manifest, Mark, Placed};
use crate::failure::{Failure, Result};

/// The records after one offset, and their snapshots. They are sound only if both streams are read
/// to their ends without an error.
#[derive(Debug)]
pub struct Incoming<'a> {
    remote: &'a Remote,
    archive: &'a Archive,
    manifest: &'a Manifest,
    listing: Listing,
    /// Where checking starts.
    from: Mark,
    /// Where the local journal ends, which is not before that.
    have: Offset,
    kept: Option<Head>,
}

impl<'a> Incoming<'a> {
    pub fn new(
        remote: &'a Remote,
        archive: &'a Archive,
        manifest: &'a Manifest,
        from: Mark,
        have: Offset,
        kept: Option<Head>,
    ) -> Result<Self> {
        let mut listing = remote.wait(archive.after(manifest, from.offset))?;
        listing.snapshots.retain(|snapshot| snapshot.offset > have);
        Ok(Self { remote, archive, manifest, listing, from, have, kept })
    }

    /// Each snapshot once.
    pub fn snapshots(&self) -> impl Iterator<Item = Result<(SnapshotRef, Bytes)>> {
        let mut seen = HashSet::new();
        let objects = self.listing.snapshots.iter().map(|snapshot| snapshot.object);
        let requests = objects.filter(move |object| seen.insert(object.sha256)).map(|object| {
            let body = self.archive.clone().get(Kind::Snapshot, object);
            (object.bytes, async move { Ok((SnapshotRef::new(object.sha256.0), body.await?)) })
        });
        self.remote.window().results(requests)
    }

    /// The lines that the local journal lacks, without their newlines.
    pub fn lines(&self) -> impl Iterator<Item = Result<Bytes>> {
        let requests = self.listing.parts.iter().map(|&part| {
            let body = self.archive.clone().get(Kind::Records, part.object);
            (part.object.bytes, async move { Ok((part, body.await?)) })
        });
        let mut parts = self.remote.window().results(requests);
        let (mut current, mut mark) = (None, self.from);
        let mut unclaimed: HashSet<_> = self.listing.snapshots.iter().map(claim).collect();
        let mut next = move || loop {
            let Some((offset, line)) = current.as_mut().and_then(Iterator::next) else {
                // A part can be large, so it goes before the next one is fetched.
                current = None;
                let Some((part, body)) = parts.next().transpose()? else {
                    return self.check_end(mark, unclaimed.is_empty()).map(|()| None);
                };
                current = Some(lines_of(self.archive, part, body)?);
                continue;
            };
            if offset > self.from.offset
                && let Some(file) = self.check_line(&mut mark, &line)?
            {
                unclaimed.remove(&(offset, file));
            }
            if offset > self.have {
                return Ok(Some(line));
            }
        };
        std::iter::from_fn(move || next().transpose())
    }

    /// Moves `mark` over the next record, and returns the snapshot that it points at.
    fn check_line(&self, mark: &mut Mark, bytes: &[u8]) -> Result<Option<SnapshotRef>> {
        let (offset, chained) = (mark.offset.next(), self.manifest.chained);
        let line = examine(self.archive, bytes, offset, chained)?;
        if chained && line.prev_hash() != Some(mark.hash.0) {
            return Err(bad_record(self.archive, offset, Flaw::BrokenLink));
        }
        if !chained && offset == self.manifest.first && line.has_chain_keys() {
            return Err(bad_record(self.archive, offset, Flaw::FlagRemoved));
        }
        mark.pass(&line, chained);
        if let Some(kept) = self.kept.filter(|it| it.offset == offset && it.hash != mark.hash.0) {
            return Err(head_mismatch(self.archive, kept));
        }
        Ok(line.is_checkpoint().then(|| Checkpoint::file_of(&line.to_record())).flatten())
    }

    fn check_end(&self, mark: Mark, all_claimed: bool) -> Result<()> {
        if mark != self.manifest.head {
            return Err(self.archive.damaged("its head", "is not that of its records"));
        }
        if !all_claimed {
            return Err(self.archive.damaged("its index", "has a snapshot that no record names"));
        }
        Ok(())
    }
}

fn claim(snapshot: &Placed) -> (Offset, SnapshotRef) {
    (snapshot.offset, SnapshotRef::new(snapshot.object.sha256.0))
}

pub fn head_mismatch(archive: &Archive, kept: Head) -> Failure {
    let message = format!(
        "session {} in {} does not contain that head. Either the head is another session's or was \
         never pushed, or the remote was rewritten or rolled back; compare it with a backup",
        archive.id, archive.bucket.location
    );
    Failure {
        offset: Some(kept.offset),
        ..Failure::new(ErrorKind::Corrupt, "head_mismatch", message)
    }
}
