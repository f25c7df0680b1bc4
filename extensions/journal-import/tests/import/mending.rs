//! Damage in an archive: noticing it, mending it from the sources, and exporting around it.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use journal_fs::Chain;
use journal_import::{Archive, Archived, Error, Export, Importer, Input, Options, stored_line};
use serde_json::json;

use crate::home::{Heard, Home, case, chat, files, picture_line};

const ONE: &str = "projects/-app/one.jsonl";
const LOG: &str = "projects/-app/one/tool-results/log.txt";
const AGENT: &str = "projects/-app/one/subagents/agent-a.jsonl";

/// An archive of a transcript that has a picture and a subagent. It is old enough to be packed.
fn archived() -> Home {
    let home = Home::new();
    home.put(ONE, chat("one", &["first"]) + &picture_line("one", 1));
    home.put(AGENT, chat("one", &["subtask"]));
    assert_eq!(home.archive(), [2, 0, 0, 0]);
    home
}

fn run(home: &Home, verifies: bool) -> (Archived, Heard) {
    let mut archive = Archive::new(&home.store, Options::default()).unwrap().verifies(verifies);
    let mut heard = Heard::default();
    (archive.run(&[home.path("tool")], &mut heard).unwrap(), heard)
}

/// The files in a folder of a session, in order.
fn stored(home: &Home, folder: &str) -> Vec<PathBuf> {
    let folder = home.path("store").join(folder);
    files(&folder).into_keys().map(|name| folder.join(name)).collect()
}

/// Changes a file in place. The clock of a file system is coarse, so one write may not show in its time.
fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let time = || path.metadata().map(|file| (file.ctime(), file.ctime_nsec())).unwrap();
    let (before, mut bytes) = (time(), fs::read(path).unwrap());
    change(&mut bytes);
    while time() == before {
        fs::write(path, &bytes).unwrap();
    }
}

fn flip(path: &Path) {
    edit(path, |bytes| {
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
    });
}

fn replace(path: &Path, old: &str, new: &str) {
    edit(path, |bytes| *bytes = String::from_utf8_lossy(bytes).replace(old, new).into());
}

fn remove(path: &Path) {
    fs::remove_file(path).unwrap();
}

fn erase_picture(home: &Home) {
    let journal = home.store.open("one", Options::default()).unwrap();
    journal.erase_blob(&journal.blob_files().unwrap()[0]).unwrap();
}

fn exported(home: &Home, session: &str) -> (String, Heard, Result<(), Error>) {
    let (mut text, mut heard) = (String::new(), Heard::default());
    let export = Export::new(&home.store.reader(session).unwrap()).unwrap();
    let result = export.for_each_line(&mut heard, |line| {
        text += &format!("{}\n", String::from_utf8_lossy(line.bytes));
        Ok(())
    });
    (text, heard, result)
}

#[test]
fn a_damaged_session_is_renamed_untouched_and_imported_again_with_its_subagents() {
    let segment = "journal/000001.jsonl.zst";
    let harms = [
        (segment, flip as fn(&Path)),
        (segment, remove),
        ("HEAD", remove),
        ("meta.json", remove),
        ("HEAD", |it| replace(it, "offset\":", "offset\":1")),
    ];
    for (file, harm) in harms {
        let home = archived();
        let records = home.stored("one");
        harm(&home.path("store/one").join(file));
        let damaged = files(&home.path("store/one"));
        let (counts, heard) = run(&home, false);
        assert_eq!((counts.mended, counts.failed), (1, 1), "{file}");
        assert_eq!(heard.failures, [("one.jsonl".to_owned(), "damaged")]);
        assert_eq!(home.sessions(), ["one", "one.agent-a", "one.damaged"]);
        assert!(files(&home.path("store/one.damaged")) == damaged);
        assert_eq!(home.stored("one"), records);
        assert_eq!(home.archive(), [0, 2, 0, 0]);
        home.export_to("one", "out").unwrap();
        assert!(files(&home.path("out")) == files(&home.path("tool")));
    }
}

#[test]
fn damage_is_mended_again_and_again_without_a_cache_and_from_a_source_that_has_moved() {
    let home = archived();
    for session in ["one", "one", "one.agent-a"] {
        flip(&stored(&home, &format!("{session}/journal"))[0]);
        home.delete_caches();
        assert_eq!(run(&home, false).0.mended, 1);
    }
    flip(&stored(&home, "one/journal")[0]);
    fs::rename(home.source("projects/-app"), home.source("projects/-moved")).unwrap();
    assert_eq!(run(&home, false).0.mended, 1);
    assert_eq!(home.sessions().len(), 6);
    home.export_to("one", "out").unwrap();
    assert!(files(&home.path("out")) == files(&home.path("tool")));
}

