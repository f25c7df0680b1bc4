//! Appending.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake};
use std::thread;
use std::time::Duration;

use journal_core::{AgentEvent, Event, Offset};
use journal_fs::{Durability, Error, Options, View};

use crate::fixture::{Fixture, both, note, offsets};
use crate::fs;

#[test]
fn sixteen_threads_get_dense_offsets_and_whole_batches() {
    for fixture in both() {
        let journal = fixture.store.open("s", fixture.options().segment_cap(8 << 10)).unwrap();
        let append = |thread: u64| {
            let batch = |round: u64| {
                let events =
                    (0..=round % 4).map(|index| format!("{{\"tag\":[{thread},{round},{index}]}}"));
                let appended = if round.is_multiple_of(3) {
                    journal.submit(events).wait()
                } else {
                    journal.append_many(events)
                };
                (0..)
                    .zip(appended.unwrap().offsets())
                    .map(move |(index, offset)| (offset, format!("[{thread},{round},{index}]")))
            };
            (0..40).flat_map(batch).collect::<Vec<_>>()
        };
        let mut promised: Vec<_> = thread::scope(|scope| {
            let threads: Vec<_> =
                (0..16).map(|thread| scope.spawn(move || append(thread))).collect();
            threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
        });
        promised.sort();
        let stored = journal.read_all(..).unwrap();
        let stored: Vec<_> = stored
            .iter()
            .map(|it| (it.offset(), it.json().get("tag").unwrap().to_string()))
            .collect();
        assert_eq!(stored, promised);
        assert_eq!((stored.len(), journal.high_watermark().unwrap().get()), (1600, 1600));
        for segment in fixture.files("journal").into_values().filter(|bytes| !bytes.is_empty()) {
            let first = String::from_utf8(segment).unwrap();
            assert!(first.lines().next().unwrap().contains(",0]"), "a batch spans segments");
        }
    }
}

