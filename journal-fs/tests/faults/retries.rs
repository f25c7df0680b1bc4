//! Appends with a key, when they are queued together or the disk fails.

use journal_fs::{AppendOptions, Durability, Error, Offset, Options};
use rustix::io::Errno;

use crate::{Bench, EVENT, SEGMENT};

fn key(key: &str) -> AppendOptions {
    AppendOptions::default().key(key)
}

fn syncs(bench: &Bench) -> usize {
    let is_sync = |(op, path): &&(_, std::path::PathBuf)| *op == "sync" && path.ends_with(SEGMENT);
    bench.rig.with(|state| state.log.iter().filter(is_sync).count())
}

#[test]
fn queued_tries_see_each_other_and_share_one_sync() {
    let bench = Bench::new();
    let journal = bench.open();
    let tries = [
        journal.submit_with([EVENT], key("a")),
        journal.submit_with([EVENT], key("b").expect(Offset::FIRST)),
        journal.submit_with([EVENT], key("b").expect(Offset::FIRST)),
        journal.submit_with(["{}"], key("a")),
        journal.submit([EVENT]),
    ];
    let before = syncs(&bench);
    let answers = tries.map(|it| it.wait().map(|it| (it.last().get(), it.is_repeated())));
    assert_eq!(
        answers.map(|answer| answer.map_err(|error| error.code())),
        [Ok((1, false)), Ok((2, false)), Ok((2, true)), Err("conflict"), Ok((3, false))]
    );
    assert_eq!(syncs(&bench) - before, 1);
}

#[test]
fn a_retry_is_answered_only_once_the_first_try_is_durable() {
    let bench = Bench::new();
    let batched = Options::default().durability(Durability::Batched);
    let journal = bench.store.open("s", batched.clone()).unwrap();
    journal.append_with([EVENT], key("k")).unwrap();
    bench.rig.fail("sync", SEGMENT, Errno::IO);
    assert!(matches!(journal.append_with([EVENT], key("k")), Err(Error::Poisoned(_))));

    let journal = bench.store.open("s", batched).unwrap();
    assert!(journal.append_with([EVENT], key("k")).unwrap().is_repeated());
}

#[test]
fn a_try_that_did_not_fit_on_the_disk_uses_no_key() {
    let bench = Bench::new();
    let journal = bench.open();
    bench.rig.with(|state| state.room = Some(100));
    assert!(journal.append_with([EVENT; 3], key("k")).unwrap_err().is_retryable());
    bench.rig.with(|state| state.room = None);
    journal.append(EVENT).unwrap();
    let retry = journal.append_with([EVENT; 3], key("k")).unwrap();
    assert_eq!((retry.last().get(), retry.is_repeated()), (4, false));
}

#[test]
fn keys_that_cannot_be_read_fail_only_the_append_that_needs_them() {
    let bench = Bench::new();
    bench.open().append_with([EVENT], key("k")).unwrap();
    let journal = bench.open();
    let (keyed, plain) = (journal.submit_with([EVENT], key("k")), journal.submit([EVENT]));
    bench.rig.fail("read", SEGMENT, Errno::IO);
    assert!(keyed.wait().unwrap_err().is_retryable());
    assert_eq!(plain.wait().unwrap().last(), 2);
    assert!(journal.append_with([EVENT], key("k")).unwrap().is_repeated());
}
