//! `archive` and `export --to`. The library's tests have the rules; these have what the command adds.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const CLAUDE: &str = include_str!("../../samples/claude.jsonl");
const CODEX: &str = include_str!("../../samples/codex.jsonl");
const PI: &str = include_str!("../../samples/pi.jsonl");

const CART: &str = "projects/-home-dev-shop/5d1c7e52-8a40-4b6f-9c3e-2f7a61b0d984.jsonl";

fn put(sandbox: &Sandbox, path: &str, content: &str) {
    fs::create_dir_all(sandbox.path(path).parent().unwrap()).unwrap();
    fs::write(sandbox.path(path), content).unwrap();
}

fn counts(imported: u64, unchanged: u64, skipped: u64, failed: u64) -> Value {
    json!({"imported": imported, "unchanged": unchanged, "skipped": skipped, "failed": failed, "mended": 0, "removed": 0, "rewritten": 0})
}

#[test]
fn with_no_path_the_tools_own_folders_are_archived_and_can_be_put_back() {
    let sandbox = Sandbox::new();
    assert!(sandbox.human("archive").ok().stderr.contains("none of the tools' folders is there"));
    put(&sandbox, &format!("home/.claude/{CART}"), CLAUDE);
    put(&sandbox, "home/.codex/archived_sessions/rollout-1.jsonl", CODEX);
    put(&sandbox, "home/.pi/agent/sessions/--notes--/1.jsonl", PI);
    put(&sandbox, "home/.claude/projects/-home-dev-shop/memory/MEMORY.md", "# Notes");
    assert_eq!(sandbox.human("archive").ok().stdout, "archived 3 transcripts, 1 skipped\n");
    assert_eq!(sandbox.run("archive").json(), counts(0, 3, 1, 0));

    fs::remove_dir_all(sandbox.path("home/.claude")).unwrap();
    let files = sandbox.run("export 5d1c --to home/.claude").json();
    assert_eq!(files["files"], json!([format!("home/.claude/{CART}")]));
    assert_eq!(fs::read_to_string(sandbox.path("home/.claude").join(CART)).unwrap(), CLAUDE);
    assert_eq!(sandbox.run("archive").json(), counts(0, 3, 0, 0));

    put(&sandbox, &format!("home/.claude/{CART}"), "other");
    sandbox.run("export 5d1c --to home/.claude").fails(6, "conflict");
}

#[test]
fn the_tools_variables_take_the_place_of_their_folders() {
    for (variable, path) in [
        ("CLAUDE_CONFIG_DIR=other", "other/projects/p/1.jsonl"),
        ("CODEX_HOME=other", "other/sessions/2026/01/02/1.jsonl"),
        ("PI_CODING_AGENT_DIR='~/other'", "home/other/sessions/p/1.jsonl"),
        ("PI_CODING_AGENT_SESSION_DIR=other", "other/1.jsonl"),
    ] {
        let sandbox = Sandbox::new();
        put(&sandbox, path, PI);
        assert_eq!(sandbox.run("archive").json(), counts(0, 0, 0, 0));
        assert_eq!(
            sandbox.shell(&format!("{variable} journal archive --json")).json(),
            counts(1, 0, 0, 0)
        );
    }
}

#[test]
fn each_failure_is_named_and_the_first_gives_the_exit_code() {
    let sandbox = Sandbox::new();
    put(&sandbox, "in/good.jsonl", PI);
    put(&sandbox, "in/array.jsonl", "[{\"a\":1}]\n");
    let run = sandbox.run("archive missing in");
    assert_eq!(run.fails(1, "io")["message"], "2 files could not be archived");
    assert_eq!(run.lines(), [counts(1, 0, 0, 2)]);
    assert!(
        run.stderr.contains("could not read missing") && run.stderr.contains("in/array.jsonl: ")
    );
}

#[test]
fn a_watch_reports_each_change_and_ends_well_on_a_signal() {
    let sandbox = Sandbox::new();
    put(&sandbox, "in/1.jsonl", PI);
    let mut watch = sandbox.spawn("archive in --watch");
    assert_eq!(watch.next_line().trim(), "archived 1 transcript");
    put(&sandbox, "elsewhere.jsonl", CODEX);
    fs::rename(sandbox.path("elsewhere.jsonl"), sandbox.path("in/2.jsonl")).unwrap();
    assert_eq!(watch.next_line().trim(), "archived 1 transcript");
    sandbox.shell(&format!("kill {}", watch.child.id())).ok();
    assert_eq!(watch.child.wait().unwrap().code(), Some(0));
}

