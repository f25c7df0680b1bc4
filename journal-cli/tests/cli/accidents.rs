//! What happens to sessions in people's hands: other folders beside them, links, editors, sync
//! tools, and copies taken while they are written.

use std::fs;
use std::io::Write;

use serde_json::{Value, json};

use crate::sandbox::{BINARY, MODES, SAMPLE, Sandbox, event, notes};

#[test]
fn no_command_touches_a_repository_in_the_base() {
    let sandbox = Sandbox::with("--chain", SAMPLE);
    sandbox.shell("cd sessions; mkdir -p .git/refs; echo 'ref: refs/heads/main' >.git/HEAD; : >.git/HEAD.0.tmp").ok();
    let before = sandbox.files("sessions/.git");
    assert_eq!(sandbox.run("ls").ok().lines().len(), 1);
    assert_eq!(sandbox.run("gc").json()["skipped"], json!([]));
    sandbox.run("search leap").ok();
    let transcript = include_str!("../../samples/pi.jsonl");
    for (command, input) in
        [("append .git", SAMPLE), ("import .git", transcript), ("fork s .git", "")]
    {
        sandbox.feed(command, input).fails(6, "session_exists");
    }
    for command in
        ["rm", "rm --yes", "gc", "status", "checkpoint", "resume --close", "show", "tail"]
    {
        sandbox.run(&format!("{command} .git")).fails(5, "session_not_found");
    }
    sandbox.run("salvage .git new").fails(5, "session_not_found");
    assert_eq!(sandbox.files("sessions/.git"), before);
}

#[test]
fn removing_a_linked_session_says_that_its_data_stays() {
    let sandbox = Sandbox::with("--chain", SAMPLE);
    sandbox
        .shell(
            "mv sessions/s elsewhere; ln -s ../elsewhere sessions/s; ln -s ../elsewhere sessions/t",
        )
        .ok();
    let target = sandbox.path("elsewhere").canonicalize().unwrap().display().to_string();
    let asked = sandbox.exec(&["rm", "s"], "y\n").ok();
    assert!(asked.stderr.starts_with("Remove the link s?"), "{asked:?}");
    assert_eq!(asked.stdout, format!("removed the link s; its data is still in {target}\n"));
    assert_eq!(sandbox.run("rm t --yes").json(), json!({"removed": "t", "kept": target}));
    assert!(sandbox.files("sessions").is_empty());
    assert_eq!(sandbox.run("verify elsewhere --dir .").json()["offset"], 13);
}

fn assert_salvaged_whole(report: &Value, copied: u64) {
    assert_eq!(report["copied"], copied, "{report}");
    for list in ["unverified", "altered"] {
        assert_eq!(report[list], json!([]), "{report}");
    }
}

#[test]
fn damage_from_tools_is_named_and_the_chain_still_proves_what_is_salvaged() {
    type Change = fn(String) -> String;
    const SEGMENT: &str = "journal/000001.jsonl";
    let accidents: [(&str, Change, &str, u64); 6] = [
        (SEGMENT, |text| text.replace('\n', "\r\n"), "ends in CRLF", 13),
        (SEGMENT, |text| format!("\u{feff}{text}"), "byte-order mark", 13),
        (
            SEGMENT,
            |text| text.split_inclusive('\n').take(9).collect(),
            "while the session was being written",
            9,
        ),
        (SEGMENT, |text| text[..text.len() - 9].into(), "while the session was being written", 12),
        ("meta.json", |text| "\0".repeat(text.len()), "meta.json is missing, zeroed", 13),
        ("meta.json", |_| String::new(), "meta.json is missing, zeroed", 13),
    ];
    for (file, change, cause, left) in accidents {
        let sandbox = Sandbox::with("--chain", SAMPLE);
        let path = sandbox.path("sessions/s").join(file);
        fs::write(&path, change(fs::read_to_string(&path).unwrap())).unwrap();
        let error = sandbox.run("verify s").fails(3, "damaged");
        assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
        let report = sandbox.run("salvage s new").json();
        assert_salvaged_whole(&report, left);
        let gaps = if left < 13 { json!([{"from": left + 1, "to": 13}]) } else { json!([]) };
        assert_eq!(report["gaps"], gaps);
        sandbox.run("verify new").ok();
    }
}

