//! What keeps a large store pleasant: prefixes, filters, ranges, the pager, subagents, and `usage`.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{Run, SAMPLE, Sandbox, event};

/// 2026-09-21 00:00 UTC, and an hour, in microseconds.
const MONDAY: i64 = 1_789_948_800_000_000;
const HOUR: i64 = 3_600_000_000;

fn meta(turn: &str, event_type: &str, payload: Value) -> String {
    event(turn, event_type, payload).replace("\"loop\"", "\"meta\"")
}

/// A whole turn, `hours` into that Monday.
fn turn(prompt: &str, hours: i64, input_tokens: u64) -> String {
    let usage = json!({"usage": {"input_tokens": input_tokens, "output_tokens": 1}, "model": "m"});
    let lines = event(prompt, "turn_started", json!({"prompt": prompt}))
        + &event(prompt, "turn_completed", usage);
    lines.replace("{\"family\"", &format!("{{\"ts\":{},\"family\"", MONDAY + hours * HOUR))
}

/// `ab1` has the subagent `ab1.agent-1`, which has `zz`. `ab2` worked in the folder `app`.
fn family() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.feed("append ab1", turn("needle one", 1, 1000)).ok();
    sandbox.feed("append ab1.agent-1 --parent ab1", turn("needle two", 2, 200)).ok();
    sandbox.feed("append zz --parent ab1.agent-1", turn("needle three", 30, 30)).ok();
    fs::write(sandbox.path("events"), turn("needle four", 23, 1_234_567)).unwrap();
    sandbox.shell("mkdir -p app/src && cd app/src && journal append ab2 ../../events").ok();
    sandbox
}

fn column(run: Run, key: &str) -> String {
    let rows = run.ok().lines();
    Vec::from_iter(rows.iter().map(|row| row[key].as_str().unwrap_or("-"))).join(" ")
}

#[test]
fn a_prefix_will_do_for_reading_and_never_for_writing() {
    let sandbox = Sandbox::new();
    sandbox.feed("append long-name", SAMPLE).ok();
    sandbox.run("checkpoint long-name").ok();
    let blob = sandbox.feed("blob put long-name", "abc").json()["$blob"].take();
    let blob = blob.as_str().unwrap();
    let reading = ["show _", "read _", "tail _", "status _", "verify _"];
    for command in
        reading.into_iter().chain(["search leap _", "usage _", &format!("blob get _ {blob}")])
    {
        let run = |name| sandbox.human(&command.replacen('_', name, 1)).ok().stdout;
        assert_eq!(run("lo"), run("long-name"), "{command}");
    }
    for command in
        ["rm lo -y", "resume lo --close", "checkpoint lo", "rewind lo --to 0", "gc lo", "show lo/"]
    {
        sandbox.run(command).fails(5, "session_not_found");
    }
    assert_eq!(sandbox.run("salvage lo saved").json()["source"], "long-name");
    sandbox.run("fork lo long-fork").ok();
    let meta = sandbox.run("status long-f").json()["meta"].take();
    assert_eq!(meta["forked_from"]["session"], "long-name");
    let error = sandbox.run("show lo").fails(2, "ambiguous_session");
    assert!(error["message"].as_str().unwrap().contains("long-fork, long-name"), "{error}");
}

#[test]
fn a_harness_never_gets_the_state_of_a_session_with_a_longer_name() {
    let (sandbox, uuid) = (Sandbox::new(), "5d1c0a4e-7b1f-4c55-9d0e-3f6a2b8c9e10");
    for session in ["user-alice", uuid] {
        sandbox.feed(&format!("append {session}"), SAMPLE).ok();
        sandbox.run(&format!("checkpoint {session}")).ok();
    }
    for command in ["restore", "resume"] {
        let run = |name| sandbox.run(&format!("{command} {name}"));
        run("user-al").fails(5, "session_not_found");
        assert_eq!(run("user-alice/").json(), run("user-alice").json());
        assert_eq!(run("5d1c").json(), run(uuid).json());
    }
}

#[test]
fn ls_shows_subagents_under_their_parent_and_can_be_limited() {
    let sandbox = family();
    assert_eq!(column(sandbox.run("ls"), "parent"), "- - ab1 ab1.agent-1");
    let table = sandbox.human("ls").ok().stdout;
    let starts = table.lines().skip(1).map(|line| line.split("2026").next().unwrap());
    assert_eq!(
        Vec::from_iter(starts),
        ["ab2            ", "ab1            ", "└ ab1.agent-1  ", "  └ zz         "]
    );
    for (flags, sessions) in [
        ("-n 1", "ab2"),
        ("-n 2", "ab2 ab1 ab1.agent-1 zz"),
        ("--since 2026-09-22", "zz"),
        ("--after 2026-09-21T02:00 --before 2026-09-21", "ab2 ab1.agent-1"),
        ("--cwd app", "ab2"),
        ("--cwd app/src/.. --until 2026-08", ""),
    ] {
        assert_eq!(column(sandbox.run(&format!("ls {flags}")), "session"), sessions, "{flags}");
    }
    assert_eq!(
        column(sandbox.shell("TZ=JST-9 journal ls --json --since 2026-09-22"), "session"),
        "zz ab2"
    );
    for flags in ["--since someday", "--since 2026-09-22 --until 2026-09-21", "file:///a -n 1"] {
        sandbox.run(&format!("ls {flags}")).fails(2, "usage");
    }
}

