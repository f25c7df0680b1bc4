//! Redacting a session that was imported from a tool's transcript.

use std::fs;

use journal_checkpoint::folds::{Context, Outcome, Summary, Transcript};
use journal_checkpoint::{ForkOptions, Projection, Reason, Store, resume, verify};
use journal_import::{Archive, Error, Export, Importer, Input, Options, Sink, Warning};
use journal_redact::Redaction;
use journal_usage::{Counter, GroupBy};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixture::{files, fork, stored_text};

const SAMPLES: [&str; 3] = [
    include_str!("../../../../journal-cli/samples/claude.jsonl"),
    include_str!("../../../../journal-cli/samples/codex.jsonl"),
    include_str!("../../../../journal-cli/samples/pi.jsonl"),
];
const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../journal-import/tests/cases");
const PHRASE: &str =
    "abandon ability able about above absent absorb abstract absurd abuse access accident";

fn case(name: &str) -> String {
    fs::read_to_string(format!("{CASES}/{name}.jsonl")).unwrap()
}

/// The samples, and each of the importer's cases that is a transcript.
pub fn all_transcripts() -> Vec<(String, String)> {
    let names = fs::read_dir(CASES).unwrap().map(|entry| entry.unwrap().file_name());
    let names = names.filter_map(|name| Some(name.to_str()?.strip_suffix(".jsonl")?.to_owned()));
    let cases = names.filter(|name| !name.starts_with("not-")).map(|name| (case(&name), name));
    cases.chain(SAMPLES.map(|sample| (sample.to_owned(), "a sample".to_owned()))).collect()
}

/// A Claude Code line with this prompt.
fn prompt(text: &str) -> String {
    let message = json!({"role": "user", "content": text});
    format!("{}\n", json!({"type": "user", "uuid": "u1", "sessionId": "s", "message": message}))
}

/// Fails the test at any warning.
struct NoWarnings;

impl Sink for NoWarnings {
    fn warning(&mut self, warning: Warning) {
        panic!("{warning}");
    }
}

pub struct Scratch {
    pub store: Store,
    dir: TempDir,
}

/// A store whose session `s` is the import of `transcript`.
pub fn imported(transcript: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.import(&Importer::new(), "s", transcript);
    scratch
}

impl Scratch {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { store: journal_chain::store(dir.path().join("sessions")), dir }
    }

    pub fn import(&self, importer: &Importer, session: &str, transcript: &str) -> u64 {
        let input = Input::from_reader("the test", transcript.as_bytes());
        importer.import(&self.store, session, input, &mut ()).unwrap().bad_lines
    }

    pub fn export(&self, session: &str) -> String {
        let (reader, mut lines) = (self.store.reader(session).unwrap(), String::new());
        let keep = |line: journal_import::ExportedLine<'_>| {
            lines.extend([str::from_utf8(line.as_bytes()).unwrap(), "\n"]);
            Ok::<_, Error>(())
        };
        Export::new(&reader).unwrap().for_each_line(&mut NoWarnings, keep).unwrap();
        lines
    }

    /// Redacts `source` into `new`, and returns the text of all of its files.
    pub fn redact(&self, source: &str, new: &str, pattern: &str) -> String {
        fork(&self.store, source, new, pattern).unwrap();
        stored_text(&self.store, new)
    }

    fn title(&self, session: &str) -> Option<String> {
        self.store.reader(session).unwrap().meta().unwrap().title().map(String::from)
    }

    /// Where the items that a model would be sent are, and how many tokens were used on each day.
    fn outline(&self, session: &str) -> Value {
        let reader = self.store.reader(session).unwrap();
        let items = resume(&reader, &Context).unwrap().state.items;
        let items = Value::from_iter(items.iter().map(|it| json!([it.offset, it.item_type])));
        let days = Counter::new(GroupBy::Day).count(&[reader]).rows;
        json!([items, Value::from_iter(days.iter().map(|day| json!([day.key, day.tokens])))])
    }
}

#[test]
fn a_long_key_in_an_imported_prompt_is_left_in_no_file_not_even_in_part() {
    let scratch = imported(&prompt(&format!("sk-{}", "Ab3dE".repeat(19))));
    assert!(!scratch.redact("s", "clean", r"\bsk-\w{95}").contains("Ab3dE"));
}

