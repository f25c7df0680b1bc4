//! The requests on the pipe of `append --ack`.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{Running, Sandbox, event, notes};

fn ask(pipe: &mut Running, line: &str) -> Value {
    serde_json::from_str(&pipe.ask(line)).unwrap()
}

#[test]
fn a_batch_is_stored_once_and_whole_or_not_at_all() {
    let sandbox = Sandbox::new();
    let mut pipe = sandbox.spawn("append s --ack");
    let keyed = r#"["batch", [{"n": 1}, {"n": 2}], {"key": "k", "expect": 0}]"#;
    let answer = |repeated| json!({"appended": 2, "last_offset": 2, "repeated": repeated});
    assert_eq!(ask(&mut pipe, keyed), answer(false));
    assert_eq!(ask(&mut pipe, r#"["batch", [{}]]"#), json!({"appended": 1, "last_offset": 3}));
    assert_eq!(ask(&mut pipe, r#"["batch", [], {}]"#), json!({"appended": 0, "last_offset": 3}));
    assert_eq!(ask(&mut pipe, keyed), answer(true));
    for (request, code, mention) in [
        (r#"["batch", [{}], {"key": "k"}]"#, "conflict", "other events"),
        (r#"["batch", [{}], {"expect": 2}]"#, "conflict", "ends at offset 3"),
        (r#"["batch", [{}], {"key": ""}]"#, "invalid_option", "256"),
        (r#"["batch", [{}, {"id": "SECRET"}]]"#, "invalid_event", "event 2"),
        (r#"["batch", [{"a": 1, "a": 2}]]"#, "invalid_event", "twice"),
        (r#"["batch", ["SECRET"]]"#, "invalid_event", "event 1"),
        (r#"["batch", [{}], {"SECRET": 1}]"#, "usage", "expect"),
        (r#"["batch", {}]"#, "usage", "[events]"),
        (r#"["batch", [{}]"#, "usage", "malformed"),
        (r#"["SECRET", {}]"#, "usage", "batch, "),
    ] {
        let error = ask(&mut pipe, request);
        let message = error["message"].as_str().unwrap();
        assert_eq!(error["error"], code, "{request}");
        assert!(message.contains(mention) && !message.contains("SECRET"), "{message}");
    }
    assert_eq!(ask(&mut pipe, "{}"), 4);
    drop(pipe);
    assert_eq!(ask(&mut sandbox.spawn("append s --ack"), keyed), answer(true));
}

#[test]
fn read_gives_the_stored_lines_or_an_error_and_none_of_them() {
    let sandbox = Sandbox::with("--segment-cap 1", &notes(2));
    let mut pipe = sandbox.spawn("append s --ack");
    // The event is sent with the request, and is stored before that is answered.
    assert_eq!(pipe.ask("{\"big\":123456789012345678901234567890}\n[\"read\"]"), "3");
    let stored = sandbox.run("read s").ok().stdout.trim_end().replace('\n', ",");
    assert_eq!(pipe.next_line(), format!(r#"{{"records":[{stored}]}}"#));
    let second = ask(&mut pipe, r#"["read", {"from": 2, "to": 2}]"#);
    assert_eq!(second["records"], json!(sandbox.run("read s --from 2 --to 2").lines()));
    assert_eq!(ask(&mut pipe, r#"["read", {"from": 4}]"#), json!({"records": []}));
    assert_eq!(ask(&mut pipe, r#"["read", {"from": -1}]"#)["error"], "usage");

    let segment = sandbox.path("sessions/s/journal/000002.jsonl");
    fs::write(&segment, fs::read_to_string(&segment).unwrap().replace("note", "nope")).unwrap();
    assert_eq!(ask(&mut pipe, r#"["read", {}]"#)["error"], "damaged");
}

#[test]
fn a_blob_is_stored_as_the_command_stores_it() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("a.png"), "a picture").unwrap();
    let mut pipe = sandbox.spawn("append s --ack");
    assert_eq!(ask(&mut pipe, r#"["blob", {"file": "absent"}]"#)["error"], "io");
    assert_eq!(ask(&mut pipe, r#"["blob", {}]"#)["error"], "usage");
    let blob = ask(&mut pipe, r#"["blob", {"file": "a.png", "media": "image/png"}]"#);
    assert_eq!(blob, sandbox.run("blob put other a.png --media image/png").json());
    let get = format!("blob get s {}", blob["$blob"].as_str().unwrap());
    assert_eq!(sandbox.human(&get).ok().stdout, "a picture");
}

#[test]
fn resume_and_rewind_answer_as_their_commands_do() {
    let sandbox = Sandbox::new();
    let mut pipe = sandbox.spawn("append s --ack");
    assert_eq!(ask(&mut pipe, event("t", "turn_started", json!({"prompt": "hi"})).trim_end()), 1);
    let summary = ask(&mut pipe, r#"["resume", {"fold": "summary"}]"#);
    assert_eq!(summary, sandbox.run("resume s --fold summary").json());
    assert_eq!(ask(&mut pipe, r#"["resume", {"fold": 1}]"#)["error"], "usage");
    assert_eq!(ask(&mut pipe, r#"["resume", {"close": true}]"#)["last_offset"], 2);

    assert_eq!(ask(&mut pipe, r#"["rewind", {"to": 9}]"#)["error"], "invalid_rewind");
    assert_eq!(ask(&mut pipe, r#"["rewind"]"#)["error"], "usage");
    let before = ask(&mut pipe, r#"["resume"]"#);
    let rewound = ask(&mut pipe, r#"["rewind", {"to": 0}]"#);
    assert_eq!((&rewound["offset"], &rewound["to"]), (&json!(3), &json!(0)));
    let after = ask(&mut pipe, r#"["resume"]"#);
    assert_eq!(after, sandbox.run("resume s").json());
    assert_ne!(after["state"], before["state"]);
}

#[test]
fn a_server_decides_starts_cancels_and_edits_through_the_pipe() {
    let sandbox = Sandbox::new();
    let call = |id| json!({"item_type": "tool_use", "call_id": id, "name": "rm", "deferred": true});
    let history = event("t1", "turn_started", json!({"prompt": "go"}))
        + &event("t1", "item_completed", call("c1"))
        + &event("t1", "approval_requested", json!({"call_id": "c1"}));
    sandbox.feed("append s", history).ok();
    let mut pipe = sandbox.spawn("append s --ack");
    let start = r#"["start", {"call": 2}]"#;
    let decide =
        |word| json!(["decide", {"request": 3, "decision": word, "reason": "Fine."}]).to_string();
    assert_eq!(ask(&mut pipe, start)["error"], "not_allowed");
    assert_eq!(ask(&mut pipe, &decide("perhaps"))["error"], "invalid_option");
    assert_eq!(ask(&mut pipe, &decide("allow")), json!({"offset": 4}));
    assert_eq!(ask(&mut pipe, &decide("deny"))["decision"], "allow");
    assert_eq!(ask(&mut pipe, start), json!({"offset": 5}));
    assert_eq!(ask(&mut pipe, start)["error"], "already_started");

    assert_eq!(ask(&mut pipe, r#"["resume", {"close": true, "repeat": [2]}]"#)["error"], "usage");
    let resumed =
        ask(&mut pipe, r#"["resume", {"close": true, "keep_turns": true, "repeat": [2]}]"#);
    assert_eq!(resumed["kept"]["calls"][0]["deferred"], true);
    assert_eq!(ask(&mut pipe, start), json!({"offset": 7}));

    let (cancel, fenced) =
        (r#"["cancel", {"turn": "t1"}]"#, r#"["batch", [{}], {"while_open": "t1"}]"#);
    assert_eq!(ask(&mut pipe, fenced), json!({"appended": 1, "last_offset": 8}));
    assert_eq!(ask(&mut pipe, cancel)["interrupted"]["calls"][0]["started"], 7);
    assert_eq!(ask(&mut pipe, cancel)["canceled"], false);
    assert_eq!(ask(&mut pipe, fenced)["error"], "turn_closed");

    let edit = r#"["rewind", {"last_turn": true, "key": "k", "events": [{"n": 1}]}]"#;
    let answer = |repeated| json!({"offset": 11, "to": 0, "redo": 10, "appended": 1, "last_offset": 12, "repeated": repeated});
    assert_eq!(ask(&mut pipe, edit), answer(false));
    assert_eq!(ask(&mut pipe, edit), answer(true));
    assert_eq!(ask(&mut pipe, r#"["rewind", {"to": 1, "key": "k"}]"#)["error"], "conflict");
    drop(pipe);
    let undo = || sandbox.run("rewind s --to 1 --key other").json();
    assert_eq!(undo(), undo());
}
