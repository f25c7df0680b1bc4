//! A redaction keeps ids apart, and keeps them pointing at the same things.

use std::collections::HashMap;
use std::ops::Range;

use journal_checkpoint::folds::{Context, Transcript};
use journal_checkpoint::{
    AgentEvent, ForkOptions, Journal, JsonBuf, Options, close_interrupted, fold_all, interrupted,
    undo_turn,
};
use journal_redact::{Redaction, fork};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::fixture::Fixture;

/// Few names, each of which may be missing, so that turns interleave and pairings collide.
fn event() -> impl Strategy<Value = AgentEvent> {
    let kinds = [
        ("loop", "turn_started turn_started turn_completed turn_canceled error item_started idle"),
        ("loop", "approval_requested reserve settle release"),
        ("meta", "approval compaction state retry rewind"),
        ("item", "message reasoning tool_use tool_use tool_result tool_result odd"),
    ];
    let blanks = kinds.into_iter().flat_map(|(family, kinds)| {
        kinds.split(' ').map(move |kind| match family {
            "item" => AgentEvent::new("loop", "item_completed").with("item_type", kind),
            "meta" => AgentEvent::meta(kind),
            _ => AgentEvent::new(family, kind),
        })
    });
    let blank = prop::sample::select(Vec::from_iter(blanks));
    let name = || prop::option::weighted(0.8, prop::sample::select(vec!["x", "y"]));
    (blank, [name(), name(), name()], prop::bool::weighted(0.2), 0..40_u64).prop_map(
        |(blank, [turn, id, tool], is_elsewhere, number)| {
            blank
                .key("turn_id", turn)
                .with("call_id", id)
                .with("cost_ref", id)
                .with("name", tool)
                .with("final", tool != Some("y"))
                .with("decision", id.map(|_| "denied"))
                .with("summary", "so far")
                .with("keep_from", number)
                .with("key", turn)
                .with("value", id)
                .with("dropped_turn", turn)
                .with("prompt", tool)
                .with("arguments", json!({"items": [], "of": id}))
                .with("result", json!([number]))
                .with("usage", json!({"tokens": 3}))
                .branch(if is_elsewhere { "alt" } else { "main" })
        },
    )
}

fn redacted(fixture: &Fixture, find: &dyn Fn(&str) -> Vec<Range<usize>>) -> Journal {
    fork(&fixture.store, "s", "new", ForkOptions::default(), Redaction::new(find)).unwrap();
    fixture.store.open("new", Options::default()).unwrap()
}

/// Checks that two values differ only in strings, and notes which string stands for which.
fn pair_up(original: &Value, copy: &Value, aliases: &mut HashMap<String, String>) {
    match (original, copy) {
        (Value::String(original), Value::String(copy)) => {
            assert_eq!(aliases.entry(original.clone()).or_insert(copy.clone()), copy);
            assert_eq!(aliases.values().filter(|it| *it == copy).count(), 1, "{aliases:?}");
        }
        (Value::Array(original), Value::Array(copy)) if original.len() == copy.len() => {
            original.iter().zip(copy).for_each(|(left, right)| pair_up(left, right, aliases));
        }
        (Value::Object(original), Value::Object(copy)) if original.keys().eq(copy.keys()) => {
            original
                .values()
                .zip(copy.values())
                .for_each(|(left, right)| pair_up(left, right, aliases));
        }
        _ => assert_eq!(original, copy),
    }
}

