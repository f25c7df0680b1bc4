//! Appends that can be retried.

use journal_fs::{AgentEvent, AppendOptions, Appended, Error, Journal, Offset, Result};

use crate::fixture::{Fixture, both, note};

fn key(key: &str) -> AppendOptions {
    AppendOptions::default().key(key)
}

/// Appends these notes with a key. Returns the first and last offset, and whether it was a retry.
fn send(journal: &Journal, name: &str, notes: &[u64]) -> Result<(u64, u64, bool)> {
    journal.append_with(notes.iter().copied().map(note), key(name)).map(answer)
}

fn answer(appended: Appended) -> (u64, u64, bool) {
    (appended.first().get(), appended.last().get(), appended.is_repeated())
}

fn padding(bytes: usize) -> String {
    format!(r#"{{"pad":"{}"}}"#, "x".repeat(bytes))
}

/// Runs `check` on the writer that stored a batch, then on a new one.
fn now_and_after_a_restart(fixture: &Fixture, journal: Journal, check: impl Fn(&Journal)) {
    check(&journal);
    journal.close().unwrap();
    check(&fixture.open());
}

#[test]
fn a_retry_gets_the_first_offsets_and_other_events_are_a_conflict() {
    for fixture in both() {
        let journal = fixture.store.open("s", fixture.options().segment_cap(100)).unwrap();
        assert_eq!(send(&journal, "one", &[1]).unwrap(), (1, 1, false));
        assert_eq!(send(&journal, "two", &[2, 3]).unwrap(), (2, 3, false));
        journal.append(note(4)).unwrap();
        let records = journal.read_all(..).unwrap();
        let keys = records.iter().map(|it| it.json().get("append_key").map(|key| key.text()));
        assert_eq!(keys.collect::<Vec<_>>(), [Some("\"one\""), Some("\"two\""), None, None]);

        now_and_after_a_restart(&fixture, journal, |journal| {
            assert_eq!(send(journal, "one", &[1]).unwrap(), (1, 1, true));
            let submitted = journal.submit_with([note(2), note(3)], key("two"));
            assert_eq!(answer(submitted.wait().unwrap()), (2, 3, true));
            // Among them are a batch's start, and a batch with the record that follows it.
            for other in [&[][..], &[2], &[2, 3, 4], &[2, 9], &[9, 3], &[2, 3, 4, 5]] {
                let error = send(journal, "two", other).unwrap_err();
                assert!(matches!(error, Error::KeyConflict { first } if first == 2), "{error}");
                assert_eq!(error.code(), "conflict");
            }
            assert_eq!(journal.last_offset(), 4);
        });
    }
}

#[test]
fn what_a_retry_cannot_repeat_is_not_compared() {
    for fixture in both() {
        let build =
            |at| AgentEvent::turn_completed("t", serde_json::json!([1e21, 1e-7, 5.0])).at(at);
        fixture.open().append_with([build(1), build(2)], key("k")).unwrap();
        let upgraded = fixture.store.open("s", fixture.options().schema_version("9")).unwrap();
        assert!(upgraded.append_with([build(3), build(4)], key("k")).unwrap().is_repeated());
        let own_version = [build(1), build(2).key("schema_version", "9")];
        assert_eq!(upgraded.append_with(own_version, key("k")).unwrap_err().code(), "conflict");
    }
}

#[test]
fn the_key_is_checked_before_the_expected_end_and_a_refusal_uses_no_key() {
    let fixture = Fixture::new(true);
    let journal = fixture.open();
    let send = |name, end| journal.append_with([note(1)], key(name).expect(Offset::new(end)));
    assert_eq!(answer(send("a", 0).unwrap()), (1, 1, false));
    assert_eq!(answer(send("a", 0).unwrap()), (1, 1, true));
    assert!(matches!(send("b", 0), Err(Error::Conflict { actual, .. }) if actual == 1));
    assert_eq!(answer(send("b", 1).unwrap()), (2, 2, false));
}

#[test]
fn a_key_must_fit_and_is_stored_as_it_was_given() {
    let fixture = Fixture::new(true);
    let journal = fixture.open();
    for bad in [String::new(), "é".repeat(129)] {
        assert_eq!(send(&journal, &bad, &[1]).unwrap_err().code(), "invalid_option");
    }
    let odd = format!("\"\\\n{}", "k".repeat(253));
    let event = r#"{"A":1,"\"":2,"actor":3,"é":4}"#;
    journal.append_with([event], key(&odd)).unwrap();
    now_and_after_a_restart(&fixture, journal, |journal| {
        assert_eq!(answer(journal.append_with([event], key(&odd)).unwrap()), (1, 1, true));
    });
}

#[test]
fn an_event_s_own_append_key_is_stored_as_data_and_never_overwritten() {
    let fixture = Fixture::new(false);
    let journal = fixture.open();
    send(&journal, "k", &[1]).unwrap();
    let own = [r#"{"append_key":"k","n":1}"#, r#"{"append_key":7}"#, r#"{"append_key":"own"}"#];
    for event in own {
        journal.append(event).unwrap();
    }
    now_and_after_a_restart(&fixture, journal, |journal| {
        assert_eq!(send(journal, "k", &[1]).unwrap(), (1, 1, true));
        assert_eq!(send(journal, "own", &[1]).unwrap_err().code(), "conflict");
        assert_eq!(journal.append_with([own[2]], key("new")).unwrap_err().code(), "invalid_event");
        assert_eq!(journal.last_offset(), 4);
    });
}

#[test]
fn a_batch_that_a_crash_cut_off_was_never_stored() {
    for fixture in both() {
        fixture.fill(1, 1 << 20);
        fixture.above_head(|journal| assert!(send(journal, "k", &[2, 3, 4]).is_ok()));
        fixture.edit(1, |lines| lines.truncate(3));
        assert_eq!(send(&fixture.open(), "k", &[2, 3, 4]).unwrap(), (2, 4, false));
    }
}

#[test]
fn keys_come_along_with_copied_lines_and_work_after_a_copy_that_ends_inside_a_batch() {
    let (source, target) = (Fixture::new(true), Fixture::new(true));
    send(&source.open(), "whole", &[1]).unwrap();
    send(&source.open(), "cut", &[2, 3, 4, 5]).unwrap();
    let journal = target.open();
    send(&journal, "loads the keys", &[]).unwrap();
    let lines = source.reader().records(..=Offset::new(2)).unwrap();
    journal.copy_lines(lines.map(|it| it.map(|it| it.into_line()))).unwrap();
    send(&journal, "after", &[9]).unwrap();
    now_and_after_a_restart(&target, journal, |journal| {
        assert_eq!(send(journal, "whole", &[1]).unwrap(), (1, 1, true));
        assert_eq!(send(journal, "after", &[9]).unwrap(), (3, 3, true));
    });
}

#[test]
fn a_key_lasts_until_both_many_records_and_many_bytes_have_followed_its_batch() {
    let many_records = |journal: &Journal| journal.append_many(vec!["{}"; 1001]).map(drop);
    let many_bytes = |journal: &Journal| journal.append_many(vec![padding(1 << 20); 8]).map(drop);
    for [first, second] in [[many_records, many_bytes], [many_bytes, many_records]] {
        let fixture = Fixture::new(false);
        let journal = fixture.store.open("s", fixture.options().segment_cap(1000)).unwrap();
        // This batch is larger than the window, which is counted from its end.
        let batch = || std::iter::repeat_n(padding(8200), 1100);
        journal.append_with(batch(), key("k")).unwrap();
        first(&journal).unwrap();
        now_and_after_a_restart(&fixture, journal, |journal| {
            assert_eq!(answer(journal.append_with(batch(), key("k")).unwrap()), (1, 1100, true));
        });

        let journal = fixture.open();
        send(&journal, "k", &[]).unwrap_err();
        second(&journal).unwrap();
        assert_eq!(send(&journal, "k", &[1]).unwrap(), (2110, 2110, false));
        now_and_after_a_restart(&fixture, journal, |journal| {
            assert_eq!(send(journal, "k", &[1]).unwrap(), (2110, 2110, true));
        });
    }
}

#[test]
fn only_the_first_append_with_a_key_reads_and_only_the_window() {
    let fixture = Fixture::new(false);
    let journal = fixture.store.open("s", fixture.options().segment_cap(1 << 20)).unwrap();
    for _ in 0..24 {
        journal.append_many(vec![padding(4 << 10); 256]).unwrap();
    }
    let read_by = |work: &dyn Fn()| {
        let before = fixture.store.bytes_read();
        work();
        fixture.store.bytes_read() - before
    };
    assert_eq!(read_by(&|| assert!(journal.append(note(1)).is_ok())), 0);
    let first = read_by(&|| assert!(send(&journal, "a", &[1]).is_ok()));
    assert!((8 << 20..10 << 20).contains(&first), "{first}");
    assert_eq!(read_by(&|| assert!(send(&journal, "b", &[1]).is_ok())), 0);
}
