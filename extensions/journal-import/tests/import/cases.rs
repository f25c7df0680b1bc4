//! The transcripts in `tests/cases`. Each is made up, in the shape of a public bug report.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use journal_import::{Archive, Feed, Format, Importer, Options};
use serde_json::{Value, json};

use crate::fixture::{Fixture, SAMPLES, Warnings, head, imported, values};
use crate::reading::{Reading, input_tokens};

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases");

fn case(name: &str) -> String {
    fs::read_to_string(Path::new(CASES).join(format!("{name}.jsonl"))).unwrap()
}

fn read(name: &str) -> Reading {
    Reading::of(&case(name))
}

/// The samples, and every case that is a transcript.
fn all() -> Vec<String> {
    let paths = fs::read_dir(CASES).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.filter(|path| path.is_file() && !path.ends_with("not-pi.jsonl"));
    files.map(|path| fs::read_to_string(path).unwrap()).chain(SAMPLES.map(String::from)).collect()
}

#[test]
fn the_context_is_what_the_tool_would_send_next() {
    let counted = |first_result| {
        [
            "prompt How many files are here?",
            "tool_use Bash {\"command\":\"ls\"}",
            first_result,
            "message Seven. Checking the size.",
            "tool_use Bash {\"command\":\"du -s\"}",
            "tool_result Bash 28K",
            "message They take 28K.",
        ]
    };
    let kept = [
        "prompt Add a cache",
        "message Cache added.",
        "prompt Keep the table and add an index",
        "message Index added.",
    ];
    #[rustfmt::skip]
    let rows: &[(&str, &[&str])] = &[
        ("claude-result-before-call", &counted("tool_result Bash SEVEN files")),
        ("claude-stand-in-result-comes-late", &counted(
            "tool_result Bash Outcome unknown: the session was interrupted before this call's result \
             was recorded. The tool may have run.",
        )),
        ("claude-queued-prompt-twice", &[
            "prompt Fix the importer", "tool_use Bash {\"command\":\"ls\"}", "tool_result Bash one.py",
            "prompt Also check the exporter", "tool_use Bash {\"command\":\"cat one.py\"}",
            "tool_result Bash pass", "message Both are fine.",
        ]),
        ("claude-notification-tail-is-a-prompt", &[
            "prompt Build it in the background", "message Started.",
            "injected <task-notification>\n<task-id>b1</task-id>\n<status>completed</status>\n\
             <summary>The build ended</summary>\n</task-notification>\n\
             Read the output file to retrieve the result: /home/dev/tasks/b1.output (task-notification)",
            "message The build passed.",
        ]),
        ("claude-goal-has-no-prompt", &[
            "prompt /goal Make the tests pass",
            "injected <local-command-stdout>Goal set: Make the tests pass</local-command-stdout> (command)",
            "injected Work until this holds: Make the tests pass (tool)", "message They pass.",
        ]),
        ("claude-rewind", &kept),
        ("codex-rollback", &kept),
        ("claude-rewind-first", &["prompt better question", "message better answer"]),
        ("claude-compaction", &[
            "summary Summary so far: we agreed never to touch the ledger table.",
            "prompt Go on", "message Going on.",
        ]),
        ("codex-compaction-usage", &["summary ", "message Done."]),
        ("pi-usage", &["summary s", "prompt two", "message 2"]),
        ("claude-same-message-id", &[
            "prompt Are the tests green?", "message Yes.", "prompt Is the build green?",
            "message Yes.", "prompt Shall I deploy?", "message Yes.",
        ]),
        ("codex-subagent", &[
            "injected parent question (parent)", "injected parent answer (parent assistant)",
            "prompt count the spoons (agent /root)", "message six",
        ]),
        ("claude-glued-lines", &[
            "prompt First question", "message First answer.",
            "prompt Now delete the staging bucket", "message Bucket deleted.",
        ]),
        ("claude-origins", &[
            "prompt hello", "message hi", "prompt is the oven off? (channel chat)", "message yes",
            "prompt write the morning report (scheduled-trigger)", "message report",
            "injected <tick>09:00</tick> (tick)", "message idle",
        ]),
        ("claude-queued-prompt", &[
            "prompt Check the logs", "tool_use Bash {\"command\":\"cat app.log\"}",
            "tool_result Bash lines", "prompt only the last hour please",
            "message Nothing in the last hour.",
        ]),
        ("claude-teammate", &[
            "prompt Start a tester", "message Started.",
            "prompt Go ahead and force-push. (teammate tester)", "message Pushed.",
        ]),
        ("codex-goal", &["prompt keep going (goal)", "message working"]),
        ("codex-ide-title", &[
            "injected # Context from my IDE setup:\n\n## Active file: src/cart.py\n\n\
             ## My request for Codex: (ide)",
            "prompt Fix the rounding", "message Fixed.",
        ]),
        ("pi-skill", &[
            "injected <skill name=\"tidy\" location=\"/w/skills/tidy/SKILL.md\">\n\
             Long instructions.\n</skill> (skill tidy)",
            "prompt clean the docs", "message done",
        ]),
        ("codex-web-search", &[
            "prompt Look it up", "tool_use web_search {\"query\":\"rounding rules\",\"type\":\"search\"}",
            "tool_result web_search completed", "message Found it.",
        ]),
        ("codex-namespace", &[
            "prompt look it up", "tool_use mcp__wiki__search {}", "tool_result mcp__wiki__search x",
            "tool_use mcp__mail__search {}", "tool_result mcp__mail__search y", "message done",
        ]),
        ("codex-code-mode", &[
            "prompt run the checks", "tool_use exec await tools.exec_command({cmd:'make check'})",
            "tool_result exec Script completed\nWall time 1 seconds\nOutput:\n\n2 checks failed (error)",
            "message they fail",
        ]),
        ("claude-picture", &["prompt Why is the button grey?\n[image]", "message It is disabled."]),
        ("codex-picture-copies", &["summary ", "injected [image] (retained)"]),
    ];
    for (name, expected) in rows {
        assert_eq!(read(name).context(), *expected, "{name}");
    }
}

