//! The Postgres backend against real servers, which listen on the loopback address only.

mod bench;
mod connecting;
mod cuts;
mod operating;
mod pooler;
mod proxy;
mod restore;
mod server;
mod site;
mod storm;
mod tls;
mod worker;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use self::server::{Programs, Server};
use self::site::Site;
use crate::binary;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The directory of PostgreSQL's programs and PgBouncer [default: what `.ci/postgres` prints]
    #[arg(long, value_name = "DIR", global = true)]
    programs: Option<PathBuf>,
    /// Do less of each check, as CI does
    #[arg(long)]
    short: bool,
    /// Run only the checks whose names hold this text
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    #[command(subcommand)]
    task: Option<Task>,
}

#[derive(Debug, clap::Subcommand)]
enum Task {
    /// Run a command with JOURNAL_TEST_DB set to the URL of a new server
    Run {
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<OsString>,
    },
    /// Measure round trips, appends, and large or many sessions
    Bench(bench::Args),
    /// A process that the checks start
    #[command(hide = true)]
    Worker(worker::Args),
}

type Check = fn(&mut Site) -> Result<String>;

const CHECKS: [(&str, Check); 18] = [
    ("passwords and sockets", connecting::passwords_and_sockets),
    ("named errors", connecting::named_errors),
    ("silent server", connecting::silent_server),
    ("dropped connections", connecting::dropped_connections),
    ("standby", connecting::standby),
    ("TLS", tls::modes),
    ("twenty workers", operating::twenty_workers),
    ("roles", operating::roles),
    ("later tables", operating::later_tables),
    ("odd schemas", operating::odd_schemas),
    ("bounded pool", operating::bounded_pool),
    ("durable commits", operating::durable_commits),
    ("cut appends", cuts::appends),
    ("cut lifetimes", cuts::lifetimes),
    ("late requests", cuts::late_requests),
    ("stalled holders", storm::stalled_holders),
    ("storm", storm::storm),
    ("restored backup", restore::restored_backup),
];

/// The programs in `dir`, or else those that `.ci/postgres` finds.
fn programs(dir: Option<&Path>) -> Result<Programs> {
    // It would win over the host in our URLs, and send the checks to someone's real server.
    ensure!(std::env::var_os("PGHOSTADDR").is_none(), "unset PGHOSTADDR");
    Ok(Programs(match dir {
        Some(dir) => dir.canonicalize()?,
        None => server::output(&mut Command::new(binary::root().join(".ci/postgres")))?.into(),
    }))
}

/// Calls `work` with the URL of a new server.
pub fn with_database(work: impl FnOnce(&str) -> Result<()>) -> Result<()> {
    let server = Server::start(&programs(None)?, "")?;
    work(&server.url())
}

pub fn run(args: &Args) -> Result<()> {
    let programs = || programs(args.programs.as_deref());
    match &args.task {
        None => check(&programs()?, args),
        Some(Task::Run { command }) => {
            let (program, arguments) = command.split_first().context("no command")?;
            with_server(&programs()?, "", Command::new(program).args(arguments))
        }
        Some(Task::Bench(args)) => bench::run(&programs()?, args),
        Some(Task::Worker(args)) => worker::run(args),
    }
}

fn check(programs: &Programs, args: &Args) -> Result<()> {
    let is_chosen = |name: &str| args.only.as_ref().is_none_or(|only| name.contains(only));
    let checks: Vec<_> = CHECKS.into_iter().filter(|(name, _)| is_chosen(name)).collect();
    ensure!(!checks.is_empty() || is_chosen("tests"), "no check has that in its name");
    let mut failed = Vec::new();
    for (name, check) in checks {
        let started = Instant::now();
        match Site::start(programs, args.short).and_then(|mut site| check(&mut site)) {
            Ok(found) => println!("ok  {name} ({:.0} s): {found}", started.elapsed().as_secs_f64()),
            Err(error) => {
                println!("FAILED  {name}: {error:#}");
                failed.push(name);
            }
        }
    }
    ensure!(failed.is_empty(), "these checks failed: {}", failed.join(", "));
    if is_chosen("tests") {
        run_tests(programs, args.short)?;
    }
    Ok(())
}

/// Runs the tests that need a server: the backend's own, the adapters' races, and the libraries' on a database.
fn run_tests(programs: &Programs, is_short: bool) -> Result<()> {
    let test = |arguments: &[&str]| {
        let mut cargo = binary::cargo();
        // These flags select the builds that `cargo test` has made already.
        cargo.args(["test", "--quiet", "--no-fail-fast", "--workspace", "--all-features"]);
        cargo.envs(is_short.then_some(("PROPTEST_CASES", "32")));
        // These tests never crash the server.
        with_server(programs, "fsync = off", cargo.args(arguments))
    };
    test(&["--lib", "--test=adapters", "--", "--ignored"])?;
    // With a server, these take a database for a third kind of remote.
    test(&["--test=remote", "--", "replacing::", "removing::", "histories::", "whole_store::"])?;
    let list = binary::root().join("extensions/journal-postgres/tests/libraries/needs_files.txt");
    let list = std::fs::read_to_string(list)?;
    let mut arguments =
        vec!["--test=library-storage", "--test=library-checkpoint", "--", "--exact"];
    let names = list.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    arguments.extend(names.flat_map(|name| ["--skip", name]));
    test(&arguments)
}

fn with_server(programs: &Programs, settings: &str, command: &mut Command) -> Result<()> {
    let server = Server::start(programs, &format!("max_connections = 300\n{settings}"))?;
    let status = command.env("JOURNAL_TEST_DB", server.url()).status()?;
    ensure!(status.success(), "{} ended with {status}", command.get_program().display());
    Ok(())
}
