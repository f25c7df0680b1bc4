//! `fork --redact`, where it meets `import`, `export` and `verify`.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{SAMPLE, Sandbox, event};

const SAMPLES: [&str; 3] = [
    include_str!("../../samples/claude.jsonl"),
    include_str!("../../samples/codex.jsonl"),
    include_str!("../../samples/pi.jsonl"),
];
const PHRASE: &str =
    "abandon ability able about above absent absorb abstract absurd abuse access accident";

/// A Claude Code line with this prompt.
fn prompt(text: &str) -> String {
    let message = json!({"role": "user", "content": text});
    format!("{}\n", json!({"type": "user", "uuid": "u1", "sessionId": "s", "message": message}))
}

fn imported(transcript: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.feed("import s", transcript).ok();
    sandbox
}

/// Redacts `source` into `new`, and returns the text of all of its files.
fn redact(sandbox: &Sandbox, source: &str, new: &str, pattern: &str) -> String {
    sandbox.exec(&["fork", source, new, "--redact", pattern], "").ok();
    let files = sandbox.files(&format!("sessions/{new}"));
    String::from_utf8(files.into_values().flatten().collect()).unwrap()
}

fn title(sandbox: &Sandbox, session: &str) -> Value {
    sandbox.run(&format!("status {session}")).json()["meta"]["title"].take()
}

#[test]
fn a_long_key_in_an_imported_prompt_is_left_in_no_file_not_even_in_part() {
    let line = json!({"type": "user", "uuid": "u1", "sessionId": "s", "message": {"role": "user", "content": "sk-".to_owned() + &"Ab3dE".repeat(19)}});
    let sandbox = Sandbox::new();
    sandbox.feed("import s", format!("{line}\n")).ok();
    sandbox.run(r"fork s clean --redact \bsk-\w{95}").ok();
    assert!(
        sandbox
            .files("sessions/clean")
            .values()
            .all(|it| !String::from_utf8_lossy(it).contains("Ab3dE"))
    );
}

#[test]
fn a_title_that_was_cut_from_a_prompt_keeps_no_piece_of_a_match() {
    let two_lines = PHRASE.replace("about ", "about\n");
    for (secret, expected) in
        [(PHRASE, "Restore it: [REDACTED]…"), (&two_lines, "Restore it: [REDACTED]")]
    {
        let first_line = "{\"type\":\"mode\",\"sessionId\":\"s\"}\n";
        let sandbox =
            imported(&(first_line.to_owned() + &prompt(&format!(" Restore it: {secret}"))));
        sandbox.run("fork s plain").ok();
        redact(&sandbox, "s", "other", "absent_word");
        for source in ["s", "plain", "other"] {
            let new = format!("{source}-clean");
            assert!(!redact(&sandbox, source, &new, secret).contains("abandon"), "{source}");
            assert_eq!(title(&sandbox, &new), expected);
        }

        // The prompt lies past the end of this fork,
        sandbox.exec(&["fork", "s", "early", "--at", "1", "--redact", secret], "").ok();
        assert_eq!(title(&sandbox, "early"), expected);
        // and this one's source doesn't have it at all.
        sandbox.run("fork s short --at 1").ok();
        assert!(!redact(&sandbox, "short", "short-clean", secret).contains("abandon"));

        // The first release redacted the prompt, and left the title.
        redact(&sandbox, "s", "old", secret);
        let meta = sandbox.path("sessions/old/meta.json");
        let leaky = fs::read_to_string(&meta).unwrap().replace("[REDACTED]", "abandon ability");
        fs::write(meta, leaky).unwrap();
        assert!(!redact(&sandbox, "old", "old-clean", secret).contains("abandon"));
    }
}

#[test]
fn a_title_that_is_no_piece_of_a_match_is_kept() {
    let sandbox = Sandbox::new();
    sandbox.feed("import chosen --title Wallet", prompt(&format!("Restore {PHRASE}"))).ok();
    sandbox.feed("import cut", prompt(&format!("{PHRASE} hunter2"))).ok();
    for (session, secret) in [("chosen", PHRASE), ("cut", "hunter2")] {
        redact(&sandbox, session, &format!("{session}1"), secret);
        redact(&sandbox, &format!("{session}1"), &format!("{session}2"), secret);
        assert_eq!(title(&sandbox, &format!("{session}2")), title(&sandbox, session));
    }
}

