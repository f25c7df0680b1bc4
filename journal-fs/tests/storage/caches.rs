//! A cache is believed only while its session still has the record that the cache was made at.

use std::fs;

use journal_fs::Offset;

use crate::fixture::{Fixture, both, note};

const CONTENT: &[u8] = b"any\nbytes \0\xff at all";

/// Fills the session with three records, and caches [`CONTENT`] as of the last.
fn fill_and_cache(fixture: &Fixture) {
    fixture.fill(3, 1 << 20);
    journal_fs::Cache::write(&fixture.reader().view().unwrap(), "test", "v 1", CONTENT).unwrap();
}

fn is_fresh(fixture: &Fixture) -> bool {
    let cache = fixture.reader().read_cache("test").unwrap();
    assert_eq!((cache.unchecked(), cache.through()), (CONTENT, Offset::new(3)));
    cache.if_fresh("v 1").inspect(|content| assert_eq!(*content, CONTENT)).is_some()
}

/// Puts a session with these notes in place of the fixture's, and keeps the cache file.
fn restore_with(fixture: &Fixture, notes: &[u64]) {
    let cache = fs::read(fixture.path("test.cache")).unwrap();
    fixture.store.remove("s").unwrap();
    fixture.open().append_each(notes.iter().copied().map(note).collect()).unwrap();
    fs::write(fixture.path("test.cache"), cache).unwrap();
}

#[test]
fn it_stays_fresh_as_the_session_grows_but_only_for_its_version() {
    for fixture in both() {
        fill_and_cache(&fixture);
        assert!(is_fresh(&fixture));
        fixture.open().append(note(4)).unwrap();
        assert!(is_fresh(&fixture));
        assert_eq!(fixture.reader().read_cache("test").unwrap().if_fresh("v 2"), None);
    }
}

#[test]
fn it_is_stale_once_its_record_is_gone_or_has_another_hash() {
    for fixture in both() {
        fill_and_cache(&fixture);
        restore_with(&fixture, &[1, 2]);
        assert!(!is_fresh(&fixture));
        for other in [&[9, 2, 3][..], &[9, 2, 3, 4]] {
            restore_with(&fixture, other);
            assert_eq!(is_fresh(&fixture), !fixture.chained);
        }
        restore_with(&fixture, &[1, 2, 3, 4]);
        assert!(is_fresh(&fixture));
    }
}

#[test]
fn checking_an_unchanged_session_reads_no_record() {
    for fixture in both() {
        fill_and_cache(&fixture);
        let (cache, before) = (fixture.reader().read_cache("test"), fixture.store.bytes_read());
        assert!(cache.unwrap().if_fresh("v 1").is_some());
        let head = fs::metadata(fixture.path("HEAD")).unwrap();
        assert_eq!(fixture.store.bytes_read() - before, head.len());
    }
}

#[test]
fn a_file_that_is_cut_or_changed_is_never_fresh() {
    let fixture = Fixture::new(true);
    fill_and_cache(&fixture);
    let whole = fs::read(fixture.path("test.cache")).unwrap();
    for at in 0..whole.len() {
        let mut changed = whole.clone();
        changed[at] ^= 1;
        for spoiled in [&whole[..at], &changed] {
            fs::write(fixture.path("test.cache"), spoiled).unwrap();
            let cache = fixture.reader().read_cache("test");
            assert!(cache.is_none_or(|cache| cache.if_fresh("v 1").is_none()), "byte {at}");
        }
    }
}

#[test]
fn a_file_with_no_header_can_be_read_but_is_stale() {
    let fixture = Fixture::new(true);
    fixture.fill(1, 1 << 20);
    fs::write(fixture.path("old.cache"), "[1]").unwrap();
    let cache = fixture.reader().read_cache("old").unwrap();
    assert_eq!((cache.unchecked(), cache.if_fresh("")), (&b"[1]"[..], None));
}

#[test]
fn what_was_worked_out_from_a_replaced_session_is_not_left_in_its_replacement() {
    let fixture = Fixture::new(true);
    let journal = fixture.open();
    journal.append(note(1)).unwrap();
    let old = journal.latest().unwrap();
    fixture.store.replacement(&journal).unwrap().publish().unwrap();
    let before = fixture.files("");
    let error = journal_fs::Cache::write(&old, "test", "1", b"a secret").unwrap_err();
    assert_eq!(error.code(), "session_replaced");
    assert_eq!(fixture.files(""), before);
}

#[test]
fn a_name_that_is_a_path_and_a_version_of_two_lines_are_refused() {
    let fixture = Fixture::new(true);
    let view = fixture.open().latest().unwrap();
    for (name, version) in [("../test", "1"), ("", "1"), ("test", "1\n2")] {
        let error = journal_fs::Cache::write(&view, name, version, CONTENT).unwrap_err();
        assert_eq!(error.code(), "invalid_option");
    }
}
