//! A kill at any point of a redaction. What a kill leaves is what the disk holds at that moment, so a copy of the
//! store is taken before each change to a directory, and each copy is then checked.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};

use journal_chain::ChainSeal;
use journal_checkpoint::journal_fs::disk::{Disk, DiskFile, Job, Open, OsDisk, Stat};
use journal_checkpoint::{Projection, Reason, Store};
use serde_json::json;

use crate::fixture::{Fixture, Saves, clean_all, holds};

type Files = BTreeMap<PathBuf, Vec<u8>>;

/// The real disk, which keeps each state that the store passes through.
#[derive(Debug)]
struct Camera {
    base: PathBuf,
    states: Mutex<Vec<Files>>,
}

fn read_tree(path: &Path) -> Files {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().flat_map(|entry| read_tree(&entry.path())).collect(),
        Err(_) => fs::read(path).map(|bytes| (path.to_owned(), bytes)).into_iter().collect(),
    }
}

impl Camera {
    fn after_picture(&self) -> OsDisk {
        self.states.lock().unwrap().push(read_tree(&self.base));
        OsDisk
    }
}

#[rustfmt::skip]
impl Disk for Camera {
    fn open(&self, path: &Path, how: Open) -> io::Result<Box<dyn DiskFile>> { self.after_picture().open(path, how) }
    fn stat(&self, path: &Path) -> io::Result<Stat> { OsDisk.stat(path) }
    fn list(&self, dir: &Path) -> io::Result<Vec<String>> { OsDisk.list(dir) }
    fn resolve(&self, path: &Path) -> io::Result<PathBuf> { OsDisk.resolve(path) }
    fn create_dir(&self, path: &Path, mode: u32) -> io::Result<()> { self.after_picture().create_dir(path, mode) }
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> { self.after_picture().rename(from, to) }
    fn rename_new(&self, from: &Path, to: &Path) -> io::Result<()> { self.after_picture().rename_new(from, to) }
    fn exchange(&self, one: &Path, other: &Path) -> io::Result<()> { self.after_picture().exchange(one, other) }
    fn link(&self, from: &Path, to: &Path) -> io::Result<()> { self.after_picture().link(from, to) }
    fn remove_file(&self, path: &Path) -> io::Result<()> { self.after_picture().remove_file(path) }
    fn remove_tree(&self, path: &Path) -> io::Result<()> { self.after_picture().remove_tree(path) }
    fn sync_dir(&self, dir: &Path) -> io::Result<()> { self.after_picture().sync_dir(dir) }
    fn defer(&self, _: Duration, _: Job) {}
}

/// All that the session `s` holds, once every byte of it has been checked.
fn content(store: &Store) -> String {
    let reader = store.reader("s").unwrap();
    journal_checkpoint::verify(&reader).unwrap();
    journal_checkpoint::restore(&reader, &Saves(json!(null))).unwrap();
    let blobs =
        reader.blob_files().unwrap().into_iter().map(|it| reader.read_blob_text(&it).unwrap());
    let (meta, records) = (reader.meta().unwrap(), reader.read_all(..).unwrap());
    let lines = Vec::from_iter(records.iter().map(|record| record.line()));
    format!("{:?} {} {lines:?} {:?}", meta.title(), meta.generation(), Vec::from_iter(blobs))
}

#[test]
fn a_kill_leaves_the_old_version_or_the_new_one_and_a_second_run_leaves_no_secret() {
    let fixture = Fixture::new(true);
    let (journal, base) = (&fixture.journal, fixture.store.base());
    fixture.checkpointed_turn("before");
    fixture.turn("hunter2");
    for content in ["clean", "hunter2"] {
        journal.put_blob(content.as_bytes(), None).unwrap();
    }
    let mut state = Projection::resume(journal, Saves(json!({"key": "hunter2"}))).unwrap();
    state.checkpoint(Reason::Manual).unwrap();
    drop(state);
    journal.update_meta([("title", "hunter2".into())]).unwrap();
    fixture.journal.close().unwrap();

    let old = content(&fixture.store);
    let camera = Arc::new(Camera { base: base.to_owned(), states: Mutex::default() });
    let done = clean_all(&Store::on_disk(base, camera.clone()).with_seal(ChainSeal), &["hunter2"]);
    assert_eq!(done.matched().count(), 1, "{done:?}");
    let new = content(&fixture.store);

    let mut states = camera.states.lock().unwrap().clone();
    states.dedup();
    let (mut were_old, mut had_leftovers) = (0, 0);
    for state in &states {
        let dir = tempfile::tempdir().unwrap();
        // The writer that this file names would be dead.
        for (path, bytes) in state.iter().filter(|(path, _)| !path.ends_with("writer.lock")) {
            let copy = dir.path().join(path.strip_prefix(base).unwrap());
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::write(copy, bytes).unwrap();
        }
        let store = journal_chain::store(&dir);
        let left = content(&store);
        assert!(left == old || left == new, "{left}");
        were_old += usize::from(left == old);
        had_leftovers += usize::from(left == new && holds(&store, "hunter2"));
        clean_all(&store, &["hunter2"]);
        assert_eq!((content(&store), holds(&store, "hunter2")), (new.clone(), false));
    }
    assert!(were_old > 10 && had_leftovers > 0, "{were_old} {had_leftovers} {}", states.len());
}
