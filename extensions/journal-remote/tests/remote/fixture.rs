//! Machines and folder remotes, each with the session `s`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use journal_chain::ChainSeal;
use journal_checkpoint::folds::Transcript;
use journal_checkpoint::{Fold, Projection, Reason};
use journal_fs::disk::OsDisk;
use journal_fs::{Chain, Journal};
use journal_remote::{
    Digest, Error, ErrorKind, Head, Offset, Options, PullOptions, Pulled, PushOptions, Pushed,
    Remote, Result, SessionInfo, Settings, Sink, Store, Warning,
};
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};
use tempfile::TempDir;

pub const MODES: [Chain; 2] = [Chain::Required, Chain::Plain];

/// An error's group and name.
pub type Name = (ErrorKind, &'static str);
pub const CONFLICT: Name = (ErrorKind::Refused, "conflict");
pub const DAMAGED: Name = (ErrorKind::Corrupt, "damaged");
pub const IO: Name = (ErrorKind::System, "io");
pub const LOCKED: Name = (ErrorKind::Locked, "journal_locked");
pub const NOT_FOUND: Name = (ErrorKind::NotFound, "session_not_found");
pub const REPLACED: Name = (ErrorKind::NotFound, "session_replaced");
pub const STOPPED: Name = (ErrorKind::Refused, "stopped");
pub const UNSUPPORTED: Name = (ErrorKind::Invalid, "unsupported_remote");

#[track_caller]
pub fn fails<T: Debug>(result: Result<T>, name: Name) -> Error {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.code()), name, "{error}");
    error
}

pub fn at(offset: u64) -> Option<Offset> {
    Some(Offset::new(offset))
}

/// Every file under `dir`, by its path from there.
pub fn files(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(dir).into_iter().flatten().map(Result::unwrap) {
        let (path, name) = (entry.path(), PathBuf::from(entry.file_name()));
        if path.is_dir() {
            found.extend(files(&path).into_iter().map(|(inner, bytes)| (name.join(inner), bytes)));
        } else {
            found.insert(name, fs::read(path).unwrap());
        }
    }
    found
}

/// What a stored file says, whether or not it is compressed.
pub fn plain_text(stored: &[u8]) -> String {
    String::from_utf8_lossy(&zstd::decode_all(stored).unwrap_or_else(|_| stored.to_vec()))
        .into_owned()
}

/// Whether any of these files has the text `SECRET`.
pub fn has_secret<K>(files: &BTreeMap<K, Vec<u8>>) -> bool {
    files.values().any(|stored| plain_text(stored).contains("SECRET"))
}

/// A record with this time and this text.
pub fn said(ts: u64, text: &str) -> String {
    format!("{}\n", json!({"ts": ts, "text": text}))
}

pub fn sha(bytes: &[u8]) -> String {
    Digest::from_bytes(Sha256::digest(bytes).into()).to_string()
}

/// `count` lines that are not conversational.
pub fn notes(count: usize) -> String {
    (1..=count).map(|number| format!("{{\"note\":{number}}}\n")).collect()
}

/// A whole turn, in two records.
pub fn turn(prompt: &str) -> String {
    turn_on("main", prompt)
}

pub fn turn_on(branch: &str, prompt: &str) -> String {
    let event = |event_type, payload| json!({"family": "loop", "type": event_type, "turn_id": "t", "branch_id": branch, "payload": payload});
    let started = event("turn_started", json!({"prompt": prompt}));
    format!("{started}\n{}\n", event("turn_completed", json!({})))
}

/// A store of its own.
pub struct Machine {
    pub store: Store,
    _dir: TempDir,
}