#[test]
fn a_batch_with_a_refused_event_appends_nothing() {
    let long = format!("{{\"a\":\"{}\"}}", "x".repeat(1 << 20));
    let too_long_once_stamped = format!("{{\"a\":\"{}\"}}", "x".repeat((64 << 20) - 10));
    for fixture in both() {
        let journal = fixture.open();
        let precise = fixture.chained.then_some(r#"{"pi":3.14159265358979323846}"#);
        for bad in [r#"{"id":1}"#, &too_long_once_stamped].into_iter().chain(precise) {
            // After a long event, part of the batch is in the file by the time of the refusal.
            for first in ["{}", &long] {
                let error = journal.append_many([first, bad, "{}"]).unwrap_err();
                assert!(matches!(error, Error::Refused { index: 1, .. }), "{error}");
                assert_eq!(fs::read(fixture.segment(1)).unwrap(), b"");
            }
        }
        assert_eq!(
            journal.append_many(["{}", "{}"]).unwrap().offsets().collect::<Vec<_>>(),
            [1, 2]
        );
        let sizes: Vec<_> =
            journal.read_all(..).unwrap().iter().map(|record| record.batch_size()).collect();
        assert_eq!(sizes, [Some(2), None]);
        assert!(journal.append_many(Vec::<Event>::new()).unwrap().is_empty());
    }
}

#[test]
fn a_long_batch_is_all_or_nothing_too() {
    for fixture in both() {
        let journal = fixture.open();
        let text = format!("{{\"a\":\"{}\"}}", "x".repeat(1000));
        // Only the seal refuses this float, when the start of the batch may be in the file already.
        let refused = if fixture.chained { r#"{"pi":3.14159265358979323846}"# } else { "[]" };
        for bad in [0, 31, 32, 999] {
            let error = journal
                .append_many((0..1000).map(|index| if index == bad { refused } else { &text }))
                .unwrap_err();
            assert!(matches!(error, Error::Refused { index, .. } if index == bad), "{error}");
            assert_eq!(fs::read(fixture.segment(1)).unwrap(), b"");
        }
        assert_eq!(journal.append_many((1..=1000).map(note)).unwrap().len(), 1000);
        let records = fixture.reader().read_all(..).unwrap();
        assert!(
            records
                .iter()
                .all(|it| it.json().get("n").unwrap().as_u64() == Some(it.offset().get()))
        );
        assert_eq!((records.len(), records[0].batch_size()), (1000, Some(1000)));
    }
}

#[test]
fn independent_events_stay_up_to_the_refused_one() {
    let journal = Fixture::new(true);
    let precise = Event::from_json(r#"{"pi":3.14159265358979323846}"#).unwrap();
    let partial = journal.open().append_each(vec![note(1), note(2), precise, note(4)]).unwrap_err();
    assert!(
        partial.appended.len() == 2 && partial.error.to_string().contains("`pi`"),
        "{partial:?}"
    );
    assert_eq!(offsets(journal.reader().records(..).unwrap()), [1, 2]);
}

#[test]
fn a_segment_is_sealed_after_the_write_that_fills_it_and_the_cap_is_remembered() {
    for fixture in both() {
        fixture.fill(1, 1);
        fixture.open().append_many([note(2), note(3)]).unwrap();
        let lines: Vec<_> = fixture
            .files("journal")
            .values()
            .map(|it| it.split(|&byte| byte == b'\n').count() - 1)
            .collect();
        assert_eq!(lines, [1, 2, 0]);
        fixture.fill(5, 1 << 20);
        assert_eq!(
            (fixture.files("journal").len(), fixture.reader().segment_cap().unwrap()),
            (3, Some(1 << 20))
        );
    }
}

#[test]
fn head_is_there_before_the_first_record_and_keeps_unknown_keys() {
    for fixture in both() {
        let head = || {
            serde_json::from_slice::<serde_json::Value>(&fs::read(fixture.path("HEAD")).unwrap())
                .unwrap()
        };
        let journal = fixture.open();
        let mut first = head();
        assert_eq!(
            (&first["offset"], first["tip_hash"] == "0".repeat(64)),
            (&0.into(), fixture.chained)
        );
        drop(journal);
        first["theirs"] = 5.into();
        fs::write(fixture.path("HEAD"), first.to_string()).unwrap();
        fixture.fill(3, 1 << 20);
        assert_eq!((&head()["offset"], &head()["theirs"]), (&3.into(), &5.into()));
    }
}

#[test]
fn the_background_syncs_a_batched_append_and_advances_head() {
    for fixture in both() {
        let journal =
            fixture.store.open("s", fixture.options().durability(Durability::Batched)).unwrap();
        journal.append(AgentEvent::message("t", "not an immediate type")).unwrap();
        assert_eq!(offsets(fixture.reader().records(..).unwrap()), [1]);
        while journal.durable_offset().unwrap() != 1 {
            thread::yield_now();
        }
    }
}

#[test]
fn a_second_open_joins_the_first_and_the_last_handle_closes() {
    for fixture in both() {
        let first = fixture.open();
        let second = journal_chain::store(fixture.store.base().join("s/.."))
            .open("s", Options::default())
            .unwrap();
        assert_eq!([first.append("{}").unwrap(), second.append("{}").unwrap()], [1, 2]);
        first.close().unwrap();
        assert!(fixture.path("writer.lock").exists());
        assert_eq!(second.clone().append("{}").unwrap(), 3);
        drop(second);
        assert!(!fixture.path("writer.lock").exists());
        assert_eq!(fixture.reader().durable_offset().unwrap(), 3);
    }
}

#[test]
fn a_submit_lands_after_its_timeout_and_can_be_awaited() {
    struct Signal(mpsc::Sender<()>);
    impl Wake for Signal {
        fn wake(self: Arc<Self>) {
            let _ = self.0.send(());
        }
    }
    for fixture in both() {
        let journal = fixture.open();
        let (sender, woken) = mpsc::channel();
        let waker = Arc::new(Signal(sender)).into();
        let mut context = Context::from_waker(&waker);
        let mut submitted = None;
        // Nothing can be written while a check runs.
        let check = |_: &View| {
            let submit =
                || (journal.submit([note(2)]), Box::pin(journal.submit([note(3), note(4)])));
            let (timed, mut awaited) = thread::scope(|scope| scope.spawn(submit).join().unwrap());
            assert!(timed.wait_timeout(Duration::from_millis(1)).is_none());
            assert!(awaited.as_mut().poll(&mut context).is_pending());
            submitted = Some((timed, awaited));
            Ok::<_, Error>([note(1)])
        };
        journal.append_checked(check).unwrap();
        let (timed, mut awaited) = submitted.unwrap();
        assert_eq!(timed.wait_timeout(Duration::MAX).unwrap().unwrap().last(), 2);
        let appended = loop {
            woken.recv().unwrap();
            if let Poll::Ready(appended) = awaited.as_mut().poll(&mut context) {
                break appended.unwrap();
            }
        };
        assert_eq!((appended.first(), appended.last()), (3.into(), 4.into()));
        assert!(matches!(pin!(journal.submit(["["])).poll(&mut context), Poll::Ready(Err(_))));

        drop(journal.submit([note(5)]));
        drop(journal);
        assert_eq!(fixture.reader().durable_offset().unwrap(), 5);
    }
}

#[test]
fn a_check_and_its_append_are_one_step() {
    for fixture in both() {
        let journal = fixture.open();
        let count_on = |view: &View| {
            let last = view.backward().next().transpose()?;
            Ok::<_, Error>([note(
                last.map_or(0, |it| it.json().get("n").unwrap().as_u64().unwrap()) + 1,
            )])
        };
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    (0..25).for_each(|_| {
                        assert_eq!(journal.append_checked(count_on).unwrap().len(), 1)
                    })
                });
            }
        });
        assert_eq!(
            journal
                .view()
                .unwrap()
                .get(Offset::new(200))
                .unwrap()
                .unwrap()
                .json()
                .get("n")
                .unwrap()
                .text(),
            "200"
        );
    }
}

