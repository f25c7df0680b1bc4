//! The subcommands: one module each, with its arguments and its output.

mod append;
mod checkpoint;
mod creation;
mod import;
mod read;
mod remote;
mod restore;
mod status;
mod verify;

use journal_fs::{Journal, Options};

use crate::Context;
use crate::failure::Result;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Append JSON lines to a session, creating it if needed
    Append(append::Args),
    /// Print a session's stored lines
    Read(read::Args),
    /// Check a whole session and describe it
    Status(status::Args),
    /// Walk the hash chain and print its head
    Verify(verify::Args),
    /// Save a fold's state, so that a restore needs only the tail
    Checkpoint(checkpoint::Args),
    /// Print a fold's state, from its newest checkpoint
    Restore(restore::RestoreArgs),
    /// Get back to work: the state, and what a crash left open
    Resume(restore::ResumeArgs),
    /// Import a Claude Code, Codex or pi transcript, or what is new in it
    Import(import::ImportArgs),
    /// Print an imported transcript again
    Export(import::ExportArgs),
    /// Upload what a remote lacks of a session
    Push(remote::PushArgs),
    /// Create or fast-forward a session from a remote
    Pull(remote::PullArgs),
}

impl Command {
    pub fn run(self, context: &mut Context) -> Result<()> {
        match self {
            Self::Append(args) => append::run(args, context),
            Self::Read(args) => read::run(args, context),
            Self::Status(args) => status::run(args, context),
            Self::Verify(args) => verify::run(args, context),
            Self::Checkpoint(args) => checkpoint::run(args, context),
            Self::Restore(args) => restore::restore(args, context),
            Self::Resume(args) => restore::resume(args, context),
            Self::Import(args) => import::import(args, context),
            Self::Export(args) => import::export(args, context),
            Self::Push(args) => remote::push(args, context),
            Self::Pull(args) => remote::pull(args, context),
        }
    }
}

/// For every command that writes to a session that exists.
#[derive(Debug, clap::Args)]
pub struct LockArgs {
    /// Go on without the lock on a file system that has none
    #[arg(long)]
    waive_lock: bool,
}

impl LockArgs {
    pub fn options(&self) -> Options {
        Options::default().waive_lock(self.waive_lock)
    }

    /// Opens a session that must exist.
    pub fn open(&self, session: &str, context: &Context) -> Result<Journal> {
        Ok(context.store.open(session, self.options().create(false))?)
    }
}
