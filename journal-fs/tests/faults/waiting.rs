//! Waiting for a session that is locked.

use std::time::Duration;

use journal_fs::{Error, Journal, Options};
use rustix::io::Errno;

use crate::{Bench, EVENT, SEGMENT};

/// Closes `holder` once the rigged store has come to `op` on `name` several times.
fn close_after_some_tries(bench: &Bench, op: &'static str, name: &'static str, holder: Journal) {
    for _ in 0..10 {
        bench.rig.before(op, name, || Ok(()));
    }
    bench.rig.before(op, name, move || holder.close().map_err(std::io::Error::other));
}

#[test]
fn an_open_or_a_removal_waits_for_another_process() {
    let bench = Bench::new();
    let hold = || bench.other.open("s", Options::default()).unwrap();
    close_after_some_tries(&bench, "lock", "writer.flock", hold());
    let patient = bench.store.clone().with_wait(Duration::MAX);
    let impatient = patient.open("s", Options::default().wait(Duration::ZERO));
    assert!(matches!(impatient, Err(Error::Locked { .. })));
    drop(bench.store.open("s", Options::default().wait(Duration::MAX)).unwrap());

    close_after_some_tries(&bench, "lock", "writer.flock", hold());
    patient.remove("s").unwrap();
}

#[test]
fn an_open_waits_for_an_exclusive_one_and_gives_up_at_its_limit() {
    let bench = Bench::new();
    let open = |limit| bench.store.open("s", Options::default().exclusive(true).wait(limit));
    let holder = open(Duration::ZERO).unwrap();
    assert_eq!(open(Duration::from_millis(30)).unwrap_err().code(), "journal_locked");
    close_after_some_tries(&bench, "stat", "s", holder);
    assert_eq!(open(Duration::MAX).unwrap().append(EVENT).unwrap(), 1);
}

#[test]
fn an_exclusive_open_whose_writer_has_stopped_keeps_nobody_out() {
    let bench = Bench::new();
    let open = || bench.store.open("s", Options::default().exclusive(true));
    let stopped = open().unwrap();
    bench.rig.fail("sync", SEGMENT, Errno::IO);
    assert!(stopped.append(EVENT).unwrap_err().needs_reopen());
    let _successor = open().unwrap();
    drop(stopped);
    assert_eq!(open().unwrap_err().code(), "journal_locked");
}
