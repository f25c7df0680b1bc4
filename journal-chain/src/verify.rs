//! Walking a whole chain.

use journal_core::{Digest, Head, Offset};
use journal_fs::{Damage, Depth, Reader, Result, View};

/// What walking a chain found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Verdict {
    /// Every record verifies, up to this head.
    Ok(Head),
    /// The chain breaks here. If an open journal was checked, its writer has stopped.
    Broken(Damage),
    /// The journal is plain, so there is no chain to walk.
    Unchained,
    /// The chain is whole, but does not contain the head given to [`verify_against`]: history was
    /// rewritten or cut.
    HeadMismatch {
        /// The hash that the journal has at that offset, or `None` if it ends before it.
        found: Option<Digest>,
        /// The journal's own head.
        head: Head,
    },
}

/// Checks every record of a session, on all cores. It does not look at snapshots;
/// `journal_checkpoint::verify` checks both.
///
/// # It stops the writer of a broken journal
///
/// Given an open [`Journal`](journal_fs::Journal), it also checks the files against what the writer
/// wrote. If the verdict is [`Broken`](Verdict::Broken), **that writer stops for good** and lets go
/// of its lock, so that nothing is appended on top of the damage. Each later append then fails with
/// an error that [needs a reopen](journal_fs::Error::needs_reopen). To look without that effect,
/// pass a reader from [`Store::reader`](journal_fs::Store::reader).
///
/// # Errors
///
/// Only if the session is absent or can't be read. Damage is a verdict.
pub fn verify(reader: &Reader) -> Result<Verdict> {
    Verdict::of_checked(&reader.survey(Depth::Whole)?, None)
}

/// Like [`verify`], with the same effect on an open journal's writer, and the chain must also
/// contain `kept`: a head from an earlier verdict that was stored where the writer can't reach.
pub fn verify_against(reader: &Reader, kept: &Head) -> Result<Verdict> {
    Verdict::of_checked(&reader.survey(Depth::Whole)?, Some(kept))
}

impl Verdict {
    /// The verdict on a view that was checked to [`Depth::Whole`], such as that of [`Reader::status`].
    /// It spares a caller who has such a view the second pass of [`verify`] or [`verify_against`].
    pub fn of_checked(view: &View, kept: Option<&Head>) -> Result<Self> {
        if let Some(damage) = view.damage() {
            return Ok(Self::Broken(damage.clone()));
        }
        let Some(head) = view.head() else { return Ok(Self::Unchained) };
        let Some(kept) = kept else { return Ok(Self::Ok(head)) };
        let found = match kept.offset {
            Offset::ZERO => Some(Digest::GENESIS),
            offset => view.get(offset)?.and_then(|record| record.hash()),
        };
        if found == Some(kept.hash) {
            Ok(Self::Ok(head))
        } else {
            Ok(Self::HeadMismatch { found, head })
        }
    }
}
