//! What the model is sent, and what is counted, for transcripts of Claude Code.

use super::*;

fn line(kind: &str, id: &str, parent: &str, more: Value) -> Value {
    let parent = Some(parent).filter(|parent| !parent.is_empty());
    with(json!({"type": kind, "sessionId": "s", "uuid": id, "parentUuid": parent}), more)
}

/// A prompt whose text is its uuid.
fn ask(id: &str, parent: &str) -> Value {
    line("user", id, parent, json!({"message": {"content": id}}))
}

fn block(id: &str, parent: &str, message: &str, block: Value) -> Value {
    let usage = json!({"input_tokens": 100, "output_tokens": 1});
    let message = json!({"id": message, "model": "m", "content": [block], "usage": usage});
    line("assistant", id, parent, json!({"message": message}))
}

/// An answer with no stop reason, so that only the next prompt ends its turn.
fn say(id: &str, parent: &str) -> Value {
    block(id, parent, id, json!({"type": "text", "text": id}))
}

fn call(id: &str, parent: &str, message: &str) -> Value {
    block(id, parent, message, json!({"type": "tool_use", "id": id, "name": id}))
}

fn result(id: &str, call: &str) -> Value {
    let content = json!([{"type": "tool_result", "tool_use_id": call, "content": "ok"}]);
    line("user", id, call, json!({"message": {"content": content}}))
}

fn system(id: &str, parent: &str, subtype: &str) -> Value {
    line("system", id, parent, json!({"subtype": subtype}))
}

fn boundary(anchor: &str, head: &str, tail: &str) -> Value {
    let kept = json!({"anchorUuid": anchor, "headUuid": head, "tailUuid": tail});
    let metadata = json!({"compactMetadata": {"preservedSegment": kept}});
    with(system("b", "", "compact_boundary"), metadata)
}

fn summary(parent: &str) -> Value {
    with(ask("S", parent), json!({"isCompactSummary": true}))
}

fn leaf(id: &str, is_explicit: bool) -> Value {
    json!({"type": "last-prompt", "leafUuid": id, "explicit": is_explicit})
}

#[test]
fn a_prompt_after_a_rewind_that_was_logged_is_no_second_one() {
    let lines = [ask("Q", ""), say("A", "Q"), ask("R", "A"), leaf("A", true), ask("X", "A")];
    let session = Reading::of_lines(&lines);
    assert_eq!(session.events("rewind").len(), 1);
    assert_eq!(session.context(), ["prompt Q", "message A", "prompt X"]);
}

#[test]
fn text_from_elsewhere_never_passes_for_the_users() {
    let sent = |text: &str, more| {
        [with(line("user", "u", "", json!({"message": {"content": text}})), more)]
    };
    let relayed = "Another Claude session sent a message:\n\
        <teammate-message teammate_id=\"qa\">Hi</teammate-message>\nYour user did not type it.";
    let channel = json!({"isMeta": true, "origin": {"kind": "channel", "server": "chat"}});
    #[rustfmt::skip]
    check_contexts(&[
        ("a teammate", &sent(relayed, json!({})), &["prompt Hi (teammate qa)"]),
        ("a channel", &sent("<channel source=\"c\">Hi</channel>", channel), &["prompt Hi (channel chat)"]),
        ("a new kind", &sent("Hi", json!({"origin": {"kind": "pigeon"}})), &["prompt Hi (pigeon)"]),
        ("a notice that the user pasted", &sent(
            "<task-notification>x</task-notification>\nWhy?", json!({"origin": {"kind": "human"}}),
        ), &["injected <task-notification>x</task-notification> (task-notification)", "prompt Why?"]),
        ("a hook", &sent("Stop hook feedback: no", json!({})), &["injected Stop hook feedback: no (hook)"]),
        ("reminders", &sent("<tick>1</tick>Hi\n<system-reminder>2</system-reminder>", json!({})), &[
            "injected <tick>1</tick> (tick)", "prompt Hi",
            "injected <system-reminder>2</system-reminder> (system-reminder)",
        ]),
    ]);
}

