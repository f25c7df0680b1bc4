//! `fork`, `salvage`, `gc` and `rm`.

use std::fs;

use serde_json::json;

use crate::sandbox::{SAMPLE, Sandbox};

#[test]
fn a_new_session_never_replaces_one_and_a_refused_one_leaves_nothing() {
    let sandbox = Sandbox::with("--chain", SAMPLE);
    sandbox.feed("append other", "{}").ok();
    let before = sandbox.files("sessions");
    for command in ["fork s other", "fork s s", "salvage s other"] {
        sandbox.run(command).fails(6, "session_exists");
    }
    sandbox.run("fork s new --at 14").fails(2, "invalid_offset");
    sandbox.run("fork s new --redact x*").fails(2, "invalid_pattern");
    sandbox.run("fork s new --redact \"command\":\"").fails(2, "unredactable");
    assert!(sandbox.files("sessions") == before);
    assert!(sandbox.run("fork s new --redact absent").ok().stderr.contains("matched nothing"));
}

#[test]
fn gc_skips_what_is_being_written_or_damaged_and_a_dry_run_changes_nothing() {
    let sandbox = Sandbox::new();
    for session in ["busy", "damaged", "quiet"] {
        for _ in 0..2 {
            sandbox.feed(&format!("append {session}"), SAMPLE).ok();
            sandbox.run(&format!("checkpoint {session}")).ok();
        }
    }
    let segment = sandbox.path("sessions/damaged/journal/000001.jsonl");
    fs::write(&segment, fs::read_to_string(&segment).unwrap().replace("leap", "reap")).unwrap();
    fs::create_dir(sandbox.path("sessions/.aside~0")).unwrap();
    let mut writer = sandbox.spawn("append busy --ack");
    writer.ask("{}");

    let before = sandbox.files("sessions/quiet");
    let planned = sandbox.run("gc --keep 1 --dry-run").json();
    assert!(sandbox.files("sessions/quiet") == before);
    let done = sandbox.run("gc --keep 1").json();
    assert_eq!(
        (&planned["removed"], done["removed"].as_array().unwrap().len()),
        (&done["removed"], 2)
    );
    let skipped: Vec<_> = done["skipped"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| [&it["session"], &it["error"]])
        .collect();
    assert_eq!(json!(skipped), json!([["busy", "journal_locked"], ["damaged", "damaged"]]));
    assert_eq!(
        ["busy", "damaged", "quiet"]
            .map(|it| sandbox.files(&format!("sessions/{it}/snapshots")).len()),
        [2, 2, 1]
    );
    sandbox.run("gc --keep 0").fails(2, "usage");
}

#[test]
fn gc_reads_a_session_only_if_it_is_named_or_has_a_file_that_could_go() {
    let sandbox = Sandbox::with("--chain", SAMPLE);
    let segment = sandbox.segment();
    fs::write(&segment, fs::read_to_string(&segment).unwrap().replace("leap", "reap")).unwrap();
    let why_skipped = |command| sandbox.run(command).json()["skipped"][0]["error"].clone();
    assert_eq!([why_skipped("gc"), why_skipped("gc s")], [json!(null), json!("damaged")]);
    fs::write(sandbox.path("sessions/s/HEAD.0.tmp"), "").unwrap();
    assert_eq!(why_skipped("gc"), "damaged");
}

#[test]
fn an_earlier_state_can_be_had_after_gc_took_its_snapshot() {
    let sandbox = Sandbox::new();
    for _ in 0..2 {
        sandbox.feed("append s", SAMPLE).ok();
        sandbox.run("checkpoint s --fold summary").ok();
    }
    sandbox.run("gc s --keep 1").ok();
    assert_eq!(sandbox.run("restore s --to 14").json()["state"]["turns"], 2);
}

#[test]
fn a_pruned_session_does_not_pass_for_a_whole_one() {
    let sandbox = Sandbox::with("--plain --segment-cap 1", SAMPLE);
    fs::remove_file(sandbox.segment()).unwrap();
    sandbox.run("resume s").fails(3, "history_missing");
    assert!(sandbox.human("show s").ok().stderr.contains("pruned"));
    assert_eq!(sandbox.run("salvage s new").json()["gaps"], json!([{"from": 1, "to": 1}]));
}

