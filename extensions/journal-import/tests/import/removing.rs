//! What was removed from an archive stays out of it, until it is asked for again.

use std::fs;

use journal_checkpoint::{ForkOptions, fork};
use journal_import::{Archive, Archived, Importer, Input, Options, remove};
use serde_json::json;

use crate::home::{Home, chat};

const ONE: &str = "projects/-app/one.jsonl";
const AGENT: &str = "projects/-app/one/subagents/agent-a.jsonl";

fn run(home: &Home, again: &[&str]) -> Archived {
    let archive = Archive::new(&home.store, Options::default()).unwrap();
    let counts = archive.again(again).unwrap().run(&[home.path("tool")], &mut ()).unwrap();
    assert_eq!(counts.failed, 0);
    counts
}

fn archived() -> Home {
    let home = Home::new();
    home.put(ONE, chat("one", &["first"]));
    home.put(AGENT, chat("one", &["subtask"]));
    assert_eq!(run(&home, &[]).imported, 2);
    home
}

fn remove_noted(home: &Home, sessions: &[&str]) {
    for session in sessions {
        assert!(remove(&home.store, session).unwrap().1, "{session}");
    }
}

#[test]
fn a_removed_transcript_stays_out_whatever_becomes_of_its_files() {
    let home = archived();
    remove_noted(&home, &["one", "one.agent-a"]);
    assert_eq!(run(&home, &[]).removed, 2);

    home.put(ONE, chat("one", &["first", "second"]));
    home.put("projects/-app/one/subagents/agent-b.jsonl", chat("one", &["new subtask"]));
    home.put("projects/-app/one.jsonl.superseded-1", chat("one", &["first", "set aside"]));
    home.put("backup/projects/-app/one.jsonl", chat("one", &["first", "other"]));
    assert_eq!(run(&home, &[]).removed, 5);
    fs::remove_file(home.source(ONE)).unwrap();
    assert_eq!(run(&home, &[]).imported, 0);
    assert_eq!(home.sessions(), [""; 0]);
}

#[test]
fn a_session_that_is_asked_for_again_comes_back_with_its_subagents() {
    let home = archived();
    home.put("projects/-app/two.jsonl", chat("two", &["other"]));
    run(&home, &[]);
    remove_noted(&home, &["one", "one.agent-a", "two"]);

    let archive = Archive::new(&home.store, Options::default()).unwrap();
    let error = archive.again(&["two", "on"]).unwrap_err();
    assert_eq!(error.code(), "session_not_found");
    assert!(error.to_string().ends_with("are one, one.agent-a"), "{error}");

    let counts = run(&home, &["one"]);
    assert_eq!((counts.imported, counts.removed), (2, 1));
    assert_eq!(home.sessions(), ["one", "one.agent-a"]);
    run(&home, &["two"]);
    assert!(home.store.removed_names().unwrap().is_empty());
    home.assert_restores();
}

#[test]
fn subagents_that_have_ids_of_their_own_come_back_at_any_depth() {
    let home = Home::new();
    for (id, parent) in [("c", None), ("b", Some("c")), ("a", Some("b"))] {
        let source =
            parent.map(|it| json!({"subagent": {"thread_spawn": {"parent_thread_id": it}}}));
        let line = json!({"type": "session_meta", "timestamp": "2026-01-01T00:00:00Z", "payload": {"id": id, "source": source}});
        home.put(&format!("sessions/rollout-{id}.jsonl"), format!("{line}\n"));
    }
    assert_eq!(run(&home, &[]).imported, 3);
    remove_noted(&home, &["a", "b", "c"]);
    assert_eq!(run(&home, &[]).removed, 3);
    assert_eq!(run(&home, &["c"]).imported, 3);
}

#[test]
fn a_subagent_that_was_kept_goes_on() {
    let home = archived();
    remove_noted(&home, &["one"]);
    home.put(AGENT, chat("one", &["subtask", "more"]));
    let counts = run(&home, &[]);
    assert_eq!((counts.imported, counts.removed), (1, 1));
    assert_eq!(home.sessions(), ["one.agent-a"]);
    assert_eq!(home.prompts("one.agent-a"), ["subtask", "more"]);
}

#[test]
fn of_two_transcripts_with_one_id_only_the_removed_one_stays_out() {
    for (removed, kept) in [("one", "one.2"), ("one.2", "one")] {
        let home = archived();
        home.put("projects/-other/one.jsonl", chat("one", &["elsewhere"]));
        run(&home, &[]);
        let prompts = home.prompts(kept);
        remove_noted(&home, &[removed]);
        home.delete_caches();
        home.put(ONE, chat("one", &["first", "more"]));
        home.put("projects/-other/one.jsonl", chat("one", &["elsewhere", "more"]));
        assert_eq!(run(&home, &[]).removed, 1);
        assert_eq!(home.prompts(kept), [&prompts[0], "more"]);
        assert_eq!(home.sessions().len(), 2);
    }
}

#[test]
fn a_cleaned_copy_under_the_old_name_is_not_given_the_removed_text() {
    let home = archived();
    remove_noted(&home, &["one", "one.agent-a"]);
    let cleaned = chat("one", &["cleaned"]);
    let input = Input::from_reader("the copy", cleaned.as_bytes());
    Importer::new().import(&home.store, "one", input, &mut ()).unwrap();
    assert_eq!(run(&home, &[]).removed, 2);
    assert_eq!(home.sessions(), ["one"]);
    assert_eq!(home.prompts("one"), ["cleaned"]);
}

#[test]
fn only_an_archived_session_that_is_gone_is_noted() {
    let home = archived();
    fork(&home.store, "one", "copy", ForkOptions::default()).unwrap();
    home.store.open("own", Options::default()).unwrap().append("{}").unwrap();
    for session in ["copy", "own"] {
        assert!(!remove(&home.store, session).unwrap().1, "{session}");
    }
    let _writer = home.store.open("one", Options::default()).unwrap();
    assert_eq!(remove(&home.store, "one").unwrap_err().code(), "journal_locked");
    assert!(home.store.removed_names().unwrap().is_empty());
}

#[test]
fn a_transcript_that_was_archived_elsewhere_is_known_by_its_name() {
    let (home, text) = (Home::new(), chat("one", &["first"]));
    for (session, is_noted) in [("one", true), ("one.2", true), ("one.mine", false)] {
        let input = Input::from_reader("the copy", text.as_bytes());
        Importer::new().import(&home.store, session, input, &mut ()).unwrap();
        assert_eq!(remove(&home.store, session).unwrap().1, is_noted, "{session}");
    }
}
