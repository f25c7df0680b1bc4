//! What the model is sent, and what is counted, for transcripts of Codex.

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
    event("token_count", json!({"info": {"total_token_usage": total, "last_token_usage": last}}))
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
        assert_eq!(session.context(), ["prompt Port the parser (goal)", &injected, "message A"]);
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
    let base = json!({"history_base": {"thread_id": id(1), "end_ordinal_exclusive": parent.len()}});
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
    let parent = [header(json!({"id": id(1)})), work(2, vec![record, count(100, 100)])].concat();
    let child = |key: &str, time| {
        let lines = [
            header(json!({"id": id(3), key: id(1)})),
            work(2, vec![count(100, 100)]),
            work(time, vec![count(150, 50)]),
        ];
        Reading::of_lines(&lines.concat())
    };
    let (fork, subagent) = (child("forked_from_id", 4), child("parent_thread_id", 5));
    let inherited = fork.events("usage").into_iter().map(|it| it["payload"]["inherited"].clone());
    assert_eq!(Value::from_iter(inherited), json!([true, null]));
    assert_eq!(subagent.events("turn_started").len(), 1);
    assert_eq!(input_tokens(&[Reading::of_lines(&parent), fork, subagent]), 200);

    // A thread that only refers to its history starts by repeating that history's last count.
    let lines = [header(json!({"id": id(3), "forked_from_id": id(1)})), vec![count(100, 100)]];
    assert_eq!(Reading::of_lines(&lines.concat()).tokens("input_tokens"), 0);
}
