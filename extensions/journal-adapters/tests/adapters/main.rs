//! The adapters through their public API, with JSON in place of a framework's objects. The Python package's
//! tests compare them with the frameworks' own stores.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod claude;
mod langgraph;
mod langgraph_deleting;
mod openai;
mod races;
mod relay;
mod serializer;
mod sessions;

use std::path::Path;

use journal_adapters::{Sessions, finish_writes};
use journal_core::Record;
use journal_fs::{Journal, Options, Store};
use tempfile::TempDir;

/// A store in a temporary directory.
struct Base {
    store: Store,
    dir: TempDir,
}

impl Base {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { store: journal_chain::store(&dir), dir }
    }

    /// The store as a new adapter sees it, with nothing cached.
    fn sessions(&self) -> Sessions {
        Sessions::new(self.store.clone())
    }

    fn finish_writes(&self) {
        finish_writes(Some(self.store.base()));
    }

    /// Opens a session as a writer that is no adapter.
    fn open(&self, name: &str) -> Journal {
        self.finish_writes();
        self.store.open(name, Options::default()).unwrap()
    }

    fn records(&self, name: &str) -> Vec<Record> {
        self.store.reader(name).unwrap().read_all(..).unwrap()
    }

    /// How often `text` is in the store's files.
    fn count_on_disk(&self, text: &str) -> usize {
        fn count(path: &Path, text: &str) -> usize {
            match std::fs::read_dir(path) {
                Ok(entries) => entries.map(|entry| count(&entry.unwrap().path(), text)).sum(),
                Err(_) => {
                    String::from_utf8_lossy(&std::fs::read(path).unwrap()).matches(text).count()
                }
            }
        }
        self.finish_writes();
        count(self.dir.path(), text)
    }
}

impl Drop for Base {
    fn drop(&mut self) {
        finish_writes(Some(self.store.base()));
    }
}

/// A text that is long enough to be stored by itself.
fn text(label: impl std::fmt::Display) -> String {
    format!("{:x<300}", format!("<{label}>"))
}
