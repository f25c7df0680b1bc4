//! The formats' lists of words keep up with what is written.
//!
//! The tests write sessions as our crates do, with texts that are in upper case or have one letter. So
//! any other word that a redaction takes out belongs to a format whose list lacks it.

use std::collections::BTreeSet;
use std::fs;

use journal_checkpoint::folds::{Context, Summary, Transcript};
use journal_checkpoint::{
    AgentEvent, AppendOptions, ForkOptions, Keep, Options, Projection, Reason, Store, resume,
    salvage,
};
use journal_import::Importer;
use journal_redact::Redaction;
use journal_redact::words::{Lists, Role};
use journal_usage::{Counter, GroupBy};
use serde_json::{Value, json};

use crate::fixture::{Fixture, fork, redact, stored_text};
use crate::imports::{all_transcripts, imported};

/// Appends each kind of event that has a constructor, and saves each fold while some work is open.
fn write_everything(fixture: &Fixture) {
    let journal = &fixture.journal;
    let save = || {
        Projection::resume(journal, Transcript).unwrap().savepoint(Reason::Auto).unwrap();
        Projection::resume(journal, Context).unwrap().savepoint(Reason::Compaction).unwrap();
        Projection::resume(journal, Summary).unwrap().savepoint(Reason::Manual).unwrap();
    };
    let usage = || json!({"input_tokens": 1, "cache_read_tokens": 2});
    let blob = journal.put_blob(&b"B"[..], None).unwrap();
    let start = AgentEvent::turn_started("T", "P").with("attachments", json!([blob]));
    journal.append_with([start], AppendOptions::default().key("K")).unwrap();
    let events = [
        AgentEvent::reasoning("T", "R"),
        AgentEvent::message("T", "M").item_id("I"),
        AgentEvent::tool_use("T", "C", "N", 1),
        AgentEvent::tool_result("T", "C", "N", 1).with("is_error", true),
        AgentEvent::tool_use("T", "D", "N", 1),
        AgentEvent::tool_use("T", "E", "N", 1).deferred().with("response_id", "Q1"),
        AgentEvent::meta("tool_started").key("turn_id", "T").with("call_id", "E"),
        AgentEvent::injected("T", "J"),
        AgentEvent::usage("T", "L", usage()),
        AgentEvent::state("S", 1),
        AgentEvent::meta("retry").with("reason", "W"),
        AgentEvent::new("loop", "reserve").with("cost_ref", "F"),
    ];
    journal.append_many(events).unwrap();
    let request = AgentEvent::new("loop", "approval_requested").key("turn_id", "T");
    let request = journal.append(request.with("call_id", "D")).unwrap();
    save();
    journal.append(AgentEvent::approval_decided(request, "deny")).unwrap();
    save();
    let mut transcript = Projection::resume(journal, Transcript).unwrap();
    transcript.close_interrupted(&Keep::Nothing).unwrap();
    fixture.turn("A");
    transcript.undo_turn().unwrap();
    let events = [
        AgentEvent::turn_started("U", "P"),
        AgentEvent::error("U", "W"),
        AgentEvent::message("V", "M"),
        AgentEvent::compaction("Z", Some(2.into())).seen_through(3.into()),
    ];
    journal.append_many(events).unwrap();
    journal.erase_blob(&blob.hash).unwrap();
    journal.put_blob(&b"B"[..], None).unwrap();
    save();
    fixture.checkpointed_turn("A");
}

/// The keys and names in a session's files that a redaction would take out.
fn unlisted_words(store: &Store, session: &str) -> Vec<String> {
    let stored = stored_text(store, session);
    let is_word = |text: &&str| {
        let is_in_word = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'@');
        (2..32).contains(&text.len()) && text.bytes().all(is_in_word)
    };
    let words = BTreeSet::from_iter(stored.split('"').filter(is_word));
    let is_lost = |word: &&str| redact(store, session, &format!("^{word}$")).report.redacted > 0;
    words.into_iter().filter(is_lost).map(str::to_owned).collect()
}

#[test]
fn no_word_of_a_record_or_of_a_built_in_snapshot_is_taken_for_a_secret() {
    let fixture = Fixture::new(true);
    write_everything(&fixture);
    assert_eq!(unlisted_words(&fixture.store, "s"), [""; 0]);
}

