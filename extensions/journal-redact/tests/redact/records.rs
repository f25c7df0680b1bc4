//! What a redaction takes out of records, snapshots and blobs, and what it leaves.

use std::fs;

use journal_checkpoint::folds::{Context, Summary, Transcript};
use journal_checkpoint::{
    AgentEvent, ForkOptions, Options, Projection, Reader, Reason, restore, resume, salvage, verify,
    verify_against,
};
use journal_redact::Redaction;
use serde_json::{Value, json};

use crate::fixture::{Fixture, Saves, both, files, fork, redact, stored_text};

#[test]
fn a_redacting_fork_leaves_the_secret_in_no_file() {
    for fixture in both() {
        let store = &fixture.store;
        fixture.checkpointed_turn("title and title");
        let hidden =
            r#"{"title1":{"ti\u0074le":[77123],"[REDACTED]":0},"text":"{\"a\":\"ti\\u0074le\"}"}"#;
        fixture.journal.append(hidden).unwrap();
        let forked = fork(store, "s", "new", "title").unwrap().forked;
        assert_eq!((forked.records, forked.snapshots), (6, 0));
        let stored = stored_text(store, "new");
        assert_eq!(stored.matches("title").count(), 1, "only the key in meta.json: {stored}");
        assert!(!stored.contains("u0074") && stored.contains("A [REDACTED]"), "{stored}");

        let new = store.reader("new").unwrap();
        let status = new.status().unwrap();
        assert_eq!(
            (status.view.state().as_str(), status.view.head().is_some()),
            ("ok", fixture.journal.is_chained())
        );
        assert!(status.checkpoints.is_empty() && resume(&new, &Summary).unwrap().state.turns == 1);

        fork(store, "s", "digits", "77123").unwrap();
        assert!(
            store.reader("digits").unwrap().read_all(..).unwrap()[4]
                .line()
                .contains(r#"["[REDACTED]"]"#)
        );
        let spanning = fork(store, "s", "no", r":\[77123\]");
        assert_eq!(spanning.unwrap_err().code(), "unredactable");
        assert!(!store.base().join("no").exists());
    }
}

#[test]
fn redaction_sees_through_escapes_and_spares_only_the_envelopes_own_values() {
    let in_a_string = |json: Value| Value::from(json.to_string());
    let secret = "p%40\"ss/😀";
    let rows = [
        json!({"v": secret}),
        json!({"ts": secret, "schema_version": secret, "created_at": {"by": secret}}),
        json!({"twice": in_a_string(json!([in_a_string(json!({"pw": secret}))]))}),
        json!({"half a line": r#"{"cut":"\ud83d\np%40\"ss\/\ud83d\ude00 and th"#}),
        json!({"percent": r#"%FF "p%2540\"ss/😀""#}),
    ];
    let fixture = Fixture::new(true);
    fixture.journal.append_many(rows).unwrap();
    let forked = fork(&fixture.store, "s", "new", secret);
    assert_eq!(forked.unwrap().redacted, 7);
    let records = fixture.store.reader("new").unwrap().read_all(..).unwrap();
    assert!(
        records[..5].iter().all(|it| !it.line().contains("ss") && it.line().contains("[REDACTED]")),
        "{records:?}"
    );

    // The `n` of `\n` is no letter.
    fixture.journal.append(json!({"text": "\nice"})).unwrap();
    let forked = fork(&fixture.store, "s", "nice", "nice");
    assert_eq!(forked.unwrap().redacted, 0);
}

#[test]
fn ids_that_are_redacted_still_pair_the_same_records() {
    let fixture = Fixture::new(true);
    let calls = ["idA", "idB"].map(|id| AgentEvent::tool_use("t", id, "ls", id == "idA"));
    let results = ["idB", "idA"].map(|id| AgentEvent::tool_result("t", id, "ls", id == "idA"));
    fixture.journal.append_many(calls.into_iter().chain(results)).unwrap();
    fork(&fixture.store, "s", "new", "idA|idB").unwrap();
    let state = resume(&fixture.store.reader("new").unwrap(), &Transcript).unwrap().state;
    assert_eq!(state.turns()[0].items.iter().filter(|it| it.arguments == it.result).count(), 2);
}

#[test]
fn a_secret_is_found_under_any_mixture_of_layers() {
    fn percent(text: &str) -> String {
        let byte = |byte: u8| match byte.is_ascii_alphanumeric() {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        };
        text.bytes().map(byte).collect()
    }
    fn ascii_json(text: &str) -> String {
        let unit = |unit: u16| match char::from_u32(unit.into()) {
            Some('\\') => r"\\".to_owned(),
            Some(plain @ ' '..='~') => plain.to_string(),
            _ => format!(r"\u{unit:04x}"),
        };
        text.encode_utf16().map(unit).collect()
    }
    fn colour(text: &str) -> String {
        // Right after a digit: where `grep --color` could put one, be that inside an escape.
        let at = text.rfind('4').unwrap() + 1;
        format!("{}\x1b[01;31m\x1b[K{}", &text[..at], &text[at..])
    }
    let layers: [fn(&str) -> String; 4] =
        [percent, |text| percent(text).replace("%20", "+"), ascii_json, colour];
    let spellings = ["P\u{e4}ss w+rd 42😀!", "Pa\u{308}ss w+rd 42😀!"];
    let (mut texts, mut outermost) = (Vec::new(), Vec::from(spellings.map(str::to_owned)));
    for _ in 0..=3 {
        let next = outermost.iter().flat_map(|text| layers.map(|layer| layer(text))).collect();
        texts.append(&mut outermost);
        outermost = next;
    }
    texts
        .extend(["P%E4ss%20w%2brd 42😀!", "P\u{e4}\x1b]8;;x\x1b\\ss w+rd 42😀!"].map(String::from));

    let fixture = Fixture::new(false);
    let events = texts.iter().map(|text| json!({"text": format!("<\u{e9}{text}e\u{301}>")}));
    fixture.journal.append_many(events).unwrap();
    for pattern in spellings {
        let copy = redact(&fixture.store, "s", &pattern.replace("+", r"\+"));
        for (record, text) in copy.records.iter().zip(&texts) {
            assert_eq!(record["text"], "<\u{e9}[REDACTED]e\u{301}>", "{pattern} in {text:?}");
        }
        assert_eq!(copy.report.redacted, texts.len() as u64);
    }
}

#[test]
fn decomposing_an_accent_makes_no_match_of_its_own() {
    let fixture = Fixture::new(true);
    fixture.journal.append(json!({"text": "caf\u{e9} r\u{e9}p\u{e9}titivit\u{e9}s"})).unwrap();
    assert_eq!(redact(&fixture.store, "s", "cafe").report.redacted, 0);
    assert_eq!(redact(&fixture.store, "s", r"\w{14,}").report.redacted, 0);
}

#[test]
fn the_formats_own_words_are_spared_and_nothing_can_pose_as_one() {
    for fixture in both() {
        fixture.checkpointed_turn("hi");
        Projection::resume(&fixture.journal, Summary).unwrap().checkpoint(Reason::Manual).unwrap();
        fixture.turn("item_completed");
        let secret = "correct_horse_battery";
        let picture = "iVBORw0KGgoAAAANSUhEUgAAq7JWTh3eX6SIfMzQ0bOb9kff";
        let posers = [
            json!({"family": secret, "type": secret, "kind": secret, "tier": secret, secret: true}),
            json!({"payload": {"item_type": secret, secret: 1, "call_ref": 41111111111111111_u64}}),
            json!({"provenance": {"format": secret, "line": 41111111111111111_u64, secret: 1}}),
            json!({"payload": {"arguments": {"type": "item_completed", "schema_version": 1}}}),
            json!({"snapshot_hash": "41".repeat(32), "payload": {"hash": "41".repeat(32)}}),
            json!({"url": format!("data:image/png;base64,{}", "4111".repeat(16))}),
            json!({"url": format!("data:image/{secret};base64,{picture}_{secret}")}),
        ];
        fixture.journal.append_many(posers).unwrap();
        let pictures = json!([picture, format!("data:image/png;base64,{picture}")]);
        fixture.journal.append(json!({"pictures": pictures})).unwrap();

        let copy = redact(&fixture.store, "s", r"\w{14,}");
        assert_eq!((&copy.lines[..5], copy.report.forked.snapshots), (&fixture.lines()[..5], 2));
        let types = Value::from_iter(copy.records[5..8].iter().map(|it| it["type"].clone()));
        assert_eq!(types, json!(["turn_started", "item_completed", "turn_completed"]));
        assert_eq!(
            copy.records[6]["payload"],
            json!({"item_type": "message", "content": "[REDACTED]"})
        );
        assert_eq!(
            copy.records[11]["payload"]["arguments"],
            json!({"type": "[REDACTED]", "[REDACTED]#4": 1})
        );
        assert!(
            !copy.stored.contains(secret) && !copy.stored.contains("41111111"),
            "{}",
            copy.stored
        );
        assert!(!copy.stored.contains("41414141") && copy.stored.contains("\"schema_version\""));
        assert_eq!(copy.records[15]["pictures"], pictures);

        // Even a pattern that matches every word leaves a conversation.
        fork(&fixture.store, "s", "all", r"\w+").unwrap();
        let all = fixture.store.reader("all").unwrap();
        let state = resume(&all, &Summary).unwrap().state;
        assert_eq!((state.turns, state.turns_completed, state.messages), (2, 2, 2));
        assert_eq!(all.meta().unwrap().title().as_deref(), Some("*** ***"));
    }
}

#[test]
fn what_comes_before_the_first_match_is_copied_as_it_is_with_its_snapshots() {
    for fixture in both() {
        fixture.checkpointed_turn("a");
        // The first match is in the middle of a batch.
        let batch = ["b", "hunter2", "hunter2", "c"].map(|text| AgentEvent::message("t", text));
        fixture.journal.append_many(batch).unwrap();
        fixture.checkpointed_turn("d");
        fixture.journal.append(AgentEvent::approval_decided(2.into(), "allow")).unwrap();

        let copy = redact(&fixture.store, "s", "hunter2");
        assert_eq!(copy.lines[..5], fixture.lines()[..5]);
        let forked = &copy.report.forked;
        assert_eq!((forked.records, forked.snapshots, copy.report.redacted), (14, 1, 2));
        assert_eq!(copy.records[12]["payload"]["request_ref"], 2);
        let changed = json!([{"from": 6, "to": 7}, {"from": 12, "to": 12}]);
        assert_eq!(
            json!([copy.records[13]["type"], copy.records[13]["payload"]]),
            json!(["redacted", {
                "source": "s", "last_offset": 13, "changed": changed, "changed_records": 3,
                "truncated": false,
            }])
        );

        for at in 4..=13 {
            let (redaction, name) = (Redaction::of_pattern("hunter2").unwrap(), format!("at{at}"));
            let options = ForkOptions::default().at(at.into());
            journal_redact::fork(&fixture.store, "s", &name, options, redaction).unwrap();
            let new = fixture.store.open(&name, Options::default()).unwrap();
            assert_eq!(new.append("{}").unwrap(), at + 2);
            assert_eq!(new.status().unwrap().view.state().as_str(), "ok");
            let restored = restore(&new, &Transcript).unwrap().state;
            assert_eq!(restored, journal_checkpoint::fold_all(&new, &Transcript).unwrap().state);
        }
    }
}

#[test]
fn a_batch_that_the_first_match_splits_is_whole_though_a_segment_ends_in_it() {
    let fixture = Fixture::new(true);
    let journal = fixture.store.open("tiny", Options::default().segment_cap(1)).unwrap();
    journal.append_many(["a", "hunter2", "b"].map(|text| AgentEvent::message("t", text))).unwrap();
    journal.close().unwrap();
    let copy = redact(&fixture.store, "tiny", "hunter2");
    assert_eq!((copy.records.len(), &copy.records[0]["batch_size"]), (4, &json!(3)));
}

#[test]
fn the_list_of_changed_offsets_is_bounded() {
    let fixture = Fixture::new(false);
    let events = (0..2100).map(|index| json!({"text": (["hunter2", "a"][index % 2])}));
    fixture.journal.append_many(events).unwrap();
    let report = &redact(&fixture.store, "s", "hunter2").records[2100]["payload"];
    assert_eq!(
        json!([
            report["changed"].as_array().unwrap().len(),
            report["changed_records"],
            report["truncated"]
        ]),
        json!([1000, 1050, true])
    );
}

#[test]
fn no_hash_that_covers_the_secret_is_kept() {
    let fixture = Fixture::new(true);
    fixture.checkpointed_turn("a");
    // Only this snapshot has the secret, so its checkpoint is the first record to change.
    let leaky = Saves(json!({"env": "KEY=hunter%32"}));
    let written = Projection::resume(&fixture.journal, leaky).unwrap().checkpoint(Reason::Manual);
    let snapshot = written.unwrap().file().unwrap();
    let head = fixture.journal.latest().unwrap().head().unwrap();
    fixture.turn(&format!("verify printed {head}, and ls printed {snapshot}"));
    journal_checkpoint::fork(&fixture.store, "s", "plain", ForkOptions::default()).unwrap();

    for source in ["s", "plain"] {
        let copy = redact(&fixture.store, source, "hunter2");
        assert_eq!((&copy.lines[..4], copy.report.forked.snapshots), (&fixture.lines()[..4], 1));
        assert_eq!(copy.records[4]["type"], "former_checkpoint");
        let covering = fixture.journal.read_all(..).unwrap().split_off(4);
        for hash in covering.iter().map(|it| it.hash().unwrap()).chain([snapshot.hash()]) {
            assert!(!copy.stored.contains(hash.as_str()), "{hash} is in {}", copy.stored);
        }
        assert!(!copy.stored.contains("hunter"));
    }
}

#[test]
fn a_line_that_a_salvage_kept_as_text_loses_its_old_hashes() {
    let fixture = Fixture::new(true);
    fixture.journal.append(json!({"a": "hunter2", "b": 1})).unwrap();
    let hash = fixture.journal.latest().unwrap().head().unwrap().hash;
    // An append refuses a key that is there twice.
    let segment = fixture.journal.dir().join("journal/000001.jsonl");
    fs::write(&segment, fs::read_to_string(&segment).unwrap().replace("\"b\":1", "\"a\":1"))
        .unwrap();
    salvage(&fixture.store, "s", "saved").unwrap();
    let copy = redact(&fixture.store, "saved", "hunter2");
    assert_eq!(copy.records[0]["type"], "salvaged_line");
    assert!(!copy.stored.contains("hunter2") && !copy.stored.contains(hash.as_str()));
}

#[test]
fn a_summary_keeps_no_piece_of_a_secret_even_if_the_prompt_was_pruned() {
    let fixture = Fixture::new(false);
    let options = Options::default().chain(journal_checkpoint::journal_fs::Chain::Plain);
    let journal = fixture.store.open("cut", options.segment_cap(1)).unwrap();
    let prompt = format!("{}open sesame 42", "x".repeat(191));
    journal.append(AgentEvent::turn_started("t", &*prompt)).unwrap();
    journal.append(AgentEvent::turn_completed("t", json!({}))).unwrap();
    Projection::resume(&journal, Summary).unwrap().checkpoint(Reason::Manual).unwrap();
    let first_segment = journal.dir().join("journal/000001.jsonl");
    journal.close().unwrap();

    assert!(!redact(&fixture.store, "cut", "open sesame 42").stored.contains("open sesa"));
    fs::remove_file(first_segment).unwrap();
    let copy = redact(&fixture.store, "cut", "open sesame 42");
    assert!(!copy.stored.contains("open sesa") && copy.records[0]["id"] == 2, "{}", copy.stored);
}

#[test]
fn a_text_blob_with_a_match_is_stored_anew_and_its_old_hash_is_kept_nowhere() {
    for fixture in both() {
        let (store, journal) = (&fixture.store, &fixture.journal);
        let put = |content: &[u8]| journal.put_blob(content, Some("text/plain")).unwrap();
        let (clean, binary) = (put(b"nothing here"), put(b"\x89PNG hunter2"));
        let old = store.open("other", Options::default()).unwrap();
        let old = old.put_blob(&b"key=hunter2\n"[..], None).unwrap().hash;
        // Its hash is in a snapshot, a text and another blob before the blob itself is put.
        fixture.turn("a");
        let mention = Saves(json!({ "seen": old }));
        Projection::resume(journal, mention).unwrap().checkpoint(Reason::Manual).unwrap();
        fixture.turn(&format!("sha256sum says {old}"));
        let listing = put(format!("{old}  secrets.env").as_bytes());
        put(b"key=hunter2\n");
        journal.erase_blob(&old).unwrap();
        let secret = put(b"key=hunter2\n");
        let result = json!([secret, {"deep": clean}, binary]);
        let at = journal.append(AgentEvent::tool_result("t", "c", "cat", result)).unwrap();

        let copy = fork(store, "s", "new", "hunter2").unwrap();
        assert_eq!((copy.forked.blobs, copy.blobs_redacted, copy.forked.snapshots), (4, 2, 0));
        assert_eq!(copy.blobs_unread, [binary.hash]);
        let new = store.open("new", Options::default()).unwrap();
        let named = new.view().unwrap().get(at).unwrap().unwrap().blobs();
        assert_eq!(new.read_blob(&named[0].hash).unwrap(), b"key=[REDACTED]\n");
        assert_eq!((named[0].bytes, &named[0].media), (Some(15), &secret.media));
        assert_eq!(named[1..], [clean, binary.clone()]);
        let erasures = new.read_all(..).unwrap().into_iter().filter_map(|it| it.erased_blob());
        assert_eq!(Vec::from_iter(erasures), [named[0].hash]);
        assert_eq!(journal_checkpoint::gc(&new, None).unwrap(), []);

        for (path, bytes) in files(new.dir()) {
            let text = format!("{} {}", path.display(), String::from_utf8_lossy(&bytes));
            assert!(
                !text.contains(old.as_str()) && !text.contains(listing.hash.as_str()),
                "{text}"
            );
            assert_eq!(text.contains("hunter2"), path.ends_with(binary.hash.as_str()), "{text}");
        }
        assert_eq!(journal.read_blob(&old).unwrap(), b"key=hunter2\n");
    }
}

#[test]
fn a_reference_is_spared_only_if_its_blob_is_there() {
    let fixture = Fixture::new(true);
    let blob = fixture.journal.put_blob(&b"abc"[..], None).unwrap();
    let fake = "5".repeat(64);
    fixture.journal.append(json!({"payload": [blob, {"$blob": format!("blobs/{fake}")}]})).unwrap();
    let copy = redact(&fixture.store, "s", r"\w{60,}");
    assert_eq!(copy.records[1]["payload"], json!([blob, {"$blob": "blobs/[REDACTED]"}]));
    assert!(!copy.stored.contains(&fake));
    for word in ["blob", "bytes", "3"] {
        assert_eq!(redact(&fixture.store, "s", word).lines[0], fixture.lines()[0], "{word}");
    }
}

#[test]
fn a_verbatim_value_stays_json_and_changes_only_where_it_matched() {
    for (needle, text, expected) in [
        (
            "hunter2",
            r#"{ "z" : 1.50, "a": "\u00e9\/ hunt\u0065r2\n", "b": 1E3 }"#.to_owned(),
            r#"{ "z" : 1.50, "a": "\u00e9\/ [REDACTED]\n", "b": 1E3 }"#,
        ),
        ("77123", "[ 1.0,  -977123e2 ]".into(), r#"[ 1.0,  "-9[REDACTED]e2" ]"#),
        ("key", r#"{"key":1, "[REDACTED]":2}"#.into(), r#"{"[REDACTED]#0":1, "[REDACTED]":2}"#),
        (r#"pin": "12"#, r#"{"a pin": "1234"}"#.into(), r#"{"a [REDACTED]": "[REDACTED]34"}"#),
        ("json", r#" "a \"json\"" "#.into(), r#" "a \"[REDACTED]\"" "#),
        ("hunter2", r#"["\ud83d é\u00e9 hunter2"]"#.into(), r#"["\ud83d é\u00e9 [REDACTED]"]"#),
        ("nab", r#"["\nab", true]"#.into(), r#"["\nab", true]"#),
    ] {
        let fixture = Fixture::new(true);
        fixture.journal.append(json!({"payload": {"arguments": {"$json": text}}})).unwrap();
        let copy = redact(&fixture.store, "s", needle);
        assert_eq!(copy.records[0]["payload"]["arguments"], json!({"$json": expected}));
    }
}

/// Writes a history whose `context` is the summary `short`, then `kept`, `also kept` and `last`. Its
/// rewind goes to a savepoint.
fn history_with_an_undo(fixture: &Fixture) {
    let journal = &fixture.journal;
    let savepoint = || Projection::resume(journal, Context).unwrap().savepoint(Reason::Manual);
    let say = |text: &str| journal.append(AgentEvent::message("t", text)).unwrap();
    fixture.checkpointed_turn("compacted");
    journal.append(AgentEvent::turn_started("t", "compacted too")).unwrap();
    savepoint().unwrap();
    let keep_from = say("kept");
    say("also kept");
    journal.append(AgentEvent::compaction("short", Some(keep_from))).unwrap();
    journal.append(AgentEvent::meta("note").branch("other")).unwrap();
    let to = savepoint().unwrap().offset;
    say("undone");
    journal.append(AgentEvent::rewind(to)).unwrap();
    say("last");
    savepoint().unwrap();
}

/// Which texts of [`history_with_an_undo`] a model would be sent.
fn sent(reader: &Reader) -> Vec<&'static str> {
    let context = json!(resume(reader, &Context).unwrap().state).to_string();
    let texts = ["compacted", "compacted too", "short", "kept", "also kept", "undone", "last"];
    texts.into_iter().filter(|text| context.contains(&format!("\"{text}\""))).collect()
}

#[test]
fn a_redaction_keeps_rewinds_compactions_and_the_savepoints_before_the_first_match() {
    for fixture in both() {
        history_with_an_undo(&fixture);
        let store = &fixture.store;
        let forked = fork(store, "s", "clean", "also ").unwrap().forked;
        let clean = store.reader("clean").unwrap();
        assert_eq!(sent(&clean), ["short", "kept", "last"]);
        assert_eq!((forked.snapshots, clean.status().unwrap().savepoints.len()), (2, 1));
        assert!(
            files(clean.dir()).values().all(|it| !String::from_utf8_lossy(it).contains("also"))
        );

        // The format's own words and offsets are no secret.
        for word in ["rewind", "keep_from", "summary", "savepoint", "through", "parents", "7"] {
            fork(store, "s", word, word).unwrap();
            let copy = store.reader(word).unwrap();
            assert_eq!(sent(&copy), ["short", "kept", "also kept", "last"], "{word}");
            assert_eq!(copy.meta().unwrap().parents().len(), 1, "{word}");
        }
    }
}

#[test]
fn redacted_settings_stay_apart_and_a_dropped_turn_stays_dropped() {
    let fixture = Fixture::new(true);
    let events = [
        AgentEvent::state("secret1", 1),
        AgentEvent::state("secret2", 2),
        AgentEvent::turn_started("secret3", "a"),
        AgentEvent::meta("rewind").with("dropped_turn", "secret3"),
    ];
    fixture.journal.append_many(events).unwrap();
    let records = redact(&fixture.store, "s", "^secret.*").records;
    assert_ne!(records[0]["payload"]["key"], records[1]["payload"]["key"]);
    assert_eq!(records[2]["turn_id"], records[3]["payload"]["dropped_turn"]);
}

#[test]
fn a_stored_rewind_that_is_not_valid_stays_so_in_every_copy() {
    let fixture = Fixture::new(false);
    fixture.turn("hunter2");
    let line = r#"{"family":"meta","id":4,"payload":{"to":9},"type":"rewind"}"#;
    fixture.journal.copy_lines([Ok::<_, journal_checkpoint::Error>(line)]).unwrap();
    let store = &fixture.store;
    fork(store, "s", "clean", "hunter2").unwrap();
    salvage(store, "s", "saved").unwrap();
    for name in ["clean", "saved"] {
        let error = resume(&store.reader(name).unwrap(), &Transcript).unwrap_err();
        assert_eq!(error.code(), "invalid_rewind");
    }
}

#[test]
fn a_head_from_before_the_secret_still_verifies() {
    let fixture = Fixture::new(true);
    fixture.checkpointed_turn("a");
    let before = verify(&fixture.journal).unwrap().head;
    fixture.turn(
        "TOKEN=\x1b[01;31m\x1b[Kfakekey_\x1b[m\x1b[K0123456789abcdef0123 re\u{301}sume\u{301}",
    );
    let after = verify(&fixture.journal).unwrap().head;

    fork(&fixture.store, "s", "clean", "fakekey_\\w{20}|r\u{e9}sum\u{e9}").unwrap();
    let stored = stored_text(&fixture.store, "clean");
    assert!(!stored.contains("0123456789") && !stored.contains("sume"), "{stored}");
    let clean = fixture.store.reader("clean").unwrap();
    verify_against(&clean, &before).unwrap();
    assert_eq!(verify_against(&clean, &after).unwrap_err().code(), "head_mismatch");
    assert_eq!(restore(&clean, &Transcript).unwrap().checkpoint.unwrap().offset, 4);
}

#[test]
fn a_key_that_another_program_wrote_twice_keeps_both_values() {
    let fixture = Fixture::new(false);
    fixture.turn("hunter2");
    let line = r#"{"id":4,"payload":{"a":1,"a":2}}"#;
    fixture.journal.copy_lines([Ok::<_, journal_checkpoint::Error>(line)]).unwrap();
    let copy = redact(&fixture.store, "s", "hunter2");
    assert_eq!(copy.records[3]["payload"], json!({"a": 1, "a#1": 2}));
}

#[test]
fn a_pattern_that_names_no_secret_is_refused() {
    for pattern in ["x*", "("] {
        assert_eq!(Redaction::of_pattern(pattern).unwrap_err().code(), "invalid_pattern");
    }
}