#[test]
fn a_run_over_another_folder_mends_every_file_of_a_session() {
    let home = Home::new();
    home.put("sessions/rollout-2026-09-01T10-00-22-T1.jsonl", case("codex-revert-old"));
    home.put("sessions/rollout-2026-09-01T10-00-35-T1_R2.jsonl", case("codex-revert-new"));
    let mut archive = Archive::new(&home.store, Options::default()).unwrap();
    archive.run(&[home.path("tool")], &mut ()).unwrap();
    flip(&stored(&home, "T1/journal")[0]);
    fs::create_dir(home.path("empty")).unwrap();
    assert_eq!(archive.run(&[home.path("empty")], &mut ()).unwrap().mended, 1);
    assert_eq!(home.prompts("T1"), ["first question", "edited question"]);
    home.export_to("T1", "out").unwrap();
    assert!(files(&home.path("out")) == files(&home.path("tool")));
}

#[test]
fn a_damaged_session_whose_source_is_gone_keeps_its_name_and_fails_every_run() {
    let home = archived();
    fs::remove_dir_all(home.source("projects")).unwrap();
    flip(&stored(&home, "one/journal")[0]);
    let before = files(&home.path("store"));
    for _ in 0..2 {
        assert_eq!(run(&home, false).1.failures, [("one".to_owned(), "damaged")]);
    }
    assert!(files(&home.path("store")) == before);
}

#[test]
fn a_damaged_session_that_is_no_import_is_left_alone() {
    let home = Home::new();
    home.store.open("one", Options::default()).unwrap().append(json!({"note": 1})).unwrap();
    flip(&stored(&home, "one/journal")[0]);
    home.put(ONE, chat("one", &["first"]));
    assert_eq!(home.archive(), [1, 0, 0, 0]);
    assert_eq!(home.sessions(), ["one", "one.2"]);
}

#[test]
fn each_kind_of_blob_is_put_back_even_if_its_source_has_grown_or_moved() {
    for (harm, moves) in [(flip as fn(&Path), false), (remove, false), (flip, true)] {
        let home = archived();
        home.grow(ONE, "{\"half");
        home.put(LOG, "started");
        home.archive();
        assert_eq!(stored(&home, "one/blobs").len(), 3);
        stored(&home, "one/blobs").iter().for_each(|blob| harm(blob));
        home.grow(LOG, ", and finished");
        if moves {
            fs::rename(home.source("projects/-app"), home.source("projects/-moved")).unwrap();
        }
        let (counts, _) = run(&home, false);
        assert_eq!((counts.mended, counts.failed), (1, 0));
        assert_eq!(home.sessions(), ["one", "one.agent-a"]);
        home.assert_restores();
    }
}

#[test]
fn only_a_run_that_verifies_reads_a_file_that_seems_untouched() {
    let home = archived();
    let picture = &stored(&home, "one/blobs")[0];
    let written = picture.metadata().unwrap().modified().unwrap();
    flip(picture);
    File::open(picture).unwrap().set_modified(written).unwrap();
    assert_eq!(run(&home, false).0.mended, 0);
    assert_eq!(run(&home, true).0.mended, 1);
    home.assert_restores();
}

#[test]
fn a_blob_that_no_source_has_fails_every_run_until_it_is_erased() {
    let home = archived();
    home.put(ONE, chat("one", &["rewritten"]));
    home.archive();
    flip(&stored(&home, "one/blobs")[0]);
    for _ in 0..2 {
        assert_eq!(run(&home, false).1.failures, [("one".to_owned(), "damaged")]);
    }
    erase_picture(&home);
    assert_eq!(home.archive(), [0, 2, 0, 0]);
}

#[test]
fn a_blob_that_a_transcript_only_mentions_is_not_missed() {
    let home = Home::new();
    let input = json!({"$blob": format!("blobs/{}", "ab".repeat(32))});
    let call = json!({"type": "tool_use", "id": "c", "name": "Read", "input": input});
    let line = json!({"type": "assistant", "sessionId": "one", "message": {"content": [call]}});
    home.put(ONE, format!("{}{line}\n", chat("one", &["first"])));
    home.archive();
    assert_eq!(run(&home, true).0.failed, 0);
}

#[test]
fn a_session_that_was_put_back_to_an_earlier_state_gets_its_lines_again() {
    let home = Home::new();
    home.put(ONE, chat("one", &["first"]));
    home.archive();
    let earlier = files(&home.path("store/one"));
    home.put(ONE, chat("one", &["first", "second"]));
    home.archive();
    for name in ["HEAD", "journal/000001.jsonl"] {
        fs::write(home.path("store/one").join(name), &earlier[name]).unwrap();
    }
    assert_eq!(home.archive(), [1, 0, 0, 0]);
    home.assert_restores();
}

#[test]
fn a_changed_line_in_a_session_with_no_chain_is_taken_from_the_source() {
    let home = Home::new();
    home.put(ONE, chat("one", &["first", "second"]));
    let mut archive = Archive::new(&home.store, Options::default().chain(Chain::Plain)).unwrap();
    archive.run(&[home.path("tool")], &mut ()).unwrap();
    replace(&stored(&home, "one/journal")[0], "second", "secund");
    home.archive();
    assert_eq!(home.prompts("one"), ["first", "second"]);
    home.assert_restores();
}

