//! Storing and loading LangGraph's checkpoints.

use std::collections::BTreeSet;

use journal_adapters::langgraph::{
    NewChannel, NewCheckpoint, Saver, ThreadId, TranscriptEntry, TranscriptRef, TranscriptWrite,
    format,
};
use journal_adapters::{Error, Id};
use journal_checkpoint::ForkOptions;
use journal_core::{Body, ErrorKind, Json};
use serde_json::{Value, json};

use crate::serializer::{
    IN_PARTS, JsonSerializer, UNSERIALIZABLE, checkpoint, id, latest, saver, thread, values, write,
};
use crate::{Base, text};

/// The checkpoint `number`, whose channel `log` gets the entries after `base` and up to `head`.
pub fn transcribing(
    number: u32,
    transcript: &str,
    [base, head]: [i64; 2],
    parent: Option<&str>,
) -> NewCheckpoint<Value> {
    let entry = |seq| TranscriptEntry {
        seq,
        message_id: format!("m{seq}"),
        value: json!([text(format!("{transcript} {seq}"))]),
    };
    let write = TranscriptWrite {
        id: transcript.to_owned(),
        base,
        head,
        entries: (base + 1..=head).map(entry).collect(),
        parent: parent.map(str::to_owned),
        fork_seq: parent.map(|_| base),
    };
    NewCheckpoint {
        channels: vec![("log".to_owned(), NewChannel::Transcript(write))],
        ..checkpoint(number, json!({"log": null}))
    }
}

/// The labels of a transcript's entries, and whether it goes on after them.
pub fn transcript(
    saver: &Saver<JsonSerializer>,
    id: &str,
    head: i64,
) -> Result<(String, bool), Error> {
    let (entries, goes_on) =
        saver.transcript(&thread("t"), "", &TranscriptRef { id: id.to_owned(), head })?;
    Ok((
        entries.iter().map(|it| it.value[0].as_str().unwrap().trim_end_matches('x')).collect(),
        goes_on,
    ))
}

#[test]
fn each_checkpoint_comes_back_and_no_message_is_stored_twice() {
    let (base, mut messages) = (Base::new(), Vec::new());
    for number in 1..=60 {
        let role = if number % 2 == 1 { "user" } else { "assistant" };
        messages.push(json!({"role": role, "content": text(number)}));
        saver(&base)
            .put(&thread("t"), &checkpoint(number, json!({"messages": messages, "ratio": 0.1})))
            .unwrap();
    }
    let found = saver(&base).checkpoint(&thread("t"), "", Some(&id(30)), None).unwrap().unwrap();
    assert_eq!(
        (&found.parent, found.step, &found.metadata),
        (&Some(id(29)), Some(30), &json!({"run_id": "run 30"}))
    );
    assert_eq!(values(found), json!({"messages": messages[..30], "ratio": 0.1}));
    assert_eq!(latest(&saver(&base), "t").id, id(60));
    assert_eq!(base.count_on_disk("<7>"), 1);

    let records = base.records("langgraph-t");
    assert_eq!(
        records.iter().filter(|it| matches!(it.body(), Body::TurnStarted { .. })).count(),
        30
    );
    assert_eq!(records.iter().filter(|it| it.ends_turn()).count(), 30);
}

#[test]
fn a_list_and_a_value_in_parts_share_what_is_stored_already() {
    let (base, mut items) = (Base::new(), vec![json!(1), json!([]), json!({})]);
    let ours = saver(&base);
    for number in 1..=40 {
        items.insert(items.len() / 2, json!(text(number)));
        let state = json!({"list": items, "other": {IN_PARTS: {"log": items}}});
        ours.put(&thread("t"), &checkpoint(number, state.clone())).unwrap();
        assert_eq!(values(latest(&ours, "t")), state);
        assert_eq!(values(latest(&saver(&base), "t")), state);
    }
    // It is stored once in each of the two formats.
    assert_eq!(base.count_on_disk("<7>"), 2);
}