#[test]
fn an_event_keeps_no_piece_of_a_match_that_its_source_line_has() {
    let arguments = r#"{"password": "hunter2", "token": "a\"b-sesame", "user": "bob"}"#;
    let call =
        json!({"type": "function_call", "name": "login", "call_id": "c", "arguments": arguments});
    let sandbox = imported(&format!("{}\n", json!({"type": "response_item", "payload": call})));
    let stored = redact(&sandbox, "s", "clean", r#""(password|token)": "\S+""#);
    assert!(!stored.contains("hunter2") && !stored.contains("sesame"), "{stored}");
    let call = &sandbox.run("resume clean").json()["state"]["turns"][0]["items"][0];
    assert_eq!(json!([call["name"], call["arguments"]["user"]]), json!(["login", "bob"]));
}

#[test]
fn a_redacted_import_is_still_a_conversation_and_a_transcript() {
    let counts = |sandbox: &Sandbox, session: &str| {
        let mut state =
            sandbox.run(&format!("resume {session} --fold summary")).json()["state"].take();
        ["records", "turns", "turns_completed", "messages", "tool_calls", "tool_results"]
            .map(|key| state[key].take())
    };
    // A lone surrogate keeps each line from being stored as JSON.
    let kept_as_text = |sample: &str| sample.replace("}\n", ",\"cut\":\"\\ud83d\"}\n");
    for sample in SAMPLES {
        for (transcript, pattern) in [
            (sample, r"[A-Za-z0-9_-]{32,}"),
            (&kept_as_text(sample), r"[A-Za-z0-9_-]{32,}"),
            (sample, r"\w{14,}"),
            (sample, r"\w{9,}"),
            (sample, r"\d{4}"),
            (&kept_as_text(sample), r"[a-zA-Z_]{12,}"),
        ] {
            let sandbox = imported(transcript);
            redact(&sandbox, "s", "clean", pattern);
            assert_eq!(counts(&sandbox, "clean"), counts(&sandbox, "s"), "{pattern}");
            assert!(!sandbox.human("show clean").ok().stdout.contains("no result yet"));
            sandbox.run("checkpoint clean").ok();

            let exported = sandbox.run("export clean").ok();
            assert_eq!(exported.stderr, "");
            let again = sandbox.feed("import again", exported.stdout).json();
            assert_eq!(again["bad_lines"], 0);
            assert_eq!(counts(&sandbox, "again"), counts(&sandbox, "s"), "{pattern}");
        }
    }
}

#[test]
fn a_redacted_import_has_the_same_context_and_responses() {
    let case = |name: &str| {
        let cases =
            concat!(env!("CARGO_MANIFEST_DIR"), "/../extensions/journal-import/tests/cases");
        std::fs::read_to_string(format!("{cases}/{name}.jsonl")).unwrap()
    };
    let outline = |sandbox: &Sandbox, session: &str| {
        let state = &sandbox.run(&format!("resume {session} --fold context")).json()["state"];
        let items = state["items"].as_array().unwrap().iter();
        let items = Value::from_iter(items.map(|item| json!([item["offset"], item["type"]])));
        (items, sandbox.run(&format!("usage {session} --by day")).ok().stdout)
    };
    // Without its last lines, pi's sample ends in a response that is taken out of the context.
    let aborted: String = SAMPLES[2].split_inclusive('\n').take(10).collect();
    for transcript in [aborted, case("claude-origins"), case("codex-subagent"), case("pi-usage")] {
        let sandbox = imported(&transcript);
        redact(&sandbox, "s", "clean", r"[a-z][a-z0-9_.]{3,}|\b[0-9a-f]{16}\b");
        assert_eq!(outline(&sandbox, "clean"), outline(&sandbox, "s"));
    }

    // The sender and the prompt are each a piece of this match.
    let sandbox = imported(&case("claude-teammate").replace("Start a tester", "Start"));
    let clean = redact(&sandbox, "s", "clean", r"(?s)tester.*force-push");
    assert!(!clean.contains("tester") && !clean.contains("force-push"));
}

#[test]
fn a_half_written_last_line_is_left_out_with_its_hash() {
    let line = prompt("key sk-live-ABCDEFGH, à bientôt").replace("u1", "u2");
    for (cut, is_finished) in [("GH", false), ("GH", true), (" bient", false)] {
        let (sandbox, first) = (Sandbox::new(), prompt("Hello"));
        // One byte less cuts the secret, or a character after it.
        let half = &line.as_bytes()[..line.find(cut).unwrap() - 1];
        fs::write(sandbox.path("s.jsonl"), [first.as_bytes(), half].concat()).unwrap();
        sandbox.run("archive s.jsonl").ok();
        let hash = sandbox.files("sessions/s/blobs").into_keys().next().unwrap();
        if is_finished {
            fs::write(sandbox.path("s.jsonl"), first.clone() + &line).unwrap();
            sandbox.run("archive s.jsonl").ok();
        }

        let stored = redact(&sandbox, "s", "clean", "sk-live-[A-Z]{8}");
        assert!(
            !stored.contains("sk-live") && !stored.contains(hash.to_str().unwrap()),
            "{stored}"
        );
        assert_eq!(sandbox.run("verify clean").ok().stderr, "");
        assert_eq!(sandbox.run("export clean --to back").ok().stderr, "");
        let back = sandbox.files("back").into_values().next().unwrap();
        assert_eq!(
            back.iter().filter(|byte| **byte == b'\n').count(),
            1 + usize::from(is_finished)
        );
        assert!(back.starts_with(first.as_bytes()) && back.ends_with(b"\n"));
    }
}

#[test]
fn a_head_from_before_the_secret_still_verifies() {
    let sandbox = Sandbox::with("--chain", SAMPLE);
    sandbox.run("checkpoint s").ok();
    let head = |session: &str| sandbox.human(&format!("verify {session}")).ok().stdout;
    let before = head("s");
    let coloured =
        "TOKEN=\x1b[01;31m\x1b[Kfakekey_\x1b[m\x1b[K0123456789abcdef0123 re\u{301}sume\u{301}";
    sandbox.feed("append s", event("t", "turn_started", json!({"prompt": coloured}))).ok();

    let stored = redact(&sandbox, "s", "clean", "fakekey_\\w{20}|r\u{e9}sum\u{e9}");
    assert!(!stored.contains("0123456789") && !stored.contains("sume"), "{stored}");
    sandbox.run(&format!("verify clean --head {before}")).ok();
    sandbox.run(&format!("verify clean --head {}", head("s"))).fails(3, "head_mismatch");
    assert_eq!(sandbox.run("restore clean").json()["checkpoint"], 14);
}