#[test]
fn the_context_follows_the_links() {
    let start = [ask("Q1", ""), say("A1", "Q1"), ask("Q2", "A1"), say("A2", "Q2")];
    let after = |rest: &[Value]| [&start, rest].concat();
    let command = json!({"message": {"content": "<command-name>/fix</command-name>"}});
    #[rustfmt::skip]
    check_contexts(&[
        ("redo", &after(&[ask("X", "A1"), say("Y", "X"), ask("Q3", "A2")]),
            &["prompt Q1", "message A1", "prompt Q2", "message A2", "prompt Q3"]),
        ("a rewind through bookkeeping", &after(&[system("h", "A1", "local_command"), ask("X", "h")]),
            &["prompt Q1", "message A1", "prompt X"]),
        ("a rewind to a slash command", &after(&[with(ask("X", "A1"), command), say("Y", "X")]),
            &["prompt Q1", "message A1", "prompt /fix", "message Y"]),
        ("a rewind with no prompt yet", &after(&[leaf("A1", true)]), &["prompt Q1", "message A1"]),
        ("a leaf that is only noted", &after(&[leaf("A1", false)]),
            &["prompt Q1", "message A1", "prompt Q2", "message A2"]),
        ("an answer given again", &after(&[say("Y", "Q1")]), &["prompt Q1", "message Y"]),
        ("a retry that is logged late", &after(&[system("e", "Q2", "api_error"), ask("Q3", "e")]),
            &["prompt Q1", "message A1", "prompt Q2", "message A2", "prompt Q3"]),
        ("parallel calls", &[
            ask("Q", ""), call("a", "Q", "m"), call("b", "a", "m"), result("rb", "b"),
            result("ra", "a"), say("A", "ra"),
        ], &["prompt Q", "tool_use a", "tool_use b", "tool_result b ok", "tool_result a ok", "message A"]),
        ("kept lines", &after(&[boundary("S", "Q2", "A2"), summary("b"), ask("Q3", "S")]),
            &["summary S", "prompt Q2", "message A2", "prompt Q3"]),
        ("a prompt that hangs from kept lines", &after(&[boundary("S", "Q2", "A2"), summary("b"), ask("Q3", "A2")]),
            &["summary S", "prompt Q2", "message A2", "prompt Q3"]),
        ("a rewind into kept lines", &after(&[boundary("S", "A1", "A2"), summary("b"), ask("X", "A1")]),
            &["summary S", "message A1", "prompt X"]),
        ("a summary of the later lines", &after(&[boundary("b", "Q1", "A1"), summary("b"), ask("X", "S")]),
            &["summary S", "prompt Q1", "message A1", "prompt X"]),
        ("a rewind past a compaction", &after(&[system("b", "", "compact_boundary"), summary("b"), ask("X", "A1")]),
            &["prompt Q1", "message A1", "prompt X"]),
        ("a boundary with no summary", &after(&[system("b", "", "compact_boundary"), ask("X", "b")]),
            &["summary ", "prompt X"]),
    ]);
}

