//! Forking, salvaging and collecting.

use std::num::NonZero;
use std::os::unix::fs::MetadataExt;

use journal_checkpoint::folds::{Context, Summary, Transcript};
use journal_checkpoint::{
    AgentEvent, Digest, EventLines, ForkOptions, Offset, Options, Projection, Reader, Reason, fork,
    gc, gc_dry_run, restore, resume, rewind, salvage, verify,
};
use serde_json::{Value, json};

use crate::fixture::{Fixture, Seen, both, files};
use crate::fs;

pub fn checkpointed_turn(fixture: &Fixture, text: &str) -> std::path::PathBuf {
    fixture.turn(text);
    let written =
        Projection::resume(&fixture.journal, Transcript).unwrap().checkpoint(Reason::Manual);
    fixture.path(written.unwrap().file().unwrap())
}

#[test]
fn a_fork_has_the_same_lines_and_the_snapshots_that_are_left() {
    for fixture in both() {
        let store = &fixture.store;
        fs::remove_file(checkpointed_turn(&fixture, "a")).unwrap();
        checkpointed_turn(&fixture, "b");
        checkpointed_turn(&fixture, "c");
        let before = files(fixture.journal.dir());
        // Offset 9 opens a batch of three.
        let forked = fork(store, "s", "new", ForkOptions::default().at(9.into())).unwrap();
        assert_eq!((forked.records, forked.snapshots, forked.snapshots_missing), (9, 1, 1));

        let new = store.open("new", Options::default()).unwrap();
        assert_eq!(new.read_all(..).unwrap(), fixture.journal.read_all(..).unwrap()[..9]);
        let meta = new.meta().unwrap().json().parse::<Value>().unwrap();
        assert_eq!(
            json!([meta["title"], meta["forked_from"]["session"], meta["forked_from"]["offset"]]),
            json!(["A title", "s", 9])
        );
        assert_eq!(new.append(AgentEvent::error("t", "")).unwrap(), 10);
        assert_eq!(restore(&new, &Transcript).unwrap().state.turns().len(), 3);

        let at_13 = ForkOptions::default().at(13.into());
        let errors = [
            fork(store, "s", "new", ForkOptions::default()),
            fork(store, "s", "x", at_13),
            fork(store, "no", "x", at_13),
        ];
        assert_eq!(
            errors.map(|it| it.unwrap_err().code()),
            ["session_exists", "invalid_offset", "session_not_found"]
        );
        assert!(files(fixture.journal.dir()) == before);
        if store.is_directory() {
            assert_eq!(fs::read_dir(store.base()).unwrap().count(), 2);
        }
    }
}

#[test]
fn a_salvaged_decision_answers_the_same_request_or_none() {
    for (lost, answered, open) in [(0, json!(1), 2), (1, json!(null), 2)] {
        let fixture = Fixture::new(false);
        let request = AgentEvent::new("loop", "approval_requested");
        let decision = AgentEvent::approval_decided(2.into(), "allow");
        fixture
            .journal
            .append_many([AgentEvent::meta("note"), request.clone(), request, decision])
            .unwrap();
        let segment = fixture.path("journal/000001.jsonl");
        fixture.journal.close().unwrap();
        let text = fs::read_to_string(&segment).unwrap();
        fs::write(segment, text.replace(text.lines().nth(lost).unwrap(), "oops")).unwrap();

        salvage(&fixture.store, "s", "new").unwrap();
        let new = fixture.store.reader("new").unwrap();
        let decision: Value = new.read_all(..).unwrap()[2].payload().unwrap().parse().unwrap();
        let approvals = resume(&new, &Summary).unwrap().interrupted.approvals;
        assert_eq!(
            (&decision["request_ref"], approvals.len(), approvals[0].offset.get()),
            (&answered, 1, open)
        );
    }
}

