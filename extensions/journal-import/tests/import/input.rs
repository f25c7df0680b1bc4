//! Files as they come: saved another way, partly bad, or no transcript at all.

use journal_checkpoint::folds::Transcript;
use journal_import::{Format, Importer, Input};
use serde_json::json;

use crate::fixture::{
    CLAUDE, CODEX, EVENTS, Fixture, PI, SAMPLES, Warnings, head, imported, modes, values,
};

/// The Claude sample with `line` after its fourth.
fn with_line(line: &[u8]) -> Vec<u8> {
    let (before, after) = CLAUDE.as_bytes().split_at(head(CLAUDE, 4).len());
    [before, line, b"\n", after].concat()
}

#[test]
fn marks_line_endings_and_blank_lines_change_no_hash() {
    for sample in SAMPLES {
        let clean = imported(sample).stored();
        for variant in [
            format!("\u{feff}{sample}"),
            sample.replace('\n', "\r\n"),
            format!("\n \n{}\t", sample.replace('\n', "\n\r\n")),
            sample.trim_end().to_owned(),
        ] {
            assert_eq!(imported(variant).stored(), clean);
        }
    }
}

#[test]
fn a_line_that_a_record_cannot_hold_is_named_and_exported_as_it_was() {
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(127), "]".repeat(127));
    let rows: [(&[u8], u64, &str); 8] = [
        (br#"{"type":"user","message":{"content":"secret  "#, 1, "ends inside a value"),
        (b"secret \0\x1b[2J", 1, "not JSON"),
        (br#"["secret"]"#, 1, "not a JSON object"),
        (b"100%25 \xff\xfe% secret \xe2\x82", 1, "not UTF-8"),
        (b"{\"secret\":\"caf\xe9 %41\"}", 0, "not UTF-8"),
        (br#"{"secret":1,"secret":2}"#, 0, "twice"),
        (br#"{"secret":1e999}"#, 0, "outside the range"),
        (deep.as_bytes(), 0, "nested deeper"),
    ];
    let clean = imported(CLAUDE).summary();
    for (line, bad_lines, cause) in rows {
        for (importer, _) in modes() {
            let (fixture, file) = (Fixture::new(), [b"\n", &*with_line(line)].concat());
            let import = || {
                let mut warnings = Warnings::default();
                (fixture.import_with(&importer, &file, &mut warnings).unwrap(), warnings.0)
            };
            let (outcome, warnings) = import();
            assert!(warnings.contains("line 6: ") && warnings.contains(cause), "{warnings}");
            assert!(!warnings.contains("secret"), "{warnings}");
            assert_eq!(outcome.bad_lines, bad_lines, "{cause}");
            assert_eq!(fixture.summary(), clean);

            assert_eq!(fixture.export("s", &mut ()).unwrap()[4], line);
            let (again, warnings) = import();
            assert_eq!((&*warnings, again.appended), ("", 0));
        }
    }
}

#[test]
fn an_object_is_exported_byte_for_byte_however_it_is_spelled() {
    for line in [
        " {\"z\": 1,\t\"a\": [123456789012345678901234567890, 9e-06, -0], \"id\": \"\u{2028}\"} ",
        r#"{"cut":"\ud83d","escaped":"\u00e9\/","floats":[0.10000000000000001,1.50]}"#,
        r#"{"$json":"{}","$blob":"blobs/0","data":"$picture:0;"}"#,
    ] {
        for (importer, _) in modes() {
            let (fixture, mut warnings) = (Fixture::new(), Warnings::default());
            fixture.import_with(&importer, with_line(line.as_bytes()), &mut warnings).unwrap();
            assert_eq!(warnings.0, "");
            assert_eq!(fixture.export("s", &mut ()).unwrap()[4], line.as_bytes());
        }
    }
}

#[test]
fn a_line_that_is_kept_as_text_still_gives_its_events() {
    let deep = format!("{}{}", "[".repeat(200), "]".repeat(200));
    for (input, expected) in [
        (r#"{"q":"cut \ud83d"}"#, json!({"q": "cut \u{fffd}"})),
        (r#"{"n":1e999}"#, json!(r#"{"n":1e999}"#)),
        (&deep, json!(deep)),
    ] {
        let fixture = imported(CLAUDE.replace(r#"{"command":"pytest"}"#, input));
        fixture.checkpoint().unwrap();
        let restored = journal_checkpoint::restore(&fixture.reader(), &Transcript).unwrap();
        let turns = json!(restored.state.turns());
        assert_eq!(turns[1]["items"][0]["arguments"], expected);
    }
}

#[test]
fn a_bad_first_or_last_line_is_only_a_bad_line() {
    for file in [format!("{{\"cut\":1,\n{CODEX}"), format!("{CODEX}{{\"cut\":1,\n")] {
        let outcome = Fixture::new().import(file).unwrap();
        assert_eq!((outcome.bad_lines, outcome.waiting_line, outcome.turns), (1, None, 2));
    }
}

#[test]
fn a_huge_result_is_stored_and_an_input_with_no_newline_is_refused() {
    let huge = CLAUDE.replace("42 passed", &"x".repeat(20 << 20));
    assert!(imported(&huge).exported_values() == values(&huge));
    let error = Fixture::new().import("x".repeat(65 << 20)).unwrap_err();
    assert_eq!((error.code(), error.line()), ("too_large", Some(1)));
}

#[test]
fn a_file_that_is_no_transcript_is_refused_with_the_cause_and_creates_nothing() {
    let utf16 =
        |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
    let pretty = |value| format!("{value:#}\n").into_bytes();
    let formats = "claude, codex, pi";
    let rows: [(Vec<u8>, &str, &str, &str); 11] = [
        (utf16(&format!("\u{feff}{PI}"), u16::to_le_bytes), "", "invalid_event", "UTF-16"),
        (utf16(PI, u16::to_be_bytes), "pi", "invalid_event", "UTF-16"),
        (pretty(values(PI).remove(0)), "", "invalid_event", "pretty-printed"),
        (pretty(json!(values(PI))), "pi", "invalid_event", "pretty-printed"),
        (json!(values(PI)).to_string().into(), "", "invalid_event", "one JSON array"),
        (PI.replace('\n', "\r").into(), "", "invalid_event", "CR alone"),
        (EVENTS.into(), "", "unknown_format", formats),
        ("# Notes\n".into(), "codex", "unknown_format", formats),
        ("no newline".into(), "", "unknown_format", formats),
        ("\n".into(), "", "unknown_format", "empty"),
        (PI.into(), "claude", "unknown_format", "a pi transcript"),
    ];
    for (file, format, code, cause) in rows {
        let fixture = Fixture::new();
        let importer =
            Format::from_name(format).map_or_else(Importer::new, |it| Importer::new().format(it));
        let error = fixture.import_with(&importer, file, &mut ()).unwrap_err();
        assert!(error.code() == code && error.to_string().contains(cause), "{cause}: {error}");
        assert!(!fixture.path("sessions").exists());
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named() {
    let fixture = Fixture::new();
    for path in [fixture.path("missing.jsonl"), fixture.path(".")] {
        let (error, start) =
            (Input::open(&path).unwrap_err(), format!("could not read {}", path.display()));
        assert!(error.code() == "io" && error.to_string().starts_with(&start), "{error}");
    }
}

#[test]
fn a_given_format_takes_lines_that_are_not_recognised() {
    let (fixture, file) =
        (Fixture::new(), "{\"type\":\"user\",\"message\":{\"content\":\"Hi\"}}\n");
    assert_eq!(fixture.import(file).unwrap_err().code(), "unknown_format");
    let importer = Importer::new().format(Format::Claude);
    assert_eq!(fixture.import_with(&importer, file, &mut ()).unwrap().turns, 1);
}

#[test]
fn token_counts_are_read_however_they_are_spelled() {
    let usage = |file: &str| imported(file).summary()["usage"].take();
    for count in ["900.0", "9e2", "\"900\""] {
        let respelled = PI.replace("\"input\":900", &format!("\"input\":{count}"));
        assert_ne!(respelled, PI);
        assert_eq!(usage(&respelled), usage(PI));
    }
}

#[test]
fn a_path_that_is_no_file_is_not_worth_another_try() {
    let dir = tempfile::tempdir().unwrap();
    for path in [dir.path().to_owned(), dir.path().join("absent")] {
        let error = Input::open(path).unwrap_err();
        assert_eq!((error.code(), error.is_retryable()), ("io", false));
    }
}
