//! Savepoints' snapshots travel, and so do the older ones that a rewind makes a resume need.

use std::fs;
use std::path::PathBuf;

use journal_checkpoint::folds::Transcript;
use journal_checkpoint::{Projection, rewind, undo_turn};
use journal_remote::Offset;
use serde_json::Value;

use crate::fixture::{
    Folder, MODES, Machine, Shorthand, assert_identical, drop_table, turn, turn_on, without,
};

/// Appends a turn and a savepoint: three records. Returns the path of the snapshot.
fn save(here: &Machine, prompt: &str) -> PathBuf {
    here.append(&turn(prompt));
    here.savepoint(Transcript)
}

/// The pointer that a resume starts from.
fn start(machine: &Machine) -> Option<u64> {
    let resumed = Projection::resume(&machine.open(), Transcript).unwrap();
    resumed.started_from().map(|pointer| pointer.offset.get())
}

#[test]
fn they_travel_as_those_of_checkpoints_do_but_are_listed_apart() {
    for mode in MODES {
        let here = Machine::with(mode, "");
        here.work("checkpoint");
        let remote = Folder::of(&here);
        let (early, mut newest) = (remote.copy(), PathBuf::new());
        for number in 0..12 {
            newest = save(&here, &number.to_string());
            assert_eq!(remote.push_from(&here).unwrap().snapshots, 1);
        }
        assert_identical(&here, &remote.copy());
        assert_eq!(remote.pull_to(&early).unwrap().snapshots, 12);
        fs::remove_file(newest).unwrap();
        assert_eq!(remote.pull_to(&here).unwrap().snapshots, 1);
        assert_identical(&here, &early);

        // The first release refuses a remote that lists a snapshot under any other record.
        let file = fs::read(remote.newest_manifest()).unwrap();
        let manifest = &serde_json::from_slice::<Value>(&file).unwrap()["manifest"];
        assert_eq!(manifest["snapshots"].as_array().unwrap().len(), 1);
        assert!(manifest["earlier"].is_null());
    }
}

#[test]
fn a_pull_brings_the_snapshot_that_a_rewind_makes_a_resume_start_from() {
    for pointer in [save, Machine::work] {
        let here = Machine::with(MODES[0], "");
        for prompt in ["first", "second", "third"] {
            pointer(&here, prompt);
        }
        here.append(&turn_on("side", "aside"));
        let remote = Folder::of(&here);
        let there = remote.copy();
        // An undo, another, a redo of the second, and a redo of the first.
        for (to, expected) in [(5, 6), (2, 3), (12, 6), (8, 9)] {
            fs::remove_dir_all(there.path("snapshots")).unwrap();
            rewind(&here.open(), "main", Offset::new(to)).unwrap();
            remote.push_from(&here).unwrap();
            // The newest comes too, for the folds that see undone records.
            let snapshots = remote.pull_to(&there).unwrap().snapshots;
            assert_eq!(snapshots, if expected == 9 { 1 } else { 2 });
            assert_eq!([start(&here), start(&there)], [Some(expected); 2]);
            assert_eq!(remote.pull_to(&there).unwrap().snapshots, 0);
        }
    }
}

#[test]
fn a_push_sends_the_snapshot_that_a_rewind_makes_a_resume_start_from() {
    let here = Machine::with(MODES[0], "");
    let files = ["first", "second", "third"].map(|prompt| save(&here, prompt));
    let remote = without(&files[..2], || Folder::of(&here));
    undo_turn(&here.open(), "main").unwrap();
    assert_eq!(remote.push_from(&here).unwrap().snapshots, 1);
    assert_eq!(start(&remote.copy()), Some(6));

    // A push by the first release forgets all savepoints, and the next one makes up for it.
    drop_table(&remote);
    assert_eq!(remote.push_from(&here).unwrap().snapshots, 2);
    assert_eq!(start(&remote.copy()), Some(6));
}
