//! Finding sessions by prefix, descent, directory and date.

use std::fs;

use journal_fs::{
    AgentEvent, Error, Offset, Options, Parent, Period, Relation, Selection, SessionId, Store,
};
use tempfile::TempDir;

fn id(id: &str) -> SessionId {
    SessionId::new(id).unwrap()
}

fn names<T: AsRef<str>>(ids: impl IntoIterator<Item = T>) -> String {
    Vec::from_iter(ids.into_iter().map(|id| id.as_ref().to_owned())).join(" ")
}

/// A store with a session for each `ID` or `ID<PARENT<PARENT`. Each works in `/work/ID`, and the
/// first was active at the time 1, the next at 2, and so on.
fn store(sessions: &str) -> (Store, TempDir) {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::new(&dir);
    for (time, session) in (1..).zip(sessions.split(' ')) {
        let mut ids = session.split('<');
        let name = ids.next().unwrap();
        let mut options = Options::default().cwd(&format!("/work/{name}"));
        for parent in ids {
            options = options.parent(Parent::new(&id(parent), Offset::ZERO, Relation::Spawn));
        }
        let journal = store.open(name, options).unwrap();
        journal.append(AgentEvent::turn_started("t", "Hi").at(time)).unwrap();
    }
    (store, dir)
}

#[test]
fn a_prefix_means_one_session_or_is_refused() {
    let (store, dir) = store(
        "run run-2 ab1 ab1.agent-1<ab1 mid<ab1 ab9<mid cd1 cd2 cd2.agent-1<cd2 o1<o2 o2<o1 notes-1 \
         n12 n12.agent-1<n12 n13 x12f",
    );
    fs::create_dir(dir.path().join("notes")).unwrap();
    fs::create_dir(dir.path().join("mine")).unwrap();
    let find = |name| match store.find(name) {
        Ok(reader) => reader.id().to_string(),
        Err(Error::AmbiguousPrefix { candidates, .. }) => names(candidates),
        Err(error) => error.code().to_owned(),
    };
    for (name, found) in [
        ("run", "run"),
        ("run-", "run-2"),
        ("ru", "run run-2"),
        ("a", "ab1"),
        ("ab1.", "ab1.agent-1"),
        ("c", "cd1 cd2"),
        ("o", "o1 o2"),
        ("mi", "mid"),
        ("n1", "session_not_found"),
        ("x1", "x12f"),
        ("run/", "run"),
        ("run-/", "session_not_found"),
        ("notes", "session_not_found"),
        ("z", "session_not_found"),
        ("", "invalid_session_id"),
    ] {
        assert_eq!(find(name), found, "{name}");
    }
}

#[test]
fn subagents_are_found_at_any_depth_and_once() {
    let (store, _dir) = store("a b a1<a a2<a<gone a11<a1<a2 both<a<b below<both o1<o2 o2<o1");
    let fork = Parent::new(&id("a"), Offset::ZERO, Relation::Fork);
    store.open("fork", Options::default().parent(fork)).unwrap();
    let subagents = store.subagents().unwrap();
    assert_eq!(names(subagents.of(&id("a"))), "a1 a2 both a11 below");
    assert_eq!(names(subagents.of(&id("o1"))), "o2");
    assert_eq!(names(subagents.only_of(&[id("a")])), "a1 a2 a11");
    assert_eq!(names(subagents.only_of(&[id("a"), id("b")])), "a1 a2 both a11 below");
}

#[test]
fn a_selection_takes_in_subagents_and_whole_directory_names() {
    let (store, _dir) = store("app apple x<apple");
    let select = |selection| names(store.select(&selection).unwrap().iter().map(|it| it.id()));
    let all = Selection::default;
    assert_eq!(select(all()), "app apple x");
    assert_eq!(select(all().session("appl").session("app").session("x")), "apple x app");
    assert_eq!(select(all().directory("/work/app/").directory("/work/x")), "app x");
    assert_eq!(select(all().session("apple").directory("/work")), "apple x");
}

#[test]
fn a_tree_has_subagents_under_their_parent_and_loses_no_session() {
    let (store, _dir) = store("a a1<a b a2<a a11<a1 lost<gone o1<o2 o2<o1");
    let list = |period, limit| {
        let list = store.list_tree(&Selection::default(), period, limit).unwrap();
        names(list.iter().map(|it| format!("{}{}", ">".repeat(it.depth), it.overview.id)))
    };
    assert_eq!(list(Period::default(), None), "lost b a >a2 >a1 >>a11 o2 >o1");
    assert_eq!(list(Period::default(), Some(3)), "lost b a >a2 >a1 >>a11");
    assert_eq!(list(Period::default(), Some(0)), "");
    assert_eq!(list(Period { since: Some(2), until: Some(5) }, None), "a2 b a1 >a11");
}

#[test]
fn a_session_that_a_limit_leaves_out_costs_only_its_last_lines() {
    let (store, _dir) = store("old new");
    let padding = AgentEvent::message("t", "x".repeat(1000)).at(1);
    store.open("old", Options::default()).unwrap().append_many(vec![padding; 200]).unwrap();
    let before = store.bytes_read();
    let list = store.list_tree(&Selection::default(), Period::default(), Some(1)).unwrap();
    assert_eq!(names(list.iter().map(|it| &it.overview.id)), "new");
    assert!(store.bytes_read() - before < 16 << 10);
}

#[test]
fn what_an_import_adds_later_changes_neither_the_date_nor_the_first_prompt() {
    let (store, _dir) = store("other");
    let injected = AgentEvent::turn_started("t1", "Reminder").with("origin", "hook").at(7);
    let events = [injected, AgentEvent::turn_started("t2", "Typed").at(8)];
    let upkeep = vec![AgentEvent::meta("side_file"); 100];
    let journal = store.open("s", Options::default()).unwrap();
    journal.append_many(events.into_iter().chain(upkeep)).unwrap();
    let overview = &store.list().unwrap()[0];
    assert_eq!((overview.last_activity, journal.last_activity()), (Some(8), Some(8)));
    assert_eq!(overview.first_prompt.as_deref(), Some("Typed"));
}

#[test]
fn a_quarantined_session_frees_its_name_and_is_removed_with_its_parent() {
    let (store, _dir) = store("main main.sub<main");
    let journal = store.open("main", Options::default()).unwrap();
    assert_eq!(store.quarantine("main").unwrap_err().code(), "journal_locked");
    journal.close().unwrap();
    for expected in ["main.damaged", "main.damaged.2"] {
        assert_eq!(store.quarantine("main").unwrap(), id(expected));
        store.open("main", Options::default()).unwrap();
    }
    assert_eq!(store.find("mai").unwrap().id(), &id("main"));
    assert_eq!(store.reader("main.damaged").unwrap().high_watermark().unwrap(), Offset::FIRST);

    store.quarantine("main.sub").unwrap();
    let subagents = store.subagents().unwrap();
    assert_eq!(names(subagents.of(&id("main"))), "");
    assert_eq!(names(subagents.only_of(&[id("main")])), "main.sub.damaged");
}
