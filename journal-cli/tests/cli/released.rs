//! What commit a4615fc stored, in `tests/released`, opens whole and goes on.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{SAMPLE, Sandbox};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released");
const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/samples");

/// The sessions whose state the release got wrong. They have a test of their own.
const MISREAD: [&str; 4] =
    ["raxol-approval", "raxol-iterations", "raxol-iterations-crashed", "raxol-rewind"];

/// A sandbox with a copy of the stored sessions and of the remote.
fn released() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("cp -R '{FIXTURE}/sessions' '{FIXTURE}/remote' .")).ok();
    sandbox
}

/// Each session's name, and what the release printed for it.
fn expectations() -> Vec<(String, Value)> {
    let text = fs::read_to_string(format!("{FIXTURE}/expected.jsonl")).unwrap();
    let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.map(|line| (line["session"].as_str().unwrap().to_owned(), line)).collect()
}

/// Later versions may print more keys, but none may change or go.
#[track_caller]
pub fn assert_includes(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => {
            then.iter()
                .for_each(|(key, it)| assert_includes(&now[key], it, &format!("{path}.{key}")));
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_includes(now, then, path));
        }
        // A fold's version may rise.
        (Value::String(now), Value::String(then)) if path.ends_with(".fold") => {
            assert_eq!(now.split('@').next(), then.split('@').next(), "{path}");
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

#[test]
fn every_session_reads_and_restores_as_it_did() {
    let (sandbox, expected) = (released(), expectations());
    assert_eq!(sandbox.run("ls").ok().lines().len(), expected.len());
    for (session, then) in &expected {
        let status = sandbox.run(&format!("status {session}")).json();
        assert_includes(&status, &then["status"], &format!("status {session}"));
        if MISREAD.contains(&session.as_str()) {
            continue;
        }
        let resumed = sandbox.run(&format!("resume {session}")).json();
        assert_includes(&resumed, &then["resume"], &format!("resume {session}"));
        for (fold, then) in then["full"].as_object().unwrap() {
            let now = sandbox.run(&format!("restore {session} --full --fold {fold}")).json();
            assert_includes(&now, then, &format!("{fold} of {session}"));
        }
        for offset in then["status"]["checkpoints"].as_array().unwrap() {
            let restored = sandbox.run(&format!("restore {session} --checkpoint {offset}")).json();
            let fold = restored["fold"].as_str().unwrap().split('@').next().unwrap();
            let then = if fold == "external" { &then["resume"] } else { &then["full"][fold] };
            assert_includes(&restored["state"], &then["state"], &format!("{session} at {offset}"));
        }
    }
    assert_eq!(sandbox.files("sessions"), sandbox.files(&format!("{FIXTURE}/sessions")));
}

#[test]
fn a_checkpoint_of_the_release_hides_no_rewind_round_or_open_call() {
    let sandbox = released();
    for command in ["resume", "restore"] {
        let turns =
            |session| sandbox.run(&format!("{command} {session}")).json()["state"]["turns"].take();
        let field = |list: &Value, key| {
            Value::from_iter(list.as_array().unwrap().iter().map(|it| it[key].clone()))
        };
        assert_eq!(field(&turns("raxol-rewind"), "prompt"), json!(["name a fruit", "name a tree"]));
        let rounds = turns("raxol-iterations");
        assert_eq!(field(&rounds, "status"), json!(["completed"]));
        assert_eq!(rounds[0]["usage"], json!({"input_tokens": 60}));
        assert_eq!(turns("raxol-approval")[0]["items"][1]["content"]["decision"], "allow");
    }
    let open = || sandbox.run("resume raxol-iterations-crashed").json()["interrupted"].take();
    assert_eq!(open()["calls"][0]["offset"], 5);
    sandbox.run("checkpoint raxol-iterations-crashed").ok();
    assert_eq!(open()["calls"][0]["offset"], 5);
    sandbox.run("resume raxol-iterations-crashed --close").ok();
    assert_eq!(open(), json!({"turns": [], "calls": [], "approvals": [], "reserves": []}));
}

#[test]
fn every_session_takes_more_turns_and_checkpoints() {
    let sandbox = released();
    for (session, then) in expectations() {
        let before = sandbox.run(&format!("read {session}")).ok().stdout;
        sandbox.run(&format!("resume {session} --close")).ok();
        sandbox.feed(&format!("append {session}"), SAMPLE).ok();
        for fold in ["applied", "summary", "transcript"] {
            sandbox.run(&format!("checkpoint {session} --fold {fold}")).ok();
            let state = |flag| {
                sandbox.run(&format!("restore {session} --fold {fold} {flag}")).json()["state"]
                    .take()
            };
            assert_eq!(state(""), state("--full"), "{fold} of {session}");
        }
        assert!(sandbox.run(&format!("read {session}")).ok().stdout.starts_with(&before));
        if let Some(hash) = then["status"]["tip_hash"].as_str() {
            let offset = &then["status"]["last_offset"];
            sandbox.run(&format!("verify {session} --head {offset}:{hash}")).ok();
        }
    }
}

#[test]
fn every_import_goes_on_and_exports() {
    let sandbox = released();
    for tool in ["claude", "codex", "pi"] {
        let source = fs::read_to_string(format!("{SAMPLES}/{tool}.jsonl")).unwrap();
        let lines: Vec<Value> =
            source.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
        for (part, new_lines) in [("whole", 0), ("half", lines.len().div_ceil(2))] {
            let session = format!("{tool}-{part}");
            let imported = sandbox.feed(&format!("import {session}"), &source).json();
            assert_eq!(imported["new_lines"], new_lines, "{session}");
            assert_eq!(sandbox.run(&format!("export {session}")).ok().lines(), lines);
        }
        let summary = |part| {
            sandbox.run(&format!("restore {tool}-{part} --full --fold summary")).json()["state"]
                .take()
        };
        assert_eq!(summary("half"), summary("whole"));
    }
}

#[test]
fn every_import_is_read_anew_from_its_export_and_goes_on() {
    let sandbox = released();
    for tool in ["claude", "codex", "pi"] {
        sandbox.shell(&format!("journal export {tool}-half | journal import {tool}-anew")).ok();
        let context = |session: &str| {
            sandbox.run(&format!("import {tool}-{session} {SAMPLES}/{tool}.jsonl")).ok();
            sandbox.run(&format!("resume {tool}-{session} --fold context")).json()["state"].take()
        };
        assert_eq!(context("anew"), context("fresh"));
    }
}

#[test]
fn an_archive_goes_on_with_an_import_that_has_its_tools_id() {
    let (sandbox, id) = (released(), "5d1c7e52-8a40-4b6f-9c3e-2f7a61b0d984");
    fs::rename(sandbox.path("sessions/claude-half"), sandbox.path("sessions").join(id)).unwrap();
    let run = sandbox.human(&format!("archive {SAMPLES}/claude.jsonl")).ok();
    assert!(run.stderr.contains("was begun by an earlier version"), "{run:?}");
    assert_eq!(sandbox.run(&format!("export {id}")).ok().lines().len(), 24);
}

#[cfg(feature = "remote")]
#[test]
fn every_session_of_the_remote_is_pulled_and_pushed_further() {
    let sandbox = released();
    let url = format!("file://{}", sandbox.path("remote").display());
    assert_eq!(sandbox.run(&format!("ls {url}")).ok().lines().len(), 3);
    for session in ["chain", "external", "plain"] {
        let assert_pulls_the_same = || {
            sandbox.run(&format!("pull {session} {url} --dir pulled")).ok();
            for part in ["journal", "snapshots"] {
                let files = |base| sandbox.files(&format!("{base}/{session}/{part}"));
                assert_eq!(files("pulled"), files("sessions"), "{session}");
            }
        };
        assert_pulls_the_same();
        sandbox.feed(&format!("append {session}"), SAMPLE).ok();
        sandbox.run(&format!("checkpoint {session}")).ok();
        assert_eq!(sandbox.run(&format!("push {session} {url}")).json()["pushed"], 14);
        assert_pulls_the_same();
    }
}

#[test]
fn usage_of_an_old_import_is_that_of_a_new_one_and_counts_once_beside_it() {
    let sandbox = released();
    for format in ["claude", "codex", "pi"] {
        let old = format!("{format}-whole");
        sandbox.shell(&format!("journal export {old} | journal import new-{format}")).ok();
        let usage = |sessions| sandbox.run(&format!("usage --by model {sessions}")).ok().lines();
        let new = usage(format!("new-{format}"));
        assert!(new[0]["key"].is_string() && new[0]["output_tokens"].as_u64() > Some(0), "{new:?}");
        assert_eq!(usage(old.clone()), new);
        assert_eq!(usage(format!("{old} {format}-half new-{format}")), new);
    }
}
