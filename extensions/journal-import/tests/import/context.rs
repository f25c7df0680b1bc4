//! Rewinds, compactions, settings and tokens, in the shapes that the cases don't have.

use journal_import::Importer;
use serde_json::{Value, json};

use crate::fixture::Fixture;
use crate::reading::{Reading, check_contexts, input_tokens, with};

mod claude {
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
        let outline =
            Reading::of_lines(&[ask("Q", ""), result("r", "lost"), ask("R", "r")]).outline();
        assert_eq!(outline[..2], ["turn_started Q", "tool_result ok"]);
        let mut lines = vec![ask("Q", ""), result("r", "lost")];
        lines.extend((0..70).map(|nth| say(&format!("A{nth}"), "r")));
        assert!(Reading::of_lines(&lines).outline().contains(&"tool_result ok".to_owned()));
    }

    #[test]
    fn a_command_that_has_run_is_a_prompt_only_if_the_model_answers_it() {
        let sent =
            |text: &str| json!({"type": "user", "sessionId": "s", "message": {"content": text}});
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
        let lines =
            [ask("Q", ""), say("A", "Q"), ask("R", "A"), ask("X", "A"), say("Y", "X"), done];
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
        let at = |line, second: u8| {
            with(line, json!({"timestamp": format!("2026-01-01T00:00:0{second}Z")}))
        };
        let parent = [at(ask("Q", ""), 1), at(say("A", "Q"), 2)];
        let copy = |line: &Value, id: &str, parent: Option<&str>| {
            let from = json!({"sessionId": "P", "messageUuid": line["uuid"]});
            let ids =
                json!({"sessionId": "f", "uuid": id, "parentUuid": parent, "forkedFrom": from});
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
}

mod codex {
    use super::*;

    fn line(kind: &str, payload: Value) -> Value {
        json!({"type": kind, "payload": payload})
    }

    fn event(kind: &str, more: Value) -> Value {
        line("event_msg", with(json!({"type": kind}), more))
    }

    fn message(role: &str, text: &str) -> Value {
        json!({"type": "message", "role": role, "content": [{"text": text}]})
    }

    fn ask(text: &str) -> Vec<Value> {
        let item = line("response_item", message("user", text));
        vec![item, event("user_message", json!({"message": text}))]
    }

    fn task(id: &str, lines: Vec<Value>) -> Vec<Value> {
        let start = event("task_started", json!({"turn_id": id}));
        [vec![start], lines, vec![event("task_complete", json!({}))]].concat()
    }

    fn say(text: &str) -> Vec<Value> {
        vec![line("response_item", message("assistant", text))]
    }

    fn turn(question: &str, answer: &str) -> Vec<Value> {
        task("1", [ask(question), say(answer)].concat())
    }

    fn count(total: u64, last: u64) -> Value {
        let [total, last] = [total, last].map(|input| json!({"input_tokens": input}));
        event(
            "token_count",
            json!({"info": {"total_token_usage": total, "last_token_usage": last}}),
        )
    }

    #[test]
    fn the_context_follows_rollbacks_and_compactions() {
        let back = |turns: u64| vec![event("thread_rolled_back", json!({"num_turns": turns}))];
        let compacted = |payload| vec![line("compacted", payload)];
        let history = [message("user", "Q1"), message("developer", "Rules"), message("user", "S")];
        let replaced = || compacted(json!({"message": "S", "replacement_history": history}));
        let (one, two) = (|| turn("Q1", "A1"), || turn("Q2", "A2"));
        let steered = task("2", [ask("Q2"), say("A2"), ask("R"), say("B")].concat());
        let from_agent = |text: &str| {
            let item = json!({"type": "agent_message", "author": "/root", "content": text});
            vec![line("response_item", item)]
        };
        let context = |role, text| vec![line("response_item", message(role, text))];
        #[rustfmt::skip]
        check_contexts(&[
            ("two rollbacks", &[one(), two(), turn("Q3", "A3"), back(1), back(1)].concat(), &["prompt Q1", "message A1"]),
            ("more turns than there are", &[one(), back(5), two()].concat(), &["prompt Q2", "message A2"]),
            ("a count that a script has respelled", &[one(), two(), vec![event("thread_rolled_back", json!({"num_turns": 1.0}))]].concat(),
                &["prompt Q1", "message A1"]),
            ("no turn", &[one(), back(0)].concat(), &["prompt Q1", "message A1"]),
            ("steering counts as a turn", &[steered, back(1)].concat(), &["prompt Q2", "message A2"]),
            ("a task with no prompt does not", &[one(), two(), task("3", say("X")), back(1)].concat(),
                &["prompt Q1", "message A1"]),
            ("a replacement history", &[one(), replaced(), two()].concat(), &[
                "summary S", "injected Q1 (retained)", "injected Rules (retained developer)",
                "prompt Q2", "message A2",
            ]),
            ("a compaction that is rolled back", &[one(), two(), replaced(), back(1)].concat(),
                &["prompt Q1", "message A1"]),
            ("an old compaction", &[one(), compacted(json!({"message": "S"}))].concat(), &["summary S", "prompt Q1"]),
            ("messages from another agent", &task("1", [
                from_agent("Message Type: NEW_TASK\nSender: /root\nPayload:\nCount"), say("A"), from_agent("Stop"),
            ].concat()), &["prompt Count (agent /root)", "message A", "injected Stop (agent /root)"]),
            ("injected context", &task("1", [
                context("developer", "Rules"), context("user", "# AGENTS.md instructions"), ask("Q"),
                context("user", "<skill>x</skill>"), context("user", "A warning"), say("A"),
            ].concat()), &[
                "injected Rules (tool developer)", "injected # AGENTS.md instructions (user_instructions)",
                "prompt Q", "injected <skill>x</skill> (skill)", "injected A warning (tool)", "message A",
            ]),
        ]);
    }

    #[test]
    fn an_output_that_comes_before_its_call_answers_it() {
        let item = |kind: &str| {
            let item = json!({"type": kind, "call_id": "c", "name": "ls", "output": "a"});
            vec![line("response_item", item)]
        };
        let lines = [ask("Q"), item("function_call_output"), item("function_call"), say("A")];
        let context = Reading::of_lines(&task("1", lines.concat())).context();
        assert_eq!(context, ["prompt Q", "tool_use ls", "tool_result ls a", "message A"]);
    }

    #[test]
    fn a_goal_is_known_by_its_objective() {
        for (wrapper, tag) in
            [("goal_context", "untrusted_objective"), ("codex_internal_context", "objective")]
        {
            let text = format!(
                "<{wrapper} source=\"goal\">\nContinue working toward the active thread goal.\n\n\
                 <{tag}>\nPort the parser\n</{tag}>\n\nBudget: none\n</{wrapper}>"
            );
            let goal = vec![line("response_item", message("user", &text))];
            let session = Reading::of_lines(&task("1", [goal, say("A")].concat()));
            assert_eq!(session.title(), "Port the parser");
            let injected = format!("injected {text} ({wrapper})");
            assert_eq!(
                session.context(),
                ["prompt Port the parser (goal)", &injected, "message A"]
            );
        }
    }

    #[test]
    fn a_subagent_is_never_titled_as_its_parent_is() {
        let id = |time: u8| format!("019e000{time}-0000-7000-8000-000000000000");
        let header = |more| {
            vec![line("session_meta", with(json!({"id": id(3), "parent_thread_id": id(1)}), more))]
        };
        let parents_header = vec![line("session_meta", json!({"id": id(1)}))];
        let named =
            vec![event("thread_name_updated", json!({"thread_id": id(1), "thread_name": "Name"}))];
        let parent = [parents_header, ask("Parent's"), say("A"), named].concat();
        let own = |time, prompt| task(&id(time), [ask(prompt), say("A")].concat());
        for rest in [turn("Own", "A"), [own(4, "Own"), own(5, "Later")].concat()] {
            let lines = [header(json!({})), parent.clone(), rest].concat();
            assert_eq!(Reading::of_lines(&lines).title(), "Own");
        }

        // Here the parent's lines are in its own file, and the import fetches them from its session.
        let numbered = |lines: Vec<Value>, first: usize| -> String {
            let line = |(line, ordinal)| format!("{}\n", with(line, json!({"ordinal": ordinal})));
            lines.into_iter().zip(first..).map(line).collect()
        };
        let base =
            json!({"history_base": {"thread_id": id(1), "end_ordinal_exclusive": parent.len()}});
        let child = numbered([header(base), own(4, "Own")].concat(), parent.len());
        let fixture = Fixture::new();
        Importer::new()
            .import(&fixture.store, id(1), fixture.file(&numbered(parent, 0)), &mut ())
            .unwrap();
        fixture.import(child).unwrap();
        assert!(fixture.stored().contains("Parent's"));
        assert_eq!(fixture.meta()["title"], "Own");
    }

    #[test]
    fn the_model_and_the_system_prompt_are_settings() {
        let header =
            line("session_meta", json!({"id": "T", "base_instructions": {"text": "Be brief"}}));
        let using = |model: &str, total| {
            let context = line("turn_context", json!({"model": model}));
            task("1", [vec![context], ask("Q"), say("A"), vec![count(total, 10)]].concat())
        };
        let lines = [vec![header], using("a", 10), using("a", 20), using("b", 30)].concat();
        let session = Reading::of_lines(&lines);
        assert_eq!(session.events("state").len(), 3);
        assert_eq!(
            session.context_state()["state"],
            json!({"model": "b", "system_prompt": "Be brief"})
        );
        let models = session.events("usage").into_iter().map(|it| it["payload"]["model"].clone());
        assert_eq!(Value::from_iter(models), json!(["a", "a", "b"]));
    }

    #[test]
    fn a_copy_counts_once_whichever_line_has_its_tokens() {
        let id = |time: u8| format!("019e000{time}-0000-7000-8000-000000000000");
        let header = |payload| vec![line("session_meta", payload)];
        let record =
            line("token_usage_record", json!({"response_id": "r", "usage": {"input_tokens": 100}}));
        let work = |time, tokens| task(&id(time), [ask("Q"), say("A"), tokens].concat());
        let parent =
            [header(json!({"id": id(1)})), work(2, vec![record, count(100, 100)])].concat();
        let child = |key: &str, time| {
            let lines = [
                header(json!({"id": id(3), key: id(1)})),
                work(2, vec![count(100, 100)]),
                work(time, vec![count(150, 50)]),
            ];
            Reading::of_lines(&lines.concat())
        };
        let (fork, subagent) = (child("forked_from_id", 4), child("parent_thread_id", 5));
        let inherited =
            fork.events("usage").into_iter().map(|it| it["payload"]["inherited"].clone());
        assert_eq!(Value::from_iter(inherited), json!([true, null]));
        assert_eq!(subagent.events("turn_started").len(), 1);
        assert_eq!(input_tokens(&[Reading::of_lines(&parent), fork, subagent]), 200);

        // A thread that only refers to its history starts by repeating that history's last count.
        let lines = [header(json!({"id": id(3), "forked_from_id": id(1)})), vec![count(100, 100)]];
        assert_eq!(Reading::of_lines(&lines.concat()).tokens("input_tokens"), 0);
    }
}

mod pi {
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
        let sections = |id, parent, sections| {
            message(id, parent, json!({"role": "system", "sections": sections}))
        };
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
        let at = |line, second: u8| {
            with(line, json!({"timestamp": format!("2026-01-01T00:00:0{second}Z")}))
        };
        let copied = [at(ask("Q", ""), 1), at(say("A", "Q"), 2)];
        let from = json!({"id": "F", "parentSession": "/s/2026-01-01T00-00-00-000Z_P.jsonl"});
        let own = [at(ask("R", "A"), 4), at(with(say("A", "R"), json!({"id": "B"})), 5)];
        let fork = Reading::of_lines(&[&[at(with(header(), from), 3)], &copied[..], &own].concat());
        let inherited =
            fork.events("usage").into_iter().map(|it| it["payload"]["inherited"].clone());
        assert_eq!(Value::from_iter(inherited), json!([true, null]));
        assert_eq!(fork.0.meta()["parents"][0]["session_id"], "P");
        let parent = Reading::of_lines(&[&[header()], &copied[..]].concat());
        assert_eq!(input_tokens(&[parent, fork]), 20);
    }
}
