//! What was redacted stays so, whatever an archive or an import does next.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use journal_import::{Archive, Error, Export, Importer, Input, Options, Sink, Store};
use journal_redact::mask_bytes;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::fixture::{clean_all, files, holds};
use crate::rules::token;
use crate::scan::scan;

const MAIN: &str = "projects/p/S1.jsonl";
const SIDE: &str = "projects/p/S1/tool-results/env.txt";
const AGENT: &str = "projects/p/S1/subagents/agent-a.jsonl";

/// Prompt number `number` of the Claude Code session `S1`.
fn prompt(number: u32, text: &str) -> String {
    let line = json!({
        "type": "user",
        "sessionId": "S1",
        "uuid": format!("u{number}"),
        "parentUuid": number.checked_sub(1).map(|before| format!("u{before}")),
        "timestamp": format!("2026-01-01T00:00:{number:02}.000Z"),
        "message": {"content": text},
    });
    format!("{line}\n")
}

/// A tool's folder, and an archive of it.
struct Home {
    store: Store,
    dir: TempDir,
}

#[derive(Default)]
struct Failures(Vec<&'static str>);

impl Sink for Failures {
    fn failure(&mut self, _: &Path, error: Error) {
        self.0.push(error.code());
    }
}

impl Home {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { store: journal_import::store(dir.path().join("store")), dir }
    }

    /// One whose archived session has `secret` in its second line and in a side file.
    fn with(secret: &str) -> Self {
        let home = Self::new();
        home.grow(MAIN, &(prompt(0, "hello") + &prompt(1, &format!("use {secret} now"))));
        home.grow(SIDE, &format!("KEY={secret}\n"));
        home.archive();
        home
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join("tool").join(name)
    }

    fn grow(&self, name: &str, content: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        let file = fs::OpenOptions::new().create(true).append(true).open(self.path(name));
        file.unwrap().write_all(content.as_bytes()).unwrap();
    }

    /// Archives the tool's folder, and returns the names of the failures.
    fn try_archive(&self, always_masks: bool) -> Vec<&'static str> {
        let archive = Archive::new(&self.store, Options::default()).unwrap().packs(false);
        let mut failures = Failures::default();
        archive.masking(mask_bytes, always_masks).run(&[self.path("")], &mut failures).unwrap();
        failures.0
    }

    #[track_caller]
    fn archive(&self) {
        assert_eq!(self.try_archive(false), [""; 0]);
    }

    fn delete_caches(&self) {
        let is_cache = |path: &PathBuf| path.extension().is_some_and(|it| it == "cache");
        files(self.store.base())
            .into_keys()
            .filter(is_cache)
            .for_each(|it| fs::remove_file(it).unwrap());
    }

    /// The file that an export of `S1` gives under this name.
    fn exported(&self, name: &str) -> String {
        let to = tempfile::tempdir().unwrap();
        let export = Export::new(&self.store.reader("S1").unwrap()).unwrap();
        export.write_to(&self.store, to.path(), &mut ()).unwrap();
        fs::read_to_string(to.path().join(name)).unwrap()
    }

    fn prompts(&self, name: &str) -> Vec<String> {
        let lines = self.exported(name);
        let lines = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        lines.map(|line| line["message"]["content"].as_str().unwrap().to_owned()).collect()
    }

    fn sessions(&self) -> Vec<String> {
        self.store.sessions().unwrap().iter().map(ToString::to_string).collect()
    }
}

