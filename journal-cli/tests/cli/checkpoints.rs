//! `checkpoint`, `restore` and `resume`.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{INTERRUPTED, MODES, SAMPLE, Sandbox, event, notes};

#[test]
fn restore_uses_the_newest_snapshots_fold_and_equals_the_full_fold() {
    for mode in MODES {
        let sandbox = Sandbox::with(mode, SAMPLE);
        assert!(
            sandbox.run("restore s").fails(5, "no_checkpoint")["message"]
                .as_str()
                .unwrap()
                .contains("resume")
        );
        let written = sandbox.run("checkpoint s").json();
        assert_eq!(json!([written["offset"], written["tip_offset"]]), json!([14, 13]));
        assert!(
            sandbox.path("sessions/s").join(written["snapshot_ref"].as_str().unwrap()).exists()
        );
        sandbox.run("checkpoint s --fold summary --reason compaction").ok();
        sandbox.feed("append s", SAMPLE).ok();
        assert_eq!(
            sandbox.run("checkpoint s --tip-only").json(),
            json!({"offset": 29, "tip_offset": 28, "snapshot_ref": null})
        );

        let rows = [
            ("", json!(["summary@2", 29, 29])),
            ("--checkpoint 14", json!(["transcript@3", 14, 29])),
            ("--fold summary@1 --full", json!(["summary@2", null, 29])),
            ("--to 20", json!(["summary@2", 15, 20])),
            ("--to 3 --fold transcript", json!(["transcript@3", null, 3])),
        ];
        for (flags, expected) in rows {
            let restored = sandbox.run(&format!("restore s {flags}")).json();
            assert_eq!(
                json!([restored["fold"], restored["checkpoint"], restored["last_offset"]]),
                expected
            );
            let full = format!(
                "restore s --full --fold {} --to {}",
                restored["fold"].as_str().unwrap(),
                restored["last_offset"]
            );
            assert_eq!(restored["state"], sandbox.run(&full).json()["state"]);
        }
        sandbox.run("restore s --checkpoint 14 --fold summary").fails(6, "fold_mismatch");
    }
}

#[test]
fn each_refusal_has_its_name_and_exit_code_and_appends_nothing() {
    let reserve = format!("{SAMPLE}{}", event("t", "reserve", json!({})));
    let rows = [
        (notes(1).leak() as &str, "", "", 6, "no_tip"),
        (INTERRUPTED, "", "", 6, "mid_turn"),
        (&reserve, "--tip-only", "", 6, "mid_reserve"),
        (SAMPLE, "--state - --tip 14", "{}", 6, "invalid_tip"),
        (SAMPLE, "--state - --tip 14 --if-due", "{}", 6, "invalid_tip"),
        (SAMPLE, "--state - --tip 13", "[]", 2, "unrestorable_snapshot"),
        (SAMPLE, "--state - --tip 13", "{\"a\":1,\"a\":2}", 2, "unrestorable_snapshot"),
        (SAMPLE, "--state - --tip 13", "{\0}\0", 2, "unrestorable_snapshot"),
        (SAMPLE, "--state -", "{}", 2, "usage"),
        (SAMPLE, "--tip-only --fold summary", "", 2, "usage"),
        (SAMPLE, "--reason because", "", 2, "usage"),
        (SAMPLE, "--fold mine", "", 2, "unknown_fold"),
    ];
    for (lines, flags, input, code, name) in rows {
        let sandbox = Sandbox::with("--chain", lines);
        let before = sandbox.files("sessions");
        sandbox.feed(&format!("checkpoint s {flags}"), input).fails(code, name);
        assert!(sandbox.files("sessions") == before, "{name}");
    }
}

#[test]
fn another_programs_state_comes_back_with_its_tail() {
    let sandbox = Sandbox::with("--chain", SAMPLE);
    let first = sandbox.run("resume s --fold external").json();
    assert_eq!((&first["state"], first["tail"].as_array().unwrap().len()), (&Value::Null, 13));

    fs::write(sandbox.path("state.json"), "\u{feff}{\r\n  \"mine\": [1, 2]\r\n}\r\n").unwrap();
    sandbox.run("checkpoint s --state state.json --tip 12").ok();
    sandbox.run("checkpoint s --tip-only").ok();
    sandbox.feed("append s", notes(1) + INTERRUPTED).ok();
    for command in ["restore s", "resume s", "restore s --fold external@1"] {
        let restored = sandbox.run(command).json();
        let tail: Vec<_> =
            restored["tail"].as_array().unwrap().iter().map(|record| &record["id"]).collect();
        assert_eq!(
            json!([restored["fold"], restored["checkpoint"], restored["state"], tail]),
            json!(["external@1", 14, {"mine": [1, 2]}, [13, 17, 18]])
        );
    }
    sandbox.run("restore s --fold external@2").fails(6, "fold_mismatch");
}

