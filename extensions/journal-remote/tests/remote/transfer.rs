//! What arrives, and how it is listed.

use std::fs;

use journal_checkpoint::folds::Transcript;
use journal_remote::{Error, ErrorKind, Options, PullOptions, Remote, Settings, Warning};

use crate::fixture::{
    DAMAGED, Folder, MODES, Machine, Shorthand, Warnings, assert_identical, at, fails, notes, turn,
};

#[test]
fn a_session_goes_on_elsewhere_and_comes_back_identical() {
    for mode in MODES {
        let options = Options::default().chain(mode).segment_cap(2 << 10).title("trip");
        let here = Machine::with_options(options, &turn(&"x".repeat(500)).repeat(6));
        here.checkpoint(Transcript);
        here.open().append_many(notes(3).lines()).unwrap();
        let (remote, there) = (Folder::new(), Machine::new());
        let (pushed, pulled) = (remote.push_from(&here).unwrap(), remote.pull_to(&there).unwrap());
        assert_eq!([pushed.pushed, pulled.pulled], [16, 16]);
        assert_eq!([pushed.snapshots, pulled.snapshots], [1, 1]);
        assert!(pulled.created && there.path("journal/000002.jsonl").exists());
        assert_identical(&here, &there);

        there.work("go on");
        remote.push_from(&there).unwrap();
        assert!(!remote.pull_to(&here).unwrap().created);
        assert_identical(&here, &there);
    }
}

#[test]
fn with_nothing_new_neither_side_is_written() {
    for (mode, turns) in MODES.into_iter().flat_map(|mode| [(mode, 2), (mode, 0)]) {
        let here = Machine::with(mode, "");
        (0..turns).for_each(|_| drop(here.work("again")));
        let remote = Folder::of(&here);
        assert_identical(&here, &remote.copy());
        let before = (here.files(), remote.files());
        assert_eq!(remote.push_from(&here).unwrap().pushed, 0);
        assert_eq!(remote.pull_to(&here).unwrap().pulled, 0);
        assert!(before == (here.files(), remote.files()));
    }
}

#[test]
fn a_remote_that_is_behind_never_shortens_the_local_copy() {
    for mode in MODES {
        let here = Machine::with(mode, &notes(2));
        let remote = Folder::of(&here);
        here.append(&notes(3));
        let before = here.files();
        let pulled = remote.pull_to(&here).unwrap();
        assert_eq!([pulled.last_offset, pulled.remote_offset], [5, 2]);
        assert!(here.files() == before);
    }
}

#[test]
fn a_snapshot_that_gc_removed_is_no_error() {
    for mode in MODES {
        let here = Machine::with(mode, "");
        here.work("first");
        here.work("second");
        here.gc();
        let remote = Folder::new();
        assert_eq!(remote.push_from(&here).unwrap().snapshots, 1);
        assert_identical(&here, &remote.copy());
    }
}

#[test]
fn only_what_verifies_is_pushed() {
    for mode in MODES {
        let (here, remote) = (Machine::with(mode, &notes(4)), Folder::new());
        let file = here.work("first");
        fs::write(&file, "{}").unwrap();
        let error = fails(remote.push_from(&here), (ErrorKind::Corrupt, "snapshot_corrupt"));
        assert_eq!(error.offset(), at(7));

        fs::remove_file(file).unwrap();
        let stored = fs::read_to_string(here.segment()).unwrap();
        fs::write(here.segment(), stored.replace("\"id\":3,", "\"id\":4,")).unwrap();
        assert_eq!(fails(remote.push_from(&here), DAMAGED).offset(), at(3));
        assert_eq!(remote.sessions(), []);
    }
}

#[test]
fn a_pull_finishes_what_a_killed_one_left() {
    for mode in MODES {
        let remote = Folder::of(&Machine::with(mode, &notes(4)));
        let there = Machine::new();
        let draft = there.store.base().join(".aside~0");
        fs::create_dir_all(draft.join("session/journal")).unwrap();
        remote.pull_to(&there).unwrap();
        assert!(!draft.exists());

        there.rewind_head(1);
        remote.pull_to(&there).unwrap();
        assert_eq!(there.store.reader("s").unwrap().durable_offset().unwrap(), 4);
    }
}

