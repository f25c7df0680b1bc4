//! A session's subagents travel with it.

use std::fs;

use journal_core::{Offset, SessionId};
use journal_fs::{Options, Parent, Relation};
use journal_remote::PullOptions;

use crate::fixture::{CONFLICT, Folder, MODES, Machine, Shorthand, fails, notes};

/// Appends a record to the session `name`, which comes from `parent` if it is new.
pub fn work(machine: &Machine, name: &str, parent: &str, relation: Relation, note: &str) {
    let parent = Parent::new(&parent.parse().unwrap(), Offset::ZERO, relation);
    let journal = machine.store.open(name, Options::default().parent(parent)).unwrap();
    journal.append(serde_json::json!({ "note": note })).unwrap();
    journal.close().unwrap();
}

fn names(ids: &[SessionId]) -> Vec<&str> {
    ids.iter().map(SessionId::as_str).collect()
}

fn records(machine: &Machine, name: &str) -> Vec<journal_core::Record> {
    machine.store.reader(name).unwrap().read_all(..).unwrap()
}

#[test]
fn they_travel_at_any_depth_and_a_fork_does_not() {
    for mode in MODES {
        let (here, there, remote) = (Machine::with(mode, &notes(1)), Machine::new(), Folder::new());
        work(&here, "helper", "s", Relation::Spawn, "a");
        work(&here, "its-helper", "helper", Relation::Spawn, "b");
        work(&here, "fork", "s", Relation::Fork, "c");
        for new_records in [2, 1] {
            let pushed = remote.push_from(&here).unwrap();
            let mut options = PullOptions::default();
            if let Some(head) = here.head() {
                options = options.head(head);
            }
            let pulled = remote.remote.pull(&there.store, "s", options, &()).unwrap();
            assert_eq!(names(&pushed.subagents), ["helper", "its-helper"]);
            assert_eq!(pulled.subagents, pushed.subagents);
            assert_eq!([pushed.subagent_records, pulled.subagent_records], [new_records; 2]);
            assert_eq!(records(&there, "its-helper"), records(&here, "its-helper"));
            work(&here, "its-helper", "helper", Relation::Spawn, "more");
        }
        assert_eq!(names(&there.store.sessions().unwrap()), ["helper", "its-helper", "s"]);
    }
}

#[test]
fn one_that_was_pushed_by_itself_is_found_before_or_after_its_parent() {
    let (here, remote) = (Machine::with(MODES[0], &notes(1)), Folder::new());
    let worker = Machine::new();
    work(&worker, "early", "s", Relation::Spawn, "a");
    remote.remote.push(&worker.store, "early", &()).unwrap();
    assert_eq!(remote.sessions().len(), 1);
    remote.push_from(&here).unwrap();
    work(&worker, "late", "s", Relation::Spawn, "b");
    remote.remote.push(&worker.store, "late", &()).unwrap();
    assert_eq!(names(&remote.pull_to(&here).unwrap().subagents), ["early", "late"]);
}

#[test]
fn one_that_conflicts_is_an_error_and_stops_no_other() {
    let (here, remote) = (Machine::with(MODES[0], &notes(1)), Folder::new());
    let there = Machine::new();
    work(&here, "a", "s", Relation::Spawn, "here");
    work(&there, "a", "s", Relation::Spawn, "there");
    remote.remote.push(&there.store, "a", &()).unwrap();
    work(&here, "b", "s", Relation::Spawn, "sound");
    assert!(fails(remote.push_from(&here), CONFLICT).to_string().starts_with("session a "));

    let third = Machine::new();
    work(&third, "a", "s", Relation::Spawn, "third");
    fails(remote.pull_to(&third), CONFLICT);
    assert_eq!(records(&third, "b"), records(&here, "b"));
}

#[test]
fn a_note_brings_only_a_session_that_names_the_parent() {
    let (here, remote) = (Machine::with(MODES[0], &notes(1)), Folder::new());
    work(&here, "stranger", "s", Relation::Fork, "a");
    work(&here, "deleted", "s", Relation::Spawn, "b");
    remote.push_from(&here).unwrap();
    remote.remote.push(&here.store, "stranger", &()).unwrap();
    fs::remove_dir_all(remote.path("../deleted")).unwrap();
    for name in ["stranger", "s", "not a name"] {
        fs::write(remote.path("subagents").join(name), "").unwrap();
    }
    let there = Machine::new();
    assert_eq!(remote.pull_to(&there).unwrap().subagents, []);
    assert_eq!(names(&there.store.sessions().unwrap()), ["s"]);
}
