//! `push --all`, `pull --all`, `--replace` and `rm --remote`, on machines that archive transcripts.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{Run, Sandbox, notes};

const CLAUDE: &str = include_str!("../../../samples/claude.jsonl");
const ID: &str = "5d1c7e52-8a40-4b6f-9c3e-2f7a61b0d984";
const PROJECT: &str = "home/.claude/projects/-home-dev-shop";

fn put(machine: &Sandbox, name: &str, content: &str) {
    let path = machine.path(PROJECT).join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

/// Archives the first `lines` of the transcript.
fn archive(machine: &Sandbox, lines: usize) {
    put(
        machine,
        &format!("{ID}.jsonl"),
        &String::from_iter(CLAUDE.split_inclusive('\n').take(lines)),
    );
    machine.run("archive").ok();
}

/// Two machines that have archived the same files, and whose runs saw the side file at different moments.
fn twins() -> [Sandbox; 2] {
    let machines = [Sandbox::new(), Sandbox::new()];
    for (machine, first_run) in machines.iter().zip([8, 12]) {
        put(machine, &format!("{ID}/tool-results/1.txt"), "a long result");
        archive(machine, first_run);
        archive(machine, 16);
    }
    assert_ne!(head(&machines[0], ID), head(&machines[1], ID));
    machines
}

fn head(machine: &Sandbox, id: &str) -> Value {
    machine.run(&format!("verify {id}/")).json()["hash"].clone()
}

fn sessions(machine: &Sandbox, url: &str) -> Vec<String> {
    let lines = machine.run(&format!("ls {url}")).ok().lines();
    let mut ids =
        Vec::from_iter(lines.iter().map(|it| it["session"].as_str().unwrap().replace(ID, "ID")));
    ids.sort();
    ids
}

/// Each session that changed, with the other name that it has on the side that received it.
fn changes(run: Run) -> Vec<String> {
    let line = |it: &Value| {
        format!("{} {}", it["session"].as_str().unwrap(), it["stored_as"].as_str().unwrap_or("-"))
    };
    run.ok().lines().iter().map(|it| line(it).replace(ID, "ID")).collect()
}

const NONE: [&str; 0] = [];

#[test]
fn two_machines_that_archived_one_transcript_are_never_stuck_and_no_chain_is_rewritten() {
    let ([a, b], remote) = (twins(), Sandbox::new());
    let url = remote.path("backup").display().to_string();
    let all = |machine: &Sandbox, verb: &str| changes(machine.run(&format!("{verb} --all {url}")));
    let first_head = head(&a, ID);
    assert_eq!(all(&a, "push"), ["ID -"]);
    for verb in ["push", "pull"] {
        assert_eq!(all(&b, verb), NONE);
        assert!(b.human(&format!("{verb} {ID} {url}")).ok().stdout.starts_with("up to date"));
    }

    for lines in [20, 22] {
        archive(&b, lines);
        assert_eq!(all(&b, "push"), ["ID ID.2"]);
        assert_eq!(all(&b, "pull"), NONE);
        assert_eq!(all(&a, "pull"), ["ID.2 -"]);
        assert_eq!(all(&a, "push"), NONE);
    }
    assert_eq!([head(&a, ID), head(&a, &format!("{ID}.2"))], [first_head, head(&b, ID)]);
    assert_eq!(
        [sessions(&b, ""), sessions(&a, ""), sessions(&a, &url)],
        [&["ID"][..], &["ID", "ID.2"], &["ID", "ID.2"]]
    );

    // Now each machine has the other's chain under the second name.
    archive(&a, 24);
    assert_eq!(all(&a, "push"), ["ID -"]);
    assert_eq!(all(&b, "pull"), ["ID ID.2"]);
    archive(&b, 24);
    assert_eq!(all(&b, "push"), ["ID ID.2"]);
    assert_eq!(all(&b, "pull"), NONE);
    assert_eq!([sessions(&b, ""), sessions(&a, &url)], [["ID", "ID.2"]; 2]);
    assert_eq!(head(&b, &format!("{ID}.2")), head(&a, ID));
}

#[test]
fn a_copy_under_another_name_does_not_bring_back_what_was_removed_or_forked_away() {
    let ([a, b], remote) = (twins(), Sandbox::new());
    let url = remote.path("backup").display().to_string();
    a.run(&format!("push --all {url}")).ok();
    archive(&b, 20);
    b.run(&format!("push --all {url}")).ok();
    a.run(&format!("rm {ID} --yes")).ok();
    assert_eq!(changes(a.run(&format!("pull --all {url}"))), NONE);

    b.run(&format!("fork {ID} clean --redact cart")).ok();
    b.run(&format!("rm {ID} --yes")).ok();
    b.run(&format!("fork clean {ID}")).ok();
    let error = b.run(&format!("push {ID} {url}")).fails(6, "conflict");
    assert!(error["message"].as_str().unwrap().contains(&format!("journal rm {ID} --remote")));
    b.run(&format!("pull --all {url}")).fails(6, "conflict");
    assert_eq!(sessions(&b, ""), ["ID", "clean"]);
}

#[test]
fn a_pull_of_one_transcript_takes_its_other_copies_along_and_rm_tells_of_them() {
    let ([a, b], remote) = (twins(), Sandbox::new());
    let (url, copy) = (remote.path("backup").display().to_string(), format!("{ID}.2"));
    a.run(&format!("push {ID} {url}")).ok();
    archive(&b, 20);
    assert_eq!(b.run(&format!("push {ID} {url}")).json()["stored_as"], copy);
    let pulled = a.run(&format!("pull {ID} {url}")).json();
    assert_eq!([&pulled["copies"], &pulled["subagents"]], [&json!([copy]), &json!([])]);
    assert_eq!(head(&a, &copy), head(&b, ID));
    let removed = a.run(&format!("rm -r {ID} --yes --remote {url}")).ok();
    assert!(removed.stderr.contains(&format!("kept {copy}")), "{removed:?}");
}

#[test]
fn each_failure_is_named_and_gives_the_exit_code() {
    let (here, other) = (Sandbox::with("--chain", &notes(1)), Sandbox::with("--plain", &notes(1)));
    other.run(&format!("push s {}", here.path("backup").display())).ok();
    here.feed("append t", notes(2)).ok();
    let run = here.human("push --all ./backup");
    assert_eq!(run.code, 6);
    assert!(
        run.stdout.starts_with("t: pushed 2 records, at 2:")
            && run.stdout.ends_with("\npushed 1 session; 0 up to date\n")
    );
    assert!(
        run.stderr.starts_with("error[conflict]: s: ")
            && run.stderr.ends_with("1 session could not be pushed; see above\n")
    );
    here.run("pull --all ./backup").fails(6, "conflict");
    for args in ["push --all s ./backup", "push --all", "pull ./backup", "push --all backup"] {
        assert_eq!(here.run(args).code, 2, "{args}");
    }
    assert!(here.human("pull --all ./empty").ok().stderr.contains("there are no sessions in"));
}

#[test]
fn a_person_finds_a_session_by_its_title_and_pulls_it_by_the_start_of_its_id() {
    let (here, there) = (Sandbox::new(), Sandbox::new());
    archive(&here, 24);
    here.run("push --all ./backup").ok();
    let url = here.path("backup").display().to_string();
    let listed = there.run(&format!("ls {url}")).json();
    assert_eq!(listed["last_activity"], here.run("ls").json()["last_activity"]);
    assert!(
        there.human(&format!("ls {url}")).ok().stdout.contains(listed["title"].as_str().unwrap())
    );
    assert!(
        there.human(&format!("pull 5d1c {url}")).ok().stdout.starts_with(&format!("{ID}: pulled"))
    );
}

#[test]
fn rm_asks_before_it_deletes_from_a_remote_and_leaves_the_local_sessions() {
    let here = Sandbox::new();
    put(
        &here,
        &format!("{ID}/subagents/agent-z9.jsonl"),
        &CLAUDE.replace(r#""isSidechain":false"#, r#""isSidechain":true,"agentId":"z9""#),
    );
    archive(&here, 24);
    here.run("push --all ./backup").ok();
    here.run(&format!("rm {ID} --remote ./backup")).fails(2, "not_confirmed");
    here.run("rm mistyped --remote ./backup --yes").fails(5, "session_not_found");
    assert_eq!(sessions(&here, "./backup"), ["ID", "ID.agent-z9"]);

    let asked = here.exec(&["rm", ID, "--remote", "./backup"], "y\ny\n").ok();
    assert!(
        asked.stderr.contains("Also delete 1 subagent") && asked.stdout.lines().count() == 2,
        "{asked:?}"
    );
    assert!(here.human("push --all ./backup").ok().stdout.contains("2 left out"));
    assert_eq!((sessions(&here, "./backup").len(), sessions(&here, "").len()), (0, 2));
    assert_eq!(
        here.run(&format!("push {ID} ./backup")).json()["subagents"],
        json!([format!("{ID}.agent-z9")])
    );
}