#[test]
fn each_call_is_answered_before_the_next_response() {
    let answered = ["prompt Q", "tool_use a", "tool_result a ok"];
    let then = |rest: &[&'static str]| [&answered, rest].concat();
    #[rustfmt::skip]
    check_contexts(&[
        ("a prompt that hangs from an early result", &[
            ask("Q", ""), result("r", "a"), call("a", "Q", "m"), ask("R", "r"),
        ], &then(&["prompt R"])),
        ("results that come before all of their response", &[
            ask("Q", ""), result("rb", "b"), result("ra", "a"), say("A", "Q"), call("a", "A", "A"),
            call("b", "a", "A"), say("B", "rb"),
        ], &["prompt Q", "message A", "tool_use a", "tool_result a ok", "tool_use b", "tool_result b ok", "message B"]),
        ("a result that comes after the next response", &[
            ask("Q", ""), call("b", "Q", "m"), call("a", "b", "m"), result("ra", "a"), say("A", "ra"),
            result("rb", "b"),
        ], &["prompt Q", "tool_use b", "tool_use a", "tool_result a ok", "tool_result b ok", "message A"]),
    ]);
}

#[test]
fn a_result_whose_call_never_comes_is_still_stored_in_its_turn() {
    let outline = Reading::of_lines(&[ask("Q", ""), result("r", "lost"), ask("R", "r")]).outline();
    assert_eq!(outline[..2], ["turn_started Q", "tool_result ok"]);
    let mut lines = vec![ask("Q", ""), result("r", "lost")];
    lines.extend((0..70).map(|nth| say(&format!("A{nth}"), "r")));
    assert!(Reading::of_lines(&lines).outline().contains(&"tool_result ok".to_owned()));
}

#[test]
fn a_command_that_has_run_is_a_prompt_only_if_the_model_answers_it() {
    let sent = |text: &str| json!({"type": "user", "sessionId": "s", "message": {"content": text}});
    let ran = [
        sent("<command-name>/model</command-name><command-args>m</command-args>"),
        sent("<local-command-stdout>Set</local-command-stdout>"),
    ];
    let caveat = sent("<local-command-caveat>Don't respond</local-command-caveat>");
    let notice = sent("<task-notification>Built</task-notification>");
    for lines in [
        [&[caveat], &ran[..]].concat(),
        [&ran[..], &[notice, say("A", "")]].concat(),
        [&ran[..], &[sent("Q"), say("A", "")]].concat(),
    ] {
        let context = Reading::of_lines(&lines).context();
        let commands = Vec::from_iter(context.iter().filter(|it| it.contains("/model")));
        assert_eq!(commands, ["injected /model m (command)"], "{lines:?}");
    }
}

#[test]
fn a_rewind_leaves_no_earlier_turn_open_and_names_the_model_again() {
    let done = system("d", "Y", "turn_duration");
    let lines = [ask("Q", ""), say("A", "Q"), ask("R", "A"), ask("X", "A"), say("Y", "X"), done];
    let session = Reading::of_lines(&lines);
    assert_eq!(session.open_turns(), 0);
    assert_eq!(session.context_state()["state"], json!({"model": "m"}));
    let summary = session.0.summary();
    assert_eq!(summary["usage"]["input_tokens"], 200);
    assert_eq!(json!([summary["turns"], summary["turns_completed"]]), json!([3, 2]));

    // Here the rewind goes into the middle of a turn.
    let lines = [ask("Q", ""), say("A", "Q"), say("B", "A"), ask("R", "B"), leaf("A", true)];
    let session = Reading::of_lines(&lines);
    assert_eq!(session.context(), ["prompt Q", "message A"]);
    assert_eq!(session.open_turns(), 0);
}

#[test]
fn a_queued_prompt_is_a_prompt_once_however_it_is_logged() {
    let queue = |operation: &str| {
        let content = (operation == "enqueue").then_some("R");
        json!({"type": "queue-operation", "operation": operation, "content": content})
    };
    let attachment = json!({"attachment": {"type": "queued_command", "prompt": "R"}});
    let logged = line("attachment", "q", "r", attachment);
    let again = with(logged.clone(), json!({"uuid": "q2"}));
    for (middle, count) in [
        (vec![queue("remove")], 1),
        (vec![queue("remove"), logged.clone()], 1),
        (vec![queue("remove"), say("B", "r"), logged.clone()], 1),
        (vec![queue("remove"), say("B", "r"), logged.clone(), again], 2),
        (vec![logged, queue("remove")], 1),
        (vec![queue("dequeue"), ask("R", "r")], 1),
        (vec![queue("popAll")], 0),
        (vec![], 0),
    ] {
        let start = [ask("Q", ""), call("a", "Q", "m"), queue("enqueue"), result("r", "a")];
        let end = with(say("A", ""), json!({"uuid": null}));
        let context = Reading::of_lines(&[&start[..], &middle, &[end]].concat()).context();
        assert_eq!(context.iter().filter(|it| *it == "prompt R").count(), count, "{middle:?}");
    }
}

#[test]
fn a_result_ends_a_response_unless_the_api_named_it() {
    let from_api = "msg_01AbCdEfGhIjKlMnOpQrStUv";
    for (id, request, input) in
        [("relay", None, 200), (from_api, None, 100), ("relay", Some("req_1"), 100)]
    {
        let call = |name, parent| with(call(name, parent, id), json!({"requestId": request}));
        let lines = [ask("Q", ""), call("a", "Q"), result("r", "a"), call("b", "r")];
        assert_eq!(input_tokens(&[Reading::of_lines(&lines)]), input, "{id} {request:?}");
    }
}

#[test]
fn requests_that_a_proxy_answers_under_one_long_id_all_count() {
    let id = "msg_000000000000000000000000";
    let call = |name, parent| with(call(name, parent, id), json!({"requestId": name}));
    let lines = [ask("Q", ""), call("a", "Q"), call("b", "a"), call("c", "b")];
    assert_eq!(input_tokens(&[Reading::of_lines(&lines)]), 300);
}

#[test]
fn a_fork_has_its_parents_responses_and_names_it() {
    let at =
        |line, second: u8| with(line, json!({"timestamp": format!("2026-01-01T00:00:0{second}Z")}));
    let parent = [at(ask("Q", ""), 1), at(say("A", "Q"), 2)];
    let copy = |line: &Value, id: &str, parent: Option<&str>| {
        let from = json!({"sessionId": "P", "messageUuid": line["uuid"]});
        let ids = json!({"sessionId": "f", "uuid": id, "parentUuid": parent, "forkedFrom": from});
        with(line.clone(), ids)
    };
    let fork = [copy(&parent[0], "1", None), at(copy(&parent[1], "2", Some("1")), 9)];
    let fork = Reading::of_lines(&fork);
    assert_eq!(fork.events("usage")[0]["payload"]["inherited"], true);
    assert_eq!(fork.0.meta()["parents"][0]["session_id"], "P");
    assert_eq!(input_tokens(&[Reading::of_lines(&parent), fork]), 100);
}

#[test]
fn a_streams_result_has_the_turns_total_and_its_error() {
    let usage = json!({"input_tokens": 100, "output_tokens": 40});
    let result = json!({"type": "result", "subtype": "error_max_turns", "usage": usage});
    let session = Reading::of_lines(&[say("A", ""), result]);
    assert_eq!((session.tokens("input_tokens"), session.tokens("output_tokens")), (100, 40));
    assert_eq!(session.outline(), ["turn_started", "message A", "error error_max_turns"]);
}
