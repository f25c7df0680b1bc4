//! Beside a live writer, and after a dead one.

use std::fs::{self, OpenOptions, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use journal_checkpoint::{ForkOptions, fork};
use journal_remote::{Error, Offset, Options};

use crate::fixture::{Folder, LOCKED, MODES, Machine, Shorthand, fails, notes};

#[test]
fn beside_a_live_writer_a_push_stops_at_head_and_never_within_a_batch() {
    for mode in MODES {
        // Records 3 to 5 are a batch.
        for (head, pushed) in [(1, 1), (2, 2), (3, 2), (4, 2), (5, 5), (6, 6)] {
            let (here, remote) = (Machine::with(mode, &notes(2)), Folder::new());
            here.open().append_many(notes(3).lines()).unwrap();
            here.append(&notes(1));
            let _writer = here.writer();
            here.rewind_head(head);
            let result = remote.push_from(&here).unwrap();
            assert_eq!([result.last_offset.get(), result.pending], [pushed, 6 - pushed], "{head}");
            assert_eq!(remote.sessions()[0].last_offset, pushed);
        }
    }
}

#[test]
fn a_journal_that_itself_ends_within_a_batch_is_pushed_to_its_end() {
    for mode in MODES {
        let here = Machine::new();
        let whole = here.store.open("whole", Options::default().chain(mode)).unwrap();
        whole.append_many(notes(4).lines()).unwrap();
        whole.close().unwrap();
        fork(&here.store, "whole", "s", ForkOptions::default().at(Offset::new(2))).unwrap();
        let there = Folder::of(&here).copy();
        assert_eq!(there.records().lines().count(), 2);
        assert_eq!(there.records(), here.records());
    }
}

#[test]
fn after_a_dead_writer_no_acknowledged_record_stays_behind() {
    for mode in MODES {
        let here = Machine::with(mode, &notes(3));
        let acknowledged = here.records();
        here.rewind_head(1);
        OpenOptions::new().append(true).open(here.segment()).unwrap().write_all(b"{\"to").unwrap();
        assert_eq!(Folder::of(&here).copy().records(), acknowledged);
    }
}

#[test]
fn a_session_that_can_not_be_opened_for_writing_is_pushed_as_it_is() {
    for mode in MODES {
        let here = Machine::with(mode, &notes(3));
        here.rewind_head(1);
        for name in ["writer.flock", "journal/000001.jsonl"] {
            fs::set_permissions(here.path(name), Permissions::from_mode(0o400)).unwrap();
        }
        let before = here.files();
        assert_eq!(Folder::new().push_from(&here).unwrap().last_offset, 3);
        assert!(here.files() == before);
    }
}

#[test]
fn a_copied_writer_lock_is_not_taken_for_a_live_writer() {
    for mode in MODES {
        let (here, elsewhere) = (Machine::with(mode, &notes(3)), Machine::with(mode, ""));
        let _writer = elsewhere.writer();
        let copy_lock = |to: &Machine| {
            fs::copy(elsewhere.path("writer.lock"), to.path("writer.lock")).unwrap();
        };
        here.rewind_head(1);
        copy_lock(&here);
        let remote = Folder::of(&here);
        let behind = Machine::with(mode, &notes(1));
        copy_lock(&behind);
        assert_eq!(remote.pull_to(&behind).unwrap().last_offset, 3);
    }
}

#[test]
fn a_pull_that_has_records_to_add_needs_the_lock() {
    for mode in MODES {
        let here = Machine::with(mode, &notes(2));
        let remote = Folder::of(&here);
        let there = remote.copy();
        let writer = there.writer();
        assert_eq!(remote.pull_to(&there).unwrap().pulled, 0);

        here.append(&notes(1));
        remote.push_from(&here).unwrap();
        let error = fails(remote.pull_to(&there), LOCKED);
        assert!(error.is_retryable());
        let Error::Local(journal_fs::Error::Locked { pid, .. }) = error else { panic!("{error}") };
        assert_eq!(pid, Some(std::process::id()));
        drop(writer);
        assert_eq!(remote.pull_to(&there).unwrap().pulled, 1);
    }
}
