//! What every scenario is played on, and the checks that they share.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fmt};

use journal_chain::ChainSeal;
use journal_fs::disk::{Disk, Job, Open};
use journal_fs::{Appended, Chain, Durability, Journal, Options, Reader, Record, Result, Store};
use rustix::io::Errno;
use shuttle::rand::Rng;
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, FailurePersistence, Runner, thread};

use crate::disk::{Action, Luck, Machine, Op, Ruling, SimDisk, Steer, Tree, lock};

pub const SESSION: &str = "s";
pub const SEGMENT: &str = "/base/s/journal/000001.jsonl";

/// Plays `scenario` under many schedules: half at random, and half by PCT, which holds a thread
/// back for long and so finds what needs a few preemptions in just the right places.
pub fn explore(scenario: fn(&Stage)) {
    let number =
        |name| env::var(name).expect("run `cargo xtask schedules`").parse::<u64>().unwrap();
    let (count, seed) = (number("SCHEDULES") as usize, number("SCHEDULES_SEED"));
    let play = move || {
        let stage = Stage::new();
        scenario(&stage);
        stage.finish();
    };
    let mut config = Config::new();
    (config.stack_size, config.failure_persistence) = (1 << 20, FailurePersistence::None);
    let random = RandomScheduler::new_from_seed(seed, count / 2);
    let pct = PctScheduler::new_from_seed(seed, 4, count - count / 2);
    let played = Runner::new(random, config.clone()).run(play) + Runner::new(pct, config).run(play);
    print!("{played} schedules ");
}

/// A number below `bound` that is part of the schedule.
pub fn choose(bound: usize) -> usize {
    shuttle::rand::thread_rng().gen_range(0..bound)
}

pub fn event(label: &str) -> String {
    format!(r#"{{"family":"loop","text":"{label}","type":"item_completed"}}"#)
}

pub fn label(record: &Record) -> String {
    record.json().get("text").map(|text| text.to_text().into_owned()).unwrap_or_default()
}

/// What is to go wrong, and what the background does.
#[derive(Default)]
pub struct Script {
    /// How many syncs of a segment succeed before one fails.
    pub good_syncs: Option<usize>,
    /// How many bytes fit in the segments before one write fails.
    pub room: Option<usize>,
    /// A tick wakes every waiter and so would hide a lost wake-up. Most scenarios do without.
    pub ticks: bool,
}

#[derive(Default)]
struct Director {
    script: Mutex<Script>,
    jobs: Mutex<Vec<thread::JoinHandle<()>>>,
}

impl fmt::Debug for Director {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Director")
    }
}

impl Steer for Director {
    fn rule(&self, op: Op<'_>) -> Ruling {
        // Shuttle's sleep takes no time. It only lets another thread run.
        thread::sleep(Duration::ZERO);
        let Script { good_syncs, room, .. } = &mut *lock(&self.script);
        match op.action {
            _ if !op.is_on_segment() => Ruling::Proceed,
            Action::Sync(_) => {
                spend(good_syncs, 1).map_or(Ruling::Fail(Errno::IO), |_| Ruling::Proceed)
            }
            Action::Write(len) => spend(room, len).map_or(Ruling::Fail(Errno::NOSPC), Ruling::Part),
            Action::Read(len @ 1..) => Ruling::Part(choose(len)),
            _ => Ruling::Proceed,
        }
    }

    fn defer(&self, delay: Duration, job: Job) {
        if delay.is_zero() || lock(&self.script).ticks {
            let job = thread::spawn(job);
            lock(&self.jobs).push(job);
        }
    }
}

/// Takes up to `wanted` from a budget. One that has run out refuses once, and then has no limit.
fn spend(budget: &mut Option<usize>, wanted: usize) -> Option<usize> {
    let Some(left) = *budget else { return Some(wanted) };
    *budget = (left > 0).then(|| left.saturating_sub(wanted));
    (left > 0).then(|| left.min(wanted))
}

pub struct Stage {
    pub store: Store,
    pub options: Options,
    machine: Arc<Machine>,
    director: Arc<Director>,
    acknowledged: Mutex<BTreeMap<u64, String>>,
}

impl Stage {
    fn new() -> Self {
        let (machine, director) = (Machine::new(Tree::default()), Arc::new(Director::default()));
        let store = process(SimDisk { machine: machine.clone(), steer: director.clone() });
        let options = Options::default().chain([Chain::Plain, Chain::Required][choose(2)]);
        Self { store, options, machine, director, acknowledged: Mutex::default() }
    }

    pub fn direct(&self, script: Script) {
        *lock(&self.director.script) = script;
    }

    pub fn open(&self, durability: Durability) -> Journal {
        self.store.open(SESSION, self.options.clone().durability(durability)).unwrap()
    }

    /// Opens the session with segments of a record or two.
    pub fn open_rotating(&self, durability: Durability) -> Journal {
        let options = self.options.clone().durability(durability).segment_cap(150);
        self.store.open(SESSION, options).unwrap()
    }

    /// The disk as something outside the schedule sees it: no thread runs in between.
    pub fn calm(&self) -> SimDisk {
        SimDisk::calm(self.machine.clone())
    }

    /// The session as a power cut would leave it at this very moment.
    pub fn after_power_cut(&self) -> Reader {
        let mut tree = self.machine.tree().clone();
        tree.cut_power(Luck::DropAll, &mut fastrand::Rng::with_seed(0));
        process(SimDisk::calm(Machine::new(tree))).reader(SESSION).unwrap()
    }

    pub fn is_locked(&self) -> bool {
        let file = self.calm().open(Path::new("/base/s/writer.flock"), Open::Read).unwrap();
        !file.try_lock().unwrap()
    }

    /// Takes the answer to an append of `text` that waits for its sync.
    pub fn hear(&self, text: &str, answer: Result<Appended>) -> Result<()> {
        let offset = answer?.last();
        let stored = self.after_power_cut().view().unwrap().get(offset).unwrap();
        assert_eq!(
            stored.as_ref().map(label).as_deref(),
            Some(text),
            "acknowledged before its sync"
        );
        let earlier = lock(&self.acknowledged).insert(offset.get(), text.to_owned());
        assert_eq!(earlier, None, "offset {offset} was given out twice");
        Ok(())
    }

    pub fn append(&self, journal: &Journal, text: &str) -> Result<()> {
        self.hear(text, journal.append_many([event(text)]))
    }

    /// Waits until the background has nothing left to do.
    pub fn settle(&self) {
        let next = || lock(&self.director.jobs).pop();
        std::iter::from_fn(next).for_each(|job| job.join().unwrap());
    }

    fn finish(&self) {
        self.settle();
        assert!(!self.is_locked(), "the lock outlived the last handle");
        let records = self.after_power_cut().read_all(..).unwrap();
        for (&offset, text) in lock(&self.acknowledged).iter() {
            assert_eq!(records.get(offset as usize - 1).map(label).as_ref(), Some(text));
        }
    }
}

fn process(disk: SimDisk) -> Store {
    Store::on_disk("/base", Arc::new(disk)).with_seal(ChainSeal)
}

/// Runs each part on a thread of its own, and waits for all.
pub fn together(parts: &[&(dyn Fn() + Sync)]) {
    thread::scope(|scope| {
        let threads: Vec<_> = parts.iter().map(|part| scope.spawn(part)).collect();
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}
