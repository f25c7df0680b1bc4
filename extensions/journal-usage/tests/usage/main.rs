//! What counts, under which key, and only once.

#![allow(clippy::unwrap_used)]

mod replacing;
mod rewritten;
mod threads;
mod upgraded;

use std::fs;

use journal_checkpoint::{ForkOptions, fork, salvage};
use journal_core::{AgentEvent, Offset};
use journal_fs::{Chain, Options, Store};
use journal_usage::{Counter, GroupBy, Period, Selection, TimeZone, Totals};
use serde_json::json;
use tempfile::TempDir;

const HOUR: i64 = 3_600_000_000;

struct Fixture {
    store: Store,
    dir: TempDir,
}

impl Fixture {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { store: journal_chain::store(&dir), dir }
    }

    fn add(&self, session: &str, events: impl IntoIterator<Item = AgentEvent>) {
        let journal = self.store.open(session, Options::default()).unwrap();
        journal.append_each(events.into_iter().map(into_event).collect()).unwrap();
    }

    fn fork(&self, source: &str, new: &str) {
        fork(&self.store, source, new, ForkOptions::default()).unwrap();
    }

    fn count(&self, counter: Counter) -> Totals {
        let mut sessions = self.store.select(&Selection::default()).unwrap();
        let totals = counter.count(&sessions);
        sessions.reverse();
        assert_eq!(counter.count(&sessions).rows, totals.rows);
        totals
    }

    /// Each row as `KEY=INPUT`.
    fn rows(&self, counter: Counter) -> String {
        let rows = self.count(counter).rows.into_iter();
        let rows =
            rows.map(|row| format!("{}={}", row.key.unwrap_or_default(), row.tokens.input_tokens));
        Vec::from_iter(rows).join(" ")
    }

    fn by(&self, group_by: GroupBy) -> String {
        self.rows(Counter::new(group_by))
    }

    /// Changes the first `from` in a session's records, which breaks its chain there.
    fn damage(&self, session: &str, from: &str) {
        let path = self.dir.path().join(session).join("journal/000001.jsonl");
        fs::write(&path, fs::read_to_string(&path).unwrap().replacen(from, "\0", 1)).unwrap();
    }
}

fn into_event(event: AgentEvent) -> journal_core::Event {
    journal_core::IntoEvent::into_event(event).unwrap()
}

fn response(turn: &str, input: u64) -> AgentEvent {
    AgentEvent::usage(turn, "m", json!({ "input_tokens": input }))
}

fn end(turn: &str, input: u64) -> AgentEvent {
    AgentEvent::turn_completed(turn, json!({ "input_tokens": input }))
}

/// An end that nothing but its place tells from another with as many tokens.
fn undated(input: u64) -> AgentEvent {
    end("t", input).key("ts", json!(null))
}

#[test]
fn the_end_of_a_turn_counts_only_beyond_its_own_responses() {
    let rows = [
        (vec![response("a", 1), response("a", 2), end("a", 3)], 3),
        (vec![response("a", 1), end("a", 5)], 5),
        (vec![response("a", 5), end("a", 1)], 5),
        (vec![response("a", 1), end("b", 2)], 3),
        (vec![response("a", 1).branch("side"), end("a", 2)], 3),
        (vec![response("a", 5), end("a", 1), end("a", 2)], 7),
        (
            vec![response("a", 1), response("a", 2), end("a", 1).with("final", false), end("a", 2)],
            3,
        ),
        (vec![response("a", 4), AgentEvent::error("a", "busy"), end("a", 4)], 4),
        (vec![AgentEvent::turn_canceled("a", "").with("usage", json!({"input_tokens": 6}))], 6),
        (vec![response("a", 7), AgentEvent::rewind(Offset::ZERO)], 7),
        (vec![end("a", 1), AgentEvent::meta("usage").with("input_tokens", 9)], 1),
    ];
    for (number, (events, input)) in rows.into_iter().enumerate() {
        let fixture = Fixture::new();
        fixture.add("s", events);
        assert_eq!(fixture.by(GroupBy::Session), format!("s={input}"), "row {number}");
    }
}

