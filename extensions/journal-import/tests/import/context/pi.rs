//! What the model is sent, and what is counted, for transcripts of pi.

use super::*;

fn header() -> Value {
    json!({"type": "session", "id": "P", "cwd": "/w", "timestamp": "2026-01-01T00:00:00Z"})
}

fn entry(kind: &str, id: &str, parent: &str, more: Value) -> Value {
    let parent = Some(parent).filter(|parent| !parent.is_empty());
    with(json!({"type": kind, "id": id, "parentId": parent}), more)
}

fn message(id: &str, parent: &str, message: Value) -> Value {
    entry("message", id, parent, json!({"message": message}))
}

fn ask(id: &str, parent: &str) -> Value {
    message(id, parent, json!({"role": "user", "content": id}))
}

fn reply(id: &str, parent: &str, stop: &str, block: Value) -> Value {
    let reply = json!({"role": "assistant", "content": [block], "stopReason": stop});
    message(id, parent, with(reply, json!({"model": id, "usage": {"input": 10}})))
}

fn say(id: &str, parent: &str) -> Value {
    reply(id, parent, "stop", json!({"type": "text", "text": id}))
}

fn start() -> Vec<Value> {
    vec![header(), ask("Q1", ""), say("A1", "Q1"), ask("Q2", "A1"), say("A2", "Q2")]
}

#[test]
fn the_context_follows_the_tree() {
    let after = |rest: &[Value]| [&start(), rest].concat();
    let compaction = |kept: &str| {
        entry("compaction", "c", "A2", json!({"summary": "S", "firstKeptEntryId": kept}))
    };
    let edit = |target: &str, with: Value| {
        entry("context_edit", "e", "A2", json!({"targetId": target, "replacement": with}))
    };
    let shell = |id, parent, is_hidden: bool| {
        message(
            id,
            parent,
            json!({"role": "bashExecution", "command": "ls", "output": "a", "exitCode": 1, "excludeFromContext": is_hidden}),
        )
    };
    let unlinked = |line| with(line, json!({"id": null}));
    let call = json!({"type": "toolCall", "id": "c", "name": "rm"});
    #[rustfmt::skip]
    check_contexts(&[
        ("a branch with a summary", &after(&[entry("branch_summary", "b", "A1", json!({"summary": "S"})), ask("X", "b")]),
            &["prompt Q1", "message A1", "injected S (branch_summary)", "prompt X"]),
        ("back to the first branch", &after(&[ask("X", ""), say("Y", "X"), ask("Q3", "A2")]),
            &["prompt Q1", "message A1", "prompt Q2", "message A2", "prompt Q3"]),
        ("into the middle of a turn", &after(&[say("Y", "Q2")]), &["prompt Q1", "message A1", "prompt Q2", "message Y"]),
        ("a compaction inside a turn", &after(&[compaction("A2")]), &["summary S", "message A2"]),
        ("one that keeps nothing", &after(&[compaction("c")]), &["summary S"]),
        ("back past a compaction", &after(&[compaction("Q2"), ask("X", "A1")]), &["prompt Q1", "message A1", "prompt X"]),
        ("a compaction of version 1", &[
            header(), unlinked(ask("Q1", "")), unlinked(say("A1", "")), unlinked(ask("Q2", "")),
            json!({"type": "compaction", "summary": "S", "firstKeptEntryIndex": 2}),
        ], &["summary S", "message A1", "prompt Q2"]),
        ("an entry left out", &after(&[edit("A1", Value::Null)]), &["prompt Q1", "prompt Q2", "message A2"]),
        ("an entry replaced", &after(&[edit("Q1", json!({"content": "X"}))]),
            &["prompt X", "message A1", "prompt Q2", "message A2"]),
        ("a compaction that keeps the turn after an unfinished one", &[
            header(), ask("Q", ""), reply("A", "Q", "toolUse", call.clone()), ask("R", "A"), say("A2", "R"), compaction("R"),
        ], &["summary S", "prompt R", "message A2"]),
        ("an aborted response", &[header(), ask("Q", ""), reply("A", "Q", "aborted", call), ask("R", "A")],
            &["prompt Q", "prompt R"]),
        ("the user's commands and an extension's text", &[
            header(), shell("1", "", false), shell("2", "1", true),
            entry("custom_message", "3", "2", json!({"customType": "todo", "content": "T"})),
        ], &["injected $ ls\na\nExit code: 1 (shell)", "injected T (extension todo)"]),
    ]);
}

#[test]
fn tokens_go_to_the_model_that_answered_and_the_setting_stays() {
    let mut routed = say("auto", "Q");
    routed["message"]["responseModel"] = "vendor/real".into();
    let session = Reading::of_lines(&[header(), ask("Q", ""), routed]);
    assert_eq!(session.events("usage")[0]["payload"]["model"], "vendor/real");
    assert_eq!(session.context_state()["state"], json!({"model": "auto"}));
}

#[test]
fn settings_follow_the_tree() {
    let sections =
        |id, parent, sections| message(id, parent, json!({"role": "system", "sections": sections}));
    let rest = [
        sections("1", "A1", json!({"rules": "Be brief", "tools": "ls"})),
        sections("2", "1", json!({"tools": null})),
        entry("thinking_level_change", "3", "2", json!({"thinkingLevel": "high"})),
    ];
    let expected =
        json!({"model": "A1", "system_prompt.rules": "Be brief", "thinking_level": "high"});
    let session = Reading::of_lines(&[&start(), &rest[..]].concat());
    assert_eq!(session.context_state()["state"], expected);
}

#[test]
fn a_fork_has_its_parents_responses_and_names_it() {
    let at =
        |line, second: u8| with(line, json!({"timestamp": format!("2026-01-01T00:00:0{second}Z")}));
    let copied = [at(ask("Q", ""), 1), at(say("A", "Q"), 2)];
    let from = json!({"id": "F", "parentSession": "/s/2026-01-01T00-00-00-000Z_P.jsonl"});
    let own = [at(ask("R", "A"), 4), at(with(say("A", "R"), json!({"id": "B"})), 5)];
    let fork = Reading::of_lines(&[&[at(with(header(), from), 3)], &copied[..], &own].concat());
    let inherited = fork.events("usage").into_iter().map(|it| it["payload"]["inherited"].clone());
    assert_eq!(Value::from_iter(inherited), json!([true, null]));
    assert_eq!(fork.0.meta()["parents"][0]["session_id"], "P");
    let parent = Reading::of_lines(&[&[header()], &copied[..]].concat());
    assert_eq!(input_tokens(&[parent, fork]), 20);
}