impl Machine {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { store: journal_remote::store(dir.path().join("sessions")), _dir: dir }
    }

    /// A machine whose session holds `lines`.
    pub fn with(mode: Chain, lines: &str) -> Self {
        Self::with_options(Options::default().chain(mode), lines)
    }

    pub fn with_options(options: Options, lines: &str) -> Self {
        let machine = Self::new();
        machine.store.open("s", options).unwrap().close().unwrap();
        machine.append(lines);
        machine
    }

    pub fn open(&self) -> Journal {
        self.store.open("s", Options::default().create(false)).unwrap()
    }

    /// Holds the session open as another process would. While it appends nothing, it leaves `HEAD`.
    pub fn writer(&self) -> Journal {
        let store = Store::on_disk(self.store.base(), Arc::new(OsDisk)).with_seal(ChainSeal);
        store.open("s", Options::default()).unwrap()
    }

    /// Appends each line as an event of its own.
    pub fn append(&self, lines: &str) {
        let journal = self.open();
        for line in lines.lines() {
            journal.append(line).unwrap();
        }
        journal.close().unwrap();
    }

    /// Replaces the session with one that has these lines.
    pub fn replace(&self, lines: &str) {
        let journal = self.open();
        let draft = self.store.replacement(&journal).unwrap();
        lines.lines().for_each(|line| _ = draft.append(line).unwrap());
        draft.publish().unwrap();
    }

    /// Writes a checkpoint, and returns the path of its snapshot.
    pub fn checkpoint(&self, fold: impl Fold) -> PathBuf {
        let journal = self.open();
        let written = Projection::resume(&journal, fold).unwrap().checkpoint(Reason::Manual);
        journal.close().unwrap();
        self.path(&written.unwrap().file().unwrap().to_string())
    }

    /// Writes a savepoint, and returns the path of its snapshot.
    pub fn savepoint(&self, fold: impl Fold) -> PathBuf {
        let written = Projection::resume(&self.open(), fold).unwrap().savepoint(Reason::Manual);
        self.path(&written.unwrap().file().unwrap().to_string())
    }

    /// Appends a turn and a checkpoint: three records. Returns the path of the snapshot.
    pub fn work(&self, prompt: &str) -> PathBuf {
        self.append(&turn(prompt));
        self.checkpoint(Transcript)
    }

    /// Removes all but the newest snapshot of each fold and branch.
    pub fn gc(&self) {
        journal_checkpoint::gc(&self.open(), NonZero::new(1)).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.store.base().join("s").join(name)
    }

    pub fn segment(&self) -> PathBuf {
        self.path("journal/000001.jsonl")
    }

    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        files(&self.path(""))
    }

    /// The stored lines.
    pub fn records(&self) -> String {
        let records = self.store.reader("s").unwrap().read_all(..).unwrap();
        records.iter().map(|record| format!("{}\n", record.line())).collect()
    }

    pub fn head(&self) -> Option<Head> {
        self.store.reader("s").unwrap().view().unwrap().head()
    }

    /// Makes `HEAD` lag at `offset`, as it does just after a write.
    pub fn rewind_head(&self, offset: usize) {
        let record: Value =
            serde_json::from_str(self.records().lines().nth(offset - 1).unwrap()).unwrap();
        let mut head: Value =
            serde_json::from_slice(&fs::read(self.path("HEAD")).unwrap()).unwrap();
        head["offset"] = offset.into();
        if let Some(hash) = record.get("hash") {
            head["tip_hash"] = hash.clone();
        }
        fs::write(self.path("HEAD"), head.to_string()).unwrap();
    }
}

#[track_caller]
pub fn assert_identical(left: &Machine, right: &Machine) {
    let (left, right) = (left.files(), right.files());
    assert_eq!(left.keys().collect::<Vec<_>>(), right.keys().collect::<Vec<_>>());
    for (name, bytes) in left {
        assert!(bytes == right[&name], "{} differs", name.display());
    }
}

/// The calls on the session `s`, with a silent sink.
pub trait Shorthand {
    fn remote(&self) -> &Remote;

    fn push_from(&self, from: &Machine) -> Result<Pushed> {
        self.remote().push(&from.store, "s", &())
    }

    fn pull_to(&self, to: &Machine) -> Result<Pulled> {
        self.remote().pull(&to.store, "s", PullOptions::default(), &())
    }

    fn replace_from(&self, from: &Machine) -> Result<Pushed> {
        self.remote().push_with(&from.store, "s", PushOptions::default().replace(true), &())
    }

