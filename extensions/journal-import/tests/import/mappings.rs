//! Which events each format's lines become.

use serde_json::{Value, json};

use crate::fixture::{CLAUDE, CODEX, PI, imported};
use crate::reading::{Reading, check_outlines as check, with};

#[test]
fn the_samples_become_their_conversations() {
    #[rustfmt::skip]
    let rows: [(&str, &[&str]); 3] = [
        (CLAUDE, &[
            "turn_started The cart total", "reasoning A cent off", "message I'll run",
            "tool_use Bash {\"command\":\"pytest -q", "tool_result Bash Exit code 1",
            "tool_use Read", "tool_result Read 1\tdef", "tool_use Edit", "tool_result Edit The file",
            "reasoning That covers it", "message `int()` truncates", "turn_completed",
            "turn_started Now run", "tool_use Bash", "tool_result Bash",
            "turn_canceled interrupted by the user",
            "turn_started Skip the slow ones.", "tool_use Bash", "tool_result Bash 42 passed",
            "message All 42", "turn_completed",
        ]),
        (CODEX, &[
            "turn_started Make the forecast", "reasoning Look for",
            "tool_use exec_command {\"cmd\":\"rg", "tool_result exec_command Wall time",
            "tool_use web_search {\"query\"", "tool_result web_search completed",
            "tool_use apply_patch *** Begin",
            "tool_result apply_patch Success.", "message The client now", "turn_completed",
            "turn_started Try it", "tool_use exec_command", "turn_canceled interrupted",
        ]),
        (PI, &[
            "turn_started Which notes", "reasoning A title", "tool_use bash {\"command\"",
            "tool_result bash ideas.md", "message Two", "turn_completed",
            "turn_started Delete them.", "tool_use bash", "turn_canceled Request was aborted",
            "rewind", "turn_started Give them", "error 529 overloaded",
            "turn_started", "tool_use edit", "tool_result edit ideas.md is read-only (error)",
            "message ideas.md", "turn_completed",
        ]),
    ];
    for (sample, expected) in rows {
        let outline = Reading::of(sample).outline();
        assert_eq!(outline.len(), expected.len(), "{outline:#?}");
        for (line, start) in outline.iter().zip(expected) {
            assert!(line.starts_with(start), "{line:?} is not {start:?}");
        }
    }
}

#[test]
fn usage_that_the_source_repeats_counts_once() {
    for (sample, [input, output, read, written]) in [
        (CLAUDE, [42, 432, 26850, 4850]),
        (CODEX, [3700, 280, 10000, 0]),
        (PI, [1015, 142, 3730, 0]),
    ] {
        let expected = json!({
            "input_tokens": input, "output_tokens": output,
            "cache_read_tokens": read, "cache_write_tokens": written,
        });
        assert_eq!(imported(sample).summary()["usage"], expected);
    }
}

