//! Rewinding without a [`Projection`](crate::Projection), and keeping the next resume short.

use journal_core::Offset;
use journal_fs::Journal;

use super::checkpointer::save_after_undo;
use crate::Result;
use crate::turns::{Back, Rewound, Tracker, append_rewind};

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
    if let Err(error) = save_after_undo(journal, branch) {
        tracing::warn!(
            session = journal.id().as_str(),
            "nothing was saved after the rewind: {error}"
        );
    }
    Ok(rewound)
}
