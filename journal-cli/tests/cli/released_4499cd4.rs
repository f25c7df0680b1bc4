//! What commit 4499cd4 stored, in `tests/released-4499cd4`, opens whole and goes on. The Python
//! package's tests do the same for the adapters' sessions there.

use std::fs;

use serde_json::{Value, json};

use crate::released::assert_includes;
use crate::sandbox::{SAMPLE, Sandbox};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released-4499cd4");

/// The sessions that the archive made, each with its tool.
const ARCHIVED: [(&str, &str); 5] = [
    ("5d1c7e52-8a40-4b6f-9c3e-2f7a61b0d984", "claude"),
    ("S1", "claude"),
    ("s-1", "claude"),
    ("0199a3c4-71be-7d20-b5e8-64c09f2a7e13", "codex"),
    ("8f2b6c1e-3d57-4a09-b7c4-95e0d1a2f36b", "pi"),
];

fn released() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .shell(&format!("for dir in sessions remote tools; do cp -R '{FIXTURE}'/$dir .; done"))
        .ok();
    sandbox
}

fn state(sandbox: &Sandbox, args: &str) -> Value {
    sandbox.run(args).json()["state"].take()
}

#[test]
fn every_session_verifies_resumes_and_counts_as_it_did() {
    let sandbox = released();
    let expected = fs::read_to_string(format!("{FIXTURE}/expected.jsonl")).unwrap();
    assert_eq!(sandbox.run("ls").ok().lines().len(), expected.lines().count());
    for then in expected.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let session = then["session"].as_str().unwrap();
        let status = sandbox.run(&format!("status {session}/")).json();
        assert_includes(&status, &then["status"], &format!("status {session}"));
        let head = format!("{}:{}", status["last_offset"], status["tip_hash"].as_str().unwrap());
        sandbox.run(&format!("verify {session}/ --head {head}")).ok();
        for (fold, then) in then["resume"].as_object().unwrap() {
            let now = state(&sandbox, &format!("resume {session}/ --fold {fold}"));
            assert_includes(&now, then, &format!("{fold} of {session}"));
        }
        let usage = sandbox.run(&format!("usage {session}/ --by model")).ok().lines();
        assert_includes(&usage.into(), &then["usage"], &format!("usage of {session}"));
    }
}

