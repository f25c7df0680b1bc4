//! What the journal does when the disk fails, or when something happens at just the wrong moment.
#![cfg(test)]

mod callers;
mod drafts;
mod removal;
mod replacing;
mod retries;
mod rig;
mod waiting;

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;

use journal_fs::disk::OsDisk;
use journal_fs::{
    Access, Durability, Error, Journal, Options, State, Store, UntrustedReason, View,
};
use rustix::io::Errno;
use tempfile::TempDir;

use rig::Rig;

const EVENT: &str = r#"{"note":"one of many"}"#;
const SEGMENT: &str = "000001.jsonl";

/// One base, as two processes see it. Only the first has a rigged disk.
struct Bench {
    rig: Rig,
    store: Store,
    other: Store,
    base: TempDir,
}

impl Bench {
    fn new() -> Self {
        let (rig, base) = (Rig::default(), tempfile::tempdir().unwrap());
        let store = Store::on_disk(&base, Arc::new(rig.clone()));
        Self { rig, store, other: Store::on_disk(&base, Arc::new(OsDisk)), base }
    }

    fn open(&self) -> Journal {
        self.store.open("s", Options::default()).unwrap()
    }

    fn segment(&self) -> PathBuf {
        self.base.path().join("s/journal").join(SEGMENT)
    }
}

#[test]
fn a_failed_sync_poisons_lets_go_of_the_lock_and_never_advances_head() {
    let bench = Bench::new();
    let journal = bench.open();
    journal.append(EVENT).unwrap();
    bench.rig.fail("sync", SEGMENT, Errno::IO);
    assert!(matches!(journal.append(EVENT), Err(Error::Poisoned(_))));
    // The disk works again, but that proves nothing about the pages that it dropped.
    assert!(matches!(journal.append(EVENT), Err(Error::Poisoned(_))));
    assert!(matches!(journal.sync(), Err(Error::Poisoned(_))));
    bench.rig.run_jobs();
    assert_eq!(journal.durable_offset().unwrap(), 0);

    let successor = bench.other.open("s", Options::default()).unwrap();
    assert_eq!(successor.append(EVENT).unwrap(), 3);
    assert!(journal.close().is_err());
    assert_eq!(successor.writer_pid().unwrap(), Some(std::process::id()));
}

#[test]
fn a_failed_sync_reaches_every_waiter() {
    let bench = Bench::new();
    let journal = bench.open();
    let ((entered, in_sync), (release, released)) = (mpsc::channel(), mpsc::channel());
    bench.rig.before("sync", SEGMENT, move || {
        entered.send(()).unwrap();
        released.recv().unwrap();
        Err(Errno::IO.into())
    });
    thread::scope(|scope| {
        let mut waiters = vec![scope.spawn(|| journal.append_many([EVENT]))];
        in_sync.recv().unwrap();
        for _ in 0..8 {
            let pending = journal.submit([EVENT]);
            waiters.push(scope.spawn(|| pending.wait()));
        }
        release.send(()).unwrap();
        for waiter in waiters {
            assert!(matches!(waiter.join().unwrap(), Err(Error::Poisoned(_))));
        }
    });
}

#[test]
fn a_poisoned_writer_is_not_joined() {
    let bench = Bench::new();
    let poisoned = bench.open();
    bench.rig.fail("sync", SEGMENT, Errno::IO);
    poisoned.append(EVENT).unwrap_err();
    let fresh = bench.open();
    drop(poisoned);
    assert_eq!(fresh.append(EVENT).unwrap(), 2);
}

#[test]
fn a_short_write_is_rolled_back_and_appends_go_on_once_there_is_room() {
    for durability in [Durability::Synced, Durability::Batched] {
        let bench = Bench::new();
        let journal = bench.store.open("s", Options::default().durability(durability)).unwrap();
        journal.append(EVENT).unwrap();
        let before = fs::read(bench.segment()).unwrap();

        bench.rig.with(|state| state.room = Some(before.len() * 2));
        assert!(matches!(journal.append_many([EVENT; 3]), Err(Error::Io { .. })));
        assert_eq!(fs::read(bench.segment()).unwrap(), before);

        // A reader may have returned the whole record, so that one stays.
        bench.rig.with(|state| state.room = Some(before.len() * 3 / 2));
        let event = journal_fs::Event::from_json(EVENT).unwrap();
        assert_eq!(journal.append_each(vec![event; 3]).unwrap_err().appended.len(), 1);

        bench.rig.with(|state| state.room = None);
        assert_eq!(journal.append(EVENT).unwrap(), 3);
        assert_eq!(journal.status().unwrap().view.state(), State::Ok);
    }
}