#[test]
fn search_takes_in_subagents_and_can_be_limited() {
    let sandbox = family();
    for (flags, sessions) in [
        ("", "ab1 ab1.agent-1 ab2 zz"),
        ("ab1", "ab1 ab1.agent-1 zz"),
        ("--since 2026-09-21T23:00", "ab2 zz"),
        ("--cwd app -t message,prompt", "ab2"),
    ] {
        let found = sandbox.run(&format!("search -l e {flags}"));
        assert_eq!(column(found, "session"), sessions, "{flags}");
    }
    assert_eq!(sandbox.human("search -l t[wh]").ok().stdout, "ab1.agent-1\nzz\n");
    sandbox.run("search needle -T prompt").fails(5, "no_match");
    assert!(sandbox.human("search needle -t promt").stderr.contains("usual kinds"));
}

#[test]
fn search_prints_context_as_grep_does() {
    let text = json!({"item_type": "message", "content": "a\nhit\nb\nc\nhit\nd\ne\nf\nhit"});
    let sandbox = Sandbox::with("--chain", &event("t", "item_completed", text));
    let printed = |flags| sandbox.human(&format!("search hit {flags}")).ok().stdout;
    assert_eq!(
        printed("-C 1").replace("s-1-message", "").replace("s:1:message", ""),
        "- a\n: hit\n- b\n- c\n: hit\n- d\n--\n- f\n: hit\n"
    );
    assert_eq!(printed("-C 1 -B 0"), printed("-A 1"));
    let first = &sandbox.run("search hit -C 1").ok().lines()[0];
    assert_eq!(json!([first["line"], first["before"], first["after"]]), json!([2, ["a"], ["b"]]));
}

#[test]
fn show_takes_a_range_of_live_turns() {
    let rewind = meta("", "rewind", json!({"to": 2}));
    let compaction = meta("", "compaction", json!({"summary": "So far"}));
    let history =
        [turn("a", 0, 1), turn("x", 0, 1), rewind, turn("b", 0, 1), compaction, turn("c", 0, 1)];
    let sandbox = Sandbox::with("--chain", &history.concat());
    for (flags, prompts) in [
        ("--turns 1", "a"),
        ("--turns 2", "x b"),
        ("--turns 3..", "- c"),
        ("--turns ..2", "a x b"),
        ("--turns 2-9", "x b - c"),
        ("-n 1", "- c"),
        ("--last 9", "a x b - c"),
    ] {
        assert_eq!(column(sandbox.run(&format!("show s {flags}")), "prompt"), prompts, "{flags}");
    }
    assert!(sandbox.human("show s -n 1").ok().stdout.contains("\nturn 3 "));
    assert!(sandbox.human("show s --turns 4").ok().stderr.contains("only 3 turns"));
    for flags in ["--turns 0", "--turns 3..2", "--turns=-1", "--turns x", "-n 0"] {
        sandbox.run(&format!("show s {flags}")).fails(2, "usage");
    }
}

#[test]
fn show_marks_what_nobody_typed_and_sums_a_turn_s_responses() {
    let used = json!({"model": "m", "usage": {"input_tokens": 5, "cache_read_tokens": 70}});
    let history = [
        meta("", "state", json!({"key": "model", "value": "m"})),
        meta("", "injected", json!({"origin": "instructions", "content": "Be\nbrief"})),
        event(
            "t",
            "turn_started",
            json!({"prompt": "Review it", "origin": "teammate", "sender": "ann"}),
        ),
        meta("t", "usage", used.clone()),
        meta("t", "injected", json!({"origin": "shell", "content": "ls"})),
        event("t", "item_completed", json!({"item_type": "message", "content": "Done"})),
        meta("t", "usage", used),
        meta("t", "compaction", json!({"summary": "So far"})),
    ];
    let shown = Sandbox::with("--chain", &history.concat()).human("show s").ok().stdout;
    assert_eq!(
        Vec::from_iter(shown.lines().skip(2)).join("\n"),
        "  » injected (instructions): Be brief

turn 1  offset 3
» injected (teammate ann)
» Review it
  » injected (shell): ls
  Done
  ≡ compaction
    │ So far
  still open  tokens: 10 in, 140 cache read"
    );
}

