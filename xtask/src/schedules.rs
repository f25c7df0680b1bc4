//! The writer's threads under the shuttle schedule explorer. See `docs/simulator.md`.
//!
//! The scenarios are the tests of `xtask/schedules`, which needs a build of its own.

use anyhow::Result;

use crate::binary;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Run only the scenarios whose names contain this
    scenario: Option<String>,
    /// How many schedules to try for each scenario
    #[arg(long, default_value_t = 6000)]
    schedules: usize,
    /// Chooses the schedules
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

pub fn run(args: &Args) -> Result<()> {
    let mut test = binary::cargo();
    test.args(["test", "--manifest-path", "xtask/schedules/Cargo.toml"])
        .args(["--target-dir", "target/shuttle", "--", "--test-threads=1", "--nocapture"])
        .args(&args.scenario)
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env("RUSTFLAGS", "--cfg shuttle")
        .env("SCHEDULES", args.schedules.to_string())
        .env("SCHEDULES_SEED", args.seed.to_string());
    binary::run(&mut test)
}
