//! `pack` and `unpack`, what an archive packs, and the other commands on a packed session.

use std::fs;

use serde_json::json;

use crate::sandbox::{SAMPLE, Sandbox};

const CLAUDE: &str = include_str!("../../samples/claude.jsonl");

fn segments(sandbox: &Sandbox, session: &str) -> Vec<String> {
    let files = sandbox.files(&format!("sessions/{session}/journal")).into_keys();
    files.map(|name| name.display().to_string()).collect()
}

#[test]
fn every_command_answers_as_it_did_before_packing() {
    let sandbox = Sandbox::new();
    sandbox.feed("import s --segment-cap 5000", CLAUDE).ok();
    sandbox.run("checkpoint s").ok();
    let commands = [
        "read s",
        "read s --from 20 --to 30",
        "tail s",
        "verify s",
        "show s",
        "search -i cent",
        "search cent --verify",
        "usage",
        "restore s",
        "resume s --fold context",
        "export s",
        "gc --dry-run",
    ];
    let answers =
        || commands.map(|command| sandbox.run(command).ok()).map(|run| run.stdout + &run.stderr);
    let (before, files) = (answers(), sandbox.files("sessions/s/journal"));
    let sizes = sandbox.run("pack s").json();
    assert!(sizes["bytes_after"].as_u64() < sizes["bytes_before"].as_u64());
    assert!(segments(&sandbox, "s").iter().filter(|name| name.ends_with(".zst")).count() > 3);
    assert_eq!(answers(), before);
    assert_eq!(sandbox.run("status s").json().get("stray_files"), None);
    assert_eq!(sandbox.run("ls").json()["title"], "Cart total off by a cent");

    for copy in ["fork", "salvage"] {
        sandbox.run(&format!("{copy} s {copy}")).ok();
        assert_eq!(sandbox.run(&format!("export {copy}")).ok().stdout, CLAUDE);
    }
    #[cfg(feature = "remote")]
    {
        let url = format!("file://{}", sandbox.path("remote").display());
        sandbox.run(&format!("push s {url}")).ok();
        sandbox.run(&format!("pull s {url} --dir pulled")).ok();
        assert_eq!(sandbox.run("read s --dir pulled").ok().stdout, before[0]);
    }
    assert_eq!(sandbox.run("unpack s").json()["bytes_after"], sizes["bytes_before"]);
    assert_eq!(sandbox.files("sessions/s/journal"), files);

    for command in ["append s", "checkpoint s", "rewind s --last-turn", "blob put s"] {
        sandbox.run("pack s").ok();
        sandbox.feed(command, SAMPLE).ok();
    }
    sandbox.run("verify s").ok();
    sandbox.run("rm s --yes").ok();
}

#[test]
fn with_no_name_it_packs_the_idle_chained_sessions_and_goes_on_past_damage() {
    let sandbox = Sandbox::new();
    let now = format!("{}\n", json!({"ts": journal_core::now_micros()}));
    for (args, events) in
        [("old", SAMPLE), ("plain --plain", SAMPLE), ("recent", &now), ("bad", SAMPLE)]
    {
        sandbox.feed(&format!("append {args}"), events).ok();
    }
    fs::write(sandbox.path("sessions/bad/journal/000001.jsonl"), "oops\n").unwrap();
    let run = sandbox.run("pack --idle 1h");
    assert_eq!(run.lines()[0]["sessions"], 1);
    let packed = || {
        ["bad", "old", "plain", "recent"].map(|it| segments(&sandbox, it) == ["000001.jsonl.zst"])
    };
    assert_eq!(packed(), [false, true, false, false]);
    sandbox.run("pack").fails(3, "damaged");
    assert_eq!(packed(), [false, true, false, true]);
    sandbox.run("pack plain").fails(6, "unchained_journal");
}

#[test]
fn an_archive_packs_its_own_sessions_once_their_last_event_is_a_day_old() {
    let sandbox = Sandbox::with("--chain", SAMPLE);
    let line = |id: &str, time: jiff::Timestamp| {
        let line = json!({"type": "user", "sessionId": id, "timestamp": time.to_string(), "message": {"content": "Hi"}});
        fs::write(sandbox.path(&format!("{id}.jsonl")), format!("{line}\n")).unwrap();
    };
    line("old", jiff::Timestamp::now() - jiff::SignedDuration::from_hours(25));
    line("new", jiff::Timestamp::now() - jiff::SignedDuration::from_hours(23));
    let packed = || ["old", "new", "s"].map(|it| segments(&sandbox, it) == ["000001.jsonl.zst"]);
    sandbox.run("archive . --no-pack").ok();
    assert_eq!(packed(), [false; 3]);
    assert_eq!(sandbox.run("archive .").json()["unchanged"], 2);
    assert_eq!(packed(), [true, false, false]);
}
