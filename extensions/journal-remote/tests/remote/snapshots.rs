//! Each side gets the newest snapshot of each fold and branch, if it lacks it.

use std::fs;
use std::path::PathBuf;

use journal_checkpoint::OnBranch;
use journal_checkpoint::folds::{Summary, Transcript};
use journal_remote::{Options, PullOptions, Warning};
use serde_json::json;

use crate::fixture::{
    DAMAGED, Folder, LOCKED, MODES, Machine, Shorthand, Warnings, assert_identical, drop_table,
    fails, notes, sha, turn, turn_on, without,
};

/// Runs `test` in each chain mode, on remotes with a table and without. It is given a function
/// that takes the table away, or does nothing.
fn in_every_way(test: impl Fn(Machine, fn(&Folder))) {
    for mode in MODES {
        for age in [|_: &Folder| (), drop_table] {
            test(Machine::with(mode, ""), age);
        }
    }
}

/// Writes two rounds of checkpoints, of two folds and two branches. Returns the second round's files.
fn three_series(here: &Machine) -> [PathBuf; 3] {
    let round = |prompt| {
        here.append(&(turn(prompt) + &turn_on("side", &format!("{prompt} aside"))));
        let side = OnBranch(Transcript, "side".into());
        [here.checkpoint(Summary), here.checkpoint(side), here.checkpoint(Transcript)]
    };
    round("first");
    round("second")
}

fn push(remote: &Folder, from: &Machine) -> (u64, u64) {
    let pushed = remote.push_from(from).unwrap();
    (pushed.pushed, pushed.snapshots)
}

fn pull(remote: &Folder, to: &Machine) -> (u64, u64) {
    let pulled = remote.pull_to(to).unwrap();
    (pulled.pulled, pulled.snapshots)
}

#[test]
fn a_snapshot_that_was_missing_at_one_push_goes_with_a_later_one() {
    in_every_way(|here, age| {
        let newest = three_series(&here);
        let remote = without(&newest, || Folder::of(&here));
        let early = remote.copy();
        age(&remote);
        assert_eq!(without(&newest[..1], || push(&remote, &here)), (0, 2));
        age(&remote);
        here.append(&notes(1));
        assert_eq!(push(&remote, &here), (1, 1));
        assert_eq!(push(&remote, &here), (0, 0));
        assert_identical(&here, &remote.copy());
        age(&remote);
        assert_eq!(pull(&remote, &early), (1, 3));
        assert_identical(&here, &early);
    });
}

#[test]
fn a_pull_brings_back_a_snapshot_that_is_lost_or_corrupt() {
    in_every_way(|here, age| {
        let [lost, changed, cut] = three_series(&here);
        let (remote, before) = (Folder::of(&here), here.files());
        age(&remote);
        fs::remove_file(lost).unwrap();
        fs::write(&changed, fs::read_to_string(&changed).unwrap().replace("first", "FIRST"))
            .unwrap();
        fs::write(cut, "").unwrap();
        assert_eq!(pull(&remote, &here), (0, 3));
        assert!(here.files() == before);
        assert_eq!(pull(&remote, &here), (0, 0));

        fs::remove_dir_all(here.path("snapshots")).unwrap();
        assert_eq!(pull(&remote, &here), (0, 3));
    });
}

#[test]
fn if_the_newest_is_lost_for_good_the_one_before_it_travels() {
    in_every_way(|here, age| {
        let [_, older, newest] = ["first", "second", "third"].map(|prompt| here.work(prompt));
        fs::remove_file(newest).unwrap();
        let remote = without(&[&older], || Folder::of(&here));
        age(&remote);
        assert_eq!(push(&remote, &here), (0, 1));
        age(&remote);
        fs::remove_dir_all(here.path("snapshots")).unwrap();
        assert_eq!(pull(&remote, &here), (0, 1));
        assert!(older.exists());
    });
}

