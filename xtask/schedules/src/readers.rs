//! Readers beside a writer: no false damage, and no line that nobody wrote or that is taken back.

use std::path::Path;

use journal_fs::Durability::Synced;
use journal_fs::disk::{Disk, Open};
use journal_fs::{Error, Journal, Offset, Record};

use crate::stage::{SEGMENT, SESSION, Script, Stage, choose, event, explore, label, together};

/// Runs `write` beside a status and a follower. What they return must be there in the end.
fn read_beside(stage: &Stage, write: impl Fn() + Sync) {
    let reader = stage.store.reader(SESSION).unwrap();
    let seen = std::sync::Mutex::new(Vec::new());
    let note = |records: Vec<Record>| seen.lock().unwrap().push(records);
    together(&[
        &write,
        &|| note(reader.status().unwrap().view.records(..).map(Result::unwrap).collect()),
        &|| {
            let mut follower = reader.follow(Offset::FIRST).unwrap();
            let mut records = Vec::new();
            for _ in 0..4 {
                records.extend(std::iter::from_fn(|| follower.poll().unwrap()));
            }
            note(records);
        },
    ]);
    let last = reader.read_all(..).unwrap();
    let lines = |records: &[Record]| Vec::from_iter(records.iter().map(|it| it.line().to_owned()));
    for records in seen.into_inner().unwrap() {
        assert!(lines(&last).starts_with(&lines(&records)), "{records:?} was taken back");
        assert!(records.last().is_none_or(|record| label(record) != "first"), "half a batch");
    }
}

fn batch(stage: &Stage, journal: &Journal, text: &str) -> Result<(), Error> {
    stage.hear(text, journal.append_many([event("first"), event(text)]))
}

#[test]
fn a_reader_keeps_up_with_rotation() {
    explore(|stage| {
        stage.direct(Script { ticks: true, ..Script::default() });
        let journal = stage.open_rotating(Synced);
        read_beside(stage, || {
            ["a", "b", "c"].into_iter().for_each(|text| batch(stage, &journal, text).unwrap());
        });
    });
}

#[test]
fn a_reader_sees_nothing_of_a_write_that_is_rolled_back() {
    explore(|stage| {
        let journal = stage.open(Synced);
        stage.append(&journal, "a").unwrap();
        stage.direct(Script { room: Some(1 + choose(500)), ..Script::default() });
        read_beside(stage, || {
            batch(stage, &journal, &"lost".repeat(120)).unwrap_err();
            stage.append(&journal, "kept").unwrap();
        });
    });
}

#[test]
fn a_reader_sees_nothing_of_a_tail_that_recovery_cuts() {
    explore(|stage| {
        stage.append(&stage.open(Synced), "a").unwrap();
        let segment = stage.calm().open(Path::new(SEGMENT), Open::Write).unwrap();
        let torn = format!(r#"{{"family":"loop","id":2,"text":"{}"#, "torn".repeat(80));
        segment.write_at(torn.as_bytes(), segment.stat().unwrap().len).unwrap();
        read_beside(stage, || stage.append(&stage.open(Synced), "b").unwrap());
    });
}

#[test]
fn a_copy_that_ends_inside_a_batch_is_not_taken_for_a_shortened_journal() {
    explore(|stage| {
        let source = stage.store.open("source", stage.options.clone()).unwrap();
        source.append_many([event("a"), event("b"), event("c")]).unwrap();
        let lines = source.read_all(..).unwrap().into_iter().take(2).map(Record::into_line);
        let (lines, journal) = (lines.collect::<Vec<_>>(), stage.open(Synced));
        together(&[
            &|| stage.hear("b", journal.copy_lines(lines.iter().map(Ok))).unwrap(),
            &|| assert_ne!(journal.view().unwrap().last_offset(), 1),
        ]);
    });
}