#[test]
fn no_word_that_a_copy_adds_is_taken_for_a_secret() {
    let fixture = Fixture::new(true);
    let store = &fixture.store;
    write_everything(&fixture);
    journal_checkpoint::fork(store, "s", "f", ForkOptions::default()).unwrap();
    fork(store, "f", "r", "^M$").unwrap();
    let segment = store.base().join("r/journal/000001.jsonl");
    let damaged = fs::read_to_string(&segment).unwrap().replacen(r#""R""#, r#""Q""#, 1);
    fs::write(segment, damaged.replacen(r#""L""#, "", 1)).unwrap();
    salvage(store, "r", "v").unwrap();
    let replaced = store.open("v", Options::default()).unwrap();
    let replacement = store.replacement(&replaced).unwrap();
    let lines = replaced.view().unwrap().records(..).map(|it| it.map(|it| it.into_line()));
    replacement.copy_lines(lines).unwrap();
    replacement.put_blob(&b"B"[..], None).unwrap();
    replacement.publish().unwrap();
    assert_eq!(unlisted_words(store, "v"), [""; 0]);
}

#[test]
fn a_refused_call_is_still_known_not_to_have_run() {
    for decision in ["rejected", "Declined", "timeout"] {
        let fixture = Fixture::new(true);
        let events = [
            AgentEvent::turn_started("T", "P"),
            AgentEvent::tool_use("T", "C", "N", 1),
            AgentEvent::new("loop", "approval_requested").key("turn_id", "T").with("call_id", "C"),
            AgentEvent::meta("approval_decided").with("request_ref", 3).with("decision", decision),
            AgentEvent::turn_completed("T", json!({})),
        ];
        fixture.journal.append_many(events).unwrap();
        fork(&fixture.store, "s", "clean", r"\w{7,}").unwrap();
        let state = resume(&fixture.store.reader("clean").unwrap(), &Transcript).unwrap().state;
        assert_eq!(json!(state.turns()[0].items[0].outcome), "not_run", "{decision}");
    }
}

#[test]
fn tokens_are_still_counted_in_each_providers_spelling() {
    let fixture = Fixture::new(true);
    let advice = json!({"type": "advisor_message", "input_tokens": 32});
    for usage in [
        json!({"prompt_tokens": 3, "completion_tokens": 4, "prompt_tokens_details": {"cached_tokens": 2}}),
        json!({"cache_read_input_tokens": 8, "cache_creation_input_tokens": 16, "iterations": [advice]}),
        json!({"input": 64, "output": 128, "cacheRead": 256, "cacheWrite": 512}),
    ] {
        fixture.journal.append(AgentEvent::usage("T", "L", usage)).unwrap();
    }
    fork(&fixture.store, "s", "clean", "[a-zA-Z_]{4,}").unwrap();
    let tokens = |session: &str| {
        Counter::new(GroupBy::Session).count(&[fixture.store.reader(session).unwrap()]).rows[0]
            .tokens
    };
    assert_eq!((tokens("clean"), tokens("s").total()), (tokens("s"), 1023));
}

/// The keys and the names of a record, without the texts that came from the transcript.
fn structure(record: &Value) -> Value {
    let keys = |value: &Value| {
        Value::from_iter(value.as_object().into_iter().flatten().map(|it| it.0.clone()))
    };
    let payload = &record["payload"];
    let names = ["item_type", "key", "origin", "outcome", "role"].map(|key| &payload[key]);
    json!([record["type"], record["provenance"], keys(payload), keys(&payload["usage"]), names])
}

#[test]
fn an_import_keeps_its_structure_and_its_export_is_read_in_the_same_way() {
    let mut differences = Vec::new();
    for (transcript, name) in all_transcripts() {
        let scratch = imported(&transcript);
        scratch.redact("s", "clean", "[a-zA-Z][a-zA-Z_-]{3,}");
        // A parser also reads some prose, such as an exit code, so this pattern matches only identifiers.
        scratch.redact("s", "plain", "[a-zA-Z]+([_-][a-zA-Z]+)+|[a-z]+([A-Z][a-z]+)+");
        scratch.import(&Importer::new(), "again", &scratch.export("plain"));
        let structures = |session: &str| {
            let records = scratch.store.reader(session).unwrap().read_all(..).unwrap();
            Vec::from_iter(records.iter().map(|record| structure(&record.json().parse().unwrap())))
        };
        let original = structures("s");
        for session in ["clean", "again"] {
            let pairs = original.iter().zip(structures(session));
            let different = pairs.filter(|(original, copy)| *original != copy).take(1);
            differences.extend(
                different.map(|(original, copy)| format!("{name}, {session}:\n{original}\n{copy}")),
            );
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn a_callers_own_words_are_kept_beside_ours() {
    let fixture = Fixture::new(true);
    let event = AgentEvent::meta("budget_raised").with("new_limit", "budget_raised");
    fixture.journal.append(event).unwrap();
    let words: Lists = vec![(Role::Name, "budget_raised"), (Role::PayloadKey, "new_limit")];
    let redaction = Redaction::of_pattern("[a-z][a-z_]+").unwrap().keeping(words);
    journal_redact::fork(&fixture.store, "s", "clean", ForkOptions::default(), redaction).unwrap();
    let records = fixture.store.reader("clean").unwrap().read_all(..).unwrap();
    let record: Value = records[0].json().parse().unwrap();
    assert_eq!(
        json!([record["family"], record["type"], record["payload"]]),
        json!(["meta", "budget_raised", {"new_limit": "[REDACTED]"}])
    );
}
