//! Telling a rewritten source from an undo, and comparing two archives of one transcript.

use journal_import::{Archive, Options, rewrites, was_rewritten};
use journal_transcript::Holdings;
use serde_json::json;

use crate::home::{Home, chat};

const ONE: &str = "projects/-app/one.jsonl";
const LOG: &str = "projects/-app/one/tool-results/log.txt";

/// Archives, and gives the run's count of rewritten transcripts and the lines of the session's rewrites.
fn rewritten(home: &Home) -> (u64, Vec<u64>) {
    let mut archive = Archive::new(&home.store, Options::default()).unwrap();
    let count = archive.run(&[home.path("tool")], &mut ()).unwrap().rewritten;
    let session = home.store.reader("one").unwrap();
    let found = rewrites(&session.view().unwrap()).unwrap();
    assert_eq!(was_rewritten(&session.meta().unwrap()), !found.is_empty());
    (count, found.iter().map(|rewrite| rewrite.line).collect())
}

#[test]
fn an_edit_of_the_source_is_a_rewrite_and_an_undo_is_not() {
    let home = Home::new();
    home.put(ONE, chat("one", &["first", "second"]));
    assert_eq!(rewritten(&home), (0, vec![]));
    let retry = json!({"type": "user", "sessionId": "one", "uuid": "r", "parentUuid": "a0", "message": {"content": "retry"}});
    home.grow(ONE, &format!("{retry}\n"));
    assert_eq!(rewritten(&home), (0, vec![]));
    assert_eq!(home.prompts("one"), ["first", "retry"]);

    home.put(ONE, chat("one", &["first", "edited"]));
    assert_eq!(rewritten(&home), (1, vec![3]));
    let view = home.store.reader("one").unwrap().view().unwrap();
    let last_rewind = view.backward().flatten().find(|record| record.rewind().is_some()).unwrap();
    assert_eq!(rewrites(&view).unwrap()[0].rewinds, [last_rewind.offset()]);

    home.put(ONE, chat("one", &["first", "edited", "third"]));
    assert_eq!(rewritten(&home), (0, vec![3]));
    // Lines that are cut off stay part of the conversation, until others take their place.
    home.put(ONE, chat("one", &["first", "edited"]));
    assert_eq!(rewritten(&home), (0, vec![3]));
    home.put(ONE, chat("one", &["first", "edited", "other"]));
    assert_eq!(rewritten(&home), (1, vec![3, 5]));
}

/// Whether each archive has all that the other has.
fn include_each_other(homes: &[Home; 2]) -> [bool; 2] {
    let [a, b] = homes.each_ref().map(|home| {
        home.archive();
        Holdings::of(&home.store.reader("one").unwrap().view().unwrap()).unwrap()
    });
    [a.includes(&b), b.includes(&a)]
}

#[test]
fn archives_of_the_same_files_hold_the_same_whenever_they_saw_them() {
    let homes = [Home::new(), Home::new()];
    let text = chat("one", &["first", "second"]);
    homes[0].put(ONE, &text[..text.len() / 2 + 9]);
    homes[0].put(LOG, "the start");
    homes[0].archive();
    for home in &homes {
        home.put(ONE, &text);
        home.put(LOG, "the start, and the rest");
    }
    assert_eq!(include_each_other(&homes), [true, true]);
    assert_ne!(homes[0].stored("one"), homes[1].stored("one"));

    homes[0].put(ONE, chat("one", &["first", "second", "third"]));
    assert_eq!(include_each_other(&homes), [true, false]);
    homes[1].put(LOG, "something else");
    assert_eq!(include_each_other(&homes), [false, false]);
    homes[0].put(LOG, "something else");
    assert_eq!(include_each_other(&homes), [true, false]);
    homes[1].store.open("one", Options::default()).unwrap().append(r#"{"note":1}"#).unwrap();
    assert_eq!(include_each_other(&homes), [false, false]);
}