#[test]
fn a_title_that_was_cut_from_a_prompt_keeps_no_piece_of_a_match() {
    let two_lines = PHRASE.replace("about ", "about\n");
    for (secret, expected) in
        [(PHRASE, "Restore it: [REDACTED]…"), (&two_lines, "Restore it: [REDACTED]")]
    {
        let first_line = "{\"type\":\"mode\",\"sessionId\":\"s\"}\n";
        let scratch =
            imported(&(first_line.to_owned() + &prompt(&format!(" Restore it: {secret}"))));
        let (store, first_record) = (&scratch.store, ForkOptions::default().at(1.into()));
        journal_checkpoint::fork(store, "s", "plain", ForkOptions::default()).unwrap();
        scratch.redact("s", "other", "absent_word");
        for source in ["s", "plain", "other"] {
            let new = format!("{source}-clean");
            assert!(!scratch.redact(source, &new, secret).contains("abandon"), "{source}");
            assert_eq!(scratch.title(&new).unwrap(), expected);
        }

        // The prompt lies past the end of this fork.
        let redaction = Redaction::of_pattern(secret).unwrap();
        journal_redact::fork(store, "s", "early", first_record, redaction).unwrap();
        assert_eq!(scratch.title("early").unwrap(), expected);
        // This one's source doesn't have the prompt at all.
        journal_checkpoint::fork(store, "s", "short", first_record).unwrap();
        assert!(!scratch.redact("short", "short-clean", secret).contains("abandon"));

        // The first release redacted the prompt, and left the title.
        scratch.redact("s", "old", secret);
        let meta = store.base().join("old/meta.json");
        let leaky = fs::read_to_string(&meta).unwrap().replace("[REDACTED]", "abandon ability");
        fs::write(meta, leaky).unwrap();
        assert!(!scratch.redact("old", "old-clean", secret).contains("abandon"));
    }
}

#[test]
fn a_title_that_is_no_piece_of_a_match_is_kept() {
    let scratch = Scratch::new();
    let titled = Importer::new().title("Wallet");
    scratch.import(&titled, "chosen", &prompt(&format!("Restore {PHRASE}")));
    scratch.import(&Importer::new(), "cut", &prompt(&format!("{PHRASE} hunter2")));
    for (session, secret) in [("chosen", PHRASE), ("cut", "hunter2")] {
        scratch.redact(session, &format!("{session}1"), secret);
        scratch.redact(&format!("{session}1"), &format!("{session}2"), secret);
        assert_eq!(scratch.title(&format!("{session}2")), scratch.title(session));
    }
}

fn codex_line(payload: Value) -> String {
    format!("{}\n", json!({"type": "response_item", "payload": payload}))
}

fn codex_call(arguments: &str) -> String {
    codex_line(
        json!({"type": "function_call", "name": "login", "call_id": "c", "arguments": arguments}),
    )
}

