//! The check that an append makes of a rewind.

use journal_fs::{AgentEvent, AppendOptions, Error, IntoEvent, Offset, RewindFault};

use crate::fixture::{Fixture, both, note};

fn to(offset: u64) -> AgentEvent {
    AgentEvent::rewind(Offset::new(offset))
}

fn on(branch: &str) -> AgentEvent {
    AgentEvent::meta("note").branch(branch)
}

#[test]
fn a_rewind_goes_to_the_start_or_to_an_earlier_record_of_its_branch() {
    for fixture in both() {
        let journal = fixture.store.open("s", fixture.options().segment_cap(300)).unwrap();
        journal.append(to(0)).unwrap();
        journal.append_many([on("main"), on("side"), to(2), to(3).branch("side"), to(1)]).unwrap();
        let before = fixture.files("journal");

        let absent = RewindFault::NoSuchRecord { last: Offset::new(7) };
        let elsewhere = |offset| RewindFault::OtherBranch(Offset::new(offset));
        for (rewind, expected) in [
            (to(8), absent),
            (to(9), absent),
            (AgentEvent::meta("rewind").with("to", -1), absent),
            (to(3), elsewhere(3)),
            (to(2).branch("side"), elsewhere(2)),
            (to(7), elsewhere(7)),
        ] {
            let error = journal.append_many([on("side"), rewind, on("main")]).unwrap_err();
            assert_eq!((error.code(), error.refused_event()), ("invalid_rewind", Some(1)));
            assert!(matches!(error, Error::InvalidRewind { fault, .. } if fault == expected));
            assert!(fixture.files("journal") == before);
        }
        assert_eq!(journal.append(to(6)).unwrap(), 7);
        assert_eq!(fixture.damaged_at(), None);
    }
}

#[test]
fn every_way_of_appending_checks_it() {
    let fixture = Fixture::new(true);
    let journal = fixture.open();
    let long = |last| std::iter::repeat_n(on("main"), 300).chain([last]);
    let answers = [
        journal.append_many(long(to(301))),
        journal.append_with([to(1)], AppendOptions::default().key("k")),
        journal.append_checked(|_| Ok([to(1)])),
        journal.submit([to(1)]).wait(),
    ];
    assert_eq!(answers.map(|answer| answer.unwrap_err().code()), ["invalid_rewind"; 4]);
    let each = vec![note(1), to(2).into_event().unwrap(), note(3)];
    let partial = journal.append_each(each).unwrap_err();
    assert_eq!((partial.appended.len(), partial.error.code()), (1, "invalid_rewind"));
    assert_eq!(journal.append_many(long(to(301))).unwrap().last(), 302);
}

#[test]
fn a_large_target_that_was_refused_with_its_batch_is_not_remembered() {
    let fixture = Fixture::new(true);
    let journal = fixture.open();
    let large = |branch| on(branch).at(0).with("text", "x".repeat(5 << 20));
    journal.append_many([large("side"), to(1)]).unwrap_err();
    journal.append_many([large("main"), to(1)]).unwrap();
    assert_eq!(journal.read_all(..).unwrap()[0].branch(), "main");
}

#[test]
fn an_event_that_only_looks_like_a_rewind_is_data() {
    let fixture = Fixture::new(true);
    let lookalikes = [
        r#"{"type":"rewind","payload":{"to":99}}"#,
        r#"{"family":"meta","type":"rewind","payload":{"to":"99"}}"#,
        r#"{"family":"meta","type":"rewind","payload":{"dropped_turn":"none"}}"#,
        r#"{"family":"meta","type":"rewind","kind":"mine","payload":{"to":99}}"#,
    ];
    assert_eq!(fixture.open().append_many(lookalikes).unwrap().len(), 4);
}

#[test]
fn a_rewind_does_not_undo_a_key() {
    let fixture = Fixture::new(true);
    let send = || fixture.open().append_with([note(1)], AppendOptions::default().key("k")).unwrap();
    send();
    fixture.open().append(to(0)).unwrap();
    assert!(send().is_repeated());
}
