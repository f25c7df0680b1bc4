//! What arrives, and how it is listed.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{Remote, assert_identical, head_offset, records, rewind_head, session, turn, work};
use crate::sandbox::{INTERRUPTED, MODES, SAMPLE, Sandbox, notes, walk};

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
fn with_nothing_new_neither_side_is_written() {
    for (mode, lines) in MODES.into_iter().flat_map(|mode| [(mode, SAMPLE), (mode, "")]) {
        let here = Sandbox::with(mode, lines);
        let remote = Remote::of(&here);
        assert_identical(&here, &remote.copy());
        let before = (session(&here), remote.files());
        assert_eq!(remote.push(&here).json()["pushed"], 0);
        assert_eq!(remote.pull(&here).json()["pulled"], 0);
        assert!(before == (session(&here), remote.files()));
    }
}

#[test]
fn a_remote_that_is_behind_never_shortens_the_local_copy() {
    for mode in MODES {
        let here = Sandbox::with(mode, &notes(2));
        let remote = Remote::of(&here);
        here.feed("append s", notes(3)).ok();
        let before = session(&here);
        let pulled = remote.pull(&here).json();
        assert_eq!([&pulled["last_offset"], &pulled["remote_offset"]], [5, 2]);
        assert!(session(&here) == before);
    }
}

#[test]
fn a_snapshot_that_gc_removed_is_no_error() {
    for mode in MODES {
        let here = Sandbox::with(mode, SAMPLE);
        work(&here, "first");
        work(&here, "second");
        here.run("gc s --keep 1").ok();
        let remote = Remote::new();
        assert_eq!(remote.push(&here).json()["snapshots"], 1);
        assert_identical(&here, &remote.copy());
    }
}

#[test]
fn only_what_verifies_is_pushed() {
    for mode in MODES {
        let (here, remote) = (Sandbox::with(mode, SAMPLE), Remote::new());
        let checkpoint = work(&here, "first");
        let file = here.path("sessions/s").join(checkpoint["snapshot_ref"].as_str().unwrap());
        fs::write(&file, "{}").unwrap();
        assert_eq!(remote.push(&here).fails(3, "snapshot_corrupt")["offset"], checkpoint["offset"]);

        fs::remove_file(file).unwrap();
        let stored = fs::read_to_string(here.segment()).unwrap();
        fs::write(here.segment(), stored.replace("\"id\":3,", "\"id\":4,")).unwrap();
        assert_eq!(remote.push(&here).fails(3, "damaged")["offset"], 3);
        assert_eq!(remote.list().ok().stdout, "");
    }
}

#[test]
fn copies_are_private_whatever_the_source_and_the_umask() {
    for mode in MODES {
        let (here, remote) = (Sandbox::with(&format!("{mode} --shared"), SAMPLE), Remote::new());
        let (there, url) = (Sandbox::new(), remote.url());
        for prompt in ["creates", "fast-forwards"] {
            work(&here, prompt);
            here.shell(&format!("umask 0; journal push s {url}")).ok();
            there.shell(&format!("umask 0; journal pull s {url}")).ok();
        }
        for path in [remote.0.path("remote"), there.path("sessions")].iter().flat_map(|it| walk(it))
        {
            let found = fs::metadata(&path).unwrap().permissions().mode() & 0o777;
            assert_eq!(found, if path.is_dir() { 0o700 } else { 0o600 }, "{}", path.display());
        }
        there.shell(&format!("umask 022; journal pull s {url} --dir open --shared")).ok();
        let segment = fs::metadata(there.path("open/s/journal/000001.jsonl")).unwrap();
        assert_eq!(segment.permissions().mode() & 0o777, 0o644);
    }
}

#[test]
fn a_transfer_that_stops_half_way_is_finished_by_running_it_again() {
    for mode in MODES {
        let here = Sandbox::with(mode, &turn(&"x".repeat(200_000)));
        let remote = Remote::of(&here);
        let (there, fresh, url) = (remote.copy(), Sandbox::new(), remote.url());
        here.feed("append s", turn(&"y".repeat(20_000)).repeat(10)).ok();
        // Blocks of 512 bytes: files can't grow past that size.
        let limited = |sandbox: &Sandbox, verb: &str, blocks: u32| {
            let script = format!("ulimit -f {blocks}; journal {verb} s {url} --json");
            sandbox.shell(&script).fails(1, "io");
        };
        limited(&here, "push", 100);
        assert_eq!(remote.list().json()["last_offset"], 2);
        remote.push(&here).ok();

        // It stops first while staging, then while storing.
        for (blocks, lengths) in [(100, 2..3), (600, 3..22)] {
            limited(&there, "pull", blocks);
            assert!(records(&here).starts_with(&records(&there)));
            assert!(lengths.contains(&records(&there).lines().count()));
        }
        limited(&fresh, "pull", 600);
        fresh.run("status s").fails(5, "session_not_found");
        for sandbox in [&there, &fresh] {
            remote.pull(sandbox).ok();
            assert_identical(&here, sandbox);
            assert_eq!(fs::read_dir(sandbox.path("sessions")).unwrap().count(), 1);
        }
    }
}

