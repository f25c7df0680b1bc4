//! `ls`, `show`, `tail`, `search` and `completions`.

use std::fs;
use std::io::Read;

use serde_json::{Value, json};

use crate::sandbox::{BINARY, INTERRUPTED, MODES, SAMPLE, Sandbox, event, notes};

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
fn ls_takes_no_record_that_a_copy_adds_for_activity() {
    let sandbox = Sandbox::with("--chain", SAMPLE);
    sandbox.run("checkpoint s").ok();
    sandbox.run("fork s redacted --redact leap").ok();
    sandbox.run("salvage s salvaged").ok();
    let last_event: Value = serde_json::from_str(SAMPLE.lines().last().unwrap()).unwrap();
    let rows = sandbox.run("ls").ok().lines();
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| &row["last_activity"])),
        [&last_event["ts"]; 3]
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
fn search_takes_its_flags_and_says_by_its_exit_code_whether_it_found_anything() {
    let sandbox = Sandbox::with("--chain", &(result("one Needle\tin (hay)") + &result("a needle")));
    assert_eq!(
        sandbox.human("search -i needle").ok().stdout,
        "s:1:tool_result: one Needle in (hay)\ns:2:tool_result: a needle\n"
    );
    assert_eq!(
        sandbox.run("search -F (hay) s").json(),
        json!({
            "session": "s", "offset": 1, "type": "tool_result", "field": "payload.result",
            "text": "one Needle\tin (hay)", "match": "(hay)",
        })
    );
    sandbox.run("search NEEDLE").fails(5, "no_match");
    sandbox.run("search (").fails(2, "invalid_pattern");
    sandbox.run("search needle other").fails(5, "session_not_found");
}

#[test]
fn search_and_usage_check_the_records_that_they_use_and_the_others_on_request() {
    let used =
        event("t", "turn_completed", json!({"usage": {"input_tokens": 1234}, "note": "needle"}));
    let sandbox = Sandbox::with("--chain", &(notes(1) + &result("hay") + &used + &notes(1)));
    let sound = fs::read_to_string(sandbox.segment()).unwrap();
    for command in ["search needle", "usage"] {
        fs::write(sandbox.segment(), sound.replace("\"hay", "\"hey")).unwrap();
        assert_eq!(sandbox.run(command).ok().lines().len(), 1);
        assert_eq!(sandbox.run(&format!("{command} --verify")).fails(3, "damaged")["offset"], 2);
        fs::write(sandbox.segment(), sound.replace(":1234}", ":4321}")).unwrap();
        let run = sandbox.run(command);
        assert_eq!((&run.fails(3, "damaged")["offset"], &*run.stdout), (&json!(3), ""));
    }
}

#[test]
fn search_passes_over_a_session_that_is_removed_meanwhile_unless_it_was_named() {
    // Each of these has more hits than a pipe and a thread's backlog hold. So none of the eight
    // threads gets to `z` until the output is read.
    let sandbox = Sandbox::new();
    let full = ["a", "b", "c", "d", "e", "f", "g", "h"];
    for session in full {
        sandbox.feed(&format!("append {session}"), result(&"needle\n".repeat(10_000))).ok();
    }
    for (named, code) in [(Vec::new(), 0), ([&full[..], &["z"]].concat(), 5)] {
        sandbox.feed("append z", result("needle")).ok();
        let mut search =
            sandbox.program(BINARY).args(["search", "needle"]).args(named).spawn().unwrap();
        search.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        sandbox.run("rm z --yes").ok();

        let output = search.wait_with_output().unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), errors.is_empty()), (Some(code), code == 0), "{errors}");
        assert_eq!(String::from_utf8(output.stdout).unwrap().lines().count(), 80_000);
    }
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            Sandbox::new().human(&format!("completions {shell}")).ok().stdout.contains("salvage")
        );
    }
}

#[test]
fn a_time_in_another_unit_is_stored_as_given_and_listed_and_filtered_by_its_date() {
    let sandbox = Sandbox::new();
    let times =
        [json!(1790000000.5), json!(1790000000500_u64), json!("2026-09-21T16:13:20.5+02:00")];
    for (session, ts) in ["seconds", "millis", "text"].into_iter().zip(times) {
        let event = json!({"family": "loop", "type": "turn_started", "ts": ts, "payload": {"prompt": "hi"}});
        sandbox.feed(&format!("append {session}"), event.to_string()).ok();
        assert_eq!(sandbox.run(&format!("read {session}")).json()["ts"], ts);
        assert!(sandbox.human(&format!("show {session}")).ok().stdout.contains("2026-09-21 14:13"));
    }
    assert_eq!(sandbox.human("ls").ok().stdout.matches("2026-09-21 14:13").count(), 3);
    for command in ["ls", "search hi"] {
        let count =
            |day| sandbox.run(&format!("{command} --since {day} --until {day}")).lines().len();
        assert_eq!([count("2026-09-21"), count("2026-09-22"), count("1970-01")], [3, 0, 0]);
    }
}
