//! Beside a live writer, and after a dead one.

use std::fs::{self, OpenOptions};
use std::io::Write;

use journal_fs::{Journal, Options};

use super::{Remote, head_offset, records, rewind_head, session};
use crate::sandbox::{MODES, Sandbox, notes};

/// Holds the session open. While it appends nothing, it leaves `HEAD` alone.
fn writer(sandbox: &Sandbox) -> Journal {
    journal_chain::store(sandbox.path("sessions")).open("s", Options::default()).unwrap()
}

#[test]
fn beside_a_live_writer_a_push_stops_at_head_and_never_within_a_batch() {
    for mode in MODES {
        // Records 3 to 5 are a batch.
        for (head, pushed) in [(1, 1), (2, 2), (3, 2), (4, 2), (5, 5), (6, 6)] {
            let (here, remote) = (Sandbox::with(mode, &notes(2)), Remote::new());
            here.feed("append s --atomic", notes(3)).ok();
            here.feed("append s", notes(1)).ok();
            let _writer = writer(&here);
            rewind_head(&here, head);
            let result = remote.push(&here).json();
            assert_eq!(
                [&result["last_offset"], &result["pending"]],
                [pushed, 6 - pushed],
                "{head}"
            );
            assert_eq!(remote.list().json()["last_offset"], pushed);
        }
    }
}

#[test]
fn a_journal_that_itself_ends_within_a_batch_is_pushed_to_its_end() {
    for mode in MODES {
        let here = Sandbox::new();
        here.feed(&format!("append whole {mode} --atomic"), notes(4)).ok();
        here.run("fork whole s --at 2").ok();
        let there = Remote::of(&here).copy();
        assert_eq!(there.run("status s").json()["last_offset"], 2);
        assert_eq!(records(&there), records(&here));
    }
}

#[test]
fn after_a_dead_writer_no_acknowledged_record_stays_behind() {
    for mode in MODES {
        let here = Sandbox::new();
        let mut writer = here.spawn(&format!("append s {mode} --ack"));
        for offset in 1..=3 {
            assert_eq!(writer.ask("{}"), offset.to_string());
        }
        drop(writer);
        rewind_head(&here, 1);
        OpenOptions::new().append(true).open(here.segment()).unwrap().write_all(b"{\"to").unwrap();

        let remote = Remote::of(&here);
        assert_eq!(head_offset(&here), 3);
        assert_eq!(here.run("status s").json()["state"], "ok");
        assert_eq!(records(&remote.copy()), records(&here));
    }
}

#[test]
fn a_session_that_can_not_be_opened_for_writing_is_pushed_as_it_is() {
    for mode in MODES {
        let here = Sandbox::with(mode, &notes(3));
        rewind_head(&here, 1);
        // Unlike a read-only mode, this stops root too.
        fs::remove_file(here.path("sessions/s/writer.flock")).unwrap();
        fs::create_dir(here.path("sessions/s/writer.flock")).unwrap();
        let before = session(&here);
        assert_eq!(Remote::new().push(&here).json()["last_offset"], 3);
        assert!(session(&here) == before);
    }
}

#[test]
fn a_copied_writer_lock_is_not_taken_for_a_live_writer() {
    for mode in MODES {
        let (here, elsewhere) = (Sandbox::with(mode, &notes(3)), Sandbox::with(mode, ""));
        let _writer = writer(&elsewhere);
        let copy_lock = |to: &Sandbox| {
            let name = "sessions/s/writer.lock";
            fs::copy(elsewhere.path(name), to.path(name)).unwrap();
        };
        rewind_head(&here, 1);
        copy_lock(&here);
        let remote = Remote::of(&here);
        let behind = Sandbox::with(mode, &notes(1));
        copy_lock(&behind);
        assert_eq!(remote.pull(&behind).json()["last_offset"], 3);
    }
}

#[test]
fn a_pull_that_has_records_to_add_needs_the_lock() {
    for mode in MODES {
        let here = Sandbox::with(mode, &notes(2));
        let remote = Remote::of(&here);
        let there = remote.copy();
        let writer = writer(&there);
        assert_eq!(remote.pull(&there).json()["pulled"], 0);

        here.feed("append s", notes(1)).ok();
        remote.push(&here).ok();
        assert_eq!(remote.pull(&there).fails(4, "journal_locked")["pid"], std::process::id());
        drop(writer);
        assert_eq!(remote.pull(&there).json()["pulled"], 1);
    }
}
