//! What goes wrong for people who store agent sessions, and the right result for each. The cases
//! that are about cost are benchmarks; those of two writers and of a thousand turns are with
//! `append` and in `journal-checkpoint`.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::sandbox::{INTERRUPTED, MODES, SAMPLE, Sandbox, event, notes, walk};

fn item(item_type: &str, field: &str, text: &str) -> String {
    event("t", "item_completed", json!({"item_type": item_type, "name": "shell", field: text}))
}

#[test]
fn a_power_cut_needs_no_clean_up() {
    for mode in MODES {
        for debris in [&br#"{"family":"loop","id":14,"pay"#[..], &[0; 1200]] {
            let sandbox = Sandbox::with(mode, SAMPLE);
            OpenOptions::new()
                .append(true)
                .open(sandbox.segment())
                .unwrap()
                .write_all(debris)
                .unwrap();
            fs::write(sandbox.path("sessions/s/writer.lock"), "4194304 ticks:1").unwrap();
            assert_eq!(sandbox.run("status s").json()["state"], "torn");
            assert_eq!(sandbox.run("read s").ok().lines().len(), 13);
            assert_eq!(sandbox.feed("append s", "{}").json()["last_offset"], 14);
            assert_eq!(
                sandbox.files("sessions/s/torn").into_values().collect::<Vec<_>>(),
                [debris]
            );
            assert_eq!(sandbox.run("status s").json()["state"], "ok");
        }
    }
}

#[test]
fn damage_in_the_middle_is_named_by_every_command_that_meets_it() {
    type Change = fn(&str) -> String;
    let changes: [(Change, usize); 2] =
        [(|line| line[..line.len() / 2].to_owned(), 99), (|line| "\0".repeat(512) + line, 100)];
    for mode in MODES {
        for (change, saved) in changes {
            let sandbox = Sandbox::with(mode, &notes(100));
            let mut lines: Vec<_> =
                fs::read_to_string(sandbox.segment()).unwrap().lines().map(str::to_owned).collect();
            lines[49] = change(&lines[49]);
            fs::write(sandbox.segment(), lines.join("\n") + "\n").unwrap();
            let before = sandbox.files("sessions");
            let commands = [
                "append s",
                "read s",
                "read s --from 60",
                "status s",
                "verify s",
                "checkpoint s",
                "restore s",
                "resume s",
                "resume s --close",
                "show s",
                "tail s",
                "tail s -f",
                "search absent",
                "fork s new",
                "export s",
            ];
            for command in commands {
                let run = sandbox.run(command);
                let error = run.fails(3, "damaged");
                assert!(
                    error["offset"] == 50
                        && run.stderr.contains("000001.jsonl")
                        && run.stderr.contains("salvage"),
                    "{run:?}"
                );
                assert!(run.stdout.is_empty() || command == "status s", "{command}");
            }
            let damage = &sandbox.run("status s").lines()[0]["damage"];
            assert_eq!(
                json!([damage["offset"], damage["file"]]),
                json!([50, "journal/000001.jsonl"])
            );
            assert_eq!(sandbox.run("read s --to 49").ok().lines().len(), 49);
            assert!(sandbox.files("sessions") == before);

            assert_eq!(sandbox.run("salvage s new").json()["copied"], saved);
            assert_eq!(
                sandbox
                    .run("read new")
                    .ok()
                    .lines()
                    .iter()
                    .filter(|it| it["note"].is_u64())
                    .count(),
                saved
            );
        }
    }
}

#[test]
fn a_file_size_limit_is_an_error_and_appends_work_again_after_it() {
    for flag in ["", "--atomic"] {
        let sandbox = Sandbox::with("--chain", "{}");
        fs::write(sandbox.path("in"), notes(1000)).unwrap();
        let run = sandbox.shell(&format!("ulimit -f 16; journal append s in --ack --json {flag}"));
        let acknowledged = run.lines().len();
        assert_eq!(
            (&run.fails(1, "io")["appended"], acknowledged == 0),
            (&json!(acknowledged), flag == "--atomic")
        );
        assert_eq!(sandbox.run("status s").json()["state"], "ok");
        sandbox.feed("append s", "{}").ok();
        assert_eq!(sandbox.run("verify s").json()["offset"], acknowledged + 2);
    }
}