    fn replace_on(&self, to: &Machine) -> Result<Pulled> {
        self.remote().pull(&to.store, "s", PullOptions::default().replace(true), &())
    }

    fn sessions(&self) -> Vec<SessionInfo> {
        self.remote().list(&()).map(Result::unwrap).collect()
    }

    /// A new machine that has pulled the session.
    fn copy(&self) -> Machine {
        let copy = Machine::new();
        self.pull_to(&copy).unwrap();
        copy
    }
}

impl Shorthand for Remote {
    fn remote(&self) -> &Remote {
        self
    }
}

/// A remote in a folder.
pub struct Folder {
    pub remote: Remote,
    pub root: PathBuf,
    _dir: TempDir,
}

impl Shorthand for Folder {
    fn remote(&self) -> &Remote {
        &self.remote
    }
}

impl Folder {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().join("remote");
        let remote = Remote::connect(&format!("file://{}", root.display()), &Settings::default());
        Self { remote: remote.unwrap(), root, _dir: dir }
    }

    /// A remote that has the session of `source`.
    pub fn of(source: &Machine) -> Self {
        let folder = Self::new();
        folder.push_from(source).unwrap();
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join("s").join(name)
    }

    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        files(&self.path(""))
    }

    pub fn newest_manifest(&self) -> PathBuf {
        let manifests = fs::read_dir(self.path("manifests")).unwrap();
        manifests.map(|entry| entry.unwrap().path()).min().unwrap()
    }

    /// Changes the newest manifest, and gives it a hash that fits the change.
    pub fn forge(&self, version: u64, change: impl FnOnce(&mut Value)) {
        let path = self.newest_manifest();
        let mut file: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        change(&mut file["manifest"]);
        file["sha256"] = sha(file["manifest"].to_string().as_bytes()).into();
        file["version"] = version.into();
        fs::write(path, file.to_string()).unwrap();
    }
}

/// Runs `check` with a folder for a remote, and then with another store. It also gets the remote's directory.
/// Under `cargo xtask postgres` it runs with a database too, and that directory is then absent.
pub fn with_each_kind(check: impl Fn(&Remote, &Path)) {
    let (folder, server) = (Folder::new(), Machine::new());
    check(&folder.remote, &folder.root);
    check(&Remote::of_store(server.store.clone()), server.store.base());
    #[cfg(feature = "postgres")]
    if let Ok(url) = std::env::var("JOURNAL_TEST_DB") {
        let schema = &sha(folder.root.as_os_str().as_encoded_bytes())[..16];
        let url = format!("{url}{}schema=test_{schema}", if url.contains('?') { '&' } else { '?' });
        check(&Remote::connect(&url, &Settings::default()).unwrap(), &folder.root.join("absent"));
    }
}

/// Makes the newest manifest one that the first release would have written.
pub fn drop_table(remote: &Folder) {
    remote.forge(1, |manifest| {
        let keys = manifest.as_object_mut().unwrap();
        keys.remove("newest").unwrap();
        keys.retain(|key, _| key != "savepoints" && key != "holds");
    });
}

/// Runs `work` while `files` are not there.
pub fn without<T>(files: &[impl AsRef<Path>], work: impl FnOnce() -> T) -> T {
    let contents: Vec<_> = files.iter().map(|file| fs::read(file).unwrap()).collect();
    files.iter().for_each(|file| fs::remove_file(file).unwrap());
    let result = work();
    files.iter().zip(contents).for_each(|(file, bytes)| fs::write(file, bytes).unwrap());
    result
}

/// A sink that keeps the warnings.
#[derive(Default)]
pub struct Warnings(pub RefCell<Vec<Warning>>);

impl Sink for Warnings {
    fn warning(&self, warning: Warning) {
        self.0.borrow_mut().push(warning);
    }
}

/// A sink that stops the call once its function returns true.
pub struct StopIf<F>(pub F);

impl<F: Fn() -> bool> Sink for StopIf<F> {
    fn should_stop(&self) -> bool {
        self.0()
    }
}