#[test]
fn each_api_s_spelling_gives_counts_that_do_not_overlap() {
    let cached = json!({"cached_tokens": 3});
    let written = json!({"cached_tokens": 3, "cache_write_tokens": 4});
    for (usage, counts) in [
        (json!({"input_tokens": 1, "output_tokens": 2.0, "cost": "0.5"}), [1, 2, 0, 0]),
        (
            json!({"input_tokens": 1, "output_tokens": 2, "cache_read_input_tokens": 3, "cache_creation_input_tokens": 4}),
            [1, 2, 3, 4],
        ),
        (
            json!({"prompt_tokens": 4, "completion_tokens": 2, "prompt_tokens_details": cached}),
            [1, 2, 3, 0],
        ),
        (
            json!({"input_tokens": 4, "output_tokens": 2, "input_tokens_details": cached}),
            [1, 2, 3, 0],
        ),
        (json!({"input_tokens": 4, "output_tokens": 2, "cached_input_tokens": 3}), [1, 2, 3, 0]),
        (json!({"input_tokens": 8, "input_tokens_details": written}), [1, 0, 3, 4]),
        (json!({"prompt_tokens": 8, "prompt_tokens_details": written}), [1, 0, 3, 4]),
        (
            json!({"input_tokens": 8, "cached_input_tokens": 3, "cache_write_input_tokens": 4}),
            [1, 0, 3, 4],
        ),
        (
            json!({"input_tokens": 1, "output_tokens": 2, "iterations": [
                {"type": "compaction", "input_tokens": 50, "output_tokens": 30, "cache_read_input_tokens": 3},
                {"type": "message", "input_tokens": 1, "output_tokens": 2},
            ]}),
            [51, 32, 3, 0],
        ),
        (json!({"input": 1, "output": 2, "cacheRead": 3, "cacheWrite": 4}), [1, 2, 3, 4]),
        (json!({"$json": r#"{"output_tokens": 2, "input_tokens": 1}"#}), [1, 2, 0, 0]),
        (
            json!({"input_tokens": -1, "output_tokens": 1e300, "cache_read_tokens": "3"}),
            [0, u64::MAX, 0, 0],
        ),
    ] {
        let fixture = Fixture::new();
        let events = [
            AgentEvent::usage("t", "m", usage.clone()),
            AgentEvent::turn_completed("t", usage.clone()),
        ];
        fixture.add("s", events);
        assert_eq!(fixture.count(Counter::new(GroupBy::Model)).sum().counts(), counts, "{usage}");
    }
}

#[test]
fn the_model_is_the_record_s_or_else_the_one_that_its_branch_is_set_to() {
    let fixture = Fixture::new();
    fixture.add(
        "s",
        [
            end("a", 1),
            AgentEvent::state("model", "first"),
            AgentEvent::state("model", json!({"provider": "p", "id": "second"})),
            AgentEvent::state("model", "other").branch("side"),
            AgentEvent::state("system_prompt", "Be brief"),
            end("b", 2),
            AgentEvent::rewind(Offset::new(2)),
            end("c", 4),
            end("d", 8).with("model", "own"),
        ],
    );
    assert_eq!(fixture.by(GroupBy::Model), "own=8 first=4 second=2 =1");
}

#[test]
fn a_dropped_turn_takes_along_the_model_that_was_set_in_it() {
    let fixture = Fixture::new();
    let set_in = |turn, model| AgentEvent::state("model", model).key("turn_id", turn);
    let drop = |turn| AgentEvent::meta("rewind").with("dropped_turn", turn);
    fixture.add(
        "s",
        [
            set_in("a", "first"),
            end("a", 1),
            set_in("b", "second"),
            AgentEvent::message("b", "A record that the count passes over"),
            end("b", 2),
            drop("b"),
            end("c", 4),
            // This turn is no longer the last, so nothing is dropped.
            drop("a"),
            end("d", 8),
        ],
    );
    assert_eq!(fixture.by(GroupBy::Model), "first=13 second=2");
}

#[test]
fn an_advisor_s_tokens_count_once_under_its_own_model() {
    let fixture = Fixture::new();
    let advice = json!({"type": "advisor_message", "model": "advisor", "input_tokens": 900});
    let usage = json!({"input_tokens": 1, "iterations": [advice]});
    let events = || {
        [
            AgentEvent::usage("t", "m", usage.clone()).with("id", "x"),
            AgentEvent::turn_completed("t", usage.clone()),
        ]
    };
    fixture.add("s", events());
    fixture.add("copy", events());
    assert_eq!(fixture.by(GroupBy::Model), "advisor=900 m=1");
}

#[test]
fn a_time_has_its_day_in_any_unit_and_as_text() {
    let fixture = Fixture::new();
    let seconds = 1_780_000_000_i64;
    let times = [
        json!(seconds),
        json!(seconds * 1000),
        json!(seconds * 1_000_000),
        json!("2026-05-28T20:26:40Z"),
    ];
    fixture.add("s", times.map(|ts| end("t", 1).key("ts", ts)));
    let days = Counter::new(GroupBy::Day).time_zone(TimeZone::UTC);
    assert_eq!(fixture.rows(days.clone()), "2026-05-28=4");
    let start = seconds * 1_000_000;
    let hour = Period { since: Some(start), until: Some(start + HOUR) };
    assert_eq!(fixture.rows(days.period(hour)), "2026-05-28=4");
}

#[test]
fn a_day_is_that_of_the_time_zone_and_a_period_leaves_out_the_rest() {
    let fixture = Fixture::new();
    let at = |hour: i64| (20_454 * 24 + hour) * HOUR;
    fixture.add("s", [end("a", 1).at(at(1)), undated(2), end("b", 4).at(at(23))]);
    let days = |zone| Counter::new(GroupBy::Day).time_zone(TimeZone::posix(zone).unwrap());
    assert_eq!(fixture.rows(days("UTC0")), "2026-01-01=7");
    assert_eq!(fixture.rows(days("JST-9")), "2026-01-01=1 2026-01-02=6");
    let morning = Period { since: Some(at(1)), until: Some(at(12)) };
    assert_eq!(fixture.rows(days("UTC0").period(morning)), "2026-01-01=1");
}

#[test]
fn a_response_with_an_id_counts_once_for_its_original() {
    let fixture = Fixture::new();
    let named = |id: &str, input, hour| response("t", input).with("id", id).at(hour * HOUR);
    fixture.add("a-resumed", [named("x", 90, 1), named("y", 20, 2)]);
    fixture.add("b-inherited", [named("x", 100, 0).with("inherited", true), named("z", 3, 0)]);
    fixture.add("c-original", [named("x", 80, 1), end("t", 80).at(HOUR)]);
    assert_eq!(fixture.by(GroupBy::Session), "c-original=100 a-resumed=20 b-inherited=3");
    fixture.store.remove("c-original").unwrap();
    fixture.store.remove("a-resumed").unwrap();
    assert_eq!(fixture.by(GroupBy::Session), "b-inherited=103");
}

#[test]
fn what_a_fork_copied_counts_once_whichever_sessions_are_left() {
    let fixture = Fixture::new();
    fixture.store.open("root", Options::default().chain(Chain::Plain)).unwrap();
    fixture.add("root", [undated(1000), undated(1000)]);
    fixture.fork("root", "middle");
    fixture.add("middle", [undated(100)]);
    fixture.fork("middle", "left");
    fixture.fork("middle", "right");
    fixture.add("left", [undated(1)]);
    fixture.add("right", [undated(1)]);
    assert_eq!(fixture.by(GroupBy::Session), "root=2000 middle=100 left=1 right=1");
    fixture.store.remove("middle").unwrap();
    assert_eq!(fixture.by(GroupBy::Session), "root=2000 left=101 right=1");
    fixture.store.remove("root").unwrap();
    assert_eq!(fixture.by(GroupBy::Session), "left=2101 right=1");
    fixture.add("middle", [undated(50_000)]);
    assert_eq!(fixture.by(GroupBy::Session), "middle=50000 left=2101 right=1");
}

#[test]
fn sessions_that_are_only_alike_both_count() {
    let fixture = Fixture::new();
    fixture.add("a", [end("t", 1).at(HOUR)]);
    fixture.add("b", [end("t", 1).at(HOUR)]);
    assert_eq!(fixture.by(GroupBy::Session), "a=1 b=1");
}

#[test]
fn a_redacted_fork_adds_nothing_though_its_ids_and_counts_have_changed() {
    let fixture = Fixture::new();
    let used = |id: &str, input| {
        let usage = json!({"input_tokens": input, "output_tokens": 777});
        AgentEvent::usage("t777", "m", usage).with("id", id)
    };
    fixture.add("s", [used("a777", 1), used("b777", 2), end("t777", 7)]);
    let redaction = journal_redact::Redaction::of_pattern(".*777.*").unwrap();
    journal_redact::fork(&fixture.store, "s", "clean", ForkOptions::default(), redaction).unwrap();
    fixture.fork("clean", "again");
    assert_eq!(fixture.by(GroupBy::Session), "s=7");
    fixture.store.remove("s").unwrap();
    assert_eq!(fixture.by(GroupBy::Session), "clean=7");
}

#[test]
fn a_damaged_session_is_named_and_its_salvage_adds_only_the_rest() {
    let fixture = Fixture::new();
    fixture.add("s", [end("a", 1), end("lost", 20), end("c", 300)]);
    fixture.damage("s", "lost");
    let unreadable = fixture.count(Counter::new(GroupBy::Day)).unreadable;
    assert_eq!(
        Vec::from_iter(unreadable.iter().map(|(id, it)| (id.as_str(), it.code()))),
        [("s", "damaged")]
    );
    assert_eq!(fixture.by(GroupBy::Session), "s=1");
    salvage(&fixture.store, "s", "saved").unwrap();
    salvage(&fixture.store, "s", "saved-again").unwrap();
    assert_eq!(fixture.by(GroupBy::Session), "saved=300 s=1");
}

#[test]
fn a_long_session_is_split_between_threads_without_losing_a_turn_s_responses() {
    let fixture = Fixture::new();
    fixture.store.open("s", Options::default().segment_cap(8 << 10)).unwrap();
    let responses = (0..1000).map(|_| response("t", 1));
    fixture.add("s", responses.chain([end("t", 1005).with("model", "rest")]));
    assert_eq!(fixture.by(GroupBy::Model), "m=1000 rest=5");
}

#[test]
fn a_cache_spares_the_records_only_while_it_is_sound_and_current() {
    let fixture = Fixture::new();
    let padding = AgentEvent::message("t", "x".repeat(100_000));
    fixture.add("s", [response("t", 1234).with("id", "x"), padding, end("t", 2000)]);
    fixture.fork("s", "copy");
    let reads_records = |counter: Counter, rows: &str| {
        let before = fixture.store.bytes_read();
        assert_eq!(fixture.rows(counter), rows);
        fixture.store.bytes_read() - before > 100_000
    };
    let cache = |session| {
        let reader = fixture.store.reader(session).unwrap();
        journal_usage::cache(&reader, &reader.view().unwrap());
    };
    let counter = || Counter::new(GroupBy::Model);
    cache("s");
    assert!(reads_records(counter(), "m=1234 =766"));
    cache("copy");
    assert!(!reads_records(counter(), "m=1234 =766"));
    assert!(reads_records(counter().check_all(true), "m=1234 =766"));

    let file = fixture.dir.path().join("s/usage.cache");
    // This is 1,234 as the file has it.
    let mut bytes = fs::read(&file).unwrap();
    let count = bytes.windows(2).rposition(|pair| pair == [0xD2, 0x09]).unwrap();
    bytes[count] += 1;
    fs::write(&file, bytes).unwrap();
    assert!(reads_records(counter(), "m=1234 =766"));
    cache("s");
    fixture.add("s", [response("u", 1)]);
    assert!(reads_records(counter(), "m=1235 =766"));
    // That count has replaced the stale file.
    assert!(!reads_records(counter(), "m=1235 =766"));
}