#[test]
fn a_file_system_without_locks_is_refused_unless_the_lock_is_waived() {
    let bench = Bench::new();
    bench.rig.fail("lock", "writer.flock", Errno::NOLCK);
    assert_eq!(bench.store.open("s", Options::default()).unwrap_err().code(), "lock_unavailable");
    assert!(!bench.store.reader("s").unwrap().exists().unwrap());

    bench.rig.fail("lock", "writer.flock", Errno::NOLCK);
    let journal = bench.store.open("s", Options::default().waive_lock(true)).unwrap();
    assert_eq!(journal.append(EVENT).unwrap(), 1);
}

#[test]
fn the_waiver_does_not_override_a_lock_that_is_held() {
    let bench = Bench::new();
    let _holder = bench.open();
    let refused = bench.other.open("s", Options::default().waive_lock(true));
    assert_eq!(refused.unwrap_err().code(), "journal_locked");
}

#[test]
fn a_private_journal_creates_nothing_in_a_directory_that_it_cannot_trust() {
    let refusal = |bench: &Bench| {
        let owner_only = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        fs::set_permissions(&bench.base, owner_only).unwrap();
        let refused = bench.store.open("s", Options::default().access(Access::Private));
        let Err(Error::UntrustedDir { path, reason }) = refused else { panic!("{refused:?}") };
        assert_eq!(fs::read_dir(&bench.base).unwrap().count(), 0);
        (path.strip_prefix(&bench.base).unwrap().to_owned(), reason)
    };
    let bench = Bench::new();
    bench.rig.with(|state| state.foreign = Some(bench.base.path().to_owned()));
    assert_eq!(refusal(&bench), (PathBuf::new(), UntrustedReason::ForeignOwner));

    let bench = Bench::new();
    bench.rig.fail("stat", "s", Errno::ACCESS);
    let denied = UntrustedReason::Unexaminable(std::io::ErrorKind::PermissionDenied);
    assert_eq!(refusal(&bench), (Path::new("s").to_owned(), denied));
}

fn panic_in_check(journal: &Journal) {
    let check = |_: &View| -> Result<[&str; 0], Error> { panic!("the check gives up") };
    assert!(catch_unwind(AssertUnwindSafe(|| journal.append_checked(check))).is_err());
}

#[test]
fn checks_that_panic_hold_up_no_other_thread() {
    let bench = Bench::new();
    let journal = bench.open();
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for _ in 0..10 {
                    let pending = journal.submit([EVENT]);
                    panic_in_check(&journal);
                    pending.wait().unwrap();
                }
            });
        }
    });
    assert_eq!(journal.read_all(..).unwrap().len(), 30);
}

#[test]
fn opening_syncs_a_segment_that_a_dead_writer_may_have_cut() {
    for records in [0, 1] {
        let bench = Bench::new();
        bench.open().append_many(vec![EVENT; records]).unwrap();
        bench.rig.with(|state| state.log.clear());
        let _journal = bench.open();
        assert!(bench.rig.with(|state| state.log.contains(&("sync", bench.segment()))));
    }
}

#[test]
fn a_session_that_is_published_under_a_reader_is_not_seen_empty() {
    let bench = Bench::new();
    let draft = bench.other.draft("s", Options::default()).unwrap();
    draft.append(EVENT).unwrap();
    bench.rig.before("stat", "meta.json", move || draft.publish().map_err(std::io::Error::other));
    assert_eq!(bench.store.reader("s").unwrap().read_all(..).unwrap().len(), 1);
}

#[test]
fn a_check_that_panics_does_not_keep_a_poisoned_writer_from_letting_go() {
    let bench = Bench::new();
    let journal = bench.open();
    journal.append(EVENT).unwrap();
    let whole = fs::read(bench.segment()).unwrap();
    let check = |_: &View| -> Result<[&str; 0], Error> {
        fs::write(bench.segment(), "").unwrap();
        panic!("{}", journal.view().unwrap_err())
    };
    assert!(catch_unwind(AssertUnwindSafe(|| journal.append_checked(check))).is_err());
    fs::write(bench.segment(), whole).unwrap();
    assert_eq!(bench.other.open("s", Options::default()).unwrap().last_offset(), 1);
}

