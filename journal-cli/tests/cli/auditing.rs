//! `verify` of a whole store, and each kind of tampering that `verify --against` must name.

use std::fs;

use serde_json::json;

use crate::sandbox::{Run, Sandbox, notes};

const CLAUDE: &str = include_str!("../../samples/claude.jsonl");

/// Each session, what is done to it after its head was kept, and its verdict then. `backup` is a copy of the store
/// from when each session had only its first three records.
const CHANGES: [(&str, &str, &str); 12] = [
    ("altered-blob", "echo forged > sessions/$S/blobs/$(ls sessions/$S/blobs)", "rewritten"),
    ("cut-file", "f=sessions/$S/journal/000001.jsonl; head -n 3 $f > x; mv x $f", "cut"),
    (
        "cut-tail",
        "journal fork $S x --at 4 && rm -r sessions/$S && mv sessions/x sessions/$S",
        "cut",
    ),
    ("deleted", "rm -r sessions/$S", "missing"),
    ("deleted-blob", "rm -r sessions/$S/blobs", "rewritten"),
    ("edited", "f=sessions/$S/journal/000001.jsonl; sed s/note/nope/ $f > x; mv x $f", "rewritten"),
    ("grown", "echo '{}' | journal append $S", "grown"),
    ("older-copy", "rm -r sessions/$S && cp -R backup/$S sessions/", "cut"),
    (
        "rechained",
        "journal read $S --events | sed s/note/nope/ > x; rm -r sessions/$S; journal append $S < x",
        "rewritten",
    ),
    (
        "unchained",
        "journal read $S --events > x; rm -r sessions/$S; journal append $S --plain < x",
        "rewritten",
    ),
    ("untouched", "journal pack $S", "unchanged"),
    ("used-for-a-fork", "journal fork $S young", "unchanged"),
];

fn verdicts(run: &Run) -> Vec<(String, String)> {
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    run.lines().iter().map(|row| (text(&row["session"]), text(&row["verdict"]))).collect()
}

#[test]
fn each_kind_of_tampering_is_named() {
    let sandbox = Sandbox::new();
    for (session, ..) in CHANGES {
        sandbox.feed(&format!("append {session}"), notes(3)).ok();
    }
    sandbox.shell("cp -R sessions backup").ok();
    for (session, ..) in CHANGES {
        sandbox.feed(&format!("blob put {session}"), "a side file").ok();
        sandbox.feed(&format!("append {session}"), notes(2)).ok();
    }
    sandbox.shell("journal verify > heads.txt && journal verify --json > heads.jsonl").ok();
    let mut evidence = vec!["heads.txt", "heads.jsonl"];
    if cfg!(feature = "remote") {
        sandbox.run("push --all ./remote").ok();
        evidence.push("remote");
    }
    for against in &evidence {
        let printed = sandbox.human(&format!("verify --against {against}")).ok().stdout;
        assert_eq!(printed, "checked 12 sessions, 12 unchanged\n");
    }

    for (session, change, _) in CHANGES {
        sandbox.shell(&format!("S={session}; {change}")).ok();
    }
    let expected = CHANGES.map(|(session, _, verdict)| (session, verdict));
    let expected = expected.into_iter().chain([("young", "new")]);
    let expected = Vec::from_iter(expected.map(|(a, b)| (a.to_owned(), b.to_owned())));
    for against in &evidence {
        let run = sandbox.run(&format!("verify --against {against}"));
        let error = run.fails(3, "head_mismatch");
        assert_eq!(error["message"], "9 sessions are cut, rewritten or missing");
        assert_eq!(verdicts(&run), expected, "{against}");
    }

    let run = sandbox.human("verify --against heads.txt");
    let cut = "cut        older-copy: it ends at offset 3, but it had reached offset 6\n";
    assert!(run.stdout.contains(cut) && !run.stdout.contains("untouched"), "{run:?}");
    assert!(run.stderr.contains("journal blob erase deleted-blob "), "{run:?}");
    assert_eq!(sandbox.run("verify untou --against heads.txt").json()["verdict"], "unchanged");
    let one = sandbox.run("verify deleted --against heads.txt");
    assert_eq!((one.code, &one.lines()[0]["verdict"]), (3, &json!("missing")));
}

#[test]
fn the_list_has_each_head_and_a_bad_session_stops_no_other() {
    let sandbox = Sandbox::with("--chain", &notes(3));
    sandbox.feed("append plain --plain", notes(1)).ok();
    sandbox.feed("blob put whole", "content").ok();
    let head = |session: &str| sandbox.human(&format!("verify {session}")).ok().stdout;
    let list = sandbox.human("verify").ok().stdout;
    assert!(list.starts_with("plain 1:"), "{list}");
    assert!(list.ends_with(&format!("\ns {}whole {}", head("s"), head("whole"))), "{list}");
    let row = &sandbox.run("verify").ok().lines()[1];
    assert_eq!(row, &json!({"session": "s", "offset": 3, "hash": head("s")[2..].trim()}));

    let text = fs::read_to_string(sandbox.segment()).unwrap();
    fs::write(sandbox.segment(), text.replacen("note", "nope", 1)).unwrap();
    let run = sandbox.human("verify");
    assert_eq!((run.code, run.stdout.lines().count()), (3, 2));
    assert!(run.stderr.starts_with("error[damaged]: s: "), "{run:?}");

    sandbox.run("rm s --yes").ok();
    fs::remove_dir_all(sandbox.path("sessions/whole/blobs")).unwrap();
    sandbox.run("verify").fails(3, "blob_gone");
}