#[test]
fn the_harness_goes_on_from_its_savepoint_with_its_blobs_keys_and_undone_turns() {
    let sandbox = released();
    let resumed = sandbox.run("resume harness --fold context").json();
    assert_eq!(resumed["interrupted"]["approvals"].as_array().unwrap().len(), 1);
    let blobs = resumed["state"]["items"][3]["payload"]["content"].clone();
    let blob = |index: usize| {
        let path = blobs[index]["$blob"].as_str().unwrap();
        sandbox.human(&format!("blob get harness {}", path.trim_start_matches("blobs/")))
    };
    assert_eq!(blob(0).ok().stdout, "a log\n");
    assert_ne!(blob(1).code, 0);

    let first = json!({
        "family": "loop", "turn_id": "t1", "type": "turn_started", "payload": {"prompt": "Read the log"},
    });
    let before = sandbox.run("read harness").ok();
    sandbox.feed("append harness --atomic --key request-1", first.to_string()).ok();
    assert_eq!(sandbox.run("read harness").ok().stdout, before.stdout);

    let mut pipe = sandbox.spawn("append harness --ack");
    let request = &resumed["interrupted"]["approvals"][0]["offset"];
    let answer =
        pipe.ask(&json!(["decide", {"request": request, "decision": "allow"}]).to_string());
    assert!(answer.starts_with(r#"{"offset":"#), "{answer}");
    assert_eq!(pipe.finish(), Some(0));
    sandbox.run("resume harness --close").ok();
    sandbox.feed("append harness", SAMPLE).ok();
    for fold in ["context", "summary", "transcript"] {
        sandbox.run(&format!("checkpoint harness --fold {fold}")).ok();
        let restored = |flag| state(&sandbox, &format!("restore harness --fold {fold} {flag}"));
        assert_eq!(restored(""), restored("--full"), "{fold}");
    }

    let rewind = before.lines().into_iter().find(|record| record["type"] == "rewind").unwrap();
    sandbox.run(&format!("rewind harness --to {}", rewind["id"].as_u64().unwrap() - 1)).ok();
    let items = state(&sandbox, "resume harness --fold context")["items"].take();
    assert_eq!(items.as_array().unwrap().last().unwrap()["payload"]["content"], "Deleted.");
}

#[test]
fn the_archive_takes_the_rest_of_its_transcripts_and_gives_them_back() {
    let sandbox = released();
    let sessions = || sandbox.run("ls").ok().lines().len();
    let before = sessions();
    for base in ["sessions", "fresh"] {
        let tools =
            "CLAUDE_CONFIG_DIR=tools/claude CODEX_HOME=tools/codex PI_CODING_AGENT_DIR=tools/pi";
        let run = sandbox.shell(&format!("{tools} journal archive --dir {base} --json")).json();
        assert_eq!(run["imported"], if base == "fresh" { 6 } else { 3 }, "{run}");
    }
    assert_eq!(sessions(), before);
    for (session, tool) in ARCHIVED {
        sandbox.run(&format!("export {session}/ --to back/{tool}")).ok();
        sandbox.run(&format!("verify {session}/")).ok();
        let printed = |base| {
            let mut summary =
                state(&sandbox, &format!("resume {session}/ --fold summary --dir {base}"));
            let counts = ["turns", "tool_calls", "tool_results"].map(|key| summary[key].take());
            (counts, sandbox.run(&format!("usage {session}/ --by model --dir {base}")).ok().stdout)
        };
        assert_eq!(printed("sessions"), printed("fresh"), "{session}");
    }
    assert_eq!(sandbox.files("back"), sandbox.files("tools"));
}

#[cfg(feature = "remote")]
#[test]
fn every_session_of_the_remote_is_pulled_and_pushed_further() {
    let sandbox = released();
    let url = format!("file://{}", sandbox.path("remote").display());
    let listed = sandbox.run(&format!("ls {url}")).ok().lines();
    assert_eq!(listed.len(), 5);
    for session in listed.iter().map(|row| row["session"].as_str().unwrap()) {
        let assert_pulls_the_same = || {
            sandbox.run(&format!("pull {session} {url} --dir pulled")).ok();
            let stored = |base| {
                let files = |part| sandbox.files(&format!("{base}/{session}/{part}"));
                let lines = sandbox.run(&format!("read {session}/ --dir {base}")).ok().stdout;
                (lines, files("snapshots"), files("blobs"))
            };
            assert_eq!(stored("pulled"), stored("sessions"), "{session}");
        };
        assert_pulls_the_same();
        sandbox.feed(&format!("append {session}"), SAMPLE).ok();
        assert_eq!(sandbox.run(&format!("push {session}/ {url}")).json()["pushed"], 13);
        assert_pulls_the_same();
    }
    let pulled = sandbox.run(&format!("pull S1 {url} --dir third")).json();
    assert_eq!(pulled["subagents"], json!(["S1.agent-z9"]));
}

#[test]
fn threads_are_shown_from_their_checkpoints() {
    let sandbox = released();
    for thread in ["plain", "delta", "transcript", "pruned"] {
        let turns = sandbox.run(&format!("show {thread}")).ok().lines();
        assert_eq!(turns.len(), 3, "{thread}");
        for turn in turns {
            let items = turn["items"].as_array().unwrap();
            assert!(turn["prompt"].as_str().unwrap().starts_with("Question"), "{thread}");
            assert_eq!((&turn["status"], items.len()), (&json!("completed"), 1), "{thread}");
        }
    }
    let waiting = sandbox.run("show waiting").json();
    let asked = json!([{"type": "interrupt", "content": "Receipt?"}]);
    let subgraph = json!({"type": "subgraph", "name": "node", "status": "waiting", "items": asked});
    assert_includes(&waiting, &json!({"status": "waiting", "items": [subgraph]}), "waiting");

    for command in ["show encrypted", "usage encrypted"] {
        let run = sandbox.run(command).ok();
        assert!(run.stdout.is_empty() && run.stderr.contains("encrypted"), "{command}");
    }
}

#[test]
fn commands_that_only_read_take_a_frameworks_id() {
    let sandbox = released();
    let same_as = |id: &str, start: &str| {
        assert_eq!(
            sandbox.run(&format!("read {id}")).ok().stdout,
            sandbox.run(&format!("read {start}")).ok().stdout
        );
    };
    same_as("User:42", "langgraph-user_42");
    same_as("user:42", "openai-user_42");
    same_as("3f2b8c1e-7a44-4c0b-9d55-0e6f1a2b3c4d", "claude-3f2b");
    for command in ["status", "verify", "tail", "show", "usage", "search Question"] {
        sandbox.run(&format!("{command} User:42")).ok();
    }
    sandbox.run("show User:43").fails(2, "invalid_session_id");
    for command in ["status plain/", "rm plain --yes", "resume plain --fold summary"] {
        sandbox.run(command).fails(5, "session_not_found");
    }

    // A framework's id wins over a prefix, and a session's own name over both.
    sandbox.run("fork harness plainer").ok();
    same_as("plain", "langgraph-plain");
    sandbox.run("fork user:42 openai-plain").ok();
    let error = sandbox.run("show plain").fails(2, "ambiguous_session");
    assert!(error["message"].as_str().unwrap().contains("langgraph-plain, openai-plain"));
    sandbox.run("fork harness plain").ok();
    same_as("plain", "plain/");
}

#[test]
fn a_threads_text_is_found_once_and_its_other_values_too() {
    let sandbox = released();
    let kinds = |args: &str| {
        let hits = sandbox.run(&format!("search {args} plain")).ok().lines();
        Vec::from_iter(hits.iter().map(|hit| hit["type"].as_str().unwrap().to_owned()))
    };
    assert_eq!(kinds("^Question"), ["prompt"; 3]);
    assert_eq!(kinds("^Question -t langgraph_checkpoint"), ["langgraph_checkpoint"; 3]);
    assert_eq!(kinds("^HumanMessage$"), ["langgraph_checkpoint"]);
    assert_eq!(kinds("^branch:to:node$ -T langgraph_checkpoint"), ["langgraph_writes"]);
    sandbox.run("search ^Question plain -T prompt").fails(5, "no_match");
}
