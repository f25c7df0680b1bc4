//! Files as they come: saved another way, partly bad, or no transcript at all.

use std::fs;

use serde_json::json;

use super::{CLAUDE, CODEX, PI, SAMPLES, head, imported, stored, summary, values};
use crate::sandbox::{MODES, SAMPLE, Sandbox};

/// The Claude sample with `line` after its fourth.
fn with_line(line: &[u8]) -> Vec<u8> {
    let (before, after) = CLAUDE.as_bytes().split_at(head(CLAUDE, 4).len());
    [before, line, b"\n", after].concat()
}

#[test]
fn marks_line_endings_and_blank_lines_change_no_hash() {
    for sample in SAMPLES {
        let clean = stored(&imported(sample));
        for variant in [
            format!("\u{feff}{sample}"),
            sample.replace('\n', "\r\n"),
            format!("\n \n{}\t", sample.replace('\n', "\n\r\n")),
            sample.trim_end().to_owned(),
        ] {
            assert_eq!(stored(&imported(variant)), clean);
        }
    }
}

#[test]
fn a_line_that_a_record_cannot_hold_is_named_and_exported_as_it_was() {
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(125), "]".repeat(125));
    let rows: [(&[u8], u64, &str); 11] = [
        (br#"{"type":"user","message":{"content":"secret  "#, 1, "ends inside a value"),
        (b"secret \0\x1b[2J", 1, "not JSON"),
        (br#"["secret"]"#, 1, "not a JSON object"),
        (b"100%25 \xff\xfe% secret \xe2\x82", 1, "not UTF-8"),
        (b"{\"secret\":\"caf\xe9 %41\"}", 0, "not UTF-8"),
        (br#"{"secret":1,"secret":2}"#, 0, "twice"),
        (br#"{"secret":"cut \ud83d"}"#, 0, "lone surrogate"),
        (br#"{"secret":0.10000000000000001}"#, 0, "more digits"),
        (br#"{"secret":0.1234567890123456789012345}"#, 0, "more digits"),
        (br#"{"secret":1e999}"#, 0, "outside the range"),
        (deep.as_bytes(), 0, "nested deeper"),
    ];
    let clean = summary(&imported(CLAUDE));
    for (line, bad_lines, cause) in rows {
        for mode in MODES {
            let sandbox = Sandbox::new();
            let file = [b"\n", &*with_line(line)].concat();
            let run = sandbox.feed(&format!("import s {mode}"), &file);
            assert!(run.stderr.contains("line 6: ") && run.stderr.contains(cause), "{run:?}");
            assert!(!run.stderr.contains("secret"), "{run:?}");
            assert_eq!(run.json()["bad_lines"], bad_lines, "{cause}");
            assert_eq!(summary(&sandbox), clean);

            sandbox.shell("journal export s > out").ok();
            let exported = fs::read(sandbox.path("out")).unwrap();
            assert_eq!(exported.split(|&byte| byte == b'\n').nth(4), Some(line));
            let again = sandbox.feed("import s", &file);
            assert_eq!(
                (again.stderr.clone(), &again.json()["appended"]),
                (String::new(), &json!(0))
            );
        }
    }
}

#[test]
fn values_that_a_record_can_hold_stay_json() {
    let line =
        "{\"hash\":[123456789012345678901234567890,9e-06],\"id\":\"\u{2028}\",\"type\":\"new\"}";
    let sandbox = imported(with_line(line.as_bytes()));
    assert!(stored(&sandbox).contains(r#""payload":{"json":{"hash":"#));
    let exported = sandbox.run("export s").ok().stdout;
    assert_eq!(exported.split('\n').nth(4), Some(&*line.replace("9e-06", "9.0e-6")));
}

#[test]
fn a_line_that_is_kept_as_text_still_gives_its_events() {
    let deep = format!("{}{}", "[".repeat(200), "]".repeat(200));
    for (input, expected) in [
        (r#"{"q":"cut \ud83d"}"#, json!({"q": "cut \u{fffd}"})),
        (r#"{"n":1e999}"#, json!(r#"{"n":1e999}"#)),
        (&deep, json!(deep)),
    ] {
        let sandbox = imported(CLAUDE.replace(r#"{"command":"pytest"}"#, input));
        sandbox.run("checkpoint s").ok();
        let turns = &sandbox.run("restore s").json()["state"]["turns"];
        assert_eq!(turns[1]["items"][0]["arguments"], expected);
    }
}

#[test]
fn a_bad_first_or_last_line_is_only_a_bad_line() {
    for file in [format!("{{\"cut\":1,\n{CODEX}"), format!("{CODEX}{{\"cut\":1,\n")] {
        let result = Sandbox::new().feed("import s", file).json();
        assert_eq!(json!([result["bad_lines"], result["waiting_line"]]), json!([1, null]));
        assert_eq!(result["turns"], 2);
    }
}

#[test]
fn a_huge_result_is_stored_and_a_line_past_the_limit_is_named() {
    let huge = CLAUDE.replace("42 passed", &"x".repeat(20 << 20));
    let sandbox = Sandbox::new();
    let file = format!("{huge}{}\n", json!({"data": "x".repeat(64 << 20)}));
    assert_eq!(sandbox.feed("import s", file).fails(2, "too_large")["line"], 25);
    assert!(sandbox.run("export s").ok().lines() == values(&huge));
}

#[test]
fn a_file_that_is_no_transcript_is_refused_with_the_cause_and_creates_nothing() {
    let utf16 =
        |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
    let pretty = |value| format!("{value:#}\n").into_bytes();
    let formats = "claude, codex, pi";
    let rows: [(Vec<u8>, &str, &str, &str); 11] = [
        (utf16(&format!("\u{feff}{PI}"), u16::to_le_bytes), "", "invalid_event", "UTF-16"),
        (utf16(PI, u16::to_be_bytes), "--format pi", "invalid_event", "UTF-16"),
        (pretty(values(PI).remove(0)), "", "invalid_event", "pretty-printed"),
        (pretty(json!(values(PI))), "--format pi", "invalid_event", "pretty-printed"),
        (json!(values(PI)).to_string().into(), "", "invalid_event", "one JSON array"),
        (PI.replace('\n', "\r").into(), "", "invalid_event", "CR alone"),
        (SAMPLE.into(), "", "unknown_format", formats),
        ("# Notes\n".into(), "--format codex", "unknown_format", formats),
        ("no newline".into(), "", "unknown_format", formats),
        ("\n".into(), "", "unknown_format", "empty"),
        (PI.into(), "--format claude", "unknown_format", "a pi transcript"),
    ];
    for (file, flags, code, cause) in rows {
        let sandbox = Sandbox::new();
        let error = sandbox.feed(&format!("import s {flags}"), file).fails(2, code);
        assert!(error["message"].as_str().unwrap().contains(cause), "{cause}: {error}");
        assert!(!sandbox.path("sessions").exists());
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named() {
    for path in ["missing.jsonl", "."] {
        let error = Sandbox::new().run(&format!("import s {path}")).fails(1, "io");
        assert!(error["message"].as_str().unwrap().contains(&format!("could not read {path}")));
    }
}

#[test]
fn a_given_format_takes_lines_that_are_not_recognised() {
    let (sandbox, file) =
        (Sandbox::new(), "{\"type\":\"user\",\"message\":{\"content\":\"Hi\"}}\n");
    sandbox.feed("import s", file).fails(2, "unknown_format");
    assert_eq!(sandbox.feed("import s --format claude", file).json()["turns"], 1);
}

#[test]
fn token_counts_are_read_however_they_are_spelled() {
    let usage = |file: &str| summary(&imported(file))["usage"].take();
    for count in ["900.0", "9e2", "\"900\""] {
        let respelled = PI.replace("\"input\":900", &format!("\"input\":{count}"));
        assert_ne!(respelled, PI);
        assert_eq!(usage(&respelled), usage(PI));
    }
}