#[test]
fn salvage_saves_the_rest_and_says_what_it_could_not() {
    type Change = fn(&mut Vec<String>);
    let rows: [(Change, u64, Value, usize); 6] = [
        (
            |lines| lines[49] = format!("{}\n", &lines[49][..30]),
            99,
            json!([{"from": 50, "to": 50}]),
            1,
        ),
        (|lines| lines[49].truncate(30), 99, json!([{"from": 50, "to": 50}]), 1),
        (|lines| lines[49].insert_str(0, &"\0".repeat(512)), 100, json!([]), 1),
        (|lines| lines[49].insert_str(0, &"\0".repeat(500_000)), 100, json!([]), 1),
        (|lines| drop(lines.drain(49..52)), 97, json!([{"from": 50, "to": 52}]), 0),
        (|lines| lines.truncate(49), 49, json!([{"from": 50, "to": 100}]), 0),
    ];
    for (change, copied, gaps, unreadable) in rows {
        for fixture in both() {
            (0..25).for_each(|_| drop(checkpointed_turn(&fixture, "a")));
            let (segment, Fixture { store, journal, dir: _dir }) =
                (fixture.path("journal/000001.jsonl"), fixture);
            drop(journal);
            let mut lines = fs::read_to_string(&segment)
                .unwrap()
                .split_inclusive('\n')
                .map(str::to_owned)
                .collect();
            change(&mut lines);
            fs::write(segment, lines.concat()).unwrap();
            let before = files(&store.base().join("s"));

            let report = salvage(&store, "s", "new").unwrap();
            assert_eq!(
                (report.copied, json!(report.gaps), report.unreadable.len()),
                (copied, gaps.clone(), unreadable)
            );
            assert_eq!(
                (report.damaged_at, report.unverified.is_empty()),
                (Some(50.into()), copied == 49 || (copied == 100 && report.chained))
            );
            assert!(report.altered.is_empty() && files(&store.base().join("s")) == before);

            let new = store.reader("new").unwrap();
            let status = new.status().unwrap();
            assert_eq!(
                (status.view.len(), status.view.state().as_str(), status.checkpoints.len()),
                (copied + 1, "ok", 0)
            );
            assert_eq!(
                status
                    .view
                    .backward()
                    .next()
                    .unwrap()
                    .unwrap()
                    .payload()
                    .unwrap()
                    .parse::<Value>()
                    .unwrap(),
                json!(report)
            );
            assert!(new.meta().unwrap().json().get("salvaged_from").is_some());
        }
    }
}

#[test]
fn salvage_marks_a_record_that_contradicts_its_hash() {
    let fixture = Fixture::new(true);
    fixture.turn("truth");
    let segment = fixture.path("journal/000001.jsonl");
    fixture.journal.close().unwrap();
    fs::write(
        &segment,
        fs::read_to_string(&segment).unwrap().replace("\"content\":\"truth", "\"content\":\"a lie"),
    )
    .unwrap();
    let report = salvage(&fixture.store, "s", "new").unwrap();
    assert_eq!(
        json!([report.altered, report.unverified]),
        json!([[{"from": 2, "to": 2}], [{"from": 2, "to": 3}]])
    );
}

#[test]
fn gc_keeps_the_newest_intact_snapshots_of_each_fold() {
    for fixture in both() {
        fixture.turn("a");
        let other = Projection::resume(&fixture.journal, Seen(1))
            .unwrap()
            .checkpoint(Reason::Manual)
            .unwrap();
        let [oldest, intact, corrupt] =
            ["b", "c", "d"].map(|text| checkpointed_turn(&fixture, text));
        fs::write(&corrupt, "{}").unwrap();
        let unneeded = [
            "meta.json.0.tmp".to_owned(),
            format!("snapshots/{}.json", "0".repeat(64)),
            "snapshots/a.json.3.tmp".to_owned(),
        ];
        let (unneeded, unknown) =
            (unneeded.map(|name| fixture.path(name)), fixture.path("notes.0.tmp"));
        unneeded.iter().chain([&unknown]).for_each(|path| fs::write(path, "x").unwrap());
        let records = files(&fixture.path("journal"));

        let planned = gc_dry_run(&fixture.journal, None).unwrap();
        assert!(
            planned.iter().map(|it| &it.path).eq(&unneeded)
                && unneeded.iter().all(|path| path.exists())
        );
        assert_eq!(gc(&fixture.journal, None).unwrap(), planned);
        gc(&fixture.journal, NonZero::new(1)).unwrap();
        let left = [oldest, intact, corrupt, fixture.path(other.file().unwrap()), unknown]
            .map(|path| path.exists());
        assert_eq!(left, [false, true, false, true, true]);
        assert!(files(&fixture.path("journal")) == records);
    }
}

#[test]
fn a_dry_run_beside_a_live_writer_leaves_its_temporary_files_out() {
    let fixture = Fixture::new(true);
    fs::write(fixture.path("HEAD.7.tmp"), "{}").unwrap();
    let reader = fixture.store.reader("s").unwrap();
    assert_eq!(gc_dry_run(&reader, None).unwrap(), []);
    fixture.journal.close().unwrap();
    assert_eq!(gc_dry_run(&reader, None).unwrap().len(), 1);
}

fn put(fixture: &Fixture, content: &str) -> Digest {
    fixture.journal.put_blob(content.as_bytes(), None).unwrap().hash
}

