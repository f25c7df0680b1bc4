//! `journal read`.

use journal_checkpoint::EventLines;
use journal_core::Offset;
use journal_fs::Depth;

use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::report;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session's id, a unique prefix of it, or its framework's id
    session: String,
    /// The first offset to print
    #[arg(long, value_name = "N")]
    from: Option<Offset>,
    /// The last offset to print
    #[arg(long, value_name = "N")]
    to: Option<Offset>,
    /// Leave checkpoints and savepoints out, so that the output can be appended to a new session
    #[arg(long)]
    events: bool,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let reader = context.find(&args.session)?;
    let (from, to) = (args.from.unwrap_or(Offset::FIRST), args.to.unwrap_or(Offset::MAX));
    // All that was asked for is checked before any of it is printed, so that the part before some
    // damage can't pass for the whole. Reading twice is the price of not holding it in memory.
    let view = context.reading("checking", || {
        if from <= Offset::FIRST && args.to.is_none() {
            return reader.survey(Depth::Whole)?.intact();
        }
        let view = reader.survey(Depth::Tail)?;
        view.records(from..=to).visit(|_| Ok(())).map(|()| view)
    })?;
    let records = view.records(from..=to);
    if !args.events {
        return records.visit(|record| context.out.json_line(record.line()));
    }
    let (mut events, mut names_blobs) = (EventLines::default(), false);
    records.visit::<Failure>(|record| {
        names_blobs = names_blobs || !record.blobs().is_empty();
        events.line_for(record).map_or(Ok(()), |line| context.out.json_line(line))
    })?;
    if names_blobs {
        report::warn(
            "these events name blobs, whose files are not printed; `journal fork` copies those",
        );
    }
    Ok(())
}