/// What a harness sees as it resumes, recovers and undoes a turn.
fn going_on(journal: &Journal) -> Value {
    let look = || {
        let context = fold_all(journal, &Context).map(|it| it.state).map_err(|it| it.code());
        let turns = fold_all(journal, &Transcript).map(|it| it.state).map_err(|it| it.code());
        let turns = turns.map(|state| {
            let outline = |turn: &journal_checkpoint::folds::Turn| {
                json!([turn.turn_id, turn.status, turn.items])
            };
            Value::from_iter(state.turns().iter().map(outline))
        });
        let mut context = json!(context);
        // The settings are listed by their keys, so aliases change their order.
        let settings = context.pointer_mut("/Ok/state").map(Value::take);
        let settings = settings.map(|it| it.as_object().unwrap().len());
        json!([context, settings, turns, interrupted(journal).map_err(|it| it.code())])
    };
    let resumed = look();
    let closed = close_interrupted(journal).map_err(|it| it.code());
    let recovered = look();
    let undone = undo_turn(journal, "main").map(|it| it.to).map_err(|it| it.code());
    json!([resumed, closed, recovered, undone, look()])
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(ProptestConfig::default().cases / 4))]

    #[test]
    fn a_redacted_session_goes_on_as_its_original_does(events in prop::collection::vec(event(), 0..30)) {
        let fixture = Fixture::new(true);
        for event in events {
            // A rewind of a turn that was never started is refused.
            let _ = fixture.journal.append(event);
        }
        let copy = redacted(&fixture, &|text| Vec::from_iter(matches!(text, "x" | "y").then_some(0..1)));
        // This keeps the offsets in step with the copy, which ends in its report.
        fixture.journal.append(AgentEvent::meta("note")).unwrap();

        let mut aliases = HashMap::new();
        pair_up(&going_on(&fixture.journal), &going_on(&copy), &mut aliases);
        prop_assert!(aliases.values().all(|it| it != "x" && it != "y"));
    }
}

#[test]
fn an_id_has_one_alias_wherever_it_stands_and_a_model_api_takes_it() {
    let fixture = Fixture::new(true);
    let ids =
        ["toolu_01SECRETAAAAAAAAAAAAAAAA", "toolu_01SECRETBBBBBBBBBBBBBBBB", "SECRETC", "SECRETD"];
    let signature = "SECRET+/".repeat(20);
    let own = json!({"tool_use_id": ids[0], "seen": ids, "signature": signature, ids[3]: 1});
    let blob = fixture.journal.put_blob(own.to_string().as_bytes(), None).unwrap();
    let verbatim = JsonBuf::verbatim(&own.to_string()).unwrap();
    let event = AgentEvent::tool_use("t", ids[1], "ls", own.clone());
    fixture.journal.append(event.with("exact", verbatim).with("text", own.to_string())).unwrap();
    fixture.journal.append(json!({ "file": blob })).unwrap();

    let copy = redacted(&fixture, &|text| {
        let ids = ids.iter().flat_map(|id| text.match_indices(id));
        let mut found = Vec::from_iter(ids.map(|(at, id)| at..at + id.len()));
        found.extend((text == signature).then_some(0..6));
        found
    });
    let records = copy.read_all(..).unwrap();
    let payload: Value = serde_json::from_str(records[1].payload().unwrap().text()).unwrap();
    let (arguments, seen) = (&payload["arguments"], &payload["arguments"]["seen"]);
    let parsed = |text: &Value| serde_json::from_str::<Value>(text.as_str().unwrap()).unwrap();
    let file = copy.read_blob(&records[2].blobs()[0].hash).unwrap();
    for other in [
        parsed(&payload["exact"]["$json"]),
        parsed(&payload["text"]),
        serde_json::from_slice(&file).unwrap(),
    ] {
        assert_eq!(&other, arguments);
    }
    pair_up(&json!(ids), seen, &mut HashMap::new());
    assert_eq!([&arguments["tool_use_id"], &payload["call_id"]], [&seen[0], &seen[1]]);
    assert_eq!(
        (&arguments[seen[3].as_str().unwrap()], &arguments["signature"]),
        (&json!(1), &json!(signature))
    );
    assert!(!seen.to_string().contains("SECRET"), "{seen}");
}

#[test]
fn the_alias_of_a_calls_id_has_only_the_characters_that_model_apis_allow() {
    let fixture = Fixture::new(true);
    fixture.journal.append(AgentEvent::tool_use("t", "call_0123456789", "ls", 1)).unwrap();
    let copy =
        redacted(&fixture, &|text| Vec::from_iter(text.ends_with("789").then_some(0..text.len())));
    let payload = copy.read_all(..).unwrap()[0]
        .payload()
        .unwrap()
        .get("call_id")
        .unwrap()
        .to_text()
        .into_owned();
    assert!(payload.starts_with("call_REDACTED-"), "{payload}");
    assert!(payload.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it)));
}