#[test]
fn if_due_waits_for_enough_records_and_for_the_turn_to_end() {
    for kind in ["", "--tip-only", "--state state.json --tip 13"] {
        let sandbox = Sandbox::with("--chain", SAMPLE);
        fs::write(sandbox.path("state.json"), "{}").unwrap();
        let ask = || sandbox.run(&format!("checkpoint s --if-due {kind}")).json();
        assert_eq!(ask(), json!({"offset": null, "tip_offset": null, "snapshot_ref": null}));
        sandbox
            .feed("append s", event("t", "turn_started", json!({"prompt": "x".repeat(20_000)})))
            .ok();
        assert_eq!(ask()["skipped"], "mid_turn");
        sandbox.run("resume s --close").ok();
        assert_eq!([ask()["offset"].take(), ask()["offset"].take()], [json!(16), Value::Null]);
        assert_eq!(sandbox.run("read s --from 16").json()["reason"], "auto");
    }
}

#[test]
fn the_stand_in_fold_and_a_journal_with_no_conversation_get_warnings() {
    let sandbox = Sandbox::with("--plain", SAMPLE);
    for (command, operation) in
        [("checkpoint s --fold applied", "checkpoint"), ("restore s", "restore")]
    {
        let warnings = sandbox.human(command).ok().stderr;
        assert!(
            warnings.contains(&format!("(operation=\"{operation}\", session=\"s\", tip=13)")),
            "{warnings}"
        );
    }
    assert_eq!(sandbox.run("resume s --fold summary").ok().stderr, "");
    assert!(
        Sandbox::with("--chain", &notes(2)).run("resume s").ok().stderr.contains("conversational")
    );
}

#[test]
fn verify_refuses_an_altered_snapshot_and_status_lists_it() {
    for mode in MODES {
        let sandbox = Sandbox::with(mode, SAMPLE);
        let [altered, absent, _] = ["transcript", "summary", "applied"].map(|fold| {
            sandbox.run(&format!("checkpoint s --fold {fold}")).json()["snapshot_ref"].take()
        });
        let path = |file: &Value| sandbox.path("sessions/s").join(file.as_str().unwrap());
        fs::remove_file(path(&absent)).unwrap();
        if mode == "--chain" {
            let verified = sandbox.run("verify s").json();
            assert_eq!([&verified["snapshots"], &verified["snapshots_missing"]], [2, 1]);
        }

        fs::write(path(&altered), r#"{"turns":[]}"#).unwrap();
        assert_eq!(sandbox.run("verify s").fails(3, "snapshot_corrupt")["offset"], 14);
        let run = sandbox.run("status s");
        assert!(run.stderr.contains("does not match its hash"), "{run:?}");
        let status = run.json();
        let corrupt = json!([{"offset": 14, "file": altered, "reason": "does not match its hash"}]);
        assert_eq!(
            ["state", "snapshots", "snapshots_missing", "snapshots_corrupt"]
                .map(|key| &status[key]),
            [&json!("ok"), &json!(1), &json!(1), &corrupt]
        );
        assert!(sandbox.human("status s").ok().stdout.contains(altered.as_str().unwrap()));
    }
}

#[test]
fn the_deepest_value_that_an_append_takes_is_checkpointed_and_printed() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    let deep = nested(125);
    let line = event("t", "item_completed", json!({"item_type": "odd", "value": "DEEP"}));
    let sandbox = Sandbox::with("--chain", &line.replace("\"DEEP\"", &deep));
    sandbox.run("checkpoint s").ok();
    sandbox.run("verify s").ok();
    for command in ["restore s", "resume s", "restore s --full", "show s"] {
        assert!(sandbox.run(command).ok().stdout.contains(&deep), "{command}");
    }
    let state = format!("{{\"a\":{}}}", nested(64));
    sandbox.feed("checkpoint s --state - --tip 1", state).fails(2, "unrestorable_snapshot");
}

/// Only Linux enforces `ulimit -d`.
#[cfg(target_os = "linux")]
#[test]
fn a_large_transcript_takes_little_more_memory_than_its_json() {
    let message = json!({"item_type": "message", "content": "x".repeat(1 << 20)});
    let turn = event("t", "turn_started", json!({}))
        + &event("t", "item_completed", message)
        + &event("t", "turn_completed", json!({}));
    let sandbox = Sandbox::with("--plain", &turn.repeat(60));
    let capped = |mib: u32, command| {
        sandbox.shell(&format!("ulimit -d {} && journal --json {command} >/dev/null", mib << 10))
    };
    for command in ["resume s", "checkpoint s", "restore s"] {
        capped(100, command).ok();
    }
    sandbox.feed("append s", turn.repeat(40)).ok();
    capped(150, "resume s").ok();
    let refusal = capped(110, "checkpoint s").fails(2, "unrestorable_snapshot");
    assert!(refusal["message"].as_str().unwrap().contains("--fold summary"), "{refusal}");
    capped(100, "checkpoint s --fold summary").ok();
}

#[test]
fn status_names_a_conflict_copy_of_a_segment() {
    let sandbox = Sandbox::with("--chain", SAMPLE);
    let copy = "journal/000001 (conflicted copy).jsonl";
    fs::copy(sandbox.segment(), sandbox.path("sessions/s").join(copy)).unwrap();
    assert!(sandbox.human("status s").ok().stderr.contains(copy));
    let status = sandbox.run("status s").json();
    assert_eq!(json!([status["state"], status["stray_files"]]), json!(["ok", [copy]]));
}
