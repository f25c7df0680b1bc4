//! Steering the writer's disk: counting its operations, striking where the seed says, and keeping
//! the record that the checks need.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use fastrand::Rng;
use journal_fs::disk::Job;
use rustix::io::Errno;

use super::disk::{Action, Machine, Op, Ruling, Steer, Tree, lock, share};
use super::seed::{Fault, Seed};
use super::sites::Site;

/// Shorter writes are never split. That covers `writer.lock`, whose length follows the pid.
const MIN_SPLIT: usize = 40;

/// An operation at which a fault can strike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    pub action: Action,
    pub on_segment: bool,
    /// Whether it is part of opening a session.
    pub opening: bool,
}

/// What to do besides following the seed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rules {
    /// The site whose syncs do nothing.
    pub dropped: Option<Site>,
    /// Whether to print each step and operation.
    pub verbose: bool,
}

pub struct State {
    seed: Seed,
    pub rng: Rng,
    /// How many of the seed's faults have struck.
    pub struck: usize,
    pub death: Option<Fault>,
    pub full: bool,
    pub opening: bool,
    pub points: Vec<Point>,
    pub sites: BTreeSet<Site>,
    /// The file system before each change since the machine started.
    pub frames: Vec<Tree>,
    /// The frames that come just before a segment is cut.
    pub before_cuts: Vec<usize>,
    /// The bytes that an open cut from a segment.
    pub cut_off: Vec<Vec<u8>>,
    pub jobs: Vec<(Duration, Job)>,
}

pub struct Injector {
    machine: Arc<Machine>,
    rules: Rules,
    /// Reads on several threads come in no fixed order, so they can't be numbered.
    counts_reads: bool,
    state: Mutex<State>,
}

impl Injector {
    pub fn new(machine: Arc<Machine>, seed: &Seed, rules: Rules, counts_reads: bool) -> Self {
        let state = State {
            seed: seed.clone(),
            rng: seed.rng(0),
            struck: 0,
            death: None,
            full: false,
            opening: false,
            points: Vec::new(),
            sites: BTreeSet::new(),
            frames: Vec::new(),
            before_cuts: Vec::new(),
            cut_off: Vec::new(),
            jobs: Vec::new(),
        };
        Self { machine, rules, counts_reads, state: Mutex::new(state) }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn record(&self, state: &mut State, op: Op<'_>, ruling: Ruling) {
        let tree = self.machine.tree();
        if let (Action::Resize(len), Ruling::Proceed) = (op.action, ruling)
            && op.is_on_segment()
        {
            state.before_cuts.push(state.frames.len());
            let tails = tree.contents(op.path).into_iter().filter_map(|bytes| bytes.get(len..));
            state.cut_off.extend(tails.filter(|_| state.opening).map(<[u8]>::to_vec));
        }
        if op.action.changes_disk() && Site::of(op.action).is_none() {
            state.frames.push(tree.clone());
        }
    }
}

impl State {
    fn decide(&mut self, action: Action) -> Ruling {
        let due = self.seed.faults.get(self.struck).filter(|(_, op)| *op == self.points.len());
        let fault = due.map(|(fault, _)| *fault);
        if fault.is_some() {
            self.struck += 1;
            self.rng = self.seed.rng(self.struck);
        }
        let part = match action {
            Action::Write(len) if len >= MIN_SPLIT => {
                Some(Ruling::Part(1 + share(len - 1, &mut self.rng)))
            }
            _ => None,
        };
        match (fault, action) {
            (Some(Fault::Cut | Fault::Kill), _) => {
                self.death = fault;
                part.filter(|_| self.rng.u8(..4) > 0).unwrap_or(Ruling::Dead)
            }
            (Some(Fault::Eio), _) => Ruling::Fail(Errno::IO),
            (Some(Fault::Full), _) => {
                self.full = true;
                part.unwrap_or(Ruling::Fail(Errno::NOSPC))
            }
            (None, Action::Write(_) | Action::Create) if self.full => Ruling::Fail(Errno::NOSPC),
            (None, _) => part.filter(|_| self.rng.u8(..4) == 0).unwrap_or(Ruling::Proceed),
        }
    }
}

impl Steer for Injector {
    fn rule(&self, op: Op<'_>) -> Ruling {
        let (mut state, action) = (self.state(), op.action);
        if state.death.is_some() {
            return Ruling::Dead;
        }
        if !self.counts_reads && !action.changes_disk() {
            return Ruling::Proceed;
        }
        let mut ruling = state.decide(action);
        if let Some(site) = Site::of(action) {
            state.sites.insert(site);
            if ruling == Ruling::Proceed && self.rules.dropped == Some(site) {
                ruling = Ruling::Skip;
            }
        }
        if self.rules.verbose {
            let what = Site::of(action).map_or(format!("{action:?}"), |site| site.to_string());
            println!("{:6}  {what} {}: {ruling:?}", state.points.len(), op.path.display());
        }
        self.record(&mut state, op, ruling);
        let point = Point { action, on_segment: op.is_on_segment(), opening: state.opening };
        state.points.push(point);
        ruling
    }

    fn defer(&self, delay: Duration, job: Job) {
        self.state().jobs.push((delay, job));
    }
}

impl fmt::Debug for Injector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Injector").field("rules", &self.rules).finish_non_exhaustive()
    }
}
