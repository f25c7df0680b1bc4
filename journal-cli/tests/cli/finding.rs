//! `find`, `show --at`, and `ls` and `search` on a screen.

use std::fs;

use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::sandbox::{SAMPLE, Sandbox, event};

const CART: &str = "5d1c7e52-8a40-4b6f-9c3e-2f7a61b0d984";
const CLAUDE: &str = include_str!("../../samples/claude.jsonl");

fn samples() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.exec(&["archive", concat!(env!("CARGO_MANIFEST_DIR"), "/samples")], "").ok();
    sandbox
}

fn call(turn: &str, name: &str, arguments: Value, result: &str) -> String {
    event(
        turn,
        "item_completed",
        json!({"item_type": "tool_use", "name": name, "arguments": arguments}),
    ) + &event(
        turn,
        "item_completed",
        json!({"item_type": "tool_result", "name": name, "result": result}),
    )
}

#[test]
fn find_lists_a_session_with_the_command_that_opens_it_there() {
    let sandbox = samples();
    let row = sandbox.run("find CENT cart why").json();
    let prompt = "The cart total is off by a cent. Find out why and fix it.";
    assert_eq!(
        json!([row["session"], row["title"], row["cwd"], row["type"]]),
        json!([CART, "Cart total off by a cent", "/home/dev/shop", "prompt"])
    );
    assert!(prompt.contains(row["text"].as_str().unwrap().trim_matches('…')), "{row}");
    assert_eq!(
        row["last_activity"],
        sandbox.run("ls --cwd /home/dev/shop").json()["last_activity"]
    );

    fs::rename(sandbox.path("sessions"), sandbox.path("my store")).unwrap();
    let listed =
        sandbox.shell("COLUMNS=50 journal --dir 'my store' find 'why cart' cent").ok().stdout;
    let [title, facts, excerpt, command] = listed.lines().collect::<Vec<_>>()[..] else {
        panic!("{listed}")
    };
    assert!(
        title == row["title"] && facts.contains("2026-03-14") && facts.contains("/home/dev/shop")
    );
    assert!(excerpt.width() <= 50 && excerpt.contains("cent"), "{excerpt}");
    assert!(sandbox.shell(command).ok().stdout.contains(prompt));
}

#[test]
fn find_takes_the_filters_of_search_and_says_which_word_is_missing() {
    let sandbox = samples();
    assert_eq!(sandbox.run("find the").ok().lines().len(), 3);
    for flags in
        ["-n 1", "--cwd /home/dev/shop", "-s 5d1c", "cent -t prompt --until 2026-03 --verify"]
    {
        assert_eq!(sandbox.run(&format!("find the {flags}")).ok().lines().len(), 1, "{flags}");
    }
    assert!(sandbox.human("find the -n 2").ok().stderr.contains("the top 2 of 3 sessions"));
    for flags in ["--since 2026-04", "--cwd .", "-t reasoning -T reasoning"] {
        for command in ["find", "search"] {
            let error = sandbox.run(&format!("{command} cent {flags}")).fails(5, "no_match");
            let limit = format!("within the limits of {}", flags.split(' ').next().unwrap());
            assert!(error["message"].as_str().unwrap().contains(&limit), "{error}");
        }
    }
    assert_eq!(
        sandbox.run("find cart zebra").fails(5, "no_match")["message"],
        "no session has \"zebra\""
    );
    sandbox.exec(&["find", " ", "--json"], "").fails(2, "invalid_pattern");
}

#[test]
fn a_search_for_several_words_that_finds_nothing_suggests_find() {
    let sandbox = samples();
    for search in ["-i 'cent cart'", "cent cart"] {
        let run = sandbox.shell(&format!("journal search {search}"));
        assert!(run.code == 5 && run.stderr.contains("`journal find cent cart`"), "{run:?}");
    }
    let run = sandbox.shell("journal search 'password hunter2'");
    assert!(run.stderr.contains("journal find") && !run.stderr.contains("hunter2"), "{run:?}");
    assert!(!sandbox.human("search zebra").stderr.contains("find"));
}

