//! A machine, the process that writes on it, and their deaths.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use journal_fs::{Error, Journal, Paused, SessionId, Store};

use super::audit::{Since, audit, process};
use super::contents::event;
use super::disk::{Luck, Machine, SimDisk, Tree};
use super::injector::{Injector, Rules};
use super::ledger::{Ledger, Presence};
use super::readers::{self, Pace, Promise};
use super::seed::{Fault, Seed};
use super::workload::{BASE, FIRST_SESSION, Workload};

pub struct World<'a> {
    pub workload: &'a Workload,
    pub machine: Arc<Machine>,
    pub injector: Arc<Injector>,
    pub store: Store,
    pub journal: Option<Journal>,
    pub paused: Option<Paused>,
    /// Poisoned handles. They are kept, as a careless caller would, and must be in nobody's way.
    poisoned: Vec<Journal>,
    pub ledgers: BTreeMap<String, Ledger>,
    /// The session that is being written.
    pub session: String,
    /// The session that was forked or salvaged last.
    pub newest: String,
    /// The names whose notes of removal have been acknowledged.
    pub noted_as_removed: Vec<SessionId>,
    pub serial: u64,
    promises: Vec<Promise>,
    pub readers: u64,
    pub verbose: bool,
    /// How many faults had struck when the step began.
    struck_before: usize,
}

impl<'a> World<'a> {
    /// A machine whose disk holds `tree`. `ledger` says what the first session has there.
    pub fn new(
        workload: &'a Workload,
        tree: Tree,
        ledger: Ledger,
        seed: &Seed,
        rules: Rules,
    ) -> Self {
        let machine = Machine::new(tree);
        let injector =
            Arc::new(Injector::new(machine.clone(), seed, rules, !workload.is_parallel()));
        Self {
            workload,
            store: process(SimDisk { machine: machine.clone(), steer: injector.clone() }),
            machine,
            injector,
            journal: None,
            paused: None,
            poisoned: Vec::new(),
            ledgers: BTreeMap::from([(FIRST_SESSION.to_owned(), ledger)]),
            session: FIRST_SESSION.to_owned(),
            newest: FIRST_SESSION.to_owned(),
            noted_as_removed: Vec::new(),
            serial: 0,
            promises: Vec::new(),
            readers: 0,
            verbose: rules.verbose,
            struck_before: 0,
        }
    }

    pub fn begin_step(&mut self) {
        self.struck_before = self.injector.state().struck;
        self.promise(self.session.clone());
    }

    /// Carries out what the step's faults have led to: a death, a power cut, or a stopped writer.
    pub fn end_step(&mut self) -> Result<()> {
        self.injector.state().full = false;
        let death = self.injector.state().death;
        if let Some(death) = death {
            self.bury();
            if death == Fault::Cut {
                self.cut_power()?;
            }
            self.injector.state().death = None;
            self.start_process();
        } else if let Some(stopped) = self.journal.as_ref().map(|journal| journal.latest())
            && self.excuse(stopped)?.is_none()
        {
            self.poisoned.extend(self.journal.take());
            if self.injector.state().rng.bool() {
                self.start_process();
            }
        }
        Ok(())
    }

    fn start_process(&mut self) {
        self.store =
            process(SimDisk { machine: self.machine.clone(), steer: self.injector.clone() });
    }

    /// Ends the process. Its destructors run, which frees its locks, but the disk ignores them.
    pub fn bury(&mut self) {
        self.injector.state().death.get_or_insert(Fault::Kill);
        (self.journal, self.paused, self.poisoned) = (None, None, Vec::new());
        let jobs = std::mem::take(&mut self.injector.state().jobs);
        drop(jobs);
    }

    pub fn cut_power(&mut self) -> Result<()> {
        self.audit_all(Since::Running)?;
        self.run_readers()?;
        let mut rng = self.injector.state().rng.fork();
        let luck =
            [Luck::DropAll, Luck::KeepAll].get(rng.usize(..8)).copied().unwrap_or(Luck::Mixed);
        if self.verbose {
            println!("The power fails: {luck:?}");
        }
        self.machine.tree().cut_power(luck, &mut rng);
        self.audit_all(Since::PowerCut)
    }

    fn audit_all(&mut self, since: Since) -> Result<()> {
        let store = process(SimDisk::calm(self.machine.clone()));
        for name in &self.noted_as_removed {
            ensure!(store.is_removed(name)?, "the note that {name} was removed is gone");
        }
        let mut ledgers = self.ledgers.iter_mut();
        ledgers.try_for_each(|(name, ledger)| audit(&self.machine, name, ledger, since).map(drop))
    }

