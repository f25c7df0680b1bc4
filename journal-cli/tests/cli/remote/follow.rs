//! `push --follow`.

use std::fs;
use std::io::{BufRead, BufReader};

use serde_json::Value;

use super::{Remote, records, turn};
use crate::sandbox::{BINARY, MODES, Running, Sandbox, notes};

/// Starts following, and returns once the first push is done.
fn follow(here: &Sandbox, remote: &Remote) -> Running {
    let mut follower = here.spawn(&format!("push s {} --follow --json", remote.url()));
    next_push(&mut follower);
    follower
}

fn next_push(follower: &mut Running) -> Value {
    serde_json::from_str(&follower.next_line()).unwrap()
}

fn next_complaint(follower: &mut Running) -> Value {
    let mut stderr = BufReader::new(follower.child.stderr.as_mut().unwrap()).lines();
    serde_json::from_str(&stderr.next().unwrap().unwrap()).unwrap()
}

#[test]
fn it_pushes_as_the_session_grows_and_what_is_left_on_a_signal() {
    for (mode, signal) in MODES.into_iter().zip(["INT", "TERM"]) {
        let (here, remote) = (Sandbox::with(mode, &notes(1)), Remote::new());
        let mut follower = follow(&here, &remote);
        let mut writer = here.spawn("append s --ack");
        assert_eq!(writer.ask("{}"), "2");
        let push = next_push(&mut follower);
        assert_eq!([&push["last_offset"], &push["requests"]], [2, 3]);

        assert_eq!(writer.ask("{}"), "3");
        writer.finish();
        here.shell(&format!("kill -{signal} {}", follower.child.id())).ok();
        assert_eq!(follower.finish(), Some(0));
        assert_eq!(records(&remote.copy()), records(&here));
    }
}

#[test]
fn it_warns_of_an_outage_and_goes_on() {
    for mode in MODES {
        let (here, remote) = (Sandbox::with(mode, &notes(1)), Remote::new());
        let mut follower = follow(&here, &remote);
        let (objects, aside) = (remote.path("records"), remote.path("aside"));
        fs::rename(&objects, &aside).unwrap();
        fs::write(&objects, "in the way").unwrap();
        here.feed("append s", notes(1)).ok();
        assert!(next_complaint(&mut follower)["warning"].is_string());

        fs::remove_file(&objects).unwrap();
        fs::rename(aside, objects).unwrap();
        assert_eq!(next_push(&mut follower)["last_offset"], 2);
        assert_eq!(records(&remote.copy()), records(&here));
    }
}

#[test]
fn it_ends_in_a_conflict_once_another_copy_has_pushed() {
    for mode in MODES {
        let (here, remote) = (Sandbox::with(mode, &notes(1)), Remote::new());
        let mut follower = follow(&here, &remote);
        let there = remote.copy();
        there.feed("append s", turn("there")).ok();
        remote.push(&there).ok();
        here.feed("append s", notes(1)).ok();
        assert_eq!(next_complaint(&mut follower)["offset"], 2);
        assert_eq!(follower.finish(), Some(6));
    }
}

#[test]
fn it_ends_quietly_once_nobody_reads_its_output() {
    let (here, remote) = (Sandbox::with("--chain", &notes(1)), Remote::new());
    let mut command = here.program(BINARY);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = command.args(["push", "s", &remote.url(), "-f"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}
