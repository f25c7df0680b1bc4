//! `push`, `pull` and `ls URL`: their flags, output, exit codes and signals. What they transfer is
//! tested in `journal-remote`.

mod access;
mod backup;
mod follow;
mod output;
mod process;
mod secrets;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::sandbox::{Run, Sandbox, event};

/// A folder to which sandboxes push their session `s`.
struct Remote(Sandbox);

impl Remote {
    fn new() -> Self {
        Self(Sandbox::new())
    }

    /// A remote that has the session of `source`.
    fn of(source: &Sandbox) -> Self {
        let remote = Self::new();
        remote.push(source).ok();
        remote
    }

    fn url(&self) -> String {
        format!("file://{}", self.0.path("remote").display())
    }

    fn push(&self, from: &Sandbox) -> Run {
        from.run(&format!("push s {}", self.url()))
    }

    fn pull(&self, to: &Sandbox) -> Run {
        to.run(&format!("pull s {}", self.url()))
    }

    fn list(&self) -> Run {
        self.0.run(&format!("ls {}", self.url()))
    }

    /// A new sandbox that has pulled the session.
    fn copy(&self) -> Sandbox {
        let copy = Sandbox::new();
        self.pull(&copy).ok();
        copy
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path("remote/s").join(name)
    }

    fn newest_manifest(&self) -> PathBuf {
        let manifests = fs::read_dir(self.path("manifests")).unwrap();
        manifests.map(|entry| entry.unwrap().path()).min().unwrap()
    }
}

/// A whole turn, in two records.
fn turn(prompt: &str) -> String {
    event("t", "turn_started", json!({"prompt": prompt})) + &event("t", "turn_completed", json!({}))
}

/// Appends a turn and a checkpoint with a snapshot: three records.
fn work(sandbox: &Sandbox, prompt: &str) -> Value {
    sandbox.feed("append s", turn(prompt)).ok();
    sandbox.run("checkpoint s").json()
}

fn session(sandbox: &Sandbox) -> BTreeMap<PathBuf, Vec<u8>> {
    sandbox.files("sessions/s")
}

#[track_caller]
fn assert_identical(left: &Sandbox, right: &Sandbox) {
    let (left, right) = (session(left), session(right));
    assert_eq!(left.keys().collect::<Vec<_>>(), right.keys().collect::<Vec<_>>());
    for (name, bytes) in left {
        assert!(bytes == right[&name], "{} differs", name.display());
    }
}

fn records(sandbox: &Sandbox) -> String {
    sandbox.run("read s").ok().stdout
}