#[test]
fn a_channel_that_is_left_out_keeps_its_value_only_if_its_version_is_the_same() {
    let base = Base::new();
    let with_versions = |number, values, versions| NewCheckpoint {
        fields: json!({"versions": versions}),
        ..checkpoint(number, values)
    };
    let first = with_versions(
        1,
        json!({"same": 1, "newer": 2, "gone": 3}),
        json!({"same": "1", "newer": "1", "gone": "1"}),
    );
    saver(&base).put(&thread("t"), &first).unwrap();
    saver(&base)
        .put(&thread("t"), &with_versions(2, json!({}), json!({"same": "1", "newer": "2"})))
        .unwrap();
    assert_eq!(values(latest(&saver(&base), "t")), json!({"same": 1}));
}

#[test]
fn the_first_write_stands_but_the_last_error_does() {
    let base = Base::new();
    let saver = saver(&base);
    for (task, value) in [("b", 1), ("a", 2), ("b", 3)] {
        let writes =
            [write(task, 0, "out", json!(value)), write(task, -1, "__error__", json!(value))];
        saver.put_writes(&thread("t"), "", &id(1), &writes).unwrap();
    }
    assert!(saver.checkpoint(&thread("t"), "", None, None).unwrap().is_none());
    saver.put(&thread("t"), &checkpoint(1, json!({}))).unwrap();
    let writes =
        latest(&saver, "t").writes.into_iter().map(|it| json!([it.task_id, it.position, it.value]));
    assert_eq!(
        Value::from_iter(writes),
        json!([["a", -1, 2], ["a", 0, 2], ["b", -1, 3], ["b", 0, 1]])
    );
}

#[test]
fn a_put_that_fails_stores_nothing_and_harms_nothing() {
    let base = Base::new();
    let (saver, message) = (saver(&base), json!({"role": "user", "content": text("kept")}));
    let failure =
        saver.put(&thread("t"), &checkpoint(1, json!({"a": message, "b": UNSERIALIZABLE})));
    assert!(matches!(failure, Err(Error::Host(_))));
    assert_eq!(base.count_on_disk("<kept>"), 0);
    saver.put(&thread("t"), &checkpoint(1, json!({"a": message}))).unwrap();
    assert_eq!(values(latest(&saver, "t")), json!({"a": message}));
}

#[test]
fn an_encrypted_thread_shows_no_text_and_needs_its_key() {
    let base = Base::new();
    let with_key = || Saver::new(base.sessions(), JsonSerializer { key: Some(0x55) });
    let state = json!({"secret channel": [{"role": "user", "content": text("secret")}, "secret ".repeat(1 << 18)]});
    with_key().put(&thread("t"), &checkpoint(1, state.clone())).unwrap();
    assert_eq!(base.count_on_disk("secret"), 0);
    assert!(values(latest(&with_key(), "t")) == state);
    assert!(matches!(saver(&base).checkpoint(&thread("t"), "", None, None), Err(Error::Host(_))));
}

#[test]
fn a_transcript_grows_and_forks_only_by_langgraphs_rules() {
    let base = Base::new();
    let saver = saver(&base);
    let put = |checkpoint| saver.put(&thread("t"), &checkpoint);
    put(transcribing(1, "a", [0, 2], None)).unwrap();
    put(transcribing(1, "a", [0, 2], None)).unwrap();
    put(transcribing(2, "a", [2, 3], None)).unwrap();
    put(transcribing(3, "b", [1, 2], Some("a"))).unwrap();
    assert_eq!(transcript(&saver, "a", 2).unwrap(), ("<a 1><a 2>".to_owned(), true));
    assert_eq!(transcript(&saver, "b", 2).unwrap(), ("<a 1><b 2>".to_owned(), false));
    assert!(matches!(transcript(&saver, "b", 3), Err(Error::RuleBroken(_))));

    for broken in [
        transcribing(1, "a", [0, 1], None),
        transcribing(4, "b", [1, 3], None),
        transcribing(4, "c", [1, 2], None),
        transcribing(4, "c", [3, 4], Some("b")),
    ] {
        assert!(matches!(put(broken), Err(Error::RuleBroken(_))));
    }
    let branch = NewCheckpoint { parent: Some(id(1)), ..transcribing(4, "a", [2, 3], None) };
    assert!(matches!(put(branch), Err(Error::TranscriptConflict(_))));
}

