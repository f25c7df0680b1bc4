//! Group commit: every append ends, and none before its sync.

use std::time::Duration;

use journal_fs::Durability::{Batched, Synced};
use journal_fs::{AppendOptions, Appended, Error, Journal, View};
use shuttle::future::block_on;

use crate::stage::{Script, Stage, choose, event, explore, label, together};

fn append_twice(stage: &Stage, journal: &Journal, name: &str) {
    for turn in 0..2 {
        stage.append(journal, &format!("{name}{turn}")).unwrap();
    }
}

#[test]
fn concurrent_appends_are_each_durable_on_return() {
    explore(|stage| {
        let journal = stage.open(Synced);
        let part = |name| append_twice(stage, &journal, name);
        together(&[&|| part("a"), &|| part("b"), &|| part("c")]);
        assert_eq!(journal.last_offset(), 6);
    });
}

#[test]
fn a_submit_is_answered_however_it_is_awaited() {
    explore(|stage| {
        let journal = stage.open(Synced);
        let submit = |text| journal.submit([event(text)]);
        together(&[
            &|| stage.hear("waited", submit("waited").wait()).unwrap(),
            &|| stage.hear("awaited", block_on(submit("awaited"))).unwrap(),
            // Shuttle's timeouts never expire, so this one needs its wake-up.
            &|| stage.hear("timed", submit("timed").wait_timeout(Duration::MAX).unwrap()).unwrap(),
            &|| stage.append(&journal, "appended").unwrap(),
        ]);
    });
}

#[test]
fn a_long_batch_is_whole_or_absent() {
    explore(|stage| {
        let journal = stage.open(Synced);
        let refused = choose(2) == 0;
        // The writer refuses this rewind only when the rest of the batch is in the file.
        let bad_rewind = r#"{"family":"meta","type":"rewind","payload":{"to":999}}"#;
        let last = if refused { bad_rewind.to_owned() } else { event("last") };
        let long = || journal.append_many(std::iter::repeat_n("{}", 255).chain([&*last]));
        together(&[&|| assert_eq!(stage.hear("last", long()).is_err(), refused), &|| {
            stage.append(&journal, "other").unwrap()
        }]);
        assert_eq!(journal.last_offset(), if refused { 1 } else { 257 });
    });
}

#[test]
fn submits_land_in_order_though_nobody_waits() {
    explore(|stage| {
        let journal = stage.open(Synced);
        together(&[
            &|| ["1", "2", "3"].into_iter().for_each(|text| drop(journal.submit([event(text)]))),
            &|| stage.append(&journal, "other").unwrap(),
        ]);
        stage.settle();
        let records = stage.after_power_cut().read_all(..).unwrap();
        let submitted: Vec<_> = records.iter().map(label).filter(|text| text != "other").collect();
        assert_eq!(submitted, ["1", "2", "3"]);
    });
}

#[test]
fn a_batched_handle_takes_nothing_from_a_synced_one() {
    explore(|stage| {
        let (synced, batched) = (stage.open(Synced), stage.open(Batched));
        together(&[
            &|| append_twice(stage, &synced, "a"),
            &|| stage.hear("b", block_on(synced.submit([event("b")]))).unwrap(),
            &|| {
                assert!(
                    block_on(batched.submit([event("c")])).unwrap().last() <= batched.last_offset()
                )
            },
            &|| {
                let appended = batched.append_many([event("d")]);
                batched.sync().unwrap();
                stage.hear("d", appended).unwrap();
            },
        ]);
    });
}

#[test]
fn rotation_acknowledges_nothing_early() {
    explore(|stage| {
        stage.direct(Script { ticks: choose(2) == 0, ..Script::default() });
        let journal = stage.open_rotating(Synced);
        together(&[
            &|| append_twice(stage, &journal, "a"),
            &|| stage.hear("b1", journal.append_many([event("b0"), event("b1")])).unwrap(),
            &|| stage.hear("c", block_on(journal.submit([event("c")]))).unwrap(),
        ]);
    });
}

