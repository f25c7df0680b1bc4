//! The chain, the snapshots and the blobs together.

use journal_chain::Verdict;
use journal_core::Head;
use journal_fs::{BlobError, Reader, Status};

use super::snapshots::check_snapshots;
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
    let snapshots = check_snapshots(reader, &status)?;
    if let Some(corrupt) = snapshots.corrupt.into_iter().next() {
        return Err(corrupt.into());
    }
    let (blobs, blobs_missing) = check_blobs(reader, &status)?;
    let head = head.ok_or_else(|| journal_fs::Error::Unchained(reader.id().clone()))?;
    let (snapshots, snapshots_missing) = (snapshots.intact, snapshots.missing);
    Ok(Verified { head, snapshots, snapshots_missing, blobs, blobs_missing })
}

/// Counts the blobs that are intact and those that are missing. It fails at a corrupt one.
fn check_blobs(reader: &Reader, status: &Status) -> Result<(u64, u64)> {
    let (mut intact, mut missing) = (0, 0);
    // Finding the references takes a second pass, which a session that never had a blob is spared.
    if status.blobs_stored > 0 || !reader.blob_files()?.is_empty() {
        for hash in status.view.blobs()?.wanted() {
            match reader.open_blob(&hash) {
                Ok(_) => intact += 1,
                Err(BlobError::Missing { .. }) => missing += 1,
                Err(BlobError::Journal(error)) => return Err(error.into()),
                Err(error) => return Err(Error::Blob(error)),
            }
        }
    }
    Ok((intact, missing))
}
