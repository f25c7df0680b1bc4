//! A scratch session called `s`, and ways to fill it, redact it and look at the copy.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use journal_checkpoint::folds::Transcript;
use journal_checkpoint::{
    AgentEvent, Chain, Fold, ForkOptions, Journal, LoadError, Options, Projection, Reason, Record,
    Store,
};
use journal_redact::{Cleanup, Redacted, Redaction, Report, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Fixture {
    pub store: Store,
    pub journal: Journal,
    _dir: TempDir,
}

/// A chained session and a plain one.
pub fn both() -> [Fixture; 2] {
    [Fixture::new(true), Fixture::new(false)]
}

impl Fixture {
    pub fn new(chained: bool) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let store = journal_chain::store(&dir);
        let options =
            Options::default().chain(if chained { Chain::Required } else { Chain::Plain });
        Self { journal: store.open("s", options.title("A title")).unwrap(), store, _dir: dir }
    }

    /// Appends a whole turn of three records.
    pub fn turn(&self, text: &str) {
        let (start, end) =
            (AgentEvent::turn_started("t", text), AgentEvent::turn_completed("t", json!({})));
        self.journal.append_many([start, AgentEvent::message("t", text), end]).unwrap();
    }

    /// Appends a turn, and a checkpoint of the transcript.
    pub fn checkpointed_turn(&self, text: &str) {
        self.turn(text);
        Projection::resume(&self.journal, Transcript).unwrap().checkpoint(Reason::Manual).unwrap();
    }

    pub fn lines(&self) -> Vec<String> {
        self.journal.read_all(..).unwrap().into_iter().map(Record::into_line).collect()
    }
}

/// Forks all of `source` into `new`, without the matches of `pattern`.
pub fn fork(store: &Store, source: &str, new: &str, pattern: &str) -> Result<Redacted> {
    let redaction = Redaction::of_pattern(pattern)?;
    journal_redact::fork(store, source, new, ForkOptions::default(), redaction)
}

/// Redacts every session of `store` in place: with these `patterns` or, if there are none, by the built-in rules.
pub fn clean_all(store: &Store, patterns: &[&str]) -> Report {
    let cleanup = Cleanup::new(patterns.is_empty(), patterns).unwrap();
    let plan = cleanup.plan(store, &store.sessions().unwrap()).unwrap();
    let planned = plan.sessions.clone();
    let done = cleanup.run(store, plan).unwrap();
    assert!(done.sessions.iter().all(|it| planned.contains(it)), "{planned:?} {done:?}");
    done
}

/// Whether any file in `store` has `text`. No session may be packed.
pub fn holds(store: &Store, text: &str) -> bool {
    stored_text(store, "").contains(text)
}

/// A redacted fork, which has been removed again.
pub struct Copy {
    pub report: Redacted,
    pub lines: Vec<String>,
    pub records: Vec<Value>,
    /// The text of all its files.
    pub stored: String,
}

pub fn redact(store: &Store, source: &str, pattern: &str) -> Copy {
    let report = fork(store, source, "new", pattern).unwrap();
    let status = store.reader("new").unwrap().status().unwrap();
    let records = status.view.intact().unwrap().records(..);
    let lines: Vec<_> = records.map(|record| record.unwrap().into_line()).collect();
    let stored = stored_text(store, "new");
    store.remove("new").unwrap();
    let records = lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    Copy { report, lines, records, stored }
}

/// The text of all of a session's files.
pub fn stored_text(store: &Store, session: &str) -> String {
    let bytes = Vec::from_iter(files(&store.base().join(session)).into_values().flatten());
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Every regular file under `path`, but for `HEAD`, which a writer advances when it likes.
pub fn files(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let is_head = path.file_name().unwrap().to_str().unwrap().starts_with("HEAD");
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) if is_head || !path.is_file() => BTreeMap::new(),
        Err(_) => [(path.to_owned(), fs::read(path).unwrap())].into(),
    }
}

/// A fold whose snapshot is always this value, whatever the records say.
pub struct Saves(pub Value);

impl Fold for Saves {
    type State = ();
    type Snapshot = Value;

    fn name(&self) -> &str {
        "saves"
    }

    fn version(&self) -> u32 {
        1
    }

    fn init(&self) {}

    fn apply(&self, (): &mut (), _: &Record) {}

    fn save(&self, (): &()) -> Value {
        self.0.clone()
    }

    fn load(&self, _: Value) -> Result<(), LoadError> {
        Ok(())
    }
}
