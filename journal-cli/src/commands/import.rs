//! `journal import` and `journal export`: other agents' transcripts, in and out.
//!
//! A line's records depend only on that line and those before it, and they are appended as one
//! batch. So the session is always the import of some prefix of the file, wherever an import
//! stopped, and the next one catches up by converting that prefix again without storing it.

mod claude;
mod codex;
mod content;
mod export;
mod format;
mod heading;
mod kept;
mod pi;
mod recent;
mod source;
mod step;
mod transfer;
mod turns;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use journal_fs::Durability;

pub use self::export::{ExportArgs, export};
use self::format::Format;
use self::heading::Heading;
use self::source::Source;
use self::transfer::{Outcome, transfer};
use super::creation::CreationArgs;
use crate::failure::{Failure, Result};
use crate::output::count;
use crate::{Context, progress, report};

#[derive(Debug, clap::Args)]
pub struct ImportArgs {
    /// The session's id
    session: String,
    /// The transcript, one JSON object a line [default: standard input]
    file: Option<PathBuf>,
    /// The tool that wrote it [default: recognised from the first lines]
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten)]
    creation: CreationArgs,
}

pub fn import(args: ImportArgs, context: &mut Context) -> Result<()> {
    let reader = context.store.reader(&args.session)?;
    let bytes = AtomicU64::new(0);
    let mut source = Source::open(args.file.as_deref(), &bytes)?;
    let outcome = match Format::choose(args.format, &source)? {
        Some(format) => progress::during(
            "importing",
            || bytes.load(Relaxed),
            || {
                // A line's batch is written at once, and many lines share a sync.
                let mut options = args.creation.options().durability(Durability::Batched);
                options = options.immediate_types(None::<String>);
                if reader.meta().is_err() {
                    options = Heading::read(format, &source)?
                        .fill(options, args.creation.title.as_deref());
                }
                let journal = context.store.open(&args.session, options)?;
                let outcome = transfer(format, &mut source, &journal);
                let closed = journal.close().map_err(Failure::from);
                outcome.and_then(|outcome| closed.map(|()| outcome))
            },
        )?,
        None if reader.high_watermark()?.get() > 0 => {
            return Err(transfer::conflict(reader.id(), "the file has no whole line"));
        }
        None => Outcome::default(),
    };

    let outcome = Outcome { waiting_line: source.unfinished().map(|line| line.number), ..outcome };
    if let Some(line) = outcome.waiting_line {
        report::warn(&format!("line {line} is half written, and waits for the next import"));
    }
    if context.json {
        return context.out.json(&outcome);
    }
    context.out.line(describe(&outcome, &args.session))
}

fn describe(outcome: &Outcome, session: &str) -> String {
    let Some(format) = outcome.format else { return "nothing to import yet".to_owned() };
    if outcome.appended == 0 {
        return format!("nothing new: {session} has all {}", count(outcome.lines, "line"));
    }
    let noun = if outcome.new_lines < outcome.lines { "new line" } else { "line" };
    format!(
        "imported {} of a {} transcript into {session}: {}, {}{}",
        count(outcome.new_lines, noun),
        format.tool(),
        count(outcome.turns, "turn"),
        count(outcome.tool_calls, "tool call"),
        if outcome.open_turn { "; the last turn is still open" } else { "" },
    )
}
