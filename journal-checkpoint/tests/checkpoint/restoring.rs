//! Restoring and resuming, from a disk that may hold anything.

use std::process::Command;

use journal_checkpoint::folds::{Applied, Outcome, Summary, Transcript};
use journal_checkpoint::{
    AgentEvent, Fold, Offset, OnBranch, Options, Projection, Reason, checkpoint,
    checkpoint_tip_only, close_interrupted, fold_all, fold_to, interrupted, restore,
    restore_checkpoint, resume,
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::fixture::{Fixture, Seen, both, files};
use crate::fs;

/// Stores `snapshot` and, at offset 8, a checkpoint record for it with `changes` made. Before that
/// lie a turn, a good checkpoint at 4, and another turn.
fn forge(snapshot: &[u8], changes: Value) -> (Fixture, std::path::PathBuf) {
    let fixture = Fixture::new(false);
    checkpoint(&fixture.journal, &Seen(1), &vec![1, 2, 3], fixture.turn("a"), Reason::Manual)
        .unwrap();
    fixture.turn("b");
    let hash: String = Sha256::digest(snapshot).iter().map(|byte| format!("{byte:02x}")).collect();
    let file = format!("snapshots/{hash}.json");
    let mut record = json!({"id": 8, "kind": "checkpoint", "tip_offset": 7, "snapshot_ref": file, "snapshot_hash": hash, "fold": "seen@1"});
    changes.as_object().unwrap().iter().for_each(|(key, value)| record[key] = value.clone());
    fixture.journal.copy_lines([Ok::<_, journal_checkpoint::Error>(record.to_string())]).unwrap();
    let path = fixture.path(file);
    fs::write(&path, snapshot).unwrap();
    (fixture, path)
}

const GOOD: &[u8] = br#"{"seen":[1,2,3,5,6,7]}"#;

#[track_caller]
fn assert_refused(fixture: &Fixture, code: &str, mention: &str) {
    let listing = || fs::read_dir(fixture.path("snapshots")).unwrap().count();
    let before = (listing(), files(&fixture.path("journal")));
    for error in [
        restore(&fixture.journal, &Seen(1)),
        restore_checkpoint(&fixture.journal, &Seen(1), 8.into()),
    ] {
        let error = error.unwrap_err();
        let message = error.to_string();
        assert_eq!((error.code(), error.offset()), (code, Some(8.into())), "{message}");
        assert!(
            message.contains(mention) && message.contains("resume") && !message.contains("SECRET"),
            "{message}"
        );
    }
    let resumed = resume(&fixture.journal, &Seen(1)).unwrap();
    assert_eq!(
        (resumed.state, resumed.checkpoint.unwrap().offset.get()),
        (vec![1, 2, 3, 5, 6, 7], 4)
    );
    assert_eq!(
        Vec::from_iter(resumed.skipped.iter().map(|it| (it.offset.get(), it.error.code()))),
        [(8, code)]
    );
    assert!(before == (listing(), files(&fixture.path("journal"))));
}

#[test]
fn a_bad_record_gets_its_named_error_and_resume_goes_on_without_it() {
    assert_eq!(
        restore(&forge(GOOD, json!({})).0.journal, &Seen(1)).unwrap().checkpoint.unwrap().offset,
        8
    );
    let rows = [
        (json!({"fold": "seen@2", "tip_offset": "checked later"}), "fold_mismatch"),
        (json!({"fold": 7}), "malformed_checkpoint"),
        (json!({"tip_offset": null}), "malformed_checkpoint"),
        (json!({"tip_offset": "7"}), "malformed_checkpoint"),
        (json!({"snapshot_hash": null}), "malformed_checkpoint"),
        (json!({"snapshot_ref": ["SECRET"]}), "malformed_checkpoint"),
        (json!({"tip_offset": 0}), "invalid_tip"),
        (json!({"tip_offset": -1}), "invalid_tip"),
        (json!({"tip_offset": 8}), "invalid_tip"),
        (json!({"tip_offset": 4, "snapshot_ref": "checked later"}), "invalid_tip"),
        (json!({"snapshot_ref": "../../SECRET"}), "malformed_pointer"),
        (
            json!({"snapshot_ref": format!("/snapshots/{}.json", "a".repeat(64))}),
            "malformed_pointer",
        ),
        (
            json!({"snapshot_ref": format!("snapshots/{}.json", "A".repeat(64))}),
            "malformed_pointer",
        ),
        (
            json!({"snapshot_ref": format!("snapshots/{}.json\n", "a".repeat(64))}),
            "malformed_pointer",
        ),
        (json!({"snapshot_ref": format!("snapshots/{}.json", "a".repeat(64))}), "snapshot_missing"),
        (json!({"snapshot_hash": "a".repeat(64)}), "snapshot_corrupt"),
    ];
    for (changes, code) in rows {
        assert_refused(&forge(GOOD, changes).0, code, "offset 8");
    }
}

#[test]
fn a_bad_snapshot_is_corrupt_and_is_never_quoted() {
    let deep = format!("{{\"seen\":{}", "[".repeat(100_000));
    let contents: [(&[u8], &str); 8] = [
        (b"[\"SECRET\"]", "not a JSON object"),
        (b"{\"seen\":SECRET}", "not JSON"),
        (b"{\"SECRET\xff\":1}", "not UTF-8"),
        (b"", "not a JSON object"),
        (deep.as_bytes(), "deeper than 64"),
        (br#"{"seen":"SECRET, expected SECRET"}"#, "expected a sequence"),
        (br#"{"SECRET":1}"#, "missing field `seen`"),
        (br#"{"seen":[2,1]}"#, "out of order"),
    ];
    for (snapshot, mention) in contents {
        assert_refused(&forge(snapshot, json!({})).0, "snapshot_corrupt", mention);
    }
    type Replace = fn(&std::path::Path);
    let stand_ins: [(Replace, &str); 5] = [
        (|path| fs::write(path, br#"{"seen":[]}"#).unwrap(), "its hash"),
        (|path| fs::File::create(path).unwrap().set_len(10 << 30).unwrap(), "64 MiB"),
        (|path| fs::create_dir(path).unwrap(), "regular file"),
        (
            |path| assert!(Command::new("mkfifo").arg(path).status().unwrap().success()),
            "regular file",
        ),
        (|path| std::os::unix::fs::symlink("moved", path).unwrap(), "regular file"),
    ];
    for (replace, mention) in stand_ins {
        let (fixture, path) = forge(GOOD, json!({}));
        fs::rename(&path, path.with_file_name("moved")).unwrap();
        replace(&path);
        assert_refused(&fixture, "snapshot_corrupt", mention);
    }
}

#[test]
fn an_unlabelled_snapshot_is_of_applied_which_carries_other_keys_and_refuses_type_tags() {
    let restored = |snapshot: &str| {
        restore(
            &forge(snapshot.as_bytes(), json!({"fold": null, "tip_offset": 6})).0.journal,
            &Applied,
        )
    };
    let state =
        restored(r#"{"applied":[6],"model":{"big":123456789012345678901234567890,"s":"$s"}}"#)
            .unwrap()
            .state;
    let saved = serde_json::to_string(&Applied.save(&state)).unwrap();
    assert_eq!(
        saved,
        r#"{"applied":[6,7],"model":{"big":123456789012345678901234567890,"s":"$s"}}"#
    );
    for tagged in [r#"{"$s":"X"}"#, r#"{"a":[{"\u0024s":1}]}"#] {
        assert_eq!(restored(tagged).unwrap_err().code(), "snapshot_corrupt");
    }
}

#[test]
fn a_fold_sees_only_its_own_checkpoints_on_its_own_branch() {
    for fixture in both() {
        let journal = &fixture.journal;
        let tip = fixture.turn("a");
        assert_eq!(restore(journal, &Seen(1)).unwrap_err().code(), "no_checkpoint");
        checkpoint(journal, &Seen(1), &vec![0], tip, Reason::Manual).unwrap();
        Projection::resume(journal, Summary).unwrap().checkpoint(Reason::Manual).unwrap();
        journal.append(AgentEvent::message("t", "").branch("alt")).unwrap();
        fixture.turn("b");
        let alt = OnBranch(Seen(1), "alt".to_owned());

        assert_eq!(restore(journal, &Seen(1)).unwrap().state, [0, 7, 8, 9]);
        assert_eq!(fold_all(journal, &Seen(1)).unwrap().state, [1, 2, 3, 7, 8, 9]);
        assert_eq!(
            [2, 8].map(|to| fold_to(journal, &Seen(1), to.into()).unwrap().state),
            [vec![1, 2], vec![0, 7, 8]]
        );
        assert_eq!(resume(journal, &alt).unwrap().state, [6]);
        let errors = [
            restore(journal, &alt),
            restore(journal, &Seen(2)),
            restore_checkpoint(journal, &Seen(1), 5.into()),
            restore_checkpoint(journal, &Seen(1), 3.into()),
        ];
        assert_eq!(
            errors.map(|it| it.unwrap_err().code()),
            ["no_checkpoint", "fold_mismatch", "fold_mismatch", "no_checkpoint"]
        );
    }
}

#[test]
fn the_tail_goes_on_after_a_tip_only_checkpoint_and_before_an_older_tip() {
    for fixture in both() {
        let early = fixture.turn("a");
        fixture.turn("b");
        checkpoint(&fixture.journal, &Seen(1), &vec![1, 2, 3], early, Reason::Manual).unwrap();
        checkpoint_tip_only(&fixture.journal, "main", None, Reason::Manual).unwrap();
        fixture.turn("c");
        for restored in [restore(&fixture.journal, &Seen(1)), resume(&fixture.journal, &Seen(1))] {
            let restored = restored.unwrap();
            assert_eq!(
                (restored.checkpoint.unwrap().offset.get(), restored.state),
                (8, vec![1, 2, 3, 4, 5, 6, 9, 10, 11])
            );
        }
    }
}

#[test]
fn a_fold_that_needs_pruned_records_is_refused() {
    let Fixture { store, journal, dir: _dir } = Fixture::new(false);
    drop(journal);
    let journal = store.open("s", Options::default().segment_cap(1)).unwrap();
    journal.append_many(["a", "b"].map(|text| AgentEvent::message("t", text))).unwrap();
    checkpoint(&journal, &Seen(1), &vec![1, 2], 2.into(), Reason::Manual).unwrap();
    journal.close().unwrap();
    fs::remove_file(store.base().join("s/journal/000001.jsonl")).unwrap();
    let reader = store.reader("s").unwrap();
    assert_eq!(restore(&reader, &Seen(1)).unwrap().state, [1, 2]);
    assert_eq!(
        [fold_all(&reader, &Seen(1)), resume(&reader, &Seen(2))].map(|it| it.unwrap_err().code()),
        ["history_missing"; 2]
    );
}

#[test]
fn closing_what_a_crash_left_answers_every_call_and_allows_a_checkpoint() {
    for fixture in both() {
        let journal = &fixture.journal;
        let unnamed_call = AgentEvent::new("loop", "item_completed")
            .with("item_type", "tool_use")
            .with("name", "ls");
        journal
            .append_many([
                AgentEvent::turn_started("t", "go"),
                AgentEvent::tool_use("t", "c1", "ls", ""),
                AgentEvent::tool_use("t", "c2", "rm", ""),
                AgentEvent::tool_result("t", "c1", "ls", "fine"),
                AgentEvent::approval_requested("t", "c1", "ls"),
                AgentEvent::approval_requested("t", "c2", "rm"),
                AgentEvent::meta("approval").with("call_id", "c1"),
                AgentEvent::reserve("r"),
                AgentEvent::meta("reserve"),
                unnamed_call,
                AgentEvent::new("loop", "turn_started").branch("alt"),
            ])
            .unwrap();
        let open = resume(journal, &Summary).unwrap().interrupted;
        let listed = json!(open);
        let offsets = ["turns", "calls", "approvals", "reserves"].map(|list| {
            Value::from_iter(listed[list].as_array().unwrap().iter().map(|it| it["offset"].clone()))
        });
        assert_eq!(json!(offsets), json!([[1, 11], [3, 10], [6], [8, 9]]));

        assert_eq!(close_interrupted(journal).unwrap(), open);
        assert_eq!(
            journal.view().unwrap().get(Offset::new(12)).unwrap().unwrap().batch_size(),
            Some(7)
        );
        assert!(
            interrupted(journal).unwrap().is_empty()
                && close_interrupted(journal).unwrap().is_empty()
        );
        let mut view = Projection::resume(journal, Transcript).unwrap();
        assert_eq!(view.checkpoint(Reason::Manual).unwrap().offset, 19);
        let calls = view.state().turns()[0]
            .items
            .iter()
            .filter_map(|item| Some((item.outcome?, item.result.is_some(), item.is_error)));
        assert_eq!(
            Vec::from_iter(calls),
            [
                (Outcome::Answered, true, false),
                (Outcome::NotRun, true, false),
                (Outcome::Unknown, true, false)
            ]
        );
    }
}