#[test]
fn a_plain_journal_that_was_pruned_still_travels() {
    let here = Machine::with_options(Options::default().chain(MODES[1]).segment_cap(1), &notes(4));
    let whole = Folder::of(&here);
    let unpruned = whole.copy();
    for number in 1..=2 {
        fs::remove_file(here.path(&format!("journal/00000{number}.jsonl"))).unwrap();
    }
    // Enough pushes to merge the part whose first records are gone from here.
    for _ in 0..17 {
        here.append(&notes(1));
        whole.push_from(&here).unwrap();
    }
    let pruned = Folder::of(&here);
    assert_eq!(pruned.sessions()[0].records, 19);
    assert_eq!(pruned.copy().records(), here.records());
    assert_eq!(pruned.pull_to(&unpruned).unwrap().pulled, 17);
    assert_eq!(unpruned.records(), whole.copy().records());

    let short = Machine::with(MODES[1], &notes(1));
    fails(pruned.pull_to(&short), (ErrorKind::Corrupt, "history_missing"));
}

#[test]
fn a_kept_head_shows_a_remote_that_was_rolled_back_or_rewritten() {
    let here = Machine::with(MODES[0], &notes(2));
    let remote = Folder::of(&here);
    let behind = remote.copy();
    here.append(&notes(2));
    let (pushed, head) = (remote.push_from(&here).unwrap(), here.head().unwrap());
    assert_eq!((pushed.last_offset, pushed.hash), (head.offset, Some(head.hash)));
    let pull = |to: &Machine, from: &Folder| {
        from.remote.pull(&to.store, "s", PullOptions::default().head(head), &())
    };
    assert_eq!(pull(&Machine::new(), &remote).unwrap().last_offset, 4);

    let other = Machine::with(MODES[0], &turn("other").repeat(3));
    let rewritten = Folder::of(&other);
    fs::remove_file(remote.newest_manifest()).unwrap();
    for (to, from) in [(&behind, &remote), (&Machine::new(), &rewritten), (&other, &rewritten)] {
        let before = to.files();
        assert_eq!(fails(pull(to, from), (ErrorKind::Corrupt, "head_mismatch")).offset(), at(4));
        assert!(to.files() == before);
    }
    let plain = Folder::of(&Machine::with(MODES[1], &notes(5)));
    fails(pull(&Machine::new(), &plain), (ErrorKind::Refused, "unchained_journal"));
}

#[test]
fn a_mistyped_session_is_not_found_and_nothing_is_created() {
    let (empty, remote) = (Machine::new(), Folder::new());
    fails(remote.push_from(&empty), (ErrorKind::NotFound, "session_not_found"));
    fails(remote.pull_to(&empty), (ErrorKind::NotFound, "session_not_found"));
    let escape = remote.remote.pull(&empty.store, "../s", PullOptions::default(), &());
    fails(escape, (ErrorKind::Invalid, "invalid_session_id"));
    assert!(!empty.store.base().exists() && !remote.root.exists());
}

#[test]
fn a_folder_may_have_any_name() {
    let (here, dir) = (Machine::with(MODES[0], &notes(3)), tempfile::tempdir().unwrap());
    let url = format!("file://{}/a b/é%231/", dir.path().display());
    let remote = Remote::connect(&url, &Settings::default()).unwrap();
    remote.push_from(&here).unwrap();
    assert!(dir.path().join("a b/é#1/s/manifests").is_dir());
    assert_identical(&here, &remote.copy());
}

#[test]
fn a_listing_gives_each_head_and_goes_on_past_a_damaged_session() {
    let here = Machine::with(MODES[0], &notes(3));
    let remote = Folder::of(&here);
    let plain = here.store.open("t", Options::default().chain(MODES[1])).unwrap();
    plain.append_many(notes(2).lines()).unwrap();
    plain.close().unwrap();
    remote.remote.push(&here.store, "t", &()).unwrap();
    fs::create_dir_all(remote.root.join("uncommitted/records")).unwrap();
    fs::write(remote.root.join("README"), "").unwrap();

    let sessions = remote.sessions();
    let heads: Vec<_> =
        sessions.iter().map(|it| (it.session.as_str(), it.last_offset.get(), it.hash)).collect();
    assert_eq!(heads, [("s", 3, Some(here.head().unwrap().hash)), ("t", 2, None)]);
    assert_eq!(sessions[0].bytes, here.records().len() as u64);

    fs::write(remote.newest_manifest(), "").unwrap();
    let warnings = Warnings::default();
    let listed: Vec<_> = remote.remote.list(&warnings).collect();
    assert!(matches!(&listed[..], [Ok(only), Err(Error::Unreadable(1))] if *only == sessions[1]));
    assert!(matches!(warnings.0.borrow()[..], [Warning::Unreadable(Error::Damaged { .. })]));
}
