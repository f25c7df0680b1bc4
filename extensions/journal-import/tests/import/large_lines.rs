//! Lines that no record could hold, and reading single lines back.

use journal_import::{Error, Export, Feed, Format, Importer, Input, Options, stored_line};

use crate::home::{Home, chat};

#[test]
fn a_fed_line_of_any_size_comes_back_and_is_still_a_turn() {
    let base = tempfile::tempdir().unwrap();
    let journal = journal_import::store(&base).open("s", Options::default()).unwrap();
    let prompt = |text: &str| format!(r#"{{"type":"user","message":{{"content":"{text}"}}}}"#);
    let lines = [prompt(&"\\\"".repeat(16 << 20)), prompt("Short"), prompt("Later")];
    Feed::new(Format::Claude).append(&journal, &lines[..2]).unwrap();
    let (store, file) = (journal_import::store(&base), lines.join("\n"));
    let input = Input::from_reader("the test", file.as_bytes());
    Importer::new().format(Format::Claude).import(&store, "s", input, &mut ()).unwrap();

    let records = journal.read_all(..).unwrap();
    assert!(records.iter().all(|record| record.line().len() < 1000));
    let starts = records.iter().filter(|it| it.event_type().is_some_and(|it| it == "turn_started"));
    assert_eq!(starts.count(), 3);

    let one_by_one = records.iter().filter_map(|it| stored_line(&journal, it, &mut ()).unwrap());
    assert!(one_by_one.eq(lines.iter().map(String::as_bytes)));
    let mut exported = Vec::new();
    let keep = |line: journal_import::ExportedLine<'_>| {
        exported.push(line.bytes.to_owned());
        Ok::<_, Error>(())
    };
    Export::new(&journal).unwrap().for_each_line(&mut (), keep).unwrap();
    assert!(exported.iter().eq(lines.iter().map(String::as_bytes)));
}

#[test]
fn a_line_longer_than_a_record_is_archived_and_so_are_those_after_it() {
    let (home, long) = (Home::new(), "x".repeat(65 << 20));
    home.put("one.jsonl", chat("one", &[&long, "after"]));
    assert_eq!(home.archive(), [1, 0, 0, 0]);
    assert_eq!(home.prompts("one")[1], "after");
    home.assert_restores();
}

#[test]
fn a_large_line_that_is_not_text_is_known_again() {
    let home = Home::new();
    home.put("one.jsonl", [chat("one", &["a", "b"]).as_bytes(), &[0xff; 11 << 20], b"\n"].concat());
    home.archive();
    home.delete_caches();
    assert_eq!(home.archive(), [0, 1, 0, 0]);
}