#[test]
fn only_a_copy_that_is_stored_decides_where_the_journal_starts() {
    for (room, first) in [(Some(0), 1), (None, 5)] {
        let bench = Bench::new();
        let journal = bench.open();
        bench.rig.with(|state| state.room = room);
        let copied = journal.copy_lines([Ok::<_, Error>(r#"{"id":5,"schema_version":"1.2.0"}"#)]);
        assert_eq!(copied.is_ok(), room.is_none());
        bench.rig.with(|state| state.room = None);
        journal.append(EVENT).unwrap();
        assert_eq!(journal.latest().unwrap().first_offset(), first);
    }
}

#[test]
fn a_sweep_that_locks_a_finished_draft_spares_the_next_one() {
    let bench = Bench::new();
    let (finished, other) =
        (bench.other.draft("a", Options::default()).unwrap(), bench.other.clone());
    let (started, next) = mpsc::channel();
    bench.rig.before("lock", "writer.flock", move || {
        finished.publish().unwrap();
        started.send(other.draft("b", Options::default()).unwrap()).unwrap();
        Ok(())
    });
    assert_eq!(bench.store.sweep(false).unwrap(), []);
    let draft = next.recv().unwrap();
    draft.append(EVENT).unwrap();
    draft.publish().unwrap();
}

#[test]
fn a_dry_sweep_creates_nothing() {
    let bench = Bench::new();
    let leftover = bench.base.path().join(".aside~0");
    fs::create_dir(&leftover).unwrap();
    assert_eq!(bench.store.sweep(true).unwrap()[0].path, leftover);
    assert_eq!(fs::read_dir(leftover).unwrap().count(), 0);
}

#[test]
fn a_follower_goes_on_from_the_first_record_that_it_has_not_returned() {
    let bench = Bench::new();
    let journal = bench.other.open("s", Options::default().segment_cap(1)).unwrap();
    for _ in 0..3 {
        journal.append(EVENT).unwrap();
    }
    let mut follower = bench.store.reader("s").unwrap().follow(1.into()).unwrap();
    let mut next = || follower.poll().map(|record| record.map(|it| it.offset().get()));
    assert_eq!(next().unwrap(), Some(1));
    bench.rig.fail("read", "000002.jsonl", Errno::IO);
    let error = next().unwrap_err();
    let cause =
        std::error::Error::source(&error).and_then(|it| it.downcast_ref::<std::io::Error>());
    assert_eq!(cause.and_then(Errno::from_io_error), Some(Errno::IO));
    assert!(error.is_retryable() && !error.needs_reopen());
    assert_eq!([next(), next(), next()].map(Result::unwrap), [Some(2), Some(3), None]);
}

/// A session whose writer died with its second record above `HEAD`.
fn abandoned() -> Bench {
    let bench = Bench::new();
    bench.open().append(EVENT).unwrap();
    let head = fs::read(bench.base.path().join("s/HEAD")).unwrap();
    bench.open().append(EVENT).unwrap();
    fs::write(bench.base.path().join("s/HEAD"), head).unwrap();
    bench
}

#[test]
fn what_is_durable_reaches_head_beside_a_writer_and_the_end_once_synced_without_one() {
    let bench = abandoned();
    let reader = bench.store.reader("s").unwrap();
    let durable_end = || reader.durable_end(&reader.view().unwrap(), 0.into());
    bench.rig.fail("sync", SEGMENT, Errno::IO);
    assert_eq!(durable_end().unwrap_err().code(), "io");
    assert_eq!(durable_end().unwrap(), 2);
    bench.rig.fail("open", "writer.flock", Errno::ROFS);
    assert_eq!(durable_end().unwrap(), 2);
    let _writer = bench.open();
    assert_eq!(durable_end().unwrap(), 1);
}

#[test]
fn a_writer_that_starts_while_a_dead_one_s_records_are_synced_waits_its_turn() {
    let bench = abandoned();
    let (starter, (opened, result)) = (Rig::default(), mpsc::channel());
    let store = Store::on_disk(&bench.base, Arc::new(starter.clone()));
    bench.rig.before("sync", SEGMENT, move || {
        let (refused, refusals) = mpsc::channel();
        // More often than a writer tries before it gives up on a holder that it can't name.
        for _ in 0..25 {
            let refused = refused.clone();
            starter.before("lock", "writer.flock", move || {
                refused.send(()).map_err(std::io::Error::other)
            });
        }
        thread::spawn(move || {
            drop(opened.send(store.open("s", Options::default()).map(drop)));
            (0..25).for_each(|_| refused.send(()).unwrap_or_default());
        });
        refusals.iter().nth(24);
        Ok(())
    });
    let reader = bench.store.reader("s").unwrap();
    assert_eq!(reader.durable_end(&reader.view().unwrap(), 0.into()).unwrap(), 2);
    result.recv().unwrap().unwrap();
}

#[test]
fn the_work_of_a_copy_grows_in_step_with_its_segments() {
    let operations = |segments: usize| {
        let bench = Bench::new();
        let source = bench.other.open("source", Options::default().segment_cap(1)).unwrap();
        source.append_each(vec![journal_fs::Event::from_json(EVENT).unwrap(); segments]).unwrap();
        source.close().unwrap();
        let records = bench.store.reader("source").unwrap().records(..).unwrap();
        let draft = bench.store.draft("s", Options::default().segment_cap(1)).unwrap();
        draft.copy_lines(records.map(|record| Ok::<_, Error>(record?.into_line()))).unwrap();
        draft.publish().unwrap();
        bench
            .rig
            .with(|state| (state.log.len(), state.log.iter().filter(|it| it.0 == "list").count()))
    };
    let ((few, few_listings), (many, many_listings)) = (operations(20), operations(200));
    assert!(many <= few * 10 && many_listings == few_listings, "{few} and {many} operations");
}
