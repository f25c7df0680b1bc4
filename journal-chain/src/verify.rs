//! Walking a whole chain.

use journal_core::{Digest, Head, Offset};
use journal_fs::{Damage, Depth, Reader, Result, View};

/// What walking a chain found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Verdict {
    /// Every record verifies, up to this head.
    Ok(Head),
    /// The chain breaks here.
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

/// Checks every record of a session, on all cores. Pass a [`Reader`], or an open
/// [`Journal`](journal_fs::Journal), which is also checked against what its writer wrote.
pub fn verify(reader: &Reader) -> Result<Verdict> {
    Ok(judge(&reader.survey(Depth::Whole)?))
}

/// Like [`verify`], and the chain must also contain `kept`: a head from an earlier verdict that was
/// stored where the journal's writer can't reach.
pub fn verify_against(reader: &Reader, kept: &Head) -> Result<Verdict> {
    let view = reader.survey(Depth::Whole)?;
    let head = match judge(&view) {
        Verdict::Ok(head) => head,
        other => return Ok(other),
    };
    let found = match kept.offset {
        Offset::ZERO => Some(Digest::GENESIS),
        offset => view.get(offset)?.and_then(|record| record.hash()),
    };
    Ok(if found == Some(kept.hash) {
        Verdict::Ok(head)
    } else {
        Verdict::HeadMismatch { found, head }
    })
}

fn judge(view: &View) -> Verdict {
    match (view.damage(), view.head()) {
        (Some(damage), _) => Verdict::Broken(damage.clone()),
        (None, Some(head)) => Verdict::Ok(head),
        (None, None) => Verdict::Unchained,
    }
}
