//! Removing a session from a remote.

use std::fs;

use journal_fs::{Chain, Relation};
use journal_remote::{PushOptions, Remote, Settings, Warning};

use crate::fixture::{
    Folder, Machine, NOT_FOUND, Shorthand, Warnings, fails, files, has_secret, said, with_each_kind,
};
use crate::subagents::work;

#[test]
fn a_removed_session_stays_away_until_it_is_pushed_by_its_id() {
    with_each_kind(|remote, dir| {
        let here = Machine::with(Chain::Required, &said(1, "SECRET"));
        fails(remote.remove("s", &()), NOT_FOUND);
        remote.push_from(&here).unwrap();
        for _ in 0..2 {
            remote.remove("s", &()).unwrap();
            let tally = remote.push_all(
                &here.store,
                PushOptions::default().replace(true),
                |_, _| panic!(),
                &(),
            );
            assert_eq!(tally.unwrap().left_out, 1);
        }
        assert!(!has_secret(&files(dir)) && remote.sessions().is_empty());
        fails(remote.pull_to(&Machine::new()), NOT_FOUND);
        assert!(remote.push_from(&here).unwrap().created);
        assert_eq!(remote.copy().records(), here.records());
    });
}

#[test]
fn a_removed_subagent_comes_back_only_with_its_parent() {
    with_each_kind(|remote, _| {
        let (here, warnings) = (Machine::with(Chain::Required, &said(1, "a")), Warnings::default());
        work(&here, "helper", "s", Relation::Spawn, "a");
        remote.push_from(&here).unwrap();
        assert_eq!(remote.subagents("s", &()).unwrap().len(), 1);
        remote.remove("helper", &()).unwrap();
        assert_eq!(remote.push(&here.store, "s", &warnings).unwrap().subagents, []);
        assert!(matches!(warnings.0.borrow()[..], [Warning::SubagentRemoved(_)]));
        assert_eq!(remote.subagents("s", &()).unwrap(), []);
        remote.remove("s", &()).unwrap();
        assert_eq!(remote.push_from(&here).unwrap().subagents.len(), 1);
    });
}

#[test]
fn a_damaged_session_and_a_push_that_never_committed_can_be_removed() {
    for is_committed in [true, false] {
        let remote = Folder::of(&Machine::with(Chain::Required, &said(1, "SECRET")));
        match is_committed {
            true => fs::write(remote.newest_manifest(), "SECRET").unwrap(),
            false => fs::remove_file(remote.newest_manifest()).unwrap(),
        }
        fs::write(remote.path("records/.tmpAb12Cd"), "SECRET").unwrap();
        fs::write(remote.path("README"), "someone else's").unwrap();
        remote.remote.remove("s", &()).unwrap();
        assert!(!has_secret(&remote.files()) && remote.path("README").exists());
    }
}

#[test]
fn a_store_s_own_directory_is_not_taken_for_a_remote() {
    let here = Machine::with(Chain::Required, "");
    here.work("first");
    here.open().put_blob(&b"picture"[..], None).unwrap();
    let (before, base) = (here.files(), here.store.base().to_str().unwrap());
    let remote = Remote::connect(base, &Settings::default()).unwrap();
    assert_eq!(remote.push_from(&here).unwrap_err().code(), "usage");
    fails(remote.remove("s", &()), NOT_FOUND);
    assert!(before == here.files());
}
