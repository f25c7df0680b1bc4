//! Transcripts that change after they were archived, by a person's edit or by Codex's migration.

use journal_checkpoint::fold_all;
use journal_checkpoint::folds::Context;
use journal_import::Archive;
use serde_json::Value;

use super::*;

const SAMPLES: [&str; 3] = [
    include_str!("../../../../journal-cli/samples/claude.jsonl"),
    include_str!("../../../../journal-cli/samples/codex.jsonl"),
    include_str!("../../../../journal-cli/samples/pi.jsonl"),
];

/// A store, and the folder that it archives.
struct Archived {
    fixture: Fixture,
    folder: TempDir,
}

impl Archived {
    fn new() -> Self {
        Self { fixture: Fixture::new(), folder: tempfile::tempdir().unwrap() }
    }

    /// Puts a new file in the place of `name`, and archives it.
    fn write(&self, name: &str, lines: &[Value]) {
        let (draft, path) = (self.folder.path().join("draft"), self.folder.path().join(name));
        fs::write(&draft, String::from_iter(lines.iter().map(|line| format!("{line}\n")))).unwrap();
        fs::rename(draft, path.with_extension("jsonl")).unwrap();
        let mut archive =
            Archive::new(&self.fixture.store, Options::default()).unwrap().packs(false);
        assert_eq!(archive.run(&[&self.folder], &mut ()).unwrap().imported, 1);
    }

    fn counts(&self) -> [u64; 4] {
        self.fixture.count(Counter::new(GroupBy::Model)).sum().counts()
    }

    fn context(&self, session: &str) -> Vec<String> {
        let state = fold_all(&self.fixture.store.reader(session).unwrap(), &Context).unwrap().state;
        let texts =
            state.items.iter().filter_map(|item| item.get("prompt").or(item.get("content")));
        texts.map(|text| text.to_text().into_owned()).collect()
    }
}

/// Adds a character to each text that a person or a model wrote, and says whether there was one.
fn edit(value: &mut Value, key: &str) -> bool {
    match value {
        Value::String(text) if matches!(key, "text" | "content" | "output") => {
            text.push('!');
            true
        }
        Value::Array(values) => {
            values.iter_mut().map(|it| edit(it, key)).filter(|it| *it).count() > 0
        }
        Value::Object(members) => {
            members.iter_mut().map(|(key, it)| edit(it, key)).filter(|it| *it).count() > 0
        }
        _ => false,
    }
}

fn line(kind: &str, payload: Value, second: u64) -> Value {
    json!({"timestamp": format!("2026-05-28T20:00:{second:02}Z"), "type": kind, "payload": payload})
}

fn header(id: &str, key: &str, parent: Option<&str>) -> Vec<Value> {
    vec![line("session_meta", json!({"id": id, key: parent}), 0)]
}

/// The `nth` turn of an old rollout, which marks no turns. It takes 1,000 input tokens.
fn old_turn(nth: u64) -> Vec<Value> {
    let message = |role: &str, text: String| {
        line(
            "response_item",
            json!({"type": "message", "role": role, "content": [{"text": text}]}),
            nth,
        )
    };
    let [total, last] = [nth, 1].map(|turns| json!({"input_tokens": turns * 1000}));
    let info = json!({"total_token_usage": total, "last_token_usage": last});
    vec![
        message("user", format!("Q{nth}")),
        line("event_msg", json!({"type": "user_message", "message": format!("Q{nth}")}), nth),
        message("assistant", format!("A{nth}")),
        line("event_msg", json!({"type": "token_count", "info": info}), nth),
    ]
}

/// What `codex migrate-rollouts` makes of an old rollout. It keeps only the first header, makes up
/// a turn at each prompt's event, and says that a subagent's own lines start at the end of its file.
fn migrated(old: &[Value]) -> Vec<Value> {
    let (mut lines, mut turn) = (vec![old[0].clone()], None::<String>);
    let event = |payload| line("event_msg", payload, 0);
    let end = |turn: String| event(json!({"type": "task_complete", "turn_id": turn}));
    for (index, old) in old.iter().enumerate().filter(|(_, it)| it["type"] != "session_meta") {
        if old["payload"]["type"] != "user_message" {
            lines.push(old.clone());
            continue;
        }
        lines.extend(turn.replace(format!("rollout-{index}")).map(end));
        let content = json!([{"type": "text", "text": old["payload"]["message"]}]);
        let item =
            json!({"type": "UserMessage", "id": format!("item-{index}"), "content": content});
        lines.push(event(json!({"type": "task_started", "turn_id": turn})));
        lines.push(event(json!({"type": "item_completed", "turn_id": turn, "item": item})));
    }
    lines.extend(turn.map(end));
    if lines[0]["payload"]["parent_thread_id"].is_string() {
        lines[0]["payload"]["subagent_history_start_ordinal"] = lines.len().into();
    }
    for (ordinal, line) in lines.iter_mut().enumerate() {
        line["ordinal"] = ordinal.into();
    }
    lines
}

#[test]
fn an_edit_of_any_line_changes_no_count() {
    let parse =
        |text: &str| Vec::from_iter(text.lines().map(|it| serde_json::from_str(it).unwrap()));
    // Behind a proxy and in an old rollout, a response is known only by its text.
    let proxied = SAMPLES[0].replace("requestId", "other").replace("msg_", "");
    let old = [header("A", "parent_thread_id", None), old_turn(1), old_turn(2)].concat();
    for mut lines in SAMPLES.into_iter().chain([&*proxied]).map(parse).chain([old]) {
        let archived = Archived::new();
        archived.write("t", &lines);
        let counts = archived.counts();
        for index in 0..lines.len() {
            if edit(&mut lines[index], "") {
                archived.write("t", &lines);
                assert_eq!(archived.counts(), counts, "after {}", lines[index]);
            }
        }
    }
}

#[test]
fn a_fork_of_an_edited_transcript_adds_only_its_own_responses() {
    let (archived, mut turn) = (Archived::new(), old_turn(1));
    archived.write("A", &[header("A", "forked_from_id", None), turn.clone()].concat());
    edit(&mut turn[2], "");
    let parent = [header("A", "forked_from_id", None), turn].concat();
    archived.write("A", &parent);
    archived.write("B", &[header("B", "forked_from_id", Some("A")), parent, old_turn(2)].concat());
    assert_eq!(archived.counts()[0], 2000);
}

#[test]
fn a_migration_changes_no_count_context_or_title() {
    let root = [header("A", "forked_from_id", None), old_turn(1), old_turn(2)].concat();
    let fork = [header("B", "forked_from_id", Some("A")), root.clone(), old_turn(3)].concat();
    let subagent = [header("C", "parent_thread_id", Some("A")), old_turn(1), old_turn(2)].concat();
    let files = [("A", root), ("B", fork), ("C", subagent)];
    for is_archived_before in [true, false] {
        let archived = Archived::new();
        for (name, lines) in files.iter().filter(|_| is_archived_before) {
            archived.write(name, lines);
        }
        for (name, lines) in &files {
            archived.write(name, &migrated(lines));
        }
        assert_eq!(archived.fixture.by(GroupBy::Session), "A=2000 C=2000 B=1000");
        for name in ["A", "C"] {
            assert_eq!(archived.context(name), ["Q1", "A1", "Q2", "A2"], "{name}");
            let records = archived.fixture.store.reader(name).unwrap().read_all(..).unwrap();
            assert!(records.iter().all(|record| record.event_type().unwrap() != "injected"));
            let meta = archived.fixture.store.reader(name).unwrap().meta().unwrap();
            assert_eq!(meta.title().as_deref(), Some("Q1"));
        }
    }
}