#[test]
fn an_event_keeps_no_piece_of_a_match_that_its_source_line_has() {
    let scratch =
        imported(&codex_call(r#"{"password": "hunter2", "token": "a\"b-sesame", "user": "bob"}"#));
    let stored = scratch.redact("s", "clean", r#""(password|token)": "\S+""#);
    assert!(!stored.contains("hunter2") && !stored.contains("sesame"), "{stored}");
    let state = resume(&scratch.store.reader("clean").unwrap(), &Transcript).unwrap().state;
    let call = json!(state.turns()[0].items[0]);
    assert_eq!(json!([call["name"], call["arguments"]["user"]]), json!(["login", "bob"]));
}

#[test]
fn a_pattern_for_a_whole_value_finds_it_in_json_that_a_line_has_as_a_string() {
    let output = r#"{"session":"hunter2"}"#;
    let result =
        codex_line(json!({"type": "function_call_output", "call_id": "c", "output": output}));
    let scratch = imported(&(codex_call(r#"{"password":"hunter2"}"#) + &result));
    let stored = scratch.redact("s", "clean", r"^hunter\d$");
    assert!(!stored.contains("hunter2"), "{stored}");
}

#[test]
fn a_redacted_import_is_still_a_conversation_and_a_transcript() {
    let counts = |scratch: &Scratch, session: &str| {
        let state = json!(resume(&scratch.store.reader(session).unwrap(), &Summary).unwrap().state);
        ["records", "turns", "turns_completed", "messages", "tool_calls", "tool_results"]
            .map(|key| state[key].clone())
    };
    let with_half_pairs = |sample: &str| sample.replace("}\n", ",\"cut\":\"\\ud83d\"}\n");
    // A key that is there twice keeps each line from being stored as JSON.
    let kept_as_text = |sample: &str| sample.replace("}\n", ",\"a\":1,\"a\":1}\n");
    for sample in SAMPLES {
        for (transcript, pattern) in [
            (sample, r"[A-Za-z0-9_-]{32,}"),
            (&kept_as_text(sample), r"[A-Za-z0-9_-]{32,}"),
            (&with_half_pairs(sample), r"[A-Za-z0-9_-]{32,}"),
            (&with_half_pairs(sample), r"[a-zA-Z_]{12,}"),
            (sample, r"\w{14,}"),
            (sample, r"\w{9,}"),
            (sample, r"\d{4}"),
            (&kept_as_text(sample), r"[a-zA-Z_]{12,}"),
        ] {
            let scratch = imported(transcript);
            scratch.redact("s", "clean", pattern);
            assert_eq!(counts(&scratch, "clean"), counts(&scratch, "s"), "{pattern}");
            let clean = scratch.store.open("clean", Options::default()).unwrap();
            let mut projection = Projection::resume(&clean, Transcript).unwrap();
            let mut items = projection.state().turns().iter().flat_map(|turn| &turn.items);
            assert!(items.all(|item| item.outcome != Some(Outcome::Pending)), "{pattern}");
            projection.checkpoint(Reason::Manual).unwrap();

            assert_eq!(scratch.import(&Importer::new(), "again", &scratch.export("clean")), 0);
            assert_eq!(counts(&scratch, "again"), counts(&scratch, "s"), "{pattern}");
        }
    }
}

#[test]
fn a_redacted_import_has_the_same_context_and_responses() {
    // Without its last lines, pi's sample ends in a response that is taken out of the context.
    let aborted: String = SAMPLES[2].split_inclusive('\n').take(10).collect();
    for (transcript, name) in all_transcripts().into_iter().chain([(aborted, "aborted".into())]) {
        let scratch = imported(&transcript);
        scratch.redact("s", "clean", r"[a-z][a-z0-9_.]{3,}|\b[0-9a-f]{16}\b");
        assert_eq!(scratch.outline("clean"), scratch.outline("s"), "{name}");
    }

    // The sender and the prompt are each a piece of this match.
    let scratch = imported(&case("claude-teammate").replace("Start a tester", "Start"));
    let clean = scratch.redact("s", "clean", r"(?s)tester.*force-push");
    assert!(!clean.contains("tester") && !clean.contains("force-push"));
}

#[test]
fn a_redacted_import_exports_its_pictures() {
    for name in ["claude-picture", "codex-picture-copies"] {
        let (transcript, pattern) = (case(name), r"picture|\d");
        let picture = transcript.split(['"', ',']).max_by_key(|text| text.len()).unwrap();
        let scratch = imported(&transcript);
        scratch.redact("s", "clean", pattern);
        let count = |lines: &str| lines.matches(picture).count();
        assert_eq!(count(&scratch.export("clean")), count(&transcript), "{name}");
    }
}

#[test]
fn a_half_written_last_line_is_left_out_with_its_hash() {
    let line = prompt("key sk-live-ABCDEFGH, à bientôt").replace("u1", "u2");
    for (cut, is_finished) in [("GH", false), ("GH", true), (" bient", false)] {
        let (scratch, first) = (Scratch::new(), prompt("Hello"));
        let (store, file) = (&scratch.store, scratch.dir.path().join("s.jsonl"));
        let archive = |content: &[u8]| {
            fs::write(&file, content).unwrap();
            let mut archive = Archive::new(store, Options::default()).unwrap();
            archive.run(std::slice::from_ref(&file), &mut ()).unwrap();
        };
        // One byte less cuts the secret, or a character after it.
        archive(&[first.as_bytes(), &line.as_bytes()[..line.find(cut).unwrap() - 1]].concat());
        let hash = store.reader("s").unwrap().blob_files().unwrap()[0];
        if is_finished {
            archive((first.clone() + &line).as_bytes());
        }

        let stored = scratch.redact("s", "clean", "sk-live-[A-Z]{8}");
        assert!(!stored.contains("sk-live") && !stored.contains(hash.as_str()), "{stored}");
        let (clean, back) = (store.reader("clean").unwrap(), scratch.dir.path().join("back"));
        assert_eq!(verify(&clean).unwrap().blobs_missing, 0);
        Export::new(&clean).unwrap().write_to(store, &back, &mut NoWarnings).unwrap();
        let back = String::from_utf8(files(&back).into_values().next().unwrap()).unwrap();
        assert_eq!(back.lines().count(), 1 + usize::from(is_finished));
        assert!(back.starts_with(&first) && back.ends_with('\n'));
    }
}