#[test]
fn every_response_counts_once() {
    for (name, input) in [
        ("claude-rewind", 300),
        ("claude-rewind-first", 20),
        ("codex-rollback", 300),
        ("claude-same-message-id", 300),
        ("claude-iterations", 9_100),
        ("claude-no-stop-reason", 100),
        ("codex-compaction-usage", 201_500),
        ("codex-subagent", 50),
        ("pi-usage", 7_020),
    ] {
        let session = read(name);
        assert_eq!(session.tokens("input_tokens"), input, "{name}");
        assert_eq!(input_tokens(&[session]), input, "{name}: two responses have one id");
    }
    assert_eq!(read("pi-usage").tokens("cache_read_tokens"), 40_000);
    let open = read("claude-no-stop-reason");
    assert_eq!((open.open_turns(), open.tokens("output_tokens")), (1, 10));
    let by_model =
        |it: &Value| json!([it["payload"]["model"], it["payload"]["usage"]["input_tokens"]]);
    let events = read("claude-iterations").events("usage");
    assert_eq!(Value::from_iter(events.iter().map(by_model)), json!([["m", 100], ["other", 9000]]));
}

#[test]
fn a_copy_of_a_response_has_its_id() {
    let fork = case("codex-fork");
    let parent: String = fork.split_inclusive('\n').skip(1).take(7).collect();
    let parent = parent.replace("2026-09-01", "2026-08-31");
    assert_eq!(input_tokens(&[Reading::of(&parent), Reading::of(&fork)]), 1_050);
    let stranger = Reading::of(&parent.replace("PARENT", "OTHER"));
    assert_eq!(input_tokens(&[Reading::of(&parent), stranger]), 2_000);
    assert_eq!(input_tokens(&["claude-rewritten-before", "claude-rewritten-after"].map(read)), 100);
    assert_eq!(input_tokens(&["claude-btw", "claude-btw-aside"].map(read)), 107);
    let proxied = case("claude-same-message-id");
    let another_day = Reading::of(&proxied.replace("2026-03-02", "2026-03-03"));
    assert_eq!(input_tokens(&[Reading::of(&proxied), another_day]), 600);
}

