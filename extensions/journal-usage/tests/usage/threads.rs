//! LangGraph's threads, from records as its saver writes them. The Python package's tests run real graphs.

use journal_core::Event;
use journal_fs::Options;
use journal_usage::{Counter, GroupBy};
use serde_json::{Value, json};

use crate::Fixture;

const RANDOM_ID: &str = "chatcmpl-B9MBs8CjcvOU2jLn4n570S5qMJKcT";

/// Stores a task's write of one response, which is the value `number`.
fn respond(fixture: &Fixture, thread: &str, checkpoint: &str, number: u64, fields: Value) {
    let start =
        json!(["type", "ai", "content", "Yes.", "response_metadata", {"map": ["model_name", "m"]}]);
    let map = [start, fields].map(|items| items.as_array().unwrap().clone()).concat();
    let ours = json!({
        "ns": "",
        "key": checkpoint,
        "entry": ["~__pregel_pull, model", "task", [[0, "messages", number]]],
        "nodes": [{"ref": number, "is": {"map": map}}],
    });
    let event = json!({"family": "meta", "type": "langgraph_writes", "langgraph": ours});
    let journal = fixture.store.open(format!("langgraph-{thread}"), Options::default()).unwrap();
    journal.append(Event::from_json(&event.to_string()).unwrap()).unwrap();
}

fn used(id: &str, input: u64) -> Value {
    json!(["id", id, "usage_metadata", {"map": ["input_tokens", input]}])
}

#[test]
fn a_response_counts_once_for_the_oldest_thread_that_has_it() {
    let fixture = Fixture::new();
    respond(&fixture, "old", "c1", 1, used(RANDOM_ID, 100));
    respond(&fixture, "old", "c2", 2, used("1", 10));
    // The first came with another thread's messages. The second only has the same short id.
    respond(&fixture, "new", "d1", 1, used(RANDOM_ID, 100));
    respond(&fixture, "new", "d2", 2, used("1", 10));
    fixture.fork("langgraph-old", "langgraph-fork");
    assert_eq!(fixture.by(GroupBy::Session), "langgraph-old=110 langgraph-new=10");
    assert_eq!(fixture.by(GroupBy::Model), "m=120");

    fixture.store.remove("langgraph-old").unwrap();
    assert_eq!(fixture.by(GroupBy::Model), "m=120");
}

#[test]
fn the_caches_tokens_are_taken_out_of_the_input() {
    for details in [
        json!(["cache_read", 60, "cache_creation", 30]),
        json!([
            "priority_cache_read",
            60,
            "priority",
            40,
            "cache_creation",
            30,
            "ephemeral_5m_input_tokens",
            30
        ]),
        json!(["cache_read", 60, "ephemeral_5m_input_tokens", 20, "ephemeral_1h_input_tokens", 10]),
    ] {
        let fixture = Fixture::new();
        let usage = json!(["input_tokens", 100, "output_tokens", 7, "input_token_details", {"map": details}]);
        respond(&fixture, "t", "c1", 1, json!(["usage_metadata", {"map": usage}]));
        assert_eq!(fixture.count(Counter::new(GroupBy::Day)).sum().counts(), [10, 7, 60, 30]);
    }
}

#[test]
fn a_long_thread_is_cached_until_it_grows() {
    let fixture = Fixture::new();
    let mut long = used("1", 1);
    long.as_array_mut().unwrap().extend([json!("name"), json!("n".repeat(70_000))]);
    respond(&fixture, "t", "c1", 1, long);
    assert_eq!(fixture.by(GroupBy::Model), "m=1");
    assert!(fixture.dir.path().join("langgraph-t/usage.cache").exists());
    respond(&fixture, "t", "c2", 2, used("2", 10));
    assert_eq!(fixture.by(GroupBy::Model), "m=11");
}

#[test]
fn a_damaged_thread_is_counted_up_to_the_damage() {
    let fixture = Fixture::new();
    for (number, checkpoint) in (1..).zip(["first", "second", "third"]) {
        respond(&fixture, "t", checkpoint, number, used(checkpoint, number));
    }
    fixture.damage("langgraph-t", "second");
    let totals = fixture.count(Counter::new(GroupBy::Model));
    assert_eq!((totals.sum().input_tokens, totals.unreadable.len()), (1, 1));
}