#[test]
fn on_a_terminal_search_groups_its_hits_and_ls_fits() {
    let sandbox = samples();
    // util-linux's `script` lends the command a terminal.
    if sandbox.shell("script --version").code != 0 {
        return eprintln!("not tested: `script` is not installed");
    }
    let on_terminal = |args: &str| {
        let script =
            format!("NO_COLOR=1 script -qec 'stty cols 80 rows 24; journal {args}' /dev/null");
        sandbox.shell(&script).ok().stdout
    };
    let hits = on_terminal("search 1998");
    let lines = Vec::from_iter(hits.lines());
    assert_eq!(lines[..2], ["Cart total off by a cent", &format!("{CART}  2026-03-14 09:21")]);
    assert!(lines.len() > 3 && lines[2..].iter().all(|line| line.contains("1998")), "{hits}");
    assert!(on_terminal("ls").lines().all(|line| line.width() <= 80));
}

#[test]
fn show_at_unfolds_one_record_among_its_neighbours() {
    let log = |word: &str| format!("{}{word}", "line\n".repeat(50));
    let calls = (1..=20).map(|it| {
        call("b", "shell", json!({"command": format!("step{it}.")}), &log(&format!("end{it}.")))
    });
    let turn = event("b", "turn_started", json!({"prompt": "Deploy"})) + &String::from_iter(calls);
    let sandbox = Sandbox::with("--chain", &(SAMPLE.to_owned() + &turn));
    let offset = sandbox.run("find end10.").json()["offset"].take();

    let shown = sandbox.human(&format!("show s --at {offset}")).ok().stdout;
    for part in [
        "turn 3",
        "> Deploy",
        "… 5 earlier items; --turns 3",
        "step6.",
        "end10.",
        "step14.",
        "… 6 later items",
    ] {
        assert!(shown.contains(part), "{part} in {shown}");
    }
    assert!(
        ["leap year", "step5.", "end9.", "step15."].iter().all(|it| !shown.contains(it)),
        "{shown}"
    );
    assert!(shown.contains(&format!("▶ offset {offset}\n  ● shell step10.")), "{shown}");
    assert!(sandbox.human(&format!("show s --at {offset} --full")).ok().stdout.contains("end20."));
    assert_eq!(
        sandbox.run(&format!("show s --at {offset}")).json(),
        sandbox.run("show s --turns 3").json()
    );
    assert_eq!(sandbox.run("show s --at 0").json(), sandbox.run("show s --turns 1").json());
    sandbox.run("show s --at 999").fails(2, "invalid_offset");
}

#[test]
fn show_at_shows_every_hit_of_a_search() {
    let sandbox = samples();
    let side = event("x", "turn_started", json!({"prompt": "on a side branch"}))
        .replace("{\"family", "{\"branch_id\":\"b\",\"family");
    let write = call("x", "write", json!({"content": "first\nof a side effect"}), "");
    sandbox.feed("append s", "{\"note\":\"a side note\"}\n".to_owned() + &side + &write).ok();
    sandbox.feed("blob put s", "a side file").ok();
    sandbox.run("rewind s --to 1").ok();
    let hits =
        sandbox.run("search side.(note|branch|effect|file)|codex-tui|1998|modle").ok().lines();
    assert!(hits.len() >= 7, "{hits:?}");
    for hit in hits {
        let shown = sandbox.human(&format!(
            "show {} --at {}",
            hit["session"].as_str().unwrap(),
            hit["offset"]
        ));
        let shown = shown.ok().stdout;
        assert!(
            shown.split_once('▶').unwrap().1.contains(hit["match"].as_str().unwrap()),
            "{hit} in {shown}"
        );
    }
}

#[test]
fn show_leaves_out_colour_codes_but_not_a_programs_spelling_of_one() {
    let source = r#"const RED = "\u001b[31m";"#;
    let calls = call("t", "test", json!({}), "\x1b[32mok\x1b[0m 3 \x1b[1;31mfailed\x1b[m")
        + &call("t", "cat", json!({}), source);
    let sandbox = Sandbox::with("--chain", &calls);
    for flags in ["", "--full", "--format markdown", "--format html"] {
        let shown = sandbox.human(&format!("show s {flags}")).ok().stdout;
        assert!(shown.contains("ok 3 failed") && shown.contains(source), "{shown}");
    }
}

