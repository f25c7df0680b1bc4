//! Proof that the simulator bites: without the syncs of any one site, some run breaks an invariant.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};

use super::explore::{Broken, Counts, Explorer};
use super::injector::Rules;
use super::run::Setting;
use super::sites::{self, Site};
use super::workload::{Theme, Workload};

/// How many workloads a site may survive before it is called needless.
const PATIENCE: u64 = 20 * Workload::ROUND;
const PILES_A_WORKLOAD: usize = 30;

/// The workloads that are quick to run.
fn workloads(count: u64) -> impl Iterator<Item = u64> {
    (0..count).filter(|&number| !Workload::new(number).is_parallel())
}

fn explore(workload: u64, dropped: Option<Site>, counts: &mut Counts) -> Result<()> {
    let mut explorer = Explorer::new(workload, dropped, counts)?;
    (0..PILES_A_WORKLOAD).try_for_each(|_| explorer.pile_up())
}

/// The sites, each with the themes that reach it. It is an error if the source disagrees.
pub fn reached() -> Result<BTreeMap<Site, BTreeSet<Theme>>> {
    let mut reached = BTreeMap::<_, BTreeSet<_>>::new();
    for workload in workloads(Workload::ROUND) {
        let mut counts = Counts::default();
        explore(workload, None, &mut counts)?;
        for site in counts.sites {
            reached.entry(site).or_default().insert(Workload::new(workload).theme);
        }
    }
    let seen = reached.keys().map(Site::to_string).filter(|site| !site.starts_with("xtask"));
    let (seen, written) = (seen.collect::<BTreeSet<_>>(), sites::in_source()?);
    let unreached: Vec<_> = written.difference(&seen).collect();
    ensure!(unreached.is_empty(), "no workload reaches the syncs at {unreached:?}");
    let unlisted: Vec<_> = seen.difference(&written).collect();
    ensure!(unlisted.is_empty(), "the scan of the source missed the syncs at {unlisted:?}");
    Ok(reached)
}

pub fn prove() -> Result<()> {
    let sites = reached()?;
    let mut needless = Vec::new();
    for (&site, themes) in &sites {
        let mut counts = Counts::default();
        let mut suited =
            workloads(PATIENCE).filter(|&it| themes.contains(&Workload::new(it).theme));
        let search = suited.try_for_each(|it| explore(it, Some(site), &mut counts));
        let Err(error) = search else {
            needless.push(site.to_string());
            continue;
        };
        let Some(Broken(seed, ..)) = error.downcast_ref() else { return Err(error) };
        // The drop gets the blame only if the same faults do no harm without it.
        if let Err(error) = Setting::new(seed.workload)?.run(seed, Rules::default()) {
            bail!("the seed {seed} fails with no sync dropped: {error:#}");
        }
        println!(
            "{site}: run {}, seed {seed}\n    {:.140}",
            counts.runs + 1,
            error.root_cause().to_string()
        );
    }
    ensure!(needless.is_empty(), "nothing breaks without the syncs at {needless:?}");
    println!("each of the {} sync sites breaks an invariant when it is dropped", sites.len());
    Ok(())
}
