//! What the writer is made to do. A workload follows from its number alone.

use std::fmt;

use fastrand::Rng;
use journal_fs::{Chain, Durability, Options};

/// Two of its directories are missing at first.
pub const BASE: &str = "/home/agent/sessions";
pub const FIRST_SESSION: &str = "main";

/// How the caller learns what became of submitted events.
#[derive(Clone, Copy, Debug)]
pub enum Await {
    /// By `wait`, which does the work.
    Wait,
    /// As a future, after the pool has run.
    Poll,
    /// By looking, after `sync`.
    Sync,
}

/// How a `copy_lines` ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Whole,
    InsideBatch,
    /// The source fails inside a batch.
    Broken,
}

/// One thing that a harness does. Whatever needs the session open opens it.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Append,
    /// An append of a type that a batched handle syncs at once.
    Immediate,
    Batch(usize),
    Each(usize),
    Checked,
    Submit(usize, Await),
    Copy(Ending),
    Sync,
    /// Someone other than the writer asks how much is durable, as a push does.
    AskDurable,
    /// The background jobs run.
    Tick,
    /// Opens a second handle with the other durability, appends through both, and closes it.
    Join,
    /// Appends under a brief open, or goes on from the last pause, and pauses.
    Brief,
    /// Writes the `HEAD` that the last pause left for later.
    Finish,
    Close,
    Drop,
    Checkpoint,
    Savepoint,
    TipOnly,
    /// Puts the blob with this number.
    Put(u8),
    /// Takes it from a draft that is never published, as an archive may.
    Share(u8),
    /// Erases it, if it was put.
    Erase(u8),
    /// Keeping this many snapshots of each kind of pointer, or all for zero.
    Gc(usize),
    Fork {
        inside_batch: bool,
        redact: bool,
    },
    Salvage,
    /// Makes a session from nothing, as a pull does.
    Draft,
    /// Puts a new version of the session in its place.
    Replace,
    /// Closes a chained session, and packs or unpacks it.
    Pack,
    Unpack,
    /// Goes on in the session that was made last.
    Switch,
    /// Removes the session, and goes back to the first.
    Remove,
    /// Deletes what crashes left in the base.
    Sweep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Theme {
    Appends,
    Checkpoints,
    Copies,
    Sessions,
    /// Starts with more than 64 segments, so that the tail is checked in parallel.
    ManySegments,
    /// Starts with more than 1 MiB in a segment, likewise, and writes batches in several pieces.
    LargeRecords,
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub theme: Theme,
    pub chained: bool,
    pub batched: bool,
    segment_cap: u64,
    pub steps: Vec<Step>,
}

impl Workload {
    /// So many consecutive numbers cover every theme, plain and chained, synced and batched.
    pub const ROUND: u64 = 24;

    pub fn new(number: u64) -> Self {
        use Theme::*;
        let rng = &mut Rng::with_seed(number);
        let themes = [Appends, Checkpoints, Copies, Sessions, ManySegments, LargeRecords];
        let (theme, mode) = (themes[(number % 6) as usize], number / 6);
        let segment_cap = match theme {
            ManySegments => 1,
            LargeRecords => 3 << 19,
            // Each theme has all three in every round.
            _ => [500, 1200, 4000][(mode % 3) as usize],
        };
        let (chained, batched) = (mode & 1 == 1, mode & 2 == 2);
        Self { theme, chained, batched, segment_cap, steps: script(theme, rng) }
    }

    pub fn options(&self, batched: bool) -> Options {
        Options::default()
            .chain(if self.chained { Chain::Required } else { Chain::Plain })
            .durability(if batched { Durability::Batched } else { Durability::Synced })
            .segment_cap(self.segment_cap)
    }

    /// How many records the first session has before the first step.
    pub fn head_start(&self) -> usize {
        match self.theme {
            Theme::ManySegments => 66,
            Theme::LargeRecords => 12,
            _ => 0,
        }
    }

    /// Whether reading it starts threads.
    pub fn is_parallel(&self) -> bool {
        self.head_start() > 0
    }

    /// The bytes of filling in an event. There are few sizes, so that a read which joins two lines
    /// often gets one that parses.
    pub fn filling(&self, serial: u64) -> usize {
        let small = if serial.is_multiple_of(5) { 150 } else { 60 };
        if self.theme == Theme::LargeRecords { 90_000 } else { small }
    }
}

/// Runs of steps that belong together, in any order, with a few appends among them.
fn script(theme: Theme, rng: &mut Rng) -> Vec<Step> {
    use Step::*;
    let fork = |inside_batch, redact| Fork { inside_batch, redact };
    let (some, few) = (rng.usize(2..=5), rng.usize(2..=3));
    let mut runs = match theme {
        Theme::Appends => vec![
            vec![Append, Tick, Append],
            vec![Append, Immediate],
            vec![Batch(some), AskDurable, Batch(few), AskDurable],
            vec![Each(some), Sync],
            vec![Checked, Close],
            vec![Submit(few, Await::Wait), Drop],
            vec![Submit(few, Await::Poll)],
            vec![Submit(few, Await::Sync)],
            vec![Join],
            vec![Brief, Brief, Finish, Brief],
        ],
        Theme::Checkpoints => vec![
            vec![Append, Checkpoint],
            vec![Batch(few), Checkpoint, Checkpoint],
            vec![Append, Checkpoint, Append, Gc(1)],
            vec![Append, Savepoint, Append, Savepoint],
            vec![Append, TipOnly, Tick],
            vec![Put(0), Put(0), Sync],
            vec![Put(1), Erase(1), Put(1), Erase(0)],
            vec![Append, Gc(rng.usize(..3))],
            vec![Close],
        ],
        Theme::Copies => vec![
            vec![Copy(Ending::Whole), Tick],
            vec![Copy(Ending::InsideBatch), AskDurable, Append],
            vec![Copy(Ending::InsideBatch), AskDurable, Batch(few)],
            vec![Copy(Ending::Broken), Append],
            vec![Batch(some), Close],
            vec![Pack, Append, Pack, AskDurable, Unpack, Append],
            vec![Brief, Pack, Finish, Pack, Brief],
        ],
        Theme::Sessions => vec![
            vec![Append, Checkpoint, fork(false, false), Sweep, Switch, Append, Remove, Sweep],
            vec![Put(0), fork(false, false), Erase(0), Share(1), Sync],
            vec![Batch(few), fork(true, false), Switch, Append, Remove],
            vec![Append, Savepoint, fork(false, true)],
            vec![Each(3), Salvage],
            vec![Replace, Append],
        ],
        Theme::ManySegments => {
            vec![vec![Each(few), Tick], vec![Append, Checkpoint, Close], vec![Batch(256)]]
        }
        Theme::LargeRecords => vec![vec![Batch(few + 2), Close], vec![Copy(Ending::InsideBatch)]],
    };
    if matches!(theme, Theme::Appends | Theme::Checkpoints | Theme::Copies) {
        runs.extend([vec![Append], vec![Batch(few)]]);
    }
    rng.shuffle(&mut runs);
    let mut steps = runs.concat();
    if theme == Theme::Sessions && rng.bool() {
        // It is then the draft that makes the base.
        steps.insert(0, Draft);
    }
    steps
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let chain = if self.chained { "chained" } else { "plain" };
        let durability = if self.batched { "batched" } else { "synced" };
        write!(f, "{:?}, {chain}, {durability}", self.theme)
    }
}