#[test]
fn ticks_alone_make_batched_appends_durable_and_advance_head() {
    explore(|stage| {
        stage.direct(Script { ticks: true, ..Script::default() });
        let journal = stage.open(Batched);
        let part = || (0..2).for_each(|_| assert!(journal.append(event("a")).is_ok()));
        together(&[&part, &part]);
        stage.settle();
        let survivor = stage.after_power_cut();
        assert_eq!(survivor.durable_offset().unwrap(), 4);
        assert_eq!(survivor.high_watermark().unwrap(), 4);
    });
}

#[test]
fn a_full_disk_fails_only_the_appends_that_did_not_fit() {
    explore(|stage| {
        let journal = stage.open(Synced);
        stage.direct(Script { room: Some(choose(250)), ..Script::default() });
        let judge = |text, answer| {
            if let Err(error) = stage.hear(text, answer) {
                assert!(matches!(error, Error::Io { .. }), "{error}");
                assert!(journal.read_all(..).unwrap().iter().all(|record| label(record) != text));
            }
        };
        together(&[
            &|| judge("a", journal.append_many([event("a")])),
            &|| judge("b", journal.append_many([event("b"), event("b")])),
            &|| judge("c", block_on(journal.submit([event("c")]))),
        ]);
        stage.append(&journal, "after").unwrap();
    });
}

#[test]
fn a_check_is_exclusive_and_cannot_write_from_inside() {
    explore(|stage| {
        let journal = stage.open(Synced);
        let check = |text| {
            let mut seen = None;
            let appended = journal.append_checked(|view: &View| {
                let inside = [
                    journal.append(event("inside")).map(drop),
                    journal.submit([event("inside")]).wait().map(drop),
                    journal.append_checked(|_| Ok::<_, Error>([event("inside")])).map(drop),
                    journal.sync(),
                ];
                assert!(inside.iter().all(|answer| matches!(answer, Err(Error::Reentrant))));
                seen = Some(view.last_offset().next());
                Ok::<_, Error>([event(text)])
            });
            assert_eq!(appended.as_ref().ok().map(|it| it.first()), seen);
            stage.hear(text, appended).unwrap();
        };
        together(&[
            &|| check("a"),
            &|| check("b"),
            &|| stage.append(&journal, "c").unwrap(),
            &|| stage.hear("d", block_on(journal.submit([event("d")]))).unwrap(),
        ]);
        assert_eq!(journal.last_offset(), 4);
    });
}

#[test]
fn racing_appends_with_one_key_are_stored_once_and_answered_once_durable() {
    explore(|stage| {
        let (journal, batched) =
            ([Stage::open, Stage::open_rotating][choose(2)](stage, Synced), stage.open(Batched));
        let (events, key) = (|| [event("a"), event("b")], || AppendOptions::default().key("k"));
        let answers = std::sync::Mutex::new(Vec::new());
        let hear = |answer: Appended, is_synced: bool| {
            if is_synced || answer.is_repeated() {
                let stored = stage.after_power_cut().view().unwrap().get(answer.last()).unwrap();
                assert_eq!(stored.as_ref().map(label).as_deref(), Some("b"), "not yet durable");
            }
            answers.lock().unwrap().push(answer);
        };
        together(&[
            &|| hear(journal.append_with(events(), key()).unwrap(), true),
            &|| hear(block_on(batched.submit_with(events(), key())).unwrap(), false),
            &|| hear(batched.append_with(events(), key()).unwrap(), false),
            &|| assert!(batched.append(event("other")).is_ok()),
        ]);
        let answers = answers.into_inner().unwrap();
        assert!(answers.iter().all(|answer| answer.offsets().eq(answers[0].offsets())));
        assert_eq!(answers.iter().filter(|answer| !answer.is_repeated()).count(), 1);
        assert_eq!(journal.last_offset(), 3);
    });
}
