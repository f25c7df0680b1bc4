//! The crash simulator: the real code on a disk that fails on cue. See `docs/simulator.md`.

mod audit;
mod blobs;
mod contents;
mod disk;
mod explore;
mod injector;
mod ledger;
mod proof;
mod readers;
mod run;
mod seed;
mod sessions;
mod sites;
#[cfg(test)]
mod tests;
mod workload;
mod world;
mod writing;

use anyhow::{Context, Result};

use explore::{Counts, Explorer};
use injector::Rules;
use run::Setting;
use seed::{Fault, Seed};
use workload::Workload;

const RECOVERIES_A_WORKLOAD: usize = 3;
const PILES_A_WORKLOAD: usize = 150;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How many workloads to run; any 24 in a row cover every kind
    #[arg(long, default_value_t = 2 * Workload::ROUND)]
    workloads: u64,
    /// The number of the first workload
    #[arg(long, default_value_t = 0)]
    first: u64,
    /// Drop each sync in turn, and require that an invariant breaks
    #[arg(long, conflicts_with_all = ["workloads", "first", "replay"])]
    prove: bool,
    /// Run one seed, and print each step and operation
    #[arg(long, value_name = "SEED", conflicts_with_all = ["workloads", "first"])]
    replay: Option<Seed>,
    /// In the replay, drop the syncs of this site
    #[arg(long, value_name = "FILE:LINE", requires = "replay")]
    drop: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    if let Some(seed) = &args.replay {
        return replay(seed, args.drop.as_deref());
    }
    if args.prove {
        return proof::prove();
    }
    let mut counts = Counts::default();
    for workload in args.first..args.first.saturating_add(args.workloads) {
        let before = counts.runs;
        let mut explorer = Explorer::new(workload, None, &mut counts)?;
        explorer.every_point(&Fault::ALL)?;
        (0..RECOVERIES_A_WORKLOAD).try_for_each(|_| explorer.every_point_of_a_recovery())?;
        (0..PILES_A_WORKLOAD).try_for_each(|_| explorer.pile_up())?;
        println!(
            "workload {workload} ({}): {} runs",
            Workload::new(workload),
            counts.runs - before
        );
    }
    println!("{counts}\nevery invariant held");
    Ok(())
}

fn replay(seed: &Seed, dropped: Option<&str>) -> Result<()> {
    let find = |name: &str| {
        let site = proof::reached()?.into_keys().find(|site| site.to_string() == name);
        site.with_context(|| format!("{name} is no sync site; --prove lists them"))
    };
    let rules = Rules { dropped: dropped.map(find).transpose()?, verbose: true };
    let setting = Setting::new(seed.workload)?;
    println!("workload {} ({})", seed.workload, setting.workload);
    setting.run(seed, rules)?;
    println!("every invariant held");
    Ok(())
}