#[test]
fn an_import_keeps_its_date_and_goes_on_where_it_stopped() {
    let base = Base::new();
    let (saver, time) = (saver(&base), 1_735_689_600_000_001_i64);
    let old = NewCheckpoint { fields: json!({"ts": time}), ..checkpoint(1, json!({})) };
    let writes = [write("a", 0, "out", json!(1)), write("b", 0, "out", json!(2))];
    assert!(saver.import(&thread("t"), &old, &writes[..1]).unwrap());
    assert!(!saver.import(&thread("t"), &old, &writes).unwrap());
    assert_eq!(latest(&saver, "t").writes, writes);
    assert_eq!(
        Vec::from_iter(base.records("langgraph-t").iter().map(|it| it.ts())),
        [Some(time); 3]
    );
}

#[test]
fn a_fork_whose_name_hides_its_id_is_listed_by_that_name() {
    let base = Base::new();
    let saver = saver(&base);
    saver.put(&thread("User:1"), &checkpoint(1, json!({"a": 1}))).unwrap();
    for fork in ["User:2", "plain"] {
        journal_checkpoint::fork(
            &base.store,
            &thread("User:1").name(),
            &thread(fork).name(),
            ForkOptions::default(),
        )
        .unwrap();
    }
    let hidden = ThreadId::Session(thread("User:2").name().parse().unwrap());
    assert_eq!(
        saver.threads().unwrap(),
        [thread("plain"), ThreadId::Id(Id::new("User:1")), hidden.clone()]
    );
    assert_eq!(saver.checkpoint_ids(&hidden, None).unwrap(), [(String::new(), id(1))]);
}

#[test]
fn a_record_that_no_saver_wrote_is_damage() {
    for foreign in [
        r#"{"nodes":[],"ns":""}"#,
        r#"{"entry":{"parent":null},"key":"1","nodes":[],"ns":""}"#,
        r#"{"entry":{"channels":[],"checkpoint":1,"metadata":1,"parent":null},"key":"1","nodes":[],"ns":""}"#,
        r#"{"entry":{"channels":[],"checkpoint":1,"metadata":1,"parent":null},"key":"1","nodes":[{"is":{"ref":1},"ref":1}],"ns":""}"#,
    ] {
        let base = Base::new();
        let event =
            format!(r#"{{"family":"meta","type":"langgraph_checkpoint","langgraph":{foreign}}}"#);
        base.open("langgraph-t").append(event).unwrap();
        let error = saver(&base).checkpoint(&thread("t"), "", None, None).unwrap_err();
        assert_eq!((error.kind(), error.code()), (ErrorKind::Corrupt, "damaged"), "{foreign}");
    }
}

/// A redaction leaves alone only the keys and types that the format lists.
#[test]
fn the_format_lists_every_key_and_type_that_is_written() {
    fn add_keys(json: Json<'_>, keys: &mut BTreeSet<String>) {
        for (key, value) in json.members().filter(|_| json.get("$blob").is_none()) {
            keys.insert(key.into_owned());
            add_keys(value, keys);
        }
        json.elements().for_each(|value| add_keys(value, keys));
    }
    let (base, mut keys, mut types) = (Base::new(), BTreeSet::new(), BTreeSet::new());
    for (name, key) in [("plain", None), ("sealed", Some(1))] {
        let saver = Saver::new(base.sessions(), JsonSerializer { key });
        let list = Value::from_iter((0..100).map(text));
        let state = json!({"a": [0.5, format!("{:032}", 7), "x".repeat(1 << 20), list, {"role": "user", "content": text(0)}]});
        saver.put(&thread(name), &checkpoint(1, state)).unwrap();
        saver.put(&thread(name), &transcribing(2, "a", [0, 1], None)).unwrap();
        saver
            .put_writes(
                &thread(name),
                "",
                &id(2),
                &[write("t", 0, "a", json!({"role": "user", "content": text("new")}))],
            )
            .unwrap();
        let before = base.records(&thread(name).name());
        saver.prune(&thread(name)).unwrap();
        for record in before.iter().chain(&base.records(&thread(name).name())) {
            record.json().get(format::KEY).into_iter().for_each(|ours| add_keys(ours, &mut keys));
            types.extend(
                record.event_type().filter(|it| it.starts_with(format::KEY)).map(String::from),
            );
        }
    }
    // This serializer has no objects and no bytes, and `digest` is written only inside an encrypted record.
    keys.extend(["digest", "ext", "of", "utf8"].map(String::from));
    assert_eq!(Vec::from_iter(keys), format::KEYS);
    assert_eq!(types, format::TYPES.map(String::from).into());
}