fn sha256(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn after_a_pattern_later_lines_are_taken_and_the_redacted_ones_are_never_read_again() {
    let home = Home::with("hunter2");
    home.grow(SIDE, "MORE=1\n");
    home.grow("projects/p/S1/custom-title.json", r#"{"customTitle":"About hunter2"}"#);
    home.archive();
    let done = clean_all(&home.store, &["hunter2"]);
    assert_eq!(done.sessions[0].sources, [home.path(MAIN).canonicalize().unwrap()]);

    for number in 2..4 {
        home.grow(MAIN, &prompt(number, "later"));
        home.grow(SIDE, "AGAIN=hunter2\n");
        home.archive();
        let old_hashes = ["KEY=hunter2\n", "KEY=hunter2\nMORE=1\n"].map(sha256);
        assert!(
            !holds(&home.store, "hunter2") && !old_hashes.iter().any(|it| holds(&home.store, it))
        );
        home.delete_caches();
    }
    home.grow("projects/p/S1/tool-results/new.txt", "new");
    home.archive();
    assert_eq!(home.prompts(MAIN), ["hello", "use [REDACTED] now", "later", "later"]);
    assert_eq!(home.exported(SIDE), "KEY=[REDACTED]\nMORE=1\n");
    assert_eq!(home.exported("projects/p/S1/tool-results/new.txt"), "new");
    assert_eq!(home.store.read_meta("S1").unwrap().title().unwrap(), "About [REDACTED]");
    assert_eq!(home.sessions(), ["S1"]);
}

#[test]
fn after_the_rules_new_lines_side_files_and_subagents_are_masked() {
    let home = Home::new();
    home.grow(MAIN, &prompt(0, "hello"));
    home.grow(AGENT, &prompt(0, &token(1)));
    home.archive();
    assert_eq!(clean_all(&home.store, &[]).matched().count(), 1);

    home.grow(MAIN, &prompt(1, &format!("it found {}", token(1))));
    home.grow(AGENT, &prompt(1, &token(2)));
    home.grow("projects/p/S1/subagents/agent-b.jsonl", &prompt(0, &token(3)));
    home.grow(SIDE, &token(4));
    let unmasked =
        Archive::new(&home.store, Options::default()).unwrap().run(&[home.path("")], &mut ());
    assert_eq!(unmasked.unwrap().imported, 0);
    home.archive();
    home.grow(SIDE, " and more");
    home.archive();
    assert!((1..=4).all(|seed| !holds(&home.store, &token(seed)[..12])));
    assert_eq!(home.prompts(MAIN), ["hello", "it found [REDACTED]"]);
    assert_eq!(home.prompts(AGENT), ["[REDACTED]"; 2]);
    assert_eq!(home.exported(SIDE), "[REDACTED] and more");
}

#[test]
fn a_source_whose_other_lines_have_changed_or_moved_is_named_and_left_out() {
    let secret_line = prompt(1, "use hunter2 now");
    let versions =
        [prompt(0, "edited") + &secret_line, prompt(0, "hello") + &prompt(7, "new") + &secret_line];
    for version in versions {
        let home = Home::with("hunter2");
        clean_all(&home.store, &["hunter2"]);
        fs::write(home.path(MAIN), version).unwrap();
        for _ in 0..2 {
            assert_eq!(home.try_archive(false), ["session_redacted"]);
            home.delete_caches();
        }
        let input = Input::open(home.path(MAIN)).unwrap();
        let refused = Importer::new().import(&home.store, "S1", input, &mut ()).unwrap_err();
        assert_eq!(refused.code(), "session_redacted");
        assert_eq!(
            (home.sessions(), holds(&home.store, "hunter2")),
            (vec!["S1".to_owned()], false)
        );
    }
}

#[test]
fn no_kind_of_damage_is_mended_with_the_secret() {
    let is_blob = |path: &Path| path.parent().unwrap().ends_with("blobs");
    let is_segment = |path: &Path| path.ends_with("000001.jsonl");
    let is_meta = |path: &Path| path.ends_with("meta.json");
    let is_either = |path: &Path| is_segment(path) || is_meta(path);
    let damages = [
        (&is_blob as &dyn Fn(&Path) -> bool, false),
        (&is_segment, false),
        (&is_meta, false),
        (&is_segment, true),
        (&is_either, true),
    ];
    for (is_damaged, has_cache) in damages {
        let home = Home::with("hunter2");
        clean_all(&home.store, &["hunter2"]);
        if has_cache {
            home.archive();
        }
        for path in files(home.store.base()).into_keys().filter(|path| is_damaged(path)) {
            fs::write(path, "garbage\n").unwrap();
        }
        home.grow(MAIN, &prompt(2, "later"));
        assert_ne!(home.try_archive(false), [""; 0]);
        assert!(!holds(&home.store, "hunter2") && !home.store.base().join("S1.damaged").exists());
    }
}

#[test]
fn a_half_written_line_is_a_match_and_is_not_stored_again() {
    let (home, line) =
        (Home::new(), prompt(1, "x").replace("\"x\"", &format!("\"{} …\"", token(1))));
    let (start, end) = line.split_at(line.find('…').unwrap());
    home.grow(MAIN, &(prompt(0, "hello") + start));
    home.archive();
    assert_eq!(scan(&home.store).len(), 1);
    assert_eq!(clean_all(&home.store, &[]).matched().count(), 1);
    home.archive();
    assert!(!holds(&home.store, &token(1)) && !holds(&home.store, &sha256(start)));
    home.grow(MAIN, end);
    home.archive();
    assert_eq!(home.prompts(MAIN), ["hello", "[REDACTED] …"]);
}

#[test]
fn the_cache_of_a_large_redacted_transcript_has_no_checksum_of_it() {
    let home = Home::with("hunter2");
    home.grow(MAIN, &prompt(2, &"long ".repeat(250_000)));
    home.archive();
    assert!(holds(&home.store, "\"crc\""));
    clean_all(&home.store, &["hunter2"]);
    home.grow(MAIN, &prompt(3, "later"));
    home.archive();
    assert_eq!((holds(&home.store, "\"crc\""), home.prompts(MAIN).len()), (false, 4));
}

#[test]
fn masking_on_the_way_in_stores_no_piece_of_a_key_and_goes_on_by_itself() {
    let home = Home::new();
    // The title is cut from the first prompt, wherever its limit falls.
    let keys = Vec::from_iter((1..=9).map(token)).join(",");
    let clean = prompt(1, "byte for  byte").replace("\":", "\": ");
    home.grow(MAIN, &(prompt(0, &keys) + &clean));
    home.grow(SIDE, &token(1));
    assert_eq!(home.try_archive(true), [""; 0]);
    let has_no_key = || assert!(!holds(&home.store, &token(1)[..4]));
    has_no_key();
    assert!(home.exported(MAIN).ends_with(&clean));
    assert!(home.store.read_meta("S1").unwrap().title().unwrap().starts_with("[REDACTED],"));

    home.grow(MAIN, &prompt(2, &token(2)));
    home.archive();
    has_no_key();
    // Nothing was redacted by a pattern, so the source can still be read anew.
    fs::write(home.store.base().join("S1/journal/000001.jsonl"), "garbage\n").unwrap();
    assert!(home.try_archive(false).contains(&"damaged"));
    has_no_key();
    assert_eq!(home.prompts(MAIN)[1..], ["byte for  byte", "[REDACTED]"]);
}
