//! What lies beside a transcript: side files of copies, stray folders, titles, and transcripts that
//! were set aside.

use std::fs;

use journal_import::{Importer, Input};
use serde_json::json;

use crate::fixture::CODEX;
use crate::home::{Heard, Home, chat, files};

const ONE: &str = "projects/-app/one.jsonl";
const LOG: &str = "projects/-app/one/tool-results/log.txt";
const ID: &str = "11111111-2222-4333-8444-555555555555";

fn exported_log(home: &Home) -> String {
    let _ = fs::remove_dir_all(home.path("out"));
    home.export_to("one", "out").unwrap();
    fs::read_to_string(home.path("out").join(LOG)).unwrap()
}

#[test]
fn a_changed_side_file_is_stored_though_its_transcript_is_shorter_or_equals_a_backup() {
    for changed in ["started, and finished", "other"] {
        for is_shorter in [true, false] {
            let home = Home::new();
            for folder in if is_shorter { &["."][..] } else { &[".", "../backup"] } {
                home.put(&format!("{folder}/{ONE}"), chat("one", &["a", "b"]));
                home.put(&format!("{folder}/{LOG}"), "started");
            }
            home.archive_at(if is_shorter { "tool" } else { "backup" });
            if is_shorter {
                home.put(ONE, chat("one", &["a"]));
            }
            home.put(LOG, changed);
            assert_eq!(home.archive(), [1, 0, 0, 0]);
            assert_eq!(exported_log(&home), changed, "{is_shorter}");
        }
    }
}

#[test]
fn the_side_file_of_a_copy_is_kept_and_counts_once_the_copy_goes_on() {
    let home = Home::new();
    home.put(&format!("../first/{ONE}"), chat("one", &["a", "b"]));
    home.put(&format!("../first/{LOG}"), "first");
    home.archive_at("first");
    home.put(ONE, chat("one", &["a"]));
    home.put(LOG, "copy");
    let mut heard = Heard::default();
    home.archive_with(&mut heard);
    assert!(heard.warnings.contains("is kept as the blob"), "{}", heard.warnings);
    assert!(files(&home.path("store/one/blobs")).values().any(|blob| blob == b"copy"));
    assert_eq!(exported_log(&home), "first");

    home.put(ONE, chat("one", &["a", "b", "c"]));
    home.archive();
    assert_eq!(exported_log(&home), "copy");
}

#[test]
fn a_side_folder_is_stored_after_its_transcript_has_gone() {
    let home = Home::new();
    let transcript = format!("projects/-app/{ID}.jsonl");
    home.put(&transcript, chat(ID, &["first"]));
    home.archive();
    home.put(&format!("projects/-app/{ID}/tool-results/late.txt"), "late");
    let sources = files(&home.path("tool"));
    fs::remove_file(home.source(&transcript)).unwrap();
    assert_eq!([home.archive(), home.archive()], [[1, 0, 0, 0], [0, 0, 0, 0]]);
    home.export_to(ID, "out").unwrap();
    assert!(files(&home.path("out")) == sources);
}

#[test]
fn a_transcript_that_was_set_aside_has_its_own_session_and_the_live_one_keeps_its_name() {
    for (ending, label) in
        [("jsonl.superseded-17", "superseded-17"), ("orphaned-17-ab.jsonl", "orphaned-17-ab")]
    {
        let home = Home::new();
        let [live, aside] = ["jsonl", ending].map(|ending| format!("projects/-app/{ID}.{ending}"));
        home.put(&live, chat(ID, &["first"]));
        home.archive();
        home.put(&live, chat(ID, &["first", "second"]));
        fs::rename(home.source(&live), home.source(&aside)).unwrap();
        assert_eq!(home.archive(), [1, 0, 0, 0]);
        assert_eq!(home.export_to(ID, "out").unwrap(), [home.path("out").join(&live)]);

        home.put(&live, chat(ID, &["anew"]));
        home.archive();
        assert_eq!(home.sessions(), [ID.to_owned(), format!("{ID}.{label}")]);
        assert_eq!(home.store.find("1111111").unwrap().id().as_str(), ID);
        home.assert_restores();
    }
}

#[test]
fn a_codex_thread_has_its_last_name_in_the_index_even_if_that_comes_later() {
    let (home, id) = (Home::new(), "0199a3c4-71be-7d20-b5e8-64c09f2a7e13");
    let rollout = format!("sessions/2026/03/14/rollout-2026-03-14T09-20-01-{id}.jsonl");
    let rename = |id, name| format!("{}\n", json!({"id": id, "thread_name": name}));
    home.put(&rollout, CODEX);
    home.put(
        "session_index.jsonl",
        rename(id, "First") + &rename(id, "Second") + &rename("x", "X"),
    );
    home.archive_at("tool/sessions");
    assert_eq!(home.title(id), "Second");

    home.grow("session_index.jsonl", &format!("torn\n{}{}", rename(id, "Third"), rename(id, " ")));
    assert_eq!([home.archive(), home.archive()], [[1, 0, 1, 0], [0, 1, 1, 0]]);
    assert_eq!(home.title(id), "Third");

    for (session, importer, title) in
        [("a", Importer::new(), "Third"), ("b", Importer::new().title("Mine"), "Mine")]
    {
        let input = Input::open(home.source(&rollout)).unwrap();
        importer.import(&home.store, session, input, &mut ()).unwrap();
        assert_eq!(home.title(session), title);
    }

    fs::remove_file(home.source("session_index.jsonl")).unwrap();
    home.grow(&rollout, "{\"type\":\"event_msg\",\"payload\":{\"type\":\"new\"}}\n");
    home.archive();
    assert_eq!(home.title(id), "Third");
}

#[test]
fn a_claude_session_has_the_title_in_its_side_folder_unless_a_line_renames_it() {
    let home = Home::new();
    home.put(ONE, chat("one", &["first"]));
    for title in ["billing-fix", "billing-rewrite"] {
        home.put("projects/-app/one/custom-title.json", json!({"customTitle": title}).to_string());
        home.grow(ONE, &format!("{}\n", json!({"type": "ai-title", "aiTitle": "Generated"})));
        assert_eq!(home.archive(), [1, 0, 0, 0]);
        assert_eq!(home.title("one"), title);
    }
    home.grow(ONE, &format!("{}\n", json!({"type": "custom-title", "customTitle": "Renamed"})));
    home.archive();
    assert_eq!(home.title("one"), "Renamed");
    home.assert_restores();
}
