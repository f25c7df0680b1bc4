//! What is open in a journal, and ending it after a crash.
//!
//! The rules for which record closes which are in `journal-core`. Here they are applied to a journal.

use journal_core::internal::OpenWork;
use journal_core::{Interrupted, Offset};
use journal_fs::{Journal, Reader, View};

use crate::tail::Tail;
use crate::{Error, Result};

/// What is open in a journal, on any branch. It reads back to the newest checkpoint.
///
/// # Errors
///
/// If the session is absent, or that part of it is damaged or can't be read.
pub fn interrupted(reader: &Reader) -> Result<Interrupted> {
    Ok(open_at_end(reader.current()?)?.interrupted())
}

/// Ends all that is open by appending one batch of events, and returns what that was. Afterwards
/// the transcript is valid for a model API, and a checkpoint can be written.
///
/// A call gets a result that says "outcome unknown", never a failure: the tool may have run. An
/// approval is decided as `canceled`, a reserve is released, and a turn is canceled.
///
/// # Errors
///
/// If the records since the newest checkpoint are damaged or can't be read, or the append fails.
pub fn close_interrupted(journal: &Journal) -> Result<Interrupted> {
    let view = journal.latest()?;
    let reached = view.last_offset();
    close(journal, open_at_end(view)?, reached)
}

/// Like [`close_interrupted`], for a caller who knows that `open` was open at `reached`.
pub(crate) fn close(journal: &Journal, mut open: OpenWork, reached: Offset) -> Result<Interrupted> {
    journal.append_checked(|now| {
        observe_after(&mut open, &mut Tail::new(now.clone()), reached)?;
        Ok::<_, Error>(open.closers().into_iter().map(|event| event.session(journal.id())))
    })?;
    Ok(open.interrupted())
}

/// What is open at the end of `view`. Nothing was open at the newest checkpoint, so it reads no
/// further back than that.
fn open_at_end(view: View) -> Result<OpenWork> {
    let mut tail = Tail::new(view);
    let newest_checkpoint = tail.next_checkpoint()?.map_or(Offset::ZERO, |record| record.offset());
    let mut open = OpenWork::default();
    observe_after(&mut open, &mut tail, newest_checkpoint)?;
    Ok(open)
}

/// Takes the records after `reached` into `open`.
pub(crate) fn observe_after(open: &mut OpenWork, tail: &mut Tail, reached: Offset) -> Result<()> {
    tail.visit_after(reached, |record| {
        open.observe(record, &record.body());
        Ok(())
    })
}

/// Refuses a checkpoint unless every turn and reserve, on every branch, is closed.
pub(crate) fn require_between_turns(open: &OpenWork) -> Result<()> {
    match (open.oldest_turn(), open.oldest_reserve()) {
        (Some(turn), _) => Err(Error::MidTurn(turn)),
        (None, Some(reserve)) => Err(Error::MidReserve(reserve)),
        (None, None) => Ok(()),
    }
}