#[test]
fn ls_fits_the_screen_and_each_id_that_it_prints_opens_its_session() {
    let sandbox = samples();
    let title =
        "長い題名 and then a title that goes on for longer than any screen has room for, on and on";
    for (session, parent) in [
        ("0199a3c4-71be-7d99-b5e8-64c09f2a7e13", None),
        ("0199a3c4-71be-7d99-b5e8-64c09f2a7e13.2", None),
        (&*format!("{CART}.agent-a1b2c3d4e5f607182"), Some(CART)),
        ("order-20260102030405", None),
        ("nightly-run", None),
    ] {
        let mut args = vec!["append", session, "--title", title];
        args.extend(parent.into_iter().flat_map(|parent| ["--parent", parent]));
        sandbox.exec(&args, SAMPLE.replace("leap", session)).ok();
    }
    let rows = sandbox.run("ls").ok().lines();
    for columns in [60, 80, 120, 200] {
        let table = sandbox.shell(&format!("COLUMNS={columns} journal ls")).ok().stdout;
        assert!(table.lines().all(|line| line.width() <= columns), "{table}");
        let names = table.lines().skip(1).filter(|line| !line.starts_with("    "));
        let names = Vec::from_iter(
            names.map(|line| line.trim_start_matches("└ ").split(' ').next().unwrap()),
        );
        assert_eq!(names.len(), rows.len());
        for (name, row) in names.into_iter().zip(&rows) {
            assert_eq!(
                sandbox.run(&format!("verify {name}")).json()["hash"],
                sandbox.run(&format!("verify {}/", row["session"].as_str().unwrap())).json()["hash"],
                "{table}"
            );
        }
    }
    let table = samples().shell("COLUMNS=80 journal ls --cwd /home/dev/shop").ok().stdout;
    assert_eq!(
        table,
        "SESSION   LAST ACTIVITY     TOOL    PROJECT  TITLE\n\
         5d1c7e52  2026-03-14 09:21  claude  shop     Cart total off by a cent\n"
    );
    assert!(sandbox.human("ls").ok().stdout.contains(CART));
}

#[test]
fn ls_keeps_its_columns_where_most_names_are_long() {
    let sandbox = Sandbox::new();
    sandbox.feed("append openai-user_42_a--0ce01df0825ab0c5c3373110772ce144", SAMPLE).ok();
    let table = sandbox.shell("COLUMNS=80 journal ls").ok().stdout;
    assert!(table.contains("\nopenai-user_42_a--0ce01df0  2026-09-21  "), "{table}");
}

#[test]
fn ls_and_usage_know_each_sessions_tool() {
    let sandbox = samples();
    sandbox.feed("append own", SAMPLE).ok();
    let sorted = |command: &str, key: &str| {
        let mut keys =
            Vec::from_iter(sandbox.run(command).ok().lines().iter().map(|it| it[key].to_string()));
        keys.sort();
        keys.join(" ")
    };
    assert_eq!(sorted("ls", "tool"), r#""claude" "codex" "pi" null"#);
    assert_eq!(sorted("usage --by tool", "key"), r#""claude" "codex" "pi" null"#);
    let total = |flags: &str| {
        sandbox
            .human(&format!("usage {flags}"))
            .ok()
            .stdout
            .split_whitespace()
            .last()
            .map(String::from)
    };
    assert_eq!([total("--by tool"), total("--by month")], [total(""), total("")]);
    let months = sandbox.run("usage --by month").ok().lines();
    assert_eq!(Vec::from_iter(months.iter().map(|row| &row["key"])), ["2026-03", "2026-09"]);
}

#[test]
fn ls_and_show_tell_a_rewritten_source_from_an_undo() {
    let sandbox = Sandbox::new();
    for text in [CLAUDE, &CLAUDE.replace("1998", "1999")] {
        assert!(!sandbox.human("ls").ok().stdout.contains("rewritten"));
        fs::write(sandbox.path("t.jsonl"), text).unwrap();
        sandbox.run("archive t.jsonl").ok();
    }
    assert_eq!(sandbox.run("ls").json()["rewritten"], true);
    assert!(sandbox.human("ls").ok().stdout.contains("[rewritten] Cart"));
    for flags in ["", "--format markdown", "--format html"] {
        let shown = sandbox.human(&format!("show 5d1c {flags}")).ok().stdout;
        assert_eq!(shown.matches("source was rewritten from line").count(), 2, "{shown}");
        assert!(
            shown.contains("1998 == 1999") && !shown.to_lowercase().contains("rewind to"),
            "{shown}"
        );
    }
    assert!(sandbox.run("show 5d1c").ok().stderr.contains("source was rewritten"));
}