#[test]
fn a_kill_during_a_tool_call_is_listed_and_then_closed() {
    let sandbox = Sandbox::with("--chain", SAMPLE);
    let mut writer = sandbox.spawn("append s --ack");
    assert_eq!(INTERRUPTED.lines().map(|line| writer.ask(line)).collect::<Vec<_>>(), ["14", "15"]);
    drop(writer);
    for (command, last_offset, outcome) in
        [("resume s", 15, "pending"), ("resume s --close", 17, "unknown")]
    {
        let resumed = sandbox.run(command).json();
        let (open, call) = (&resumed["interrupted"], &resumed["state"]["turns"][2]["items"][0]);
        assert_eq!(
            json!([
                open["turns"][0]["offset"],
                open["calls"][0]["offset"],
                resumed["last_offset"],
                call["outcome"]
            ]),
            json!([14, 15, last_offset, outcome])
        );
    }
    assert_eq!(
        sandbox.run("resume s").json()["interrupted"],
        json!({"turns": [], "calls": [], "approvals": [], "reserves": []})
    );
    assert_eq!(sandbox.run("checkpoint s").json()["offset"], 18);
}

#[test]
fn a_call_in_a_turn_that_was_aborted_has_an_unknown_outcome() {
    let sandbox = Sandbox::with(
        "--chain",
        &(INTERRUPTED.to_owned() + &event("t3", "turn_canceled", json!({}))),
    );
    assert_eq!(
        sandbox.run("resume s").json()["state"]["turns"][0]["items"][0]["outcome"],
        "unknown"
    );
    assert!(sandbox.human("show s").ok().stdout.contains("outcome unknown"));
}

#[test]
fn half_an_emoji_and_unicode_line_separators_are_kept_in_one_record() {
    for mode in MODES {
        let sandbox = Sandbox::new();
        let run = sandbox
            .feed(
                &format!("append s {mode}"),
                "{\"text\":\"a\u{2028}b\u{2029}c\u{85}\"}\n{\"text\":\"cut \\ud83d\"}",
            )
            .ok();
        assert!(
            run.stderr.lines().count() == 1
                && run.stderr.contains("line 2")
                && run.stderr.contains("U+FFFD")
        );
        let texts =
            sandbox.run("read s").lines().into_iter().map(|mut record| record["text"].take());
        assert_eq!(Value::from_iter(texts), json!(["a\u{2028}b\u{2029}c\u{85}", "cut \u{fffd}"]));
    }
}

#[test]
fn a_session_that_cannot_be_read_is_marked_and_does_not_stop_ls_or_search() {
    let sandbox = Sandbox::with("--chain", SAMPLE);
    sandbox.run("fork s z").ok();
    fs::write(sandbox.segment(), "garbage\n").unwrap();
    let states: Vec<_> = sandbox
        .run("ls")
        .ok()
        .lines()
        .iter()
        .map(|row| format!("{} {}", row["session"], row["state"]))
        .collect();
    assert!(
        states.contains(&r#""s" "damaged""#.to_owned())
            && states.contains(&r#""z" "ok""#.to_owned())
    );
    assert!(sandbox.human("ls").ok().stdout.contains("[damaged]"));
    let run = sandbox.run("search Thanks");
    assert_eq!(
        (&run.fails(3, "damaged")["offset"], &run.lines()[0]["session"]),
        (&json!(1), &json!("z"))
    );
}

#[test]
fn a_huge_record_is_stored_read_back_and_folded() {
    let huge = "0123456789".repeat(2_000_000);
    let sandbox = Sandbox::with(
        "--chain",
        &(item("tool_use", "arguments", "cat") + &item("tool_result", "result", &huge)),
    );
    assert!(sandbox.run("tail s -n 1").json()["payload"]["result"] == huge);
    let shown = sandbox.human("show s").ok().stdout;
    assert!(shown.len() < 1000 && shown.contains("19.1 MiB"), "{shown}");
}

#[test]
fn only_rm_deletes_a_record_however_old() {
    let sandbox = Sandbox::with("--segment-cap 1KiB", &SAMPLE.replace("\"ts\":179", "\"ts\":159"));
    sandbox.run("checkpoint s").ok();
    let records = sandbox.files("sessions/s/journal");
    sandbox.shell("find sessions -exec touch -t 202001010000 {} + && journal ls && journal gc --keep 1 && journal resume s --close").ok();
    assert!(sandbox.files("sessions/s/journal") == records);
}

#[test]
fn nothing_that_is_created_is_readable_by_others_unless_it_is_shared() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("in"), SAMPLE).unwrap();
    fs::write(sandbox.path("claude"), include_str!("../../samples/claude.jsonl")).unwrap();
    let script = |dir: &str, flag: &str| {
        format!(
            "set -e; umask 022; export RAXOL_SESSIONS_DIR={dir}/base; journal append s in --segment-cap 2KiB {flag}; \
             for last in {dir}/base/s/journal/*; do :; done; printf half >> $last; journal checkpoint s; journal import i claude {flag}"
        )
    };
    sandbox
        .shell(
            &(script("own", "")
                + "; journal fork s a; journal fork s b --redact leap; journal salvage s c"),
        )
        .ok();
    sandbox.shell(&script("shared", "--shared")).ok();
    for (dir, modes) in [("own", [0o600, 0o700]), ("shared", [0o644, 0o755])] {
        assert!(sandbox.path(dir).join("base/s/torn").exists());
        for path in walk(&sandbox.path(dir)) {
            assert_eq!(
                path.metadata().unwrap().permissions().mode() & 0o777,
                modes[usize::from(path.is_dir())],
                "{path:?}"
            );
        }
    }
}