#[test]
fn an_edit_among_converted_line_endings_is_still_found() {
    let sandbox = Sandbox::with("--chain", SAMPLE);
    let text = fs::read_to_string(sandbox.segment()).unwrap();
    fs::write(sandbox.segment(), text.replace('\n', "\r\n").replace("Thanks.", "Oh no.")).unwrap();
    let report = sandbox.run("salvage s new").json();
    assert_eq!(report["altered"], json!([{"from": 9, "to": 9}]));
    assert_eq!(report["unverified"], json!([{"from": 9, "to": 13}]));
}

#[test]
fn a_conflict_copy_of_a_segment_is_named() {
    let sandbox = Sandbox::with("--chain", SAMPLE);
    let copies =
        ["journal/000001 (conflicted copy).jsonl", "journal/000001.sync-conflict-20260101.jsonl"];
    for name in copies.into_iter().chain(["journal/._000001.jsonl"]) {
        fs::copy(sandbox.segment(), sandbox.path("sessions/s").join(name)).unwrap();
    }
    assert_eq!(sandbox.run("salvage s new").json()["stray_files"], json!(copies));
    assert!(sandbox.human("salvage s other").ok().stdout.contains(copies[0]));
}

#[test]
fn salvage_beside_a_live_writer_copies_whole_records_up_to_one_end() {
    for mode in MODES {
        let sandbox = Sandbox::with(mode, &notes(300));
        let mut writer =
            sandbox.program(BINARY).args(["append", "s", "--segment-cap", "2KiB"]).spawn().unwrap();
        let (mut input, (stop, stopped)) =
            (writer.stdin.take().unwrap(), std::sync::mpsc::channel::<()>());
        let reports = std::thread::scope(|scope| {
            scope.spawn(move || {
                // Bounded, in case the salvages are slow.
                for _ in (0..200).take_while(|_| stopped.try_recv().is_err()) {
                    input.write_all(notes(20).as_bytes()).unwrap();
                }
            });
            let reports = [1, 2, 3].map(|number| sandbox.run(&format!("salvage s new{number}")));
            let _ = stop.send(());
            reports
        });
        assert!(writer.wait().unwrap().success());
        for report in reports.map(|run| run.json()) {
            assert_salvaged_whole(&report, report["copied"].as_u64().unwrap().max(300));
            assert_eq!(
                (&report["gaps"], &report["unreadable"]),
                (&json!([]), &json!([])),
                "{report}"
            );
        }
    }
}

#[test]
fn ls_goes_by_events_and_shows_a_prompt_s_text() {
    let sandbox = Sandbox::with("--chain", SAMPLE);
    let picture = json!({"type": "image", "source": {"type": "base64", "data": "iVBORw0KGgo="}});
    let prompt = json!({"prompt": [picture, {"type": "text", "text": "What is this?"}]});
    sandbox.feed("append newer", event("t1", "turn_started", prompt)).ok();
    let listed = || {
        let rows = sandbox.run("ls").ok().lines().into_iter();
        rows.map(|row| [&row["last_activity"], &row["first_prompt"]].map(Value::clone))
            .collect::<Vec<_>>()
    };
    let before = listed();
    assert_eq!(before[0][1], "[image]\nWhat is this?");
    sandbox.feed("append s --ack", "[\"checkpoint\",{\"tip_only\":true}]\n".repeat(70)).ok();
    assert_eq!(listed(), before);
    sandbox.run("salvage s copy").ok();
    assert_eq!(listed()[1..], [before[1].clone(), before[1].clone()]);
}