fn blob_path(fixture: &Fixture, hash: &Digest) -> std::path::PathBuf {
    fixture.path(format!("blobs/{hash}"))
}

#[test]
fn gc_removes_only_blobs_that_no_record_names_and_finishes_an_erasure() {
    for fixture in both() {
        let journal = &fixture.journal;
        let [kept, erased, put_again] = ["a", "b", "c"].map(|content| put(&fixture, content));
        journal.erase_blob(&erased).unwrap();
        journal.erase_blob(&put_again).unwrap();
        put(&fixture, "c");
        // These are what a put leaves if it dies before its record.
        let unnamed = Digest::from_bytes([0; 32]);
        fs::write(blob_path(&fixture, &erased), "b").unwrap();
        fs::write(blob_path(&fixture, &unnamed), "d").unwrap();
        let quoted = json!({"$blob": format!("blobs/{unnamed}")}).to_string();
        journal.append(json!({"payload": {"$json": quoted}})).unwrap();
        journal.append(AgentEvent::meta("rewind").with("to", 0)).unwrap();

        let planned = gc_dry_run(journal, NonZero::new(1)).unwrap();
        assert_eq!(gc(journal, NonZero::new(1)).unwrap(), planned);
        let left =
            [kept, put_again, erased, unnamed].map(|it| fs::read(blob_path(&fixture, &it)).is_ok());
        assert_eq!((left, planned.len()), ([true, true, false, false], 2));
    }
}

#[test]
fn verify_counts_missing_blobs_and_fails_at_a_corrupt_one() {
    let fixture = Fixture::new(true);
    let [intact, missing, erased] = ["a", "b", "c"].map(|content| put(&fixture, content));
    fs::remove_file(blob_path(&fixture, &missing)).unwrap();
    fixture.journal.erase_blob(&erased).unwrap();
    let verified = verify(&fixture.journal).unwrap();
    assert_eq!((verified.blobs, verified.blobs_missing), (1, 1));

    fs::write(blob_path(&fixture, &intact), "z").unwrap();
    assert_eq!(
        verify(&fixture.journal).unwrap_err().kind(),
        journal_checkpoint::ErrorKind::Corrupt
    );
    put(&fixture, "a");
    assert_eq!(verify(&fixture.journal).unwrap().blobs, 1);
}

#[test]
fn a_copy_shares_the_blobs_of_its_records_and_no_erasure_reaches_it() {
    for fixture in both() {
        let (store, journal) = (&fixture.store, &fixture.journal);
        let [shared, corrupt, erased] = ["a", "b", "c"].map(|content| put(&fixture, content));
        fs::write(blob_path(&fixture, &corrupt), "z").unwrap();
        let at = journal.erase_blob(&erased).unwrap().offset;
        fs::write(blob_path(&fixture, &erased), "c").unwrap();
        put(&fixture, "later");

        let forked = fork(store, "s", "fork", ForkOptions::default().at(at)).unwrap();
        let salvaged = salvage(store, "s", "salvage").unwrap();
        assert_eq!((forked.blobs, forked.blobs_missing), (1, 1));
        assert_eq!((salvaged.blobs, salvaged.blobs_missing), (2, 1));
        if store.is_directory() {
            assert_eq!(fs::metadata(blob_path(&fixture, &shared)).unwrap().nlink(), 3);
        }

        journal.erase_blob(&shared).unwrap();
        for (name, count) in [("fork", 1), ("salvage", 2)] {
            let copy = store.reader(name).unwrap();
            assert_eq!(copy.read_blob(&shared).unwrap(), b"a");
            assert_eq!(files(&copy.dir().join("blobs")).len(), count);
        }
    }
}

#[test]
fn gc_counts_savepoints_apart_and_keeps_what_a_resume_starts_from_after_a_rewind() {
    let fixture = Fixture::new(true);
    let journal = &fixture.journal;
    let (mut turns, mut files) = (Vec::new(), Vec::new());
    for is_savepoint in [false, true, false, true, false, true, false, true] {
        turns.push(fixture.turn("a"));
        let mut seen = Projection::resume(journal, Seen(1)).unwrap();
        let pointer = if is_savepoint {
            seen.savepoint(Reason::Manual)
        } else {
            seen.checkpoint(Reason::Manual)
        };
        files.push(fixture.path(pointer.unwrap().file().unwrap()));
    }
    let kept = |keep| {
        let planned = gc_dry_run(journal, NonZero::new(keep)).unwrap();
        Vec::from_iter((0..8).filter(|&index| planned.iter().all(|it| it.path != files[index])))
    };
    assert_eq!([kept(1), kept(2)], [vec![6, 7], vec![4, 5, 6, 7]]);
    rewind(journal, "main", turns[3]).unwrap();
    assert_eq!(kept(1), [2, 3, 6, 7]);

    gc(journal, NonZero::new(1)).unwrap();
    let resumed = Projection::resume(journal, Seen(1)).unwrap();
    assert_eq!(resumed.started_from().unwrap().reaches(), turns[3]);
    assert_eq!(restore(journal, &Seen(1)).unwrap().state.len(), 12);
}

