//! `show --format`, and taking a session to another machine. `cargo xtask share` opens the pages in a browser.

use std::fs;
use std::io::Write;

use pulldown_cmark::{Event, Options, Parser, Tag, TextMergeStream};
use serde_json::{Value, json};

use crate::sandbox::{SAMPLE, Sandbox, event};

const FORMATS: [&str; 2] = ["markdown", "html"];
const CART: &str = "5d1c7e52-8a40-4b6f-9c3e-2f7a61b0d984";
const CLAUDE: &str = include_str!("../../samples/claude.jsonl");
/// A GIF of one pixel.
const PICTURE: &str = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7";

fn message(text: &str) -> String {
    event("t", "item_completed", json!({"item_type": "message", "content": text}))
}

fn shared(sandbox: &Sandbox, session: &str, format: &str) -> String {
    sandbox.human(&format!("show {session} --format {format}")).ok().stdout
}

fn parsed(markdown: &str) -> Vec<Event<'_>> {
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    TextMergeStream::new(Parser::new_ext(markdown, options)).collect()
}

/// Lines of Claude Code. Each is a role, a content and some more members.
fn claude(prefix: &str, lines: &[(&str, Value, Value)]) -> String {
    let line = |(at, (role, content, more)): (usize, &(&str, Value, Value))| {
        let mut line = json!({
            "type": role, "sessionId": "S1", "uuid": format!("{prefix}{at}"),
            "parentUuid": at.checked_sub(1).map(|before| format!("{prefix}{before}")),
            "message": {"id": format!("{prefix}{at}"), "content": content},
        });
        line.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        format!("{line}\n")
    };
    lines.iter().enumerate().map(line).collect()
}

fn put(sandbox: &Sandbox, path: &str, text: &str) {
    fs::create_dir_all(sandbox.path(path).parent().unwrap()).unwrap();
    fs::write(sandbox.path(path), text).unwrap();
}

#[track_caller]
fn assert_in_order(text: &str, pieces: &[&str]) {
    let mut rest = text;
    for piece in pieces {
        rest =
            rest.split_once(piece).unwrap_or_else(|| panic!("no {piece} at its place in {text}")).1;
    }
}

#[test]
fn a_copy_has_the_whole_conversation_or_the_turns_that_are_asked_for() {
    let sandbox = Sandbox::with("--title Leap", SAMPLE);
    for format in FORMATS {
        let pieces = [
            "Leap",
            "Turn 1",
            "leap year test",
            "Turn 2",
            "cargo test",
            "14 passed",
            "Masked 0 secrets",
        ];
        assert_in_order(&shared(&sandbox, "s", format), &pieces);
        let last = shared(&sandbox, "s -n 1", format);
        assert!(last.contains("Turn 2") && !last.contains("Turn 1"), "{last}");
        sandbox.run(&format!("show s --format {format}")).fails(2, "usage");
    }
    assert_in_order(
        &shared(&sandbox, "s", "html"),
        &["href=\"#turn-2\"", "id=\"turn-2\"", "<details class=\"call\">"],
    );
}

#[test]
fn markdown_keeps_its_meaning_when_it_is_written_anew() {
    let text = "Some **bold**, *slanted*, ~~gone~~ and `a<b>` in snake_case, for $5 & 2 * 3 [sic] \\# &amp;lt;.\n\n\
        3. [a link](https://example.org/a_b?c=d&e)\n   - [x] done\n4. ``a ` tick``\n\n> quoted\n\n\
        ````rust\nlet fence = \"```\";\n\n\tindented\n````\n\n| a | b |\n|:-:|--:|\n| 1 \\| 2 | `3` |\n\n---\n\n\\- 1\\. no list";
    let sandbox = Sandbox::with("--chain", &message(text));
    let copy = shared(&sandbox, "s", "markdown");
    let (copied, original) = (parsed(&copy), parsed(text));
    assert!(copied.windows(original.len()).any(|events| events == original), "{copy}");
    assert_in_order(
        &shared(&sandbox, "s", "html"),
        &["<strong>bold", "<ol start=\"3\">", "language-rust", "<table>"],
    );
}

