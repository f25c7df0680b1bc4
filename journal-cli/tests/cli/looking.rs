//! `ls`, `show`, `tail`, `search` and `completions`.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{INTERRUPTED, MODES, SAMPLE, Sandbox, event, notes};

fn result(text: &str) -> String {
    event("t", "item_completed", json!({"item_type": "tool_result", "result": text}))
}

#[test]
fn ls_sorts_by_what_the_records_say_and_never_by_file_times() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run("ls").ok().stdout, "");
    sandbox.feed("append undated", notes(1)).ok();
    sandbox.feed("append newer --title 日本語のタイトル", INTERRUPTED.to_owned() + &notes(1)).ok();
    sandbox.feed("append older", SAMPLE.replace("\"ts\":179", "\"ts\":169")).ok();
    sandbox.feed("append future", "{\"ts\":9000000000000000}").ok();
    let mut writer = sandbox.spawn("append older --ack");
    writer.ask("{}");
    fs::write(sandbox.path("sessions/README"), "not a session").unwrap();

    let mut rows = sandbox.run("ls").ok().lines();
    assert_eq!(
        (rows.len(), &rows[0]["session"], &rows[3]["session"]),
        (4, &json!("future"), &json!("older"))
    );
    rows.retain(|row| row["session"] == "newer" || row["session"] == "older");
    let rows = rows
        .iter()
        .map(|row| json!([row["title"], row["first_prompt"], row["records"], row["writing"]]));
    assert_eq!(
        Value::from_iter(rows),
        json!([
            ["日本語のタイトル", "Now publish the release.", 3, false],
            [null, "The leap year test fails. Can you fix it?", 14, true]
        ])
    );
    let table = sandbox.human("ls").ok().stdout;
    let column = table.find("TITLE").unwrap();
    assert_eq!(
        table.lines().last().unwrap().chars().skip(column).collect::<String>(),
        "[writing] The leap year test fails. Can you fix it?"
    );
}

#[test]
fn show_reads_as_a_conversation() {
    let sandbox = Sandbox::with(
        "--title Leap",
        &SAMPLE.split_inclusive('\n').skip(8).chain([INTERRUPTED]).collect::<String>(),
    );
    let shown = sandbox.human("show s").ok().stdout;
    let (heading, turns) = shown.split_once("\n\n").unwrap();
    assert!(heading.starts_with("session s  Leap\n"));
    assert_eq!(
        turns,
        "\
turn 1  2026-09-21 14:13  offset 1
> Thanks. Run everything and commit.
  ● shell cargo test && git commit -am 'Fix century leap years'
    │ 14 passed; 0 failed
    │ [main 3f2a9c1] Fix century leap years
  All 14 tests pass, and the fix is committed as 3f2a9c1.
  completed  tokens: 2310 in, 64 out

turn 2  2026-09-21 14:13  offset 6
> Now publish the release.
  ● shell git push --tags
    no result yet
  still open
"
    );
    assert_eq!(
        sandbox.run("show s").ok().lines(),
        *sandbox.run("resume s").json()["state"]["turns"].as_array().unwrap()
    );
}

#[test]
fn show_folds_long_output_unless_told_not_to() {
    let sandbox = Sandbox::with("--chain", &result(&notes(100)));
    let (folded, full) =
        (sandbox.human("show s").ok().stdout, sandbox.human("show s --full").ok().stdout);
    assert!(
        folded.contains("… 96 more lines") && !folded.contains("100}") && full.contains("100}"),
        "{folded}"
    );
}

#[test]
fn tail_prints_the_newest_lines_and_follows_across_segments_and_restarts() {
    for mode in MODES {
        let sandbox = Sandbox::with(&format!("{mode} --segment-cap 500"), &notes(30));
        for (tail, read) in
            [("", "21"), ("-n 3", "28"), ("-n 0", "31"), ("-n 99", "1"), ("--from 5", "5")]
        {
            assert_eq!(
                sandbox.human(&format!("tail s {tail}")).ok().stdout,
                sandbox.human(&format!("read s --from {read}")).stdout
            );
        }
        let mut follower = sandbox.spawn("tail s -f -n 1");
        let mut followed = follower.next_line() + "\n";
        for _ in 0..3 {
            sandbox.feed("append s", notes(15)).ok();
            followed.extend((0..15).map(|_| follower.next_line() + "\n"));
        }
        assert_eq!(followed, sandbox.human("read s --from 30").stdout);
    }
}

