//! The subcommands: one module each, with its arguments and its output.

mod append;
mod archive;
mod blob;
mod checkpoint;
mod completions;
mod creation;
mod filters;
mod find;
mod fork;
mod gc;
mod import;
mod ls;
mod pack;
mod pipe;
mod read;
mod redact;
mod remote;
mod restore;
mod rewind;
mod rm;
mod salvage;
mod search;
mod secrets;
mod sessions;
mod show;
mod status;
mod tail;
mod usage;
mod verify;

use std::time::Duration;

use crate::context::Context;
use crate::failure::Result;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Add JSON lines to a session, creating it if needed
    Append(append::Args),
    /// Print a session's records as they are stored, in JSON
    Read(read::Args),
    /// Check one session for damage, and describe it
    Status(status::Args),
    /// Check that no stored record has been changed
    Verify(verify::Args),
    /// Save an agent's state, so that it restarts quickly
    Checkpoint(checkpoint::Args),
    /// Print an agent's saved state (for a transcript, see `export`)
    Restore(restore::RestoreArgs),
    /// Print the state and what a crash left open (see also `export`)
    Resume(restore::ResumeArgs),
    /// Store, print or erase a file that events refer to
    #[command(subcommand)]
    Blob(blob::Command),
    /// Undo or redo turns of a conversation; nothing is deleted
    Rewind(rewind::Args),
    /// List the sessions, newest first
    Ls(ls::Args),
    /// Read a session's conversation
    Show(show::Args),
    /// Print the newest records, and follow with -f
    Tail(tail::Args),
    /// List the sessions that have all of some words, best first
    Find(find::Args),
    /// Print each line that matches a regular expression
    Search(search::Args),
    /// Add up the tokens used, by day, model, project and more
    Usage(usage::Args),
    /// Copy a session's history into a new, independent session
    Fork(fork::Args),
    /// Copy what can still be read of a damaged session into a new one
    Salvage(salvage::Args),
    /// Delete the files that no session needs; never a record
    Gc(gc::Args),
    /// Compress sessions; every command goes on working on them
    Pack(pack::PackArgs),
    /// Turn compressed sessions back into plain JSONL files
    Unpack(pack::UnpackArgs),
    /// List what looks like an API key or a password, masked
    Secrets(secrets::Args),
    /// Take secrets out of sessions, for good
    Redact(redact::Args),
    /// Delete sessions
    Rm(rm::Args),
    #[command(about = format!("Save every {} session on this machine", import::tools("and")))]
    Archive(archive::Args),
    #[command(about = format!("Save one {} transcript as a session", import::tools("or")))]
    Import(import::ImportArgs),
    /// Get a transcript back, so that its tool can resume it
    Export(import::ExportArgs),
    /// Copy sessions to S3, a folder or a database
    Push(remote::PushArgs),
    /// Copy sessions back from S3, a folder or a database
    Pull(remote::PullArgs),
    /// Print the script for tab completion in your shell
    Completions(completions::Args),
}

impl Command {
    /// How long to wait for a lock, without `--wait`.
    pub fn default_wait(&self) -> Duration {
        // An archive that is being watched holds each session for a moment.
        Duration::from_secs(if matches!(self, Self::Archive(_) | Self::Redact(_)) { 2 } else { 0 })
    }

    /// The command's name, if it can't work on a database.
    pub fn needing_a_directory(&self) -> Option<&'static str> {
        match self {
            Self::Pack(_) => Some("`pack`"),
            Self::Unpack(_) => Some("`unpack`"),
            Self::Archive(_) => Some("`archive`"),
            _ => None,
        }
    }

    /// Runs the command. `describe_cli` gives the whole command line's grammar, for `completions`.
    pub fn run(self, describe_cli: fn() -> clap::Command, context: &mut Context) -> Result<()> {
        match self {
            Self::Append(args) => append::run(args, context),
            Self::Read(args) => read::run(args, context),
            Self::Status(args) => status::run(args, context),
            Self::Verify(args) => verify::run(args, context),
            Self::Checkpoint(args) => checkpoint::run(args, context),
            Self::Restore(args) => restore::restore(args, context),
            Self::Resume(args) => restore::resume(args, context),
            Self::Blob(command) => blob::run(command, context),
            Self::Rewind(args) => rewind::run(args, context),
            Self::Ls(args) => ls::run(args, context),
            Self::Show(args) => show::run(args, context),
            Self::Tail(args) => tail::run(args, context),
            Self::Find(args) => find::run(args, context),
            Self::Search(args) => search::run(args, context),
            Self::Usage(args) => usage::run(args, context),
            Self::Fork(args) => fork::run(args, context),
            Self::Salvage(args) => salvage::run(args, context),
            Self::Gc(args) => gc::run(args, context),
            Self::Pack(args) => pack::pack(args, context),
            Self::Unpack(args) => pack::unpack(args, context),
            Self::Secrets(args) => secrets::run(args, context),
            Self::Redact(args) => redact::run(args, context),
            Self::Rm(args) => rm::run(args, context),
            Self::Completions(args) => completions::run(args, describe_cli(), context),
            Self::Archive(args) => archive::run(args, context),
            Self::Import(args) => import::import(args, context),
            Self::Export(args) => import::export(args, context),
            Self::Push(args) => remote::push(args, context),
            Self::Pull(args) => remote::pull(args, context),
        }
    }
}