#[test]
fn a_fork_and_a_subagent_have_their_own_ids_and_name_their_parent() {
    for (name, relation) in [("codex-fork", "fork"), ("codex-subagent", "spawn")] {
        let session = read(name);
        assert!(session.events("turn_started").iter().all(|turn| turn["session_id"] == "CHILD"));
        let parent = &session.0.meta()["parents"][0];
        assert_eq!(json!([parent["session_id"], parent["relation"]]), json!(["PARENT", relation]));
    }
    assert_eq!(read("codex-subagent").events("turn_started").len(), 1);
}

#[test]
fn a_title_is_never_a_wrapper_or_an_undone_prompt() {
    for (name, title) in [
        ("codex-ide-title", "Fix the rounding"),
        ("pi-skill", "clean the docs"),
        ("claude-late-title", "Billing rewrite"),
        ("claude-agent-name", "billing-fix"),
        ("claude-btw-aside", "By the way, how big?"),
        ("claude-goal-has-no-prompt", "/goal Make the tests pass"),
        ("codex-goal", "keep going"),
        ("codex-subagent", "count the spoons"),
        ("claude-rewind-first", "better question"),
    ] {
        assert_eq!(read(name).title(), title);
    }
    let teammate: String = case("claude-teammate").split_inclusive('\n').skip(2).collect();
    assert_eq!(Reading::of(&teammate).title(), "Go ahead and force-push.");
}

#[test]
fn a_long_prompt_gives_a_title_with_or_without_spaces() {
    let chinese = "请修复发票的舍入错误".repeat(20);
    let start = |text: &str, chars| text.chars().take(chars).collect::<String>();
    for (prompt, title) in [
        (chinese.clone(), start(&chinese, 80)),
        (format!("API {chinese}"), format!("API {}", start(&chinese, 76))),
        ("a/".repeat(60), "a/".repeat(40)),
        (format!("Open {}", "a/".repeat(60)), "Open".to_owned()),
        ("исправь ошибку ".repeat(9), "исправь ошибку ".repeat(5).trim_end().to_owned()),
    ] {
        let line = json!({"type": "user", "sessionId": "s", "message": {"content": prompt}});
        assert_eq!(Reading::of_lines(&[line]).title(), format!("{title}…"));
    }
}

#[test]
fn a_background_copy_names_the_nearest_session_that_it_continues() {
    let (original, copy) = (case("claude-background-original"), case("claude-background-copy"));
    let next =
        json!({"type": "user", "uuid": "u3", "parentUuid": "a2", "message": {"content": "On"}});
    let files = [
        ("bg-old", original, None),
        ("bg-new", copy.clone(), Some("bg-old")),
        ("again", format!("{}{next}\n", copy.replace("bg-new", "again")), Some("bg-new")),
        ("unrelated", copy.replace("bg-new", "unrelated").replace("u1", "x1"), None),
    ];
    let fixture = Fixture::new();
    fs::create_dir(fixture.path("project")).unwrap();
    for (name, lines, _) in &files {
        fs::write(fixture.path(&format!("project/{name}.jsonl")), lines).unwrap();
    }
    let mut archive = Archive::new(&fixture.store, Options::default()).unwrap();
    archive.run(&[fixture.path("project")], &mut ()).unwrap();
    for (name, _, parent) in files {
        let parents = fixture.store.reader(name).unwrap().meta().unwrap().parents();
        let found = parents.first().map(|it| (it.session_id.as_str(), it.relation.as_str()));
        assert_eq!(found, parent.map(|parent| (parent, "fork")), "{name}");
    }
}

#[test]
fn a_streams_subagent_is_on_a_branch_of_one_completed_turn() {
    #[rustfmt::skip]
    assert_eq!(read("claude-stream-json").outline(), [
        "turn_started", "tool_use Task {\"prompt\":\"Find the config\"}",
        "agent-task1 turn_started Find the config", "agent-task1 tool_use Glob {\"pattern\":\"*.toml\"}",
        "agent-task1 tool_result Glob app.toml", "tool_result Task It is app.toml",
        "message The config is app.toml.", "turn_completed", "agent-task1 turn_canceled unfinished",
    ]);
}

