//! A writer that lets go between its writes.

use journal_fs::{Error, Paused};

use crate::fixture::{Fixture, both, note, offsets};
use crate::fs;

fn paused_after_one_record(fixture: &Fixture) -> Paused {
    let journal = fixture.store.open("s", fixture.options().briefly()).unwrap();
    journal.append(note(1)).unwrap();
    journal.pause().unwrap()
}

#[test]
fn a_paused_writer_goes_on_without_reading_and_leaves_head_until_it_finishes() {
    for fixture in both() {
        let paused = paused_after_one_record(&fixture);
        let before = fixture.store.bytes_read();
        let journal = fixture.store.resume(&paused).unwrap().unwrap();
        assert_eq!(
            (journal.append(note(2)).unwrap().get(), fixture.store.bytes_read()),
            (2, before)
        );
        assert!(matches!(
            fixture.store.open("s", fixture.options().briefly()),
            Err(Error::Locked { .. })
        ));
        let later = journal.pause().unwrap();

        paused.finish().unwrap();
        assert_eq!(fixture.reader().durable_offset().unwrap(), 0);
        later.finish().unwrap();
        assert_eq!(fixture.reader().durable_offset().unwrap(), 2);
        assert_eq!(offsets(fixture.reader().records(..).unwrap()), [1, 2]);
    }
}

#[test]
fn a_paused_writer_neither_goes_on_nor_writes_head_after_any_other_change() {
    let changes: [fn(&Fixture); 5] = [
        |it| drop(it.open().append(note(2))),
        |it| drop(it.store.remove("s")),
        |it| drop((it.store.remove("s"), paused_after_one_record(it), it.open().append(note(2)))),
        |it| fs::write(it.segment(2), "").unwrap(),
        |it| {
            let segment = fs::File::options().write(true).open(it.segment(1)).unwrap();
            segment.set_modified(std::time::UNIX_EPOCH).unwrap();
        },
    ];
    for change in changes {
        let fixture = Fixture::new(true);
        let paused = paused_after_one_record(&fixture);
        change(&fixture);
        let before = fixture.files("");
        assert!(fixture.store.resume(&paused).unwrap().is_none());
        paused.finish().unwrap();
        assert!(fixture.files("") == before);
    }
}

#[test]
fn only_a_brief_writer_pauses() {
    assert_eq!(Fixture::new(true).open().pause().unwrap_err().code(), "invalid_option");
}
