//! Opening, closing and poisoning, and what is deleted beside a writer.

use std::num::NonZero;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use journal_checkpoint::folds::Summary;
use journal_checkpoint::{Projection, Reason, fold_all, gc, restore};
use journal_fs::Durability::{Batched, Synced};
use journal_fs::{Error, Journal, Result};
use shuttle::future::block_on;

use crate::disk::lock;
use crate::stage::{SESSION, Script, Stage, choose, event, explore, together};

fn assert_at_most_poisoned<T>(answer: Result<T>) {
    assert!(matches!(answer, Ok(_) | Err(Error::Poisoned(_))), "{:?}", answer.err());
}

#[test]
fn whoever_hears_of_a_failed_sync_finds_the_lock_free() {
    explore(|stage| {
        let journal = [Stage::open, Stage::open_rotating][choose(2)](stage, Synced);
        let batched = stage.open(Batched);
        stage.direct(Script { good_syncs: Some(choose(3)), ticks: choose(2) == 0, room: None });
        let judge = |answer: Result<()>| {
            assert!(answer.is_ok() || !stage.is_locked(), "a poisoned writer still has the lock");
            assert_at_most_poisoned(answer);
        };
        let submit = |text| journal.submit([event(text)]);
        together(&[
            &|| ["a", "b"].into_iter().for_each(|text| judge(stage.append(&journal, text))),
            &|| judge(stage.hear("c", block_on(submit("c")))),
            &|| judge(stage.hear("d", submit("d").wait_timeout(Duration::MAX).unwrap())),
            &|| judge(batched.append(event("e")).and_then(|_| batched.sync())),
        ]);
    });
}

#[test]
fn an_open_that_races_a_close_joins_or_succeeds_it() {
    explore(|stage| {
        stage.direct(Script { ticks: choose(2) == 0, ..Script::default() });
        together(&[
            &|| stage.append(&stage.open(Synced), "a").unwrap(),
            &|| {
                let journal = stage.open(Batched);
                let appended = journal.append_many([event("b")]);
                journal.close().unwrap();
                stage.hear("b", appended).unwrap();
            },
            &|| {
                let pending = stage.open(Synced).submit([event("c")]);
                stage.hear("c", block_on(pending)).unwrap();
            },
        ]);
        assert_eq!(stage.after_power_cut().durable_offset().unwrap(), 3);
    });
}

#[test]
fn opens_that_race_a_failed_sync_end_up_with_one_new_writer() {
    explore(|stage| {
        let journal = stage.open(Synced);
        stage.direct(Script { good_syncs: Some(0), ticks: choose(2) == 0, room: None });
        let insist = |text| {
            if stage.append(&stage.open(Synced), text).is_err() {
                stage.append(&stage.open(Synced), text).unwrap();
            }
        };
        together(&[
            &|| assert_at_most_poisoned(stage.append(&journal, "a")),
            &|| insist("b"),
            &|| insist("c"),
        ]);
    });
}

#[test]
fn a_check_may_drop_a_handle_while_an_open_meets_the_poison() {
    explore(|stage| {
        let (journal, spare) = (stage.open(Batched), Mutex::new(Some(stage.open(Synced))));
        journal.append(event("a")).unwrap();
        stage.direct(Script { good_syncs: Some(0), ..Script::default() });
        let check = |_: &_| {
            let spare = lock(&spare).take();
            drop(spare);
            Ok::<_, Error>([event("b")])
        };
        together(&[
            &|| assert!(journal.sync().is_err()),
            &|| assert_at_most_poisoned(journal.append_checked(check)),
            &|| assert!(stage.open(Synced).last_offset().get() >= 1),
        ]);
    });
}

/// A task whose executor has shut down: waking it drops it, and the handle that it owns.
struct Orphan(Mutex<Option<Journal>>);

impl Wake for Orphan {
    fn wake(self: Arc<Self>) {
        let journal = lock(&self.0).take();
        drop(journal);
    }
}

#[test]
fn a_waker_may_close_the_journal() {
    explore(|stage| {
        let journal = stage.open(Synced);
        stage.direct(Script { good_syncs: Some(choose(2)), ..Script::default() });
        let mut pending = journal.submit([event("a")]);
        let waker = Waker::from(Arc::new(Orphan(Mutex::new(Some(journal)))));
        let _ = Pin::new(&mut pending).poll(&mut Context::from_waker(&waker));
        drop(waker);
        stage.settle();
        assert_at_most_poisoned(stage.hear("a", pending.wait()));
    });
}

#[test]
fn gc_beside_a_checkpoint_keeps_the_snapshot_that_it_needs() {
    explore(|stage| {
        let journal = stage.open(Batched);
        let checkpoint = |text| {
            journal.append(event(text)).unwrap();
            Projection::resume(&journal, Summary).unwrap().checkpoint(Reason::Manual).unwrap();
        };
        let assert_restores = || {
            let survivor = stage.after_power_cut();
            let whole = fold_all(&survivor, &Summary).unwrap().state;
            assert_eq!(restore(&survivor, &Summary).unwrap().state, whole);
        };
        checkpoint("a");
        let collect = || {
            gc(&journal, NonZero::new(choose(2))).unwrap();
            assert_restores();
        };
        together(&[&|| checkpoint("b"), &collect, &collect]);
        journal.close().unwrap();
        assert_restores();
        let live = stage.store.reader(SESSION).unwrap();
        assert_eq!(restore(&live, &Summary).unwrap().last_offset, 4);
    });
}

#[test]
fn a_sweep_of_the_base_spares_the_drafts_that_are_in_use() {
    explore(|stage| {
        drop(stage.open(Synced));
        let publish = |name| {
            let draft = stage.store.draft(name, stage.options.clone()).unwrap();
            draft.append(event(name)).unwrap();
            draft.publish().unwrap();
            assert_eq!(stage.store.reader(name).unwrap().high_watermark().unwrap(), 1);
        };
        let sweep = || (0..4).for_each(|_| drop(stage.store.sweep(false).unwrap()));
        together(&[&|| ["one", "two", "three"].into_iter().for_each(publish), &sweep]);
    });
}
