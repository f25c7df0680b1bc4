//! `append`.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{MODES, SAMPLE, Sandbox, event, notes};

#[test]
fn a_file_as_people_save_it_gives_the_same_journal() {
    let variants = [
        format!("\u{feff}{SAMPLE}"),
        SAMPLE.replace('\n', "\r\n"),
        format!("\n{}", SAMPLE.replace('\n', "\n \t\r\n\n")),
        SAMPLE.trim_end().to_owned(),
        SAMPLE.replace("\n{", "\n\u{feff} {"),
    ];
    for mode in MODES {
        let clean = Sandbox::with(mode, SAMPLE).files("sessions/s/journal");
        for variant in &variants {
            let sandbox = Sandbox::new();
            fs::write(sandbox.path("in.jsonl"), variant).unwrap();
            assert_eq!(
                sandbox.run(&format!("append s in.jsonl {mode}")).json(),
                json!({"appended": 13, "last_offset": 13})
            );
            assert!(sandbox.files("sessions/s/journal") == clean);
        }
    }
}

#[test]
fn a_bad_line_stops_it_with_the_earlier_lines_stored_unless_it_is_atomic() {
    let deep = format!("{{\"a\":{}", "[".repeat(100_000));
    let long = format!("{{\"a\":{}}}", "1".repeat(1001));
    let rows: [(&[u8], &str, &str); 12] = [
        (br#"{"id":"SECRET"}"#, "invalid_event", "`id`"),
        (br#"{"kind":"checkpoint"}"#, "invalid_event", "journal checkpoint"),
        (br#"["checkpoint",{}]"#, "invalid_event", "array"),
        (b"SECRET", "invalid_event", "byte 1"),
        (b"{\"a\":\"\xe9\"}", "invalid_event", "UTF-8"),
        (br#"{"a":1,"a":2}"#, "invalid_event", "twice"),
        (br#"{"cost":1e400}"#, "invalid_event", "`cost`"),
        (br#"{"pi":3.14159265358979323846}"#, "invalid_event", "`pi`"),
        (b"{", "invalid_event", "pretty-printed"),
        (b"{}\r{}", "invalid_event", "CR alone"),
        (deep.as_bytes(), "too_deep", "127"),
        (long.as_bytes(), "too_large", "digits"),
    ];
    for (line, code, mention) in rows {
        for (flag, stored) in [("", 2), ("--atomic", 0)] {
            let sandbox = Sandbox::with("--chain", "{}");
            let run = sandbox
                .feed(&format!("append s {flag}"), [b"{}\n\n{}\n", line, b"\n{}\n"].concat());
            let error = run.fails(2, code);
            assert_eq!(
                (&error["line"], &error["appended"]),
                (&json!(4), &json!(stored)),
                "{error}"
            );
            assert!(
                run.stderr.contains(mention)
                    && !run.stderr.contains("SECRET")
                    && run.stdout.is_empty(),
                "{error}"
            );
            assert_eq!(sandbox.run("verify s").json()["offset"], 1 + stored);
        }
    }
}

#[test]
fn utf16_is_named_whichever_way_it_is_saved() {
    for text in [SAMPLE.to_owned(), format!("\u{feff}{SAMPLE}")] {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let run = Sandbox::new()
                .feed("append s", text.encode_utf16().flat_map(order).collect::<Vec<_>>());
            assert!(run.fails(2, "invalid_event")["message"].as_str().unwrap().contains("UTF-16"));
        }
    }
}

#[test]
fn a_line_past_the_limit_is_refused_without_waiting_for_its_end() {
    let run =
        Sandbox::new().shell("{ echo '{}'; tr '\\0' x </dev/zero; } | journal append s --json");
    assert_eq!(run.fails(2, "too_large")["appended"], 1);
}

#[test]
fn a_refused_start_creates_no_session() {
    let sandbox = Sandbox::new();
    sandbox.feed("append s --atomic", "{}\nbad").fails(2, "invalid_event");
    sandbox.run("append s no-such-file").fails(1, "io");
    sandbox.run("append s .").fails(1, "io");
    sandbox.run("append s --expect 3").fails(6, "conflict");
    sandbox.run("append s --plain --chain").fails(2, "usage");
    sandbox.run("append s --segment-cap lots").fails(2, "usage");
    assert!(!sandbox.path("sessions").exists());
}

#[test]
fn flags_set_the_mode_the_cap_the_title_and_the_expected_end() {
    let sandbox = Sandbox::new();
    sandbox.feed("append s - --plain --segment-cap 1KiB --title hello --expect 0", notes(100)).ok();
    let status = sandbox.run("status s").json();
    assert_eq!(json!([status["chained"], status["meta"]["title"]]), json!([false, "hello"]));
    assert_eq!(
        fs::canonicalize(sandbox.path("")).unwrap().to_str(),
        status["meta"]["cwd"].as_str()
    );
    assert_eq!(sandbox.files("sessions/s/journal").len(), 5);

    sandbox.feed("append s --chain", "{}").fails(6, "unchained_journal");
    assert_eq!(sandbox.feed("append s --expect 99", "{}").fails(6, "conflict")["offset"], 100);
    assert_eq!(sandbox.feed("append s --expect 100", "{}").json()["last_offset"], 101);
    sandbox
        .shell("chmod g+w sessions; journal append s --private --json")
        .fails(6, "untrusted_dir");
}

#[test]
fn the_base_is_the_flag_then_the_variable_then_the_home_directory() {
    let sandbox = Sandbox::new();
    let script = "journal --dir a append s && journal append s --dir b && journal append s && \
                  RAXOL_SESSIONS_DIR= HOME=$PWD journal append s";
    sandbox.shell(script).ok();
    assert!(
        ["a", "b", "sessions", ".raxol/sessions"]
            .iter()
            .all(|base| sandbox.path(base).join("s/HEAD").exists())
    );
}

#[test]
fn a_second_writer_is_refused_with_the_pid_and_admitted_once_the_first_is_killed() {
    for mode in MODES {
        let sandbox = Sandbox::new();
        let mut first = sandbox.spawn(&format!("append s --ack {mode}"));
        assert_eq!(first.ask("{}"), "1");
        for command in ["append s", "checkpoint s", "resume s --close", "rm s --yes"] {
            assert_eq!(
                sandbox.feed(command, "{}").fails(4, "journal_locked")["pid"],
                first.child.id()
            );
        }
        assert_eq!(first.ask("{}"), "2");
        drop(first);
        assert!(sandbox.path("sessions/s/writer.lock").exists());
        assert_eq!(sandbox.feed("append s --ack", "{}\n{}").ok().stdout, "3\n4\n");
    }
}

#[test]
fn the_pipe_takes_checkpoint_requests_and_outlives_their_refusal() {
    let sandbox = Sandbox::new();
    let mut pipe = sandbox.spawn("append s --ack");
    let mut ask = |line: &str| serde_json::from_str::<Value>(&pipe.ask(line.trim_end())).unwrap();
    assert_eq!(ask(&event("t", "turn_started", json!({}))), 1);
    assert_eq!(ask(r#"["checkpoint", {}]"#)["error"], "mid_turn");
    assert_eq!(ask(&event("t", "turn_completed", json!({}))), 2);
    for malformed in
        [r#"["checkpoint", {"state": {}}]"#, r#"["checkpoint", {"typo": 1}]"#, r#"["checkpoint""#]
    {
        assert_eq!(ask(malformed)["error"], "usage");
    }
    assert_eq!(
        ask(r#"["checkpoint", {"fold": "summary", "if_due": true}]"#)["offset"],
        Value::Null
    );
    assert_eq!(ask(r#"["checkpoint", {"state": {"b": 1, "a": 2}, "tip": 2}]"#)["offset"], 3);
    assert_eq!(ask("{}"), 4);
    assert_eq!(pipe.finish(), Some(0));
    assert!(sandbox.run("restore s").ok().stdout.contains(r#""state":{"b":1,"a":2}"#));
}

#[test]
fn input_is_stored_even_if_nobody_reads_the_acks() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("in"), notes(100_000)).unwrap();
    let run = sandbox
        .shell("journal append s in --ack | head -n 1; journal read s | head -n 1 | wc -l")
        .ok();
    assert_eq!(
        (run.stdout.split_whitespace().collect(), run.stderr.as_str()),
        (vec!["1", "1"], "")
    );
    assert_eq!(sandbox.run("verify s").json()["offset"], 100_000);
}

/// Only Linux says how much a process has read.
#[cfg(target_os = "linux")]
#[test]
fn a_checkpoint_request_on_the_pipe_reads_only_what_is_new() {
    let turn = [
        event("t", "turn_started", json!({"prompt": "x".repeat(10_000)})),
        event("t", "turn_completed", json!({})),
    ];
    let sandbox = Sandbox::with("--chain", &turn.concat().repeat(200));
    let mut pipe = sandbox.spawn("append s --ack");
    let counters = format!("/proc/{}/io", pipe.child.id());
    let mut read_after_turn = || {
        let [_, tip] = turn.each_ref().map(|line| pipe.ask(line.trim_end()));
        let state = format!(r#""state":{{}},"tip":{tip}"#);
        for content in
            [r#""fold":"transcript""#, r#""fold":"summary""#, r#""tip_only":true"#, &state]
        {
            let reply = pipe.ask(&format!(r#"["checkpoint",{{"if_due":true,{content}}}]"#));
            assert!(reply.starts_with(r#"{"offset":"#), "{reply}");
        }
        let counters = fs::read_to_string(&counters).unwrap();
        counters.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
    };
    let first = read_after_turn();
    let read = (0..20).map(|_| read_after_turn()).last().unwrap() - first;
    assert!(read < 20 * (128 << 10), "{read} bytes for 20 turns of 10 KB");
}

#[test]
fn input_with_a_key_is_one_batch_that_is_stored_once() {
    for mode in MODES {
        let sandbox = Sandbox::new();
        sandbox.feed("append s --key k", "{}\nbad").fails(2, "invalid_event");
        sandbox.exec(&["append", "s", "--key", "", "--json"], "{}").fails(2, "invalid_option");
        assert!(!sandbox.path("sessions").exists());

        let send = || sandbox.feed(&format!("append s --key k --expect 0 {mode}"), notes(2)).json();
        assert_eq!(send(), json!({"appended": 2, "last_offset": 2, "repeated": false}));
        sandbox.feed("append s", "{}").ok();
        assert_eq!(send(), json!({"appended": 2, "last_offset": 2, "repeated": true}));
        assert_eq!(sandbox.feed("append s --key k --ack", notes(2)).ok().stdout, "1\n2\n");
        let said = sandbox.exec(&["append", "s", "--key", "k"], notes(2)).ok().stdout;
        assert!(said.starts_with("repeated"), "{said}");
        assert_eq!(sandbox.feed("append s --key k", notes(1)).fails(6, "conflict")["offset"], 1);
        assert_eq!(sandbox.run("read s").lines().len(), 3);
    }
}

#[test]
fn a_command_that_writes_can_wait_for_the_lock() {
    let sandbox = Sandbox::new();
    let mut first = sandbox.spawn("append s --ack");
    assert_eq!(first.ask("{}"), "1");
    let second = sandbox.spawn("append s --ack --wait 600");
    // While these wait and give up, the second writer finds the session locked too.
    for command in ["append s", "checkpoint s", "resume s --close", "rm s --yes"] {
        let error = sandbox.run(&format!("{command} --wait 0.1")).fails(4, "journal_locked");
        assert_eq!(error["pid"], first.child.id());
    }
    assert_eq!(first.finish(), Some(0));
    assert_eq!({ second }.ask("{}"), "2");

    for bad in ["-1", "soon", "5s", "NaN", "inf", "1e99"] {
        let error = sandbox.run(&format!("append s --wait {bad}")).fails(2, "usage");
        assert!(error["message"].as_str().unwrap().contains("number of seconds"), "{error}");
    }
}

#[test]
fn a_new_session_names_the_parent_that_started_it() {
    let sandbox = Sandbox::with("--chain", &notes(3));
    let parents = |id| sandbox.run(&format!("status {id}")).json()["meta"]["parents"].clone();
    let spawned_at = |offset| json!([{"session_id": "s", "offset": offset, "relation": "spawn"}]);
    sandbox.feed("append a --parent s", "{}").ok();
    sandbox.feed("import b --parent s@2", include_str!("../../samples/pi.jsonl")).ok();
    sandbox.feed("append a --parent gone", "{}").ok();
    assert_eq!((parents("a"), parents("b")), (spawned_at(3), spawned_at(2)));

    sandbox.run("append c --parent gone").fails(5, "session_not_found");
    for bad in ["s@4", "s@", "s@x", "@1", "../s"] {
        sandbox.run(&format!("append c --parent {bad}")).fails(2, "usage");
    }
    assert!(!sandbox.path("sessions/c").exists());
}

#[test]
fn a_bad_rewind_is_refused_by_its_line_but_a_stored_one_is_copied() {
    let rewind = r#"{"family":"meta","payload":{"to":9},"type":"rewind"}"#;
    let sandbox = Sandbox::with("--plain", r#"{"note":"SECRET"}"#);
    for (flag, stored) in [("--atomic", 0), ("", 1)] {
        let run = sandbox.feed(&format!("append s {flag}"), format!("{{}}\n\n{rewind}"));
        let error = run.fails(2, "invalid_rewind");
        assert_eq!((&error["line"], &error["appended"]), (&json!(3), &json!(stored)));
    }

    let stored = rewind.replacen('{', r#"{"id":3,"schema_version":"1.2.0","#, 1);
    let records = fs::read_to_string(sandbox.segment()).unwrap();
    fs::write(sandbox.segment(), format!("{records}{stored}\n")).unwrap();
    for (copy, command) in
        [("a", "fork s a"), ("b", "fork s b --redact SECRET"), ("c", "salvage s c")]
    {
        sandbox.run(command).ok();
        assert_eq!(sandbox.run(&format!("read {copy}")).lines()[2]["type"], "rewind", "{command}");
    }
}