/// util-linux's `script` gives the command a terminal.
#[cfg(target_os = "linux")]
#[test]
fn show_uses_the_pager_on_a_terminal() {
    let long = json!({"item_type": "message", "content": "line\n".repeat(50_000)});
    let sandbox =
        Sandbox::with("--chain", &(turn("Hi", 0, 1) + &event("t", "item_completed", long)));
    if sandbox.shell("script --version").code != 0 {
        return eprintln!("not tested: `script` is not installed");
    }
    let on_terminal = |command: &str| {
        fs::write(sandbox.path("run"), format!("unset PAGER JOURNAL_PAGER LESS; {command}"))
            .unwrap();
        let run = sandbox.shell("script -qec 'sh run' /dev/null");
        (run.code, run.stdout.replace('\r', ""))
    };
    let paged =
        on_terminal("JOURNAL_PAGER='echo $LESS; wc -l' PAGER=false journal show s --turns 1");
    assert_eq!(paged, (0, "FRX\n6\n".to_owned()));
    assert_eq!(on_terminal("PAGER=true journal show s --full"), (0, String::new()));
    for unpaged in ["PAGER=true journal --no-pager", "PAGER=true journal --json", "PAGER= journal"]
    {
        assert!(on_terminal(&format!("{unpaged} show s")).1.contains("Hi"), "{unpaged}");
    }
    let (code, printed) = on_terminal("PAGER=./absent journal show s --full");
    assert!(code == 1 && printed.contains("--no-pager"), "{printed}");
    assert!(sandbox.shell("PAGER=true journal show s").ok().stdout.contains("Hi"));
}

#[test]
fn rm_takes_several_sessions_and_asks_about_their_subagents() {
    for (flags, answers, code, left) in [
        ("ab1 ab2", "y\ny\n", 0, ""),
        ("ab1 ab2 ab1", "y\nn\n", 0, "ab1.agent-1 zz"),
        ("ab1 ab2", "y\n", 0, "ab1.agent-1 zz"),
        ("ab1 ab2", "n\ny\n", 2, "ab2 ab1 ab1.agent-1 zz"),
        ("ab1 --subagents", "y\n", 0, "ab2"),
        ("ab1 --keep-subagents", "y\ny\n", 0, "ab2 ab1.agent-1 zz"),
        ("ab1 --yes", "", 0, "ab2 ab1.agent-1 zz"),
        ("zz ab1 -ry", "", 0, "ab2"),
        ("ab1 typo -ry", "", 5, "ab2 ab1 ab1.agent-1 zz"),
    ] {
        let sandbox = family();
        let run =
            sandbox.exec(&Vec::from_iter(["rm"].into_iter().chain(flags.split(' '))), answers);
        assert_eq!((run.code, &*column(sandbox.run("ls"), "session")), (code, left), "{flags}");
        assert_eq!(run.stderr.contains("kept 2 subagents (ab1.agent-1, zz)"), flags == "ab1 --yes");
    }
}

#[test]
fn rm_goes_on_past_a_session_that_is_being_written_and_keeps_its_subagents() {
    let sandbox = family();
    let mut writer = sandbox.spawn("append ab1 --ack");
    writer.ask("{}");
    let run = sandbox.run("rm ab1 ab2 -ry");
    run.fails(4, "journal_locked");
    assert_eq!(run.lines(), [json!({"removed": "ab2"})]);
    assert_eq!(column(sandbox.run("ls"), "session"), "ab1 ab1.agent-1 zz");
}

#[test]
fn usage_prints_an_aligned_table_or_json() {
    let sandbox = family();
    assert_eq!(
        sandbox.human("usage").ok().stdout,
        "\
DAY             INPUT  OUTPUT  CACHE READ  CACHE WRITE      TOTAL
2026-09-21  1,235,767       3           0            0  1,235,770
2026-09-22         30       1           0            0         31
total       1,235,797       4           0            0  1,235,801
"
    );
    assert_eq!(
        sandbox.run("usage ab1 --by model").json(),
        json!({"key": "m", "input_tokens": 1230, "output_tokens": 3, "cache_read_tokens": 0, "cache_write_tokens": 0})
    );
    assert_eq!(
        column(sandbox.run("usage --by session --until 2026-09-21"), "key"),
        "ab2 ab1 ab1.agent-1"
    );
    assert!(column(sandbox.run("usage --by directory --cwd app"), "key").ends_with("/app/src"));
    assert_eq!(column(sandbox.shell("TZ=JST-9 journal usage ab2 --json"), "key"), "2026-09-22");

    fs::write(sandbox.path("sessions/ab2/journal/000001.jsonl"), "garbage\n").unwrap();
    let run = sandbox.run("usage --by model");
    assert!(run.fails(3, "damaged")["message"].as_str().unwrap().contains("ab2"));
    assert_eq!(run.lines()[0]["input_tokens"], 1230);
}
