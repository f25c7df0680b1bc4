//! `rewind`, savepoints, and recovery that keeps a waiting turn.

use serde_json::{Value, json};

use crate::sandbox::{SAMPLE, Sandbox, event};

fn offsets(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|it| it[key].clone()).collect()
}

#[test]
fn a_rewind_undoes_and_redoes_and_show_marks_it() {
    let sandbox = Sandbox::with("--chain", SAMPLE);
    sandbox.run("checkpoint s").ok();
    let state = |command| sandbox.run(command).json()["state"].take();
    let whole = state("restore s");
    let rewound = sandbox.run("rewind s --last-turn").json();
    assert_eq!(json!([rewound["offset"], rewound["redo"]]), json!([15, 13]));
    for command in ["resume s", "restore s", "restore s --checkpoint 14"] {
        assert_eq!(state(command)["turns"], json!([whole["turns"][0]]), "{command}");
    }
    assert_eq!(offsets(&json!(sandbox.run("show s").ok().lines()), "undone"), json!([null, true]));
    let page = sandbox.human("show s").ok().stdout;
    assert!(page.contains("\nundone") && page.contains("rewind to offset"), "{page}");

    sandbox.run("rewind s --to 99").fails(2, "invalid_rewind");
    assert_eq!(sandbox.run("rewind s --to 13").json()["to"], 13);
    assert_eq!(state("resume s"), whole);
}

#[test]
fn another_program_saves_mid_turn_and_gets_every_live_event_after() {
    let note = |text| json!({"family": "meta", "type": "note", "payload": text}).to_string() + "\n";
    let sandbox =
        Sandbox::with("--chain", &(event("t", "turn_started", json!({})) + &note("saved")));
    sandbox.feed("checkpoint s --state - --through 2", "{}").fails(6, "mid_turn");
    sandbox.feed("checkpoint s --savepoint --state - --through 2", r#"{"b":1,"a":2}"#).ok();
    sandbox.feed("append s", note("kept") + &note("undone")).ok();
    sandbox.run("rewind s --to 4").ok();

    let resumed = sandbox.run("resume s --all-events").ok();
    assert!(resumed.stdout.contains(r#""state":{"b":1,"a":2}"#));
    assert_eq!(offsets(&resumed.json()["tail"], "payload"), json!(["kept"]));
    assert_eq!(sandbox.run("resume s").json()["tail"], json!([]));
    assert_eq!(sandbox.run("status s").json()["savepoints"], json!([3]));
    let forged = json!({"kind": "savepoint", "through": 1, "snapshot_ref": "x"});
    sandbox.feed("append s", forged.to_string()).fails(2, "invalid_event");
}

#[test]
fn closing_can_keep_the_turn_that_waits() {
    let call = json!({"item_type": "tool_use", "call_id": "c", "name": "rm"});
    let history = event("waits", "turn_started", json!({}))
        + &event("waits", "item_completed", call)
        + &event("waits", "approval_requested", json!({"call_id": "c"}))
        + &event("crashed", "turn_started", json!({}));
    let sandbox = Sandbox::with("--chain", &history);
    let closed = sandbox.run("resume s --close --keep-waiting").json();
    assert_eq!(offsets(&closed["interrupted"]["turns"], "turn_id"), json!(["crashed"]));
    assert_eq!(closed["kept"]["calls"][0]["not_run"], true);
    let items = sandbox.run("resume s --close --fold context").json()["state"]["items"].take();
    assert_eq!(offsets(&items, "type"), json!(["prompt", "tool_use", "tool_result", "prompt"]));
    assert_eq!(items[2]["payload"]["outcome"], "not_run");
}

#[test]
fn the_pipe_decides_once_and_reports_a_call_that_ran_beside_the_waiting_one() {
    let call = |id| event("t", "item_completed", json!({"item_type": "tool_use", "call_id": id}));
    let request = event("t", "approval_requested", json!({"call_id": "waits"}));
    let history = event("t", "turn_started", json!({})) + &call("ran") + &call("waits") + &request;
    let sandbox = Sandbox::with("--chain", &history);
    let decide = json!(["decide", {"request": 4, "decision": "allow"}]);
    let resume = |close| json!(["resume", {"close": close, "keep_turns": true}]);
    let requests = format!("{}\n{}\n{decide}\n{decide}\n", resume(false), resume(true));
    let answers = sandbox.feed("append s --ack", requests).ok().lines();
    assert_eq!(offsets(&json!(answers), "error"), json!(["usage", null, null, "already_decided"]));
    assert_eq!(offsets(&answers[1]["interrupted"]["calls"], "call_id"), json!(["ran"]));
    assert_eq!(offsets(&answers[1]["kept"]["calls"], "call_id"), json!(["waits"]));
}
