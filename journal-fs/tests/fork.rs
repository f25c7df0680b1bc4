//! What a child made by `fork()` can and can't do with its parent's sessions.
//!
//! This is a test program of its own, with one test, so that no other test's thread is forked.
#![cfg(test)]

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use fork::Fork;
use journal_fs::disk::OsDisk;
use journal_fs::{Draft, Error, Journal, Options, Pending, Store};

const EVENT: &str = "{}";
/// Only a child that has hung waits this long.
const HANG: Duration = Duration::from_secs(60);

fn in_the_child(store: &Store, journal: Journal, pending: Pending, draft: Draft) {
    let refusals = [
        journal.append(EVENT).map(drop),
        journal.submit([EVENT]).wait().map(drop),
        journal.sync(),
        pending.wait().map(drop),
        journal.clone().close(),
    ];
    assert!(refusals.iter().all(|it| matches!(it, Err(Error::Inherited(_)))), "{refusals:?}");
    assert_eq!(journal.read_all(..).unwrap().len(), 1);
    drop((journal, draft));

    let parent = std::os::unix::process::parent_id();
    let second_writer = store.open("s", Options::default());
    assert!(matches!(second_writer, Err(Error::Locked { pid, .. }) if pid == Some(parent)));
    // Nobody but the child's own pool can finish this append.
    let own = store.open("child", Options::default()).unwrap();
    assert_eq!(own.submit([EVENT]).wait_timeout(HANG).unwrap().unwrap().last(), 1);
    assert_eq!(own.writer_pid().unwrap(), Some(std::process::id()));
    own.close().unwrap();
}

#[test]
fn a_child_releases_nothing_of_its_parent_s_and_opens_sessions_of_its_own() {
    let base = tempfile::tempdir().unwrap();
    let (store, stranger) = (Store::new(&base), Store::on_disk(&base, Arc::new(OsDisk)));
    let [journal, untouched] = ["s", "idle"].map(|id| store.open(id, Options::default()).unwrap());
    let (pending, draft) =
        (journal.submit([EVENT]), store.draft("new", Options::default()).unwrap());
    journal.sync().unwrap();
    let (to_child, mut to_parent) = UnixStream::pair().unwrap();

    let Fork::Parent(child) = fork::fork().unwrap() else {
        drop(to_child);
        let passed =
            catch_unwind(AssertUnwindSafe(|| in_the_child(&store, journal, pending, draft)));
        let failure = passed.err().map(|panic| panic.downcast::<String>().unwrap_or_default());
        writeln!(to_parent, "{failure:?}").unwrap();
        // It stays, with its copy of `untouched`, until the parent hangs up.
        let _ = BufReader::new(to_parent).read_line(&mut String::new());
        std::process::exit(0);
    };
    drop(to_parent);
    to_child.set_read_timeout(Some(HANG * 2)).unwrap();
    assert_eq!(BufReader::new(&to_child).lines().next().unwrap().unwrap(), "None");

    assert_eq!(stranger.open("s", Options::default()).unwrap_err().code(), "journal_locked");
    assert_eq!(journal.writer_pid().unwrap(), Some(std::process::id()));
    assert_eq!(journal.append(EVENT).unwrap(), 2);
    draft.publish().unwrap();
    untouched.close().unwrap();
    stranger.open("idle", Options::default()).unwrap();
    drop(to_child);
    assert_eq!(fork::waitpid(child).unwrap(), 0);
}