#[test]
fn no_mixture_of_markup_takes_effect_in_either_format() {
    const PIECES: [&str; 28] = [
        "<x y>",
        "<x>\n",
        "![a](http://h/)",
        "[a](javascript:b)",
        "[a](http://h/)",
        "[a]",
        "[a]: x:y",
        "!",
        "[",
        "](",
        ")",
        "`",
        "``",
        "\n```",
        "\n~~~",
        "\n",
        "\n\n",
        "\r",
        "\n> ",
        "\n- ",
        "\n2. ",
        "\t",
        "    ",
        "\\",
        "&#10;",
        "&lt;x>",
        "\n|-|\n",
        "|",
    ];
    let mut seed = 1_usize;
    let mut piece = || {
        seed = (seed * 48_271) % 0x7fff_ffff;
        PIECES[seed % PIECES.len()]
    };
    let texts = (0..1500)
        .map(|_| String::from_iter((0..10).map(|_| piece())))
        .chain([">".repeat(5000) + "<x>"]);
    let events = texts.map(|text| {
        event("t", "turn_started", json!({"prompt": text}))
            + &message(&text)
            + &event(
                "t",
                "item_completed",
                json!({"item_type": "tool_result", "name": text, "result": text}),
            )
            + &event("t", "error", json!({"reason": text}))
    });
    let sandbox = Sandbox::with("--chain", &String::from_iter(events));
    let markdown = shared(&sandbox, "s", "markdown");
    let mut turns = 0;
    for event in parsed(&markdown) {
        match event {
            Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }) => {
                panic!("{event:?}")
            }
            Event::Start(Tag::Link { dest_url, .. }) => {
                assert!(dest_url.starts_with("http://"), "{dest_url}")
            }
            Event::Text(text) => turns += usize::from(text.starts_with("Turn ")),
            _ => {}
        }
    }
    assert_eq!(turns, 1501);
    let html = shared(&sandbox, "s", "html");
    let mut links = html.split("<a href=\"").skip(1);
    assert!(links.all(|url| url.starts_with('#') || url.starts_with("http://")));
    assert!(!html.contains("<x") && !html.contains("<img"));
}

#[test]
fn secrets_are_masked_and_counted_wherever_they_are() {
    let key = |number: u32| format!("ghp_{number}aZ3kQ9xW7mB2vN8cL5tY1rH6dF4gJ0sPeUo");
    let sandbox = Sandbox::new();
    // The title is the start of this prompt, and ends in the middle of the key.
    let prompt = format!("{}{}", "鍵".repeat(50), key(1));
    let call = json!([{"type": "tool_use", "id": "x", "name": "Bash", "input": {"command": format!("login {}", key(2))}}]);
    let coloured = key(3).replace("kQ", "\x1b[1mkQ");
    let lines = [
        ("user", json!(prompt), json!({})),
        ("assistant", call, json!({})),
        (
            "user",
            json!([{"type": "tool_result", "tool_use_id": "x", "content": coloured}]),
            json!({}),
        ),
        ("assistant", json!([{"type": "text", "text": key(4).replace('_', "\\_")}]), json!({})),
    ];
    sandbox.feed("import s", claude("u", &lines)).ok();
    sandbox.feed("append inner --parent s", message(&key(5))).ok();
    for format in FORMATS {
        let run = sandbox.human(&format!("show s --format {format}")).ok();
        assert!(!run.stdout.contains("aZ3k") && run.stdout.contains("Masked 5 secrets"), "{run:?}");
        assert_eq!(run.stderr, "note: masked 5 secrets\n");
        let plain = shared(&sandbox, "s --no-mask", format);
        assert!(
            (1..=5).all(|number| plain.contains(&key(number))) && plain.contains("not masked"),
            "{plain}"
        );
    }
}

#[test]
fn a_page_holds_the_pictures_and_nothing_that_only_claims_to_be_one() {
    let sandbox = Sandbox::new();
    let picture = json!([{"type": "image", "source": {"type": "base64", "media_type": "image/gif", "data": PICTURE}}]);
    sandbox.feed("import imported", claude("u", &[("user", picture.clone(), json!({}))])).ok();
    sandbox.feed("append own", event("t", "turn_started", json!({"prompt": picture}))).ok();
    for session in ["imported", "own"] {
        assert!(
            shared(&sandbox, session, "html")
                .contains(&format!("src=\"data:image/gif;base64,{PICTURE}\""))
        );
    }
    let blob = sandbox.feed("blob put s --media image/png", "<svg onload='x'/>").json();
    sandbox
        .feed(
            "append s",
            event("t", "turn_started", json!({"prompt": "see", "attachments": [blob]})),
        )
        .ok();
    let page = shared(&sandbox, "s", "html");
    assert!(!page.contains("<img") && page.contains("An attached file is left out"), "{page}");
}

