//! The built-in folds, and the helper that tests a fold.

use journal_checkpoint::folds::{Context, Summary, Transcript};
use journal_checkpoint::law::{self, Violation};
use journal_checkpoint::{
    AgentEvent, Fold, JsonBuf, Projection, Reason, close_interrupted, fold_all, gc, restore,
};
use serde_json::{Value, json};

use crate::fixture::{Fixture, Saves, Seen};

fn folded<F: Fold>(fold: &F, events: Vec<AgentEvent>) -> Value {
    law::check(fold, events.clone()).unwrap();
    let fixture = Fixture::new(true);
    fixture.journal.append_many(events).unwrap();
    json!(fold.save(&fold_all(&fixture.journal, fold).unwrap().state))
}

#[test]
fn the_transcript_pairs_calls_with_results_turn_by_turn() {
    let by_name = |turn, result| {
        AgentEvent::item_completed(turn, "tool_result").with("name", "ls").with("result", result)
    };
    let events = vec![
        AgentEvent::message("none", "before any turn"),
        AgentEvent::turn_started("a", "first"),
        AgentEvent::turn_started("b", "interleaved"),
        AgentEvent::tool_use("a", "c1", "ls", 1),
        AgentEvent::tool_use("b", "c1", "ls", 2),
        AgentEvent::tool_use("a", "c2", "ls", 3),
        AgentEvent::tool_use("a", "c3", "ls", 4),
        AgentEvent::tool_result("b", "c1", "ls", "for 2").with("is_error", true),
        by_name("a", "for 1"),
        by_name("a", "for 3"),
        AgentEvent::error("a", "boom"),
        AgentEvent::tool_result("b", "c3", "ls", "too late"),
        AgentEvent::tool_use("b", "c4", "rm", 5),
    ];
    let state = folded(&Transcript, events);
    let item = |it: &Value| {
        json!([it["type"], it["arguments"], it["outcome"], it["result"], it["is_error"]])
    };
    let turn = |it: &Value| {
        json!([
            it["prompt"],
            it["status"],
            Value::from_iter(it["items"].as_array().unwrap().iter().map(item))
        ])
    };
    assert_eq!(
        Value::from_iter(state["turns"].as_array().unwrap().iter().map(turn)),
        json!([
            [null, "implicit", [["message", null, null, null, null]]],
            [
                "first",
                "error",
                [
                    ["tool_call", 1, "answered", "for 1", null],
                    ["tool_call", 3, "answered", "for 3", null],
                    ["tool_call", 4, "unknown", null, null],
                ]
            ],
            [
                "interleaved",
                "open",
                [
                    ["tool_call", 2, "answered", "for 2", true],
                    ["tool_result", null, "answered", "too late", null],
                    ["tool_call", 5, "pending", null, null],
                ]
            ],
        ])
    );
}

#[test]
fn the_summary_counts_the_responses_of_open_turns_and_none_twice() {
    let used = |tokens: u64| json!({"input_tokens": tokens, "cost": 0.25});
    let mut events = vec![
        AgentEvent::turn_started("a", "Hi"),
        AgentEvent::usage("a", "m", used(10)),
        AgentEvent::turn_completed("a", used(15)),
    ];
    events.extend((0..40).map(|turn| AgentEvent::usage(&format!("open{turn}"), "m", used(1))));
    let state = folded(&Summary, events);
    assert_eq!(state["usage"], json!({"input_tokens": 55, "cost": 10.25}));
    assert_eq!(state["records"], 2);
    assert_eq!(state["unclaimed"].as_object().unwrap().len(), 32);
}

#[test]
fn the_summary_stays_small_whatever_it_is_fed() {
    let mut events =
        vec![AgentEvent::new("loop", "turn_started").with("message", "é".repeat(5000))];
    events.extend((0..50).map(|turn| {
        AgentEvent::turn_completed(
            "t",
            json!({"input_tokens": 2, format!("k{turn}"): f64::MAX, "cost": 0.5}),
        )
    }));
    events.push(
        AgentEvent::error("t", "")
            .with("usage", json!({"input_tokens": 1.0, "k0": f64::MAX, "cost": 0.25}))
            .at(77),
    );
    let state = folded(&Summary, events);
    let usage = ["input_tokens", "k0", "cost"].map(|key| &state["usage"][key]);
    assert_eq!(json!(usage), json!([101, f64::MAX, 25.25]));
    assert_eq!(
        [&state["turns"], &state["turns_completed"], &state["errors"], &state["last_activity"]],
        [1, 50, 1, 77]
    );
    assert_eq!(
        (state["usage"].as_object().unwrap().len(), &state["first_prompt"]),
        (32, &json!("é".repeat(200)))
    );
}

