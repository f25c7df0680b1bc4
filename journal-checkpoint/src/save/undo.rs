//! Rewinding without a [`Projection`](crate::Projection), and keeping the next resume short.

use journal_core::{Checkpoint, Offset, Reason};
use journal_fs::Journal;

use super::{Checkpointer, Content, Due};
use crate::Result;
use crate::folds::BuiltIn;
use crate::history::Tail;
use crate::restore::{Selector, Start};
use crate::turns::{Back, Rewound, Tracker, append_rewind};

/// A rewind is followed by a pointer only if a resume would otherwise read more records than this.
const MAX_BYTES_TO_READ: u64 = 256 << 10;

/// Puts `branch` back as it was just after the record at `to`, or at the start for zero. That record
/// may itself have been undone, which gives redo. Nothing is deleted. An open turn that this undoes
/// is canceled first, in the same batch.
///
/// If a resume would then have much to read, it also saves the branch's built-in fold again, or else
/// writes a tip-only checkpoint. For a fold of your own, use
/// [`Projection::rewind`](crate::Projection::rewind).
///
/// # Errors
///
/// `invalid_rewind` if `to` is not a record of `branch`, and the journal's own errors.
pub fn rewind(journal: &Journal, branch: &str, to: Offset) -> Result<Rewound> {
    go_back(journal, branch, Back::To(to))
}

/// [Rewinds](rewind) `branch` to just before its newest live turn.
///
/// # Errors
///
/// `nothing_to_undo` if it has none, `turns_overlap` if another turn went on after its start, and the
/// journal's own errors.
pub fn undo_turn(journal: &Journal, branch: &str) -> Result<Rewound> {
    go_back(journal, branch, Back::OneTurn)
}

fn go_back(journal: &Journal, branch: &str, back: Back) -> Result<Rewound> {
    let rewound = append_rewind(journal, Tracker::at_end_of(&journal.latest()?)?, branch, back)?;
    // The rewind is stored. A caller who got an error now would try again, and undo a second turn.
    if let Err(error) = shorten_resume(journal, branch) {
        tracing::warn!(
            session = journal.id().as_str(),
            "nothing was saved after the rewind: {error}"
        );
    }
    Ok(rewound)
}

/// Each undo takes back the newest snapshots, so without this the undone records would pile up
/// between the last one that stands and the end.
fn shorten_resume(journal: &Journal, branch: &str) -> Result<Due> {
    let mut tail = Tail::new(journal.latest()?);
    tail.skip_undone();
    Tracker::at_newest_pointer(&mut tail)?;
    let (fold, mut snapshot_bytes) = (newest_fold(&mut tail, branch)?, 0);
    if let Some(fold) = &fold {
        let selector = Selector::for_fold(journal, &fold.id, branch, fold.sees_undone);
        let seed = selector.select(&mut tail, Start::NewestGood, |_| Ok(()))?.seed;
        snapshot_bytes = seed.map_or(0, |seed| seed.snapshot_bytes);
    }
    if tail.read_bytes() <= MAX_BYTES_TO_READ.max(snapshot_bytes) {
        return Ok(Due::NotYet);
    }
    let mut checkpointer = Checkpointer::new(journal);
    Due::of(match fold {
        Some(fold) => checkpointer.savepoint(branch, Content::BuiltIn(&fold.id.name), Reason::Auto),
        None => checkpointer.checkpoint(branch, Content::TipOnly { tip: None }, Reason::Auto),
    })
}

/// The fold of the newest snapshot of `branch` in what `tail` has read, if that is built in.
fn newest_fold(tail: &mut Tail, branch: &str) -> Result<Option<BuiltIn>> {
    let mut newer = 0;
    while let Some(record) = tail.pointer(newer, tail.read_from())? {
        newer += 1;
        if let Ok(Checkpoint { snapshot: Some(snapshot), .. }) = Checkpoint::parse(&record)
            && record.branch() == branch
        {
            return Ok(BuiltIn::named(&snapshot.fold.to_string()));
        }
    }
    Ok(None)
}