#[test]
fn search_matches_decoded_text() {
    for mode in MODES {
        let lines = [
            result("say \"hi\"\nC:\\temp/a\tb"),
            result("Ünïcode 設定 😀"),
            "{\"status\":404,\"a.b\":[\"(x)\"]}\n".to_owned(),
        ];
        let sandbox = Sandbox::with(mode, &lines.concat());
        let rows: [(&[&str], &[u64]); 12] = [
            (&["say \"hi\""], &[1]),
            (&["\"\\nC:"], &[1]),
            (&["-F", "C:\\temp/a\tb"], &[1]),
            (&["^C.*b$"], &[1]),
            (&["-i", "üNÏ"], &[2]),
            (&["\\p{Han}+ 😀"], &[2]),
            (&["\\b[4a]"], &[1, 3, 3]),
            (&["-F", "(x)"], &[3]),
            (&["-F", "\\n"], &[]),
            (&["üNÏ"], &[]),
            (&["tool_result|loop|1\\.2\\.0"], &[]),
            (&["[0-9a-f]{64}"], &[]),
        ];
        for (args, offsets) in rows {
            let run = sandbox.exec(&[&["search", "--json"], args].concat(), "");
            let found: Vec<_> =
                run.lines().iter().map(|hit| hit["offset"].as_u64().unwrap()).collect();
            assert_eq!(
                (&*found, run.code),
                (offsets, if offsets.is_empty() { 5 } else { 0 }),
                "{args:?}"
            );
        }
        sandbox.run("search (").fails(2, "invalid_pattern");
    }
}

#[test]
fn search_finds_text_that_another_writer_escaped() {
    let sandbox = Sandbox::with("--plain", "{\"text\":\"needle a/b\"}");
    fs::write(
        sandbox.segment(),
        "{\"id\":1,\"text\":\"n\\u0065edle\"}\n{\"id\":2,\"text\":\"a\\/b\"}\n",
    )
    .unwrap();
    assert_eq!(
        sandbox.human("search needle|a/b").ok().stdout,
        "s:1:record: needle\ns:2:record: a/b\n"
    );
}

#[test]
fn search_keeps_its_order_over_a_session_that_is_split_between_threads() {
    let sandbox = Sandbox::with(
        "--segment-cap 1MiB",
        &result(&format!("{}\nneedle", "hay ".repeat(1000))).repeat(2000),
    );
    let offsets: Vec<_> = sandbox
        .run("search needle")
        .ok()
        .lines()
        .iter()
        .map(|hit| hit["offset"].as_u64().unwrap())
        .collect();
    assert_eq!(offsets, Vec::from_iter(1..=2000));
}

#[test]
fn search_reports_imported_text_once_and_still_finds_what_only_the_source_has() {
    let source = |line: Value| {
        format!("{}\n", json!({"family": "meta", "type": "source_line", "payload": {"line": line}}))
    };
    let lines = [
        source(
            json!({"output": "one needle", "again": "{\"cmd\":\"one needle\"}", "extra": "a pin"}),
        ),
        result("one needle"),
        source(json!({"echo": "1→one needle", "extra": "a pin", "new": "no needle"})),
        result("one needle"),
    ];
    let sandbox = Sandbox::with("--chain", &lines.concat());
    assert_eq!(
        sandbox.human("search needle|pin").ok().stdout,
        "s:1:source_line: a pin\ns:2:tool_result: one needle\ns:3:source_line: no needle\ns:4:tool_result: one needle\n"
    );
}

#[test]
fn search_finds_what_only_a_title_or_a_source_lines_key_or_number_has() {
    let line =
        json!({"family": "meta", "type": "source_line", "payload": {"json": {"a_key": 4111}}});
    let sandbox = Sandbox::with("--title a_title", &line.to_string());
    let found =
        ["a_key", "4111", "a_title"].map(|it| sandbox.human(&format!("search {it}")).ok().stdout);
    assert_eq!(
        found.concat(),
        "s:1:source_line: a_key\ns:1:source_line: 4111\ns:0:title: a_title\n"
    );
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            Sandbox::new().human(&format!("completions {shell}")).ok().stdout.contains("salvage")
        );
    }
}