#[test]
fn a_secret_that_was_logged_is_found_and_forked_away() {
    let key = "sk-made-up-4f9a1c";
    let sandbox = Sandbox::with(
        &format!("--title using:{key}"),
        &item("tool_result", "result", &format!("A=1\nKEY=\"{key}\"\nB=2")),
    );
    sandbox.run("checkpoint s").ok();
    sandbox
        .feed(
            "checkpoint s --state - --tip 1",
            json!({"env": key, "only": "sk-in-the-state"}).to_string(),
        )
        .ok();
    let hit = sandbox.run("search sk-[a-z0-9-]+").json();
    assert_eq!(
        json!([hit["session"], hit["offset"], hit["text"]]),
        json!(["s", 1, format!("KEY=\"{key}\"")])
    );
    assert_eq!(sandbox.human("search in-the-state").ok().stdout, "s:3:snapshot: sk-in-the-state\n");

    assert_eq!(sandbox.run("fork s clean --redact sk-[a-z0-9-]+").json()["redacted"], 2);
    assert_eq!(sandbox.run("verify clean").json()["offset"], 4);
    assert!(
        sandbox
            .files("sessions/clean")
            .values()
            .all(|bytes| !String::from_utf8_lossy(bytes).contains("sk-"))
    );
}

#[test]
fn a_snapshot_that_no_longer_loads_fails_restore_and_resume_refolds() {
    let sandbox = Sandbox::with("--plain", SAMPLE);
    sandbox.feed("checkpoint s --state - --tip 13", "{\"an_older\": \"shape\"}").ok();
    fs::write(
        sandbox.segment(),
        fs::read_to_string(sandbox.segment()).unwrap().replace("external@1", "summary@2"),
    )
    .unwrap();
    assert!(
        sandbox.run("restore s").fails(3, "snapshot_corrupt")["message"]
            .as_str()
            .unwrap()
            .contains("missing field")
    );
    let resumed = sandbox.run("resume s").json();
    assert_eq!(
        json!([
            resumed["checkpoint"],
            resumed["state"]["turns"],
            resumed["skipped"][0]["offset"],
            resumed["skipped"][0]["error"]
        ]),
        json!([null, 2, 14, "snapshot_corrupt"])
    );
}

#[test]
fn going_back_keeps_the_future() {
    for mode in MODES {
        let sandbox =
            Sandbox::with(mode, &SAMPLE.split_inclusive('\n').take(10).collect::<String>());
        let original = sandbox.files("sessions/s");
        assert_eq!(sandbox.run("fork s back --at 5").json()["last_offset"], 5);
        sandbox.feed("append back", notes(2)).ok();
        assert_eq!(
            ["s", "back"]
                .map(|it| sandbox.run(&format!("resume {it}")).json()["last_offset"].take()),
            [10, 7]
        );
        assert!(sandbox.files("sessions/s") == original);
    }
}

#[test]
fn old_work_is_found_by_a_word_in_a_tool_result() {
    let sandbox = Sandbox::with("--chain", SAMPLE);
    sandbox.feed("append other", notes(3)).ok();
    assert_eq!(
        sandbox.human("search assertion").ok().stdout,
        "s:4:tool_result: assertion failed: !is_leap(1900)\n"
    );
}
