//! A scratch store with a session called `s`, and the sample transcripts.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use journal_checkpoint::folds::{Summary, Transcript};
use journal_checkpoint::{Projection, Reason, close_interrupted, fold_all};
use journal_fs::{Chain, Journal, Options, Reader, Store};
use journal_import::{Error, Export, Importer, Input, Outcome, Sink, Warning};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const CLAUDE: &str = include_str!("../../../../journal-cli/samples/claude.jsonl");
pub const CODEX: &str = include_str!("../../../../journal-cli/samples/codex.jsonl");
pub const PI: &str = include_str!("../../../../journal-cli/samples/pi.jsonl");
pub const SAMPLES: [&str; 3] = [CLAUDE, CODEX, PI];
/// Agent events, which are no transcript.
pub const EVENTS: &str = include_str!("../../../../journal-cli/samples/session.jsonl");

pub struct Fixture {
    pub store: Store,
    dir: TempDir,
}

/// Keeps the text of each warning, on a line of its own.
#[derive(Default)]
pub struct Warnings(pub String);

impl Sink for Warnings {
    fn warning(&mut self, warning: Warning) {
        self.0 += &format!("{warning}\n");
    }
}

/// An importer for each kind of journal, and whether that is chained.
pub fn modes() -> [(Importer, bool); 2] {
    let importer = |chain| Importer::new().options(Options::default().chain(chain));
    [(importer(Chain::Required), true), (importer(Chain::Plain), false)]
}

/// A fixture whose session is the import of `transcript`.
pub fn imported(transcript: impl AsRef<[u8]>) -> Fixture {
    let fixture = Fixture::new();
    fixture.import(transcript).unwrap();
    fixture
}

impl Fixture {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { store: journal_chain::store(dir.path().join("sessions")), dir }
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.dir.path().join(relative)
    }

    pub fn segment(&self) -> PathBuf {
        self.path("sessions/s/journal/000001.jsonl")
    }

    pub fn reader(&self) -> Reader {
        self.store.reader("s").unwrap()
    }

    pub fn open(&self) -> Journal {
        self.store.open("s", Options::default()).unwrap()
    }

    pub fn import(&self, transcript: impl AsRef<[u8]>) -> Result<Outcome, Error> {
        self.import_with(&Importer::new(), transcript, &mut ())
    }

    pub fn import_with(
        &self,
        importer: &Importer,
        transcript: impl AsRef<[u8]>,
        sink: &mut dyn Sink,
    ) -> Result<Outcome, Error> {
        importer.import(&self.store, "s", Input::from_reader("the test", transcript.as_ref()), sink)
    }

    /// Saves `transcript` as a file, and opens that.
    pub fn file(&self, transcript: &str) -> Input<'static> {
        fs::write(self.path("t.jsonl"), transcript).unwrap();
        Input::open(self.path("t.jsonl")).unwrap()
    }

    pub fn export(&self, session: &str, sink: &mut dyn Sink) -> Result<Vec<Vec<u8>>, Error> {
        let mut lines = Vec::new();
        Export::new(&self.store.reader(session)?)?.for_each_line(sink, |line| {
            lines.push(line.as_bytes().to_vec());
            Ok::<_, Error>(())
        })?;
        Ok(lines)
    }

    pub fn exported_values(&self) -> Vec<Value> {
        let lines = self.export("s", &mut ()).unwrap();
        lines.iter().map(|line| serde_json::from_slice(line).unwrap()).collect()
    }

    /// The session's lines.
    pub fn stored(&self) -> String {
        let records = self.reader().read_all(..).unwrap();
        records.into_iter().map(|record| record.into_line() + "\n").collect()
    }

    pub fn meta(&self) -> Value {
        self.reader().meta().unwrap().json().parse().unwrap()
    }

    pub fn summary(&self) -> Value {
        json!(fold_all(&self.reader(), &Summary).unwrap().state)
    }

    pub fn turns(&self, session: &str) -> Value {
        json!(fold_all(&self.store.reader(session).unwrap(), &Transcript).unwrap().state.turns())
    }

    pub fn checkpoint(&self) -> journal_checkpoint::Result<()> {
        Projection::resume(&self.open(), Transcript)?.checkpoint(Reason::Manual).map(drop)
    }

    pub fn close_open_turns(&self) {
        close_interrupted(&self.open()).unwrap();
    }

    /// Every file in the store.
    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        fn under(path: &Path) -> Vec<(PathBuf, Vec<u8>)> {
            match fs::read_dir(path) {
                Ok(entries) => entries.flat_map(|entry| under(&entry.unwrap().path())).collect(),
                Err(_) => vec![(path.to_owned(), fs::read(path).unwrap())],
            }
        }
        under(self.store.base()).into_iter().collect()
    }
}

pub fn values(lines: &str) -> Vec<Value> {
    lines.split_terminator('\n').map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The first `count` lines.
pub fn head(transcript: &str, count: usize) -> String {
    transcript.split_inclusive('\n').take(count).collect()
}
