//! How a transcript is read, in short lines that a test can spell out.

use std::collections::BTreeMap;

use journal_checkpoint::folds::Context;
use journal_checkpoint::{fold_all, interrupted};
use serde_json::{Value, json};

use crate::fixture::{Fixture, imported, values};

/// A transcript that has been imported.
pub struct Reading(pub Fixture);

impl Reading {
    pub fn of(transcript: &str) -> Self {
        Self(imported(transcript))
    }

    pub fn of_lines(lines: &[Value]) -> Self {
        Self::of(&lines.iter().map(|line| format!("{line}\n")).collect::<String>())
    }

    /// The records of this type.
    pub fn events(&self, event_type: &str) -> Vec<Value> {
        let mut records = values(&self.0.stored());
        records.retain(|record| record["type"] == event_type);
        records
    }

    /// One line for each record of the conversation, and for each rewind and compaction.
    pub fn outline(&self) -> Vec<String> {
        let line = |record: &Value| {
            let (kind, payload) = (record["type"].as_str()?, &record["payload"]);
            let is_shown = record["family"] == "loop" || matches!(kind, "rewind" | "compaction");
            let kind = payload.get("item_type").unwrap_or(&record["type"]);
            is_shown.then(|| describe(&[&record["branch_id"], kind], payload))
        };
        values(&self.0.stored()).iter().filter_map(line).collect()
    }

    /// The state of the `context` fold.
    pub fn context_state(&self) -> Value {
        json!(fold_all(&self.0.reader(), &Context).unwrap().state)
    }

    /// One line for the summary, and one for each item that the model is sent next.
    pub fn context(&self) -> Vec<String> {
        let state = self.context_state();
        let summary = state["summary"].as_str().map(|summary| format!("summary {summary}"));
        let items = state["items"].as_array().unwrap().iter();
        summary
            .into_iter()
            .chain(items.map(|it| describe(&[&it["type"]], &it["payload"])))
            .collect()
    }

    pub fn title(&self) -> Value {
        self.0.meta()["title"].clone()
    }

    pub fn open_turns(&self) -> usize {
        interrupted(&self.0.reader()).unwrap().turns.len()
    }

    /// The sum of one count over the `usage` events.
    pub fn tokens(&self, key: &str) -> u64 {
        self.events("usage").iter().map(|it| it["payload"]["usage"][key].as_u64().unwrap()).sum()
    }
}

/// The input tokens of these sessions together, with each response counted once.
pub fn input_tokens(sessions: &[Reading]) -> u64 {
    let mut by_id = BTreeMap::new();
    for event in sessions.iter().flat_map(|session| session.events("usage")) {
        let payload = &event["payload"];
        by_id.insert(payload["id"].to_string(), payload["usage"]["input_tokens"].as_u64().unwrap());
    }
    by_id.values().sum()
}

fn describe(start: &[&Value], payload: &Value) -> String {
    let text = |word: &Value| word.as_str().map_or_else(|| word.to_string(), str::to_owned);
    let fields = ["prompt", "content", "name", "arguments", "result", "reason", "summary"];
    let words = start.iter().copied().chain(fields.map(|key| &payload[key]));
    let mut words: Vec<_> = words.filter(|word| !word.is_null()).map(text).collect();
    let source: Vec<_> =
        ["origin", "sender", "role"].iter().filter_map(|key| payload[key].as_str()).collect();
    words.extend((!source.is_empty()).then(|| format!("({})", source.join(" "))));
    words.extend((payload["is_error"] == true).then(|| "(error)".to_owned()));
    words.extend((payload["final"] == false).then(|| "(not final)".to_owned()));
    words.join(" ")
}

/// `line` with the members of `more`.
pub fn with(mut line: Value, more: Value) -> Value {
    line.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    line
}

/// A table of what each row is about, its lines, and what they must become.
pub type Rows<'a> = [(&'a str, &'a [Value], &'a [&'a str])];

#[track_caller]
pub fn check_outlines(rows: &Rows<'_>) {
    for (about, lines, expected) in rows {
        assert_eq!(Reading::of_lines(lines).outline(), *expected, "{about}");
    }
}

#[track_caller]
pub fn check_contexts(rows: &Rows<'_>) {
    for (about, lines, expected) in rows {
        assert_eq!(Reading::of_lines(lines).context(), *expected, "{about}");
    }
}