#[test]
fn a_pull_finishes_what_a_killed_one_left() {
    for mode in MODES {
        let remote = Remote::of(&Sandbox::with(mode, &notes(4)));
        let there = Sandbox::new();
        fs::create_dir_all(there.path("sessions/.aside~0/session/journal")).unwrap();
        remote.pull(&there).ok();
        assert!(!there.path("sessions/.aside~0").exists());

        rewind_head(&there, 1);
        remote.pull(&there).ok();
        assert_eq!(head_offset(&there), 4);
    }
}

#[test]
fn a_plain_journal_that_was_pruned_still_travels() {
    let here = Sandbox::with("--plain --segment-cap 1", &notes(4));
    let whole = Remote::of(&here);
    let unpruned = whole.copy();
    for number in 1..=2 {
        fs::remove_file(here.path(&format!("sessions/s/journal/00000{number}.jsonl"))).unwrap();
    }
    // Enough pushes to merge the part whose first records are gone from here.
    for _ in 0..17 {
        here.feed("append s", notes(1)).ok();
        whole.push(&here).ok();
    }
    let pruned = Remote::of(&here);
    assert_eq!(pruned.list().json()["records"], 19);
    assert_eq!(records(&pruned.copy()), records(&here));
    assert_eq!(pruned.pull(&unpruned).json()["pulled"], 17);
    assert_eq!(records(&unpruned), records(&whole.copy()));

    let short = Sandbox::with("--plain", &notes(1));
    pruned.pull(&short).fails(3, "history_missing");
}

#[test]
fn a_kept_head_shows_a_remote_that_was_rolled_back_or_rewritten() {
    let here = Sandbox::with("--chain", &notes(2));
    let remote = Remote::of(&here);
    let behind = remote.copy();
    here.feed("append s", notes(2)).ok();
    let pushed = remote.push(&here).json();
    let head = format!("{}:{}", pushed["last_offset"], pushed["hash"].as_str().unwrap());
    assert_eq!(here.human("verify s").stdout.trim(), head);
    let pull =
        |to: &Sandbox, from: &Remote| to.run(&format!("pull s {} --head {head}", from.url()));
    assert_eq!(pull(&Sandbox::new(), &remote).json()["last_offset"], 4);

    let other = Sandbox::with("--chain", &turn("other").repeat(3));
    let rewritten = Remote::of(&other);
    fs::remove_file(remote.newest_manifest()).unwrap();
    for (to, from) in [(&behind, &remote), (&Sandbox::new(), &rewritten), (&other, &rewritten)] {
        let before = to.run("read s").stdout;
        assert_eq!(pull(to, from).fails(3, "head_mismatch")["offset"], 4);
        assert_eq!(to.run("read s").stdout, before);
    }
    pull(&Sandbox::new(), &Remote::of(&Sandbox::with("--plain", SAMPLE)))
        .fails(6, "unchained_journal");
}

#[test]
fn a_mistyped_session_is_not_found_and_nothing_is_created() {
    let (empty, remote) = (Sandbox::new(), Remote::new());
    remote.push(&empty).fails(5, "session_not_found");
    remote.pull(&empty).fails(5, "session_not_found");
    empty.run(&format!("pull ../s {}", remote.url())).fails(2, "invalid_session_id");
    assert!(!empty.path("sessions").exists() && !remote.0.path("remote").exists());
}

#[test]
fn a_folder_may_have_any_name() {
    let here = Sandbox::with("--chain", SAMPLE);
    let url = format!("file://{}/a b/é%231/", here.path("out").display());
    here.exec(&["push", "s", &url], "").ok();
    assert!(here.path("out/a b/é#1/s/manifests").is_dir());
    let there = Sandbox::new();
    there.exec(&["pull", "s", &url], "").ok();
    assert_identical(&here, &there);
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
