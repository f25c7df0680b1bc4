//! `journal rewind`.

use journal_checkpoint::{MAIN_BRANCH, Offset, Rewound, Turns, Undo};

use super::sessions::LockArgs;
use crate::context::Context;
use crate::failure::{Failure, Result};

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("where").args(["to", "last_turn"]).required(true))]
pub struct Args {
    /// The session's id
    session: String,
    /// Go back to just after this record, or to the start with 0; an undone record gives redo
    #[arg(long, value_name = "OFFSET")]
    to: Option<Offset>,
    /// Go back to just before the newest turn
    #[arg(long)]
    last_turn: bool,
    /// The conversation's branch
    #[arg(long, value_name = "ID", default_value = MAIN_BRANCH)]
    branch: String,
    /// Rewind only once, however often the command is run with this key
    #[arg(long, value_name = "KEY")]
    key: Option<String>,
    #[command(flatten)]
    lock: LockArgs,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let Args { session, to, last_turn, branch, key, lock } = args;
    let journal = lock.open(&session, context)?;
    let rewound = Turns::new(&journal).undo(undo(to, last_turn, &branch, key.as_deref())?)?;
    journal.close()?;
    if context.json {
        return context.out.json(&rewound);
    }
    let Rewound { offset, to, redo, .. } = rewound;
    context
        .out
        .line(format_args!("rewound to offset {to}, at offset {offset}; --to {redo} redoes it"))
}

/// The rewind that the flags, or a pipe's request, ask for.
pub fn undo(to: Option<Offset>, last_turn: bool, branch: &str, key: Option<&str>) -> Result<Undo> {
    let undo = match (to, last_turn) {
        (Some(to), false) => Undo::to(to),
        (None, true) => Undo::last_turn(),
        _ => return Err(Failure::usage("give one of to and last_turn")),
    };
    Ok(key.into_iter().fold(undo.branch(branch), Undo::key))
}
