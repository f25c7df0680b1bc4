//! Redacting sessions in place.

use std::fs;

use journal_adapters::openai::{Conversation, JsonItems};
use journal_adapters::{Id, Sessions};
use journal_checkpoint::folds::Transcript;
use journal_checkpoint::journal_fs::{Parent, Relation};
use journal_checkpoint::{
    AgentEvent, Chain, Checkpoint, Offset, Options, Projection, Reason, Store,
};
use journal_redact::{Cleanup, Redaction};
use serde_json::{Value, json};

use crate::fixture::{Fixture, Saves, both, clean_all, files, holds};
use crate::rules::{private_key, samples, token};

fn records(store: &Store, session: &str) -> Vec<Value> {
    let records = store.reader(session).unwrap().read_all(..).unwrap();
    records.iter().map(|record| serde_json::from_str(record.line()).unwrap()).collect()
}

/// The text of each snapshot that a record of the session points at.
fn snapshots(store: &Store, session: &str) -> Vec<String> {
    let reader = store.reader(session).unwrap();
    let files = reader.read_all(..).unwrap().into_iter().filter_map(|it| Checkpoint::file_of(&it));
    files.map(|file| fs::read_to_string(reader.dir().join(file.to_string())).unwrap()).collect()
}

#[test]
fn offsets_times_and_other_programs_states_stay_and_no_hash_of_the_secret_does() {
    for fixture in both() {
        let (store, journal) = (&fixture.store, &fixture.journal);
        fixture.checkpointed_turn("before");
        fixture.checkpointed_turn("log in with hunter2");
        let blob = journal.put_blob(&b"password=hunter2"[..], None).unwrap();
        let binary = journal.put_blob(&b"\xff hunter"[..], None).unwrap();
        for state in [json!({"env": ["hunter2", 1], "file": blob}), json!({"step": 2})] {
            fixture.turn("go on");
            Projection::resume(journal, Saves(state)).unwrap().checkpoint(Reason::Manual).unwrap();
        }
        journal.update_meta([("title", "Try hunter2".into())]).unwrap();
        fixture.journal.close().unwrap();
        let (before, date) = (records(store, "s"), store.reader("s").unwrap().last_activity());

        let done = clean_all(store, &[r"hunter\d"]);
        assert_eq!(
            (done.sessions[0].redacted, &*done.sessions[0].blobs_unread),
            (5, &[binary.hash][..])
        );
        let (after, reader) = (records(store, "s"), store.reader("s").unwrap());
        let stamps = |records: &[Value]| {
            Vec::from_iter(records.iter().map(|it| json!([it["id"], it["ts"]])))
        };
        assert_eq!((stamps(&after), &after[..4]), (stamps(&before), &before[..4]));
        assert_eq!((reader.last_activity(), reader.meta().unwrap().generation()), (date, 1));
        assert_eq!(reader.meta().unwrap().title().unwrap(), "Try [REDACTED]");
        let hashes = before[4..].iter().filter_map(|record| record["hash"].as_str());
        assert!(hashes.chain(["hunter2", blob.hash.as_str()]).all(|text| !holds(store, text)));

        let states = snapshots(store, "s");
        let state: Value = serde_json::from_str(&states[1]).unwrap();
        assert_eq!((&state["env"], &*states[2]), (&json!(["[REDACTED]", 1]), r#"{"step":2}"#));
        let file = reader.dir().join(state["file"]["$blob"].as_str().unwrap());
        assert_eq!(fs::read_to_string(file).unwrap(), "password=[REDACTED]");
        reader.status().unwrap().view.intact().unwrap();
        let restored = journal_checkpoint::restore(&reader, &Saves(Value::Null)).unwrap();
        assert_eq!(restored.checkpoint.unwrap().offset.get(), after.len() as u64);
        let turns = journal_checkpoint::resume(&reader, &Transcript).unwrap().state;
        assert_eq!(turns.turns().len(), 4);

        let unchanged = files(store.base());
        assert_eq!(clean_all(store, &[r"hunter\d"]).matched().count(), 0);
        assert!(files(store.base()) == unchanged);
    }
}

#[test]
fn a_pruned_journal_keeps_its_offsets_and_what_only_its_snapshot_has() {
    let Fixture { store, .. } = &Fixture::new(false);
    let options = Options::default().chain(Chain::Plain).segment_cap(1);
    let journal = store.open("pruned", options).unwrap();
    journal.append(AgentEvent::turn_started("t", "use hunter2, please")).unwrap();
    journal.append(AgentEvent::message("t", "hunter2 it is")).unwrap();
    journal.append(AgentEvent::turn_completed("t", json!({}))).unwrap();
    Projection::resume(&journal, Transcript).unwrap().checkpoint(Reason::Manual).unwrap();
    journal.close().unwrap();
    fs::remove_file(store.base().join("pruned/journal/000001.jsonl")).unwrap();

    assert_eq!(clean_all(store, &["hunter2"]).matched().count(), 1);
    assert!(records(store, "pruned").iter().map(|it| it["id"].as_u64().unwrap()).eq(2..=4));
    let restored = journal_checkpoint::restore(&store.reader("pruned").unwrap(), &Transcript);
    assert_eq!(json!(restored.unwrap().state.turns())[0]["prompt"], "use [REDACTED], please");
    assert!(!holds(store, "hunter2"));
}

#[test]
fn subagents_come_along_and_a_locked_or_damaged_session_stops_no_other() {
    let fixture = Fixture::new(true);
    let store = &fixture.store;
    fixture.turn("hunter2");
    let parent = Parent::new(fixture.journal.id(), Offset::FIRST, Relation::Spawn);
    let child = Options::default().parent(parent);
    for (name, options) in
        [("child", child.clone()), ("broken", child), ("other", Options::default())]
    {
        let journal = store.open(name, options).unwrap();
        journal.append_many([r#"{"a":"hunter2"}"#, r#"{"a":"kept"}"#]).unwrap();
        journal.close().unwrap();
    }
    let segment = store.base().join("broken/journal/000001.jsonl");
    fs::write(&segment, fs::read_to_string(&segment).unwrap().replace("kept", "lost")).unwrap();
    store.pack("child").unwrap();
    let parents = store.read_meta("child").unwrap().parents();

    let cleanup = Cleanup::new(false, &["hunter2"]).unwrap();
    let plan = cleanup.plan(store, &[fixture.journal.id().clone()]).unwrap();
    let done = cleanup.run(store, plan).unwrap();
    let failures = Vec::from_iter(done.failures.iter().map(|(id, it)| (id.as_str(), it.code())));
    assert_eq!(failures, [("broken", "damaged"), ("s", "journal_locked")]);
    assert_eq!(
        ["child", "other"].map(|it| records(store, it)[0]["a"].clone()),
        ["[REDACTED]", "hunter2"]
    );
    assert_eq!(store.read_meta("child").unwrap().parents(), parents);
    assert!(!store.reader("child").unwrap().has_plain_records().unwrap());
    fixture.turn("the harness goes on");
}

#[test]
fn a_general_pattern_leaves_names_and_counts_of_tokens() {
    let Fixture { store, .. } = &Fixture::new(true);
    let journal = store.open("run-1234", Options::default()).unwrap();
    let usage = json!({"input_tokens": 5678});
    journal.append(AgentEvent::turn_started("t", "the pin is 4321")).unwrap();
    journal.append(AgentEvent::turn_completed("t", &usage)).unwrap();
    journal.close().unwrap();

    let cleaned =
        journal_redact::redact(store, "run-1234", Redaction::of_pattern(r"\d{4}").unwrap());
    assert_eq!(cleaned.unwrap().names_kept, ["run-1234"]);
    let records = records(store, "run-1234");
    assert_eq!(records[0]["payload"]["prompt"], "the pin is [REDACTED]");
    assert_eq!(records[1]["payload"]["usage"], usage);
}

#[test]
fn a_secret_that_no_single_string_has_whole_is_taken_out_too() {
    let fixture = Fixture::new(true);
    let (store, journal) = (&fixture.store, &fixture.journal);
    let (_, [_, secret, _]) =
        samples().into_iter().find(|it| it.0.starts_with("aws-secret")).unwrap();
    journal.append(json!({"lines": private_key(), "SecretAccessKey": secret, "kept": 1})).unwrap();
    fixture.journal.close().unwrap();
    assert_eq!(clean_all(store, &[]).sessions[0].redacted, 2);
    assert!(private_key()[1..5].iter().chain([&secret]).all(|part| !holds(store, part)));
    let record = &records(store, "s")[0];
    assert_eq!((record["lines"].as_array().unwrap().len(), &record["kept"]), (6, &json!(1)));
}

#[test]
fn an_adapter_goes_on_and_its_encrypted_items_are_named() {
    let fixture = Fixture::new(true);
    let store = &fixture.store;
    let chat = Conversation::new(Sessions::new(store.clone()), Id::new("user:42"), JsonItems);
    let user = |text: &str| format!(r#"{{"role":"user","content":"{text}"}}"#);
    let encrypted = r#"{"__enc__":1,"v":1,"kid":"hkdf-v1","payload":"gAAAAAB"}"#.to_owned();
    chat.append(&[user(&token(1)), encrypted.clone()]).unwrap();

    let done = clean_all(store, &[]);
    let cleaned = done.matched().next().unwrap();
    assert_eq!((&*cleaned.encrypted, done.failures.len()), (&[Offset::new(2)][..], 0));
    assert_eq!(cleaned.encryption_error().unwrap().code(), "encrypted");
    chat.append(&[user("thanks")]).unwrap();
    assert_eq!(chat.items(None).unwrap().items, [user("[REDACTED]"), encrypted, user("thanks")]);
    assert!(!holds(store, &token(1)));
}