#[test]
fn the_built_in_folds_hold_the_deepest_value_that_an_append_takes_in_every_field() {
    let nested = |depth| JsonBuf::parse(&("[".repeat(depth) + &"]".repeat(depth))).unwrap();
    let fields = ["prompt", "content", "name", "call_id", "arguments", "result", "usage", "reason"];
    let deep = |mut event: AgentEvent| {
        for field in fields {
            event = event.with(field, nested(125));
        }
        event.key("turn_id", nested(126))
    };
    let item = |item_type| deep(AgentEvent::item_completed("", item_type));
    let of_type = |event_type| deep(AgentEvent::new("loop", event_type));
    let mut events = vec![of_type("turn_started"), of_type("turn_started")];
    events.extend(
        ["message", "reasoning", "tool_use", "tool_result", "tool_result", "odd"].map(item),
    );
    events.extend(["approval_requested", "error", "turn_started"].map(of_type));
    events.push(item("tool_use"));
    law::check(&Transcript, events.clone()).unwrap();
    law::check(&Summary, events.clone()).unwrap();

    let Fixture { journal, dir: _dir, .. } = Fixture::new(true);
    let too_deep = AgentEvent::message("t", nested(126));
    assert_eq!(journal.append(too_deep).unwrap_err().code(), "too_deep");
    journal.append_many(events).unwrap();
    close_interrupted(&journal).unwrap();
    let mut view = Projection::resume(&journal, Transcript).unwrap();
    view.checkpoint(Reason::Manual).unwrap();
    assert_eq!(gc(&journal, std::num::NonZero::new(1)).unwrap(), []);
    assert_eq!(&restore(&journal, &Transcript).unwrap().state, view.state());
}

#[test]
fn the_law_helper_catches_a_fold_that_forgets() {
    let history = || ["a", "b", "c", "d"].map(|text| AgentEvent::message("t", text));
    law::check(&Seen(1), history()).unwrap();
    let halves = Saves(|count| json!({ "count": count / 2 }));
    assert!(
        matches!(law::check(&halves, history()), Err(Violation::Diverged { tip, .. }) if tip == 1)
    );
    assert!(matches!(
        law::check(&Saves(|_| json!({})), history()),
        Err(Violation::Unrestorable { .. })
    ));
}

/// The type and the text of each item in the context after `events`.
fn context_items(events: Vec<AgentEvent>) -> Vec<String> {
    let context = folded(&Context, events);
    let describe = |item: &Value| {
        let text = ["prompt", "content", "result", "name"].map(|key| &item["payload"][key]);
        let text = text.into_iter().find_map(Value::as_str).unwrap();
        format!("{} {}", item["type"].as_str().unwrap(), text.split(':').next().unwrap())
    };
    context["items"].as_array().unwrap().iter().map(describe).collect()
}

#[test]
fn injected_text_is_in_the_context_and_never_between_a_call_and_its_result() {
    let events = vec![
        AgentEvent::meta("injected").with("content", "rules"),
        AgentEvent::meta("injected").with("note", "data of some other shape"),
        AgentEvent::turn_started("a", "Q"),
        AgentEvent::tool_use("a", "c", "ls", 1),
        AgentEvent::meta("injected").with("content", "reminder"),
        AgentEvent::tool_result("a", "c", "ls", "ok"),
    ];
    let expected =
        ["injected rules", "prompt Q", "tool_use ls", "tool_result ok", "injected reminder"];
    assert_eq!(context_items(events), expected);
}

#[test]
fn a_context_edit_leaves_each_call_with_one_result() {
    let edit = |ids| AgentEvent::meta("context_edit").with("item_ids", ids);
    #[rustfmt::skip]
    let rows: [(AgentEvent, &[&str]); 5] = [
        (edit(json!(["a", "m"])), &["tool_use ls", "tool_result ok"]),
        (edit(json!(["u"])), &["prompt Q", "message A"]),
        (edit(json!(["r"])), &["prompt Q", "message A", "tool_use ls", "tool_result Outcome unknown"]),
        (edit(json!(["m", "u"])).with("content", "B"), &["prompt Q", "message B", "tool_use ls", "tool_result ok"]),
        (AgentEvent::compaction("so far", None).with("keep_prompts", true), &["prompt Q"]),
    ];
    for (edit, expected) in rows {
        let events = vec![
            AgentEvent::turn_started("a", "Q"),
            AgentEvent::message("a", "A").item_id("m"),
            AgentEvent::tool_use("a", "c", "ls", 1).item_id("u"),
            AgentEvent::tool_result("a", "c", "ls", "ok").item_id("r"),
            edit,
        ];
        assert_eq!(context_items(events), expected);
    }
}
