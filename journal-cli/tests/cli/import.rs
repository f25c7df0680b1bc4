//! `import` and `export`.

mod growing;
mod input;
mod mappings;

use serde_json::{Value, json};

use crate::sandbox::{MODES, Sandbox};

const CLAUDE: &str = include_str!("../../samples/claude.jsonl");
const CODEX: &str = include_str!("../../samples/codex.jsonl");
const PI: &str = include_str!("../../samples/pi.jsonl");
const SAMPLES: [&str; 3] = [CLAUDE, CODEX, PI];

/// A sandbox whose session `s` is the import of `transcript`.
fn imported(transcript: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.feed("import s", transcript).ok();
    sandbox
}

fn stored(sandbox: &Sandbox) -> String {
    sandbox.run("read s").ok().stdout
}

fn summary(sandbox: &Sandbox) -> Value {
    sandbox.run("restore s --full --fold summary").json()["state"].take()
}

fn values(lines: &str) -> Vec<Value> {
    lines.split_terminator('\n').map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The first `count` lines.
fn head(transcript: &str, count: usize) -> String {
    transcript.split_inclusive('\n').take(count).collect()
}

#[test]
fn an_import_checkpoints_and_exports_equal_to_its_source() {
    for (sample, format) in SAMPLES.into_iter().zip(["claude", "codex", "pi"]) {
        for mode in MODES {
            let sandbox = Sandbox::new();
            std::fs::write(sandbox.path("t.jsonl"), sample).unwrap();
            let result = sandbox.run(&format!("import s t.jsonl {mode}")).json();
            assert_eq!(result["format"], format);
            assert_eq!(result["new_lines"], sample.lines().count());
            assert_eq!(result["open_turn"], false);
            assert_eq!(result["turns"], summary(&sandbox)["turns"]);
            assert_eq!(result["tool_calls"], summary(&sandbox)["tool_calls"]);
            assert_eq!(result["appended"], stored(&sandbox).lines().count());
            assert_eq!(sandbox.run("status s").json()["chained"], mode == "--chain");

            sandbox.run("checkpoint s").ok();
            assert_eq!(sandbox.run("export s").ok().lines(), values(sample));
            assert_eq!(sandbox.run("import s t.jsonl").json()["appended"], 0);
        }
    }
}

#[test]
fn the_title_directory_and_branch_come_from_the_transcript() {
    let prompt = "Make the forecast client retry on 503.";
    for (sample, flags, expected) in [
        (CLAUDE, "", json!(["Cart total off by a cent", "/home/dev/shop", "fix-rounding"])),
        (CODEX, "", json!([prompt, "/home/dev/weather", "retries"])),
        (PI, "", json!(["Untitled notes", "/home/dev/notes", null])),
        (PI, "--title Mine", json!(["Mine", "/home/dev/notes", null])),
    ] {
        let sandbox = Sandbox::new();
        sandbox.feed(&format!("import s - {flags}"), sample).ok();
        let meta = &sandbox.run("status s").json()["meta"];
        assert_eq!(json!([meta["title"], meta["cwd"], meta["git_branch"]]), expected);
    }
}

#[test]
fn a_title_at_the_end_of_a_long_file_is_found() {
    let padding = format!("{}\n", json!({"type": "progress", "data": "x".repeat(2 << 20)}));
    let title = json!({"type": "custom-title", "customTitle": "Late"});
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("t.jsonl"), format!("{CLAUDE}{padding}{title}\n")).unwrap();
    sandbox.run("import s t.jsonl").ok();
    assert_eq!(sandbox.run("status s").json()["meta"]["title"], "Late");
}

#[test]
fn records_have_the_times_of_their_source() {
    let source = values(CLAUDE);
    let mut last = Value::Null;
    for record in values(&stored(&imported(CLAUDE))) {
        let line = &source[record["provenance"]["line"].as_u64().unwrap() as usize - 1];
        if let Some(time) = line["timestamp"].as_str() {
            last = time.parse::<jiff::Timestamp>().unwrap().as_microsecond().into();
        }
        assert_eq!(record["ts"], last, "{record}");
    }
    assert!(last.is_i64());
}

#[test]
fn exporting_what_was_not_imported_says_so() {
    let sandbox = Sandbox::with("--chain", crate::sandbox::SAMPLE);
    let run = sandbox.run("export s");
    run.fails(5, "not_imported");
    assert!(run.stdout.is_empty());
    sandbox.run("export other").fails(5, "session_not_found");
}

#[test]
fn a_damaged_session_exports_nothing_and_takes_no_import() {
    let sandbox = imported(head(CLAUDE, 23));
    let text = std::fs::read_to_string(sandbox.segment()).unwrap();
    std::fs::write(sandbox.segment(), text.replace("slow ones", "fast ones")).unwrap();
    let run = sandbox.run("export s");
    run.fails(3, "damaged");
    assert_eq!(run.stdout, "");
    sandbox.feed("import s", CLAUDE).fails(3, "damaged");
}

#[test]
fn the_export_of_a_salvaged_session_names_the_gap() {
    let sandbox = imported(CLAUDE);
    let text = std::fs::read_to_string(sandbox.segment()).unwrap();
    let kept = text.split_inclusive('\n').filter(|line| !line.contains("turn_duration"));
    std::fs::write(sandbox.segment(), kept.collect::<String>()).unwrap();
    sandbox.run("salvage s saved").ok();
    let run = sandbox.run("export saved").ok();
    assert_eq!(run.lines().len(), CLAUDE.lines().count() - 1);
    assert!(run.stderr.contains("lacks 1 line before line 16"), "{run:?}");
}
