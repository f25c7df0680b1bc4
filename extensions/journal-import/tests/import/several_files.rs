//! Files that are rewritten, moved, copied or continued, and files with the same id.

use std::fs;

use journal_checkpoint::folds::Transcript;
use journal_checkpoint::{ForkOptions, Projection, Reason, fork, interrupted, resume};
use journal_import::{Export, Importer, Input, Options};
use serde_json::json;

use crate::fixture::{CODEX, SAMPLES, head};
use crate::home::{Heard, Home, case, chat, files};

const ONE: &str = "projects/-app/one.jsonl";
const OLD: &str = "sessions/2026/09/01/rollout-2026-09-01T10-00-22-T1.jsonl";
const NEW: &str = "sessions/2026/09/01/rollout-2026-09-01T10-00-35-T1_R2.jsonl";

#[test]
fn a_rewritten_file_becomes_the_conversation_and_the_earlier_version_stays() {
    let home = Home::new();
    home.put(ONE, chat("one", &["same", "OLD", "older"]));
    home.archive();
    let earlier_end = home.store.reader("one").unwrap().high_watermark().unwrap();
    let mut heard = Heard::default();
    for prompts in [&["same", "new"][..], &["same", "new", "more"], &["all", "anew"]] {
        home.put(ONE, chat("one", prompts));
        assert_eq!(home.archive_with(&mut heard), [1, 0, 0, 0]);
        assert_eq!(home.prompts("one"), prompts);
        home.assert_restores();
    }
    assert!(heard.warnings.contains(&format!(
        "from line 3 on; the earlier version stays in the session, up to offset {earlier_end}"
    )));
    assert_eq!(home.stored("one").matches(r#""prompt":"same""#).count(), 1);

    fork(&home.store, "one", "earlier", ForkOptions::default().at(earlier_end)).unwrap();
    home.export_to("earlier", "out").unwrap();
    assert_eq!(
        fs::read_to_string(home.path("out").join(ONE)).unwrap(),
        chat("one", &["same", "OLD", "older"])
    );
}

#[test]
fn a_rewrite_at_any_line_gives_the_conversation_of_a_fresh_import() {
    let shape = |home: &Home| {
        let reader = home.store.reader(&home.sessions()[0]).unwrap();
        assert!(interrupted(&reader).unwrap().is_empty());
        let turns = json!(resume(&reader, &Transcript).unwrap().state.turns());
        let turn = |it: &serde_json::Value| {
            json!([it["prompt"], it["status"], it["items"].as_array().unwrap().len()])
        };
        Vec::from_iter(turns.as_array().unwrap().iter().map(turn))
    };
    for sample in SAMPLES {
        let fresh = Home::new();
        fresh.put("t.jsonl", sample);
        fresh.archive();
        for kept in (3..sample.lines().count()).step_by(2) {
            let (home, start) = (Home::new(), head(sample, kept));
            let dropped = head(&sample[start.len()..], 4);
            home.put("t.jsonl", format!("{start}{{\"type\":\"dropped\"}}\n{dropped}"));
            home.archive();
            let journal = home.store.open(&home.sessions()[0], Options::default()).unwrap();
            Projection::resume(&journal, Transcript).unwrap().savepoint(Reason::Manual).unwrap();
            journal.close().unwrap();
            home.put("t.jsonl", sample);
            assert_eq!(home.archive(), [1, 0, 0, 0]);
            assert_eq!(shape(&home), shape(&fresh), "rewritten after line {kept}");
            home.assert_restores();
        }
    }
}

#[test]
fn a_file_that_was_cut_short_takes_nothing_away() {
    let home = Home::new();
    home.put(ONE, chat("one", &["first", "second"]));
    home.archive();
    let stored = home.stored("one");
    home.put(ONE, chat("one", &["first"]));
    assert_eq!((home.archive(), home.stored("one")), ([0, 1, 0, 0], stored));
}

#[test]
fn two_files_with_one_id_get_a_session_each_and_keep_them() {
    let home = Home::new();
    let put = |last: &str| {
        home.put("projects/-a/one.jsonl", chat("one", &["same", last]));
        home.put("projects/-b/one.jsonl", chat("one", &["same"]));
        home.put("projects/-c/one.jsonl", chat("one", &["other", last]));
    };
    put("first");
    assert_eq!(home.archive(), [3, 0, 0, 0]);
    put("second");
    assert_eq!(home.archive(), [2, 1, 0, 0]);
    assert_eq!(home.sessions(), ["one", "one.2", "one.3"]);
    assert_eq!(home.prompts("one.3"), ["other", "second"]);
    home.assert_restores();
}

#[test]
fn a_backup_shares_the_session_until_it_differs() {
    let (home, backup) = (Home::new(), &format!("zz-backup/{ONE}"));
    home.put(ONE, chat("one", &["first", "second"]));
    home.put(backup, chat("one", &["first"]));
    assert_eq!((home.archive(), home.sessions()), ([1, 1, 0, 0], vec!["one".into()]));
    home.put(backup, chat("one", &["first", "elsewhere"]));
    home.archive();
    assert_eq!(home.prompts("one"), ["first", "second"]);
    assert_eq!(home.prompts("one.2"), ["first", "elsewhere"]);
}

#[test]
fn a_rollout_that_is_moved_and_compressed_stays_one_session() {
    let (home, moved) = (Home::new(), "archived_sessions/rollout-1.jsonl");
    home.put("sessions/2026/09/01/rollout-1.jsonl", head(CODEX, 5));
    home.archive();
    fs::remove_dir_all(home.path("tool/sessions")).unwrap();
    home.put(&format!("{moved}.zst"), zstd::encode_all(CODEX.as_bytes(), 3).unwrap());
    assert_eq!(home.archive(), [1, 0, 0, 0]);
    let [session] = &home.sessions()[..] else { panic!("{:?}", home.sessions()) };
    home.export_to(session, "out").unwrap();
    assert!(files(&home.path("out")) == [(moved.to_owned(), CODEX.into())].into());
}

#[test]
fn a_reverted_thread_goes_on_in_its_session_in_one_run_or_two() {
    for is_one_run in [true, false] {
        let home = Home::new();
        home.put(OLD, case("codex-revert-old"));
        if !is_one_run {
            home.archive();
        }
        home.put(NEW, head(&case("codex-revert-new"), 3));
        home.archive();
        home.put(NEW, case("codex-revert-new"));
        home.put(OLD, case("codex-revert-old"));
        assert_eq!(home.archive(), [1, 1, 0, 0]);
        assert_eq!(home.sessions(), ["T1"]);
        assert_eq!(home.prompts("T1"), ["first question", "edited question"]);
        home.assert_restores();

        for name in [OLD, NEW, OLD] {
            home.grow(name, "{\"type\":\"event_msg\",\"payload\":{\"type\":\"new\"}}\n");
            assert_eq!(home.archive(), [1, 1, 0, 0]);
            assert_eq!(home.prompts("T1"), ["first question", "edited question"]);
            home.assert_restores();
        }
    }
}

#[test]
fn an_import_of_a_reverted_thread_finds_its_start_or_names_it() {
    let home = Home::new();
    let import = |session, name| {
        let (text, mut heard) = (case(name), Heard::default());
        let input = Input::from_reader(name, text.as_bytes());
        let outcome = Importer::new().import(&home.store, session, input, &mut heard).unwrap();
        (outcome.new_lines, heard.warnings)
    };
    let (_, warning) = import("alone", "codex-revert-new");
    assert!(warning.contains("7 lines of the rollout T1"), "{warning}");
    assert_eq!(home.prompts("alone"), ["edited question"]);

    import("both", "codex-revert-old");
    for session in ["apart", "both"] {
        assert_eq!(import(session, "codex-revert-new"), (7, String::new()));
        assert_eq!(home.prompts(session), ["first question", "edited question"]);
    }
    assert_eq!(
        [import("both", "codex-revert-old").0, import("both", "codex-revert-new").0],
        [0, 0]
    );
}

#[test]
fn a_fork_that_only_points_at_its_parent_has_the_parents_turns() {
    let home = Home::new();
    let child =
        case("codex-revert-new").replace(r#""id": "T1""#, r#""id": "A0", "forked_from_id": "T1""#);
    home.put(OLD, case("codex-revert-old"));
    home.put("sessions/2026/09/01/rollout-2026-09-01T10-00-35-A0.jsonl", child);
    assert_eq!(home.archive(), [2, 0, 0, 0]);
    assert_eq!(home.prompts("A0"), ["first question", "edited question"]);
    assert_eq!(home.prompts("T1"), ["first question", "UNDONE question"]);
    assert_eq!(home.store.read_meta("A0").unwrap().parents()[0].session_id.as_str(), "T1");
    home.assert_restores();
}

#[test]
fn the_title_follows_the_transcript_unless_a_person_gave_one() {
    let (home, lines) = (Home::new(), case("claude-late-title"));
    for (session, importer, title) in
        [("a", Importer::new(), "Billing rewrite"), ("b", Importer::new().title("Mine"), "Mine")]
    {
        for (importer, text) in [(&importer, head(&lines, 1)), (&Importer::new(), lines.clone())] {
            importer
                .import(&home.store, session, Input::from_reader("t", text.as_bytes()), &mut ())
                .unwrap();
        }
        assert_eq!(home.store.read_meta(session).unwrap().title().unwrap(), title);
    }
}

#[test]
fn an_old_copy_changes_neither_the_name_nor_a_side_file() {
    for (folder, turns) in [("backup/projects/-app", 1), ("backup/projects/-app", 2), ("loose", 1)]
    {
        let (home, prompts) = (Home::new(), ["first", "second"]);
        home.put(ONE, chat("one", &prompts));
        home.put("projects/-app/one/tool-results/a.txt", "new");
        home.archive();
        let sources = files(&home.path("tool"));
        if folder == "loose" {
            fs::remove_dir_all(home.path("tool/projects")).unwrap();
        }
        home.put(&format!("../{folder}/one.jsonl"), chat("one", &prompts[..turns]));
        home.put(&format!("../{folder}/one/tool-results/a.txt"), "old");
        home.archive_at(folder);
        home.export_to("one", "out").unwrap();
        assert!(home.sessions() == ["one"] && files(&home.path("out")) == sources, "{folder}");
    }
}

#[test]
fn an_export_says_if_an_earlier_version_was_longer() {
    let (home, mut heard) = (Home::new(), Heard::default());
    home.put(ONE, chat("one", &["a", "b", "c"]));
    home.archive();
    let end = home.store.reader("one").unwrap().high_watermark().unwrap();
    for prompts in [&["stub"][..], &["another", "stub"]] {
        home.put(ONE, chat("one", prompts));
        home.archive();
    }
    let export = Export::new(&home.store.reader("one").unwrap()).unwrap();
    export.write_to(&home.store, home.path("out"), &mut heard).unwrap();
    assert!(
        heard
            .warnings
            .ends_with(&format!("with 6 lines; to get that, export a fork at offset {end}\n"))
    );
}

#[test]
fn deleting_the_caches_changes_no_outcome() {
    let [backup, other] = ["a-backup", "b-other"].map(|folder| format!("{folder}/{ONE}"));
    let steps: [&[(&str, &[&str])]; 5] = [
        &[(ONE, &["a", "b"])],
        &[(&backup, &["a", "b"]), (&other, &["a", "elsewhere"])],
        &[(ONE, &["a", "rewritten"])],
        &[(&other, &["a", "rewritten", "there"])],
        &[(ONE, &["anew"]), (&other, &["too"])],
    ];
    let [kept, deleted] = [Home::new(), Home::new()];
    for step in steps {
        deleted.delete_caches();
        for home in [&kept, &deleted] {
            step.iter().for_each(|(name, prompts)| home.put(name, chat("one", prompts)));
        }
        assert_eq!(deleted.archive(), kept.archive());
        assert_eq!(deleted.sessions(), kept.sessions());
        assert!(kept.sessions().iter().all(|it| deleted.stored(it) == kept.stored(it)));
    }
    assert_eq!([kept.prompts("one"), kept.prompts("one.2")], [["anew"], ["too"]]);
}

#[test]
fn a_file_that_was_moved_and_rewritten_stays_one_session() {
    let home = Home::new();
    home.put(ONE, chat("one", &["same", "old"]));
    home.archive();
    fs::remove_file(home.source(ONE)).unwrap();
    home.put("projects/-moved/one.jsonl", chat("one", &["same", "new"]));
    assert_eq!((home.archive(), home.sessions()), ([1, 0, 0, 0], vec!["one".into()]));
    home.assert_restores();
}

#[test]
fn a_turn_that_another_program_added_makes_no_second_session_of_an_unchanged_file() {
    let home = Home::new();
    home.put(ONE, chat("one", &["first"]));
    home.archive();
    let turn = journal_checkpoint::AgentEvent::turn_started("t", "mine");
    home.store.open("one", Options::default()).unwrap().append(turn).unwrap();
    assert_eq!((home.archive(), home.sessions()), ([0, 1, 0, 0], vec!["one".into()]));
}