#[test]
fn what_gc_removed_stays_away() {
    in_every_way(|here, age| {
        three_series(&here);
        let remote = Folder::of(&here);
        age(&remote);
        here.gc();
        assert_eq!(pull(&remote, &here), (0, 0));

        // Ahead of the remote, whose newest snapshot is then an old one here.
        let unpushed = here.work("third");
        here.gc();
        assert_eq!(pull(&remote, &here), (0, 0));
        // The same if the remote has the record of the newer one, but not its file.
        assert_eq!(without(&[&unpushed], || push(&remote, &here)), (3, 0));
        age(&remote);
        assert_eq!(pull(&remote, &here), (0, 0));
    });
}

#[test]
fn a_copy_that_is_ahead_gets_the_remote_s_snapshot_if_it_has_no_newer_one() {
    in_every_way(|here, age| {
        let pushed = here.work("first");
        let remote = Folder::of(&here);
        age(&remote);
        let unpushed = here.work("second");
        here.checkpoint(Summary);
        [&pushed, &unpushed].into_iter().for_each(|file| fs::remove_file(file).unwrap());
        assert_eq!(pull(&remote, &here), (0, 1));
        assert!(pushed.exists());
    });
}

#[test]
fn a_corrupt_snapshot_of_a_pushed_record_is_not_sent_and_holds_nothing_up() {
    let here = Machine::with(MODES[0], "");
    let file = here.work("first");
    let remote = without(&[&file], || Folder::of(&here));
    fs::write(&file, "{}").unwrap();
    here.append(&notes(1));
    let warnings = Warnings::default();
    let pushed = remote.remote.push(&here.store, "s", &warnings).unwrap();
    assert_eq!((pushed.pushed, pushed.snapshots), (1, 0));
    let warnings = warnings.0.take();
    assert!(matches!(&warnings[..], [Warning::SnapshotCorrupt { path, .. }] if *path == file));
    assert!(!remote.path("snapshots").exists());
}

#[test]
fn bringing_a_snapshot_back_needs_the_lock_unless_this_process_has_it() {
    let here = Machine::with(MODES[0], "");
    let file = here.work("first");
    let (remote, writer) = (Folder::of(&here), here.writer());
    fs::remove_file(&file).unwrap();
    fails(remote.pull_to(&here), LOCKED);
    drop(writer);

    let own_writer = here.open();
    assert_eq!(pull(&remote, &here), (0, 1));
    assert_eq!(own_writer.append("{}").unwrap(), 4);
}

#[test]
fn the_cost_does_not_grow_with_the_history() {
    // Both sessions are longer than the tail that every push and pull checks.
    let filler = format!("{}\n", json!({"filler": "x".repeat(200_000)}));
    let [short, long] = [45, 180].map(|length| {
        let here = Machine::with_options(Options::default().segment_cap(1 << 20), &turn("first"));
        let oldest = here.checkpoint(Transcript);
        let journal = here.open();
        let mut summary = journal_checkpoint::Projection::resume(&journal, Summary).unwrap();
        for _ in 0..length {
            journal.append_many((filler.clone() + &turn("again")).lines()).unwrap();
            summary.checkpoint(journal_checkpoint::Reason::Manual).unwrap();
        }
        drop((summary, journal));
        let remote = without(&[&oldest], || Folder::of(&here));
        let before = here.store.bytes_read();
        let pushed = remote.push_from(&here).unwrap();
        fs::remove_file(&oldest).unwrap();
        let pulled = remote.pull_to(&here).unwrap();
        assert_eq!([pushed.snapshots, pulled.snapshots], [1, 1]);
        assert_eq!([pushed.traffic.requests, pulled.traffic.requests], [4, 4]);
        here.store.bytes_read() - before
    });
    assert!(long < short * 3 / 2, "{short} {long}");
}