#[test]
fn a_subagent_is_shown_under_the_call_that_started_it() {
    let sandbox = Sandbox::new();
    let task = |id: &str, prompt: &str| {
        (
            "assistant",
            json!([{"type": "tool_use", "id": id, "name": format!("Task{id}"), "input": {"prompt": prompt}}]),
            json!({}),
        )
    };
    let done = |id: &str, more| {
        ("user", json!([{"type": "tool_result", "tool_use_id": id, "content": "done"}]), more)
    };
    let agent = |id: &str, prompt: &str| {
        let more = json!({"isSidechain": true, "agentId": id});
        let answer = json!([{"type": "text", "text": format!("answer of {id}")}]);
        claude(id, &[("user", json!(prompt), more.clone()), ("assistant", answer, more)])
    };
    let parent = [
        ("user", json!("Survey"), json!({})),
        task("A", "same"),
        done("A", json!({"toolUseResult": {"agentId": "z9"}})),
        task("B", "same"),
        done("B", json!({"toolUseResult": {"agentId": "y8"}})),
        task("C", "in the same file"),
        done("C", json!({})),
        ("user", json!("Thanks"), json!({})),
    ];
    put(&sandbox, "in/S1.jsonl", &(claude("u", &parent) + &agent("x7", "in the same file")));
    for id in ["y8", "z9"] {
        put(&sandbox, &format!("in/S1/subagents/agent-{id}.jsonl"), &agent(id, "same"));
    }
    sandbox.run("archive in").ok();
    sandbox.run("import other in/S1.jsonl").ok();
    let in_place = ["TaskA", "answer of z9", "TaskB", "answer of y8", "TaskC"];
    assert_in_order(&shared(&sandbox, "other", "markdown"), &in_place);
    sandbox.feed("append deeper --parent S1.agent-z9", message("answer from below")).ok();
    for format in FORMATS {
        let pieces = [
            "TaskA",
            "answer of z9",
            "answer from below",
            "TaskB",
            "answer of y8",
            "TaskC",
            "answer of x7",
            "Thanks",
        ];
        assert_in_order(&shared(&sandbox, "S1", format), &pieces);
        assert!(!shared(&sandbox, "S1 --turns 2", format).contains("answer"));
    }

    fs::write(sandbox.path("sessions/deeper/journal/000001.jsonl"), "oops\n").unwrap();
    let run = sandbox.human("show S1 --format markdown");
    assert_eq!(run.code, 3);
    assert_in_order(&run.stdout, &["answer of z9", "left out, with the error damaged", "Thanks"]);
}

