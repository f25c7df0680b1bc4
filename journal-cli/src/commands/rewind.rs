//! `journal rewind`.

use journal_checkpoint::{Journal, MAIN_BRANCH, Offset, Rewound};
use serde::Deserialize;

use super::LockArgs;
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
    #[command(flatten)]
    lock: LockArgs,
}

/// The flags, as a pipe sends them.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    to: Option<Offset>,
    last_turn: bool,
    branch: Option<String>,
}

pub fn run(args: Args, context: &mut Context) -> Result<()> {
    let Args { session, to, last_turn, branch, lock } = args;
    let journal = lock.open(&session, context)?;
    let rewound = Request { to, last_turn, branch: Some(branch) }.carry_out(&journal)?;
    journal.close()?;
    if context.json {
        return context.out.json(&rewound);
    }
    let Rewound { offset, to, redo, .. } = rewound;
    context
        .out
        .line(format_args!("rewound to offset {to}, at offset {offset}; --to {redo} redoes it"))
}

impl Request {
    pub fn carry_out(&self, journal: &Journal) -> Result<Rewound> {
        let branch = self.branch.as_deref().unwrap_or(MAIN_BRANCH);
        match (self.to, self.last_turn) {
            (Some(to), false) => Ok(journal_checkpoint::rewind(journal, branch, to)?),
            (None, true) => Ok(journal_checkpoint::undo_turn(journal, branch)?),
            _ => Err(Failure::usage("give one of to and last_turn")),
        }
    }
}
