//! The project's chores and long checks: `cargo xtask --help`.

mod bench_python;
mod binary;
mod conformance;
mod crash;
mod demo;
mod dist;
mod fuzz;
mod harness;
mod install;
mod limits;
mod media;
mod picture;
mod postgres;
mod process;
mod props;
mod remote;
mod schedules;
mod share;
mod sim;
mod tree;

// The benchmarks report alike, and copy transcripts alike.
#[path = "../bench/src/chart.rs"]
mod chart;
#[path = "../bench/src/home.rs"]
mod home;
#[allow(dead_code, reason = "only the other benchmark takes its own times")]
#[path = "../bench/src/report.rs"]
mod report;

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
    /// Kill a busy writer again and again, then fill its disk and make it read-only
    Crash(crash::Args),
    /// Kill the example harness again and again, and compare what it sends with an unbroken run
    Harness(harness::Args),
    /// The part of `crash` that runs in a mount namespace of its own
    #[command(hide = true)]
    Media(media::Args),
    /// Run the property tests long, and compare the canonical form with another implementation
    Props(props::Args),
    /// Run the fuzz targets
    Fuzz(fuzz::Args),
    /// Check, under a memory cap, that outsized and odd files get a quick, named refusal
    Limits,
    /// Check the ways of installing, outside the checkout
    Install,
    /// Build the command's archive and the wheel for a release, in target/dist, and try them
    Dist,
    /// Measure against SQLite, okaywal and the hardware; `bench -- --help` lists the options
    Bench {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<std::ffi::OsString>,
    },
    /// Measure the Python package against the stores of LangGraph and the OpenAI Agents SDK
    BenchPython(bench_python::Args),
    /// Check how `find` ranks the turns of the corpus's transcripts
    Ranking {
        /// The corpus
        corpus: std::path::PathBuf,
    },
    /// Open the copies of `show --format` in headless Chromium, with no network
    Share(share::Args),
    /// Measure `push --all` and `pull --all` against rclone, on a MinIO server on this machine
    BenchBackup(remote::speed::Args),
    /// Draw the README's picture of the command
    Picture,
    /// Test push and pull against a MinIO server on this machine
    Remote(remote::Args),
    /// Test the Postgres backend against servers on this machine
    Postgres(postgres::Args),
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
        Task::Crash(args) => crash::run(&args),
        Task::Harness(args) => harness::run(&args),
        Task::Media(args) => media::run_inside(&args),
        Task::Props(args) => props::run(&args),
        Task::Fuzz(args) => fuzz::run(&args),
        Task::Limits => limits::run(),
        Task::Install => install::run(),
        Task::Dist => dist::run(),
        Task::Bench { args } => {
            let mut bench = binary::cargo();
            // From the caller's directory, so that the paths among `args` mean what they say.
            bench.current_dir(std::env::current_dir()?).args([
                "run",
                "--release",
                "--locked",
                "--manifest-path",
            ]);
            bench.arg(binary::root().join("xtask/bench/Cargo.toml"));
            bench.arg("--target-dir").arg(binary::root().join("target/bench"));
            binary::run(
                bench.args(["--", "--journal"]).arg(binary::build(&["--release"])?).args(args),
            )
        }
        Task::BenchPython(args) => bench_python::run(&args),
        Task::Ranking { corpus } => conformance::check_ranking(&corpus),
        Task::Share(args) => share::run(&args),
        Task::BenchBackup(args) => remote::speed::run(&args),
        Task::Picture => picture::run(),
        Task::Remote(args) => remote::run(&args),
        Task::Postgres(args) => postgres::run(&args),
    }
}