#[cfg(feature = "remote")]
#[test]
fn a_session_goes_on_under_another_path_on_another_machine_and_comes_back() {
    let sandbox = Sandbox::new();
    let root = sandbox.path("").canonicalize().unwrap();
    let on = |machine: &str, command: &str| {
        // Neither machine sees the other's files.
        let other = root.join(if machine == "a" { "b" } else { "a" });
        fs::rename(&other, root.join("away")).unwrap();
        let script =
            format!("HOME={}/{machine}; journal --json --dir ~/store {command}", root.display());
        let run = sandbox.shell(&script).ok();
        fs::rename(root.join("away"), other).unwrap();
        run
    };
    let file_of = |machine: &str, project: &str| {
        let cwd = root.join(machine).join(project);
        fs::create_dir_all(&cwd).unwrap();
        let folder = cwd.to_str().unwrap().replace(|it: char| !it.is_ascii_alphanumeric(), "-");
        root.join(format!("{machine}/.claude/projects/{folder}/{CART}.jsonl"))
    };
    let (at_home, away) = (file_of("a", "shop"), file_of("b", "my shop"));
    let mut text = CLAUDE.replace("/home/dev/shop", root.join("a/shop").to_str().unwrap());
    put(&sandbox, at_home.to_str().unwrap(), &text);

    let remote = format!("{CART} file://{}/remote", root.display());
    let trips = [
        ("a", "b", "--cwd 'b/my shop/'", &away),
        ("b", "a", "", &at_home),
        ("a", "b", "", &away),
        ("b", "a", "--cwd a/shop", &at_home),
    ];
    for (trip, (from, to, flag, file)) in trips.into_iter().enumerate() {
        on(from, "archive");
        on(from, &format!("push {remote}"));
        on(to, &format!("pull {remote}"));
        let exported = on(to, &format!("export 5d1c --to ~/.claude {flag}")).json();
        assert_eq!(
            (&exported["files"], fs::read_to_string(file).unwrap()),
            (&json!([file]), text.clone())
        );
        let cd = [
            format!("cd '{}/b/my shop' && ", root.display()),
            format!("cd {}/a/shop && ", root.display()),
            String::new(),
        ];
        assert_eq!(exported["resume"], format!("{}claude --resume {CART}", cd[[0, 1, 2, 1][trip]]));

        let line = json!({"type": "user", "sessionId": CART, "uuid": format!("n{trip}"), "message": {"content": format!("trip {trip}")}});
        writeln!(fs::OpenOptions::new().append(true).open(file).unwrap(), "{line}").unwrap();
        text += &format!("{line}\n");
    }
    on("a", "archive");
    let row = on("a", "ls").json();
    assert_eq!(json!([row["session"], row["rewritten"]]), json!([CART, false]));
    assert_eq!(on("a", "export 5d1c").stdout, text);
}

#[test]
fn export_says_how_each_tool_goes_on() {
    let (sandbox, thread) = (Sandbox::new(), "0199a3c4-71be-7d20-b5e8-64c09f2a7e13");
    let root = sandbox.path("").canonicalize().unwrap().display().to_string();
    let rollout =
        format!("home/.codex/archived_sessions/rollout-2026-03-14T09-20-01-{thread}.jsonl");
    put(&sandbox, &rollout, include_str!("../../samples/codex.jsonl"));
    sandbox.run("archive").ok();
    sandbox.feed("import pi", include_str!("../../samples/pi.jsonl")).ok();
    sandbox.feed("import cart", CLAUDE).ok();
    let resume = |args: &str| sandbox.run(&format!("export {args}")).json()["resume"].take();

    assert_eq!(
        resume("0199 --to home/.codex"),
        format!("codex unarchive {thread} && codex resume {thread}")
    );
    let live = rollout.replace("archived_sessions", "sessions/2026/03/14");
    put(&sandbox, &live, "");
    fs::rename(sandbox.path(&rollout), sandbox.path(&live)).unwrap();
    assert_eq!(
        resume("0199 --to home/.codex --cwd /new"),
        format!("cd /new && codex resume {thread}")
    );
    let file = "sessions/--new-my.app--/2026-03-14T09-20-30-110Z_8f2b6c1e-3d57-4a09-b7c4-95e0d1a2f36b.jsonl";
    assert_eq!(
        resume("pi --to home/.pi/agent --cwd /new/my.app"),
        format!("cd /new/my.app && pi --session {root}/home/.pi/agent/{file}")
    );
    assert_eq!(
        resume("cart --to other --cwd /new"),
        format!("cd /new && CLAUDE_CONFIG_DIR={root}/other claude --resume {CART}")
    );
    let run = sandbox.human("export cart --to home/.claude --cwd home").ok();
    assert!(
        run.stdout.lines().count() == 1
            && run.stderr.ends_with(&format!("claude --resume {CART}\n")),
        "{run:?}"
    );

    put(&sandbox, "in/projects/-app/notes.jsonl", CLAUDE);
    sandbox.run("import misnamed in/projects/-app/notes.jsonl").ok();
    for (args, home) in [
        ("cart --to loose", ".claude"),
        ("misnamed --to home/.claude", ".claude"),
        ("0199 --to home/.claude", ".codex"),
    ] {
        assert_eq!(resume(args), Value::Null, "{args}");
        let said = sandbox.human(&format!("export {args}")).ok().stderr;
        assert!(said.contains(&format!("--to ~/{home}")) && !said.contains("run:"), "{said}");
    }
    assert_eq!(
        resume("misnamed --to home/.claude --cwd /new"),
        format!("cd /new && claude --resume {CART}")
    );
}
