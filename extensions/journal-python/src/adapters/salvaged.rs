//! Keeping what a salvage left of a conversation from passing for the whole of it.

use journal_core::{ErrorKind, Record};

use crate::error::{Error, Result};

/// Fails if `records` end in the report of a salvage that lost or doubts a record. An adapter can't
/// append to such a session, so any later record is the work of someone who has accepted the loss.
pub fn refuse_losses(records: &[Record]) -> Result<()> {
    let is_report = |record: &&Record| {
        record.family().is_some_and(|it| it == "meta")
            && record.event_type().is_some_and(|it| it == "salvaged")
    };
    // A copy that was salvaged again ends in several reports.
    let Some(report) = records.iter().rev().take_while(is_report).find(|it| has_losses(it)) else {
        return Ok(());
    };
    let message = format!(
        "records of this session were lost or altered before it was salvaged, as the report at \
         offset {} says; to go on with what is left, append any event to the session",
        report.offset()
    );
    Err(Error::new(ErrorKind::Corrupt, "damaged", message))
}

fn has_losses(report: &Record) -> bool {
    let lists = report.payload().map(|payload| payload.pick(["gaps", "altered"]));
    lists.into_iter().flatten().flatten().any(|list| list.elements().next().is_some())
}