#[cfg(feature = "remote")]
#[test]
fn a_pulled_archive_has_the_latest_title_and_gives_the_files_back() {
    let sandbox = Sandbox::new();
    let url = format!("file://{}", sandbox.path("remote").display());
    let (id, renamed) = (
        "5d1c7e52-8a40-4b6f-9c3e-2f7a61b0d984",
        json!({"type": "custom-title", "customTitle": "Renamed"}),
    );
    put(&sandbox, &format!("in/{}/tool-results/1.txt", CART.trim_end_matches(".jsonl")), "large");
    for text in [CLAUDE.to_owned(), format!("{CLAUDE}{renamed}")] {
        put(&sandbox, &format!("in/{CART}"), &text);
        sandbox.run("archive in").ok();
        sandbox.run(&format!("push {id} {url}")).ok();
    }
    sandbox.run(&format!("pull {id} {url} --dir pulled")).ok();
    assert_eq!(
        sandbox.run(&format!("status {id} --dir pulled")).json()["meta"]["title"],
        "Renamed"
    );
    sandbox.run(&format!("export {id} --dir pulled --to out")).ok();
    assert_eq!(sandbox.files("out"), sandbox.files("in"));
}

#[test]
fn the_folder_in_pis_settings_is_archived() {
    let sandbox = Sandbox::new();
    put(&sandbox, "home/.pi/agent/settings.json", r#"{"sessionDir": "~/history"}"#);
    put(&sandbox, "home/history/1.jsonl", PI);
    assert_eq!(sandbox.run("archive").json(), counts(1, 0, 0, 0));
}

#[test]
fn a_run_that_meets_damage_exits_3_and_an_export_prints_what_it_has_written() {
    let (sandbox, id) = (Sandbox::new(), "5d1c7e52-8a40-4b6f-9c3e-2f7a61b0d984");
    put(&sandbox, &format!("in/{CART}"), CLAUDE);
    sandbox.run("archive in --no-pack").ok();
    let segment = sandbox.path(&format!("sessions/{id}/journal/000001.jsonl"));
    let text = fs::read_to_string(&segment).unwrap();
    fs::write(&segment, text.replace("slow ones", "fast ones")).unwrap();
    let run = sandbox.run("export 5d1c --to partly");
    run.fails(3, "damaged");
    assert_eq!(run.lines()[0]["files"], json!([format!("partly/{CART}")]));

    let run = sandbox.run("archive missing in --verify");
    let message = "found damage in 1 session, and 1 file could not be archived";
    assert_eq!(run.fails(3, "damaged")["message"], message);
    assert_eq!(run.lines()[0]["mended"], 1);
    assert!(run.stderr.contains(&format!("`journal rm {id}.damaged`")), "{run:?}");
    assert_eq!(sandbox.run("archive in --verify").json(), counts(0, 1, 0, 0));
    assert_eq!(sandbox.run("export 5d1c").ok().stdout, CLAUDE);
}

#[test]
fn a_watch_takes_in_a_rename_in_codexs_index() {
    let (sandbox, id) = (Sandbox::new(), "0199a3c4-71be-7d20-b5e8-64c09f2a7e13");
    put(&sandbox, &format!("in/sessions/2026/03/14/rollout-2026-03-14T09-20-01-{id}.jsonl"), CODEX);
    let mut watch = sandbox.spawn("archive in/sessions --watch");
    watch.next_line();
    put(&sandbox, "in/session_index.jsonl", &json!({"id": id, "thread_name": "Named"}).to_string());
    assert_eq!(watch.next_line().trim(), "archived 1 transcript");
    assert_eq!(sandbox.run(&format!("status {id}")).json()["meta"]["title"], "Named");
    sandbox.shell(&format!("kill {}", watch.child.id())).ok();
    watch.child.wait().unwrap();
}

#[test]
fn rm_keeps_a_transcript_out_until_it_is_asked_for_again() {
    let (sandbox, id) = (Sandbox::new(), "5d1c7e52-8a40-4b6f-9c3e-2f7a61b0d984");
    put(&sandbox, &format!("in/{CART}"), CLAUDE);
    sandbox.run("archive in").ok();
    let error = sandbox.run("rm 5d1c --yes").fails(5, "session_not_found");
    assert!(error["message"].as_str().unwrap().ends_with(&format!("`journal rm {id}`")));

    let again = format!("archive --again {id}");
    assert!(sandbox.human(&format!("rm {id} --yes")).ok().stdout.contains(&again));
    let printed = sandbox.human("archive in").ok().stdout;
    assert_eq!(printed, "archived 0 transcripts, 1 left out as removed\n");
    let error = sandbox.run("archive in --again 5d1c").fails(5, "session_not_found");
    assert!(error["message"].as_str().unwrap().contains(id));
    assert_eq!(sandbox.run(&format!("{again} in")).json(), counts(1, 0, 0, 0));

    let expired = sandbox.run("rm --idle 0s --prefix 5d --yes").json();
    assert_eq!(expired, json!({"removed": id, "stays_out": true}));
    assert_eq!(sandbox.run("archive in").json()["removed"], 1);
    fs::remove_file(sandbox.path("in").join(CART)).unwrap();
    assert!(sandbox.human(&format!("{again} in")).ok().stderr.contains("found no transcript"));
}
