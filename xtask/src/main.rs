//! The project's chores and long checks: `cargo xtask --help`.

mod binary;
mod conformance;
mod demo;
mod remote;
mod schedules;
mod sim;
mod tree;

use std::process::ExitCode;

use clap::Parser;

/// The project's chores and long checks.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Append, checkpoint, restore and verify the sample session, in a scratch directory
    Demo,
    /// Check against journals that Raxol Journal wrote, and against real transcripts
    Conformance(conformance::Args),
    /// Crash the real code at every I/O operation, on a simulated disk
    Sim(sim::Args),
    /// Explore thread schedules of group commit, poisoning and close
    Schedules(schedules::Args),
    /// Test push and pull against a MinIO server on this machine
    Remote(remote::Args),
}

fn main() -> ExitCode {
    let Err(error) = run(Task::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run(task: Task) -> anyhow::Result<()> {
    match task {
        Task::Demo => demo::run(),
        Task::Conformance(args) => conformance::run(&args),
        Task::Sim(args) => sim::run(&args),
        Task::Schedules(args) => schedules::run(&args),
        Task::Remote(args) => remote::run(&args),
    }
}
