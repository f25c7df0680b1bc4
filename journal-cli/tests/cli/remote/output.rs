//! What the commands print, and how they exit.

use std::fs;

use serde_json::{Value, json};

use super::{Remote, assert_identical, records, turn, work};
use crate::sandbox::{INTERRUPTED, MODES, SAMPLE, Sandbox, notes};

const RELEASED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released");

fn keys(result: &Value) -> String {
    result.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_session_goes_on_elsewhere_and_comes_back_identical() {
    for mode in MODES {
        let here = Sandbox::with(&format!("{mode} --segment-cap 2KiB --title trip"), SAMPLE);
        here.run("checkpoint s").ok();
        here.feed("append s --atomic", INTERRUPTED).ok();
        let (remote, there) = (Remote::new(), Sandbox::new());
        let (pushed, pulled) = (remote.push(&here).json(), remote.pull(&there).json());
        assert_eq!([&pushed["pushed"], &pulled["pulled"]], [16, 16]);
        assert_eq!([&pushed["snapshots"], &pulled["snapshots"]], [1, 1]);
        assert_eq!(pulled["created"], true);
        assert_identical(&here, &there);

        there.run("resume s --close").ok();
        work(&there, "go on");
        remote.push(&there).ok();
        assert_eq!(remote.pull(&here).json()["created"], false);
        assert_identical(&here, &there);
        assert_eq!(here.run("restore s").json(), there.run("restore s").json());
    }
}

#[test]
fn the_results_have_the_documented_keys() {
    let (here, remote) = (Sandbox::with("--chain", &notes(1)), Remote::new());
    let push = "blobs bytes hash last_offset pending pushed requests session snapshots subagent_records subagents";
    assert_eq!(keys(&remote.push(&here).json()), push);
    let pull = "blobs bytes created hash last_offset pulled remote_offset requests session snapshots \
         subagent_records subagents";
    assert_eq!(keys(&remote.pull(&here).json()), pull);
    let list =
        "bytes chained hash last_activity last_offset pushed_at pushes records session title";
    assert_eq!(keys(&remote.list().json()), list);
}

#[test]
fn a_person_is_told_what_moved() {
    let (here, remote) = (Sandbox::with("--plain", ""), Remote::new());
    let say = |verb| here.human(&format!("{verb} s {}", remote.url())).ok().stdout;
    let snapshot = work(&here, "first")["snapshot_ref"].as_str().unwrap().to_owned();
    let (snapshot, aside) = (here.path("sessions/s").join(snapshot), here.path("aside"));
    fs::rename(&snapshot, &aside).unwrap();
    assert_eq!(say("push"), "pushed 3 records, at offset 3\n");
    fs::rename(&aside, &snapshot).unwrap();
    assert_eq!(say("push"), "pushed 1 snapshot, at offset 3\n");
    fs::remove_file(&snapshot).unwrap();
    assert_eq!(say("pull"), "pulled 1 snapshot, at offset 3\n");
    work(&here, "second");
    assert_eq!(say("pull"), "up to date, at offset 6; the remote is behind, at offset 3\n");
    assert_eq!(say("push"), "pushed 3 records and 1 snapshot, at offset 6\n");
}

#[test]
fn the_release_s_remote_gives_back_the_newest_snapshot_of_each_fold() {
    let here = Sandbox::new();
    here.shell(&format!("cp -R '{RELEASED}/sessions' '{RELEASED}/remote' .")).ok();
    let url = format!("file://{}", here.path("remote").display());
    for session in ["chain", "plain"] {
        let dir = format!("sessions/{session}/snapshots");
        here.run(&format!("gc {session} --keep 1")).ok();
        let newest = here.files(&dir);
        // First as the release left it, and then after a push.
        for _ in 0..2 {
            fs::remove_dir_all(here.path(&dir)).unwrap();
            assert_eq!(here.run(&format!("pull {session} {url}")).json()["snapshots"], 3);
            assert!(here.files(&dir) == newest);
            assert_eq!(here.run(&format!("push {session} {url}")).json()["snapshots"], 0);
        }
    }
}

#[test]
fn a_refusal_has_its_exit_code_and_names_the_command_that_helps() {
    let remote = Remote::of(&Sandbox::with("--plain", &notes(2)));
    let (empty, behind) = (Sandbox::new(), remote.copy());
    let ahead = remote.copy();
    ahead.feed("append s", notes(1)).ok();
    remote.push(&ahead).ok();
    let diverged = Sandbox::with("--plain", &turn("other"));
    let missing = empty.run(&format!("pull t {}", remote.url()));
    let table = [
        (remote.push(&behind), 6, "conflict", json!(3), "journal pull s"),
        (remote.push(&diverged), 6, "conflict", json!(1), "journal fork s NEW"),
        (remote.pull(&diverged), 6, "conflict", json!(1), "journal fork s NEW"),
        (missing, 5, "session_not_found", Value::Null, "journal ls"),
    ];
    for (run, code, name, offset, advice) in table {
        assert_eq!(run.fails(code, name)["offset"], offset);
        assert!(run.stderr.contains(advice), "{run:?}");
    }

    let mut writer = behind.spawn("append s --ack");
    writer.ask("{}");
    ahead.feed("append s", notes(1)).ok();
    remote.push(&ahead).ok();
    assert_eq!(remote.pull(&behind).fails(4, "journal_locked")["pid"], writer.child.id());
}

#[test]
fn a_pull_takes_the_head_that_a_push_printed() {
    let (here, remote) = (Sandbox::with("--chain", &notes(2)), Remote::new());
    let said = here.human(&format!("push s {}", remote.url())).ok().stdout;
    let head = said.trim().rsplit(' ').next().unwrap();
    assert_eq!(here.human("verify s").stdout.trim(), head);
    let pull = |from: &Remote| Sandbox::new().run(&format!("pull s {} --head {head}", from.url()));
    assert_eq!(pull(&remote).json()["last_offset"], 2);
    let other = Remote::of(&Sandbox::with("--chain", &turn("other")));
    assert_eq!(pull(&other).fails(3, "head_mismatch")["offset"], 2);
}

#[test]
fn ls_gives_each_head_and_goes_on_past_a_damaged_session() {
    let here = Sandbox::with("--chain", &notes(3));
    let remote = Remote::of(&here);
    here.feed("append t --plain", notes(2)).ok();
    here.run(&format!("push t {}", remote.url())).ok();
    fs::create_dir_all(remote.0.path("remote/uncommitted/records")).unwrap();
    fs::write(remote.0.path("remote/README"), "").unwrap();

    let heads = |run: crate::sandbox::Run| -> Vec<_> {
        run.lines().iter().map(|it| json!([it["session"], it["last_offset"], it["hash"]])).collect()
    };
    let hash = &here.run("verify s").json()["hash"];
    assert_eq!(heads(remote.list().ok()), [json!(["s", 3, hash]), json!(["t", 2, null])]);
    assert_eq!(remote.list().lines()[0]["bytes"], records(&here).len());
    let shown = here.human(&format!("ls {}", remote.url())).ok().stdout;
    assert!(shown.contains(here.human("verify s").stdout.trim()), "{shown}");

    fs::write(remote.newest_manifest(), "").unwrap();
    remote.list().fails(3, "damaged");
    assert_eq!(heads(remote.list()), [json!(["t", 2, null])]);
}
