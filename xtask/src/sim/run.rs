//! One run: the steps of a workload, with the faults of a seed.

use std::collections::BTreeSet;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context, Result, anyhow, ensure};
use journal_checkpoint::gc;

use super::audit::{Since, audit, process};
use super::contents::event;
use super::disk::{Machine, SimDisk, Tree};
use super::injector::{Point, Rules};
use super::ledger::Ledger;
use super::seed::Seed;
use super::sites::Site;
use super::workload::{FIRST_SESSION, Step, Workload};
use super::world::World;
use super::writing::sync;

/// A workload, and the disk on which each of its runs starts.
#[derive(Debug)]
pub struct Setting {
    pub workload: Workload,
    tree: Tree,
    ledger: Ledger,
}

impl Setting {
    pub fn new(number: u64) -> Result<Self> {
        let (workload, machine) = (Workload::new(number), Machine::new(Tree::default()));
        let mut ledger = Ledger::default();
        if workload.head_start() > 0 {
            let store = process(SimDisk::calm(machine.clone()));
            let journal = store.open(FIRST_SESSION, workload.options(false))?;
            for serial in 0..workload.head_start() as u64 {
                let label = format!("early{serial}{}", "-".repeat(workload.filling(serial)));
                journal.append(event(&label, false)?)?;
                ledger.submit(&[label]);
            }
            journal.close()?;
            audit(&machine, FIRST_SESSION, &mut ledger, Since::PowerCut)?;
        }
        let tree = machine.tree().clone();
        Ok(Self { workload, tree, ledger })
    }

    /// Runs the workload with the seed's faults, and checks every invariant on the way.
    pub fn run(&self, seed: &Seed, rules: Rules) -> Result<Trace> {
        let mut world =
            World::new(&self.workload, self.tree.clone(), self.ledger.clone(), seed, rules);
        let outcome = catch_unwind(AssertUnwindSafe(|| world.play(seed)));
        world.bury();
        outcome.unwrap_or_else(|_| Err(anyhow!("it panicked")))
    }
}

/// What a run went through.
#[derive(Debug, PartialEq, Eq)]
pub struct Trace {
    pub points: Vec<Point>,
    pub sites: BTreeSet<Site>,
    pub readers: u64,
}

impl World<'_> {
    fn play(&mut self, seed: &Seed) -> Result<Trace> {
        // After its last fault a run goes on just long enough to build on what the fault left.
        let mut steps_left = seed.rng(seed.faults.len()).usize(1..=4);
        for &step in &self.workload.steps {
            if !seed.faults.is_empty() && self.injector.state().struck == seed.faults.len() {
                let Some(left) = steps_left.checked_sub(1) else { break };
                steps_left = left;
            }
            if self.verbose {
                println!("{step:?}");
            }
            self.take(step).with_context(|| format!("at the step {step:?}"))?;
        }
        ensure!(self.injector.state().struck == seed.faults.len(), "a fault was never reached");
        self.bury();
        self.cut_power()?;
        self.reopen_all().context("on the last reopening")?;
        let mut state = self.injector.state();
        let (points, sites) = (std::mem::take(&mut state.points), std::mem::take(&mut state.sites));
        Ok(Trace { points, sites, readers: self.readers })
    }

    fn take(&mut self, step: Step) -> Result<()> {
        self.begin_step();
        self.perform(step)?;
        self.end_step()
    }

    fn perform(&mut self, step: Step) -> Result<()> {
        let synced = !self.workload.batched;
        match step {
            Step::Append => self.append(),
            Step::Immediate => self.opened(|world, it| world.batch(it, 1, true, true)),
            Step::Batch(size) => self.opened(|world, it| world.batch(it, size, synced, false)),
            Step::Each(count) => self.opened(|world, it| world.each(it, count)),
            Step::Checked => self.opened(Self::checked),
            Step::Submit(count, how) => self.opened(|world, it| world.submit(it, count, how)),
            Step::Copy(ending) => self.opened(|world, it| world.copy(it, ending)),
            Step::Sync => self.opened(|world, it| world.synced(sync(it))),
            Step::AskDurable => self.ask_durable(),
            Step::Tick => self.tick(),
            Step::Join => self.opened(Self::join),
            Step::Brief => self.brief(),
            Step::Finish => self.finish(),
            Step::Close => self.close(true),
            Step::Drop => self.close(false),
            Step::Checkpoint | Step::Savepoint | Step::TipOnly => {
                self.opened(|world, it| world.pointer(it, step))
            }
            Step::Put(number) => self.opened(|world, it| world.put(it, number)),
            Step::Share(number) => self.opened(|world, it| world.share(it, number)),
            Step::Erase(number) => self.opened(|world, it| world.erase(it, number)),
            Step::Gc(keep) => self.opened(|world, it| {
                world.ledger().collect(NonZero::new(keep).map_or(usize::MAX, NonZero::get));
                world.synced(gc(it, NonZero::new(keep)))
            }),
            Step::Fork { inside_batch, redact } => {
                self.opened(|world, it| world.fork(it, inside_batch, redact))
            }
            Step::Salvage => self.opened(|world, _| world.salvage()),
            Step::Replace => self.opened(Self::replace),
            Step::Pack => self.pack(true),
            Step::Unpack => self.pack(false),
            Step::Draft => self.draft(),
            Step::Switch => self.switch_to(self.newest.clone()),
            Step::Remove => self.remove().and_then(|()| self.switch_to(FIRST_SESSION.into())),
            Step::Sweep => self.excuse(self.store.sweep(false)).map(drop),
        }
    }
}
