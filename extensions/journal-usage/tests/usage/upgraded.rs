//! Imports that an earlier version began.
//!
//! `reading-2/events.jsonl` is what commit 4499cd4 stored for `reading-2/transcript.jsonl`, as its
//! `read --events` printed it. Never regenerate it with a later version.

use journal_checkpoint::folds::{Context, Summary};
use journal_checkpoint::{fold_all, interrupted};
use journal_import::{Importer, Input};
use serde_json::Value;

use super::*;

const TRANSCRIPT: &str = include_str!("../reading-2/transcript.jsonl");
const EVENTS: &str = include_str!("../reading-2/events.jsonl");

impl Fixture {
    /// A store whose session `s` has what the release stored for the first `lines` lines.
    fn begun_by_release(lines: u64) -> Self {
        let line_of = |event: &str| {
            serde_json::from_str::<Value>(event).unwrap()["provenance"]["line"].as_u64().unwrap()
        };
        let fixture = Self::new();
        let journal = fixture.store.open("s", Options::default()).unwrap();
        journal.append_many(EVENTS.lines().filter(|event| line_of(event) <= lines)).unwrap();
        journal.close().unwrap();
        fixture
    }

    fn import(&self, session: &str, transcript: &str) {
        let input = Input::from_reader("the test", transcript.as_bytes());
        Importer::new().import(&self.store, session, input, &mut ()).unwrap();
    }

    fn records(&self) -> Vec<String> {
        let records = self.store.reader("s").unwrap().read_all(..).unwrap();
        records.into_iter().map(|record| record.into_line()).collect()
    }
}

#[test]
fn an_import_goes_on_with_today_s_reading_wherever_the_release_stopped() {
    for cut in 1..=TRANSCRIPT.lines().count() as u64 {
        let fixture = Fixture::begun_by_release(cut);
        let before = fixture.records();
        fixture.import("s", TRANSCRIPT);
        let (records, session) = (fixture.records(), fixture.store.reader("s").unwrap());
        assert!(records.starts_with(&before), "cut {cut}");
        assert!(interrupted(&session).unwrap().turns.is_empty(), "cut {cut}");
        assert_eq!(fixture.by(GroupBy::Model), "m=500", "cut {cut}");
        assert_eq!(
            fold_all(&session, &Summary).unwrap().state.usage["input_tokens"],
            500.0,
            "cut {cut}"
        );
        let orphans = records.iter().filter(|record| record.contains(r#""result":"orphan""#));
        assert_eq!(orphans.count(), 1, "cut {cut}");

        // Each text is there once, and is read today's way unless the release stored the line that decides it.
        let items = fold_all(&session, &Context).unwrap().state.items;
        let count = |field: &str, text: &str| {
            items
                .iter()
                .filter_map(|item| item.get(field))
                .filter(|it| it.to_text().contains(text))
                .count()
        };
        let is_new = |line| usize::from(cut < line);
        for (field, text, expected) in [
            ("prompt", "/goal Pass", is_new(5)),
            ("content", "Goal set", 1),
            ("content", "Work on the goal", 1),
            ("result", "early", is_new(5)),
            ("prompt", "Also lint", 2 - is_new(10)),
            ("prompt", "Read the output.", 1 - is_new(12)),
            ("content", "Read the output.", is_new(12)),
            ("content", "/model m", 1),
            ("content", ">Set<", 1),
            ("content", "Welcome.", 1),
        ] {
            assert_eq!(count(field, text), expected, "{text}, cut {cut}");
        }
    }
}

#[test]
fn a_rewind_undoes_what_the_release_stored_for_a_line_that_gives_nothing_today() {
    let fixture = Fixture::begun_by_release(15);
    let again = r#"{"type":"user","uuid":"x","parentUuid":"a4","message":{"content":"Again"}}"#;
    fixture.import("s", &format!("{TRANSCRIPT}{again}\n"));
    let items = fold_all(&fixture.store.reader("s").unwrap(), &Context).unwrap().state.items;
    assert_eq!(items[items.len() - 2].get("content").unwrap().to_text(), "Read.");
}

#[test]
fn a_response_that_the_release_stored_is_the_same_as_its_copy_under_a_new_request_id() {
    let fixture = Fixture::begun_by_release(u64::MAX);
    fixture.import("aside", &TRANSCRIPT.replace("req_", "other_"));
    assert_eq!(fixture.by(GroupBy::Model), "m=500");
}

#[test]
fn the_release_s_lines_are_read_again_only_once_if_they_had_a_cache_or_are_many() {
    let fixture = Fixture::begun_by_release(u64::MAX);
    let bytes_read = || {
        let before = fixture.store.bytes_read();
        assert_eq!(fixture.by(GroupBy::Model), "m=500");
        fixture.store.bytes_read() - before
    };
    let (file, size) = (fixture.dir.path().join("s/usage.cache"), EVENTS.len() as u64);
    assert!(bytes_read() > size && !file.exists());
    fs::write(&file, "another version's").unwrap();
    assert!(bytes_read() > size);
    assert!(bytes_read() < size);
    fs::remove_file(&file).unwrap();
    fixture.add("s", [AgentEvent::meta("note").with("text", "x".repeat(100_000))]);
    assert!(bytes_read() > size);
    assert!(bytes_read() < size);
}