#[test]
fn claude_lines_become_events() {
    let line = |kind, message| json!({"type": kind, "sessionId": "s", "message": message});
    let user = |content: Value| line("user", json!({"content": content}));
    let ask = |text: &str| user(text.into());
    let block = |block: Value| line("assistant", json!({"id": "m", "content": [block]}));
    let say = |text: &str| block(json!({"type": "text", "text": text}));
    let call = || block(json!({"type": "tool_use", "id": "c", "name": "Task"}));
    let result = || {
        user(
            json!([{"type": "tool_result", "tool_use_id": "c", "content": "ok", "is_error": true}]),
        )
    };
    let at = |line, id: &str, parent: &str| with(line, json!({"uuid": id, "parentUuid": parent}));
    let side = |line| with(line, json!({"isSidechain": true}));
    let agent = |line| with(side(line), json!({"agentId": "7"}));
    let queued = |mode: &str, prompt: &str| {
        let attachment = json!({"type": "queued_command", "commandMode": mode, "prompt": prompt});
        json!({"type": "attachment", "attachment": attachment})
    };
    let done = || json!({"type": "system", "subtype": "turn_duration"});
    let command = || ask("<command-name>/triage</command-name><command-args>12</command-args>");
    let meta = |text| with(ask(text), json!({"isMeta": true}));
    #[rustfmt::skip]
    check(&[
        ("injected context", &[
            meta("Caveat"),
            with(ask("Built"), json!({"origin": {"kind": "task-notification"}})),
            ask("<bash-input>ls</bash-input>"), ask("<bash-stdout>a</bash-stdout><bash-stderr></bash-stderr>"),
            ask("<system-reminder>a</system-reminder>\nHi\n<system-reminder>b</system-reminder>"),
        ], &["turn_started Hi"]),
        ("the user's own tags", &[ask("<b>Why</b> is <command-name>x</command-name> here?")],
            &["turn_started <b>Why</b> is <command-name>x</command-name> here?"]),
        ("a picture", &[user(json!([{"type": "image", "source": {}}, {"type": "text", "text": "This"}]))],
            &["turn_started [image]\nThis"]),
        ("a command that the model answers", &[command(), meta("Triage it"), say("A")],
            &["turn_started /triage 12", "message A"]),
        ("a command of the tool's own", &[
            ask("Q"), command(), ask("<local-command-stdout>Set</local-command-stdout>"), say("A"),
        ], &["turn_started Q", "message A"]),
        ("an end that only the next prompt shows", &[ask("Q"), say("A"), ask("R"), call(), ask("S")], &[
            "turn_started Q", "message A", "turn_completed",
            "turn_started R", "tool_use Task", "turn_canceled unfinished", "turn_started S",
        ]),
        ("a prompt queued during the work", &[
            ask("Q"), call(), result(), queued("task-notification", "Built"), queued("prompt", "R"),
        ], &[
            "turn_started Q", "tool_use Task", "tool_result Task ok (error)",
            "turn_completed (not final)", "turn_started R",
        ]),
        ("lines logged twice", &[at(ask("Q"), "1", "0"), at(say("A"), "2", "1"), at(ask("Q"), "1", "0"), at(say("A"), "3", "2")],
            &["turn_started Q", "message A"]),
        ("an API error", &[ask("Q"), with(say("529"), json!({"isApiErrorMessage": true}))],
            &["turn_started Q", "error 529"]),
        ("filler", &[ask("Q"), line("assistant", json!({"model": "<synthetic>", "content": "None"}))],
            &["turn_started Q"]),
        ("a rewind", &[at(ask("Q"), "1", "0"), at(say("A"), "2", "1"), at(ask("R"), "3", "0")],
            &["turn_started Q", "message A", "turn_completed", "rewind", "turn_started R"]),
        ("subagents side by side", &[
            ask("Q"), at(side(ask("X")), "x", ""), at(side(ask("Y")), "y", ""), agent(ask("Z")),
            at(side(say("X!")), "x2", "x"), say("A"), done(),
        ], &[
            "turn_started Q", "agent-x turn_started X", "agent-y turn_started Y",
            "agent-7 turn_started Z", "agent-x message X!", "message A", "turn_completed",
            "agent-7 turn_canceled unfinished", "agent-x turn_completed", "agent-y turn_canceled unfinished",
        ]),
        ("a subagent's own file", &[agent(ask("Q")), agent(say("A"))], &["turn_started Q", "message A"]),
    ]);
}

