//! `read`, `status` and `verify`, and what all commands have in common.

use std::fs;

use serde_json::json;

use crate::sandbox::{MODES, SAMPLE, Sandbox, notes};

#[test]
fn read_prints_the_stored_bytes_and_its_events_can_be_appended_elsewhere() {
    for mode in MODES {
        let sandbox = Sandbox::with(&format!("{mode} --atomic"), SAMPLE);
        sandbox.run("checkpoint s").ok();
        assert_eq!(
            sandbox.human("read s").ok().stdout,
            fs::read_to_string(sandbox.segment()).unwrap()
        );
        let ids = |args: &str| {
            sandbox
                .run(args)
                .ok()
                .lines()
                .iter()
                .map(|it| it["id"].as_u64().unwrap())
                .collect::<Vec<_>>()
        };
        assert_eq!(
            [ids("read s --from 12"), ids("read s --to 2"), ids("read s --from 13 --events")],
            [vec![12, 13, 14], vec![1, 2], vec![13]]
        );
        assert!(ids("read s --from 15").is_empty() && ids("read s --from 3 --to 2").is_empty());

        sandbox.shell("journal read s --events | journal append copy && journal verify copy").ok();
        let payloads = |session| {
            sandbox
                .run(&format!("read {session} --events"))
                .lines()
                .iter()
                .map(|it| it["payload"].clone())
                .collect::<Vec<_>>()
        };
        assert_eq!(payloads("copy"), payloads("s"));
    }
}

#[test]
fn status_gives_every_key() {
    let sandbox = Sandbox::with("--chain", &format!("{SAMPLE}{}", notes(1)));
    sandbox.run("checkpoint s").ok();
    let mut status = sandbox.run("status s").json();
    assert_eq!(status["meta"].take()["chain"], true);
    let hash = &sandbox.run("read s --from 15").json()["hash"];
    assert_eq!(
        status,
        json!({"state": "ok", "records": 15, "last_offset": 15, "tip_offset": 13, "chained": true, "tip_hash": hash,
               "checkpoints": [15], "savepoints": [],
               "snapshots": 1, "snapshots_missing": 0, "snapshots_corrupt": [], "meta": null, "damage": null})
    );
    assert!(sandbox.human("status s").ok().stdout.contains("records      15\n"));
}

#[test]
fn verify_prints_a_head_that_a_later_run_can_be_held_to() {
    let sandbox = Sandbox::with("--chain", &notes(3));
    let head = sandbox.human("verify s").ok().stdout;
    let json = sandbox.run("verify s").json();
    assert_eq!(head, format!("{}:{}\n", json["offset"], json["hash"].as_str().unwrap()));
    sandbox.feed("append s", "{}").ok();
    assert_eq!(sandbox.run(&format!("verify s --head {head}")).json()["offset"], 4);
    for offset in ["2", "9"] {
        sandbox.run(&format!("verify s --head {offset}{}", &head[1..])).fails(3, "head_mismatch");
    }
    sandbox.run("verify s --head 3").fails(2, "usage");
    Sandbox::with("--plain", "{}").run("verify s").fails(6, "unchained_journal");
}

#[test]
fn every_command_refuses_a_bad_id_and_none_creates_a_mistyped_session() {
    let sandbox = Sandbox::with("--chain", SAMPLE);
    let before = sandbox.files("");
    let commands = [
        "read @",
        "status @",
        "verify @",
        "checkpoint @",
        "restore @",
        "resume @",
        "resume @ --close",
        "show @",
        "tail @",
        "tail @ -f",
        "search x @",
        "fork @ new",
        "salvage @ new",
        "gc @",
        "rm @ --yes",
        "export @",
    ];
    for command in commands {
        sandbox.run(&command.replace('@', "typo")).fails(5, "session_not_found");
    }
    for command in commands.into_iter().chain(["append @", "fork s @", "salvage s @", "import @"]) {
        sandbox.run(&command.replace('@', "../x")).fails(2, "invalid_session_id");
    }
    assert!(
        sandbox.files("") == before && fs::read_dir(sandbox.path("sessions")).unwrap().count() == 1
    );
}

#[test]
fn stored_text_cannot_drive_the_terminal() {
    let sandbox = Sandbox::new();
    let evil = "evil\u{1b}]0;x\u{7}\r\u{9b}2J\u{202e}";
    let payload = json!({"prompt": evil, "content": evil, "name": evil, "arguments": {evil: evil}, "reason": evil, "item_type": "tool_use"});
    let lines = ["turn_started", "item_completed", "error"]
        .map(|kind| crate::sandbox::event(evil, kind, payload.clone()));
    sandbox.exec(&["append", "s", "--title", evil], lines.concat()).ok();
    for command in ["status s", "ls", "show s", "show s --full", "search evil"] {
        let printed = sandbox.human(command).ok().stdout;
        assert!(printed.contains("evil\\u{1b}"), "{printed}");
        assert!(
            !printed.contains(|it: char| it != '\n' && it.is_control() || it == '\u{202e}'),
            "{printed}"
        );
    }
}

#[test]
fn colour_follows_the_environment() {
    let sandbox = Sandbox::with("--chain", SAMPLE);
    let is_coloured = |variables| {
        sandbox
            .shell(&format!("unset NO_COLOR; {variables} journal show s"))
            .ok()
            .stdout
            .contains('\u{1b}')
    };
    assert_eq!(
        ["", "CLICOLOR_FORCE=1", "CLICOLOR_FORCE=1 NO_COLOR=1"].map(is_coloured),
        [false, true, false]
    );
}
