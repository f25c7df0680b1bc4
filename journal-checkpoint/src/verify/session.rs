//! The chain, the snapshots and the blobs together.

use journal_chain::Verdict;
use journal_core::{Digest, Head, Offset};
use journal_fs::{BlobError, Reader, Status};

use super::snapshots::{Snapshots, check_snapshots};
use crate::{Error, Result};

/// A session in which nothing is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verified {
    /// The chain's head. Keep it somewhere else, for [`verify_against`].
    pub head: Head,
    /// How many snapshots were checked.
    pub snapshots: u64,
    /// How many are absent. That is no fault: [`gc`](crate::gc) removes old ones on request.
    pub snapshots_missing: u64,
    /// How many blobs were checked.
    pub blobs: u64,
    /// How many that records name are absent without having been erased. That is no damage.
    pub blobs_missing: u64,
}

/// Checks every record of a session against its hash chain, and every snapshot and blob that is
/// there.
///
/// # It stops the writer of a damaged journal
///
/// Given an open [`Journal`](crate::Journal) whose records are damaged, **its writer stops for
/// good**, so that nothing is appended on top of the damage. Each later append then fails with an
/// error that [needs a reopen](Error::needs_reopen). To look without that effect, pass a reader from
/// [`Store::reader`](crate::Store::reader). A corrupt snapshot or blob stops nothing.
///
/// # Errors
///
/// The first of these that applies: `damaged`, `snapshot_corrupt`, `blob_corrupt`, and
/// `unchained_journal` for a session that has no chain. Also if the session is absent or can't be read.
pub fn verify(reader: &Reader) -> Result<Verified> {
    run(reader, None)
}

/// Like [`verify`], with the same effect on an open journal's writer, and the chain must also
/// contain `kept`: an earlier head that was stored where the journal's writer can't reach.
///
/// # Errors
///
/// As for `verify`, and `head_mismatch` if history was rewritten or cut.
pub fn verify_against(reader: &Reader, kept: &Head) -> Result<Verified> {
    run(reader, Some(kept))
}

fn run(reader: &Reader, kept: Option<&Head>) -> Result<Verified> {
    let status = reader.status()?;
    let head = match Verdict::of_checked(&status.view, kept)? {
        Verdict::Ok(head) => Some(head),
        Verdict::Unchained => None,
        Verdict::Broken(damage) => return Err(Error::Journal(damage.into())),
        Verdict::HeadMismatch { found, head } => {
            let offset = kept.map(|kept| kept.offset).unwrap_or_default();
            return Err(Error::HeadMismatch {
                offset,
                found: found.map(Box::new),
                last: head.offset,
            });
        }
    };
    let Files { snapshots, blobs, blobs_gone } = check_files(reader, &status)?;
    let head = head.ok_or_else(|| journal_fs::Error::Unchained(reader.id().clone()))?;
    let (snapshots, snapshots_missing) = (snapshots.intact, snapshots.missing);
    let blobs_missing = blobs_gone.len() as u64;
    Ok(Verified { head, snapshots, snapshots_missing, blobs, blobs_missing })
}

/// The snapshots and blobs of a session in which none is corrupt.
pub(super) struct Files {
    snapshots: Snapshots,
    blobs: u64,
    /// The blobs that are absent without having been erased, after the first record that names each.
    pub blobs_gone: Vec<(Offset, Digest)>,
}

/// Checks the files that the records name. It fails at a corrupt one.
pub(super) fn check_files(reader: &Reader, status: &Status) -> Result<Files> {
    let snapshots = check_snapshots(reader, status)?;
    if let Some(corrupt) = snapshots.corrupt.first() {
        return Err(corrupt.clone().into());
    }
    let mut files = Files { snapshots, blobs: 0, blobs_gone: Vec::new() };
    for hash in status.blobs.wanted() {
        match reader.open_blob(&hash) {
            Ok(_) => files.blobs += 1,
            Err(BlobError::Missing { .. }) => {
                files.blobs_gone.extend(status.blobs.named_at(&hash).map(|offset| (offset, hash)));
            }
            Err(BlobError::Journal(error)) => return Err(error.into()),
            Err(error) => return Err(Error::Blob(error)),
        }
    }
    Ok(files)
}