    /// Sends readers through all that has happened since the machine started.
    fn run_readers(&mut self) -> Result<()> {
        let mut state = self.injector.state();
        state.frames.push(self.machine.tree().clone());
        let frames: Arc<[Tree]> = std::mem::take(&mut state.frames).into();
        let (cuts, mut rng) = (std::mem::take(&mut state.before_cuts), state.rng.fork());
        // A faultless run is read at every frame. Its continuations differ only near their end.
        let mut starts: Vec<_> = match state.struck {
            0 => {
                (0..frames.len()).flat_map(|at| [(at, Pace::Frozen), (at, Pace::Steady)]).collect()
            }
            _ => vec![(rng.usize(frames.len().saturating_sub(25)..frames.len()), Pace::Steady)],
        };
        drop(state);
        for frame in cuts {
            starts.push((frame.saturating_sub(rng.usize(..4)), Pace::Steady));
            starts.extend((0..4).map(|reads| (frame, Pace::Straddle(reads))));
        }
        let promises = std::mem::take(&mut self.promises);
        for (frame, pace) in starts {
            let Some(promise) = promises.iter().rfind(|it| it.frame <= frame) else { continue };
            let Some(ledger) = self.ledgers.get(&promise.session) else { continue };
            // Threads would move time on in an order that no seed fixes.
            let pace = if self.workload.is_parallel() { Pace::Frozen } else { pace };
            let may_be_absent = promise.may_be_absent || ledger.presence != Presence::Sure;
            let promise = Promise { may_be_absent, ..promise.clone() };
            readers::read(&frames, (frame, pace), &promise, ledger, &mut rng)?;
            self.readers += 1;
        }
        Ok(())
    }

    /// With no help, every session must take an append, and the base must come clean.
    pub fn reopen_all(&mut self) -> Result<()> {
        let store = process(SimDisk::calm(self.machine.clone()));
        store.sweep(false)?;
        let tree = self.machine.tree().clone();
        let names = tree.find(Path::new(BASE)).and_then(|base| tree.entries(base));
        let leftover = names.into_iter().flatten().find(|(name, _)| name.starts_with(".aside~"));
        ensure!(leftover.is_none(), "a sweep left {leftover:?} in the base");
        for (name, ledger) in &mut self.ledgers {
            if ledger.presence != Presence::Sure {
                *ledger = Ledger::default();
            }
            let journal = store.open(name, self.workload.options(false))?;
            ledger.submit(&["last".to_owned()]);
            journal.append(event("last", false)?)?;
            ledger.acknowledge(ledger.entries.len(), true);
            ledger.admits(&journal.read_all(..)?, ledger.durable)?;
        }
        Ok(())
    }

    /// Directs the readers that start from now on at `session`.
    pub fn promise(&mut self, session: String) {
        let ledger = self.ledgers.entry(session.clone()).or_default();
        let (floor, may_be_absent) = (ledger.written, ledger.presence != Presence::Sure);
        let version = ledger.versions().count();
        let frame = self.injector.state().frames.len();
        self.promises.push(Promise { frame, session, version, floor, may_be_absent });
    }

    pub fn ledger(&mut self) -> &mut Ledger {
        self.ledgers.entry(self.session.clone()).or_default()
    }

    pub fn is_alive(&self) -> bool {
        self.injector.state().death.is_none()
    }

    /// Whether a fault has struck in this step.
    pub fn is_troubled(&self) -> bool {
        self.injector.state().struck > self.struck_before
    }

    /// The value of a call that succeeded, if the process lived to hear of it. Only a fault in the
    /// same step excuses an error, and nothing excuses a report of damage.
    pub fn excuse<T, E: Into<journal_checkpoint::Error>>(
        &self,
        result: Result<T, E>,
    ) -> Result<Option<T>> {
        match result.map_err(Into::into) {
            _ if !self.is_alive() => Ok(None),
            Ok(value) => Ok(Some(value)),
            Err(journal_checkpoint::Error::Journal(error))
                if self.is_troubled() && is_from_disk(&error) =>
            {
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Runs `work` on the session's journal, unless a fault keeps that from opening.
    pub fn opened(&mut self, work: impl FnOnce(&mut Self, &Journal) -> Result<()>) -> Result<()> {
        self.open()?.map_or(Ok(()), |journal| work(self, &journal))
    }

    /// The session's journal, unless a fault keeps it from opening.
    pub fn open(&mut self) -> Result<Option<Journal>> {
        let options = self.workload.options(self.workload.batched);
        self.open_by(|store, name| store.open(name, options))
    }

    pub fn open_by(
        &mut self,
        open: impl FnOnce(&Store, &str) -> Result<Journal, Error>,
    ) -> Result<Option<Journal>> {
        if self.journal.is_some() {
            return Ok(self.journal.clone());
        }
        let (machine, name) = (self.machine.clone(), self.session.clone());
        if audit(&machine, &name, self.ledger(), Since::Running)?.is_none() {
            *self.ledger() = Ledger::default();
            self.promises.retain(|promise| promise.session != name);
            self.promise(name.clone());
        }
        self.injector.state().opening = true;
        let opened = open(&self.store, &name);
        self.injector.state().opening = false;
        let cut_off = std::mem::take(&mut self.injector.state().cut_off);
        self.ledger().cut_off.extend(cut_off);

        self.journal = self.excuse(opened)?;
        if let Some(end) = self.journal.as_ref().map(Journal::last_offset) {
            // A writer takes what it finds to be durable: `sync` would return at once.
            let ledger = self.ledger();
            ensure!(end == ledger.written as u64, "the writer and a reader differ on the end");
            ledger.durable = ledger.written;
            ledger.confirm();
        }
        Ok(self.journal.clone())
    }
}

/// Whether a failing disk is the cause of `error`.
fn is_from_disk(error: &Error) -> bool {
    match error {
        Error::Poisoned(cause) => is_from_disk(cause),
        _ => matches!(
            error,
            Error::Io { .. } | Error::SegmentChanged { .. } | Error::LockUnavailable { .. }
        ),
    }
}
