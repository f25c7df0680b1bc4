//! `import` and `export`: their flags, what they print, and how they exit. What is stored is tested
//! in `journal-import`.

use std::fs;
use std::io::Write;

use serde_json::json;

use crate::sandbox::{BINARY, SAMPLE, Sandbox};

const CLAUDE: &str = include_str!("../../samples/claude.jsonl");
const CODEX: &str = include_str!("../../samples/codex.jsonl");
const PI: &str = include_str!("../../samples/pi.jsonl");

/// A sandbox whose session `s` is the import of `transcript`.
fn imported(transcript: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.feed("import s", transcript).ok();
    sandbox
}

/// The first `count` lines.
fn head(transcript: &str, count: usize) -> String {
    transcript.split_inclusive('\n').take(count).collect()
}

#[test]
fn an_import_says_what_it_added() {
    let sandbox = Sandbox::new();
    let import = |text: &str| sandbox.exec(&["import", "s", "-"], text).ok();
    assert_eq!(import(&CLAUDE[..20]).stdout, "nothing to import yet\n");
    let run = import(&CLAUDE[..head(CLAUDE, 7).len() + 20]);
    assert_eq!(
        run.stdout,
        "imported 7 lines of a Claude Code transcript into s: 1 turn, 1 tool call; the last turn is still open\n"
    );
    assert_eq!(run.stderr, "warning: line 8 is half written, and waits for the next import\n");

    fs::write(sandbox.path("t.jsonl"), CLAUDE).unwrap();
    assert_eq!(
        sandbox.run("import s t.jsonl").json(),
        json!({
            "format": "claude", "lines": 24, "new_lines": 17, "bad_lines": 0, "turns": 2,
            "tool_calls": 4, "appended": 43, "last_offset": 59, "open_turn": false,
            "waiting_line": null, "subagents": 0, "side_files": 0,
        })
    );
    assert_eq!(import(CLAUDE).stdout, "nothing new: s has all 24 lines\n");
}

#[test]
fn the_flags_choose_the_format_and_make_the_session() {
    let (sandbox, file) =
        (Sandbox::new(), "{\"type\":\"user\",\"message\":{\"content\":\"Hi\"}}\n");
    sandbox.feed("import s", file).fails(2, "unknown_format");
    sandbox.feed("import s --format other", file).fails(2, "usage");
    assert_eq!(
        sandbox.feed("import s --format claude --plain --title Mine", file).json()["turns"],
        1
    );
    let status = sandbox.run("status s").json();
    assert_eq!(json!([status["chained"], status["meta"]["title"]]), json!([false, "Mine"]));
}

#[test]
fn the_first_hundred_bad_lines_are_named_and_all_are_exported_as_they_were() {
    let (sandbox, bad) = (Sandbox::new(), b"\xff\x1b[2J\n".repeat(102));
    let run = sandbox.exec(&["import", "s"], [PI.as_bytes(), &bad].concat()).ok();
    let warnings: Vec<_> = run.stderr.lines().collect();
    assert_eq!(
        (warnings.len(), warnings[0], warnings[100]),
        (
            101,
            "warning: line 19: not UTF-8; it is kept as text",
            "warning: 2 more lines kept as text"
        )
    );
    sandbox.shell("journal export s > out").ok();
    assert!(fs::read(sandbox.path("out")).unwrap().ends_with(&bad));
}

#[test]
fn a_refused_import_has_its_exit_code_and_says_what_to_do() {
    let utf16: Vec<u8> = PI.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let rewritten = CLAUDE.replace("whole suite", "other suite");
    let too_long = "x".repeat(65 << 20);
    let rows: [(&str, &[u8], _, _); 8] = [
        (
            "new",
            &utf16,
            (2, "invalid_event", Some(1)),
            "UTF-16; convert it to UTF-8, as with `iconv",
        ),
        ("new", b"[{\"a\":1}]\n", (2, "invalid_event", Some(1)), "convert it with `jq -c '.[]'`"),
        ("new", SAMPLE.as_bytes(), (2, "unknown_format", None), "pi. `journal append` stores"),
        ("new --format claude", PI.as_bytes(), (2, "unknown_format", None), "; leave out --format"),
        ("new missing.jsonl", b"", (1, "io", None), "could not read missing.jsonl"),
        ("../new", b"", (2, "invalid_session_id", None), ""),
        ("s", rewritten.as_bytes(), (6, "conflict", Some(16)), "import it under a new name"),
        ("new", too_long.as_bytes(), (2, "too_large", Some(1)), "64 MiB"),
    ];
    let sandbox = imported(CLAUDE);
    for (args, input, (code, name, line), advice) in rows {
        let error = sandbox.feed(&format!("import {args}"), input).fails(code, name);
        assert!(error["message"].as_str().unwrap().contains(advice), "{error}");
        assert_eq!(error["line"].as_u64(), line, "{error}");
    }
    assert!(!sandbox.path("sessions/new").exists());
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
fn an_export_prints_only_what_is_intact() {
    let sandbox = imported(CLAUDE);
    sandbox.feed("append events", SAMPLE).ok();
    let text = fs::read_to_string(sandbox.segment()).unwrap();
    fs::write(sandbox.segment(), text.replace("slow ones", "fast ones")).unwrap();
    for (session, code, name, advice) in [
        ("events", 5, "not_imported", "`journal read events`"),
        ("other", 5, "session_not_found", "other"),
        ("s", 3, "damaged", "`journal salvage s NEW`"),
    ] {
        let run = sandbox.run(&format!("export {session}"));
        assert!(run.fails(code, name)["message"].as_str().unwrap().contains(advice), "{run:?}");
        let intact = CLAUDE.split_inclusive('\n').filter(|line| !line.contains("slow ones"));
        assert_eq!(run.stdout, String::from_iter(intact.filter(|_| session == "s")));
    }
}

#[test]
fn restore_and_resume_point_a_person_with_a_transcript_to_export() {
    let (sandbox, advice) = (imported(CLAUDE), "`journal export s --to DIR`");
    assert!(sandbox.human("restore s").stderr.contains(advice));
    assert!(sandbox.human("resume s").ok().stderr.contains(advice));
    assert_eq!(sandbox.run("resume s").ok().stderr, "");
    assert_eq!(sandbox.human("resume s --fold context").ok().stderr, "");
    assert_eq!(Sandbox::with("--chain", SAMPLE).human("resume s").ok().stderr, "");
}