#[test]
fn codex_lines_become_events() {
    let typed = |kind: &str, fields| with(fields, json!({"type": kind}));
    let event = |kind, fields| json!({"type": "event_msg", "payload": typed(kind, fields)});
    let item = |kind, fields| json!({"type": "response_item", "payload": typed(kind, fields)});
    let message = |role: &str, text: &str| json!({"role": role, "content": [{"text": text}]});
    let ask = |text: &str| event("user_message", json!({"message": text}));
    let output = |output: Value| item("function_call_output", json!({"output": output}));
    let start = || event("task_started", json!({}));
    let failure = || json!({"message": "quota"});
    #[rustfmt::skip]
    check(&[
        ("prompts as completed items", &[
            item("message", message("user", "Q")),
            event("item_completed", json!({"item": typed("UserMessage", message("user", "Q"))})),
            event("item_completed", json!({"item": typed("AgentMessage", message("assistant", "A"))})),
            item("message", message("user", "A warning")), item("message", message("assistant", "A")),
        ], &["turn_started Q", "message A"]),
        ("a rollout with no events", &[
            json!({"id": "s", "timestamp": "2025-06-01T10:00:00Z", "instructions": null}),
            json!({"record_type": "state"}), typed("message", message("user", "Q")),
            typed("message", message("user", "<environment_context>x</environment_context>")),
            typed("message", message("user", "# AGENTS.md instructions for x")),
            typed("local_shell_call", json!({"call_id": "c", "action": ["ls"]})),
            typed("function_call_output", json!({"call_id": "c", "output": "a"})),
        ], &["turn_started Q", "tool_use local_shell [\"ls\"]", "tool_result local_shell a"]),
        ("failed commands", &[
            ask("Q"), output("Exit code: 2\nOutput:\na".into()), output("Exit code: 0\nOutput:\nExit code: 2".into()),
            output(r#"{"output":"b","metadata":{"exit_code":1}}"#.into()),
            output(json!({"content": "c", "success": false})), output(json!([{"type": "input_image"}])),
        ], &[
            "turn_started Q", "tool_result Exit code: 2\nOutput:\na (error)",
            "tool_result Exit code: 0\nOutput:\nExit code: 2", "tool_result b (error)",
            "tool_result c (error)", "tool_result [image]",
        ]),
        ("arguments that are not JSON", &[ask("Q"), item("function_call", json!({"name": "f", "arguments": "{\"a"}))],
            &["turn_started Q", "tool_use f {\"a"]),
        ("an error given once or twice", &[
            start(), ask("Q"), event("error", failure()), event("task_complete", json!({"error": failure()})),
            start(), ask("R"), event("task_complete", json!({"error": failure()})),
        ], &["turn_started Q", "error quota", "turn_started R", "error quota"]),
        ("steering, then a task after a crash", &[start(), ask("Q"), ask("R"), start(), ask("S")], &[
            "turn_started Q", "turn_completed (not final)", "turn_started R",
            "turn_canceled unfinished", "turn_started S",
        ]),
        ("a rollback", &[ask("Q"), event("task_complete", json!({})), event("thread_rolled_back", json!({"num_turns": 1}))],
            &["turn_started Q", "turn_completed", "rewind"]),
    ]);
}

#[test]
fn pi_lines_become_events() {
    let line = |message| json!({"type": "message", "timestamp": "", "message": message});
    let header = || json!({"type": "session", "id": "s", "cwd": "/w"});
    let ask = |text: &str| line(json!({"role": "user", "content": text}));
    let reply =
        |block: Value| line(json!({"role": "assistant", "content": [block], "stopReason": "stop"}));
    let say = || reply(json!({"type": "text", "text": "A"}));
    let at =
        |line, id: &str, parent: Option<&str>| with(line, json!({"id": id, "parentId": parent}));
    #[rustfmt::skip]
    check(&[
        ("what is not a prompt", &[
            header(), ask("/theme"), line(json!({"role": "bashExecution", "command": "ls"})),
            line(json!({"role": "custom", "content": "x"})), json!({"type": "custom_message", "content": "x"}),
            ask("/etc/hosts is wrong"),
        ], &["turn_started /etc/hosts is wrong"]),
        ("a slash that the model answers", &[ask("/var is full"), say()],
            &["turn_started /var is full", "message A", "turn_completed"]),
        ("a stop with a call, then steering", &[
            ask("Q"), reply(json!({"type": "toolCall", "id": "c", "name": "read"})),
            line(json!({"role": "toolResult", "toolCallId": "c", "content": "ok"})), ask("R"),
        ], &["turn_started Q", "tool_use read", "tool_result read ok", "turn_completed (not final)", "turn_started R"]),
        ("a new root", &[header(), at(ask("Q"), "1", None), at(ask("R"), "2", None)],
            &["turn_started Q", "turn_canceled unfinished", "rewind", "turn_started R"]),
        ("a lost parent and a repeated entry", &[at(ask("Q"), "1", None), at(say(), "3", Some("2")), at(say(), "3", Some("2"))],
            &["turn_started Q", "message A", "turn_completed"]),
    ]);
}
