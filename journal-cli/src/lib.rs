//! The `journal` command as one function, [`run`], for programs that carry the command inside them.
//!
//! This crate parses arguments and prints results. The work is done by the libraries.

mod commands;
mod context;
mod dates;
mod failure;
mod help;
mod input;
mod output;
mod pager;
mod progress;
mod report;
mod short_ids;
mod signals;
mod store;
mod table;
mod text;

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::commands::Command;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::Output;
use crate::store::StoreArgs;

/// Keeps AI agents' sessions safe, and lets you search, read and continue them.
#[derive(Debug, Parser)]
#[command(name = "journal", version, max_term_width = 100)]
struct Cli {
    #[command(flatten)]
    store: StoreArgs,
    /// Print results and errors as JSON
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    /// Wait this long for a session that another process is writing [default: 0; 2 for archive and redact]
    #[arg(long, global = true, value_name = "SECONDS", help_heading = "Global options")]
    #[arg(value_parser = seconds, allow_negative_numbers = true)]
    wait: Option<Duration>,
    /// Don't send the output of `show` through the pager
    #[arg(long, global = true, help_heading = "Global options")]
    no_pager: bool,
    #[command(subcommand)]
    command: Command,
}

/// The whole command line, with its help.
fn grammar() -> clap::Command {
    help::add_to(Cli::command())
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|number| Duration::try_from_secs_f64(number).ok());
    duration.ok_or("give a number of seconds that is 0 or more, such as 30 or 0.5")
}

/// Runs the command and returns its exit code. The first of `args` is the program's name.
///
/// It behaves as a program's `main`: it uses standard input, output and error, handles signals, and
/// installs a subscriber for the libraries' warnings. The handlers and the subscriber stay installed
/// after it returns.
///
/// ```
/// assert_eq!(journal_cli::run(["journal", "--version"]), 0);
/// ```
pub fn run(args: impl IntoIterator<Item = impl Into<OsString>>) -> u8 {
    let args: Vec<OsString> = args.into_iter().map(Into::into).collect();
    let parsed = grammar().try_get_matches_from(&args);
    let cli = match parsed.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && args.iter().any(|arg| arg == "--json") => {
            report::start(true);
            return report::failure(&Failure::usage(
                error.render().to_string().trim().trim_start_matches("error: "),
            ));
        }
        Err(error) => {
            // There is nowhere left to report a failure to.
            let _ = error.print();
            return if error.use_stderr() { 2 } else { 0 };
        }
    };
    report::start(cli.json);
    match execute(cli) {
        Ok(()) => 0,
        Err(failure) => report::failure(&failure),
    }
}

fn execute(cli: Cli) -> Result<()> {
    // With a handler, a write past `ulimit -f` fails and is rolled back. Without, it kills us.
    signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default())
        .map_err(|error| Failure::io("could not handle signals", &error))?;
    let wait = cli.wait.unwrap_or(cli.command.default_wait());
    let store_flag = cli.store.flag();
    let store = cli.store.store()?.with_wait(wait);
    if let Some(name) = cli.command.needing_a_directory() {
        store.require_directory(name)?;
    }
    let may_page = !cli.no_pager && !cli.json;
    let mut context = Context { store, store_flag, json: cli.json, may_page, out: Output::new() };
    let result = cli.command.run(grammar, &mut context);
    let finished = context.out.finish();
    match result {
        // The pipe may have closed because the pager could not be run.
        Err(failure) if failure.closed_pipe => finished,
        result => result.and(finished),
    }
}
