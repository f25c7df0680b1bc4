//! Importing again: after the file grew, after a crash, and after the session was used.

use std::fs;
use std::io::Write;

use serde_json::{Value, json};

use super::{CLAUDE, CODEX, PI, SAMPLES, head, imported, stored, summary, values};
use crate::sandbox::{BINARY, SAMPLE, Sandbox, notes};

#[test]
fn a_file_imported_as_it_grows_gives_the_records_of_one_import() {
    for sample in SAMPLES {
        let (sandbox, mut start) = (Sandbox::new(), 0);
        for (number, line) in (1..).zip(sample.split_inclusive('\n')) {
            let import = |len| sandbox.feed("import s", &sample.as_bytes()[..start + len]).json();
            let half = import(line.len() / 2);
            assert_eq!((&half["waiting_line"], &half["appended"]), (&json!(number), &json!(0)));
            assert_eq!(import(line.len() - 1)["new_lines"], 1, "a whole object needs no newline");
            assert_eq!(import(line.len())["appended"], 0);
            start += line.len();
        }
        assert_eq!(stored(&sandbox), stored(&imported(sample)));
    }
}

#[test]
fn a_power_cut_at_any_record_is_completed_by_the_next_import() {
    for sample in SAMPLES {
        let whole = stored(&imported(sample));
        let sandbox = imported(head(sample, 1));
        let early_head = fs::read(sandbox.path("sessions/s/HEAD")).unwrap();
        for (end, _) in whole.match_indices('\n') {
            for cut in [end + 1, whole.len().min(end + 40)] {
                fs::write(sandbox.segment(), &whole.as_bytes()[..cut]).unwrap();
                fs::write(sandbox.path("sessions/s/HEAD"), &early_head).unwrap();
                sandbox.feed("import s", sample).ok();
                assert!(fs::read(sandbox.segment()).unwrap() == whole.as_bytes(), "cut at {cut}");
            }
        }
    }
}

#[test]
fn a_killed_import_is_completed_by_the_next() {
    let long = CODEX.repeat(400);
    let sandbox = Sandbox::new();
    let mut child = sandbox.program(BINARY).args(["import", "s"]).spawn().unwrap();
    // A pipe holds little, so when this returns the import is well under way, and can't be done.
    child.stdin.as_mut().unwrap().write_all(&long.as_bytes()[..long.len() * 9 / 10]).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();

    let result = sandbox.feed("import s", &long).json();
    assert!(
        (1..result["lines"].as_u64().unwrap()).contains(&result["new_lines"].as_u64().unwrap())
    );
    assert_eq!(sandbox.run("verify s").json(), imported(&long).run("verify s").json());
}

#[test]
fn a_fork_that_ends_among_the_records_of_a_line_is_completed() {
    let sandbox = imported(PI);
    let conversation = |id: &str| sandbox.run(&format!("restore {id} --full")).json();
    for offset in 1..=stored(&sandbox).lines().count() {
        sandbox.run(&format!("fork s f{offset} --at {offset}")).ok();
        sandbox.feed(&format!("import f{offset}"), PI).ok();
        assert_eq!(conversation(&format!("f{offset}")), conversation("s"));
    }
}

#[test]
fn an_unfinished_turn_stays_open() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.feed("import s", head(CLAUDE, 7)).json()["open_turn"], true);
    sandbox.run("checkpoint s").fails(6, "mid_turn");
    assert_eq!(sandbox.run("resume s").json()["interrupted"]["calls"][0]["call_id"], "toolu_01");
}

#[test]
fn after_a_turn_is_closed_later_items_go_in_a_new_one() {
    let sandbox = imported(head(CLAUDE, 7));
    sandbox.run("resume s --close").ok();
    sandbox.run("checkpoint s").ok();
    sandbox.feed("append s", notes(1)).ok();
    sandbox.feed("import s", head(CLAUDE, 10)).ok();
    sandbox.feed("import s", CLAUDE).ok();

    let turns = &sandbox.run("resume s").json()["state"]["turns"];
    assert_eq!(turns[0]["status"], "canceled");
    assert_eq!((&turns[1]["prompt"], &turns[1]["status"]), (&Value::Null, &json!("completed")));
    let late = &turns[1]["items"][0];
    assert_eq!((&late["type"], &late["name"]), (&json!("tool_result"), &json!("Bash")));
    assert_eq!(sandbox.run("export s").ok().lines(), values(CLAUDE));
}

#[test]
fn closing_at_any_line_loses_no_item_and_counts_usage_once() {
    for sample in SAMPLES {
        let whole = summary(&imported(sample));
        for lines in 1..sample.lines().count() {
            let sandbox = imported(head(sample, lines));
            sandbox.run("resume s --close").ok();
            sandbox.feed("import s", sample).ok();
            let after = summary(&sandbox);
            for key in ["usage", "messages", "tool_calls", "errors"] {
                assert_eq!(after[key], whole[key], "{key}, closed after line {lines}");
            }
            let conversation = sandbox.run("restore s --full").json();
            for turn in conversation["state"]["turns"].as_array().unwrap() {
                assert!(turn["status"] != "open" && turn["status"] != "implicit", "{turn}");
            }
        }
    }
}

#[test]
fn a_file_that_does_not_continue_the_session_is_a_conflict_and_changes_nothing() {
    let continued = imported(head(CLAUDE, 15));
    continued.feed("append s", SAMPLE).ok();
    let rewritten = CLAUDE.replace("whole suite", "other suite");
    for (sandbox, file, cause) in [
        (imported(head(CLAUDE, 20)), &*rewritten, "line 16 is not the one"),
        (imported(CLAUDE), &head(CLAUDE, 9), "the file has 9 lines"),
        (imported(CLAUDE), &CLAUDE[..20], "no whole line"),
        (imported(CLAUDE), PI, "another format"),
        (Sandbox::with("--chain", &notes(2)), CLAUDE, "records that were not imported"),
        (continued, CLAUDE, "a turn that was not imported"),
    ] {
        let before = sandbox.files("sessions");
        let error = sandbox.feed("import s", file).fails(6, "conflict");
        assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
        assert!(sandbox.files("sessions") == before, "{cause}");
    }
}

#[test]
fn a_session_that_is_being_written_takes_no_import() {
    let sandbox = imported(head(CLAUDE, 4));
    let mut writer = sandbox.spawn("append s --ack");
    writer.ask("{}");
    sandbox.feed("import s", CLAUDE).fails(4, "journal_locked");
}
