//! `secrets`, `redact` and `--redact-secrets`. The library's tests have the rules; these have what the command adds.

use std::fs;

use serde_json::json;

use crate::sandbox::Sandbox;

const CLAUDE: &str = include_str!("../../samples/claude.jsonl");

/// A GitHub token. It is put together here, so that no scanner takes this file for a leak.
pub fn key(number: u32) -> String {
    format!("{}p_Zq7Lm2Rt9Vb4Kd8Hs1Nw6Yc3Jf5Pg0Ta{number:04}", "gh")
}

fn note(text: &str) -> String {
    format!("{}\n", json!({ "note": text }))
}

/// Whether any file below `dir` has `text`, as it is stored.
fn holds(sandbox: &Sandbox, dir: &str, text: &str) -> bool {
    sandbox.files(dir).values().any(|bytes| String::from_utf8_lossy(bytes).contains(text))
}

#[test]
fn secrets_lists_each_key_masked_and_nothing_for_a_clean_store() {
    let sandbox = Sandbox::with("--chain", &(note("clean") + &note(&key(1))));
    sandbox.feed("import clean", CLAUDE).ok();
    let row =
        json!({"session": "s", "offset": 2, "rule": "github-token", "preview": "ghp_Zq7L…0001"});
    assert_eq!(sandbox.run("secrets").json(), row);
    assert_eq!(sandbox.human("secrets s").ok().stdout, "s:2:github-token: ghp_Zq7L…0001\n");
    let clean = sandbox.human("secrets cle").ok();
    let note = format!("note: no secrets in 1 session in {}\n", sandbox.path("sessions").display());
    assert_eq!((&*clean.stdout, clean.stderr), ("", note));
    sandbox.run("secrets absent").fails(5, "session_not_found");
}

#[test]
fn redact_shows_its_counts_and_asks_and_then_says_what_is_left_to_do() {
    let sandbox = Sandbox::with("--chain", &note(&format!("{} hunter2 -opensesame", key(1))));
    sandbox.feed("import cart", CLAUDE).ok();
    for usage in ["redact s", "redact --secrets", "redact s --all --secrets"] {
        assert_eq!(sandbox.human(usage).code, 2, "{usage}");
    }
    sandbox.run("redact s -e x* -y").fails(2, "invalid_pattern");
    sandbox.run("redact ca --secrets -y").fails(5, "session_not_found");
    sandbox.run("redact s --secrets").fails(2, "not_confirmed");
    let args = ["redact", "-e", "hunter2", "-e", "-opensesame", "s"];
    let refused = sandbox.exec(&args, "n\n");
    assert!(
        refused.stderr.starts_with("s: 2 matches\nRedact 2 matches in 1 session"),
        "{refused:?}"
    );
    assert!(refused.code == 2 && holds(&sandbox, "sessions", "hunter2"));

    let done = sandbox.exec(&args, "y\n").ok().stdout;
    assert!(done.starts_with("redacted 2 matches in s\n") && done.contains("push --all --replace"));
    assert!(done.contains("Rotate the secret") && !done.contains("archive"), "{done}");
    let import = sandbox.human("redact cart -e cent -y").ok();
    assert!(
        import.stdout.contains("`archive` can't mask") && import.stderr.is_empty(),
        "{import:?}"
    );
    assert_eq!(
        sandbox.run("redact --all --secrets -y").json(),
        json!({"session": "s", "redacted": 1})
    );
    assert_eq!(sandbox.run("read s").json()["note"], "[REDACTED] [REDACTED] [REDACTED]");
    assert_eq!(
        sandbox.human("redact --all --secrets").ok().stdout,
        "nothing matched in 2 sessions\n"
    );
    sandbox.run("verify").ok();
}

#[test]
fn a_session_that_is_open_or_encrypted_fails_the_run_and_stops_no_other() {
    let sandbox = Sandbox::with("--chain", &note(&key(1)));
    let mut harness = sandbox.spawn("append open --ack");
    assert_eq!(harness.ask(note(&key(2)).trim_end()), "1");
    let run = sandbox.run("redact --all --secrets -y --wait 0");
    assert!(
        run.fails(4, "journal_locked")["message"].as_str().unwrap().starts_with("open was not")
    );
    assert_eq!(run.lines(), [json!({"session": "s", "redacted": 1})]);
    assert_eq!(harness.finish(), Some(0));

    let sealed =
        json!({"type": "langgraph_checkpoint", "langgraph": {"sealed": "aes", "base64": "AA=="}});
    sandbox.feed("append open", sealed.to_string()).ok();
    assert_eq!(sandbox.run("redact open --secrets -y").fails(6, "encrypted")["offset"], 2);
    assert!(!holds(&sandbox, "sessions", &key(2)));
}

#[test]
fn the_flag_masks_before_anything_is_stored_and_is_off_by_default() {
    let (sandbox, transcript) = (Sandbox::new(), CLAUDE.replace("off by a cent", &key(1)));
    fs::write(sandbox.path("t.jsonl"), &transcript).unwrap();
    let batch = format!("{}\n", json!(["batch", [{"note": key(1)}]]));
    sandbox.feed(&format!("append a --redact-secrets --title {}", key(1)), note(&key(1))).ok();
    sandbox.feed("append a --redact-secrets --atomic", note(&key(1))).ok();
    sandbox.feed("append a --redact-secrets --ack", batch).ok();
    sandbox.run(&format!("import b t.jsonl --redact-secrets --title {}", key(1))).ok();
    sandbox.run("archive t.jsonl --redact-secrets --no-pack").ok();
    assert!(!holds(&sandbox, "sessions", &key(1)[..6]));
    assert_eq!(sandbox.run("read a").ok().stdout.matches("[REDACTED]").count(), 3);
    assert_eq!(
        sandbox.human("export b").ok().stdout,
        CLAUDE.replace("off by a cent", "[REDACTED]")
    );

    sandbox.run("import c t.jsonl").ok();
    assert_eq!(sandbox.human("export c").ok().stdout, transcript);
}

#[test]
fn a_run_that_is_killed_leaves_whole_sessions_and_the_next_one_finishes() {
    let sandbox = Sandbox::with("--chain", &note(&key(1)).repeat(200));
    let names = Vec::from_iter((0..8).map(|number| format!("s{number}")));
    names.iter().for_each(|name| drop(sandbox.run(&format!("fork s {name}")).ok()));
    for name in names.iter().step_by(2) {
        // The kill comes once this session's new version has been begun.
        let mut run = sandbox.spawn("redact --all --secrets -y");
        let draft = sandbox.path(&format!("sessions/.aside~0~{name}"));
        while !draft.exists() && run.child.try_wait().unwrap().is_none() {
            std::thread::yield_now();
        }
        drop(run);
        for name in &names {
            let records = sandbox.run(&format!("read {name}")).ok().stdout;
            let counts = [&*key(1), "[REDACTED]"].map(|text| records.matches(text).count());
            assert!(counts == [200, 0] || counts == [0, 200], "{name}: {counts:?}");
        }
        sandbox.run("verify").ok();
    }
    sandbox.run("redact --all --secrets -y").ok();
    assert!(!holds(&sandbox, "sessions", &key(1)));
}
