//! Choosing the runs: where faults strike, and which follow which.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Context, Result};
use fastrand::Rng;

use super::disk::Action;
use super::injector::{Point, Rules};
use super::run::{Setting, Trace};
use super::seed::{Fault, Seed};
use super::sites::Site;

/// The most faults in one run, before the power cut that ends it.
const MAX_FAULTS: usize = 4;

/// The context of an error that is a broken invariant.
#[derive(Debug)]
pub struct Broken(pub Seed, pub Option<Site>);

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dropped = self.1.map(|site| format!(" --drop {site}")).unwrap_or_default();
        write!(f, "an invariant broke; `cargo xtask sim --replay {}{dropped}` shows how", self.0)
    }
}

/// Each run is counted once, by its last fault.
#[derive(Debug, Default)]
pub struct Counts {
    pub workloads: u64,
    pub runs: u64,
    /// By [`Fault`].
    pub faults: [u64; 4],
    /// The crashes inside an open that follows an earlier fault.
    pub in_recovery: u64,
    pub readers: u64,
    pub sites: BTreeSet<Site>,
}

impl Counts {
    pub fn crashes(&self) -> u64 {
        self.faults[Fault::Cut as usize] + self.faults[Fault::Kill as usize]
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [cuts, kills, eio, full] = self.faults;
        writeln!(f, "{:>9} workloads\n{:>9} runs", self.workloads, self.runs)?;
        writeln!(f, "{:>9} crash points: {cuts} power cuts, {kills} kills", self.crashes())?;
        writeln!(f, "{:>9} of them inside recovery", self.in_recovery)?;
        writeln!(f, "{:>9} error points: {eio} EIO, {full} ENOSPC", eio + full)?;
        write!(f, "{:>9} readers beside the writer", self.readers)
    }
}

/// The runs of one workload.
pub struct Explorer<'a> {
    setting: Setting,
    rules: Rules,
    rng: Rng,
    counts: &'a mut Counts,
    faultless: Seed,
    points: Vec<Point>,
}

impl<'a> Explorer<'a> {
    /// Runs the workload once with no fault, to learn its operations.
    pub fn new(workload: u64, dropped: Option<Site>, counts: &'a mut Counts) -> Result<Self> {
        counts.workloads += 1;
        let mut explorer = Self {
            setting: Setting::new(workload)?,
            rules: Rules { dropped, verbose: false },
            rng: Rng::with_seed(workload),
            counts,
            faultless: Seed { workload, faults: Vec::new() },
            points: Vec::new(),
        };
        explorer.points = explorer.run(&explorer.faultless.clone())?;
        Ok(explorer)
    }

    fn run(&mut self, seed: &Seed) -> Result<Vec<Point>> {
        let broken = || Broken(seed.clone(), self.rules.dropped);
        let Trace { points, sites, readers } =
            self.setting.run(seed, self.rules).with_context(broken)?;
        self.counts.runs += 1;
        self.counts.readers += readers;
        self.counts.sites.extend(sites);
        if let Some(&(fault, op)) = seed.faults.last() {
            let is_crash = matches!(fault, Fault::Cut | Fault::Kill);
            self.counts.faults[fault as usize] += 1;
            self.counts.in_recovery +=
                u64::from(is_crash && seed.faults.len() > 1 && points[op].opening);
        }
        Ok(points)
    }

    /// Strikes with `faults` at every operation.
    pub fn every_point(&mut self, faults: &[Fault]) -> Result<()> {
        for (op, point) in self.points.clone().into_iter().enumerate() {
            for &fault in faults.iter().filter(|&&fault| applies(fault, point)) {
                self.run(&self.faultless.then(fault, op))?;
            }
        }
        Ok(())
    }

    /// Breaks off a write to a segment, then crashes at every operation of the recovery.
    pub fn every_point_of_a_recovery(&mut self) -> Result<()> {
        let is_write = |point: &Point| point.on_segment && matches!(point.action, Action::Write(_));
        let writes = numbers(&self.points, 0, is_write);
        let Some(op) = self.rng.choice(writes) else { return Ok(()) };
        let first = self.faultless.then([Fault::Cut, Fault::Kill][self.rng.usize(..2)], op);
        let points = self.run(&first)?;
        let opening = numbers(&points, op + 1, |point| point.opening);
        let count =
            (0..).zip(&opening).take_while(|(index, op)| **op == opening[0] + index).count();
        for &op in &opening[..count] {
            self.run(&first.then(Fault::Cut, op))?;
            self.run(&first.then(Fault::Kill, op))?;
        }
        Ok(())
    }

    /// Runs with one fault, then with a second soon after it, and so on. Some syncs matter only
    /// after three faults in a row, each in a narrow window, so the choice leans to such windows.
    pub fn pile_up(&mut self) -> Result<()> {
        let (mut seed, mut points) = (self.faultless.clone(), self.points.clone());
        while seed.faults.len() < MAX_FAULTS {
            let from = seed.faults.last().map_or(0, |(_, op)| op + 1);
            let class = self.rng.u8(..8);
            let candidates = numbers(&points, from, |point| match (class, point.action) {
                (0..2, Action::Write(_)) | (2..5, Action::Sync(_)) => point.on_segment,
                (5, Action::SyncDir(_)) | (7, _) => true,
                (6, action) => action.changes_disk(),
                _ => false,
            });
            let reach = if from == 0 || class == 7 { usize::MAX } else { 1 << self.rng.u8(..4) };
            let Some(&op) = self.rng.choice(&candidates[..reach.min(candidates.len())]) else {
                return Ok(());
            };
            let faults = [Fault::Cut, Fault::Kill, Fault::Kill, Fault::Eio, Fault::Full];
            let faults: Vec<_> = faults.into_iter().filter(|&it| applies(it, points[op])).collect();
            seed = seed.then(faults[self.rng.usize(..faults.len())], op);
            points = self.run(&seed)?;
        }
        Ok(())
    }
}

fn applies(fault: Fault, point: Point) -> bool {
    fault != Fault::Full
        || matches!(point.action, Action::Write(_) | Action::Create | Action::Sync(_))
}

/// The numbers, from `from` on, of the operations that are `wanted`.
fn numbers(points: &[Point], from: usize, wanted: impl Fn(&Point) -> bool) -> Vec<usize> {
    (from..points.len()).filter(|&op| wanted(&points[op])).collect()
}
