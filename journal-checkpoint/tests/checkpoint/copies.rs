//! Forking, salvaging and collecting.

use std::fs;
use std::num::NonZero;

use journal_checkpoint::folds::{Summary, Transcript};
use journal_checkpoint::{
    AgentEvent, ForkOptions, Options, Projection, Reason, fork, gc, gc_dry_run, restore, resume,
    salvage,
};
use serde_json::{Value, json};

use crate::fixture::{Fixture, Seen, both, files};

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
        assert!(
            files(fixture.journal.dir()) == before
                && fs::read_dir(store.base()).unwrap().count() == 2
        );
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
                (Some(50.into()), copied == 49)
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
        let litter = [
            "meta.json.0.tmp".to_owned(),
            format!("snapshots/{}.json", "0".repeat(64)),
            "snapshots/a.json.3.tmp".to_owned(),
        ];
        let (litter, unknown) =
            (litter.map(|name| fixture.path(name)), fixture.path("notes.0.tmp"));
        litter.iter().chain([&unknown]).for_each(|path| fs::write(path, "x").unwrap());
        let records = files(&fixture.path("journal"));

        let planned = gc_dry_run(&fixture.journal, None).unwrap();
        assert!(
            planned.iter().map(|it| &it.path).eq(&litter)
                && litter.iter().all(|path| path.exists())
        );
        assert_eq!(gc(&fixture.journal, None).unwrap(), planned);
        gc(&fixture.journal, NonZero::new(1)).unwrap();
        let left = [oldest, intact, corrupt, fixture.path(other.file().unwrap()), unknown]
            .map(|path| path.exists());
        assert_eq!(left, [false, true, false, true, true]);
        assert!(files(&fixture.path("journal")) == records);
    }
}