#[test]
fn evidence_that_proves_nothing_is_refused() {
    let sandbox = Sandbox::with("--chain", &notes(1));
    let list = sandbox.human("verify").ok().stdout;
    assert_eq!(sandbox.feed("verify --against -", &list).json()["verdict"], "unchanged");
    sandbox.feed("verify --against -", "").fails(3, "no_evidence");
    sandbox.feed("verify --against -", &list[..40]).fails(2, "invalid_list");
    assert_ne!(sandbox.run("verify --against absent.txt").code, 0);
    sandbox.feed("verify typo --against -", &list).fails(5, "session_not_found");
}

#[cfg(feature = "remote")]
#[test]
fn a_folder_is_taken_for_a_remote_however_it_is_named() {
    let sandbox = Sandbox::with("--chain", &notes(1));
    sandbox.run("push --all ./backup").ok();
    let path = sandbox.path("backup").display().to_string();
    for name in ["backup", "./backup", &path, &format!("file://{path}")] {
        let run = sandbox.exec(&["verify", "--json", "--against", name], "");
        assert_eq!(run.json()["verdict"], "unchanged", "{name}");
    }
}

#[cfg(feature = "remote")]
#[test]
fn tampering_with_the_remote_too_is_named() {
    // Manifests count down, so the newest is listed first.
    let manifest =
        |place: u32| format!("remote/s/manifests/$(ls remote/s/manifests | sed -n {place}p)");
    let forge =
        "journal read s --events | sed s/note/nope/ > x; rm -r sessions/s; journal append s < x";
    let changes = [
        (format!("rm {}", manifest(2)), "rewritten", "push 2 is missing"),
        (format!("echo '{{}}' > {}", manifest(3)), "rewritten", "push 1 can't be read"),
        (format!(": > {}", manifest(3)), "rewritten", "push 1 can't be read"),
        ("journal rm s --yes --remote ./remote".into(), "rewritten", "removed from the remote"),
        (
            "journal rm s --yes --remote ./remote; journal rm s --yes".into(),
            "missing",
            "removed from the remote",
        ),
        (
            format!("{forge}; journal rm s --yes --remote ./remote; journal push s ./remote"),
            "rewritten",
            "removed from the remote",
        ),
        // The newest manifest is now the forged session's own, and only the older ones give it away.
        (
            format!(
                "{forge}; for n in 1 2 3 4; do echo '{{}}' | journal append s; journal push s ./other; done
                 cp other/s/manifests/$(ls other/s/manifests | head -n 1) remote/s/manifests/"
            ),
            "rewritten",
            "up to offset 1 ",
        ),
        ("journal redact s -e hunter2 --yes".into(), "rewritten", "it was replaced"),
        (
            "journal redact s -e hunter2 --yes; journal push s ./remote --replace".into(),
            "rewritten",
            "replaced by generation 1",
        ),
    ];
    for (change, verdict, reason) in changes {
        let sandbox = Sandbox::new();
        for _ in 0..3 {
            sandbox.feed("append s", r#"{"note":"hunter2"}"#).ok();
            sandbox.run("push s ./remote").ok();
        }
        assert_eq!(sandbox.run("verify --against ./remote").json()["verdict"], "unchanged");
        sandbox.shell(&format!("set -e; {change}")).ok();
        let run = sandbox.run("verify --against ./remote");
        run.fails(3, "head_mismatch");
        let row = &run.lines()[0];
        assert_eq!(row["verdict"], verdict, "{change}: {row}");
        assert!(row["reason"].as_str().unwrap().contains(reason), "{change}: {row}");

        sandbox.shell("rm -r remote/*; echo '{}' | journal append t").ok();
        sandbox.run("verify --against ./remote").fails(3, "no_evidence");
    }
}

#[test]
fn an_edited_transcript_is_said_to_be_rewritten_and_its_session_only_grows() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("cart.jsonl"), CLAUDE).unwrap();
    sandbox.shell("journal archive cart.jsonl && journal verify > heads.txt").ok();
    let edited = CLAUDE.replacen("off by a cent", "off by a mile", 1);
    assert_ne!(edited, CLAUDE);
    fs::write(sandbox.path("cart.jsonl"), edited).unwrap();
    let run = sandbox.human("archive cart.jsonl").ok();
    assert_eq!(run.stdout, "archived 1 transcript, 1 rewritten at the source\n");
    assert!(run.stderr.contains("cart.jsonl") && run.stderr.contains("rewritten from line"));
    assert_eq!(sandbox.run("verify --against heads.txt").json()["verdict"], "grown");
}