#[test]
fn a_check_that_panics_or_appends_does_not_wedge_the_journal() {
    for fixture in both() {
        let journal = fixture.open();
        let panics = |_: &View| -> Result<[Event; 0], Error> { panic!("in the check") };
        assert!(catch_unwind(AssertUnwindSafe(|| journal.append_checked(panics))).is_err());
        let appends = |_: &View| {
            let errors = [
                journal.append("{}").err(),
                journal.submit(["{}"]).wait().err(),
                journal.sync().err(),
            ];
            assert!(
                errors.iter().all(|error| matches!(error, Some(Error::Reentrant))),
                "{errors:?}"
            );
            Ok::<_, Error>([note(1)])
        };
        assert_eq!(journal.append_checked(appends).unwrap().last(), 1);
        assert_eq!(journal.append("{}").unwrap(), 2);
    }
}

#[test]
fn a_segment_that_changes_under_the_writer_stops_it() {
    type Meddle = fn(&Fixture);
    let rows: [Meddle; 3] = [
        |it| it.edit(1, |lines| lines.push("{\"id\":2}\n".to_owned())),
        |it| fs::remove_file(it.segment(1)).unwrap(),
        |it| {
            fs::copy(it.segment(1), it.path("new"))
                .and_then(|_| fs::rename(it.path("new"), it.segment(1)))
                .unwrap()
        },
    ];
    for meddle in rows {
        for fixture in both() {
            let journal = fixture.open();
            journal.append("{}").unwrap();
            meddle(&fixture);
            let before = fixture.files("journal");
            for _ in 0..2 {
                let error = journal.append("{}").unwrap_err();
                assert!(
                    matches!(&error, Error::Poisoned(cause) if matches!(**cause, Error::SegmentChanged { .. }))
                );
            }
            assert!(fixture.files("journal") == before && !fixture.path("writer.lock").exists());
        }
    }
}

#[test]
fn copied_lines_stay_as_they_are_and_must_follow_on() {
    for (source, target) in both().into_iter().zip(both()) {
        source.open().append_many((1..=4).map(note)).unwrap();
        let lines = |range: std::ops::RangeInclusive<u64>| {
            let records =
                source.reader().records(Offset::new(*range.start())..=Offset::new(*range.end()));
            records.unwrap().map(|record| record.map(|record| record.into_line()))
        };
        let journal = target.open();
        assert_eq!(journal.copy_lines(lines(1..=2)).unwrap().len(), 2);
        assert_eq!(target.reader().high_watermark().unwrap(), 2, "half a batch was not anchored");
        assert_eq!(journal.copy_lines(lines(4..=4)).unwrap_err().damage().unwrap().offset, 3);
        journal.copy_lines(lines(3..=4)).unwrap();
        assert_eq!(fs::read(target.segment(1)).unwrap(), fs::read(source.segment(1)).unwrap());
    }
}