#[test]
fn rm_frees_the_name_of_a_creation_that_died_and_spares_other_directories() {
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir -p sessions/died sessions/mine; touch sessions/died/writer.flock sessions/mine/notes").ok();
    sandbox.run("rm died --yes").ok();
    sandbox.run("rm mine --yes").fails(5, "session_not_found");
    assert_eq!(
        sandbox.files("sessions").into_keys().collect::<Vec<_>>(),
        [std::path::Path::new("mine/notes")]
    );
}

#[test]
fn rm_asks_first_and_deletes_a_damaged_session_too() {
    let sandbox = Sandbox::with("--chain", SAMPLE);
    fs::write(sandbox.segment(), "garbage\n").unwrap();
    sandbox.run("rm s").fails(2, "not_confirmed");
    for answer in ["", "n\n", "yes please\n"] {
        assert_eq!(sandbox.exec(&["rm", "s"], answer).code, 2);
    }
    assert!(sandbox.segment().exists());
    sandbox.exec(&["rm", "s"], "Y\r\n").ok();
    assert_eq!(fs::read_dir(sandbox.path("sessions")).unwrap().count(), 0);
}

#[test]
fn rm_leaves_no_copy_even_if_an_earlier_rm_was_killed_halfway() {
    let sandbox = Sandbox::with("--chain", SAMPLE);
    for exists in [true, false] {
        sandbox.feed("append copy", SAMPLE).ok();
        fs::rename(sandbox.path("sessions/copy"), sandbox.path("sessions/.aside~0~s")).unwrap();
        let removal = sandbox.run("rm -y s");
        match exists {
            true => drop(removal.ok()),
            false => drop(removal.fails(5, "session_not_found")),
        }
        assert!(sandbox.files("sessions").is_empty());
    }
}

#[test]
fn a_url_in_place_of_the_base_is_refused_without_its_password() {
    let (sandbox, url) = (Sandbox::new(), "postgresql://app:hunter2@db/app");
    for script in [
        format!("journal --json --dir {url} append s </dev/null"),
        format!("RAXOL_SESSIONS_DIR={url} journal --json ls"),
    ] {
        let error = sandbox.shell(&script).fails(2, "unsupported_base").to_string();
        assert!(error.contains("postgresql://") && !error.contains("hunter2"), "{error}");
    }
    assert!(!sandbox.path("postgresql:").exists());
}

#[test]
fn rm_idle_asks_first_has_a_dry_run_and_takes_transcripts_only_by_a_prefix() {
    let sandbox = Sandbox::new();
    sandbox.feed("append old", "{\"ts\":\"2020-01-01\"}\n").ok();
    sandbox.feed("append undated", "{}\n").ok();
    sandbox.feed("import talk -", include_str!("../../samples/claude.jsonl")).ok();
    // The first version left no mark of an import in `meta.json`.
    let released = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/sessions/codex-whole");
    sandbox
        .shell(&format!("cp -R '{released}' '{}'", sandbox.path("sessions/talk-1").display()))
        .ok();
    let removed = |args| {
        Vec::from_iter(sandbox.run(args).ok().lines().iter().map(|it| it["removed"].clone()))
    };

    for bad in ["30", "-30d", "6M", "soon"] {
        assert_eq!(sandbox.exec(&["rm", "--yes", &format!("--idle={bad}")], "").code, 2, "{bad}");
    }
    for bad in ["rm -y old --idle 1d", "rm -y old --dry-run", "rm -y old --prefix o", "rm -y"] {
        assert_eq!(sandbox.run(bad).code, 2, "{bad}");
    }
    sandbox.run("rm --idle 1d").fails(2, "not_confirmed");
    assert_eq!(sandbox.exec(&["rm", "--idle", "1d"], "n\n").code, 2);
    let dry_run = sandbox.run("rm --idle 1d --dry-run").json();
    assert_eq!(dry_run, json!({"removed": "old", "dry_run": true}));

    sandbox.exec(&["rm", "--idle", "1d"], "y\n").ok();
    assert!(removed("rm --idle 1d --yes").is_empty());
    assert_eq!(removed("rm --idle 0s --yes"), ["undated"]);
    assert_eq!(removed("rm --idle 0s --prefix talk --yes"), ["talk", "talk-1"]);
}