#[test]
fn an_erased_picture_stays_erased_when_a_later_or_rewritten_line_has_it() {
    let home = archived();
    erase_picture(&home);
    home.grow(ONE, &picture_line("one", 2));
    assert_eq!(home.archive(), [1, 1, 0, 0]);
    home.put(ONE, chat("one", &["rewritten"]) + &picture_line("one", 3));
    assert_eq!(home.archive(), [1, 1, 0, 0]);
    fs::rename(home.source(ONE), home.source("projects/-app/one.jsonl.superseded-1")).unwrap();
    assert_eq!(run(&home, true).0.failed, 0);
    assert!(!files(&home.path("store")).keys().any(|name| name.contains("/blobs/")));
}

#[test]
fn an_erased_side_file_stays_erased_when_it_grows_or_is_copied() {
    let home = Home::new();
    home.put(ONE, chat("one", &["first"]));
    home.put(LOG, "secret");
    home.archive();
    erase_picture(&home);
    home.put(&format!("{LOG}.copy"), "secret");
    home.grow(LOG, " and more");
    home.archive();
    assert_eq!((run(&home, true).0.failed, stored(&home, "one/blobs")), (0, vec![]));
    home.put(LOG, "something else");
    home.archive();
    assert_eq!(stored(&home, "one/blobs").len(), 1);
}

#[test]
fn an_erasure_outlives_damage_even_to_its_own_record() {
    for (segment, is_seen_by_a_run) in [(0, false), (0, true), (1, false), (1, true)] {
        let home = archived();
        erase_picture(&home);
        if is_seen_by_a_run {
            home.archive();
        }
        flip(&stored(&home, "one/journal")[segment]);
        assert_eq!(run(&home, false).0.mended, 1);
        home.grow(ONE, &picture_line("one", 2));
        assert_eq!(run(&home, true).0.failed, 0);
        assert!(stored(&home, "one/blobs").is_empty(), "{segment} {is_seen_by_a_run}");
    }
}

#[test]
fn a_title_that_a_person_gave_outlives_damage() {
    let home = Home::new();
    home.put(ONE, chat("one", &["first"]));
    let input = Input::open(home.source(ONE)).unwrap();
    Importer::new().title("Mine").import(&home.store, "one", input, &mut ()).unwrap();
    flip(&stored(&home, "one/journal")[0]);
    assert_eq!(run(&home, false).0.mended, 1);
    assert_eq!(home.title("one"), "Mine");
}

#[test]
fn an_export_gives_the_lines_on_both_sides_of_damage_and_then_fails() {
    let home = Home::new();
    // The lost line is among those that the newest version keeps of the first.
    for last in ["old", "new"] {
        home.put(ONE, chat("one", &["first", "SECOND", "third", last]));
        home.archive();
    }
    replace(&stored(&home, "one/journal")[0], "SECOND", "SECUND");
    let whole = chat("one", &["first", "SECOND", "third", "new"]);
    let intact = String::from_iter(whole.split_inclusive('\n').filter(|it| !it.contains("SECOND")));
    let (text, heard, result) = exported(&home, "one");
    assert_eq!((&text, result.unwrap_err().code()), (&intact, "damaged"));
    assert!(heard.warnings.contains("lacks 1 line before line 4"), "{}", heard.warnings);

    let Err(Error::PartlyExported { files, .. }) = home.export_to("one", "out") else { panic!() };
    assert_eq!(fs::read_to_string(&files[0]).unwrap(), intact);
}

#[test]
fn an_export_names_each_corrupt_blob_and_writes_the_rest() {
    let home = archived();
    home.put(LOG, "started");
    home.archive();
    let blobs = stored(&home, "one/blobs");
    blobs.iter().for_each(|blob| flip(blob));
    let (export, mut heard) = (Export::new(&home.store.reader("one").unwrap()), Heard::default());
    let error = export.unwrap().write_to(&home.store, home.path("out"), &mut heard).unwrap_err();
    assert_eq!(error.code(), "blob_corrupt");
    assert!(blobs.iter().all(|blob| heard.warnings.contains(blob.to_str().unwrap())));
    let written = files(&home.path("out"));
    assert_eq!(Vec::from_iter(written.keys()), [ONE, AGENT]);
    assert_eq!(String::from_utf8_lossy(&written[ONE]).lines().count(), 3);
}

#[test]
fn a_single_line_is_an_error_if_its_picture_is_lost_but_not_if_that_was_erased() {
    let home = archived();
    let (reader, picture) =
        (home.store.reader("one").unwrap(), stored(&home, "one/blobs").remove(0));
    let (records, hash) = (reader.read_all(..).unwrap(), reader.blob_files().unwrap()[0]);
    let read = || records.iter().try_for_each(|it| stored_line(&reader, it, &mut ()).map(drop));
    remove(&picture);
    assert_eq!(read().unwrap_err().code(), "blob_missing");
    home.store.open("one", Options::default()).unwrap().erase_blob(&hash).unwrap();
    read().unwrap();
}