/// Writes a history whose `context` is the summary `short`, then `kept`, `also kept` and `last`. Its
/// rewind goes to a savepoint. Returns that savepoint, and the item that the compaction keeps from.
pub fn history_with_an_undo(fixture: &Fixture) -> (Offset, Offset) {
    let journal = &fixture.journal;
    let savepoint = || Projection::resume(journal, Context).unwrap().savepoint(Reason::Manual);
    let say = |text: &str| journal.append(AgentEvent::message("t", text)).unwrap();
    checkpointed_turn(fixture, "compacted");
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
    (to, keep_from)
}

/// Which texts of [`history_with_an_undo`] a model would be sent.
pub fn sent(reader: &Reader) -> Vec<&'static str> {
    let context = json!(resume(reader, &Context).unwrap().state).to_string();
    let texts = ["compacted", "compacted too", "short", "kept", "also kept", "undone", "last"];
    texts.into_iter().filter(|text| context.contains(&format!("\"{text}\""))).collect()
}

#[test]
fn a_fork_keeps_its_savepoints_and_names_its_source_as_its_only_parent() {
    let fixture = Fixture::new(true);
    history_with_an_undo(&fixture);
    let forked = fork(&fixture.store, "s", "child", ForkOptions::default()).unwrap();
    assert_eq!((forked.snapshots, forked.snapshots_missing), (4, 0));
    fork(&fixture.store, "child", "new", ForkOptions::default().at(14.into())).unwrap();
    let new = fixture.store.reader("new").unwrap();
    assert_eq!(sent(&new), ["short", "kept", "also kept", "last"]);
    assert_eq!(
        new.meta().unwrap().json().get("parents").unwrap().parse::<Value>().unwrap(),
        json!([{"session_id": "child", "offset": 14, "relation": "fork"}])
    );
}

#[test]
fn appended_events_mean_the_same_without_their_pointers() {
    for (fixture, from) in both().into_iter().zip([1, 5]) {
        history_with_an_undo(&fixture);
        let (new, mut events) =
            (fixture.store.open("new", Options::default()).unwrap(), EventLines::default());
        for record in fixture.journal.read_all(Offset::new(from)..).unwrap() {
            if let Some(line) = events.line_for(&record) {
                new.append(line).unwrap();
            }
        }
        assert_eq!(sent(&new), ["short", "kept", "also kept", "last"]);
        assert!(new.status().unwrap().pointers().is_empty());
    }
}

#[test]
fn a_salvaged_rewind_and_compaction_follow_the_records_that_survive() {
    for fixture in both() {
        let (to, keep_from) = history_with_an_undo(&fixture);
        let segment = fixture.path("journal/000001.jsonl");
        fixture.journal.close().unwrap();
        let text = fs::read_to_string(&segment).unwrap();
        let is_lost = |offset| [1, 2, keep_from.get(), to.get()].contains(&offset);
        let lines =
            (1..).zip(text.lines()).map(|(at, line)| if is_lost(at) { "oops" } else { line });
        fs::write(segment, lines.collect::<Vec<_>>().join("\n") + "\n").unwrap();

        salvage(&fixture.store, "s", "new").unwrap();
        let new = fixture.store.reader("new").unwrap();
        assert_eq!(sent(&new), ["short", "also kept", "last"]);
        assert!(new.status().unwrap().pointers().is_empty());
        let former = new.view().unwrap().get(4.into()).unwrap().unwrap();
        assert_eq!(former.event_type().unwrap(), "former_savepoint");
        assert_eq!(former.payload().unwrap().get("through").unwrap().as_u64(), Some(3));
    }
}

#[test]
fn a_retry_is_recognised_in_a_salvage() {
    let Fixture { store, journal, .. } = &Fixture::new(true);
    let send = |journal: &journal_checkpoint::Journal| {
        let options = journal_checkpoint::AppendOptions::default().key("k");
        journal.append_with([json!({"n": 1}), json!({"n": 2})], options).unwrap()
    };
    send(journal);
    salvage(store, "s", "new").unwrap();
    assert!(send(&store.open("new", Default::default()).unwrap()).is_repeated());
}
