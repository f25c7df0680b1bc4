//! The Postgres backend against real servers, which listen on the loopback address only.

mod server;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use self::server::{Programs, Server};
use crate::binary;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The directory of PostgreSQL's programs and PgBouncer [default: what `.ci/postgres` prints]
    #[arg(long, value_name = "DIR", global = true)]
    programs: Option<PathBuf>,
    #[command(subcommand)]
    task: Task,
}

#[derive(Debug, clap::Subcommand)]
enum Task {
    /// Run a command with JOURNAL_TEST_DB set to the URL of a new server
    Run {
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<OsString>,
    },
}

pub fn run(args: &Args) -> Result<()> {
    let programs = Programs(match &args.programs {
        Some(dir) => dir.canonicalize()?,
        None => server::output(&mut Command::new(binary::root().join(".ci/postgres")))?.into(),
    });
    match &args.task {
        Task::Run { command } => {
            let (program, arguments) = command.split_first().context("no command")?;
            with_server(&programs, Command::new(program).args(arguments))
        }
    }
}

fn with_server(programs: &Programs, command: &mut Command) -> Result<()> {
    let server = Server::start(programs, "max_connections = 300")?;
    let status = command.env("JOURNAL_TEST_DB", server.url()).status()?;
    ensure!(status.success(), "{} ended with {status}", command.get_program().display());
    Ok(())
}
