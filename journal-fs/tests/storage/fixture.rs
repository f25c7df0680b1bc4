//! A scratch session called `s`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use journal_core::{Event, Record};
use journal_fs::{Chain, Journal, Options, Reader, Store};
use tempfile::TempDir;

use crate::fs;

pub struct Fixture {
    pub store: Store,
    pub chained: bool,
    _dir: TempDir,
}

/// One fixture of each kind.
pub fn both() -> [Fixture; 2] {
    [Fixture::new(true), Fixture::new(false)]
}

pub fn note(number: u64) -> Event {
    Event::from_json(&format!("{{\"n\":{number}}}")).unwrap()
}

pub fn offsets(records: impl IntoIterator<Item = journal_fs::Result<Record>>) -> Vec<u64> {
    records.into_iter().map(|record| record.unwrap().offset().get()).collect()
}

impl Fixture {
    pub fn new(chained: bool) -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { store: crate::store(&dir), chained, _dir: dir }
    }

    pub fn options(&self) -> Options {
        Options::default().chain(if self.chained { Chain::Required } else { Chain::Plain })
    }

    pub fn open(&self) -> Journal {
        self.store.open("s", self.options()).unwrap()
    }

    pub fn reader(&self) -> Reader {
        self.store.reader("s").unwrap()
    }

    /// Appends `count` notes with this segment cap, and closes.
    pub fn fill(&self, count: u64, cap: u64) {
        let journal = self.store.open("s", self.options().segment_cap(cap)).unwrap();
        journal.append_each((1..=count).map(note).collect()).unwrap();
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.store.session_dir("s").unwrap().join(relative)
    }

    pub fn segment(&self, number: u32) -> PathBuf {
        self.path(&format!("journal/{number:06}.jsonl"))
    }

    /// Rewrites a segment, as its lines with their newlines.
    pub fn edit(&self, segment: u32, change: impl FnOnce(&mut Vec<String>)) {
        let text = fs::read_to_string(self.segment(segment)).unwrap();
        let mut lines = text.split_inclusive('\n').map(str::to_owned).collect();
        change(&mut lines);
        fs::write(self.segment(segment), lines.concat()).unwrap();
    }

    /// Runs `work`, then puts `HEAD` back, as if the writer had died before advancing it.
    pub fn above_head(&self, work: impl FnOnce(&Journal)) {
        let head = fs::read(self.path("HEAD")).unwrap();
        work(&self.open());
        fs::write(self.path("HEAD"), head).unwrap();
    }

    pub fn damaged_at(&self) -> Option<u64> {
        self.reader().status().unwrap().view.damage().map(|damage| damage.offset.get())
    }

    /// Every file under a folder of the session.
    pub fn files(&self, relative: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        fn read(path: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
            match fs::read_dir(path) {
                Ok(entries) => entries.flat_map(|entry| read(&entry.unwrap().path())).collect(),
                Err(_) => {
                    fs::read(path).map(|bytes| (path.to_owned(), bytes)).into_iter().collect()
                }
            }
        }
        read(&self.path(relative))
    }
}