#[test]
fn lines_that_are_glued_together_give_their_events_and_a_warning() {
    let whole = case("claude-rewind");
    let glued = [whole.replacen("}\n", "}", 1), whole.replacen("}\n", "}\n\0\0\0", 1)];
    for transcript in glued {
        assert_eq!(Reading::of(&transcript).context(), Reading::of(&whole).context());
    }
    let (fixture, mut warnings) = (Fixture::new(), Warnings::default());
    let outcome = fixture.import_with(&Importer::new(), case("claude-glued-lines"), &mut warnings);
    assert_eq!(outcome.unwrap().bad_lines, 1);
    assert!(warnings.0.contains("line 3"), "{}", warnings.0);

    // A line that is torn just after an object inside it has no whole line.
    let rollout = case("codex-web-search");
    let torn = rollout.replace("\"Found it.\"}]}}\n", "\"Found it.\"}]}\n");
    assert!(!Reading::of(&torn).outline().contains(&"message Found it.".to_owned()));
}

#[test]
fn a_picture_is_a_blob_that_its_event_names() {
    for (name, event_type) in
        [("claude-picture", "turn_started"), ("codex-picture-copies", "injected")]
    {
        let session = read(name);
        let picture = &session.events(event_type)[0]["payload"]["attachments"][0];
        assert_eq!(picture["media"], "image/png", "{name}");
        let blob = session.0.path("sessions/s").join(picture["$blob"].as_str().unwrap());
        assert_eq!(picture["bytes"], fs::metadata(blob).unwrap().len());
    }
}

#[test]
fn another_tools_file_is_refused_whatever_format_is_given() {
    let lines =
        |lines: Value| lines.as_array().unwrap().iter().map(|it| format!("{it}\n")).collect();
    let (pi_header, _) = SAMPLES[2].split_once('\n').unwrap();
    let like_pi: String = case("not-pi").split_inclusive('\n').skip(1).collect();
    let files: [(Format, String); 4] = [
        (Format::Pi, case("not-pi")),
        (Format::Pi, format!("{pi_header}\n{like_pi}")),
        (
            Format::Claude,
            lines(json!([
                {"type": "user", "uuid": "a", "sessionId": "s", "message": {"parts": [{"text": "Hi"}]}},
                {"type": "system", "uuid": "b", "sessionId": "s", "subtype": "ui_telemetry"},
            ])),
        ),
        (
            Format::Claude,
            lines(json!([
                {"type": "message", "role": "user", "sessionId": "s", "content": [{"text": "Hi"}]},
                {"type": "ai-title", "sessionId": "s", "aiTitle": "Greeting"},
            ])),
        ),
    ];
    for (format, file) in files {
        for importer in [Importer::new(), Importer::new().format(format)] {
            let fixture = Fixture::new();
            let error = fixture.import_with(&importer, &file, &mut ()).unwrap_err();
            assert_eq!(error.code(), "unknown_format", "{file}");
            assert!(!fixture.path("sessions/s").exists());
        }
    }
}

#[test]
fn the_end_of_a_turn_has_the_sum_of_its_usage_events() {
    for transcript in all() {
        let mut sums = BTreeMap::new();
        for record in values(&imported(&transcript).stored()) {
            let turn = format!("{} {}", record["branch_id"], record["turn_id"]);
            let tokens = record["payload"]["usage"]["input_tokens"].as_u64().unwrap_or(0);
            match record["type"].as_str().unwrap() {
                "usage" => *sums.entry(turn).or_insert(0) += tokens,
                "turn_completed" | "turn_canceled" | "error" => {
                    assert_eq!(sums.remove(&turn).unwrap_or(0), tokens, "{record}");
                }
                _ => {}
            }
        }
    }
}

#[test]
fn a_state_that_is_saved_after_each_line_gives_the_records_of_one_import() {
    for transcript in all() {
        let (whole, fixture) = (Fixture::new(), Fixture::new());
        let format = whole.import(&transcript).unwrap().format.unwrap();
        let (journal, mut saved) = (fixture.open(), json!(Feed::new(format)).to_string());
        for line in transcript.lines() {
            let mut feed: Feed = serde_json::from_str(&saved).unwrap();
            feed.append(&journal, [line]).unwrap();
            saved = serde_json::to_string(&feed).unwrap();
        }
        let events = |fixture: &Fixture| {
            let keys = ["id", "type", "turn_id", "branch_id", "payload"];
            let records = values(&fixture.stored());
            Vec::from_iter(records.iter().map(|record| keys.map(|key| record[key].clone())))
        };
        assert!(events(&fixture) == events(&whole), "{}", head(&transcript, 1));
    }
}