#[test]
fn a_table_that_had_to_be_worked_out_is_stored_once() {
    let here = Machine::with(MODES[0], "");
    three_series(&here);
    let remote = Folder::of(&here);
    drop_table(&remote);
    for _ in 0..2 {
        assert_eq!(push(&remote, &here), (0, 0));
        assert_eq!(remote.sessions()[0].pushes, 2);
    }
    assert_eq!(remote.push_from(&here).unwrap().traffic.requests, 2);
}

#[test]
fn damage_in_old_records_does_not_keep_new_ones_from_a_remote_with_no_table() {
    let filler = format!("{}\n", json!({"filler": "x".repeat(1 << 20)}));
    let options = Options::default().segment_cap(1 << 20);
    let here = Machine::with_options(options, &(notes(2) + &filler.repeat(10)));
    let remote = Folder::of(&here);
    drop_table(&remote);
    let stored = fs::read_to_string(here.segment()).unwrap();
    fs::write(here.segment(), stored.replace("\"note\":2", "\"note\":3")).unwrap();
    here.append(&notes(1));
    let warnings = Warnings::default();
    assert_eq!(remote.remote.push(&here.store, "s", &warnings).unwrap().pushed, 1);
    remote.remote.pull(&here.store, "s", PullOptions::default(), &warnings).unwrap();
    let unchecked = |warning: &Warning| matches!(warning, Warning::SnapshotsUnchecked(_));
    assert_eq!(warnings.0.borrow().iter().map(unchecked).collect::<Vec<_>>(), [true; 2]);
}

#[test]
fn many_branches_leave_the_manifest_small() {
    let here = Machine::with(MODES[0], "");
    let checkpoint = |branch: String| {
        here.append(&turn_on(&branch, &branch[..3]));
        here.checkpoint(OnBranch(Transcript, branch))
    };
    let files: Vec<_> = (100..130).map(|it| checkpoint(it.to_string().repeat(50))).collect();
    let remote = without(&files, || Folder::of(&here));
    assert_eq!(push(&remote, &here), (0, 30));
    assert!(remote.newest_manifest().metadata().unwrap().len() < 2_000);

    here.append(&notes(1));
    assert_eq!(remote.push_from(&here).unwrap().traffic.requests, 5);
    fs::remove_dir_all(here.path("snapshots")).unwrap();
    assert_eq!(pull(&remote, &here), (0, 30));
    assert_identical(&here, &remote.copy());
}

#[test]
fn the_table_is_checked_against_the_local_records() {
    let here = Machine::with(MODES[0], "");
    let (older, newest) = (here.work("first"), here.work("second"));
    let stray = json!({"offset": 6, "bytes": 2, "sha256": sha(b"{}")});
    let claims = [
        ("/newest/0/stored", stray),
        ("/newest/0/stored/offset", json!(3)),
        ("/newest/0/stored/offset", json!(7)),
        ("/newest/0/stored/bytes", json!(1_u64 << 40)),
        ("/newest/0/series", json!(sha(b""))),
        ("/newest", json!({"bytes": 1_u64 << 40, "sha256": sha(b"")})),
        ("/newest", json!({"bytes": 2, "sha256": sha(b"{}")})),
    ];
    for (pointer, value) in claims {
        let remote = Folder::of(&here);
        for dir in ["snapshots", "index"] {
            fs::create_dir_all(remote.path(dir)).unwrap();
            fs::write(remote.path(&format!("{dir}/{}.json", sha(b"{}"))), "{}").unwrap();
        }
        remote.forge(1, |manifest| *manifest.pointer_mut(pointer).unwrap() = value);
        without(&[&newest], || {
            let before = here.files();
            fails(remote.pull_to(&here), DAMAGED);
            assert!(here.files() == before, "{pointer}");
        });
    }

    // A push must not list a file under a record that does not name it.
    let remote = without(&[&newest], || Folder::of(&here));
    let wrong = sha(&fs::read(older).unwrap());
    remote.forge(1, |manifest| manifest["newest"][0]["missing"][0]["sha256"] = wrong.into());
    fails(remote.push_from(&here), DAMAGED);
}
