//! Under the process's umask and limits, and after a writer that was killed.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{Remote, assert_identical, records, turn, work};
use crate::sandbox::{MODES, SAMPLE, Sandbox, walk};

#[test]
fn copies_are_private_whatever_the_source_and_the_umask() {
    for mode in MODES {
        let (here, remote) = (Sandbox::with(&format!("{mode} --shared"), SAMPLE), Remote::new());
        let (there, url) = (Sandbox::new(), remote.url());
        for prompt in ["creates", "fast-forwards"] {
            work(&here, prompt);
            here.shell(&format!("umask 0; journal push s {url}")).ok();
            there.shell(&format!("umask 0; journal pull s {url}")).ok();
        }
        for path in [remote.0.path("remote"), there.path("sessions")].iter().flat_map(|it| walk(it))
        {
            let found = fs::metadata(&path).unwrap().permissions().mode() & 0o777;
            assert_eq!(found, if path.is_dir() { 0o700 } else { 0o600 }, "{}", path.display());
        }
        there.shell(&format!("umask 022; journal pull s {url} --dir open --shared")).ok();
        let segment = fs::metadata(there.path("open/s/journal/000001.jsonl")).unwrap();
        assert_eq!(segment.permissions().mode() & 0o777, 0o644);
    }
}

#[test]
fn a_transfer_that_stops_half_way_is_finished_by_running_it_again() {
    for mode in MODES {
        let here = Sandbox::with(mode, &turn(&"x".repeat(200_000)));
        let remote = Remote::of(&here);
        let (there, fresh, url) = (remote.copy(), Sandbox::new(), remote.url());
        here.feed("append s", turn(&"y".repeat(20_000)).repeat(10)).ok();
        // Blocks of 512 bytes: files can't grow past that size.
        let limited = |sandbox: &Sandbox, verb: &str, blocks: u32| {
            let script = format!("ulimit -f {blocks}; journal {verb} s {url} --json");
            sandbox.shell(&script).fails(1, "io");
        };
        limited(&here, "push", 0);
        assert_eq!(remote.list().json()["last_offset"], 2);
        remote.push(&here).ok();

        // It stops first while staging, then while storing.
        for (blocks, lengths) in [(100, 2..3), (600, 3..22)] {
            limited(&there, "pull", blocks);
            assert!(records(&here).starts_with(&records(&there)));
            assert!(lengths.contains(&records(&there).lines().count()));
        }
        limited(&fresh, "pull", 600);
        fresh.run("status s").fails(5, "session_not_found");
        for sandbox in [&there, &fresh] {
            remote.pull(sandbox).ok();
            assert_identical(&here, sandbox);
            assert_eq!(fs::read_dir(sandbox.path("sessions")).unwrap().count(), 1);
        }
    }
}

#[test]
fn after_a_killed_writer_no_acknowledged_record_stays_behind() {
    for mode in MODES {
        let here = Sandbox::new();
        let mut writer = here.spawn(&format!("append s {mode} --ack"));
        for offset in 1..=3 {
            assert_eq!(writer.ask("{}"), offset.to_string());
        }
        drop(writer);
        assert_eq!(records(&Remote::of(&here).copy()), records(&here));
    }
}
