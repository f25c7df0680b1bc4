//! A scratch session called `s`, and a fold to test with.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use journal_checkpoint::{
    AgentEvent, Chain, Fold, Journal, LoadError, Offset, Options, Record, Store,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tempfile::TempDir;

use crate::fs;

pub struct Fixture {
    pub store: Store,
    pub journal: Journal,
    pub dir: TempDir,
}

pub fn both() -> [Fixture; 2] {
    [Fixture::new(true), Fixture::new(false)]
}

impl Fixture {
    pub fn new(chained: bool) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let store = crate::store(&dir);
        let options =
            Options::default().chain(if chained { Chain::Required } else { Chain::Plain });
        Self { journal: store.open("s", options.title("A title")).unwrap(), store, dir }
    }

    /// Appends a whole turn of three records, and returns the last one's offset.
    pub fn turn(&self, text: &str) -> Offset {
        let (start, end) =
            (AgentEvent::turn_started("t", text), AgentEvent::turn_completed("t", json!({})));
        self.journal.append_many([start, AgentEvent::message("t", text), end]).unwrap().last()
    }

    pub fn path(&self, relative: impl ToString) -> PathBuf {
        self.journal.dir().join(relative.to_string())
    }

    /// How many bytes `work` reads from the session's files.
    pub fn bytes_read_by<T>(&self, work: impl FnOnce() -> T) -> u64 {
        let before = self.store.bytes_read();
        work();
        self.store.bytes_read() - before
    }

    pub fn snapshots(&self) -> Vec<Vec<u8>> {
        files(&self.path("snapshots")).into_values().collect()
    }
}

/// Every regular file under `path`, but for `HEAD`, which a writer advances when it likes.
pub fn files(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_)
            if path.file_name().unwrap().to_str().unwrap().starts_with("HEAD")
                || (path.exists() && !path.is_file()) =>
        {
            BTreeMap::new()
        }
        Err(_) => fs::read(path).map(|bytes| (path.to_owned(), bytes)).into_iter().collect(),
    }
}

/// Lists the offsets that it has seen, and has this version.
#[derive(Debug)]
pub struct Seen(pub u32);

#[derive(Serialize, Deserialize)]
pub struct SeenSnapshot {
    seen: Vec<u64>,
}

impl Fold for Seen {
    type State = Vec<u64>;
    type Snapshot = SeenSnapshot;

    fn name(&self) -> &str {
        "seen"
    }

    fn version(&self) -> u32 {
        self.0
    }

    fn init(&self) -> Vec<u64> {
        Vec::new()
    }

    fn apply(&self, state: &mut Vec<u64>, record: &Record) {
        state.push(record.offset().get());
    }

    fn save(&self, state: &Vec<u64>) -> SeenSnapshot {
        SeenSnapshot { seen: state.clone() }
    }

    fn load(&self, snapshot: SeenSnapshot) -> Result<Vec<u64>, LoadError> {
        if snapshot.seen.is_sorted() { Ok(snapshot.seen) } else { Err("it is out of order".into()) }
    }
}

/// Lists the offset of every live event of its branch.
#[derive(Debug)]
pub struct Everything;

impl Fold for Everything {
    type State = Vec<u64>;
    type Snapshot = SeenSnapshot;

    fn name(&self) -> &str {
        "everything"
    }

    fn version(&self) -> u32 {
        1
    }

    fn init(&self) -> Vec<u64> {
        Vec::new()
    }

    fn accepts(&self, _: &Record) -> bool {
        true
    }

    fn apply(&self, state: &mut Vec<u64>, record: &Record) {
        Seen(1).apply(state, record);
    }

    fn save(&self, state: &Vec<u64>) -> SeenSnapshot {
        Seen(1).save(state)
    }

    fn load(&self, snapshot: SeenSnapshot) -> Result<Vec<u64>, LoadError> {
        Ok(snapshot.seen)
    }
}

/// Counts records, and saves whatever the function makes of the count.
pub struct Saves<F>(pub F);

impl<F: Fn(u64) -> serde_json::Value> Fold for Saves<F> {
    type State = u64;
    type Snapshot = serde_json::Value;

    fn name(&self) -> &str {
        "saves"
    }

    fn version(&self) -> u32 {
        1
    }

    fn init(&self) -> u64 {
        0
    }

    fn apply(&self, count: &mut u64, _: &Record) {
        *count += 1;
    }

    fn save(&self, count: &u64) -> serde_json::Value {
        self.0(*count)
    }

    fn load(&self, snapshot: serde_json::Value) -> Result<u64, LoadError> {
        Ok(snapshot["count"].as_u64().ok_or("it has no count")?)
    }
}
